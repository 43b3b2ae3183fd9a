//! Prints how much more time and memory a function takes to compile when it is ten times as large, and the same for
//! jobs of the runtime.
//!
//! Time is the best of a few compiles by a warm compiler. Memory is the peak of a fresh one, the IR included.
//! Arguments choose the shapes whose names contain them.

use std::thread;
use std::time::Instant;

use anyhow::{Result, ensure};
use ripcord_benches::{Meter, RuntimeShape, Shape, ShapeLanguage};
use ripcord_core::ir::Function;
use ripcord_core::{Compiler, Options};

const RUNS: usize = 9;

#[global_allocator]
static ALLOCATOR: Meter = Meter;

/// Milliseconds and megabytes.
fn measure(shape: Shape, size: usize) -> Result<[f64; 2]> {
    let (schema, mut function, mut compiler) =
        (Shape::schema(), Function::new(), Compiler::new(Options::default()));
    best_of_runs(|| {
        let start = Instant::now();
        shape.build(size, &schema, &mut function);
        let _code = compiler.compile(&mut function, &schema, &mut ShapeLanguage)?;
        Ok(start.elapsed().as_secs_f64() * 1e3)
    })
}

/// Milliseconds, and megabytes with those of getting ready.
fn measure_job(shape: RuntimeShape, size: usize) -> Result<[f64; 2]> {
    best_of_runs(|| {
        let (job, start) = ((shape.prepare)(size)?, Instant::now());
        job(|_| {}).map(|()| start.elapsed().as_secs_f64() * 1e3)
    })
}

fn best_of_runs(mut run: impl FnMut() -> Result<f64>) -> Result<[f64; 2]> {
    let (first, usage) = Meter::measure(&mut run);
    let best = (0..RUNS).try_fold(first?, |best, _| run().map(|time| time.min(best)))?;
    Ok([best, usage.peak_bytes as f64 / 1e6])
}

fn print_row(name: &str, size: usize, measure: impl Fn(usize) -> Result<[f64; 2]>) -> Result<()> {
    let ([time, memory], [large_time, large_memory]) = (measure(size)?, measure(10 * size)?);
    let ratios = [large_time / time, large_memory / memory];
    println!("{name:<24}{size:>7}{time:>9.2}{memory:>8.2}{:>26.1}x{:>6.1}x", ratios[0], ratios[1]);
    Ok(())
}

fn main() -> Result<()> {
    let wanted: Vec<_> = std::env::args().skip(1).collect();
    for part in &wanted {
        let jobs = RuntimeShape::ALL.map(|shape| shape.name);
        let names: Vec<_> = Shape::ALL.iter().map(|shape| shape.name).chain(jobs).collect();
        let is_known = names.iter().any(|name| name.contains(part));
        ensure!(is_known, "no shape's name has {part:?}. They are: {}", names.join(", "));
    }
    let is_wanted = |name: &str| wanted.is_empty() || wanted.iter().any(|part| name.contains(part));
    println!("{:<24}{:>7}{:>9}{:>8}   ten times as large: time memory", "", "size", "ms", "MB");
    for &shape in Shape::ALL.iter().filter(|shape| is_wanted(shape.name)) {
        print_row(shape.name, shape.size, |size| measure(shape, size))?;
    }
    let jobs: Vec<_> =
        RuntimeShape::ALL.into_iter().filter(|shape| is_wanted(shape.name)).collect();
    let print_job = |shape: RuntimeShape| {
        print_row(shape.name, RuntimeShape::SIZE, |size| measure_job(shape, size))
    };
    let roomy = thread::Builder::new().stack_size(RuntimeShape::STACK_BYTES);
    roomy.spawn(move || jobs.into_iter().try_for_each(print_job))?.join().expect("no job panics")
}
