//! The interpreter's frames: starting, unwinding and leaving them as it does.

use std::ptr;

use crate::bytecode::Instruction;
use crate::cpython::op::*;
use crate::cpython::*;

#[inline]
pub(crate) unsafe fn code_of(frame: *mut Frame) -> *mut Code {
    (*frame).code.object().cast()
}

/// A local, a cell or, beyond those, an operand.
#[inline]
pub(crate) unsafe fn local(frame: *mut Frame, slot: usize) -> *mut Ref {
    (&raw mut (*frame).locals).cast::<Ref>().add(slot)
}

#[inline]
pub(crate) unsafe fn stack_base(frame: *mut Frame) -> *mut Ref {
    local(frame, (*code_of(frame)).locals as usize)
}

#[inline]
pub(crate) unsafe fn push(frame: *mut Frame, operand: Ref) {
    (*frame).stack_pointer.write(operand);
    (*frame).stack_pointer = (*frame).stack_pointer.add(1);
}

#[inline]
pub(crate) unsafe fn pop(frame: *mut Frame) -> Ref {
    (*frame).stack_pointer = (*frame).stack_pointer.sub(1);
    (*frame).stack_pointer.read()
}

/// Fills in all but the locals and the link, for a call that is about to start. The frame takes over both references.
pub(crate) unsafe fn initialize(frame: *mut Frame, function: Ref, code: Ref) {
    let Function { globals, builtins, .. } = *function.object().cast();
    ((*frame).function, (*frame).code) = (function, code);
    ((*frame).globals, (*frame).builtins, (*frame).namespace) = (globals, builtins, NULL);
    ((*frame).object, (*frame).instruction) = (NULL, code_unit(code_of(frame), 0));
    (*frame).stack_pointer = stack_base(frame);
    ((*frame).return_offset, (*frame).owner, (*frame).visited) = (0, 0, 0);
}

/// Makes the frame the thread's innermost.
#[inline]
pub(crate) unsafe fn link(thread: *mut ThreadState, frame: *mut Frame) {
    (*frame).previous = ptr::replace(&raw mut (*thread).frame, frame);
    (*thread).recursion_remaining -= 1;
}

#[inline]
pub(crate) unsafe fn unlink(thread: *mut ThreadState, frame: *mut Frame) {
    (*thread).frame = (*frame).previous;
    (*thread).recursion_remaining += 1;
}

/// Ends the innermost frame. The finalizers of its locals find its caller running.
#[inline]
pub(crate) unsafe fn leave(thread: *mut ThreadState, frame: *mut Frame) {
    unlink(thread, frame);
    _PyEval_FrameClearAndPop(thread, frame);
}

/// Has the stock interpreter finish the innermost frame, and gives its result.
#[inline]
pub(crate) unsafe fn interpret(thread: *mut ThreadState, frame: *mut Frame) -> Object {
    unlink(thread, frame);
    _PyEval_EvalFrameDefault(thread, frame, 0)
}

/// Runs one of the instructions that come before a function's `RESUME`. Says whether it succeeded.
pub(crate) unsafe fn prepare_cells(frame: *mut Frame, opcode: u8, argument: u32) -> bool {
    if opcode == MAKE_CELL {
        let slot = local(frame, argument as usize);
        let cell = ffi::PyCell_New((*slot).object());
        if !cell.is_null() {
            slot.replace(Ref::owning(cell)).close();
        }
        return !cell.is_null();
    }
    let closure = tuple_items((*(*frame).function.object().cast::<Function>()).closure);
    let slots = ((*code_of(frame)).locals - argument) as usize..;
    slots
        .zip(closure)
        .for_each(|(slot, &cell)| local(frame, slot).write(Ref::owning(retain(cell))));
    true
}

/// The frame that an exception has just reached straight from a Python function, and that exception.
static FROM_CALLEE: Global<(*mut Frame, Object)> = Global::new((ptr::null_mut(), NULL));

/// Passes on the result of a frame that the innermost one has called.
#[inline]
pub(crate) unsafe fn returned(thread: *mut ThreadState, result: Object) -> Object {
    if result.is_null() {
        *FROM_CALLEE.get() = ((*thread).frame, (*thread).exception);
    }
    result
}

/// Tools are told of an instruction's last cache. If the exception comes from a frame that the interpreter would have run
/// without calling itself, they are told of the code unit before the instruction.
unsafe fn place_of_raise(thread: *mut ThreadState, instruction: &Instruction) -> *mut CodeUnit {
    let source = std::mem::replace(FROM_CALLEE.get(), (ptr::null_mut(), NULL));
    let is_from_callee = source == ((*thread).frame, (*thread).exception);
    code_unit(
        code_of((*thread).frame),
        if is_from_callee { instruction.offset - 1 } else { instruction.end - 1 },
    )
}

