//! Expands a fused multiply-add for a processor that has none, with the same result in every case.
//!
//! The product of the significands is exact in 128 bits. The addend is aligned with it, and whatever that shifts out
//! leaves a sticky bit, so the sum can be rounded once. This is the usual method of software floating point (Muller and
//! others, "Handbook of Floating-Point Arithmetic"), with selects in place of branches. Both precisions use `i64`.

use super::legalize::Expander;
use crate::ir::Opcode::{
    Add, And, LeadingZeros, Mul, Or, Sar, Shl, Shr, SignedMax, Sub, UnsignedMin, UnsignedMulHigh,
    Xor,
};
use crate::ir::{Condition, Instruction, Opcode, Type, Value};

/// The number of a word's top bit.
const TOP: u64 = u64::BITS as u64 - 1;
const WIDE_BITS: u64 = u128::BITS as u64;

#[derive(Clone, Copy)]
struct Wide {
    high: Value,
    low: Value,
}

#[derive(Clone, Copy)]
struct Format {
    ty: Type,
    word: Type,
    fraction_bits: u64,
    infinity: u64,
}

/// A float, taken apart.
struct Parts {
    /// All ones if it is negative.
    sign: Value,
    /// Its bits without the sign.
    magnitude: Value,
    /// Normalized so that bit 62 is its highest, unless it is zero.
    significand: Value,
    /// What the exponent field would be if the significand were not normalized, less the shift that did that.
    exponent: Value,
}

impl Expander<'_, '_> {
    pub(super) fn fused_multiply_add(&mut self, [left, right, addend]: [Value; 3]) -> Value {
        let ty = self.b.type_of(left);
        let (word, digits) = match ty {
            Type::F32 => (Type::I32, f32::MANTISSA_DIGITS),
            _ => (Type::I64, f64::MANTISSA_DIGITS),
        };
        let infinity = ty.float_bits(f64::INFINITY);
        let format = Format { ty, word, fraction_bits: u64::from(digits) - 1, infinity };
        let a = self.unpack(format, left);
        let b = self.unpack(format, right);
        let c = self.unpack(format, addend);

        let high = self.binary(UnsignedMulHigh, a.significand, b.significand);
        let product = Wide { high, low: self.binary(Mul, a.significand, b.significand) };
        let bias = (ty.float_bits(1.0) >> format.fraction_bits) + format.fraction_bits;
        let product_exponent = self.binary(Add, a.exponent, b.exponent);
        let product_exponent = self.immediate(Sub, product_exponent, bias);
        let product_sign = self.binary(Xor, a.sign, b.sign);
        // Both terms then have their highest bit at 124 or 125, so the sum has room for its sign.
        let other = Wide { high: self.immediate(Shr, c.significand, 1), low: self.b.i64(0) };
        let other_exponent = self.immediate(Sub, c.exponent, TOP);

        let exponent = self.binary(SignedMax, product_exponent, other_exponent);
        let product = self.align(product, product_sign, product_exponent, exponent);
        let other = self.align(other, c.sign, other_exponent, exponent);
        let sum = self.add_wide(product, other);
        let rounded = self.pack(format, sum, exponent);

        // With a factor that is zero, infinite or NaN, the plain product is exact.
        let [a_less_one, b_less_one] =
            [a, b].map(|factor| self.immediate(Sub, factor.magnitude, 1));
        let greater = self.binary(Opcode::UnsignedMax, a_less_one, b_less_one);
        let are_ordinary = self.compare_immediate(Condition::Below, greater, infinity - 1);
        let plain = self.binary(Opcode::FloatMul, left, right);
        let plain = self.binary(Opcode::FloatAdd, plain, addend);
        let is_finite = self.compare_immediate(Condition::Below, c.magnitude, infinity);
        let quieted = self.binary(Opcode::FloatAdd, addend, addend);
        let result = self.select(is_finite, rounded, quieted);
        self.select(are_ordinary, result, plain)
    }

    fn unpack(&mut self, format: Format, float: Value) -> Parts {
        let mut bits = self.b.bitcast(format.word, float);
        if format.word != Type::I64 {
            bits = self.extend(Opcode::SignExtend, Type::I64, bits);
        }
        let sign = self.immediate(Sar, bits, TOP);
        let magnitude = self.immediate(And, bits, format.ty.sign_bit() - 1);
        // A subnormal number has the least normal exponent, and no hidden bit.
        let field = self.immediate(Shr, magnitude, format.fraction_bits);
        let field = self.immediate(SignedMax, field, 1);
        let excess = self.exponent_bits(format, field);
        let significand = self.binary(Sub, magnitude, excess);
        let shift = self.leading_zeros(significand);
        let shift = self.immediate(Sub, shift, 1);
        let significand = self.binary(Shl, significand, shift);
        Parts { sign, magnitude, significand, exponent: self.binary(Sub, field, shift) }
    }

