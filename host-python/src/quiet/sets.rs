//! Looking keys up in sets.

use super::keys::Key;
use super::{Counted, UNSURE, answer};
use crate::cpython::*;

/// Probes a set in the order in which CPython does.
pub(crate) unsafe extern "C" fn has_member<K: Key>(set: Counted, key: K) -> u64 {
    const LINEAR_PROBES: usize = 9;
    let (&Set { mask, table, .. }, Some(hash)) = (&*set.0.cast::<Set>(), key.hash()) else {
        return UNSURE;
    };
    let (mut slot, mut perturbation) = (hash as usize & mask, hash as usize);
    loop {
        let probes = if slot + LINEAR_PROBES <= mask { 1 + LINEAR_PROBES } else { 1 };
        for entry in std::slice::from_raw_parts(table.add(slot), probes) {
            if entry.key.is_null() {
                return 0;
            }
            match if entry.hash == hash { key.equals(entry.key) } else { Some(false) } {
                Some(false) => {}
                truth => return answer(truth),
            }
        }
        perturbation >>= 5;
        slot = slot.wrapping_mul(5).wrapping_add(perturbation + 1) & mask;
    }
}

/// Whether an entry is neither empty nor that of a key that has been removed.
#[inline(always)]
pub(super) unsafe fn is_in_use(entry: *const SetEntry) -> bool {
    !(*entry).key.is_null() && (*entry).key != _PySet_Dummy
}
