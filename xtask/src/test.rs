//! Runs the workspace's tests and doc tests, and then Python's and the kernel's.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::{kernel, python};

pub(crate) fn run(shell: &Shell) -> Result<()> {
    cmd!(shell, "cargo test --workspace --no-fail-fast").run()?;
    python::test(shell)?;
    if kernel::has_qemu(shell) {
        return kernel::test(shell);
    }
    println!(
        "The kernel was not booted, and its tests did not run: qemu-system-x86_64 is not installed."
    );
    Ok(())
}
