//! The header, and the index that finds a record without reading the others.

use super::format::{self, CHECKSUM, Link, VERSION};
use super::reader::Reader;
use super::{Damage, DecodeError, Record};

/// Reads metadata on demand. Any bytes are safe to give it: it allocates nothing, its work is bounded
/// by the compiler's [limits](crate::ir::limits), and it refuses what makes no sense when it gets there.
#[derive(Clone, Copy, Debug, Default)]
pub struct Decoder<'a> {
    exits: usize,
    safepoints: usize,
    sites: usize,
    /// The size of each of the two numbers in a row of the index.
    width: usize,
    index: Reader<'a>,
    pub(super) values: Reader<'a>,
    pub(super) nodes: Reader<'a>,
}

impl<'a> Decoder<'a> {
    /// Reads the header, in constant time.
    pub fn new(bytes: &'a [u8]) -> Result<Self, DecodeError> {
        if bytes.is_empty() {
            return Ok(Self::default());
        }
        let mut reader = Reader { bytes, offset: 0 };
        if reader.byte()? != VERSION {
            return Err(Damage::Version.at(0));
        }
        reader.section(CHECKSUM.len() as u64)?;
        let (exits, safepoints, sites) = (reader.number()?, reader.number()?, reader.number()?);
        let width = reader.bounded(1..=size_of::<u32>() as u32, "index width")?;
        let value_bytes = reader.number()?;
        let rows = u64::from(exits) + u64::from(safepoints);
        Ok(Self {
            exits: exits as usize,
            safepoints: safepoints as usize,
            sites: sites as usize,
            width: width as usize,
            index: reader.section(rows * 2 * u64::from(width))?,
            values: reader.section(value_bytes.into())?,
            nodes: reader,
        })
    }

    /// Reads every byte, to find the damage that still makes sense.
    pub fn verify_checksum(&self) -> Result<(), DecodeError> {
        match self.nodes.bytes.split_at_checked(CHECKSUM.end) {
            Some((head, rest)) if head[CHECKSUM] != format::checksum(rest) => {
                Err(Damage::Checksum.at(CHECKSUM.start))
            }
            _ => Ok(()),
        }
    }

    /// How many exits there are. Several may belong to one site.
    pub fn exit_count(&self) -> usize {
        self.exits
    }

    /// How many calls have a record.
    pub fn safepoint_count(&self) -> usize {
        self.safepoints
    }

    /// One more than the highest site id among the exits.
    pub fn site_limit(&self) -> usize {
        self.sites
    }

    /// The exit whose stub pushes this number.
    #[inline]
    pub fn exit(&self, number: usize) -> Result<Record<'a>, DecodeError> {
        if number >= self.exits {
            return Err(Damage::Invalid("exit number").at(self.index.offset));
        }
        self.record(number)
    }

    /// The exits, by number.
    pub fn exits(self) -> impl ExactSizeIterator<Item = Result<Record<'a>, DecodeError>> {
        (0..self.exits).map(move |row| self.record(row))
    }

    /// The calls that have a record, by rising return address.
    pub fn safepoints(self) -> impl ExactSizeIterator<Item = Result<Record<'a>, DecodeError>> {
        (self.exits..self.exits + self.safepoints).map(move |row| self.record(row))
    }

    /// The record of the call that returns to this offset in the code, if it has one.
    pub fn safepoint_at(&self, offset: u32) -> Result<Option<Record<'a>>, DecodeError> {
        let (mut low, mut high) = (self.exits, self.exits + self.safepoints);
        while low < high {
            let middle = low + (high - low) / 2;
            match self.index_number(2 * middle).cmp(&offset) {
                core::cmp::Ordering::Less => low = middle + 1,
                core::cmp::Ordering::Equal => return self.record(middle).map(Some),
                core::cmp::Ordering::Greater => high = middle,
            }
        }
        Ok(None)
    }

    #[inline]
    fn index_number(&self, position: usize) -> u32 {
        let bytes = &self.index.rest()[position * self.width..][..self.width];
        bytes.iter().rfold(0, |number, &byte| number << u8::BITS | u32::from(byte))
    }

    #[inline]
    fn record(&self, row: usize) -> Result<Record<'a>, DecodeError> {
        let (offset, link) = (2 * row, 2 * row + 1);
        let source = self.index.offset + link * self.width;
        let reader = self.nodes.follow(Link(self.index_number(link)), source)?;
        Record::read(self, reader, self.index_number(offset))
    }
}
