//! Installs the C library, its header and its pkg-config file.

use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::bare::{Target, X86_64};
use crate::c_check;

const PACKAGE: &str = "ripcord-host-c";
const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
pub(crate) struct Arguments {
    /// Where to put include/ and lib/
    #[arg(long, required = true)]
    prefix: Option<PathBuf>,
    /// Install the library that needs no operating system, as the package ripcord-freestanding
    #[arg(long)]
    freestanding: bool,
    /// Build with assertions and less optimization
    #[arg(long, conflicts_with = "freestanding")]
    debug: bool,
    #[command(subcommand)]
    task: Option<Task>,
}

#[derive(clap::Subcommand)]
enum Task {
    /// Installs the package under a temporary prefix, and builds and runs the example and the tests against it
    Check,
    /// Counts the instructions of a compile through C and through Rust
    Bench,
}

pub(crate) fn run(shell: &Shell, arguments: &Arguments) -> Result<()> {
    let prefix = match arguments.task {
        Some(Task::Check) => return c_check::check(shell),
        Some(Task::Bench) => return c_check::bench(shell),
        None => path::absolute(arguments.prefix.as_ref().context("--prefix is missing")?)?,
    };
    match (arguments.freestanding, arguments.debug) {
        (true, _) => install_freestanding(shell, &prefix)?,
        (false, true) => install(shell, &prefix, Profile::Debug)?,
        (false, false) => install(shell, &prefix, Profile::Release)?,
    }
    println!(
        "Installed. For pkg-config: export PKG_CONFIG_PATH={}/lib/pkgconfig",
        prefix.display()
    );
    Ok(())
}

pub(crate) enum Profile {
    Debug,
    Release,
}

pub(crate) fn install(shell: &Shell, prefix: &Path, profile: Profile) -> Result<()> {
    let (flag, built) = match profile {
        Profile::Debug => (None, Path::new("target/debug")),
        Profile::Release => (Some("--release"), Path::new("target/release")),
    };
    // The constants in the header are places in core's tables, so each version has a name of its own.
    let shared = format!("libripcord.so.{VERSION}");
    cmd!(shell, "cargo rustc --quiet --target-dir target --package {PACKAGE} --lib {flag...}")
        .args(["--crate-type=staticlib,cdylib", "--", &format!("-Clink-arg=-Wl,-soname,{shared}")])
        .quiet()
        .run()?;
    let libraries = shell.create_dir(prefix.join("lib"))?;
    cmd!(shell, "install -m 644 {built}/libripcord.a {libraries}").quiet().run()?;
    cmd!(shell, "install {built}/libripcord.so {libraries}/{shared}").quiet().run()?;
    cmd!(shell, "ln -sf {shared} {libraries}/libripcord.so").quiet().run()?;
    describe(
        shell,
        prefix,
        "ripcord",
        "-Wl,-rpath,${libdir} -lripcord\nLibs.private: -lpthread -ldl -lm",
    )
}

pub(crate) fn install_freestanding(shell: &Shell, prefix: &Path) -> Result<()> {
    let cargo = Target::find(shell, X86_64)?.cargo(shell, "rustc", PACKAGE, "");
    cargo.args(["--lib", "--no-default-features", "--crate-type=staticlib"]).run()?;
    let library = shell.create_dir(prefix.join("lib"))?.join("libripcord-freestanding.a");
    shell.copy_file(format!("target/bare/{X86_64}/bare/libripcord.a"), library)?;
    describe(shell, prefix, "ripcord-freestanding", "-lripcord-freestanding")
}

/// Writes the header and a package's pkg-config file.
fn describe(shell: &Shell, prefix: &Path, name: &str, libraries: &str) -> Result<()> {
    let header = cmd!(shell, "cargo run --quiet --package ripcord-c-header").read()?;
    shell.write_file(prefix.join("include/ripcord.h"), header + "\n")?;
    let description = format!(
        "prefix={}\nincludedir=${{prefix}}/include\nlibdir=${{prefix}}/lib\n\n\
         Name: {name}\nDescription: A speculative JIT compiler for language runtimes and kernels\nVersion: {VERSION}\n\
         Cflags: -I${{includedir}}\nLibs: -L${{libdir}} {libraries}\n",
        prefix.display().to_string().replace(' ', "\\ ")
    );
    Ok(shell.write_file(prefix.join(format!("lib/pkgconfig/{name}.pc")), description)?)
}
