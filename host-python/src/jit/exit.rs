//! Leaving compiled code: the frames are made real where they would have been, and are then finished from the innermost out.
//!
//! A state starts with two more slots than its frame has. The outermost frame exists already, and they are its address and
//! that of the *area* on the data stack in which inlined frames go. For an inlined frame they are its function and its
//! code. A dead local is one that compiled code has left in the frame.

use std::rc::Rc;

use ripcord_core::ir::{BoxRule, Reason};
use ripcord_core::runtime::{Datum, Embedder, Exit, Outcome, RemovedObject, SourceFrame};
use smallvec::SmallVec;

use super::{Context, Next, backend, compile, report, returns, run};
use crate::cpython::op::*;
use crate::cpython::*;
use crate::profile::Profile;
use crate::quiet::freeing;
use crate::{feedback, frames, translate};

/// Beside core's own, whose state is from before an instruction.
pub(crate) mod reasons {
    use ripcord_core::ir::Reason;

    /// A guess has failed, although something harmless has been done since the instruction began.
    pub(crate) const RETRY: Reason = Reason::Custom(0);
    /// The interpreter must go on for a reason that compiling again would not remove.
    pub(crate) const ASIDE: Reason = Reason::Custom(1);
    /// A loop that was compiled alone is over.
    pub(crate) const LOOP_ENDED: Reason = Reason::Custom(2);
    /// The instruction has its results, or has raised. Any operands above those are still to be dropped.
    pub(crate) const AFTER: Reason = Reason::Custom(3);
    /// The instruction's call has ended. The result is on top of what the call has on the stack.
    pub(crate) const RETURNED: Reason = Reason::Custom(4);
    /// The receiver of a `SEND` or a `FOR_ITER` has yielded, returned or raised. The result is on top of the operands.
    pub(crate) const RESUMED: Reason = Reason::Custom(5);
}

pub(super) type Stack = SmallVec<[Ref; 16]>;

struct Rebuilt {
    profile: Rc<Profile>,
    frame: *mut Frame,
    position: usize,
    operands: Stack,
}

impl Rebuilt {
    fn hidden_frames(&self) -> i32 {
        let operand = |place: usize| self.operands.get(place).copied();
        returns::is_constructing(&self.profile, self.position, operand).into()
    }
}

// SAFETY: the context is `repr(C)` and starts with its thread, and `allocate` makes objects of the declared kinds.
// Compiled code runs under the GIL, which is all that the functions here need.
unsafe impl Embedder for Context {
    fn exit(&mut self, exit: &Exit) -> Outcome {
        // SAFETY: see above. The context is not borrowed while Python code runs, which may raise its alarm.
        Outcome::value(unsafe { handle(self, exit) }.expose_provenance() as u64)
    }

    fn box_value(&mut self, rule: BoxRule, raw: Datum) -> Option<u64> {
        // SAFETY: see above.
        Some(unsafe { translate::box_value(rule, raw.bits) })
    }

    fn allocate(&mut self, object: RemovedObject<'_>) -> Option<u64> {
        // SAFETY: see above.
        Some(unsafe { translate::allocate(object.kind) }.expose_provenance() as u64)
    }

    fn retain(&mut self, counted: u64) {
        // SAFETY: see above.
        unsafe { Ref(counted as usize).duplicate() };
    }

    fn release(&mut self, counted: u64) {
        // SAFETY: see above.
        unsafe { freeing::release_quietly(Ref(counted as usize)) };
    }
}

