//! Raising, and the instructions of handlers.
//!
//! Whether a `raise` adds to the traceback depends on its operands, so it does that itself.

use super::{Operands, operations, truth};
use crate::cpython::*;
use crate::frames::note_raise;

unsafe fn is_exception_class(object: Object) -> bool {
    is_class(object) && has_flag(object.cast(), ffi::Py_TPFLAGS_BASE_EXC_SUBCLASS)
}

unsafe fn is_exception(object: Object) -> bool {
    has_flag(class_of(object), ffi::Py_TPFLAGS_BASE_EXC_SUBCLASS)
}

/// The exception that an operand of `raise` stands for, or null after raising another.
unsafe fn instance(operand: Object, complaint: &std::ffi::CStr) -> Object {
    if is_exception(operand) {
        return retain(operand);
    } else if !is_exception_class(operand) {
        ffi::PyErr_SetString(ffi::PyExc_TypeError, complaint.as_ptr());
        return NULL;
    }
    let made = ffi::PyObject_CallNoArgs(operand);
    if made.is_null() || is_exception(made) {
        return made;
    }
    let format = c"calling %R should have returned an instance of BaseException, not %R";
    ffi::PyErr_Format(ffi::PyExc_TypeError, format.as_ptr(), operand, class_of(made));
    release(made);
    NULL
}

unsafe fn raise_new(operands: Operands, has_cause: bool) {
    let exception = instance(operands.object(0), c"exceptions must derive from BaseException");
    let mut is_ready = !exception.is_null();
    if is_ready && has_cause {
        let is_none = operands.object(1) == ffi::Py_None();
        let complaint = c"exception causes must derive from BaseException";
        let cause = if is_none { NULL } else { instance(operands.object(1), complaint) };
        is_ready = is_none || !cause.is_null();
        if is_ready {
            ffi::PyException_SetCause(exception, cause);
        }
    }
    if is_ready {
        let given = operands.object(0);
        ffi::PyErr_SetObject(
            if given == exception { class_of(exception).cast() } else { given },
            exception,
        );
    }
    release_unless_null(exception);
    operands.close(1 + usize::from(has_cause), NULL);
}

operations! {
    raise = |thread, instruction, operands| {
        if instruction.argument > 0 {
            raise_new(operands, instruction.argument == 2);
        } else {
            let handled = ffi::PyErr_GetHandledException();
            if !handled.is_null() {
                ffi::PyErr_SetRaisedException(handled);
                return NULL;
            }
            ffi::PyErr_SetString(ffi::PyExc_RuntimeError, c"No active exception to reraise".as_ptr());
        }
        note_raise(thread, (*thread).frame, (*(*thread).frame).instruction);
        NULL
    };

    reraise = |_, _, operands| {
        ffi::PyErr_SetRaisedException(operands.get(0).into_object());
        NULL
    };

    enter_handler = |thread, _, operands| {
        let exception = operands.get(0);
        let previous = (*thread).handled.replace(retain(exception.object()));
        operands.set(1, exception);
        if previous.is_null() { ffi::Py_None() } else { previous }
    };

    leave_handler = |thread, _, operands| {
        let previous = operands.get(0).into_object();
        release_unless_null((*thread).handled.replace(if previous == ffi::Py_None() { NULL } else { previous }));
        ffi::Py_None()
    };

    matches = |thread, _, operands| {
        let is_valid = _PyEval_CheckExceptTypeValid(thread, operands.object(0)) == 0;
        let code = if is_valid { ffi::PyErr_GivenExceptionMatches(operands.below(1), operands.object(0)) } else { -1 };
        operands.close(1, truth(code))
    };

    match_group = |thread, _, operands| {
        let (exception, class, mut matched, mut rest) = (operands.object(0), operands.object(1), NULL, NULL);
        let has_failed = _PyEval_CheckExceptStarTypeValid(thread, class) < 0
            || _PyEval_ExceptionGroupMatch((*thread).frame, exception, class, &raw mut matched, &raw mut rest) < 0;
        operands.close(2, NULL);
        if has_failed || matched.is_null() {
            operands.set(1, Ref::NULL);
            return NULL;
        } else if matched != ffi::Py_None() {
            ffi::PyErr_SetHandledException(matched);
        }
        operands.set(1, Ref::owning(matched));
        rest
    };

    /// Below the exception are the one handled before, an offset, and `__exit__` with its receiver.
    exit_context = |_, _, operands| {
        let (exception, receiver) = (operands.below(1), operands.below(4));
        let traceback = ffi::PyException_GetTraceback(exception);
        let shown = if traceback.is_null() { ffi::Py_None() } else { traceback };
        let arguments = [receiver, class_of(exception).cast(), exception, shown];
        let arguments = &arguments[usize::from(receiver.is_null())..];
        let result = ffi::PyObject_Vectorcall(operands.below(5), arguments.as_ptr(), arguments.len(), NULL);
        release_unless_null(traceback);
        result
    };
}
