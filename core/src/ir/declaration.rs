//! What the embedder declares about a function that compiled code can call.

use alloc::string::String;
use alloc::vec::Vec;

use super::{
    AliasSet, Effects, Entry, Fault, May, Pair, Prototype, ResultOwnership, Sign, Type, limits,
};
use crate::table::mix;

/// The types that a function takes and returns, by the System V convention.
#[derive(PartialEq, Eq, Debug, Default, Clone)]
pub struct Signature {
    /// The parameters.
    pub parameters: Vec<Type>,
    /// At most two results, which a native function returns as a struct. See [`Pair`].
    pub results: Vec<Type>,
    /// For a vector call, the type of any further arguments. The callee gets them as two more
    /// parameters: a pointer to an array of 8-byte words, and their number. Traced ones stay roots.
    pub rest: Option<Type>,
}

impl Signature {
    /// A signature with a fixed number of parameters.
    pub fn new(parameters: &[Type], results: &[Type]) -> Self {
        Self { parameters: parameters.into(), results: results.into(), rest: None }
    }

    /// Those of a function which can be called by this signature.
    pub(crate) fn machine_parameters(&self) -> impl Iterator<Item = &Type> {
        self.parameters.iter().chain(if self.rest.is_some() { &[Type::I64; 2][..] } else { &[] })
    }

    /// That of such a function.
    pub(crate) fn fingerprint(&self) -> Fingerprint {
        Fingerprint::of(self.machine_parameters(), &self.results)
    }

    pub(crate) fn check(&self) -> Result<(), Fault> {
        if self.results.len() > limits::RESULTS {
            return Err(Fault::Limit { what: "results", limit: limits::RESULTS });
        }
        let mut types = self.parameters.iter().chain(&self.results).chain(&self.rest);
        if types.any(|&ty| ty == Type::Void) { Err(Fault::VoidValue) } else { Ok(()) }
    }
}

/// A hash of the types that compiled code takes and returns. It lets the runtime catch a mismatch without keeping a
/// signature for every call.
#[derive(Clone, Copy, PartialEq, Eq, Debug, Default)]
pub(crate) struct Fingerprint(pub(crate) u32);

impl Fingerprint {
    pub(crate) fn of<'a>(parameters: impl Iterator<Item = &'a Type>, results: &'a [Type]) -> Self {
        let types = parameters.chain(&[Type::Void]).chain(results);
        Self(types.fold(u64::MAX, |hash, &ty| mix(hash, ty as u64)) as u32)
    }
}

/// Where a call goes.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Target {
    /// To a System V function at this address.
    Native(u64),
    /// To the compiled code that this entry holds at the time.
    Entry(Entry),
    /// To a System V function whose address is the call's first operand.
    IndirectNative,
    /// To compiled code whose address is the call's first operand.
    IndirectCompiled,
    /// Back to whoever called or resumed this function, until it is resumed. See [`Declaration::suspension`].
    Suspend,
}

impl Target {
    /// How many operands come before the arguments.
    #[inline]
    pub fn address_operands(self) -> usize {
        usize::from(matches!(self, Target::IndirectNative | Target::IndirectCompiled))
    }

    /// Whether the call leaves compiled code.
    #[inline]
    pub fn is_native(self) -> bool {
        matches!(self, Target::Native(_) | Target::IndirectNative)
    }
}

/// How a function says that it failed. [`Builder::call_at`](super::Builder::call_at) adds the check. A counted
/// result is released even then, so it must be null or an immediate.
#[derive(Clone, Copy, PartialEq, Eq, Debug, Default)]
pub enum Failure {
    /// It cannot fail, or its callers check for themselves.
    #[default]
    Never,
    /// Its first result, which is no float, has these bits.
    Sentinel(u64),
    /// Its second result, which is no float, is not zero.
    Flag,
}

/// The meaning of a [`Callee`](super::Callee).
#[derive(Clone, PartialEq, Debug)]
pub struct Declaration {
    /// The name in dumps.
    pub name: String,
    /// What it takes and returns.
    pub signature: Signature,
    /// For a native function, the rest of its C type.
    pub prototype: Prototype,
    /// Where it is.
    pub target: Target,
    /// What it does. For compiled code, that includes what the handler of its exits does.
    pub effects: Effects,
    /// How it fails.
    pub failure: Failure,
    /// The numbers of the counted arguments whose reference it takes over. It borrows the others.
    pub steals: Vec<usize>,
    /// Who owns a counted result.
    pub result: ResultOwnership,
    /// Whether the language [publishes](Self::publishing_frames) the caller's frames around each call.
    pub publishes_frames: bool,
}

impl Declaration {
    /// A function with the worst effects, which borrows its arguments and cannot fail.
    pub fn new(name: impl Into<String>, signature: Signature, target: Target) -> Self {
        Self {
            name: name.into(),
            signature,
            prototype: Prototype::default(),
            target,
            effects: Effects::UNKNOWN,
            failure: Failure::Never,
            steals: Vec::new(),
            result: ResultOwnership::Owned,
            publishes_frames: false,
        }
    }

