//! Implicit checks: finds the exit stub for a processor's fault in compiled code, such as a null access or a stack overflow.
//!
//! This runs in a signal or interrupt handler, so it takes no lock, allocates nothing and calls neither
//! the host nor the embedder. The exit itself is taken after the handler has returned.

use core::sync::atomic::Ordering;

use super::space::{Space, WORD_BYTES};
use super::stubs::{self, DroppedExit};
use super::{Refusal, RuntimeError, Thread};
use crate::Code;

/// Where frames are left to the guard page, one of this size can pass there from above the limit before its check runs.
const LARGE_FRAME_BYTES: u32 = 4096;

/// A fault of the processor: a refused access, or a division's error.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[doc(alias("signal", "segfault"))]
pub struct Trap {
    /// The address of the instruction.
    pub program_counter: usize,
    /// `rsp`.
    pub stack_pointer: usize,
    /// What went wrong.
    pub kind: TrapKind,
}

/// What the processor objected to.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum TrapKind {
    /// An access to this address.
    Page(usize),
    /// A division.
    Division,
    /// Something without an address: one that is not canonical, or a stack with no room for a signal.
    Protection,
}

impl Trap {
    /// Where to resume, with all other registers as they were. `None` means that the fault is a real crash.
    ///
    /// # Safety
    ///
    /// The fault must have stopped the calling thread at an instruction in a host's reservation, and
    /// `thread` must be what `r15` then held. The caller must resume as told.
    pub unsafe fn recover(self, thread: *mut Thread) -> Option<usize> {
        // SAFETY: compiled code keeps its thread in `r15`, and nothing borrows that while it runs.
        let thread = unsafe { &mut *thread };
        let (installed, offset) = thread.space.find(self.program_counter as u64)?;
        let code = &installed.code;
        let is_overflow = match self.kind {
            TrapKind::Page(address) => self.is_in_frame(address, code),
            TrapKind::Division => false,
            TrapKind::Protection => thread.stack.is_exhausted_at(self.stack_pointer),
        };
        let resumption = if is_overflow {
            thread.dropped =
                DroppedExit { address: self.program_counter as u64, number: DroppedExit::NONE };
            stubs::drop_frames as *const () as usize
        } else {
            let found = code.faults.binary_search_by_key(&offset, |fault| fault.offset).ok()?;
            self.program_counter - offset as usize + code.faults[found].stub as usize
        };
        thread.has_faulted = true;
        Some(resumption)
    }

    /// The word that a push or a call would write counts too.
    fn is_in_frame(self, address: usize, code: &Code) -> bool {
        let lowest = self.stack_pointer.wrapping_sub(WORD_BYTES);
        address.wrapping_sub(lowest) < WORD_BYTES + code.frame_bytes as usize
    }
}

impl Space {
    /// Has the host catch faults from now on, if this code needs that or is safer for it.
    pub(super) fn expect_faults_of(&self, code: &Code) -> Result<(), RuntimeError> {
        let is_needed = !code.faults.is_empty() || code.overflow_exit.is_some();
        if is_needed || code.frame_bytes >= LARGE_FRAME_BYTES {
            match self.host.catch_faults() {
                Ok(()) => self.may_fault.store(true, Ordering::Relaxed),
                Err(refusal) if is_needed => return Err(RuntimeError::CannotCatchFaults(refusal)),
                Err(_) => {}
            }
        }
        Ok(())
    }
}

impl Thread {
    /// Code may have been installed since the last call, and by another thread.
    #[inline]
    pub(super) fn prepare_for_faults(&mut self) -> Result<(), Refusal> {
        if !self.catches_faults && self.space.may_fault.load(Ordering::Relaxed) {
            return self.start_catching_faults();
        }
        Ok(())
    }

    #[cold]
    pub(super) fn start_catching_faults(&mut self) -> Result<(), Refusal> {
        self.space.host.catch_faults()?;
        self.catches_faults = true;
        Ok(())
    }
}
