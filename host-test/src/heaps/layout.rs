//! Where things are: the globals, the header of an object, and what each field of a kind holds.

use ripcord_core::ir::{Encoding, Field, ObjectKind, Schema, Type, TypeSet};

/// Every object, box and buffer takes one cell of this size.
pub(super) const CELL_BYTES: u64 = 64;
pub(super) const WORD_BYTES: u64 = 8;

// Offsets from the heap's base, which pinned register 1 holds.
/// The device logs this word at each `tick`.
pub(super) const PORT: u64 = 0;
/// The device counts its ticks here.
pub(super) const TICKS: u64 = 8;
/// Finalizers count their runs here, if they are declared to write the heap.
pub(super) const FINALIZED: u64 = 16;
/// Each starts with a record. The first keeps its own, which new records refer to.
pub(super) const ROOTS: [u64; 4] = [32, 40, 48, 56];

// Offsets in an object.
/// A byte that is not zero once the object is old, or marked.
pub(super) const MARK: u64 = 0;
/// A byte that a program sets to have the object remembered.
pub(super) const CARD: u64 = 1;
/// The object's type, an `i32`.
pub(super) const TYPE: u64 = 4;
/// The `f64` in a box.
pub(super) const PAYLOAD: u64 = 8;

/// An object holds the address of its buffer shifted right by this.
pub(super) const BUFFER_SHIFT: u32 = 3;
/// An immediate integer is shifted left by this, and has its lowest bit set.
pub(super) const SMALL_SHIFT: u64 = 3;

/// NaN-boxing is what a schema with these `tag_bits` asks for.
pub(super) const NAN_TAG_BITS: u64 = 0xffff << 48;
const NAN_OBJECT_TAG: u64 = 0xfffc << 48;
/// An immediate float is its bits plus this, which keeps it apart from null and the integers.
pub(super) const FLOAT_BIAS: u64 = 1 << 48;

pub(super) mod types {
    use super::TypeSet;

    pub(crate) const NULL: TypeSet = TypeSet(1);
    pub(crate) const SMALL: TypeSet = TypeSet(2);
    pub(crate) const NUMBER: TypeSet = TypeSet(4);
    /// That of a kind which does not say.
    pub(crate) const UNSTATED: TypeSet = TypeSet(0x100);
}

/// What a reference to an object has in its `tag_bits`.
pub(super) const fn object_tag(tag_bits: u64) -> u64 {
    tag_bits & NAN_OBJECT_TAG
}

pub(super) fn small(number: u64) -> u64 {
    (Type::I16.sign_extend(number) as u64) << SMALL_SHIFT | 1
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(super) enum Role {
    Number(Type),
    Reference(Encoding),
    /// A reference that the program sees as a number, in the class `bits`. An `i32` is its distance from the base.
    Bits(Encoding),
    /// The address of a buffer that is freed with the object, in the class `buffers`.
    Buffer,
    /// A copy of the mark, in the class `bump`.
    Mark,
    /// The [`CARD`], in the class `cards`.
    Card,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Place {
    pub(super) offset: u64,
    pub(super) bytes: u32,
    pub(super) role: Role,
}

impl Place {
    /// How it holds a reference, if it does.
    pub(super) fn encoding(&self) -> Option<Encoding> {
        match self.role {
            Role::Reference(encoding) | Role::Bits(encoding) => Some(encoding),
            _ => None,
        }
    }
}

/// The fields of each of a schema's kinds.
pub(super) struct Layouts {
    pub(super) kinds: Vec<(ObjectKind, Vec<Place>)>,
    /// The kind named `record`: helpers make those, and they have finalizers.
    pub(super) record: ObjectKind,
}

impl Layouts {
    pub(super) fn new(schema: &Schema) -> Option<Self> {
        let place = |&Field { class, offset, ty }: &Field| {
            let name = schema.alias_classes().find(|known| known.0 == class).map(|known| known.2);
            let role = match name {
                _ if ty.is_reference() => Role::Reference(schema.encoding(class)),
                Some("bits") if ty == Type::I32 => {
                    Role::Bits(Encoding::Compressed { shift: 0, immediate_bits: 0 })
                }
                Some("bits") => Role::Bits(Encoding::Word),
                Some("buffers") => Role::Buffer,
                Some("bump") => Role::Mark,
                Some("cards") => Role::Card,
                _ => Role::Number(ty),
            };
            Place { offset: offset as u64, bytes: schema.bytes_of(ty, class), role }
        };
        let kinds = schema.object_kinds();
        Some(Self {
            kinds: kinds
                .map(|(kind, layout)| (kind, layout.fields.iter().map(place).collect()))
                .collect(),
            record: schema.object_kinds().find(|(_, layout)| layout.name == "record")?.0,
        })
    }
}
