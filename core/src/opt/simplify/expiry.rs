//! How long what the walk knows stays true. Most of it does for ever, but bits that may be an address last until a
//! collection, and an object's type lasts until code runs that may change the object.

use crate::analysis::{Cfg, Clobbers};
use crate::ir::{AliasSet, Function, Instruction, May, Memory, Opcode, Schema, TypeSet, Value};

#[derive(Default)]
pub(super) struct Expiry {
    /// Each is computed only if the function has something that it can outdate.
    collections: Clobbers,
    mutations: Clobbers,
    has_collections: bool,
    has_mutations: bool,
    suspends: bool,
}

/// Whether it is a load that is numbered like a computation, although a collection may change what it gives.
#[inline]
fn is_movable_constant(schema: &Schema, load: &Instruction) -> bool {
    load.opcode == Opcode::Load
        && Memory::Immutable.classes().contains(load.alias_class().set())
        && schema.collection_changes(load.ty, load.alias_class())
}

impl Expiry {
    pub(super) fn reset(&mut self, function: &Function, schema: &Schema, cfg: &Cfg) {
        self.suspends = function.may_suspend(schema);
        let may_load_movable = (!schema.heap().non_moving || schema.encodes_references())
            && schema.declared_classes().intersects(Memory::Immutable.classes());
        let mut scheduled = cfg.order().iter().flat_map(|&block| function.body(block));
        self.has_collections = self.suspends
            || function.exposes_addresses()
            || may_load_movable
                && scheduled.any(|&load| is_movable_constant(schema, &function[load]));
        if self.has_collections {
            self.collections
                .compute(function, schema, cfg, |effects, _| effects.may.contains(May::COLLECT));
        }
        self.has_mutations =
            schema.stable_types() != TypeSet::ANY && function.may_have_references();
        if self.has_mutations {
            self.mutations.compute(function, schema, cfg, |effects, opcode| {
                effects.writes.intersects(AliasSet::VISIBLE) || opcode.is_atomic()
            });
        }
    }

    pub(super) fn suspends(&self) -> bool {
        self.suspends
    }

    /// Whether `later` must give what its twin `earlier` gave.
    #[inline]
    pub(super) fn still_holds(
        &self,
        function: &Function,
        schema: &Schema,
        earlier: Value,
        later: Value,
    ) -> bool {
        let instruction = &function[later];
        if instruction.opcode == Opcode::TypeTest {
            let is_kept = |types| self.types_at(schema, types, earlier, later) == types;
            return is_kept(instruction.types()) && is_kept(!instruction.types());
        }
        let is_local = |&value: &Value| function[value].opcode.is_of_activation();
        let depends_on_activation =
            || is_local(&later) || function.operands(instruction).iter().any(is_local);
        !self.has_collections
            || self.collections.are_same(earlier, later)
            || !(function.exposes_address(instruction)
                || is_movable_constant(schema, instruction)
                || self.suspends && depends_on_activation())
    }

    /// Whether objects can have changed between two instructions, of which the first dominates.
    #[inline]
    pub(super) fn may_mutate(&self, since: Value, now: Value) -> bool {
        self.has_mutations && !self.mutations.are_same(since, now)
    }

    /// The types that a value can have at `now`, if it had one of these at `since`.
    #[inline]
    pub(super) fn types_at(
        &self,
        schema: &Schema,
        types: TypeSet,
        since: Value,
        now: Value,
    ) -> TypeSet {
        if self.may_mutate(since, now) { schema.types_after_change(types) } else { types }
    }
}
