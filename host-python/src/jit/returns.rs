//! Finishing an instruction whose call of a Python function was made, or inlined, by compiled code.
//!
//! Its operands are still there, but for the arguments that the callee took over.

use super::exit::Stack;
use super::{Next, names};
use crate::bytecode::Instruction;
use crate::cpython::op::*;
use crate::cpython::*;
use crate::profile::Profile;
use crate::{frames, generators};

pub(crate) unsafe fn raise(thread: *mut ThreadState, instruction: &Instruction) -> Next {
    frames::unwind(thread, instruction).map_or(Next::Left(NULL), Next::Record)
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
    let (below, operands) = stack.split_at(stack.len() - effect.pops);
    below.iter().for_each(|&operand| frames::push(frame, operand));
    match instruction.opcode {
        BINARY_OP if result.is_null() && instruction.argument != NB_SUBSCR => {}
        STORE_SUBSCR if result.is_null() => {}
        _ if result.is_null() => _ = frames::returned(thread, result),
        CALL | CALL_KW if is_class(operands[0].object()) => {
            result = constructed(operands[1].object(), result)
        }
        BINARY_OP if instruction.argument != NB_SUBSCR && result == ffi::Py_NotImplemented() => {
            result = reflect(instruction.argument, operands[0].object(), operands[1].object());
        }
        STORE_SUBSCR => release(std::mem::replace(&mut result, ffi::Py_None())),
        _ => {}
    }
    close_all(operands.as_ptr(), operands.len());
    if result.is_null() {
        return raise(thread, instruction);
    }
    [Ref::owning(result), Ref::NULL][..effect.pushes]
        .iter()
        .for_each(|&pushed| frames::push(frame, pushed));
    Next::Record(position + 1)
}

/// After `__init__`.
unsafe fn constructed(instance: Object, result: Object) -> Object {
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
    } else if instruction.opcode == FOR_ITER && !has_yielded {
        frames::pop(frame).close();
    }
    Next::Record(if has_yielded { position + 1 } else { instruction.target })
}
