//! A best-fit allocator for one part of the host's reservation.
//!
//! A request gets the smallest hole that fits, and neighbouring holes are coalesced. So the committed part grows only
//! when what is in use does, and not with the number of functions that have come and gone.

use core::ops::Range;

use super::multimap::Multimap;
use super::space::Space;
use super::{Access, RuntimeError};

pub(super) struct Area {
    range: Range<usize>,
    access: Access,
    /// It is committed from its start up to here.
    committed: usize,
    /// All from here on is free.
    pub(super) top: usize,
    /// The holes below that: each start with its length, and each length with its start.
    by_start: Multimap,
    by_length: Multimap,
}

impl Area {
    /// Its first `skipped` bytes are never handed out.
    pub(super) fn new(range: Range<usize>, access: Access, skipped: usize) -> Self {
        let (by_start, by_length) = Default::default();
        Self {
            committed: range.start,
            top: range.start + skipped,
            range,
            access,
            by_start,
            by_length,
        }
    }

    pub(super) fn committed_bytes(&self) -> usize {
        self.committed - self.range.start
    }

    /// The bytes are not committed yet.
    pub(super) fn take(&mut self, bytes: usize) -> Result<Range<usize>, RuntimeError> {
        let best_fit = self.by_length.pairs_from(bytes).next();
        if let Some((length, start)) = best_fit.filter(|_| bytes > 0) {
            self.remove_hole(start, length);
            self.add_hole(start + bytes..start + length);
            return Ok(start..start + bytes);
        } else if bytes > self.range.end - self.top {
            return Err(RuntimeError::Full);
        }
        self.top += bytes;
        Ok(self.top - bytes..self.top)
    }

    pub(super) fn give_back(&mut self, mut freed: Range<usize>) {
        if freed.is_empty() {
            return;
        }
        if let Some((start, length)) = self.by_start.last_before(freed.start)
            && start + length == freed.start
        {
            self.remove_hole(start, length);
            freed.start = start;
        }
        let following = self.by_start.values(freed.end).next();
        if let Some(length) = following {
            self.remove_hole(freed.end, length);
            freed.end += length;
        }
        if freed.end == self.top { self.top = freed.start } else { self.add_hole(freed) }
    }

    fn add_hole(&mut self, hole: Range<usize>) {
        if !hole.is_empty() {
            self.by_start.insert(hole.start, hole.len());
            self.by_length.insert(hole.len(), hole.start);
        }
    }

    fn remove_hole(&mut self, start: usize, length: usize) {
        self.by_start.remove(start, length);
        self.by_length.remove(length, start);
    }

    /// Commits all that lies before `end`.
    pub(super) fn commit(&mut self, space: &Space, end: usize) -> Result<(), RuntimeError> {
        if end > self.committed {
            assert!(end <= self.range.end);
            let end = end.next_multiple_of(space.page_bytes);
            // SAFETY: the pages are in this area, past all that it has committed, and areas are apart.
            unsafe { space.host.commit(self.committed..end, self.access) }?;
            self.committed = end;
        }
        Ok(())
    }
}
