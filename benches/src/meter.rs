//! An allocator that measures each thread's memory.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

thread_local! {
    static LIVE: Cell<isize> = const { Cell::new(0) };
    static PEAK: Cell<isize> = const { Cell::new(0) };
    static MOVING_PEAK: Cell<isize> = const { Cell::new(0) };
    static REQUESTS: Cell<usize> = const { Cell::new(0) };
}

/// Make it the global allocator to use it.
pub struct Meter;

/// What some work has asked of the allocator.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    /// The most bytes that it had at once.
    pub peak_bytes: usize,
    /// The same for an allocator that cannot grow a block in place, and so has the old and the new one at once.
    pub moving_peak_bytes: usize,
    /// How often it allocated or reallocated.
    pub requests: usize,
}

impl Meter {
    /// Runs `work` on this thread.
    pub fn measure<T>(work: impl FnOnce() -> T) -> (T, Usage) {
        let (live, requests) = (LIVE.get(), REQUESTS.get());
        PEAK.set(live);
        MOVING_PEAK.set(live);
        let result = work();
        let [peak_bytes, moving_peak_bytes] =
            [&PEAK, &MOVING_PEAK].map(|peak| (peak.get() - live) as usize);
        (result, Usage { peak_bytes, moving_peak_bytes, requests: REQUESTS.get() - requests })
    }

    /// What this thread has allocated, less what it has freed.
    pub fn live_bytes() -> isize {
        LIVE.get()
    }

    fn note(old: usize, new: usize) {
        MOVING_PEAK.set(MOVING_PEAK.get().max(LIVE.get() + new as isize));
        LIVE.set(LIVE.get() - old as isize + new as isize);
        PEAK.set(PEAK.get().max(LIVE.get()));
        REQUESTS.set(REQUESTS.get() + usize::from(new > 0));
    }
}

// SAFETY: it only forwards to the system's allocator.
unsafe impl GlobalAlloc for Meter {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        Self::note(0, layout.size());
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        Self::note(layout.size(), size);
        // SAFETY: the caller's promise.
        unsafe { System.realloc(pointer, layout, size) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        Self::note(layout.size(), 0);
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}
