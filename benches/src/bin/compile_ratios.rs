//! Prints Ripcord's compile time against Cranelift's, and then by stage.
//!
//! A machine's speed drifts, so the two take turns, and the ratio is the median of each round's own.
//! Totals are the thread's processor time: other programs would interrupt the slower compiler more.

use anyhow::Result;
use cpu_time::ThreadTime;
use ripcord_benches::{Contender, Cranelift, Ripcord, Workload};

const ROUNDS: usize = 101;

/// The lower quartile, the median and the upper quartile.
fn quartiles(samples: impl Iterator<Item = f64>) -> [f64; 3] {
    let mut samples: Vec<_> = samples.collect();
    samples.sort_by(f64::total_cmp);
    [1, 2, 3].map(|quarter| samples[samples.len() * quarter / 4])
}

fn seconds(contender: &mut impl Contender, workload: &Workload) -> Result<f64> {
    let start = ThreadTime::now();
    contender.compile_all(workload)?;
    Ok(start.elapsed().as_secs_f64())
}

fn print_ratios(ripcord: &mut Ripcord, workloads: &[Workload]) -> Result<()> {
    let cranelift = &mut Cranelift::new()?;
    println!("For one function, IR building included: the median of {ROUNDS} rounds.\n");
    println!("workload      instructions  Ripcord us  Cranelift us  ratio   quartiles  code bytes");
    for workload in workloads {
        workload.functions.iter().try_for_each(|function| cranelift.verify(function))?;
        // This also warms both up.
        let bytes = [ripcord.compile_all(workload)?, cranelift.compile_all(workload)?];
        let round = |_| Ok([seconds(ripcord, workload)?, seconds(cranelift, workload)?]);
        let rounds: Vec<_> = (0..ROUNDS).map(round).collect::<Result<_>>()?;

        let count = workload.functions.len();
        let [ours, theirs] = [0, 1]
            .map(|side| quartiles(rounds.iter().map(|round| round[side]))[1] * 1e6 / count as f64);
        let [low, ratio, high] = quartiles(rounds.iter().map(|[ours, theirs]| theirs / ours));
        println!(
            "{workload:14}{:12}{ours:12.1}{theirs:14.1}{ratio:6.1}x{:>12}  {} against {}",
            workload.instructions() / count,
            format!("{low:.1}-{high:.1}"),
            bytes[0] / count,
            bytes[1] / count,
        );
    }
    Ok(())
}

fn print_stages(ripcord: &mut Ripcord, workloads: &[Workload]) -> Result<()> {
    println!("\nRipcord by stage, in nanoseconds for one instruction.\n");
    let mut heading = String::new();
    for workload in workloads {
        let round = |_| Ok(ripcord.time_stages(workload)?.named().collect());
        let rounds: Vec<Vec<_>> = (0..ROUNDS).map(round).collect::<Result<_>>()?;
        let names: String = rounds[0].iter().map(|(name, _)| format!("{name:>9}")).collect();
        if names != heading {
            println!("{:14}{names}", "workload");
            heading = names;
        }
        print!("{workload:14}");
        for stage in 0..rounds[0].len() {
            let [_, median, _] = quartiles(rounds.iter().map(|round| round[stage].1.as_secs_f64()));
            print!("{:9.1}", median * 1e9 / workload.instructions() as f64);
        }
        println!();
    }
    Ok(())
}

fn main() -> Result<()> {
    let workloads: Vec<_> = Workload::all().collect();
    let ripcord = &mut Ripcord::new()?;
    print_ratios(ripcord, &workloads)?;
    print_stages(ripcord, &workloads)
}
