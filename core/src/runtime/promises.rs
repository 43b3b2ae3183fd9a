//! The runtime's half of the checking mode: it counts what helpers do, and reports a test that has failed.
//!
//! `visit_roots` and `invalidate` cannot reach the embedder, which has lent them part of itself. So they only leave
//! a trace, and each checked call looks for that when it returns. Until then nothing goes wrong, since every call of
//! checked code is a safepoint.

use core::cell::Cell;
use core::ptr;
use core::sync::atomic::{AtomicUsize, Ordering};

use super::space::Installed;
use super::{Embedder, Thread};
use crate::ir::RuntimeEvent;

/// How often each [`RuntimeEvent`] has been done on a thread.
#[derive(Default)]
#[repr(transparent)]
pub(super) struct EventCounts([Cell<u16>; RuntimeEvent::COUNT]);

impl EventCounts {
    pub(super) fn count(&self, event: RuntimeEvent) {
        self.0[event as usize].update(|count| count.wrapping_add(1));
    }
}

/// The latest breaking of an assumption, by any thread.
#[derive(Default)]
#[repr(C)]
pub(super) struct LatestBreak {
    number: AtomicUsize,
    /// An address on the stack of whoever did it.
    breaker: AtomicUsize,
}

impl LatestBreak {
    /// Checked code reads the number first, so it never pairs a new one with an old breaker.
    pub(super) fn note(&self, number: u64) {
        self.breaker.store(ptr::from_ref(&number).addr(), Ordering::Relaxed);
        self.number.store(number as usize, Ordering::Release);
    }
}

/// If an exit stands for a broken promise, tells the embedder and says so. The activation must then be abandoned.
///
/// # Safety
///
/// `thread` must be the context of the innermost `enter::<E>`, whose code has just taken that exit.
#[inline]
pub(super) unsafe fn report_broken<E: Embedder>(
    thread: *mut Thread,
    installed: &Installed,
    exit: usize,
) -> bool {
    let Some(broken) = installed.code.checks.as_ref().and_then(|checks| checks.broken_at(exit))
    else {
        return false;
    };
    // SAFETY: the context is an `E`, to which neither compiled code nor `enter` is using a reference.
    let embedder = unsafe { &mut *thread.cast::<E>() };
    // A walk must find no frames in this activation.
    Thread::of(embedder).last_stack_pointer = 0;
    embedder.promise_broken(broken);
    true
}
