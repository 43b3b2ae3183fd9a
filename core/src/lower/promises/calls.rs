//! Tests that each call did only what it declared.
//!
//! The runtime counts what helpers do to it. The code reads the counts that a call must not change before and after
//! the call. So every call on the stack is tested as it returns, and the innermost guilty one is reported.

use super::Instrumenter;
use crate::ir::{
    AliasClass, Condition, Instruction, May, Opcode, Promise, RuntimeEvent, Type, Value,
};

/// Where the context says what calls have done, as offsets.
#[derive(Clone, Copy)]
pub(crate) struct ContextOffsets {
    /// The first of the counts, one for each [`RuntimeEvent`].
    pub(crate) events: i32,
    /// A pointer to two words: how many assumptions have been broken, and the stack pointer of whoever broke the latest.
    pub(crate) breaks: i32,
    /// The stack's lowest address, or zero if that is unknown.
    pub(crate) stack_end: i32,
}

impl Instrumenter<'_> {
    /// Keeps the call, with its second result if that is `next`, between two readings of what it must not change.
    pub(super) fn watch_call(&mut self, call: &Instruction, next: Value) {
        let schema = self.b.schema();
        let callee = &schema[call.callee()];
        let may = callee.effects.may;
        let is_release = call.variant == Instruction::RELEASING_CALL
            || schema.counting().release_many == Some(call.callee());
        let forbidden = [
            (is_release, RuntimeEvent::Enter, Promise::Release),
            (!may.contains(May::COLLECT), RuntimeEvent::VisitRoots, Promise::Collect),
            (schema.heap().non_moving, RuntimeEvent::MoveRoot, Promise::NonMoving),
            (!may.intersects(May::INSPECT | May::TRACE), RuntimeEvent::ReadFrames, Promise::Trace),
            // A walk passes through any call of compiled code.
            (
                callee.target.is_native() && !callee.effects.is_safepoint(),
                RuntimeEvent::WalkStack,
                Promise::Walk,
            ),
        ];
        // A generator may be resumed on another thread, whose counts differ.
        let suspends = call.suspends(schema);
        let counts = forbidden.map(|(is_forbidden, event, promise)| {
            (is_forbidden && !suspends).then(|| (self.count_of(event), event, promise))
        });
        let breaks = (!may.contains(May::INVALIDATE)).then(|| self.latest_break()[0]);

        self.b.keep(self.source);
        if self.b.function[next].opcode == Opcode::SecondResult {
            self.b.keep(next);
        }
        if suspends {
            self.count_entry();
        }

        for (before, event, promise) in counts.into_iter().flatten() {
            let after = self.count_of(event);
            let holds = self.b.compare(Condition::Equal, before, after);
            self.require(holds, promise, Some(&callee.name));
        }
        if let Some(before) = breaks {
            let holds = self.has_broken_nothing(before);
            self.require(holds, Promise::Invalidate, Some(&callee.name));
        }
    }

    /// Another thread may break an assumption at any time, so only a break from further down this stack counts.
    fn has_broken_nothing(&mut self, breaks_before: Value) -> Value {
        let [breaks, breaker] = self.latest_break();
        let end = self.read_context(Type::I64, self.offsets.stack_end);
        let (here, unknown) = (self.b.stack_pointer(), self.b.i64(0));
        let mut holds = self.b.compare(Condition::Equal, breaks, breaks_before);
        for (left, right) in [(breaker, end), (here, breaker), (end, unknown)] {
            let is_elsewhere = self.b.compare(Condition::BelowOrEqual, left, right);
            holds = self.b.binary(Opcode::Or, holds, is_elsewhere);
        }
        holds
    }

    /// The two words of [`ContextOffsets::breaks`].
    fn latest_break(&mut self) -> [Value; 2] {
        let words = self.read_context(Type::I64, self.offsets.breaks);
        [0, Type::I64.bytes() as i32]
            .map(|offset| self.b.volatile_load(Type::I64, AliasClass::ANY, words, offset))
    }

    fn offset_of(&self, event: RuntimeEvent) -> i32 {
        self.offsets.events + event as i32 * Type::I16.bytes() as i32
    }

    fn count_of(&mut self, event: RuntimeEvent) -> Value {
        self.read_context(Type::I16, self.offset_of(event))
    }

    pub(super) fn count_entry(&mut self) {
        let (count, context) = (self.count_of(RuntimeEvent::Enter), self.b.context());
        let count = self.b.binary_immediate(Opcode::Add, count, 1);
        self.b.volatile_store(AliasClass::ANY, context, self.offset_of(RuntimeEvent::Enter), count);
    }

    fn read_context(&mut self, ty: Type, offset: i32) -> Value {
        let context = self.b.context();
        self.b.volatile_load(ty, AliasClass::ANY, context, offset)
    }
}
