//! Entering, jumping, and going from one instruction to the next.
//!
//! Only what the translation has jumped to is visited, so code behind an exit costs nothing. Of the blocks that wait, the first in
//! the bytecode comes next, which the layout of the machine code follows.

use alloc::collections::BinaryHeap;
use alloc::vec::Vec;
use core::cmp::Reverse;
use core::ops::Range;

use hashbrown::HashTable;

use super::{FrameBuilder, SlotType};
use crate::frontend::flow::Place;
use crate::frontend::nest::Nest;
use crate::frontend::sets::Set;
use crate::ir::{Block, Builder, Handler, Value};
use crate::table::mix;

/// How many dead slots may be unset for each instruction translated. Without a bound, many early returns from a large frame would
/// cost their product. Past it a dead slot stays in the states, which does no harm.
const UNSETS_PER_INSTRUCTION: usize = 64;

/// An instruction in one of the [`Nest`]'s copies.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Label {
    copy: u32,
    position: u32,
}

impl Label {
    fn hash(self) -> u64 {
        mix(self.copy.into(), u64::from(self.position) << u32::BITS)
    }
}

/// A block, and the slots that may have values on the first edge to it. A slot that is unset on one edge is dead to a snapshot, so
/// the other edges need no thought.
struct Target {
    label: Label,
    block: Block,
    held: Set,
    /// In `Worklist::written`.
    written: Range<usize>,
}

#[derive(Default)]
pub(super) struct Worklist {
    nest: Nest,
    /// The copy that is being translated.
    copy: u32,
    targets: Vec<Target>,
    by_label: HashTable<usize>,
    waiting: BinaryHeap<Reverse<(Label, usize)>>,
    written: Vec<usize>,
    /// Whether the current instruction has made a block of the next.
    has_split: bool,
}

