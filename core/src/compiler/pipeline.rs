//! The pipeline: which stages run, and in which order.

use alloc::boxed::Box;
use alloc::vec::Vec;

use super::checks::Checks;
use super::{Code, Options, Stage};
use crate::analysis::Layout;
use crate::ir::{BrokenPromise, Error, Function, Language, Opcode, Schema, SiteId};
use crate::lower::{self, Capabilities, Copies, Expansions, Lowerer, References, Witnesses};
use crate::metadata::Encoder;
use crate::opt::{
    self, Admission, BarrierPlacer, BoxSinking, Candidates, CfgSimplification, Cleaning,
    EmptyBlocks, Escape, Inliner, Inlining, Passes, Peeler, RefcountInsertion, Round,
    ScalarPromotion, Subject, Trimmer, Unboxer, UniqueBoxes, Workbench,
};
use crate::regalloc::{Allocator, Input};
use crate::verify::{self, Counted};
use crate::x64::{CpuFeatures, Emitter, Extras, Selector, Setting, abi};

/// The working memory of every stage.
#[derive(Default)]
pub(super) struct Stages {
    pub(super) bench: Workbench,
    bypasser: EmptyBlocks,
    /// It has a workbench of its own. Boxed, so that making a compiler needs less stack.
    pub(super) inliner: Box<Inliner>,
    trimmer: Trimmer,
    cleaner: CfgSimplification,
    peeler: Peeler,
    carrier: ScalarPromotion,
    unboxer: Unboxer,
    escape: Escape,
    unique_boxes: UniqueBoxes,
    sinker: BoxSinking,
    barriers: BarrierPlacer,
    owner: RefcountInsertion,
    layout: Layout,
    lowerer: Lowerer,
    copies: Copies,
    /// In the checking mode, what the sites of the tests stand for.
    reports: Vec<(SiteId, BrokenPromise)>,
    selector: Selector,
    allocator: Allocator,
    emitter: Emitter,
    metadata: Encoder,
}

/// One function on its way through the stages. The graph is up to date between methods.
pub(super) struct Run<'a> {
    pub(super) stages: &'a mut Stages,
    pub(super) options: Options,
    pub(super) inlining: &'a Inlining,
    pub(super) function: &'a mut Function,
    pub(super) schema: &'a Schema,
    pub(super) observer: &'a mut dyn FnMut(Stage, &Function),
}

