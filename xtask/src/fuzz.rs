//! Runs a fuzzer, optimized: the checking host's for IR, or an example's.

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
    let (program, arguments) = match &arguments[..] {
        [kind, rest @ ..] if kind == "wasm" => (["--package=ripcord-wasm", "--example=fuzz"], rest),
        [kind, rest @ ..] if kind == "lox" => (["--package=lox-fuzz", "--bin=lox-fuzz"], rest),
        all => (["--package=ripcord-host-test", "--bin=fuzz"], all),
    };
    Ok(cmd!(shell, "cargo run --release {program...} -- {arguments...}").run()?)
}
