//! Chooses who runs a frame: the stock interpreter, the recorder or compiled code.

use std::sync::atomic::Ordering;

use super::{compile, context, jit, returns, settings, shortage};
use crate::cpython::*;
use crate::profile::{Profile, Scope, Unit};
use crate::{executors, feedback, frames, watchers};

/// Nearer than this to the recursion limit, only the interpreter makes calls. Inlined frames are not counted until they are published,
/// and each [may count twice](returns::is_constructing).
pub(crate) const RECURSION_MARGIN: i32 = 2 * crate::translate::DEEPEST_INLINING as i32 + 5;
/// The interpreter does not recurse in C, and we do. So we use only the start of the C stack, and leave the rest to the program.
const STACK_PARTS: usize = 8;
const MOST_STACK: usize = 1 << 20;

/// How the thread's innermost frame goes on.
#[derive(Clone, Copy)]
pub(crate) enum Next {
    /// In the code that is in this cell, which starts at this position.
    Enter(u64, usize),
    Record(usize),
    Interpret(usize),
    /// It has ended with this result, or with null for an exception.
    Left(Object),
}

impl Next {
    /// What follows a loop is recorded until it is known.
    pub(super) unsafe fn after_loop(profile: &Profile, position: usize) -> Self {
        if profile.runs(position) >= settings().recorded_runs() {
            Self::Interpret(position)
        } else {
            Self::Record(position)
        }
    }
}

pub(crate) enum Plan {
    Enter(u64),
    Record,
    Interpret,
}

pub(crate) enum Ending {
    /// The stock interpreter is to go on at the frame's instruction.
    Stopped,
    Left(Object),
}

/// The allocator of objects that we know. Another may trace, or fail where ours cannot.
static ALLOCATOR: Global<usize> = Global::new(0);

pub(super) unsafe fn accept_allocator() {
    if _PyRuntime.reference_tracer == 0 {
        *ALLOCATOR.get() = _PyRuntime.allocate_object;
    }
}

/// Now and then, sees whether the shortage is over, or the tracer that was there from the start has gone.
#[cold]
unsafe fn try_to_return() {
    static ATTEMPTS: Global<u8> = Global::new(0);
    *ATTEMPTS.get() = ATTEMPTS.get().wrapping_add(1);
    if *ATTEMPTS.get() == 0 && shortage::reserve() {
        accept_allocator();
    }
}

/// Whether some tool is at work that does not instrument code: a hook on frames or on memory, or a sampling profiler. Or else memory is short.
#[inline]
unsafe fn is_observed(thread: *mut ThreadState) -> bool {
    let hooks = (*(*thread).interpreter).eval_frame
        | _PyRuntime.reference_tracer
        | (_PyRuntime.allocate_object ^ *ALLOCATOR.get());
    hooks | (*thread).last_profiled_frame | _PyRuntime.finalizing != 0 || !shortage::has_reserve()
}

/// To follow each call of C, which is how such a tool is switched on.
#[inline]
pub(crate) unsafe fn notice_changes(thread: *mut ThreadState) {
    if is_observed(thread) {
        context::alarm_all();
    } else if jit().settings.stress_period > 0 {
        disturb(thread);
    }
}

/// Stress cannot force the exits that follow calls, so this does.
#[cold]
unsafe fn disturb(thread: *mut ThreadState) {
    static CALLS: Global<u32> = Global::new(0);
    *CALLS.get() = (*CALLS.get() + 1) % settings().stress_period;
    if *CALLS.get() == 0 {
        context::alarm_innermost(thread);
    }
}

/// Whether anything but the stock interpreter may run the code now.
#[inline]
pub(crate) unsafe fn may_run(thread: *mut ThreadState, profile: &Profile) -> bool {
    let instrumentation = (*thread).eval_breaker.load(Ordering::Relaxed) & !REQUESTS;
    profile.is_armed.get()
        && instrumentation == (*profile.code).instrumentation
        && !is_observed(thread)
}

#[inline]
unsafe fn stack_limit(thread: *mut ThreadState) -> usize {
    let ThreadState { stack_top: top, stack_limit: end, .. } = *thread;
    (top - (top.saturating_sub(end) / STACK_PARTS).min(MOST_STACK)).max(end + 2 * context::RESERVE)
}

#[inline]
unsafe fn has_room(thread: *mut ThreadState) -> bool {
    let here = 0u8;
    (stack_limit(thread) + 4096..(*thread).stack_top).contains(&(&raw const here).addr())
        && (*thread).recursion_remaining > RECURSION_MARGIN
}

/// Counts a run of a unit in the thread's innermost frame, and says who is to make it.
#[inline(always)]
pub(crate) unsafe fn plan(thread: *mut ThreadState, profile: &Profile, unit: &Unit) -> Plan {
    if unit.to_skip.get() > 0 {
        unit.to_skip.set(unit.to_skip.get() - 1);
        return Plan::Interpret;
    } else if !may_run(thread, profile) || !has_room(thread) {
        if *ALLOCATOR.get() == 0 || !shortage::has_reserve() {
            try_to_return();
        }
        return Plan::Interpret;
    }
    let scope = Scope::of((*thread).frame);
    if scope != profile.scope.get() && !profile.has_many_scopes() {
        watchers::globals::bind(&super::numbered(profile.number), scope);
    }
    if unit.cell.get() != 0 {
        Plan::Enter(unit.cell.get())
    } else if unit.is_refused.get() {
        Plan::Interpret
    } else if unit.to_record.get() > 0 {
        unit.to_record.set(unit.to_record.get() - 1);
        unit.to_skip.set(settings().pause_before(unit.to_record.get()) * super::patience());
        Plan::Record
    } else {
        compile::count(profile, unit).map_or(Plan::Interpret, Plan::Enter)
    }
}

