//! The compiler as an embedder sees it.

mod code;
mod options;
mod pipeline;

use alloc::boxed::Box;
use alloc::format;
use alloc::string::String;

pub use self::code::Code;
pub use self::options::{Options, Stage};
use self::pipeline::{Run, Stages};
use crate::ir::text::{Name, Printer};
use crate::ir::{Error, Function, Language, Schema};
use crate::opt::{Admission, Inlining, Log};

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
    stages: Box<Stages>,
    /// Whether a compile has begun and not ended, as when a callback has panicked.
    is_interrupted: bool,
}

impl Compiler {
    /// A compiler whose working memory will grow to suit the largest function that it is given.
    pub fn new(options: Options) -> Self {
        Self {
            options,
            inlining: Inlining::default(),
            stages: Box::default(),
            is_interrupted: false,
        }
    }

    /// Checks a function without compiling it or changing it.
    pub fn verify(&mut self, function: &Function, schema: &Schema) -> Result<(), Error> {
        let outcome = self
            .start(&mut function.clone(), schema, &mut |_, _| {})
            .admit(Admission::Function(&[]));
        self.is_interrupted = false;
        outcome
    }

    /// Describes the error that the latest compile of `function` gave: the function or inlined callee, the
    /// instruction with its source position, and the cause.
    pub fn explain(&self, error: Error, function: &Function, schema: &Schema) -> String {
        let culprit =
            if error.inlined.is_some() { self.stages.inliner.latest_body() } else { function };
        format!("in {}: {}", Name(culprit.name()), Printer::new(culprit, schema).error(error))
    }

    /// What the passes did to the function compiled last, and why.
    pub fn log(&self) -> &Log {
        &self.stages.bench.log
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
        let outcome = self.start(function, schema, observer).all(language);
        self.is_interrupted = false;
        outcome
    }

    fn start<'a>(
        &'a mut self,
        function: &'a mut Function,
        schema: &'a Schema,
        observer: &'a mut dyn FnMut(Stage, &Function),
    ) -> Run<'a> {
        if core::mem::replace(&mut self.is_interrupted, true) {
            *self.stages = Stages::default();
        }
        self.stages.bench.log.clear();
        function.budget = Some(self.options.memory_budget).filter(|&bytes| bytes < usize::MAX);
        Run {
            stages: &mut self.stages,
            options: self.options,
            inlining: &self.inlining,
            function,
            schema,
            observer,
        }
    }
}
