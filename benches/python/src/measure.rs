//! Measures a program on each engine in turn, and checks that they agree with stock.
//!
//! Stock's first run chooses the amount of work. It is kept on disk with the arguments that it
//! chose, so that a later run of one engine can do the same work, and has a time and a result to
//! compare with.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::driver::Driver;
use crate::process::{Engine, Run};
use crate::program::{Program, Set};

#[derive(Clone, Copy)]
pub(crate) enum Figure {
    /// The time of a call, after the calls of the whole run.
    Warm,
    /// The time of a process that takes stock about 1.5 s.
    Whole,
}

impl Figure {
    pub(crate) const ALL: [Self; 2] = [Self::Warm, Self::Whole];

    pub(crate) fn title(self) -> &'static str {
        match self {
            Self::Warm => "warm",
            Self::Whole => "whole",
        }
    }
}

/// One program: each engine's runs, or its first failure.
pub(crate) struct Row {
    pub(crate) name: String,
    pub(crate) set: Set,
    pub(crate) runs: BTreeMap<Engine, Result<Vec<Run>>>,
}

impl Row {
    pub(crate) fn new(name: &str, set: Set) -> Self {
        Self { name: name.into(), set, runs: BTreeMap::new() }
    }

    /// The least that an engine reported under a name, unless it failed.
    pub(crate) fn value(&self, engine: Engine, name: &str) -> Option<f64> {
        let runs = self.runs.get(&engine)?.as_ref().ok()?;
        runs.iter().filter_map(|run| run.get(name).ok()).reduce(f64::min)
    }

    pub(crate) fn seconds(&self, engine: Engine, figure: Figure) -> Option<f64> {
        self.value(engine, &format!("{}_seconds", figure.title()))
    }

    pub(crate) fn speed_up(&self, engine: Engine, figure: Figure) -> Option<f64> {
        Some(self.seconds(Engine::Stock, figure)? / self.seconds(engine, figure)?)
    }

    pub(crate) fn peak_megabytes(&self, engine: Engine) -> Option<f64> {
        Some(self.value(engine, "peak_kilobytes")? / 1024.0)
    }

    pub(crate) fn failures(&self) -> impl Iterator<Item = (Engine, &anyhow::Error)> {
        self.runs.iter().filter_map(|(&engine, runs)| Some((engine, runs.as_ref().err()?)))
    }

    /// Takes in a run, stock's first. A failure stays, whatever other rounds give.
    pub(crate) fn add(&mut self, engine: Engine, run: Result<Run>) {
        let run = run.and_then(|run| self.check(run));
        let entry = self.runs.entry(engine).or_insert(Ok(Vec::new()));
        match (entry.as_mut(), run) {
            (Ok(runs), Ok(run)) => runs.push(run),
            (Ok(_), Err(error)) => {
                eprintln!("{} failed on {}: {error}", engine.title(), self.name);
                *entry = Err(error);
            }
            (Err(_), _) => {}
        }
    }

    fn check(&self, run: Run) -> Result<Run> {
        if let Some(stock) = self.runs.get(&Engine::Stock) {
            let stock = stock.as_ref().ok().context("stock has no result to compare with")?;
            run.agree(&stock[0], "checksum")?;
            run.agree(&stock[0], "output")?;
        }
        Ok(run)
    }
}

pub(crate) struct Bench<'a> {
    pub(crate) driver: &'a Driver<'a>,
    pub(crate) rounds: NonZeroU32,
    /// The folder of stock's latest runs.
    pub(crate) records: PathBuf,
}

impl Bench<'_> {
    pub(crate) fn measure(&self, program: &Program, engines: &[Engine]) -> Row {
        let mut row = Row::new(&program.name, program.set);
        let stock = self.first_run(&program.name, engines);
        let arguments = stock.as_ref().ok().and_then(|run| run.get::<String>("arguments").ok());
        row.add(Engine::Stock, stock);
        let Some(arguments) = arguments else { return row };
        for round in 0..self.rounds.get() {
            // Stock has had its first turn.
            for &engine in engines.iter().filter(|&&engine| engine != Engine::Stock || round > 0) {
                row.add(engine, self.driver.run(engine, &program.name, &arguments));
            }
        }
        row
    }

    fn first_run(&self, name: &str, engines: &[Engine]) -> Result<Run> {
        let (shell, record) = (self.driver.shell, self.records.join(name));
        if !engines.contains(&Engine::Stock) && record.exists() {
            return Ok(Run(shell.read_file(record)?));
        }
        let run = self.driver.run(Engine::Stock, name, "--calibrate")?;
        shell.write_file(record, &run.0)?;
        Ok(run)
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    /// The whole run takes a second longer than a warm call.
    pub(crate) fn run(seconds: f64, megabytes: u32, checksum: u32) -> Result<Run> {
        let (whole, peak) = (seconds + 1.0, megabytes * 1024);
        Ok(Run(format!(
            "warm_seconds: {seconds}\nwhole_seconds: {whole}\npeak_kilobytes: {peak}\n\
             checksum: {checksum}\noutput: \"\"\n"
        )))
    }

    /// Stock takes 2 s warm and 100 MB, and gives the checksum 7. The rounds are Ripcord's.
    pub(crate) fn row(name: &str, set: Set, rounds: &[(f64, u32)]) -> Row {
        let mut row = Row::new(name, set);
        row.add(Engine::Stock, run(2.0, 100, 7));
        for &(seconds, checksum) in rounds {
            row.add(Engine::Ripcord, run(seconds, 110, checksum));
        }
        row
    }

    #[test]
    fn the_best_round_counts_unless_any_gives_a_wrong_result() {
        let speed_ups = |rounds| {
            Figure::ALL
                .map(|figure| row("go", Set::Named, rounds).speed_up(Engine::Ripcord, figure))
        };
        assert_eq!(speed_ups(&[(1.0, 7), (0.5, 7), (4.0, 7)]), [Some(4.0), Some(2.0)]);
        assert_eq!(speed_ups(&[(1.0, 7), (4.0, 9), (0.5, 7)]), [None, None]);
    }

    #[test]
    fn nothing_counts_if_stock_disagrees_with_itself() {
        let mut row = row("go", Set::Named, &[(1.0, 7)]);
        row.add(Engine::Stock, run(2.0, 100, 8));
        assert_eq!(row.speed_up(Engine::Ripcord, Figure::Warm), None);
    }
}
