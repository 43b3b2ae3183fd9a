//! What WebAssembly declares to Ripcord: its kinds of memory, its helpers and its signatures.

use std::collections::HashMap;
use std::ops::Index;

use ripcord_core::helper;
use ripcord_core::ir::{
    AliasClass, AliasSet, Callee, Declaration, Effects, Entry, HeapContract, May, Memory, Schema,
    Signature, Target, limits,
};
use ripcord_core::runtime::Runtime;
use wasmparser::FuncType;

use crate::context::{Context, MemoryId, Slot};
use crate::error::Error;
use crate::helpers;
use crate::value::machine_type;

/// Nothing collects, invalidates or walks the stack, so no call is a safepoint.
const CALL_EFFECTS: Effects = Effects { may: May::empty(), ..Effects::USER_CODE };

/// Equal for equal function types, in whichever module.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct SignatureId(pub(crate) u32);

pub(crate) struct SignatureData {
    pub(crate) ty: FuncType,
    /// It lacks the results that go through the transfer area.
    pub(crate) machine: Signature,
    pub(crate) indirect: Callee,
    pub(crate) bridge: Bridge,
}

/// Compiled code that stands in for any function of its signature that cannot be called directly: an
/// unresolved import, a function with another memory, or a table's element of the wrong type.
#[derive(Clone, Copy)]
pub(crate) struct Bridge {
    pub(crate) entry: Entry,
    pub(crate) callee: Callee,
    /// Holds its address, or zero until some code needs it.
    pub(crate) address: Slot,
}

pub(crate) struct Classes {
    pub(crate) memory: AliasClass,
    pub(crate) globals: AliasClass,
    pub(crate) elements: AliasClass,
    /// The sizes of memories, and the places and sizes of tables.
    pub(crate) extents: AliasClass,
    pub(crate) transfer: AliasClass,
    /// Function records, constant globals, and the places of tables that cannot grow.
    pub(crate) fixed: AliasClass,
}

/// The functions of the same names in [`helpers`].
pub(crate) struct Helpers {
    pub(crate) memory_grow: Callee,
    pub(crate) memory_copy: Callee,
    pub(crate) memory_fill: Callee,
    pub(crate) memory_init: Callee,
    pub(crate) data_drop: Callee,
    pub(crate) table_grow: Callee,
    pub(crate) table_copy: Callee,
    pub(crate) table_fill: Callee,
    pub(crate) table_init: Callee,
    pub(crate) element_drop: Callee,
    pub(crate) cross_bridge: Callee,
}

pub(crate) struct Declared {
    pub(crate) schema: Schema,
    pub(crate) classes: Classes,
    pub(crate) helpers: Helpers,
    signatures: Vec<SignatureData>,
    signature_ids: HashMap<FuncType, SignatureId>,
    keys: HashMap<(SignatureId, Option<MemoryId>), u32>,
}

impl Declared {
    pub(crate) fn new() -> Result<Self, Error> {
        let mut schema = Schema::new();
        // It holds the base of the memory.
        schema.pin_register()?;
        schema.set_heap(HeapContract { non_moving: true, ..HeapContract::default() })?;
        let classes = Classes {
            memory: schema.alias_class("memory", Memory::Heap)?,
            globals: schema.alias_class("globals", Memory::Heap)?,
            elements: schema.alias_class("elements", Memory::Heap)?,
            extents: schema.alias_class("extents", Memory::Heap)?,
            transfer: schema.alias_class("transfer", Memory::Heap)?,
            fixed: schema.alias_class("fixed", Memory::Immutable)?,
        };
        Ok(Self {
            helpers: Helpers::declare(&mut schema, &classes)?,
            schema,
            classes,
            signatures: Vec::new(),
            signature_ids: HashMap::new(),
            keys: HashMap::new(),
        })
    }

    pub(crate) fn signature(
        &mut self,
        ty: FuncType,
        runtime: &mut Runtime,
        context: &mut Context,
    ) -> Result<SignatureId, Error> {
        if let Some(&id) = self.signature_ids.get(&ty) {
            return Ok(id);
        }
        let id = SignatureId(self.signatures.len() as u32);
        let machine = Signature {
            parameters: ty.params().iter().copied().map(machine_type).collect(),
            results: ty.results().iter().copied().map(machine_type).take(limits::RESULTS).collect(),
            rest: None,
        };
        let (entry, address) = (runtime.create_entry(None)?, context.add_slot(0)?);
        let callee =
            self.declare(format!("bridge{}", id.0), machine.clone(), Target::Entry(entry))?;
        let indirect =
            self.declare(format!("indirect{}", id.0), machine.clone(), Target::IndirectCompiled)?;
        self.signature_ids.insert(ty.clone(), id);
        let bridge = Bridge { entry, callee, address };
        self.signatures.push(SignatureData { ty, machine, indirect, bridge });
        Ok(id)
    }

    /// The key in the records of the functions that have this signature and this memory.
    pub(crate) fn key(&mut self, signature: SignatureId, memory: Option<MemoryId>) -> u32 {
        let next = self.keys.len() as u32;
        *self.keys.entry((signature, memory)).or_insert(next)
    }

    /// Declares compiled code.
    pub(crate) fn declare(
        &mut self,
        name: String,
        signature: Signature,
        target: Target,
    ) -> Result<Callee, Error> {
        let declaration = Declaration::new(name, signature, target);
        Ok(self.schema.declare(declaration.with_effects(CALL_EFFECTS))?)
    }
}

impl Index<SignatureId> for Declared {
    type Output = SignatureData;

    #[inline]
    fn index(&self, id: SignatureId) -> &SignatureData {
        &self.signatures[id.0 as usize]
    }
}

impl Helpers {
    fn declare(schema: &mut Schema, classes: &Classes) -> Result<Self, Error> {
        let Classes { memory, elements, extents, .. } = *classes;
        let segments = schema.alias_class("segments", Memory::Heap)?;
        let mut declare = |helper: Declaration, writes: AliasSet| {
            schema.declare(helper.with_effects(Effects { writes, ..CALL_EFFECTS }))
        };
        let [memory, elements, extents, segments] =
            [memory, elements, extents, segments].map(AliasClass::set);
        Ok(Self {
            memory_grow: declare(helper!(helpers::memory_grow(_, _)), extents)?,
            memory_copy: declare(helper!(helpers::memory_copy(_, _, _, _)), memory)?,
            memory_fill: declare(helper!(helpers::memory_fill(_, _, _, _)), memory)?,
            memory_init: declare(helper!(helpers::memory_init(_, _, _, _, _)), memory)?,
            data_drop: declare(helper!(helpers::data_drop(_, _)), segments)?,
            table_grow: declare(helper!(helpers::table_grow(_, _, _, _)), extents | elements)?,
            table_copy: declare(helper!(helpers::table_copy(_, _, _, _, _, _)), elements)?,
            table_fill: declare(helper!(helpers::table_fill(_, _, _, _, _)), elements)?,
            table_init: declare(helper!(helpers::table_init(_, _, _, _, _, _)), elements)?,
            element_drop: declare(helper!(helpers::element_drop(_, _)), segments)?,
            cross_bridge: declare(helper!(helpers::cross_bridge(_, _, _)), CALL_EFFECTS.writes)?,
        })
    }
}
