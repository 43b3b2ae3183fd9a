//! The rows of the pipeline that need the language, the options or the target.

use alloc::borrow::Cow;

use super::driver::{Compilation, Step};
use crate::ir::{Error, Opcode};
use crate::lower::{self, Blinding, Capabilities, ContextOffsets, Copies, Expansions, References};
use crate::opt::{Outcome, Properties, RefcountInsertion};
use crate::pipeline::Passes;
use crate::verify::{self, Counted};
use crate::x64::abi;

impl Compilation<'_> {
    fn expand(&mut self, family: &mut impl Expansions) -> Result<bool, Error> {
        self.memory.lowerer.run(self.function, &self.schema, &self.context.cfg, family)
    }

    /// Has the language write more IR, which `write` says whether it did.
    fn consult_language(
        &mut self,
        write: fn(&mut Self) -> Result<bool, Error>,
    ) -> Result<Outcome, Error> {
        let first_new = self.function.value_count();
        let has_written = write(self)?;
        self.refresh_schema();
        if has_written {
            self.context.admit_later(first_new);
        }
        Ok(Outcome::changed_if(has_written))
    }

    fn decode_references(&mut self) -> Result<Outcome, Error> {
        let Self { function, schema, context, memory, .. } = self;
        let found = memory.lowerer.run(function, schema, &context.cfg, &mut References(schema))?;
        Ok(Outcome::changed_if(found))
    }
}

#[derive(Default)]
pub(super) struct TargetCheck;

impl Step for TargetCheck {
    fn applies(compilation: &Compilation<'_>) -> bool {
        compilation.options.integer_only || compilation.function.may_have(&[Opcode::TailCall])
    }
    fn run(&mut self, compilation: &mut Compilation<'_>) -> Result<Outcome, Error> {
        let Compilation { function, schema, context, options, .. } = compilation;
        abi::check_room_for_tail_calls(function, schema, &context.cfg)?;
        if options.integer_only {
            verify::refuse_floats(function, schema, &context.cfg)?;
        }
        Ok(Outcome::Unchanged)
    }
}

#[derive(Default)]
pub(super) struct Inline;

impl Step for Inline {
    fn applies(compilation: &Compilation<'_>) -> bool {
        compilation.function.may_have(&[Opcode::Call, Opcode::TailCall])
            && compilation.language.inlines()
    }

    fn run(&mut self, compilation: &mut Compilation<'_>) -> Result<Outcome, Error> {
        let Compilation { function, schema, context, language, options, inlining, memory, .. } =
            compilation;
        let mut inliner = memory.inliner.take().unwrap_or_default();
        let outcome = inliner.run(
            function,
            schema,
            context,
            (*language, inlining),
            &mut |function, schema, context, needs| {
                let mut callee = Compilation {
                    function,
                    schema: Cow::Borrowed(schema),
                    embedders_schema: schema,
                    context,
                    language: &mut (),
                    options,
                    inlining,
                    memory,
                    observer: &mut |_, _| {},
                };
                callee.require(needs)
            },
        );
        memory.inliner = Some(inliner);
        compilation.refresh_schema();
        outcome
    }
}

#[derive(Default)]
pub(super) struct Refcounts(RefcountInsertion);

impl Step for Refcounts {
    fn applies(compilation: &Compilation<'_>) -> bool {
        RefcountInsertion::is_needed(compilation.function, &compilation.schema)
    }

    fn run(&mut self, compilation: &mut Compilation<'_>) -> Result<Outcome, Error> {
        let Compilation { function, schema, context, options, .. } = compilation;
        let first_new = function.value_count();
        self.0.run(function, schema, context)?;
        let counted = Counted { function, schema, cfg: &context.cfg, first_new };
        options.check_allocation.run_on_counts(counted)?;
        self.0.finish(function, context);
        Ok(Outcome::Changed)
    }
}

#[derive(Default)]
pub(super) struct DeadCode;

impl Step for DeadCode {
    fn run(&mut self, compilation: &mut Compilation<'_>) -> Result<Outcome, Error> {
        compilation.context.require_uses(compilation.function, &compilation.schema);
        Ok(Outcome::Changed)
    }
}

#[derive(Default)]
pub(super) struct LanguageOperations;

