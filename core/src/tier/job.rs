//! One compile, from its ticket to its installed code.
//!
//! A job has its ticket before the embedder sees it, and installs only what was built in it, so no translation can be
//! older than its ticket. It borrows nothing: the translation can read the whole runtime, or run on another thread.

use alloc::boxed::Box;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;

use super::unit::Status;
use super::{Tier, Unit};
use crate::ir::{self, Builder, Function, Schema, Signature};
use crate::runtime::{CodeId, Embedder, RuntimeError, Thread, Ticket};
use crate::{Code, Compiler, Language, Stage};

/// An [`Embedder`] that has a tier.
pub trait Context: Embedder {
    /// Calls `work` with the tier and this context's thread. If threads share the tier, lock it here.
    fn with_tier<T>(&mut self, work: impl FnOnce(&mut Tier, &Thread) -> T) -> T;

    /// Frees the discarded code that is no longer running, and releases the counted objects that it retained. Installing
    /// does this too. The rule of [`Runtime::reclaim`](crate::runtime::Runtime::reclaim) holds for both.
    fn reclaim_code(&mut self) {
        let unused = self.with_tier(|tier, thread| {
            tier.runtime.reclaim([thread]);
            tier.unused_objects()
        });
        unused.into_iter().for_each(|object| self.release(object));
    }
}

/// Why a job gave its unit no code.
#[derive(Clone, PartialEq, Eq, Debug)]
#[non_exhaustive]
pub enum JobError {
    /// The function did not compile, as [`Compiler::explain`] says here.
    Compile(String),
    /// One activation would take more than this many bytes, which is [`Policy::stack_bytes`](super::Policy::stack_bytes).
    FrameTooLarge(usize),
    /// The runtime refused the code.
    Runtime(RuntimeError),
    /// The job was installed before it was compiled.
    NotCompiled,
    /// The unit was removed meanwhile.
    Removed,
}

impl From<RuntimeError> for JobError {
    fn from(error: RuntimeError) -> Self {
        Self::Runtime(error)
    }
}

impl fmt::Display for JobError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Compile(explanation) => f.write_str(explanation),
            Self::FrameTooLarge(bytes) => write!(f, "its frame takes more than {bytes} bytes"),
            Self::Runtime(error) => error.fmt(f),
            Self::NotCompiled => f.write_str("nothing was compiled"),
            Self::Removed => f.write_str("the unit was removed while it was being compiled"),
        }
    }
}

impl core::error::Error for JobError {}

/// The task of compiling one unit: [`build`](Self::build), [`compile`](Self::compile), then [`install`](Self::install).
/// Read the facts that the code will assume only once you have this.
///
/// The unit is interpreted meanwhile, and for good if the job is dropped.
#[must_use]
pub struct Job(Box<Work>);

struct Work {
    unit: Unit,
    ticket: Ticket,
    may_guess: bool,
    function: Function,
    /// Otherwise the function is what an earlier compile left.
    is_built: bool,
    outcome: Result<Code, JobError>,
}

impl Job {
    /// What to translate.
    pub fn unit(&self) -> Unit {
        self.0.unit
    }

    /// [`Tier::may_guess`] of that unit.
    pub fn may_guess(&self) -> bool {
        self.0.may_guess
    }

