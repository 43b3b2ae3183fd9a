//! Runs the checking host's fuzzer, optimized.

use std::ffi::OsString;

use anyhow::Result;
use xshell::{Shell, cmd};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Passed on to the fuzzer
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

pub(crate) fn run(shell: &Shell, Arguments { arguments }: &Arguments) -> Result<()> {
    let fuzz = cmd!(shell, "cargo run --release --package ripcord-host-test --bin fuzz --");
    Ok(fuzz.args(arguments).run()?)
}
