//! Errors: a status for programs, and a cause for people.

use alloc::borrow::Cow;
use alloc::string::ToString;
use core::ffi::c_char;

use ripcord_core::frontend::BytecodeError;
use ripcord_core::ir;
use ripcord_core::runtime::{EnterError, RuntimeError};
use ripcord_core::tier::JobError;

pub(crate) use self::ripcord_status::*;

/// How a call went. After a failure the JIT works as before, and ripcord_error() has the details.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[repr(C)]
pub enum ripcord_status {
    /// It succeeded.
    RIPCORD_OK,
    /// A handle or an id is null, stale, or belongs to something else.
    RIPCORD_BAD_HANDLE,
    /// Another argument is null or out of range, or the call makes no sense here.
    RIPCORD_BAD_ARGUMENT,
    /// The object is in use, typically by the call whose callback this is.
    RIPCORD_BUSY,
    /// The declaration, bytecode or IR breaks a rule or a limit.
    RIPCORD_INVALID,
    /// The host or the runtime refused, or has no room left.
    RIPCORD_REFUSED,
    /// The exit callback returned false, so the compiled frames were dropped.
    RIPCORD_ABANDONED,
    /// The native stack ran out where no exit could be taken. Any compiled frames were dropped.
    RIPCORD_STACK_OVERFLOW,
    /// The checking mode found a broken promise, and dropped the compiled frames.
    RIPCORD_PROMISE_BROKEN,
    /// The compiler has a bug.
    #[cfg_attr(not(feature = "linux"), expect(dead_code, reason = "no panic can be caught"))]
    RIPCORD_INTERNAL_ERROR,
}

/// A status in a few words. The string is static.
#[unsafe(no_mangle)]
pub extern "C" fn ripcord_status_text(status: u32) -> *const c_char {
    let texts = [
        c"success",
        c"a null, stale or foreign handle",
        c"a bad argument",
        c"the object is in use",
        c"an invalid declaration, bytecode or function",
        c"refused by the host or the runtime",
        c"the compiled frames were abandoned",
        c"the native stack is exhausted",
        c"a promise was broken",
        c"a bug in the compiler",
    ];
    texts.get(status as usize).unwrap_or(&c"an unknown status").as_ptr()
}

pub(crate) type Result<T = ()> = core::result::Result<T, Error>;

pub(crate) struct Error {
    pub(crate) status: ripcord_status,
    pub(crate) cause: Cow<'static, str>,
}

impl ripcord_status {
    pub(crate) fn because(self, cause: impl Into<Cow<'static, str>>) -> Error {
        Error { status: self, cause: cause.into() }
    }

    pub(crate) fn of(outcome: Result) -> Self {
        outcome.map_or_else(|error| error.status, |()| RIPCORD_OK)
    }
}

impl Error {
    /// The same, starting with the name of the C function that the type of the closure `Work` mentions last.
    #[inline]
    pub(crate) fn within<Work>(self) -> Self {
        self.within_path(core::any::type_name::<Work>())
    }

    #[cold]
    fn within_path(self, path: &str) -> Self {
        match path.rsplit("::").find(|part| part.starts_with("ripcord_")) {
            Some(name) => self.status.because(alloc::format!("{name}: {}", self.cause)),
            None => self,
        }
    }
}

/// What a C function returns, and what it returns in place of that after an error.
pub(crate) trait Reply {
    type C;

    fn success(self) -> Self::C;

    fn failure(status: ripcord_status) -> Self::C;
}

impl Reply for () {
    type C = ripcord_status;

    fn success(self) -> ripcord_status {
        RIPCORD_OK
    }

    fn failure(status: ripcord_status) -> ripcord_status {
        status
    }
}

/// A result whose zero stands for an error.
pub(crate) trait OrZero: Default {}

impl OrZero for bool {}
impl OrZero for u32 {}
impl OrZero for u64 {}
impl OrZero for usize {}

impl<T: OrZero> Reply for T {
    type C = T;

    fn success(self) -> T {
        self
    }

    fn failure(_: ripcord_status) -> T {
        T::default()
    }
}

impl From<core::cell::BorrowError> for Error {
    fn from(_: core::cell::BorrowError) -> Self {
        RIPCORD_BUSY.because(IN_CALLBACK)
    }
}

impl From<core::cell::BorrowMutError> for Error {
    fn from(_: core::cell::BorrowMutError) -> Self {
        RIPCORD_BUSY.because(IN_CALLBACK)
    }
}

pub(crate) const IN_CALLBACK: &str = "this callback cannot do that";

impl From<ir::Error> for Error {
    fn from(error: ir::Error) -> Self {
        RIPCORD_INVALID.because(error.to_string())
    }
}

impl From<BytecodeError> for Error {
    fn from(error: BytecodeError) -> Self {
        RIPCORD_INVALID.because(error.to_string())
    }
}

impl From<RuntimeError> for Error {
    fn from(error: RuntimeError) -> Self {
        let is_unknown = matches!(error, RuntimeError::UnknownCode(_));
        (if is_unknown { RIPCORD_BAD_HANDLE } else { RIPCORD_REFUSED }).because(error.to_string())
    }
}

impl From<JobError> for Error {
    fn from(error: JobError) -> Self {
        match error {
            JobError::Runtime(error) => error.into(),
            JobError::Removed => RIPCORD_BAD_HANDLE.because(error.to_string()),
            _ => RIPCORD_INVALID.because(error.to_string()),
        }
    }
}

impl From<EnterError> for ripcord_status {
    fn from(error: EnterError) -> Self {
        match error {
            EnterError::Abandoned => RIPCORD_ABANDONED,
            EnterError::StackOverflow => RIPCORD_STACK_OVERFLOW,
            EnterError::UnknownCode(_) => RIPCORD_BAD_HANDLE,
            EnterError::Arguments { .. } => RIPCORD_BAD_ARGUMENT,
            _ => RIPCORD_REFUSED,
        }
    }
}
