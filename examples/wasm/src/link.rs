//! Gives a module's imports and definitions their places in the store, section by section.
//!
//! An import that cannot be resolved gets a stand-in, so that any valid module compiles, and to the
//! code that it would have had. Instantiation then decides whether that is an error.

use std::collections::HashMap;

use ripcord_core::ir::{Entry, Target};
use wasmparser::{
    ConstExpr, Export, ExternalKind, GlobalType, Import, MemoryType, Operator, TableType, TypeRef,
};

use crate::context::{Body, MemoryId, Slot, TableId};
use crate::error::Error;
use crate::memory::Memory;
use crate::schema::SignatureId;
use crate::store::Store;
use crate::table::{MAX_ELEMENTS, Table};
use crate::value::FunctionId;

/// No signature and memory have this key, so a call through a table takes the bridge.
const UNRESOLVED_KEY: u32 = u32::MAX;

pub(crate) type Exports = HashMap<String, Extern>;

/// What can be imported or exported.
#[derive(Clone, Copy)]
pub(crate) enum Extern {
    Function(FunctionId),
    Table(TableId),
    Memory(MemoryId),
    Global(Global),
}

#[derive(Clone, Copy)]
pub(crate) struct Global {
    pub(crate) slot: Slot,
    pub(crate) ty: GlobalType,
}

/// What a module's indices mean in the store.
#[derive(Default)]
pub(crate) struct Indices {
    pub(crate) types: Vec<SignatureId>,
    /// For each type, the key of the functions that this module can call directly.
    pub(crate) keys: Vec<u32>,
    pub(crate) functions: Vec<FunctionId>,
    pub(crate) tables: Vec<TableId>,
    pub(crate) memory: Option<MemoryId>,
    pub(crate) globals: Vec<Global>,
    pub(crate) imported_globals: usize,
    pub(crate) first_data: u32,
    pub(crate) first_element: u32,
}

/// The first imports that got stand-ins.
#[derive(Default)]
pub(crate) struct Missing {
    /// Among the functions that nothing provides.
    pub(crate) function: Option<Error>,
    /// Among the rest.
    pub(crate) other: Option<Error>,
}

impl Indices {
    pub(crate) fn exported(&self, export: &Export<'_>) -> Extern {
        let index = export.index as usize;
        match (export.kind, self.memory) {
            (ExternalKind::Func, _) => Extern::Function(self.functions[index]),
            (ExternalKind::Table, _) => Extern::Table(self.tables[index]),
            (ExternalKind::Global, _) => Extern::Global(self.globals[index]),
            (ExternalKind::Memory, Some(memory)) => Extern::Memory(memory),
            _ => unreachable!("validation refuses other exports"),
        }
    }
}

impl Store {
    pub(crate) fn import(
        &mut self,
        import: &Import<'_>,
        indices: &mut Indices,
        missing: &mut Missing,
    ) -> Result<(), Error> {
        let instance = self.registered.get(import.module);
        let found = instance.and_then(|&instance| self.export(instance, import.name));
        let item = match found.filter(|&found| self.matches(found, import.ty, indices)) {
            Some(item) => item,
            None => {
                let name = format!("{:?} {:?}", import.module, import.name);
                let (first, error): (_, fn(_) -> _) = match (found, import.ty) {
                    (Some(_), _) => (&mut missing.other, Error::IncompatibleImport),
                    (None, TypeRef::Func(_)) => (&mut missing.function, Error::UnknownImport),
                    (None, _) => (&mut missing.other, Error::UnknownImport),
                };
                first.get_or_insert_with(|| error(name.clone()));
                self.stand_in(name, import.ty, indices)?
            }
        };
        match item {
            Extern::Function(function) => indices.functions.push(function),
            Extern::Table(table) => indices.tables.push(table),
            Extern::Memory(memory) => indices.memory = Some(memory),
            Extern::Global(global) => indices.globals.push(global),
        }
        indices.imported_globals = indices.globals.len();
        Ok(())
    }

