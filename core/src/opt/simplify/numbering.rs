//! Value numbering: finds an earlier instruction that makes a later one redundant.
//!
//! The table holds the latest instance of each computation. One that does not dominate its twin is
//! displaced by it, which needs no scopes and loses little in reverse postorder.

use alloc::vec::Vec;

use crate::analysis::{Epochs, Graph, Region};
use crate::ir::{
    Effects, Form, Function, Instruction, May, Memory, Nature, Opcode, Schema, SiteId, Value,
};
use crate::table::mix;

#[derive(Default)]
pub(super) struct Numbering {
    /// Open addressing, never more than half full.
    table: Vec<(Value, Region)>,
    /// Computed only if the function has something that a collection outdates.
    collection_epochs: Epochs,
}

/// What must be equal for one instruction to stand for another, if any can.
#[inline]
fn key(instruction: &Instruction) -> Option<Instruction> {
    // A check that has passed need not be made again, wherever the second would have exited to.
    let key = instruction.with_site(SiteId::NONE);
    match instruction.opcode {
        Opcode::Guard => Some(key),
        Opcode::Load => {
            Memory::Immutable.classes().contains(key.alias_class().set()).then_some(key)
        }
        // Without a site, a division does not check what its twin with one would.
        opcode if opcode.form() == Form::Division => {
            Some(key.with_variant(instruction.site().is_some().into()))
        }
        opcode => matches!(opcode.nature(), Nature::Pure | Nature::Commutative).then_some(key),
    }
}

#[inline]
fn hash(key: &Instruction) -> u64 {
    let [a, b, c] = key.args.map(|operand| u64::from(operand.0));
    let attributes =
        u64::from(key.immediate) << 16 ^ u64::from(key.variant) << 8 ^ key.opcode as u64;
    mix(a << 32 ^ b, attributes << 16 ^ c << 12)
}

/// Whether a call's one result depends on the bits of its operands alone.
#[inline]
fn is_computation(function: &Function, schema: &Schema, call: &Instruction) -> bool {
    let callee = &schema[call.callee()];
    callee.effects == Effects::PURE
        && matches!(callee.signature.results[..], [ty] if !ty.is_reference())
        && function.operands(call).iter().all(|&it| !function[it].ty.is_reference())
}

impl Numbering {
    pub(super) fn reset(&mut self, function: &Function, schema: &Schema, graph: &Graph) {
        let scheduled: usize = graph.order().iter().map(|&block| function.body(block).len()).sum();
        self.table.clear();
        self.table.resize((2 * scheduled).next_power_of_two(), (Value::NONE, Region::NOWHERE));
        if function.has_derived_pointers() {
            self.collection_epochs
                .compute(function, schema, graph, |it| it.may.contains(May::COLLECT));
        }
    }

    /// An earlier twin of `value`, which stands in the block that heads `here`. Otherwise notes `value`.
    #[inline]
    pub(super) fn find_or_add(
        &mut self,
        function: &Function,
        schema: &Schema,
        value: Value,
        here: Region,
    ) -> Option<Value> {
        let it = &function[value];
        if it.opcode == Opcode::Call && is_computation(function, schema, it) {
            let operands = function.operands(it);
            let hash = operands.iter().fold(it.immediate.into(), |all, it| mix(all, it.0.into()));
            return self.probe(function, hash, (value, here), |other| {
                (other.opcode, other.callee()) == (Opcode::Call, it.callee())
                    && function.operands(other) == operands
            });
        }
        let wanted = key(it)?;
        self.probe(function, hash(&wanted), (value, here), |other| {
            other.args == wanted.args && key(other) == Some(wanted)
        })
    }

    #[inline]
    fn probe(
        &mut self,
        function: &Function,
        hash: u64,
        (value, here): (Value, Region),
        is_twin: impl Fn(&Instruction) -> bool,
    ) -> Option<Value> {
        let mask = self.table.len() - 1;
        let mut index = hash as usize & mask;
        while let Some(other) = self.table[index].0.some() {
            if is_twin(&function[other]) {
                if self.table[index].1.contains(here) && self.still_holds(function, other, value) {
                    return Some(other);
                }
                break;
            }
            index = (index + 1) & mask;
        }
        self.table[index] = (value, here);
        None
    }

    fn still_holds(&self, function: &Function, earlier: Value, later: Value) -> bool {
        !function.exposes_address(&function[later])
            || self.collection_epochs.are_same(earlier, later)
    }
}
