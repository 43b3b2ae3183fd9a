//! Global value numbering (GVN): finds an earlier instruction that makes a later one redundant.
//!
//! ```text
//! a = add x, y                        a = add x, y
//! b = add x, y                   =>
//! c = mul a, b                        c = mul a, a
//! ```
//!
//! This is dominator-based numbering (Briggs, Cooper and Simpson, "Value Numbering"), without its scopes. The table holds the
//! latest instance of each computation, and one that does not dominate its twin is displaced by it. That loses little in
//! reverse postorder.

use super::expiry::Expiry;
use crate::analysis::{Cfg, Region};
use crate::ir::{Effects, Form, Function, Instruction, Opcode, Schema, Value};
use crate::list::List;
use crate::table::mix;

/// How many entries of the table the instructions around one place are scattered over.
const NEIGHBOURHOOD: u32 = 1 << 12;

#[derive(Default)]
pub(super) struct Gvn {
    /// Open addressing, never more than half full. Each entry is in `instances`.
    table: List<u32>,
    instances: List<(Value, Region)>,
}

/// Whether one instruction can stand for the other. A check that has passed need not be made again,
/// wherever the second would have exited to. But a division without a site checks nothing.
#[inline]
fn are_twins(one: &Instruction, other: &Instruction) -> bool {
    let key = |instruction: &Instruction| {
        (
            instruction.args[0],
            instruction.args[1],
            instruction.opcode,
            instruction.args[2],
            instruction.immediate,
            instruction.variant,
            instruction.ty,
        )
    };
    key(one) == key(other)
        && (one.opcode.form() != Form::Division || one.site().is_some() == other.site().is_some())
}

/// The low half picks the first entry to try. Neighbouring instructions have neighbouring operands, so in a table
/// too large for the cache they try entries that are in it. The high half is the stride to the next.
#[inline]
fn hash(instruction: &Instruction) -> u64 {
    // The operands have just been written one by one, and would be slow to read as one word.
    let operands = instruction
        .args
        .iter()
        .fold(instruction.immediate, |all, operand| all.wrapping_mul(0x9e5) ^ operand.0);
    let scattered = mix(operands.into(), (instruction.opcode as u64) << u32::BITS);
    let place = instruction
        .args
        .iter()
        .fold(instruction.immediate, |all, operand| all.wrapping_add(operand.0));
    let first = place.wrapping_add(scattered as u32 % NEIGHBOURHOOD);
    scattered & !u64::from(u32::MAX) | u64::from(first)
}

/// Whether a call's one result depends on the bits of its operands alone.
#[inline]
pub(in crate::opt) fn is_computation(
    function: &Function,
    schema: &Schema,
    call: &Instruction,
) -> bool {
    let callee = &schema[call.callee()];
    callee.effects == Effects::PURE
        && call.variant != Instruction::REPEATED_CALL
        && matches!(callee.signature.results[..], [ty] if !ty.is_reference())
        && function.operands(call).iter().all(|&operand| !function[operand].ty.is_reference())
}

impl Gvn {
    pub(super) fn reset(&mut self, function: &Function, cfg: &Cfg) {
        let scheduled: usize = cfg.order().iter().map(|&block| function.body(block).len()).sum();
        self.table.clear();
        self.table.resize((2 * scheduled).next_power_of_two(), u32::MAX);
        self.instances.clear();
    }

    /// An earlier twin of `value`, which stands in the block that heads `here`. Otherwise notes `value`.
    #[inline(always)]
    pub(super) fn find_or_add(
        &mut self,
        (function, schema, expiry): (&Function, &Schema, &Expiry),
        value: Value,
        instruction: &Instruction,
        here: Region,
    ) -> Option<Value> {
        let holds = |twin| expiry.still_holds(function, schema, twin, value);
        self.probe(
            function,
            hash(instruction),
            (value, here),
            |other| are_twins(instruction, other),
            holds,
        )
    }

    /// The same for a call, of which only a computation can have a twin.
    #[inline]
    pub(super) fn find_or_add_call(
        &mut self,
        (function, schema, expiry): (&Function, &Schema, &Expiry),
        value: Value,
        here: Region,
    ) -> Option<Value> {
        let instruction = Some(&function[value])
            .filter(|instruction| is_computation(function, schema, instruction))?;
        let operands = function.operands(instruction);
        let hash = operands
            .iter()
            .fold(instruction.immediate.into(), |all, operand| mix(all, operand.0.into()));
        let is_twin = |other: &Instruction| {
            (other.opcode, other.callee()) == (Opcode::Call, instruction.callee())
                && function.operands(other) == operands
        };
        self.probe(function, hash, (value, here), is_twin, |twin| {
            expiry.still_holds(function, schema, twin, value)
        })
    }

    #[inline(always)]
    fn probe(
        &mut self,
        function: &Function,
        hash: u64,
        (value, here): (Value, Region),
        is_twin: impl Fn(&Instruction) -> bool,
        still_holds: impl Fn(Value) -> bool,
    ) -> Option<Value> {
        let mask = self.table.len() - 1;
        let mut index = hash as usize & mask;
        while let Some(&(other, region)) = self.instances.get(self.table[index] as usize) {
            if is_twin(&function[other]) {
                if region.contains(here) && still_holds(other) {
                    return Some(other);
                }
                break;
            }
            index = index.wrapping_add((hash >> u32::BITS) as usize | 1) & mask;
        }
        self.table[index] = self.instances.len() as u32;
        self.instances.push((value, here));
        None
    }
}
