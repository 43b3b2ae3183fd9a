//! Jumps, branches and returns, with the counts that steer inlining and layout.

use ripcord_core::ir::{Block, Site, Type, Value};

use super::{Role, Translator};
use crate::bytecode::{Op, Position};
use crate::jit::unit::LEFT_LOOP;

impl Translator<'_, '_> {
    pub(super) fn control(&mut self, op: Op) {
        match op {
            Op::Jump(target) => self.jump_to(target),
            Op::Loop(id) => {
                let state = self.state();
                self.b.poll(state);
                self.jump_to(self.vm.program.loops[id].start);
            }
            Op::Branch(when, target) => self.branch(when, target, self.height() - 1),
            Op::ShortCircuit(when, target) => self.branch(when, target, self.height()),
            _ if self.role == Role::Loop => self.leave_loop(),
            _ => {
                let result = self.peek(0);
                self.b.ret(&[result]);
            }
        }
    }

    /// `height` is that of the stack at the target.
    fn branch(&mut self, when: bool, target: Position, height: usize) {
        let (is_falsy, taken, skipped) = (self.is_falsy(), self.b.block(), self.b.block());
        match when {
            false => self.b.branch(is_falsy, taken, skipped),
            true => self.b.branch(is_falsy, skipped, taken),
        }
        let (next, set) = (self.position + 1, self.set);
        self.start_edge(taken, (target, height), next);
        self.jump_to(target);
        self.set = set;
        self.start_edge(skipped, (next, self.height() - 1), target);
    }

    /// Starts the block for one way out of a branch, and says how often it was taken.
    fn start_edge(&mut self, block: Block, (to, height): (Position, usize), other: Position) {
        self.b.switch_to(block);
        let [times, others] = [to, other].map(|position| self.vm.arrivals[position as usize]);
        if times == 0 && others == 0 {
            return;
        }
        // A loop that is still running has not been left yet, but it will be.
        let ends_loop = matches!(self.vm.program.code[to as usize - 1], Op::Loop(_));
        if times == 0 && !ends_loop {
            self.b.mark_cold(block);
        }
        let may_go = self.role == Role::Inlined && !ends_loop && self.may_leave_out(times);
        let state = may_go.then(|| self.state_at(to, height));
        self.b.count(times.max(ends_loop.into()), state);
    }

    /// A rare path that was left out and then taken would only be left out again.
    fn may_leave_out(&self, times: u32) -> bool {
        self.is_bold() && (times == 0 || self.unit.paths_missed == 0)
    }

    pub(super) fn block_at(&mut self, position: Position) -> Block {
        *self.blocks.entry(position).or_insert_with(|| self.b.block())
    }

    pub(super) fn jump_to(&mut self, position: Position) {
        self.drop_dead_slots(position);
        let block = self.block_at(position);
        self.b.jump(block, &[]);
    }

    /// Hands the frame back to the interpreter, which runs whatever follows the loop.
    pub(super) fn leave_loop(&mut self) {
        let site = Site::at(self.state()).because(LEFT_LOOP);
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
