//! Stack maps: the return address of each safepoint, and the words of its frame that hold roots.
//!
//! It is apart from the records, so that a collection decodes no frames and allocates nothing.

use super::format::{Link, WORD_BYTES};
use super::reader::Reader;
use super::{DecodeError, Decoder, Record};
use crate::ir::limits;
use crate::table::ones;

/// A call that may collect or look at its callers.
#[derive(Clone, Copy, Debug)]
#[doc(alias("stack_map", "oop_map"))]
pub struct Safepoint<'a> {
    /// The return address, as an offset into the code.
    pub offset: u32,
    pub(super) number: usize,
    /// If the lowest bit is set, the others are a mask of the frame's words. Otherwise they are a link to runs of
    /// words.
    pub(super) roots: u64,
    pub(super) decoder: &'a Decoder<'a>,
}

impl<'a> Safepoint<'a> {
    /// Reads the next safepoint of the group over this one. It has the same roots unless it says otherwise.
    #[cfg_attr(not(for_size), inline(always))]
    pub(super) fn advance(&mut self, table: &mut Reader<'_>) -> Result<(), DecodeError> {
        self.offset = self.offset.wrapping_add(table.number()?);
        match table.wide_number()? {
            0 => {}
            roots => self.roots = roots,
        }
        Ok(())
    }

    /// The call's site and frames.
    pub fn record(&self) -> Result<Record<'a>, DecodeError> {
        self.decoder.record(self.decoder.exit_count() + self.number)
    }

    /// Gives the offset from the frame pointer of each word that holds a traced reference, once.
    #[inline]
    pub fn visit_roots(&self, mut visit: impl FnMut(i32)) -> Result<(), DecodeError> {
        const FRAME_WORDS: u32 = limits::FRAME_BYTES as u32 / WORD_BYTES as u32;
        let mut visit = |word: u32| visit(-(word as i32) * WORD_BYTES);
        if self.roots & 1 != 0 {
            ones(self.roots & !1).for_each(|word| visit(word as u32));
            return Ok(());
        }
        let link = Link((self.roots >> 1) as u32);
        let (mut runs, mut word) = (self.decoder.pool.follow(link, self.decoder.table.offset)?, 0);
        for _ in 0..runs.number()? {
            word += runs.bounded(..=FRAME_WORDS - word, "gap between roots")?;
            for _ in 0..runs.bounded(..=FRAME_WORDS - word, "run of roots")? {
                word += 1;
                visit(word);
            }
        }
        Ok(())
    }
}
