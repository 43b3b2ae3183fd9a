//! The Lox language with a speculative JIT: a whole embedding of Ripcord, on `core` and `alloc` alone.
//!
//! The module `jit` is all that knows Ripcord. The rest is an ordinary bytecode interpreter with type
//! feedback and a moving collector.
//!
//! ```
//! use ripcord_lox::{Options, Stream, System, WriteFailed};
//!
//! struct Transcript(Vec<u8>);
//!
//! impl System for Transcript {
//!     fn write(&mut self, _: Stream, bytes: &[u8]) -> Result<(), WriteFailed> {
//!         self.0.extend(bytes);
//!         Ok(())
//!     }
//!     fn read_byte(&mut self) -> Option<u8> {
//!         None
//!     }
//!     fn clock(&self) -> std::time::Duration {
//!         Default::default()
//!     }
//! }
//!
//! let source = "var sum = 0; for (var i = 1; i <= 5000; i = i + 1) sum = sum + 2; print sum;";
//! let (mut transcript, host) = (Transcript(Vec::new()), ripcord_host_linux::LinuxHost::new()?);
//! let report = ripcord_lox::run(source, &Options::default(), &mut transcript, host);
//! assert_eq!(report.result, Ok(()));
//! assert_eq!(report.stats.loops_compiled, 1);
//! assert_eq!(transcript.0, b"10000\n");
//! # Ok::<(), ripcord_core::runtime::Refusal>(())
//! ```

#![no_std]

extern crate alloc;

mod bytecode;
mod class;
mod compile;
mod error;
mod feedback;
mod heap;
mod jit;
mod options;
mod report;
mod system;
mod table;
mod value;
mod vm;

use bytecode::Program;
pub use compile::MAX_SOURCE;
pub use error::{Error, SyntaxError, TraceLine};
pub use heap::Collect;
use jit::Jit;
pub use options::Options;
pub use report::{Report, Stats};
pub use ripcord_core::Passes;
use ripcord_core::runtime::Host;
pub use ripcord_core::runtime::Interrupter;
pub use system::{Stream, System, WriteFailed};
use vm::Vm;

/// Runs a program, and compiles its hot parts into memory from `host`. Whatever the host refuses
/// memory for is interpreted.
pub fn run(
    source: &str,
    options: &Options,
    system: &mut dyn System,
    host: impl Host + 'static,
) -> Report {
    with_program(source, |program| match Jit::new(program, host, options, system.interrupter()) {
        Ok(jit) => Vm::new(program, system, options.collect, jit).run(),
        Err(_) => {
            let mut vm = Vm::new(program, system, options.collect, ());
            vm.stats.compile_failures += 1;
            vm.run()
        }
    })
}

/// Runs a program in the interpreter alone.
pub fn interpret(source: &str, options: &Options, system: &mut dyn System) -> Report {
    with_program(source, |program| Vm::new(program, system, options.collect, ()).run())
}

fn with_program(source: &str, run: impl FnOnce(&Program) -> Report) -> Report {
    match compile::compile(source) {
        Ok(program) => run(&program),
        Err(error) => Report { result: Err(error), stats: Stats::default() },
    }
}
