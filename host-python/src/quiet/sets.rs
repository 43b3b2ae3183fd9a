//! Looking keys up in sets, and adding them.

use super::keys::Key;
use super::{Counted, answer, freeing};
use crate::cpython::*;

/// Probes a set in the order in which CPython does. Gives the key's entry, or the empty one at which the search ends.
#[inline(always)]
unsafe fn find(set: Object, key: impl Key, hash: isize) -> Option<*mut SetEntry> {
    const LINEAR_PROBES: usize = 9;
    let Set { mask, table, .. } = *set.cast();
    let (mut slot, mut perturbation) = (hash as usize & mask, hash as usize);
    loop {
        let probes = if slot + LINEAR_PROBES <= mask { 1 + LINEAR_PROBES } else { 1 };
        for entry in (slot..slot + probes).map(|slot| table.add(slot)) {
            if (*entry).key.is_null() || (*entry).hash == hash && key.equals((*entry).key)? {
                return Some(entry);
            }
        }
        perturbation >>= 5;
        slot = slot.wrapping_mul(5).wrapping_add(perturbation + 1) & mask;
    }
}

pub(crate) unsafe extern "C" fn has_member<K: Key>(set: Counted, key: K) -> u64 {
    let entry = key.hash().and_then(|hash| find(set.0, key, hash));
    answer(entry.map(|entry| !(*entry).key.is_null()))
}

/// Says whether it has added the key, or has found it there. In that case the key is one whose end nothing can tell.
pub(crate) unsafe extern "C" fn add_member(set: Counted, key: Counted) -> bool {
    let Some((hash, entry)) = key.hash().and_then(|hash| Some((hash, find(set.0, key, hash)?)))
    else {
        return false;
    };
    let fields = set.0.cast::<Set>();
    let Set { filled, length, mask, .. } = *fields;
    if !(*entry).key.is_null() {
        return (*entry).key == key.0 || freeing::may_lose(key.0);
    } else if filled == length && (filled + 1) * 5 < mask * 3 {
        ((*entry).key, (*entry).hash) = (retain(key.0), hash);
        ((*fields).filled, (*fields).length) = (filled + 1, length + 1);
        return true;
    }
    // It reuses a removed key's entry, or fills the empty one and then grows the table.
    let is_added = ffi::PySet_Add(set.0, key.0) == 0;
    if !is_added {
        ffi::PyErr_Clear();
        release_unless_null(std::mem::replace(&mut (*entry).key, NULL));
        ((*entry).hash, (*fields).filled, (*fields).length) = (0, filled, length);
    }
    is_added
}

/// Whether an entry is neither empty nor that of a key that has been removed.
#[inline(always)]
pub(super) unsafe fn is_in_use(entry: *const SetEntry) -> bool {
    !(*entry).key.is_null() && (*entry).key != _PySet_Dummy
}
