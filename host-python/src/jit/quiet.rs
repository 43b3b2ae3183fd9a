//! Operations that compiled code calls without publishing its frames.
//!
//! Each runs no Python code and raises nothing. Where it would have to, it changes nothing and says so, and the code exits.

use std::mem::offset_of;

use super::helpers::Counted;
use super::names;
use crate::cpython::*;
use crate::feedback::kinds;

/// The answers to a question, beside zero and one.
pub(crate) const UNSURE: u64 = 2;

/// Of tuples within tuples.
const DEEPEST_KEY: u32 = 4;

pub(crate) enum Found {
    Value(*mut Object),
    Missing,
    /// Looking would run Python code.
    Unknown,
}

/// Whether hashing the object, and comparing it with another such, is all in C.
#[inline]
unsafe fn is_plain_key(key: Object, depth: u32) -> bool {
    let (class, base) = (class_of(key), &raw mut ffi::PyBaseObject_Type);
    let address = |function: Option<ffi::hashfunc>| function.map(|function| function as usize);
    match kinds::of_class(class) {
        kinds::STR | kinds::ANY_INT | kinds::FLOAT | kinds::BOOL | kinds::NONE => true,
        kinds::TUPLE => {
            depth < DEEPEST_KEY
                && tuple_items(key).iter().all(|&item| is_plain_key(item, depth + 1))
        }
        _ => {
            address((*class).tp_hash) == address((*base).tp_hash)
                && (*class).tp_richcompare.map(|function| function as usize)
                    == (*base).tp_richcompare.map(|function| function as usize)
        }
    }
}

/// The value of an exact int of at most one digit.
#[inline(always)]
unsafe fn one_digit(object: Object) -> Option<isize> {
    let int = Some(object.cast::<Int>()).filter(|&int| {
        class_of(object) == &raw mut ffi::PyLong_Type && (*int).tag < 2 << LENGTH_SHIFT
    })?;
    Some((1 - ((*int).tag & SIGN_BITS) as isize) * (*int).digit as isize)
}

/// `None` if finding out could run Python code.
#[inline(always)]
unsafe fn are_equal(left: Object, right: Object) -> Option<bool> {
    let string = &raw mut ffi::PyUnicode_Type;
    if left == right {
        return Some(true);
    } else if class_of(left) == string && class_of(right) == string {
        return Some(
            (*left.cast::<Str>()).length == (*right.cast::<Str>()).length
                && _PyUnicode_Equal(left, right) != 0,
        );
    } else if let (Some(left), Some(right)) = (one_digit(left), one_digit(right)) {
        return Some(left == right);
    }
    are_others_equal(left, right, 0)
}

unsafe fn are_others_equal(left: Object, right: Object, depth: u32) -> Option<bool> {
    let tuple = &raw mut ffi::PyTuple_Type;
    if class_of(left) != tuple || class_of(right) != tuple || depth == DEEPEST_KEY {
        return (is_plain_key(left, depth) && is_plain_key(right, depth))
            .then(|| ffi::PyObject_RichCompareBool(left, right, ffi::Py_EQ) > 0);
    }
    for (&one, &other) in tuple_items(left).iter().zip(tuple_items(right)) {
        let are_equal = match (one_digit(one), one_digit(other)) {
            _ if one == other => true,
            (Some(one), Some(other)) => one == other,
            _ => are_others_equal(one, other, depth + 1)?,
        };
        if !are_equal {
            return Some(false);
        }
    }
    Some(tuple_items(left).len() == tuple_items(right).len())
}

#[inline(always)]
unsafe fn hash_of(key: Object) -> Option<isize> {
    let class = class_of(key);
    if class == &raw mut ffi::PyUnicode_Type && (*key.cast::<Str>()).hash != -1 {
        return Some((*key.cast::<Str>()).hash);
    } else if let Some(number @ 0..) = one_digit(key) {
        return Some(number);
    } else if class == &raw mut ffi::PyTuple_Type && (*key.cast::<Tuple>()).hash != -1 {
        return Some((*key.cast::<Tuple>()).hash);
    }
    is_plain_key(key, 0).then(|| ffi::PyObject_Hash(key))
}

