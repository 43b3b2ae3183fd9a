//! The tasks for the JIT for CPython.

mod environment;

use anyhow::Result;
use xshell::Shell;

pub(crate) use environment::prepare;

pub(crate) fn run(shell: &Shell) -> Result<()> {
    println!("{}", prepare(shell)?.display());
    Ok(())
}
