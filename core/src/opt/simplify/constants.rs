//! Computes operations on constants. Bits are extended with zeros, in and out.
//!
//! It declines what it cannot do exactly as the processor would: results that are NaN, and the
//! functions that `core` does not have.

use core::cmp::Ordering;

use crate::ir::{Arithmetic, Condition, FloatCondition, Form, Instruction, Opcode, Type};

/// The result of `instruction` on operands of type `ty` with these bits. A unary one ignores `right`.
pub(super) fn evaluate(instruction: &Instruction, ty: Type, left: u64, right: u64) -> Option<u64> {
    let opcode = instruction.opcode;
    let bits = match opcode.form() {
        Form::IntegerUnary | Form::LogicUnary | Form::IntegerBinary | Form::LogicBinary => {
            integer(opcode, ty, left, right)?
        }
        Form::Shift | Form::BitTest => shift(opcode, ty, left, right as u32 % ty.bits())?,
        Form::Division => divide(opcode, ty, left, right)?,
        Form::Checked => exact(instruction.arithmetic(), ty, left, right)?,
        Form::Overflows => exact(instruction.arithmetic(), ty, left, right).is_none().into(),
        Form::Compare => compare(instruction.condition(), ty, left, right).into(),
        Form::FloatCompare => compare_floats(
            instruction.float_condition(),
            widen(ty, left).partial_cmp(&widen(ty, right)),
        )
        .into(),
        Form::FloatUnary | Form::FloatBinary => float(opcode, ty, left, right)?,
        Form::Convert => convert(opcode, ty, instruction.ty, left)?,
        _ => return None,
    };
    Some(bits & instruction.ty.mask())
}

fn integer(opcode: Opcode, ty: Type, left: u64, right: u64) -> Option<u64> {
    let signed = |bits| i128::from(ty.sign_extend(bits));
    Some(match opcode {
        Opcode::Add => left.wrapping_add(right),
        Opcode::Sub => left.wrapping_sub(right),
        Opcode::Mul => left.wrapping_mul(right),
        Opcode::SignedMulHigh => ((signed(left) * signed(right)) >> ty.bits()) as u64,
        Opcode::UnsignedMulHigh => ((u128::from(left) * u128::from(right)) >> ty.bits()) as u64,
        Opcode::And => left & right,
        Opcode::Or => left | right,
        Opcode::Xor => left ^ right,
        Opcode::Neg => left.wrapping_neg(),
        Opcode::Abs => ty.sign_extend(left).unsigned_abs(),
        Opcode::SignedMin => signed(left).min(signed(right)) as u64,
        Opcode::SignedMax => signed(left).max(signed(right)) as u64,
        Opcode::UnsignedMin => left.min(right),
        Opcode::UnsignedMax => left.max(right),
        Opcode::ByteSwap => left.swap_bytes() >> (u64::BITS - ty.bits()),
        Opcode::Not => !left,
        Opcode::LeadingZeros => (left.leading_zeros() - (u64::BITS - ty.bits())).into(),
        Opcode::TrailingZeros => left.trailing_zeros().min(ty.bits()).into(),
        Opcode::CountOnes => left.count_ones().into(),
        _ => return None,
    })
}

fn shift(opcode: Opcode, ty: Type, word: u64, count: u32) -> Option<u64> {
    let rest = (ty.bits() - count) % ty.bits();
    Some(match opcode {
        Opcode::Shl => word << count,
        Opcode::Shr | Opcode::BitTest => word >> count,
        Opcode::Sar => (ty.sign_extend(word) >> count) as u64,
        Opcode::Rotl => word << count | word >> rest,
        Opcode::Rotr => word >> count | word << rest,
        _ => return None,
    })
}

/// Declines the cases in which a division with a site exits.
fn divide(opcode: Opcode, ty: Type, left: u64, right: u64) -> Option<u64> {
    let (dividend, divisor) = (ty.sign_extend(left), ty.sign_extend(right));
    let remainder = (divisor != 0).then(|| dividend.wrapping_rem(divisor))?;
    let rounds_down = matches!(opcode, Opcode::FloorDiv | Opcode::FloorMod)
        && remainder != 0
        && remainder ^ divisor < 0;
    match opcode {
        Opcode::UnsignedDiv => left.checked_div(right),
        Opcode::UnsignedRem => left.checked_rem(right),
        Opcode::SignedRem | Opcode::FloorMod => {
            Some((remainder + if rounds_down { divisor } else { 0 }) as u64)
        }
        _ => {
            let quotient = dividend.checked_div(divisor)? - i64::from(rounds_down);
            (ty.sign_extend(quotient as u64) == quotient).then_some(quotient as u64)
        }
    }
}

