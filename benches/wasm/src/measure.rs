//! Takes samples and keeps the best. The engines take turns on each input, since a machine's speed
//! drifts. An engine that fails on an input is left out for it, and the rest go on.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};

use crate::engine::Engine;
use crate::inputs::Input;
use crate::table::Table;
use crate::workspace::Workspace;

/// A module with fewer operators is compiled twice for a sample, because starting cold would count
/// for more than it does in a program that compiles much.
const SMALL_MODULE: usize = 1_000_000;

#[derive(Default)]
pub(crate) struct Results {
    pub(crate) nanoseconds_per_operator: Table,
    pub(crate) code_kilobytes: Table,
    pub(crate) peak_megabytes: Table,
    pub(crate) run_milliseconds: Table,
    /// For each workload, Cranelift's time over Ripcord's.
    pub(crate) latency: Vec<(String, f64)>,
    /// The size of each module.
    pub(crate) operators: BTreeMap<String, usize>,
    /// What went wrong, by what was being done.
    pub(crate) failures: BTreeMap<String, String>,
    checksums: BTreeMap<String, (Engine, i32)>,
}

impl Results {
    pub(crate) fn is_empty(&self) -> bool {
        let timings = self.nanoseconds_per_operator.rows.len() + self.run_milliseconds.rows.len();
        timings + self.latency.len() + self.failures.len() == 0
    }

    pub(crate) fn measure_compiling(
        &mut self,
        workspace: &Workspace,
        input: &Input,
        engines: &[Engine],
    ) {
        let Input { name, file, operators, .. } = input;
        let repeat = if *operators < SMALL_MODULE { 2 } else { 1 };
        self.operators.insert(name.clone(), *operators);
        for &engine in engines {
            self.attempt(format!("{engine} compiling {name}"), |results| {
                let sample = engine.compile(workspace, file, repeat)?;
                let nanoseconds = sample.seconds * 1e9 / *operators as f64;
                results.nanoseconds_per_operator.record(name, engine, nanoseconds);
                results.peak_megabytes.record(name, engine, sample.peak_bytes as f64 / 1e6);
                if results.code_kilobytes.get(name, engine).is_none() {
                    let trace = || engine.trace_code_bytes(workspace, file);
                    let bytes = sample.code_bytes.map_or_else(trace, Ok)?;
                    results.code_kilobytes.record(name, engine, bytes as f64 / 1e3);
                }
                Ok(())
            });
        }
    }

    pub(crate) fn measure_running(
        &mut self,
        workspace: &Workspace,
        input: &Input,
        engines: &[Engine],
    ) {
        let Input { name, file, argument: Some(argument), .. } = input else { return };
        // A peer goes first, so that a wrong checksum is laid at Ripcord's door.
        for &engine in engines.iter().rev() {
            self.attempt(format!("{engine} running {name}"), |results| {
                let sample = engine.run(workspace, file, *argument)?;
                results.check(name, engine, sample.checksum)?;
                results.run_milliseconds.record(name, engine, sample.seconds * 1e3);
                Ok(())
            });
        }
    }

    /// Takes the ratios for 20 and 200 instructions from the `compile` suite.
    pub(crate) fn measure_latency(&mut self, workspace: &Workspace) -> Result<()> {
        const SUITE: &str = "compile-ratios";
        workspace.build("ripcord-benches", SUITE, "peers")?;
        eprintln!("Measuring latency");
        self.latency = latency_ratios(&workspace.shell.cmd(workspace.binary(SUITE)).read()?);
        ensure!(!self.latency.is_empty(), "{SUITE} printed no ratio for a small function");
        Ok(())
    }

    fn attempt(&mut self, task: String, sample: impl FnOnce(&mut Self) -> Result<()>) {
        if !self.failures.contains_key(&task)
            && let Err(error) = sample(self)
        {
            eprintln!("{task} failed");
            self.failures.insert(task, format!("{error:#}"));
        }
    }

    fn check(&mut self, program: &str, engine: Engine, checksum: i32) -> Result<()> {
        let (first, expected) = *self.checksums.entry(program.into()).or_insert((engine, checksum));
        ensure!(checksum == expected, "the checksum is {checksum}, but {first}'s was {expected}");
        Ok(())
    }
}

fn latency_ratios(printed: &str) -> Vec<(String, f64)> {
    let row = |line: &str| {
        let mut words = line.split_whitespace();
        let workload =
            words.next().filter(|word| word.ends_with("-20") || word.ends_with("-200"))?;
        let ratio = words.find_map(|word| word.strip_suffix('x')?.parse().ok())?;
        Some((workload.to_owned(), ratio))
    };
    printed.lines().filter_map(row).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_checksum_must_match_the_first_for_its_program() {
        let mut results = Results::default();
        results.check("zlib", Engine::Winch, 1).unwrap();
        results.check("lua", Engine::Winch, 2).unwrap();
        results.check("zlib", Engine::Cranelift, 1).unwrap();
        let error = results.check("zlib", Engine::Ripcord, 2).unwrap_err();
        assert_eq!(error.to_string(), "the checksum is 2, but Winch's was 1");
    }

    #[test]
    fn latency_comes_from_the_small_workloads_ratios() {
        let printed = "plain-20  20  2.0  25.0  12.5x  12.0-13.0  90 against 80\n\
            plain-2000  2000  200.0  1800.0  9.0x  8.0-9.5  900 against 800\n\
            plain-20  31.0  12.0\n";
        assert_eq!(latency_ratios(printed), [("plain-20".to_owned(), 12.5)]);
    }
}
