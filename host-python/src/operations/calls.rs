//! Calling and making functions.
//!
//! A Python function takes over its arguments, as it does in the interpreter, so that it can drop the last reference to one.

use std::mem::MaybeUninit;

use super::{Operands, operations};
use crate::consumers::Consumer;
use crate::cpython::op::{CALL_ALLOC_AND_ENTER_INIT, LOAD_SPECIAL};
use crate::cpython::*;
use crate::jit::{self, returns};
use crate::quiet::freeing;

unsafe fn runs_in_a_frame(thread: *mut ThreadState, callable: Object) -> bool {
    class_of(callable) == &raw mut ffi::PyFunction_Type
        && (*callable.cast::<Function>()).vectorcall == _PyFunction_Vectorcall as *const () as usize
        && (*(*thread).interpreter).eval_frame == 0
}

/// A new reference to what a call of the function has for its locals, if they are not in its frame.
unsafe fn namespace_for(function: Object) -> Object {
    let function = function.cast::<Function>();
    if (*(*function).code).flags & ffi::CO_OPTIMIZED != 0 {
        NULL
    } else {
        retain((*function).globals)
    }
}

/// Takes over the function and the arguments, the last of which are for the keywords in `names`.
unsafe fn call_function(
    thread: *mut ThreadState,
    function: Ref,
    arguments: Operands,
    count: usize,
    names: Object,
) -> Object {
    let positional = count - if names.is_null() { 0 } else { tuple_items(names).len() };
    let (namespace, arguments) = (namespace_for(function.object()), arguments.normalize(count));
    let frame = _PyEvalFramePushAndInit(
        thread,
        function.normal(),
        namespace,
        arguments,
        positional,
        names,
        (*thread).frame,
    );
    if frame.is_null() { NULL } else { jit::run_new_frame(thread, frame) }
}

/// Calls a built-in function or method of the commonest sorts directly, as the specializing interpreter does.
#[inline(always)]
unsafe fn vectorcall(
    callable: Object,
    arguments: *mut Object,
    count: usize,
    names: Object,
) -> Object {
    const CONVENTION: i32 = ffi::METH_VARARGS
        | ffi::METH_KEYWORDS
        | ffi::METH_NOARGS
        | ffi::METH_O
        | ffi::METH_FASTCALL
        | ffi::METH_METHOD;
    const FAST_WITH_KEYWORDS: i32 = ffi::METH_FASTCALL | ffi::METH_KEYWORDS;
    let class = class_of(callable);
    let direct = if class == &raw mut ffi::PyCFunction_Type {
        let Builtin { definition, receiver, .. } = *callable.cast();
        ((*definition).ml_flags & ffi::METH_STATIC == 0)
            .then_some((definition, receiver, arguments, count))
    } else if class == &raw mut ffi::PyMethodDescr_Type && count > 0 {
        let MethodDescriptor { definition, owner, .. } = *callable.cast();
        (class_of(*arguments) == owner)
            .then(|| (definition, *arguments, arguments.add(1), count - 1))
    } else {
        None
    };
    match direct.map(|(definition, receiver, rest, count)| {
        ((*definition).ml_flags & CONVENTION, (*definition).ml_meth, receiver, rest, count)
    }) {
        Some((FAST_WITH_KEYWORDS, function, receiver, rest, count)) => {
            (function.PyCFunctionFastWithKeywords)(receiver, rest, count as isize, names)
        }
        Some((ffi::METH_FASTCALL, function, receiver, rest, count)) if names.is_null() => {
            (function.PyCFunctionFast)(receiver, rest, count as isize)
        }
        Some((ffi::METH_O, function, receiver, rest, 1)) if names.is_null() => {
            (function.PyCFunction)(receiver, *rest)
        }
        Some((ffi::METH_NOARGS, function, receiver, _, 0)) if names.is_null() => {
            (function.PyCFunction)(receiver, NULL)
        }
        _ => ffi::PyObject_Vectorcall(
            callable,
            arguments,
            count | ffi::PY_VECTORCALL_ARGUMENTS_OFFSET,
            names,
        ),
    }
}

