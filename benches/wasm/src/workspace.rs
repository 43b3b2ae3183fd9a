//! Where the benchmark keeps its files, and how it gets the programs that it runs.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;
use xshell::{Shell, cmd};

/// This package's folder.
pub(crate) const PACKAGE: &str = env!("CARGO_MANIFEST_DIR");

pub(crate) struct Workspace {
    /// In the user's folder, so that the user's relative paths hold.
    pub(crate) shell: Shell,
    /// Holds what is fetched, built and reported.
    pub(crate) folder: PathBuf,
    binaries: PathBuf,
    prebuilt: bool,
}

/// What `cargo metadata` says.
#[derive(Deserialize)]
pub(crate) struct Metadata {
    target_directory: PathBuf,
    pub(crate) packages: Vec<Package>,
}

#[derive(Deserialize)]
pub(crate) struct Package {
    pub(crate) name: String,
    pub(crate) manifest_path: PathBuf,
}

impl Metadata {
    pub(crate) fn read(shell: &Shell, manifest: &Path, options: &[&str]) -> Result<Self> {
        let command = cmd!(
            shell,
            "cargo metadata --format-version=1 --manifest-path {manifest} {options...}"
        );
        Ok(serde_json::from_str(&command.read()?)?)
    }
}

fn manifest() -> PathBuf {
    Path::new(PACKAGE).join("Cargo.toml")
}

impl Workspace {
    pub(crate) fn open(prebuilt: bool) -> Result<Self> {
        let shell = Shell::new()?;
        let target = Metadata::read(&shell, &manifest(), &["--no-deps"])?.target_directory;
        let folder = shell.create_dir(target.join("wasm-bench"))?;
        Ok(Self { shell, folder, binaries: target.join("release"), prebuilt })
    }

    /// Builds one of the workspace's programs. Each is built alone, so that the features of one's
    /// dependencies do not change another's.
    pub(crate) fn build(&self, package: &str, binary: &str, features: &str) -> Result<()> {
        if !self.prebuilt {
            let manifest = manifest();
            cmd!(self.shell, "cargo build --release --manifest-path {manifest}")
                .args(["--package", package, "--bin", binary, "--features", features])
                .quiet()
                .run()?;
        }
        Ok(())
    }

    pub(crate) fn binary(&self, name: &str) -> PathBuf {
        self.binaries.join(name)
    }

    /// A tool's version, or an error that names the Debian packages to install.
    pub(crate) fn require(&self, tool: &str, packages: &str) -> Result<String> {
        let version = cmd!(self.shell, "{tool} --version").read();
        version.with_context(|| format!("{tool} is needed. On Debian: apt install {packages}"))
    }
}
