//! Builds the example kernel, and boots it in QEMU.

use std::path::{self, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use wait_timeout::ChildExt;
use xshell::{Shell, cmd};

use crate::bare::{Target, X86_64};

const QEMU: &str = "qemu-system-x86_64";
const MACHINE: &str = "-accel tcg -cpu max -m 1024 -nodefaults -nic none -display none -no-reboot -serial stdio \
                       -device isa-debug-exit,iobase=0xf4,iosize=4";
/// QEMU's exit code when the kernel reports success.
const SUCCESS: i32 = 33;
const SECONDS: u64 = 120;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The Lox program [default: the demo, and then a filter in the timer interrupt]
    file: Option<PathBuf>,
    /// Run the tests inside the guest instead
    #[arg(long, conflicts_with = "file")]
    test: bool,
    /// Build for the Linux target, even if x86_64-unknown-none is available
    #[arg(long)]
    linux_target: bool,
    /// How long the guest may run
    #[arg(long, default_value_t = SECONDS)]
    seconds: u64,
}

pub(crate) fn has_qemu(shell: &Shell) -> bool {
    cmd!(shell, "{QEMU} --version").quiet().read().is_ok()
}

pub(crate) fn test(shell: &Shell) -> Result<()> {
    run(shell, &Arguments { file: None, test: true, linux_target: false, seconds: SECONDS })
}

pub(crate) fn run(shell: &Shell, arguments: &Arguments) -> Result<()> {
    let demo = || Ok(shell.current_dir().join("examples/lox/demo.lox"));
    let file = arguments.file.as_ref().map_or_else(demo, path::absolute)?;
    let is_empty = shell.read_binary_file(&file)?.is_empty();
    let bare = Target::find(shell, X86_64).ok().filter(|_| !arguments.linux_target);
    let kernel = bare.map_or_else(|| Target::host(shell), Ok)?.build(
        shell,
        "ripcord-kernel",
        "freestanding",
    )?;

    let mut qemu = Command::new(QEMU);
    qemu.args(MACHINE.split_whitespace()).arg("-kernel").arg(kernel).stdin(Stdio::null());
    if arguments.test {
        qemu.args(["-append", "test"]);
    } else if !is_empty {
        qemu.arg("-initrd").arg(file);
        qemu.args(arguments.file.is_none().then_some(["-append", "demo"]).into_iter().flatten());
    }
    let mut guest = qemu
        .spawn()
        .with_context(|| format!("cannot run {QEMU}, which Debian has in qemu-system-x86"))?;
    match guest.wait_timeout(Duration::from_secs(arguments.seconds))? {
        Some(status) if status.code() == Some(SUCCESS) => Ok(()),
        Some(status) => bail!("the guest has failed: QEMU's {status}"),
        None => {
            guest.kill().and_then(|()| guest.wait())?;
            bail!("the guest is still running after {} seconds", arguments.seconds)
        }
    }
}
