//! Sets the flags for a check, and turns them into a jump, a boolean or a choice.

use super::Emission;
use crate::ir::Type;
use crate::regalloc::{Location, Register};
use crate::x64::assembler::{Alu, Flag, Label, Place, Precision, Size};
use crate::x64::recipe::{Check, Outcome, Test};

impl Emission<'_> {
    /// The step's other results must have been taken, so that a temporary is its last.
    #[inline]
    pub(super) fn test(&mut self, Check { test, ty, left, right, outcome }: Check) {
        let size = Size::of(ty);
        if let Test::Overflow(operation) = test {
            let (to, left, right) = (self.take_result(), self.take(), self.take_source(right));
            return self.binary(operation, size, to, left, right);
        }
        let (left, right) = (self.take_memory_or_operand(left), self.take_source(right));
        match (test, left, right) {
            (Test::Compare, Place::Register(word), Err(0)) => {
                let is_known = self.flagged == Some((self.asm.written(), word, size))
                    && [outcome, outcome.negated()].contains(&Outcome::Flag(Flag::EQUAL));
                if !is_known {
                    self.asm.test(size, word, left);
                }
            }
            (Test::Compare, _, Err(right)) => self.asm.alu_immediate(Alu::Compare, ty, left, right),
            (Test::Compare, Place::Register(left), Ok(right)) => {
                self.asm.alu(Alu::Compare, size, left, right)
            }
            (Test::Mask, _, Err(mask)) => self.asm.test_immediate(size, left, mask),
            (Test::Mask, _, Ok(Place::Register(mask))) => self.asm.test(size, mask, left),
            (Test::Bit, Place::Register(word), Err(bit)) => {
                self.asm.bit_test_immediate(size, word, bit as u8)
            }
            (Test::Bit, Place::Register(word), Ok(Place::Register(bit))) => {
                self.asm.bit_test(size, word, bit)
            }
            (Test::FloatCompare, Place::Register(left), Ok(right)) => {
                self.asm.float_compare(Precision::of(ty), left, right);
            }
            _ => unreachable!("the selector asked for a register"),
        }
    }

    #[inline]
    pub(super) fn jump_when(&mut self, outcome: Outcome, target: Label) {
        match outcome {
            Outcome::Flag(flag) => self.asm.jump_if(flag, target),
            Outcome::FloatNotEqual => {
                self.asm.jump_if(Flag::EQUAL.negated(), target);
                self.asm.jump_if(Flag::PARITY, target);
            }
            Outcome::FloatEqual => {
                let unordered = self.asm.label();
                self.asm.jump_if(Flag::PARITY, unordered);
                self.asm.jump_if(Flag::EQUAL, target);
                self.asm.bind(unordered);
            }
        }
    }

    pub(super) fn boolean(&mut self, to: Register, check: Check) {
        self.test(check);
        let (flag, if_unordered) = match check.outcome {
            Outcome::Flag(flag) => (flag, None),
            Outcome::FloatEqual => (Flag::EQUAL, Some(0)),
            Outcome::FloatNotEqual => (Flag::EQUAL.negated(), Some(1)),
        };
        self.asm.set_if(flag, to);
        self.asm.zero_extend(to, Type::Bool, to.into());
        if let Some(truth) = if_unordered {
            let truth = self.asm.constant(truth);
            self.asm.move_if(Flag::PARITY, Size::Dword, to, truth);
        }
    }

    pub(super) fn select(&mut self, ty: Type, to: Register, check: Check) {
        self.test(check);
        let (mut chosen, mut otherwise, mut outcome) = (self.take(), self.take(), check.outcome);
        let is_constant = matches!(chosen, Location::Floating(_));
        if chosen == Location::Register(to) || is_constant && otherwise != Location::Register(to) {
            (chosen, otherwise, outcome) = (otherwise, chosen, outcome.negated());
        }
        self.load(ty, to, otherwise);
        if let Outcome::Flag(flag) = outcome
            && !ty.is_float()
        {
            let chosen = self.place(chosen);
            self.asm.move_if(flag, Size::of(ty), to, chosen);
        } else {
            let done = self.asm.label();
            self.jump_when(outcome.negated(), done);
            self.load(ty, to, chosen);
            self.asm.bind(done);
        }
    }
}
