//! An ordered multimap between numbers.
//!
//! Each further type of B-tree adds 6 KB to a binary, and each type of hash table 2 KB. So the runtime uses this one for
//! all that fits it.

use alloc::collections::BTreeSet;

/// A set of pairs of a key and a value, ordered by key and then by value.
#[derive(Default)]
pub(super) struct Multimap(BTreeSet<(usize, usize)>);

impl Multimap {
    pub(super) fn insert(&mut self, key: usize, value: usize) {
        self.0.insert((key, value));
    }

    pub(super) fn remove(&mut self, key: usize, value: usize) {
        self.0.remove(&(key, value));
    }

    /// The pairs whose keys are at least `key`, in order.
    pub(super) fn pairs_from(&self, key: usize) -> impl Iterator<Item = (usize, usize)> {
        self.0.range((key, 0)..).copied()
    }

    /// The last pair whose key is less than `key`.
    pub(super) fn last_before(&self, key: usize) -> Option<(usize, usize)> {
        self.0.range(..(key, 0)).next_back().copied()
    }

    /// A key's values, in order.
    pub(super) fn values(&self, key: usize) -> impl Iterator<Item = usize> {
        self.pairs_from(key).map_while(move |(found, value)| (found == key).then_some(value))
    }
}
