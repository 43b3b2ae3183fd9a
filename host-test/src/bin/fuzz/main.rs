//! Runs generated programs in an interpreter and as native code, and reports the failures by their seeds.

mod counted;
mod heaps;
mod ir;
mod process;

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::Result;
use clap::{Args, Parser};
use ripcord_host_test::Harness;
use ripcord_host_test::heaps::HeapKind;
use ripcord_host_test::probe::Probe;

use crate::counted::CountedFuzzer;
use crate::heaps::HeapFuzzer;
use crate::ir::IrFuzzer;
use crate::process::{PATIENCE_SECONDS, isolated, print_death, set_deadline, shared_counters};

/// Tests Ripcord on generated input.
#[derive(Parser)]
enum Command {
    /// Compares native code with the oracle, on generated IR.
    Ir(Campaign),
    /// Compares the counted machine's compiled code with its interpreter, and audits its heap.
    Counted {
        #[command(flatten)]
        campaign: Campaign,
        #[command(flatten)]
        fuzzer: CountedFuzzer,
    },
    /// Compares native code with programs as they were written, on heaps that notice faults.
    Heaps {
        #[command(flatten)]
        campaign: Campaign,
        /// The heap to run on. Without it, the seeds take the heaps in turn.
        #[arg(long)]
        heap: Option<HeapKind>,
    },
    /// Writes the inputs that a coverage-guided search starts from.
    Seeds { probe: Probe, folder: PathBuf },
}

/// A generator of cases, and their judge.
trait Fuzzer {
    /// Each feature's group and name.
    fn features(&self) -> Vec<(&'static str, &'static str)>;

    /// Says whether a passing case has reached each feature.
    fn run(&mut self, seed: u64) -> Result<Vec<bool>>;

    /// Prints a case, shrunk if it fails. If it does, returns a file's name and content that show it.
    fn explain(&mut self, seed: u64) -> Result<Option<(String, String)>>;
}

#[derive(Args)]
struct Campaign {
    /// The first case's seed. The others follow it.
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// How many cases to run.
    #[arg(long, default_value_t = 1000)]
    cases: u64,
    /// How many of the failing cases to shrink and print in full.
    #[arg(long, default_value_t = 1)]
    explain: u64,
    /// Stops once this many cases have failed.
    #[arg(long, default_value_t = 20)]
    max_failures: u64,
    /// Prints the first case alone, shrunk if it fails.
    #[arg(long)]
    show: bool,
    /// Where shrunk cases are saved.
    #[arg(long, value_name = "FOLDER", default_value = "target/fuzz")]
    out: PathBuf,
}

fn print_features(names: &[(&str, &str)], counts: &[AtomicU64], passed: u64) {
    const COLUMNS: usize = 3;
    let features: Vec<_> = names.iter().zip(counts).collect();
    for group in features.chunk_by(|(one, _), (other, _)| one.0 == other.0) {
        println!("\nOf {passed} passing cases, those that reached each {}:", group[0].0.0);
        for row in group.chunks(COLUMNS) {
            let cell = |((_, name), count): &(&(_, &str), &AtomicU64)| {
                format!("{:>7} {name:<32}", count.load(Relaxed))
            };
            println!("{}", row.iter().map(cell).collect::<String>().trim_end());
        }
    }
}

impl Campaign {
    /// Returns how many cases passed, and how many failed.
    fn run(&self, fuzzer: &mut dyn Fuzzer) -> Result<(u64, u64)> {
        if self.show {
            return self.explain(fuzzer, self.seed).map(|passes| (passes.into(), (!passes).into()));
        }
        let names = fuzzer.features();
        let (done, features) = shared_counters(1 + names.len())?.split_at(1);
        let (done, mut failed) = (&done[0], 0);
        while done.load(Relaxed) < self.cases && failed < self.max_failures {
            let status = isolated(|| {
                let outcome = self.run_until_failure(fuzzer, done, features);
                outcome.inspect_err(|failure| println!("{failure:#}")).is_err().into()
            });
            if !status.success() {
                let seed = self.seed.wrapping_add(done.fetch_add(1, Relaxed));
                print_death(status);
                println!("seed {seed} failed\n");
                failed += 1;
                if failed <= self.explain {
                    self.explain(fuzzer, seed)?;
                }
            }
        }
        let passed = done.load(Relaxed) - failed;
        print_features(&names, features, passed);
        Ok((passed, failed))
    }

    /// Returns whether the case passes.
    fn explain(&self, fuzzer: &mut dyn Fuzzer, seed: u64) -> Result<bool> {
        let Some((name, text)) = fuzzer.explain(seed)? else { return Ok(true) };
        let path = self.out.join(name);
        fs::create_dir_all(&self.out).and_then(|()| fs::write(&path, text))?;
        println!("saved as {}", path.display());
        Ok(false)
    }

    fn run_until_failure(
        &self,
        fuzzer: &mut dyn Fuzzer,
        done: &AtomicU64,
        features: &[AtomicU64],
    ) -> Result<()> {
        while done.load(Relaxed) < self.cases {
            set_deadline(PATIENCE_SECONDS);
            let reached = fuzzer.run(self.seed.wrapping_add(done.load(Relaxed)))?;
            for (count, is_reached) in features.iter().zip(reached) {
                count.fetch_add(is_reached.into(), Relaxed);
            }
            done.fetch_add(1, Relaxed);
        }
        Ok(())
    }
}

fn main() -> Result<ExitCode> {
    let (passed, failed) = match Command::parse() {
        Command::Ir(campaign) => campaign.run(&mut IrFuzzer::new()?)?,
        Command::Counted { campaign, mut fuzzer } => campaign.run(&mut fuzzer)?,
        Command::Heaps { campaign, heap } => campaign.run(&mut HeapFuzzer::new(heap))?,
        Command::Seeds { probe, folder } => {
            fs::create_dir_all(&folder)?;
            let mut seeds = probe.seeds(&mut Harness::new()?)?.into_iter().enumerate();
            seeds.try_for_each(|(number, seed)| {
                fs::write(folder.join(format!("seed{number}")), seed)
            })?;
            return Ok(ExitCode::SUCCESS);
        }
    };
    println!("\n{passed} passed, {failed} failed");
    Ok(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
