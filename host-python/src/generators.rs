//! Making, resuming and suspending generators and coroutines, as the interpreter does.
//!
//! A generator keeps its own frame, so all that can look into one works as ever. To us a resumption is a call of that frame, and
//! a `yield` is a return that leaves the frame whole. Each place where it can go on is a [unit](crate::profile::Unit).

use std::mem::offset_of;
use std::ptr::{self, null_mut};

use crate::bytecode::Instruction;
use crate::cpython::*;
use crate::jit::{self, Next};
use crate::profile::{Kind, Profile, Unit};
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

/// Moves the innermost frame into a new generator, which it gives. Without memory for one, it leaves the frame as it is.
pub(crate) unsafe fn create(thread: *mut ThreadState) -> Object {
    let frame = (*thread).frame;
    let generator = _Py_MakeCoro((*frame).function.object()).cast::<Generator>();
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
    let fits =
        |&generator: &*mut Generator| (*generator).state != CREATED || sent == ffi::Py_None();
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
