//! A host's range of addresses, made known to the process's unwinders once, whatever code comes and goes in it.
//!
//! The usual way to do that is `__register_frame`. But from its first call on, libgcc before version 13 takes a global
//! lock for each frame of every backtrace, panic and exception. A profiling signal that arrives meanwhile deadlocks, and so
//! does a child that is forked meanwhile. Unwinders find a shared library's tables without that lock, so the range is
//! loaded as one. If that fails, backtraces that stop early are the lesser harm.

use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;

use ripcord_core::runtime::Refusal;

use crate::library::{self, Library};
use crate::mapping::{Mapping, PAGE_BYTES};
use crate::{forks, signals, unwind_tables};

unsafe extern "C" {
    fn __register_frame(function: *const u8);
    fn __deregister_frame(function: *const u8);
    fn _Unwind_Find_FDE(address: *const u8, bases: &mut [usize; 3]) -> *const c_void;
}

#[derive(Debug)]
pub(crate) struct Reservation {
    /// The library unmaps it, if there is one.
    mapping: ManuallyDrop<Mapping>,
    library: Option<Library>,
    /// The unwind tables, if they are registered.
    registered: Option<Vec<u8>>,
}

impl Reservation {
    /// Reserves this many bytes, rounded up to pages.
    pub(crate) fn new(bytes: usize) -> Result<Self, Refusal> {
        let bytes = bytes.checked_next_multiple_of(PAGE_BYTES);
        let bytes =
            bytes.filter(|&bytes| bytes <= isize::MAX as usize).ok_or(Refusal::OutOfMemory)?;
        let tables = unwind_tables::for_code(library::DISTANCE, bytes);
        let (mapping, library) = match undisturbed(|| Library::load(&tables, bytes)) {
            Some((library, start)) => {
                (Mapping(NonNull::slice_from_raw_parts(start, bytes)), Some(library))
            }
            None => (Mapping::reserve(bytes)?, None),
        };
        let mut reservation =
            Self { mapping: ManuallyDrop::new(mapping), library, registered: None };
        // Rust's targets for musl unwind with LLVM's library, whose look-ups do not exclude each other.
        if cfg!(target_env = "musl") {
            reservation.register();
        }
        Ok(reservation)
    }

    pub(crate) fn mapping(&self) -> &Mapping {
        &self.mapping
    }

    /// Registers unwind tables, unless unwinders can find some already.
    pub(crate) fn register(&mut self) {
        if self.library.is_some() || self.registered.is_some() {
            return;
        }
        let (start, bytes) = (self.mapping.pointer(0), self.mapping.0.len());
        // What the tables hold depends on where they are, but their length does not.
        let tables = self.registered.insert(unwind_tables::for_code(0, bytes));
        let distance = start.addr().wrapping_sub(tables.as_ptr().addr());
        tables.copy_from_slice(&unwind_tables::for_code(distance, bytes));
        // SAFETY: the tables stay in place and unchanged until they are deregistered.
        undisturbed(|| unsafe {
            __register_frame(tables[unwind_tables::FUNCTION..].as_ptr());
            // libgcc allocates at the first look-up, which must not be a signal handler's.
            _Unwind_Find_FDE(start, &mut [0; _]);
        });
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        // SAFETY: no code in the range is running, these are the registered tables, and the mapping is not used again.
        undisturbed(|| unsafe {
            if let Some(tables) = &self.registered {
                __deregister_frame(tables[unwind_tables::FUNCTION..].as_ptr());
            }
            match self.library.take() {
                Some(library) => drop(library),
                None => ManuallyDrop::drop(&mut self.mapping),
            }
        });
    }
}

/// Changes the loader's or the unwinder's lists, which neither a profiler's handler nor a child may find half changed.
fn undisturbed<T>(change: impl FnOnce() -> T) -> T {
    let _forks = forks::delay();
    signals::while_blocked(change)
}
