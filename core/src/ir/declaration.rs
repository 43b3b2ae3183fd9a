//! What the embedder declares about a function that compiled code can call.

use alloc::string::String;
use alloc::vec::Vec;

use super::{AliasSet, Effects, Entry, Fault, ResultOwnership, Type, limits};

/// The types that a function takes and returns, by the System V convention.
#[derive(PartialEq, Eq, Debug, Default, Clone)]
pub struct Signature {
    /// The parameters.
    pub parameters: Vec<Type>,
    /// At most two results, returned as a C struct of 8-byte fields would be.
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

    pub(crate) fn check(&self) -> Result<(), Fault> {
        if self.results.len() > limits::RESULTS {
            return Err(Fault::Limit { what: "results", limit: limits::RESULTS });
        }
        let mut types = self.parameters.iter().chain(&self.results).chain(&self.rest);
        if types.any(|&ty| ty == Type::Void) { Err(Fault::VoidValue) } else { Ok(()) }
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
}

impl Declaration {
    /// A function with the worst effects, which borrows its arguments and cannot fail.
    pub fn new(name: impl Into<String>, signature: Signature, target: Target) -> Self {
        Self {
            name: name.into(),
            signature,
            target,
            effects: Effects::UNKNOWN,
            failure: Failure::Never,
            steals: Vec::new(),
            result: ResultOwnership::Owned,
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

    pub(super) fn check(&self) -> Result<(), Fault> {
        let Signature { parameters, results, rest } = &self.signature;
        self.signature.check()?;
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
            _ => return Ok(()),
        };
        Err(Fault::Declaration(cause))
    }
}
