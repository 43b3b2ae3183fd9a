//! What the runtime needs from an operating system or a kernel.

use core::fmt;
use core::num::NonZero;
use core::ops::Range;
use core::ptr::NonNull;

use super::Stack;
use crate::table::mix;
use crate::x64::{identify, saved_state, time_stamp};
use crate::{Code, CpuFeatures};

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
/// 32-bit distances. Places in its methods are offsets into that.
///
/// # Safety
///
/// The reservation must stay in place, for the runtime's use alone, until the host is dropped. Each
/// method must do what it says, and a refusal must leave all committed pages usable.
pub unsafe trait Host: Send + Sync {
    /// The addresses: whole pages, at least four of them, and less than 2 GiB.
    fn reservation(&self) -> NonNull<[u8]>;

    /// The size of a page: a power of two, and at least 64.
    fn page_bytes(&self) -> usize;

    /// The extensions that the processor has.
    fn features(&self) -> CpuFeatures {
        CpuFeatures::detect()
    }

    /// A number that no other runtime has had, by which this one tells its ids from theirs. It is asked once.
    ///
    /// The default is a hash of the reservation's address and the processor's clock. A host that can keep a counter
    /// should use that.
    fn identity(&self) -> NonZero<u32> {
        // SAFETY: every x86-64 processor has the instruction, and it touches no memory.
        let hash = mix(mix(0, self.reservation().addr().get() as u64), unsafe { time_stamp() });
        NonZero::new(hash as u32).unwrap_or(NonZero::<u32>::MAX)
    }

    /// Backs pages with memory that is filled with zeros.
    ///
    /// # Safety
    ///
    /// The pages must lie in the reservation, and not be committed yet. All that lies before pages for code must be
    /// committed as code.
    unsafe fn commit(&self, pages: Range<usize>, access: Access) -> Result<(), Refusal>;

    /// Writes each run of bytes at its offset, and returns once every processor would execute them as written.
    /// After a refusal, some runs may have been written.
    ///
    /// Other threads may be running code in the same pages, which must therefore stay executable for them.
    /// A run that is longer than one byte is never being executed.
    ///
    /// # Safety
    ///
    /// The bytes must be committed as code.
    unsafe fn write_code(&self, runs: &[(usize, &[u8])]) -> Result<(), Refusal>;

    /// Whether [`fence_threads`](Self::fence_threads) works. It is asked once. If not, a thread executes a fence of its own
    /// each time that it goes into compiled code.
    fn can_fence_threads(&self) -> bool {
        false
    }

    /// Returns once every other thread that may run the code has executed a full memory fence, or has been switched out,
    /// since the call began. Freeing code needs that, and waits for as long as it is refused.
    fn fence_threads(&self) -> Result<(), Refusal> {
        Err(Refusal::Unsupported)
    }

    /// Tells of code that is about to run at this address, for a profiler or a debugger.
    fn announce(&self, _address: u64, _code: &Code) {}

    /// Tells that the code at this address has been freed.
    fn withdraw(&self, _address: u64) {}

    /// The calling thread's stack. Every thread calls this before it runs any code. If a thread needs anything of its own
    /// to catch faults, provide that here: code that faults can be installed while the thread is running.
    fn stack(&self) -> Stack {
        Stack::default()
    }

    /// From now on, gives the calling thread's faults in the reservation to
    /// [`Trap::recover`](super::Trap::recover), on a stack of their own. It is called often.
    ///
    /// A host that agrees must know its [`stack`](Self::stack), and never map the
    /// [null page](crate::ir::limits::NULL_PAGE_BYTES).
    fn catch_faults(&self) -> Result<(), Refusal> {
        Err(Refusal::Unsupported)
    }
}

impl CpuFeatures {
    /// Asks the processor. That is slow under a hypervisor, so keep the answer.
    pub fn detect() -> Self {
        // SAFETY: `decode` calls this only if the processor says that the system has enabled the instruction.
        Self::decode(identify, || unsafe { saved_state(0) })
    }
}
