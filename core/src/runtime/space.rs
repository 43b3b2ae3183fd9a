//! The host's reservation, and the way from an address to the code that it lies in.
//!
//! The reservation holds code, then data words (entry cells and object tables), then a bitmap with two bits
//! for each place where a function can start: whether one does, and whether it may still be entered. The word
//! before a function points to its record. A look-up scans back to a set bit and reads that word: it takes no
//! lock and allocates nothing, and a function appears or goes by one atomic write.

use alloc::boxed::Box;
use alloc::sync::Arc;
use core::fmt;
use core::num::NonZero;
use core::ops::Range;
use core::ptr::{self, NonNull};
use core::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};

use super::area::Area;
use super::enter::SignatureMasks;
use super::entry_pointers::PointerRecord;
use super::epoch::SharedState;
use super::exit_counts::Counters;
use super::{Access, Host, RuntimeError};
use crate::x64::abi::CODE_ALIGNMENT;
use crate::{Code, CpuFeatures};

pub(super) const WORD_BYTES: usize = size_of::<u64>();
/// The pointer to a function's record.
pub(super) const HEADER_BYTES: usize = WORD_BYTES;
const WORD_BITS: usize = u64::BITS as usize;
/// The bytes of code that one word of the bitmap covers.
const BITMAP_WORD_SPAN: usize = WORD_BITS * CODE_ALIGNMENT;
/// Each word of starts is followed by the word of those that may be entered.
const BITMAP_ROW_BYTES: usize = 2 * WORD_BYTES;
/// Data gets one page in this many.
const DATA_SHARE: usize = 4;
const SMALLEST_PAGE: usize = 64;

/// Names installed code. No other code gets the same id, even after it has been freed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
pub struct CodeId {
    pub(super) number: u64,
    pub(super) start: u32,
    /// Tells it from the ids of other runtimes.
    pub(super) runtime: NonZero<u32>,
}

impl CodeId {
    /// The code's number. A runtime counts from zero, in the order of installation.
    pub const fn index(self) -> usize {
        self.number as usize
    }

    /// The id as two words, for a binding to another language.
    pub const fn to_bits(self) -> [u64; 2] {
        [self.number, (self.runtime.get() as u64) << u32::BITS | self.start as u64]
    }

    /// The id that has these [bits](Self::to_bits). Zeros give none, and a runtime refuses any id that it did not give out.
    pub fn from_bits([number, place]: [u64; 2]) -> Option<Self> {
        let runtime = NonZero::new((place >> u32::BITS) as u32)?;
        let id = Self { number, start: place as u32, runtime };
        // Look-ups rely on this.
        id.start().is_multiple_of(CODE_ALIGNMENT).then_some(id)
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
    pub(super) masks: SignatureMasks,
    /// If the code is an entry pointer's thunk, what that refers to.
    pub(super) pointer: Option<Arc<PointerRecord>>,
}

impl Installed {
    /// Each extent ends where the header of aligned code can start.
    pub(super) fn extent_bytes(code: &Code) -> usize {
        (HEADER_BYTES + code.bytes.len()).next_multiple_of(CODE_ALIGNMENT)
    }

    /// Where its header, its code and its padding are.
    pub(super) fn extent(&self) -> Range<usize> {
        let start = self.id.start() - HEADER_BYTES;
        start..start + Self::extent_bytes(&self.code)
    }
}

/// What a runtime shares with its threads. It owns the records of all published code.
pub(super) struct Space {
    pub(super) host: Box<dyn Host>,
    base: NonNull<u8>,
    pub(super) page_bytes: usize,
    pub(super) features: CpuFeatures,
    pub(super) shared: SharedState,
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
        let bitmap_bytes = len.div_ceil(BITMAP_WORD_SPAN) * BITMAP_ROW_BYTES;
        let bitmap = len - bitmap_bytes.next_multiple_of(page_bytes);
        let data = bitmap - len / page_bytes / DATA_SHARE * page_bytes;
        let areas = [
            Area::new(0..data, Access::Code, CODE_ALIGNMENT - HEADER_BYTES),
            Area::new(data..bitmap, Access::Data, 0),
            Area::new(bitmap..len, Access::Data, 0),
        ];
        let (features, shared) = (host.features(), SharedState::new(&*host));
        let (code_end, may_fault) = Default::default();
        Ok((Self { host, base, page_bytes, features, shared, bitmap, code_end, may_fault }, areas))
    }

    #[inline]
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

    /// How far the bitmap must be committed for code that ends here.
    pub(super) fn bitmap_end(&self, code_end: usize) -> usize {
        self.bitmap + code_end.div_ceil(BITMAP_WORD_SPAN) * BITMAP_ROW_BYTES
    }

