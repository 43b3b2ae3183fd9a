//! What an embedder can choose about a compile, and the stages that it can watch.

use crate::opt::Passes;
use crate::regalloc::AllocationCheck;
use crate::x64::CpuFeatures;

/// How to compile.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// What the processor has. The default is the baseline, SSE2.
    pub features: CpuFeatures,
    /// The optional passes that run.
    pub passes: Passes,
    /// Whether to prove each register allocation right, and that reference counts balance. This is for testing Ripcord itself.
    pub check_allocation: AllocationCheck,
    /// Whether the code tests the embedder's [promises](crate::ir::Promise) as it runs, and reports a broken one to
    /// `Embedder::promise_broken`. Such code is several times larger and slower.
    pub check_promises: bool,
    /// Whether speculative exits can be forced at run time, to test an embedder's frame states.
    pub stress: bool,
    /// Whether the code remembers the IR instruction and source position of each machine instruction,
    /// for listings and profilers. That takes more memory than the code itself.
    pub origins: bool,
    /// Whether to refuse floats, so that neither the code nor its entry and exits touch a vector register. This is
    /// for a kernel that does not save them, and that builds core for a target without hardware floats.
    pub integer_only: bool,
    /// Whether every target of an indirect call or jump starts with `endbr64`.
    pub landing_pads: bool,
    /// Whether implicit stack checks cost no instruction, and let the code run into the stack's guard page. Every stack
    /// must then have one, and faults, signals and interrupts must all be handled on another stack, as in a kernel.
    pub guard_page_checks: bool,
    /// The most bytes that the compiler may hold at once, with the code that it returns and what it adds to the function.
    /// The need is reckoned generously, and a compile that might exceed it fails. What the language builds in one
    /// callback is counted when that returns.
    pub memory_budget: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            features: CpuFeatures::empty(),
            passes: Passes::all(),
            check_allocation: AllocationCheck::OFF,
            check_promises: false,
            stress: false,
            origins: false,
            integer_only: false,
            landing_pads: false,
            guard_page_checks: false,
            memory_budget: usize::MAX,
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
    /// Inserts write barriers.
    Barrier,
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

impl Stage {
    /// Its name, in lower case.
    pub const fn name(self) -> &'static str {
        match self {
            Stage::Verify => "verify",
            Stage::Promote => "promote",
            Stage::Simplify => "simplify",
            Stage::Sweep => "sweep",
            Stage::Inline => "inline",
            Stage::Trim => "trim",
            Stage::Clean => "clean",
            Stage::Peel => "peel",
            Stage::Carry => "carry",
            Stage::Unbox => "unbox",
            Stage::Escape => "escape",
            Stage::Barrier => "barrier",
            Stage::Own => "own",
            Stage::Lower => "lower",
            Stage::Select => "select",
            Stage::Allocate => "allocate",
            Stage::Encode => "encode",
            Stage::Describe => "describe",
        }
    }
}
