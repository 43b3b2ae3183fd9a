//! Running out of memory where there is no way to fail: in a box that compiled code makes, or in our own tables.
//!
//! A reserve is given up instead, and the JIT stands aside until it can get another. The interpreter then meets the shortage,
//! and raises `MemoryError` as it would have.

use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering};

use crate::cpython::*;

/// It is never touched, so it takes addresses and no memory.
const RESERVE_BYTES: usize = 8 << 20;

static RESERVE: AtomicPtr<libc::c_void> = AtomicPtr::new(null_mut());

/// Says whether there is a reserve now.
pub(super) unsafe fn reserve() -> bool {
    if !has_reserve() {
        let (access, flags) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        let pages = libc::mmap(null_mut(), RESERVE_BYTES, access, flags, -1, 0);
        RESERVE
            .store(if pages == libc::MAP_FAILED { null_mut() } else { pages }, Ordering::Relaxed);
    }
    has_reserve()
}

#[inline]
pub(super) fn has_reserve() -> bool {
    !RESERVE.load(Ordering::Relaxed).is_null()
}

#[cold]
pub(super) fn give_up_reserve() {
    let pages = RESERVE.swap(null_mut(), Ordering::Relaxed);
    if !pages.is_null() {
        // SAFETY: they are ours, and nothing points into them.
        unsafe { libc::munmap(pages, RESERVE_BYTES) };
    }
}

/// Whether a compile is likely to get what it needs, which is in proportion to its instructions.
pub(super) fn can_compile(instructions: usize) -> bool {
    const BYTES_PER_INSTRUCTION: usize = 16 << 10;
    let bytes = instructions * BYTES_PER_INSTRUCTION;
    // SAFETY: what it allocates is freed at once.
    bytes < RESERVE_BYTES / 2
        || unsafe {
            std::hint::black_box(libc::malloc(bytes))
                .as_mut()
                .map(|probe| libc::free(probe))
                .is_some()
        }
}

/// Makes a small object for compiled code. If that takes the reserve, the code exits at its next poll or call.
#[inline]
pub(crate) unsafe fn without_failing(make: impl Fn() -> Object) -> Object {
    #[cold]
    unsafe fn again(make: &dyn Fn() -> Object) -> Object {
        ffi::PyErr_Clear();
        give_up_reserve();
        (*ffi::PyThreadState_Get().cast::<ThreadState>())
            .eval_breaker
            .fetch_or(CALLS_TO_DO, Ordering::Relaxed);
        let object = make();
        assert!(!object.is_null(), "out of memory");
        object
    }
    let object = make();
    if object.is_null() { again(&make) } else { object }
}
