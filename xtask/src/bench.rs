//! Measures Ripcord beside its peers. Each suite prints its own tables.

use std::ffi::OsString;

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::python;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The suite to run [default: all]
    #[command(subcommand)]
    suite: Option<Suite>,
}

#[derive(clap::Subcommand)]
enum Suite {
    /// Compile time against Cranelift's, and by stage
    Compile,
    /// The time of one exit, and the bytes of metadata that one takes
    Exits,
    /// The time to call a tiny function through an entry pointer and through `enter`, beside a plain call
    Calls,
    /// How compile time and memory follow a function's size
    Growth {
        /// Only the shapes whose names contain one of these
        shapes: Vec<OsString>,
    },
    /// The run time of naively written loops, with and without the optimizer
    Loops {
        /// Files of IR text [default: those in benches/loops]
        files: Vec<OsString>,
    },
    /// The time to install, invalidate and free a small function
    Installs,
    /// The counted machine's count operations and time, interpreted and compiled
    Counted,
    /// Real WebAssembly, beside Cranelift, Winch, Liftoff and TurboFan
    #[command(disable_help_flag = true)]
    Wasm {
        /// See `cargo xtask bench wasm --help`
        #[arg(allow_hyphen_values = true)]
        options: Vec<OsString>,
    },
    /// Lox programs beside V8, and what each pass is worth
    #[command(disable_help_flag = true)]
    Lox {
        /// See `cargo xtask bench lox --help`
        #[arg(allow_hyphen_values = true)]
        options: Vec<OsString>,
    },
    /// Python programs beside stock CPython, its own JIT and CinderX
    #[command(disable_help_flag = true)]
    Python {
        /// See `cargo xtask bench python --help`
        #[arg(allow_hyphen_values = true)]
        options: Vec<OsString>,
    },
}

pub(crate) fn run(shell: &Shell, arguments: &Arguments) -> Result<()> {
    let all = [
        Suite::Compile,
        Suite::Exits,
        Suite::Calls,
        Suite::Growth { shapes: Vec::new() },
        Suite::Loops { files: Vec::new() },
        Suite::Installs,
        Suite::Counted,
        Suite::Wasm { options: Vec::new() },
        Suite::Lox { options: Vec::new() },
        Suite::Python { options: Vec::new() },
    ];
    for suite in arguments.suite.as_ref().map_or(&all[..], std::slice::from_ref) {
        match suite {
            Suite::Compile => {
                cmd!(shell, "cargo run --release --package ripcord-benches --features peers")
                    .args(["--bin", "compile-ratios"])
                    .run()?;
            }
            Suite::Exits => run_binary(shell, "exit-costs", &[])?,
            Suite::Calls => run_binary(shell, "call-costs", &[])?,
            Suite::Growth { shapes } => run_binary(shell, "growth-ratios", shapes)?,
            Suite::Loops { files } => run_binary(shell, "loop-times", files)?,
            Suite::Installs => run_binary(shell, "install-costs", &[])?,
            Suite::Counted => run_binary(shell, "counted-ratios", &[])?,
            Suite::Wasm { options } => run_package(shell, "wasm-bench", options)?,
            Suite::Lox { options } => run_package(shell, "lox-bench", options)?,
            Suite::Python { options } => run_python(shell, options)?,
        }
    }
    Ok(())
}

fn run_binary(shell: &Shell, name: &str, arguments: &[OsString]) -> Result<()> {
    Ok(cmd!(shell, "cargo run --release --package ripcord-benches --bin {name} -- {arguments...}")
        .run()?)
}

fn run_package(shell: &Shell, package: &str, options: &[OsString]) -> Result<()> {
    // The options may name files, relative to where the user is.
    let _there = shell.push_dir(std::env::current_dir()?);
    Ok(cmd!(shell, "cargo run --release --package {package} -- {options...}").run()?)
}

fn run_python(shell: &Shell, options: &[OsString]) -> Result<()> {
    // It only starts and waits for processes, so it gains nothing from a release build.
    let mut bench = cmd!(shell, "cargo run --package python-bench -- {options...}");
    // Help should not wait for an interpreter to be fetched and the package to be built.
    if !options.iter().any(|option| option == "--help" || option == "-h") {
        bench = bench.arg("--python").arg(python::prepare(shell)?);
    }
    Ok(bench.run()?)
}
