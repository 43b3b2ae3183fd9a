//! The iterators whose structures are in no header. What is assumed of one here is checked against what the collector sees of it.

use std::ffi::{c_int, c_void};

use super::{Object, class_of, ffi};

#[repr(C)]
pub(crate) struct DictIterator {
    header: ffi::PyObject,
    /// Null at the end.
    pub(crate) dict: Object,
    /// The dict's, when the iteration began.
    pub(crate) length: usize,
    pub(crate) position: usize,
    /// The pair that an iterator of items gives each time that nothing else holds it. Otherwise null.
    pub(crate) result: Object,
    pub(crate) left: usize,
}

#[repr(C)]
pub(crate) struct SetIterator {
    header: ffi::PyObject,
    pub(crate) set: Object,
    pub(crate) length: usize,
    pub(crate) position: usize,
    pub(crate) left: usize,
}

#[repr(C)]
pub(crate) struct Enumerate {
    header: ffi::PyObject,
    pub(crate) count: isize,
    pub(crate) source: Object,
    pub(crate) result: Object,
    big_count: Object,
    one: Object,
}

#[repr(C)]
pub(crate) struct Zip {
    header: ffi::PyObject,
    width: usize,
    /// A tuple of iterators.
    pub(crate) sources: Object,
    pub(crate) result: Object,
    is_strict: c_int,
}

/// The iterator as a `T`, if it has that size and begins by holding just these.
pub(crate) unsafe fn checked<'a, T, const COUNT: usize>(
    iterator: Object,
    held: impl Fn(&T) -> [Object; COUNT],
) -> Option<&'a T> {
    unsafe extern "C" fn compare(found: Object, expected: *mut c_void) -> c_int {
        let expected = &mut *expected.cast::<&[Object]>();
        (*expected).split_off_first().is_some_and(|&first| first != found).into()
    }
    let class = class_of(iterator);
    let fields = ((*class).tp_basicsize as usize == size_of::<T>()).then(|| &*iterator.cast())?;
    let mut expected = &held(fields)[..];
    let differs = (*class).tp_traverse?(iterator, compare, (&raw mut expected).cast()) != 0;
    (!differs && expected.is_empty()).then_some(fields)
}
