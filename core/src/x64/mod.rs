//! The x86-64 target: instruction selection, the calling convention and the encoder.
//!
//! `select` turns IR into steps, each with a recipe. The allocator gives the steps' operands their
//! places, and `emit` follows the recipes through the `assembler`. Flags never live between steps.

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

pub(crate) use emit::{Emitter, Extras};
pub use features::CpuFeatures;
#[cfg(target_arch = "x86_64")]
pub(crate) use features::{identify, saved_state, time_stamp};
pub use output::Origin;
pub(crate) use output::{
    Home, MachineCode, Relocation, RelocationKind, Resumption, SiteRecord, Trapdoor,
};
pub(crate) use select::{Selector, Setting};
#[cfg(target_arch = "x86_64")]
pub(crate) use thunk::{StackWords, Thunk, ThunkContext};
pub use unwind::call_frame_instructions;
