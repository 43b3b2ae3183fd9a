//! Runs modules from wasm-smith on Ripcord and on the wasmi interpreter, and compares all that they do.

mod compare;
mod generate;

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use compare::Tally;
use generate::Case;

/// Compares Ripcord with wasmi on generated modules. A case depends on its seed alone.
#[derive(Parser)]
struct Campaign {
    /// The first case's seed
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// How many seeds to try
    #[arg(long, default_value_t = 1000)]
    cases: u64,
    /// Write each module to this file before it runs, so that the one which crashes is left there
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
}

impl Campaign {
    /// Returns how many cases failed.
    fn run(&self, tally: &mut Tally) -> u64 {
        let mut failed = 0;
        for seed in (0..self.cases).map(|case| self.seed.wrapping_add(case)) {
            if let Err(error) = self.run_seed(seed, tally) {
                println!("seed {seed} failed: {error:#}");
                failed += 1;
            }
        }
        failed
    }

    /// A module that traps in both engines as it is instantiated has tested little, so another follows.
    fn run_seed(&self, seed: u64, tally: &mut Tally) -> Result<()> {
        let mut random = fastrand::Rng::with_seed(seed);
        loop {
            let case = Case::new(random.fork())?;
            if let Some(file) = &self.save {
                fs::write(file, &case.module)?;
            }
            if compare::run(case, tally)? {
                return Ok(());
            }
        }
    }
}

fn main() -> ExitCode {
    let (campaign, mut tally) = (Campaign::parse(), Tally::default());
    let failed = campaign.run(&mut tally);
    println!("{tally}\n{} passed, {failed} failed", campaign.cases - failed);
    if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

#[test]
fn generated_modules_agree_with_an_interpreter() {
    let (cases, mut tally) = (300, Tally::default());
    assert_eq!(Campaign { seed: 0, cases, save: None }.run(&mut tally), 0);
    // Agreement says little unless the functions run, and do something.
    assert_eq!(tally.instantiated, cases);
    assert!(tally.returned > 5 * cases && tally.executed > 1000 * cases, "{tally}");
    assert!(tally.changed_memory > cases / 10 && tally.traps.len() >= 6, "{tally}");
}
