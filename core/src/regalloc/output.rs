//! The allocator's output: a place for every operand, and the moves to put between steps.

use super::{Input, Register, RegisterSet};
use crate::ir::{EdgeId, Type, Value};
use crate::list::List;
use crate::table::{Span, Table};

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) enum Location {
    Register(Register),
    /// The frame slot of this value.
    Home(Value),
    /// Nowhere: a constant, an object or a slot's address, to be made on the spot.
    Floating(Value),
    /// A frame slot that breaks cycles of moves.
    Temporary,
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) enum Edit {
    Move {
        to: Location,
        from: Location,
        ty: Type,
    },
    /// Stores a value in its own home.
    Spill {
        value: Value,
        from: Register,
    },
    /// Exchanges two registers of one class.
    Swap(Register, Register),
}

/// Where things are at an exit or a safepoint.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Placement {
    pub(crate) step: u32,
    /// At an exit, in `Allocation::registers`: values of states that are not at home.
    pub(crate) registers: Span,
    /// At a safepoint, in `Allocation::roots`.
    pub(crate) roots: Span,
}

#[derive(Clone, Default)]
pub(crate) struct Allocation {
    /// One for each of the program's operands. That of an edge's argument means nothing.
    pub(crate) locations: List<Location>,
    /// Each with the step that it comes before, in order.
    pub(crate) edits: List<(u32, Edit)>,
    /// Each edge's run of `edge_edits`.
    pub(crate) edges: Table<EdgeId, Span>,
    pub(crate) edge_edits: List<Edit>,
    /// One for each step that is an exit or a safepoint, in order.
    pub(crate) placements: List<Placement>,
    pub(crate) registers: List<(Register, Value)>,
    /// The traced values that live across safepoints, and all that live across suspensions. They are at home there.
    pub(crate) roots: List<Value>,
    /// The number of each value's home. Empty if none has one.
    pub(crate) slots: Table<Value, Option<u32>>,
    /// How many slots there are. The temporary is the last, if it is used.
    pub(crate) slot_count: u32,
    /// Every register that is written.
    pub(crate) used: RegisterSet,
}

impl Allocation {
    pub(super) fn reset(&mut self, input: Input<'_>) {
        self.locations.resize(input.program.operands.len(), Location::Temporary);
        self.edits.clear();
        self.edges.reset(input.function.edges.len(), Span::default());
        self.edge_edits.clear();
        self.placements.clear();
        self.registers.clear();
        self.roots.clear();
        self.slots.clear();
        self.slot_count = 0;
    }

    #[inline]
    pub(crate) fn edits_on(&self, edge: EdgeId) -> &[Edit] {
        self.edges[edge].of(&self.edge_edits)
    }

    /// The number of the slot at a location, if that is in the frame.
    #[inline]
    pub(crate) fn slot(&self, location: Location) -> Option<u32> {
        match location {
            Location::Home(value) => self.slots.get(value).copied().flatten(),
            Location::Temporary => self.slot_count.checked_sub(1),
            Location::Register(_) | Location::Floating(_) => None,
        }
    }
}
