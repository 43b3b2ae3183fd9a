//! What `RIPCORD=1` adds to short commands, which end before compiling could repay much.
//!
//! The difference is smaller than the drift of a machine's speed. So runs with and without come in
//! pairs, in alternating order, until the median of the pairs' differences is known well enough.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::driver::Driver;
use crate::markdown::table;
use crate::process::{Engine, Process};

const LEAST_PAIRS: usize = 20;
/// For each of the rounds that the user asks for.
const TIME_ALLOWED: Duration = Duration::from_secs(40);
/// Sampling ends once the margin of error is within this share of stock's time, or these seconds.
const SHARE_RESOLVED: f64 = 0.005;
const SECONDS_RESOLVED: f64 = 0.000_1;
const SMALL_TESTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/commands/test_small.py");

pub(crate) struct Command {
    pub(crate) name: &'static str,
    arguments: &'static [&'static str],
    limit: &'static str,
}

pub(crate) const COMMANDS: [Command; 4] = [
    Command {
        name: "pip_list",
        arguments: &["-m", "pip", "list", "--disable-pip-version-check"],
        limit: "5%",
    },
    Command { name: "pydoc", arguments: &["-m", "pydoc", "argparse"], limit: "5%" },
    Command {
        name: "pytest",
        // The second `q` leaves the time out of the output.
        arguments: &["-m", "pytest", "-qq", "-p", "no:cacheprovider", SMALL_TESTS],
        limit: "5%",
    },
    Command { name: "startup", arguments: &["-c", "pass"], limit: "3 ms" },
];

/// Medians, in seconds.
#[derive(Debug, PartialEq)]
pub(crate) struct Overhead {
    stock: f64,
    added: f64,
    /// Half the width of the 95% confidence interval of `added`.
    margin: f64,
    pairs: usize,
}

impl Overhead {
    /// From stock's and Ripcord's times. The interval is the sign test's, which resists outliers.
    fn of(pairs: &[[f64; 2]]) -> Self {
        const STANDARD_DEVIATIONS: f64 = 1.96;
        let sorted = |value: fn(&[f64; 2]) -> f64| {
            let mut values: Vec<_> = pairs.iter().map(value).collect();
            values.sort_by(f64::total_cmp);
            values
        };
        let (stock, added) = (sorted(|[stock, _]| *stock), sorted(|[stock, with]| with - stock));
        let count = pairs.len();
        let median = |values: &[f64]| values[(count - 1) / 2].midpoint(values[count / 2]);
        let outside = ((count as f64 - STANDARD_DEVIATIONS * (count as f64).sqrt()) / 2.0) as usize;
        let margin = (added[count - 1 - outside] - added[outside]) / 2.0;
        Self { stock: median(&stock), added: median(&added), margin, pairs: count }
    }

    fn is_resolved(&self) -> bool {
        self.margin <= (SHARE_RESOLVED * self.stock).max(SECONDS_RESOLVED)
    }

    fn cells(&self) -> [String; 4] {
        let (milliseconds, percent) = (1e3, 100.0 / self.stock);
        let Self { stock, added, margin, pairs } = self;
        [
            format!("{:.1}", stock * milliseconds),
            format!("{:+.2} +/- {:.2}", added * milliseconds, margin * milliseconds),
            format!("{:+.1} +/- {:.1}", added * percent, margin * percent),
            pairs.to_string(),
        ]
    }
}

impl Command {
    pub(crate) fn measure(&self, driver: &Driver, rounds: u32) -> Result<Overhead> {
        let processes = [Engine::Stock, Engine::Ripcord]
            .map(|engine| Process::new(driver.python, engine, self.arguments));
        processes.iter().for_each(|process| driver.show(process));
        // These runs also fill the caches.
        let [stock, ripcord] =
            processes.clone().map(|process| process.with_counters().with_time_limit().run());
        let stock = stock?;
        ripcord?.get::<u64>("functions_compiled").context("Ripcord is off")?;

        let (mut pairs, start) = (Vec::new(), Instant::now());
        loop {
            for order in [[0, 1], [1, 0]] {
                let mut pair = [0.0; 2];
                for side in order {
                    let run = processes[side].run()?;
                    let is_same = run.agree(&stock, "output").is_ok();
                    ensure!(is_same, "the output of `{}` is not stock's", processes[side]);
                    pair[side] = run.get("seconds")?;
                }
                pairs.push(pair);
            }
            let overhead = Overhead::of(&pairs);
            let is_over = overhead.is_resolved() || start.elapsed() > TIME_ALLOWED * rounds;
            if pairs.len() >= LEAST_PAIRS && is_over {
                return Ok(overhead);
            }
        }
    }
}

pub(crate) fn section(overheads: &[(&Command, Result<Overhead>)]) -> String {
    let heading = ["command", "limit", "stock ms", "added ms", "added %", "pairs"];
    let mut lines = vec![heading.map(String::from).to_vec()];
    for (Command { name, limit, .. }, overhead) in overheads {
        let failed = |_| ["failed"; 4].map(String::from);
        let cells = overhead.as_ref().map_or_else(failed, Overhead::cells);
        lines.push([name.to_string(), limit.to_string()].into_iter().chain(cells).collect());
    }
    let method = "What `RIPCORD=1` adds: the median of pairs of runs, with its 95% interval.";
    format!("{method}\n\n{}", table(&lines))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pairs_cancel_drift_and_outliers_do_not_count() {
        let mut pairs: Vec<_> = (100..121).map(f64::from).map(|time| [time, time + 2.0]).collect();
        pairs[3][1] = 900.0;
        let overhead = Overhead::of(&pairs);
        assert_eq!(overhead, Overhead { stock: 110.0, added: 2.0, margin: 0.0, pairs: 21 });
        assert!(overhead.is_resolved());
    }

    #[test]
    fn scattered_differences_need_more_pairs() {
        let pairs: Vec<_> = (0..100).map(|added| [200.0, 200.0 + f64::from(added)]).collect();
        let overhead = Overhead::of(&pairs);
        assert_eq!(overhead, Overhead { stock: 200.0, added: 49.5, margin: 9.5, pairs: 100 });
        assert!(!overhead.is_resolved());
    }
}
