//! Loop-invariant code motion of computations, with reassociation.
//!
//! ```text
//!                                             row = mul y, width
//!                                             start = address [grid + row*8]
//! head(x):                                head(x):
//!     row = mul y, width          =>          place = address [start + x*8]
//!     index = add row, x
//!     place = address [grid + index*8]
//! ```
//!
//! What is pure cannot fault or exit, so it may run even if the loop would not have got to it. Integers wrap, so
//! regrouping them changes no bit (Briggs and Cooper, "Effective Partial Redundancy Elimination"). Floats are never regrouped.

use super::survey::is_pure;
use super::{Change, Loop};
use crate::ir::{Block, Form, Instruction, Opcode, Type, Value};
use crate::opt::{Passes, Verdict};

/// The most instructions that leave one loop. Each may need a register throughout.
const MOST_HOISTED: usize = 24;
/// The most terms that are taken out of one index.
const MOST_TERMS: usize = 4;

/// Whether it takes too long to run on a guess.
fn is_slow(opcode: Opcode) -> bool {
    opcode.form() == Form::Division || matches!(opcode, Opcode::FloatDiv | Opcode::Sqrt)
}

impl Loop<'_> {
    /// Says whether it has changed anything. The survey is then out of date.
    pub(super) fn hoist_computations(&mut self) -> bool {
        let mut has_changed = false;
        for index in 0..self.tables.body.len() {
            let value = self.tables.body[index];
            let (instruction, member) = (self.function[value], self.tables.values[value]);
            if !is_pure(&instruction)
                || !member.is_frequent
                || self.is_outdated_by_collection(&instruction)
                || self.tables.emitted.len() >= MOST_HOISTED
            {
                continue;
            }
            if self.function.operands(&instruction).iter().any(|&operand| self.is_inside(operand)) {
                if let Some(regrouped) = self.reassociate(value, instruction) {
                    self.note(
                        Passes::LICM,
                        Verdict::Changed,
                        value,
                        "its invariant part runs before its loop",
                    );
                    self.function.redefine(value, regrouped);
                    has_changed = true;
                }
            // Bits that are no reference must not become a root, as they would if the loop had not got here.
            } else if !instruction.ty.is_reference()
                && (member.is_unconditional || !is_slow(instruction.opcode))
            {
                self.log.note(
                    Passes::LICM,
                    Verdict::Hoisted,
                    self.function,
                    value,
                    "it is the same in every iteration",
                );
                self.change = self.change.max(Change::Schedule);
                self.tables.values[value].header = Block::NONE;
                self.tables.emitted.push(value);
                has_changed = true;
            }
        }
        if has_changed {
            self.remove_moved();
            self.close_preheader();
        }
        has_changed
    }

    /// The varying and the invariant operand of a value of the loop, if it has this commutative opcode and one of each.
    fn take_apart(&self, value: Value, opcode: Opcode) -> Option<(Value, Value)> {
        let Instruction { args: [left, right, _], opcode: own, .. } = self.function[value];
        if own != opcode || !self.is_inside(value) {
            return None;
        }
        match (self.is_inside(left), self.is_inside(right)) {
            (true, false) => Some((left, right)),
            (false, true) => Some((right, left)),
            _ => None,
        }
    }

    /// Turns `(varying + a) + b` into `varying + (a + b)`, and likewise for the other associative operations.
    fn reassociate(&mut self, value: Value, instruction: Instruction) -> Option<Instruction> {
        use Opcode::{Add, Address, And, Mul, Or, Xor};
        let opcode = instruction.opcode;
        match opcode {
            Address => return self.reassociate_address(value, instruction),
            Add | Mul | And | Or | Xor => {}
            _ => return None,
        }
        let (inner, second) = self.take_apart(value, opcode)?;
        let (varying, first) = self.take_apart(inner, opcode)?;
        // A constant addend is free in an address or a `lea`, and its neighbours can share the rest.
        if opcode == Add
            && self.function.as_constant(first).or(self.function.as_constant(second)).is_some()
        {
            return None;
        }
        self.position = self.function.position(value);
        Some(Instruction::new(
            opcode,
            instruction.ty,
            [varying, self.binary(opcode, first, second)],
        ))
    }

    /// Moves the invariant terms of an index to the base, and its constants to the offset.
    fn reassociate_address(&mut self, value: Value, address: Instruction) -> Option<Instruction> {
        let ([mut base, mut index, _], mut offset) = (address.args, address.offset());
        if self.is_inside(base) {
            return None;
        }
        self.position = self.function.position(value);
        for _ in 0..MOST_TERMS {
            let Some((varying, term)) = self.take_apart(index, Opcode::Add) else { break };
            let displaced = self.function.as_constant(term).and_then(|bits| {
                let bytes =
                    i32::try_from(bits as i64).ok()?.checked_mul(address.scale().factor() as i32)?;
                offset.checked_add(bytes)
            });
            match displaced {
                Some(displaced) => offset = displaced,
                None => {
                    let start = Instruction::new(Opcode::Address, Type::I64, [base, term]);
                    base = self.emit(start.with_variant(address.variant));
                }
            }
            index = varying;
        }
        let args = [base, index, Value::NONE];
        (base != address.args[0]).then_some(Instruction {
            args,
            immediate: offset as u32,
            ..address
        })
    }
}
