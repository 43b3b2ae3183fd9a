//! Long strings that `+` has made. Each only points to its two halves, so that building a string
//! piece by piece takes linear time.
//!
//! Unlike other strings, equal ropes need not be the same object. Two things keep `==` from reading
//! their bytes each time. A rope has a fingerprint, which follows from those of its halves and tells
//! nearly all unequal strings apart. And ropes that prove equal share their halves from then on.

use alloc::vec;
use alloc::vec::Vec;

use super::{Object, Shape};
use crate::value::Value;

/// A longer sum is a rope. So a string of no more than this equals only itself.
pub(crate) const LONGEST_COPIED: usize = 256;
/// A rope takes no memory for its length, but printing it does.
pub(crate) const LONGEST_STRING: usize = 1 << 30;
pub(crate) const ROPE_LEFT: usize = 1;
/// Nil if the left half is the whole. Otherwise neither half is empty.
const ROPE_RIGHT: usize = 2;
const ROPE_LENGTH: usize = 3;
const ROPE_FINGERPRINT: usize = 4;
/// A fingerprint is the bytes read as digits in this base, modulo 2^32. It is odd, so that no digit is lost.
const BASE: u32 = 0x9e37_79b3;

/// The words of a rope of two strings that have these lengths, from [`ROPE_LEFT`] on.
pub(crate) fn rope_of([left, right]: [Value; 2], lengths: [usize; 2]) -> [Value; 4] {
    let shifted = left.object().fingerprint().wrapping_mul(BASE.wrapping_pow(lengths[1] as u32));
    let fingerprint = shifted.wrapping_add(right.object().fingerprint());
    [left, right, ((lengths[0] + lengths[1]) as f64).into(), f64::from(fingerprint).into()]
}

impl Value {
    /// The number of bytes, if this is a string of either kind.
    pub(crate) fn string_length(self) -> Option<usize> {
        let object = self.as_object()?;
        match object.shape() {
            Shape::ROPE => object.get(ROPE_LENGTH).as_number().map(|length| length as usize),
            _ => object.as_bytes().map(<[u8]>::len),
        }
    }

    /// Whether both are long strings with the same bytes.
    pub(crate) fn is_same_long_string(self, other: Self) -> bool {
        let length = self.string_length().filter(|&length| length > LONGEST_COPIED);
        length.is_some() && length == other.string_length() && self.object().unify(other.object())
    }
}

impl Object {
    /// The bytes of a string of either kind.
    pub(crate) fn flatten(self) -> Vec<u8> {
        let (mut bytes, mut pending) = (Vec::new(), vec![Value::from(self)]);
        while let Some(part) = pending.pop() {
            let Some(part) = part.as_object() else { continue };
            match part.as_bytes() {
                Some(piece) => bytes.extend_from_slice(piece),
                None => pending.extend([part.get(ROPE_RIGHT), part.get(ROPE_LEFT)]),
            }
        }
        bytes
    }

    fn fingerprint(self) -> u32 {
        if self.shape() == Shape::ROPE {
            return self.get(ROPE_FINGERPRINT).as_number().map_or(0, |number| number as u32);
        }
        let append = |sum: u32, &byte: &u8| sum.wrapping_mul(BASE).wrapping_add(byte.into());
        self.cached_fingerprint(|bytes| bytes.iter().fold(0, append))
    }

    /// A string that is no rope counts as its own left half.
    fn halves(self) -> [Value; 2] {
        match self.shape() {
            Shape::ROPE => [self.get(ROPE_LEFT), self.get(ROPE_RIGHT)],
            _ => [self.into(), Value::NIL],
        }
    }

    /// Whether two strings of one length are equal. If so, the next comparison takes one step.
    #[cold]
    fn unify(self, other: Self) -> bool {
        if self.fingerprint() != other.fingerprint() {
            return false;
        }
        // A half that both have needs no reading, so `long + "a" == long + "a"` is quick too.
        let mut rest = [self, other];
        loop {
            let [[left, right], [other_left, other_right]] = rest.map(Self::halves);
            rest = match (left == other_left, right == other_right) {
                (true, true) => break,
                (true, false) => [right, other_right].map(Value::object),
                (false, true) if right != Value::NIL => [left, other_left].map(Value::object),
                _ if rest[0].flatten() == rest[1].flatten() => break,
                _ => return false,
            }
        }
        share_halves(rest);
        share_halves([self, other]);
        true
    }
}

/// Gives two equal strings the same halves. Any one order decides whose, so that three strings
/// which are compared in turn come to agree. One that is all in one piece comes first.
fn share_halves(mut strings: [Object; 2]) {
    strings.sort_by_key(|string| {
        let [left, right] = string.halves();
        (right != Value::NIL, left.0, right.0)
    });
    let [model, copy] = strings;
    if copy.shape() == Shape::ROPE {
        let [left, right] = model.halves();
        copy.set(ROPE_LEFT, left);
        copy.set(ROPE_RIGHT, right);
    }
}