/// Runs the innermost frame from the start of a unit, unless the stock interpreter should.
#[inline(always)]
pub(crate) unsafe fn run_frame(
    thread: *mut ThreadState,
    frame: *mut Frame,
    profile: *const Profile,
    unit: *const Unit,
) -> Option<Ending> {
    let start = (*unit).start;
    let next = match plan(thread, &*profile, &*unit) {
        Plan::Interpret => return None,
        Plan::Record => Next::Record(start),
        Plan::Enter(cell) => match context::enter(thread, cell, stack_limit(thread)) {
            Ok(result) => return Some(Ending::Left(result)),
            Err(Next::Enter(..)) => decline(&*profile, start),
            Err(next) => next,
        },
    };
    Some(drive(thread, frame, (*profile).number, next))
}

/// A unit turns out to have lost its code. Recording it again also gets past its executor.
fn decline(profile: &Profile, start: usize) -> Next {
    profile.unit_at(start).cell.set(0);
    Next::Record(start)
}

#[inline(never)]
unsafe fn drive(
    thread: *mut ThreadState,
    frame: *mut Frame,
    number: u32,
    mut next: Next,
) -> Ending {
    // The frame's end may be that of its code.
    let profile = super::numbered(number);
    loop {
        next = match next {
            Next::Left(result) => return Ending::Left(result),
            Next::Record(position) => feedback::record(thread, &profile, position),
            Next::Enter(cell, start) => match context::enter(thread, cell, stack_limit(thread)) {
                Ok(result) => Next::Left(result),
                Err(Next::Enter(..)) => decline(&profile, start),
                Err(next) => next,
            },
            Next::Interpret(position) if stop_at(thread, frame, &profile, position) => {
                return Ending::Stopped;
            }
            Next::Interpret(position) => {
                returns::raise(thread, &profile.bytecode.instructions[position])
            }
        };
    }
}

/// Readies a frame for the stock interpreter. Says whether all is well, which it is not if a tracer has raised.
///
/// The interpreter starts at the frame's instruction, and also takes that for the one that ran last. So it would not tell a
/// tracer that has just been set of a new line, nor a tool which branch has ended a loop.
unsafe fn stop_at(
    thread: *mut ThreadState,
    frame: *mut Frame,
    profile: &Profile,
    position: usize,
) -> bool {
    let next = code_unit(profile.code, profile.bytecode.instructions[position].start);
    let previous = std::ptr::replace(&raw mut (*frame).instruction, next);
    if (*next).opcode == op::INSTRUMENTED_POP_ITER && (*thread).is_tracing == 0 {
        let after =
            _Py_call_instrumentation_jump(next, thread, BRANCH_RIGHT, frame, previous, next.add(1));
        if !after.is_null() {
            (0..2).for_each(|_| frames::pop(frame).close());
        }
        return !after.is_null() && stop_at(thread, frame, profile, position + 1);
    }
    (*next).opcode != op::INSTRUMENTED_LINE
        || (*thread).is_tracing != 0
        || _Py_call_instrumentation_line(thread, frame, next, previous) >= 0
}

/// Runs the innermost frame to its end.
#[inline(always)]
pub(crate) unsafe fn finish(thread: *mut ThreadState, profile: &Profile, next: Next) -> Object {
    let frame = (*thread).frame;
    match next {
        Next::Left(result) => result,
        _ => conclude(thread, frame, drive(thread, frame, profile.number, next)),
    }
}

#[inline(always)]
unsafe fn conclude(thread: *mut ThreadState, frame: *mut Frame, ending: Ending) -> Object {
    let Ending::Left(result) = ending else {
        let result = frames::interpret(thread, frame);
        notice_changes(thread);
        return result;
    };
    result
}

/// Runs a frame that has been pushed and given its arguments, but not linked.
#[inline]
pub(crate) unsafe fn run_new_frame(thread: *mut ThreadState, frame: *mut Frame) -> Object {
    frames::link(thread, frame);
    let profile = executors::profile_of(frames::code_of(frame))
        .filter(|profile| !profile.units[0].loses.get());
    frames::returned(
        thread,
        run_linked_frame(thread, profile.map(|profile| (profile, &profile.units[0]))),
    )
}

/// Runs the innermost frame until it ends or yields. Without the unit that it is at the start of, the interpreter does.
#[inline(always)]
pub(crate) unsafe fn run_linked_frame(
    thread: *mut ThreadState,
    unit: Option<(&Profile, &Unit)>,
) -> Object {
    let frame = (*thread).frame;
    // An executor that is in place would count the run a second time.
    let ending = match unit {
        Some((profile, unit))
            if unit.cell.get() != 0
                || unit.to_record.get() > 0
                || !executors::is_posted_at(unit) =>
        {
            run_frame(thread, frame, profile, unit)
        }
        _ => None,
    };
    conclude(thread, frame, ending.unwrap_or(Ending::Stopped))
}
