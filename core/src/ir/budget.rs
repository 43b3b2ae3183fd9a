//! Keeps a compile's memory within the embedder's budget, and what is quadratic within a limit.
//!
//! Core cannot see the allocator, so it keeps an account. Every stage keeps its tables to the end, so the account only
//! ever rises, and once a check has failed, all later ones fail too. A pass has two things to do:
//!
//! - A table with a few rows for each instruction, block or other part of the function needs nothing, as the prices of
//!   those parts cover it. But a pass that can add more than a few parts for each that it visits calls
//!   [`check_room`](Function::check_room) as it goes, at least once an instruction.
//! - A table that can outgrow the function, such as one that pairs values with places, has a [`Charge`] of its own. The
//!   pass calls [`charge`](Function::charge) with the table's length as it grows.
//!
//! A pass that has no error to return stops instead, and the next check ends the compile.
//!
//! A price allows for a vector with room for twice its length, and for the old copy that exists while one grows.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use super::{Fault, Function, limits};

/// The compiler itself, and the least room that each of its tables takes.
const BASE_BYTES: u64 = 32 << 10;

/// What all the stages together may take for one of each part of a function, in the order of [`Function::parts`].
const PART_BYTES: [u64; 9] = [896, 1024, 256, 128, 512, 256, 256, 40, 2];

/// A table that can outgrow the function, with the others whose lengths follow from its own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Charge {
    /// Variables and their frames, which the function forgets once it is in SSA form.
    Variables,
    /// The blocks of dominance frontiers.
    Frontiers,
    /// The blocks where each variable may need a parameter.
    Phis,
    /// What each edge brings to those.
    PhiInputs,
    /// The bytes that working on callees takes.
    CalleeBytes,
    /// What the passes did to inlined callees.
    Remarks,
    /// The blocks and sites at which each counted value is live.
    Counts,
    /// The live borrows, under each class and lender that they depend on.
    Borrows,
    /// The places that keep each owner of an address alive. Each becomes an instruction.
    KeepAlives,
    /// The blocks that name each box with an identity.
    BoxUses,
    /// The blocks that use each value.
    Uses,
    /// The stretches of code in which each value is live.
    Ranges,
    /// The same for the values that share each frame slot.
    SlotRanges,
    /// The allocator's moves within blocks, and the registers that exits list.
    Moves,
    /// Its moves on edges.
    EdgeMoves,
    /// The values that live across each safepoint.
    Roots,
    /// What the allocation checker knows at the start of each block.
    Facts,
    /// The values, and the pairs of a value and a block or an edge, that the checker of counts follows.
    Balance,
    /// The bytes of the metadata.
    MetadataBytes,
}

impl Charge {
    const COUNT: usize = Charge::MetadataBytes as usize + 1;

    /// The bytes that one row may take, and whether [`limits::LIVE_PAIRS`] applies.
    #[inline]
    const fn terms(self) -> (usize, bool) {
        match self {
            Charge::Variables => (128, false),
            Charge::Frontiers => (24, true),
            Charge::Phis => (96, true),
            Charge::PhiInputs => (32, true),
            Charge::CalleeBytes => (1, false),
            Charge::Remarks => (192, false),
            Charge::Counts => (96, true),
            Charge::Borrows => (12, false),
            Charge::KeepAlives => (256, true),
            Charge::BoxUses => (48, true),
            Charge::Uses => (36, true),
            Charge::Ranges => (56, true),
            Charge::SlotRanges => (24, false),
            Charge::Moves | Charge::EdgeMoves => (128, false),
            Charge::Roots => (96, true),
            Charge::Balance => (384, false),
            Charge::Facts => (64, false),
            Charge::MetadataBytes => (4, false),
        }
    }
}

/// The account of one compile. It is written through shared references, and a function must stay `Sync`, hence atomics.
#[derive(Default, Debug)]
pub(crate) struct Budget {
    /// The bytes that the compile may take, if they are limited. Otherwise nothing is recorded.
    pub(crate) bytes: Option<usize>,
    /// The most bytes that each kind of table has taken, and their sum.
    charges: [AtomicUsize; Charge::COUNT],
    charged: AtomicUsize,
}

impl Budget {
    pub(crate) fn new(bytes: Option<usize>) -> Self {
        Self { bytes, ..Self::default() }
    }

