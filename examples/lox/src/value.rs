//! Lox values as 64-bit words.
//!
//! A pointer to an object is stored as it is, so compiled code reads fields without untagging.
//! A number is its IEEE bits plus [`NUMBER_OFFSET`], which lifts it above every pointer. This relies
//! on objects lying below that offset, and on arithmetic making no NaN with a payload.

use crate::heap::Object;

/// Added to a number's bits. Every word from here up is a number.
pub(crate) const NUMBER_OFFSET: u64 = 1 << 49;
/// Set in every immediate that is not a number, and in no aligned pointer.
const IMMEDIATE_BIT: u64 = 0b10;
/// A word is an object when it has none of these bits.
pub(crate) const NOT_OBJECT_BITS: u64 = !(NUMBER_OFFSET - 1) | IMMEDIATE_BIT;

/// A Lox value. Rust's `==` compares the words; Lox's is [`Value::equals`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct Value(pub(crate) u64);

impl Value {
    pub(crate) const NIL: Self = Self(0b0010);
    pub(crate) const FALSE: Self = Self(0b0110);
    pub(crate) const TRUE: Self = Self(0b0111);
    /// What a global holds before its definition. Programs never see it.
    pub(crate) const UNDEFINED: Self = Self(0b1010);

    pub(crate) fn as_number(self) -> Option<f64> {
        self.0.checked_sub(NUMBER_OFFSET).map(f64::from_bits)
    }

    pub(crate) fn as_object(self) -> Option<Object> {
        (self.0 & NOT_OBJECT_BITS == 0).then(|| self.object())
    }

    /// The object, where the bytecode compiler or an earlier check rules out anything else.
    pub(crate) fn object(self) -> Object {
        debug_assert_eq!(self.0 & NOT_OBJECT_BITS, 0);
        Object::at(self.0 as *mut u64)
    }

    pub(crate) fn is_truthy(self) -> bool {
        self != Self::NIL && self != Self::FALSE
    }

    /// Short strings are interned, so all but numbers and long strings are compared by identity.
    pub(crate) fn equals(self, other: Self) -> bool {
        match (self.as_number(), other.as_number()) {
            (Some(left), Some(right)) => left == right,
            _ => self == other || self.is_same_long_string(other),
        }
    }
}

impl From<f64> for Value {
    fn from(number: f64) -> Self {
        Self(number.to_bits() + NUMBER_OFFSET)
    }
}

impl From<bool> for Value {
    fn from(truth: bool) -> Self {
        Self(Self::FALSE.0 | u64::from(truth))
    }
}

impl From<Object> for Value {
    fn from(object: Object) -> Self {
        Self(object.address() as u64)
    }
}
