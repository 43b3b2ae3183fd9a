//! Prints how much more time and memory a function takes to compile when it is ten times as large.
//!
//! Time is the best of a few compiles by a warm compiler. Memory is the peak of a fresh one, the IR included.
//! Arguments choose the shapes whose names contain them.

use std::time::Instant;

use anyhow::{Result, ensure};
use ripcord_benches::{Meter, Shape, ShapeLanguage};
use ripcord_core::ir::Function;
use ripcord_core::{Compiler, Options};

const RUNS: usize = 9;

#[global_allocator]
static ALLOCATOR: Meter = Meter;

/// Milliseconds and megabytes.
fn measure(shape: Shape, size: usize) -> Result<[f64; 2]> {
    let (schema, mut function, mut compiler) =
        (Shape::schema(), Function::new(), Compiler::new(Options::default()));
    let mut compile = || {
        let start = Instant::now();
        shape.build(size, &schema, &mut function);
        compiler
            .compile(&mut function, &schema, &mut ShapeLanguage)
            .map(|_| start.elapsed().as_secs_f64() * 1e3)
    };
    let (first, usage) = Meter::measure(&mut compile);
    let best = (0..RUNS).try_fold(first?, |best, _| compile().map(|time| time.min(best)))?;
    Ok([best, usage.peak_bytes as f64 / 1e6])
}

fn main() -> Result<()> {
    let wanted: Vec<_> = std::env::args().skip(1).collect();
    for part in &wanted {
        let names: Vec<_> = Shape::ALL.iter().map(|shape| shape.name).collect();
        let is_known = names.iter().any(|name| name.contains(part));
        ensure!(is_known, "no shape's name has {part:?}. They are: {}", names.join(", "));
    }
    let is_wanted = |name: &str| wanted.is_empty() || wanted.iter().any(|part| name.contains(part));
    println!("{:<24}{:>7}{:>9}{:>8}   ten times as large: time memory", "", "size", "ms", "MB");
    for &shape in Shape::ALL.iter().filter(|shape| is_wanted(shape.name)) {
        let (small, large) = (measure(shape, shape.size)?, measure(shape, 10 * shape.size)?);
        let ([time, memory], ratios) = (small, [0, 1].map(|it| large[it] / small[it]));
        println!(
            "{:<24}{:>7}{time:>9.2}{memory:>8.2}{:>26.1}x{:>6.1}x",
            shape.name, shape.size, ratios[0], ratios[1]
        );
    }
    Ok(())
}
