//! Jumps, branches and returns, with the counts that steer inlining and layout.

use ripcord_core::ir::{Block, Site, Type, Value};

use super::{Role, Translator};
use crate::bytecode::{LoopId, Op, Position};
use crate::jit::unit::LEFT_LOOP;

/// What becomes of a branch's operand if it jumps.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Operand {
    Popped,
    Kept,
}

impl Translator<'_, '_> {
    pub(super) fn repeat(&mut self, id: LoopId) {
        let state = self.b.state_before();
        self.b.poll(state);
        self.b.goto(self.vm.program.loops[id].start as usize);
    }

    pub(super) fn return_top(&mut self) {
        if self.role == Role::Loop {
            return self.leave_loop();
        }
        let result = self.b.pop();
        self.b.ret(&[result]);
    }

    pub(super) fn branch(&mut self, when: bool, target: Position, operand: Operand) {
        let (is_falsy, taken, skipped) = (self.is_falsy(), self.b.block(), self.b.block());
        match when {
            false => self.b.branch(is_falsy, taken, skipped),
            true => self.b.branch(is_falsy, skipped, taken),
        }
        let (target, next, height) = (target as usize, self.b.position() + 1, self.b.height());
        self.b.discard(usize::from(operand == Operand::Popped));
        self.start_edge(taken, target, next);
        self.b.goto(target);
        self.b.set_height(height - 1);
        self.start_edge(skipped, next, target);
    }

    /// Starts the block for one way out of a branch, and says how often it was taken.
    fn start_edge(&mut self, block: Block, to: usize, other: usize) {
        self.b.switch_to(block);
        let [times, others] = [to, other].map(|position| self.vm.arrivals[position]);
        if times == 0 && others == 0 {
            return;
        }
        // A loop that is still running has not been left yet, but it will be.
        let ends_loop = matches!(self.vm.program.code[to - 1], Op::Loop(_));
        if times == 0 && !ends_loop {
            self.b.mark_cold(block);
        }
        let may_go = self.role == Role::Inlined && !ends_loop && self.may_leave_out(times);
        let state = may_go.then(|| self.b.state_at(to));
        self.b.count(times.max(ends_loop.into()), state);
    }

    /// A rare path that was left out and then taken would only be left out again.
    fn may_leave_out(&self, times: u32) -> bool {
        self.is_bold() && (times == 0 || self.unit.paths_missed == 0)
    }

    /// Hands the frame back to the interpreter, which runs whatever follows the loop.
    pub(super) fn leave_loop(&mut self) {
        let site = Site::at(self.b.state_before()).because(LEFT_LOOP);
        self.b.exit(site);
    }

    /// Builds an instruction's fast path, and then the slow one that it can jump to.
    pub(super) fn either(
        &mut self,
        slow_block: Block,
        fast: impl FnOnce(&mut Self) -> Value,
        slow: impl FnOnce(&mut Self) -> Value,
    ) -> Value {
        let (result, mut join) = (fast(self), None);
        self.jump_with(&mut join, Some(result));
        self.b.switch_to(slow_block);
        let result = slow(self);
        self.jump_with(&mut join, Some(result));
        self.resume_at(join).expect("both paths lead there")
    }

    /// Ends the current block, if it is still open, by handing `result` to `join`.
    pub(super) fn jump_with(&mut self, join: &mut Option<Block>, result: Option<Value>) {
        if let Some(result) = result {
            let join = *join.get_or_insert_with(|| self.b.block_with(&[Type::Traced]));
            self.b.jump(join, &[result]);
        }
    }

    /// Goes on from `join`, if anything led there.
    pub(super) fn resume_at(&mut self, join: Option<Block>) -> Option<Value> {
        self.b.switch_to(join?);
        Some(self.b.parameters(join?)[0])
    }
}
