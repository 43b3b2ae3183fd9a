//! The numbers and tags that the encoder and the decoder agree on.

use core::ops::Range;

pub(super) const VERSION: u8 = 1;
/// Where the checksum is. It covers all that follows it.
pub(super) const CHECKSUM: Range<usize> = 1..5;
/// Frame offsets are written in units of this many bytes.
pub(super) const WORD_BYTES: i32 = 8;
/// General and vector registers together.
pub(super) const REGISTERS: usize = 32;

/// A number is written seven bits to a byte, lowest first. This bit says that more follow.
pub(super) const MORE: u8 = 0x80;
pub(super) const DIGIT_BITS: u32 = 7;

/// One more than the offset of an item in its section, so that zero can mean "none".
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug, Default)]
pub(crate) struct Link(pub(super) u32);

impl Link {
    pub(super) const NONE: Link = Link(0);

    #[inline]
    pub(super) fn some(self) -> Option<Link> {
        (self != Link::NONE).then_some(self)
    }
}

/// The high half of a value's first byte. The low half is its type.
pub(super) mod tag {
    pub(crate) const SHIFT: u32 = 4;

    pub(crate) const REGISTER: u8 = 0;
    pub(crate) const FRAME: u8 = 1;
    pub(crate) const CONSTANT: u8 = 2;
    pub(crate) const OBJECT: u8 = 3;
    pub(crate) const PINNED: u8 = 4;
    pub(crate) const FRAME_ADDRESS: u8 = 5;
    /// Another value, read as unsigned.
    pub(crate) const UNSIGNED: u8 = 6;
    /// Another value, to be boxed.
    pub(crate) const BOXED: u8 = 7;
    pub(crate) const REMOVED: u8 = 8;
}

/// The optional fields of a record, in their order. Its first number has a bit for each one present.
#[derive(Clone, Copy)]
pub(super) enum Field {
    Site,
    State,
    Registers,
    Roots,
    Objects,
    Guilty,
    Reason,
    Description,
    Name,
}

pub(super) const FIELDS: usize = Field::Name as usize + 1;

/// Interleaves the signs, so that small negative numbers are short too.
#[inline]
pub(super) fn fold_sign(number: i64) -> u64 {
    (number << 1 ^ number >> 63) as u64
}

#[inline]
pub(super) fn unfold_sign(number: u64) -> i64 {
    (number >> 1) as i64 ^ -((number & 1) as i64)
}

/// Each step is a bijection, so a change within any one group of four bytes always shows.
pub(super) fn checksum(bytes: &[u8]) -> [u8; 4] {
    const ODD_MULTIPLIER: u32 = 0x9e37_79b1;
    let step = |sum: u32, word: u32| (sum ^ word).wrapping_mul(ODD_MULTIPLIER).rotate_left(15);
    let (words, rest) = bytes.as_chunks();
    let words = words.iter().map(|&word| u32::from_le_bytes(word));
    let rest = rest.iter().map(|&byte| u32::from(byte));
    words.chain(rest).fold(bytes.len() as u32, step).to_le_bytes()
}
