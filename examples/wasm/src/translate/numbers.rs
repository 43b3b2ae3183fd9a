//! Arithmetic, comparisons and conversions.

use ripcord_core::ir::{Condition, FloatCondition, Opcode, Type, Value};

use super::Translator;
use crate::error::Trap;

const TWO_TO_63: f64 = (1u64 << 63) as f64;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sign {
    Signed,
    Unsigned,
}

impl Translator<'_> {
    #[inline]
    pub(super) fn constant(&mut self, ty: Type, bits: u64) {
        let constant = self.b.constant(ty, bits);
        self.push(constant);
    }

    pub(super) fn unary(&mut self, opcode: Opcode) {
        self.replace_top(|b, operand| b.unary(opcode, operand));
    }

    #[inline]
    pub(super) fn binary(&mut self, opcode: Opcode) {
        let right = self.pop();
        self.replace_top(|b, left| b.binary(opcode, left, right));
    }

    pub(super) fn convert(&mut self, opcode: Opcode, to: Type) {
        self.replace_top(|b, operand| b.convert(opcode, to, operand));
    }

    pub(super) fn extend_low(&mut self, narrow: Type, ty: Type) {
        self.convert(Opcode::Truncate, narrow);
        self.convert(Opcode::SignExtend, ty);
    }

    pub(super) fn compare(&mut self, condition: Condition) {
        let (left, right) = self.pop_pair();
        let truth = self.b.compare(condition, left, right);
        self.push_boolean(truth);
    }

    pub(super) fn is_zero(&mut self, ty: Type) {
        if ty == Type::I32 {
            self.push(self.zero)
        } else {
            self.constant(ty, 0)
        }
        self.compare(Condition::Equal);
    }

    pub(super) fn float_compare(&mut self, condition: FloatCondition) {
        let (left, right) = self.pop_pair();
        let truth = self.b.float_compare(condition, left, right);
        self.push_boolean(truth);
    }

    pub(super) fn select(&mut self) {
        let (condition, if_false) = (self.pop_boolean(), self.pop());
        self.replace_top(|b, if_true| b.select(condition, if_true, if_false));
    }

    /// Only a signed quotient can fail in two ways. A test for zero tells them apart, which is smaller
    /// than a site of its own that reports the divisor.
    pub(super) fn divide(&mut self, opcode: Opcode) {
        let divisor = self.pop();
        let trap = if opcode == Opcode::SignedDiv {
            let is_not_zero = self.b.compare_immediate(Condition::NotEqual, divisor, 0);
            self.trap_unless(is_not_zero, Trap::DivisionByZero);
            Trap::IntegerOverflow
        } else {
            Trap::DivisionByZero
        };
        let site = self.site(trap);
        self.replace_top(|b, dividend| b.checked_division(opcode, dividend, divisor, site));
    }

    /// A conversion to an integer that traps for NaN and for what does not fit.
    pub(super) fn truncate_float(&mut self, ty: Type, sign: Sign) {
        let float = self.pop();
        let is_number = self.b.float_compare(FloatCondition::Ordered, float, float);
        self.trap_unless(is_number, Trap::InvalidConversion);
        let integer = match (ty, sign) {
            (Type::I32, _) => self.truncate_to_i32(float, sign),
            (_, Sign::Signed) => {
                self.check_bound(float, FloatCondition::GreaterOrEqual, -TWO_TO_63);
                self.check_bound(float, FloatCondition::Less, TWO_TO_63);
                self.b.convert(Opcode::FloatToInteger, ty, float)
            }
            (_, Sign::Unsigned) => {
                self.check_bound(float, FloatCondition::Greater, -1.0);
                self.check_bound(float, FloatCondition::Less, 2.0 * TWO_TO_63);
                self.b.convert(Opcode::FloatToUnsigned, ty, float)
            }
        };
        self.push(integer);
    }

    /// The number fits if its conversion to 64 bits survives a round trip through 32.
    fn truncate_to_i32(&mut self, float: Value, sign: Sign) -> Value {
        let extension = if sign == Sign::Signed { Opcode::SignExtend } else { Opcode::ZeroExtend };
        let wide = self.b.convert(Opcode::FloatToInteger, Type::I64, float);
        let narrow = self.b.truncate(Type::I32, wide);
        let restored = self.b.convert(extension, Type::I64, narrow);
        let fits = self.b.compare(Condition::Equal, restored, wide);
        self.trap_unless(fits, Trap::IntegerOverflow);
        narrow
    }

    /// The bound must be exact in both float types.
    fn check_bound(&mut self, float: Value, condition: FloatCondition, bound: f64) {
        let is_single = self.b.type_of(float) == Type::F32;
        let bound = if is_single { self.b.f32(bound as f32) } else { self.b.f64(bound) };
        let fits = self.b.float_compare(condition, float, bound);
        self.trap_unless(fits, Trap::IntegerOverflow);
    }
}
