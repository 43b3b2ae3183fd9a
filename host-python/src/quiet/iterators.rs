//! Starting and advancing the iterators of built-in containers.

use std::ptr::null_mut;

use super::{Counted, allocation, dicts, sets, unless_raised};
use crate::cpython::iterators::{DictIterator, SetIterator};
use crate::cpython::*;

/// How a loop starts, for a class that needs no Python code for that.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Start {
    /// The object stays on the stack, with an index beside it.
    Indexed,
    /// It is an iterator already.
    Itself,
    /// Its `tp_iter` only allocates.
    Made,
}

impl Start {
    #[inline]
    pub(crate) unsafe fn of(class: Class) -> Option<Self> {
        let containers = [
            &raw mut ffi::PyRange_Type,
            &raw mut ffi::PyDictItems_Type,
            &raw mut ffi::PyDictValues_Type,
            &raw mut ffi::PyDictKeys_Type,
            &raw mut ffi::PyDict_Type,
            &raw mut ffi::PySet_Type,
            &raw mut ffi::PyList_Type,
            &raw mut ffi::PyTuple_Type,
        ];
        let start = (*class).tp_iter? as usize;
        if (*class.cast::<AnyClass>()).item_at != 0 {
            return Some(Self::Indexed);
        } else if start == ffi::PyObject_SelfIter as *const () as usize {
            return Some(Self::Itself);
        }
        // A class that has inherited the slot is a container of that sort.
        let inherits = |&container: &Class| same_slot!((*class).tp_iter, (*container).tp_iter);
        containers.iter().any(inherits).then_some(Self::Made)
    }
}

/// For a class whose iterators are [made](Start::Made). Null if there is no memory.
pub(crate) unsafe extern "C" fn make_iterator(container: Counted) -> Counted {
    Counted(unless_raised((*class_of(container.0)).tp_iter.unwrap_unchecked()(container.0)))
}

/// Advances to the next entry. Gives null and does nothing if that takes more, as the end does.
pub(crate) unsafe extern "C" fn next_entry(iterator: Counted) -> *mut NamedEntry {
    let iterator = &mut *iterator.0.cast::<DictIterator>();
    let Some(dict) = iterator.dict.cast::<Dict>().as_ref() else { return null_mut() };
    if dict.length != iterator.length || iterator.left == 0 || !dict.values.is_null() {
        return null_mut();
    }
    let is_in_use = |&index: &usize| !(*dicts::entry(dict.keys, index)).value.is_null();
    let Some(index) = (iterator.position..(*dict.keys).entries).find(is_in_use) else {
        return null_mut();
    };
    let entry = dicts::entry(dict.keys, index);
    if !iterator.result.is_null() && !reuse(iterator.result, [(*entry).key, (*entry).value]) {
        return null_mut();
    }
    (iterator.position, iterator.left) = (index + 1, iterator.left - 1);
    entry
}

/// Puts a pair in the tuple that an iterator keeps, unless something else holds that or one of its items would die.
///
/// Compiled code never looks at the tuple. It is kept up so that an item lives as long as it does in the interpreter.
#[inline(always)]
unsafe fn reuse(result: Object, new: [Object; 2]) -> bool {
    let place = (&raw mut (*result.cast::<Tuple>()).items).cast::<[Object; 2]>();
    let (old, count) = (*place, |object: Object| (*object.cast::<Header>()).count as u32);
    let fewest = 2 + u32::from(old[0] == old[1]);
    if count(result) != 1 || count(old[0]) < fewest || count(old[1]) < fewest {
        return false;
    }
    *place = [retain(new[0]), retain(new[1])];
    old.into_iter().for_each(|item| release(item));
    allocation::track_again(Counted(result));
    true
}

/// The same for a set, whose entry also starts with its key.
pub(crate) unsafe extern "C" fn next_member(iterator: Counted) -> *mut SetEntry {
    let iterator = &mut *iterator.0.cast::<SetIterator>();
    let Some(set) = iterator.set.cast::<Set>().as_ref().filter(|set| set.length == iterator.length)
    else {
        return null_mut();
    };
    let is_in_use = |&slot: &usize| sets::is_in_use(set.table.add(slot));
    let Some(slot) = (iterator.position..set.mask + 1).find(is_in_use) else { return null_mut() };
    (iterator.position, iterator.left) = (slot + 1, iterator.left.wrapping_sub(1));
    set.table.add(slot)
}
