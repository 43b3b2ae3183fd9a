//! Linear memories. Each reserves every address that a 32-bit index and a 32-bit offset can reach, and
//! opens only its own pages, so an access out of bounds faults and needs no check.

use std::ops::Range;

use ripcord_core::runtime::Refusal;
use ripcord_host_linux::GuardedMemory;

use crate::context::Slot;

const PAGE_BYTES: usize = 1 << 16;
const MAX_PAGES: u64 = 1 << 16;
/// The last page is for the width of an access at the highest address.
const RESERVED_BYTES: usize = (2 << u32::BITS) + PAGE_BYTES;

pub(crate) struct Memory {
    mapping: GuardedMemory,
    pub(crate) maximum: Option<u64>,
    /// Where compiled code reads the number of pages.
    pub(crate) size: Slot,
}

impl Memory {
    /// A memory of no pages.
    pub(crate) fn new(maximum: Option<u64>, size: Slot) -> Result<Self, Refusal> {
        Ok(Self { mapping: GuardedMemory::reserve(RESERVED_BYTES)?, maximum, size })
    }

    pub(crate) fn base(&self) -> u64 {
        self.mapping.accessible().cast::<u8>().expose_provenance().get() as u64
    }

    pub(crate) fn pages(&self) -> u64 {
        (self.mapping.accessible().len() / PAGE_BYTES) as u64
    }

    pub(crate) fn grow(&mut self, added: u64) -> Result<(), Refusal> {
        // Emulators refuse to protect an empty range.
        if added == 0 {
            return Ok(());
        }
        let pages = self.pages() + added;
        if pages > self.maximum.unwrap_or(MAX_PAGES) {
            return Err(Refusal::OutOfMemory);
        }
        self.mapping.grow_to(pages as usize * PAGE_BYTES)
    }

    pub(crate) fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: these pages are open, and compiled code cannot run while the store is borrowed.
        unsafe { self.mapping.accessible().as_mut() }
    }
}

/// The `count` positions from `start` on.
#[inline]
pub(crate) fn span(start: u32, count: u32) -> Range<usize> {
    start as usize..start as usize + count as usize
}
