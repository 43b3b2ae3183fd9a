//! The embedder's promises that compiled code can test, and how a broken one is reported.
//!
//! With [`Options::check_promises`](crate::Options::check_promises), each is stated by an `expect` before the passes
//! run. That has a subject, the value expected of it, and a constant that numbers the alias class, box rule or object
//! kind concerned. Its variant is the promise, and its immediate an offset or a set of types.

use alloc::sync::Arc;
use core::fmt;

use super::text::Name;
use super::{Builder, Callee, Function, Instruction, Value};

macro_rules! promises {
    ($(#[doc = $doc:literal] $variant:ident $name:literal;)*) => {
        /// A promise of the embedder's that the checking mode tests.
        #[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
        #[non_exhaustive]
        pub enum Promise {
            $(#[doc = $doc] $variant,)*
        }

        impl Promise {
            /// Every promise.
            pub const ALL: &[Promise] = &[$(Promise::$variant),*];

            /// The name in messages and in IR text.
            pub const fn name(self) -> &'static str {
                const NAMES: &[&str] = &[$($name),*];
                NAMES[self as usize]
            }

            /// What is promised, in a sentence.
            pub const fn meaning(self) -> &'static str {
                const MEANINGS: &[&str] = &[$($doc.trim_ascii()),*];
                MEANINGS[self as usize]
            }
        }
    };
}

promises! {
    /// Memory changes only by a store in its class, a call that declares that write, or a collection that `plain` and `non_moving` allow for.
    Aliasing "aliasing";
    /// Accesses in different classes, or at different offsets from references, do not overlap.
    Overlap "overlap";
    /// Immutable memory does not change.
    Immutable "immutable";
    /// A reference that is stored in an encoded slot is loaded back the same.
    Encoding "encoding";
    /// A boolean's byte is 0 or 1.
    Boolean "boolean";
    /// A counted store overwrites no reference that has a count.
    Vacant "vacant";
    /// A pure call's result depends on its arguments alone.
    Pure "pure";
    /// The operand of `has_type` has one of those types.
    HasType "has_type";
    /// The operand of `unbox` has one of its rule's types.
    Unbox "unbox";
    /// A box has the types that its rule declares.
    BoxTypes "box_types";
    /// A box gives back the raw value that it was made of, and never another.
    Inverse "inverse";
    /// A new object has one of the types that its kind declares.
    KindTypes "kind_types";
    /// A value has one type, which changes only if it is not stable and code writes the heap.
    StableTypes "stable_types";
    /// Roots are visited only under calls that may `COLLECT`.
    Collect "collect";
    /// A collection moves no object.
    NonMoving "non_moving";
    /// Assumptions are broken only under calls that may `INVALIDATE`.
    Invalidate "invalidate";
    /// The stack is walked only under calls that may `COLLECT`, `INVALIDATE`, `INSPECT` or `TRACE`.
    Walk "walk";
    /// Source frames are read only under calls that may `INSPECT` or `TRACE`.
    Trace "trace";
    /// A release does not run the program's code.
    Release "release";
}

/// A promise that running code has found to be false. It displays as a message for people.
#[derive(Clone, PartialEq, Eq, Debug)]
#[non_exhaustive]
pub struct BrokenPromise {
    /// Which.
    pub promise: Promise,
    /// The function whose IR relied on it. In inlined code, that is the callee.
    pub function: Arc<str>,
    /// The [position](super::Builder::set_position) of the instruction that relied on it.
    pub position: u32,
    /// The name of the alias class, callee, box rule or object kind concerned, if there is one.
    pub declaration: Option<Arc<str>>,
    pub(crate) wording: Wording,
}

/// Writes a [`BrokenPromise`]. Every embedder links the code that would report one, so the text and the tables that
/// quoting needs are behind a pointer, which only the checking mode makes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Wording(fn(&BrokenPromise, &mut fmt::Formatter<'_>) -> fmt::Result);

impl Wording {
    pub(crate) const MESSAGE: Self = Self(BrokenPromise::write_message);
}

/// There is only one.
impl PartialEq for Wording {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Wording {}

impl fmt::Display for BrokenPromise {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (self.wording.0)(self, f)
    }
}

impl BrokenPromise {
    fn write_message(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { promise, function, position, declaration, .. } = self;
        write!(f, "in {} @{position}: broken promise `{}`", Name(function), promise.name())?;
        declaration.iter().try_for_each(|name| write!(f, " of {}", Name(name)))?;
        write!(f, ". {}", promise.meaning())
    }
}

impl core::error::Error for BrokenPromise {}

/// Something that a call may not be allowed to do. A thread counts each in 16 bits, and checked code compares the
/// counts before and after a call.
#[derive(Clone, Copy)]
pub(crate) enum RuntimeEvent {
    VisitRoots,
    /// Changing a root in a compiled frame.
    MoveRoot,
    WalkStack,
    /// Reading the source frames of a checked call that did not declare it.
    ReadFrames,
    /// Starting or resuming checked code.
    Enter,
}

impl RuntimeEvent {
    pub(crate) const COUNT: usize = RuntimeEvent::Enter as usize + 1;
}

impl Instruction {
    /// The variant of a call that repeats a pure one to test it, and so is neither numbered nor inlined.
    pub(crate) const REPEATED_CALL: u8 = 1;
    /// The variant of a call that is part of a release, in checked code.
    pub(crate) const RELEASING_CALL: u8 = 2;

    /// What an `expect` tests.
    pub fn promise(&self) -> Promise {
        self.choice(Promise::ALL)
    }
}

impl Function {
    /// The inlined callee whose IR a value comes from. Only a function that checks promises knows.
    pub(crate) fn author(&self, value: Value) -> Option<Callee> {
        let runs = self.authors.partition_point(|&(first, _)| first <= value);
        self.authors[..runs].last()?.1
    }

    /// Sets the author of the values that are added from now on.
    #[cold]
    pub(crate) fn set_author(&mut self, author: Option<Callee>) {
        let next = self.instructions.next_id();
        if self.author(next) != author {
            self.authors.push((next, author));
        }
    }

    /// Gives the values that are added from now on the author of this one.
    #[inline]
    pub(crate) fn share_author(&mut self, value: Value) {
        if !self.authors.is_empty() {
            self.set_author(self.author(value));
        }
    }
}

impl Builder<'_> {
    /// Gives the instructions that are built next the source position of `value`, and the inlined callee that it came
    /// from.
    #[inline]
    pub(crate) fn stand_at(&mut self, value: Value) {
        self.set_position(self.function.position(value));
        self.function.share_author(value);
    }
}
