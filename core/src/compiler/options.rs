//! What an embedder can choose about a compile, and the stages that it can watch.

use crate::opt::Passes;
use crate::x64::CpuFeatures;

/// How to compile.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Options {
    /// What the processor has. The default is the baseline, SSE2.
    pub features: CpuFeatures,
    /// The optional passes that run.
    pub passes: Passes,
    /// Whether to prove each register allocation right. This is for testing Ripcord itself.
    pub check_allocation: bool,
    /// Whether speculative exits can be forced at run time, to test an embedder's frame states.
    pub stress: bool,
    /// Whether the code remembers the IR instruction and source position of each machine instruction,
    /// for listings and profilers. That takes more memory than the code itself.
    pub origins: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            features: CpuFeatures::empty(),
            passes: Passes::all(),
            check_allocation: false,
            stress: false,
            origins: false,
        }
    }
}

/// A step of the pipeline. One with nothing to do is skipped, and some run more than once.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Stage {
    /// Checks the IR.
    Verify,
    /// Turns variables into SSA values.
    Promote,
    /// Folds, numbers values, and removes needless checks and accesses.
    Simplify,
    /// Removes dead code.
    Sweep,
    /// Puts callees' bodies in place of calls.
    Inline,
    /// Drops the slots, polls and hints that nothing can observe.
    Trim,
    /// Merges blocks and threads jumps.
    Clean,
    /// Peels the first iteration off loops.
    Peel,
    /// Keeps what a loop stores and loads again in a variable.
    Carry,
    /// Passes raw values in place of boxes.
    Unbox,
    /// Removes allocations, or puts them off.
    Escape,
    /// Inserts retains and releases.
    Own,
    /// Expands the language's operations and those that the processor lacks. What it adds then goes
    /// through the stages above.
    Lower,
    /// Picks machine instructions.
    Select,
    /// Assigns registers and frame slots.
    Allocate,
    /// Writes the machine code.
    Encode,
    /// Writes the metadata.
    Describe,
}
