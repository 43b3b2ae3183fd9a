//! Why bytecode was refused.

use core::fmt;

/// Malformed bytecode: what is wrong, and where.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct BytecodeError {
    /// The instruction at fault.
    pub position: usize,
    /// What is wrong with it.
    pub cause: Malformation,
}

/// The cause of a [`BytecodeError`].
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[non_exhaustive]
pub enum Malformation {
    /// It leads to this position, which is outside the code or in the middle of an instruction.
    BadTarget(usize),
    /// It is cut short by the end of the code, or goes on past that.
    PastTheEnd,
    /// It has a length of zero.
    Empty,
    /// Two paths get to it with these numbers of operands.
    Heights(usize, usize),
    /// Two paths get to it with different handlers.
    Handlers,
    /// It takes more operands than the stack has.
    Underflow,
    /// It takes an operand that a handler expects to find.
    BelowHandler,
    /// It leaves a `try`, and is in none.
    NoHandler,
    /// It reads or writes this slot, which the frame does not have.
    BadSlot(usize),
    /// There are too many of something.
    Limit {
        /// Of what.
        what: &'static str,
        /// How many there may be.
        limit: usize,
    },
}

impl Malformation {
    pub(super) fn at(self, position: usize) -> BytecodeError {
        BytecodeError { position, cause: self }
    }
}

impl fmt::Display for Malformation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::BadTarget(target) => {
                write!(f, "it leads to {target}, where no instruction starts")
            }
            Self::PastTheEnd => f.write_str("it runs past the end of the code"),
            Self::Empty => f.write_str("an instruction cannot have a length of zero"),
            Self::Heights(one, other) => {
                write!(f, "one path gets here with {one} operands, and another with {other}")
            }
            Self::Handlers => f.write_str("paths get here with different handlers"),
            Self::Underflow => f.write_str("the stack has too few operands"),
            Self::BelowHandler => f.write_str("it takes an operand from outside its `try`"),
            Self::NoHandler => f.write_str("there is no `try` to end"),
            Self::BadSlot(slot) => write!(f, "the frame has no slot {slot}"),
            Self::Limit { what, limit } => write!(f, "too many {what}: the limit is {limit}"),
        }
    }
}

impl fmt::Display for BytecodeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "position {}: {}", self.position, self.cause)
    }
}

impl core::error::Error for BytecodeError {}
