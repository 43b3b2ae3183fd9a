//! How to run a program.

use core::num::NonZeroU64;

use ripcord_core::Passes;

use crate::heap::Collect;

/// Settings for a run. None of them changes what a program prints.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// When to collect garbage.
    pub collect: Collect,
    /// The calls of a function, or iterations of a loop, to interpret before compiling it. With zero,
    /// everything is compiled at its first entry.
    pub threshold: u32,
    /// Forces an exit each time that this many guards have run.
    pub stress_deopt: Option<NonZeroU64>,
    /// Makes compiled code test Lox's promises to the compiler. A broken one ends the process.
    pub check_promises: bool,
    /// The optimizations that run.
    pub passes: Passes,
    /// Writes what each pass did to each unit, and why, to the diagnostics.
    pub explain: bool,
    /// Writes each unit's optimized IR to the diagnostics.
    pub dump_ir: bool,
    /// Writes each unit's machine code to the diagnostics, given the `disassembler` feature.
    pub dump_asm: bool,
    /// Writes a web page of each compile to a stream of its own, given the `disassembler` feature.
    pub dump_html: bool,
    /// Writes each exit's reason and frames to the diagnostics, and the hottest exits at the end.
    pub trace_deopt: bool,
    /// How much native stack is free. Calls that would not fit in it are interpreted.
    pub native_stack_bytes: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            collect: Collect::WhenFull,
            threshold: 4000,
            stress_deopt: None,
            check_promises: false,
            passes: Passes::all(),
            explain: false,
            dump_ir: false,
            dump_asm: false,
            dump_html: false,
            trace_deopt: false,
            native_stack_bytes: 1 << 20,
        }
    }
}