    /// Starts the translation, as [`Function::build`] does.
    pub fn build<'a>(
        &'a mut self,
        schema: &'a Schema,
        name: &str,
        signature: &Signature,
    ) -> Builder<'a> {
        self.0.is_built = true;
        self.0.function.build(schema, name, signature)
    }

    /// Compiles what has been built. Any error is reported by [`install`](Self::install).
    pub fn compile(
        &mut self,
        compiler: &mut Compiler,
        schema: &Schema,
        language: &mut dyn Language,
    ) {
        self.compile_observed(compiler, schema, language, &mut |_, _| {});
    }

    /// Compiles as [`Compiler::compile_observed`] does.
    pub fn compile_observed(
        &mut self,
        compiler: &mut Compiler,
        schema: &Schema,
        language: &mut dyn Language,
        observer: &mut dyn FnMut(Stage, &Function),
    ) {
        let outcome = compiler.compile_observed(self.take_built(), schema, language, observer);
        self.record(outcome, compiler, schema);
    }

    /// Compiles as [`Compiler::compile_to_page`] does.
    #[cfg(feature = "disassembler")]
    pub fn compile_to_page(
        &mut self,
        compiler: &mut Compiler,
        schema: &Schema,
        language: &mut dyn Language,
        clock: &dyn Fn() -> core::time::Duration,
    ) -> crate::Page {
        let page = compiler.compile_to_page(self.take_built(), schema, language, clock);
        self.record(page.outcome.clone(), compiler, schema);
        page
    }

    /// The function, for dumps. Compiling leaves it optimized and lowered.
    pub fn function(&self) -> &Function {
        &self.0.function
    }

    /// What compiling gave, if it succeeded.
    pub fn code(&self) -> Option<&Code> {
        self.0.outcome.as_ref().ok()
    }

    /// Calls [`Code::resolve_handles`], if compiling succeeded. No object may move between this and [`install`](Self::install).
    pub fn resolve_handles(&mut self, resolve: impl FnMut(u64) -> u64) {
        if let Ok(code) = &mut self.0.outcome {
            code.resolve_handles(resolve);
        }
    }

    /// Makes the code its unit's, and sends the unit's entry to it. The code retains its counted objects until it is freed.
    ///
    /// After an error, go on interpreting. The tier tries again later if an assumption broke or a callee was removed
    /// meanwhile, or if memory for code was full. Otherwise it never does.
    pub fn install(self, context: &mut impl Context) -> Result<CodeId, JobError> {
        // Before any other thread can enter the code.
        self.code()
            .into_iter()
            .flat_map(Code::counted_objects)
            .for_each(|object| context.retain(object));
        let (outcome, unused) = context.with_tier(|tier, thread| {
            tier.runtime.reclaim([thread]);
            (tier.finish_job(*self.0), tier.unused_objects())
        });
        unused.into_iter().for_each(|object| context.release(object));
        outcome
    }

    /// If nothing has been built, the compiler gets an empty function and refuses that.
    fn take_built(&mut self) -> &mut Function {
        if !core::mem::take(&mut self.0.is_built) {
            self.0.function = Function::new();
        }
        &mut self.0.function
    }

    fn record(&mut self, outcome: Result<Code, ir::Error>, compiler: &Compiler, schema: &Schema) {
        let explain = |error| JobError::Compile(compiler.explain(error, &self.0.function, schema));
        self.0.outcome = outcome.map_err(explain);
    }
}

impl Tier {
    pub(super) fn start_job(&mut self, unit: Unit) -> Job {
        self.units[unit].status = Status::Compiling;
        Job(Box::new(Work {
            unit: self.units.exact(unit),
            ticket: self.runtime.ticket(),
            may_guess: self.may_guess(unit),
            function: self.spare_function.take().unwrap_or_default(),
            is_built: false,
            outcome: Err(JobError::NotCompiled),
        }))
    }

    fn finish_job(
        &mut self,
        Work { unit, ticket, function, outcome, .. }: Work,
    ) -> Result<CodeId, JobError> {
        self.spare_function = Some(function);
        let outcome = outcome.and_then(|code| self.adopt(unit, code, ticket));
        if let Err(error) = &outcome
            && self.has(unit)
        {
            self.note_failure(unit, error);
        }
        outcome
    }

    fn adopt(&mut self, unit: Unit, code: Code, ticket: Ticket) -> Result<CodeId, JobError> {
        let objects: Vec<_> = code.counted_objects().collect();
        let installed =
            if self.has(unit) { self.install(code, ticket) } else { Err(JobError::Removed) };
        let code = installed.inspect_err(|_| self.refused_objects.extend(objects))?;
        if let Err(error) = self.link(unit, Some(code)) {
            self.runtime.free(code)?;
            return Err(error.into());
        }
        self.owners.insert(code, unit);
        let state = &mut self.units[unit];
        state.status = Status::Compiled(code);
        // It may have paused while it waited for the job.
        state.wait(0);
        Ok(code)
    }

    pub(super) fn install(&mut self, code: Code, ticket: Ticket) -> Result<CodeId, JobError> {
        let stack_bytes = code.stack_bytes();
        if stack_bytes > self.policy.stack_bytes {
            return Err(JobError::FrameTooLarge(self.policy.stack_bytes));
        }
        let code = self.runtime.install(code, ticket)?;
        self.largest_stack_bytes = self.largest_stack_bytes.max(stack_bytes);
        Ok(code)
    }

    fn note_failure(&mut self, unit: Unit, error: &JobError) {
        // The world has changed under the job, which says nothing against the unit.
        if let JobError::Runtime(RuntimeError::Broken(_) | RuntimeError::UnknownEntry(_)) = error {
            return self.back_off(unit);
        }
        let function = self.units[unit].function;
        self.units[function].failures += 1;
        match error {
            JobError::Runtime(RuntimeError::Full) => self.back_off(unit),
            _ => self.units[unit].give_up(),
        }
    }

    fn unused_objects(&mut self) -> Vec<u64> {
        let mut objects = self.runtime.unused_objects();
        objects.append(&mut self.refused_objects);
        objects
    }
}
