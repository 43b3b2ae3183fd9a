//! Decides whether a unit that has got hot is compiled now, with how much effort, and when it gets more.

use core::time::Duration;

use ripcord_core::runtime::CodeId;

use super::Context;
use super::budget::Effort;
use super::unit::{self, Unit, UnitId};
use crate::bytecode::Op;

/// After this long, a unit stops waiting for the budget. Other code may keep that empty for ever.
const PATIENCE: Duration = Duration::from_secs(1);
/// Cheap code that has run through this many countdowns has lost several times what a full compile costs.
const COUNTDOWNS_THAT_PAY: u32 = 32;

impl Context<'_> {
    /// Compiles a unit that is due, unless it is to wait.
    #[cold]
    pub(super) fn consider(&mut self, id: UnitId) -> Option<CodeId> {
        let now = self.system.clock();
        let (effort, unit) = (self.tier.budget.effort(now), &mut self.tier.units[id]);
        unit.warm_since.get_or_insert(now);
        if unit.warmth.start_timing(now, unit.code.len()) {
            return None;
        }
        if effort == Effort::Plain && unit.warmth.is_lukewarm(now) && !is_overdue(unit, now) {
            unit.start_over();
            return None;
        }
        if unit::defer_to_outer(&mut self.tier.units, id) {
            return None;
        }
        // Without a call there is nothing to inline, and so little to save.
        let has_calls =
            self.program.instructions(&self.tier.units[id].code).iter().any(Op::is_call);
        self.compile(id, if has_calls { effort } else { Effort::Full })
    }

    /// Answers cheap code that has counted down its runs. The hottest asks most often, so it is the likeliest to
    /// ask first once there is room.
    pub(super) fn ask_for_more(&mut self, id: UnitId, code: CodeId) {
        let unit = &mut self.tier.units[id];
        unit.wind_countdown();
        if unit.compiled == Some(code) && unit.may_improve {
            match unit.is_loop() {
                // A loop is compiled for the frame at its start.
                true => unit.has_asked = true,
                false => self.promote(id),
            }
        }
    }

    /// Replaces a unit's cheap code, unless it is to wait.
    #[cold]
    pub(super) fn promote(&mut self, id: UnitId) {
        let (now, unit) = (self.system.clock(), &self.tier.units[id]);
        let has_earned_it = unit.countdowns >= COUNTDOWNS_THAT_PAY && is_overdue(unit, now);
        if has_earned_it || self.tier.budget.effort(now) == Effort::Full {
            self.stats.promotions += u64::from(self.compile(id, Effort::Full).is_some());
        }
    }
}

fn is_overdue(unit: &Unit, now: Duration) -> bool {
    unit.warm_since.is_some_and(|since| now.saturating_sub(since) > PATIENCE)
}
