//! What a value is to the machine ([`Type`]) and to the embedder's language ([`TypeSet`]).

use core::fmt;
use core::ops::{BitAnd, BitOr, Not};

/// A value's machine representation and, for references, who manages it.
///
/// Integers have no sign: operations do. A raw pointer is an [`I64`](Type::I64).
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug, Default)]
pub enum Type {
    /// The type of an instruction without a result.
    #[default]
    Void,
    /// Zero or one. It takes a byte in memory.
    Bool,
    /// An 8-bit integer.
    I8,
    /// A 16-bit integer.
    I16,
    /// A 32-bit integer.
    I32,
    /// A 64-bit integer.
    I64,
    /// An IEEE 754 single.
    F32,
    /// An IEEE 754 double.
    F64,
    /// A word that the collector sees and may change. It may be null, tagged or NaN-boxed.
    Traced,
    /// A word that names a reference-counted object. It may be null or tagged.
    Counted,
}

impl Type {
    /// Every type that a value can have.
    pub const ALL: [Type; 9] = {
        use Type::*;
        [Bool, I8, I16, I32, I64, F32, F64, Traced, Counted]
    };

    /// The type's name in IR text.
    #[inline(never)]
    pub const fn name(self) -> &'static str {
        ["void", "bool", "i8", "i16", "i32", "i64", "f32", "f64", "traced", "counted"]
            [self as usize]
    }

    /// How many bits a value has.
    #[inline]
    pub const fn bits(self) -> u32 {
        const BITS: &[u8] = &[0, 1, 8, 16, 32, 64, 32, 64, 64, 64];
        BITS[self as usize] as u32
    }

    /// How many bytes a value takes in memory.
    #[inline]
    pub const fn bytes(self) -> u32 {
        self.bits().div_ceil(8)
    }

    /// Whether this is one of the four integer types.
    #[inline]
    pub const fn is_integer(self) -> bool {
        matches!(self, Type::I8 | Type::I16 | Type::I32 | Type::I64)
    }

    /// Whether this is `F32` or `F64`.
    #[inline]
    pub const fn is_float(self) -> bool {
        matches!(self, Type::F32 | Type::F64)
    }

    /// Whether this is `Traced` or `Counted`.
    #[inline]
    pub const fn is_reference(self) -> bool {
        matches!(self, Type::Traced | Type::Counted)
    }

    /// A one in each of the type's bits.
    #[inline]
    pub const fn mask(self) -> u64 {
        const MASKS: &[u64] = {
            let (byte, half, word) = (u8::MAX as u64, u32::MAX as u64, u64::MAX);
            &[0, 1, byte, u16::MAX as u64, half, word, half, word, word, word]
        };
        MASKS[self as usize]
    }

    /// The highest of the type's bits.
    #[inline]
    pub const fn sign_bit(self) -> u64 {
        self.mask() ^ self.mask() >> 1
    }

    /// The bits of the float of this type that is nearest to `number`.
    pub(crate) fn float_bits(self, number: f64) -> u64 {
        if self == Type::F32 { (number as f32).to_bits().into() } else { number.to_bits() }
    }

    /// Reads the type's bits of `word` as a signed number.
    #[inline]
    pub const fn sign_extend(self, word: u64) -> i64 {
        let unused = 64 - self.bits();
        (word.wrapping_shl(unused) as i64).wrapping_shr(unused)
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// A set of the language's own types. The embedder gives each bit a meaning, and no value has two.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug, Default)]
pub struct TypeSet(pub u32);

impl TypeSet {
    /// No type.
    pub const EMPTY: TypeSet = TypeSet(0);
    /// Every type.
    pub const ANY: TypeSet = TypeSet(u32::MAX);

    /// Whether every type in `other` is in this set.
    pub const fn contains(self, other: TypeSet) -> bool {
        other.0 & !self.0 == 0
    }

    /// A declaration that names no type says nothing of them.
    #[inline]
    pub(crate) const fn or_any(self) -> TypeSet {
        if self.0 == Self::EMPTY.0 { Self::ANY } else { self }
    }

    /// Whether some type is in both sets.
    pub const fn intersects(self, other: TypeSet) -> bool {
        self.0 & other.0 != 0
    }
}

impl BitOr for TypeSet {
    type Output = TypeSet;

    fn bitor(self, other: TypeSet) -> TypeSet {
        TypeSet(self.0 | other.0)
    }
}

impl BitAnd for TypeSet {
    type Output = TypeSet;

    fn bitand(self, other: TypeSet) -> TypeSet {
        TypeSet(self.0 & other.0)
    }
}

impl Not for TypeSet {
    type Output = TypeSet;

    fn not(self) -> TypeSet {
        TypeSet(!self.0)
    }
}
