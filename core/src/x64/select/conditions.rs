//! Fuses a boolean's computation into the step that tests it. A comparison is cheap enough to repeat
//! at each such step, and that keeps its result out of the registers.

use super::Selection;
use super::arithmetic::checked_operation;
use crate::ir::{Condition, FloatCondition, Instruction, Opcode, Type, Value};
use crate::regalloc::Constraint;
use crate::x64::assembler::{Flag, Size};
use crate::x64::recipe::{Check, Outcome, Source, Test};

/// Whether the loads under a condition may be fused too: only if it is computed nowhere else.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Loads {
    Fuse,
    Keep,
}

impl Selection<'_> {
    /// The check that a boolean is true.
    #[inline]
    pub(super) fn check(&mut self, condition: Value) -> Check {
        self.check_if(condition, |_| true)
    }

    /// A check whose outcome is a single flag, and that needs no temporary.
    pub(super) fn simple_check(&mut self, condition: Value) -> Check {
        self.check_if(condition, |instruction| match instruction.opcode {
            Opcode::FloatCompare => !matches!(
                instruction.float_condition(),
                FloatCondition::Equal | FloatCondition::NotEqual
            ),
            opcode => opcode != Opcode::Overflows,
        })
    }

    #[inline]
    fn check_if(&mut self, mut condition: Value, may_fuse: impl Fn(&Instruction) -> bool) -> Check {
        let mut is_unshared = self.is_used_once(condition);
        let is_negated = self.function[condition].opcode == Opcode::Not;
        if is_negated {
            condition = self.function[condition].args[0];
            is_unshared &= self.is_used_once(condition);
        }
        let instruction = self.function[condition];
        let loads = if is_unshared { Loads::Fuse } else { Loads::Keep };
        let fused =
            if may_fuse(&instruction) { self.fused_check(&instruction, loads) } else { None };
        let check = fused.unwrap_or_else(|| {
            let left = self.plain(condition, Constraint::Any);
            let outcome = Outcome::Flag(Flag::EQUAL.negated());
            Check { test: Test::Compare, ty: Type::I32, left, right: Source::Immediate(0), outcome }
        });
        Check { outcome: if is_negated { check.outcome.negated() } else { check.outcome }, ..check }
    }

    /// The check that a comparison makes. Nothing happens for other instructions.
    #[inline]
    pub(super) fn fused_check(&mut self, instruction: &Instruction, loads: Loads) -> Option<Check> {
        let [left, right, _] = instruction.args;
        Some(match instruction.opcode {
            Opcode::Compare if self.immediate(left).is_some() => {
                self.compare(instruction.condition().swapped(), right, left, loads)
            }
            Opcode::Compare => self.compare(instruction.condition(), left, right, loads),
            Opcode::FloatCompare => {
                self.compare_floats(instruction.float_condition(), left, right, loads)
            }
            Opcode::BitTest => {
                let (ty, left) = (self.type_of(left), self.plain(left, Constraint::Register));
                let right = self.count_source(ty, right, Constraint::Register);
                Check { test: Test::Bit, ty, left, right, outcome: Outcome::Flag(Flag::BELOW) }
            }
            Opcode::Overflows => {
                let (operation, flag) = checked_operation(instruction.arithmetic());
                let (ty, left) = (self.type_of(left), self.plain(left, Constraint::Any));
                let right = self
                    .immediate(right)
                    .map_or_else(|| self.plain(right, Constraint::LateAny), Source::Immediate);
                Check {
                    test: Test::Overflow(operation),
                    ty,
                    left,
                    right,
                    outcome: Outcome::Flag(flag),
                }
            }
            _ => return None,
        })
    }

    /// Adds the temporary that a check needs, if any. Call it after the step's last use.
    #[inline]
    pub(super) fn temporary_for(&mut self, check: Check) {
        if let Test::Overflow(_) = check.test {
            self.result(Value::NONE, Constraint::Temporary);
        }
    }

    #[inline]
    fn tested(&mut self, value: Value, loads: Loads) -> Source {
        match loads {
            Loads::Fuse if self.is_fusable_load(value) => self.fuse(value, Constraint::Register),
            _ => self.plain(value, Constraint::Any),
        }
    }

    #[inline]
    fn compare(&mut self, condition: Condition, left: Value, right: Value, loads: Loads) -> Check {
        let ty = self.type_of(left);
        let is_equality = matches!(condition, Condition::Equal | Condition::NotEqual);
        // In a register, a narrow value is as good as a wide one.
        let wide = Size::of(ty).as_type();
        let loads_if_wide = if ty.bits() >= 32 { loads } else { Loads::Keep };
        let mut check = Check {
            test: Test::Compare,
            ty: wide,
            left: Source::Operand,
            right: Source::Operand,
            outcome: Outcome::Flag(Flag::of(condition)),
        };
        match self.immediate(right) {
            Some(0)
                if is_equality
                    && self.function[left].opcode == Opcode::And
                    && self.is_used_once(left) =>
            {
                let [word, mask, _] = self.function[left].args;
                check.test = Test::Mask;
                if self.immediate(mask).is_none() && self.function.as_constant(mask).is_some() {
                    // A wide mask is read from the constants.
                    check.left = self.plain(mask, Constraint::Any);
                    check.right = self.plain(self.unmoved(word), Constraint::Register);
                    return check;
                }
                check.left = self.tested(word, loads_if_wide);
                check.right = self
                    .immediate(mask)
                    .map_or_else(|| self.plain(mask, Constraint::Register), Source::Immediate);
            }
            Some(immediate) => {
                check.left = self.tested(left, loads);
                check.right = Source::Immediate(immediate);
                if check.left != Source::Operand {
                    check.ty = ty;
                }
            }
            None if loads_if_wide == Loads::Fuse && self.is_fusable_load(left) => {
                self.operand(right, Constraint::Register);
                check.right = self.tested(left, loads);
                check.outcome = Outcome::Flag(Flag::of(condition.swapped()));
            }
            None => {
                self.operand(left, Constraint::Register);
                check.right = self.tested(right, loads_if_wide);
            }
        }
        check
    }

    /// Only "above" and "above or equal" are false for NaN, so the other two orderings swap operands.
    fn compare_floats(
        &mut self,
        condition: FloatCondition,
        left: Value,
        right: Value,
        loads: Loads,
    ) -> Check {
        use FloatCondition::*;
        let (left, right) =
            if matches!(condition, Less | LessOrEqual) { (right, left) } else { (left, right) };
        let outcome = match condition {
            Equal if left == right => Outcome::Flag(Flag::PARITY.negated()),
            NotEqual if left == right => Outcome::Flag(Flag::PARITY),
            Equal => Outcome::FloatEqual,
            NotEqual => Outcome::FloatNotEqual,
            Less | Greater => Outcome::Flag(Flag::ABOVE),
            LessOrEqual | GreaterOrEqual => Outcome::Flag(Flag::BELOW.negated()),
            Ordered => Outcome::Flag(Flag::PARITY.negated()),
            Unordered => Outcome::Flag(Flag::PARITY),
        };
        let (ty, left) = (self.type_of(left), self.plain(left, Constraint::Register));
        Check { test: Test::FloatCompare, ty, left, right: self.tested(right, loads), outcome }
    }
}
