//! What compiled code does to objects without publishing its frames.
//!
//! Nothing here runs Python code or raises. Where a function would have to, it changes nothing that a program can see and says
//! so. The code then exits, or leaves the instruction to its [operation](crate::operations).

pub(crate) mod allocation;
pub(crate) mod attributes;
pub(crate) mod dicts;
pub(crate) mod freeing;
pub(crate) mod iterators;
pub(crate) mod keys;
mod mortality;
pub(crate) mod sequences;
pub(crate) mod sets;
pub(crate) mod texts;

use ripcord_core::ir::Type;
use ripcord_core::runtime::Scalar;

use crate::cpython::{Object, ffi};

/// A value of compiled code's whose references are counted: an object, zero, or a tagged number.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Counted(pub(crate) Object);

// SAFETY: it is a transparent word.
unsafe impl Scalar for Counted {
    const TYPE: Type = Type::Counted;
}

/// The answer to a question, beside zero and one.
pub(crate) const UNSURE: u64 = 2;

#[inline]
fn answer(truth: Option<bool>) -> u64 {
    truth.map_or(UNSURE, u64::from)
}

/// Passes on a result of C's. If that is null, whoever tries again will raise the exception.
#[inline]
pub(crate) unsafe fn unless_raised(object: Object) -> Object {
    if object.is_null() {
        ffi::PyErr_Clear();
    }
    object
}
