//! All that Ripcord needs from the kernel.

use core::ops::Range;
use core::ptr::{self, NonNull};
use core::sync::atomic::{AtomicBool, Ordering};

use ripcord_core::runtime::{Access, Host, Refusal, Stack};
use x86_64::structures::paging::PageTableFlags;

use crate::memory::{CODE, DATA, PAGE, RESERVATION, STACK, protect};

static IS_TAKEN: AtomicBool = AtomicBool::new(false);

/// The owner of the one reservation.
pub(crate) struct KernelHost(());

impl KernelHost {
    pub(crate) fn new() -> Self {
        assert!(!IS_TAKEN.swap(true, Ordering::Relaxed), "there is one reservation");
        Self(())
    }
}

fn pointer(offset: usize) -> *mut u8 {
    ptr::with_exposed_provenance_mut(RESERVATION.start + offset)
}

fn addresses(offset: usize, bytes: usize) -> Range<usize> {
    pointer(offset).addr()..pointer(offset + bytes).addr()
}

// SAFETY: the reservation is this host's alone. There is one processor, and interrupts are off except within
// `timer::while_ticking`, which writes no code. So nothing runs code while it is writable, and flushing
// a page's translation serializes.
unsafe impl Host for KernelHost {
    fn reservation(&self) -> NonNull<[u8]> {
        NonNull::slice_from_raw_parts(
            NonNull::new(pointer(0)).expect("it is not at zero"),
            RESERVATION.len(),
        )
    }

    fn page_bytes(&self) -> usize {
        PAGE
    }

    unsafe fn commit(&self, pages: Range<usize>, access: Access) -> Result<(), Refusal> {
        // SAFETY: the pages are in the reservation and unused.
        unsafe {
            protect(addresses(pages.start, pages.len()), DATA);
            pointer(pages.start).write_bytes(0, pages.len());
            protect(
                addresses(pages.start, pages.len()),
                if access == Access::Code { CODE } else { DATA },
            );
        }
        Ok(())
    }

    unsafe fn write_code(&self, runs: &[(usize, &[u8])]) -> Result<(), Refusal> {
        for &(offset, bytes) in runs {
            // SAFETY: the pages are code, and are so again before anything else runs.
            unsafe {
                protect(addresses(offset, bytes.len()), DATA);
                pointer(offset).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
                protect(addresses(offset, bytes.len()), CODE);
            }
        }
        Ok(())
    }

    fn stack(&self) -> Stack {
        Stack::new(STACK)
    }

    /// The handlers are there from the start.
    fn catch_faults(&self) -> Result<(), Refusal> {
        Ok(())
    }
}

impl Drop for KernelHost {
    fn drop(&mut self) {
        // SAFETY: the runtime and all its threads are gone.
        unsafe { protect(RESERVATION, PageTableFlags::empty()) };
        IS_TAKEN.store(false, Ordering::Relaxed);
    }
}
