//! A JIT for stock CPython, as the extension module `ripcord._native`.
//!
//! | module | job |
//! | --- | --- |
//! | `cpython` | The interpreter's private structures and functions |
//! | `executors` | The patched instructions through which the interpreter calls us |
//! | `watchers` | Learning that code has come or gone, or that a global has changed |
//! | `bytecode`, `profile` | A code object, decoded, and all that is known of it |
//! | `operations` | What each opcode does in general |
//! | `classes`, `quiet` | What can be asked of a class, and done to an object, without running Python code |
//! | `generators`, `slots` | Making, resuming and suspending generators, also for C |
//! | `sinks`, `consumers` | Having a generator do the work of `sum`, `any` or a display, in place of yielding |
//! | `frames` | Pushing, unwinding and popping the interpreter's frames |
//! | `feedback` | An interpreter that runs those operations, and records what they meet |
//! | `translate` | Bytecode and feedback to IR |
//! | `jit` | Compiling, entering compiled code, and leaving it |
//! | `module` | What Python sees |
//!
//! # Safety
//!
//! Nearly every function here is `unsafe`, for the same reasons. The caller holds the main interpreter's GIL, which is
//! the lock for all of our state. Each pointer leads to a live object of the type that its name says. And no reference
//! to our state, or into an object, is held over anything that can run Python code. A function says what more it needs.

#![cfg(feature = "python")]
#![allow(unsafe_op_in_unsafe_fn, reason = "the contract above is that of every such operation")]

mod bytecode;
mod classes;
mod consumers;
mod cpython;
mod executors;
mod feedback;
mod frames;
mod generators;
mod jit;
mod module;
mod operations;
mod profile;
mod quiet;
mod sinks;
mod slots;
mod translate;
mod watchers;
