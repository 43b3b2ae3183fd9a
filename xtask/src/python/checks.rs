//! Python's share of `cargo xtask test` and `cargo xtask lint`. Both need only Rust, so they leave
//! it out until `cargo xtask python` has got an interpreter.

use anyhow::Result;
use xshell::{Shell, cmd};

use super::environment;

const HINT: &str = "there is no interpreter for them yet. `cargo xtask python` gets one.";

pub(crate) fn test(shell: &Shell) -> Result<()> {
    if !environment::exists(shell) {
        println!("Python's tests did not run: {HINT}");
        return Ok(());
    }
    let python = environment::prepare(shell)?;
    Ok(cmd!(shell, "{python} -m pytest -q -p no:cacheprovider host-python/tests").run()?)
}

pub(crate) fn lint(shell: &Shell) -> Result<()> {
    if !environment::exists(shell) {
        println!("Python's lints did not run: {HINT}");
        return Ok(());
    }
    let python = environment::with_tools(shell)?;
    cmd!(shell, "{python} -m ruff check --no-cache").run()?;
    cmd!(shell, "{python} -m ruff format --no-cache --check").run()?;
    // Named one by one, because in a folder mypy would read the stub in place of the source.
    let sources = ["__init__.py", "__main__.py", "_native.pyi"]
        .map(|file| format!("host-python/python/ripcord/{file}"));
    cmd!(shell, "{python} -m mypy --strict --cache-dir target/python/mypy {sources...}").run()?;
    // The build script makes the C compiler's warnings errors too.
    let clippy = cmd!(shell, "cargo clippy --package ripcord-host-python --features python");
    Ok(clippy.args(["--all-targets", "--", "-D", "warnings"]).env("PYO3_PYTHON", python).run()?)
}
