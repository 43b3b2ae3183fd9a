//! Measures a program on each engine in turn, and checks that they agree with stock.
//!
//! Stock's run is kept on disk with the arguments that it had, so that a later run of one engine
//! can do the same work, and has a time and a result to compare with.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::driver::{Driver, Engine, Run};
use crate::plan::{Calibration, Figure};
use crate::program::{Program, Set};

/// One figure of one program: each engine's best run, or its first failure.
pub(crate) struct Row {
    pub(crate) name: String,
    pub(crate) set: Set,
    pub(crate) figure: Figure,
    pub(crate) stock: Run,
    pub(crate) runs: BTreeMap<Engine, Result<Run>>,
}

impl Row {
    /// What an engine other than stock reported under a name, unless it failed.
    pub(crate) fn value(&self, engine: Engine, name: &str) -> Option<f64> {
        self.runs.get(&engine)?.as_ref().ok()?.get(name).ok()
    }

    pub(crate) fn speed_up(&self, engine: Engine) -> Option<f64> {
        let key = self.figure.key();
        Some(self.stock.get::<f64>(key).ok()? / self.value(engine, key)?)
    }

    /// Takes in a run. A failure stays, whatever other rounds give.
    pub(crate) fn add(&mut self, engine: Engine, run: Result<Run>) -> Result<()> {
        let run = run.and_then(|run| self.check(run));
        let key = self.figure.key();
        let is_faster = |run: &Run, best: &Run| anyhow::Ok(run.get::<f64>(key)? < best.get(key)?);
        if engine == Engine::Stock {
            let run = run?;
            if is_faster(&run, &self.stock)? {
                self.stock = run;
            }
            return Ok(());
        }
        match (&run, self.runs.get(&engine)) {
            (_, Some(Err(_))) => return Ok(()),
            (Ok(run), Some(Ok(best))) if !is_faster(run, best)? => return Ok(()),
            (Err(error), _) => eprintln!("{} failed on {}: {error}", engine.title(), self.name),
            (Ok(_), _) => {}
        }
        self.runs.insert(engine, run);
        Ok(())
    }

    fn check(&self, run: Run) -> Result<Run> {
        for name in ["checksum", "output"] {
            let (value, expected) = (run.get::<String>(name)?, self.stock.get::<String>(name)?);
            ensure!(value == expected, "its {name} is {value}, but stock's is {expected}");
        }
        Ok(run)
    }
}

pub(crate) struct Bench<'a> {
    pub(crate) driver: &'a Driver<'a>,
    pub(crate) engines: &'a [Engine],
    pub(crate) rounds: NonZeroU32,
    /// The folder of stock's latest runs.
    pub(crate) records: PathBuf,
}

impl Bench<'_> {
    pub(crate) fn measure(&self, program: &Program, figures: &[Figure]) -> Result<Vec<Row>> {
        let Program { name, set, .. } = program;
        let (driver, shell) = (self.driver, self.driver.shell);
        let mut calibration = None;
        let mut rows = Vec::new();
        for &figure in figures {
            let record = self.records.join(name).with_extension(figure.key());
            let is_fresh = self.engines.contains(&Engine::Stock) || !record.exists();
            let (arguments, stock) = if is_fresh {
                let speed = calibration.map_or_else(|| self.calibrate(name), Ok)?;
                let arguments = calibration.insert(speed).arguments(figure);
                let stock = driver.run(Engine::Stock, name, &arguments)?;
                (arguments, stock)
            } else {
                let stock = Run(shell.read_file(&record)?);
                (stock.get("arguments")?, stock)
            };
            eprintln!("driver.py {name} {arguments}");
            let mut row = Row { name: name.clone(), set: *set, figure, stock, runs: [].into() };
            for round in 0..self.rounds.get() {
                for &engine in self.engines {
                    // Stock has had its first turn.
                    if engine != Engine::Stock || round > 0 {
                        row.add(engine, driver.run(engine, name, &arguments))?;
                    }
                }
            }
            if is_fresh {
                shell.write_file(record, format!("arguments: {arguments}\n{}", row.stock.0))?;
            }
            rows.push(row);
        }
        Ok(rows)
    }

    fn calibrate(&self, name: &str) -> Result<Calibration> {
        let run = self.driver.run(Engine::Stock, name, "--calibrate")?;
        Ok(Calibration {
            start_seconds: run.get("start_seconds")?,
            call_seconds: run.get("call_seconds")?,
        })
    }
}
