//! Runs Python on one engine in a process of its own, and times it.

use std::fmt;
use std::path::Path;
use std::process::Command;
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use crate::processor_time::microseconds_of_children;

/// Far more than any program needs, so that a hang costs one cell of the table and not the run.
const SECONDS_ALLOWED: &str = "120";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub(crate) enum Engine {
    /// CPython's interpreter
    Stock,
    /// CPython's own JIT, by PYTHON_JIT=1
    Jit,
    /// CinderX's JIT, by `cinderx.jit.auto()`
    Cinderx,
    /// Ripcord, by RIPCORD=1
    Ripcord,
}

impl Engine {
    pub(crate) fn title(self) -> &'static str {
        match self {
            Self::Stock => "stock",
            Self::Jit => "PYTHON_JIT=1",
            Self::Cinderx => "CinderX",
            Self::Ripcord => "Ripcord",
        }
    }
}

/// What one process told on stderr, as `name: value` lines, with its `seconds` and its `output`.
#[derive(Clone)]
pub(crate) struct Run(pub(crate) String);

impl Run {
    pub(crate) fn get<T: FromStr>(&self, name: &str) -> Result<T> {
        let value = self.0.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
        let value = value.and_then(|text| text.parse().ok());
        value.with_context(|| format!("the run reported no {name}:\n{}", self.0))
    }

    pub(crate) fn agree(&self, stock: &Self, name: &str) -> Result<()> {
        let (value, expected) = (self.get::<String>(name)?, stock.get::<String>(name)?);
        ensure!(value == expected, "its {name} is {value}, but stock's is {expected}");
        Ok(())
    }
}

/// A command line. It is displayed as a shell would take it.
#[derive(Clone)]
pub(crate) struct Process {
    variables: Vec<(&'static str, &'static str)>,
    words: Vec<String>,
}

impl Process {
    pub(crate) fn new(python: &Path, engine: Engine, arguments: &[&str]) -> Self {
        let mut variables = vec![("PYTHONHASHSEED", "0")];
        variables.push(("PYTHON_JIT", if engine == Engine::Jit { "1" } else { "0" }));
        variables.extend((engine == Engine::Ripcord).then_some(("RIPCORD", "1")));
        let arguments = arguments.iter().map(|&argument| argument.into());
        Self {
            variables,
            words: [python.display().to_string()].into_iter().chain(arguments).collect(),
        }
    }

    /// Has Ripcord report its counters, if it is on.
    pub(crate) fn with_counters(mut self) -> Self {
        self.variables.push(("RIPCORD_STATS", "1"));
        self
    }

    /// Adds about a millisecond to the time.
    pub(crate) fn with_time_limit(mut self) -> Self {
        self.words.splice(..0, ["timeout", "--foreground", SECONDS_ALLOWED].map(String::from));
        self
    }

    pub(crate) fn run(&self) -> Result<Run> {
        let mut command = Command::new(&self.words[0]);
        command.args(&self.words[1..]).env_remove("RIPCORD").envs(self.variables.iter().copied());
        let before = microseconds_of_children()?;
        let process = command.output().with_context(|| format!("cannot start `{self}`"))?;
        let seconds = (microseconds_of_children()? - before) / 1e6;
        let [output, report] =
            [&process.stdout, &process.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        ensure!(process.status.success(), "`{self}` ended with {}:\n{report}", process.status);
        Ok(Run(format!("seconds: {seconds}\noutput: {output:?}\n{report}\n")))
    }
}

impl fmt::Display for Process {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let variables = self.variables.iter().map(|(name, value)| format!("{name}={value}"));
        let words = self.words.iter().map(|word| shlex::try_quote(word).unwrap_or_default().into());
        write!(formatter, "env {}", variables.chain(words).collect::<Vec<_>>().join(" "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_command_line_shown_is_the_one_that_runs() {
        let script = "echo \"it's $RIPCORD $PYTHON_JIT\"; echo calls: 3 >&2";
        let process = Process::new(Path::new("sh"), Engine::Ripcord, &["-c", script]);
        let run = process.run().unwrap();
        assert_eq!(run.get::<String>("output").unwrap(), r#""it's 1 0\n""#);
        assert_eq!(run.get::<u32>("calls").unwrap(), 3);
        let pasted = Process::new(Path::new("sh"), Engine::Stock, &["-c", &process.to_string()]);
        pasted.run().unwrap().agree(&run, "output").unwrap();
        assert!(Process::new(Path::new("false"), Engine::Stock, &[]).run().is_err());
    }
}
