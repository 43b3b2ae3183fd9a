//! What a C prototype says about a native function, and the IR's types do not.
//!
//! Integers have no sign in the IR, and results have no layout. A wrong guess at either gives wrong values with
//! some compilers and not with others, so nothing here has a default: where it matters, it must be stated.

use alloc::vec::Vec;

use super::{Fault, Signature, Type};

/// How an `i8` or `i16` argument is widened. Optimized callees rely on their caller to have done that.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Sign {
    /// As `i8` and `i16` are in Rust, and `char` and `short` in C.
    Signed,
    /// As `u8` and `u16` are.
    Unsigned,
}

impl Sign {
    /// Both signs.
    pub const ALL: [Sign; 2] = [Sign::Signed, Sign::Unsigned];

    /// The name in IR text.
    pub const fn name(self) -> &'static str {
        ["signed", "unsigned"][self as usize]
    }

    /// Whether a parameter of this type needs a sign.
    #[inline]
    pub const fn is_needed_by(ty: Type) -> bool {
        matches!(ty, Type::I8 | Type::I16)
    }
}

/// The struct in which a native function returns two results of at most four bytes each.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Pair {
    /// A C struct of just these two types, such as `struct { int value; bool failed; }`. They share a register.
    Packed,
    /// Each field is widened or aligned to 8 bytes, and so has a register to itself.
    Words,
}

impl Pair {
    /// Both layouts.
    pub const ALL: [Pair; 2] = [Pair::Packed, Pair::Words];

    /// The name in IR text.
    pub const fn name(self) -> &'static str {
        ["packed", "words"][self as usize]
    }

    /// Whether these results need a layout. For any others, both layouts come to the same.
    #[inline]
    pub fn is_needed_by(results: &[Type]) -> bool {
        matches!(results, [first, second] if first.bytes() <= 4 && second.bytes() <= 4)
    }
}

/// The part of a native function's type that its [`Signature`] lacks. Calls of compiled code ignore it.
#[derive(Clone, PartialEq, Eq, Debug, Default)]
pub struct Prototype {
    /// The sign of each `i8` and `i16` parameter, in order.
    pub signs: Vec<Sign>,
    /// For a variadic function, how many parameters come before the `...`. A later `f32` is passed as an `f64`.
    pub variadic_after: Option<usize>,
    /// How two narrow results are returned.
    pub pair: Option<Pair>,
}

impl Prototype {
    /// Checks that what it states fits the signature.
    pub(super) fn check(&self, signature: &Signature) -> Result<(), Fault> {
        let cause = if !self.signs.is_empty() && self.signs.len() != narrow_parameters(signature) {
            "there must be one sign for each i8 or i16 parameter"
        } else if self.variadic_after.is_some_and(|fixed| fixed > signature.parameters.len()) {
            "the signature of a variadic function must start with all of its fixed parameters"
        } else {
            return Ok(());
        };
        Err(Fault::Declaration(cause))
    }

    /// Checks that it states all that a native call needs.
    pub(super) fn check_complete(&self, signature: &Signature) -> Result<(), Fault> {
        let cause = if self.signs.len() != narrow_parameters(signature) {
            "a native function needs the sign of each i8 or i16 parameter: \
             write `.with_signs(&[Sign::Signed])` or `Sign::Unsigned`, or in text `signs(signed)`"
        } else if self.pair.is_none() && Pair::is_needed_by(&signature.results) {
            "C returns two results this narrow in one register: write `.with_pair(Pair::Packed)`, \
             or `Pair::Words` if each field takes 8 bytes, or in text `pair(packed)`"
        } else {
            return Ok(());
        };
        Err(Fault::Declaration(cause))
    }
}

fn narrow_parameters(signature: &Signature) -> usize {
    signature.parameters.iter().filter(|&&ty| Sign::is_needed_by(ty)).count()
}
