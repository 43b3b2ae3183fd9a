//! Has C resume generators and coroutines through us, as `sum`, `str.join` and asyncio's tasks do.
//!
//! Their classes get other functions in two slots. `__next__` and `send` keep the old ones, so Python sees no change. Other
//! interpreters share the classes, and are passed straight on.

use crate::cpython::*;
use crate::{consumers, generators, jit};

type Send = unsafe extern "C" fn(Object, Object, *mut Object) -> ffi::PySendResult;

static NEXT: Global<Option<ffi::iternextfunc>> = Global::new(None);
static SEND: Global<Option<Send>> = Global::new(None);

pub(crate) unsafe fn take_over() {
    *NEXT.get() = (&raw mut ffi::PyGen_Type.tp_iternext).replace(Some(next));
    *SEND.get() = (*ffi::PyCoro_Type.tp_as_async).am_send.replace(send);
}

/// Resumes it with `None`, unless the interpreter had better.
#[inline(always)]
unsafe fn resume(object: Object) -> Option<Object> {
    let thread = PyThreadState_GetUnchecked();
    if (*thread).interpreter != jit::interpreter() || (*(*thread).interpreter).eval_frame != 0 {
        return None;
    }
    let generator = generators::waiting(object)?;
    consumers::sample(thread, object);
    let (_, unit) = generators::next_unit(generator)?;
    (!unit.loses.get() || (*generator).state == DELEGATING)
        .then(|| generators::resume(thread, generator, ffi::Py_None()))
}

unsafe extern "C" fn next(generator: Object) -> Object {
    let Some(result) = resume(generator) else { return NEXT.get().unwrap_unchecked()(generator) };
    if result.is_null() || (*generator.cast::<Generator>()).state != FINISHED {
        return result;
    } else if result != ffi::Py_None() {
        _PyGen_SetStopIterationValue(result);
    }
    release(result);
    NULL
}

unsafe extern "C" fn send(
    coroutine: Object,
    sent: Object,
    place: *mut Object,
) -> ffi::PySendResult {
    let is_plain = sent.is_null() || sent == ffi::Py_None();
    let Some(result) = is_plain.then(|| resume(coroutine)).flatten() else {
        return SEND.get().unwrap_unchecked()(coroutine, sent, place);
    };
    place.write(result);
    match (*coroutine.cast::<Generator>()).state {
        _ if result.is_null() => ffi::PySendResult::PYGEN_ERROR,
        FINISHED => ffi::PySendResult::PYGEN_RETURN,
        _ => ffi::PySendResult::PYGEN_NEXT,
    }
}
