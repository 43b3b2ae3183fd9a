//! Prints the time of one exit with ten slots, and the bytes of metadata that an exit takes.
//!
//! Each time is that of the fastest of many short batches, which other programs seldom interrupt.

use std::time::{Duration, Instant};

use anyhow::Result;
use ripcord_benches::{Exiter, Ripcord, Speculation, Workload};

const BATCHES: usize = 2000;
const BATCH_RUNS: u64 = 512;

/// Nanoseconds for one run, where `guard` picks the exit of each.
fn time(guards: u64, guard: impl Fn(u64) -> u64) -> Result<f64> {
    let (mut exiter, mut best) = (Exiter::new(guards)?, Duration::MAX);
    for _ in 0..BATCHES {
        let start = Instant::now();
        (0..BATCH_RUNS).try_for_each(|run| exiter.run(guard(run)))?;
        best = best.min(start.elapsed());
    }
    Ok(best.as_nanos() as f64 / BATCH_RUNS as f64)
}

fn main() -> Result<()> {
    println!("Entering, exiting with ten slots, reading them and returning:");
    for (name, nanoseconds) in [
        ("no exit", time(8, |_| 8)?),
        ("the same exit again", time(8, |_| 4)?),
        ("each of 8 exits in turn", time(8, |run| run % 8)?),
        ("each of 64 exits in turn", time(64, |run| run % 64)?),
    ] {
        println!("{name:<26}{nanoseconds:>6.0} ns");
    }
    println!("\n{:<14}{:>8}{:>8}{:>15}", "workload", "exits", "bytes", "bytes an exit");
    let mut ripcord = Ripcord::new()?;
    for workload in
        Workload::all().filter(|workload| workload.speculation() == Speculation::Guarded)
    {
        let (bytes, exits) = ripcord.metadata_size(&workload)?;
        println!("{workload:<14}{exits:>8}{bytes:>8}{:>15.1}", bytes as f64 / exits as f64);
    }
    Ok(())
}
