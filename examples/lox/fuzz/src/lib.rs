//! Tests Lox's JIT against its interpreter, on generated programs.

mod check;
mod generate;
mod mode;
mod shrink;
mod worker;

pub use check::{Failure, Fault};
pub use generate::generate;
pub use mode::Mode;
pub use shrink::shrink;
pub use worker::{Counters, Worker, serve};
