//! What happens when compiled code exits: its frames are rebuilt, and the interpreter takes over.
//!
//! Lox cannot catch an error, so compiled functions do not check each other's results. The first exit
//! that meets one reads the rest of the trace off the native stack, and abandons those frames.

use alloc::vec::Vec;

use ripcord_core::ir::{BoxRule, Reason, TypeSet};
use ripcord_core::runtime::{self, Datum, Embedder, Exit, RemovedObject, SourceFrame};

use super::Context;
use super::schema::type_of;
use super::translate::{CLOSURE_SLOT, DEPTH_SLOT, HIDDEN_SLOTS};
use super::unit::{LEFT_LOOP, TOO_DEEP, UnitId};
use crate::heap::Shape;
use crate::value::Value;
use crate::vm::{Frame, Outcome, Unwind};

// SAFETY: the VM is `repr(C)` and starts with its `Jit`, which is too and starts with the thread.
unsafe impl Embedder for Context<'_> {
    fn exit(&mut self, exit: &Exit) -> runtime::Outcome {
        match self.resume(exit) {
            Ok(result) => runtime::Outcome::value(result.0),
            Err(Unwind) => self.abandon(),
        }
    }

    fn box_value(&mut self, rule: BoxRule, raw: Datum) -> Option<u64> {
        Some(self.boxed(Some(rule), raw.bits).0)
    }

    fn allocate(&mut self, object: RemovedObject<'_>) -> Option<u64> {
        // Ripcord stores the real shape with the other fields.
        Some(Value::from(self.allocate(Shape::OVERFLOW, object.fields.len()).ok()?).0)
    }

    fn boxing_failed(&mut self, _: &Exit) -> runtime::Outcome {
        self.abandon()
    }

    fn type_of(&self, guilty: Datum) -> TypeSet {
        type_of(self.boxed(guilty.unboxed, guilty.bits))
    }
}

impl Context<'_> {
    /// The value that `bits` stand for, once boxed by `rule` if there is one.
    pub(super) fn boxed(&self, rule: Option<BoxRule>, bits: u64) -> Value {
        match rule {
            None => Value(bits),
            Some(rule) if rule == self.tier.declared.number => f64::from_bits(bits).into(),
            Some(_) => (bits != 0).into(),
        }
    }

    fn resume(&mut self, exit: &Exit) -> Outcome<Value> {
        if exit.reason == Reason::CalleeFailed {
            exit.frames().rev().for_each(|frame| self.trace_compiled(frame));
            return Err(Unwind);
        }
        let outermost = exit.frames().next().expect("only a failure exits without a state");
        let (unit, floor) = (UnitId(outermost.function), self.frames.len());
        self.learn_from(exit, unit);
        let is_loop = self.tier.units[unit].is_loop();
        if let Err(Unwind) = self.rebuild(exit) {
            self.frames.truncate(floor);
            return Err(Unwind);
        }
        // The interpreter that entered a loop goes on with whatever frames it then finds.
        if is_loop { Ok(Value::NIL) } else { self.interpret(floor).map(|()| self.pop()) }
    }

    /// Makes sure that the unit's code does not exit here for ever, whichever inlined function guessed wrong.
    fn learn_from(&mut self, exit: &Exit, unit: UnitId) {
        if exit.reason.is_speculative() {
            self.stats.deopts += 1;
            self.trace_deopt(exit);
        }
        let Some(innermost) = exit.frames().next_back().filter(|_| !exit.forced) else { return };
        if exit.reason == Reason::Interrupted {
            // The exit has taken the request. The interpreter's own next poll acts on it.
            self.interrupter.interrupt();
        }
        if [LEFT_LOOP, Reason::LeftOut].contains(&exit.reason) {
            self.note_arrival(innermost.position);
        }
        // More calls may come at this depth, and the interpreter is quicker to reach through the entry.
        if exit.reason == TOO_DEEP && self.tier.tiering.code(unit.into()) == Some(exit.code) {
            self.stats.too_deep += 1;
            self.tier.tiering.divert(unit.into());
        }
        if self.tier.tiering.exited(exit).is_some() {
            let guesser = &mut self.tier.units[UnitId(innermost.function)];
            guesser.paths_missed += u32::from(exit.reason == Reason::LeftOut);
            guesser.mixed_slots.extend(exit.name);
        }
    }

    /// Gives the interpreter the exit's frames. All but the innermost go on after their call.
    fn rebuild(&mut self, exit: &Exit) -> Outcome<()> {
        for (callees, source) in (0..exit.frames().len()).rev().zip(exit.frames()) {
            let position = source.position + u32::from(callees > 0);
            let unit = &self.tier.units[UnitId(source.function)];
            if unit.is_loop() {
                let base = self.frame().base;
                self.write_slots(base, source);
                self.frame().position = position;
                continue;
            }
            let (function, base) = (unit.function, self.stack.len());
            self.write_slots(base, source);
            let closure = source.slots[CLOSURE_SLOT].bits().map_or(Value::NIL, Value);
            let depth = source.slots[DEPTH_SLOT].bits();
            let depth = depth.map_or_else(|| self.frame().depth + 1, |depth| depth as u32);
            self.push_frame(function, Frame { closure, position, base, depth })?;
        }
        Ok(())
    }

    /// Makes the stack from `base` up hold the frame's slots. A dead one keeps what it had, or is nil.
    fn write_slots(&mut self, base: usize, frame: SourceFrame<'_>) {
        let slots = &frame.slots[HIDDEN_SLOTS..];
        self.stack.resize(base + slots.len(), Value::NIL);
        for (target, slot) in self.stack[base..].iter_mut().zip(slots) {
            *target = slot.bits().map_or(*target, Value);
        }
    }

    /// Gives up the compiled frames between this exit and the entry from Rust, and adds them to the trace.
    fn abandon(&mut self) -> runtime::Outcome {
        let thread = &self.tier.thread;
        let callers = thread.compiled_frames().take_while(|frame| frame.depth() == thread.depth());
        let callers: Vec<_> = callers.map(|frame| frame.source_frames()).collect();
        for frame in callers.iter().flat_map(|frames| frames.iter().rev()) {
            self.trace_compiled(frame);
        }
        runtime::Outcome::Abandon
    }

    fn trace_compiled(&mut self, frame: SourceFrame<'_>) {
        match self.tier.units[UnitId(frame.function)].is_loop() {
            // The interpreter still has this frame, and adds its line as if it had failed there.
            true => self.frame().position = frame.position + 1,
            false => self.add_to_trace(frame.position),
        }
    }
}
