//! Shows the whole path on one Lox program: interpreted, compiled, and back out through a guard.

use std::time::Instant;

use anyhow::{Result, ensure};
use xshell::{Cmd, Shell, cmd};

const PROGRAM: &str = "examples/lox/demo.lox";

pub(crate) fn run(shell: &Shell) -> Result<()> {
    // The folder is named so that no Cargo setting can move the binary.
    cmd!(shell, "cargo build --release --package ripcord-lox --target-dir target").run()?;
    let lox = shell.current_dir().join("target/release/lox");
    println!("\n{}", shell.read_file(PROGRAM)?);

    let (expected, interpreted) = timed(&cmd!(shell, "{lox} --no-jit {PROGRAM}"))?;
    let (output, compiled) = timed(&cmd!(shell, "{lox} {PROGRAM}"))?;
    ensure!(output == expected, "the interpreter printed\n{expected}\nbut compiled code\n{output}");
    println!("Interpreted and compiled, it prints:\n{output}\n");
    println!("interpreted {:7.1} ms", interpreted * 1e3);
    println!("compiled    {:7.1} ms, {:.1} times as fast", compiled * 1e3, interpreted / compiled);

    let trace = cmd!(shell, "{lox} --trace-deopt {PROGRAM}").ignore_stdout().read_stderr()?;
    ensure!(trace.contains("rebuilt frame"), "no guard failed in {PROGRAM}");
    println!(
        "\nThe guards that failed, and the frames that the interpreter went on with:\n{trace}"
    );
    Ok(())
}

/// What a command prints, and the seconds that it takes from start to end.
pub(crate) fn timed(command: &Cmd<'_>) -> Result<(String, f64)> {
    let start = Instant::now();
    Ok((command.read()?, start.elapsed().as_secs_f64()))
}
