//! Shows one Python program on stock and with Ripcord.

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use super::prepare;
use crate::demo::timed;

pub(super) const PROGRAM: &str = "host-python/demo.py";

pub(super) fn run(shell: &Shell) -> Result<()> {
    let python = prepare(shell)?;
    println!("\n{}", shell.read_file(PROGRAM)?);

    let (expected, stock) = timed(&cmd!(shell, "{python} {PROGRAM}").env("RIPCORD", "0"))?;
    let (output, compiled) = timed(&cmd!(shell, "{python} -m ripcord {PROGRAM}"))?;
    ensure!(output == expected, "stock printed\n{expected}\nbut Ripcord\n{output}");
    println!("On stock and with Ripcord, it prints:\n{output}\n");
    println!("stock   {:7.1} ms", stock * 1e3);
    println!("Ripcord {:7.1} ms, {:.1} times as fast", compiled * 1e3, stock / compiled);

    let explain = cmd!(shell, "{python} -m ripcord {PROGRAM}").env("RIPCORD_EXPLAIN", "1");
    let events = explain.ignore_stdout().read_stderr()?;
    ensure!(events.contains("compiled"), "nothing in {PROGRAM} was compiled:\n{events}");
    println!("\nWhat Ripcord did:\n{events}");
    println!("\nTo run a program of your own: {} -m ripcord FILE", python.display());
    Ok(())
}
