//! Packages the two libraries, and uses them and the repository as a crate outside the checkout would.

use std::path::Path;

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const LIBRARIES: [&str; 2] = ["ripcord-core", "ripcord-host-linux"];

pub(crate) fn run(shell: &Shell) -> Result<()> {
    let (root, outside) = (shell.current_dir().canonicalize()?, shell.create_temp_dir()?);
    let packages = LIBRARIES.map(|name| format!("--package={name}"));
    cmd!(shell, "cargo package --no-verify --target-dir target {packages...}").run()?;
    let expected = cmd!(shell, "cargo run --quiet --package ripcord-tutorial").read()?;

    let _outside = shell.push_dir(outside.path());
    for name in LIBRARIES {
        cmd!(shell, "tar -xf {root}/target/package/{name}-{VERSION}.crate").run()?;
    }
    let each = |source: &dyn Fn(&str) -> String| {
        LIBRARIES.map(|name| format!("{name} = {}\n", source(name))).concat()
    };
    let (versions, url) = (each(&|_| format!("{VERSION:?}")), format!("file://{}", root.display()));
    let unpacked = each(&|name| format!("{{ path = '../{name}-{VERSION}' }}"));
    let from_git = each(&|_| format!("{{ git = {url:?} }}"));
    for dependencies in [format!("{versions}[patch.crates-io]\n{unpacked}"), from_git] {
        ensure!(
            run_tutorial(shell, &root, &dependencies)? == expected,
            "the tutorial prints something else"
        );
    }

    cmd!(shell, "cargo install --root . --git {url} ripcord-lox").run()?;
    let lox = outside.path().join("bin/lox");
    let demo =
        cmd!(shell, "{lox} --stats {root}/examples/lox/demo.lox").ignore_stdout().read_stderr()?;
    ensure!(!demo.contains("functions_compiled: 0\n"), "the installed lox compiles nothing");
    println!("The tutorial runs from the packages and from git, and lox installs from git.");
    Ok(())
}

fn run_tutorial(shell: &Shell, root: &Path, dependencies: &str) -> Result<String> {
    let manifest =
        format!("[package]\nname = 'user'\nedition = '2024'\n[dependencies]\n{dependencies}");
    shell.write_file("user/Cargo.toml", manifest)?;
    shell.write_file(
        "user/src/main.rs",
        shell.read_file(root.join("examples/tutorial/src/main.rs"))?,
    )?;
    Ok(cmd!(shell, "cargo run --manifest-path user/Cargo.toml").read()?)
}
