//! Chooses a heap, and which of the freedoms that it really has to declare.

use ripcord_core::Passes;
use ripcord_core::ir::Type;

use crate::heaps::Collector;
use crate::heaps::layout::{CARD, NAN_TAG_BITS};
use crate::random::Random;

// The offsets of the fields that nodes and records share.
pub(super) const NUMBER: u64 = 8;
/// Never null, nor an immediate.
pub(super) const LINK: u64 = 16;
/// An array of two references to anything.
pub(super) const VALUES: u64 = 24;
pub(super) const BITS: u64 = 40;
/// Only a record has one.
pub(super) const BUFFER: u64 = 48;
pub(super) const AGE: u64 = 56;

/// A family of heaps to write programs for.
#[derive(Clone, Copy, PartialEq, Eq, Debug, clap::ValueEnum)]
pub enum HeapKind {
    /// Moving, with a remembered set.
    Generational,
    /// Marking, with an insertion barrier, a deletion barrier or both.
    Incremental,
    /// Any collector, with slots of 32 bits.
    Compressed,
    /// Any collector, with a tag in each slot.
    Tagged,
    /// Any collector, with a tag in each reference.
    NanBoxed,
    /// Reference counts, with finalizers.
    Counted,
    /// Boxes that are told apart, and objects that change their type.
    Identity,
}

pub(super) struct Plan {
    pub(super) heap: HeapKind,
    pub(super) collector: Collector,
    /// The type as which the program sees the field [`BITS`].
    pub(super) bits: Type,
    pub(super) has_own_barriers: bool,
    /// Whether those have no branch, and only store to the object.
    pub(super) marks_cards: bool,
    pub(super) is_non_moving: bool,
    pub(super) allocates_late: bool,
    pub(super) has_identity: bool,
    pub(super) changes_types: bool,
    /// Whether every counted value is dropped.
    pub(super) is_exact: bool,
    /// The classes that it declares plain.
    plain: Vec<&'static str>,
    pub(super) declarations: String,
}

impl Plan {
    pub(super) fn new(heap: HeapKind, random: &mut Random) -> Self {
        use Collector::*;
        let collector = match heap {
            HeapKind::Generational => {
                random.pick(&[Generational, Generational, Generational, Copying])
            }
            HeapKind::Incremental => random.pick(&[Insertion, Deletion, Hybrid]),
            HeapKind::Counted => Counting,
            HeapKind::Identity => random.pick(&[Copying, Copying, Insertion, Counting]),
            _ => random.pick(&Collector::ALL),
        };
        // How many of its freedoms in a hundred the heap declares.
        let trust = random.pick(&[0, 0, 50, 50, 80, 100]);
        let needs_barriers =
            collector.needs_insertion_barrier() || collector.needs_deletion_barrier();
        let has_own_barriers = needs_barriers && !random.percent(trust);
        let classes = ["numbers", "items", "shapes", "bump", "device", "mirror"];
        let mut plan = Self {
            heap,
            collector,
            bits: random.pick(&[Type::I64, Type::I32, Type::F64]),
            has_own_barriers,
            marks_cards: collector == Generational && random.percent(40),
            is_non_moving: !collector.moves() && random.percent(trust),
            allocates_late: !has_own_barriers && random.percent(trust),
            has_identity: heap == HeapKind::Identity || !random.percent(trust.max(20)),
            changes_types: random.percent(if heap == HeapKind::Identity { 70 } else { 30 }),
            is_exact: collector == Counting && random.percent(60),
            plain: classes.into_iter().filter(|_| random.percent(trust)).collect(),
            declarations: String::new(),
        };
        plan.declarations =
            [plan.directives(random), plan.objects(random), plan.contract(trust, random)].concat();
        plan
    }

    pub(super) fn reference(&self) -> Type {
        self.collector.reference()
    }

    pub(super) fn is_counted(&self) -> bool {
        self.collector == Collector::Counting
    }

    /// False if the compiler must take the integers in objects for addresses.
    pub(super) fn has_plain_integers(&self) -> bool {
        self.plain.starts_with(&["numbers", "items"])
    }

