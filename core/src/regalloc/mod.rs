//! Register allocation.

/// A machine register, by the target's own numbering.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) struct Register(pub(crate) u8);
