//! How constants are spelled. Every bit pattern of every type has a spelling that reads back exactly.

use core::fmt;

use super::{Cause, Error, read};
use crate::ir::Type;

/// Integers of a smaller magnitude print in decimal. Larger ones tend to be masks and addresses.
const DECIMAL_BELOW: u64 = 1 << 24;
const F32_NAN: u64 = 0x7fc0_0000;
const F64_NAN: u64 = 0x7ff8_0000_0000_0000;

/// A value of some type, which prints as IR text spells it.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Constant {
    /// The type.
    pub ty: Type,
    /// The bits, extended with zeros.
    pub bits: u64,
}

impl Constant {
    /// Reads a constant of a known type.
    pub fn parse(ty: Type, text: &str) -> Result<Self, Error> {
        read::constant(ty, text).map(|bits| Self { ty, bits })
    }

    /// The type that its spelling has where nothing says otherwise.
    pub(super) fn apparent_type(self) -> Type {
        match self.ty {
            Type::Bool => Type::Bool,
            ty if ty.is_float() => Type::F64,
            ty if ty.is_reference() && self.bits == 0 => Type::Traced,
            _ => Type::I64,
        }
    }

    fn is_nan(self) -> bool {
        match self.ty {
            Type::F32 => f32::from_bits(self.bits as u32).is_nan(),
            Type::F64 => f64::from_bits(self.bits).is_nan(),
            _ => false,
        }
    }
}

fn usual_nan(ty: Type) -> u64 {
    if ty == Type::F32 { F32_NAN } else { F64_NAN }
}

impl fmt::Display for Constant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (ty, bits) = (self.ty, self.bits & self.ty.mask());
        let signed = ty.sign_extend(bits);
        match ty {
            _ if self.is_nan() && bits == usual_nan(ty) => f.write_str("nan"),
            _ if self.is_nan() => write!(f, "nan({bits:#x})"),
            Type::F32 => write!(f, "{:?}", f32::from_bits(bits as u32)),
            Type::F64 => write!(f, "{:?}", f64::from_bits(bits)),
            Type::Bool => write!(f, "{}", bits != 0),
            Type::Traced | Type::Counted if bits == 0 => f.write_str("null"),
            Type::Traced | Type::Counted => write!(f, "{bits:#x}"),
            _ if signed.unsigned_abs() < DECIMAL_BELOW => write!(f, "{signed}"),
            _ => write!(f, "{bits:#x}"),
        }
    }
}

/// A constant as it was written, before its type is known.
#[derive(Clone, Copy, Debug)]
pub(super) enum Literal<'a> {
    Bool(bool),
    Null,
    /// With its bits, unless it is the usual one.
    Nan(Option<u64>),
    Number(Number<'a>),
}

/// An integer, a decimal fraction or an infinity.
#[derive(Clone, Copy, Debug)]
pub(super) struct Number<'a> {
    pub(super) is_negative: bool,
    pub(super) digits: &'a str,
}

impl Number<'_> {
    pub(super) fn integer(self) -> Option<i128> {
        let (digits, radix) = self
            .digits
            .strip_prefix("0x")
            .map_or((self.digits, 10), |hexadecimal| (hexadecimal, 16));
        let magnitude = i128::from(u64::from_str_radix(&digits.replace('_', ""), radix).ok()?);
        Some(if self.is_negative { -magnitude } else { magnitude })
    }

    fn is_fraction(self) -> bool {
        !self.digits.starts_with("0x")
            && !self.digits.bytes().all(|digit| b"0123456789_".contains(&digit))
    }

    /// Rounds once, to the type itself. A number too large for it is refused, not made infinite.
    fn float(self, ty: Type) -> Option<u64> {
        let digits = self.digits.replace('_', "");
        let (magnitude, is_finite) = if ty == Type::F32 {
            digits
                .parse::<f32>()
                .map(|number| (number.to_bits().into(), number.is_finite()))
                .ok()?
        } else {
            digits.parse::<f64>().map(|number| (number.to_bits(), number.is_finite())).ok()?
        };
        let sign = u64::from(self.is_negative) << (ty.bits() - 1);
        (is_finite || digits == "inf").then_some(sign | magnitude)
    }

    /// An integer may be written as signed or as unsigned.
    fn word(self, ty: Type) -> Option<u64> {
        let highest = i128::from(ty.mask());
        let lowest = if ty == Type::Bool { 0 } else { -(highest + 1) / 2 };
        self.integer()
            .filter(|number| (lowest..=highest).contains(number))
            .map(|number| number as u64 & ty.mask())
    }
}

impl Literal<'_> {
    /// The type that it has where nothing says otherwise.
    pub(super) fn apparent_type(self) -> Type {
        match self {
            Literal::Bool(_) => Type::Bool,
            Literal::Null => Type::Traced,
            Literal::Number(number) if !number.is_fraction() => Type::I64,
            Literal::Nan(_) | Literal::Number(_) => Type::F64,
        }
    }

    pub(super) fn bits(self, ty: Type) -> Result<u64, Cause> {
        let bits = match self {
            Literal::Bool(truth) => (ty == Type::Bool).then_some(truth.into()),
            Literal::Null => ty.is_reference().then_some(0),
            Literal::Nan(bits) => Some(bits.unwrap_or(usual_nan(ty)))
                .filter(|&bits| bits <= ty.mask() && Constant { ty, bits }.is_nan()),
            Literal::Number(number) if ty.is_float() => number.float(ty),
            Literal::Number(number) => number.word(ty),
        };
        bits.ok_or_else(|| Cause::Constant { ty, text: alloc::format!("{self}") })
    }
}

impl fmt::Display for Number<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.is_negative { "-" } else { "" }, self.digits)
    }
}

impl fmt::Display for Literal<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Literal::Bool(truth) => write!(f, "{truth}"),
            Literal::Null => f.write_str("null"),
            Literal::Nan(None) => f.write_str("nan"),
            Literal::Nan(Some(bits)) => write!(f, "nan({bits:#x})"),
            Literal::Number(number) => write!(f, "{number}"),
        }
    }
}
