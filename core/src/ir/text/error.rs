//! Why a text was refused, and where.

use alloc::string::{String, ToString};
use core::fmt;

use crate::ir::{Fault, Type};

/// A place in a text. Both numbers start at one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub struct Location {
    /// The line.
    pub line: u32,
    /// The character within the line. A tab counts as one.
    pub column: u32,
}

impl Default for Location {
    fn default() -> Self {
        Self { line: 1, column: 1 }
    }
}

/// A refusal of a text: its cause and its place.
#[derive(Clone, PartialEq, Eq, Debug)]
pub struct Error {
    /// Where.
    pub location: Location,
    /// What is wrong.
    pub cause: Cause,
}

/// The cause of an [`Error`]. Its strings are fit to print: what they quote is escaped.
#[derive(Clone, PartialEq, Eq, Debug)]
#[non_exhaustive]
pub enum Cause {
    /// No token starts with this character.
    Character(char),
    /// A string has no closing quote on its line.
    UnclosedString,
    /// A backslash in a string starts no escape.
    Escape,
    /// A token is not one that may stand there.
    Expected {
        /// What would do.
        expected: &'static str,
        /// What is there.
        found: String,
    },
    /// A number is malformed, or outside the range of what it stands for.
    Number {
        /// What it stands for.
        what: &'static str,
        /// The number.
        text: String,
    },
    /// A constant is not a value of its type.
    Constant {
        /// The type.
        ty: Type,
        /// The constant.
        text: String,
    },
    /// Nothing of this kind has the name.
    Undefined {
        /// What was looked for.
        kind: &'static str,
        /// The name.
        name: String,
    },
    /// A name is defined a second time.
    Redefined {
        /// The name.
        name: String,
        /// Its first definition.
        first: Location,
    },
    /// A value's type follows from operands that lead back to it.
    Circular(String),
    /// The text is well formed, but what it says breaks a rule of the IR.
    Refused {
        /// The rule.
        fault: Fault,
        /// The same in words, with the text's own names.
        message: String,
    },
}

impl Cause {
    pub(super) fn at(self, location: Location) -> Error {
        Error { location, cause: self }
    }
}

impl From<Fault> for Cause {
    fn from(fault: Fault) -> Cause {
        Cause::Refused { fault, message: alloc::format!("{fault}") }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.line, self.column)
    }
}

/// Shows a message without the middle of any line that is too long to read, as one that quotes its input can be.
///
/// ```
/// use ripcord_core::ir::text::abridged;
///
/// let message = abridged(format_args!("`{}` is unknown", "x".repeat(1_000_000))).to_string();
/// assert!(message.len() < 500 && message.ends_with("xxx` is unknown"));
/// ```
pub fn abridged(message: impl fmt::Display) -> impl fmt::Display {
    const LONGEST_LINE: usize = 1000;
    const END_BYTES: usize = 200;
    fmt::from_fn(move |f| {
        message.to_string().split_inclusive('\n').try_for_each(|line| {
            if line.len() <= LONGEST_LINE {
                return f.write_str(line);
            }
            let [start, end] =
                [END_BYTES, line.len() - END_BYTES].map(|at| line.floor_char_boundary(at));
            write!(f, "{}[{} more bytes]{}", &line[..start], end - start, &line[end..])
        })
    })
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        abridged(fmt::from_fn(|f| self.write_whole(f))).fmt(f)
    }
}

impl Cause {
    fn write_whole(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Cause::Character(character) => write!(f, "unexpected character {character:?}"),
            Cause::UnclosedString => f.write_str("the string does not end on its line"),
            Cause::Escape => f.write_str("unknown escape in a string"),
            Cause::Expected { expected, found } => write!(f, "expected {expected}, found {found}"),
            Cause::Number { what, text } => write!(f, "`{text}` is not {what}"),
            Cause::Constant { ty, text } => write!(f, "`{text}` is not a value of type {ty}"),
            Cause::Undefined { kind, name } => write!(f, "unknown {kind} `{name}`"),
            Cause::Redefined { name, first } => write!(f, "`{name}` is already defined at {first}"),
            Cause::Circular(name) => write!(f, "`{name}` is defined in terms of itself"),
            Cause::Refused { message, .. } => f.write_str(message),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.location, self.cause)
    }
}

impl core::error::Error for Error {}
