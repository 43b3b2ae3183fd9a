//! Expansions of float rounding, sign copying and the unsigned and saturating conversions.

use super::legalize::Expander;
use crate::ir::{Condition, FloatCondition, Opcode, Type, Value};

fn power_of_two(exponent: u32) -> f64 {
    (1u128 << exponent) as f64
}

impl Expander<'_, '_> {
    fn float_like(&mut self, like: Value, number: f64) -> Value {
        let ty = self.b.type_of(like);
        self.b.constant(ty, ty.float_bits(number))
    }

    fn is(&mut self, float: Value, condition: FloatCondition, number: f64) -> Value {
        let bound = self.float_like(float, number);
        self.b.float_compare(condition, float, bound)
    }

    /// `bits` if the condition holds, and otherwise `value`.
    fn override_if(&mut self, condition: Value, bits: u64, value: Value) -> Value {
        let constant = self.b.constant_like(value, bits);
        self.select(condition, constant, value)
    }

    #[inline(never)]
    pub(super) fn copy_sign(&mut self, magnitude: Value, sign: Value) -> Value {
        let ty = self.b.type_of(magnitude);
        let word = if ty == Type::F32 { Type::I32 } else { Type::I64 };
        let [magnitude, sign] =
            [(magnitude, !ty.sign_bit()), (sign, ty.sign_bit())].map(|(value, mask)| {
                let bits = self.b.bitcast(word, value);
                self.immediate(Opcode::And, bits, mask)
            });
        let bits = self.b.or(magnitude, sign);
        self.b.bitcast(ty, bits)
    }

    /// Adding a number so large that it has no fraction makes the hardware round to even.
    pub(super) fn round(&mut self, opcode: Opcode, float: Value) -> Value {
        let digits = if self.b.type_of(float) == Type::F32 {
            f32::MANTISSA_DIGITS
        } else {
            f64::MANTISSA_DIGITS
        };
        let large = self.float_like(float, power_of_two(digits - 1));
        let magnitude = self.b.fabs(float);
        let sum = self.b.fadd(magnitude, large);
        let nearest = self.b.fsub(sum, large);
        let whole = match opcode {
            Opcode::RoundToZero => self.step_if(nearest, FloatCondition::Greater, magnitude, -1.0),
            Opcode::Floor | Opcode::Ceil => {
                let nearest = self.copy_sign(nearest, float);
                let (overshot, step) = if opcode == Opcode::Floor {
                    (FloatCondition::Greater, -1.0)
                } else {
                    (FloatCondition::Less, 1.0)
                };
                self.step_if(nearest, overshot, float, step)
            }
            _ => nearest,
        };
        let rounded = self.copy_sign(whole, float);
        let zero = self.float_like(float, 0.0);
        let quieted = self.b.fadd(float, zero);
        let has_fraction = self.b.float_compare(FloatCondition::Less, magnitude, large);
        self.select(has_fraction, rounded, quieted)
    }

    fn step_if(
        &mut self,
        whole: Value,
        condition: FloatCondition,
        exact: Value,
        step: f64,
    ) -> Value {
        let step = self.float_like(whole, step);
        let stepped = self.b.fadd(whole, step);
        let overshot = self.b.float_compare(condition, whole, exact);
        self.select(overshot, stepped, whole)
    }

    pub(super) fn unsigned_to_float(&mut self, to: Type, word: Value) -> Value {
        if self.b.type_of(word) == Type::I32 {
            let wide = self.extend(Opcode::ZeroExtend, Type::I64, word);
            return self.b.convert(Opcode::SignedToFloat, to, wide);
        }
        // Halving keeps the lowest bit, so that the one rounding still sees it.
        let half = self.immediate(Opcode::Shr, word, 1);
        let lowest = self.immediate(Opcode::And, word, 1);
        let half = self.b.or(half, lowest);
        let [half, whole] =
            [half, word].map(|value| self.b.convert(Opcode::SignedToFloat, to, value));
        let doubled = self.b.fadd(half, half);
        let is_large = self.compare_immediate(Condition::Less, word, 0);
        self.select(is_large, doubled, whole)
    }

    pub(super) fn float_to_signed(&mut self, to: Type, float: Value) -> Value {
        let word = self.b.convert(Opcode::FloatToInteger, to, float);
        let is_large = self.is(float, FloatCondition::GreaterOrEqual, power_of_two(to.bits() - 1));
        let word = self.override_if(is_large, to.sign_bit() - 1, word);
        let is_nan = self.b.float_compare(FloatCondition::Unordered, float, float);
        self.override_if(is_nan, 0, word)
    }

    pub(super) fn float_to_unsigned(&mut self, to: Type, float: Value) -> Value {
        let low = self.b.convert(Opcode::FloatToInteger, Type::I64, float);
        let word = if to == Type::I32 {
            self.b.truncate(to, low)
        } else {
            let half_range = self.float_like(float, power_of_two(to.bits() - 1));
            let excess = self.b.fsub(float, half_range);
            let excess = self.b.convert(Opcode::FloatToInteger, to, excess);
            let high = self.immediate(Opcode::Xor, excess, to.sign_bit());
            let is_high = self.b.float_compare(FloatCondition::GreaterOrEqual, float, half_range);
            self.select(is_high, high, low)
        };
        let is_large = self.is(float, FloatCondition::GreaterOrEqual, power_of_two(to.bits()));
        let word = self.override_if(is_large, to.mask(), word);
        let is_positive = self.is(float, FloatCondition::Greater, 0.0);
        let is_not_positive = self.b.not(is_positive);
        self.override_if(is_not_positive, 0, word)
    }
}
