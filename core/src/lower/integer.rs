//! Expansions of narrow arithmetic, high products, overflow checks and bit counts.

use super::legalize::{Expander, extension};
use crate::ir::{Arithmetic, Condition, Form, Instruction, Opcode, Type, Value};

impl Expander<'_, '_> {
    /// Does an 8- or 16-bit operation in 32 bits.
    pub(super) fn widen(&mut self, instruction: &Instruction) -> Value {
        let [left, right, _] = instruction.args;
        let width = u64::from(self.b.type_of(left).bits());
        let extension = extension(matches!(instruction.opcode, Opcode::Sar | Opcode::Compare));
        let word = self.extend(extension, Type::I32, left);
        let wide = match instruction.opcode.form() {
            Form::IntegerUnary => self.widen_unary(instruction.opcode, word, width),
            Form::Shift | Form::BitTest => {
                let count = match self.b.function.as_constant(right) {
                    Some(count) => self.b.constant(Type::I32, count % width),
                    None => self.immediate(Opcode::And, right, width - 1),
                };
                self.widen_shift(instruction.opcode, word, count, width)
            }
            _ => {
                let right = self.extend(extension, Type::I32, right);
                let ty = if instruction.ty == Type::Bool { Type::Bool } else { Type::I32 };
                self.emit(
                    Instruction::new(instruction.opcode, ty, [word, right])
                        .with_variant(instruction.variant),
                )
            }
        };
        if instruction.ty == Type::Bool { wide } else { self.b.truncate(instruction.ty, wide) }
    }

    fn widen_unary(&mut self, opcode: Opcode, mut word: Value, width: u64) -> Value {
        if opcode == Opcode::TrailingZeros {
            word = self.immediate(Opcode::Or, word, 1 << width);
        }
        let result = self.emit(Instruction::new(opcode, Type::I32, [word]));
        match opcode {
            Opcode::LeadingZeros => self.immediate(Opcode::Sub, result, 32 - width),
            Opcode::ByteSwap => self.immediate(Opcode::Shr, result, 32 - width),
            _ => result,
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

    /// `left` if it stands to `right` as the condition says, and otherwise `right`.
    pub(super) fn extremum(&mut self, condition: Condition, left: Value, right: Value) -> Value {
        let holds = self.compare(condition, left, right);
        self.select(holds, left, right)
    }

    pub(super) fn high_product(&mut self, instruction: &Instruction) -> Value {
        let extension = extension(instruction.opcode == Opcode::SignedMulHigh);
        let [left, right] =
            [0, 1].map(|at| self.extend(extension, Type::I64, instruction.args[at]));
        let product = self.b.mul(left, right);
        let high = self.immediate(Opcode::Shr, product, instruction.ty.bits().into());
        self.b.truncate(instruction.ty, high)
    }

    pub(super) fn checked(&mut self, instruction: &Instruction) -> Value {
        let [left, right, _] = instruction.args;
        let overflows = self.overflows(instruction.arithmetic(), left, right);
        let fits = self.b.not(overflows);
        self.b.guard(fits, instruction.site);
        self.binary(instruction.arithmetic().wrapping(), left, right)
    }

    pub(super) fn overflows(&mut self, arithmetic: Arithmetic, left: Value, right: Value) -> Value {
        if arithmetic == Arithmetic::UnsignedMul {
            let high = self.binary(Opcode::UnsignedMulHigh, left, right);
            return self.compare_immediate(Condition::NotEqual, high, 0);
        }
        let (ty, extension) = (self.b.type_of(left), extension(arithmetic.is_signed()));
        let [left, right] = [left, right].map(|value| self.extend(extension, Type::I32, value));
        let exact = self.binary(arithmetic.wrapping(), left, right);
        let wrapped = self.b.truncate(ty, exact);
        let wrapped = self.extend(extension, Type::I32, wrapped);
        self.compare(Condition::NotEqual, exact, wrapped)
    }

    /// Sums neighbouring fields of one, two and four bits, and then all the bytes by a multiplication.
    pub(super) fn count_ones(&mut self, mut word: Value) -> Value {
        for field in [1, 2, 4] {
            let low_fields = u64::MAX / ((1 << field) + 1);
            let shifted = self.immediate(Opcode::Shr, word, field);
            let [low, high] =
                [word, shifted].map(|value| self.immediate(Opcode::And, value, low_fields));
            word = self.b.add(low, high);
        }
        let sums = self.immediate(Opcode::Mul, word, u64::MAX / u64::from(u8::MAX));
        self.immediate(Opcode::Shr, sums, u64::from(self.b.type_of(word).bits() - u8::BITS))
    }
}
