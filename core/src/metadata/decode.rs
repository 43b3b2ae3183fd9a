//! The header, and the indexes that find a record or a safepoint by reading only its own group.

use alloc::borrow::Cow;

use super::delta::DeltaState;
use super::format::{RECORD_GROUP, SAFEPOINT_GROUP, index_rows};
use super::reader::Reader;
use super::{Damage, DecodeError, Record, Safepoint};

/// Reads metadata on demand. Any bytes are safe to give it: its memory is bounded by their number, its
/// work by the compiler's [limits](crate::ir::limits), and it refuses what makes no sense when it gets there.
#[derive(Clone, Copy, Debug, Default)]
pub struct Decoder<'a> {
    exits: usize,
    safepoints: usize,
    sites: usize,
    /// The size of a number in the index.
    width: usize,
    /// Two numbers for each later group of safepoints, and then one for each later group of records.
    index: Reader<'a>,
    pub(super) pool: Reader<'a>,
    pub(super) table: Reader<'a>,
    records: Reader<'a>,
}

/// Memory to decode into, which remembers its exit: one that is taken again is not decoded again.
pub(crate) struct ExitCache<Code> {
    key: Option<(Code, usize)>,
    contents: DeltaState,
}

impl<Code> Default for ExitCache<Code> {
    fn default() -> Self {
        Self { key: None, contents: DeltaState::default() }
    }
}

impl<'a> Decoder<'a> {
    /// Reads the header, in constant time.
    #[cfg_attr(not(for_size), inline(always))]
    pub fn new(bytes: &'a [u8]) -> Result<Self, DecodeError> {
        if bytes.is_empty() {
            return Ok(Self::default());
        }
        let mut reader = Reader { bytes, offset: 0 };
        // Each has a record, of a byte or more.
        let mut count = || reader.bounded(..=bytes.len() as u32, "number of records");
        let (exits, safepoints) = (count()? as usize, count()? as usize);
        let (sites, pool_bytes) = (reader.number()? as usize, reader.number()?);
        let table_bytes = if safepoints > 0 { reader.number()? } else { 0 };
        let numbers = 2 * index_rows(safepoints, SAFEPOINT_GROUP)
            + index_rows(exits + safepoints, RECORD_GROUP);
        let width = if numbers > 0 {
            reader.bounded(1..=size_of::<u32>() as u32, "index width")?
        } else {
            0
        };
        Ok(Self {
            exits,
            safepoints,
            sites,
            width: width as usize,
            index: reader.section(numbers as u64 * u64::from(width))?,
            pool: reader.section(pool_bytes.into())?,
            table: reader.section(table_bytes.into())?,
            records: reader,
        })
    }

    /// How many exits there are. Several may belong to one site.
    pub fn exit_count(&self) -> usize {
        self.exits
    }

    /// One more than the highest site id that an exit reports.
    pub fn site_limit(&self) -> usize {
        self.sites
    }

    /// The exit whose stub pushes this number.
    pub fn exit(&self, number: usize) -> Result<Record<'a>, DecodeError> {
        self.record(self.check_exit(number)?)
    }

    /// The same without allocating, once the cache is warm. `code` must tell these bytes from all others.
    #[inline(always)]
    pub(crate) fn cached_exit<Code: Copy + PartialEq>(
        &self,
        code: Code,
        number: usize,
        cache: &'a mut ExitCache<Code>,
    ) -> Result<Record<'a>, DecodeError> {
        if cache.key.take() != Some((code, number)) {
            self.replay(self.check_exit(number)?, &mut cache.contents)?;
        }
        cache.key = Some((code, number));
        Ok(Record { contents: Cow::Borrowed(&cache.contents), pool: self.pool })
    }

    /// The exits, by number.
    pub fn exits(self) -> impl ExactSizeIterator<Item = Result<Record<'a>, DecodeError>> {
        (0..self.exits).map(move |number| self.record(number))
    }

    /// The calls that have a record, by rising return address.
    pub fn safepoints(&self) -> impl ExactSizeIterator<Item = Result<Safepoint<'_>, DecodeError>> {
        (0..self.safepoints).map(|number| {
            self.search(number / SAFEPOINT_GROUP, |safepoint| safepoint.number == number)
        })
    }

    /// The call that returns to this offset in the code, if it has a record.
    pub fn safepoint_at(&self, offset: u32) -> Result<Option<Safepoint<'_>>, DecodeError> {
        if self.safepoints == 0 {
            return Ok(None);
        }
        let (mut low, mut high) = (0, index_rows(self.safepoints, SAFEPOINT_GROUP));
        while low < high {
            let middle = low + (high - low) / 2;
            if self.index_number(2 * middle) < offset { low = middle + 1 } else { high = middle }
        }
        Ok(Some(self.search(low, |safepoint| safepoint.offset >= offset)?)
            .filter(|safepoint| safepoint.offset == offset))
    }

    /// The first safepoint of a group that is wanted, or else its last.
    fn search(
        &self,
        group: usize,
        is_wanted: impl Fn(&Safepoint<'_>) -> bool,
    ) -> Result<Safepoint<'_>, DecodeError> {
        let [offset, start] = group
            .checked_sub(1)
            .map_or([0; 2], |row| [0, 1].map(|half| self.index_number(2 * row + half)));
        let (mut table, first) =
            (self.table.skip(start, self.index.offset)?, group * SAFEPOINT_GROUP);
        let mut safepoint = Safepoint { offset, number: first, roots: 1, decoder: self };
        for number in first..self.safepoints.min(first + SAFEPOINT_GROUP) {
            safepoint.number = number;
            safepoint.advance(&mut table)?;
            if is_wanted(&safepoint) {
                break;
            }
        }
        Ok(safepoint)
    }

    #[inline]
    fn check_exit(&self, number: usize) -> Result<usize, DecodeError> {
        if number < self.exits { Ok(number) } else { Err(Damage::Invalid("exit number").at(0)) }
    }

    fn index_number(&self, position: usize) -> u32 {
        let bytes = &self.index.rest()[position * self.width..][..self.width];
        bytes.iter().rfold(0, |number, &byte| number << u8::BITS | u32::from(byte))
    }

    /// The records are those of the exits, and then those of the safepoints.
    pub(super) fn record(&self, number: usize) -> Result<Record<'a>, DecodeError> {
        let mut contents = DeltaState::default();
        self.replay(number, &mut contents)?;
        Ok(Record { contents: Cow::Owned(contents), pool: self.pool })
    }

    fn replay(&self, number: usize, contents: &mut DeltaState) -> Result<(), DecodeError> {
        let first_row = 2 * index_rows(self.safepoints, SAFEPOINT_GROUP);
        let start = (number / RECORD_GROUP)
            .checked_sub(1)
            .map_or(0, |row| self.index_number(first_row + row));
        let mut reader = self.records.skip(start, self.index.offset)?;
        contents.clear();
        for _ in 0..=number % RECORD_GROUP {
            contents.replay(&mut reader)?;
        }
        Ok(())
    }
}
