//! Finishing an instruction whose call was made, or inlined, by compiled code.

use std::ffi::CStr;

use super::exit::Stack;
use super::{Next, names};
use crate::bytecode::Instruction;
use crate::cpython::op::*;
use crate::cpython::*;
use crate::profile::Profile;
use crate::quiet::allocation;
use crate::{frames, generators, operations};

pub(crate) unsafe fn raise(thread: *mut ThreadState, instruction: &Instruction) -> Next {
    frames::unwind(thread, instruction).map_or(Next::Left(NULL), Next::Record)
}

/// What is left of an instruction once its call has returned. During the call, the stack has its mark above the instruction's
/// operands. Without a mark, the result is the instruction's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sequel {
    /// Nothing, and the interpreter would have run the callee without calling itself.
    Inlined,
    /// To answer requests, as after any call of C.
    Foreign,
    /// To drop the result.
    Unwanted,
    /// That of `__init__`. The operands are the class and the instance.
    Instance,
    /// The same where the interpreter calls the class through C. The instance is above the instruction's operands.
    ForeignInstance,
    /// These are those of the special methods.
    New,
    Operator,
    Comparison,
    Containment,
    Boolean,
    Length,
    Iterator,
}

impl Sequel {
    const ALL: [Self; 12] = [
        Self::Inlined,
        Self::Foreign,
        Self::Unwanted,
        Self::Instance,
        Self::ForeignInstance,
        Self::New,
        Self::Operator,
        Self::Comparison,
        Self::Containment,
        Self::Boolean,
        Self::Length,
        Self::Iterator,
    ];

    pub(crate) fn mark(self) -> Ref {
        Ref::number(self as usize)
    }

    /// Takes over the callee's result, and gives the instruction's or null.
    unsafe fn carry_out(
        self,
        instruction: &Instruction,
        operands: &[Ref],
        result: Object,
    ) -> Object {
        let has_declined = result == ffi::Py_NotImplemented();
        let operand = |index: usize| operands[index].object();
        match self {
            Self::Inlined | Self::Foreign => result,
            Self::Unwanted => instead_of(result, ffi::Py_None()),
            Self::Instance | Self::ForeignInstance => {
                constructed(operand(operands.len() - 1), result)
            }
            Self::New => initialize(instruction, operands, result),
            Self::Operator if has_declined => reflect(instruction.argument, operand(0), operand(1)),
            Self::Operator => result,
            Self::Comparison if has_declined => {
                swap(instruction.argument as usize >> 5, operand(0), operand(1))
            }
            Self::Comparison => result,
            Self::Containment => {
                let truth = ffi::PyObject_IsTrue(result);
                instead_of(
                    result,
                    if truth < 0 { NULL } else { boolean(truth != instruction.argument as i32) },
                )
            }
            Self::Boolean if class_of(result) == &raw mut ffi::PyBool_Type => result,
            Self::Boolean => {
                refuse(c"%T.__bool__() must return a bool, not %T", operand(0), result)
            }
            Self::Length => match length(result) {
                ..0 => NULL,
                length if instruction.opcode == TO_BOOL => boolean(length > 0),
                length => ffi::PyLong_FromSsize_t(length),
            },
            Self::Iterator if ffi::PyIter_Check(result) != 0 => result,
            Self::Iterator => {
                refuse(c"%T.__iter__() must return an iterator, not %T", operand(0), result)
            }
        }
    }
}

/// Whether a frame is in a call that is marked [`Sequel::Instance`]. The interpreter puts a hidden frame under that `__init__`,
/// which counts toward the recursion limit. `operand` gives what is at a place on the frame's stack.
pub(crate) fn is_constructing(
    profile: &Profile,
    position: usize,
    operand: impl FnOnce(usize) -> Option<Ref>,
) -> bool {
    let instruction = &profile.bytecode.instructions[position];
    instruction.opcode == CALL && {
        let first = profile.flow.height(position).unwrap_or(0) - instruction.effect().pops;
        operand(first + 2) == Some(Sequel::Instance.mark())
    }
}

/// The result is null if the call has raised. The frame's stack is empty, and `stack` has what belongs there.
pub(super) unsafe fn complete(
    thread: *mut ThreadState,
    profile: &Profile,
    position: usize,
    stack: &mut Stack,
    mut result: Object,
) -> Next {
    let (frame, instruction) = ((*thread).frame, &profile.bytecode.instructions[position]);
    let effect = instruction.effect();
    let (below, own) = stack.split_at(profile.flow.height(position).unwrap_or(0) - effect.pops);
    below.iter().for_each(|&operand| frames::push(frame, operand));
    let (operands, of_callee) =
        own.split_at(own.iter().position(|operand| operand.is_number()).unwrap_or(0));
    let sequel = Sequel::ALL
        .into_iter()
        .find(|sequel| of_callee.first() == Some(&sequel.mark()))
        .unwrap_or(Sequel::Inlined);
    close_all(of_callee.as_ptr(), of_callee.len());
    let has_raised = result.is_null();
    if !has_raised {
        result = sequel.carry_out(instruction, operands, result);
    }
    close_all(operands.as_ptr(), operands.len());
    match sequel {
        Sequel::Inlined | Sequel::Instance if has_raised => _ = frames::returned(thread, result),
        Sequel::Foreign | Sequel::ForeignInstance => {
            result = operations::after_foreign_call(thread, result)
        }
        Sequel::Comparison => result = operations::as_compared(instruction, result),
        _ => {}
    }
    if result.is_null() {
        return raise(thread, instruction);
    }
    [Ref::owning(result), Ref::NULL][..effect.pushes]
        .iter()
        .for_each(|&pushed| frames::push(frame, pushed));
    Next::Record(position + 1)
}

