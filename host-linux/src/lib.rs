//! Ripcord's host for Linux on x86-64.
//!
//! Code lives in one private anonymous mapping, whose pages are never writable and executable at once:
//! a write takes their execute permission away for as long as it lasts. Signal handlers are installed only
//! once there is code that may fault.
//!
//! ```
//! use ripcord_core::ir::{Block, Function, Schema, Signature, Type};
//! use ripcord_core::runtime::{Embedder, Exit, Outcome, Runtime, Thread, enter};
//! use ripcord_core::{Compiler, Options};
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
//! let mut machine = Machine { thread: Thread::new(&runtime) };
//! let mut compiler = Compiler::new(Options { features: runtime.features(), ..Options::default() });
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

mod mapping;
mod ranges;
mod signals;
mod stacks;

use std::ops::Range;
use std::ptr::NonNull;
use std::sync::OnceLock;
use std::{process, slice};

pub use mapping::GuardedMemory;
use mapping::{Mapping, PAGE_BYTES};
use ripcord_core::CpuFeatures;
use ripcord_core::runtime::{Access, Host, Refusal, Stack};

const DEFAULT_RESERVATION_BYTES: usize = 1 << 30;

/// The extensions that this processor has.
pub fn cpu_features() -> CpuFeatures {
    let mut features = CpuFeatures::empty();
    features.set(CpuFeatures::POPCNT, is_x86_feature_detected!("popcnt"));
    features.set(CpuFeatures::LZCNT, is_x86_feature_detected!("lzcnt"));
    features.set(CpuFeatures::BMI1, is_x86_feature_detected!("bmi1"));
    features.set(CpuFeatures::BMI2, is_x86_feature_detected!("bmi2"));
    features.set(CpuFeatures::SSE41, is_x86_feature_detected!("sse4.1"));
    features
}

/// A range of this process's addresses for a [`Runtime`](ripcord_core::runtime::Runtime).
#[derive(Debug)]
pub struct LinuxHost {
    /// First, so that it is dropped before the addresses can be used again.
    listing: OnceLock<ranges::Listing>,
    mapping: Mapping,
}

impl LinuxHost {
    /// Reserves 1 GiB of addresses. They take no memory until they are used.
    pub fn new() -> Result<Self, Refusal> {
        Self::with_capacity(DEFAULT_RESERVATION_BYTES)
    }

    /// Reserves this many bytes, rounded up to pages. About three quarters of them are for code.
    pub fn with_capacity(bytes: usize) -> Result<Self, Refusal> {
        Ok(Self { listing: OnceLock::new(), mapping: Mapping::reserve(bytes)? })
    }
}

// SAFETY: the mapping is private and stays until the drop, and fresh anonymous pages are zeros.
unsafe impl Host for LinuxHost {
    fn reservation(&self) -> NonNull<[u8]> {
        self.mapping.0
    }

    fn page_bytes(&self) -> usize {
        PAGE_BYTES
    }

    fn features(&self) -> CpuFeatures {
        cpu_features()
    }

    unsafe fn commit(&self, pages: Range<usize>, access: Access) -> Result<(), Refusal> {
        // SAFETY: the pages are in the reservation and unused.
        unsafe { self.mapping.protect(&pages, access) }
    }

    unsafe fn write_code(
        &self,
        pages: Range<usize>,
        write: &mut dyn FnMut(&mut [u8]),
    ) -> Result<(), Refusal> {
        // SAFETY: no other thread uses the pages, and this one returns to them only after this call.
        let written = unsafe {
            self.mapping.protect(&pages, Access::Data).map(|()| {
                write(slice::from_raw_parts_mut(self.mapping.pointer(pages.start), pages.len()))
            })
        };
        // Also after a refusal, which may have come when some of the pages were already changed.
        // SAFETY: the writable view is gone.
        if let Err(refusal) = unsafe { self.mapping.protect(&pages, Access::Code) } {
            // Frames on the stack may return into these pages, so there is no way to go on.
            eprintln!("ripcord: cannot make code executable again: {refusal}");
            process::abort();
        }
        written
    }

    fn stack(&self) -> Stack {
        stacks::own().unwrap_or_default()
    }

    fn catch_faults(&self) -> Result<(), Refusal> {
        self.listing.get_or_init(|| ranges::Listing::new(self.mapping.0));
        signals::prepare_thread()
    }
}
