//! Finds every code object: those that exist when the JIT is switched on, and then each as it is made.
//!
//! Three in four of those that a program imports have no loop, and few of them ever run much. Until the program has shown that it
//! is busy, such code is passed over.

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
        if !jit::is_dozing() || can_repeat(code) || !is_importing() {
            jit::adopt(code)
        }
    } else if jit::knows(code) {
        // Another watcher may still keep it alive.
        executors::disarm(code);
        jit::forget(code)
    }
    0
}

/// Whether it has a loop, is a generator, or may call itself.
unsafe fn can_repeat(code: *mut Code) -> bool {
    executors::may_have_loops(code)
        || (*code).flags & (ffi::CO_GENERATOR | ffi::CO_COROUTINE) != 0
        || tuple_items((*code).names).contains(&(*code).short_name)
            && (*code).short_name != jit::names().init
}

unsafe fn is_importing() -> bool {
    let frame = frames::of(PyThreadState_GetUnchecked())
        .next()
        .filter(|&frame| (*frame).owner < OWNED_BY_INTERPRETER);
    let file = frame.and_then(|frame| ascii((*frames::code_of(frame)).file));
    file.is_some_and(|file| file.starts_with(b"<frozen importlib"))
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
