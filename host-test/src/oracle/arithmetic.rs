//! The meaning of each operation on numbers, worked out in 128 bits and then cut to size.
//!
//! This is written from the opcode table's words, and on purpose shares nothing with the folder.

use ripcord_core::ir::{Arithmetic, Condition, FloatCondition, Form, Instruction, Opcode, Type};

/// A value's type, and its bits extended with zeros.
#[derive(Clone, Copy)]
pub(crate) struct Number {
    pub(crate) ty: Type,
    pub(crate) bits: u64,
}

impl Number {
    fn unsigned(self) -> i128 {
        self.bits.into()
    }

    fn signed(self) -> i128 {
        self.unsigned() - (i128::from(self.bit(self.ty.bits() - 1)) << self.ty.bits())
    }

    fn bit(self, number: u32) -> bool {
        self.bits >> number & 1 == 1
    }

    fn sign_bit(self) -> u64 {
        1 << (self.ty.bits() - 1)
    }

    /// A double holds every single, and has enough digits that rounding the result of one basic
    /// operation twice is the same as rounding it once.
    fn float(self) -> f64 {
        match self.ty {
            Type::F32 => f32::from_bits(self.bits as u32).into(),
            _ => f64::from_bits(self.bits),
        }
    }
}

fn wrap(ty: Type, exact: i128) -> u64 {
    exact.rem_euclid(1 << ty.bits()) as u64
}

fn round(ty: Type, number: f64) -> u64 {
    if ty == Type::F32 { (number as f32).to_bits().into() } else { number.to_bits() }
}

fn signed_range(ty: Type) -> (i128, i128) {
    (-(1 << (ty.bits() - 1)), (1 << (ty.bits() - 1)) - 1)
}

fn unsigned_range(ty: Type) -> (i128, i128) {
    (0, (1 << ty.bits()) - 1)
}

fn within((min, max): (i128, i128), exact: i128) -> bool {
    (min..=max).contains(&exact)
}

/// The result of an instruction that needs nothing but its operands, and false if it exits at a site that it has.
pub(crate) fn evaluate(instruction: &Instruction, [x, y, z]: [Number; 3]) -> Option<(u64, bool)> {
    let opcode = instruction.opcode;
    let bits = match opcode.form() {
        Form::IntegerUnary | Form::LogicUnary | Form::FloatUnary | Form::Convert => {
            unary(opcode, instruction.ty, x)
        }
        Form::IntegerBinary | Form::LogicBinary | Form::Shift | Form::BitTest => {
            integer_binary(opcode, x, y)
        }
        Form::Division => {
            return Some((integer_binary(opcode, x, y), !division_exits(opcode, x, y)));
        }
        Form::Checked => {
            let result = checked(instruction.arithmetic(), x, y);
            return Some((result.unwrap_or_default(), result.is_some()));
        }
        Form::Overflows => checked(instruction.arithmetic(), x, y).is_none().into(),
        Form::Compare => compare(instruction.condition(), x, y).into(),
        Form::FloatBinary => float_binary(opcode, x, y),
        Form::FloatTernary => multiply_add(x, y, z),
        Form::FloatCompare => float_compare(instruction.float_condition(), x, y).into(),
        Form::Select => (if x.bits == 1 { y } else { z }).bits,
        Form::Address => {
            let index = y.bits.wrapping_mul(instruction.scale().factor());
            displace(x.bits.wrapping_add(index), instruction)
        }
        Form::Interior => y.bits,
        Form::Borrow => x.bits,
        _ => return None,
    };
    Some((bits, true))
}

pub(crate) fn displace(address: u64, instruction: &Instruction) -> u64 {
    address.wrapping_add_signed(instruction.offset().into())
}

