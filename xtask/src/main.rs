//! Ripcord's development tasks, one to a file. Each runs from the workspace's root.

mod bench;
mod demo;
mod fuzz;
mod lint;
mod test;

use anyhow::Result;
use clap::Parser;
use xshell::Shell;

/// Ripcord's development tasks.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Runs a Lox program interpreted and compiled, and shows a guard failing
    Demo,
    /// Runs the tests and the doc tests
    Test,
    /// Checks formatting, lints, documentation and the builds without default features
    Lint(lint::Arguments),
    /// Measures Ripcord beside its peers
    Bench(bench::Arguments),
    /// Runs the `ir`, `lox` or `wasm` fuzzer, as in `cargo xtask fuzz ir --cases 100000`
    #[command(disable_help_flag = true)]
    Fuzz(fuzz::Arguments),
}

fn main() -> Result<()> {
    let task = Task::parse();
    let shell = &Shell::new()?;
    shell.change_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."));
    match task {
        Task::Demo => demo::run(shell),
        Task::Test => test::run(shell),
        Task::Lint(arguments) => lint::run(shell, &arguments),
        Task::Bench(arguments) => bench::run(shell, &arguments),
        Task::Fuzz(arguments) => fuzz::run(shell, &arguments),
    }
}