    pub(super) fn tag_bits(&self) -> u64 {
        if self.heap == HeapKind::NanBoxed { NAN_TAG_BITS } else { 0 }
    }

    /// How far apart the two [`VALUES`] are.
    pub(super) fn stride(&self) -> u64 {
        (if self.heap == HeapKind::Compressed { Type::I32 } else { Type::I64 }).bytes().into()
    }

    fn directives(&self, random: &mut Random) -> String {
        let chance = random.pick(&[0, 0, 0, 15, 50]);
        let passes = Passes::all().iter_names().filter(|_| random.percent(chance));
        let without: String = passes.map(|(name, _)| format!(" {}", name.to_lowercase())).collect();
        let checking = if random.percent(10) { ";> check_promises\n" } else { "" };
        format!(";> collector {}\n;> without{without}\n{checking}", self.collector.name())
    }

    fn objects(&self, random: &mut Random) -> String {
        let (reference, bits, second) = (self.reference(), self.bits, VALUES + self.stride());
        let [links, values] = match self.heap {
            HeapKind::Compressed => [" compressed shift 3", " compressed immediate_bits 0x1"],
            HeapKind::Tagged => [" tagged 0x6 tag 0x2", " tagged 0x6 tag 0x4"],
            _ => ["", ""],
        };
        let shared = format!(
            "{CARD}: i8 in cards, {NUMBER}: i64 in numbers, {LINK}: {reference} in links, {VALUES}: {reference} in values, \
             {second}: {reference} in values, {BITS}: {bits} in bits"
        );
        let node_types = if !self.is_counted() && random.percent(15) { 0 } else { 0x100 };
        let allocates =
            if self.heap == HeapKind::NanBoxed && random.percent(70) { "" } else { " allocates" };
        format!(
            "class numbers: heap\nclass links: heap{links}\nclass values: heap{values}\nclass bits: heap\n\
             class buffers: {}\nclass items: heap\nclass device: heap\nclass mirror: heap\nclass cards: scratch\n\
             boxing number(f64) -> {reference} types 0x4{allocates}\n\
             kind record: {reference} types 0x8 [{shared}, {BUFFER}: i64 in buffers, {AGE}: i64 in bump]\n\
             kind node: {reference} types {node_types:#x} [{shared}, {AGE}: i64 in bump]\n\
             kind cell: {reference} types 0x400 [{VALUES}: {reference} in values]\n\
             declare unlink({reference}) writes(bits, *scratch) may(interact)\n",
            random.pick(&["heap", "immutable"]),
        )
    }

    fn contract(&self, trust: usize, random: &mut Random) -> String {
        let stable = if self.changes_types { 0x407 } else { u32::MAX };
        let order = random.pick(&["forward", "backward"]);
        let places_barriers = !self.has_own_barriers;
        let clauses = [
            (self.is_non_moving, "non_moving".into()),
            (self.allocates_late, "late_allocation".into()),
            (!self.plain.is_empty(), format!("plain({})", self.plain.join(", "))),
            (
                places_barriers && self.collector.needs_insertion_barrier(),
                "insertion_barrier(links, values)".into(),
            ),
            (
                places_barriers && self.collector.needs_deletion_barrier(),
                "deletion_barrier(links, values)".into(),
            ),
            (random.percent(trust), format!("stable_types {stable:#x}")),
            (!self.has_identity, "value_types 0x4".into()),
            (random.percent(trust), "immediates 0x1".into()),
            (self.tag_bits() != 0, format!("tag_bits {:#x}", self.tag_bits())),
            (self.is_exact && random.percent(trust), format!("release_order {order}")),
            (
                self.is_exact && random.percent(trust),
                "finalizers writes(*scratch) may(interact)".into(),
            ),
        ];
        let declared = clauses.into_iter().filter(|(is_declared, _)| *is_declared);
        let heap: String = declared.map(|(_, clause)| format!(" {clause}")).collect();
        let counting = if self.is_counted() && random.percent(trust) {
            "counting null 0x1 uncounted 0x2\n"
        } else {
            ""
        };
        format!("{counting}heap{heap}\n")
    }
}
