//! Building, indexing, unpacking and iterating.

use std::ffi::c_int;

use super::{Operands, operations, status, truth};
use crate::cpython::op::UNPACK_EX;
use crate::cpython::*;
use crate::sinks::{Accumulator, Sink};
use crate::{classes, generators};

/// Takes over the reference to the item.
#[inline]
unsafe fn append(list: Object, item: Object) -> c_int {
    let fields = list.cast::<List>();
    if (*fields).length >= (*fields).capacity {
        return _PyList_AppendTakeRefListResize(list, item);
    }
    (*fields).items.add((*fields).length).write(item);
    (*fields).length += 1;
    0
}

unsafe fn build(
    operands: Operands,
    count: u32,
    make: unsafe extern "C" fn(*const Ref, usize) -> Object,
) -> Object {
    let result = make(operands.normalize(count as usize), count as usize);
    if result.is_null() { operands.close(count as usize, NULL) } else { result }
}

operations! {
    list = |_, instruction, operands| build(operands, instruction.argument, _PyList_FromStackRefStealOnSuccess);
    tuple = |_, instruction, operands| build(operands, instruction.argument, _PyTuple_FromStackRefStealOnSuccess);

    dict = |_, instruction, operands| {
        _Py_BuildMap_StackRefSteal(operands.normalize(2 * instruction.argument as usize), instruction.argument as i32)
    };

    set = |_, instruction, operands| {
        let (set, count) = (ffi::PySet_New(NULL), instruction.argument as usize);
        if set.is_null() {
            return operands.close(count, NULL);
        }
        let mut keys = (0..count).map(|index| operands.get(index));
        if keys.by_ref().all(|key| _PySet_AddTakeRef(set, key.into_object()) == 0) {
            return set;
        }
        keys.for_each(|key| key.close());
        release(set);
        NULL
    };

    slice_object = |_, instruction, operands| {
        let step = if instruction.argument == 3 { operands.object(2) } else { NULL };
        operands.close(instruction.argument as usize, ffi::PySlice_New(operands.object(0), operands.object(1), step))
    };

    subscript = |_, _, operands| operands.close(2, ffi::PyObject_GetItem(operands.object(0), operands.object(1)));

    store_item = |_, _, operands| {
        let [new, container, key] = operands.objects();
        let is_given = classes::is_given_items(class_of(container)) && (ffi::PyList_CheckExact(container) == 0 || one_digit(key) >= Some(0));
        let result = status(ffi::PyObject_SetItem(container, key, new));
        if is_given && !result.is_null() {
            operands.0.replace(Ref::NULL).close();
        }
        operands.close(3, result)
    };

    delete_item = |_, _, operands| operands.close(2, status(ffi::PyObject_DelItem(operands.object(0), operands.object(1))));

    slice = |_, _, operands| {
        let [container, start, stop] = operands.objects();
        let class = class_of(container);
        let result = if class == &raw mut ffi::PyList_Type {
            _PyList_BinarySlice(container, start, stop)
        } else if class == &raw mut ffi::PyUnicode_Type {
            _PyUnicode_BinarySlice(container, start, stop)
        } else if class == &raw mut ffi::PyTuple_Type {
            _PyTuple_BinarySlice(container, start, stop)
        } else {
            let slice = ffi::PySlice_New(start, stop, NULL);
            let result = if slice.is_null() { NULL } else { ffi::PyObject_GetItem(container, slice) };
            release_unless_null(slice);
            result
        };
        operands.close(3, result)
    };

    store_slice = |_, _, operands| {
        let [new, container, start, stop] = operands.objects();
        let index = |bound, if_none| if bound == ffi::Py_None() { Some(if_none) } else { one_digit(bound).filter(|&index| index >= 0) };
        // Iterating anything else could change the list, whose length the bounds then refer to.
        if [class_of(container), class_of(new)] == [&raw mut ffi::PyList_Type; 2]
            && let (Some(start), Some(stop)) = (index(start, 0), index(stop, isize::MAX))
        {
            return operands.close(4, status(ffi::PyList_SetSlice(container, start, stop, new)));
        }
        let slice = _PyBuildSlice_ConsumeRefs(operands.get(2).into_object(), operands.get(3).into_object());
        let code = if slice.is_null() { -1 } else { ffi::PyObject_SetItem(operands.object(1), slice, operands.object(0)) };
        release_unless_null(slice);
        operands.close(2, status(code))
    };

    contains = |_, instruction, operands| {
        let found = ffi::PySequence_Contains(operands.object(1), operands.object(0));
        operands.close(2, truth(if found < 0 { found } else { found ^ instruction.argument as i32 }))
    };

    length = |_, _, operands| {
        let length = ffi::PyObject_Size(operands.below(1));
        if length < 0 { NULL } else { ffi::PyLong_FromSsize_t(length) }
    };

    add_to_list = |_, instruction, operands| {
        status(append(operands.below(instruction.argument), operands.get(0).into_object()))
    };

    add_to_set = |_, instruction, operands| {
        let set = operands.below(instruction.argument);
        if class_of(set) != &raw mut ffi::PySet_Type {
            return operands.close(1, ffi::PyErr_Format(ffi::PyExc_TypeError, c"'%T' object is not a set".as_ptr(), set));
        }
        status(_PySet_AddTakeRef(set, operands.get(0).into_object()))
    };

    add_to_dict = |_, instruction, operands| {
        let (key, value) = (operands.get(0).into_object(), operands.get(1).into_object());
        status(_PyDict_SetItem_Take2(operands.below(instruction.argument), key, value))
    };

    extend_list = |_, instruction, operands| {
        let iterable = operands.object(0);
        let result = _PyList_Extend(operands.below(instruction.argument), iterable);
        if result.is_null()
            && ffi::PyErr_ExceptionMatches(ffi::PyExc_TypeError) != 0
            && (*class_of(iterable)).tp_iter.is_none()
            && ffi::PySequence_Check(iterable) == 0
        {
            ffi::PyErr_Clear();
            let format = c"Value after * must be an iterable, not %.200s";
            ffi::PyErr_Format(ffi::PyExc_TypeError, format.as_ptr(), (*class_of(iterable)).tp_name);
        }
        operands.close(1, result)
    };

    update_set = |_, instruction, operands| {
        operands.close(1, status(_PySet_Update(operands.below(instruction.argument), operands.object(0))))
    };

    update_dict = |_, instruction, operands| {
        let update = operands.object(0);
        let code = ffi::PyDict_Update(operands.below(instruction.argument), update);
        if code < 0 && ffi::PyErr_ExceptionMatches(ffi::PyExc_AttributeError) != 0 {
            let exception = ffi::PyErr_GetRaisedException();
            if ffi::PyObject_HasAttrStringWithError(update, c"keys".as_ptr()) == 0 {
                ffi::PyErr_Format(ffi::PyExc_TypeError, c"'%T' object is not a mapping".as_ptr(), update);
                release(exception);
            } else {
                _PyErr_ChainExceptions1(exception);
            }
        }
        operands.close(1, status(code))
    };

    merge_keywords = |thread, instruction, operands| {
        let mut duplicate = NULL;
        let code = _PyDict_MergeUniq(operands.below(instruction.argument), operands.object(0), &raw mut duplicate);
        if code < 0 {
            _PyEval_FormatKwargsError(thread, operands.below(instruction.argument + 3), operands.object(0), duplicate);
            release_unless_null(duplicate);
        }
        operands.close(1, status(code))
    };

    unpack = |thread, instruction, operands| {
        let (argument, count) = (instruction.argument as i32, instruction.effect().pushes);
        let (before, after) = if instruction.opcode == UNPACK_EX { (argument & 0xff, argument >> 8) } else { (argument, -1) };
        let iterable = operands.get(0);
        let is_whole = _PyEval_UnpackIterableStackRef(thread, iterable.object(), before, after, operands.0.add(count)) != 0;
        iterable.close();
        (1..count).for_each(|index| operands.set(index, if is_whole { operands.get(index) } else { Ref::NULL }));
        if !is_whole || count == 0 { status(i32::from(is_whole) - 1) } else { operands.get(0).into_object() }
    };

    iterate = |_, instruction, operands| {
        let mut index = Ref::NULL;
        let iterator = _PyEval_GetIter(operands.get(0).normal(), &raw mut index, instruction.argument as i32);
        let has_failed = iterator == Ref::ERROR;
        operands.set(1, if has_failed { Ref::NULL } else { index });
        if has_failed { NULL } else { iterator.into_object() }
    };

    /// Unlike the others, it gives its last result and leaves the index in its place. Null without an exception is the end.
    next = |thread, instruction, operands| {
        if ffi::PyGen_CheckExact(operands.below(1)) != 0 {
            // The interpreter runs it as it would a callee, so tools hear of no `StopIteration`.
            let result = generators::send(thread, operands.below(1), ffi::Py_None());
            if result.is_null() || (*thread).has_yielded != 0 {
                return result;
            }
            generators::end_loop(thread, instruction, result);
            return NULL;
        }
        let (iterator, mut index) = (Ref::borrowing(operands.below(1)), operands.get(0).normal());
        let item = _PyForIter_VirtualIteratorNext(thread, (*thread).frame, iterator, &raw mut index);
        operands.set(0, index);
        if item.is_null() || item == Ref::ERROR { NULL } else { item.into_object() }
    };

    /// Like `next`, for a loop that only puts each item in its sink.
    drain = |thread, instruction, operands| {
        let sink = instruction.sink.expect("the site drains");
        let container = if sink.has_container() { operands.below(2) } else { NULL };
        let resume = || next(thread, instruction, operands);
        if sink == Sink::Set && class_of(container) != &raw mut ffi::PySet_Type {
            return resume();
        }
        Accumulator::new(sink, container).offer(operands.below(1), resume)
    };

    /// Like `next`, but the thread says whether the result was yielded or returned.
    send = |thread, instruction, operands| {
        if operands.get(0).is_null() || operands.object(1) != ffi::Py_None() {
            let result = generators::send(thread, operands.below(1), operands.object(1));
            let has_yielded = (*thread).has_yielded;
            operands.set(0, operands.get(0));
            operands.get(1).close();
            (*thread).has_yielded = has_yielded;
            return result;
        }
        let item = next(thread, instruction, operands);
        (*thread).has_yielded = (!item.is_null()).into();
        if item.is_null() && (*thread).exception.is_null() { ffi::Py_None() } else { item }
    };

    awaitable = |_, instruction, operands| operands.close(1, _PyEval_GetAwaitable(operands.object(0), instruction.argument as i32));
    next_awaitable = |_, _, operands| _PyEval_GetANext(operands.below(1));
}
