//! Sites: the deoptimization points and safepoints, where the runtime may leave compiled code or look at its frame.

use super::{State, Symbol, Value};
use crate::table::id;

id! {
    /// A site of one function. An exit reports the id that the builder returned, also from a copy that
    /// optimization made. The sites of inlined functions get new ids.
    pub SiteId, "site"
}

/// Why compiled code left.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug, Default)]
pub enum Reason {
    /// A guess was wrong.
    #[default]
    Guard,
    /// The code was invalidated.
    Invalidated,
    /// A local had no value.
    UnboundLocal,
    /// A captured variable had no value.
    UnboundCapture,
    /// An object lacked a field.
    MissingField,
    /// The program raised an exception.
    Raise,
    /// The program raised again the exception that it was handling.
    Reraise,
    /// A callee failed.
    CalleeFailed,
    /// The thread was interrupted.
    Interrupted,
    /// Inlining left out the code that comes next, as too rarely run.
    LeftOut,
    /// A reason of the embedder's own.
    Custom(u8),
}

impl Reason {
    /// Every reason but the embedder's own.
    pub const BUILT_IN: &[Reason] = {
        use Reason::*;
        &[
            Guard,
            Invalidated,
            UnboundLocal,
            UnboundCapture,
            MissingField,
            Raise,
            Reraise,
            CalleeFailed,
            Interrupted,
            LeftOut,
        ]
    };

    /// The name in IR text.
    pub const fn name(self) -> &'static str {
        match self {
            Reason::Guard => "guard",
            Reason::Invalidated => "invalidated",
            Reason::UnboundLocal => "unbound_local",
            Reason::UnboundCapture => "unbound_capture",
            Reason::MissingField => "missing_field",
            Reason::Raise => "raise",
            Reason::Reraise => "reraise",
            Reason::CalleeFailed => "callee_failed",
            Reason::Interrupted => "interrupted",
            Reason::LeftOut => "left_out",
            Reason::Custom(_) => "custom",
        }
    }

    /// Whether the program did nothing wrong, so that it always goes on in the interpreter.
    #[inline]
    pub const fn is_speculative(self) -> bool {
        matches!(self, Reason::Guard | Reason::Invalidated | Reason::Interrupted | Reason::LeftOut)
    }

    /// Whether the guilty value is an exception, which the exit's handler takes over.
    #[inline]
    pub const fn throws(self) -> bool {
        matches!(self, Reason::Raise | Reason::Reraise)
    }

    /// Whether the interpreter repeats what ran since the state. No visible effect may lie there.
    #[inline]
    pub const fn is_eager(self) -> bool {
        !matches!(self, Reason::Raise | Reason::Reraise | Reason::CalleeFailed | Reason::Custom(_))
    }
}

/// How a null check, a division or a stack check finds out that it has failed.
#[derive(Clone, Copy, PartialEq, Eq, Debug, Default)]
pub enum Check {
    /// By a test and a branch.
    #[default]
    Explicit,
    /// By a fault that the host catches. That costs nothing when it passes and microseconds when it
    /// fails, so recompile a site that keeps failing as explicit.
    Implicit,
}

/// What an exit reports, or what a stack walk finds at a call.
#[derive(Clone, Copy, PartialEq, Eq, Debug, Default)]
#[doc(alias("deopt_point", "safepoint"))]
pub struct Site {
    /// The frames to rebuild. A site that only unwinds needs none.
    pub state: Option<State>,
    /// Why the exit is taken.
    pub reason: Reason,
    /// What went wrong, for people.
    pub description: Symbol,
    /// The embedder's number for the variable or field concerned.
    pub name: Option<u32>,
    /// The value that was not as expected.
    #[doc(alias = "culprit")]
    pub guilty: Option<Value>,
    /// Whether a check that exits here may be left to the processor.
    pub check: Check,
}

impl Site {
    /// A failed guard that resumes at `state`.
    pub fn at(state: State) -> Self {
        Self { state: Some(state), ..Self::default() }
    }

    /// An exit that rebuilds no frame.
    pub fn stateless(reason: Reason) -> Self {
        Self { reason, ..Self::default() }
    }

    /// Whether an exit here reports anything that depends on the code around it.
    #[inline]
    pub(crate) fn names_values(&self) -> bool {
        self.state.is_some() || self.guilty.is_some()
    }

    /// The same with another reason.
    #[must_use]
    pub fn because(self, reason: Reason) -> Self {
        Self { reason, ..self }
    }

    /// The same with another way of checking.
    #[must_use]
    pub fn checked(self, check: Check) -> Self {
        Self { check, ..self }
    }

    /// The same with a description.
    #[must_use]
    pub fn described(self, description: Symbol) -> Self {
        Self { description, ..self }
    }

    /// The same with the name of a variable or field.
    #[must_use]
    pub fn named(self, name: u32) -> Self {
        Self { name: Some(name), ..self }
    }

    /// The same with a guilty value.
    #[must_use]
    pub fn blaming(self, guilty: Value) -> Self {
        Self { guilty: Some(guilty), ..self }
    }
}
