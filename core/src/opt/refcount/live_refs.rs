//! The state of each value at the walk's point, indexed so that an instruction costs only as much as it changes.
//!
//! A call must find the borrows that it threatens, and the owned values that have died. Searching all that is live
//! would cost the product of values and calls, so each value is also listed under the bits of its support.

use super::liveness::Liveness;
use super::owned::OwnedList;
use super::ref_state::{BorrowSupport, Owners, RefKind, RefState};
use crate::ir::{AliasSet, Function, Value};
use crate::list::List;
use crate::sort::sort_by_key;
use crate::table::{Table, ones};

const BITS: usize = u64::BITS as usize;

/// The union of some sets of bits, from which one can be taken out again.
struct Union {
    counts: [u32; BITS],
    bits: u64,
}

impl Default for Union {
    fn default() -> Self {
        Self { counts: [0; BITS], bits: 0 }
    }
}

impl Union {
    #[inline]
    fn add(&mut self, bits: u64) {
        ones(bits).for_each(|number| self.counts[number] += 1);
        self.bits |= bits;
    }

    #[inline]
    fn remove(&mut self, bits: u64) {
        for number in ones(bits) {
            self.counts[number] -= 1;
            self.bits &= !(u64::from(self.counts[number] == 0) << number);
        }
    }

    fn clear(&mut self) {
        ones(core::mem::take(&mut self.bits)).for_each(|number| self.counts[number] = 0);
    }
}

/// Values by bit. An entry stays when its value no longer has the bit, until that bit's list is taken.
struct Buckets {
    union: Union,
    lists: [List<Value>; BITS],
    /// The bits whose lists are not empty.
    used: u64,
    /// How many entries they have been given in this walk.
    entries: usize,
}

impl Default for Buckets {
    fn default() -> Self {
        Self {
            union: Union::default(),
            lists: core::array::from_fn(|_| List::default()),
            used: 0,
            entries: 0,
        }
    }
}

impl Buckets {
    /// `listed` has the bits under which the value has an entry.
    #[inline]
    fn add(&mut self, value: Value, bits: u64, listed: &mut u64) {
        self.entries += (bits & !*listed).count_ones() as usize;
        ones(bits & !*listed).for_each(|number| self.lists[number].push(value));
        (*listed, self.used) = (*listed | bits, self.used | bits);
        self.union.add(bits);
    }

    /// Empties the lists of those of these bits that some value has.
    fn take(&mut self, bits: u64, mut visit: impl FnMut(Value, u64)) {
        let taken = bits & self.union.bits;
        self.used &= !taken;
        for number in ones(taken) {
            self.lists[number].drain(..).for_each(|value| visit(value, 1 << number));
        }
    }

    fn clear(&mut self) {
        ones(core::mem::take(&mut self.used)).for_each(|number| self.lists[number].clear());
        self.union.clear();
    }
}

#[derive(Clone, Copy, Default)]
struct Row {
    state: RefState,
    /// Rises in the order in which the block met its values. Zero for one that it has not.
    rank: u32,
    is_live: bool,
    /// The bits under which it has entries in `by_class`, `by_lender` and `dead`.
    listed: [u64; 3],
}

#[derive(Default)]
pub(super) struct LiveRefs {
    /// The values that are live, and some that no longer are.
    held: List<Value>,
    rows: Table<Value, Row>,
    /// The number of each value's bit.
    bits: Table<Value, u8>,
    last_rank: u32,
    /// The live borrows.
    by_class: Buckets,
    by_lender: Buckets,
    /// The owned values that are live, and those that wait to be released.
    live: Union,
    dead: Buckets,
    dead_count: usize,
    pub(super) owned: OwnedList,
}

impl LiveRefs {
    pub(super) fn reset(&mut self, function: &Function, liveness: &Liveness) {
        self.assign_bits(function, liveness);
        self.held.clear();
        self.rows.reset(function.value_count(), Row::default());
        self.owned.reset(function);
    }

    /// The values that live through blocks get bits of their own, so that a short-lived one's death does not seem to
    /// threaten what borrows from them.
    fn assign_bits(&mut self, function: &Function, liveness: &Liveness) {
        const UNASSIGNED: u8 = u8::MAX;
        self.bits.reset(function.value_count(), UNASSIGNED);
        let mut assign = |value: Value, numbers: core::ops::Range<usize>, assigned: &mut usize| {
            if self.bits[value] == UNASSIGNED {
                self.bits[value] = (numbers.start + *assigned % numbers.len()) as u8;
                *assigned += 1;
            }
        };
        let (mut lasting, mut brief) = (0, 0);
        liveness.on_entry.all().iter().for_each(|&value| assign(value, 0..BITS / 2, &mut lasting));
        let rest = lasting.min(BITS / 2)..BITS;
        liveness.ends.all().iter().for_each(|&(value, _)| assign(value, rest.clone(), &mut brief));
    }

    #[inline]
    pub(super) fn bit(&self, value: Value) -> Owners {
        1 << (usize::from(self.bits[value]) % BITS)
    }

    /// A bound on the entries that its lists have room for.
    pub(super) fn entries(&self) -> usize {
        self.by_class.entries + self.by_lender.entries
    }

    /// Starts a walk.
    pub(super) fn start(&mut self) {
        (self.by_class.entries, self.by_lender.entries, self.dead.entries) = (0, 0, 0);
    }

