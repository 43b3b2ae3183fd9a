//! What Python sees: the module `ripcord._native`.

use std::ffi::{CStr, CString};
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicBool, Ordering};

use crate::cpython::*;
use crate::jit::{self, Settings, report};

/// Says why the program goes on without the JIT, or without some of it. Only the first reason in a process is given.
pub(crate) fn apologize(reason: &str) {
    static HAS_SPOKEN: AtomicBool = AtomicBool::new(false);
    if !HAS_SPOKEN.swap(true, Ordering::Relaxed) {
        report::print(&format!("ripcord: {reason}, so the program is interpreted\n"));
    }
}

/// All of our state is the main interpreter's, and under its GIL.
unsafe fn is_main() -> bool {
    ffi::PyInterpreterState_Get() == ffi::PyInterpreterState_Main()
}

unsafe fn string(text: &str) -> Object {
    ffi::PyUnicode_FromStringAndSize(text.as_ptr().cast(), text.len() as isize)
}

unsafe extern "C" fn enable(_: Object, _: Object) -> Object {
    let settings = match Settings::from_environment() {
        Ok(settings) => settings,
        Err(error) => {
            ffi::PyErr_SetString(
                ffi::PyExc_ValueError,
                CString::new(error).unwrap_or_default().as_ptr(),
            );
            return NULL;
        }
    };
    boolean(
        probe::objection()
            .map_or_else(|| jit::enable(settings), Err)
            .inspect_err(|reason| apologize(reason))
            .is_ok(),
    )
}

unsafe extern "C" fn disable(_: Object, _: Object) -> Object {
    if is_main() {
        jit::disable();
    }
    ffi::Py_None()
}

unsafe extern "C" fn stats(_: Object, _: Object) -> Object {
    let dict = ffi::PyDict_New();
    let counters = if is_main() { *report::counters() } else { report::Counters::ZERO };
    let add = |(name, count)| {
        let (name, count) = (string(name), ffi::PyLong_FromUnsignedLongLong(count));
        let is_added =
            !name.is_null() && !count.is_null() && ffi::PyDict_SetItem(dict, name, count) == 0;
        [name, count].into_iter().for_each(|part| release_unless_null(part));
        is_added
    };
    if !dict.is_null() && counters.list().into_iter().all(add) {
        return dict;
    }
    release_unless_null(dict);
    NULL
}

unsafe extern "C" fn explain(_: Object, _: Object) -> Object {
    string(&if is_main() { report::explanation() } else { String::new() })
}

unsafe extern "C" fn is_compiled(_: Object, code: Object) -> Object {
    boolean(is_main() && jit::was_compiled(code.cast()))
}

unsafe extern "C" fn is_main_interpreter(_: Object, _: Object) -> Object {
    boolean(is_main())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn PyInit__native() -> Object {
    let method = |name: &'static CStr, function, ml_flags| ffi::PyMethodDef {
        ml_name: name.as_ptr(),
        ml_meth: ffi::PyMethodDefPointer { PyCFunction: function },
        ml_flags,
        ml_doc: null(),
    };
    let methods = [
        method(c"enable", enable, ffi::METH_NOARGS),
        method(c"disable", disable, ffi::METH_NOARGS),
        method(c"stats", stats, ffi::METH_NOARGS),
        method(c"explain", explain, ffi::METH_NOARGS),
        method(c"is_compiled", is_compiled, ffi::METH_O),
        method(c"is_main_interpreter", is_main_interpreter, ffi::METH_NOARGS),
        ffi::PyMethodDef::zeroed(),
    ];
    let slots = [
        ffi::PyModuleDef_Slot {
            slot: ffi::Py_mod_multiple_interpreters,
            value: ffi::Py_MOD_PER_INTERPRETER_GIL_SUPPORTED,
        },
        ffi::PyModuleDef_Slot { slot: 0, value: null_mut() },
    ];
    // CPython keeps pointers to these for as long as the module lasts.
    ffi::PyModuleDef_Init(Box::leak(Box::new(ffi::PyModuleDef {
        m_base: ffi::PyModuleDef_HEAD_INIT,
        m_name: c"ripcord._native".as_ptr(),
        m_doc: null(),
        m_size: 0,
        m_methods: Box::leak(Box::new(methods)).as_mut_ptr(),
        m_slots: Box::leak(Box::new(slots)).as_mut_ptr(),
        m_traverse: None,
        m_clear: None,
        m_free: None,
    })))
}
