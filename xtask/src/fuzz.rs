//! Runs a fuzzer: a generator that compares two engines, or a search that coverage guides.

use std::ffi::OsString;

use anyhow::Result;
use clap::{Args, Subcommand};
use xshell::{Shell, cmd};

use crate::bare::Target;
use crate::python;

/// What libFuzzer needs of the code, and the checks of a debug build.
const COVERAGE: &str = "-Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-level=4 \
    -Cllvm-args=-sanitizer-coverage-inline-8bit-counters -Cllvm-args=-sanitizer-coverage-pc-table \
    -Cllvm-args=-sanitizer-coverage-trace-compares --cfg=fuzzing -Cdebug-assertions -Coverflow-checks";
const CHECKING_HOST: [&str; 2] = ["--package=ripcord-host-test", "--bin=fuzz"];

#[derive(Subcommand)]
pub(crate) enum Fuzzer {
    /// Generated IR, native against the oracle
    Ir(Generator),
    /// Generated IR on generational, incremental, compressed and counted heaps
    Heaps(Generator),
    /// Generated programs that count references, compiled against interpreted
    Counted(Generator),
    /// Generated Lox, compiled against interpreted
    Lox(Generator),
    /// Generated WebAssembly, against wasmi
    Wasm(Generator),
    /// Each of those five in turn
    All(Generator),
    /// Generated Python, with Ripcord against stock CPython
    Python(Generator),
    /// The reader of IR text, guided by coverage
    Parser(Search),
    /// The compiler on mutated IR, guided by coverage
    Compiler(Search),
    /// The decoder of metadata, guided by coverage
    Decoder(Search),
}

#[derive(Args)]
#[command(disable_help_flag = true)]
pub(crate) struct Generator {
    /// `--seed S`, `--cases N`, and what its `--help` lists
    #[arg(allow_hyphen_values = true)]
    options: Vec<OsString>,
}

#[derive(Args)]
pub(crate) struct Search {
    /// How long to search
    #[arg(long, default_value_t = 600)]
    seconds: u32,
    /// The seed of its choices
    #[arg(long, default_value_t = 1)]
    seed: u32,
    /// Do not search: make this failing input as small as possible
    #[arg(long, value_name = "FILE")]
    shrink: Option<OsString>,
}

pub(crate) fn run(shell: &Shell, fuzzer: &Fuzzer) -> Result<()> {
    match fuzzer {
        Fuzzer::Ir(generator) => generator.run(shell, "ir"),
        Fuzzer::Heaps(generator) => generator.run(shell, "heaps"),
        Fuzzer::Counted(fuzzer) => fuzzer.run(shell, "counted"),
        Fuzzer::Lox(fuzzer) => fuzzer.run(shell, "lox"),
        Fuzzer::Wasm(fuzzer) => fuzzer.run(shell, "wasm"),
        Fuzzer::All(fuzzer) => ["ir", "heaps", "counted", "lox", "wasm"]
            .iter()
            .try_for_each(|name| fuzzer.run(shell, name)),
        Fuzzer::Python(generator) => generator.run_python(shell),
        Fuzzer::Parser(fuzzer) => fuzzer.run(shell, "parser"),
        Fuzzer::Compiler(fuzzer) => fuzzer.run(shell, "compiler"),
        Fuzzer::Decoder(fuzzer) => fuzzer.run(shell, "decoder"),
    }
}

impl Generator {
    fn run(&self, shell: &Shell, name: &str) -> Result<()> {
        let (program, name) = match name {
            "wasm" => (["--package=ripcord-wasm", "--example=fuzz"], None),
            "lox" => (["--package=lox-fuzz", "--bin=lox-fuzz"], None),
            _ => (CHECKING_HOST, Some(name)),
        };
        Ok(cmd!(shell, "cargo run --release {program...} -- {name...}")
            .args(&self.options)
            .run()?)
    }

    fn run_python(&self, shell: &Shell) -> Result<()> {
        let python = python::prepare(shell)?;
        let fuzzer = cmd!(shell, "cargo run --package=python-fuzz -- --python {python}");
        Ok(fuzzer.args(&self.options).run()?)
    }
}

impl Search {
    fn run(&self, shell: &Shell, probe: &str) -> Result<()> {
        let (corpus, host) = (format!("target/fuzz/{probe}"), Target::host(shell)?.name);
        cmd!(shell, "cargo run {CHECKING_HOST...} -- seeds {probe} {corpus}").run()?;
        // Naming the target keeps the flags away from build scripts.
        let search =
            cmd!(shell, "cargo run --release --target {host} --target-dir target/fuzz/build")
                .args(["--package=ripcord-host-test", "--features=guided", "--bin=guided", "--"])
                .args([format!("-max_total_time={}", self.seconds), format!("-seed={}", self.seed)])
                .args([
                    "-timeout=10",
                    "-max_len=8000",
                    "-len_control=0",
                    "-print_funcs=0",
                    "-print_final_stats=1",
                ])
                .arg(format!("-artifact_prefix={corpus}-"))
                .envs([
                    ("RUSTFLAGS", COVERAGE),
                    ("CARGO_PROFILE_RELEASE_LTO", "off"),
                    ("PROBE", probe),
                ]);
        let search = match &self.shrink {
            Some(file) => search.arg("-minimize_crash=1").arg(std::path::absolute(file)?),
            None => search.arg(&corpus),
        };
        Ok(search.run()?)
    }
}
