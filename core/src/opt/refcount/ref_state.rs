//! The lattice of the analysis: how compiled code holds one counted value at one point.

use core::ops::BitOr;

use crate::ir::{AliasSet, Counting, TypeSet};

/// A set of owned values, each of which has a bit. Two values may share a bit, which is safe: it only makes a borrow
/// seem to depend on more.
pub(super) type Owners = u64;

/// What keeps a borrowed value alive. The default, nothing, lasts as long as the activation.
#[derive(Clone, Copy, PartialEq, Eq, Default)]
pub(super) struct BorrowSupport {
    /// The path to it runs through these classes, so none of them may be written.
    pub(super) classes: AliasSet,
    /// The path may start at these values, so none of them may be given up.
    pub(super) owners: Owners,
}

impl BorrowSupport {
    /// Whether the two have a class or an owner in common.
    pub(super) fn meets(self, other: BorrowSupport) -> bool {
        self.classes.intersects(other.classes) || self.owners & other.owners != 0
    }
}

impl BitOr for BorrowSupport {
    type Output = BorrowSupport;

    fn bitor(self, other: BorrowSupport) -> BorrowSupport {
        BorrowSupport { classes: self.classes | other.classes, owners: self.owners | other.owners }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Default)]
pub(super) enum RefKind {
    /// It has no count.
    #[default]
    Uncounted,
    Borrowed(BorrowSupport),
    /// Exactly one of its references is ours.
    Owned,
}

/// The default says that no path leads here, and is the least under `join`.
#[derive(Clone, Copy, PartialEq, Eq, Default)]
pub(super) struct RefState {
    pub(super) kind: RefKind,
    pub(super) types: TypeSet,
}

impl RefState {
    /// The top of the lattice: any other state can be turned into this by a retain.
    pub(super) const GREATEST: RefState = RefState { kind: RefKind::Owned, types: TypeSet::ANY };

    pub(super) fn borrowed(support: BorrowSupport) -> RefState {
        RefState { kind: RefKind::Borrowed(support), types: TypeSet::ANY }
    }

    pub(super) fn of_constant(counting: &Counting, bits: u64) -> RefState {
        let declared = if bits == 0 { counting.null } else { counting.uncounted };
        let types = if declared == TypeSet::EMPTY { TypeSet::ANY } else { declared };
        RefState { kind: RefKind::Uncounted, types }
    }

    /// The state once the value is known to have one of these types.
    pub(super) fn narrowed(self, counting: &Counting, types: TypeSet) -> RefState {
        let types = self.types & types;
        RefState {
            kind: if counting.needs_count(types) { self.kind } else { RefKind::Uncounted },
            types,
        }
    }

    /// The support of a value that is borrowed from this one. `bit` is this one's bit among the [`Owners`].
    pub(super) fn support_for_borrowers(self, bit: Owners) -> BorrowSupport {
        match self.kind {
            RefKind::Uncounted => BorrowSupport::default(),
            RefKind::Borrowed(support) => support,
            RefKind::Owned => BorrowSupport { classes: AliasSet::NONE, owners: bit },
        }
    }

    pub(super) fn join(self, other: RefState) -> RefState {
        let kind = match (self.kind, other.kind) {
            (RefKind::Owned, _) | (_, RefKind::Owned) => RefKind::Owned,
            (RefKind::Borrowed(one), RefKind::Borrowed(other)) => RefKind::Borrowed(one | other),
            (RefKind::Uncounted, kind) | (kind, RefKind::Uncounted) => kind,
        };
        RefState { kind, types: self.types | other.types }
    }
}
