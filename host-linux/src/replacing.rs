//! Changes code by mapping changed copies over its pages, where the kernel will not write to them.
//!
//! The kernel never merges such a copy with its neighbours, and a process may have only about 65,000 mappings. So the
//! code is divided into chunks, of which only those written last are in pieces. An older one is replaced once more,
//! as a whole.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};
use std::{mem, ptr};

use ripcord_core::runtime::{Access, Refusal};

use crate::mapping::{Mapping, PAGE_BYTES, last_refusal};

/// With these, the default reservation takes about 5,000 mappings at most, and the first 8 MiB are never copied twice.
const CHUNK_BYTES: usize = 64 * PAGE_BYTES;
const MOST_SPLIT_CHUNKS: usize = 32;

#[derive(Debug, Default)]
pub(crate) struct Replacer {
    /// All before this is committed as code.
    code_end: AtomicUsize,
    /// The numbers of the chunks that may be in pieces, oldest first. Its lock keeps two copies of a page from crossing.
    split: Mutex<VecDeque<usize>>,
}

impl Replacer {
    pub(crate) fn note_code_up_to(&self, end: usize) {
        self.code_end.fetch_max(end, Ordering::Release);
    }

    /// # Safety
    ///
    /// The bytes must lie in pages of the mapping that have been noted as code.
    pub(crate) unsafe fn write(
        &self,
        code: &Mapping,
        offset: usize,
        bytes: &[u8],
    ) -> Result<(), Refusal> {
        let mut split = self.split.lock().unwrap_or_else(PoisonError::into_inner);
        let pages =
            offset - offset % PAGE_BYTES..(offset + bytes.len()).next_multiple_of(PAGE_BYTES);
        for chunk in pages.start / CHUNK_BYTES..pages.end.div_ceil(CHUNK_BYTES) {
            if split.contains(&chunk) {
                continue;
            }
            if split.len() == MOST_SPLIT_CHUNKS {
                let start = split[0] * CHUNK_BYTES;
                let end = self.code_end.load(Ordering::Acquire).min(start + CHUNK_BYTES);
                // SAFETY: the pages are code, and nothing in them changes.
                unsafe { replace(code, start..end, start, &[]) }?;
                split.pop_front();
            }
            split.push_back(chunk);
        }
        // SAFETY: the caller's promise.
        unsafe { replace(code, pages, offset, bytes) }
    }
}

/// Puts a changed copy of the pages in their place, in one step. To withdraw the old ones the kernel interrupts
/// every processor that may be running them, which serializes those.
///
/// # Safety
///
/// The pages must be committed as code, and the bytes at `offset` must lie in them.
unsafe fn replace(
    code: &Mapping,
    pages: Range<usize>,
    offset: usize,
    bytes: &[u8],
) -> Result<(), Refusal> {
    let (start, len) = (pages.start, pages.len());
    let copy = Mapping::reserve(len)?;
    // SAFETY: the copy is new and as long as the pages, which can be read. Once it has moved it is not dropped.
    unsafe {
        copy.protect(&(0..len), Access::Data)?;
        ptr::copy_nonoverlapping(code.pointer(start), copy.pointer(0), len);
        ptr::copy_nonoverlapping(bytes.as_ptr(), copy.pointer(offset - start), bytes.len());
        copy.protect(&(0..len), Access::Code)?;
        let flags = libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED;
        if libc::mremap(copy.pointer(0).cast(), len, len, flags, code.pointer(start))
            == libc::MAP_FAILED
        {
            return Err(last_refusal());
        }
    }
    mem::forget(copy);
    Ok(())
}
