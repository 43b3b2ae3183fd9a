//! Prints the time that it takes to install, invalidate and free a small function.
//!
//! Each time is the median of many batches.

use std::thread;
use std::time::Instant;

use anyhow::Result;
use ripcord_core::ir::{Assumption, Block, Function, Point, Schema, Signature, Type};
use ripcord_core::runtime::{Runtime, Thread};
use ripcord_core::{Code, Compiler, Options};
use ripcord_host_linux::LinuxHost;

const BATCHES: usize = 201;
const BATCH_FUNCTIONS: usize = 100;

/// Twenty operations and a patch point.
fn small_function() -> Result<Code> {
    let (schema, mut function) = (Schema::new(), Function::new());
    let mut b = function.build(&schema, "small", &Signature::new(&[Type::I64], &[Type::I64]));
    let x = b.parameters(Block::ENTRY)[0];
    let state = b.state(Point::new(0, 0), &[x.into()]);
    b.assume(Assumption(0), state);
    let result = (0..20).fold(x, |product, _| b.mul(product, x));
    b.ret(&[result]);
    Ok(Compiler::new(Options::default()).compile(&mut function, &schema, &mut ())?)
}

/// Microseconds for each of the three steps. Half of the code stays, so that new pages are needed too.
fn measure(mut runtime: Runtime, code: &Code) -> Result<[f64; 3]> {
    let mut times = [const { Vec::new() }; 3];
    for _ in 0..BATCHES {
        let (codes, mut start) = (vec![code.clone(); BATCH_FUNCTIONS], Instant::now());
        let mut lap = |step: usize, count: usize| {
            times[step].push(
                std::mem::replace(&mut start, Instant::now()).elapsed().as_secs_f64() * 1e6
                    / count as f64,
            );
        };
        let ids = codes
            .into_iter()
            .map(|code| runtime.install(code, runtime.ticket()))
            .collect::<Result<Vec<_>, _>>()?;
        lap(0, ids.len());
        ids.iter().try_for_each(|&id| runtime.invalidate_code(id))?;
        lap(1, ids.len());
        ids.iter().step_by(2).try_for_each(|&id| runtime.free(id))?;
        lap(2, ids.len() / 2);
    }
    Ok(times.map(|mut times| *times.select_nth_unstable_by(BATCHES / 2, f64::total_cmp).1))
}

fn main() -> Result<()> {
    let code = small_function()?;
    let mut shared = Runtime::new(LinuxHost::new()?)?;
    thread::scope(|scope| _ = scope.spawn(|| drop(Thread::new(&mut shared))));
    println!(
        "{:<24}{:>9}{:>12}{:>6}",
        format!("µs for {} bytes", code.bytes().len()),
        "install",
        "invalidate",
        "free"
    );
    for (name, runtime) in [
        ("one thread", Runtime::new(LinuxHost::new()?)?),
        ("shared by threads", shared),
        ("replacing pages", Runtime::new(LinuxHost::new()?.replacing_pages())?),
    ] {
        let [install, invalidate, free] = measure(runtime, &code)?;
        println!("{name:<24}{install:>9.1}{invalidate:>12.1}{free:>6.1}");
    }
    Ok(())
}
