//! The compiler as an embedder sees it.

mod back_end;
mod checks;
mod code;
mod driver;
mod options;
mod steps;

use alloc::boxed::Box;
use alloc::format;
use alloc::string::String;

pub use self::checks::PromiseCheck;
pub use self::code::Code;
use self::driver::{Compilation, Memory};
pub use self::options::Options;
use crate::ir::text::{Name, Printer};
use crate::ir::{Budget, Error, Footprint, Function, Language, Schema};
use crate::opt::{Inlining, Log, PassContext};
use crate::pipeline::{Passes, Stage};

/// Compiles functions, one at a time. It keeps its working memory, so reuse it.
///
/// ```
/// use ripcord_core::ir::{Block, Function, Schema, Signature, Type};
/// use ripcord_core::{Compiler, Options};
///
/// let (schema, mut function) = (Schema::new(), Function::new());
/// let mut b = function.build(&schema, "negate", &Signature::new(&[Type::I64], &[Type::I64]));
/// let negated = b.neg(b.parameters(Block::ENTRY)[0]);
/// b.ret(&[negated]);
///
/// let code = Compiler::new(Options::default()).compile(&mut function, &schema, &mut ())?;
/// assert_eq!(code.name(), "negate");
/// # Ok::<(), ripcord_core::ir::Error>(())
/// ```
pub struct Compiler {
    /// How to compile. It can be changed between functions.
    pub options: Options,
    /// What to inline.
    pub inlining: Inlining,
    memory: Box<Memory>,
    context: Box<PassContext>,
    /// Whether a compile has begun and not ended, as when a callback has panicked.
    is_interrupted: bool,
    /// What the stages' tables may hold, for functions and for their callees. Only a compile with a budget counts that.
    kept: Option<[Footprint; 2]>,
}

/// One part in this many of a budget is for the tables that earlier compiles have left. It is set aside even if there
/// are none, so that whether a function fits does not depend on what was compiled before.
const KEPT_SHARE: usize = 8;

impl Compiler {
    /// A compiler whose working memory will grow to suit the largest function that it is given.
    pub fn new(options: Options) -> Self {
        Self {
            options,
            inlining: Inlining::default(),
            memory: Box::default(),
            context: Box::default(),
            is_interrupted: false,
            kept: Some(Default::default()),
        }
    }

    /// Checks a function without compiling it or changing it.
    pub fn verify(&mut self, function: &Function, schema: &Schema) -> Result<(), Error> {
        self.budget().check(function)?;
        let mut copy = function.clone();
        self.start(&mut copy, Passes::empty());
        self.run(&mut copy, schema, &mut (), &mut |_, _| {}, Some(Stage::Assert))
    }

    /// Describes the error that the latest compile of `function` gave: the function or inlined callee, the
    /// instruction with its source position, and the cause.
    pub fn explain(&self, error: Error, function: &Function, schema: &Schema) -> String {
        let inliner = self.memory.inliner.as_ref().filter(|_| error.inlined.is_some());
        let culprit = inliner.map_or(function, |inliner| inliner.latest_body());
        format!("in {}: {}", Name(culprit.name()), Printer::new(culprit, schema).error(error))
    }

    /// What the passes did to the function compiled last, and why.
    pub fn log(&self) -> &Log {
        &self.context.log
    }

    /// Compiles a function, which is left in its optimized and lowered form. After an error the
    /// compiler is as usable as before, [`explain`](Self::explain) describes it, and the function must be built anew.
    pub fn compile(
        &mut self,
        function: &mut Function,
        schema: &Schema,
        language: &mut dyn Language,
    ) -> Result<Code, Error> {
        self.compile_observed(function, schema, language, &mut |_, _| {})
    }

    /// Compiles a function, and shows it to `observer` after each stage.
    pub fn compile_observed(
        &mut self,
        function: &mut Function,
        schema: &Schema,
        language: &mut dyn Language,
        observer: &mut dyn FnMut(Stage, &Function),
    ) -> Result<Code, Error> {
        function.checks_promises = self.options.check_promises.is_on();
        let mut passes = self.options.passes;
        if function.checks_promises {
            // It makes copies of boxes that have no identity, and the tests compare references by their bits.
            passes -= Passes::UNBOX;
        }
        self.start(function, passes);
        let outcome = self.run(function, schema, language, observer, None);
        let code = self.memory.back_end.code.take();
        outcome.map(|()| code.expect("the last row makes the code"))
    }

    fn budget(&self) -> Budget {
        let bytes = Some(self.options.memory_budget).filter(|&bytes| bytes < usize::MAX);
        Budget::new(bytes.map(|bytes| bytes - bytes / KEPT_SHARE))
    }

    fn keeps_too_much(&self) -> bool {
        let most = self.options.memory_budget / KEPT_SHARE;
        let fits =
            |[own, callees]: &[Footprint; 2]| own.bytes().saturating_add(callees.bytes()) <= most;
        self.options.memory_budget < usize::MAX && !self.kept.as_ref().is_some_and(fits)
    }

    fn finish(&mut self, function: &Function) {
        self.is_interrupted = false;
        self.context.log.locals.clone_from(&function.locals);
        if function.budget.bytes.is_none() {
            self.kept = None;
        } else if let Some([own, callees]) = &mut self.kept {
            own.include(&Footprint::of(function));
            self.memory.inliner.iter().for_each(|inliner| callees.include(inliner.footprint()));
        }
    }

    fn start(&mut self, function: &mut Function, passes: Passes) {
        if core::mem::replace(&mut self.is_interrupted, true) || self.keeps_too_much() {
            let mut fresh = Self::new(self.options);
            core::mem::swap(&mut fresh.inlining, &mut self.inlining);
            fresh.is_interrupted = true;
            *self = fresh;
        }
        self.context.start(passes, &[]);
        function.budget = self.budget();
    }

    fn run(
        &mut self,
        function: &mut Function,
        schema: &Schema,
        language: &mut dyn Language,
        observer: &mut dyn FnMut(Stage, &Function),
        end: Option<Stage>,
    ) -> Result<(), Error> {
        let outcome = function.check_room(0).map_err(Error::from).and_then(|()| {
            let mut compilation = Compilation {
                schema: function.schema(schema),
                function,
                embedders_schema: schema,
                context: &mut self.context,
                language,
                options: &self.options,
                inlining: &self.inlining,
                memory: &mut self.memory,
                observer,
            };
            compilation.run_rows(end)
        });
        self.finish(function);
        outcome
    }
}
