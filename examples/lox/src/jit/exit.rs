//! What happens when compiled code exits: the frame is rebuilt, and the interpreter takes over.
//!
//! Lox cannot catch an error, so compiled functions do not check each other's results. The first exit
//! that meets one reads the rest of the trace off the native stack, and abandons those frames.

use alloc::vec::Vec;

use ripcord_core::ir::{BoxRule, Reason};
use ripcord_core::runtime::{self, Datum, Embedder, Exit, SourceFrame};

use super::Context;
use super::translate::{CLOSURE_SLOT, DEPTH_SLOT, HIDDEN_SLOTS};
use super::unit::UnitId;
use crate::value::Value;
use crate::vm::{Frame, Outcome, Unwind};

// SAFETY: the VM is `repr(C)` and starts with its `Jit`, which is too and starts with the thread.
unsafe impl Embedder for Context<'_> {
    fn exit(&mut self, exit: &Exit) -> runtime::Outcome {
        match self.resume(exit) {
            Ok(result) => runtime::Outcome::value(result.0),
            Err(Unwind) => {
                self.trace_compiled_callers();
                runtime::Outcome::Abandon
            }
        }
    }

    fn box_value(&mut self, rule: BoxRule, raw: Datum) -> Option<u64> {
        Some(self.boxed(Some(rule), raw.bits).0)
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
        let frame = exit.frames().next().ok_or(Unwind)?;
        if exit.reason == Reason::CalleeFailed {
            self.trace_compiled(frame);
            return Err(Unwind);
        }
        let unit = UnitId(frame.function);
        if exit.reason.is_speculative() {
            self.stats.deopts += 1;
            self.trace_deopt(exit);
        }
        // An older activation may exit after its unit was compiled again, which says nothing new.
        let is_current = self.tier.units[unit].compiled == Some(exit.code);
        if exit.reason == Reason::Guard && !exit.forced && is_current {
            self.tier.units[unit].mixed_slots.extend(exit.name);
            self.tier.discard(unit);
        }
        if self.tier.units[unit].is_loop() {
            let base = self.frame().base;
            self.write_slots(base, frame);
            self.frame().position = frame.position;
            return Ok(Value::NIL);
        }
        self.finish_call(unit, frame)
    }

    fn finish_call(&mut self, unit: UnitId, source: SourceFrame<'_>) -> Outcome<Value> {
        let (floor, base) = (self.frames.len(), self.stack.len());
        self.write_slots(base, source);
        let closure = source.slots[CLOSURE_SLOT].bits().map_or(Value::NIL, Value);
        let depth =
            source.slots[DEPTH_SLOT].bits().expect("a function's states hold its depth") as u32;
        let frame = Frame { closure, position: source.position, base, depth };
        self.push_frame(self.tier.units[unit].function, frame)?;
        self.interpret(floor)?;
        Ok(self.pop())
    }

    /// Makes the stack from `base` up hold the frame's slots. A dead one keeps what it had, or is nil.
    fn write_slots(&mut self, base: usize, frame: SourceFrame<'_>) {
        let slots = &frame.slots[HIDDEN_SLOTS..];
        self.stack.resize(base + slots.len(), Value::NIL);
        for (target, slot) in self.stack[base..].iter_mut().zip(slots) {
            *target = slot.bits().map_or(*target, Value);
        }
    }

    /// Adds the compiled frames between this exit and the entry from Rust to the error's trace.
    fn trace_compiled_callers(&mut self) {
        let thread = &self.tier.thread;
        let callers = thread.compiled_frames().take_while(|frame| frame.depth() == thread.depth());
        let callers: Vec<_> = callers.map(|frame| frame.source_frames()).collect();
        for frame in callers.iter().flat_map(|frames| frames.iter().rev()) {
            self.trace_compiled(frame);
        }
    }

    fn trace_compiled(&mut self, frame: SourceFrame<'_>) {
        match self.tier.units[UnitId(frame.function)].is_loop() {
            // The interpreter still has this frame, and adds its line as if it had failed there.
            true => self.frame().position = frame.position + 1,
            false => self.add_to_trace(frame.position),
        }
    }
}