/// Probes a dict in the order in which CPython does.
#[inline(always)]
pub(crate) unsafe fn find(dict: Object, key: Object) -> Found {
    const EMPTY: isize = -1;
    let (Dict { keys, values, .. }, Some(hash)) = (&*dict.cast::<Dict>(), hash_of(key)) else {
        return Found::Unknown;
    };
    let Keys { log2_size, log2_index_bytes, kind, .. } = **keys;
    let indices = keys.byte_add(offset_of!(Keys, indices));
    let (entries, mask) = (indices.byte_add(1 << log2_index_bytes), (1usize << log2_size) - 1);
    let (mut slot, mut perturbation) = (hash as usize & mask, hash as usize);
    loop {
        let index = match log2_index_bytes - log2_size.min(log2_index_bytes) {
            0 => indices.cast::<i8>().add(slot).read().into(),
            1 => indices.cast::<i16>().add(slot).read().into(),
            2 => indices.cast::<i32>().add(slot).read() as isize,
            _ => indices.cast::<isize>().add(slot).read(),
        };
        if index == EMPTY {
            return Found::Missing;
        } else if index >= 0 {
            let (candidate, its_hash, place) = if kind == GENERAL_KEYS {
                let entry = entries.cast::<HashedEntry>().offset(index);
                ((*entry).key, (*entry).hash, &raw mut (*entry).value)
            } else {
                let entry = entries.cast::<NamedEntry>().offset(index);
                ((*entry).key, (*(*entry).key.cast::<Str>()).hash, &raw mut (*entry).value)
            };
            match if its_hash == hash { are_equal(candidate, key) } else { Some(false) } {
                None => return Found::Unknown,
                Some(false) => {}
                Some(true) => {
                    let place = if values.is_null() {
                        place
                    } else {
                        (&raw mut (**values).items).cast::<Object>().offset(index)
                    };
                    return if (*place).is_null() { Found::Missing } else { Found::Value(place) };
                }
            }
        }
        perturbation >>= 5;
        slot = slot.wrapping_mul(5).wrapping_add(perturbation + 1) & mask;
    }
}

/// The value, borrowed from the dict. Without one it gives `default`, and null if it cannot tell.
pub(crate) unsafe extern "C" fn get_item(dict: Counted, key: Counted, default: Counted) -> Counted {
    match find(dict.0, key.0) {
        Found::Value(place) => Counted(*place),
        Found::Missing => default,
        Found::Unknown => Counted(NULL),
    }
}

/// Whether a dict can be changed in place. A split one's values are an instance's attributes.
pub(crate) unsafe fn is_unshared(dict: Object) -> bool {
    (*dict.cast::<Dict>()).watchers & DICT_WATCHERS == 0 && (*dict.cast::<Dict>()).values.is_null()
}

/// Gives the old value, or `None` if there was none, or null if it has done nothing.
pub(crate) unsafe extern "C" fn set_item(dict: Counted, key: Counted, value: Counted) -> Counted {
    Counted(match if is_unshared(dict.0) { find(dict.0, key.0) } else { Found::Unknown } {
        Found::Value(place) => place.replace(retain(value.0)),
        Found::Missing => unless_raised(if ffi::PyDict_SetItem(dict.0, key.0, value.0) < 0 {
            NULL
        } else {
            ffi::Py_None()
        }),
        Found::Unknown => NULL,
    })
}

pub(crate) unsafe extern "C" fn has_key(dict: Counted, key: Counted) -> u64 {
    match find(dict.0, key.0) {
        Found::Value(_) => 1,
        Found::Missing => 0,
        Found::Unknown => UNSURE,
    }
}

/// Of a tuple or a list.
pub(crate) unsafe extern "C" fn has_item(sequence: Counted, item: Counted) -> u64 {
    let items = match class_of(sequence.0) == &raw mut ffi::PyTuple_Type {
        true => tuple_items(sequence.0).as_ptr(),
        false => (*sequence.0.cast::<List>()).items,
    };
    let mut answers =
        (0..(*sequence.0.cast::<List>()).length).map(|index| are_equal(*items.add(index), item.0));
    answers
        .find(|&answer| answer != Some(false))
        .map_or(0, |answer| answer.map_or(UNSURE, u64::from))
}

