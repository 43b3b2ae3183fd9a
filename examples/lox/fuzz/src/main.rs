//! Runs generated Lox programs interpreted and compiled, and reports those that disagree.

use std::collections::BTreeMap;
use std::mem::discriminant;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, Sender};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use anyhow::Result;
use clap::Parser;
use lox_fuzz::{Counters, Failure, Mode, Worker, generate, serve, shrink};

/// How long a run may take before it counts as hung: at first, and while its program shrinks.
const PATIENCE: Duration = Duration::from_secs(60);
const SHRINKING_PATIENCE: Duration = Duration::from_secs(2);
/// After this long, a program is printed as small as it has become.
const SHRINKING_TIME: Duration = Duration::from_secs(60);

/// The counters that show what the programs reach.
const REACHED: [&str; 9] = [
    "functions_compiled",
    "osr_entries",
    "deopts",
    "invalidations",
    "inlined_calls",
    "guards_removed",
    "allocations_removed",
    "collections",
    "runtime_errors",
];

/// Compares compiled Lox with interpreted Lox, on generated programs.
#[derive(Parser)]
#[command(bin_name = "cargo xtask fuzz lox")]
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
    /// How many programs to run at once [default: one for each processor]
    #[arg(long)]
    jobs: Option<NonZeroUsize>,
    /// Print the first program, and run nothing
    #[arg(long)]
    show: bool,
    /// Where shrunk programs are saved
    #[arg(long, value_name = "FOLDER", default_value = "target/fuzz")]
    out: PathBuf,
    #[arg(long, hide = true)]
    serve: bool,
}

type Outcome = Result<(u64, Result<Counters, Failure>)>;

#[derive(Default)]
struct Tally {
    passed: u64,
    /// For each counter, the programs in which it moved, and its sum.
    reached: BTreeMap<String, (u64, u64)>,
    failures: BTreeMap<u64, Failure>,
}

impl Tally {
    fn record(&mut self, seed: u64, outcome: Result<Counters, Failure>) {
        match outcome {
            Ok(counters) => {
                self.passed += 1;
                for (name, count) in counters {
                    let (programs, sum) = self.reached.entry(name).or_default();
                    *programs += u64::from(count > 0);
                    *sum += count;
                }
            }
            Err(failure) => {
                println!("seed {seed}: {failure}");
                self.failures.insert(seed, failure);
            }
        }
    }

    fn print_reached(&self) {
        println!("\n{:<20} {:>9} {:>12}", "reached", "programs", "times");
        for name in REACHED {
            let (programs, sum) = self.reached.get(name).copied().unwrap_or_default();
            println!("{name:<20} {programs:>9} {sum:>12}");
        }
    }
}

impl Arguments {
    /// Takes cases until there are none left, or nobody listens.
    fn work(&self, mut worker: Worker, next: &AtomicU64, outcomes: &Sender<Outcome>) {
        while let case = next.fetch_add(1, Relaxed)
            && case < self.cases
        {
            let seed = self.seed.wrapping_add(case);
            let outcome = worker.check(&generate(seed), &Mode::all_for(seed));
            if outcomes.send(outcome.map(|outcome| (seed, outcome))).is_err() {
                return;
            }
        }
    }

    fn campaign(&self) -> Result<Tally> {
        let jobs = self.jobs.map_or_else(thread::available_parallelism, Ok)?;
        let (next, mut tally) = (&AtomicU64::new(0), Tally::default());
        thread::scope(|scope| {
            let (sender, outcomes) = mpsc::channel();
            for sender in vec![sender; jobs.get()] {
                let worker = Worker::new(env::current_exe()?, PATIENCE);
                scope.spawn(move || self.work(worker, next, &sender));
            }
            for outcome in outcomes {
                let (seed, outcome) = outcome?;
                tally.record(seed, outcome);
                if tally.failures.len() == self.max_failures.get() {
                    break;
                }
            }
            Ok(tally)
        })
    }
}

fn explain(seed: u64, failure: &Failure, folder: &Path) -> Result<()> {
    let mut worker = Worker::new(env::current_exe()?, SHRINKING_PATIENCE);
    let (start, mut latest) = (Instant::now(), failure.to_string());
    let source = shrink(&generate(seed), |source| {
        if start.elapsed() < SHRINKING_TIME
            && failure.mode.is_some()
            && let Ok(Err(again)) = worker.check(source, failure.mode.as_slice())
            && again.mode.is_some()
            && discriminant(&again.fault) == discriminant(&failure.fault)
        {
            latest = again.to_string();
            return true;
        }
        false
    });
    let path = folder.join(format!("lox-{seed}.lox"));
    fs::create_dir_all(folder).and_then(|()| fs::write(&path, &source))?;
    println!("\nseed {seed}, shrunk: {latest}\n{source}saved as {}", path.display());
    Ok(())
}

fn main() -> Result<ExitCode> {
    let arguments = Arguments::parse();
    if arguments.serve {
        return serve().map(|()| ExitCode::SUCCESS);
    }
    if arguments.show {
        print!("{}", generate(arguments.seed));
        return Ok(ExitCode::SUCCESS);
    }
    let tally = arguments.campaign()?;
    for (&seed, failure) in tally.failures.iter().take(arguments.explain) {
        explain(seed, failure, &arguments.out)?;
    }
    tally.print_reached();
    println!("\n{} passed, {} failed", tally.passed, tally.failures.len());
    Ok(if tally.failures.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