    /// Rounds a signed sum to the nearest float, ties to even.
    fn pack(&mut self, format: Format, sum: Wide, exponent: Value) -> Value {
        const GUARD_BITS: u64 = 2;
        let sign = self.immediate(Sar, sum.high, TOP);
        let sum = self.negate_if(sum, sign);
        let is_short = self.compare_immediate(Condition::Equal, sum.high, 0);
        let low_zeros = self.leading_zeros(sum.low);
        let low_zeros = self.zero_unless(is_short, low_zeros);
        let zeros = self.leading_zeros(sum.high);
        let zeros = self.binary(Add, zeros, low_zeros);

        let field = self.binary(Sub, exponent, zeros);
        let field = self.immediate(Add, field, WIDE_BITS - 1 - format.fraction_bits);
        let field = self.immediate(SignedMax, field, 1);
        let shift = self.binary(Sub, field, exponent);
        let shift = self.immediate(Sub, shift, GUARD_BITS);
        let down = self.immediate(SignedMax, shift, 0);
        let up = self.binary(Sub, down, shift);
        let guarded = self.shift_right_sticky(sum, down).low;
        let guarded = self.binary(Shl, guarded, up);

        let parity = self.immediate(Shr, guarded, GUARD_BITS);
        let parity = self.immediate(And, parity, 1);
        let significand = self.binary(Add, guarded, parity);
        let significand = self.immediate(Add, significand, 1);
        let significand = self.immediate(Shr, significand, GUARD_BITS);
        // A significand that was rounded up to a power of two carries into the exponent.
        let magnitude = self.exponent_bits(format, field);
        let magnitude = self.binary(Add, magnitude, significand);
        let magnitude = self.immediate(UnsignedMin, magnitude, format.infinity);
        let is_not_zero = self.compare_immediate(Condition::NotEqual, zeros, WIDE_BITS);
        let magnitude = self.zero_unless(is_not_zero, magnitude);
        let sign = self.immediate(And, sign, format.ty.sign_bit());
        let mut bits = self.binary(Or, magnitude, sign);
        if format.word != Type::I64 {
            bits = self.b.truncate(format.word, bits);
        }
        self.b.bitcast(format.ty, bits)
    }

    /// What a float's bits have beyond its significand, whose hidden bit counts as one in the exponent field.
    fn exponent_bits(&mut self, format: Format, field: Value) -> Value {
        let rest = self.immediate(Sub, field, 1);
        self.immediate(Shl, rest, format.fraction_bits)
    }

    /// A term as a signed number, with a greater exponent in place of its own.
    fn align(&mut self, term: Wide, sign: Value, own: Value, greater: Value) -> Wide {
        let shift = self.binary(Sub, greater, own);
        let aligned = self.shift_right_sticky(term, shift);
        self.negate_if(aligned, sign)
    }

    /// The lowest bit is set if any one is shifted out. The top bit must be clear, and the count may be any size.
    fn shift_right_sticky(&mut self, Wide { high, low }: Wide, count: Value) -> Wide {
        let count = self.immediate(UnsignedMin, count, WIDE_BITS - 1);
        let is_near = self.compare_immediate(Condition::BelowOrEqual, count, TOP);
        let (high_out, low_out) = (self.shifted_out(high, count), self.shifted_out(low, count));
        let (high_rest, low_rest) = (self.binary(Shr, high, count), self.binary(Shr, low, count));
        let (middle, far_lost) =
            (self.binary(Or, high_out, low_rest), self.binary(Or, high_out, low));
        let lost = self.select(is_near, low_out, far_lost);
        let sticky = self.immediate(UnsignedMin, lost, 1);
        let low = self.select(is_near, middle, high_rest);
        Wide { high: self.zero_unless(is_near, high_rest), low: self.binary(Or, low, sticky) }
    }

    /// What a right shift drops from a word, at the top of another. Two shifts make that nothing for a count of zero.
    fn shifted_out(&mut self, word: Value, count: Value) -> Value {
        let (doubled, rest) = (self.immediate(Shl, word, 1), self.immediate(Xor, count, TOP));
        self.binary(Shl, doubled, rest)
    }

    /// `sign` is all ones or zero.
    fn negate_if(&mut self, number: Wide, sign: Value) -> Wide {
        let sum = self.add_wide(number, Wide { high: sign, low: sign });
        Wide { high: self.binary(Xor, sum.high, sign), low: self.binary(Xor, sum.low, sign) }
    }

    fn add_wide(&mut self, left: Wide, right: Wide) -> Wide {
        let (high, low) =
            (self.binary(Add, left.high, right.high), self.binary(Add, left.low, right.low));
        let carries = self.compare(Condition::Below, low, left.low);
        let carry = self.extend(Opcode::ZeroExtend, Type::I64, carries);
        Wide { high: self.binary(Add, high, carry), low }
    }

    fn leading_zeros(&mut self, word: Value) -> Value {
        self.emit(Instruction::new(LeadingZeros, Type::I64, [word]))
    }
}
