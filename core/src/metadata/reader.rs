//! A cursor over bytes that may be damaged. Every read is checked, and an error says where.
//!
//! Reads are inlined by force, as otherwise each passes its large result through memory. That saves over a quarter of
//! the instructions of an exit that is not cached.

use core::ops::RangeBounds;

use super::format::{DIGIT_BITS, Link, MORE, unzigzag};
use super::{Damage, DecodeError};
use crate::table::ones;

/// Its bytes start where the metadata does and end with the section, so offsets need no adjusting.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Reader<'a> {
    pub(super) bytes: &'a [u8],
    pub(super) offset: usize,
}

impl<'a> Reader<'a> {
    #[cfg_attr(not(for_size), inline(always))]
    pub(super) fn byte(&mut self) -> Result<u8, DecodeError> {
        let byte = *self.bytes.get(self.offset).ok_or_else(|| Damage::Truncated.at(self.offset))?;
        self.offset += 1;
        Ok(byte)
    }

    #[cfg_attr(not(for_size), inline(always))]
    pub(super) fn wide_number(&mut self) -> Result<u64, DecodeError> {
        let (number, len) = match self.bytes.get(self.offset) {
            Some(&byte) if byte & MORE == 0 => (byte.into(), 1),
            _ => long_number(self.bytes, self.offset),
        };
        if len == 0 {
            return Err(bad_number(self.bytes, self.offset));
        }
        self.offset += len;
        Ok(number)
    }

    /// A number that must lie in `range`.
    #[cfg_attr(not(for_size), inline(always))]
    pub(super) fn bounded(
        &mut self,
        range: impl RangeBounds<u32>,
        field: &'static str,
    ) -> Result<u32, DecodeError> {
        let start = self.offset;
        let number = u32::try_from(self.wide_number()?).ok().filter(|read| range.contains(read));
        number.ok_or_else(|| Damage::Invalid(field).at(start))
    }

    #[cfg_attr(not(for_size), inline(always))]
    pub(super) fn number(&mut self) -> Result<u32, DecodeError> {
        self.bounded(.., "number")
    }

    #[cfg_attr(not(for_size), inline(always))]
    pub(super) fn link(&mut self) -> Result<Link, DecodeError> {
        self.number().map(Link)
    }

    #[cfg_attr(not(for_size), inline(always))]
    pub(super) fn signed(&mut self) -> Result<i32, DecodeError> {
        self.number().map(unzigzag)
    }

    /// See [`Section::constant`](super::section::Section::constant).
    pub(super) fn constant(&mut self) -> Result<u64, DecodeError> {
        let mut bytes = [0; size_of::<u64>()];
        for number in ones(self.byte()?.into()) {
            bytes[number] = self.byte()?;
        }
        Ok(u64::from_le_bytes(bytes))
    }

    /// Splits the next `len` bytes off as a section.
    pub(super) fn section(&mut self, len: u64) -> Result<Reader<'a>, DecodeError> {
        let end = usize::try_from(len).ok().and_then(|len| self.offset.checked_add(len));
        let bytes = end.and_then(|end| self.bytes.get(..end));
        let bytes = bytes.ok_or_else(|| Damage::Truncated.at(self.bytes.len()))?;
        Ok(Reader { bytes, offset: core::mem::replace(&mut self.offset, bytes.len()) })
    }

    pub(super) fn rest(&self) -> &'a [u8] {
        &self.bytes[self.offset..]
    }

    /// The item of this section that a link leads to. An error blames `source`, where the link was read.
    pub(super) fn follow(&self, link: Link, source: usize) -> Result<Reader<'a>, DecodeError> {
        self.skip(link.0.wrapping_sub(1), source)
    }

    /// The same for an item at this distance from the start of the section.
    pub(super) fn skip(&self, distance: u32, source: usize) -> Result<Reader<'a>, DecodeError> {
        if distance as usize >= self.bytes.len() - self.offset {
            return Err(Damage::Link.at(source));
        }
        Ok(Reader { offset: self.offset + distance as usize, ..*self })
    }
}

const NUMBER_BYTES: usize = u64::BITS.div_ceil(DIGIT_BITS) as usize;

/// The number at `start` and its length, which is zero if it does not end. A pair comes back in registers.
#[inline(never)]
fn long_number(bytes: &[u8], start: usize) -> (u64, usize) {
    let mut number = 0;
    for (digit, byte) in bytes[start..].iter().take(NUMBER_BYTES).enumerate() {
        number |= u64::from(byte & !MORE) << (digit as u32 * DIGIT_BITS);
        if byte & MORE == 0 {
            return (number, digit + 1);
        }
    }
    (0, 0)
}

#[cold]
#[inline(never)]
fn bad_number(bytes: &[u8], start: usize) -> DecodeError {
    if bytes.len() - start < NUMBER_BYTES {
        Damage::Truncated.at(bytes.len())
    } else {
        Damage::Invalid("number").at(start)
    }
}
