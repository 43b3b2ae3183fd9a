//! Operators, formatting and pattern matching.

use super::{operations, truth};
use crate::bytecode::Instruction;
use crate::cpython::*;

/// Takes over the result of a comparison, which may be null, and gives its truth if the instruction wants that.
#[inline]
pub(crate) unsafe fn as_compared(instruction: &Instruction, result: Object) -> Object {
    const WANTS_BOOL: u32 = 16;
    if result.is_null()
        || instruction.argument & WANTS_BOOL == 0
        || class_of(result) == &raw mut ffi::PyBool_Type
    {
        return result;
    }
    let is_true = ffi::PyObject_IsTrue(result);
    release(result);
    truth(is_true)
}

operations! {
    /// NumPy reuses the memory of an operand that it finds to be a temporary on the frame's stack, so they go there.
    binary = |thread, instruction, operands| {
        let (frame, operator) = ((*thread).frame, _PyEval_BinaryOps.as_ptr().add(instruction.argument as usize));
        let base = (*frame).stack_pointer;
        let shown = [operands.get(0).normal(), operands.get(1).normal()];
        base.cast::<[Ref; 2]>().write(shown);
        (*frame).stack_pointer = base.add(2);
        let result = (*operator)(operands.object(0), operands.object(1));
        (*frame).stack_pointer = base;
        operands.close(2, result)
    };

    /// For operands that run no Python code. It needs no frame.
    binary_quietly = |_, instruction, operands| {
        let operator = _PyEval_BinaryOps.as_ptr().add(instruction.argument as usize);
        operands.close(2, (*operator)(operands.object(0), operands.object(1)))
    };

    /// Of two strings. It extends the first in place if it has the only reference to that.
    concatenate = |_, _, operands| {
        let mut string = operands.get(0).into_object();
        ffi::PyUnicode_Append(&raw mut string, operands.object(1));
        operands.get(1).close();
        string
    };

    compare = |_, instruction, operands| {
        let comparison = (instruction.argument >> 5) as i32;
        as_compared(instruction, operands.close(2, ffi::PyObject_RichCompare(operands.object(0), operands.object(1), comparison)))
    };

    is = |_, instruction, operands| {
        operands.close(2, boolean((operands.object(0) == operands.object(1)) != (instruction.argument != 0)))
    };

    to_bool = |_, _, operands| operands.close(1, truth(ffi::PyObject_IsTrue(operands.object(0))));
    not = |_, _, operands| boolean(operands.object(0) == ffi::Py_False());
    negate = |_, _, operands| operands.close(1, ffi::PyNumber_Negative(operands.object(0)));
    invert = |_, _, operands| operands.close(1, ffi::PyNumber_Invert(operands.object(0)));

    convert = |_, instruction, operands| {
        let conversion = _PyEval_ConversionFuncs.as_ptr().add(instruction.argument as usize);
        operands.close(1, (*conversion)(operands.object(0)))
    };

    format = |_, _, operands| operands.close(1, ffi::PyObject_Format(operands.object(0), NULL));

    format_with_specification = |_, _, operands| {
        operands.close(2, ffi::PyObject_Format(operands.object(0), operands.object(1)))
    };

    join = |_, instruction, operands| {
        _Py_BuildString_StackRefSteal(operands.normalize(instruction.argument as usize), instruction.argument as i32)
    };

    interpolation = |_, instruction, operands| {
        let (has_format, conversion) = (instruction.argument & 1 != 0, (instruction.argument >> 2) as i32);
        let format = if has_format { operands.object(2) } else { ffi::Py_GetConstantBorrowed(ffi::Py_CONSTANT_EMPTY_STR) };
        let result = _PyInterpolation_Build(operands.object(0), operands.object(1), conversion, format);
        operands.close(2 + usize::from(has_format), result)
    };

    template = |_, _, operands| operands.close(2, _PyTemplate_Build(operands.object(0), operands.object(1)));

    match_class = |thread, instruction, operands| {
        let [subject, class, names] = operands.objects();
        let attributes = _PyEval_MatchClass(thread, subject, class, instruction.argument as isize, names);
        let has_no_match = attributes.is_null() && (*thread).exception.is_null();
        operands.close(3, if has_no_match { ffi::Py_None() } else { attributes })
    };

    match_keys = |thread, _, operands| _PyEval_MatchKeys(thread, operands.below(2), operands.below(1));
    is_mapping = |_, _, operands| boolean(has_flag(class_of(operands.below(1)), IS_MAPPING));
    is_sequence = |_, _, operands| boolean(has_flag(class_of(operands.below(1)), IS_SEQUENCE));
}
