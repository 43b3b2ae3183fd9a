//! The numbers and flags that the encoder and the decoder agree on.

use crate::ir::Reason;

pub(super) const VERSION: u8 = 2;
/// Frame offsets are written in units of this many bytes.
pub(super) const WORD_BYTES: i32 = 8;

/// A number is written in LEB128: seven bits to a byte, lowest first. This bit says that more follow.
pub(super) const MORE: u8 = 0x80;
pub(super) const DIGIT_BITS: u32 = 7;

/// How many records follow each blank state. More would save bytes, and slow an exit down.
pub(super) const RECORD_GROUP: usize = 16;
/// How many safepoints share a row of their index.
pub(super) const SAFEPOINT_GROUP: usize = 8;
/// How many slots one mask of changes covers. A frame with more is a tree in the pool.
pub(super) const MASK_SLOTS: usize = u64::BITS as usize;

/// The rows that an index needs. The first group needs none.
#[inline]
pub(super) fn index_rows(items: usize, group: usize) -> usize {
    items.saturating_sub(1) / group
}

/// One more than the offset of an item in the pool, so that zero can mean "none".
#[derive(Clone, Copy, PartialEq, Eq, Debug, Default)]
pub(super) struct Link(pub(super) u32);

impl Link {
    pub(super) const NONE: Link = Link(0);

    #[inline]
    pub(super) fn some(self) -> Option<Link> {
        (self != Link::NONE).then_some(self)
    }
}

/// The first byte of a record.
pub(super) mod head {
    /// How far the site's id has risen. Zero means that a signed difference follows.
    pub(crate) const SITE: u8 = 0b11;
    pub(crate) const CAUSE: u8 = 1 << 2;
    pub(crate) const EXTRAS: u8 = 1 << 3;
    pub(crate) const FRAMES: u8 = 1 << 4;
    pub(crate) const MODE_SHIFT: u32 = 5;
}

/// The number that announces a record's rarer parts, below its number of frames.
pub(super) mod extras {
    pub(crate) const OBJECTS: u32 = 1;
    pub(crate) const MOVED: u32 = 1 << 1;
    pub(crate) const NAME: u32 = 1 << 2;
    pub(crate) const DEPTH_SHIFT: u32 = 3;
}

/// The first byte of the changes to a frame or an object.
pub(super) mod row {
    /// How far the position has risen. All ones means that a signed difference follows.
    pub(crate) const POSITION: u8 = 0b111;
    pub(crate) const LONGER: u8 = 1 << 3;
    pub(crate) const SHORTER: u8 = 1 << 4;
    /// The number of slots follows.
    pub(crate) const RESIZED: u8 = LONGER | SHORTER;
    pub(crate) const SHAPE: u8 = 1 << 5;
    pub(crate) const SLOTS: u8 = 1 << 6;
    /// The row before this one has changes too.
    pub(crate) const NEXT: u8 = 1 << 7;
}

/// What a record has, and where its guilty value is.
#[derive(Clone, Copy, PartialEq, Eq, Debug, Default)]
pub(super) enum Mode {
    /// It is a call without a site.
    #[default]
    Siteless,
    /// It has neither frames nor a guilty value.
    Stateless,
    /// Its frames have no slots. Those of earlier records are kept for later ones.
    Outline,
    NoGuilty,
    SameGuilty,
    GuiltyLastSlot,
    GuiltySlotBeforeLast,
    /// The guilty value follows.
    NewGuilty,
}

impl Mode {
    pub(super) const ALL: [Mode; 8] = {
        use Mode::*;
        [
            Siteless,
            Stateless,
            Outline,
            NoGuilty,
            SameGuilty,
            GuiltyLastSlot,
            GuiltySlotBeforeLast,
            NewGuilty,
        ]
    };
}

/// A cause has a reason's number in these low bits, and a description above. The highest number means that the real one follows.
pub(super) const REASON_BITS: u32 = 4;
pub(super) const LONG_REASON: u32 = (1 << REASON_BITS) - 1;

pub(super) fn reason_number(reason: Reason) -> u32 {
    let built_in = Reason::BUILT_IN.iter().take_while(|&&other| other != reason).count() as u32;
    match reason {
        Reason::Custom(number) => built_in + u32::from(number),
        _ => built_in,
    }
}

#[inline]
pub(super) fn numbered_reason(number: u32) -> Option<Reason> {
    let custom = || u8::try_from(number as usize - Reason::BUILT_IN.len()).ok().map(Reason::Custom);
    Reason::BUILT_IN.get(number as usize).copied().or_else(custom)
}

/// Zigzag encoding: interleaves the signs, so that small negative numbers are short too.
#[inline]
pub(super) fn zigzag(number: i32) -> u32 {
    (number << 1 ^ number >> (i32::BITS - 1)) as u32
}

#[inline]
pub(super) fn unzigzag(number: u32) -> i32 {
    (number >> 1) as i32 ^ -((number & 1) as i32)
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
