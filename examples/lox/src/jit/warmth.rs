//! Counts a unit's runs in the interpreter until it is hot, and times the later ones to tell how hot.

use core::mem;
use core::time::Duration;

/// This share of a wait passes before the clock is read, so that code which hardly runs never reads it.
const UNTIMED: u64 = 4;
/// Code is lukewarm if it runs less often than once in this, and this for each instruction. Interpreting it then takes
/// less than about a twentieth of the program's time.
const INTERVAL: Duration = Duration::from_micros(1);
const INTERVAL_AN_INSTRUCTION: Duration = Duration::from_nanos(50);

pub(super) struct Warmth {
    /// The runs to interpret before the JIT looks at the unit again.
    left: u64,
    /// The runs to time after those.
    to_time: u64,
    /// A wait that ends later than this was slow.
    deadline: Option<Duration>,
}

impl Warmth {
    pub(super) fn after(runs: u64) -> Self {
        Self { left: runs / UNTIMED, to_time: runs - runs / UNTIMED, deadline: None }
    }

    /// Counts a run, and says whether the JIT should look at the unit.
    #[inline]
    pub(super) fn is_due(&mut self) -> bool {
        let is_due = self.left == 0;
        self.left = self.left.saturating_sub(1);
        is_due
    }

    /// Starts on the timed runs, this one first. False if none are left.
    pub(super) fn start_timing(&mut self, now: Duration, instructions: usize) -> bool {
        let runs = mem::take(&mut self.to_time);
        if runs > 0 {
            let interval = INTERVAL + INTERVAL_AN_INSTRUCTION * instructions as u32;
            let allowed = interval.saturating_mul(runs.try_into().unwrap_or(u32::MAX));
            (self.left, self.deadline) = (runs - 1, Some(now.saturating_add(allowed)));
        }
        runs > 0
    }

    pub(super) fn is_lukewarm(&self, now: Duration) -> bool {
        self.deadline.is_some_and(|deadline| now > deadline)
    }
}
