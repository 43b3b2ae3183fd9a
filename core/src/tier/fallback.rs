//! Each function's entry, and the stub that takes its callers to the interpreter while it has no code.
//!
//! Functions whose stubs would be the same share one, which is freed with the last of them.

use alloc::sync::Arc;
use alloc::vec::Vec;

use hashbrown::HashMap;

use super::{JobError, Tier, Unit};
use crate::ir::{Block, Builder, Callee, Condition, Entry, Reason, Schema, Signature, Site, Type};
use crate::runtime::{CodeId, RuntimeError};
use crate::{Compiler, Passes};

/// How compiled code calls a function that has no code: through a helper that interprets it, and counts the call.
#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub struct Fallback {
    helper: Callee,
    parameters: Vec<Type>,
    results: Vec<Type>,
    number: Option<u32>,
    stack_check: Option<Reason>,
    failure: Option<u64>,
}

impl Fallback {
    /// For a function of this signature. The helper gets the context and then the function's arguments, and returns
    /// its results. It is declared without a [`Failure`](crate::ir::Failure), and with effects that include invalidating.
    pub fn new(helper: Callee, signature: &Signature) -> Self {
        let (parameters, results) = (signature.parameters.clone(), signature.results.clone());
        Self { helper, parameters, results, number: None, stack_check: None, failure: None }
    }

    /// Gives the helper an `i32` after the context, to tell it which function is called. If the arguments tell that,
    /// leave it out: functions of one signature then share their fallback.
    pub fn with_number(self, number: u32) -> Self {
        Self { number: Some(number), ..self }
    }

    /// Checks the stack first, with an exit that has this reason and no frames.
    pub fn with_stack_check(self, reason: Reason) -> Self {
        Self { stack_check: Some(reason), ..self }
    }

    /// Exits with [`Reason::CalleeFailed`] and no frames if the first result has these bits. This is for a language
    /// whose compiled callers do not look for failures.
    pub fn with_exit_on(self, bits: u64) -> Self {
        Self { failure: Some(bits), ..self }
    }

    fn build(&self, mut b: Builder<'_>) {
        if let Some(reason) = self.stack_check {
            b.check_stack(Site::stateless(reason));
        }
        let mut arguments = alloc::vec![b.context()];
        arguments.extend(self.number.map(|number| b.i32(number as i32)));
        arguments.extend(b.parameters(Block::ENTRY));
        let first = b.call(self.helper, &arguments);
        let second = (self.results.len() > 1).then(|| b.second_result(first));
        if let Some(bits) = self.failure {
            let succeeded = b.compare_immediate(Condition::NotEqual, first, bits);
            b.guard(succeeded, Site::stateless(Reason::CalleeFailed));
        }
        let results: Vec<_> = [first].into_iter().chain(second).take(self.results.len()).collect();
        b.ret(&results);
    }
}

/// The installed stubs. Each entry that falls back on one has a reference to its key.
pub(super) type Stubs = HashMap<Arc<Fallback>, CodeId>;

/// How compiled code calls a unit.
pub(super) struct Link {
    entry: Entry,
    fallback: Arc<Fallback>,
}

impl Tier {
    /// Gives a function the entry through which compiled code calls it. That leads to the function's code whenever it has
    /// some, and otherwise to the fallback. A function that has an entry already keeps it.
    pub fn create_entry(
        &mut self,
        function: Unit,
        fallback: Fallback,
        compiler: &mut Compiler,
        schema: &Schema,
    ) -> Result<Entry, JobError> {
        if let Some(entry) = self.entry(function) {
            return Ok(entry);
        }
        let fallback = match self.stubs.get_key_value(&fallback) {
            Some((shared, _)) => shared.clone(),
            None => self.add_stub(fallback, compiler, schema)?,
        };
        let entry = match self.runtime.create_entry(Some(self.stubs[&fallback])) {
            Ok(entry) => entry,
            Err(error) => {
                self.release_stub(fallback);
                return Err(error.into());
            }
        };
        self.units[function].link = Some(Link { entry, fallback });
        self.link(function, self.code(function)).inspect_err(|_| self.remove_entry(function))?;
        Ok(entry)
    }

    /// A function's entry, if it has been given one.
    pub fn entry(&self, function: Unit) -> Option<Entry> {
        self.units[function].link.as_ref().map(|link| link.entry)
    }

    /// Sends a unit's compiled callers to `code`, or to the interpreter.
    pub(super) fn link(&mut self, unit: Unit, code: Option<CodeId>) -> Result<(), RuntimeError> {
        // The embedder may have invalidated it through the runtime. Its next exit then discards it.
        let code = code.filter(|&code| self.runtime.is_valid(code));
        self.entry(unit).map_or(Ok(()), |entry| self.runtime.set_entry(entry, code))
    }

    pub(super) fn remove_entry(&mut self, unit: Unit) {
        if let Some(Link { entry, fallback }) = self.units[unit].link.take() {
            // It is unknown only if the embedder has freed it through the runtime.
            _ = self.runtime.free_entry(entry);
            self.release_stub(fallback);
        }
    }

    fn add_stub(
        &mut self,
        fallback: Fallback,
        compiler: &mut Compiler,
        schema: &Schema,
    ) -> Result<Arc<Fallback>, JobError> {
        let (ticket, signature) =
            (self.runtime.ticket(), Signature::new(&fallback.parameters, &fallback.results));
        let function = self.spare_function.get_or_insert_default();
        fallback.build(function.build(schema, "fallback", &signature));
        // A stub has nothing to optimize.
        let passes = core::mem::replace(&mut compiler.options.passes, Passes::empty());
        let code = compiler.compile(function, schema, &mut ());
        compiler.options.passes = passes;
        let code =
            code.map_err(|error| JobError::Compile(compiler.explain(error, function, schema)))?;
        let (code, fallback) = (self.install(code, ticket)?, Arc::new(fallback));
        self.stubs.insert(fallback.clone(), code);
        Ok(fallback)
    }

    fn release_stub(&mut self, fallback: Arc<Fallback>) {
        /// This one and the table's.
        const LAST_REFERENCES: usize = 2;
        if Arc::strong_count(&fallback) == LAST_REFERENCES
            && let Some(code) = self.stubs.remove(&fallback)
        {
            // It goes on serving installed callers for as long as there are any.
            _ = self.runtime.free(code);
        }
    }
}
