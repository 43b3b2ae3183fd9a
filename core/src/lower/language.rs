//! The callback through which the embedder gives its language's operations a body.

use crate::ir::{BoxRule, Builder, TypeSet, Value};

/// An operation that core has optimized by its declared meaning, and that now needs code.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[non_exhaustive]
pub enum LanguageOperation {
    /// Whether the reference has one of the types.
    TypeTest(Value, TypeSet),
    /// The raw value, boxed by the rule.
    Box(Value, BoxRule),
    /// The raw value in the reference.
    Unbox(Value, BoxRule),
}

/// The embedder's side of compilation.
pub trait Language {
    /// Builds the operation from low-level ones and returns its result, or `None` if the language has
    /// no such operation. The expansion may make blocks and variables, must end in an open block, and
    /// must stay within the operation's declared effects.
    fn expand(&mut self, builder: &mut Builder<'_>, operation: LanguageOperation) -> Option<Value>;
}

/// The language that has no operations of its own.
impl Language for () {
    fn expand(&mut self, _: &mut Builder<'_>, _: LanguageOperation) -> Option<Value> {
        None
    }
}
