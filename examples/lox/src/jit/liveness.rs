//! Which slots of a frame will be read again. The others are left out of frame states, so that they
//! hold on to no register and no object.

use alloc::vec;
use alloc::vec::Vec;

use crate::bytecode::{Function, Op, Position, Program};

/// A set of a frame's first 64 slots. Any later slot counts as a member.
#[derive(Clone, Copy, PartialEq, Default)]
pub(super) struct Slots(u64);

impl Slots {
    pub(super) fn contains(self, slot: usize) -> bool {
        slot >= u64::BITS as usize || self.0 & bit(slot) != 0
    }

    /// The members below `height` that `other` lacks.
    pub(super) fn without(self, other: Self, height: usize) -> impl Iterator<Item = usize> {
        let mut left = self.0 & !other.0 & below(height);
        core::iter::from_fn(move || {
            let slot = left.trailing_zeros() as usize;
            left &= left.checked_sub(1)?;
            Some(slot)
        })
    }

    pub(super) fn insert(&mut self, slot: usize) {
        self.0 |= bit(slot);
    }
}

fn bit(slot: usize) -> u64 {
    1u64.unbounded_shl(slot as u32)
}

fn below(height: usize) -> u64 {
    bit(height).wrapping_sub(1)
}

/// The live slots before each instruction of one function.
pub(super) struct Liveness {
    start: Position,
    slots: Vec<Slots>,
}

impl Liveness {
    /// Walks backwards until nothing changes, which takes about one round for each level of loops.
    pub(super) fn new(program: &Program, function: &Function) -> Self {
        let (start, mut changes) = (function.code.start, true);
        let mut this = Self { start, slots: vec![Slots::default(); function.code.len() + 1] };
        let ops = || function.code.clone().map(|at| (at, program.code[at as usize]));
        let effects = || ops().map(|(_, op)| program.stack_effect(op));
        let last_height = effects().fold(function.parameters().end, |sum, it| sum + it.1 - it.0);
        while core::mem::take(&mut changes) {
            let mut height = last_height;
            for (position, op) in ops().rev() {
                let (popped, pushed) = program.stack_effect(op);
                let base = height - pushed;
                height = base + popped;
                let after = this.after(program, position, op) & below(base);
                let operands = below(height) & !below(base);
                let live = Slots(match op {
                    Op::Pop => after,
                    Op::GetLocal(slot) => after | bit(slot as usize),
                    Op::SetLocal(slot) => after & !bit(slot as usize) | operands,
                    _ => after | operands,
                });
                changes |= this.at(position) != live;
                this.slots[(position - start) as usize] = live;
            }
        }
        this
    }

    fn after(&self, program: &Program, position: Position, op: Op) -> u64 {
        let next = self.at(position + 1).0;
        match op {
            Op::Return => 0,
            Op::Jump(target) => self.at(target).0,
            Op::Loop(id) => self.at(program.loops[id].start).0,
            Op::Branch(_, target) | Op::ShortCircuit(_, target) => next | self.at(target).0,
            _ => next,
        }
    }

    pub(super) fn at(&self, position: Position) -> Slots {
        self.slots[(position - self.start) as usize]
    }
}
