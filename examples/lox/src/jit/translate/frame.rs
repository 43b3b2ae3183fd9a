//! The interpreter's frame: its slots as variables, and the states that describe it to an exit.

use alloc::vec::Vec;

use ripcord_core::ir::{Point, Site, State, Value};

use super::{HIDDEN_SLOTS, Translator};
use crate::bytecode::Position;
use crate::jit::schema::Surprise;

impl Translator<'_, '_> {
    pub(super) fn height(&self) -> usize {
        self.stack.len()
    }

    pub(super) fn set_slot(&mut self, slot: usize, value: Value) {
        self.b.set(self.slots[slot], value);
        self.set.insert(slot);
        self.stack[slot] = Some(value);
    }

    pub(super) fn slot(&mut self, slot: usize) -> Value {
        self.stack[slot].unwrap_or_else(|| self.b.get(self.slots[slot]))
    }

    pub(super) fn peek(&mut self, distance: usize) -> Value {
        self.slot(self.height() - 1 - distance)
    }

    fn operand_count(&self) -> usize {
        self.vm.program.stack_effect(self.vm.program.code[self.position as usize]).0
    }

    /// The operands of the current instruction, deepest first.
    pub(super) fn operands(&mut self) -> Vec<Value> {
        (0..self.operand_count()).rev().map(|distance| self.peek(distance)).collect()
    }

    /// Unsets the slots that nothing reads from `position` on.
    pub(super) fn drop_dead_slots(&mut self, position: Position) {
        let live = self.liveness.at(position);
        self.set.without(live, self.height()).for_each(|slot| self.b.unset(self.slots[slot]));
        self.set = live;
    }

    pub(super) fn state_at(&mut self, position: Position, height: usize) -> State {
        self.b.snapshot(Point::new(self.id.0, position), self.frame, HIDDEN_SLOTS + height)
    }

    /// The frame before the current instruction.
    pub(super) fn state(&mut self) -> State {
        let place = (self.position, self.b.current_block());
        let known = self.last_state.filter(|it| it.0 == place).map(|it| it.1);
        let state = known.unwrap_or_else(|| self.state_at(self.position, self.height()));
        self.last_state = Some((place, state));
        state
    }

    /// The frame while the current instruction's callee runs. If that is inlined, its exits rebuild
    /// this frame too. If not, Ripcord keeps only the position, for error traces.
    pub(super) fn state_in_call(&mut self) -> State {
        self.state_at(self.position, self.height() - self.operand_count())
    }

    /// An exit that runs the current instruction again in the interpreter.
    pub(super) fn site(&mut self, surprise: Surprise) -> Site {
        Site::at(self.state()).described(self.declared.describe(surprise))
    }
}
