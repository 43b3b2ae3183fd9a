//! The heap's contract: what the compiler may assume of the embedder's collector and objects.
//!
//! IR that is right when run as written is right when compiled. Each freedom beyond that is declared here, and
//! the default declares none.

use super::{AliasClass, AliasSet, Effects, TypeSet};

/// What the embedder promises of its heap. The default promises nothing, and is right for any heap.
///
/// ```
/// use ripcord_core::ir::{HeapContract, Memory, Schema, TypeSet};
///
/// let mut schema = Schema::new();
/// let fields = schema.alias_class("fields", Memory::Heap)?;
/// schema.set_heap(HeapContract {
///     insertion_barrier: fields.set(),
///     late_allocation: true,
///     stable_types: TypeSet::ANY,
///     ..HeapContract::default()
/// })?;
/// # Ok::<(), ripcord_core::ir::Error>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[doc(alias("gc", "write_barrier"))]
pub struct HeapContract {
    /// A collection never moves an object, so an address stays valid while its object lives.
    pub non_moving: bool,
    /// An object or a box may be made later than it was written, and so a collection may run there.
    ///
    /// That is safe if the IR has no barriers of its own, every reference that it holds is to an object that is
    /// safe to collect, and no parameter is an address within the heap.
    pub late_allocation: bool,
    /// The classes whose integers and floats are only numbers: never an address, nor the bits of a reference.
    pub plain: AliasSet,
    /// The classes in which a store of a traced reference is followed by
    /// [`InsertionBarrier`](super::LanguageOperation::InsertionBarrier).
    pub insertion_barrier: AliasSet,
    /// The classes in which a store of a traced reference is preceded by
    /// [`DeletionBarrier`](super::LanguageOperation::DeletionBarrier).
    pub deletion_barrier: AliasSet,
    /// The types that no object gains or loses once it exists.
    pub stable_types: TypeSet,
    /// The types whose identity means nothing, so that their boxes may be merged and copied.
    pub value_types: TypeSet,
    /// The types that are not on the heap, such as null. Those of boxes that do not allocate need no mention.
    pub immediates: TypeSet,
    /// The counted types whose objects have no finalizer, and hold nothing that has, such as strings. Their drops
    /// become ordinary releases. Those of boxes need no mention.
    pub plain_types: TypeSet,
    /// The bits of a reference that are no part of its address, as in NaN-boxing. An access through the reference
    /// clears them.
    pub tag_bits: u64,
    /// What a `drop` may do when it frees an object.
    pub finalizers: Effects,
    /// The order in which freeing an object of a declared kind releases its fields.
    pub release_order: ReleaseOrder,
}

impl Default for HeapContract {
    fn default() -> Self {
        Self {
            non_moving: false,
            late_allocation: false,
            plain: AliasSet::NONE,
            insertion_barrier: AliasSet::NONE,
            deletion_barrier: AliasSet::NONE,
            stable_types: TypeSet::EMPTY,
            value_types: TypeSet::EMPTY,
            immediates: TypeSet::EMPTY,
            plain_types: TypeSet::EMPTY,
            tag_bits: 0,
            finalizers: Effects::UNKNOWN,
            release_order: ReleaseOrder::Unknown,
        }
    }
}

impl HeapContract {
    /// The classes in which core places any barrier.
    #[inline]
    pub(crate) fn barriers(&self) -> AliasSet {
        self.insertion_barrier | self.deletion_barrier
    }

    /// Whether an integer or a float in this class can be an address.
    #[inline]
    pub(crate) fn may_hold_addresses(&self, class: AliasClass) -> bool {
        !self.plain.contains(class.set())
    }
}

/// The order in which freeing an object releases its counted fields, which finalizers can tell.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum ReleaseOrder {
    /// An object that is dropped is removed only if it has at most one such field.
    Unknown,
    /// By rising offset.
    Forward,
    /// By falling offset.
    Backward,
}

impl ReleaseOrder {
    /// Every order.
    pub const ALL: &[ReleaseOrder] = &[Self::Unknown, Self::Forward, Self::Backward];

    /// The name in IR text.
    pub const fn name(self) -> &'static str {
        ["unknown", "forward", "backward"][self as usize]
    }
}

/// How the slots of an alias class hold references. Loads, stores and exchanges of references convert, so that the
/// optimizer and the collector never see one as an integer.
#[derive(Clone, Copy, PartialEq, Eq, Debug, Default)]
pub enum Encoding {
    /// As the word itself.
    #[default]
    Word,
    /// As a word with a tag.
    Tagged {
        /// The bits that a load clears.
        mask: u64,
        /// Those of them that a store sets.
        tag: u64,
    },
    /// As a 32-bit distance from the [heap's base](super::HEAP_BASE). Zero is null.
    Compressed {
        /// The distance is shifted right by this many bits.
        shift: u8,
        /// A reference with any of these bits is an immediate. It is kept as it is, and extended by its sign.
        immediate_bits: u32,
    },
}

impl Encoding {
    /// How many bytes a slot takes.
    #[inline]
    pub const fn bytes(self) -> u32 {
        if matches!(self, Encoding::Compressed { .. }) { u32::BITS / 8 } else { u64::BITS / 8 }
    }

    /// What a slot holds for a reference, in a heap that starts at `base`.
    pub const fn encode(self, reference: u64, base: u64) -> u64 {
        match self {
            Encoding::Word => reference,
            Encoding::Tagged { tag, .. } => reference | tag,
            Encoding::Compressed { shift, immediate_bits } => {
                let is_immediate = reference == 0 || reference as u32 & immediate_bits != 0;
                let distance = reference.wrapping_sub(base) >> shift;
                (if is_immediate { reference } else { distance }) as u32 as u64
            }
        }
    }

    /// The reference that a slot holds, in a heap that starts at `base`.
    pub const fn decode(self, slot: u64, base: u64) -> u64 {
        match self {
            Encoding::Word => slot,
            Encoding::Tagged { mask, .. } => slot & !mask,
            Encoding::Compressed { shift, immediate_bits } => match slot as u32 {
                bits if bits == 0 || bits & immediate_bits != 0 => bits as i32 as u64,
                distance => base.wrapping_add((distance as u64) << shift),
            },
        }
    }

    /// Why no heap can have it, if none can.
    pub(super) fn contradiction(self, has_base: bool) -> Option<&'static str> {
        Some(match self {
            Encoding::Tagged { mask, tag } if tag & !mask != 0 => "a tag must lie within its mask",
            Encoding::Compressed { .. } if !has_base => {
                "compressed references need a pinned register for the heap's base"
            }
            Encoding::Compressed { shift: 33.., .. } => "a shift can be at most 32",
            Encoding::Compressed { shift: 1.., immediate_bits: 1.. } => {
                "a shifted distance leaves no bits for immediates"
            }
            _ => return None,
        })
    }
}
