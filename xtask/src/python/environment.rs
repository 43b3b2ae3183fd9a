//! The project's own Python: a virtual environment under `target/`, with the tools and the package.
//!
//! Installing the package changes nothing until `RIPCORD=1` is set, so the same interpreter also
//! serves as stock.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

/// Everything that the Python tasks make lies here.
const FOLDER: &str = "target/python";

/// An interpreter that has the package, built from this checkout. `RIPCORD_PYTHON` names one that
/// has it already.
pub(crate) fn prepare(shell: &Shell) -> Result<PathBuf> {
    if let Some(python) = shell.var_os("RIPCORD_PYTHON") {
        return Ok(python.into());
    }
    let python = with_tools(shell)?;
    let wheel = build_wheel(shell, &python)?;
    cmd!(shell, "{python} -m pip install --quiet --force-reinstall {wheel}").run()?;
    Ok(python)
}

/// Whether [`prepare`] has an interpreter to start from, and need not get one.
pub(super) fn exists(shell: &Shell) -> bool {
    shell.var_os("RIPCORD_PYTHON").is_some()
        || shell.path_exists(format!("{FOLDER}/env/bin/python"))
}

/// An interpreter that has the tools, but perhaps not the package.
pub(super) fn with_tools(shell: &Shell) -> Result<PathBuf> {
    if let Some(python) = shell.var_os("RIPCORD_PYTHON") {
        return Ok(python.into());
    }
    let environment = folder(shell, "env")?;
    let python = environment.join("bin/python");
    if !python.exists() {
        let base = base_interpreter(shell)?;
        cmd!(shell, "{base} -m venv --clear {environment}").run()?;
    }
    cmd!(shell, "{python} -m pip install --quiet -r host-python/tests/requirements.txt").run()?;
    Ok(python)
}

pub(super) fn build_wheel(shell: &Shell, python: &Path) -> Result<PathBuf> {
    let wheels = folder(shell, "wheels")?;
    shell.remove_path(&wheels)?;
    let build = cmd!(shell, "{python} -m maturin build --release --interpreter {python}");
    build.args(["--manifest-path", "host-python/Cargo.toml", "--out"]).arg(&wheels).run()?;
    shell.read_dir(&wheels)?.pop().context("maturin made no wheel")
}

/// The absolute path of one of the Python tasks' folders, which is made if need be.
pub(super) fn folder(shell: &Shell, name: &str) -> Result<PathBuf> {
    Ok(shell.create_dir(format!("{FOLDER}/{name}"))?.canonicalize()?)
}

/// A virtual environment for another project's tests. It has none of our tools, and its own copy of
/// the package, so that a build does not disturb a long run.
pub(super) struct Sandbox {
    pub(super) python: PathBuf,
    pub(super) site_packages: PathBuf,
}

impl Sandbox {
    pub(super) fn new(shell: &Shell, environment: &Path) -> Result<Self> {
        let original = prepare(shell)?;
        let python = environment.join("bin/python");
        if !python.exists() {
            cmd!(shell, "{original} -m venv --clear {environment}").run()?;
        }
        let site_packages = environment.join("lib/python3.15/site-packages");
        let locate = "import ripcord; print(ripcord.__path__[0])";
        let package = cmd!(shell, "{original} -c {locate}").read()?;
        shell.remove_path(site_packages.join("ripcord"))?;
        cmd!(shell, "cp -RLp {package} host-python/python/ripcord.pth {site_packages}")
            .quiet()
            .run()?;
        Ok(Self { python, site_packages })
    }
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
    let prefix = folder(shell, "")?.join("cpython");
    cmd!(shell, "micromamba create --yes --quiet --prefix {prefix} -c conda-forge python=3.15")
        .run()?;
    Ok(prefix.join("bin/python"))
}