/// The callable, a receiver or null, and `count` arguments, as C calls them. It closes them all.
#[inline(always)]
unsafe fn call_builtin(
    thread: *mut ThreadState,
    operands: Operands,
    count: usize,
    names: Object,
) -> Object {
    let (mut few, mut many) = ([MaybeUninit::<Object>::uninit(); 12], Vec::new());
    let objects: *mut Object = if 2 + count <= few.len() {
        few.as_mut_ptr().cast()
    } else {
        many.reserve(2 + count);
        many.as_mut_ptr()
    };
    for index in 0..2 + count {
        // A plain copy would be vectorized, and would then wait for the separate stores that have just made the operands.
        objects.add(index).write(operands.0.add(index).read_volatile().object());
    }
    // The callee may use the word before the arguments.
    let (callable, first) = (*objects, 1 + usize::from((*objects.add(1)).is_null()));
    let positional = 2 + count - first - if names.is_null() { 0 } else { tuple_items(names).len() };
    let mut result = vectorcall(callable, objects.add(first), positional, names);
    if result.is_null() == (*thread).exception.is_null() {
        result = _Py_CheckFunctionResult(thread, callable, result, std::ptr::null());
    }
    operands.close(2 + count, result)
}

/// Whether the interpreter has specialized the present call for this class, whose `__init__` is then a plain function.
#[inline(always)]
unsafe fn is_specialized_for(thread: *mut ThreadState, class: Object) -> bool {
    // The class's version follows the instruction and its counter.
    let call = (*(*thread).frame).instruction;
    (*call).opcode == CALL_ALLOC_AND_ENTER_INIT
        && class_of(class) == &raw mut ffi::PyType_Type
        && (*class.cast::<ffi::PyTypeObject>()).tp_version_tag
            == call.add(2).cast::<u32>().read_unaligned()
        && (*(*thread).interpreter).eval_frame == 0
}

/// Calls a class as that instruction does, with [an extra level of recursion](returns::is_constructing).
#[inline(never)]
unsafe fn construct(thread: *mut ThreadState, operands: Operands, count: usize) -> Object {
    let class = operands.object(0).cast();
    let init = retain(_PyType_Lookup(class, jit::names().init));
    let instance = ffi::PyType_GenericAlloc(class, 0);
    if instance.is_null() {
        return operands.close(2 + count, instead_of(init, NULL));
    }
    operands.get(0).close();
    let arguments = Operands(operands.0.add(1));
    arguments.0.write(Ref::owning(retain(instance)));
    (*thread).recursion_remaining -= 1;
    let result = call_function(thread, Ref::owning(init), arguments, 1 + count, NULL);
    (*thread).recursion_remaining += 1;
    instead_of(
        instance,
        if result.is_null() { NULL } else { returns::constructed(instance, result) },
    )
}

/// Gives the result, and whether it is that of a Python function.
#[inline(always)]
unsafe fn call(
    thread: *mut ThreadState,
    operands: Operands,
    count: usize,
    names: Object,
) -> (Object, bool) {
    let callable = operands.get(0);
    if class_of(callable.object()) == &raw mut PyMethod_Type && operands.get(1).is_null() {
        let Method { function, receiver, .. } = *callable.object().cast();
        operands
            .0
            .cast::<[Ref; 2]>()
            .write([Ref::owning(retain(function)), Ref::owning(retain(receiver))]);
        callable.close();
    }
    if !runs_in_a_frame(thread, operands.object(0)) {
        if is_specialized_for(thread, operands.object(0)) && operands.get(1).is_null() {
            return (construct(thread, operands, count), true);
        }
        return (call_builtin(thread, operands, count, names), false);
    }
    let first = 1 + usize::from(operands.get(1).is_null());
    (
        call_function(
            thread,
            operands.get(0),
            Operands(operands.0.add(first)),
            2 + count - first,
            names,
        ),
        true,
    )
}

