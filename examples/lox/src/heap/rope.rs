//! Long strings that `+` has made. Each only points to its two halves, so that building a string
//! piece by piece takes linear time. Unlike other strings, equal ropes need not be the same object.

use alloc::vec;
use alloc::vec::Vec;

use super::{Object, Shape};
use crate::value::Value;

/// A longer sum is a rope. So a string of no more than this equals only itself.
pub(crate) const LONGEST_COPIED: usize = 256;
/// A rope takes no memory for its length, but printing it does.
pub(crate) const LONGEST_STRING: usize = 1 << 30;
pub(crate) const ROPE_LEFT: usize = 1;
const ROPE_RIGHT: usize = 2;
const ROPE_LENGTH: usize = 3;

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
        length.is_some()
            && length == other.string_length()
            && self.object().flatten() == other.object().flatten()
    }
}

impl Object {
    /// The bytes of a string of either kind.
    pub(crate) fn flatten(self) -> Vec<u8> {
        let (mut bytes, mut pending) = (Vec::new(), vec![self]);
        while let Some(part) = pending.pop() {
            match part.as_bytes() {
                Some(piece) => bytes.extend_from_slice(piece),
                None => pending.extend([ROPE_RIGHT, ROPE_LEFT].map(|half| part.get(half).object())),
            }
        }
        bytes
    }
}
