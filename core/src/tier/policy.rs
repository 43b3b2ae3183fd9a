//! What an embedder can choose about tiering, and what it can tell the tier about costs.

use super::Unit;

/// How eagerly to compile.
#[derive(Clone, Copy, Debug)]
pub struct Policy {
    /// The calls of a function, or iterations of a loop, to interpret before compiling it. Prices and waits are in
    /// proportion to it, so with zero everything is compiled at its first entry.
    pub threshold: u32,
    /// The instructions of IR that a program may compile before it has earned any, so that a small one never waits.
    pub allowance: u64,
    /// How often a unit's code may be discarded before it must [stop guessing](super::Tier::may_guess). After eight
    /// times more it stays interpreted.
    pub guesses: u32,
    /// A unit stays interpreted if one activation of its code would take more native stack than this.
    pub stack_bytes: usize,
}

impl Default for Policy {
    fn default() -> Self {
        Self { threshold: 4000, allowance: 5000, guesses: 32, stack_bytes: usize::MAX }
    }
}

/// What a language can measure better than the tier can estimate. `()` measures nothing.
pub trait Costs {
    /// The instructions that the interpreter has run in all. The estimate is that each run of a unit covers the whole
    /// of it, which overrates a large function that is mostly cold.
    fn work(&self) -> Option<u64> {
        None
    }

    /// The instructions of IR that a unit's translation would make now, before inlining. It counts for no less than the
    /// estimate, which is four for each of bytecode. The tier asks only once the last price has been earned.
    fn price(&self, _unit: Unit) -> Option<u64> {
        None
    }

    /// Whether a function returns so soon that interpreting it is as quick as entering its code.
    fn is_brief(&self, _function: Unit) -> bool {
        false
    }
}

impl Costs for () {}
