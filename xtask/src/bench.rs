//! Measures Ripcord beside its peers. Each suite prints its own tables.

use anyhow::Result;
use clap::ValueEnum;
use xshell::{Shell, cmd};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The suite to run [default: all]
    suite: Option<Suite>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Suite {
    /// Compile time against Cranelift's, and by stage
    Compile,
}

pub(crate) fn run(shell: &Shell, arguments: &Arguments) -> Result<()> {
    for suite in arguments.suite.as_ref().map_or(Suite::value_variants(), std::slice::from_ref) {
        let program = match suite {
            Suite::Compile => "compile-ratios",
        };
        cmd!(shell, "cargo run --release --package ripcord-benches --features peers")
            .args(["--bin", program])
            .run()?;
    }
    Ok(())
}