pub(crate) unsafe extern "C" fn are_equal_strings(left: Counted, right: Counted) -> bool {
    are_equal(left.0, right.0) == Some(true)
}

/// Probes a set in the order in which CPython does.
pub(crate) unsafe extern "C" fn has_member(set: Counted, key: Counted) -> u64 {
    const LINEAR_PROBES: usize = 9;
    let (&Set { mask, table, .. }, Some(hash)) = (&*set.0.cast::<Set>(), hash_of(key.0)) else {
        return UNSURE;
    };
    let (mut slot, mut perturbation) = (hash as usize & mask, hash as usize);
    loop {
        for entry in (slot..=if slot + LINEAR_PROBES <= mask { slot + LINEAR_PROBES } else { slot })
            .map(|slot| &*table.add(slot))
        {
            if entry.key.is_null() {
                return 0;
            }
            match if entry.hash == hash { are_equal(entry.key, key.0) } else { Some(false) } {
                Some(false) => {}
                answer => return answer.map_or(UNSURE, u64::from),
            }
        }
        perturbation >>= 5;
        slot = slot.wrapping_mul(5).wrapping_add(perturbation + 1) & mask;
    }
}

pub(crate) unsafe extern "C" fn is_instance(object: Counted, wanted: Counted) -> u64 {
    is_subclass(class_of(object.0), wanted.0).map_or(UNSURE, u64::from)
}

/// What `isinstance` says of any instance of a class. `wanted` is a class whose metaclass is `type`, or a tuple of those.
#[inline]
pub(crate) unsafe fn is_subclass(class: Class, wanted: Object) -> Option<bool> {
    let candidates = if class_of(wanted) == &raw mut ffi::PyTuple_Type {
        tuple_items(wanted)
    } else {
        &[wanted]
    };
    // An object that is no instance by its type may still claim a class.
    let mut is_honest = None;
    for &candidate in candidates {
        if candidate == class.cast() {
            return Some(true);
        } else if class_of(candidate) != &raw mut ffi::PyType_Type || (*class).tp_mro.is_null() {
            return None;
        } else if tuple_items((*class).tp_mro).contains(&candidate) {
            return Some(true);
        } else if !*is_honest.get_or_insert_with(|| has_true_class(class)) {
            return None;
        }
    }
    Some(false)
}

pub(crate) unsafe fn has_generic_attributes(class: Class) -> bool {
    (*class)
        .tp_getattro
        .is_some_and(|get| get as usize == ffi::PyObject_GenericGetAttr as *const () as usize)
}

/// Whether an instance's `__class__` is its type.
unsafe fn has_true_class(class: Class) -> bool {
    kinds::of_class(class) != kinds::OTHER
        || class == &raw mut ffi::PyType_Type
        || has_generic_attributes(class)
            && _PyType_Lookup(class, names().class)
                == _PyType_Lookup(&raw mut ffi::PyBaseObject_Type, names().class)
}

unsafe fn unless_raised(object: Object) -> Object {
    if object.is_null() {
        ffi::PyErr_Clear();
    }
    object
}

/// An instance without attributes, or null.
pub(crate) unsafe extern "C" fn make_instance(class: Class) -> Counted {
    Counted(unless_raised(ffi::PyType_GenericAlloc(class, 0)))
}

/// Makes room for one more item, as appending would. Says whether it could.
pub(crate) unsafe extern "C" fn grow(list: Counted) -> bool {
    let has_grown =
        !unless_raised(if _PyList_AppendTakeRefListResize(list.0, ffi::Py_None()) < 0 {
            NULL
        } else {
            list.0
        })
        .is_null();
    (*list.0.cast::<List>()).length -= usize::from(has_grown);
    has_grown
}

/// Takes the last item of a list that is then less than half full. Without memory, it keeps its capacity.
pub(crate) unsafe extern "C" fn pop_and_shrink(list: Counted) -> Counted {
    let List { items, length, .. } = *list.0.cast();
    let item = retain(*items.add(length - 1));
    if ffi::PyList_SetSlice(list.0, length as isize - 1, length as isize, NULL) < 0 {
        ffi::PyErr_Clear();
        (*list.0.cast::<List>()).length = length - 1;
        release(item);
    }
    Counted(item)
}
