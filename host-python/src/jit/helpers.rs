//! What compiled code calls to start and end its frames, and to make numbers.

use ripcord_core::ir::Type;
use ripcord_core::runtime::{Rest, Scalar};
use smallvec::SmallVec;

use super::shortage::without_failing;
use super::{Context, Next, backend, interpreter, run_new_frame};
use crate::bytecode::Instruction;
use crate::cpython::*;
use crate::profile::Scope;
use crate::{frames, generators};

/// A value of compiled code's whose references are counted: an object, zero, or a tagged number.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Counted(pub(crate) Object);

// SAFETY: it is a transparent word.
unsafe impl Scalar for Counted {
    const TYPE: Type = Type::Counted;
}

/// Set in the address of a frame that compiled code has only given its function and its arguments.
pub(crate) const FRESH: usize = 1;
/// Set in the address of the frame of a generator to which compiled code sends `None`.
pub(crate) const RESUMED: usize = 2;

/// Stands in for a unit that has no code.
pub(crate) unsafe extern "C" fn fallback(context: *mut Context, address: *mut Frame) -> Counted {
    if address.addr() & RESUMED != 0 {
        let generator = generators::of_frame(address.byte_sub(RESUMED));
        return Counted(generators::send((*context).thread, generator.cast(), ffi::Py_None()));
    } else if address.addr() & FRESH == 0 {
        (*context).rest = Some(Next::Enter(0, 0));
        return Counted(NULL);
    }
    let (thread, frame) = ((*context).thread, address.byte_sub(FRESH));
    let code = (*(*frame).function.object().cast::<Function>()).code;
    frames::initialize(frame, (*frame).function, Ref::owning(retain(code.cast())));
    let arguments = ((*code).parameters + (*code).keyword_only) as usize;
    for (index, slot) in
        (0..(*code).locals as usize).map(|index| (index, frames::local(frame, index)))
    {
        slot.write(if index < arguments { (*slot).normal() } else { Ref::NULL });
    }
    (*thread).data_top = frame.cast::<Ref>().add((*code).frame_words as usize);
    crate::executors::profile_of(code).inspect(|profile| profile.units[0].cell.set(0));
    Counted(run_new_frame(thread, frame))
}

/// The code to call with a generator's [`RESUMED`] frame.
pub(crate) unsafe extern "C" fn resumption(generator: Counted) -> u64 {
    // A tool that watches all code would have stopped the caller, and one that watches this code has taken its cells.
    let frame = generators::frame_of(generator.0.cast());
    let mut cell = 0;
    if (*generator.0.cast::<Generator>()).state <= SUSPENDED
        && let Some((profile, unit)) = generators::next_unit(generator.0.cast())
        && (Scope::of(frame) == profile.scope.get() || profile.has_many_scopes())
    {
        cell = unit.cell.get();
    }
    if cell == 0 {
        cell = backend::existing().unwrap_unchecked().idle_cell;
    }
    std::ptr::with_exposed_provenance::<u64>(cell as usize).read()
}

/// Ends a generator function's call. Compiled code has given the frame all its locals and operands.
pub(crate) unsafe extern "C" fn make_generator(
    thread: *mut ThreadState,
    instruction: *const Instruction,
    area: *mut Frame,
) -> Counted {
    if !area.is_null() {
        pop_area(thread, area);
    }
    let generator = generators::create(thread);
    if generator.is_null() {
        frames::unwind(thread, &instruction.read());
    }
    Counted(generator)
}

pub(crate) unsafe extern "C" fn pop_area(thread: *mut ThreadState, area: *mut Frame) {
    _PyThreadState_PopFrame(thread, area);
}

/// Stands in for a call that was offered for inlining and refused. It has a value for each parameter, and owns those from `lent` on.
pub(crate) unsafe extern "C" fn call_function(
    thread: *mut ThreadState,
    lent: usize,
    function: Counted,
    arguments: Rest<'_, Counted>,
) -> Counted {
    let code = (*function.0.cast::<Function>()).code;
    let frame = _PyThreadState_PushFrame(thread, (*code).frame_words as usize);
    let reference = |(index, argument): (usize, Counted)| {
        if index < lent { Ref::borrowing(argument.0) } else { Ref::owning(argument.0) }
    };
    let arguments: SmallVec<[Ref; 8]> = arguments.iter().enumerate().map(reference).collect();
    if frame.is_null() {
        close_all(arguments.as_ptr(), arguments.len());
        return Counted(ffi::PyErr_NoMemory());
    }
    frames::initialize(frame, Ref::borrowing(function.0), Ref::owning(retain(code.cast())));
    (0..(*code).locals as usize).for_each(|index| {
        frames::local(frame, index).write(arguments.get(index).copied().unwrap_or(Ref::NULL))
    });
    Counted(run_new_frame(thread, frame))
}

