//! Times Python programs on Ripcord beside stock CPython, its own JIT and CinderX.

mod driver;
#[path = "../../lox/src/markdown.rs"]
mod markdown;
mod measure;
mod plan;
#[path = "../../lox/src/processor_time.rs"]
mod processor_time;
mod program;
mod report;

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use xshell::{Shell, cmd};

use driver::{Driver, Engine};
use measure::Bench;
use plan::Figure;
use program::{Program, Set};

/// Times Python programs on each engine in turn, and gives the speed-ups over stock CPython.
#[derive(Parser)]
#[command(override_usage = "cargo xtask bench python [OPTIONS]")]
struct Arguments {
    /// Only these sets of programs [default: all]
    #[arg(long, value_delimiter = ',')]
    sets: Vec<Set>,
    /// Only these programs, by name [default: all]
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    only: Vec<String>,
    /// The engines to time. Without stock, its latest figures are used again
    #[arg(long, value_delimiter = ',', default_value = "stock,jit,cinderx,ripcord")]
    engines: Vec<Engine>,
    /// The figures to measure
    #[arg(long, value_delimiter = ',', default_value = "warm,whole")]
    figures: Vec<Figure>,
    /// How many processes to run for each figure. The best counts
    #[arg(long, default_value = "1")]
    rounds: NonZeroU32,
    /// An interpreter that has Ripcord's package, from `cargo xtask`
    #[arg(long, hide = true)]
    python: PathBuf,
}

fn main() -> Result<()> {
    let (mut arguments, shell) = (Arguments::parse(), Shell::new()?);
    arguments.engines.sort();
    arguments.engines.dedup();
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2);
    let folder = root.context("this package is not in its workspace")?.join("target/python-bench");

    let python = &arguments.python;
    let driver = Driver::install(&shell, python)?;
    let programs = Program::choose(&driver.list()?, &arguments.sets, &arguments.only)?;
    for program in &programs {
        program.install_requirements(&driver)?;
    }
    let bench = Bench {
        driver: &driver,
        engines: &arguments.engines,
        rounds: arguments.rounds,
        records: folder.join(format!("stock-{:016x}", driver.fingerprint()?)),
    };
    let mut rows = Vec::new();
    for program in &programs {
        rows.extend(bench.measure(program, &arguments.figures)?);
    }

    let version = cmd!(shell, "{python} --version").read()?;
    let mut text = format!("# Python\n\nSpeed-ups over stock {version}, by processor time.\n");
    if !arguments.engines.contains(&Engine::Stock) {
        text += "Stock's figures may be from an earlier run.\n";
    }
    text += &report::tables(&rows, &arguments.engines);
    let results = folder.join("results.md");
    shell.write_file(&results, &text)?;
    println!("{text}\nWritten to {}", results.display());
    // A peer's failure is a finding, and the tables show it. Ripcord's is a fault.
    let has_failed = |row: &measure::Row| matches!(row.runs.get(&Engine::Ripcord), Some(Err(_)));
    ensure!(!rows.iter().any(has_failed), "Ripcord failed on some programs");
    Ok(())
}
