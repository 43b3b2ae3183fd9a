//! The ways to run a program, all of which must agree.

use std::fmt;
use std::num::NonZeroU64;

use fastrand::Rng;
use ripcord_core::Passes;
use ripcord_lox::{Collect, Options};
use serde::{Deserialize, Serialize};

/// Settings for the JIT. Displays as the options of the `lox` command.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Mode {
    threshold: u32,
    stress_deopt: Option<NonZeroU64>,
    stress_gc: bool,
    check_promises: bool,
    disabled_passes: u16,
}

impl Default for Mode {
    fn default() -> Self {
        let threshold = Options::default().threshold;
        Self {
            threshold,
            stress_deopt: None,
            stress_gc: false,
            check_promises: false,
            disabled_passes: 0,
        }
    }
}

impl Mode {
    /// The default, a low threshold, each kind of stress, a subset of the passes, and the checking mode.
    pub fn all_for(seed: u64) -> [Self; 6] {
        const THRESHOLDS: [u32; 6] = [0, 1, 2, 5, 12, 30];
        // A short period reaches the first guards of each unit, and a long one the later guards.
        const MAX_PERIODS: [u64; 3] = [8, 60, 400];
        let mut random = Rng::with_seed(!seed);
        let [low, exiting, collecting, partial] = std::array::from_fn(|_| Self {
            threshold: THRESHOLDS[random.usize(..THRESHOLDS.len())],
            ..Self::default()
        });
        let max_period = MAX_PERIODS[random.usize(..MAX_PERIODS.len())];
        let stress_deopt = NonZeroU64::new(random.u64(1..=max_period));
        let disabled_passes = random.u16(..) & random.u16(..) & Passes::all().bits();
        let mut sometimes_exiting = || stress_deopt.filter(|_| random.u32(..3) == 0);
        [
            Self::default(),
            low,
            Self { stress_deopt, ..exiting },
            Self { stress_gc: true, stress_deopt: sometimes_exiting(), ..collecting },
            Self { disabled_passes, stress_deopt: sometimes_exiting(), ..partial },
            Self { check_promises: true, stress_gc: random.bool(), ..low },
        ]
    }

    fn disabled(self) -> Passes {
        Passes::from_bits_truncate(self.disabled_passes)
    }

    pub(crate) fn options(self) -> Options {
        Options {
            collect: if self.stress_gc { Collect::Always } else { Collect::WhenFull },
            threshold: self.threshold,
            stress_deopt: self.stress_deopt,
            check_promises: self.check_promises,
            passes: !self.disabled(),
            ..Options::default()
        }
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "--jit-threshold {}", self.threshold)?;
        if let Some(period) = self.stress_deopt {
            write!(out, " --stress-deopt {period}")?;
        }
        if self.stress_gc {
            write!(out, " --stress-gc")?;
        }
        if self.check_promises {
            write!(out, " --check-promises")?;
        }
        let mut disabled = self.disabled().iter();
        disabled.try_for_each(|pass| write!(out, " --disable {}", pass.name().to_lowercase()))
    }
}
