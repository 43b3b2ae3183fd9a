//! CPython's callbacks for code objects that come and go, and for changes to globals.

pub(crate) mod code;
pub(crate) mod globals;

use std::ffi::c_int;

use crate::cpython::ffi;

/// Takes the highest free id, so that the program's own watchers get those that they would have had.
unsafe fn last_watcher(add: impl Fn() -> c_int, clear: impl Fn(c_int) -> c_int) -> Option<c_int> {
    let mut ids: Vec<_> = std::iter::repeat_with(add).take_while(|&id| id >= 0).collect();
    ffi::PyErr_Clear();
    let last = ids.pop();
    ids.into_iter().for_each(|id| _ = clear(id));
    last
}
