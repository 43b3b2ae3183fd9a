//! Decides whether hot code is worth compiling yet, and whether compiled code is worth entering.
//!
//! How often a unit has run says little about what compiling it costs: most of it may be cold, it may be compiled many
//! times, or the compile may fail. So the work of the interpreter pays for the work of the compiler, and a unit waits
//! until its price has been earned. Then no program spends much longer compiling than it has spent interpreting. Code
//! of the usual kind has earned its price by the time that it is hot.

use super::unit::Status;
use super::{Costs, Job, Tier, Unit};
use crate::runtime::CodeId;

/// The instructions of IR that one of bytecode is taken to make.
const PRICE_OF_INSTRUCTION: u64 = 4;
/// The work that earns one of those is the threshold divided by this. By default it takes several times as long as
/// compiling one.
const DISCOUNT: u64 = 2;
/// A pause is the threshold divided by this.
const PAUSES: u64 = 64;
/// The entries into compiled code that a program makes before their cost is worth avoiding.
const FREE_ENTRIES: u64 = 10_000;
/// A loop that ends within this many iterations is interpreted as quickly as it is entered and left.
const BRIEF_ITERATIONS: u64 = 8;
/// A unit that has run this often has feedback enough to be compiled in place of a loop within it.
const SETTLED_RUNS: u64 = 50;

/// How to run one call, or the rest of a loop.
#[must_use]
pub enum Decision {
    /// Go on interpreting.
    Interpret,
    /// Pass this to [`enter`](crate::runtime::enter).
    Enter(CodeId),
    /// Translate the unit, now or on another thread.
    Compile(Job),
}

impl Tier {
    /// Counts a call or an iteration, and says whether to go on to [`decide`](Self::decide). That counts too, so this is
    /// only for an interpreter that keeps all else out of its inner loop. A hot run is never counted twice.
    #[inline]
    pub fn count(&mut self, unit: Unit) -> bool {
        let state = self.units.row(unit);
        if state.runs >= state.hot_at {
            return true;
        }
        state.runs += 1;
        false
    }

    /// Counts a call or an iteration, and says how to run it.
    #[inline]
    pub fn decide(&mut self, unit: Unit, costs: &impl Costs) -> Decision {
        if !self.count(unit) {
            return Decision::Interpret;
        }
        let state = self.units.row(unit);
        let Status::Compiled(code) = state.status else {
            return self.offer_job(unit, costs).map_or(Decision::Interpret, Decision::Compile);
        };
        self.entries += 1;
        if state.is_diverted || state.is_brief {
            self.review_entry(unit, costs);
        }
        Decision::Enter(code)
    }

    /// Leaves a unit's next few runs to the interpreter. Call it when hot code cannot be entered just now, so that each
    /// run does not find that out again.
    pub fn pause(&mut self, unit: Unit) {
        let state = &mut self.units[unit];
        state.wait(u64::from(self.policy.threshold).div_ceil(PAUSES) * state.size.exit_weight());
    }

    /// Makes a unit hot at once, unless its code has ever been discarded. It must still be paid for.
    pub fn hasten(&mut self, unit: Unit) {
        let state = &mut self.units[unit];
        if state.discards == 0 {
            state.wait(0);
        }
    }

    /// Keeps the interpreter from entering brief code much. Compiled callers still go straight to it.
    #[cold]
    fn review_entry(&mut self, unit: Unit, costs: &dyn Costs) {
        if core::mem::take(&mut self.units[unit].is_diverted) {
            self.link(unit, self.code(unit)).expect("the entry has led to this code before");
        }
        let state = &mut self.units[unit];
        if state.is_brief && self.entries > FREE_ENTRIES / state.size.exit_weight() {
            state.is_brief = state.outer.is_some() || costs.is_brief(unit);
            if state.is_brief {
                self.pause(unit);
            }
        }
    }

    #[cold]
    fn offer_job(&mut self, unit: Unit, costs: &dyn Costs) -> Option<Job> {
        let is_idle = self.units[unit].status == Status::Interpreted;
        if is_idle && self.defer_to_outer(unit) {
            return None;
        }
        self.units[unit].is_brief = self.may_be_brief(unit);
        if !is_idle || self.leaves_it_to_outer(unit) || !self.can_afford(unit, costs) {
            self.pause(unit);
            return None;
        }
        self.spent = self.spent.saturating_add(self.price(unit));
        Some(self.start_job(unit))
    }

    /// A loop that got hot over many short runs would soon be compiled again as part of what is around it. So that
    /// becomes hot in its place, once. Says whether it did.
    fn defer_to_outer(&mut self, unit: Unit) -> bool {
        if self.units[unit].has_deferred {
            return false;
        }
        let is_ready = |&outer: &Unit| {
            let state = &self.units[outer];
            state.runs >= SETTLED_RUNS && state.discards == 0 && state.status != Status::GivenUp
        };
        let around =
            core::iter::successors(self.units[unit].outer, |&outer| self.units[outer].outer);
        let Some(outer) = around.take_while(is_ready).last() else { return false };
        self.hasten(outer);
        let state = &mut self.units[unit];
        state.has_deferred = true;
        state.wait(self.policy.threshold.into());
        true
    }

    /// The counters tell for a loop. Of a function, the language is asked once that matters.
    fn may_be_brief(&self, unit: Unit) -> bool {
        let state = &self.units[unit];
        let starts = state.runs / (BRIEF_ITERATIONS * state.size.exit_weight());
        state.outer.is_none_or(|outer| self.units[outer].runs > starts.max(1))
    }

    /// A brief loop that is most of what is around it would cost about as much as that, and gain little.
    fn leaves_it_to_outer(&self, unit: Unit) -> bool {
        let state = &self.units[unit];
        let Some(outer) = state.outer.map(|outer| &self.units[outer]) else { return false };
        let is_most = outer.size.instructions / 2 < state.size.instructions;
        self.spent > self.policy.allowance
            && state.is_brief
            && is_most
            && outer.status != Status::GivenUp
    }

    fn can_afford(&mut self, unit: Unit, costs: &dyn Costs) -> bool {
        let work = costs.work().unwrap_or_else(|| self.estimate_work(unit));
        // Reckoning takes a walk of the code, so the last price is tried first.
        if self.is_paid_for(unit, work) {
            self.units[unit].price = costs.price(unit).unwrap_or(0);
        }
        self.is_paid_for(unit, work)
    }

    fn estimate_work(&mut self, unit: Unit) -> u64 {
        let state = &mut self.units[unit];
        let runs = state.runs - core::mem::replace(&mut state.estimated_runs, state.runs);
        let work = runs.saturating_mul(state.size.instructions.max(1) as u64);
        self.estimated_work = self.estimated_work.saturating_add(work);
        self.estimated_work
    }

    fn price(&self, unit: Unit) -> u64 {
        let state = &self.units[unit];
        state.price.max(PRICE_OF_INSTRUCTION.saturating_mul(state.size.instructions as u64))
    }

    fn is_paid_for(&self, unit: Unit, work: u64) -> bool {
        // Whatever made a compile in this function fail may be part of this unit too.
        let failures = self.units[self.units[unit].function].failures;
        let price = self.price(unit).saturating_mul(2u64.saturating_pow(failures));
        let owed = price.saturating_add(self.spent).saturating_sub(self.policy.allowance);
        owed.saturating_mul(self.policy.threshold.into()) / DISCOUNT <= work
    }
}
