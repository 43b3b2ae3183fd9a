//! How compiled code holds one counted value at one point.

use core::ops::BitOr;

use crate::ir::{AliasSet, Counting, TypeSet};

/// A set of owned values, each of which has a bit. Sharing one only makes a borrow seem to depend on more.
pub(super) type Owners = u64;

/// What keeps a borrowed value alive. The default, nothing, lasts as long as the activation.
#[derive(Clone, Copy, PartialEq, Eq, Default)]
pub(super) struct Support {
    /// The path to it runs through these classes, so none of them may be written.
    pub(super) classes: AliasSet,
    /// The path may start at these values, so none of them may be given up.
    pub(super) owners: Owners,
}

impl Support {
    /// Whether the two have a class or an owner in common.
    pub(super) fn meets(self, other: Support) -> bool {
        self.classes.intersects(other.classes) || self.owners & other.owners != 0
    }
}

impl BitOr for Support {
    type Output = Support;

    fn bitor(self, other: Support) -> Support {
        Support { classes: self.classes | other.classes, owners: self.owners | other.owners }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Default)]
pub(super) enum Claim {
    /// It has no count.
    #[default]
    Free,
    Borrowed(Support),
    /// Exactly one of its references is ours.
    Owned,
}

/// The default says that no path leads here, and is the least under `join`.
#[derive(Clone, Copy, PartialEq, Eq, Default)]
pub(super) struct Hold {
    pub(super) claim: Claim,
    pub(super) types: TypeSet,
}

impl Hold {
    /// What every other hold can be turned into.
    pub(super) const GREATEST: Hold = Hold { claim: Claim::Owned, types: TypeSet::ANY };

    pub(super) fn borrowed(support: Support) -> Hold {
        Hold { claim: Claim::Borrowed(support), types: TypeSet::ANY }
    }

    pub(super) fn of_constant(counting: &Counting, bits: u64) -> Hold {
        let declared = if bits == 0 { counting.null } else { counting.uncounted };
        let types = if declared == TypeSet::EMPTY { TypeSet::ANY } else { declared };
        Hold { claim: Claim::Free, types }
    }

    /// The hold once the value is known to have one of these types.
    pub(super) fn narrowed(self, counting: &Counting, types: TypeSet) -> Hold {
        let types = self.types & types;
        Hold { claim: if counting.needs_count(types) { self.claim } else { Claim::Free }, types }
    }

    /// What a value that is reached from this one, which has this bit, inherits.
    pub(super) fn lends(self, bit: Owners) -> Support {
        match self.claim {
            Claim::Free => Support::default(),
            Claim::Borrowed(support) => support,
            Claim::Owned => Support { classes: AliasSet::NONE, owners: bit },
        }
    }

    pub(super) fn join(self, other: Hold) -> Hold {
        let claim = match (self.claim, other.claim) {
            (Claim::Owned, _) | (_, Claim::Owned) => Claim::Owned,
            (Claim::Borrowed(one), Claim::Borrowed(other)) => Claim::Borrowed(one | other),
            (Claim::Free, claim) | (claim, Claim::Free) => claim,
        };
        Hold { claim, types: self.types | other.types }
    }
}
