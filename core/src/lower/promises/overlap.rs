//! Tests the loads that a store was overwritten across.
//!
//! ```text
//! store [p], 1 in fields
//! x = load.i64 [q] in items
//! store [p], 2 in fields
//! ```
//!
//! The optimizer removes the first store, because the load cannot see it. Here that store stays, as every `expect`
//! counts as seeing it, so no value is ever wrong. The addresses are compared instead.

use alloc::vec::Vec;

use super::Instrumenter;
use crate::ir::{Condition, Effects, Opcode, Promise, Scale, Type, Value};
use crate::opt::Access;

/// How far back an overwritten store is looked for.
const MOST_ACCESSES: usize = 32;

/// The latest loads and stores of a block, back to the last instruction that sees all memory.
pub(super) type Window = Vec<(Value, Access)>;

impl Instrumenter<'_> {
    /// Call it for each instruction of a block but the `expect`s, once it has been kept.
    pub(super) fn watch_access(&mut self, window: &mut Window) {
        let (function, schema, latest) = (&*self.b.function, self.b.schema(), self.source);
        let instruction = &function[latest];
        let is_access = matches!(instruction.opcode, Opcode::Load | Opcode::Store);
        if instruction.site().is_some()
            || !is_access && function.effects(schema, instruction) != Effects::PURE
        {
            return window.clear();
        } else if !is_access || function[instruction.args[0]].ty == Type::I32 {
            return;
        }
        let access = Access::of(function, schema, instruction);
        if instruction.opcode == Opcode::Store {
            let since = window.iter().rposition(|&(_, earlier)| earlier == access);
            let since = since.filter(|&index| function[window[index].0].opcode == Opcode::Store);
            for (load, loaded) in since.map_or(&[][..], |index| &window[index..]) {
                let function = &*self.b.function;
                if function[*load].opcode == Opcode::Load && !access.may_overlap(function, loaded) {
                    self.require_apart((*load, loaded), (latest, &access));
                }
            }
        }
        window.drain(..window.len().saturating_sub(MOST_ACCESSES));
        window.push((latest, access));
    }

    fn require_apart(
        &mut self,
        (load, loaded): (Value, &Access),
        (store, stored): (Value, &Access),
    ) {
        let [load_address, store_address] = [load, store].map(|access| {
            let (access, zero) = (self.b.function[access], self.b.i64(0));
            self.b.address(access.args[0], zero, Scale::One, access.offset())
        });
        let (below, above) = (u64::from(loaded.bytes) - 1, u64::from(stored.bytes) - 1);
        let distance = self.b.sub(load_address, store_address);
        let distance = self.b.binary_immediate(Opcode::Add, distance, below);
        let are_apart = self.b.compare_immediate(Condition::Above, distance, below + above);
        self.source = load;
        self.require(
            are_apart,
            Promise::Overlap,
            self.b.schema().class_name(self.b.function[load].alias_class()),
        );
    }
}
