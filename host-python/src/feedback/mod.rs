//! What each instruction has met. Nothing here keeps an object alive.

mod cursors;
pub(crate) mod kinds;
mod observe;
mod recorder;
mod targets;

use ripcord_core::ir::TypeSet;

pub(crate) use cursors::{Cursor, Source};
pub(crate) use observe::{Entry, observe};
pub(crate) use recorder::record;
pub(crate) use targets::{
    Callable, Native, Owner, Spread, Target, WeakClass, owner_of, python_method,
};

use crate::cpython::array::Element;

/// A site that meets more classes or callees than this guesses none.
const MOST_CASES: usize = 6;

/// The few different things that a site has met, unless they were many.
#[derive(Clone)]
pub(crate) struct Cases<T>(Option<Vec<T>>);

impl<T> Default for Cases<T> {
    fn default() -> Self {
        Self(Some(Vec::new()))
    }
}

impl<T> Cases<T> {
    /// Adds a case unless it is there. One that cannot be made spoils the rest. Says whether that was news.
    fn add(&mut self, is_it: impl Fn(&T) -> bool, make: impl FnOnce() -> Option<T>) -> bool {
        let Some(cases) = self.0.as_mut().filter(|cases| !cases.iter().any(is_it)) else {
            return false;
        };
        match (cases.len() < MOST_CASES).then(make).flatten() {
            Some(case) => cases.push(case),
            None => self.0 = None,
        }
        true
    }

    /// Empty if there were too many.
    pub(crate) fn list(&self) -> &[T] {
        self.0.as_deref().unwrap_or_default()
    }
}

/// Facts about a site, each true once it has been true.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Flags {
    /// It gave up the last reference to something whose end runs Python code.
    pub(crate) finalizes: bool,
    /// An attribute was in a dict, or could have been.
    pub(crate) has_dict: bool,
    /// It stored an attribute that the object did not have, or did.
    pub(crate) adds: bool,
    pub(crate) replaces: bool,
    /// A call had a receiver, or had none.
    pub(crate) has_receiver: bool,
    pub(crate) lacks_receiver: bool,
    /// It led straight to another frame, which the interpreter runs without calling itself.
    pub(crate) starts_frame: bool,
    /// It has used up a generator in a way that a [sink](crate::sinks) can.
    pub(crate) drains: bool,
    /// An index was negative.
    pub(crate) counts_from_end: bool,
    /// Its operands were of a usual kind, but not such as the fast path takes.
    pub(crate) is_unusual: bool,
    /// The fast path has not always applied, as when a key was missing.
    pub(crate) falls_back: bool,
    /// The [cache of attributes](crate::quiet::attributes) has served it with a value, or with a method.
    pub(crate) finds_value: bool,
    pub(crate) finds_method: bool,
}

#[derive(Clone, Default)]
pub(crate) struct Feedback {
    pub(crate) runs: u32,
    pub(crate) raises: u32,
    /// Of its first operands. For a call, those are the arguments, with the receiver first if it has one.
    pub(crate) kinds: [TypeSet; 4],
    /// Of the object whose attribute or operator it uses.
    pub(crate) classes: Cases<WeakClass>,
    /// Of an operator's right operand. For an attribute of a class, that class.
    pub(crate) other_classes: Cases<WeakClass>,
    pub(crate) targets: Cases<Target>,
    /// Where an attribute last was in a dict.
    pub(crate) entry: Option<Entry>,
    /// Of the values that it has overwritten on the heap.
    pub(crate) replaced: TypeSet,
    /// Of the `array` that it indexes.
    pub(crate) element: Option<Element>,
    /// Of the iterator that it advances.
    pub(crate) cursor: Option<Cursor>,
    pub(crate) flags: Flags,
    /// Whether it has called a Python function in a way that compiled code can too.
    pub(crate) calls_python: bool,
    /// Rises whenever any of that has news.
    pub(crate) revision: u32,
    /// The exits here that brought no news, since it was last compiled.
    pub(crate) misses: u32,
    /// How many compiles have been followed by too many of those.
    pub(crate) strikes: u8,
    /// For people: all exits here, and the cause of the latest.
    pub(crate) exits: u32,
    pub(crate) cause: &'static str,
}

impl Feedback {
    pub(crate) fn raises_often(&self) -> bool {
        self.raises.saturating_mul(32) > self.runs
    }
}
