//! The tasks for the JIT for CPython.

mod checks;
mod comparison;
mod demo;
mod environment;
mod install;
mod libraries;
mod record;
mod regression;
mod runner;

use anyhow::Result;
use xshell::Shell;

pub(crate) use checks::{lint, test};
pub(crate) use environment::prepare;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    task: Option<Task>,
}

#[derive(clap::Subcommand)]
enum Task {
    /// Compares CPython's regression suite with Ripcord and on stock
    Regression(regression::Arguments),
    /// Compares the test suites of attrs, click, jinja2 and pyparsing with Ripcord and on stock
    Libraries(libraries::Arguments),
    /// Installs a wheel and the latest commit outside the checkout, and runs a program with each
    Install,
}

pub(crate) fn run(shell: &Shell, arguments: &Arguments) -> Result<()> {
    match &arguments.task {
        None => demo::run(shell),
        Some(Task::Regression(arguments)) => regression::run(shell, arguments),
        Some(Task::Libraries(arguments)) => libraries::run(shell, arguments),
        Some(Task::Install) => install::run(shell),
    }
}
