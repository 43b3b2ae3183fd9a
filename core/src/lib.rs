//! Ripcord, a speculative JIT compiler.

#![no_std]
#![deny(unsafe_code)]
#![cfg_attr(
    not(target_arch = "x86_64"),
    allow(dead_code, reason = "only the runtime reads some of `Code`")
)]

extern crate alloc;
#[cfg(test)]
extern crate std;

mod table;

pub mod ir;

mod analysis;

mod verify;

mod opt;

mod lower;

mod regalloc;

mod x64;

pub mod metadata;

#[cfg(target_arch = "x86_64")]
pub mod runtime;

mod code;
mod compiler;
#[cfg(feature = "disassembler")]
mod disassembly;

pub use code::Code;
pub use compiler::{Compiler, Options, Stage};
pub use ir::{Language, LanguageOperation};
pub use opt::{CallSite, Cause, CostCache, InlineLimits, Inlining, Log, Passes, Remark, Verdict};
pub use x64::{CpuFeatures, Origin};
