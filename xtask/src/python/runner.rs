//! Runs one part of a test suite in a process of its own, and keeps its record and its output.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process_group};
use wait_timeout::ChildExt;

use super::record::Record;

/// These would disturb the tests, or make each process compile its modules from source again.
const UNWANTED_VARIABLES: [&str; 6] = [
    "PYTHONDONTWRITEBYTECODE",
    "PYTHONPATH",
    "PYTHON_JIT",
    "RIPCORD_EXPLAIN",
    "RIPCORD_HTML",
    "RIPCORD_STATS",
];

/// A file of the regression suite, or all of a library's tests.
pub(super) struct Part {
    pub(super) name: String,
    /// `regrtest` or `pytest`.
    pub(super) framework: &'static str,
    pub(super) arguments: Vec<String>,
    pub(super) working_folder: PathBuf,
}

/// One way to run the parts: on stock, or with Ripcord.
pub(super) struct Runner {
    pub(super) python: PathBuf,
    pub(super) driver: PathBuf,
    pub(super) variables: Vec<(&'static str, String)>,
    pub(super) timeout: Duration,
    /// Where the records and logs go.
    pub(super) results: PathBuf,
}

impl Runner {
    /// The record that an earlier run left, if it came to an end.
    pub(super) fn saved(&self, part: &Part) -> Option<Record> {
        Record::parse(&fs::read_to_string(self.record_path(part)).ok()?)
    }

    pub(super) fn forget(&self, part: &Part) -> Result<()> {
        Ok(fs::write(self.record_path(part), "")?)
    }

    pub(super) fn log_path(&self, part: &Part) -> PathBuf {
        self.results.join(format!("{}.log", part.name))
    }

    fn record_path(&self, part: &Part) -> PathBuf {
        self.results.join(format!("{}.record", part.name))
    }

    pub(super) fn run(&self, part: &Part) -> Result<Record> {
        self.forget(part)?;
        let start = Instant::now();
        let mut process = self.command(part)?.spawn()?;
        let status = process.wait_timeout(self.timeout)?;
        // Tests leave children behind. If none did, the group is gone and this fails.
        _ = kill_process_group(Pid::from_child(&process), Signal::KILL);
        process.wait()?;

        let mut record = File::options().append(true).open(self.record_path(part))?;
        match status {
            None => writeln!(record, "crash ran out of time")?,
            Some(status) if !status.success() => writeln!(record, "crash ended with {status}")?,
            Some(_) => {}
        }
        writeln!(record, "seconds {:.2}", start.elapsed().as_secs_f64())?;
        self.saved(part)
            .with_context(|| format!("{} is malformed", self.record_path(part).display()))
    }

    fn command(&self, part: &Part) -> Result<Command> {
        let log = File::create(self.log_path(part))?;
        let mut command = Command::new(&self.python);
        command.arg(&self.driver).arg(part.framework).arg(self.record_path(part));
        command.arg(&part.name).args(&part.arguments).current_dir(&part.working_folder);
        for variable in UNWANTED_VARIABLES {
            command.env_remove(variable);
        }
        command.envs(self.variables.iter().cloned()).process_group(0);
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        Ok(command)
    }
}
