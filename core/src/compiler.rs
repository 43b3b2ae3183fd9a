//! The pipeline: which stages run, and in which order.

use alloc::boxed::Box;

use crate::analysis::Layout;
use crate::code::Code;
use crate::ir::{Error, Function, Language, Opcode, Schema};
use crate::lower::{Capabilities, Expansions, Lowerer};
use crate::metadata::Encoder;
use crate::opt::{
    self, Admission, Carrier, Cleaner, Cleaning, Escape, Inliner, Inlining, Log, Passes, Peeler,
    Sinker, Trimmer, Unboxer, Workbench,
};
use crate::regalloc::{self, Allocator, Input};
use crate::x64::{CpuFeatures, Emitter, Selector, abi};

/// How to compile.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Options {
    /// What the processor has. The default is the baseline, SSE2.
    pub features: CpuFeatures,
    /// The optional passes that run.
    pub passes: Passes,
    /// Whether to prove each register allocation right. This is for testing Ripcord itself.
    pub check_allocation: bool,
    /// Whether speculative exits can be forced at run time, to test an embedder's frame states.
    pub stress: bool,
    /// Whether the code remembers the IR instruction and source position of each machine instruction,
    /// for listings and profilers. That takes more memory than the code itself.
    pub origins: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            features: CpuFeatures::empty(),
            passes: Passes::all(),
            check_allocation: false,
            stress: false,
            origins: false,
        }
    }
}

/// A step of the pipeline. One with nothing to do is skipped, and some run more than once.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Stage {
    /// Checks the IR.
    Verify,
    /// Turns variables into SSA values.
    Promote,
    /// Folds, numbers values, and removes needless checks and accesses.
    Simplify,
    /// Removes dead code.
    Sweep,
    /// Puts callees' bodies in place of calls.
    Inline,
    /// Drops the slots, polls and hints that nothing can observe.
    Trim,
    /// Merges blocks and threads jumps.
    Clean,
    /// Peels the first iteration off loops.
    Peel,
    /// Keeps what a loop stores and loads again in a variable.
    Carry,
    /// Passes raw values in place of boxes.
    Unbox,
    /// Removes allocations, or puts them off.
    Escape,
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
    /// What to inline.
    pub inlining: Inlining,
    stages: Box<Stages>,
}

/// The working memory of every stage.
#[derive(Default)]
struct Stages {
    bench: Workbench,
    inliner: Inliner,
    trimmer: Trimmer,
    cleaner: Cleaner,
    peeler: Peeler,
    carrier: Carrier,
    unboxer: Unboxer,
    escape: Escape,
    sinker: Sinker,
    layout: Layout,
    lowerer: Lowerer,
    selector: Selector,
    allocator: Allocator,
    emitter: Emitter,
    metadata: Encoder,
}

impl Compiler {
    /// A compiler whose working memory will grow to suit the largest function that it is given.
    pub fn new(options: Options) -> Self {
        Self { options, inlining: Inlining::default(), stages: Box::default() }
    }

    /// Checks a function without compiling it or changing it.
    pub fn verify(&mut self, function: &Function, schema: &Schema) -> Result<(), Error> {
        self.start(&mut function.clone(), schema, &mut |_, _| {}).admit(Admission::Function(&[]))
    }

    /// What the passes did to the function compiled last, and why.
    pub fn log(&self) -> &Log {
        &self.stages.bench.log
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
        run.admit(Admission::Function(&[]))?;
        run.optimize(language)?;
        run.lower(language)?;
        run.generate()
    }

    fn start<'a>(
        &'a mut self,
        function: &'a mut Function,
        schema: &'a Schema,
        observer: &'a mut dyn FnMut(Stage, &Function),
    ) -> Run<'a> {
        self.stages.bench.log.clear();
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

/// One function on its way through the stages. The graph is up to date between methods.
struct Run<'a> {
    stages: &'a mut Stages,
    options: Options,
    inlining: &'a Inlining,
    function: &'a mut Function,
    schema: &'a Schema,
    observer: &'a mut dyn FnMut(Stage, &Function),
}

