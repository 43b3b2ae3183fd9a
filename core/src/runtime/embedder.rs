//! What the runtime asks of the language while code runs.

use super::{Datum, Exit};
use crate::ir::{BoxRule, TypeSet, limits};

/// The embedder's answer to an exit.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Outcome {
    /// The function that exited returns these bits to its caller. Those beyond its signature are ignored.
    Return([u64; limits::RESULTS]),
    /// Every compiled frame up to the innermost [`enter`](super::enter) is dropped without running, and
    /// that returns [`EnterError::Abandoned`](super::EnterError::Abandoned).
    Abandon,
}

impl Outcome {
    /// The return of a function with one result.
    pub const fn value(bits: u64) -> Self {
        Outcome::Return([bits, 0])
    }
}

/// The embedder's context: what [`Builder::context`](crate::ir::Builder::context) points to.
///
/// These methods may collect, install, invalidate and enter, unless they say otherwise. A panic in one
/// aborts the process, as nothing unwinds through compiled frames.
///
/// # Safety
///
/// The type must be `#[repr(C)]`, with a [`Thread`](super::Thread) as its first field.
pub unsafe trait Embedder {
    /// Finishes the call that compiled code has left, typically by interpreting its frames. The exit's
    /// traced references stay roots until this returns.
    fn exit(&mut self, exit: &Exit) -> Outcome;

    /// Boxes a raw value for an exit, or fails. A counted box is the exit's to own. Only a schema with
    /// box rules needs this.
    fn box_value(&mut self, _rule: BoxRule, _raw: Datum) -> Option<u64> {
        None
    }

    /// Gives up a counted box of an exit whose boxing then failed.
    fn release(&mut self, _counted: u64) {}

    /// Stands in for [`exit`](Self::exit) when boxing has failed. The exit has no frames.
    fn boxing_failed(&mut self, _exit: &Exit) -> Outcome {
        Outcome::Abandon
    }

    /// The language's type of a guilty value, for the exit counts.
    fn type_of(&self, _guilty: Datum) -> TypeSet {
        TypeSet::EMPTY
    }
}
