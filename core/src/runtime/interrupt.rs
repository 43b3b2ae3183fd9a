//! Asking a thread to leave compiled code at its next poll.
//!
//! Helpers hold the context as `&mut`, so nobody else may write to it. The flag is therefore a byte of
//! its own, which the context points to.

use alloc::sync::Arc;
use core::sync::atomic::{AtomicBool, Ordering};

/// Interrupts one [`Thread`](super::Thread), from any other or from a signal handler. It may outlive it.
#[derive(Clone, Debug, Default)]
pub struct Interrupter(pub(super) Arc<AtomicBool>);

impl Interrupter {
    /// Makes the next poll exit with [`Reason::Interrupted`](crate::ir::Reason::Interrupted). The exit's
    /// handler sees all that was written before this call. Requests that are waiting together count as one.
    ///
    /// It is one atomic instruction, and so safe in a signal handler.
    #[inline]
    pub fn interrupt(&self) {
        // Unlike a store, a swap passes on what an earlier request from another thread has published.
        self.0.swap(true, Ordering::Release);
    }

    /// Whether a request is waiting.
    #[inline]
    pub fn is_requested(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    /// Reads and clears the flag in one step, so a request is either seen now or left waiting.
    #[inline]
    pub fn take(&self) -> bool {
        self.is_requested() && self.0.swap(false, Ordering::Acquire)
    }
}
