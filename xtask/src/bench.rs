//! Measures Ripcord beside its peers. Each suite prints its own tables.

use std::ffi::OsString;

use anyhow::Result;
use xshell::{Shell, cmd};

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
    /// Real WebAssembly, beside Cranelift, Winch, Liftoff and TurboFan
    #[command(disable_help_flag = true)]
    Wasm {
        /// See `cargo xtask bench wasm --help`
        #[arg(allow_hyphen_values = true)]
        options: Vec<OsString>,
    },
}

pub(crate) fn run(shell: &Shell, arguments: &Arguments) -> Result<()> {
    let all = [Suite::Compile, Suite::Wasm { options: Vec::new() }];
    for suite in arguments.suite.as_ref().map_or(&all[..], std::slice::from_ref) {
        match suite {
            Suite::Compile => {
                cmd!(shell, "cargo run --release --package ripcord-benches --features peers")
                    .args(["--bin", "compile-ratios"])
                    .run()?;
            }
            Suite::Wasm { options } => {
                // The options may name files, relative to where the user is.
                let _there = shell.push_dir(std::env::current_dir()?);
                cmd!(shell, "cargo run --release --package wasm-bench -- {options...}").run()?;
            }
        }
    }
    Ok(())
}
