//! Compares each compiled run of a program with the interpreter's.

use std::fmt;

use anyhow::Result;

use crate::mode::Mode;
use crate::worker::{Counters, Reply, Worker};

/// The exit statuses of `lox` for these errors.
const SYNTAX_ERROR: u8 = 65;
const RUNTIME_ERROR: u8 = 70;

/// What went wrong in a run.
#[derive(Debug, PartialEq)]
pub enum Fault {
    /// The program is not Lox, with this message.
    Syntax(String),
    /// The process died, with this status and message.
    Crash(String),
    /// The run did not end in time.
    Hang,
    /// The compiler refused what Lox gave it.
    CompileFailure,
    /// The output, error or status was not the interpreter's, first in this way.
    Difference(String),
}

/// A run that went wrong.
#[derive(Debug)]
pub struct Failure {
    /// Its settings, or `None` if it was the interpreter's.
    pub mode: Option<Mode>,
    /// What went wrong.
    pub fault: Fault,
}

impl fmt::Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "lox {} ", self.mode.map_or("--no-jit".to_owned(), |mode| mode.to_string()))?;
        match &self.fault {
            Fault::Syntax(message) => write!(out, "refuses the program: {message}"),
            Fault::Crash(message) => write!(out, "crashes with {message}"),
            Fault::Hang => write!(out, "hangs"),
            Fault::CompileFailure => write!(out, "fails to compile; --trace-deopt says why"),
            Fault::Difference(difference) => write!(out, "differs at {difference}"),
        }
    }
}

/// Each transcript ends with its status, so neither is a prefix of the other.
fn first_difference(expected: &str, found: &str) -> Option<String> {
    let mut lines = (1..).zip(expected.lines().zip(found.lines()));
    let (line, (expected, found)) = lines.find(|(_, (expected, found))| expected != found)?;
    Some(format!("line {line} of the output: {found:?} and not {expected:?}"))
}

fn judge(expected: &Reply, found: Reply) -> Result<Counters, Fault> {
    match first_difference(&expected.transcript, &found.transcript) {
        Some(difference) => Err(Fault::Difference(difference)),
        None if found.counters["compile_failures"] > 0 => Err(Fault::CompileFailure),
        None => Ok(found.counters),
    }
}

impl Worker {
    /// Runs a program interpreted and in each mode. If all agree, gives the sums of their counters,
    /// and `runtime_errors`, which is 1 if the program ends in one.
    pub fn check(&mut self, source: &str, modes: &[Mode]) -> Result<Result<Counters, Failure>> {
        let expected = match self.run(source, None)? {
            Ok(Reply { status: SYNTAX_ERROR, transcript, .. }) => {
                return Ok(Err(Failure { mode: None, fault: Fault::Syntax(transcript) }));
            }
            Ok(reply) => reply,
            Err(fault) => return Ok(Err(Failure { mode: None, fault })),
        };
        let errors = u64::from(expected.status == RUNTIME_ERROR);
        let mut sums = Counters::from([("runtime_errors".to_owned(), errors)]);
        for &mode in modes {
            match self.run(source, Some(mode))?.and_then(|found| judge(&expected, found)) {
                Ok(counters) => {
                    for (name, count) in counters {
                        *sums.entry(name).or_default() += count;
                    }
                }
                Err(fault) => return Ok(Err(Failure { mode: Some(mode), fault })),
            }
        }
        Ok(Ok(sums))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reply(transcript: &str, compile_failures: u64) -> Reply {
        let counters = [("compile_failures".to_owned(), compile_failures)].into();
        Reply { transcript: transcript.to_owned(), status: 0, counters }
    }

    #[test]
    fn lost_output_and_failed_compiles_are_faults() {
        let expected = reply("1\n2\nstatus 0\n", 0);
        assert!(judge(&expected, reply(&expected.transcript, 0)).is_ok());
        assert_eq!(judge(&expected, reply(&expected.transcript, 1)), Err(Fault::CompileFailure));
        let difference = "line 2 of the output: \"status 0\" and not \"2\"".to_owned();
        assert_eq!(judge(&expected, reply("1\nstatus 0\n", 0)), Err(Fault::Difference(difference)));
    }
}