impl Run<'_> {
    fn done(&mut self, stage: Stage) {
        (self.observer)(stage, self.function);
    }

    /// Verifies the embedder's IR and brings it into SSA form.
    fn admit(&mut self, admission: Admission<'_>) -> Result<(), Error> {
        self.stages.bench.verify(self.function, self.schema, admission)?;
        self.done(Stage::Verify);
        if self.stages.bench.promote(self.function)? {
            self.done(Stage::Promote);
        }
        self.stages.bench.verify_pointers(self.function, self.schema, admission)
    }

    fn optimize(&mut self, language: &mut dyn Language) -> Result<(), Error> {
        self.simplify();
        if self.has(Passes::INLINE) {
            let Stages { inliner, bench, .. } = self.stages;
            if inliner.run(
                self.function,
                self.schema,
                bench,
                (language, self.inlining, self.options.passes),
            )? {
                self.done(Stage::Inline);
                self.simplify();
            }
        }
        opt::remove_hints(
            self.function,
            &self.stages.bench,
            &[Opcode::Count, Opcode::RefuseInlining],
        );
        if opt::speculates(self.function) {
            self.speculate()?;
        }
        opt::remove_hints(self.function, &self.stages.bench, &[Opcode::HasType]);
        self.sweep();
        Ok(())
    }

    /// The passes that only code with states or the language's operations needs.
    fn speculate(&mut self) -> Result<(), Error> {
        if self.has(Passes::TRIM) {
            self.stages.trimmer.run(self.function, self.schema, &mut self.stages.bench);
            self.done(Stage::Trim);
        }
        let mut allocations = 0..if self.function.may_have(&[Opcode::Allocate]) {
            self.function.value_count()
        } else {
            0
        };
        for _ in 0..Escape::MOST_RUNS {
            if !self.has(Passes::ESCAPE) || allocations.is_empty() {
                break;
            }
            self.sweep();
            if self.stages.escape.run(
                self.function,
                self.schema,
                &mut self.stages.bench,
                &mut allocations,
            ) {
                self.repair(Stage::Escape)?;
            }
        }
        self.unbox();
        self.clean();
        if self.has(Passes::PEEL)
            && self.stages.peeler.run(self.function, self.schema, &mut self.stages.bench)
        {
            self.stages.bench.analyze(self.function);
            self.repair(Stage::Peel)?;
            if self.has(Passes::MEMORY)
                && self.stages.carrier.run(self.function, self.schema, &mut self.stages.bench)
            {
                self.repair(Stage::Carry)?;
            }
            self.unbox();
            self.clean();
        }
        if self.has(Passes::UNBOX) {
            self.stages.sinker.run(self.function, self.schema, &mut self.stages.bench);
        }
        Ok(())
    }

    fn has(&self, pass: Passes) -> bool {
        self.options.passes.contains(pass)
    }

    /// Brings the variables that a stage has made into SSA form, and simplifies what that opens up.
    fn repair(&mut self, stage: Stage) -> Result<(), Error> {
        self.stages.bench.sweep(self.function, self.schema);
        self.stages.bench.promote(self.function)?;
        self.done(stage);
        self.simplify();
        Ok(())
    }

    fn simplify(&mut self) {
        if self.has(Passes::SIMPLIFY) {
            let passes = self.options.passes;
            if self.stages.bench.simplify(self.function, self.schema, passes) {
                self.stages.bench.simplify(self.function, self.schema, passes);
            }
            self.done(Stage::Simplify);
        }
    }

    fn unbox(&mut self) {
        if self.has(Passes::UNBOX)
            && self.stages.unboxer.run(self.function, self.schema, &mut self.stages.bench)
        {
            self.done(Stage::Unbox);
            self.simplify();
        }
    }

    fn clean(&mut self) {
        if !self.has(Passes::CLEAN) {
            return;
        }
        let cleaning = self.stages.cleaner.run(self.function, self.schema, &mut self.stages.bench);
        if cleaning != Cleaning::Nothing {
            self.done(Stage::Clean);
        }
        if cleaning == Cleaning::Threaded {
            self.simplify();
        }
    }

    fn sweep(&mut self) {
        self.stages.bench.sweep(self.function, self.schema);
        self.done(Stage::Sweep);
    }

    fn lower(&mut self, mut language: &mut dyn Language) -> Result<(), Error> {
        let first_new = self.function.value_count();
        if self.expand(&mut language)? {
            self.admit(Admission::Expansions(first_new))?;
            self.simplify();
            self.sweep();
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
        let found = self.stages.lowerer.run(
            self.function,
            self.schema,
            &self.stages.bench.graph,
            family,
        )?;
        if found {
            self.done(Stage::Lower);
        }
        Ok(found)
    }

    fn generate(self) -> Result<Code, Error> {
        let Run { stages, options, function, schema, observer, .. } = self;
        let Stages { bench, layout, selector, allocator, emitter, metadata, .. } = stages;
        let machine = &abi::machine(schema.pinned_registers());
        bench.find_loops(function);
        let (graph, loops) = (&bench.graph, bench.loops());
        layout.compute(function, graph, loops);
        selector.run(function, schema, layout, bench.uses(), (options.features, machine));
        observer(Stage::Select, function);

        let input = Input { function, graph, loops, layout, program: &selector.program, machine };
        allocator.run(input);
        if options.check_allocation {
            regalloc::check(input, &allocator.allocation)?;
        }
        observer(Stage::Allocate, function);

        emitter.run(
            input,
            schema,
            selector,
            &allocator.allocation,
            (options.stress, options.origins),
        )?;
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
        let Stages { bench, layout, selector, allocator, .. } = &mut *self.stages;
        let (graph, loops) = (&bench.graph, bench.loops());
        (Input { function, graph, loops, layout, program: &selector.program, machine }, allocator)
    }
}
