//! What a program needs from the world around it, other than memory.

use ripcord_core::runtime::Interrupter;

/// Where output goes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stream {
    /// What `print` writes.
    Output,
    /// What `print_error` writes, and the JIT's dumps and traces.
    Diagnostics,
    /// The JIT's web pages, each to follow [`Page::PREAMBLE`](ripcord_core::Page::PREAMBLE).
    #[cfg(feature = "disassembler")]
    Pages,
}

/// A stream took no more output. The program ends with a runtime error.
#[derive(Clone, Copy, Debug)]
pub struct WriteFailed;

/// Input, output and time.
pub trait System {
    /// Writes all of `bytes`.
    fn write(&mut self, stream: Stream, bytes: &[u8]) -> Result<(), WriteFailed>;

    /// The next byte of input, or `None` at its end.
    fn read_byte(&mut self) -> Option<u8>;

    /// The time since some fixed moment.
    fn clock(&self) -> core::time::Duration;

    /// A clone of the handle with which another thread or a signal handler can stop the program. It then
    /// ends with the runtime error "Interrupted." at its next call or iteration, compiled or not.
    fn interrupter(&mut self) -> Interrupter {
        Interrupter::default()
    }
}
