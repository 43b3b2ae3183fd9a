//! A host's range of addresses, made known to the process's unwinders once, whatever code comes and goes in it.
//!
//! The usual way to do that is `__register_frame`. But from its first call on, libgcc before version 13 takes a global
//! lock for each frame of every backtrace, panic and exception. A profiling signal that arrives meanwhile deadlocks, and so
//! does a child that is forked meanwhile. Unwinders find a shared library's tables without that lock, so the range is
//! loaded as one. Only where that cannot be done is it registered.

use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::ptr::{self, NonNull};

use ripcord_core::runtime::{Access, Refusal};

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
    /// Part of what the owner unmaps.
    mapping: ManuallyDrop<Mapping>,
    owner: Option<Owner>,
}

#[derive(Debug)]
#[expect(dead_code, reason = "each is kept only to be dropped")]
enum Owner {
    Loaded(Library),
    Registered(Registration),
}

impl Reservation {
    /// Reserves this many bytes, rounded up to pages.
    pub(crate) fn new(bytes: usize) -> Result<Self, Refusal> {
        let bytes = bytes.checked_next_multiple_of(PAGE_BYTES);
        let bytes =
            bytes.filter(|&bytes| isize::try_from(bytes).is_ok()).ok_or(Refusal::OutOfMemory)?;
        let tables = unwind_tables::for_code(library::DISTANCE, bytes);
        let (owner, start) = undisturbed(|| match Library::load(&tables, bytes) {
            Some((library, start)) => Ok((Owner::Loaded(library), start)),
            None => Registration::new(bytes).map(|(kept, start)| (Owner::Registered(kept), start)),
        })?;
        let mapping = ManuallyDrop::new(Mapping(NonNull::slice_from_raw_parts(start, bytes)));
        Ok(Self { mapping, owner: Some(owner) })
    }

    pub(crate) fn mapping(&self) -> &Mapping {
        &self.mapping
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        undisturbed(|| self.owner = None);
    }
}

/// Changes the loader's or the unwinder's lists, which neither a profiler's handler nor a child may find half changed.
fn undisturbed<T>(change: impl FnOnce() -> T) -> T {
    let _forks = forks::delay();
    signals::while_blocked(change)
}

/// A page of registered tables, and then the range that they describe.
#[derive(Debug)]
struct Registration(Mapping);

impl Registration {
    /// Also says where the range starts.
    fn new(bytes: usize) -> Result<(Self, NonNull<u8>), Refusal> {
        let mapping = Mapping::reserve(PAGE_BYTES + bytes)?;
        let tables = unwind_tables::for_code(PAGE_BYTES, bytes);
        // SAFETY: the first page is new and has room for the tables, which stay until they are deregistered.
        unsafe {
            mapping.protect(&(0..PAGE_BYTES), Access::Data)?;
            ptr::copy_nonoverlapping(tables.as_ptr(), mapping.pointer(0), tables.len());
            __register_frame(mapping.pointer(unwind_tables::FUNCTION));
            let start = mapping.0.cast::<u8>().add(PAGE_BYTES);
            // libgcc allocates at the first look-up, which must not be a signal handler's.
            _Unwind_Find_FDE(start.as_ptr(), &mut [0; _]);
            Ok((Self(mapping), start))
        }
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        // SAFETY: `new` registered it, and no code in the range is running.
        unsafe { __deregister_frame(self.0.pointer(unwind_tables::FUNCTION)) };
    }
}
