//! Arguments that C passes by pointer, and strings that go back.

use alloc::borrow::Cow;
use alloc::ffi::CString;
use core::ffi::{CStr, c_char};

use crate::status::{RIPCORD_BAD_ARGUMENT, Result};

/// No list that core accepts is longer, so a larger count is a mistake, such as a negative number.
const LONGEST_ARRAY: usize = ripcord_core::ir::limits::OPERANDS;

#[inline]
pub(crate) fn required<T>(pointer: Option<T>) -> Result<T> {
    pointer.ok_or_else(|| RIPCORD_BAD_ARGUMENT.because("a pointer that is needed is null"))
}

/// # Safety
///
/// Unless it is null, `first` must lead to `count` elements, which stay as they are for `'a`.
#[inline]
pub(crate) unsafe fn array<'a, T>(first: *const T, count: usize) -> Result<&'a [T]> {
    if count == 0 {
        Ok(&[])
    } else if first.is_null() || count > LONGEST_ARRAY {
        Err(RIPCORD_BAD_ARGUMENT.because("an array is null, or too long"))
    } else {
        // SAFETY: the caller's promise.
        Ok(unsafe { core::slice::from_raw_parts(first, count) })
    }
}

/// Null is the empty string.
///
/// # Safety
///
/// Any other pointer must lead to a C string, which stays as it is for `'a`.
pub(crate) unsafe fn text<'a>(string: *const c_char) -> Cow<'a, str> {
    // SAFETY: the caller's promise.
    if string.is_null() { "".into() } else { unsafe { CStr::from_ptr(string) }.to_string_lossy() }
}

pub(crate) fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', " ")).unwrap_or_default()
}
