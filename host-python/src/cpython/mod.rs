//! CPython's private side: its structures, as the build derived them from its headers, and its exported functions.

pub(crate) mod array;
mod global;
pub(crate) mod iterators;
pub(crate) mod probe;
mod references;
mod symbols;

use std::ffi::c_char;
use std::slice;
use std::sync::atomic::{AtomicUsize, Ordering};

pub(crate) use global::Global;
pub(crate) use pyo3_ffi as ffi;
use pyo3_ffi::{PyMemberDef, PyMethodDef};
pub(crate) use references::*;
pub(crate) use symbols::*;

pub(crate) type Object = *mut ffi::PyObject;
pub(crate) type Class = *mut ffi::PyTypeObject;
/// For each event, the tools that want it.
type Monitors = [u8; EVENTS];

include!(concat!(env!("OUT_DIR"), "/layout.rs"));

pub(crate) const NULL: Object = std::ptr::null_mut();

#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct CodeUnit {
    pub(crate) opcode: u8,
    pub(crate) argument: u8,
}

/// A word that CPython's functions return for a [`CodeUnit`].
impl From<u16> for CodeUnit {
    fn from(word: u16) -> Self {
        let [opcode, argument] = word.to_le_bytes();
        Self { opcode, argument }
    }
}

#[inline]
pub(crate) unsafe fn class_of(object: Object) -> Class {
    (*object.cast::<Header>()).class
}

#[inline]
pub(crate) unsafe fn has_flag(class: Class, flag: u64) -> bool {
    (*class).tp_flags & flag != 0
}

#[inline]
pub(crate) unsafe fn is_class(object: Object) -> bool {
    has_flag(class_of(object), ffi::Py_TPFLAGS_TYPE_SUBCLASS)
}

#[inline]
pub(crate) unsafe fn tuple_items<'a>(tuple: Object) -> &'a [Object] {
    let tuple = tuple.cast::<Tuple>();
    slice::from_raw_parts((&raw const (*tuple).items).cast(), (*tuple).length)
}

/// Of a tuple or a list, whose items may move as soon as anything changes it.
#[inline]
pub(crate) unsafe fn sequence_items<'a>(sequence: Object) -> &'a [Object] {
    let List { items, length, .. } = *sequence.cast();
    match length {
        _ if has_flag(class_of(sequence), ffi::Py_TPFLAGS_TUPLE_SUBCLASS) => tuple_items(sequence),
        0 => &[],
        _ => slice::from_raw_parts(items, length),
    }
}

/// The reference at an offset in an object.
#[inline]
pub(crate) unsafe fn field(object: Object, offset: i32) -> *mut Object {
    object.byte_offset(offset as isize).cast()
}

#[inline]
pub(crate) unsafe fn is_immortal(object: Object) -> bool {
    (*object.cast::<Header>()).count < 0
}

/// Whether it is an exact string that equals no other such.
#[inline]
pub(crate) unsafe fn is_interned(object: Object) -> bool {
    class_of(object) == &raw mut ffi::PyUnicode_Type
        && (*object.cast::<Str>()).state & INTERNED != 0
}

/// Of an exact string, if it has no other characters.
#[inline]
pub(crate) unsafe fn ascii<'a>(string: Object) -> Option<&'a [u8]> {
    let Str { state, length, .. } = *string.cast();
    (state & COMPACT_ASCII == COMPACT_ASCII)
        .then(|| slice::from_raw_parts(string.cast::<Str>().add(1).cast(), length as usize))
}

/// The value of an exact int of at most one digit.
#[inline(always)]
pub(crate) unsafe fn one_digit(object: Object) -> Option<isize> {
    let int = Some(object.cast::<Int>()).filter(|&int| {
        class_of(object) == &raw mut ffi::PyLong_Type && (*int).tag < 2 << LENGTH_SHIFT
    })?;
    Some((1 - ((*int).tag & SIGN_BITS) as isize) * (*int).digit as isize)
}

/// Whether two of a class's slots hold the same function.
macro_rules! same_slot {
    ($one:expr, $other:expr) => {
        $one.map(|function| function as usize) == $other.map(|function| function as usize)
    };
}
pub(crate) use same_slot;

#[inline]
pub(crate) unsafe fn boolean(truth: bool) -> Object {
    if truth { ffi::Py_True() } else { ffi::Py_False() }
}

/// `number` must be among the cached ones.
#[inline]
pub(crate) unsafe fn small_int(number: i64) -> Object {
    let first = (&raw mut _PyRuntime.small_ints).cast::<Int>();
    first.add((number + NEGATIVE_SMALL_INTS) as usize).cast()
}

/// An interned string that is never freed.
pub(crate) unsafe fn identifier(text: &std::ffi::CStr) -> Object {
    ffi::PyUnicode_InternFromString(text.as_ptr())
}

/// A string's text, for people. It leaves the string as it is, where asking for its UTF-8 would grow it.
pub(crate) unsafe fn text_of(string: Object) -> String {
    let read = |index| char::from_u32(ffi::PyUnicode_ReadChar(string, index));
    let characters = (0..(*string.cast::<Str>()).length).map(read);
    characters.map(|character| character.unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
}

/// How many of its locals a call fills.
pub(crate) unsafe fn parameters_of(code: *mut Code) -> usize {
    let starred = ((*code).flags & (ffi::CO_VARARGS | ffi::CO_VARKEYWORDS)).count_ones();
    ((*code).parameters + (*code).keyword_only + starred) as usize
}

#[inline]
pub(crate) unsafe fn code_unit(code: *mut Code, offset: u32) -> *mut CodeUnit {
    (&raw mut (*code).units).cast::<CodeUnit>().add(offset as usize)
}

/// Whether a signal, another thread or the collector wants the thread to [stop by](_Py_HandlePending).
#[inline]
pub(crate) unsafe fn has_requests(thread: *mut ThreadState) -> bool {
    (*thread).eval_breaker.load(Ordering::Relaxed) & REQUESTS != 0
}

/// Where a class's instances have their dict, if they can have one at a fixed place.
pub(crate) unsafe fn dict_offset(class: Class) -> Option<i32> {
    if has_flag(class, HAS_MANAGED_DICT) {
        return Some(MANAGED_DICT);
    }
    i32::try_from((*class).tp_dictoffset).ok().filter(|&offset| offset > 0)
}

/// Where a class's instances have a descriptor's value, if that is null or of an ordinary slot.
pub(crate) unsafe fn slot_offset(class: Class, descriptor: Object) -> Option<i32> {
    let is_member =
        !descriptor.is_null() && class_of(descriptor) == &raw mut ffi::PyMemberDescr_Type;
    let MemberDescriptor { owner, definition, .. } = *is_member.then_some(descriptor)?.cast();
    let is_ordinary = (*definition).type_code == ffi::Py_T_OBJECT_EX && (*definition).flags == 0;
    (is_ordinary && ffi::PyType_IsSubtype(class, owner) != 0).then_some((*definition).offset as i32)
}