/// Moves a reference out of a frame, whose slot is garbage from then on.
pub(crate) unsafe extern "C" fn take(slot: *mut Ref) -> Counted {
    Counted(std::ptr::with_exposed_provenance_mut((*slot).into_word().0))
}

/// Starts a new chunk of the data stack. Gives null if there is no memory for one.
pub(crate) unsafe extern "C" fn push_area(thread: *mut ThreadState, bytes: usize) -> *mut Frame {
    _PyThreadState_PushFrame(thread, bytes / size_of::<Ref>())
}

/// Readies a frame to which compiled code has given all its locals.
#[inline]
unsafe fn repossess(thread: *mut ThreadState, frame: *mut Frame, area: *mut Frame) {
    if !area.is_null() {
        _PyThreadState_PopFrame(thread, area);
    }
    (0..(*frames::code_of(frame)).locals as usize)
        .map(|index| frames::local(frame, index))
        .for_each(|slot| slot.write((*slot).normal()));
}

/// The result passes through, so that it has a reference of its own before the frame gives up what it was borrowed from.
pub(crate) unsafe extern "C" fn leave(
    thread: *mut ThreadState,
    frame: *mut Frame,
    area: *mut Frame,
    result: Counted,
) -> Counted {
    repossess(thread, frame, area);
    frames::leave(thread, frame);
    result
}

/// Leaves a frame that has no handler for an instruction's exception.
pub(crate) unsafe extern "C" fn unwind(
    thread: *mut ThreadState,
    instruction: *const Instruction,
    area: *mut Frame,
    stack: *const Ref,
    height: usize,
) {
    let (frame, instruction) = ((*thread).frame, *instruction);
    repossess(thread, frame, area);
    (0..height).for_each(|index| frames::push(frame, (*stack.add(index)).normal()));
    frames::unwind(thread, &instruction);
}

/// Gives the exception for an instruction's handler, and leaves the offset that it may want above the operands that it keeps.
pub(crate) unsafe extern "C" fn catch(
    thread: *mut ThreadState,
    instruction: &Instruction,
    stack: *mut Ref,
    height: usize,
) -> Counted {
    let (offset, _) = frames::throw(thread, instruction, stack, height);
    stack.add(instruction.handler.map_or(0, |handler| handler.height)).write(offset);
    Counted(ffi::PyErr_GetRaisedException())
}

/// Gives up the last reference to an object.
pub(crate) unsafe extern "C" fn finalize(object: Object) {
    release(object);
}

pub(crate) unsafe extern "C" fn make_float(value: f64) -> Counted {
    Counted(without_failing(|| ffi::PyFloat_FromDouble(value)))
}

/// For one that is not cached.
pub(crate) unsafe extern "C" fn make_int(value: i64) -> Counted {
    let list = &raw mut (*interpreter()).free_ints;
    let (int, magnitude) = ((*list).first, value.unsigned_abs());
    if int.is_null() || magnitude >> DIGIT_BITS != 0 {
        return Counted(without_failing(|| ffi::PyLong_FromLong(value)));
    }
    ((*list).first, (*list).length) = (int.cast::<Object>().read(), (*list).length - 1);
    int.cast::<usize>().write(1);
    let sign = if value < 0 { 2 } else { 0 };
    ((*int.cast::<Int>()).tag, (*int.cast::<Int>()).digit) =
        (1 << LENGTH_SHIFT | sign, magnitude as u32);
    Counted(int)
}

/// The value of an `int` that is known to fit.
pub(crate) unsafe extern "C" fn wide_value(int: Counted) -> i64 {
    ffi::PyLong_AsLong(int.0)
}

/// Its fields are still to be stored.
pub(crate) unsafe extern "C" fn make_range_iterator() -> Counted {
    Counted(without_failing(|| ffi::PyObject_New(&raw mut ffi::PyRangeIter_Type)))
}

/// For numbers and strings, which are still to be stored. The collector does not track such a tuple.
pub(crate) unsafe extern "C" fn make_tuple(length: isize) -> Counted {
    let tuple = without_failing(|| ffi::PyTuple_New(length));
    ffi::PyObject_GC_UnTrack(tuple.cast());
    Counted(tuple)
}

/// It takes over the content, which may be null.
pub(crate) unsafe extern "C" fn make_cell(content: Counted) -> Counted {
    let cell = without_failing(|| ffi::PyCell_New(NULL));
    (*cell.cast::<Cell>()).content = content.0;
    Counted(cell)
}
