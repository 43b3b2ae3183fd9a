//! Runs a batch of programs on stock Python and in the mode under test, and compares their logs.

use std::fmt;
use std::path::Path;

use anyhow::Result;

use crate::worker::{self, Counters, Mode, Record, SEPARATOR, WORKER};

/// Compares one mode with stock.
#[derive(Clone, Copy)]
pub struct Checker<'a> {
    /// The interpreter.
    pub python: &'a Path,
    /// The mode under test.
    pub mode: Mode,
    /// The seconds of processor time after which a program counts as hung.
    pub patience: u32,
}

/// What went wrong.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// Stock Python refuses the program, or does not survive it.
    Generator,
    /// The process crashed or hung.
    Crash,
    /// The logs differ. A leak shows as a death that is missing.
    Difference,
    /// Ripcord put off freeing an object, which a finalizer could have shown.
    LateFree,
}

/// A program that failed.
#[derive(Debug)]
pub struct Failure {
    /// What went wrong.
    pub fault: Fault,
    /// The first lines that differ, or the last words of the process.
    pub detail: String,
    /// The programs that ran in its process, ending with itself.
    pub programs: Vec<String>,
    /// How they ran.
    pub mode: Mode,
}

impl Checker<'_> {
    /// The outcome of each program. After a crash, a new process takes the rest.
    pub fn check(&self, programs: &[String]) -> Result<Vec<Result<Counters, Failure>>> {
        let mut outcomes = Vec::new();
        while outcomes.len() < programs.len() {
            outcomes.extend(self.check_until_crash(&programs[outcomes.len()..])?);
        }
        Ok(outcomes)
    }

    fn check_until_crash(&self, programs: &[String]) -> Result<Vec<Result<Counters, Failure>>> {
        let stock = worker::run(self.python, Mode::Stock, self.patience, programs)?;
        let sound = &programs[..stock.records.len()];
        let fail = |index: usize, fault, detail| {
            Err(Failure { fault, detail, programs: programs[..=index].to_vec(), mode: self.mode })
        };
        let mut outcomes = Vec::new();
        let mut crash = stock.crash.map(|detail| (Fault::Generator, detail));
        if !sound.is_empty() {
            let tested = worker::run(self.python, self.mode, self.patience, sound)?;
            for (index, (expected, found)) in stock.records.iter().zip(tested.records).enumerate() {
                let late_frees = found.counters.get("late_frees");
                outcomes.push(match (difference(expected, &found), late_frees) {
                    (Some(detail), _) => fail(index, Fault::Difference, detail),
                    (None, Some(count)) => fail(index, Fault::LateFree, count.to_string()),
                    (None, None) => Ok(found.counters),
                });
            }
            if let Some(detail) = tested.crash {
                // A crash as the process ends is laid at its last program.
                outcomes.truncate(sound.len() - 1);
                crash = Some((Fault::Crash, detail));
            }
        }
        if let Some((fault, detail)) = crash {
            outcomes.truncate(programs.len() - 1);
            outcomes.push(fail(outcomes.len(), fault, detail));
        }
        Ok(outcomes)
    }
}

fn difference(expected: &Record, found: &Record) -> Option<String> {
    let lines = expected.log.len().max(found.log.len());
    let line = (0..lines).find(|&line| expected.log.get(line) != found.log.get(line))?;
    let [expected, found] =
        [expected, found].map(|record| record.log.get(line).map_or("nothing", String::as_str));
    Some(format!("at line {}\n  stock:  {expected}\n  tested: {found}", line + 1))
}

impl Failure {
    /// Writes the programs as input for the worker, and gives the command that runs them.
    pub fn save(&self, python: &Path, folder: &Path, name: &str) -> Result<String> {
        let path = folder.join(name);
        std::fs::create_dir_all(folder)?;
        std::fs::write(&path, self.programs.join(SEPARATOR))?;
        Ok(format!("{} {} {WORKER} < {}", self.mode, python.display(), path.display()))
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let fault = match self.fault {
            Fault::Generator => "stock Python does not get through it:",
            Fault::Crash => "it crashes or hangs:",
            Fault::Difference => "the logs differ",
            Fault::LateFree => "late_frees is",
        };
        write!(formatter, "{fault} {}", self.detail.trim_end())
    }
}
