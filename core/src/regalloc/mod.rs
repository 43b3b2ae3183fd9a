//! Register allocation: one forward walk over SSA, in the manner of Go's and Maglev's allocators.
//!
//! The walk keeps what each register holds. An operand that is not in one is reloaded, and when none is
//! free, the value whose next use is furthest away makes room. A block starts with the registers of its
//! likeliest predecessor, and the other edges are repaired with parallel moves. A loop's header first
//! drops what the loop does not use and fetches what it does, so the back edge has little to repair.
//!
//! Each value has at most one register at a time, and one home in the frame for its whole life. Being
//! SSA, it need be stored there only once. The walk notes each place where a store would be needed, and
//! afterwards one store that dominates them all replaces them if it runs no more often. A call in a cold
//! block therefore spills and reloads there, and costs the hot path nothing.
//!
//! A site keeps its state's values alive but does not use them: they may be at home. At a safepoint
//! they must be, as must all traced references, so the runtime never needs another frame's registers.
//! Constants have no life at all: each use makes its own.
//!
//! The allocator knows classes and constraints, and nothing of x86.

mod blocks;
mod checker;
mod edges;
mod liveness;
mod output;
mod parallel;
mod program;
mod ranges;
mod registers;
mod slots;
mod small_ranges;
mod spills;
mod steps;
mod stretches;
#[cfg(test)]
mod tests;
mod walk;
mod writer;

pub use checker::AllocationCheck;
pub(crate) use liveness::Liveness;
pub(crate) use output::{Allocation, Edit, Location, Placement};
pub(crate) use program::{Constraint, Input, Operand, Program, Step, StepKind};
pub(crate) use registers::{Machine, Register, RegisterSet};
pub(crate) use writer::Writer;

use self::slots::SlotAssigner;
use self::walk::{Scan, Scratch};
use crate::ir::{Charge, Fault};

/// An exit lists this many registers in the memory that one move takes.
const REGISTERS_PER_MOVE: usize = 4;

#[derive(Default)]
pub(crate) struct Allocator {
    /// To be filled by the [`Writer`] of the program.
    pub(crate) liveness: Liveness,
    scratch: Scratch,
    slots: SlotAssigner,
    pub(crate) allocation: Allocation,
}

impl Allocator {
    pub(crate) fn run(&mut self, input: Input<'_>) -> Result<(), Fault> {
        let Self { liveness, scratch, slots, allocation } = self;
        allocation.reset(input);
        let mut locations = core::mem::take(&mut allocation.locations);
        let mut walk =
            Scan::new(input, liveness.finish(input)?, scratch, allocation, &mut locations);
        for &block in input.layout.order() {
            walk.enter_block(block);
            walk.allocate_steps();
            walk.leave_block();
            let moves = walk.output.edits.len() + walk.output.registers.len() / REGISTERS_PER_MOVE;
            input.function.charge(Charge::Moves, moves)?;
        }
        walk.compare_edges()?;
        walk.place_spills();
        slots.assign(input, &walk.lives, &walk.scratch.homed, walk.output)?;
        walk.order_edge_moves();
        (allocation.used, allocation.locations) = (walk.used, locations);
        Ok(())
    }
}
