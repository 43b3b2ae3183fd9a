//! Keeps compiling within a share of the time that the program has run.
//!
//! Most of a compile's cost is the code that inlining brings in, and most of its gain is leaving the interpreter.
//! So the budget only picks an effort. Hot code gets the least one even when nothing is left, because waiting would
//! leave it some twenty times slower.

use core::time::Duration;

use ripcord_core::Passes;

/// The budget starts as if the program had run this long, so that a small program's first compiles are full ones.
const HEAD_START: Duration = Duration::from_millis(140);
/// Spending that would take longer than this to earn back is forgiven. A pause during a compile looks like spending.
const LONGEST_DEBT: Duration = Duration::from_millis(500);
/// The percentage of the share that is handed out. The rest is for hot code that cannot wait.
const HANDED_OUT: u32 = 90;
/// What a typical compile costs. One cannot be stopped half way, so past the head start it needs room for twice this.
const LIGHT_COST: Duration = Duration::from_micros(200);
const FULL_COST: Duration = Duration::from_micros(900);
/// About what a compile takes: this, and this for each value of IR.
const FIXED_COST: Duration = Duration::from_micros(20);
const VALUE_COST: Duration = Duration::from_nanos(700);
/// What is kept back from the head start for each instruction that may yet get hot. A full compile leaves three times this.
const RESERVE: Duration = Duration::from_micros(1);

/// How much of the optimizer a compile uses. Below `Full`, code counts its runs to ask for more, and it looks
/// polymorphic sites up in tables, so that a new shape needs no new code.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Effort {
    /// Inlines nothing.
    Plain,
    /// Inlines short functions that neither call nor loop.
    Light,
    Full,
}

impl Effort {
    pub(super) fn passes(self) -> Passes {
        let plain = Passes::SIMPLIFY | Passes::GUARDS;
        match self {
            Self::Plain => plain,
            Self::Light => plain | Passes::MEMORY | Passes::INLINE,
            Self::Full => Passes::all(),
        }
    }
}

pub(super) struct Budget {
    percent: u32,
    start: Duration,
    /// By the clock, less what was forgiven.
    spent: Duration,
    /// With nothing forgiven.
    pub(super) total: Duration,
    /// By the size of what was compiled. The head start goes by this, so it buys the same on every run and machine.
    reckoned: Duration,
    /// For the functions that have never been compiled.
    reserve: Duration,
}

impl Budget {
    pub(super) fn new(percent: u8, start: Duration, instructions: usize) -> Self {
        let ([spent, total, reckoned], reserve) = ([Duration::ZERO; 3], reserve(instructions));
        Self { percent: percent.min(100).into(), start, spent, total, reckoned, reserve }
    }

    fn share(&self, time: Duration) -> Duration {
        time / 100 * self.percent / 100 * HANDED_OUT
    }

    /// The most effort that there is room for.
    pub(super) fn effort(&self, now: Duration) -> Effort {
        let left = self.share(now.saturating_sub(self.start)).saturating_sub(self.spent);
        let has_room = |cost: Duration, reserve| {
            2 * cost <= left || self.reckoned + cost + reserve <= self.share(HEAD_START)
        };
        if self.percent == 100 || has_room(FULL_COST, 3 * self.reserve) {
            Effort::Full
        } else if has_room(LIGHT_COST, self.reserve) {
            Effort::Light
        } else {
            Effort::Plain
        }
    }

    /// Notes the time from one reading of the clock to another as spent.
    pub(super) fn charge(&mut self, from: Duration, to: Duration) {
        let (time, most) =
            (to.saturating_sub(from), to.saturating_sub(self.start).saturating_add(LONGEST_DEBT));
        self.total = self.total.saturating_add(time);
        self.spent = self.spent.saturating_add(time).min(self.share(most));
    }

    /// Notes a compile that made this many values of IR.
    pub(super) fn reckon(&mut self, values: usize) {
        self.reckoned += FIXED_COST + VALUE_COST * values as u32;
    }

    /// Notes that a function of this many instructions has got its first code.
    pub(super) fn release(&mut self, instructions: usize) {
        self.reserve -= reserve(instructions);
    }
}

fn reserve(instructions: usize) -> Duration {
    RESERVE * instructions as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_during_a_compile_is_forgiven() {
        let (mut budget, resumed) =
            (Budget::new(2, Duration::ZERO, 10_000), Duration::from_secs(60));
        budget.charge(Duration::ZERO, resumed);
        let after = |ms| budget.effort(resumed + Duration::from_millis(ms));
        assert!(
            [after(500), after(550), after(600)] == [Effort::Plain, Effort::Light, Effort::Full]
        );
        assert_eq!(budget.total, resumed);
    }

    #[test]
    fn a_wild_clock_overflows_nothing() {
        let mut budget = Budget::new(u8::MAX, Duration::ZERO, 0);
        budget.charge(Duration::ZERO, Duration::MAX);
        budget.charge(Duration::ZERO, Duration::MAX);
        budget.charge(Duration::MAX, Duration::ZERO);
        assert!(budget.total == Duration::MAX && budget.effort(Duration::MAX) == Effort::Full);
    }
}
