//! What the runtime needs from an operating system or a kernel.

use core::fmt;
use core::ops::Range;
use core::ptr::NonNull;

use super::Stack;
use crate::CpuFeatures;

/// What committed pages are for.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Access {
    /// Reading and executing.
    Code,
    /// Reading and writing.
    Data,
}

/// A host's "no".
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Refusal {
    /// It has no memory to give.
    OutOfMemory,
    /// Its policy forbids executable memory.
    Forbidden,
    /// It has no way to do that.
    Unsupported,
    /// Another cause, by the host's own number.
    Other(i32),
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Refusal::OutOfMemory => f.write_str("out of memory"),
            Refusal::Forbidden => f.write_str("executable memory is forbidden"),
            Refusal::Unsupported => f.write_str("not supported"),
            Refusal::Other(number) => write!(f, "host error {number}"),
        }
    }
}

impl core::error::Error for Refusal {}

/// The owner of one range of addresses, which holds all code and the data that code reaches by
/// 32-bit distances. Ranges in its methods are offsets into that, and cover whole pages.
///
/// # Safety
///
/// The reservation must stay in place, for the runtime's use alone, until the host is dropped. Each
/// method must do what it says, and a refusal must leave all committed pages as they were.
pub unsafe trait Host: Send + Sync {
    /// The addresses: whole pages, at least four of them, and less than 2 GiB.
    fn reservation(&self) -> NonNull<[u8]>;

    /// The size of a page: a power of two, and at least 64.
    fn page_bytes(&self) -> usize;

    /// The extensions that the processor has.
    fn features(&self) -> CpuFeatures;

    /// Backs pages with memory that is filled with zeros.
    ///
    /// # Safety
    ///
    /// The pages must lie in the reservation, and not be committed yet.
    unsafe fn commit(&self, pages: Range<usize>, access: Access) -> Result<(), Refusal>;

    /// Calls `write` once with a writable view of the pages, which may be at another address, and then
    /// has them execute as written. A refusal must come before that call.
    ///
    /// # Safety
    ///
    /// The pages must be committed as code, and no other thread may be using them.
    unsafe fn write_code(
        &self,
        pages: Range<usize>,
        write: &mut dyn FnMut(&mut [u8]),
    ) -> Result<(), Refusal>;

    /// The calling thread's stack.
    fn stack(&self) -> Stack {
        Stack::default()
    }

    /// From now on, gives the calling thread's faults in the reservation to
    /// [`Trap::recover`](super::Trap::recover), on a stack of their own. It is called often.
    ///
    /// A host that agrees must know its [`stack`](Self::stack), keep a guard page below that, and never map
    /// the [null page](crate::ir::limits::NULL_PAGE_BYTES).
    fn catch_faults(&self) -> Result<(), Refusal> {
        Err(Refusal::Unsupported)
    }
}
