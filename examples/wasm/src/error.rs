//! Why a module was refused, and why a call gave no results.

use std::fmt;

use ripcord_core::ir::{self, Reason};
use ripcord_core::runtime::{EnterError, Refusal, RuntimeError};

macro_rules! traps {
    ($($variant:ident $message:literal,)*) => {
        /// What stopped a running program. It displays as the specification's message.
        #[derive(Clone, Copy, PartialEq, Eq, Debug)]
        pub enum Trap {
            $(#[doc = concat!("\"", $message, "\"")] $variant,)*
        }

        impl Trap {
            pub(crate) const ALL: &[Trap] = &[$(Trap::$variant),*];
        }

        impl fmt::Display for Trap {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self { $(Trap::$variant => $message,)* })
            }
        }
    };
}

traps! {
    Unreachable "unreachable",
    MemoryOutOfBounds "out of bounds memory access",
    TableOutOfBounds "out of bounds table access",
    UndefinedElement "undefined element",
    UninitializedElement "uninitialized element",
    SignatureMismatch "indirect call type mismatch",
    DivisionByZero "integer divide by zero",
    IntegerOverflow "integer overflow",
    InvalidConversion "invalid conversion to integer",
    StackExhausted "call stack exhausted",
}

impl Trap {
    pub(crate) fn reason(self) -> Reason {
        Reason::Custom(self as u8)
    }
}

/// Anything that can go wrong with a module or a call. The store stays usable.
#[derive(Debug)]
#[non_exhaustive]
pub enum Error {
    /// The module is malformed or invalid.
    Invalid {
        /// What is wrong.
        message: String,
        /// Where, in bytes from the module's start.
        offset: u64,
    },
    /// The module uses something beyond WebAssembly 2.0, or SIMD.
    Unsupported {
        /// What it uses.
        message: String,
        /// Where, in bytes from the module's start.
        offset: u64,
    },
    /// The function of this index has an error.
    InFunction(u32, Box<Error>),
    /// Nothing is registered under this import's name.
    UnknownImport(String),
    /// What is registered under this import's name has another type.
    IncompatibleImport(String),
    /// The instance has no such export.
    NoExport {
        /// What kind of export was wanted.
        kind: &'static str,
        /// Its name.
        name: String,
    },
    /// The arguments do not fit the function, whose type this is.
    Arguments(wasmparser::FuncType),
    /// The program trapped.
    Trap(Trap),
    /// The program called this import, which was left unresolved.
    UnresolvedCall(String),
    /// There are too many of something.
    Limit {
        /// What there are too many of.
        what: &'static str,
        /// How many there may be.
        limit: usize,
    },
    /// The system refused addresses or pages for a linear memory.
    Memory(Refusal),
    /// Ripcord refused a function.
    Compiler(ir::Error),
    /// Ripcord's runtime refused code.
    Runtime(RuntimeError),
    /// Ripcord's runtime refused a call.
    Enter(EnterError),
}

impl From<wasmparser::Error> for Error {
    fn from(error: wasmparser::Error) -> Self {
        let (message, offset) = (error.message().to_owned(), error.offset());
        // These are the features whose errors do not always come with their flag.
        let is_named = ["SIMD", "multiple memories"].iter().any(|name| message.contains(name));
        if error.missing_wasm_feature().is_some() || is_named {
            Error::Unsupported { message, offset }
        } else {
            Error::Invalid { message, offset }
        }
    }
}

impl From<ir::Error> for Error {
    fn from(error: ir::Error) -> Self {
        Error::Compiler(error)
    }
}

impl From<RuntimeError> for Error {
    fn from(error: RuntimeError) -> Self {
        Error::Runtime(error)
    }
}

impl From<Trap> for Error {
    fn from(trap: Trap) -> Self {
        Error::Trap(trap)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Invalid { message, offset } => {
                write!(f, "malformed or invalid at byte {offset:#x}: {message}")
            }
            Self::Unsupported { message, offset } => {
                write!(f, "unsupported feature at byte {offset:#x}: {message}")
            }
            Self::InFunction(index, error) => write!(f, "function {index}: {error}"),
            Self::UnknownImport(name) => write!(f, "unknown import {name}"),
            Self::IncompatibleImport(name) => write!(f, "incompatible import type for {name}"),
            Self::NoExport { kind, name } => write!(f, "no {kind} is exported as {name:?}"),
            Self::Arguments(ty) => write!(f, "the arguments do not fit {ty}"),
            Self::Trap(trap) => write!(f, "trap: {trap}"),
            Self::UnresolvedCall(name) => write!(f, "trap: call of the unresolved import {name}"),
            Self::Limit { what, limit } => write!(f, "more than {limit} {what}"),
            Self::Memory(error) => write!(f, "cannot map a linear memory: {error}"),
            Self::Compiler(error) => write!(f, "cannot compile: {error}"),
            Self::Runtime(error) => error.fmt(f),
            Self::Enter(error) => error.fmt(f),
        }
    }
}

impl std::error::Error for Error {}
