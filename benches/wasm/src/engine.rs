//! The engines, and how to ask each one's worker for a sample.

use std::fmt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use serde::de::DeserializeOwned;
use wasm_bench_worker::{Compilation, Execution};
use xshell::{Cmd, cmd};

use crate::workspace::{PACKAGE, Workspace};

/// One tier, on one thread, for every function at once, and again if it has seen the module before.
const V8_FLAGS: [&str; 6] = [
    "--single-threaded",
    "--no-wasm-lazy-compilation",
    "--no-wasm-tier-up",
    "--no-wasm-dynamic-tiering",
    "--wasm-num-compilation-tasks=0",
    "--no-wasm-native-module-cache-enabled",
];
const RIPCORD_WORKER: &str = "ripcord-worker";
const WASMTIME_WORKER: &str = "wasmtime-worker";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug, ValueEnum)]
#[value(rename_all = "lower")]
pub(crate) enum Engine {
    Ripcord,
    Cranelift,
    Winch,
    Liftoff,
    TurboFan,
}

impl fmt::Display for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl Engine {
    /// Builds the worker, or checks that it can run.
    pub(crate) fn prepare(self, workspace: &Workspace) -> Result<()> {
        match self {
            Self::Ripcord => workspace.build("wasm-bench-ripcord", RIPCORD_WORKER, ""),
            Self::Cranelift | Self::Winch => {
                workspace.build("wasm-bench-wasmtime", WASMTIME_WORKER, "wasm-peers")
            }
            Self::Liftoff | Self::TurboFan => workspace.require("node", "nodejs").map(drop),
        }
    }

    pub(crate) fn compile(
        self,
        workspace: &Workspace,
        file: &Path,
        repeat: u32,
    ) -> Result<Compilation> {
        answer(
            self.worker(workspace, None).args(["compile", &format!("--repeat={repeat}")]).arg(file),
        )
    }

    pub(crate) fn run(
        self,
        workspace: &Workspace,
        file: &Path,
        argument: i32,
    ) -> Result<Execution> {
        answer(
            self.worker(workspace, None).args(["run", &format!("--argument={argument}")]).arg(file),
        )
    }

    /// V8's code size, from a trace that would disturb a timed compilation.
    pub(crate) fn trace_code_bytes(self, workspace: &Workspace, file: &Path) -> Result<usize> {
        let worker = self.worker(workspace, Some("--trace-wasm-compilation-times"));
        let trace = output(worker.arg("compile").arg(file))?;
        let sizes = trace
            .split("codesize ")
            .skip(1)
            .filter_map(|rest| rest.split(|c: char| !c.is_ascii_digit()).next());
        let bytes = sizes.map(str::parse::<usize>).sum::<Result<_, _>>()?;
        ensure!(bytes > 0, "this version of V8 does not trace the size of its code");
        Ok(bytes)
    }

    fn worker<'a>(self, workspace: &'a Workspace, v8_flag: Option<&str>) -> Cmd<'a> {
        let shell = &workspace.shell;
        let wasmtime = |compiler| shell.cmd(workspace.binary(WASMTIME_WORKER)).arg(compiler);
        let node = |tier: &str| {
            cmd!(shell, "node {V8_FLAGS...} {tier} {v8_flag...} {PACKAGE}/v8-worker.mjs")
        };
        match self {
            Self::Ripcord => shell.cmd(workspace.binary(RIPCORD_WORKER)),
            Self::Cranelift => wasmtime("cranelift"),
            Self::Winch => wasmtime("winch"),
            Self::Liftoff => node("--liftoff"),
            Self::TurboFan => node("--no-liftoff"),
        }
    }
}

fn output(worker: Cmd<'_>) -> Result<String> {
    let output = worker.ignore_status().output()?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{}\n{}", output.status, complaint.trim());
    Ok(String::from_utf8(output.stdout)?)
}

fn answer<T: DeserializeOwned>(worker: Cmd<'_>) -> Result<T> {
    serde_json::from_str(&output(worker)?).context("cannot read the worker's answer")
}