impl Step for LanguageOperations {
    fn run(&mut self, compilation: &mut Compilation<'_>) -> Result<Outcome, Error> {
        // The checks have been decided while their meaning was still known.
        compilation.context.passes -= Passes::GUARDS;
        compilation.consult_language(
            |Compilation { function, schema, context, language, memory, .. }| {
                memory.lowerer.run(function, schema, &context.cfg, language)
            },
        )
    }
}

#[derive(Default)]
pub(super) struct VisibleFrames;

impl Step for VisibleFrames {
    fn applies(compilation: &Compilation<'_>) -> bool {
        compilation.schema.publishes_frames()
    }

    fn run(&mut self, compilation: &mut Compilation<'_>) -> Result<Outcome, Error> {
        compilation.consult_language(
            |Compilation { function, schema, context, language, .. }| {
                lower::publish_frames(function, schema, &context.cfg, *language)
            },
        )
    }
}

#[derive(Default)]
pub(super) struct EncodedReferences;

impl Step for EncodedReferences {
    fn applies(compilation: &Compilation<'_>) -> bool {
        References(&compilation.schema).may_cover(compilation.function)
    }

    fn run(&mut self, compilation: &mut Compilation<'_>) -> Result<Outcome, Error> {
        compilation.decode_references()
    }
}

#[derive(Default)]
pub(super) struct PromiseTests;

impl Step for PromiseTests {
    fn applies(compilation: &Compilation<'_>) -> bool {
        compilation.function.checks_promises
    }

    fn run(&mut self, compilation: &mut Compilation<'_>) -> Result<Outcome, Error> {
        const OFFSETS: ContextOffsets = ContextOffsets {
            events: abi::EVENT_COUNTS,
            breaks: abi::LATEST_BREAK,
            stack_end: abi::STACK_END,
        };
        compilation.consult_language(
            |Compilation { function, schema, context, language, options, memory, .. }| {
                let Some(test_promises) = options.check_promises.0 else { return Ok(false) };
                memory.back_end.reports =
                    test_promises(function, schema, &context.cfg, *language, OFFSETS)?;
                Ok(true)
            },
        )
    }
}

#[derive(Default)]
pub(super) struct TestsReferences;

impl Step for TestsReferences {
    fn applies(compilation: &Compilation<'_>) -> bool {
        compilation.function.checks_promises
    }

    fn run(&mut self, compilation: &mut Compilation<'_>) -> Result<Outcome, Error> {
        compilation.decode_references()
    }
}

#[derive(Default)]
pub(super) struct Legalization(Copies);

impl Step for Legalization {
    fn run(&mut self, compilation: &mut Compilation<'_>) -> Result<Outcome, Error> {
        let lacking = compilation.options.features.lacking_opcodes();
        let has_arithmetic = compilation.expand(&mut Capabilities { lacking })?;
        let has_copies = compilation.expand(self.0.start())?;
        Ok(Outcome::changed_if(has_arithmetic || has_copies))
    }
}

#[derive(Default)]
pub(super) struct ConstantBlinding(Blinding);

impl Step for ConstantBlinding {
    fn applies(compilation: &Compilation<'_>) -> bool {
        compilation.options.blinding.is_some()
    }

    fn run(&mut self, compilation: &mut Compilation<'_>) -> Result<Outcome, Error> {
        self.0.secret = compilation.options.blinding.unwrap_or_default();
        compilation.expand(&mut self.0).map(Outcome::changed_if)
    }
}

/// A walk that follows another pass uses what the walk before has found out. This is for when none has followed.
#[derive(Default)]
pub(super) struct SecondWalk;

impl Step for SecondWalk {
    fn applies(compilation: &Compilation<'_>) -> bool {
        compilation.context.has_unused_facts() || !compilation.context.has(Properties::SIMPLIFIED)
    }

    fn run(&mut self, compilation: &mut Compilation<'_>) -> Result<Outcome, Error> {
        if compilation.context.has_unused_facts() {
            compilation.context.preserve_only(Properties::all() - Properties::SIMPLIFIED);
            compilation.require(Properties::SIMPLIFIED)?;
        }
        Ok(Outcome::Unchanged)
    }
}
