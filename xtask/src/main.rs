//! Ripcord's development tasks, one to a file. Each runs from the workspace's root.

mod bare;
mod bench;
mod c;
mod c_check;
mod cross;
mod demo;
mod fuzz;
mod kernel;
mod lint;
mod manual;
mod package;
mod python;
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
    /// Runs the tests and the doc tests, with the kernel's and Python's if they have what they need
    Test,
    /// Checks formatting, lints, documentation and the builds without default features
    Lint(lint::Arguments),
    /// Builds core for bare-metal targets, and reports its size
    Cross(cross::Arguments),
    /// Boots the example kernel in QEMU, with a Lox program
    Kernel(kernel::Arguments),
    /// Installs the C library, its header and its pkg-config file
    C(c::Arguments),
    /// Builds and runs the packages and the latest commit outside the checkout, as a user would
    Package,
    /// Builds and installs the JIT for CPython, and runs a program beside stock
    Python(python::Arguments),
    /// Measures Ripcord beside its peers
    Bench(bench::Arguments),
    /// Runs a fuzzer, as in `cargo xtask fuzz ir --seed 0 --cases 100000`
    #[command(subcommand)]
    Fuzz(fuzz::Fuzzer),
}

fn main() -> Result<()> {
    let task = Task::parse();
    let shell = &Shell::new()?;
    shell.change_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."));
    match task {
        Task::Demo => demo::run(shell),
        Task::Test => test::run(shell),
        Task::Lint(arguments) => lint::run(shell, &arguments),
        Task::Cross(arguments) => cross::run(shell, &arguments),
        Task::Kernel(arguments) => kernel::run(shell, &arguments),
        Task::C(arguments) => c::run(shell, &arguments),
        Task::Package => package::run(shell),
        Task::Python(arguments) => python::run(shell, &arguments),
        Task::Bench(arguments) => bench::run(shell, &arguments),
        Task::Fuzz(arguments) => fuzz::run(shell, &arguments),
    }
}
