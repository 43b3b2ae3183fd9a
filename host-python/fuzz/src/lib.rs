//! A differential fuzzer for Python: it generates programs, runs them on stock CPython and with
//! Ripcord, and shrinks those whose logs differ.

mod check;
mod generate;
mod grammar;
mod shrink;
mod worker;

pub use check::{Checker, Failure, Fault};
pub use generate::{Generator, generate};
pub use shrink::shrink;
pub use worker::{Counters, Mode};
