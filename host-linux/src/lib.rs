//! Ripcord's host for Linux on x86-64.
//!
//! Code lives in one private anonymous mapping, whose pages are never writable, so that threads can go on running
//! while it changes, and a forked process has its own. Signal handlers are installed only once there is code that
//! may fault. Native backtraces pass through the code.
//!
//! ```
//! use ripcord_core::ir::{Block, Function, Schema, Signature, Type};
//! use ripcord_core::runtime::{Embedder, Exit, Outcome, Runtime, Thread, enter};
//! use ripcord_core::Compiler;
//! use ripcord_host_linux::LinuxHost;
//!
//! #[repr(C)]
//! struct Machine {
//!     thread: Thread,
//! }
//!
//! // SAFETY: the thread is the first field of a `repr(C)` type.
//! unsafe impl Embedder for Machine {
//!     fn exit(&mut self, _: &Exit) -> Outcome {
//!         Outcome::Abandon
//!     }
//! }
//!
//! let mut runtime = Runtime::new(LinuxHost::new()?)?;
//! let mut machine = Machine { thread: Thread::new(&mut runtime) };
//! let mut compiler = Compiler::new(runtime.options());
//!
//! let ticket = runtime.ticket();
//! let (schema, mut function) = (Schema::new(), Function::new());
//! let mut b = function.build(&schema, "double", &Signature::new(&[Type::I64], &[Type::I64]));
//! let x = b.parameters(Block::ENTRY)[0];
//! let sum = b.add(x, x);
//! b.ret(&[sum]);
//! let code = runtime.install(compiler.compile(&mut function, &schema, &mut ())?, ticket)?;
//!
//! // SAFETY: the function touches no memory and calls nothing.
//! let [result, _] = unsafe { enter(&mut machine, code, &[21]) }?;
//! assert_eq!(result, 42);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod elf;
mod forks;
#[cfg(feature = "gdb")]
mod gdb;
mod library;
mod mapping;
mod perf;
mod ranges;
mod replacing;
mod reservation;
mod signals;
mod stacks;
mod unwind_tables;
mod writing;

use std::num::NonZero;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};

pub use mapping::GuardedMemory;
use mapping::PAGE_BYTES;
use replacing::Replacer;
use reservation::Reservation;
use ripcord_core::runtime::{Access, Host, Refusal, Stack};
use ripcord_core::{Code, CpuFeatures};

const DEFAULT_RESERVATION_BYTES: usize = 1 << 30;
const SMALLEST_DEFAULT_BYTES: usize = 1 << 20;
/// Under a limit on addresses, the default takes one part in this many. The rest is for the heap and the stacks.
const SHARE_OF_LIMIT: usize = 8;

/// The loader calls this before `main`, or as a shared library is opened. Both jobs are best done before there is a
/// second thread: nobody can be in a `fork` yet, and the kernel has no other processors to wait for.
#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = {
    extern "C" fn at_load() {
        forks::watch();
        _ = writing::register_for_serializing();
    }
    at_load
};

/// The extensions that this processor has.
pub fn cpu_features() -> CpuFeatures {
    static FEATURES: OnceLock<CpuFeatures> = OnceLock::new();
    *forks::get_or_init(&FEATURES, CpuFeatures::detect)
}

/// A range of this process's addresses for a [`Runtime`](ripcord_core::runtime::Runtime).
#[derive(Debug)]
pub struct LinuxHost {
    /// First, so that it is dropped before the addresses can be used again.
    listing: OnceLock<ranges::Listing>,
    reservation: Reservation,
    replacer: Replacer,
    /// The first thread that has written or may run code, and whether there has been another.
    first_thread: OnceLock<u64>,
    is_shared: AtomicBool,
    replaces_pages: bool,
    has_perf_map: bool,
    #[cfg(feature = "gdb")]
    has_gdb: bool,
}

impl LinuxHost {
    /// Reserves 1 GiB of addresses, or fewer if the process is short of them. They take no memory until they are used.
    pub fn new() -> Result<Self, Refusal> {
        let limit = mapping::limit(libc::RLIMIT_AS as _).unwrap_or(usize::MAX);
        let mut bytes = DEFAULT_RESERVATION_BYTES.min(limit / SHARE_OF_LIMIT);
        loop {
            match Self::with_capacity(bytes) {
                Err(Refusal::OutOfMemory) if bytes > SMALLEST_DEFAULT_BYTES => bytes /= 2,
                outcome => return outcome,
            }
        }
    }

