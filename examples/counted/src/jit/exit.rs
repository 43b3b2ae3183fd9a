//! Finishing in the interpreter what compiled code has left.

use ripcord_core::ir::{BoxRule, BrokenPromise, Reason};
use ripcord_core::runtime::{Action, Datum, Embedder, Exit, Outcome, RemovedObject, SourceFrame};

use super::answer;
use super::language::{DYING, TOO_DEEP};
use crate::interpret::{Flow, Frame};
use crate::machine::{Machine, Stop};
use crate::program::Op;
use crate::report::{Ending, Feature};
use crate::value::Value;

/// The frame owns its slots already.
impl From<SourceFrame<'_>> for Frame {
    fn from(frame: SourceFrame<'_>) -> Frame {
        Frame {
            function: frame.function as usize,
            position: frame.position as usize,
            slots: frame.slots.iter().map(|slot| Value(slot.bits().unwrap_or(0))).collect(),
            handlers: frame.handlers.into(),
        }
    }
}

// SAFETY: the machine is `repr(C)` and starts with its thread, and `allocate` makes room for every field.
unsafe impl Embedder for Machine<'_> {
    fn exit(&mut self, exit: &Exit) -> Outcome {
        self.tally(exit);
        let failure = match exit.reason {
            DYING => Err(self.die(Ending::OutOfMemory)),
            TOO_DEEP => Err(self.die(Ending::TooDeep)),
            Reason::CalleeFailed => Err(Stop),
            Reason::Raise | Reason::Reraise => {
                Err(self.raise(Value(exit.guilty().map_or(0, |datum| datum.bits))))
            }
            _ => Ok(()),
        };
        let mut frames: Vec<Frame> = exit.frames().map(Frame::from).collect();
        // A site without a state still has frames if it was inlined: those of its callers.
        let Some(innermost) = frames.pop() else { return self.abandon() };
        self.learn_from(exit, &innermost);
        let mut outcome = self.run(innermost, failure);
        while let Some(mut caller) = frames.pop() {
            let call = self.program.functions[caller.function].code[caller.position];
            let returned = outcome.map(|(Flow::Returned(result) | Flow::Yielded(result, _))| {
                self.complete(&mut caller, call, result);
                caller.position += 1;
            });
            outcome = self.run(caller, returned);
        }
        match outcome {
            Ok(Flow::Returned(result)) => Outcome::Return([result.0, answer::RETURNED]),
            Ok(Flow::Yielded(value, sleep)) => {
                self.parked = Some(sleep);
                Outcome::Return([value.0, answer::PARKED])
            }
            Err(Stop) if self.fatality.is_some() => self.abandon(),
            Err(Stop) => Outcome::Return([Value::NULL.0, answer::RETURNED]),
        }
    }

    fn box_value(&mut self, rule: BoxRule, raw: Datum) -> Option<u64> {
        if rule == self.jit.names.int {
            return Some(Value::int(raw.bits as i32).0);
        }
        self.features[Feature::RebuiltBox] += 1;
        Some(self.real(f64::from_bits(raw.bits)).ok()?.0)
    }

    fn allocate(&mut self, object: RemovedObject<'_>) -> Option<u64> {
        self.features[Feature::RebuiltObject] += 1;
        Some(self.allocate(self.jit.schema[object.kind].types, 0, object.fields.len() - 1).ok()?.0)
    }

    fn retain(&mut self, counted: u64) {
        self.retain(Value(counted));
    }

    fn release(&mut self, counted: u64) {
        self.release(Value(counted));
    }

    fn promise_broken(&mut self, broken: &BrokenPromise) {
        self.heap.violation(broken.to_string());
    }

    fn boxing_failed(&mut self, _: &Exit) -> Outcome {
        self.features[Feature::FailedInExit] += 1;
        self.abandon()
    }
}

impl Machine<'_> {
    /// The machine must have a fatality.
    fn abandon(&mut self) -> Outcome {
        let has_callers = self
            .thread
            .compiled_frames()
            .next()
            .is_some_and(|frame| frame.depth() == self.thread.depth());
        self.features[Feature::Abandonment] += u64::from(has_callers);
        Outcome::Abandon
    }

    /// Drops code that has guessed wrong, or that should handle an exception itself.
    fn learn_from(&mut self, exit: &Exit, innermost: &Frame) {
        let (profile, tier) = (&mut self.world.profiles[innermost.function], &mut self.jit.tier);
        tier.exited(exit);
        match exit.reason {
            _ if exit.forced => {}
            Reason::Guard => profile.note_miss(innermost.position),
            Reason::CalleeFailed | Reason::Raise | Reason::Reraise
                if self.settings.hot_handlers
                    && profile.feedback[innermost.position].fails_often()
                    && let Some(unit) = tier.unit_of(exit.code)
                    && tier.may_guess(unit) =>
            {
                tier.discard(unit)
            }
            _ => {}
        }
    }

    fn tally(&mut self, exit: &Exit) {
        let (reason, frames) = (exit.reason, || exit.frames());
        let is_exception = reason.throws() || reason == Reason::CalleeFailed;
        let unwinds = is_exception && exit.action == Action::Unwind;
        let function = |frame: &SourceFrame<'_>| &self.program.functions[frame.function as usize];
        let awaits_method = |frame: SourceFrame<'_>| {
            let code = function(&frame).code[frame.position as usize..].iter();
            matches!(
                code.clone()
                    .find(|operation| matches!(operation, Op::Method(_) | Op::CallMethod(_))),
                Some(Op::CallMethod(_))
            )
        };
        let reached = [
            (Feature::ForcedExit, exit.forced),
            (Feature::GuardExit, reason == Reason::Guard && !exit.forced),
            (Feature::InvalidatedExit, reason == Reason::Invalidated && !exit.forced),
            (Feature::UnsetExit, matches!(reason, Reason::UnboundLocal | Reason::UnboundCapture)),
            (Feature::RaiseExit, reason.throws()),
            (Feature::FailureExit, reason == Reason::CalleeFailed),
            (Feature::HandlerExit, is_exception && exit.action == Action::Resume),
            (Feature::UnwindingExit, unwinds),
            (Feature::InvalidUnwinding, unwinds && !self.jit.tier.runtime.is_valid(exit.code)),
            (Feature::InlinedExit, frames().len() > 1),
            (Feature::InlinedFailure, is_exception && frames().len() > 1),
            (Feature::MethodExit, frames().any(awaits_method)),
            (Feature::GeneratorExit, frames().any(|frame| function(&frame).is_generator)),
            (Feature::FailedInCode, reason == DYING),
        ];
        reached
            .into_iter()
            .for_each(|(feature, is_reached)| self.features[feature] += u64::from(is_reached));
    }
}
