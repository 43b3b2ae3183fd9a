//! A stack machine that counts references, and embeds Ripcord as Python or PHP would.
//!
//! Its translation to IR has no retain or release, and its heap reports leaks, double frees and uses after free.
//! `docs/reference/counted-machine.md` describes its programs.
//!
//! ```
//! use ripcord_counted::{Program, Settings};
//!
//! let program = Program::assemble("function main()\n int 1; real 0.5; tuple 2; print")?;
//! let report = program.run(Settings { threshold: Some(0), ..Settings::default() })?;
//! assert_eq!((&report.output[..], &report.violations[..]), (&["(1, 0.5)".into()][..], &[][..]));
//! # Ok::<(), anyhow::Error>(())
//! ```

mod assemble;
mod collect;
mod generators;
mod heap;
mod interpret;
mod jit;
mod machine;
mod operations;
mod program;
mod report;
mod value;

pub use assemble::{AssemblyError, lines};
pub use program::Program;
pub use report::{Ending, Feature, Features, Report, Settings};