    /// A yield. Calling it with a buffer and some values saves the function's live values in that buffer, and
    /// returns the others from the function, which steals them. The call gives what is `sent` on resumption.
    ///
    /// The buffer is an `i64`, the address of [`Code::buffer_bytes`](crate::Code::buffer_bytes) bytes. While the
    /// function sleeps, its first word is compiled code that resumes, given the buffer and what is sent. Resuming
    /// sets that word to zero.
    pub fn suspension(name: impl Into<String>, yielded: &[Type], sent: &[Type]) -> Self {
        Self::new(name, Signature::new(&[&[Type::I64], yielded].concat(), sent), Target::Suspend)
    }

    /// The same, with the sign of each `i8` and `i16` parameter. A native function that has any needs this.
    #[must_use]
    pub fn with_signs(mut self, signs: &[Sign]) -> Self {
        self.prototype.signs = signs.into();
        self
    }

    /// The same, with the layout of its results. A native function needs this if it has two, of at most four bytes each.
    #[must_use]
    pub fn with_pair(mut self, pair: Pair) -> Self {
        self.prototype.pair = Some(pair);
        self
    }

    /// The same, as a variadic C function with this many parameters before its `...`. The signature lists all the
    /// arguments of the call.
    #[must_use]
    pub fn variadic_after(mut self, fixed_parameters: usize) -> Self {
        self.prototype.variadic_after = Some(fixed_parameters);
        self
    }

    /// The same, taking over the references of the arguments with these numbers.
    #[must_use]
    pub fn stealing(self, arguments: &[usize]) -> Self {
        Self { steals: arguments.into(), ..self }
    }

    /// The same, with counted results that stay alive until one of these classes is written.
    #[must_use]
    pub fn lending_from(self, classes: impl Into<AliasSet>) -> Self {
        Self { result: ResultOwnership::Borrowed(classes.into()), ..self }
    }

    /// The same, for a function that finds its callers in the runtime's own records. Each call that is not inlined
    /// comes between a [`PublishFrames`](super::LanguageOperation::PublishFrames) and a `WithdrawFrames`. Those
    /// get the frames' slots if its effects have [`May::INSPECT`], and with only [`May::TRACE`] the rest.
    #[must_use]
    pub fn publishing_frames(self) -> Self {
        Self { publishes_frames: true, ..self }
    }

    /// The same with narrower effects.
    #[must_use]
    pub fn with_effects(self, effects: Effects) -> Self {
        Self { effects, ..self }
    }

    /// The same with a failure convention.
    #[must_use]
    pub fn with_failure(self, failure: Failure) -> Self {
        Self { failure, ..self }
    }

    /// Whether its caller may never go on: because it is abandoned, jumped over or not resumed.
    #[inline]
    pub(crate) fn may_drop_caller(&self) -> bool {
        !self.target.is_native() || self.effects.may.contains(May::JUMP)
    }

    /// Checks that it says all that a call needs.
    pub(crate) fn check_callable(&self) -> Result<(), Fault> {
        if self.target.is_native() {
            self.prototype.check_complete(&self.signature)
        } else {
            Ok(())
        }
    }

    pub(super) fn check(&self) -> Result<(), Fault> {
        let Signature { parameters, results, rest } = &self.signature;
        self.signature.check()?;
        self.prototype.check(&self.signature)?;
        let status = match self.failure {
            Failure::Never => Some(&Type::Bool),
            Failure::Sentinel(_) => results.first(),
            Failure::Flag => results.get(1),
        };
        if status.is_none_or(|ty| ty.is_float()) {
            return Err(Fault::Declaration(
                "the result that signals failure is missing or a float",
            ));
        }
        let is_counted = |&at: &usize| parameters.get(at).or(rest.as_ref()) == Some(&Type::Counted);
        if !self.steals.iter().all(is_counted) {
            return Err(Fault::Declaration("only a counted argument can be stolen"));
        }
        let cause = match (self.result, self.target) {
            (ResultOwnership::Borrowed(_), _) if !results.contains(&Type::Counted) => {
                "only a counted result can be borrowed"
            }
            (ResultOwnership::Borrowed(AliasSet::NONE), _) => {
                "a borrowed result must be borrowed from some alias class"
            }
            (ResultOwnership::Borrowed(_), Target::Entry(_) | Target::IndirectCompiled) => {
                "compiled code returns owned references only"
            }
            (_, Target::Suspend) if parameters.first() != Some(&Type::I64) || rest.is_some() => {
                "a suspension takes a buffer's address, and then what its function returns"
            }
            (_, Target::Suspend) if self.effects != Effects::UNKNOWN => {
                "anything can happen during a suspension"
            }
            (_, Target::Suspend) if self.publishes_frames => {
                "frames cannot stay published during a suspension"
            }
            _ if self.publishes_frames
                && !self.effects.may.intersects(May::INSPECT | May::TRACE) =>
            {
                "frames are published only for a callee that may trace or inspect them"
            }
            _ => return Ok(()),
        };
        Err(Fault::Declaration(cause))
    }
}
