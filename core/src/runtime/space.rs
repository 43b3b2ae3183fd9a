//! The host's reservation, and the way from an address to the code that it lies in.
//!
//! The reservation holds code, then data words (entry cells and object tables), then a bitmap with a bit
//! for each place where a function can start. The word before a function points to its record. A look-up
//! scans back to a set bit and reads that word: it takes no lock and allocates nothing, and a function
//! appears or goes by one atomic write.

use alloc::boxed::Box;
use core::fmt;
use core::ops::Range;
use core::ptr::{self, NonNull};
use core::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};

use super::counts::Counters;
use super::{Access, Host, RuntimeError};
use crate::Code;
use crate::x64::abi::CODE_ALIGNMENT;

pub(super) const WORD_BYTES: usize = size_of::<u64>();
/// The pointer to a function's record.
pub(super) const HEADER_BYTES: usize = WORD_BYTES;
const WORD_BITS: usize = u64::BITS as usize;
/// The bytes of code that one word of the bitmap covers.
const BITMAP_WORD_SPAN: usize = WORD_BITS * CODE_ALIGNMENT;
/// Data gets one page in this many.
const DATA_SHARE: usize = 4;
const SMALLEST_PAGE: usize = 64;

/// Names installed code.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
pub struct CodeId {
    pub(super) number: u32,
    pub(super) start: u32,
}

impl CodeId {
    /// The code's number. A runtime counts from zero, in the order of installation.
    pub const fn index(self) -> usize {
        self.number as usize
    }

    pub(super) const fn start(self) -> usize {
        self.start as usize
    }
}

impl fmt::Display for CodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "code{}", self.number)
    }
}

/// The record of installed code. It is only ever shared.
pub(super) struct Installed {
    pub(super) id: CodeId,
    pub(super) code: Code,
    /// Where its object table is in the reservation.
    pub(super) objects: usize,
    pub(super) counters: Counters,
}

/// A part of the reservation that is used, and committed, from its start.
pub(super) struct Area {
    range: Range<usize>,
    access: Access,
    committed: usize,
    /// Where the free part starts.
    pub(super) next: usize,
}

impl Area {
    fn new(range: Range<usize>, access: Access) -> Self {
        Self { committed: range.start, next: range.start, range, access }
    }

    pub(super) fn committed_bytes(&self) -> usize {
        self.committed - self.range.start
    }

    /// Commits all that lies before `end`.
    pub(super) fn commit(&mut self, space: &Space, end: usize) -> Result<(), RuntimeError> {
        if end > self.range.end {
            return Err(RuntimeError::Full);
        }
        if end > self.committed {
            let end = end.next_multiple_of(space.page_bytes);
            // SAFETY: the pages are in this area, past all that it has committed, and areas are apart.
            unsafe { space.host.commit(self.committed..end, self.access) }?;
            self.committed = end;
        }
        Ok(())
    }
}

/// What a runtime shares with its threads. It owns the records of all published code.
pub(super) struct Space {
    pub(super) host: Box<dyn Host>,
    base: NonNull<u8>,
    page_bytes: usize,
    bitmap: usize,
    /// All code ends before this, and the bitmap is committed that far.
    code_end: AtomicUsize,
    /// Whether each thread must have the host catch its faults.
    pub(super) may_fault: AtomicBool,
}

// SAFETY: `base` points into the host's memory, whose shared words are read and written atomically.
unsafe impl Send for Space {}
// SAFETY: as above; and only the one `Runtime` writes, through its `&mut` methods.
unsafe impl Sync for Space {}

impl Space {
    /// Divides the reservation into the areas for code, data and the bitmap.
    pub(super) fn new(host: Box<dyn Host>) -> Result<(Self, [Area; 3]), RuntimeError> {
        let (reservation, page_bytes) = (host.reservation(), host.page_bytes());
        let (base, len) = (reservation.cast::<u8>(), reservation.len());
        let has_pages = page_bytes.is_power_of_two() && page_bytes >= SMALLEST_PAGE;
        if !has_pages
            || !(base.addr().get() | len).is_multiple_of(page_bytes)
            || len / page_bytes < DATA_SHARE
            || i32::try_from(len).is_err()
        {
            return Err(RuntimeError::Reservation);
        }
        let bitmap_bytes = len.div_ceil(BITMAP_WORD_SPAN) * WORD_BYTES;
        let bitmap = len - bitmap_bytes.next_multiple_of(page_bytes);
        let data = bitmap - len / page_bytes / DATA_SHARE * page_bytes;
        let areas = [
            Area::new(0..data, Access::Code),
            Area::new(data..bitmap, Access::Data),
            Area::new(bitmap..len, Access::Data),
        ];
        let (code_end, may_fault) = Default::default();
        Ok((Self { host, base, page_bytes, bitmap, code_end, may_fault }, areas))
    }

