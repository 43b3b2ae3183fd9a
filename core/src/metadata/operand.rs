//! One value at one site: where it is, how to read it and who owns it.

use super::PackedSlot;
use crate::ir::{BoxRule, Type};

/// Where a value is.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[non_exhaustive]
pub enum Location {
    /// In a register: 0 to 15 are the general ones in the processor's order, 16 to 31 the vector ones.
    Register(u8),
    /// In the word at this offset from the frame pointer.
    Frame(i32),
    /// It is these bits.
    Constant(u64),
    /// In this row of the code's object table.
    Object(u32),
    /// In the pinned register with this number.
    Pinned(u8),
    /// It is the frame pointer plus this offset.
    FrameAddress(i32),
    /// Nowhere: it is the removed object that has this number in the record.
    Removed(u32),
}

/// How a value's bits are read.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Kind {
    /// An integer, extended by its sign.
    Signed,
    /// An integer, extended with zeros.
    Unsigned,
    /// Zero or one.
    Boolean,
    /// A float's own bits. Those of an `f32` are the low half.
    Float,
    /// A traced or counted reference, which may be null.
    Reference,
    /// A reference to an object that does not exist yet. A datum's bits are its number among the
    /// [`removed_objects`](crate::runtime::Frames::removed_objects). An exit's handler never sees one.
    Removed,
}

impl Kind {
    /// The kind of a type's values, unless a slot says that they are unsigned.
    #[inline]
    pub const fn of(ty: Type) -> Kind {
        match ty {
            Type::Bool => Kind::Boolean,
            Type::F32 | Type::F64 => Kind::Float,
            Type::Traced | Type::Counted => Kind::Reference,
            Type::Void | Type::I8 | Type::I16 | Type::I32 | Type::I64 => Kind::Signed,
        }
    }
}

/// What the receiver of a value must do about its reference count.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Ownership {
    /// It has none: it is raw or traced.
    Uncounted,
    /// Retain it to keep it.
    Borrowed,
    /// Keep it or release it.
    Owned,
}

/// A live value of a site.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Operand {
    /// Where it is.
    pub location: Location,
    /// Its type there.
    pub ty: Type,
    /// How it is read.
    pub kind: Kind,
    /// Who owns it.
    pub ownership: Ownership,
    /// The rule by which an exit boxes it, and the type of the box.
    pub boxing: Option<(BoxRule, Type)>,
    /// Equal for two slots that hold one value in one way.
    pub(crate) identity: PackedSlot,
}

impl Operand {
    /// The value, given the word at its location, whose bits beyond the type's may be anything.
    #[inline]
    pub fn extend(&self, word: u64) -> u64 {
        match self.kind {
            Kind::Signed => self.ty.sign_extend(word) as u64,
            _ => word & self.ty.mask(),
        }
    }
}
