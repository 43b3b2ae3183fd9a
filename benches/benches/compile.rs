//! Compile throughput under criterion, in total and by stage. An element is one instruction.

use std::time::Duration;

use anyhow::Result;
use criterion::{Bencher, Criterion, SamplingMode, Throughput};
use ripcord_benches::{Contender, Ripcord, Workload};

const WARM_UP: Duration = Duration::from_millis(300);
const MEASUREMENT: Duration = Duration::from_secs(2);
const SAMPLES: usize = 20;

fn total(bencher: &mut Bencher<'_>, contender: &mut impl Contender, workload: &Workload) {
    bencher.iter(|| contender.compile_all(workload).expect("workloads compile"));
}

fn stage(bencher: &mut Bencher<'_>, ripcord: &mut Ripcord, workload: &Workload, name: &str) {
    bencher.iter_custom(|iterations| {
        let mut total = Duration::ZERO;
        for _ in 0..iterations {
            let times = ripcord.time_stages(workload).expect("workloads compile");
            total += times
                .named()
                .filter(|stage| stage.0 == name)
                .map(|stage| stage.1)
                .sum::<Duration>();
        }
        total
    });
}

fn main() -> Result<()> {
    let mut criterion = Criterion::default()
        .warm_up_time(WARM_UP)
        .measurement_time(MEASUREMENT)
        .sample_size(SAMPLES)
        .configure_from_args();
    let ripcord = &mut Ripcord::new()?;
    for workload in Workload::all() {
        let mut group = criterion.benchmark_group(workload.to_string());
        group.sampling_mode(SamplingMode::Flat);
        group.throughput(Throughput::Elements(workload.instructions() as u64));
        group.bench_function("ripcord", |bencher| total(bencher, ripcord, &workload));
        #[cfg(feature = "peers")]
        {
            let cranelift = &mut ripcord_benches::Cranelift::new()?;
            group.bench_function("cranelift", |bencher| total(bencher, cranelift, &workload));
        }
        for (name, _) in ripcord.time_stages(&workload)?.named() {
            let id = format!("stage/{name}");
            group.bench_function(id, |bencher| stage(bencher, ripcord, &workload, &name));
        }
        group.finish();
    }
    criterion.final_summary();
    Ok(())
}
