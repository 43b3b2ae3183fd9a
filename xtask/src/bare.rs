//! Builds for targets without an operating system.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use xshell::{Cmd, Shell, cmd};

pub(crate) const X86_64: &str = "x86_64-unknown-none";
/// Apart from the usual one, as these builds have their own flags.
const FOLDER: &str = "target/bare";
const LIBRARY: &str = "lib/rustlib/src/rust/library";

/// A target, and where its `core` and `alloc` come from.
pub(crate) struct Target {
    pub(crate) name: String,
    /// Their source, unless they are installed.
    source: Option<PathBuf>,
}

impl Target {
    pub(crate) fn find(shell: &Shell, name: &str) -> Result<Self> {
        let root = PathBuf::from(cmd!(shell, "rustc --print sysroot").read()?);
        if root.join("lib/rustlib").join(name).exists() {
            return Ok(Self { name: name.into(), source: None });
        }
        let places =
            [root.join(LIBRARY), shell.current_dir().join("target/rust-src").join(LIBRARY)];
        let mut places = env::var_os("RUST_SRC_PATH").map(PathBuf::from).into_iter().chain(places);
        let source = places.find(|place| place.join("core").exists());
        let version = cmd!(shell, "rustc --version").read()?;
        let version = version.split(' ').nth(1).unwrap_or_default();
        let missing = anyhow!(
            "neither {name} nor the source of Rust's library is installed. Run one of these:\n    \
             rustup target add {name}\n    rustup component add rust-src\n    \
             micromamba create -y -p target/rust-src -c conda-forge rust-src={version}"
        );
        Ok(Self { name: name.into(), source: Some(source.ok_or(missing)?.canonicalize()?) })
    }

    /// The target that the toolchain itself runs on.
    pub(crate) fn host(shell: &Shell) -> Result<Self> {
        Ok(Self { name: cmd!(shell, "rustc --print host-tuple").read()?, source: None })
    }

    /// A Cargo command for one package.
    pub(crate) fn cargo<'a>(
        &self,
        shell: &'a Shell,
        command: &str,
        package: &str,
        features: &str,
    ) -> Cmd<'a> {
        let target = &self.name;
        let cargo = cmd!(
            shell,
            "cargo {command} --quiet --profile bare --target-dir {FOLDER} --target {target}"
        )
        .args(["--package", package, "--features", features])
        .env("RUSTFLAGS", "-C relocation-model=static")
        .quiet();
        let Some(source) = &self.source else { return cargo };
        cargo
            .args(["-Zbuild-std=core,alloc", "-Zbuild-std-features=compiler-builtins-mem"])
            .env("RUSTC_BOOTSTRAP", "1")
            .env("__CARGO_TESTS_ONLY_SRC_ROOT", source)
    }

    /// Returns the binary's path.
    pub(crate) fn build(&self, shell: &Shell, package: &str, features: &str) -> Result<PathBuf> {
        self.cargo(shell, "build", package, features).run()?;
        let binary = package.trim_start_matches("ripcord-");
        Ok(shell.current_dir().join(Path::new(FOLDER).join(&self.name).join("bare").join(binary)))
    }
}
