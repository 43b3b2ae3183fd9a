//! What an embedder can choose about a compile.

use super::PromiseCheck;
use crate::pipeline::Passes;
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
    pub check_promises: PromiseCheck,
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
    /// Whether every indirect call and jump is a retpoline, so that the processor does not speculate on its target.
    ///
    /// With this or [`return_thunks`](Self::return_thunks), the stubs that enter the code and take its exits have both.
    #[doc(alias = "spectre")]
    pub retpolines: bool,
    /// Whether every return goes through a thunk, so that the processor does not speculate on where it leads.
    #[doc(alias = "retbleed")]
    pub return_thunks: bool,
    /// A secret random number, with which every constant and offset of over 16 bits is blinded. Whoever wrote the
    /// program then cannot place such bytes in executable memory.
    #[doc(alias("constant_blinding", "jit_spraying"))]
    pub blinding: Option<u64>,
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
            check_promises: PromiseCheck::OFF,
            stress: false,
            origins: false,
            integer_only: false,
            landing_pads: false,
            retpolines: false,
            return_thunks: false,
            blinding: None,
            guard_page_checks: false,
            memory_budget: usize::MAX,
        }
    }
}

impl Options {
    /// The same options with retpolines, return thunks, and constants blinded by this secret random number.
    #[must_use]
    pub fn hardened(self, secret: u64) -> Self {
        Self { retpolines: true, return_thunks: true, blinding: Some(secret), ..self }
    }
}
