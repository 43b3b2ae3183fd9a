//! The callbacks through which the compiler asks the embedder for code.

use core::ops::RangeInclusive;

use super::{
    AliasClass, Assumption, BoxRule, Builder, Callee, ObjectKind, SiteId, TypeSet, Value,
    VisibleFrames,
};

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
    /// A new object. Core stores its fields straight afterwards.
    Allocate(ObjectKind),
    /// One more reference to a counted value, which has one of the types. The result is ignored.
    Retain(Value, TypeSet),
    /// One reference fewer, and freeing the object with its last. The result is ignored. This cannot exit, collect
    /// or run the program's code: an object with a finalizer must be queued.
    Release(Value, TypeSet),
    /// One reference fewer, and with the last, finalizing and freeing the object at once. The result is ignored. The
    /// calls in it may have the [declared effects](super::HeapContract::finalizers), and get the `drop`'s site.
    Drop(Value, TypeSet),
    /// The same, but where that would run the program's code, an exit at the site that leaves the count as it was.
    TryDrop(Value, TypeSet, SiteId),
    /// A slot has just been given the reference. The result is ignored. This cannot collect, and writes only
    /// scratch memory.
    InsertionBarrier(BarrierStore),
    /// A slot is about to lose the reference. Likewise.
    DeletionBarrier(BarrierStore),
    /// Shows these frames to the runtime, just before a call of a function that is
    /// [declared](super::Declaration::publishing_frames) to need them. The result is any value, which the withdrawal
    /// gets. This cannot exit or call what `May` do anything, and writes only what the callee is declared to write,
    /// or private classes that the function does not access otherwise.
    PublishFrames(VisibleFrames),
    /// Undoes that, just after the call, even one that has failed. The result is ignored, and the same rules hold.
    WithdrawFrames(VisibleFrames, Value),
}

/// The store that a write barrier is for.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[non_exhaustive]
pub struct BarrierStore {
    /// The object that holds the slot.
    pub object: Value,
    /// The slot's address, an `i64`.
    pub slot: Value,
    /// The slot's class.
    pub class: AliasClass,
    /// The reference that it gains or loses. That may still be null or an immediate.
    pub value: Value,
}

/// What keeps a call going to the same body.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Binding {
    /// Nothing can change it.
    Fixed,
    /// It stays while this holds. The caller must `assume` it before the call.
    Assumed(Assumption),
    /// It can change without notice, so it is never inlined.
    Replaceable,
}

/// Whether a function's feedback has settled.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Profile {
    /// It has: what never ran can be left out, and the cost can be remembered.
    Complete,
    /// Building it again may give another body.
    Partial,
}

/// What the inliner must know about a function before it asks for the body.
#[derive(Clone, PartialEq, Eq, Debug)]
pub struct CalleeInfo {
    /// How many arguments it can take. For fewer than the most, the body supplies the defaults.
    pub arguments: RangeInclusive<usize>,
    /// What keeps calls going to this body.
    pub binding: Binding,
    /// Whether its frame can outlive the call, as a generator's does. It is then never inlined.
    pub is_resumable: bool,
    /// Whether its feedback has settled.
    pub profile: Profile,
    /// A number that changes when it is redefined, so that its old cost is forgotten.
    pub version: u32,
}

impl CalleeInfo {
    /// An ordinary function that takes this many arguments and never changes.
    pub fn new(arguments: usize) -> Self {
        Self {
            arguments: arguments..=arguments,
            binding: Binding::Fixed,
            is_resumable: false,
            profile: Profile::Partial,
            version: 0,
        }
    }
}

/// Which body the inliner wants.
#[derive(Clone, Copy, Debug)]
pub struct InlineRequest<'a> {
    /// The function.
    pub callee: Callee,
    /// The language's types that each argument can have. Core folds tests of them in the body.
    pub arguments: &'a [TypeSet],
}

/// The embedder's side of compilation.
pub trait Language {
    /// Builds the operation from low-level ones and returns its result, or `None` if the language has
    /// no such operation. The expansion may make blocks, variables and stateless exits, but no states
    /// or language operations. It must end in an open block, and stay within the declared effects.
    fn expand(
        &mut self,
        _builder: &mut Builder<'_>,
        _operation: LanguageOperation,
    ) -> Option<Value> {
        None
    }

    /// Whether a place in this class may hold garbage before a counted `store`, as a list's spare capacity may. The
    /// [checking mode](crate::Options::check_promises) then does not look at what such a store overwrites.
    fn leaves_uninitialized(&self, _class: AliasClass) -> bool {
        false
    }

    /// Whether to offer it calls at all. Saying no saves a language that describes nothing a look at each call.
    fn inlines(&self) -> bool {
        true
    }

    /// Describes a function that a call could inline, or gives `None` if it has no body to offer. A
    /// native function can have one too.
    fn describe(&mut self, _callee: Callee) -> Option<CalleeInfo> {
        None
    }

    /// Builds a described function just as if it were compiled alone. The entry block has a parameter for
    /// each of the call's arguments. Core gives the states their parent.
    fn build(&mut self, _builder: Builder<'_>, _request: InlineRequest<'_>) {}
}

/// The language that has no operations of its own, and inlines nothing.
impl Language for () {
    fn inlines(&self) -> bool {
        false
    }
}
