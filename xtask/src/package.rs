//! Uses Ripcord from outside the checkout: first its packages, and then its latest commit through git.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::manual;

const VERSION: &str = env!("CARGO_PKG_VERSION");
const TUTORIAL: &str = "examples/tutorial";
const GETTING_STARTED: &str = "docs/getting-started.md";

/// A package that can be published.
struct Package {
    name: String,
    /// Its folder within the checkout.
    folder: PathBuf,
}

pub(crate) fn run(shell: &Shell) -> Result<()> {
    let (root, outside) = (shell.current_dir().canonicalize()?, shell.create_temp_dir()?);
    let packages = publishable(shell, &root)?;
    let names = packages.iter().map(|package| format!("--package={}", package.name));
    cmd!(shell, "cargo package --no-verify --allow-dirty --target-dir target {names...}").run()?;

    let _outside = shell.push_dir(outside.path());
    // Nothing is timed here, so the quickest build will do.
    let _target = shell.push_env("CARGO_TARGET_DIR", outside.path().join("target"));
    let _level = shell.push_env("CARGO_PROFILE_DEV_OPT_LEVEL", "0");
    let _debug = shell.push_env("CARGO_PROFILE_DEV_DEBUG", "false");
    let _incremental = shell.push_env("CARGO_INCREMENTAL", "0");
    use_packages(shell, &root, &packages)?;
    install_from_git(shell, &root)?;
    println!("The manual's programs and lox run from the packages, and ripcord installs from git.");
    Ok(())
}

fn publishable(shell: &Shell, root: &Path) -> Result<Vec<Package>> {
    let metadata = cmd!(shell, "cargo metadata --no-deps --format-version 1").read()?;
    let metadata: serde_json::Value = serde_json::from_str(&metadata)?;
    let package = |package: &serde_json::Value| {
        let folder = Path::new(package["manifest_path"].as_str()?).parent()?.canonicalize().ok()?;
        let name = package["name"].as_str()?.into();
        Some(Package { name, folder: folder.strip_prefix(root).ok()?.into() })
    };
    let all = metadata["packages"].as_array().context("cargo lists no packages")?;
    let publishable = all.iter().filter(|package| package["publish"].is_null());
    publishable.map(package).collect::<Option<_>>().context("a package is outside the checkout")
}

/// Unpacks each package where a reader of the manual has its source, and follows the manual from there.
fn use_packages(shell: &Shell, root: &Path, packages: &[Package]) -> Result<()> {
    let (mut members, mut patches) = (vec![PathBuf::from("my-jit")], String::new());
    for Package { name, folder } in packages {
        let folder = Path::new("ripcord").join(folder);
        let archive = root.join(format!("target/package/{name}-{VERSION}.crate"));
        shell.create_dir(&folder)?;
        cmd!(shell, "tar -xf {archive} --strip-components 1 -C {folder}").run()?;
        patches += &format!("{name}.path = {folder:?}\n");
        members.push(folder);
    }
    let workspace = format!("[workspace]\nresolver = '3'\nmembers = {members:?}\n");
    shell.write_file("Cargo.toml", format!("{workspace}[patch.crates-io]\n{patches}"))?;

    let page = shell.read_file(root.join(GETTING_STARTED))?;
    let block = |label| manual::blocks(&page, label).next().context("the page lacks a sample");
    let manifest = format!("[package]\nname = 'my-jit'\nedition = '2024'\n{}", block("toml")?);
    shell.write_file("my-jit/Cargo.toml", manifest)?;
    shell.write_file("my-jit/src/main.rs", block("rust")?)?;
    let programs = shell.create_dir("my-jit/src/bin")?;
    shell.copy_file(root.join(TUTORIAL).join("src/main.rs"), programs.join("tutorial.rs"))?;
    for example in shell.read_dir(root.join(TUTORIAL).join("examples"))? {
        shell.copy_file(example, &programs)?;
    }
    cmd!(shell, "cargo build --workspace").run()?;

    let built = shell.current_dir().join("target/debug");
    let printed = cmd!(shell, "{built}/my-jit").read()?;
    ensure!(printed == block("text")?.trim_end(), "{GETTING_STARTED} should show\n{printed}");
    for program in shell.read_dir(programs)? {
        let name = program.file_stem().context("a program has no name")?;
        cmd!(shell, "{built}/{name}").ignore_stdout().run()?;
    }
    let demo = cmd!(shell, "{built}/lox --stats ripcord/examples/lox/demo.lox");
    let stats = demo.ignore_stdout().read_stderr()?;
    let compiled = stats.lines().find_map(|line| line.strip_prefix("functions_compiled: "));
    ensure!(compiled.is_some_and(|count| count != "0"), "lox compiles nothing:\n{stats}");
    Ok(())
}

/// The `ripcord` command is not published, so it stands for all that a user takes from the repository.
fn install_from_git(shell: &Shell, root: &Path) -> Result<()> {
    let (url, here) = (format!("file://{}", root.display()), shell.current_dir());
    cmd!(
        shell,
        "cargo install --debug --locked --root . --git {url} ripcord-host-test --bin ripcord"
    )
    .run()?;
    shell.write_file("next.rir", "function next(x: i64) -> i64 {\ny = add x, 1\nreturn y\n}\n")?;
    let printed = cmd!(shell, "{here}/bin/ripcord run next.rir 41").read()?;
    ensure!(printed == "return 42", "the installed ripcord prints {printed}");
    Ok(())
}