    /// Makes a function known to look-ups, and takes over its record.
    ///
    /// # Safety
    ///
    /// The record must come from a `Box`, be in the function's header, and have its part of the bitmap
    /// committed.
    pub(super) unsafe fn publish(&self, installed: NonNull<Installed>) {
        // SAFETY: the record is alive until it is withdrawn.
        let Installed { id, code, pointer, .. } = unsafe { installed.as_ref() };
        self.host.announce(self.address(id.start()), code);
        self.code_end.fetch_max(id.start() + code.bytes.len(), Ordering::Release);
        if let Some((words, bit)) = self.bits(*id) {
            // A thunk is no function for `enter` to call.
            let words = &words[..if pointer.is_some() { 1 } else { words.len() }];
            words.iter().for_each(|word| _ = word.fetch_or(bit, Ordering::Release));
        }
    }

    /// The two words of the bitmap for a code's start, and its bit in them.
    #[inline]
    fn bits(&self, code: CodeId) -> Option<([&AtomicU64; 2], u64)> {
        let start = Some(code.start())
            .filter(|&address| address < self.code_end.load(Ordering::Acquire))?;
        let row = self.bitmap + start / BITMAP_WORD_SPAN * BITMAP_ROW_BYTES;
        // SAFETY: the bitmap is committed for all that is below `code_end`.
        let words = [row, row + WORD_BYTES].map(|offset| unsafe { self.word(offset) });
        Some((words, 1 << (start / CODE_ALIGNMENT % WORD_BITS)))
    }

    /// Lets nobody enter published code from now on.
    pub(super) fn close(&self, code: CodeId) {
        if let Some(([_, open], bit)) = self.bits(code) {
            open.fetch_and(!bit, Ordering::SeqCst);
        }
    }

    /// Code that may be entered. Its record lasts for as long as the calling thread is in its critical section.
    #[inline]
    pub(super) fn open(&self, code: CodeId) -> Option<&Installed> {
        self.bits(code).filter(|([_, open], bit)| open.load(Ordering::SeqCst) & bit != 0)?;
        // SAFETY: the bit is set, and code that is closed later waits for this thread.
        Some(unsafe { self.record_at(code.start()).as_ref() })
            .filter(|installed| installed.id == code)
    }

    /// Makes a function unknown to look-ups, and gives its record back.
    ///
    /// # Safety
    ///
    /// It must be published and closed, and no other thread may be using it.
    pub(super) unsafe fn withdraw(&self, code: CodeId) -> Box<Installed> {
        let ([starts, _], bit) = self.bits(code).expect("it is published");
        // SAFETY: `publish` took over the box, and without its bit nothing leads to it.
        let installed = unsafe {
            let record = self.record_at(code.start());
            starts.fetch_and(!bit, Ordering::Release);
            Box::from_raw(record.as_ptr())
        };
        self.host.withdraw(self.address(code.start()));
        installed
    }

    /// # Safety
    ///
    /// A published function must start there.
    #[inline]
    unsafe fn record_at(&self, start: usize) -> NonNull<Installed> {
        // SAFETY: its header has been written, with the address of a box, and code is readable.
        unsafe {
            let header = self.base.add(start - HEADER_BYTES).cast::<usize>().read();
            NonNull::new_unchecked(ptr::with_exposed_provenance_mut(header))
        }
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
            let word = unsafe { self.word(self.bitmap + index * BITMAP_ROW_BYTES) };
            let starts = word.load(Ordering::Acquire) & core::mem::replace(&mut mask, u64::MAX);
            Some(index * BITMAP_WORD_SPAN + starts.checked_ilog2()? as usize * CODE_ALIGNMENT)
        })?;
        // SAFETY: the bit is set.
        Some(unsafe { self.record_at(start) })
    }

    /// The code that an address lies in, and how far into it. Only the `Runtime` may ask about any address in
    /// the reservation: a thread must know that the code there is running or held.
    #[inline(never)]
    pub(super) fn find(&self, address: u64) -> Option<(&Installed, u32)> {
        let offset = (address as usize).wrapping_sub(self.base.addr().get());
        // SAFETY: a record is withdrawn only by the `Runtime`, and not while it is running or held.
        let installed = unsafe { self.preceding(offset)?.as_ref() };
        let offset = offset - installed.id.start();
        (offset < installed.code.bytes.len()).then_some((installed, offset as u32))
    }

    /// The code that starts at this offset into the reservation.
    #[inline]
    pub(super) fn starting_at(&self, start: usize) -> Option<&Installed> {
        self.find(self.address(start)).map(|(installed, _)| installed)
    }

    #[inline]
    pub(super) fn get(&self, code: CodeId) -> Option<&Installed> {
        self.starting_at(code.start()).filter(|installed| installed.id == code)
    }
}

impl Drop for Space {
    fn drop(&mut self) {
        let mut end = *self.code_end.get_mut();
        while let Some(record) = end.checked_sub(1).and_then(|last| self.preceding(last)) {
            // SAFETY: the record is published, and nothing else is left.
            end = unsafe { self.withdraw(record.as_ref().id) }.id.start();
        }
    }
}
