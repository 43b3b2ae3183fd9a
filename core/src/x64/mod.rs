//! The x86-64 target: instruction selection, the calling convention and the encoder.
//!
//! ```text
//! IR                        step, with its recipe           machine code
//! v = load.i64 [p + 8]
//! w = add x, v         =>   Binary(Add, Memory) x, p -> w   =>   add rax, [rdi+8]
//! ```
//!
//! `select` turns IR into steps, each with a recipe that says which instructions to write. The allocator gives the steps'
//! operands their places, and `emit` follows the recipes through the `assembler`. No step relies on another's flags, though
//! the emitter leaves out a test whose answer they happen to hold.
//!
//! The functions that run for every operand or byte are `inline(always)`, here and in `regalloc`. Together that saves 1.6% of
//! a compile.

pub(crate) mod abi;
mod assembler;
mod emit;
mod features;
mod output;
mod recipe;
mod select;
#[cfg(target_arch = "x86_64")]
mod thunk;
mod unwind;

pub(crate) use emit::{EmitOptions, Emitter};
pub use features::CpuFeatures;
#[cfg(target_arch = "x86_64")]
pub(crate) use features::{identify, saved_state, time_stamp};
pub use output::Origin;
pub(crate) use output::{
    Home, ImplicitExit, MachineCode, Relocation, RelocationKind, Resumption, SiteRecord,
};
pub(crate) use select::{SelectInput, Selector};
#[cfg(target_arch = "x86_64")]
pub(crate) use thunk::{StackWords, Thunk, ThunkContext};
pub use unwind::call_frame_instructions;
