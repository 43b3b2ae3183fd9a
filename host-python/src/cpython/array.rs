//! `array.array`, whose structure is in no header. What is assumed of it here is checked against its buffer.

use std::ffi::CStr;

use super::{Object, class_of, ffi, has_flag};

#[repr(C)]
pub(crate) struct Array {
    header: ffi::PyObject,
    pub(crate) length: usize,
    pub(crate) items: *mut u8,
    capacity: usize,
    /// Leads to a table's row for the type of its items.
    pub(crate) descriptor: usize,
    weak_references: Object,
    exports: usize,
}

/// The type of an array's items.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Element {
    pub(crate) descriptor: usize,
    /// As the module `struct` names it.
    pub(crate) format: u8,
}

impl Element {
    /// `None` for any other object, and for an empty array.
    pub(crate) unsafe fn of(object: Object) -> Option<Self> {
        let class = class_of(object);
        if !has_flag(class, ffi::Py_TPFLAGS_IMMUTABLETYPE)
            || (*class).tp_basicsize as usize != size_of::<Array>()
            || CStr::from_ptr((*class).tp_name) != c"array.array"
        {
            return None;
        }
        let (array, mut view) = (object.cast::<Array>(), ffi::Py_buffer::new());
        let exports = (*array).exports;
        if ffi::PyObject_GetBuffer(object, &raw mut view, ffi::PyBUF_FORMAT) != 0 {
            ffi::PyErr_Clear();
            return None;
        }
        let is_as_assumed = view.buf == (*array).items.cast()
            && (*array).exports == exports + 1
            && (*array).length * view.itemsize as usize == view.len as usize;
        let format = if let &[format] = CStr::from_ptr(view.format).to_bytes() {
            Some(format)
        } else {
            None
        };
        ffi::PyBuffer_Release(&raw mut view);
        format
            .filter(|_| is_as_assumed)
            .map(|format| Self { descriptor: (*array).descriptor, format })
    }
}
