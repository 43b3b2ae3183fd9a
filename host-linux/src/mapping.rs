//! Ranges of this process's addresses, which start out inaccessible.

use std::io;
use std::ops::Range;
use std::ptr::{self, NonNull};

use libc::{PROT_EXEC, PROT_NONE, PROT_READ, PROT_WRITE};
use ripcord_core::runtime::{Access, Refusal};

pub(crate) const PAGE_BYTES: usize = 4096;

/// A private anonymous mapping. It takes no memory until it is used.
#[derive(Debug)]
pub(crate) struct Mapping(pub(crate) NonNull<[u8]>);

// SAFETY: a mapping belongs to the process, not to a thread.
unsafe impl Send for Mapping {}
// SAFETY: the method that changes the mapping is unsafe, and its callers keep other threads away.
unsafe impl Sync for Mapping {}

impl Mapping {
    pub(crate) fn reserve(bytes: usize) -> Result<Self, Refusal> {
        let bytes = bytes.checked_next_multiple_of(PAGE_BYTES).ok_or(Refusal::OutOfMemory)?;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: a new mapping at an address of the kernel's choice disturbs nothing.
        let base = unsafe { libc::mmap(ptr::null_mut(), bytes, PROT_NONE, flags, -1, 0) };
        let base = NonNull::new(base).filter(|_| base != libc::MAP_FAILED);
        Ok(Self(NonNull::slice_from_raw_parts(base.ok_or_else(last_refusal)?.cast(), bytes)))
    }

    pub(crate) fn pointer(&self, offset: usize) -> *mut u8 {
        self.0.cast::<u8>().as_ptr().wrapping_add(offset)
    }

    /// # Safety
    ///
    /// The pages must be in the mapping, and nothing may need a permission that they lose.
    pub(crate) unsafe fn protect(
        &self,
        pages: &Range<usize>,
        access: Access,
    ) -> Result<(), Refusal> {
        let protection = match access {
            Access::Code => PROT_READ | PROT_EXEC,
            Access::Data => PROT_READ | PROT_WRITE,
        };
        // SAFETY: the caller's promise.
        checked(unsafe {
            libc::mprotect(self.pointer(pages.start).cast(), pages.len(), protection)
        })
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: only raw pointers lead into the mapping, and their users keep it alive.
        unsafe { libc::munmap(self.pointer(0).cast(), self.0.len()) };
    }
}

/// The process's present limit on a resource, if it has one. C libraries differ in the type of its number.
pub(crate) fn limit(resource: u8) -> Option<usize> {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
    // SAFETY: the call writes only to the local.
    unsafe { libc::getrlimit(resource.into(), &mut limit) };
    (limit.rlim_cur != libc::RLIM_INFINITY).then_some(limit.rlim_cur as usize)
}

/// The outcome of a system call that returns zero for success.
pub(crate) fn checked(status: libc::c_int) -> Result<(), Refusal> {
    if status == 0 { Ok(()) } else { Err(last_refusal()) }
}

pub(crate) fn last_refusal() -> Refusal {
    match io::Error::last_os_error().raw_os_error().unwrap_or_default() {
        libc::ENOMEM => Refusal::OutOfMemory,
        libc::EACCES | libc::EPERM => Refusal::Forbidden,
        number => Refusal::Other(number),
    }
}

/// Memory that grows in place, followed by addresses at which every access faults.
#[derive(Debug)]
pub struct GuardedMemory {
    mapping: Mapping,
    accessible: usize,
}

impl GuardedMemory {
    /// Reserves this many bytes, rounded up to pages. None of them is accessible yet.
    pub fn reserve(bytes: usize) -> Result<Self, Refusal> {
        Ok(Self { mapping: Mapping::reserve(bytes)?, accessible: 0 })
    }

    /// Makes at least the first `bytes` accessible, in whole pages. New pages hold zeros.
    pub fn grow_to(&mut self, bytes: usize) -> Result<(), Refusal> {
        if bytes > self.mapping.0.len() {
            return Err(Refusal::OutOfMemory);
        }
        let end = bytes.next_multiple_of(PAGE_BYTES).max(self.accessible);
        // SAFETY: the pages are in the mapping, and had no permission to lose.
        unsafe { self.mapping.protect(&(self.accessible..end), Access::Data) }?;
        self.accessible = end;
        Ok(())
    }

    /// The accessible part. Its start never moves.
    pub fn accessible(&self) -> NonNull<[u8]> {
        NonNull::slice_from_raw_parts(self.mapping.0.cast(), self.accessible)
    }
}