impl Run<'_> {
    fn done(&mut self, stage: Stage) {
        (self.observer)(stage, self.function);
    }

    pub(super) fn all(mut self, mut language: &mut dyn Language) -> Result<Code, Error> {
        self.function.check_room(0)?;
        if self.has(Passes::CLEAN) {
            self.stages.bypasser.run(self.function);
        }
        if self.function.checks_promises || self.options.check_promises {
            // It makes copies of boxes that have no identity, and the tests compare references by their bits.
            self.options.passes -= Passes::UNBOX;
        }
        let has_inlined = self.phase(|mut run| {
            run.admit(Admission::Function(&[]))?;
            run.function.checks_promises |= run.options.check_promises;
            run.state_promises(Subject::Written)?;
            run.simplify();
            run.inline(language)
        })?;
        let expansions = self.phase(|mut run| {
            if has_inlined {
                run.done(Stage::Inline);
                run.simplify();
            }
            run.optimize()?;
            let first_new = run.function.value_count();
            Ok(run.expand(&mut language)?.then_some(first_new))
        })?;
        let publications = self.phase(|mut run| {
            run.admit_expansions(expansions)?;
            run.publish_frames(language)
        })?;
        let tests = self.phase(|mut run| {
            run.admit_expansions(publications)?;
            run.lower_references(expansions.or(publications).is_some())?;
            run.function.checks_promises.then(|| run.test_promises(language)).transpose()
        })?;
        self.phase(|mut run| {
            tests.map_or(Ok(()), |first_new| run.admit_tests(first_new))?;
            run.lower_arithmetic()?;
            run.generate()
        })
    }

    /// Runs stages against a schema that has all of the function's own declarations. The language can declare more
    /// whenever it has a builder, so a stage that calls it must be the last of its phase.
    fn phase<T>(&mut self, run: impl FnOnce(Run<'_>) -> Result<T, Error>) -> Result<T, Error> {
        let schema = &self.function.schema(self.schema);
        let Run { stages, options, inlining, function, observer, .. } = self;
        run(Run { stages, options: *options, inlining, function, schema, observer })
    }

    /// Verifies the embedder's IR and brings it into SSA form.
    pub(super) fn admit(&mut self, admission: Admission<'_>) -> Result<(), Error> {
        self.stages.bench.verify(self.function, self.schema, admission)?;
        self.check_against_target()?;
        self.done(Stage::Verify);
        if self.stages.bench.promote(self.function)? {
            self.done(Stage::Promote);
        }
        self.stages.bench.secure_pointers(self.function, self.schema, admission)
    }

    fn state_promises(&mut self, subject: Subject) -> Result<(), Error> {
        opt::state_promises(self.function, self.schema, &self.stages.bench.cfg, subject);
        Ok(self.function.check_room(0)?)
    }

    /// Turns the promises that have been stated into tests, and returns their first value. Nothing may be simplified
    /// afterwards.
    fn test_promises(&mut self, language: &mut dyn Language) -> Result<usize, Error> {
        let witnesses =
            Witnesses { deeds: abi::DEEDS, breaks: abi::LATEST_BREAK, stack_end: abi::STACK_END };
        let (first_new, cfg) = (self.function.value_count(), &self.stages.bench.cfg);
        self.stages.reports =
            lower::test_promises(self.function, self.schema, cfg, language, witnesses)?;
        Ok(first_new)
    }

    fn admit_tests(&mut self, first_new: usize) -> Result<(), Error> {
        self.admit(Admission::Expansions(first_new))?;
        self.expand(&mut References(self.schema))?;
        self.sweep();
        Ok(())
    }

    /// It runs again once callees and expansions are in.
    fn check_against_target(&self) -> Result<(), Error> {
        abi::check_room_for_tail_calls(self.function, self.schema, &self.stages.bench.cfg)?;
        if self.options.integer_only {
            verify::refuse_floats(self.function, self.schema, &self.stages.bench.cfg)
        } else {
            Ok(())
        }
    }

    /// Says whether anything was inlined.
    fn inline(&mut self, language: &mut dyn Language) -> Result<bool, Error> {
        let (has_pass, policy) =
            (self.has(Passes::INLINE), (language, self.inlining, self.options.passes));
        let Stages { inliner, bench, .. } = self.stages;
        if !has_pass || !inliner.run(self.function, self.schema, bench, policy)? {
            return Ok(false);
        }
        self.function.check_room(0)?;
        Ok(true)
    }

    fn optimize(&mut self) -> Result<(), Error> {
        opt::remove_hints(
            self.function,
            &self.stages.bench,
            &[Opcode::Count, Opcode::RefuseInlining],
        );
        let is_swept = opt::speculates(self.function) && self.speculate()?;
        let has_barriers = BarrierPlacer::is_needed(self.function, self.schema, &self.stages.bench);
        if has_barriers {
            self.sweep();
            self.stages.barriers.run(self.function, self.schema, &mut self.stages.bench);
            self.done(Stage::Barrier);
            self.simplify_once(self.options.passes);
        }
        let counts = RefcountInsertion::is_needed(self.function, self.schema);
        if counts {
            self.count_references()?;
        }
        // Boxes have moved, and hints may have been the only users of a value.
        if !is_swept
            || counts
            || has_barriers
            || self.function.may_have(&[Opcode::Box, Opcode::HasType])
        {
            opt::remove_hints(self.function, &self.stages.bench, &[Opcode::HasType]);
            self.stages.bench.sweep(self.function, self.schema);
        }
        self.done(Stage::Sweep);
        Ok(())
    }

    fn count_references(&mut self) -> Result<(), Error> {
        let (Stages { owner, bench, .. }, schema) = (&mut *self.stages, self.schema);
        let first_new = self.function.value_count();
        owner.run(self.function, schema, bench)?;
        let counted = Counted { function: self.function, schema, cfg: &bench.cfg, first_new };
        self.options.check_allocation.run_on_counts(counted)?;
        owner.finish(self.function, bench);
        self.done(Stage::Own);
        Ok(())
    }

    /// The passes that only code with states or the language's operations needs. Says whether the last cleaning
    /// left the function swept.
    fn speculate(&mut self) -> Result<bool, Error> {
        if self.has(Passes::TRIM) {
            self.stages.trimmer.run(self.function, self.schema, &mut self.stages.bench);
            self.done(Stage::Trim);
        }
        if self.has(Passes::ESCAPE) && self.function.may_have(&[Opcode::Allocate]) {
            self.escape(Stage::Escape)?;
        }
        self.unbox();
        let mut is_swept = self.clean();
        if self.has(Passes::PEEL) && self.peel()? {
            if self.has(Passes::MEMORY)
                && self.stages.carrier.run(self.function, self.schema, &mut self.stages.bench)
            {
                self.repair(Stage::Carry)?;
            }
            self.unbox();
            is_swept = self.clean();
        }
        if self.has(Passes::UNBOX) {
            self.place_unique_boxes()?;
            self.stages.sinker.run(self.function, self.schema, &mut self.stages.bench);
        }
        self.function.check_room(0)?;
        Ok(is_swept)
    }

    /// Runs escape analysis on the allocations, or for the stage `Unbox` on the boxes that are made at most once.
    fn escape(&mut self, stage: Stage) -> Result<(), Error> {
        let mut unseen = 0..self.function.value_count();
        for _ in 0..Escape::MOST_RUNS {
            if unseen.is_empty() {
                break;
            }
            self.sweep();
            let Stages { escape, unique_boxes, bench, .. } = self.stages;
            let candidates = if stage == Stage::Unbox {
                Candidates::Boxes(unique_boxes)
            } else {
                Candidates::Allocations
            };
            if escape.run(self.function, self.schema, bench, candidates, &mut unseen) {
                self.function.check_room(0)?;
                bench.sweep(self.function, self.schema);
                self.repair(stage)?;
            }
        }
        Ok(())
    }

    fn place_unique_boxes(&mut self) -> Result<(), Error> {
        if !UniqueBoxes::are_present(self.function, self.schema) {
            return Ok(());
        }
        self.sweep();
        self.stages.unique_boxes.run(self.function, self.schema, &mut self.stages.bench);
        if self.stages.unique_boxes.any_may_wait() { self.escape(Stage::Unbox) } else { Ok(()) }
    }

    /// Says whether any loop was peeled.
    fn peel(&mut self) -> Result<bool, Error> {
        let mut has_peeled = false;
        for round in Round::all(self.function) {
            if self.stages.peeler.run(self.function, self.schema, &mut self.stages.bench, round) {
                self.function.check_room(0)?;
                self.stages.bench.analyze(self.function);
                self.repair(Stage::Peel)?;
                has_peeled = true;
            }
        }
        Ok(has_peeled)
    }

    fn has(&self, pass: Passes) -> bool {
        self.options.passes.contains(pass)
    }

    /// Brings the variables that a stage has made into SSA form, and simplifies what that opens up.
    fn repair(&mut self, stage: Stage) -> Result<(), Error> {
        self.function.check_room(0)?;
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

    /// For after a stage that opens up little, and nothing that a second walk would find.
    fn simplify_once(&mut self, passes: Passes) {
        if self.has(Passes::SIMPLIFY) {
            self.stages.bench.simplify(self.function, self.schema, passes);
            self.done(Stage::Simplify);
        }
    }

    fn unbox(&mut self) {
        if self.has(Passes::UNBOX)
            && self.stages.unboxer.run(self.function, self.schema, &mut self.stages.bench)
        {
            self.done(Stage::Unbox);
            self.simplify_once(self.options.passes);
        }
    }

    /// Says whether it leaves the function swept.
    fn clean(&mut self) -> bool {
        if !self.has(Passes::CLEAN) {
            return false;
        }
        let cleaning = self.stages.cleaner.run(self.function, self.schema, &mut self.stages.bench);
        if cleaning >= Cleaning::Merged {
            self.done(Stage::Clean);
        }
        if cleaning == Cleaning::Threaded {
            self.simplify();
        }
        matches!(cleaning, Cleaning::Swept | Cleaning::Merged)
    }

    fn sweep(&mut self) {
        self.stages.bench.sweep(self.function, self.schema);
        self.done(Stage::Sweep);
    }

    /// Admits what the language has added from this value on, if it has added anything.
    fn admit_expansions(&mut self, first_new: Option<usize>) -> Result<(), Error> {
        first_new.map_or(Ok(()), |first_new| self.admit(Admission::Expansions(first_new)))
    }

    fn lower_references(&mut self, has_expansions: bool) -> Result<(), Error> {
        self.state_promises(Subject::Expanded)?;
        if self.expand(&mut References(self.schema))? || has_expansions {
            // The checks have been decided while their meaning was still known.
            self.simplify_once(self.options.passes - Passes::GUARDS);
            self.sweep();
        }
        Ok(())
    }

    fn lower_arithmetic(&mut self) -> Result<(), Error> {
        self.check_against_target()?;
        let features = self.options.features;
        let (counts_ones, rounds) =
            (features.contains(CpuFeatures::POPCNT), features.contains(CpuFeatures::SSE41));
        let has_arithmetic = self.expand(&mut Capabilities { counts_ones, rounds })?;
        let Stages { lowerer, copies, bench, .. } = self.stages;
        if lowerer.run(self.function, self.schema, &bench.cfg, copies.start())? || has_arithmetic {
            self.sweep();
        }
        Ok(())
    }

    /// Returns the first value that it has added, if any.
    fn publish_frames(&mut self, language: &mut dyn Language) -> Result<Option<usize>, Error> {
        let (first_new, cfg) = (self.function.value_count(), &self.stages.bench.cfg);
        let found = lower::publish_frames(self.function, self.schema, cfg, language)?;
        if found {
            self.done(Stage::Lower);
        }
        Ok(found.then_some(first_new))
    }

    fn expand(&mut self, family: &mut impl Expansions) -> Result<bool, Error> {
        let found =
            self.stages.lowerer.run(self.function, self.schema, &self.stages.bench.cfg, family)?;
        if found {
            self.done(Stage::Lower);
        }
        Ok(found)
    }

    fn generate(self) -> Result<Code, Error> {
        let Run { stages, options, function, schema, observer, .. } = self;
        let Stages { bench, layout, selector, allocator, emitter, metadata, reports, .. } = stages;
        function.check_room(0)?;
        let machine = &abi::machine(schema.pinned_registers());
        bench.find_loops(function);
        let (cfg, loops) = (&bench.cfg, bench.loops());
        layout.compute(function, cfg, loops);
        let Options { features, stress: is_stressed, .. } = options;
        let uses = bench.uses();
        let setting = Setting { schema, cfg, layout, uses, machine, features, is_stressed };
        selector.run(function, setting, &mut allocator.liveness);
        observer(Stage::Select, function);

        let input = Input { function, cfg, loops, layout, program: &selector.program, machine };
        allocator.run(input)?;
        options.check_allocation.run(input, &allocator.allocation)?;
        observer(Stage::Allocate, function);

        let Options { stress, origins, integer_only, landing_pads, guard_page_checks, .. } =
            options;
        let extras = Extras { stress, origins, integer_only, landing_pads, guard_page_checks };
        emitter.run(input, schema, selector, &allocator.allocation, extras)?;
        observer(Stage::Encode, function);

        let metadata = metadata.encode(function, schema, &emitter.code);
        observer(Stage::Describe, function);
        let checks =
            function.checks_promises.then(|| Checks::new(core::mem::take(reports), &emitter.code));
        Ok(Code::new(function, schema, &emitter.code, options, metadata, checks))
    }
}

#[cfg(test)]
impl super::Compiler {
    /// The allocator's input and output, as compiling `function` left them.
    pub(crate) fn last_allocation<'a>(
        &'a self,
        function: &'a Function,
        machine: &'a crate::regalloc::Machine,
    ) -> (Input<'a>, &'a crate::regalloc::Allocation) {
        let Stages { bench, layout, selector, allocator, .. } = &*self.stages;
        let (cfg, loops, program) = (&bench.cfg, bench.loops(), &selector.program);
        (Input { function, cfg, loops, layout, program, machine }, &allocator.allocation)
    }
}