unsafe fn refuse(format: &CStr, receiver: Object, result: Object) -> Object {
    instead_of(result, ffi::PyErr_Format(ffi::PyExc_TypeError, format.as_ptr(), receiver, result))
}

/// After `__len__`. It is negative if that has given no length.
unsafe fn length(result: Object) -> isize {
    let int = instead_of(result, ffi::PyNumber_Index(result));
    if int.is_null() {
        return -1;
    }
    let length = if ffi::PyNumber_AsSsize_t(int, NULL) < 0 {
        ffi::PyErr_SetString(ffi::PyExc_ValueError, c"__len__() should return >= 0".as_ptr());
        -1
    } else {
        ffi::PyNumber_AsSsize_t(int, ffi::PyExc_OverflowError)
    };
    release(int);
    length
}

/// After `__new__`. The operands are the class, null, the arguments, and perhaps their names.
unsafe fn initialize(instruction: &Instruction, operands: &[Ref], made: Object) -> Object {
    let objects: Vec<_> = operands.iter().map(|operand| operand.object()).collect();
    let init = (*class_of(made))
        .tp_init
        .filter(|_| ffi::PyType_IsSubtype(class_of(made), objects[0].cast()) != 0);
    let Some(init) = init else { return made };
    let (arguments, names) = objects[2..].split_at(instruction.argument as usize);
    let (positional, named) = arguments
        .split_at(arguments.len() - names.first().map_or(0, |&names| tuple_items(names).len()));
    let tuple = allocation::tuple_of(positional.iter().copied());
    let dict = names
        .first()
        .filter(|_| !tuple.is_null())
        .map(|&names| _PyStack_AsDict(named.as_ptr(), names));
    let has_failed =
        tuple.is_null() || dict == Some(NULL) || init(made, tuple, dict.unwrap_or(NULL)) < 0;
    let result = if has_failed { instead_of(made, NULL) } else { made };
    [tuple, dict.unwrap_or(NULL)].into_iter().for_each(|object| release_unless_null(object));
    result
}

/// After the left operand's comparison has declined.
unsafe fn swap(comparison: usize, left: Object, right: Object) -> Object {
    let result = (*class_of(right))
        .tp_richcompare
        .map(|compare| compare(right, left, _Py_SwappedOp[comparison]));
    match (result, comparison as i32) {
        (Some(result), _) if result != ffi::Py_NotImplemented() => result,
        (_, ffi::Py_EQ) => boolean(left == right),
        (_, ffi::Py_NE) => boolean(left != right),
        _ => {
            let format = c"'%s' not supported between instances of '%.100s' and '%.100s'";
            let [left, right] = [left, right].map(|operand| (*class_of(operand)).tp_name);
            ffi::PyErr_Format(
                ffi::PyExc_TypeError,
                format.as_ptr(),
                names().comparisons[comparison].symbol.as_ptr(),
                left,
                right,
            )
        }
    }
}

/// After `__init__`.
pub(crate) unsafe fn constructed(instance: Object, result: Object) -> Object {
    if result == ffi::Py_None() {
        return retain(instance);
    }
    let format = c"__init__() should return None, not '%.200s'";
    ffi::PyErr_Format(ffi::PyExc_TypeError, format.as_ptr(), (*class_of(result)).tp_name);
    release(result);
    NULL
}

/// After the left operand's method has declined. Neither operand is a sequence.
unsafe fn reflect(argument: u32, left: Object, right: Object) -> Object {
    let operator = names().operator(argument);
    if class_of(left) != class_of(right) {
        let result = _PyObject_MaybeCallSpecialOneArg(right, operator.reflected, left);
        if result != ffi::Py_NotImplemented()
            && (!result.is_null() || !ffi::PyErr_Occurred().is_null())
        {
            return result;
        }
    }
    let (format, suffix) = (
        c"unsupported operand type(s) for %s%s: '%.100s' and '%.100s'",
        if argument >= NB_INPLACE_ADD { c"=" } else { c"" },
    );
    let [left, right] = [left, right].map(|operand| (*class_of(operand)).tp_name);
    ffi::PyErr_Format(
        ffi::PyExc_TypeError,
        format.as_ptr(),
        operator.symbol.as_ptr(),
        suffix.as_ptr(),
        left,
        right,
    )
}

/// The stack has the receiver, its index, and the result or null.
pub(super) unsafe fn after_resuming(
    thread: *mut ThreadState,
    instruction: &Instruction,
    position: usize,
) -> Next {
    let frame = (*thread).frame;
    let [receiver, _, result] = (*frame).stack_pointer.cast::<[Ref; 3]>().sub(1).read();
    let has_yielded = match generators::is_resumable(receiver.object()) {
        true => (*receiver.object().cast::<Generator>()).state != FINISHED,
        false => (*thread).has_yielded != 0,
    };
    if result.is_null() {
        if generators::is_resumable(receiver.object()) && !has_yielded {
            frames::returned(thread, NULL);
        }
        return raise(thread, instruction);
    } else if instruction.opcode == FOR_ITER
        && !has_yielded
        && !generators::end_loop(thread, instruction, frames::pop(frame).into_object())
    {
        return raise(thread, instruction);
    }
    Next::Record(if has_yielded { position + 1 } else { instruction.target })
}
