//! The pipeline: which stages run, and in which order.

use alloc::boxed::Box;

use crate::analysis::{Graph, Layout, Loops};
use crate::code::Code;
use crate::ir::{Error, Function, Schema};
use crate::lower::{Capabilities, Expansions, Language, Lowerer};
use crate::metadata::Encoder;
use crate::opt::{Edges, Promoter, Simplifier, Sweeper};
use crate::regalloc::{self, Allocator, Input};
use crate::verify::{self, Verifier};
use crate::x64::{CpuFeatures, Emitter, Selector, abi};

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
    stages: Box<Stages>,
}

/// The working memory of every stage.
#[derive(Default)]
struct Stages {
    graph: Graph,
    loops: Loops,
    layout: Layout,
    verifier: Verifier,
    promoter: Promoter,
    simplifier: Simplifier,
    sweeper: Sweeper,
    lowerer: Lowerer,
    selector: Selector,
    allocator: Allocator,
    emitter: Emitter,
    metadata: Encoder,
}

impl Compiler {
    /// A compiler whose working memory will grow to suit the largest function that it is given.
    pub fn new(options: Options) -> Self {
        Self { options, stages: Box::default() }
    }

    /// Checks a function without compiling it or changing it.
    pub fn verify(&mut self, function: &Function, schema: &Schema) -> Result<(), Error> {
        self.start(&mut function.clone(), schema, &mut |_, _| {}).admit(Admission::First)
    }

    /// Compiles a function, which is left in its optimized and lowered form. After an error the
    /// compiler is as usable as before, and the function must be built anew.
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
        let mut run = self.start(function, schema, observer);
        run.admit(Admission::First)?;
        run.optimize();
        run.lower(language)?;
        run.generate()
    }

    fn start<'a>(
        &'a mut self,
        function: &'a mut Function,
        schema: &'a Schema,
        observer: &'a mut dyn FnMut(Stage, &Function),
    ) -> Run<'a> {
        Run { stages: &mut self.stages, options: self.options, function, schema, observer }
    }
}

/// Which IR is being admitted.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Admission {
    First,
    /// The language's expansions, whose values start at this number. Their effects are the declared
    /// ones of the operations that they replace, which have been checked.
    Expansions(usize),
}

/// One function on its way through the stages. The graph is up to date between methods.
struct Run<'a> {
    stages: &'a mut Stages,
    options: Options,
    function: &'a mut Function,
    schema: &'a Schema,
    observer: &'a mut dyn FnMut(Stage, &Function),
}

/// The passes skip these blocks, which would be left naming values that are gone.
fn drop_unreachable(function: &mut Function, graph: &Graph) {
    if graph.order().len() < function.blocks.len() {
        let unreachable = function.blocks.ids().filter(|&block| !graph.is_reachable(block));
        unreachable.for_each(|block| function.remove_block(block));
    }
}

impl Run<'_> {
    fn done(&mut self, stage: Stage) {
        (self.observer)(stage, self.function);
    }

    /// Verifies the embedder's IR and brings it into SSA form.
    fn admit(&mut self, admission: Admission) -> Result<(), Error> {
        let Stages { graph, verifier, promoter, .. } = self.stages;
        let (function, schema) = (&mut *self.function, self.schema);
        verify::check_outline(function)?;
        graph.compute(function);
        verifier.check(function, schema, graph)?;
        if admission == Admission::First {
            verifier.check_eager_exits(function, schema, graph)?;
        }
        (self.observer)(Stage::Verify, function);
        drop_unreachable(function, graph);
        if !function.variables.is_empty() || !function.states.frames.is_empty() {
            promoter.run(function, graph)?;
            (self.observer)(Stage::Promote, function);
        }
        let first_new = if let Admission::Expansions(first) = admission { first } else { 0 };
        verifier.check_derived_pointers(function, schema, graph, first_new)
    }

    fn optimize(&mut self) {
        if self.options.simplify {
            if self.stages.simplifier.run(self.function, self.schema, &self.stages.graph)
                == Edges::Changed
            {
                self.stages.graph.compute(self.function);
                drop_unreachable(self.function, &self.stages.graph);
            }
            self.done(Stage::Simplify);
        }
        self.sweep();
    }

    fn sweep(&mut self) {
        self.stages.sweeper.run(self.function, self.schema, &self.stages.graph);
        self.done(Stage::Sweep);
    }

    fn lower(&mut self, mut language: &mut dyn Language) -> Result<(), Error> {
        let first_new = self.function.value_count();
        if self.expand(&mut language)? {
            self.admit(Admission::Expansions(first_new))?;
            self.optimize();
        }
        let features = self.options.features;
        let (counts_ones, rounds) =
            (features.contains(CpuFeatures::POPCNT), features.contains(CpuFeatures::SSE41));
        if self.expand(&mut Capabilities { counts_ones, rounds })? {
            self.sweep();
        }
        Ok(())
    }

    fn expand(&mut self, family: &mut impl Expansions) -> Result<bool, Error> {
        let found =
            self.stages.lowerer.run(self.function, self.schema, &self.stages.graph, family)?;
        if found {
            self.done(Stage::Lower);
        }
        Ok(found)
    }

    fn generate(self) -> Result<Code, Error> {
        let Run { stages, options, function, schema, observer } = self;
        let Stages {
            graph, loops, layout, sweeper, selector, allocator, emitter, metadata, ..
        } = stages;
        let machine = &abi::machine(schema.pinned_registers());
        loops.compute(function, graph);
        layout.compute(function, graph, loops);
        selector.run(function, schema, layout, sweeper.uses(), (options.features, machine));
        observer(Stage::Select, function);

        let input = Input { function, graph, loops, layout, program: &selector.program, machine };
        allocator.run(input);
        if options.check_allocation {
            regalloc::check(input, &allocator.allocation)?;
        }
        observer(Stage::Allocate, function);

        emitter.run(input, schema, selector, &allocator.allocation, options.stress)?;
        observer(Stage::Encode, function);

        let metadata = metadata.encode(function, schema, &emitter.code);
        observer(Stage::Describe, function);
        Ok(Code::new(function, &emitter.code, options.features, metadata))
    }
}

#[cfg(test)]
impl Compiler {
    /// The allocator and its input, as compiling `function` left them.
    pub(crate) fn last_allocation<'a>(
        &'a mut self,
        function: &'a Function,
        machine: &'a regalloc::Machine,
    ) -> (Input<'a>, &'a mut Allocator) {
        let Stages { graph, loops, layout, selector, allocator, .. } = &mut *self.stages;
        (Input { function, graph, loops, layout, program: &selector.program, machine }, allocator)
    }
}
