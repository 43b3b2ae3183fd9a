//! Register allocation: one forward scan over SSA, in the manner of Go's and Maglev's allocators. With two registers:
//!
//! ```text
//! a = load [p]            mov rax, [rdi]
//! b = load [p + 8]        mov [rbp-8], rax     ; `a` is needed last, so it is spilled
//! c = load [p + 16]  =>   mov rax, [rdi+8]
//! d = add b, c            add rax, [rdi+16]
//! e = sub d, a            sub rax, [rbp-8]
//! ```
//!
//! Its input is a list of *steps*: machine instructions, or short runs of them, whose operands are still IR values.
//!
//! The scan keeps what each register holds. An operand that is not in one is reloaded, and when none is free, the value
//! whose next use is furthest away makes room: Belady's rule, as in Braun and Hack, "Register Spilling and Live-Range
//! Splitting for SSA-Form Programs". A block starts with the registers of its likeliest predecessor, and the other edges
//! are repaired with parallel moves. A loop's header first drops what the loop does not use and fetches what it does, and
//! each argument of the back edge is hinted to its parameter's register. So the back edge has little to repair.
//!
//! Each value has at most one register at a time, and one spill slot, its *home*, for its whole life. Being SSA, it need
//! be stored there only once. The scan notes each place where a store would be needed, and afterwards one store that
//! dominates them all replaces them if it runs no more often. A call in a cold block therefore spills and reloads there,
//! and costs the hot path nothing.
//!
//! A site keeps its state's values alive but does not use them: they may be at home. At a safepoint they must be, as must
//! all traced references, so the runtime never needs another frame's registers. Constants are rematerialized at each use.
//!
//! The allocator knows classes and constraints, and nothing of x86.
//!
//! The functions that run for every operand are `inline(always)`, here and in `x64`. Together that saves 1.6% of a compile.
//! Their choices that are hard to predict take no branch, which saves about 2% of compiling WebAssembly.

mod blocks;
mod builder;
mod checker;
mod dominator_ranges;
mod edges;
mod liveness;
mod output;
mod parallel_moves;
mod program;
mod ranges;
mod registers;
mod scan;
mod slots;
mod small_ranges;
mod spills;
mod steps;
#[cfg(test)]
mod tests;

pub(crate) use builder::ProgramBuilder;
pub use checker::AllocationCheck;
pub(crate) use liveness::Liveness;
pub(crate) use output::{Allocation, Edit, Location, Placement};
pub(crate) use program::{Constraint, Input, Operand, Program, Step, StepKind};
pub(crate) use registers::{Machine, Register, RegisterSet};

use self::scan::{Scan, Scratch};
use self::slots::SlotAssigner;
use crate::ir::{Charge, Fault};

/// An exit lists this many registers in the memory that one move takes.
const REGISTERS_PER_MOVE: usize = 4;

#[derive(Default)]
pub(crate) struct Allocator {
    /// To be filled by the [`ProgramBuilder`] of the program.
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
        let mut scan =
            Scan::new(input, liveness.finish(input)?, scratch, allocation, &mut locations);
        for &block in input.layout.order() {
            scan.enter_block(block);
            scan.allocate_steps();
            scan.leave_block();
            let moves = scan.output.edits.len() + scan.output.registers.len() / REGISTERS_PER_MOVE;
            input.function.charge(Charge::Moves, moves)?;
        }
        scan.compare_edges()?;
        scan.place_spills();
        slots.assign(input, &scan.intervals, &scan.scratch.homed, scan.output)?;
        scan.order_edge_moves();
        (allocation.used, allocation.locations) = (scan.used, locations);
        Ok(())
    }
}