    /// Whether a function, as it is now, can be compiled within it.
    pub(crate) fn check(&self, function: &Function) -> Result<(), Fault> {
        let is_over = self.bytes.is_some_and(|bytes| self.need(function) > bytes as u64);
        if is_over { Err(Fault::Budget) } else { Ok(()) }
    }

    fn need(&self, function: &Function) -> u64 {
        price(function.parts()).saturating_add(self.charged.load(Relaxed) as u64)
    }

    #[cold]
    fn raise(&self, charge: Charge, bytes: usize) {
        let line = &self.charges[charge as usize];
        if let Some(more) = bytes.checked_sub(line.load(Relaxed)) {
            line.store(bytes, Relaxed);
            self.charged.store(self.charged.load(Relaxed).saturating_add(more), Relaxed);
        }
    }
}

impl Clone for Budget {
    fn clone(&self) -> Self {
        let copy = |line: &AtomicUsize| AtomicUsize::new(line.load(Relaxed));
        Self {
            bytes: self.bytes,
            charges: self.charges.each_ref().map(copy),
            charged: copy(&self.charged),
        }
    }
}

#[inline]
fn price(parts: [usize; PART_BYTES.len()]) -> u64 {
    parts.iter().zip(PART_BYTES).fold(BASE_BYTES, |sum, (&count, bytes)| sum + count as u64 * bytes)
}

/// What a set of tables may hold after it has served several functions: each is as large as any of them made it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Footprint {
    parts: [usize; PART_BYTES.len()],
    charges: [usize; Charge::COUNT],
}

impl Footprint {
    pub(crate) fn of(function: &Function) -> Self {
        let charges = function.budget.charges.each_ref().map(|line| line.load(Relaxed));
        Self { parts: function.parts(), charges }
    }

    pub(crate) fn include(&mut self, other: &Footprint) {
        let own = self.parts.iter_mut().chain(&mut self.charges);
        for (most, &size) in own.zip(other.parts.iter().chain(&other.charges)) {
            *most = size.max(*most);
        }
    }

    pub(crate) fn bytes(&self) -> usize {
        let parts = usize::try_from(price(self.parts)).unwrap_or(usize::MAX);
        self.charges.into_iter().fold(parts, usize::saturating_add)
    }
}

impl Function {
    /// Whether the function as it is now can be compiled, with this many pairs in the tables of [`Charge::Counts`].
    #[inline]
    pub(crate) fn check_room(&self, pairs: usize) -> Result<(), Fault> {
        self.charge(Charge::Counts, pairs)
    }

    /// Records that a table has this many rows, and says whether the function can still be compiled.
    #[cfg_attr(not(for_size), inline)]
    pub(crate) fn charge(&self, charge: Charge, rows: usize) -> Result<(), Fault> {
        let (row_bytes, is_limited) = charge.terms();
        if is_limited && rows > limits::LIVE_PAIRS {
            let what = "pairs of a value and a place where it is live";
            return Err(Fault::Limit { what, limit: limits::LIVE_PAIRS });
        } else if self.budget.bytes.is_none() {
            return Ok(());
        }
        self.budget.raise(charge, rows.saturating_mul(row_bytes));
        self.budget.check(self)
    }

    /// The budget for a callee's body, which takes over the tables of the bodies before it.
    pub(crate) fn callee_budget(&self) -> Budget {
        let taken_over = self.budget.charges[Charge::CalleeBytes as usize].load(Relaxed) as u64;
        let others = || self.budget.need(self) - taken_over;
        Budget::new(self.budget.bytes.map(|bytes| (bytes as u64).saturating_sub(others()) as usize))
    }

    /// How many it has of each thing that [`PART_BYTES`] puts a price on.
    #[inline]
    fn parts(&self) -> [usize; PART_BYTES.len()] {
        let states = &self.states;
        [
            self.value_count(),
            self.blocks.len(),
            self.edges.len(),
            self.lists.len(),
            self.sites.len(),
            states.data.len(),
            states.chunks.len(),
            self.schedule.len()
                + self.cases.len()
                + states.fields.len()
                + states.removed.len()
                + self.stack_slots.len()
                + self.assumptions.len()
                + self.variables.len()
                + states.frames.len()
                + states.handlers.len(),
            self.name.len(),
        ]
    }
}