    pub(super) fn address(&self, offset: usize) -> u64 {
        (self.base.as_ptr().expose_provenance() + offset) as u64
    }

    /// A word of data or of the bitmap.
    ///
    /// # Safety
    ///
    /// The offset must be aligned, and committed as data.
    #[inline]
    pub(super) unsafe fn word(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: committed pages stay as long as the host, which `self` owns.
        unsafe { self.base.add(offset).cast().as_ref() }
    }

    /// A row of the object table of code in this space.
    #[inline]
    pub(super) fn object(&self, installed: &Installed, row: usize) -> &AtomicU64 {
        assert!(row < installed.code.objects.len());
        // SAFETY: a record is made only once its table is committed.
        unsafe { self.word(installed.objects + row * WORD_BYTES) }
    }

    /// Lets `write` change the bytes in a range of the code area.
    ///
    /// # Safety
    ///
    /// The range must be committed, and the caller must be the `Runtime`, borrowed mutably.
    pub(super) unsafe fn write_code(
        &self,
        range: Range<usize>,
        mut write: impl FnMut(&mut [u8]),
    ) -> Result<(), RuntimeError> {
        let skipped = range.start % self.page_bytes;
        let pages = range.start - skipped..range.end.next_multiple_of(self.page_bytes);
        let mut write = |pages: &mut [u8]| write(&mut pages[skipped..][..range.len()]);
        // SAFETY: whole pages are committed, and `enter` has the promise that no other thread runs here.
        Ok(unsafe { self.host.write_code(pages, &mut write) }?)
    }

    /// How far the bitmap must be committed for code that ends here.
    pub(super) fn bitmap_end(&self, code_end: usize) -> usize {
        self.bitmap + code_end.div_ceil(BITMAP_WORD_SPAN) * WORD_BYTES
    }

    /// Makes a function known to look-ups, and takes over its record.
    ///
    /// # Safety
    ///
    /// The record must come from a `Box`, be in the function's header, and have its part of the bitmap
    /// committed.
    pub(super) unsafe fn publish(&self, installed: NonNull<Installed>) {
        // SAFETY: the record is alive, and this space frees it only when it is dropped.
        let installed = unsafe { installed.as_ref() };
        let start = installed.id.start();
        // SAFETY: the caller has committed this word.
        let word = unsafe { self.word(self.bitmap + start / BITMAP_WORD_SPAN * WORD_BYTES) };
        word.fetch_or(1 << (start / CODE_ALIGNMENT % WORD_BITS), Ordering::Release);
        self.code_end.fetch_max(start + installed.code.bytes.len(), Ordering::Release);
    }

    /// The record of the last function that starts at or before an offset.
    #[inline]
    fn preceding(&self, offset: usize) -> Option<NonNull<Installed>> {
        if offset >= self.code_end.load(Ordering::Acquire) {
            return None;
        }
        let mut mask = u64::MAX >> (WORD_BITS - 1 - offset / CODE_ALIGNMENT % WORD_BITS);
        let start = (0..=offset / BITMAP_WORD_SPAN).rev().find_map(|index| {
            // SAFETY: the bitmap is committed for all that is below `code_end`.
            let word = unsafe { self.word(self.bitmap + index * WORD_BYTES) };
            let starts = word.load(Ordering::Acquire) & core::mem::replace(&mut mask, u64::MAX);
            Some(index * BITMAP_WORD_SPAN + starts.checked_ilog2()? as usize * CODE_ALIGNMENT)
        })?;
        // SAFETY: a set bit means that the header before it has been written, and code is readable.
        let header = unsafe { self.base.add(start - HEADER_BYTES).cast::<usize>().read() };
        NonNull::new(ptr::with_exposed_provenance_mut(header))
    }

    /// The code that an address lies in, and how far into it.
    #[inline]
    pub(super) fn find(&self, address: u64) -> Option<(&Installed, u32)> {
        let offset = (address as usize).wrapping_sub(self.base.addr().get());
        // SAFETY: a published record lives as long as the space.
        let installed = unsafe { self.preceding(offset)?.as_ref() };
        let offset = offset - installed.id.start();
        (offset < installed.code.bytes.len()).then_some((installed, offset as u32))
    }

    #[inline]
    pub(super) fn get(&self, code: CodeId) -> Option<&Installed> {
        let (installed, _) = self.find(self.address(code.start()))?;
        (installed.id == code).then_some(installed)
    }
}

impl Drop for Space {
    fn drop(&mut self) {
        let mut end = *self.code_end.get_mut();
        while let Some(record) = end.checked_sub(1).and_then(|last| self.preceding(last)) {
            // SAFETY: `publish` took over the box, and the walk meets each record once.
            end = unsafe { Box::from_raw(record.as_ptr()) }.id.start();
        }
    }
}
