//! Runs programs and keeps each engine's best time.
//!
//! The engines take turns, so that a busy moment costs all alike. Time is that of every thread in
//! the process, user and system. It is read from this process's total for its children, so only one
//! child runs at a time.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::processor_time::microseconds_of_children;
use crate::program::{Output, Program};

/// What `lox --disable` takes.
pub(crate) const PASSES: [&str; 13] = [
    "simplify",
    "inline",
    "trim",
    "escape",
    "unbox",
    "clean",
    "peel",
    "guards",
    "memory",
    "licm",
    "strength",
    "split",
    "if_conversion",
];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Engine {
    Lox,
    Node,
    /// Lox without its JIT.
    Interpreter,
    /// Lox with this pass switched off.
    Without(&'static str),
}

/// The counters of one run of Lox.
#[derive(Clone, Copy, Default)]
pub(crate) struct Counters {
    pub(crate) compile_us: f64,
    pub(crate) exit_sites: f64,
    pub(crate) metadata_bytes: f64,
}

impl Counters {
    fn parse(stats: &str) -> Result<Self> {
        let counter = |name: &str| {
            let value = stats.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
            value
                .and_then(|number| number.parse().ok())
                .with_context(|| format!("--stats gave no {name}"))
        };
        Ok(Self {
            compile_us: counter("compile_us")?,
            exit_sites: counter("exit_sites")?,
            metadata_bytes: counter("metadata_bytes")?,
        })
    }
}

/// The best runs of one program.
#[derive(Default)]
pub(crate) struct Timings {
    pub(crate) name: String,
    pub(crate) microseconds: BTreeMap<Engine, f64>,
    /// From the best run of Lox with every pass.
    pub(crate) counters: Counters,
}

impl Timings {
    pub(crate) fn measure(
        lox: &Path,
        programs: &[Program],
        engines: &[Engine],
        rounds: NonZeroU32,
    ) -> Result<Vec<Self>> {
        let unmeasured = |program: &Program| Self { name: program.name.clone(), ..Self::default() };
        let mut all: Vec<_> = programs.iter().map(unmeasured).collect();
        for round in 1..=rounds.get() {
            eprintln!("round {round} of {rounds}");
            for (timings, program) in all.iter_mut().zip(programs) {
                timings.run_round(lox, program, engines)?;
            }
        }
        Ok(all)
    }

    fn run_round(&mut self, lox: &Path, program: &Program, engines: &[Engine]) -> Result<()> {
        let mut first_output = None;
        for &engine in engines {
            let mut command = command_for(engine, lox, program);
            let before = microseconds_of_children()?;
            let run = command.output().with_context(|| format!("cannot run {command:?}"))?;
            let time = microseconds_of_children()? - before;
            let [output, errors] =
                [&run.stdout, &run.stderr].map(|bytes| String::from_utf8_lossy(bytes));
            ensure!(run.status.success(), "{command:?} ended with {}:\n{errors}", run.status);
            let expected = first_output.get_or_insert_with(|| output.to_string());
            ensure!(
                program.output == Output::Ignored || output == *expected,
                "{command:?} printed\n{output}but lox printed\n{expected}"
            );
            if self.microseconds.get(&engine).is_none_or(|&best| time < best) {
                self.microseconds.insert(engine, time);
                if engine == Engine::Lox {
                    self.counters = Counters::parse(&errors)?;
                }
            }
        }
        Ok(())
    }

    pub(crate) fn ratio(&self, engine: Engine, base: Engine) -> f64 {
        self.microseconds[&engine] / self.microseconds[&base]
    }
}

fn command_for(engine: Engine, lox: &Path, program: &Program) -> Command {
    let (executable, options, file) = match engine {
        Engine::Lox => (lox, vec!["--stats"], &program.source),
        Engine::Interpreter => (lox, vec!["--no-jit"], &program.source),
        Engine::Without(pass) => (lox, vec!["--disable", pass], &program.source),
        Engine::Node => ("node".as_ref(), Vec::new(), &program.source.with_extension("js")),
    };
    let mut command = Command::new(executable);
    command.args(options).arg(file);
    command
}

#[cfg(test)]
mod tests {
    use ripcord_core::Passes;

    #[test]
    fn every_pass_of_the_compiler_is_measured() {
        let names: Vec<_> = Passes::all().iter().map(|pass| pass.name().to_lowercase()).collect();
        assert_eq!(names, super::PASSES);
    }
}
