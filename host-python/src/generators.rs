//! Making, resuming and suspending generators and coroutines, as the interpreter does.
//!
//! A generator keeps its own frame, so all that can look into one works as ever. To us a resumption is a call of that frame, and
//! a `yield` is a return that leaves the frame whole. Each place where it can go on is a [unit](crate::profile::Unit).

use std::mem::offset_of;
use std::ptr::{self, null_mut};

use ripcord_core::runtime::Rest;

use crate::bytecode::Instruction;
use crate::cpython::op::*;
use crate::cpython::*;
use crate::jit::{self, Next};
use crate::profile::{Kind, Profile, Unit};
use crate::quiet::iterators::{self, Start};
use crate::quiet::{Counted, allocation, unless_raised};
use crate::{executors, frames};

pub(crate) const FRAME_OFFSET: usize = offset_of!(Generator, frame);

#[inline]
pub(crate) unsafe fn frame_of(generator: *mut Generator) -> *mut Frame {
    generator.byte_add(FRAME_OFFSET).cast()
}

#[inline]
pub(crate) unsafe fn of_frame(frame: *mut Frame) -> *mut Generator {
    frame.byte_sub(FRAME_OFFSET).cast()
}

/// The object, if it is a generator or a coroutine that waits to be resumed.
#[inline]
pub(crate) unsafe fn waiting(object: Object) -> Option<*mut Generator> {
    Some(object.cast::<Generator>())
        .filter(|&generator| is_resumable(object) && (*generator).state <= DELEGATING)
}

#[inline]
pub(crate) unsafe fn is_resumable(object: Object) -> bool {
    class_of(object) == &raw mut ffi::PyGen_Type || class_of(object) == &raw mut ffi::PyCoro_Type
}

/// Whether closing it only clears its frame, as it does for a generator that waits outside any `try` and that no tool watches.
#[inline]
pub(crate) unsafe fn closes_quietly(generator: *mut Generator) -> bool {
    let (frame, state) = (frame_of(generator), (*generator).state);
    let is_outside_handlers = || {
        let (code, place) = (frames::code_of(frame), (*frame).instruction);
        let offset = place.offset_from_unsigned(code_unit(code, 0)) as i32;
        let next = CodeUnit::from(_Py_GetBaseCodeUnit(code, offset));
        let monitors = &(*jit::interpreter()).monitors;
        next.opcode == RESUME
            && u32::from(next.argument) & OUTSIDE_HANDLERS != 0
            && (*code).monitoring.is_null()
            && monitors.iter().all(|&tools| tools == 0)
    };
    state == FINISHED
        || state == SUSPENDED
            && ffi::PyGen_CheckExact(generator.cast()) != 0
            && (*frame).object.is_null()
            && (*frame).namespace.is_null()
            && is_outside_handlers()
}

/// Moves the innermost frame into a new generator, which it gives. Without memory for one, it leaves the frame as it is.
pub(crate) unsafe fn create(thread: *mut ThreadState) -> Object {
    let frame = (*thread).frame;
    let generator = allocation::generator_for(thread, (*frame).function.object());
    if generator.is_null() {
        return NULL;
    }
    let (own, keep) = (frame_of(generator), |reference: Ref| reference.into_word().normal());
    let slots = (*frame).stack_pointer.offset_from_unsigned(frames::local(frame, 0));
    (0..slots).for_each(|slot| frames::local(own, slot).write(keep(*frames::local(frame, slot))));
    ((*own).code, (*own).function) = (keep((*frame).code), keep((*frame).function));
    ((*own).globals, (*own).builtins) = ((*frame).globals, (*frame).builtins);
    ((*own).namespace, (*own).object) = ((*frame).namespace, (*frame).object);
    ((*own).instruction, (*own).stack_pointer) =
        ((*frame).instruction.add(1), frames::local(own, slots));
    ((*own).previous, (*own).owner, (*own).visited) = (null_mut(), OWNED_BY_GENERATOR, 0);
    (*generator).state = CREATED;
    frames::unlink(thread, frame);
    _PyThreadState_PopFrame(thread, frame);
    generator.cast()
}