/// The result, if it fits.
fn exact(arithmetic: Arithmetic, ty: Type, left: u64, right: u64) -> Option<u64> {
    let (a, b) = (ty.sign_extend(left), ty.sign_extend(right));
    let signed = |result: Option<i64>| {
        result.filter(|&number| ty.sign_extend(number as u64) == number).map(|number| number as u64)
    };
    let unsigned = |result: Option<u64>| result.filter(|&number| number <= ty.mask());
    match arithmetic {
        Arithmetic::SignedAdd => signed(a.checked_add(b)),
        Arithmetic::SignedSub => signed(a.checked_sub(b)),
        Arithmetic::SignedMul => signed(a.checked_mul(b)),
        Arithmetic::UnsignedAdd => unsigned(left.checked_add(right)),
        Arithmetic::UnsignedSub => unsigned(left.checked_sub(right)),
        Arithmetic::UnsignedMul => unsigned(left.checked_mul(right)),
    }
}

pub(super) fn compare(condition: Condition, ty: Type, left: u64, right: u64) -> bool {
    let (a, b) = (ty.sign_extend(left), ty.sign_extend(right));
    match condition {
        Condition::Equal => left == right,
        Condition::NotEqual => left != right,
        Condition::Less => a < b,
        Condition::GreaterOrEqual => a >= b,
        Condition::Greater => a > b,
        Condition::LessOrEqual => a <= b,
        Condition::Below => left < right,
        Condition::AboveOrEqual => left >= right,
        Condition::Above => left > right,
        Condition::BelowOrEqual => left <= right,
    }
}

fn compare_floats(condition: FloatCondition, ordering: Option<Ordering>) -> bool {
    match condition {
        FloatCondition::Equal => ordering == Some(Ordering::Equal),
        FloatCondition::NotEqual => ordering != Some(Ordering::Equal),
        FloatCondition::Less => ordering.is_some_and(Ordering::is_lt),
        FloatCondition::LessOrEqual => ordering.is_some_and(Ordering::is_le),
        FloatCondition::Greater => ordering.is_some_and(Ordering::is_gt),
        FloatCondition::GreaterOrEqual => ordering.is_some_and(Ordering::is_ge),
        FloatCondition::Ordered => ordering.is_some(),
        FloatCondition::Unordered => ordering.is_none(),
    }
}

fn widen(ty: Type, bits: u64) -> f64 {
    if ty == Type::F32 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits) }
}

fn narrow(ty: Type, number: f64) -> Option<u64> {
    (!number.is_nan()).then(|| ty.float_bits(number))
}

/// A double has over twice a single's precision, so rounding these four through it is exact.
fn float(opcode: Opcode, ty: Type, left: u64, right: u64) -> Option<u64> {
    let (a, b) = (widen(ty, left), widen(ty, right));
    match opcode {
        Opcode::FloatAdd => narrow(ty, a + b),
        Opcode::FloatSub => narrow(ty, a - b),
        Opcode::FloatMul => narrow(ty, a * b),
        Opcode::FloatDiv => narrow(ty, a / b),
        Opcode::FloatNeg => Some(left ^ ty.sign_bit()),
        Opcode::FloatAbs => Some(left & !ty.sign_bit()),
        Opcode::CopySign => Some(left & !ty.sign_bit() | right & ty.sign_bit()),
        _ => None,
    }
}

fn convert(opcode: Opcode, from: Type, to: Type, bits: u64) -> Option<u64> {
    match opcode {
        Opcode::SignExtend => Some(from.sign_extend(bits) as u64),
        Opcode::ZeroExtend | Opcode::Truncate => Some(bits),
        // The bits may be an address, and the collector does not look at constants.
        Opcode::Bitcast if to.is_reference() && bits != 0 => None,
        Opcode::Bitcast => Some(bits),
        Opcode::FloatResize => narrow(to, widen(from, bits)),
        // Going through a double would round twice.
        Opcode::SignedToFloat if to == Type::F32 => {
            narrow(to, (from.sign_extend(bits) as f32).into())
        }
        Opcode::UnsignedToFloat if to == Type::F32 => narrow(to, (bits as f32).into()),
        Opcode::SignedToFloat => narrow(to, from.sign_extend(bits) as f64),
        Opcode::UnsignedToFloat => narrow(to, bits as f64),
        // The three differ only in what they make of a number that does not fit.
        Opcode::FloatToInteger | Opcode::FloatToSigned | Opcode::FloatToUnsigned => {
            let (number, limit) = (widen(from, bits), to.sign_bit() as f64);
            let least = if opcode == Opcode::FloatToUnsigned { 0.0 } else { -limit };
            (least..limit).contains(&number).then_some(number as i64 as u64)
        }
        _ => None,
    }
}
