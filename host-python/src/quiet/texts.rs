//! The texts of numbers and strings.
//!
//! `PyObject_Repr`, `PyObject_Str` and whatever writes an int in decimal stop to run signal handlers and the collector. So none
//! of those may be called without frames, not even for an error's message.

use super::{Counted, unless_raised};
use crate::cpython::*;

/// Null if there is no memory.
pub(crate) unsafe extern "C" fn decimal(number: i64) -> Counted {
    const LARGEST_ASCII: u32 = 127;
    let (mut rest, sign) = (number.unsigned_abs(), usize::from(number < 0));
    let length = sign + 1 + rest.checked_ilog10().unwrap_or(0) as usize;
    let string = unless_raised(ffi::PyUnicode_New(length as isize, LARGEST_ASCII));
    if !string.is_null() {
        let text = std::slice::from_raw_parts_mut(string.cast::<Str>().add(1).cast::<u8>(), length);
        text[0] = b'-';
        for digit in text[sign..].iter_mut().rev() {
            (*digit, rest) = (b'0' + (rest % 10) as u8, rest / 10);
        }
    }
    Counted(string)
}

/// Of an exact float or string. Null if there is no memory.
pub(crate) unsafe extern "C" fn representation(object: Counted) -> Counted {
    Counted(unless_raised((*class_of(object.0)).tp_repr.unwrap_unchecked()(object.0)))
}
