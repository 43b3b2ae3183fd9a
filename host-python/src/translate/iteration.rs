//! Loops over sequences and ranges. A sequence is its own iterator, with an index beside it on the stack.

use ripcord_core::ir::Type::{I8, I64};
use ripcord_core::ir::{Condition, Opcode, Value};

use super::operands::Operand;
use super::{Translator, at};
use crate::cpython::{DELEGATING, Generator, RangeIterator};
use crate::feedback::kinds::{
    BYTES, COROUTINE, GENERATOR, INDEX, LIST, RANGE_ITERATOR, STR, TUPLE,
};

impl Translator<'_, '_, '_> {
    fn index_operand(&mut self, raw: Value) -> Operand {
        Operand::of(self.b.box_value(self.names.rules.index, raw), INDEX)
    }

    pub(super) fn iterate(&mut self) -> Option<()> {
        let iterable = self.peek(0);
        let (kind, zero) =
            (self.pin(iterable, 0, LIST | TUPLE | RANGE_ITERATOR | GENERATOR)?, self.b.i64(0));
        let index =
            if (LIST | TUPLE).contains(kind) { self.index_operand(zero) } else { self.null() };
        self.finish_dropping(&[iterable, index], &[])
    }

    /// A coroutine is its own awaitable, unless another awaits it already.
    pub(super) fn own_awaitable(&mut self) -> Option<()> {
        let coroutine = self.peek(0);
        self.pin(coroutine, 0, COROUTINE)?;
        let state =
            self.b.load(I8, self.names.classes.thread, coroutine.value, at!(Generator, state));
        self.guard_that(Condition::NotEqual, state, DELEGATING as u64);
        self.finish_dropping(&[coroutine], &[])
    }

    pub(super) fn next_item(&mut self) -> Option<()> {
        let [iterator, index] = self.top();
        if self.feedback.kinds[0] == RANGE_ITERATOR {
            self.expect(iterator, RANGE_ITERATOR);
            self.next_of_range(iterator.value);
            return Some(());
        } else if self.feedback.kinds[1] != INDEX || self.feedback.flags.is_unusual {
            return None;
        }
        let kind = self.pin(iterator, 0, LIST | TUPLE | STR | BYTES)?;
        if kind == STR {
            self.expect_ascii(iterator.value);
        }
        self.expect(index, INDEX);
        let (position, length) =
            (self.b.unbox(self.names.rules.index, index.value), self.length(iterator.value, kind));
        let has_more = self.b.compare(Condition::Below, position, length);
        self.b.goto_unless(has_more, self.instruction.target);
        let (item, next) = (
            self.item(iterator.value, kind, position),
            self.b.binary_immediate(Opcode::Add, position, 1),
        );
        let next = self.index_operand(next);
        self.finish_dropping(&[next, item], &[])
    }

    fn next_of_range(&mut self, iterator: Value) {
        let class = self.names.classes.iterators;
        let left = self.b.load(I64, class, iterator, at!(RangeIterator, left));
        let has_more = self.b.compare_immediate(Condition::Greater, left, 0);
        self.b.goto_unless(has_more, self.instruction.target);
        let [number, step] = [at!(RangeIterator, next), at!(RangeIterator, step)]
            .map(|offset| self.b.load(I64, class, iterator, offset));
        let (next, left) =
            (self.b.add(number, step), self.b.binary_immediate(Opcode::Sub, left, 1));
        self.b.store(class, iterator, at!(RangeIterator, next), next);
        self.b.store(class, iterator, at!(RangeIterator, left), left);
        let item = self.int(number);
        self.push(item);
    }
}