unsafe fn handle(context: *mut Context, exit: &Exit) -> Object {
    let thread = (*context).thread;
    let is_alarmed =
        std::ptr::replace(&raw mut (*context).alarm, (*context).is_evacuated.into()) != 0;
    let mut chain = rebuild(thread, exit, is_alarmed);
    let mut current = chain.pop().expect("every site has a state");
    (*thread).recursion_remaining -= chain.iter().map(Rebuilt::hidden_frames).sum::<i32>();
    report::counters().deopts += u64::from(exit.reason != reasons::LOOP_ENDED);
    for rebuilt in
        chain.iter().chain([&current]).filter(|rebuilt| !(*rebuilt.frame).object.is_null())
    {
        rebuilt.profile.exposures.set(rebuilt.profile.exposures.get().saturating_add(1));
    }
    let outermost = chain.first().unwrap_or(&current).profile.clone();
    let cause = cause(thread, exit, &current, is_alarmed);
    if let Some(cause) = cause.filter(|_| !exit.forced && !(*context).is_evacuated) {
        learn(exit, &current, cause);
        charge(exit, &outermost);
    }
    let mut next = resume(thread, exit.reason, &mut current);
    let has_yielded = (*thread).has_yielded;
    freeing::release_deferred();
    (*thread).has_yielded = has_yielded;
    while let Some(mut caller) = chain.pop() {
        let result = run::finish(thread, &current.profile, next);
        (*thread).recursion_remaining += caller.hidden_frames();
        next = returns::complete(
            thread,
            &caller.profile,
            caller.position,
            &mut caller.operands,
            result,
        );
        current = caller;
    }
    if current.frame == (*context).entry_frame {
        (*context).rest = Some(next);
        return NULL;
    }
    run::finish(thread, &current.profile, next)
}

/// Links all the frames, outermost first.
unsafe fn rebuild(
    thread: *mut ThreadState,
    exit: &Exit,
    is_alarmed: bool,
) -> SmallVec<[Rebuilt; 4]> {
    let extra = |source: &SourceFrame<'_>, index: usize| {
        Ref(source.slots[index].bits().unwrap_or(0) as usize)
    };
    let outermost = exit.frames().next().expect("every site has a state");
    let (first, area) = (
        extra(&outermost, 0).object().cast::<Frame>(),
        extra(&outermost, 1).object().cast::<Frame>(),
    );
    if exit.frames().len() == 1 && !area.is_null() {
        _PyThreadState_PopFrame(thread, area);
    }
    let (mut vacant, mut superseded) = (area, Stack::new());
    let rebuild_one = |(depth, source): (usize, SourceFrame<'_>)| {
        let (profile, frame) =
            (super::numbered(source.function), if depth == 0 { first } else { vacant });
        if depth > 0 {
            // An alarm comes straight after a call, for which the frame was published here.
            let object = if is_alarmed { (*frame).object } else { NULL };
            frames::initialize(frame, extra(&source, 0).normal(), extra(&source, 1).normal());
            (*frame).object = object;
            frames::link(thread, frame);
            vacant = frame.byte_add(profile.frame_bytes);
        }
        let may_differ = is_alarmed && !(*frame).object.is_null();
        let (locals, operands) = source.slots[2..].split_at(profile.locals);
        for (index, bits) in
            locals.iter().enumerate().filter_map(|(index, slot)| Some((index, slot.bits()?)))
        {
            let (place, value) = (frames::local(frame, index), Ref(bits as usize));
            if may_differ && *place != Ref::borrowing(value.object()) {
                superseded.push(value);
            } else {
                place.write(value.normal());
            }
        }
        let position = source.position as usize;
        (*frame).instruction =
            code_unit(profile.code, profile.bytecode.instructions[position].offset);
        (*frame).stack_pointer = frames::stack_base(frame);
        let operands =
            operands.iter().map(|slot| Ref(slot.bits().unwrap_or(0) as usize).normal()).collect();
        Rebuilt { profile, frame, position, operands }
    };
    let chain = exit.frames().enumerate().map(rebuild_one).collect();
    // The frame object keeps what was overwritten through it.
    superseded.into_iter().for_each(|value| freeing::release_quietly(value));
    chain
}