impl<'a, T: SlotType> FrameBuilder<'a, T> {
    /// Starts the unit at `position`: the function's first instruction, or a loop's header for entering code that is already
    /// running (OSR), or any other. `fetch` gives the value of each slot that is live there, from a parameter or from the
    /// interpreter's frame. It may give `None` for one that the unit never reads, which exits then report as dead.
    ///
    /// What is built from here to the first instruction runs once, on entry, and can use the frame and its states.
    pub fn enter<V: Into<Option<T::Value>>>(
        &mut self,
        position: usize,
        mut fetch: impl FnMut(&mut Builder<'a>, usize) -> V,
    ) {
        let Some(place) = self.flow.place(position).filter(|_| !self.has_started) else {
            let cause =
                "a unit is entered before its first instruction, at one that can be reached";
            return self.b.reject(position as u32, cause);
        };
        self.move_to(position, place);
        self.worklist.nest = Nest::around(&self.flow.graph, place.block);
        for slot in 0..self.top {
            if self.flow.keeps(place, slot)
                && let Some(value) = fetch(&mut self.b, slot).into()
            {
                self.set_local(slot, value);
            }
        }
        self.credit += self.top;
        self.settle_writes();
    }

    /// Ends the current instruction, and gives the position of another to translate, until there is none. That also becomes the
    /// source position. If the builder is still in a block, control goes on to the instruction that follows.
    ///
    /// In a unit that is entered within a nest of loops, an instruction can come up to three times.
    pub fn next_instruction(&mut self) -> Option<usize> {
        let is_open = self.b.current_block().is_some();
        if !(is_open && self.fall_through()) {
            self.start_waiting_block()?;
        }
        (self.has_started, self.state, self.worklist.has_split) = (true, None, false);
        self.first_block = self.b.current_block();
        self.b.set_position(self.position as u32);
        Some(self.position)
    }

    /// The position that control goes on to.
    #[inline]
    fn onward(&self) -> Option<usize> {
        match self.has_started {
            true => self.place.falls_through.then(|| self.position + self.place.length as usize),
            false => Some(self.position),
        }
    }

    /// Says whether the next instruction goes on in the current block.
    #[inline]
    fn fall_through(&mut self) -> bool {
        let Some(next) = self.onward() else {
            self.misuse("the translation goes on after an instruction that is described to end");
            self.b.crash();
            return false;
        };
        let place = &self.flow.places[next - self.flow.shape.code.start];
        let is_block_start = !self.has_started || place.block != self.place.block;
        // No jump leads to the start of most functions, so they go on in the entry block.
        let is_join = place.is_target && (self.has_started || self.is_reentered(place));
        if is_join
            || self.worklist.has_split
            || is_block_start && self.copy_of(place) != self.worklist.copy
        {
            self.goto(next);
            return false;
        }
        self.check_height(place);
        let held = self.place.live;
        self.move_to(next, place);
        if !self.flow.shape.all_live {
            self.unset_dead(held);
            (0..self.writes.len()).for_each(|index| self.unset_if_dead(self.writes[index].slot));
        }
        self.settle_writes();
        true
    }

    fn is_reentered(&self, place: &Place) -> bool {
        !self.flow.graph.predecessors.of(place.block).is_empty()
    }

    fn start_waiting_block(&mut self) -> Option<()> {
        let Reverse((label, index)) = self.worklist.waiting.pop()?;
        let Target { block, held, ref written, .. } = self.worklist.targets[index];
        let (position, written) = (label.position as usize, written.clone());
        self.b.switch_to(block);
        self.writes.clear();
        (self.worklist.copy, self.run) = (label.copy, self.run + 1);
        self.move_to(position, self.flow.place(position)?);
        self.unset_dead(held);
        written.for_each(|index| self.unset_if_dead(self.worklist.written[index]));
        Some(())
    }

    #[inline]
    fn move_to(&mut self, position: usize, place: &'a Place) {
        (self.position, self.place, self.top) = (position, place, place.top as usize);
        self.credit += UNSETS_PER_INSTRUCTION;
    }

    #[inline]
    fn copy_of(&self, place: &Place) -> u32 {
        self.worklist.copy.max(self.worklist.nest.first_copy(&self.flow.graph, place.block) as u32)
    }

    #[inline]
    fn check_height(&mut self, target: &Place) {
        if self.top != target.top as usize {
            self.misuse("the translation leaves another number of operands than the description");
        }
    }

    /// The block of the instruction at `position`, for a `branch` or a `switch` that is built next. The current instruction must be
    /// described to lead there, and the stack must be as it is on that edge.
    pub fn block_at(&mut self, position: usize) -> Block {
        let is_onward = self.onward() == Some(position);
        let is_successor = |place: &&Place| {
            is_onward || place.is_target && self.flow.graph.has_edge(self.place.block, place.block)
        };
        let Some(place) = self.flow.place(position).filter(is_successor) else {
            self.misuse("the translation jumps where the description does not");
            return self.b.block();
        };
        self.check_height(place);
        let label = Label { copy: self.copy_of(place), position: position as u32 };
        let Worklist { targets, by_label, waiting, written, has_split, .. } = &mut self.worklist;
        *has_split |= is_onward;
        if let Some(&index) = by_label.find(label.hash(), |&index| targets[index].label == label) {
            return targets[index].block;
        }
        let (index, block, first_written) = (targets.len(), self.b.block(), written.len());
        written.extend(self.writes.iter().map(|write| write.slot));
        let written = first_written..written.len();
        targets.push(Target { label, block, held: self.place.live, written });
        by_label.insert_unique(label.hash(), index, |&index| targets[index].label.hash());
        waiting.push(Reverse((label, index)));
        block
    }

    /// Ends the block with a jump to the instruction at `position`.
    pub fn goto(&mut self, position: usize) {
        let target = self.block_at(position);
        self.b.jump(target, &[]);
    }

    /// Jumps to the instruction at `position` if the condition is true, and otherwise goes on.
    pub fn goto_if(&mut self, condition: Value, position: usize) {
        let target = self.block_at(position);
        self.b.jump_if(condition, target, &[]);
    }

    /// Jumps to the instruction at `position` if the condition is false, and otherwise goes on.
    pub fn goto_unless(&mut self, condition: Value, position: usize) {
        let target = self.block_at(position);
        self.b.jump_unless(condition, target, &[]);
    }

    /// The innermost handler of the current instruction's exceptions.
    pub fn handler(&self) -> Option<Handler> {
        self.flow.handlers(self.position).next()
    }

    /// Ends the block as an exception would: cuts the stack back, pushes `pushed` and jumps to the [`handler`](Self::handler).
    /// The height is then as it was, for the path on which nothing went wrong.
    pub fn goto_handler(&mut self, pushed: &[T::Value]) {
        let Some(handler) = self.handler() else {
            self.misuse("the translation jumps to a handler, and the instruction has none");
            return self.b.crash();
        };
        let top = self.top;
        self.set_height(handler.stack_height as usize);
        pushed.iter().for_each(|&value| self.push(value));
        self.goto(handler.position as usize);
        self.top = top;
    }
}