/// Whether a call of the code only makes a generator or a coroutine. That of a generator expression also starts its loop.
pub(crate) unsafe fn starts_quietly(profile: &Profile) -> bool {
    let (instructions, feedback) = (&profile.bytecode.instructions, profile.feedback.borrow());
    let start = instructions
        .iter()
        .take_while(|instruction| matches!(instruction.opcode, COPY_FREE_VARS | MAKE_CELL))
        .count();
    let rest: Vec<_> = instructions[start..]
        .iter()
        .take(4)
        .map(|instruction| (instruction.opcode, instruction.argument))
        .collect();
    (*profile.code).flags & (ffi::CO_GENERATOR | ffi::CO_COROUTINE) != 0
        && profile
            .units
            .get(1)
            .is_some_and(|unit| unit.kind == Kind::Resumption && unit.send.is_null())
        && match rest[..] {
            [(RETURN_GENERATOR, _), ..] => true,
            [(RESUME, _), (LOAD_FAST, 0), (GET_ITER, 0), (RETURN_GENERATOR, _)] => {
                let mut seen = feedback[start + 2]
                    .classes
                    .list()
                    .iter()
                    .filter_map(|class| class.get())
                    .peekable();
                profile.lent_parameters == 1
                    && seen.peek().is_some()
                    && seen.all(|class| Start::of(class).is_some())
            }
            _ => false,
        }
}

/// Calls a function that [starts quietly](starts_quietly), with a value for each parameter. Gives null if that takes more after all.
pub(crate) unsafe extern "C" fn call_function(
    thread: *mut ThreadState,
    profile: &Profile,
    function: Counted,
    parameters: Rest<'_, Counted>,
) -> Counted {
    // The first unit after the function's is where the generator starts.
    let start = &profile.units[1];
    let prologue = &profile.bytecode.instructions[..start.start - 1];
    let iterable = prologue.last().filter(|last| last.opcode == GET_ITER).and(parameters.get(0));
    let operands = match iterable.map(|iterable| (iterable, Start::of(class_of(iterable.0)))) {
        None => [Ref::NULL; 2],
        Some((iterable, Some(Start::Indexed))) => [Ref::owning(retain(iterable.0)), Ref::number(0)],
        Some((iterable, Some(Start::Itself))) => [Ref::owning(retain(iterable.0)), Ref::NULL],
        Some((iterable, Some(Start::Made)))
            if let Counted(iterator) = iterators::make_iterator(iterable)
                && !iterator.is_null() =>
        {
            [Ref::owning(iterator), Ref::NULL]
        }
        Some(_) => return Counted(NULL),
    };
    // Where a coroutine was made is found from the frames.
    let generator = if (*thread).origin_depth == 0 {
        allocation::generator_for(thread, function.0)
    } else {
        null_mut()
    };
    if unless_raised(generator.cast()).is_null() {
        operands[0].close();
        return Counted(NULL);
    }
    let frame = frame_of(generator);
    frames::initialize(
        frame,
        Ref::owning(retain(function.0)),
        Ref::owning(retain(profile.code.cast())),
    );
    for slot in 0..profile.locals {
        frames::local(frame, slot)
            .write(parameters.get(slot).map_or(Ref::NULL, |value| Ref::owning(retain(value.0))));
    }
    for instruction in prologue {
        let slot = frames::local(frame, instruction.argument as usize);
        match instruction.opcode {
            MAKE_CELL => {
                slot.write(Ref::owning(allocation::make_cell(Counted((*slot).object())).0))
            }
            COPY_FREE_VARS => {
                _ = frames::prepare_cells(frame, COPY_FREE_VARS, instruction.argument)
            }
            GET_ITER => {
                frames::push(frame, operands[0]);
                frames::push(frame, operands[1]);
            }
            _ => {}
        }
    }
    ((*frame).instruction, (*frame).previous) = (start.place, null_mut());
    ((*frame).owner, (*generator).state) = (OWNED_BY_GENERATOR, CREATED);
    Counted(generator.cast())
}