/// Adds the frame to the traceback of the exception that has just been raised in it, or has reached it.
pub(crate) unsafe fn note_raise(thread: *mut ThreadState, frame: *mut Frame, at: *mut CodeUnit) {
    if (*thread).exception.is_null() {
        ffi::PyErr_SetString(
            ffi::PyExc_SystemError,
            c"error return without exception set".as_ptr(),
        );
    }
    let code = code_of(frame);
    if (*frame).instruction >= code_unit(code, (*code).first_traceable) {
        let object = if (*frame).object.is_null() {
            _PyFrame_MakeAndSetFrameObject(frame)
        } else {
            (*frame).object
        };
        if !object.is_null() {
            ffi::PyTraceBack_Here(object.cast());
        }
    }
    _PyEval_MonitorRaise(thread, frame, at);
}

/// Takes an instruction's exception as far as its handler: notes it, and closes the operands that the handler does not
/// keep. Gives the offset that the handler may want, and the place to tell tools of.
pub(crate) unsafe fn throw(
    thread: *mut ThreadState,
    instruction: &Instruction,
    stack: *mut Ref,
    height: usize,
) -> (Ref, *mut CodeUnit) {
    let (frame, place) = ((*thread).frame, place_of_raise(thread, instruction));
    let first = code_unit(code_of(frame), 0);
    match instruction.opcode {
        RERAISE if instruction.argument > 0 => {
            (*frame).instruction = first
                .add((*stack.add(height - instruction.argument as usize)).0 >> Ref::NUMBER_SHIFT);
        }
        RERAISE | RAISE_VARARGS => {}
        _ => note_raise(thread, frame, place),
    }
    let kept = instruction.handler.map_or(0, |handler| handler.height).min(height);
    close_all(stack.add(kept), height - kept);
    (Ref::number((*frame).instruction.offset_from_unsigned(first)), place)
}

/// Whether a tool listens for an event in the innermost frame.
pub(crate) unsafe fn is_heard(thread: *mut ThreadState, event: i32) -> bool {
    let monitoring = (*code_of((*thread).frame)).monitoring;
    (*(*thread).interpreter).monitors[event as usize] != 0
        || !monitoring.is_null() && (*monitoring).active[event as usize] != 0
}

pub(crate) unsafe fn is_raising_heard(thread: *mut ThreadState) -> bool {
    is_heard(thread, RAISE) || is_heard(thread, UNWIND)
}

/// Tells the tools of an exception, as when one was switched on by the call that raised it. Gives false if a tool has raised another.
pub(crate) unsafe fn monitor(thread: *mut ThreadState, event: i32, at: *mut CodeUnit) -> bool {
    if !is_heard(thread, event) {
        return true;
    }
    let exception = ffi::PyErr_GetRaisedException();
    let is_same = _Py_call_instrumentation_arg(thread, event, (*thread).frame, at, exception) == 0;
    if is_same {
        ffi::PyErr_SetRaisedException(exception)
    } else {
        release(exception)
    }
    is_same
}

/// Unwinds the innermost frame after an instruction has failed. Gives the position of the handler, whose operands are then
/// on the stack, or else leaves the frame.
pub(crate) unsafe fn unwind(thread: *mut ThreadState, instruction: &Instruction) -> Option<usize> {
    let frame = (*thread).frame;
    let (base, code) = (stack_base(frame), code_of(frame));
    let height = (*frame).stack_pointer.offset_from_unsigned(base);
    (*frame).stack_pointer =
        base.add(instruction.handler.map_or(0, |handler| handler.height).min(height));
    let (offset, place) = throw(thread, instruction, base, height);
    let Some(handler) = instruction.handler else {
        monitor(thread, UNWIND, place);
        leave(thread, frame);
        return None;
    };
    if handler.gets_offset {
        push(frame, offset);
    }
    monitor(thread, EXCEPTION_HANDLED, code_unit(code, handler.start));
    push(frame, Ref::owning(ffi::PyErr_GetRaisedException()));
    Some(handler.position)
}

fn chain<T>(first: *mut T, next: impl Fn(*mut T) -> *mut T) -> impl Iterator<Item = *mut T> {
    let some = |link: *mut T| (!link.is_null()).then_some(link);
    std::iter::successors(some(first), move |&link| some(next(link)))
}

/// Those of the main interpreter.
pub(crate) unsafe fn threads() -> impl Iterator<Item = *mut ThreadState> {
    chain(
        ffi::PyInterpreterState_ThreadHead(ffi::PyInterpreterState_Main()).cast::<ThreadState>(),
        |thread| (*thread).next,
    )
}

/// A thread's, innermost first. A greenlet that waits has none there.
pub(crate) unsafe fn of(thread: *mut ThreadState) -> impl Iterator<Item = *mut Frame> {
    chain((*thread).frame, |frame| (*frame).previous)
}
