//! State that the GIL protects.

use std::cell::UnsafeCell;

pub(crate) struct Global<T>(UnsafeCell<T>);

// SAFETY: only the holder of the main interpreter's GIL gets at the content.
unsafe impl<T> Sync for Global<T> {}

impl<T> Global<T> {
    pub(crate) const fn new(content: T) -> Self {
        Self(UnsafeCell::new(content))
    }

    /// The result must be out of use before this is called again, or anything runs that may call it.
    #[inline]
    #[allow(clippy::mut_from_ref, reason = "the caller promises to be alone")]
    pub(crate) unsafe fn get(&self) -> &mut T {
        &mut *self.0.get()
    }
}
