//! Runs the workspace's tests and doc tests.

use anyhow::Result;
use xshell::{Shell, cmd};

pub(crate) fn run(shell: &Shell) -> Result<()> {
    Ok(cmd!(shell, "cargo test --workspace --no-fail-fast").run()?)
}
