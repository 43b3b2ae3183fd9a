//! What the environment's variables choose.

use std::env;
use std::ffi::OsString;

/// Compiling an instruction takes about as long as it then saves in this many runs.
const DEFAULT_THRESHOLD: u32 = 6000;
/// The runs of a unit that are recorded before it is compiled.
const RECORDED_RUNS: u32 = 64;
const RECORDED_IN_A_ROW: u32 = 8;
const PAUSE: u32 = 293;

#[derive(Clone)]
pub(crate) struct Settings {
    /// If it is given, a unit is compiled after so many runs whatever that costs.
    pub(crate) fixed_threshold: Option<u32>,
    pub(crate) stress_period: u32,
    pub(crate) prints_statistics: bool,
    pub(crate) prints_explanation: bool,
    pub(crate) writes_perf_map: bool,
    /// Whether to run the compiler's own checkers, and to abort if a compile fails.
    pub(crate) checks: bool,
    pub(crate) page: Option<OsString>,
}

fn variable(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

fn number(name: &str) -> Result<Option<u32>, String> {
    let parse = |value: OsString| {
        value
            .to_str()
            .and_then(|text| text.trim().parse().ok())
            .ok_or_else(|| format!("{name} must be a whole number, not {value:?}"))
    };
    variable(name).map(parse).transpose()
}

fn switch(name: &str) -> Result<bool, String> {
    Ok(number(name)?.is_some_and(|number| number != 0))
}

impl Settings {
    pub(crate) fn from_environment() -> Result<Self, String> {
        Ok(Self {
            fixed_threshold: number("RIPCORD_THRESHOLD")?,
            stress_period: number("RIPCORD_STRESS")?.unwrap_or(0),
            prints_statistics: switch("RIPCORD_STATS")?,
            prints_explanation: switch("RIPCORD_EXPLAIN")?,
            writes_perf_map: switch("RIPCORD_PERF")?,
            checks: switch("RIPCORD_CHECK")?,
            page: variable("RIPCORD_HTML"),
        })
    }

    pub(crate) fn threshold(&self) -> u32 {
        self.fixed_threshold.unwrap_or(DEFAULT_THRESHOLD)
    }

    pub(crate) fn recorded_runs(&self) -> u32 {
        self.threshold().min(RECORDED_RUNS)
    }

    /// The runs that are only counted.
    pub(crate) fn cold_runs(&self) -> u32 {
        self.threshold()
            - self.recorded_runs()
            - self.pause_before(RECORDED_IN_A_ROW) * (RECORDED_RUNS / RECORDED_IN_A_ROW - 1)
    }

    /// The runs to let pass when so many are left to record. A few short recordings see more of a program's phases than a long one.
    pub(crate) fn pause_before(&self, left: u32) -> u32 {
        if self.fixed_threshold.is_none() && left > 0 && left.is_multiple_of(RECORDED_IN_A_ROW) {
            PAUSE
        } else {
            0
        }
    }

    /// The runs that the tier is told of as one. Telling it of each would take longer than many of them do.
    pub(crate) fn runs_per_tick(&self) -> u32 {
        if self.fixed_threshold.is_some() { 1 } else { 32 }
    }

    /// The exits that together cost about as much as compiling so many instructions again.
    pub(crate) fn exits_allowed(&self, instructions: u32) -> u32 {
        (32 + 2 * instructions)
            .min(self.fixed_threshold.map_or(u32::MAX, |threshold| threshold.max(1)))
    }

    /// The exits at one site, without news, that show its guess to be wrong.
    pub(crate) fn misses_allowed(&self) -> u32 {
        self.threshold().clamp(1, 8)
    }
}
