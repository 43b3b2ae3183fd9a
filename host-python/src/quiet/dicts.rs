//! Looking keys up in dicts, and storing under them.

use std::mem::offset_of;

use super::keys::Key;
use super::{Counted, UNSURE, unless_raised};
use crate::cpython::*;

pub(crate) enum Found {
    Value(*mut Object),
    /// With the key's hash, and the first slot on its way that is empty or has been vacated.
    Missing(isize, usize),
    /// Looking would run Python code.
    Unknown,
}

/// A dict's table has an entry's index in each slot, in as few bytes as will do.
#[inline(always)]
unsafe fn log2_slot_bytes(keys: *mut Keys) -> u8 {
    (*keys).log2_index_bytes.saturating_sub((*keys).log2_size)
}

/// An entry's key and value. Unless all keys are strings, its hash comes before them.
#[inline(always)]
pub(crate) unsafe fn entry(keys: *mut Keys, index: usize) -> *mut NamedEntry {
    let entries = keys.byte_add(offset_of!(Keys, indices) + (1 << (*keys).log2_index_bytes));
    if (*keys).kind == GENERAL_KEYS {
        (&raw mut (*entries.cast::<HashedEntry>().add(index)).key).cast()
    } else {
        entries.cast::<NamedEntry>().add(index)
    }
}

#[inline(always)]
unsafe fn hash_before(entry: *mut NamedEntry) -> *mut isize {
    entry.byte_sub(offset_of!(HashedEntry, key) - offset_of!(HashedEntry, hash)).cast()
}

/// Probes a dict in the order in which CPython does.
#[inline(always)]
pub(crate) unsafe fn find(dict: Object, key: impl Key) -> Found {
    const EMPTY: isize = -1;
    let (&Dict { keys, values, .. }, Some(hash)) = (&*dict.cast::<Dict>(), key.hash()) else {
        return Found::Unknown;
    };
    let (slots, mask) =
        (keys.byte_add(offset_of!(Keys, indices)), (1usize << (*keys).log2_size) - 1);
    let (mut slot, mut perturbation) = (hash as usize & mask, hash as usize);
    let mut vacated = None;
    loop {
        let index = match log2_slot_bytes(keys) {
            0 => slots.cast::<i8>().add(slot).read().into(),
            1 => slots.cast::<i16>().add(slot).read().into(),
            width => {
                std::hint::cold_path();
                if width == 2 {
                    slots.cast::<i32>().add(slot).read() as isize
                } else {
                    slots.cast::<isize>().add(slot).read()
                }
            }
        };
        if index == EMPTY {
            return Found::Missing(hash, vacated.unwrap_or(slot));
        } else if index < 0 {
            vacated.get_or_insert(slot);
        } else {
            let entry = entry(keys, index as usize);
            let its_hash = match (*keys).kind {
                GENERAL_KEYS => *hash_before(entry),
                _ => (*(*entry).key.cast::<Str>()).hash,
            };
            match if its_hash == hash { key.equals((*entry).key) } else { Some(false) } {
                None => return Found::Unknown,
                Some(false) => {}
                Some(true) if values.is_null() => return Found::Value(&raw mut (*entry).value),
                Some(true) => {
                    let place = (&raw mut (*values).items).cast::<Object>().offset(index);
                    return if (*place).is_null() {
                        Found::Missing(hash, slot)
                    } else {
                        Found::Value(place)
                    };
                }
            }
        }
        perturbation >>= 5;
        slot = slot.wrapping_mul(5).wrapping_add(perturbation + 1) & mask;
    }
}

/// The value, borrowed from the dict. Without one it gives `default`, and null if it cannot tell.
pub(crate) unsafe extern "C" fn get_item<K: Key>(
    dict: Counted,
    key: K,
    default: Counted,
) -> Counted {
    match find(dict.0, key) {
        Found::Value(place) => Counted(*place),
        Found::Missing(..) => default,
        Found::Unknown => Counted(NULL),
    }
}

pub(crate) unsafe extern "C" fn has_key<K: Key>(dict: Counted, key: K) -> u64 {
    match find(dict.0, key) {
        Found::Value(_) => 1,
        Found::Missing(..) => 0,
        Found::Unknown => UNSURE,
    }
}

/// Whether a dict can be changed in place. A split one's values are an instance's attributes.
#[inline]
pub(crate) unsafe fn is_unshared(dict: Object) -> bool {
    (*dict.cast::<Dict>()).watchers & DICT_WATCHERS == 0 && (*dict.cast::<Dict>()).values.is_null()
}

/// Gives the old value, or `None` if there was none, or null if it has done nothing.
pub(crate) unsafe extern "C" fn set_item(dict: Counted, key: Counted, value: Counted) -> Counted {
    Counted(match if is_unshared(dict.0) { find(dict.0, key) } else { Found::Unknown } {
        Found::Value(place) => place.replace(retain(value.0)),
        Found::Missing(hash, slot) if append(dict.0.cast(), hash, slot, key.0, value.0) => {
            ffi::Py_None()
        }
        Found::Missing(..) => {
            let has_failed = _PyDict_SetItem_Take2(dict.0, retain(key.0), retain(value.0)) < 0;
            unless_raised(if has_failed { NULL } else { ffi::Py_None() })
        }
        Found::Unknown => NULL,
    })
}

/// Adds an entry for a free slot, if the table is small and need not change for that.
#[inline(always)]
unsafe fn append(dict: *mut Dict, hash: isize, slot: usize, key: Object, value: Object) -> bool {
    let keys = (*dict).keys;
    let Keys { vacancies, entries: index, kind, .. } = *keys;
    let slots = keys.byte_add(offset_of!(Keys, indices));
    match log2_slot_bytes(keys) {
        _ if vacancies == 0 => return false,
        _ if kind != GENERAL_KEYS && class_of(key) != &raw mut ffi::PyUnicode_Type => return false,
        0 => slots.cast::<i8>().add(slot).write(index as i8),
        1 => slots.cast::<i16>().add(slot).write(index as i16),
        _ => return false,
    }
    let entry = entry(keys, index);
    if kind == GENERAL_KEYS {
        *hash_before(entry) = hash;
    }
    ((*entry).key, (*entry).value) = (retain(key), retain(value));
    ((*keys).vacancies, (*keys).entries, (*keys).version) = (vacancies - 1, index + 1, 0);
    (*dict).length += 1;
    true
}
