//! The frame's locals and its operand stack.

use core::array;
use core::ops::ControlFlow;

use super::FrameBuilder;
use crate::frontend::sets::Set;
use crate::ir::{Block, Type, Value};

/// What a slot holds: a [`Type`] for one [`Value`], or an array of types for an array of values. In a state, each word is a slot.
pub trait SlotType: Copy {
    /// What the translation reads and writes.
    type Value: Copy;
    /// How many IR values that is.
    const WORDS: usize;
    /// The type of one of them.
    fn word(self, index: usize) -> Type;
    /// Takes one of them out.
    fn part(value: Self::Value, index: usize) -> Value;
    /// Puts them together.
    fn assemble(part: impl FnMut(usize) -> Value) -> Self::Value;
}

impl SlotType for Type {
    type Value = Value;
    const WORDS: usize = 1;

    fn word(self, _: usize) -> Type {
        self
    }

    fn part(value: Value, _: usize) -> Value {
        value
    }

    fn assemble(mut part: impl FnMut(usize) -> Value) -> Value {
        part(0)
    }
}

impl<const WORDS: usize> SlotType for [Type; WORDS] {
    type Value = [Value; WORDS];
    const WORDS: usize = WORDS;

    fn word(self, index: usize) -> Type {
        self[index]
    }

    fn part(value: Self::Value, index: usize) -> Value {
        value[index]
    }

    fn assemble(part: impl FnMut(usize) -> Value) -> Self::Value {
        array::from_fn(part)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Write<V> {
    pub(super) slot: usize,
    pub(super) value: V,
    pub(super) block: Option<Block>,
}

impl<T: SlotType> FrameBuilder<'_, T> {
    /// The value of a local, or of any other slot. The description must say that the instruction reads it.
    pub fn local(&mut self, slot: usize) -> T::Value {
        let is_written = || self.writes.iter().any(|write| write.slot == slot);
        if slot >= self.top || !self.flow.keeps(self.place, slot) && !is_written() {
            return self.no_value("the translation reads a slot that the description does not");
        }
        // A later block may be in a loop of the translation's own, which writes the slot further on.
        match self.known[slot] {
            Some((run, value)) if run == self.run && self.b.current_block() == self.first_block => {
                value
            }
            _ => T::assemble(|word| self.b.get(self.variables[slot * T::WORDS + word])),
        }
    }

    /// Overwrites a local, or any other slot.
    pub fn set_local(&mut self, slot: usize, value: T::Value) {
        if slot >= self.top {
            return self.misuse("the translation writes a slot that the frame does not have");
        }
        for word in 0..T::WORDS {
            self.b.set(self.variables[slot * T::WORDS + word], T::part(value, word));
        }
        self.known[slot] = None;
        self.writes.push(Write { slot, value, block: self.b.current_block() });
    }

    /// How many operands are on the stack.
    #[inline]
    pub fn height(&self) -> usize {
        self.top - self.flow.base()
    }

    /// Sets the height without touching any operand, as for the second of two paths through an instruction that leave different stacks.
    pub fn set_height(&mut self, height: usize) {
        if height > self.flow.tallest - self.flow.base() {
            return self.misuse("the translation pushes more than the description does");
        }
        self.top = self.flow.base() + height;
    }

    /// Puts an operand on the stack.
    pub fn push(&mut self, value: T::Value) {
        self.set_height(self.height() + 1);
        self.set_local(self.top.wrapping_sub(1), value);
    }

    /// Takes the top operand off the stack.
    pub fn pop(&mut self) -> T::Value {
        let value = self.peek(0);
        self.discard(1);
        value
    }

    /// The operand that has `depth` others above it.
    pub fn peek(&mut self, depth: usize) -> T::Value {
        if depth >= self.height() {
            return self.no_value(UNDERFLOW);
        }
        self.local(self.top - 1 - depth)
    }

    /// Takes `count` operands off the stack without reading them.
    pub fn discard(&mut self, count: usize) {
        if count > self.height() {
            return self.misuse(UNDERFLOW);
        }
        self.top -= count;
    }

    #[cold]
    fn no_value(&mut self, cause: &'static str) -> T::Value {
        self.misuse(cause);
        T::assemble(|_| self.b.i64(0))
    }

    /// Ends an instruction. What it wrote in its last block holds on every path to the next, so reading that needs no variable, and
    /// gives the translation the very value, which it may know to be a constant.
    pub(super) fn settle_writes(&mut self) {
        let last_block = self.b.current_block();
        for Write { slot, value, block } in self.writes.drain(..) {
            self.known[slot] = (block == last_block).then_some((self.run, value));
        }
    }

    /// Unsets the slots in `held` that are dead at the current instruction.
    #[inline]
    pub(super) fn unset_dead(&mut self, held: Set) {
        let (flow, live) = (self.flow, self.place.live);
        flow.sets.difference(held, live, &mut |slot| {
            if slot >= self.top || self.credit == 0 {
                return ControlFlow::Break(());
            }
            self.credit -= 1;
            self.unset(slot);
            ControlFlow::Continue(())
        });
    }

    #[inline]
    pub(super) fn unset_if_dead(&mut self, slot: usize) {
        if slot < self.top && !self.flow.keeps(self.place, slot) {
            self.unset(slot);
        }
    }

    fn unset(&mut self, slot: usize) {
        (0..T::WORDS).for_each(|word| self.b.unset(self.variables[slot * T::WORDS + word]));
    }
}

const UNDERFLOW: &str = "the translation pops more than the stack has";
