//! Measures Ripcord beside Cranelift, Winch, Liftoff and TurboFan, on the same WebAssembly modules.
//!
//! This program gathers the inputs, has a worker process take each sample, and reports.

mod engine;
mod inputs;
mod measure;
mod plot;
mod programs;
mod report;
mod svg;
mod table;
mod workspace;

use std::num::NonZeroU32;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::{Parser, ValueEnum};

use crate::engine::Engine;
use crate::inputs::{Builtin, Input, Invocation};
use crate::measure::Results;
use crate::workspace::Workspace;

/// Measures Ripcord beside its peers on WebAssembly.
///
/// A full run needs node, npm, and clang with wasi-libc.
#[derive(Parser)]
#[command(bin_name = "cargo xtask bench wasm")]
struct Arguments {
    /// The engines to measure [default: all]
    #[arg(long, value_delimiter = ',')]
    engines: Option<Vec<Engine>>,
    /// What to measure [default: all]
    #[arg(long, value_delimiter = ',')]
    measures: Option<Vec<Measure>>,
    /// The built-in inputs to use; none if no name follows [default: all]
    #[arg(long, value_delimiter = ',', num_args = 0..)]
    inputs: Option<Vec<Builtin>>,
    /// Another module to compile
    #[arg(long, value_name = "FILE")]
    module: Vec<PathBuf>,
    /// Another module to compile and run. It exports `run(i32) -> i32` and calls no import
    #[arg(long, value_name = "FILE:ARG")]
    program: Vec<Invocation>,
    /// How many samples to take the best of
    #[arg(long, default_value = "5")]
    rounds: NonZeroU32,
    /// Use the workers that are in target/release, without building them
    #[arg(long)]
    no_build: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Measure {
    /// Compile time, with machine-code size and peak memory
    Compile,
    /// Run time of the programs
    Run,
    /// Compile time of small functions, with Ripcord and Cranelift as libraries
    Latency,
}

/// The values that were chosen, or all of them: each once, in the order of their declaration.
fn selection<T: ValueEnum + Copy + PartialEq>(chosen: Option<&[T]>) -> Vec<T> {
    let all = T::value_variants().iter().copied();
    all.filter(|value| chosen.is_none_or(|chosen| chosen.contains(value))).collect()
}

fn gather(
    workspace: &Workspace,
    arguments: &Arguments,
    measures: &[Measure],
) -> Result<Vec<Input>> {
    // The user's files come first, so that a mistake in one is reported before any long build.
    let modules = arguments.module.iter().map(|file| Input::from_file(file, None));
    let programs = arguments
        .program
        .iter()
        .map(|invocation| Input::from_file(&invocation.file, Some(invocation.argument)));
    let builtins = selection(arguments.inputs.as_deref()).into_iter().filter(|builtin| {
        measures.contains(&Measure::Compile) || measures.contains(&Measure::Run) && builtin.runs()
    });
    modules.chain(programs).chain(builtins.map(|builtin| builtin.prepare(workspace))).collect()
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let engines = selection(arguments.engines.as_deref());
    let mut measures = selection(arguments.measures.as_deref());
    if !(engines.contains(&Engine::Ripcord) && engines.contains(&Engine::Cranelift)) {
        measures.retain(|&measure| measure != Measure::Latency);
    }
    let workspace = &Workspace::open(arguments.no_build)?;
    let inputs = gather(workspace, &arguments, &measures)?;
    engines.iter().try_for_each(|engine| engine.prepare(workspace))?;

    let mut results = Results::default();
    if measures.contains(&Measure::Latency) {
        results.measure_latency(workspace)?;
    }
    for round in 1..=arguments.rounds.get() {
        eprintln!("Round {round} of {}", arguments.rounds);
        for input in &inputs {
            if measures.contains(&Measure::Compile) {
                results.measure_compiling(workspace, input, &engines);
            }
            if measures.contains(&Measure::Run) {
                results.measure_running(workspace, input, &engines);
            }
        }
    }
    ensure!(!results.is_empty(), "these engines, measures and inputs leave nothing to measure");
    report::publish(workspace, &results, arguments.rounds)?;
    ensure!(results.failures.is_empty(), "some measurements failed: see the list above");
    Ok(())
}
