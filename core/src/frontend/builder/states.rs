//! The states that describe the frame to an exit.

use smallvec::SmallVec;

use super::{FrameBuilder, SlotType, Write};
use crate::frontend::flow::Place;
use crate::ir::{Handler, Point, State};

impl<T: SlotType> FrameBuilder<'_, T> {
    /// The frame as it was before the current instruction, for a guard whose exit has the interpreter run that. Operands that have
    /// been popped since are still in it. Ask for it before the instruction pushes or writes anything.
    pub fn state_before(&mut self) -> State {
        let block = self.b.current_block();
        if let Some((_, state)) = self.state.filter(|known| known.0 == block) {
            return state;
        }
        let precedes = |write: &Write<_>| write.block == block || write.block == self.first_block;
        if self.has_started && self.writes.iter().any(precedes) {
            self.misuse(
                "the state before an instruction is asked for after that has written a slot",
            );
        }
        let state = self.snapshot_at(self.position, self.place, self.place.top as usize);
        // A state from another block would tie that to this one, and can keep a loop from being peeled.
        self.state = self.has_started.then_some((block, state));
        state
    }

    /// The frame as it is now, stopped in the current instruction: the state for a call or a raise. An inlined callee's states
    /// get it as their parent.
    pub fn state_now(&mut self) -> State {
        self.snapshot_at(self.position, self.place, self.top)
    }

    /// The frame as it is now, for the interpreter to go on at `position`, with the operands that it has there. This is the
    /// state for leaving once the current instruction is done, or in place of one of its jumps.
    pub fn state_at(&mut self, position: usize) -> State {
        let Some(place) = self.flow.place(position) else {
            self.misuse("a state is asked for where no instruction can be reached");
            return self.state_now();
        };
        self.snapshot_at(position, place, place.top as usize)
    }

    fn snapshot_at(&mut self, position: usize, place: &Place, top: usize) -> State {
        let mut handlers = SmallVec::<[Handler; 4]>::new();
        self.flow.handlers.catches(place.catchers).for_each(|catch| handlers.push(catch.handler));
        handlers.reverse();
        // A frame that is all operands has the shortest metadata.
        let extra_locals = if self.flow.base() == 0 { 0 } else { self.extras };
        let point = Point {
            locals: (extra_locals + self.flow.shape.locals * T::WORDS) as u32,
            cells: (self.flow.shape.cells * T::WORDS) as u32,
            handlers: &handlers,
            ..Point::new(self.function, position as u32)
        };
        self.b.snapshot(point, self.frame, self.extras + top * T::WORDS)
    }
}