    /// Reserves this many bytes, rounded up to pages. About three quarters of them are the budget for code.
    pub fn with_capacity(bytes: usize) -> Result<Self, Refusal> {
        // A C linker takes from a static library only what something refers to.
        std::hint::black_box(&AT_LOAD);
        Ok(Self {
            listing: OnceLock::new(),
            reservation: Reservation::new(bytes)?,
            replacer: Replacer::default(),
            first_thread: OnceLock::new(),
            is_shared: AtomicBool::new(false),
            replaces_pages: false,
            has_perf_map: false,
            #[cfg(feature = "gdb")]
            has_gdb: false,
        })
    }

    /// The same, but it changes code by mapping new pages over the old, as it otherwise does only where writing to
    /// its own `mem` file is refused or has no effect. That is slower, and suits a sandbox that forbids opening files.
    #[must_use]
    pub fn replacing_pages(self) -> Self {
        Self { replaces_pages: true, ..self }
    }

    /// The same, but backtraces pass through its code even if it was made without `/proc` or without a descriptor to
    /// spare. In that case it calls `__register_frame`, after which libgcc before version 13 takes a lock to unwind. A
    /// profiler that interrupts a backtrace or a panic can then deadlock.
    #[must_use]
    pub fn with_registered_frames(mut self) -> Self {
        self.reservation.register();
        self
    }

    /// The same, but it lists each function in `/tmp/perf-PID.map`, for `perf report`.
    #[must_use]
    pub fn with_perf_map(self) -> Self {
        Self { has_perf_map: true, ..self }
    }

    /// The same, but it tells gdb of each function.
    #[cfg(feature = "gdb")]
    #[must_use]
    pub fn with_gdb(self) -> Self {
        Self { has_gdb: true, ..self }
    }

    /// Notes the calling thread, and says whether any other has been here.
    fn is_shared(&self) -> bool {
        // Not `thread::current`, which in a C program allocates a handle that leak checkers report.
        static THREADS: AtomicU64 = AtomicU64::new(0);
        thread_local!(static NUMBER: u64 = THREADS.fetch_add(1, Ordering::Relaxed));
        let own = NUMBER.with(|number| *number);
        let is_another = *self.first_thread.get_or_init(|| own) != own;
        self.is_shared.fetch_or(is_another, Ordering::SeqCst) | is_another
    }
}

// SAFETY: the mapping is private and stays until the drop, fresh anonymous pages are zeros, and neither way of
// writing takes a permission from any page.
unsafe impl Host for LinuxHost {
    fn reservation(&self) -> NonNull<[u8]> {
        self.reservation.mapping().0
    }

    fn page_bytes(&self) -> usize {
        PAGE_BYTES
    }

    fn features(&self) -> CpuFeatures {
        cpu_features()
    }

    fn identity(&self) -> NonZero<u32> {
        static RUNTIMES: AtomicU32 = AtomicU32::new(0);
        NonZero::<u32>::MIN.saturating_add(RUNTIMES.fetch_add(1, Ordering::Relaxed))
    }

    unsafe fn commit(&self, pages: Range<usize>, access: Access) -> Result<(), Refusal> {
        // SAFETY: the pages are in the reservation and unused.
        unsafe { self.reservation.mapping().protect(&pages, access) }?;
        if access == Access::Code {
            self.replacer.note_code_up_to(pages.end);
        }
        Ok(())
    }

    unsafe fn write_code(&self, runs: &[(usize, &[u8])]) -> Result<(), Refusal> {
        let code = self.reservation.mapping();
        let is_written = !self.replaces_pages
            && writing::through_the_kernel(code, runs).is_some()
            && self.fence_threads().is_ok();
        // SAFETY: the caller's promise.
        let replace = |&(offset, bytes)| unsafe { self.replacer.write(code, offset, bytes) };
        if is_written { Ok(()) } else { runs.iter().try_for_each(replace) }
    }

    fn can_fence_threads(&self) -> bool {
        writing::serialize_others().is_ok()
    }

    fn fence_threads(&self) -> Result<(), Refusal> {
        if self.is_shared() { writing::serialize_others() } else { Ok(()) }
    }

    fn announce(&self, address: u64, code: &Code) {
        if self.has_perf_map {
            // Code that a profile cannot name still runs.
            _ = perf::announce(address, code);
        }
        #[cfg(feature = "gdb")]
        if self.has_gdb {
            gdb::announce(address, code);
        }
    }

    #[cfg(feature = "gdb")]
    fn withdraw(&self, address: u64) {
        if self.has_gdb {
            gdb::withdraw(address);
        }
    }

    fn stack(&self) -> Stack {
        self.is_shared();
        // If this fails, so does `catch_faults` when that is needed.
        _ = signals::prepare_thread();
        stacks::own().unwrap_or_default()
    }

    fn catch_faults(&self) -> Result<(), Refusal> {
        self.listing.get_or_init(|| ranges::Listing::new(self.reservation()));
        signals::catch_faults()
    }
}
