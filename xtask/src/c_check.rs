//! Uses the installed C package as a program outside the checkout would: to test it, and to measure it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use xshell::{Shell, TempDir, cmd};

use crate::c::{self, Profile};

const STRICT: [&str; 5] = ["-Wall", "-Wextra", "-Wshadow", "-pedantic", "-Werror"];
const VALGRIND: [&str; 4] =
    ["--quiet", "--error-exitcode=1", "--leak-check=full", "--smc-check=all"];
/// The example's arguments, for each run.
const MODES: [&[&str]; 7] = [
    &[],
    &["--threshold", "0"],
    &["--threshold", "4000000000"],
    &["--stress", "7"],
    &["--stress", "2", "--threshold", "0"],
    &["--check"],
    &["--check", "--stress", "31", "--threshold", "0"],
];

/// A folder outside the checkout, with a prefix in it.
struct Outside {
    folder: TempDir,
    shell: Shell,
    root: PathBuf,
}

impl Outside {
    fn new(checkout: &Shell, profile: Profile) -> Result<Self> {
        let (folder, shell) = (checkout.create_temp_dir()?, Shell::new()?);
        c::install(checkout, folder.path(), profile)?;
        shell.change_dir(folder.path());
        shell.set_var("PKG_CONFIG_PATH", folder.path().join("lib/pkgconfig"));
        Ok(Self { folder, shell, root: checkout.current_dir() })
    }

    /// Copies a folder of the checkout, and returns the C files in the copy.
    fn copy(&self, folder: &str) -> Result<Vec<PathBuf>> {
        let (source, copy) =
            (self.root.join(folder), Path::new(folder).file_name().context("no name")?);
        cmd!(self.shell, "cp -R {source} {copy}").quiet().run()?;
        let files = self.shell.read_dir(copy)?;
        Ok(files
            .into_iter()
            .filter(|file| file.extension().is_some_and(|end| end == "c"))
            .collect())
    }

    fn flags(&self, question: &[&str]) -> Result<Vec<String>> {
        let flags = cmd!(self.shell, "pkg-config --cflags {question...}").read()?;
        Ok(flags.split_whitespace().map(String::from).collect())
    }

    /// Returns the program's path.
    fn build(&self, compiler: &str, sources: &[PathBuf], flags: &[String]) -> Result<PathBuf> {
        let (program, strict) = (self.folder.path().join("program"), STRICT);
        cmd!(
            self.shell,
            "{compiler} -std=c99 -O2 {strict...} {sources...} {flags...} -o {program}"
        )
        .quiet()
        .run()?;
        Ok(program)
    }
}

pub(crate) fn check(checkout: &Shell) -> Result<()> {
    let outside = Outside::new(checkout, Profile::Debug)?;
    let (shell, strict, valgrind) = (&outside.shell, STRICT, VALGRIND);
    for (compiler, language) in [
        ("gcc", ["-xc", "-std=c99"]),
        ("clang", ["-xc", "-std=c99"]),
        ("g++", ["-xc++", "-std=c++17"]),
        ("clang++", ["-xc++", "-std=c++17"]),
    ] {
        let flags = outside.flags(&["ripcord"])?;
        let check = cmd!(shell, "{compiler} {language...} {strict...} {flags...} -fsyntax-only -");
        check.stdin("#include <ripcord.h>\n").run()?;
    }

    let (example, shared) = (outside.copy("examples/c")?, outside.flags(&["--libs", "ripcord"])?);
    let mut whole = outside.flags(&["--libs", "--static", "ripcord"])?;
    whole
        .iter_mut()
        .filter(|flag| *flag == "-lripcord")
        .for_each(|flag| *flag = "-l:libripcord.a".into());
    for (compiler, flags) in [("clang", &whole), ("gcc", &shared)] {
        let program = outside.build(compiler, &example, flags)?;
        for mode in MODES {
            cmd!(shell, "{program} {mode...}").ignore_stdout().run()?;
        }
    }
    let output = cmd!(shell, "valgrind {valgrind...} ./program").read()?;
    let is_shown = checkout.read_file("docs/c-tutorial.md")?.contains(&output);
    ensure!(is_shown, "docs/c-tutorial.md should show this output:\n{output}");

    let threaded = [&shared[..], &["-pthread".into()]].concat();
    let tests = outside.copy("host-c/tests")?;
    for test in tests.iter().filter(|test| !test.ends_with("freestanding.c")) {
        println!("{}", test.display());
        let program = outside.build("gcc", std::slice::from_ref(test), &threaded)?;
        // Valgrind runs one thread at a time.
        cmd!(shell, "{program}").quiet().run()?;
        cmd!(shell, "valgrind {valgrind...} {program}").quiet().run()?;
    }
    outside.build("gcc", &outside.copy("host-c/examples")?, &shared)?;

    c::install_freestanding(checkout, outside.folder.path())?;
    let mut flags = outside.flags(&["--libs", "ripcord-freestanding"])?;
    let bare =
        ["-ffreestanding", "-nostdlib", "-static", "-mgeneral-regs-only", "-fno-stack-protector"];
    flags.extend(bare.map(String::from));
    let program = outside.build("gcc", &["tests/freestanding.c".into()], &flags)?;
    cmd!(shell, "{program}").run()?;
    println!("The C package installs, and its example and its tests pass.");
    Ok(())
}

/// Two runs of different lengths are subtracted, which leaves out starting and the first, cold compiles.
const COMPILES: [u64; 2] = [10, 110];

pub(crate) fn bench(checkout: &Shell) -> Result<()> {
    let outside = Outside::new(checkout, Profile::Release)?;
    let in_c = outside.build(
        "gcc",
        &outside.copy("host-c/examples")?,
        &outside.flags(&["--libs", "ripcord"])?,
    )?;
    cmd!(checkout, "cargo build --quiet --release --target-dir target --package ripcord-host-c --example compile_cost").run()?;
    let in_rust = checkout.current_dir().join("target/release/examples/compile_cost");
    println!("{:<12}{:>14}{:>14}{:>8}", "bytecodes", "through Rust", "through C", "ratio");
    for length in ["10", "100", "1000"] {
        let (rust, rust_code) = count_instructions(&outside.shell, &in_rust, length)?;
        let (c, c_code) = count_instructions(&outside.shell, &in_c, length)?;
        ensure!(
            rust_code == c_code,
            "the two programs make different code: {rust_code} and {c_code}"
        );
        println!("{length:<12}{rust:>14}{c:>14}{:>8.3}", c as f64 / rust as f64);
    }
    println!(
        "Instructions to build, compile, install and free one function, counted by callgrind."
    );
    Ok(())
}

/// Those of one compile, and what the program prints.
fn count_instructions(shell: &Shell, program: &Path, length: &str) -> Result<(u64, String)> {
    let [few, many] = COMPILES.map(|compiles| {
        let compiles = compiles.to_string();
        let output = cmd!(shell, "valgrind --quiet --tool=callgrind --callgrind-out-file=counts {program} {length} {compiles}").read()?;
        let counts = shell.read_file("counts")?;
        let total = counts.lines().find_map(|line| line.strip_prefix("totals: ")).context("callgrind gave no total")?;
        anyhow::Ok((total.parse::<u64>()?, output))
    });
    let ((few, _), (many, output)) = (few?, many?);
    Ok(((many - few) / (COMPILES[1] - COMPILES[0]), output))
}
