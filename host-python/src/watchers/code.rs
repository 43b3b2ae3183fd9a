//! Finds every code object: those that exist when the JIT is switched on, and then each as it is made.

use std::ffi::{c_int, c_void};

use crate::cpython::*;
use crate::{executors, frames, jit};

const CREATED: c_int = 0;

/// Says whether a watcher was to be had.
pub(crate) unsafe fn watch() -> bool {
    super::last_watcher(|| PyCode_AddWatcher(on_event), |id| PyCode_ClearWatcher(id)).is_some()
}

unsafe extern "C" fn on_event(event: c_int, code: *mut Code) -> c_int {
    if event == CREATED {
        jit::adopt(code)
    } else if jit::knows(code) {
        // Another watcher may still keep it alive.
        executors::disarm(code);
        jit::forget(code)
    }
    0
}

/// The collector does not track code objects, so these are the ones that functions and frames lead to.
pub(crate) unsafe fn adopt_existing() {
    unsafe extern "C" fn visit(object: Object, _: *mut c_void) -> c_int {
        if class_of(object) == &raw mut ffi::PyFunction_Type {
            adopt_nested((*object.cast::<Function>()).code);
        }
        1
    }
    PyUnstable_GC_VisitObjects(visit, std::ptr::null_mut());
    for frame in frames::threads()
        .flat_map(|thread| frames::of(thread))
        .filter(|&frame| (*frame).owner < OWNED_BY_INTERPRETER)
    {
        let code = frames::code_of(frame);
        // One that the interpreter has built in has no function.
        if class_of((*frame).function.object()) == &raw mut ffi::PyFunction_Type {
            adopt_nested(code);
            executors::arm_loops(code);
        }
    }
}

unsafe fn adopt_nested(code: *mut Code) {
    let mut pending = vec![code];
    while let Some(code) = pending.pop() {
        if !executors::is_armed(code) {
            jit::adopt(code);
            let constants = tuple_items((*code).constants).iter();
            pending.extend(
                constants
                    .filter(|&&constant| class_of(constant) == &raw mut ffi::PyCode_Type)
                    .map(|constant| constant.cast::<Code>()),
            );
        }
    }
}