/// An operation or conversion of one operand, whose result has type `ty`.
fn unary(opcode: Opcode, ty: Type, x: Number) -> u64 {
    let positions = 0..x.ty.bits();
    let saturate = |(min, max): (i128, i128)| wrap(ty, (x.float() as i128).clamp(min, max));
    let nearest = |exact: i128| match ty {
        Type::F32 => (exact as f32).to_bits().into(),
        _ => (exact as f64).to_bits(),
    };
    match opcode {
        Opcode::Neg => wrap(ty, -x.unsigned()),
        Opcode::Abs => wrap(ty, x.signed().abs()),
        Opcode::ByteSwap => {
            let bytes = x.bits.to_le_bytes().into_iter().take(ty.bytes() as usize);
            bytes.fold(0, |swapped, byte| swapped << 8 | u64::from(byte))
        }
        Opcode::Not => wrap(ty, !x.unsigned()),
        Opcode::LeadingZeros => positions.rev().take_while(|&at| !x.bit(at)).count() as u64,
        Opcode::TrailingZeros => positions.take_while(|&at| !x.bit(at)).count() as u64,
        Opcode::CountOnes => positions.filter(|&at| x.bit(at)).count() as u64,
        Opcode::FloatNeg => x.bits ^ x.sign_bit(),
        Opcode::FloatAbs => x.bits & !x.sign_bit(),
        Opcode::Sqrt => round(ty, x.float().sqrt()),
        Opcode::Floor => round(ty, x.float().floor()),
        Opcode::Ceil => round(ty, x.float().ceil()),
        Opcode::RoundToZero => round(ty, x.float().trunc()),
        Opcode::RoundToEven => round(ty, x.float().round_ties_even()),
        Opcode::SignExtend => wrap(ty, x.signed()),
        Opcode::ZeroExtend | Opcode::Truncate | Opcode::Bitcast | Opcode::Copy => {
            wrap(ty, x.unsigned())
        }
        Opcode::FloatResize => round(ty, x.float()),
        Opcode::SignedToFloat => nearest(x.signed()),
        Opcode::UnsignedToFloat => nearest(x.unsigned()),
        Opcode::FloatToInteger => {
            let (whole, range) = (x.float() as i128, signed_range(ty));
            wrap(ty, if x.float().is_nan() || !within(range, whole) { range.0 } else { whole })
        }
        Opcode::FloatToSigned => saturate(signed_range(ty)),
        Opcode::FloatToUnsigned => saturate(unsigned_range(ty)),
        _ => unreachable!("{opcode:?} does not take one number"),
    }
}

fn integer_binary(opcode: Opcode, x: Number, y: Number) -> u64 {
    let width = x.ty.bits();
    let count = (y.bits % u64::from(width)) as u32;
    let exact = match opcode {
        Opcode::Add => x.unsigned() + y.unsigned(),
        Opcode::Sub => x.unsigned() - y.unsigned(),
        Opcode::Mul => x.signed() * y.signed(),
        Opcode::SignedMulHigh => (x.signed() * y.signed()) >> width,
        Opcode::UnsignedMulHigh => ((u128::from(x.bits) * u128::from(y.bits)) >> width) as i128,
        Opcode::SignedDiv => x.signed().checked_div(y.signed()).unwrap_or(0),
        Opcode::UnsignedDiv => x.unsigned().checked_div(y.unsigned()).unwrap_or(0),
        Opcode::SignedRem => x.signed().checked_rem(y.signed()).unwrap_or(x.signed()),
        Opcode::UnsignedRem => x.unsigned().checked_rem(y.unsigned()).unwrap_or(x.unsigned()),
        Opcode::FloorDiv => floored_quotient(x, y),
        Opcode::FloorMod => x.signed() - floored_quotient(x, y) * y.signed(),
        Opcode::SignedMin => x.signed().min(y.signed()),
        Opcode::SignedMax => x.signed().max(y.signed()),
        Opcode::UnsignedMin => x.unsigned().min(y.unsigned()),
        Opcode::UnsignedMax => x.unsigned().max(y.unsigned()),
        Opcode::And => x.unsigned() & y.unsigned(),
        Opcode::Or => x.unsigned() | y.unsigned(),
        Opcode::Xor => x.unsigned() ^ y.unsigned(),
        Opcode::Shl => x.unsigned() << count,
        Opcode::Shr => x.unsigned() >> count,
        Opcode::Sar => x.signed() >> count,
        Opcode::Rotl => x.unsigned() << count | x.unsigned() >> (width - count),
        Opcode::Rotr => x.unsigned() >> count | x.unsigned() << (width - count),
        Opcode::BitTest => x.bit(count).into(),
        _ => unreachable!("{opcode:?} does not take two integers"),
    };
    wrap(x.ty, exact)
}

