//! The ways in which a program can end early. They display as clox prints them.

use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;

/// Why a program did not run to its end.
#[derive(Clone, Debug, PartialEq)]
pub enum Error {
    /// The source is not Lox. Nothing was run.
    Syntax(Vec<SyntaxError>),
    /// An operation failed.
    Runtime {
        /// What went wrong.
        message: String,
        /// The calls that were in progress, innermost first.
        trace: Vec<TraceLine>,
    },
    /// The program called `exit` with this status.
    Exit(u8),
}

/// One mistake in the source.
#[derive(Clone, Debug, PartialEq)]
pub struct SyntaxError {
    /// The line, counted from 1.
    pub line: u32,
    /// The token, as ` at 'x'` or ` at end`. Empty when the text is no token at all.
    pub place: String,
    /// What is wrong.
    pub message: String,
}

/// One call in progress when an operation failed.
#[derive(Clone, Debug, PartialEq)]
pub struct TraceLine {
    /// The line that it had reached.
    pub line: u32,
    /// The function's name, or `None` for top-level code.
    pub function: Option<String>,
}

impl Error {
    /// The status with which a process should end: 65, 70, or what the program passed to `exit`.
    pub fn exit_status(&self) -> u8 {
        const DATA_ERROR: u8 = 65;
        const SOFTWARE_ERROR: u8 = 70;
        match self {
            Self::Syntax(_) => DATA_ERROR,
            Self::Runtime { .. } => SOFTWARE_ERROR,
            Self::Exit(status) => *status,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Syntax(errors) => errors.iter().enumerate().try_for_each(|(index, error)| {
                let separator = if index == 0 { "" } else { "\n" };
                let SyntaxError { line, place, message } = error;
                write!(out, "{separator}[line {line}] Error{place}: {message}")
            }),
            Self::Runtime { message, trace } => {
                out.write_str(message)?;
                trace.iter().try_for_each(|call| write!(out, "\n{call}"))
            }
            Self::Exit(status) => write!(out, "The program exited with status {status}."),
        }
    }
}

impl fmt::Display for TraceLine {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.function {
            Some(name) => write!(out, "[line {}] in {name}()", self.line),
            None => write!(out, "[line {}] in script", self.line),
        }
    }
}

impl core::error::Error for Error {}
