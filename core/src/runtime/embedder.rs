//! What the runtime asks of the language while code runs.

use super::{Datum, Exit, RemovedObject};
use crate::ir::{BoxRule, BrokenPromise, ObjectKind, TypeSet, limits};

/// The embedder's answer to an exit.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Outcome {
    /// The function that exited returns these bits to its caller. Those beyond its signature are ignored.
    Return([u64; limits::RESULTS]),
    /// Every compiled frame up to the innermost [`enter`](super::enter) or entry pointer is dropped without running, and
    /// that fails with [`EnterError::Abandoned`](super::EnterError::Abandoned). What they own is released.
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
/// aborts the process, as no exception passes compiled frames. Only `exit` and `boxing_failed` may
/// [jump](super::unwind) out.
///
/// # Safety
///
/// The type must be `#[repr(C)]`, with a [`Thread`](super::Thread) as its first field. What
/// [`allocate`](Self::allocate) returns must be an object whose declared fields can be written.
pub unsafe trait Embedder {
    /// Finishes the call that compiled code has left, typically by interpreting its frames. The exit's
    /// traced references stay roots until this returns. Each of its counted slots is the handler's to keep or release.
    #[doc(alias = "deoptimize")]
    fn exit(&mut self, exit: &Exit) -> Outcome;

    /// Whether an exit is to take all its compiled callers with it, up to the innermost [`enter`](super::enter) or entry
    /// pointer. Their frames then come first among the exit's, as if every call had been inlined, and
    /// [`Outcome::Return`] gives the results of the outermost. An interpreter that must not recurse wants that.
    ///
    /// It is asked before anything is rebuilt, so it must not look at the exit's values.
    fn takes_callers(&self, _exit: &Exit) -> bool {
        false
    }

    /// Boxes a raw value for an exit, or fails. A counted box is the exit's to own. Only a schema with
    /// box rules needs this.
    fn box_value(&mut self, _rule: BoxRule, _raw: Datum) -> Option<u64> {
        None
    }

    /// Allocates an object that the optimizer removed, or fails. Core stores the fields once all the exit's
    /// objects exist, so until then the object must be safe to collect or release without them. The fields
    /// can be read, boxes included, but those of [`Kind::Removed`](crate::metadata::Kind::Removed) have no object yet.
    #[doc(alias("materialize", "rematerialize"))]
    fn allocate(&mut self, _object: RemovedObject<'_>) -> Option<u64> {
        None
    }

    /// Tells of each allocated object once all have their fields: the place for a write barrier, as a
    /// collection may have aged the object. It must not collect.
    fn filled(&mut self, _kind: ObjectKind, _object: u64) {}

    /// Counts one more reference to a counted value, which may be null, an immediate or immortal. It must not
    /// collect. Only code with counted values needs this.
    fn retain(&mut self, _counted: u64) {
        unimplemented!("an embedder with counted references must retain them");
    }

    /// Gives up a reference to a counted value, likewise. It must not run the program's code, as frames may be
    /// half built: an object with a finalizer must be queued.
    fn release(&mut self, _counted: u64) {
        unimplemented!("an embedder with counted references must release them");
    }

    /// Stands in for [`exit`](Self::exit) when boxing or allocating has failed. The exit has neither frames nor
    /// a guilty value, and its counted references have been released.
    fn boxing_failed(&mut self, _exit: &Exit) -> Outcome {
        Outcome::Abandon
    }

    /// Tells of a promise that code compiled with [`Options::check_promises`](crate::Options::check_promises) has
    /// found to be false. The default panics with the message, which ends the process.
    ///
    /// If this returns, every compiled frame up to the innermost [`enter`](super::enter) is dropped, and that returns
    /// [`EnterError::Abandoned`](super::EnterError::Abandoned). Counts cannot be trusted, so nothing is released.
    fn promise_broken(&mut self, broken: &BrokenPromise) {
        panic!("{broken}");
    }

    /// The language's type of a guilty value, for the exit counts. It must not use the runtime or the thread.
    fn type_of(&self, _guilty: Datum) -> TypeSet {
        TypeSet::EMPTY
    }
}

/// Runs the embedder's code where no compiled frame lies between it and the runtime's. A panic would leave the thread
/// half updated, so it aborts here too.
pub(super) extern "C" fn without_unwinding<T>(work: impl FnOnce() -> T) -> T {
    work()
}
