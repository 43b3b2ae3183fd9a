//! Prints the run time of naively written loops, with and without the optimizer. It takes files, or all in `benches/loops`.
//!
//! A file has a line `; size: N` and a function `f(input, scratch, N)`. The input is 20,000 floats from 0 to 1, and scratch is a
//! megabyte of zeros. A function `prepare`, if there is one, gets the same arguments first and is not timed.
//!
//! Each time is the thread's processor time for the fastest of a few runs. Every run must give the result, and leave the
//! memory, that the code does when it is compiled without any pass.

#![allow(unsafe_code, reason = "running compiled code is a promise")]

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context as _, Result, ensure};
use cpu_time::ThreadTime;
use ripcord_core::ir::text::Module;
use ripcord_core::runtime::{Embedder, Exit, Outcome, Runtime, Thread, enter};
use ripcord_core::{Compiler, Options, Passes};
use ripcord_host_linux::LinuxHost;

const RUNS: usize = 7;
const INPUT_WORDS: usize = 20_000;
const SCRATCH_WORDS: usize = 1 << 17;

#[repr(C)]
struct Context(Thread);

// SAFETY: the thread is the first field of a `repr(C)` type.
unsafe impl Embedder for Context {
    fn exit(&mut self, _: &Exit) -> Outcome {
        Outcome::Abandon
    }
}

/// What a run gives and leaves.
#[derive(PartialEq)]
struct Effect {
    result: u64,
    memory: Vec<u64>,
}

/// The effect that all the runs had, and the milliseconds of the fastest.
fn measure(module: &Module, size: u64, passes: Passes) -> Result<(Effect, f64)> {
    let mut runtime = Runtime::new(LinuxHost::new()?)?;
    let mut context = Context(Thread::new(&mut runtime));
    let mut compiler = Compiler::new(Options { passes, ..runtime.options() });
    let mut install = |name| -> Result<_> {
        let Some(definition) = module.definition(name) else { return Ok(None) };
        let code = compiler.compile(&mut definition.function.clone(), &module.schema, &mut ())?;
        Ok(Some(runtime.install(code, runtime.ticket())?))
    };
    let (prepare, timed) = (install("prepare")?, install("f")?.context("there is no function f")?);

    let (mut first, mut best) = (None, f64::INFINITY);
    for _ in 0..RUNS {
        let mut random = fastrand::Rng::with_seed(1);
        let mut memory: Vec<_> = (0..INPUT_WORDS).map(|_| random.f64().to_bits()).collect();
        memory.resize(INPUT_WORDS + SCRATCH_WORDS, 0);
        let input = memory.as_mut_ptr().expose_provenance() as u64;
        let arguments = [input, input + 8 * INPUT_WORDS as u64, size];
        // SAFETY: the files are trusted to call nothing, and to touch only the memory that they are given.
        let mut run = |code| unsafe { enter(&mut context, code, &arguments) };
        prepare.map(&mut run).transpose()?;
        let start = ThreadTime::now();
        let [result, _] = run(timed)?;
        best = best.min(start.elapsed().as_secs_f64() * 1e3);

        // Pointers into the memory differ from run to run.
        let addresses = input..input + 8 * memory.len() as u64;
        memory.iter_mut().filter(|word| addresses.contains(word)).for_each(|word| *word -= input);
        let effect = Effect { result, memory };
        ensure!(first.as_ref().is_none_or(|first| *first == effect), "two runs disagree");
        first = Some(effect);
    }
    Ok((first.context("nothing ran")?, best))
}

/// The milliseconds without and with the optimizer.
fn compare(path: &Path) -> Result<[f64; 2]> {
    let text = fs::read_to_string(path)?;
    let size = text.lines().find_map(|line| line.strip_prefix("; size: "));
    let size = size.context("there is no line `; size: N`")?.trim().parse()?;
    let module = Module::parse(&text)?;
    let (expected, plain) = measure(&module, size, Passes::empty())?;
    let (effect, optimized) = measure(&module, size, Passes::all())?;
    ensure!(effect == expected, "the optimizer has changed what it does");
    Ok([plain, optimized])
}

fn main() -> Result<()> {
    let mut paths: Vec<_> = env::args_os().skip(1).map(PathBuf::from).collect();
    if paths.is_empty() {
        let entries = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("loops"))?;
        paths = entries.map(|entry| Ok(entry?.path())).collect::<Result<_>>()?;
        paths.sort();
    }
    println!("{:<16}{:>16}{:>14}{:>7}", "loop", "unoptimized ms", "optimized ms", "ratio");
    for path in paths {
        let [plain, optimized] = compare(&path).with_context(|| path.display().to_string())?;
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        println!("{name:<16}{plain:>16.3}{optimized:>14.3}{:>7.2}", optimized / plain);
    }
    Ok(())
}
