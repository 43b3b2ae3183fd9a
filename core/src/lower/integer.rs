//! Expansions of narrow arithmetic, high products, overflow checks and bit counts.

use super::machine::{Expander, extension};
use crate::ir::{Arithmetic, Condition, Form, Instruction, Opcode, Type, Value};

impl Expander<'_, '_> {
    /// Does an 8- or 16-bit operation in 32 bits.
    pub(super) fn widen(&mut self, it: &Instruction) -> Value {
        let [left, right, _] = it.args;
        let width = u64::from(self.b.type_of(left).bits());
        let extension = extension(matches!(it.opcode, Opcode::Sar | Opcode::Compare));
        let word = self.extend(extension, Type::I32, left);
        let wide = match it.opcode.form() {
            Form::IntegerUnary => self.widen_unary(it.opcode, word, width),
            Form::Shift | Form::BitTest => {
                let count = match self.b.function.as_constant(right) {
                    Some(count) => self.b.constant(Type::I32, count % width),
                    None => self.immediate(Opcode::And, right, width - 1),
                };
                self.widen_shift(it.opcode, word, count, width)
            }
            _ => {
                let right = self.extend(extension, Type::I32, right);
                let ty = if it.ty == Type::Bool { Type::Bool } else { Type::I32 };
                self.emit(Instruction::new(it.opcode, ty, [word, right]).with_variant(it.variant))
            }
        };
        if it.ty == Type::Bool { wide } else { self.b.truncate(it.ty, wide) }
    }

    fn widen_unary(&mut self, opcode: Opcode, mut word: Value, width: u64) -> Value {
        if opcode == Opcode::TrailingZeros {
            word = self.immediate(Opcode::Or, word, 1 << width);
        }
        let result = self.emit(Instruction::new(opcode, Type::I32, [word]));
        if opcode == Opcode::LeadingZeros {
            self.immediate(Opcode::Sub, result, 32 - width)
        } else {
            result
        }
    }

    fn widen_shift(&mut self, opcode: Opcode, word: Value, count: Value, width: u64) -> Value {
        match opcode {
            Opcode::BitTest => self.b.bit_test(word, count),
            Opcode::Rotl | Opcode::Rotr => {
                let repeater = u64::from(u32::MAX) / ((1 << width) - 1);
                let repeated = self.immediate(Opcode::Mul, word, repeater);
                self.binary(opcode, repeated, count)
            }
            _ => self.binary(opcode, word, count),
        }
    }

    pub(super) fn high_product(&mut self, it: &Instruction) -> Value {
        let extension = extension(it.opcode == Opcode::SignedMulHigh);
        let [left, right] = [0, 1].map(|at| self.extend(extension, Type::I64, it.args[at]));
        let product = self.b.mul(left, right);
        let high = self.immediate(Opcode::Shr, product, it.ty.bits().into());
        self.b.truncate(it.ty, high)
    }

    pub(super) fn checked(&mut self, it: &Instruction) -> Value {
        let [left, right, _] = it.args;
        let overflows = self.overflows(it.arithmetic(), left, right);
        let fits = self.b.not(overflows);
        self.b.guard(fits, it.site);
        self.binary(it.arithmetic().wrapping(), left, right)
    }

    pub(super) fn overflows(&mut self, arithmetic: Arithmetic, left: Value, right: Value) -> Value {
        if arithmetic == Arithmetic::UnsignedMul {
            let high = self.binary(Opcode::UnsignedMulHigh, left, right);
            return self.b.compare_immediate(Condition::NotEqual, high, 0);
        }
        let (ty, extension) = (self.b.type_of(left), extension(arithmetic.is_signed()));
        let [left, right] = [left, right].map(|it| self.extend(extension, Type::I32, it));
        let exact = self.binary(arithmetic.wrapping(), left, right);
        let wrapped = self.b.truncate(ty, exact);
        let wrapped = self.extend(extension, Type::I32, wrapped);
        self.b.compare(Condition::NotEqual, exact, wrapped)
    }

    /// Sums neighbouring fields of one, two and four bits, and then all the bytes by a multiplication.
    pub(super) fn count_ones(&mut self, mut word: Value) -> Value {
        for field in [1, 2, 4] {
            let low_fields = u64::MAX / ((1 << field) + 1);
            let shifted = self.immediate(Opcode::Shr, word, field);
            let [low, high] = [word, shifted].map(|it| self.immediate(Opcode::And, it, low_fields));
            word = self.b.add(low, high);
        }
        let sums = self.immediate(Opcode::Mul, word, u64::MAX / u64::from(u8::MAX));
        self.immediate(Opcode::Shr, sums, u64::from(self.b.type_of(word).bits() - u8::BITS))
    }
}
