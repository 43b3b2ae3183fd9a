//! What gets compiled, when it is hot, and how boldly it is compiled.
//!
//! A unit is a whole function, or one loop for an interpreted frame to jump into. A loop's unit holds
//! the loops inside it but nothing around it: when the outer loop is hot too, that gets its own.

use alloc::vec::Vec;
use core::cell::OnceCell;
use core::ops::Range;

use ripcord_core::ir::{Entry, Reason};
use ripcord_core::runtime::CodeId;

use super::liveness::Liveness;
use crate::bytecode::{FunctionId, Position};
use crate::table::{Table, ids};

ids! {
    /// The functions in order, then the loops. Frame states name their function by it.
    UnitId;
}

/// A loop has ended or its function returns, so the interpreter takes its frame back.
pub(super) const LEFT_LOOP: Reason = Reason::Custom(0);
/// The call is too deep for compiled code. The interpreter runs it, or reports the overflow.
pub(super) const TOO_DEEP: Reason = Reason::Custom(1);

/// After this many discards a unit stops guessing, which bounds its recompiles.
const MAX_DISCARDS: u64 = 32;
/// Feedback that has had one surprise settles this many times faster than it did at first.
const REWARMING: u64 = 4;
/// A function that has run this often is expected to keep to the paths that it has taken,
const SETTLED_RUNS: u64 = 50;
/// unless it has left them this often.
const MAX_PATHS_MISSED: u32 = 2;

/// What compiled code takes for granted. Where it takes nothing, it calls the generic helper.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Confidence {
    None,
    /// An instruction that has run will meet only what it has met so far.
    InWhatRan,
    /// And one that has not run never will.
    Full,
}

pub(super) struct Unit {
    pub(super) function: FunctionId,
    pub(super) code: Range<Position>,
    /// The loop or function around a loop.
    pub(super) outer: Option<UnitId>,
    has_deferred: bool,
    /// How compiled code calls it. A loop has none.
    pub(super) entry: Option<Entry>,
    pub(super) compiled: Option<CodeId>,
    /// Its entry leads to that code.
    pub(super) is_linked: bool,
    /// Its runs may be too short to be worth an entry from the interpreter.
    pub(super) is_brief: bool,
    /// The slots that once broke a loop's guess that they hold numbers on entry.
    pub(super) mixed_slots: Vec<u32>,
    /// A function's, once it has been translated.
    pub(super) liveness: OnceCell<Liveness>,
    /// The calls or iterations that were interpreted, and so are counted in the feedback.
    pub(super) runs: u64,
    /// How often an inlined copy has taken a path that was left out.
    pub(super) paths_missed: u32,
    /// It is hot once `runs` has reached this.
    hot_at: u64,
    /// What compiling it was last reckoned to cost.
    pub(super) price: u64,
    /// How many compiles of this function or of its loops have failed.
    pub(super) failures: u32,
    discards: u64,
    threshold: u32,
}

impl Unit {
    pub(super) fn new(
        function: FunctionId,
        code: Range<Position>,
        entry: Option<Entry>,
        threshold: u32,
    ) -> Self {
        Self {
            function,
            code,
            outer: None,
            has_deferred: false,
            entry,
            compiled: None,
            is_linked: false,
            is_brief: false,
            mixed_slots: Vec::new(),
            liveness: OnceCell::new(),
            runs: 0,
            paths_missed: 0,
            hot_at: threshold.into(),
            price: 0,
            failures: 0,
            discards: 0,
            threshold,
        }
    }

    pub(super) fn has_settled(&self) -> bool {
        self.runs >= SETTLED_RUNS && self.paths_missed < MAX_PATHS_MISSED
    }

    pub(super) fn is_loop(&self) -> bool {
        self.entry.is_none()
    }

    /// Counts a call or an iteration.
    #[inline]
    pub(super) fn is_hot(&mut self) -> bool {
        if self.runs >= self.hot_at {
            return true;
        }
        self.runs += 1;
        false
    }

    /// Leaves the next `runs` to the interpreter.
    pub(super) fn wait(&mut self, runs: u64) {
        self.hot_at = self.runs.saturating_add(runs);
    }

    pub(super) fn confidence(&self) -> Confidence {
        match (self.discards, self.threshold) {
            (MAX_DISCARDS.., _) => Confidence::None,
            (_, 0) => Confidence::InWhatRan,
            _ => Confidence::Full,
        }
    }

    /// Forgets the code, and gathers feedback for longer each time.
    pub(super) fn discard(&mut self) {
        self.compiled = None;
        self.discards += 1;
        self.wait((u64::from(self.threshold) / REWARMING + self.discards) * self.discards);
    }

    pub(super) fn give_up(&mut self) {
        self.discard();
        self.wait(u64::MAX);
    }

    pub(super) fn has_given_up(&self) -> bool {
        self.hot_at == u64::MAX
    }
}

/// Tells each loop what is around it. Loops are in the order in which they end.
pub(super) fn link_outer(units: &mut Table<UnitId, Unit>) {
    let mut around: Vec<UnitId> = Vec::new();
    for id in units.ids().rev() {
        let Unit { function, code: Range { end, .. }, entry: None, .. } = units[id] else { break };
        let is_apart = |outer: &mut UnitId| {
            units[*outer].function != function || units[*outer].code.start >= end
        };
        while around.pop_if(is_apart).is_some() {}
        units[id].outer = Some(around.last().copied().unwrap_or(UnitId(function.0)));
        around.push(id);
    }
}

/// A loop that got hot over many short runs would soon be compiled again as part of what is around it.
/// So that becomes hot in its place, once. Says whether it did.
pub(super) fn defer_to_outer(units: &mut Table<UnitId, Unit>, id: UnitId) -> bool {
    if units[id].has_deferred || units[id].compiled.is_some() {
        return false;
    }
    let is_ready = |&outer: &UnitId| units[outer].has_settled() && units[outer].discards == 0;
    let around = core::iter::successors(units[id].outer, |&outer| units[outer].outer);
    let Some(outer) = around.take_while(is_ready).last() else { return false };
    units[outer].wait(0);
    let unit = &mut units[id];
    unit.has_deferred = true;
    unit.wait(unit.threshold.into());
    true
}
