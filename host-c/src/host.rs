//! A host that the embedder writes in C.

use core::ffi::{c_int, c_void};
use core::ops::Range;
use core::ptr::NonNull;

use ripcord_core::runtime::{Access, Host, Refusal};

use crate::pointer::required;
use crate::status::Result;

type Commit = extern "C" fn(data: *mut c_void, offset: usize, bytes: usize, is_code: bool) -> c_int;
type WriteCode =
    extern "C" fn(data: *mut c_void, offset: usize, source: *const u8, bytes: usize) -> c_int;

/// Memory for code, from your own kernel or system. The freestanding library needs one. Offsets count from `reservation`.
/// A callback returns zero, or an error number of yours. It must not call Ripcord.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct ripcord_host {
    /// What the callbacks get.
    pub data: *mut c_void,
    /// Addresses for this JIT alone, until it is freed.
    pub reservation: *mut c_void,
    /// Whole pages: at least four of them, and less than 2 GiB.
    pub reservation_bytes: usize,
    /// A power of two, and at least 64.
    pub page_bytes: usize,
    /// Backs pages with zeros: readable and executable for code, otherwise readable and writable.
    pub commit: Option<
        extern "C" fn(data: *mut c_void, offset: usize, bytes: usize, is_code: bool) -> c_int,
    >,
    /// Writes to pages of code, and returns once every processor would execute the new bytes. Other threads may be running
    /// code in the same pages.
    pub write_code: Option<
        extern "C" fn(data: *mut c_void, offset: usize, source: *const u8, bytes: usize) -> c_int,
    >,
}

pub(crate) struct EmbeddersHost {
    data: *mut c_void,
    reservation: NonNull<[u8]>,
    page_bytes: usize,
    commit: Commit,
    write_code: WriteCode,
}

impl EmbeddersHost {
    pub(crate) fn new(host: &ripcord_host) -> Result<Self> {
        let start = required(NonNull::new(host.reservation.cast()))?;
        Ok(Self {
            data: host.data,
            reservation: NonNull::slice_from_raw_parts(start, host.reservation_bytes),
            page_bytes: host.page_bytes,
            commit: required(host.commit)?,
            write_code: required(host.write_code)?,
        })
    }
}

fn outcome(error: c_int) -> core::result::Result<(), Refusal> {
    if error == 0 { Ok(()) } else { Err(Refusal::Other(error)) }
}

// SAFETY: the pointers are only passed on, and the embedder chooses the threads that its callbacks run on.
unsafe impl Send for EmbeddersHost {}
// SAFETY: likewise.
unsafe impl Sync for EmbeddersHost {}

// SAFETY: the header asks of `ripcord_host` what this trait does.
unsafe impl Host for EmbeddersHost {
    fn reservation(&self) -> NonNull<[u8]> {
        self.reservation
    }

    fn page_bytes(&self) -> usize {
        self.page_bytes
    }

    unsafe fn commit(
        &self,
        pages: Range<usize>,
        access: Access,
    ) -> core::result::Result<(), Refusal> {
        outcome((self.commit)(self.data, pages.start, pages.len(), access == Access::Code))
    }

    unsafe fn write_code(&self, runs: &[(usize, &[u8])]) -> core::result::Result<(), Refusal> {
        runs.iter().try_for_each(|&(offset, bytes)| {
            outcome((self.write_code)(self.data, offset, bytes.as_ptr(), bytes.len()))
        })
    }
}
