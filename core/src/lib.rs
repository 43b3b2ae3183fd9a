//! Ripcord is a speculative JIT compiler for a language runtime or a kernel to embed.
//!
//! Declare the runtime once in an [`ir::Schema`]. Describe a function's likely path through an
//! [`ir::Builder`], with guards and the interpreter state to return to. A [`Compiler`] turns that into
//! [`Code`], which the `runtime` module installs and enters. When a guard fails, the runtime hands back
//! the interpreter's frames.

#![cfg_attr(not(test), no_std)]
#![deny(unsafe_code)]
#![cfg_attr(
    not(target_arch = "x86_64"),
    allow(dead_code, unused_imports, reason = "some items are only for the runtime")
)]

extern crate alloc;
#[cfg(test)]
extern crate self as ripcord_core;

// Each module imports only from those before it.
mod list;
mod sort;
mod table;

mod pipeline;

pub mod ir;

pub mod frontend;

mod analysis;

mod verify;

mod opt;

mod lower;

mod regalloc;

mod x64;

pub mod metadata;

mod compiler;

#[cfg(target_arch = "x86_64")]
pub mod runtime;

#[cfg(test)]
mod growth;

#[cfg(feature = "disassembler")]
mod disassembly;
#[cfg(feature = "disassembler")]
mod page;

#[cfg(target_arch = "x86_64")]
pub mod tier;

pub use compiler::{Code, Compiler, Options, PromiseCheck};
pub use ir::{Language, LanguageOperation};
pub use opt::{CallSite, Cause, CostCache, InlineLimits, Inlining, Log, Remark, Verdict};
#[cfg(feature = "disassembler")]
pub use page::Page;
pub use pipeline::{Passes, Stage};
pub use regalloc::AllocationCheck;
pub use x64::{CpuFeatures, Origin, call_frame_instructions};
