//! One section of the metadata as it is written: a byte buffer that can deduplicate its items.

use hashbrown::HashTable;

use super::format::{DIGIT_BITS, Link, MORE};
use crate::list::List;
use crate::table::{Span, mix};

#[derive(Default)]
pub(super) struct Section {
    pub(super) bytes: List<u8>,
    shared: HashTable<Span>,
}

impl Section {
    pub(super) fn clear(&mut self) {
        self.bytes.clear();
        self.shared.clear();
    }

    /// The link to the item that is written next.
    #[inline]
    pub(super) fn next_link(&self) -> Link {
        Link(self.bytes.len() as u32 + 1)
    }

    pub(super) fn number(&mut self, number: impl Into<u64>) {
        match number.into() {
            short if short < u64::from(MORE) => self.bytes.push(short as u8),
            long => self.long_number(long),
        }
    }

    #[inline(never)]
    fn long_number(&mut self, mut number: u64) {
        while number >= u64::from(MORE) {
            self.bytes.push(number as u8 | MORE);
            number >>= DIGIT_BITS;
        }
        self.bytes.push(number as u8);
    }

    pub(super) fn numbers(&mut self, numbers: impl IntoIterator<Item = u32>) {
        numbers.into_iter().for_each(|number| self.number(number));
    }

    /// Puts a number before the bytes from `offset` on.
    pub(super) fn insert(&mut self, offset: usize, number: u32) {
        let end = self.bytes.len();
        self.number(number);
        let added = self.bytes.len() - end;
        self.bytes[offset..].rotate_right(added);
    }

    /// A bit for each byte that is not zero, and then those bytes: floats and tags are mostly zeros.
    pub(super) fn constant(&mut self, bits: u64) {
        let bytes = bits.to_le_bytes();
        self.bytes.push(bytes.iter().rfold(0, |mask, &byte| mask << 1 | u8::from(byte != 0)));
        self.bytes.extend(bytes.into_iter().filter(|&byte| byte != 0));
    }

    /// Takes back the item just written if an equal one was shared before, and links to the one that stays.
    pub(super) fn share(&mut self, item: Link) -> Link {
        let Self { bytes, shared } = self;
        let span = Span::new(item.0 as usize - 1, bytes.len());
        let key = hash(&bytes[span.range()]);
        if let Some(earlier) =
            shared.find(key, |earlier_span| bytes[earlier_span.range()] == bytes[span.range()])
        {
            bytes.truncate(span.start as usize);
            return Link(earlier.start + 1);
        }
        shared.insert_unique(key, span, |span| hash(&bytes[span.range()]));
        item
    }
}

#[inline]
fn hash(bytes: &[u8]) -> u64 {
    let (words, rest) = bytes.as_chunks();
    let last = rest.iter().fold(1, |word, &byte| word << u8::BITS | u64::from(byte));
    words.iter().fold(mix(0, last), |hash, &word| mix(hash, u64::from_le_bytes(word)))
}
