//! The project's own Python: a virtual environment under `target/`, with the tools and the package.
//!
//! Installing the package changes nothing until `RIPCORD=1` is set, so the same interpreter also
//! serves as stock.

use std::path::PathBuf;

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

/// Everything that the Python tasks make lies here.
pub(super) const FOLDER: &str = "target/python";

/// An interpreter that has the package, built from this checkout. `RIPCORD_PYTHON` names one that
/// has it already.
pub(crate) fn prepare(shell: &Shell) -> Result<PathBuf> {
    if let Some(python) = shell.var_os("RIPCORD_PYTHON") {
        return Ok(python.into());
    }
    let python = with_tools(shell)?;
    let wheels = format!("{FOLDER}/wheels");
    shell.remove_path(&wheels)?;
    let build = cmd!(shell, "{python} -m maturin build --release --interpreter {python}");
    build.args(["--manifest-path", "host-python/Cargo.toml", "--out", &wheels]).run()?;
    let wheel = shell.read_dir(&wheels)?;
    cmd!(shell, "{python} -m pip install --quiet --force-reinstall {wheel...}").run()?;
    Ok(python)
}

/// The environment's interpreter, with the tools but perhaps without the package.
fn with_tools(shell: &Shell) -> Result<PathBuf> {
    let environment = shell.create_dir(FOLDER)?.canonicalize()?.join("env");
    let python = environment.join("bin/python");
    if !python.exists() {
        let base = base_interpreter(shell)?;
        cmd!(shell, "{base} -m venv --clear {environment}").run()?;
    }
    cmd!(shell, "{python} -m pip install --quiet -r host-python/tests/requirements.txt").run()?;
    Ok(python)
}

/// A CPython 3.15 that was built with its own JIT: the user's, or else conda-forge's.
fn base_interpreter(shell: &Shell) -> Result<PathBuf> {
    let probe = "import sys; assert sys._jit.is_available(); print(sys.executable)";
    if let Ok(python) = cmd!(shell, "python3.15 -c {probe}").ignore_stderr().read() {
        return Ok(python.into());
    }
    cmd!(shell, "micromamba --version").read().context(
        "there is no python3.15 that was built with its JIT, and no micromamba to get one with: \
         install either (https://mamba.readthedocs.io)",
    )?;
    let prefix = shell.current_dir().canonicalize()?.join(FOLDER).join("cpython");
    cmd!(shell, "micromamba create --yes --quiet --prefix {prefix} -c conda-forge python=3.15")
        .run()?;
    Ok(prefix.join("bin/python"))
}