/// Takes over what a generator has returned to a `FOR_ITER`. A tool that the generator has started hears of that as a
/// `StopIteration`, and may raise. Says whether all is well.
pub(crate) unsafe fn end_loop(
    thread: *mut ThreadState,
    instruction: &Instruction,
    result: Object,
) -> bool {
    let end =
        code_unit(frames::code_of((*thread).frame), instruction.target_offset().unwrap_or(1) - 1);
    if instruction.opcode == FOR_ITER && frames::is_heard(thread, STOP_ITERATION) {
        ffi::PyErr_SetObject(ffi::PyExc_StopIteration, result);
        if frames::monitor(thread, STOP_ITERATION, end) {
            ffi::PyErr_Clear();
        }
    }
    release(result);
    (*thread).exception.is_null()
}

/// Makes a generator's frame the innermost.
#[inline]
unsafe fn start(thread: *mut ThreadState, generator: *mut Generator) {
    (*generator).state = RUNNING;
    (*generator).outer_handled =
        ptr::replace(&raw mut (*thread).handled, &raw mut (*generator).handled);
    frames::link(thread, frame_of(generator));
}

/// Suspends the innermost frame at a `YIELD_VALUE` with this argument.
#[inline]
pub(crate) unsafe fn suspend(thread: *mut ThreadState, at: *mut CodeUnit, argument: u32) {
    let (frame, generator) = ((*thread).frame, of_frame((*thread).frame));
    (*thread).handled = ptr::replace(&raw mut (*generator).outer_handled, null_mut());
    frames::unlink(thread, frame);
    ((*frame).instruction, (*frame).previous) = (at.add(1), null_mut());
    ((*generator).state, (*thread).has_yielded) = (SUSPENDED + argument as i8, 1);
}

/// The latest units that were looked for, by the address of their first instruction. The way from a code object to its profile is
/// a chain of loads that takes as long as a short generator's step.
static RECENT: Global<[(*mut CodeUnit, *const Profile, *const Unit); 256]> =
    Global::new([(null_mut(), ptr::null(), ptr::null()); 256]);

/// To be called when a profile loses its executors, or goes.
pub(crate) unsafe fn forget(profile: &Profile) {
    for unit in profile.units.iter().filter(|unit| unit.kind == Kind::Resumption) {
        recent(unit.place).0 = null_mut();
    }
}

#[inline(always)]
unsafe fn recent<'a>(place: *mut CodeUnit) -> &'a mut (*mut CodeUnit, *const Profile, *const Unit) {
    &mut RECENT.get()[usize::from((place.addr() / size_of::<CodeUnit>()) as u8)]
}

/// The unit at which a waiting generator goes on. Until its code is warm there is none, and this counts a run.
#[inline(always)]
pub(crate) unsafe fn next_unit<'a>(generator: *mut Generator) -> Option<(&'a Profile, &'a Unit)> {
    #[inline(never)]
    unsafe fn search<'a>(frame: *mut Frame) -> Option<(&'a Profile, &'a Unit)> {
        let (code, place) = ((frames::code_of(frame)), (*frame).instruction);
        executors::count_resumption(code, place);
        let profile = executors::profile_of(code)?;
        let unit = profile.resumption_at(place)?;
        *recent(place) = (place, profile, unit);
        Some((profile, unit))
    }
    let frame = frame_of(generator);
    let &mut (place, profile, unit) = recent((*frame).instruction);
    if place == (*frame).instruction { Some((&*profile, &*unit)) } else { search(frame) }
}

