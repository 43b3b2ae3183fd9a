//! Turns stock's speed into numbers of calls, which every engine then makes.

use clap::ValueEnum;

const WARM_UP_SECONDS: f64 = 1.0;
const LEAST_WARM_UP_CALLS: u32 = 2;
const BATCH_SECONDS: f64 = 0.08;
/// A call this long evens out noise by itself, and needs fewer samples.
const LONG_CALL_SECONDS: f64 = 0.2;
const WHOLE_SECONDS: f64 = 1.5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub(crate) enum Figure {
    /// The time of a call, after a second's worth of warming up
    Warm,
    /// The time and peak memory of a process that takes stock about 1.5 s
    Whole,
}

impl Figure {
    /// The name under which a run reports this figure.
    pub(crate) fn key(self) -> &'static str {
        match self {
            Self::Warm => "warm_seconds",
            Self::Whole => "whole_seconds",
        }
    }
}

/// How long stock takes to load a program, and to call it once.
#[derive(Clone, Copy)]
pub(crate) struct Calibration {
    pub(crate) start_seconds: f64,
    pub(crate) call_seconds: f64,
}

impl Calibration {
    fn calls_in(self, seconds: f64) -> u32 {
        ((seconds / self.call_seconds).round() as u32).max(1)
    }

    /// The driver's arguments, after the program's name.
    pub(crate) fn arguments(self, figure: Figure) -> String {
        match figure {
            Figure::Warm => {
                let warm_up = self.calls_in(WARM_UP_SECONDS).max(LEAST_WARM_UP_CALLS);
                let samples = if self.call_seconds < LONG_CALL_SECONDS { 5 } else { 3 };
                format!("{warm_up} --samples {samples} --batch {}", self.calls_in(BATCH_SECONDS))
            }
            Figure::Whole => self.calls_in(WHOLE_SECONDS - self.start_seconds).to_string(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_follows_the_speed_of_stock_down_to_a_floor() {
        let quick = Calibration { start_seconds: 0.1, call_seconds: 0.002 };
        assert_eq!(quick.arguments(Figure::Warm), "500 --samples 5 --batch 40");
        assert_eq!(quick.arguments(Figure::Whole), "700");
        let slow = Calibration { start_seconds: 2.0, call_seconds: 3.0 };
        assert_eq!(slow.arguments(Figure::Warm), "2 --samples 3 --batch 1");
        assert_eq!(slow.arguments(Figure::Whole), "1");
    }
}
