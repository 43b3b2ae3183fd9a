//! The pipeline.

use crate::code::Code;
use crate::ir::{Error, Function, Schema};
use crate::lower::Language;
use crate::x64::CpuFeatures;

/// How to compile.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Options {
    /// What the processor has. The default is the baseline, SSE2.
    pub features: CpuFeatures,
    /// Whether to fold and number values. Switch it off only to find a fault.
    pub simplify: bool,
    /// Whether to prove each register allocation right. This is for testing Ripcord itself.
    pub check_allocation: bool,
    /// Whether speculative exits can be forced at run time, to test an embedder's frame states.
    pub stress: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            features: CpuFeatures::empty(),
            simplify: true,
            check_allocation: false,
            stress: false,
        }
    }
}

/// A step of the pipeline. They run in this order, and one with nothing to do is skipped.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Stage {
    /// Checks the IR.
    Verify,
    /// Turns variables into SSA values.
    Promote,
    /// Folds constants and branches, and numbers values.
    Simplify,
    /// Removes dead code.
    Sweep,
    /// Expands the language's operations and those that the processor lacks. What it adds then goes
    /// through the stages above.
    Lower,
    /// Picks machine instructions.
    Select,
    /// Assigns registers and frame slots.
    Allocate,
    /// Writes the machine code.
    Encode,
    /// Writes the metadata.
    Describe,
}

/// Compiles functions, one at a time. It keeps its working memory, so reuse it.
pub struct Compiler {
    /// How to compile. It can be changed between functions.
    pub options: Options,
}

impl Compiler {
    /// A compiler. It allocates nothing yet.
    pub fn new(options: Options) -> Self {
        Self { options }
    }

    /// Checks a function without compiling it.
    pub fn verify(&mut self, _function: &Function, _schema: &Schema) -> Result<(), Error> {
        unimplemented!()
    }

    /// Compiles a function, which is left in its optimized and lowered form.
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
        _function: &mut Function,
        _schema: &Schema,
        _language: &mut dyn Language,
        _observer: &mut dyn FnMut(Stage, &Function),
    ) -> Result<Code, Error> {
        unimplemented!()
    }
}
