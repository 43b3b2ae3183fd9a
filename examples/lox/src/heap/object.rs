//! How objects lie in memory.
//!
//! An object is a header word, which holds its [`Shape`] and its size, followed by values. Only a
//! string holds anything else. The shape says what the object is down to its function, class or
//! field layout, so compiled code checks all of that with one comparison.

use crate::table::Id;
use crate::value::Value;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    /// Copied by the collector. The size is now the offset of the copy.
    Moved,
    /// A length beside a fingerprint, a hash, then the bytes.
    String,
    /// Two strings, and the length and fingerprint of their sum.
    Rope,
    /// A variable that closures share.
    Cell,
    /// The fields that did not fit in an instance.
    Overflow,
    /// Indexed by position among the natives.
    Native,
    /// Indexed by function. Holds the captures.
    Closure,
    /// Indexed by function. Holds the receiver and the method's closure.
    BoundMethod,
    /// Indexed by class. If that is shared, holds the closures of the methods that capture.
    Class,
    /// Indexed by layout. Holds the overflow or nil, then its class if that is shared, then the inline fields.
    Instance,
}

pub(crate) const WORD_BYTES: usize = size_of::<u64>();
/// Where in the header the size is, in bytes.
pub(crate) const SIZE_OFFSET: i32 = size_of::<Shape>() as i32;
/// The word that holds a cell's value.
pub(crate) const CELL_VALUE: usize = 1;
/// The word that holds a closure's first capture.
pub(crate) const FIRST_CAPTURE: usize = 1;
pub(crate) const BOUND_RECEIVER: usize = 1;
pub(crate) const BOUND_METHOD: usize = 2;
pub(crate) const INSTANCE_OVERFLOW: usize = 1;
pub(crate) const FIRST_INLINE_FIELD: usize = 2;
/// An instance of a shared class has its class here, and its fields one word later.
pub(crate) const INSTANCE_CLASS: usize = FIRST_INLINE_FIELD;
pub(crate) const FIRST_OVERFLOW_FIELD: usize = 1;
const STRING_LENGTH: usize = 1;
const STRING_HASH: usize = 2;
const STRING_BYTES: usize = 3;

/// A [`Kind`], and an index whose meaning depends on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Shape(pub(crate) u32);

impl Shape {
    const INDEX_BITS: u32 = 28;
    pub(crate) const MAX_INDEX: usize = (1 << Self::INDEX_BITS) - 1;
    const MOVED: Self = Self::new(Kind::Moved, 0);
    pub(crate) const STRING: Self = Self::new(Kind::String, 0);
    pub(crate) const ROPE: Self = Self::new(Kind::Rope, 0);
    pub(crate) const CELL: Self = Self::new(Kind::Cell, 0);
    pub(crate) const OVERFLOW: Self = Self::new(Kind::Overflow, 0);

    pub(crate) const fn new(kind: Kind, index: u32) -> Self {
        Self((kind as u32) << Self::INDEX_BITS | index)
    }

    pub(crate) fn kind(self) -> Kind {
        use Kind::*;
        [Moved, String, Rope, Cell, Overflow, Native, Closure, BoundMethod, Class, Instance]
            [(self.0 >> Self::INDEX_BITS) as usize]
    }

    pub(crate) fn id<I: Id>(self) -> I {
        I::new(self.0 as usize & Self::MAX_INDEX)
    }

    /// The shape of this closure once it is bound to a receiver.
    pub(crate) fn bound(self) -> Self {
        Self::new(Kind::BoundMethod, self.0 & Self::MAX_INDEX as u32)
    }

    /// The header of an object of this shape that takes `words`, the header included.
    pub(crate) fn header(self, words: usize) -> u64 {
        (words as u64) << u32::BITS | u64::from(self.0)
    }
}

/// A pointer to an object. It is valid until the next collection: to hold one across an
/// allocation, keep it on the VM's stack and read it back.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Object(*mut u64);

impl Object {
    pub(crate) fn at(address: *mut u64) -> Self {
        Self(address)
    }

    pub(crate) fn address(self) -> *mut u64 {
        self.0
    }

    fn word(self, index: usize) -> u64 {
        debug_assert!(index == 0 || index < self.words());
        // SAFETY: the object is valid, and callers take the index from its kind or its layout.
        unsafe { self.0.add(index).read() }
    }

    pub(super) fn set_word(self, index: usize, word: u64) {
        debug_assert!(index == 0 || index < self.words());
        // SAFETY: as for `word`; no Rust reference points at a word that is ever rewritten.
        unsafe { self.0.add(index).write(word) }
    }

    pub(crate) fn shape(self) -> Shape {
        Shape(self.word(0) as u32)
    }

    pub(crate) fn set_shape(self, shape: Shape) {
        self.set_word(0, shape.header(self.words()));
    }

    /// The size, the header included.
    pub(crate) fn words(self) -> usize {
        (self.word(0) >> u32::BITS) as usize
    }

    pub(crate) fn get(self, word: usize) -> Value {
        Value(self.word(word))
    }

    pub(crate) fn set(self, word: usize, value: Value) {
        self.set_word(word, value.0);
    }

    /// The offset of the copy in the new space, if the collector has made one.
    pub(super) fn moved_to(self) -> Option<usize> {
        (self.shape() == Shape::MOVED).then(|| self.words())
    }

    pub(super) fn set_moved_to(self, offset: usize) {
        self.set_word(0, Shape::MOVED.header(offset));
    }

    /// The size of a string of `length` bytes.
    pub(crate) fn string_words(length: usize) -> usize {
        STRING_BYTES + length.div_ceil(size_of::<u64>())
    }

    pub(super) fn fill_string(self, bytes: &[u8], hash: u64) {
        assert_eq!(self.words(), Self::string_words(bytes.len()));
        self.set_word(STRING_LENGTH, bytes.len() as u64);
        self.set_word(STRING_HASH, hash);
        // SAFETY: the object is new, and its size was just checked.
        unsafe { self.0.add(STRING_BYTES).cast::<u8>().copy_from(bytes.as_ptr(), bytes.len()) }
    }

    pub(super) fn string_hash(self) -> u64 {
        self.word(STRING_HASH)
    }

    /// What `compute` makes of this string's bytes, which is kept above its length. Few strings need it.
    pub(super) fn cached_fingerprint(self, compute: impl FnOnce(&[u8]) -> u32) -> u32 {
        let word = self.word(STRING_LENGTH);
        if word >> u32::BITS == 0 {
            let fingerprint = self.as_bytes().map_or(0, compute);
            self.set_word(STRING_LENGTH, word | u64::from(fingerprint) << u32::BITS);
        }
        (self.word(STRING_LENGTH) >> u32::BITS) as u32
    }

    /// The bytes, if this is a string and no rope.
    pub(crate) fn as_bytes(&self) -> Option<&[u8]> {
        (self.shape() == Shape::STRING).then(|| {
            let length = self.word(STRING_LENGTH) as u32 as usize;
            // SAFETY: `fill_string` wrote that many bytes, and they never change.
            unsafe { core::slice::from_raw_parts(self.0.add(STRING_BYTES).cast(), length) }
        })
    }
}
