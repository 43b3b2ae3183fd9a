//! Runs generated Python programs on stock CPython and with Ripcord, and reports those that differ.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::ops::Range;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::{Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::Parser;
use python_fuzz::{Checker, Counters, Failure, Fault, Mode, generate, shrink};

/// The seeds from one multiple of this to the next share a process and a mode.
const BATCH: u64 = 50;
/// The seconds that a program may take before it counts as hung: at first, and while it shrinks.
const PATIENCE: u32 = 20;
const SHRINKING_PATIENCE: u32 = 2;
/// After this long, a program is printed as small as it has become.
const SHRINKING_TIME: Duration = Duration::from_secs(60);
/// A run in which one of these stays at zero has not tested the compiler. A few programs need only
/// move the first.
const REQUIRED: [&str; 3] = ["generated_code_compiled", "calls_inlined", "deopts"];

/// Compares Python under Ripcord with stock CPython, on generated programs.
#[derive(Parser)]
#[command(bin_name = "cargo xtask fuzz python")]
struct Arguments {
    /// The first program's seed. The others follow it
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// How many programs to run
    #[arg(long, default_value_t = 1000)]
    cases: u64,
    /// How many of the failing programs to shrink and print
    #[arg(long, default_value_t = 1)]
    explain: usize,
    /// Stop once this many programs have failed
    #[arg(long, default_value = "20")]
    max_failures: NonZeroUsize,
    /// How many processes to run at once [default: one for each processor]
    #[arg(long)]
    jobs: Option<NonZeroUsize>,
    /// Print the first program, and run nothing
    #[arg(long)]
    show: bool,
    /// Compare stock with stock, to check that a change to the grammar logs nothing that varies
    #[arg(long)]
    stock: bool,
    /// Where failing programs are saved
    #[arg(long, value_name = "FOLDER", default_value = "target/fuzz")]
    out: PathBuf,
    /// An interpreter that has Ripcord installed
    #[arg(long, hide = true)]
    python: PathBuf,
}

#[derive(Default)]
struct Tally {
    passed: u64,
    /// For each counter, the programs in which it moved, and its sum.
    reached: BTreeMap<String, (u64, u64)>,
    failures: BTreeMap<u64, Failure>,
}

impl Tally {
    fn pass(&mut self, counters: Counters) {
        self.passed += 1;
        for (name, count) in counters {
            let (programs, sum) = self.reached.entry(name).or_default();
            *programs += 1;
            *sum += count;
        }
    }

    fn print(&self) {
        println!("\n{:<24} {:>9} {:>12}", "reached", "programs", "times");
        for (name, (programs, sum)) in &self.reached {
            println!("{name:<24} {programs:>9} {sum:>12}");
        }
        println!("\n{} passed, {} failed", self.passed, self.failures.len());
    }
}

impl Arguments {
    fn batches(&self) -> impl Iterator<Item = Range<u64>> {
        let end = self.seed.saturating_add(self.cases);
        (self.seed / BATCH..end.div_ceil(BATCH)).map(move |batch| {
            (batch * BATCH).max(self.seed)..(batch + 1).saturating_mul(BATCH).min(end)
        })
    }

    fn check(&self, seeds: Range<u64>) -> Result<Vec<(u64, Result<Counters, Failure>)>> {
        let mode = if self.stock { Mode::Stock } else { Mode::for_batch(seeds.start / BATCH) };
        let programs: Vec<_> = seeds.clone().map(generate).collect();
        let checker = Checker { python: &self.python, mode, patience: PATIENCE };
        Ok(seeds.zip(checker.check(&programs)?).collect())
    }

    fn campaign(&self) -> Result<Tally> {
        let jobs = self.jobs.map_or_else(thread::available_parallelism, Ok)?;
        let (batches, mut tally) = (Mutex::new(self.batches()), Tally::default());
        let next = || batches.lock().expect("taking a batch does not panic").next();
        thread::scope(|scope| {
            let (sender, checked) = mpsc::channel();
            for sender in vec![sender; jobs.get()] {
                scope.spawn(move || {
                    std::iter::from_fn(next).all(|seeds| sender.send(self.check(seeds)).is_ok())
                });
            }
            for outcomes in checked {
                for (seed, outcome) in outcomes? {
                    match outcome {
                        Ok(counters) => tally.pass(counters),
                        Err(failure) => {
                            let name = format!("python-{seed}.py");
                            let command = failure.save(&self.python, &self.out, &name)?;
                            println!("seed {seed}: {failure}\n  {command}");
                            tally.failures.insert(seed, failure);
                        }
                    }
                    if tally.failures.len() == self.max_failures.get() {
                        return Ok(tally);
                    }
                }
            }
            Ok(tally)
        })
    }

    fn explain(&self, seed: u64, failure: &Failure) -> Result<()> {
        let (python, mode) = (&*self.python, failure.mode);
        let checker = Checker { python, mode, patience: SHRINKING_PATIENCE };
        let (start, mut detail) = (Instant::now(), failure.detail.clone());
        let programs = shrink(&failure.programs, |programs| {
            if start.elapsed() < SHRINKING_TIME
                && let Ok(mut outcomes) = checker.check(programs)
                && let Some(Err(again)) = outcomes.pop()
                && again.fault == failure.fault
            {
                detail = again.detail;
                return true;
            }
            false
        });
        let shrunk = Failure { programs, detail, ..*failure };
        let command = shrunk.save(python, &self.out, &format!("python-{seed}-shrunk.py"))?;
        println!("\nseed {seed}, shrunk: {shrunk}\n{}\n{command}", shrunk.programs.join("\n"));
        Ok(())
    }
}

fn main() -> Result<ExitCode> {
    let arguments = Arguments::parse();
    if arguments.show {
        print!("{}", generate(arguments.seed));
        return Ok(ExitCode::SUCCESS);
    }
    let tally = arguments.campaign()?;
    // Any error of syntax would pass for the fault of a program that stock refuses.
    let failures = tally.failures.iter().filter(|(_, failure)| failure.fault != Fault::Generator);
    for (&seed, failure) in failures.take(arguments.explain) {
        arguments.explain(seed, failure)?;
    }
    tally.print();
    if !tally.failures.is_empty() {
        return Ok(ExitCode::FAILURE);
    }
    if !arguments.stock {
        let required = if tally.passed < BATCH { &REQUIRED[..1] } else { &REQUIRED };
        for &name in required {
            ensure!(tally.reached.contains_key(name), "{name} is 0, so the run shows nothing");
        }
    }
    Ok(ExitCode::SUCCESS)
}
