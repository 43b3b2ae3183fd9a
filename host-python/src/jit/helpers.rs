//! What compiled code calls to start and end its frames.

use ripcord_core::runtime::Rest;
use smallvec::SmallVec;

use super::{Context, Next, backend, run_new_frame};
use crate::bytecode::Instruction;
use crate::cpython::*;
use crate::feedback::kinds;
use crate::profile::{Profile, Scope};
use crate::quiet::{Counted, freeing};
use crate::{executors, frames, generators};

/// The largest frame that a compiled caller can push. Each unit that calls makes sure of room for one.
pub(crate) const LARGEST_CALLEE_WORDS: u32 = 96;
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
    let arguments = parameters_of(code);
    for (index, slot) in
        (0..(*code).locals as usize).map(|index| (index, frames::local(frame, index)))
    {
        slot.write(if index < arguments { (*slot).normal() } else { Ref::NULL });
    }
    (*thread).data_top = frame.cast::<Ref>().add((*code).frame_words as usize);
    executors::profile_of(code).inspect(|profile| profile.units[0].cell.set(0));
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

/// Starts a [`FRESH`] frame for whichever function a site calls, and gives the code to call with it. Gives zero if the call takes more.
///
/// The caller goes on holding all of its operands, which are the callable and the arguments. So a parameter that the callee
/// assigns must be a number or a string, or outlast the call anyway. `lasting` has a bit for each operand that does.
pub(crate) unsafe extern "C" fn prepare_call(
    thread: *mut ThreadState,
    lasting: u64,
    operands: Rest<'_, Counted>,
) -> u64 {
    let (mut function, mut receiver) = (operands.get(0).unwrap_unchecked().0, None);
    if class_of(function) == &raw mut PyMethod_Type
        && (*function.cast::<Method>()).weak_references.is_null()
    {
        (function, receiver) =
            ((*function.cast::<Method>()).function, Some((*function.cast::<Method>()).receiver));
    }
    let Some(profile) = callable_directly(function) else { return 0 };
    let (frame, count) =
        ((*thread).data_top.cast::<Frame>(), operands.len() - usize::from(receiver.is_none()));
    let defaults =
        Some((*function.cast::<Function>()).defaults).filter(|defaults| !defaults.is_null());
    let defaults = defaults.map_or(&[][..], |defaults| tuple_items(defaults));
    let wanted = profile
        .parameters
        .checked_sub(count)
        .and_then(|missing| defaults.len().checked_sub(missing));
    // The function may get other defaults during the call.
    let Some(defaults) = wanted
        .map(|first| &defaults[first..])
        .filter(|used| used.iter().all(|&default| is_immortal(default)))
    else {
        return 0;
    };
    let argument = |slot: usize| match receiver {
        Some(receiver) if slot == 0 => (receiver, lasting & 1 != 0),
        _ => {
            let index = slot + usize::from(receiver.is_none());
            (operands.get(index).unwrap_unchecked().0, lasting >> index & 1 != 0)
        }
    };
    let given = profile.lent_parameters.min(count)..count;
    let can_be_shared = |(object, is_lasting)| {
        is_lasting || kinds::LEAF.contains(kinds::of_class(class_of(object)))
    };
    if !given.clone().map(argument).all(can_be_shared) {
        return 0;
    }
    (0..given.start)
        .for_each(|slot| frames::local(frame, slot).write(Ref::borrowing(argument(slot).0)));
    given.for_each(|slot| frames::local(frame, slot).write(Ref::owning(retain(argument(slot).0))));
    (count..)
        .zip(defaults)
        .for_each(|(slot, &default)| frames::local(frame, slot).write(Ref::borrowing(default)));
    (*frame).function = Ref::borrowing(function);
    std::ptr::with_exposed_provenance::<u64>(profile.units[0].cell.get() as usize).read()
}

/// The profile of a function that has code, and only positional parameters.
#[inline(always)]
unsafe fn callable_directly<'a>(function: Object) -> Option<&'a Profile> {
    let is_function = class_of(function) == &raw mut ffi::PyFunction_Type;
    let &Function { code, version, globals, builtins, .. } =
        &*is_function.then_some(function)?.cast();
    let profile = executors::profile_of(code)?;
    let fits = version == (*code).version
        && profile.units[0].cell.get() != 0
        && profile.parameters == (*code).parameters as usize
        && (*code).flags & ffi::CO_OPTIMIZED != 0
        && (*code).frame_words <= LARGEST_CALLEE_WORDS
        && (profile.scope.get() == Scope { globals, builtins, is_module: false }
            || profile.has_many_scopes());
    fits.then_some(profile)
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
    tag_slots(frame, (*frames::code_of(frame)).locals as usize);
}

/// Gives the tags that CPython expects to a frame's first slots, in which compiled code has stored references.
#[inline]
pub(crate) unsafe extern "C" fn tag_slots(frame: *mut Frame, count: usize) {
    (0..count)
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
    // A generator expression's function goes with its frame, and last of all.
    let goes_last = (*frame).owner == OWNED_BY_GENERATOR
        && (*frame).object.is_null()
        && (*generators::of_frame(frame)).handled.is_null();
    let function = goes_last.then(|| std::ptr::replace(&raw mut (*frame).function, Ref::NULL));
    frames::leave(thread, frame);
    function.into_iter().for_each(|function| freeing::recycle(function));
    result
}

/// Readies the innermost frame to go on after a loop. Compiled code has given it all its locals and operands.
pub(crate) unsafe extern "C" fn hand_back(
    context: *mut Context,
    area: *mut Frame,
    profile: &Profile,
    position: usize,
) {
    let (thread, frame) = ((*context).thread, (*context).entry_frame);
    repossess(thread, frame, area);
    (0..profile.flow.height(position).unwrap_or(0))
        .for_each(|_| frames::push(frame, (*(*frame).stack_pointer).normal()));
    (*context).rest = Some(Next::after_loop(profile, position));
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

/// The value of an `int` that is known to fit.
pub(crate) unsafe extern "C" fn wide_value(int: Counted) -> i64 {
    ffi::PyLong_AsLong(int.0)
}
