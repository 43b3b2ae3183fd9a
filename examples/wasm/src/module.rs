//! A module on its way to being an instance: its sections are read, then its segments are written.

use ripcord_core::ir::Entry;
use wasmparser::{Data, DataKind, Element, ElementItems, ElementKind, Payload};

use crate::compile::Sizes;
use crate::context::TableId;
use crate::error::{Error, Trap};
use crate::helpers::write;
use crate::link::{Exports, Global, Indices, Missing};
use crate::store::{Instance, Store};
use crate::value::FunctionId;

/// What instantiation does about an imported function that nothing provides. Any other import that is
/// missing or has the wrong type is always an error.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Unresolved {
    /// It fails.
    Refuse,
    /// It goes on, and a call of that function traps.
    Trap,
}

/// A module whose code is installed, and which has had no effect yet.
pub struct Module<'a> {
    pub(crate) store: &'a mut Store,
    pub(crate) indices: Indices,
    /// Those of the functions that it defines.
    pub(crate) entries: Vec<Entry>,
    pub(crate) sizes: Sizes,
    /// The types of those functions, until the memory that is part of their keys is known.
    undeclared: Option<Vec<u32>>,
    missing: Missing,
    exports: Exports,
    start: Option<FunctionId>,
    active_elements: Vec<(TableId, u32, Box<[u64]>)>,
    active_data: Vec<(u32, &'a [u8])>,
}

impl<'a> Module<'a> {
    pub(crate) fn new(store: &'a mut Store) -> Self {
        let state = &store.context.state;
        let (first_data, first_element) = (state.data.len() as u32, state.elements.len() as u32);
        Self {
            store,
            indices: Indices { first_data, first_element, ..Indices::default() },
            entries: Vec::new(),
            sizes: Sizes::default(),
            undeclared: None,
            missing: Missing::default(),
            exports: Exports::new(),
            start: None,
            active_elements: Vec::new(),
            active_data: Vec::new(),
        }
    }

    /// How much code it has.
    pub fn sizes(&self) -> Sizes {
        self.sizes
    }

    /// Writes the active segments and runs the start function. What that does before a trap stays done.
    pub fn instantiate(self, unresolved: Unresolved) -> Result<Instance, Error> {
        let Missing { function, other } = self.missing;
        if let Some(error) = other.or(function.filter(|_| unresolved == Unresolved::Refuse)) {
            return Err(error);
        }
        let context = &mut self.store.context;
        for (table, start, items) in self.active_elements {
            write(&mut context[table].elements, start, &items).ok_or(Trap::TableOutOfBounds)?;
        }
        for (start, bytes) in self.active_data {
            let memory = self.indices.memory.expect("an active segment has a memory");
            write(context[memory].bytes(), start, bytes).ok_or(Trap::MemoryOutOfBounds)?;
        }
        if let Some(start) = self.start {
            // SAFETY: a start function has no parameters.
            unsafe { context.call(start, &[]) }?;
        }
        self.store.instances.push(self.exports);
        Ok(Instance(self.store.instances.len() - 1))
    }

    /// Takes in a validated section.
    pub(crate) fn read(&mut self, payload: Payload<'a>) -> Result<(), Error> {
        use Payload::*;
        if !matches!(payload, TableSection(_) | MemorySection(_) | CustomSection(_)) {
            self.declare_functions()?;
        }
        let Self { store, indices, .. } = self;
        match payload {
            TypeSection(types) => {
                let Store { declared, runtime, context, .. } = store;
                for ty in types.into_iter_err_on_gc_types() {
                    indices.types.push(declared.signature(ty?, runtime, context)?);
                }
            }
            ImportSection(imports) => {
                for import in imports.into_imports() {
                    store.import(&import?, indices, &mut self.missing)?;
                }
            }
            FunctionSection(types) => {
                self.undeclared = Some(types.into_iter().collect::<Result<_, _>>()?);
            }
            TableSection(tables) => {
                for table in tables {
                    indices.tables.push(store.add_table(table?.ty)?);
                }
            }
            MemorySection(memories) => {
                for ty in memories {
                    indices.memory = Some(store.add_memory(ty?)?);
                }
            }
            GlobalSection(globals) => {
                globals.into_iter().try_for_each(|global| self.add_global(global?))?
            }
            ExportSection(exports) => {
                for export in exports {
                    let export = export?;
                    self.exports.insert(export.name.into(), indices.exported(&export));
                }
            }
            StartSection { func, .. } => self.start = Some(indices.functions[func as usize]),
            ElementSection(all) => {
                all.into_iter().try_for_each(|element| self.add_elements(element?))?
            }
            DataSection(all) => all.into_iter().try_for_each(|data| self.add_data(data?))?,
            _ => {}
        }
        Ok(())
    }

    fn declare_functions(&mut self) -> Result<(), Error> {
        let Some(types) = self.undeclared.take() else { return Ok(()) };
        let Self { store, indices, .. } = self;
        let key = |&signature| store.declared.key(signature, indices.memory);
        indices.keys = indices.types.iter().map(key).collect();
        for ty in types {
            self.entries.push(store.add_function(ty, indices)?);
        }
        Ok(())
    }

    fn add_global(&mut self, global: wasmparser::Global<'_>) -> Result<(), Error> {
        let word = self.store.evaluate(&global.init_expr, &self.indices)?;
        self.indices
            .globals
            .push(Global { slot: self.store.context.add_slot(word)?, ty: global.ty });
        Ok(())
    }

    fn add_elements(&mut self, segment: Element<'_>) -> Result<(), Error> {
        let Self { store, indices, .. } = self;
        let items: Box<[u64]> = match segment.items {
            ElementItems::Functions(functions) => functions
                .into_iter()
                .map(|index| Ok(store.context.reference(indices.functions[index? as usize])))
                .collect::<Result<_, Error>>()?,
            ElementItems::Expressions(_, expressions) => expressions
                .into_iter()
                .map(|expression| store.evaluate(&expression?, indices))
                .collect::<Result<_, Error>>()?,
        };
        let passive = match segment.kind {
            ElementKind::Passive => items,
            ElementKind::Declared => Box::default(),
            ElementKind::Active { table_index, offset_expr } => {
                let table = indices.tables[table_index.unwrap_or(0) as usize];
                let start = store.evaluate(&offset_expr, indices)? as u32;
                self.active_elements.push((table, start, items));
                Box::default()
            }
        };
        store.context.state.elements.push(passive);
        Ok(())
    }

    fn add_data(&mut self, segment: Data<'a>) -> Result<(), Error> {
        let passive = match segment.kind {
            DataKind::Passive => segment.data.into(),
            DataKind::Active { offset_expr, .. } => {
                let start = self.store.evaluate(&offset_expr, &self.indices)? as u32;
                self.active_data.push((start, segment.data));
                Box::default()
            }
        };
        self.store.context.state.data.push(passive);
        Ok(())
    }
}
