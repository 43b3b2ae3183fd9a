//! Giving up code that was wrong, and backing off before the next compile.
//!
//! Discarding only closes the ways in. The runtime keeps the code until no frame and no hold is left, and still patches
//! it when an assumption breaks.

use alloc::vec::Vec;

use super::unit::Status;
use super::{Tier, Unit};
use crate::ir::{Assumption, Reason};
use crate::runtime::{CodeId, Exit, RuntimeError};

/// Feedback that has had one surprise settles this many times faster than it did at first.
const REWARMING: u64 = 4;
/// The compiles that a unit still gets once it has been told to stop guessing.
const LAST_CHANCES: u32 = 8;

impl Tier {
    /// Learns from an exit. If a guess was wrong, it discards the code and returns its unit: note then what was wrong,
    /// so that the next translation does better.
    ///
    /// A forced exit says nothing new, nor does an older activation of code that has been discarded already.
    #[inline]
    pub fn exited(&mut self, exit: &Exit) -> Option<Unit> {
        let was_wrong =
            matches!(exit.reason, Reason::Guard | Reason::LeftOut | Reason::Invalidated);
        if !was_wrong || exit.forced {
            return None;
        }
        self.unit_of(exit.code).inspect(|&unit| self.discard(unit))
    }

    /// Breaks an assumption, and discards the code that relied on it. Returns how many units had such code. Call it before
    /// the fact changes.
    ///
    /// If the host refuses to patch that code, it is discarded all the same. But frames that are running it, or sleeping
    /// in it, would not notice the change.
    pub fn invalidate(&mut self, assumption: Assumption) -> Result<usize, RuntimeError> {
        let outcome = self.runtime.invalidate(assumption);
        let stale = outcome.clone().unwrap_or_else(|_| self.code_assuming(assumption));
        let units: Vec<_> = stale.into_iter().filter_map(|code| self.unit_of(code)).collect();
        units.iter().for_each(|&unit| self.discard(unit));
        outcome.map(|_| units.len())
    }

    fn code_assuming(&self, assumption: Assumption) -> Vec<CodeId> {
        let relies = |&code: &CodeId| {
            self.runtime.code(code).is_ok_and(|code| code.assumptions().contains(&assumption))
        };
        self.owners.keys().copied().filter(relies).collect()
    }

    /// Gives up a unit's code, if it has any, as when the language knows that it can do better. Frames that are running
    /// the code go on.
    pub fn discard(&mut self, unit: Unit) {
        if let Some(code) = self.code(unit) {
            self.owners.remove(&code);
            // It is unknown only if the embedder has freed it through the runtime.
            _ = self.runtime.free(code);
            self.back_off(unit);
        }
    }

    /// Gathers feedback for longer each time, and in the end for good.
    pub(super) fn back_off(&mut self, unit: Unit) {
        let state = &mut self.units[unit];
        (state.status, state.is_diverted) = (Status::Interpreted, false);
        state.discards += 1;
        let discards = u64::from(state.discards);
        state.wait((u64::from(self.policy.threshold) / REWARMING + discards) * discards);
        if state.discards >= self.policy.guesses.saturating_add(LAST_CHANCES) {
            state.give_up();
        }
    }

    /// [Pauses](Self::pause) a unit for compiled callers too: its entry leads to the interpreter until that next enters
    /// the code. This is for code that is right but cannot run just now, as near a limit on depth.
    pub fn divert(&mut self, unit: Unit) {
        self.units[unit].is_diverted = self.code(unit).is_some();
        self.link(unit, None).expect("an entry can always be emptied");
        self.pause(unit);
    }
}
