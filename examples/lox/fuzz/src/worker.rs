//! Runs programs through the library in a child process, so that a crash or a hang costs one run.
//!
//! The child lives for as many runs as it survives. Each request and each reply is a line of JSON.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use ripcord_host_linux::LinuxHost;
use ripcord_lox::{Options, Stream, System, WriteFailed};
use serde::{Deserialize, Serialize};

use crate::check::Fault;
use crate::mode::Mode;

/// The counters of `lox --stats`, by name.
pub type Counters = BTreeMap<String, u64>;

#[derive(Serialize, Deserialize)]
pub(crate) struct Reply {
    /// Both streams, the error with its trace, and the exit status.
    pub(crate) transcript: String,
    pub(crate) status: u8,
    pub(crate) counters: Counters,
}

struct Transcript(String);

impl System for Transcript {
    fn write(&mut self, stream: Stream, bytes: &[u8]) -> Result<(), WriteFailed> {
        if stream == Stream::Diagnostics {
            self.0 += "(stderr) ";
        }
        self.0 += &String::from_utf8_lossy(bytes);
        Ok(())
    }

    fn read_byte(&mut self) -> Option<u8> {
        None
    }

    fn clock(&self) -> Duration {
        Duration::ZERO
    }
}

fn run_here(source: &str, mode: Option<Mode>) -> Result<Reply> {
    let mut system = Transcript(String::new());
    let report = match mode {
        Some(mode) => ripcord_lox::run(source, &mode.options(), &mut system, LinuxHost::new()?),
        None => ripcord_lox::interpret(source, &Options::default(), &mut system),
    };
    let (error, status) = report
        .result
        .err()
        .map_or((String::new(), 0), |error| (format!("{error}\n"), error.exit_status()));
    let counter = |line: &str| {
        let (name, count) = line.split_once(": ")?;
        Some((name.to_owned(), count.parse().ok()?))
    };
    let counters = report.stats.to_string().lines().filter_map(counter).collect();
    Ok(Reply { transcript: format!("{}{error}status {status}\n", system.0), status, counters })
}

/// The child's side: answers requests until stdin ends.
pub fn serve() -> Result<()> {
    for line in io::stdin().lines() {
        let (source, mode): (String, _) = serde_json::from_str(&line?)?;
        writeln!(io::stdout(), "{}", serde_json::to_string(&run_here(&source, mode)?)?)?;
    }
    Ok(())
}

struct Process {
    child: Child,
    requests: ChildStdin,
    replies: Receiver<String>,
}

impl Process {
    fn start(executable: &Path) -> Result<Self> {
        let mut command = Command::new(executable);
        command.arg("--serve").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().with_context(|| format!("cannot run {command:?}"))?;
        let (requests, output) = child.stdin.take().zip(child.stdout.take()).context("no pipes")?;
        let (sender, replies) = mpsc::channel();
        let mut lines = BufReader::new(output).lines().map_while(Result::ok);
        thread::spawn(move || lines.try_for_each(|line| sender.send(line)));
        Ok(Self { child, requests, replies })
    }

    /// How it ended, and what it said first.
    fn last_words(&mut self) -> Result<String> {
        let errors = io::read_to_string(self.child.stderr.take().context("no pipe")?)?;
        Ok(format!("{}{}", self.child.wait()?, errors.trim_end()))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // These fail only if it has gone already.
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

/// The parent's side. It starts a new child whenever the last has died.
pub struct Worker {
    executable: PathBuf,
    process: Option<Process>,
    patience: Duration,
}

impl Worker {
    /// `executable` is this package's command. A run that outlasts `patience` counts as a hang.
    pub fn new(executable: impl Into<PathBuf>, patience: Duration) -> Self {
        Self { executable: executable.into(), process: None, patience }
    }

    /// Runs a program once: in the interpreter alone, without a mode.
    pub(crate) fn run(&mut self, source: &str, mode: Option<Mode>) -> Result<Result<Reply, Fault>> {
        let mut process =
            self.process.take().map_or_else(|| Process::start(&self.executable), Ok)?;
        writeln!(process.requests, "{}", serde_json::to_string(&(source, mode))?)?;
        Ok(match process.replies.recv_timeout(self.patience) {
            Ok(line) => {
                self.process = Some(process);
                Ok(serde_json::from_str(&line)?)
            }
            Err(RecvTimeoutError::Timeout) => Err(Fault::Hang),
            Err(RecvTimeoutError::Disconnected) => Err(Fault::Crash(process.last_words()?)),
        })
    }
}
