//! Finds out whether the running interpreter is one that the build's layouts describe.

use super::{_PyRuntime, Interpreter, STATED_OFFSETS, class_of, ffi, small_int};

pub(crate) const OWN_JIT: &str = "CPython's own JIT is on";

/// Why the calling thread's interpreter cannot be served, if it cannot.
pub(crate) unsafe fn objection() -> Option<&'static str> {
    let interpreter = ffi::PyInterpreterState_Get();
    if interpreter != ffi::PyInterpreterState_Main() {
        return Some("this is a subinterpreter");
    }
    let stated = |place| (&raw const _PyRuntime).byte_add(place).cast::<u64>().read_unaligned();
    if STATED_OFFSETS.iter().any(|&(place, expected)| stated(place) != expected)
        || ffi::PyLong_FromLong(0) != small_int(0)
        || class_of(small_int(0)) != &raw mut ffi::PyLong_Type
    {
        return Some(
            "this interpreter's layouts differ from those of the one that it was built for",
        );
    }
    (*interpreter.cast::<Interpreter>()).has_own_jit.then_some(OWN_JIT)
}
