//! Runs a program of the counted machine.

use std::io::Write;
use std::num::NonZero;
use std::path::PathBuf;

use anyhow::{Result, anyhow, bail};
use ripcord_core::Passes;
use ripcord_host_test::Failure;
use ripcord_host_test::counted::{Ending, Feature, Program, Report, Settings};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    file: PathBuf,
    /// Only interpret
    #[arg(long)]
    no_jit: bool,
    /// Compile a function after so many calls and loop iterations
    #[arg(long, value_name = "N", conflicts_with = "no_jit")]
    jit_threshold: Option<u32>,
    /// Make every Nth guard exit
    #[arg(long, value_name = "N")]
    stress_deopt: Option<NonZero<u32>>,
    /// Test the machine's promises to the compiler while the code runs
    #[arg(long)]
    check_promises: bool,
    /// Make the Nth allocation fail
    #[arg(long, value_name = "N")]
    fail_allocation: Option<NonZero<u32>>,
    /// Switch passes off, by name and with commas between them
    #[arg(long, value_name = "PASSES", value_delimiter = ',', ignore_case = true, value_parser = crate::pass_names())]
    without: Vec<Passes>,
    /// Print each compiled function's IR, with its retains and releases, to stderr
    #[arg(long)]
    dump: bool,
    /// Print the number of count operations, the time, and the features reached, to stderr
    #[arg(long)]
    stats: bool,
}

impl Arguments {
    pub(crate) fn execute(&self, out: &mut impl Write) -> Result<()> {
        let path = self.file.display();
        let text = crate::file::read_text(&self.file)?;
        let program = Program::assemble(&text).map_err(|error| anyhow!("{path}:{error}"))?;
        let report = program.run(Settings {
            threshold: self
                .jit_threshold
                .or(Settings::default().threshold)
                .filter(|_| !self.no_jit),
            passes: !Passes::from_iter(self.without.iter().copied()),
            check_promises: self.check_promises,
            exit_period: self.stress_deopt,
            failing_allocation: self.fail_allocation,
            tallies: self.stats,
            dumps: self.dump,
            ..Settings::default()
        })?;
        report.dumps.iter().for_each(|dump| eprintln!("{dump}"));
        report.output.iter().try_for_each(|line| writeln!(out, "{line}"))?;
        if self.stats {
            print_statistics(&report);
        }
        match report.ending {
            _ if !report.violations.is_empty() => {
                Err(Failure::Native(report.violations.join("\n")).into())
            }
            Ending::Returned(_) => Ok(()),
            Ending::Raised(exception) => bail!("{path}: nothing catches {exception}"),
            Ending::OutOfMemory => bail!("{path}: out of memory"),
            Ending::TooDeep => bail!("{path}: calls nest too deep"),
        }
    }
}

fn print_statistics(report: &Report) {
    eprintln!("count operations: {}", report.count_operations);
    eprintln!("allocations: {}", report.allocations);
    eprintln!("milliseconds: {:.1}", report.time.as_secs_f64() * 1e3);
    for &feature in Feature::ALL.iter().filter(|&&feature| report.features[feature] > 0) {
        eprintln!("{}: {}", feature.name(), report.features[feature]);
    }
}