/// The interpreter answers requests after a call of C, unless that has entered a `with`.
#[inline]
pub(crate) unsafe fn after_foreign_call(thread: *mut ThreadState, result: Object) -> Object {
    jit::notice_changes(thread);
    let enters_context = || (*(*(*thread).frame).instruction.sub(1)).opcode == LOAD_SPECIAL;
    if !result.is_null()
        && has_requests(thread)
        && !enters_context()
        && _Py_HandlePending(thread) != 0
    {
        release(result);
        return NULL;
    }
    result
}

operations! {
    positional = |thread, instruction, operands| match call(thread, operands, instruction.argument as usize, NULL) {
        (result, true) => result,
        (result, false) => after_foreign_call(thread, result),
    };

    consuming = |thread, instruction, operands| match Consumer::of(operands.objects()).filter(|consumer| !consumer.is_in_vain()) {
        Some(consumer) => {
            let result = consumer.run();
            freeing::recycle(operands.get(2));
            after_foreign_call(thread, operands.close(2, result))
        }
        None => positional(thread, instruction, operands),
    };

    with_keywords = |thread, instruction, operands| {
        let (count, names) = (instruction.argument as usize, operands.get(instruction.argument as usize + 2));
        let (result, _) = call(thread, operands, count, names.object());
        names.close();
        jit::notice_changes(thread);
        result
    };

    /// The operands are the callable, null, an iterable of arguments, and a dict or null.
    unpacking = |thread, _, operands| {
        let callable = operands.object(0);
        if class_of(operands.object(2)) != &raw mut ffi::PyTuple_Type {
            let is_iterable = _Py_Check_ArgsIterable(thread, callable, operands.object(2)) == 0;
            let tuple = if is_iterable { ffi::PySequence_Tuple(operands.object(2)) } else { NULL };
            if tuple.is_null() {
                return operands.close(4, NULL);
            }
            operands.0.add(2).replace(Ref::owning(tuple)).close();
        }
        if !runs_in_a_frame(thread, callable) {
            let result = operands.close(4, ffi::PyObject_Call(callable, operands.object(2), operands.object(3)));
            return after_foreign_call(thread, result);
        }
        let [arguments, keywords] = [2, 3].map(|index| operands.get(index).into_word().object());
        let (function, count) = (operands.get(0).normal(), tuple_items(arguments).len());
        let frame = _PyEvalFramePushAndInit_Ex(thread, function, namespace_for(callable), count, arguments, keywords, (*thread).frame);
        if frame.is_null() { NULL } else { jit::run_new_frame(thread, frame) }
    };

    unary_intrinsic = |thread, instruction, operands| {
        let intrinsic = _PyIntrinsics_UnaryFunctions.as_ptr().add(instruction.argument as usize);
        operands.close(1, ((*intrinsic).function)(thread, operands.object(0)))
    };

    binary_intrinsic = |thread, instruction, operands| {
        let intrinsic = _PyIntrinsics_BinaryFunctions.as_ptr().add(instruction.argument as usize);
        let result = ((*intrinsic).function)(thread, operands.object(0), operands.object(1));
        [0, 1].into_iter().for_each(|index| operands.get(index).close());
        result
    };

    make_function = |thread, _, operands| {
        let code = operands.object(0);
        let function = ffi::PyFunction_New(code, (*(*thread).frame).globals);
        if !function.is_null() {
            _PyFunction_SetVersion(function, (*code.cast::<Code>()).version);
        }
        operands.close(1, function)
    };

    complete_function = |_, instruction, operands| {
        let offset = _Py_FunctionAttributeOffsets.as_ptr().add(instruction.argument as usize).read();
        operands.object(1).byte_add(offset).cast::<Object>().write(operands.get(0).into_object());
        operands.get(1).into_object()
    };
}
