//! Why the runtime refused, and why a call gave no results.

use core::fmt;

use super::{CodeId, Refusal};
use crate::CpuFeatures;
use crate::ir::{Assumption, Entry};

/// Why an operation of a [`Runtime`](super::Runtime) was refused. The runtime goes on working.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[non_exhaustive]
pub enum RuntimeError {
    /// The host refused memory.
    Host(Refusal),
    /// The host's reservation or page size is not as [`Host`](super::Host) asks.
    Reservation,
    /// The reservation has no room left. Freeing code makes some.
    Full,
    /// The code relies on an assumption that was broken after its ticket was taken.
    Broken(Assumption),
    /// The code was compiled for extensions that the processor lacks.
    MissingFeatures(CpuFeatures),
    /// The code exits by faulting, and the host cannot catch faults.
    CannotCatchFaults(Refusal),
    /// The code has handles, and [`Code::resolve_handles`](crate::Code::resolve_handles) has not been called.
    UnresolvedHandles,
    /// The runtime is [hardened](super::Runtime::hardened), and the code is not.
    NotHardened,
    /// The thread is within compiled code, and so cannot be prepared.
    ThreadIsRunning,
    /// This runtime did not make the entry, or has freed it.
    UnknownEntry(Entry),
    /// This runtime did not give out the ticket.
    UnknownTicket,
    /// The entry's code, its fallback and the code that calls it would not all have one signature.
    Signature(Entry),
    /// This runtime did not install the code, or has freed it.
    UnknownCode(CodeId),
    /// An entry cannot lead to code that has been invalidated or given up.
    Invalidated(CodeId),
}

impl From<Refusal> for RuntimeError {
    fn from(refusal: Refusal) -> Self {
        RuntimeError::Host(refusal)
    }
}

impl fmt::Display for RuntimeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Host(refusal) => write!(f, "the host refused memory for code: {refusal}"),
            Self::Reservation => {
                f.write_str("the host must reserve at least four whole pages, and less than 2 GiB")
            }
            Self::Full => f.write_str("the memory reserved for code is full"),
            Self::Broken(Assumption(key)) => {
                write!(f, "assumption {key} was broken while the code was being compiled")
            }
            Self::MissingFeatures(features) => {
                f.write_str("the code needs extensions that the processor lacks: ")?;
                bitflags::parser::to_writer(features, f)
            }
            Self::CannotCatchFaults(refusal) => write!(
                f,
                "the code has implicit checks, but the host cannot catch faults: {refusal}"
            ),
            Self::UnresolvedHandles => {
                f.write_str("the code has handles that must be resolved before it is installed")
            }
            Self::NotHardened => f.write_str(
                "the runtime takes only code with retpolines, return thunks and blinded constants",
            ),
            Self::ThreadIsRunning => f.write_str("the thread is within compiled code"),
            Self::UnknownEntry(entry) => {
                write!(f, "{entry} is not of this runtime, or has been freed")
            }
            Self::UnknownTicket => f.write_str("the ticket is not of this runtime"),
            Self::Signature(entry) => write!(
                f,
                "the code, the fallback and the installed callers of {entry} must have one signature"
            ),
            Self::UnknownCode(code) => {
                write!(f, "{code} is not of this runtime, or has been freed")
            }
            Self::Invalidated(code) => write!(f, "{code} has been invalidated"),
        }
    }
}

impl core::error::Error for RuntimeError {}

/// Why [`enter`](super::enter) has no results.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[non_exhaustive]
pub enum EnterError {
    /// The embedder answered an exit with [`Outcome::Abandon`](super::Outcome::Abandon), or was told of one
    /// whose frames had been [dropped](super::Exit::dropped).
    Abandoned,
    /// Compiled code called an entry that leads nowhere. Its frames were abandoned.
    EmptyEntry,
    /// The stack ran out where no exit could be reported. Any compiled frames were abandoned.
    StackOverflow,
    /// The runtime has code that exits by faulting, and the host cannot catch this thread's faults. Nothing ran.
    CannotCatchFaults(Refusal),
    /// The thread's runtime did not install the code, or has given it up. Nothing ran.
    UnknownCode(CodeId),
    /// No generator sleeps in the buffer: it is running, or has finished. Nothing ran.
    NotAsleep,
    /// The number of arguments is wrong. Nothing ran.
    Arguments {
        /// How many the signature has.
        expected: usize,
        /// How many there were.
        given: usize,
    },
}

impl fmt::Display for EnterError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Abandoned => f.write_str("an exit abandoned the compiled frames"),
            Self::EmptyEntry => f.write_str("compiled code called an entry that holds no code"),
            Self::NotAsleep => f.write_str("no generator sleeps in the buffer"),
            Self::StackOverflow => f.write_str("the native stack is exhausted"),
            Self::CannotCatchFaults(refusal) => RuntimeError::CannotCatchFaults(refusal).fmt(f),
            Self::UnknownCode(code) => RuntimeError::UnknownCode(code).fmt(f),
            Self::Arguments { expected, given } => {
                write!(f, "the function takes {expected} arguments, but was given {given}")
            }
        }
    }
}

impl core::error::Error for EnterError {}
