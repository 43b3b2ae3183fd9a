//! How much of the native stack compiled code may use.
//!
//! An explicit stack check fails where the reserve starts, and an implicit one in its middle, the *floor*. The second
//! half is for native code, which includes a signal's handler: that runs wherever the stack pointer happens to be.
//! Code without a check can still get there, so all that leads into native code first compares with the floor.

use core::ops::Range;

const LARGEST_RESERVE: usize = 128 << 10;

/// A native stack, whose last part is kept for exit handlers and native helpers.
///
/// The default is an unknown stack, on which no check fails.
#[derive(Clone, Copy, PartialEq, Eq, Debug, Default)]
#[repr(C)]
pub struct Stack {
    pub(super) limit: usize,
    /// Below this there is no room for a handler.
    pub(super) floor: usize,
    pub(super) end: usize,
}

impl Stack {
    /// A stack with these usable addresses. Its reserve is 128 KiB, or half of it if that is less.
    pub fn new(addresses: Range<usize>) -> Self {
        Self::with_reserve(addresses.start, LARGEST_RESERVE.min(addresses.len() / 2))
    }

    /// A stack whose lowest usable address is `end`. An exit's handler gets at least half of the reserve.
    #[inline]
    pub fn with_reserve(end: usize, bytes: usize) -> Self {
        Self { limit: end.saturating_add(bytes), floor: end.saturating_add(bytes / 2), end }
    }

    /// The same with another limit. The room that a handler is sure of stays as it is.
    #[must_use]
    pub fn with_limit(self, limit: usize) -> Self {
        Self { limit, ..self }
    }

    /// The lowest stack pointer that passes an explicit check.
    pub fn limit(self) -> usize {
        self.limit
    }

    /// The lowest usable address.
    pub fn end(self) -> usize {
        self.end
    }

    /// A pointer into some other stack is not judged.
    #[inline]
    pub(super) fn is_exhausted_at(self, stack_pointer: usize) -> bool {
        (self.end..self.floor).contains(&stack_pointer)
    }
}