/// Euclid's division rounds down if the divisor is positive.
fn floored_quotient(x: Number, y: Number) -> i128 {
    (x.signed() * y.signed().signum()).checked_div_euclid(y.signed().abs()).unwrap_or(0)
}

/// Whether a division that has a site exits there.
fn division_exits(opcode: Opcode, x: Number, y: Number) -> bool {
    y.bits == 0
        || matches!(opcode, Opcode::SignedDiv | Opcode::FloorDiv)
            && !within(signed_range(x.ty), x.signed() / y.signed())
}

/// The result, if it fits.
fn checked(arithmetic: Arithmetic, x: Number, y: Number) -> Option<u64> {
    let (signed, unsigned) = (signed_range(x.ty), unsigned_range(x.ty));
    let (exact, range) = match arithmetic {
        Arithmetic::SignedAdd => (x.signed() + y.signed(), signed),
        Arithmetic::SignedSub => (x.signed() - y.signed(), signed),
        Arithmetic::SignedMul => (x.signed() * y.signed(), signed),
        Arithmetic::UnsignedAdd => (x.unsigned() + y.unsigned(), unsigned),
        Arithmetic::UnsignedSub => (x.unsigned() - y.unsigned(), unsigned),
        Arithmetic::UnsignedMul => (x.unsigned().checked_mul(y.unsigned())?, unsigned),
    };
    within(range, exact).then(|| wrap(x.ty, exact))
}

fn compare(condition: Condition, x: Number, y: Number) -> bool {
    match condition {
        Condition::Equal => x.bits == y.bits,
        Condition::NotEqual => x.bits != y.bits,
        Condition::Less => x.signed() < y.signed(),
        Condition::GreaterOrEqual => x.signed() >= y.signed(),
        Condition::Greater => x.signed() > y.signed(),
        Condition::LessOrEqual => x.signed() <= y.signed(),
        Condition::Below => x.bits < y.bits,
        Condition::AboveOrEqual => x.bits >= y.bits,
        Condition::Above => x.bits > y.bits,
        Condition::BelowOrEqual => x.bits <= y.bits,
    }
}

fn float_binary(opcode: Opcode, x: Number, y: Number) -> u64 {
    let (left, right) = (x.float(), y.float());
    let result = match opcode {
        Opcode::CopySign => return x.bits & !x.sign_bit() | y.bits & y.sign_bit(),
        Opcode::FloatAdd => left + right,
        Opcode::FloatSub => left - right,
        Opcode::FloatMul => left * right,
        Opcode::FloatDiv => left / right,
        Opcode::FloatMin | Opcode::FloatMax if left.is_nan() || right.is_nan() => f64::NAN,
        Opcode::FloatMin => std::cmp::min_by(left, right, f64::total_cmp),
        Opcode::FloatMax => std::cmp::max_by(left, right, f64::total_cmp),
        _ => unreachable!("{opcode:?} does not take two floats"),
    };
    round(x.ty, result)
}

/// Singles cannot go through doubles here: that would round twice.
fn multiply_add(x: Number, y: Number, z: Number) -> u64 {
    match x.ty {
        Type::F32 => {
            (x.float() as f32).mul_add(y.float() as f32, z.float() as f32).to_bits().into()
        }
        _ => x.float().mul_add(y.float(), z.float()).to_bits(),
    }
}

fn float_compare(condition: FloatCondition, x: Number, y: Number) -> bool {
    let (left, right) = (x.float(), y.float());
    match condition {
        FloatCondition::Equal => left == right,
        FloatCondition::NotEqual => left != right,
        FloatCondition::Less => left < right,
        FloatCondition::LessOrEqual => left <= right,
        FloatCondition::Greater => left > right,
        FloatCondition::GreaterOrEqual => left >= right,
        FloatCondition::Ordered => left.partial_cmp(&right).is_some(),
        FloatCondition::Unordered => left.partial_cmp(&right).is_none(),
    }
}
