//! The current instruction's operands, and the states that describe its frame to an exit.

use alloc::vec::Vec;

use ripcord_core::ir::{Site, State, Value};

use super::Translator;
use crate::jit::schema::Surprise;

impl Translator<'_, '_> {
    fn operand_count(&self) -> usize {
        self.vm.program.stack_effect(self.vm.program.code[self.b.position()]).0
    }

    /// The operands of the current instruction, deepest first.
    pub(super) fn operands(&mut self) -> Vec<Value> {
        (0..self.operand_count()).rev().map(|depth| self.b.peek(depth)).collect()
    }

    /// The frame while the current instruction's callee runs. If that is inlined, its exits rebuild
    /// this frame too. If not, Ripcord keeps only the position, for error traces.
    pub(super) fn state_in_call(&mut self) -> State {
        let height = self.b.height();
        self.b.discard(self.operand_count());
        let state = self.b.state_now();
        self.b.set_height(height);
        state
    }

    /// An exit that runs the current instruction again in the interpreter.
    pub(super) fn site(&mut self, surprise: Surprise) -> Site {
        Site::at(self.b.state_before()).described(self.declared.describe(surprise))
    }
}