/// Resumes a waiting generator. Gives what it yields, or what it returns if it has then [finished](FINISHED), or null.
///
/// A chain of `yield from` or `await` is followed in a loop. Its frames are linked, but none runs unless its delegate ends.
pub(crate) unsafe fn resume(
    thread: *mut ThreadState,
    outermost: *mut Generator,
    sent: Object,
) -> Object {
    let (mut generator, mut approved, alarms) = (outermost, null_mut(), jit::alarms());
    while (*generator).state == DELEGATING && (*thread).recursion_remaining > jit::RECURSION_MARGIN
    {
        let (frame, code) = (frame_of(generator), frames::code_of(frame_of(generator)));
        let Some(delegate) = waiting((*(*frame).stack_pointer.sub(2)).object()) else { break };
        let may_run = |(profile, _)| jit::may_run(thread, profile);
        if code != approved && !next_unit(generator).is_some_and(may_run) {
            break;
        }
        start(thread, generator);
        (*frame).instruction = (*frame).instruction.sub(SEND_TO_RESUME);
        (generator, approved) = (delegate, code);
    }
    let mut result = step(thread, generator, sent);
    while generator != outermost {
        let has_yielded = !result.is_null() && (*generator).state != FINISHED;
        generator = of_frame((*thread).frame);
        if has_yielded && alarms == jit::alarms() {
            suspend(thread, (*(*thread).frame).instruction.add(SEND_TO_RESUME - 1), 1);
        } else if let Some((profile, unit)) =
            after_delegate(thread).filter(|_| !has_yielded && !result.is_null())
        {
            frames::push((*thread).frame, Ref::owning(result));
            (*(*thread).frame).instruction = unit.place;
            result = jit::run_linked_frame(thread, Some((profile, unit)));
        } else {
            result = go_on_after_send(thread, result, has_yielded);
        }
    }
    result
}

/// A `SEND`, its cache and a `YIELD_VALUE` lie before the place where a delegating generator waits.
const SEND_TO_RESUME: usize = 3;

#[inline]
unsafe fn step(thread: *mut ThreadState, generator: *mut Generator, sent: Object) -> Object {
    let frame = frame_of(generator);
    let unit = next_unit(generator).filter(|(_, unit)| !unit.loses.get());
    frames::push(frame, Ref::owning(retain(sent)));
    start(thread, generator);
    jit::run_linked_frame(thread, unit)
}

/// The unit that the innermost frame's `SEND` jumps to, if we may run it.
#[inline]
unsafe fn after_delegate<'a>(thread: *mut ThreadState) -> Option<(&'a Profile, &'a Unit)> {
    let (frame, send) = ((*thread).frame, (*(*thread).frame).instruction);
    let profile = executors::profile_of(frames::code_of(frame))
        .filter(|profile| jit::may_run(thread, profile))?;
    Some((profile, profile.units.iter().find(|unit| unit.send == send)?))
}

/// Runs the innermost frame, whose delegate has raised, or has started a tool.
#[cold]
unsafe fn go_on_after_send(thread: *mut ThreadState, result: Object, has_yielded: bool) -> Object {
    let frame = (*thread).frame;
    let profile = jit::known_profile(frames::code_of(frame));
    let position = profile.position_at((*frame).instruction);
    let send: &Instruction = &profile.bytecode.instructions[position];
    if result.is_null() {
        frames::returned(thread, result);
        return jit::finish(thread, &profile, jit::raise(thread, send));
    }
    frames::push(frame, Ref::owning(result));
    jit::finish(
        thread,
        &profile,
        Next::Record(if has_yielded { position + 1 } else { send.target }),
    )
}

/// Sends a value to anything, for a `SEND` or a `FOR_ITER`. The thread then [says](ThreadState::has_yielded) whether that has yielded.
pub(crate) unsafe fn send(thread: *mut ThreadState, receiver: Object, sent: Object) -> Object {
    let is_hooked = (*(*thread).interpreter).eval_frame != 0;
    let fits = |&generator: &*mut Generator| {
        !is_hooked && ((*generator).state != CREATED || sent == ffi::Py_None())
    };
    let (result, has_yielded) = match waiting(receiver).filter(fits) {
        Some(generator) => {
            let result = frames::returned(thread, resume(thread, generator, sent));
            (result, (*generator).state != FINISHED)
        }
        None => {
            let SendResult { object, kind } = _PyIter_Send(receiver, sent);
            jit::notice_changes(thread);
            (if kind < 0 { NULL } else { object }, kind > 0)
        }
    };
    (*thread).has_yielded = has_yielded.into();
    result
}