    /// Starts a block, in which nothing is held yet.
    pub(super) fn clear(&mut self) {
        self.held.drain(..).for_each(|value| self.rows[value] = Row::default());
        [&mut self.by_class, &mut self.by_lender, &mut self.dead]
            .into_iter()
            .for_each(Buckets::clear);
        self.live.clear();
        self.owned.clear();
        (self.last_rank, self.dead_count) = (0, 0);
    }

    pub(super) fn add(&mut self, value: Value, state: RefState, is_live: bool) {
        self.held.push(value);
        self.last_rank += 1;
        self.rows[value] = Row { state, rank: self.last_rank, is_live, listed: [0; 3] };
        self.index(value);
        self.owned.set(value, state.kind == RefKind::Owned);
    }

    #[inline]
    pub(super) fn state(&self, value: Value) -> RefState {
        self.rows[value].state
    }

    #[inline]
    pub(super) fn is_live(&self, value: Value) -> bool {
        self.rows[value].is_live
    }

    /// It does nothing to a value that is not held.
    pub(super) fn set(&mut self, value: Value, state: RefState) {
        if self.rows[value].rank != 0 {
            self.unindex(value);
            self.rows[value].state = state;
            self.index(value);
            self.owned.set(value, state.kind == RefKind::Owned);
        }
    }

    pub(super) fn set_kind(&mut self, value: Value, kind: RefKind) {
        self.set(value, RefState { kind, ..self.state(value) });
    }

    /// Notes that a value has had its last use.
    pub(super) fn kill(&mut self, value: Value) {
        if self.rows[value].is_live {
            self.unindex(value);
            self.rows[value].is_live = false;
            self.index(value);
        }
    }

    fn index(&mut self, value: Value) {
        let bit = self.bit(value);
        let Row { state, is_live, listed: [classes, lenders, dead], .. } = &mut self.rows[value];
        match (state.kind, is_live) {
            (RefKind::Borrowed(support), true) => {
                self.by_class.add(value, support.classes.0, classes);
                self.by_lender.add(value, support.owners, lenders);
            }
            (RefKind::Owned, true) => self.live.add(bit),
            (RefKind::Owned, false) => {
                self.dead.add(value, bit, dead);
                self.dead_count += 1;
            }
            _ => {}
        }
    }

    fn unindex(&mut self, value: Value) {
        let bit = self.bit(value);
        match (self.rows[value].state.kind, self.rows[value].is_live) {
            (RefKind::Borrowed(support), true) => {
                self.by_class.union.remove(support.classes.0);
                self.by_lender.union.remove(support.owners);
            }
            (RefKind::Owned, true) => self.live.remove(bit),
            (RefKind::Owned, false) => {
                self.dead.union.remove(bit);
                self.dead_count -= 1;
            }
            _ => {}
        }
    }

    /// Finds every live borrow, in order.
    pub(super) fn all_borrows(&mut self, found: &mut List<Value>) {
        let rows = &mut self.rows;
        // Forgetting the dead keeps a run of suspensions linear.
        self.held.retain(|&value| {
            let Row { state, is_live, .. } = rows[value];
            found.extend((is_live && matches!(state.kind, RefKind::Borrowed(_))).then_some(value));
            let stays = is_live || state.kind == RefKind::Owned;
            rows[value].rank *= u32::from(stays);
            stays
        });
    }

    /// Puts values in the order in which the block met them.
    pub(super) fn sort(&self, values: &mut [Value]) {
        sort_by_key(values, |&value| self.rows[value].rank);
    }

    /// All that the live values borrow from.
    pub(super) fn lenders(&self) -> Owners {
        self.by_lender.union.bits
    }

    /// The owned values that wait to be released, and how many they are.
    pub(super) fn dead(&self) -> (Owners, usize) {
        (self.dead.union.bits, self.dead_count)
    }

    /// What supports any live value, or anything that is reached from one.
    pub(super) fn support_of_all(&self) -> BorrowSupport {
        BorrowSupport {
            classes: AliasSet(self.by_class.union.bits),
            owners: self.lenders() | self.live.bits,
        }
    }

    /// Finds the live borrows that depend on any of this, in order. The caller must [`set`](Self::set) each.
    pub(super) fn take_borrows(&mut self, threat: BorrowSupport, found: &mut List<Value>) {
        let rows = &mut self.rows;
        let lists = [(&mut self.by_class, threat.classes.0), (&mut self.by_lender, threat.owners)];
        for (index, (buckets, bits)) in lists.into_iter().enumerate() {
            buckets.take(bits, |value, bit| {
                let row = &mut rows[value];
                row.listed[index] &= !bit;
                let is_threatened =
                    matches!(row.state.kind, RefKind::Borrowed(support) if support.meets(threat));
                found.extend((row.is_live && is_threatened).then_some(value));
            });
        }
        self.sort(found);
        found.dedup();
    }

    /// Gives up the dead values that nothing live borrows from, and lists them in order.
    pub(super) fn take_unneeded(&mut self, found: &mut List<Value>) {
        let (unneeded, rows) = (!self.lenders(), &mut self.rows);
        self.dead.take(unneeded, |value, _| {
            rows[value].listed[2] = 0;
            found.extend((rows[value].state.kind == RefKind::Owned).then_some(value));
        });
        self.sort(found);
        found
            .iter()
            .for_each(|&value| self.set_kind(value, RefKind::Borrowed(BorrowSupport::default())));
    }
}
