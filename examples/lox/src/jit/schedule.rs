//! Decides whether a unit that has got hot is compiled now, with how much effort, and when it gets more.

use ripcord_core::runtime::CodeId;

use super::Context;
use super::budget::Effort;
use super::unit::{self, UnitId};
use crate::bytecode::Op;

impl Context<'_> {
    /// Compiles a unit that is due, unless it is to wait.
    #[cold]
    pub(super) fn consider(&mut self, id: UnitId) -> Option<CodeId> {
        let now = self.system.clock();
        let (effort, unit) = (self.tier.budget.effort(now), &mut self.tier.units[id]);
        if unit.warmth.start_timing(now, unit.code.len()) {
            return None;
        }
        if effort == Effort::Plain && unit.warmth.is_lukewarm(now) {
            unit.start_over();
            return None;
        }
        // Without a call there is nothing to inline, and so little to save.
        let has_calls = self.program.instructions(&unit.code).iter().any(Op::is_call);
        if unit::defer_to_outer(&mut self.tier.units, id) {
            return None;
        }
        self.compile(id, if has_calls { effort } else { Effort::Full })
    }

    /// Gives code that has counted down its runs the full effort, if there is room. The hottest asks most often, so it
    /// is the likeliest to ask first once there is.
    pub(super) fn promote(&mut self, id: UnitId, code: CodeId) {
        let unit = &mut self.tier.units[id];
        unit.wind_countdown();
        if unit.compiled != Some(code)
            || self.tier.budget.effort(self.system.clock()) < Effort::Full
        {
            return;
        }
        self.stats.promotions += 1;
        self.tier.withdraw(id);
        // A loop is compiled for the frame at its start, where the interpreter is about to be.
        match self.tier.units[id].is_loop() {
            true => self.tier.units[id].may_defer = false,
            false => _ = self.compile(id, Effort::Full),
        }
    }
}
