//! Ripcord's checking host: an IR interpreter, a world to run programs in, and a generator of them.
//!
//! A [`Harness`] runs a [`Program`] in the interpreter and as native code, and compares all that they
//! do. `docs/reference/test-world.md` describes the world and its helpers.
//!
//! ```
//! use ripcord_core::ir::text::Module;
//! use ripcord_host_test::{Call, Harness, Program};
//!
//! let module = Module::parse("function double(x: i64) -> i64 {\n sum = add x, x\n return sum\n}")?;
//! let (program, mut harness) = (Program::link(module), Harness::new()?);
//! let report = harness.run(&program, &[Call::new(0, &[21])], harness.options())?;
//! assert_eq!(report.trace.to_string(), "return 42\n");
//! # Ok::<(), anyhow::Error>(())
//! ```

pub mod counted;
mod coverage;
mod generate;
mod harness;
pub mod heaps;
mod native;
mod oracle;
pub mod probe;
mod program;
mod random;
mod trace;
mod world;

pub use coverage::{feature_names, features_reached};
pub use generate::{Case, Recipe, converts, edge_values};
pub use harness::{Failure, Harness, Report, is_about_order};
pub use program::{Body, Call, Program, entry, helper, parse};
pub use random::Random;
pub use ripcord_counted::lines;
pub use trace::{Datum, Event, ExitImage, FrameImage, Moment, ObjectImage, Tally, Trace};
pub use world::{TestLanguage, layout, types};
