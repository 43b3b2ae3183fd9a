//! How much compiling a program has earned, in instructions that it has run in warm code.
//!
//! Those count for more the more densely they come. A program that spends its time in a few functions gains most of that time. One
//! that spends it in C, or in code that is spread wide and so is never in the processor's caches, gains little.

use std::time::Duration;

/// The pace is measured over this many instructions.
const WINDOW: u64 = 1 << 20;
/// At this many nanoseconds for each, an instruction earns itself. The interpreter takes about four.
const USUAL_PACE: f64 = 20.0;
const LEAST_WEIGHT: f64 = 0.25;
const MOST_WEIGHT: f64 = 4.0;
/// A program that has run so many at the usual pace is busy, and so is any that has run far more.
const BUSY: u64 = 4 * WINDOW;
const BUSY_AT_ANY_PACE: u64 = 200 * WINDOW;
/// A short command is over by then.
const YOUTH: Duration = Duration::from_millis(250);
const PATIENCE_OF_YOUTH: u32 = 4;

pub(super) struct Budget {
    work: u64,
    balance: f64,
    weight: f64,
    /// The work and the processor time at the start of the window.
    window: (u64, Duration),
}

fn processor_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it only writes there.
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &raw mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

impl Budget {
    pub(super) fn new() -> Self {
        Self { work: 0, balance: 0.0, weight: 1.0, window: (0, processor_time()) }
    }

    pub(super) fn earn(&mut self, instructions: u64) {
        self.work += instructions;
        self.balance += instructions as f64 * self.weight;
        if self.work - self.window.0 >= WINDOW {
            let (work, start) = std::mem::replace(&mut self.window, (self.work, processor_time()));
            let pace =
                self.window.1.saturating_sub(start).as_nanos() as f64 / (self.work - work) as f64;
            self.weight = (USUAL_PACE / pace).clamp(LEAST_WEIGHT, MOST_WEIGHT);
        }
    }

    /// For what the tier does not charge, which is all that a unit inlines.
    pub(super) fn spend(&mut self, instructions: u64) {
        self.balance -= instructions as f64;
    }

    /// Compiling says nothing of the program's pace.
    pub(super) fn leave_out(&mut self, time: Duration) {
        self.window.1 += time;
    }

    pub(super) fn balance(&self) -> u64 {
        self.balance as u64
    }

    pub(super) fn is_busy(&self) -> bool {
        self.work >= if self.weight >= 1.0 { BUSY } else { BUSY_AT_ANY_PACE }
    }

    /// Recording costs too, so it waits for the same reasons.
    pub(super) fn patience(&self) -> u32 {
        self.weight.recip().ceil() as u32
    }

    /// Much of what starts a program gets warm, and never runs again. Code that is truly hot soon has run a few times as often.
    pub(super) fn patience_with_cold_code(&self) -> u32 {
        let is_young = self.work < BUSY && processor_time() < YOUTH;
        if is_young { PATIENCE_OF_YOUTH } else { self.patience() }
    }
}
