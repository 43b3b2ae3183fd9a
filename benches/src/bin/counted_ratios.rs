//! Prints the count operations and the time of the counted machine's programs, interpreted and compiled.
//!
//! Each time is the best of a few runs, compiling included. The runs that are timed do not tally.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use ripcord_host_test::counted::{Program, Settings};

const RUNS: usize = 5;

/// The count operations, and the milliseconds.
fn measure(program: &Program, settings: Settings) -> Result<(u64, f64)> {
    let tallied = program.run(Settings { tallies: true, ..settings })?;
    tallied.agrees_with(&program.run(Settings::interpreted())?)?;
    let mut best = f64::INFINITY;
    for _ in 0..RUNS {
        best = best.min(program.run(settings)?.time.as_secs_f64() * 1e3);
    }
    Ok((tallied.count_operations, best))
}

fn print_row(name: &str, [slow, fast]: [(u64, f64); 2]) {
    let (share, speed) = (fast.0 as f64 / slow.0 as f64, slow.1 / fast.1);
    println!(
        "{name:<12}{:>12}{:>10}{share:>7.3}{:>13.1}{:>10.1}{speed:>8.1}x",
        slow.0, fast.0, slow.1, fast.1
    );
}

fn main() -> Result<()> {
    let entries = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("counted"))?;
    let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.sort();
    println!("{:>41}{:>32}", "count operations", "milliseconds");
    println!(
        "{:>24}{:>10}{:>7}{:>13}{:>10}{:>9}",
        "interpreted", "compiled", "share", "interpreted", "compiled", "speed"
    );
    let mut totals = [(0, 0.0); 2];
    for path in paths {
        let program = Program::assemble(&fs::read_to_string(&path)?)
            .with_context(|| path.display().to_string())?;
        let row =
            [measure(&program, Settings::interpreted())?, measure(&program, Settings::default())?];
        print_row(&path.file_stem().unwrap_or_default().to_string_lossy(), row);
        totals = [0, 1].map(|side| (totals[side].0 + row[side].0, totals[side].1 + row[side].1));
    }
    print_row("all", totals);
    Ok(())
}
