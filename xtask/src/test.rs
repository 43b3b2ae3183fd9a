//! Runs the workspace's tests and doc tests, and then the kernel's.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::kernel;

pub(crate) fn run(shell: &Shell) -> Result<()> {
    cmd!(shell, "cargo test --workspace --no-fail-fast").run()?;
    if kernel::has_qemu(shell) {
        return kernel::test(shell);
    }
    println!(
        "The kernel was not booted, and its tests did not run: qemu-system-x86_64 is not installed."
    );
    Ok(())
}