/// Why the exit was taken, if compiling again could prevent that.
unsafe fn cause(
    thread: *mut ThreadState,
    exit: &Exit,
    innermost: &Rebuilt,
    is_alarmed: bool,
) -> Option<&'static str> {
    Some(match exit.reason {
        Reason::Guard if innermost.profile.runs(innermost.position) == 0 => {
            "this had not run before"
        }
        Reason::Guard | reasons::RETRY => {
            report::wrong_guess(innermost.profile.bytecode.instructions[innermost.position].opcode)
        }
        reasons::AFTER | reasons::RETURNED | reasons::RESUMED if !(*thread).exception.is_null() => {
            "it raised an exception"
        }
        reasons::AFTER | reasons::RETURNED | reasons::RESUMED if is_alarmed => {
            "its frame was inspected"
        }
        reasons::AFTER if exit.name == Some(translate::RESULT) => {
            "the iterator's items were not as before"
        }
        reasons::RETURNED if exit.name == Some(translate::REQUEST) => return None,
        reasons::AFTER => "it freed an object that has a finalizer or a weak reference",
        reasons::RETURNED => "the call gave a result that needs more work",
        _ => return None,
    })
}

unsafe fn learn(exit: &Exit, innermost: &Rebuilt, cause: &'static str) {
    let Rebuilt { profile, frame, position, operands } = innermost;
    let is_before = matches!(exit.reason, Reason::Guard | reasons::RETRY);
    if is_before {
        let base = (**frame).stack_pointer;
        operands.iter().for_each(|&operand| frames::push(*frame, operand));
        feedback::observe(profile, *position, *frame);
        (**frame).stack_pointer = base;
    }
    let (feedback, thread) = (
        &mut profile.feedback.borrow_mut()[*position],
        ffi::PyThreadState_Get().cast::<ThreadState>(),
    );
    (feedback.exits, feedback.cause) = (feedback.exits.saturating_add(1), cause);
    if !(*thread).exception.is_null() {
        feedback.raises = feedback.raises.saturating_add(1);
        profile.exposures.set(profile.exposures.get().saturating_add(1));
    } else if is_before {
        feedback.misses += u32::from(exit.name == Some(feedback.revision));
    } else if exit.name == Some(translate::DROP) {
        feedback.flags.finalizes = true;
    } else if exit.name == Some(translate::RESULT) {
        feedback.misses += 1;
    }
}

/// One exit does not cost a unit its code. Exits are put up with, and learnt from, until they have cost what a compile does.
unsafe fn charge(exit: &Exit, outermost: &Profile) {
    let tier = &backend::existing().expect("code has exited").tier;
    let Some(id) = tier.unit_of(exit.code) else { return };
    let Some(unit) = outermost.units.iter().find(|unit| unit.tier.get() == Some(id)) else {
        return;
    };
    unit.exits_left.set(unit.exits_left.get().saturating_sub(1));
    if unit.exits_left.get() == 0 {
        compile::discard(unit);
    }
}

/// Brings the innermost frame to the start of an instruction, or to its end.
unsafe fn resume(thread: *mut ThreadState, reason: Reason, innermost: &mut Rebuilt) -> Next {
    let Rebuilt { profile, frame, position, operands } = innermost;
    let (instruction, position) = (&profile.bytecode.instructions[*position], *position);
    if reason == reasons::RETURNED {
        let result = operands.pop().expect("the result is on top").into_word().object();
        return returns::complete(thread, profile, position, operands, result);
    } else if reason == reasons::RESUMED {
        operands.iter().for_each(|&operand| frames::push(*frame, operand));
        return returns::after_resuming(thread, instruction, position);
    }
    let (effect, before) = (instruction.effect(), profile.flow.height(position).unwrap_or(0));
    let kept = if reason == reasons::AFTER {
        operands.len().min(before - effect.pops + effect.pushes)
    } else {
        operands.len()
    };
    operands[..kept].iter().for_each(|&operand| frames::push(*frame, operand));
    close_all(operands[kept..].as_ptr(), operands.len() - kept);
    match reason {
        reasons::LOOP_ENDED => Next::after_loop(profile, position),
        reasons::AFTER if !(*thread).exception.is_null() => returns::raise(thread, instruction),
        reasons::AFTER if instruction.opcode == FOR_ITER && operands[kept - 1].is_null() => {
            frames::pop(*frame);
            Next::Record(instruction.target)
        }
        // It drops only what is not `None`.
        reasons::AFTER if instruction.opcode == POP_JUMP_IF_NOT_NONE => {
            Next::Record(instruction.target)
        }
        reasons::AFTER => Next::Record(position + 1),
        _ => Next::Record(position),
    }
}