    fn matches(&self, found: Extern, wanted: TypeRef, indices: &Indices) -> bool {
        let within = |maximum: Option<u64>, allowed: Option<u64>| {
            maximum.unwrap_or(u64::MAX) <= allowed.unwrap_or(u64::MAX)
        };
        match (found, wanted) {
            (Extern::Function(function), TypeRef::Func(ty)) => {
                self.context[function].signature == indices.types[ty as usize]
            }
            (Extern::Table(table), TypeRef::Table(ty)) => {
                let table = &self.context[table];
                table.element_type == ty.element_type
                    && table.elements.len() as u64 >= ty.initial
                    && within(table.maximum, ty.maximum)
            }
            (Extern::Memory(memory), TypeRef::Memory(ty)) => {
                let memory = &self.context[memory];
                memory.pages() >= ty.initial && within(memory.maximum, ty.maximum)
            }
            (Extern::Global(global), TypeRef::Global(ty)) => global.ty == ty,
            _ => false,
        }
    }

    fn stand_in(&mut self, name: String, ty: TypeRef, indices: &Indices) -> Result<Extern, Error> {
        Ok(match ty {
            TypeRef::Func(ty) => {
                let (signature, body) = (indices.types[ty as usize], Body::Unresolved(name));
                Extern::Function(self.context.add_function(signature, UNRESOLVED_KEY, body)?)
            }
            TypeRef::Table(ty) => Extern::Table(self.add_table(ty)?),
            TypeRef::Memory(ty) => Extern::Memory(self.add_memory(ty)?),
            TypeRef::Global(ty) => Extern::Global(Global { slot: self.context.add_slot(0)?, ty }),
            _ => unreachable!("validation refuses other imports"),
        })
    }

    /// Adds a function of the module's own, and returns the entry that is to hold its code.
    pub(crate) fn add_function(&mut self, ty: u32, indices: &mut Indices) -> Result<Entry, Error> {
        let (signature, key) = (indices.types[ty as usize], indices.keys[ty as usize]);
        let entry = self.runtime.create_entry(None)?;
        let name = format!("f{}", indices.functions.len());
        let machine = self.declared[signature].machine.clone();
        let callee = self.declared.declare(name, machine, Target::Entry(entry))?;
        let body = Body::Defined { memory: indices.memory, callee, code: None };
        indices.functions.push(self.context.add_function(signature, key, body)?);
        Ok(entry)
    }

    pub(crate) fn add_table(&mut self, ty: TableType) -> Result<TableId, Error> {
        let TableType { element_type, initial, maximum, .. } = ty;
        if initial > MAX_ELEMENTS as u64 {
            return Err(Error::Limit { what: "elements in a table", limit: MAX_ELEMENTS });
        }
        let context = &mut self.context;
        let (base, size) = (context.add_slot(0)?, context.add_slot(0)?);
        let (id, elements) =
            (TableId(context.state.tables.len() as u32), vec![0; initial as usize]);
        context.state.tables.push(Table { elements, element_type, maximum, base, size });
        context.publish_table(id);
        Ok(id)
    }

    pub(crate) fn add_memory(&mut self, ty: MemoryType) -> Result<MemoryId, Error> {
        let size = self.context.add_slot(ty.initial)?;
        let mut memory = Memory::new(ty.maximum, size).map_err(Error::Memory)?;
        memory.grow(ty.initial).map_err(Error::Memory)?;
        let memories = &mut self.context.state.memories;
        memories.push(memory);
        Ok(MemoryId(memories.len() as u32 - 1))
    }

    /// The bits of a constant expression, which in WebAssembly 2.0 is one operator.
    pub(crate) fn evaluate(
        &self,
        expression: &ConstExpr<'_>,
        indices: &Indices,
    ) -> Result<u64, Error> {
        Ok(match expression.get_operators_reader().read()? {
            Operator::I32Const { value } => value.cast_unsigned().into(),
            Operator::I64Const { value } => value.cast_unsigned(),
            Operator::F32Const { value } => value.bits().into(),
            Operator::F64Const { value } => value.bits(),
            Operator::RefNull { .. } => 0,
            Operator::RefFunc { function_index } => {
                self.context.reference(indices.functions[function_index as usize])
            }
            Operator::GlobalGet { global_index } => {
                self.context[indices.globals[global_index as usize].slot]
            }
            _ => unreachable!("validation refuses other constants"),
        })
    }
}
