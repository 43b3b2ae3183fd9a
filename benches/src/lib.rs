//! Measures how fast Ripcord compiles, beside Cranelift under the `peers` feature.
//!
//! A [`Workload`] is a set of generated functions in a form that belongs to neither compiler. Each
//! [`Contender`] replays them into its own builder and compiles them, and both steps are timed.
//! `cargo xtask bench` prints the ratios; `cargo bench -p ripcord-benches` runs criterion.
//!
//! An [`Exiter`] measures the way back: the time of one exit.

#[cfg(feature = "peers")]
mod cranelift;
mod description;
mod exits;
mod generate;
mod growth;
mod meter;
mod ripcord;
mod runtime_growth;
mod workload;

use anyhow::Result;

#[cfg(feature = "peers")]
pub use cranelift::Cranelift;
pub use description::Description;
pub use exits::Exiter;
pub use growth::{Shape, ShapeLanguage};
pub use meter::{Meter, Usage};
pub use ripcord::{Ripcord, StageTimes};
pub use runtime_growth::{Job, Progress, RuntimeShape};
pub use workload::{Speculation, Workload};

/// A compiler under measurement. It keeps its working memory between functions.
pub trait Contender {
    /// Builds a function's IR and compiles it. Returns the bytes of machine code.
    fn compile(&mut self, description: &Description) -> Result<usize>;

    /// Compiles every function of a workload. Returns the bytes of machine code.
    fn compile_all(&mut self, workload: &Workload) -> Result<usize> {
        workload.functions.iter().map(|function| self.compile(function)).sum()
    }
}
