//! What the tier is told of a program, and how compiled code is made and entered.

mod exit;
mod helpers;
mod language;
mod profile;
mod schema;
mod translate;

use anyhow::Result;
use ripcord_core::ir::Type::{Counted, I64};
use ripcord_core::ir::text::Printer;
use ripcord_core::ir::{self, Assumption, Declaration, Effects, Schema, Signature, Target};
use ripcord_core::runtime::{self, CodeId, EnterError, Runtime, RuntimeError, Thread};
use ripcord_core::tier::{self, Context, Decision, Fallback, Job, JobError, Policy, Size, Tier};
use ripcord_core::{Compiler, Stage};
use ripcord_host_linux::LinuxHost;

use self::language::{Session, TOO_DEEP};
pub(super) use self::profile::Profile;
use self::schema::{FAILS, Vocabulary};
use super::generators::{Buffer, Sleep};
use super::heap::Words;
use super::interpret::{Flow, Frame};
use super::machine::{Machine, Stop};
use super::program::{Function, Program};
use super::report::{Ending, Feature, Settings};
use super::value::Value;

/// An exit's handler may enter a loop again, which nests. This bounds the stack that doing so takes.
const MOST_NESTED_LOOPS: usize = 32;
/// After so many discards a function is left to the runtime, and after so many invalidations no more are forced.
const GUESSES: u32 = 24;

/// The second result of a compiled generator.
mod answer {
    /// It sleeps in its buffer.
    pub(super) const YIELDED: u64 = 0;
    /// It has returned or failed.
    pub(super) const RETURNED: u64 = 1;
    /// It has exited, and then yielded. The machine has how it sleeps.
    pub(super) const PARKED: u64 = 2;
}

/// What is compiled as one: a function from its start, or from one of its loops.
#[derive(Clone, Copy)]
struct Unit {
    function: usize,
    loop_start: Option<usize>,
}

pub(super) struct Jit {
    pub(super) tier: Tier,
    compiler: Compiler,
    schema: Schema,
    names: Vocabulary,
    /// In the tier's order: the functions, then the loops.
    units: Vec<Unit>,
    /// By function, the loop that starts at each position.
    loops: Vec<Vec<Option<tier::Unit>>>,
    releases: u32,
    pub(super) dumps: Vec<String>,
}

impl Jit {
    pub(super) fn new(program: &Program, settings: &Settings) -> Result<Self> {
        let mut schema = Schema::new();
        let policy = Policy {
            threshold: settings.threshold.unwrap_or(0),
            guesses: GUESSES,
            ..Policy::default()
        };
        let mut jit = Self {
            tier: Tier::new(Runtime::new(LinuxHost::new()?)?, policy),
            compiler: Compiler::new(settings.options()),
            names: Vocabulary::declare(&mut schema, program)?,
            schema,
            units: Vec::new(),
            loops: Vec::new(),
            releases: 0,
            dumps: Vec::new(),
        };
        if settings.threshold.is_some() {
            program.functions.iter().try_for_each(|function| jit.add_function(function))?;
            program.functions.iter().for_each(|function| jit.add_loops(function));
        }
        Ok(jit)
    }

    /// Compiled code calls any function but a generator through its entry.
    fn add_function(&mut self, function: &Function) -> Result<()> {
        let unit = self.tier.add_function(size(function));
        self.units.push(Unit { function: unit.number() as usize, loop_start: None });
        if function.is_generator {
            self.names.callees.push(None);
            return Ok(());
        }
        let signature = Signature::new(&vec![Counted; function.parameters], &[Counted]);
        let fallback = Fallback::new(self.names.helpers.call, &signature)
            .with_number(unit.number())
            .with_stack_check(TOO_DEEP);
        let entry = self.tier.create_entry(unit, fallback, &mut self.compiler, &self.schema)?;
        let declaration = Declaration::new(&function.name, signature, Target::Entry(entry));
        let declaration = declaration.with_effects(Effects::USER_CODE).with_failure(FAILS);
        self.names.callees.push(Some(self.schema.declare(declaration)?));
        Ok(())
    }

    /// A loop's code runs on to the end of its function, so none lies within another.
    fn add_loops(&mut self, function: &Function) {
        let (number, mut loops) = (self.loops.len(), vec![None; function.code.len()]);
        for (position, op) in function.code.iter().enumerate() {
            let Some(start) = op.target().filter(|&target| target <= position) else { continue };
            loops[start].get_or_insert_with(|| {
                self.units.push(Unit { function: number, loop_start: Some(start) });
                self.tier.add_loop(function_unit(number), size(function))
            });
        }
        self.loops.push(loops);
    }
}

fn size(function: &Function) -> Size {
    Size { instructions: function.code.len(), slots: function.base() }
}

fn function_unit(function: usize) -> tier::Unit {
    tier::Unit::numbered(function as u32)
}

impl Context for Machine<'_> {
    fn with_tier<T>(&mut self, work: impl FnOnce(&mut Tier, &Thread) -> T) -> T {
        work(&mut self.jit.tier, &self.thread)
    }
}

impl Machine<'_> {
    /// Runs a function's code, if it has some or is hot.
    pub(super) fn start_compiled(
        &mut self,
        function: usize,
        arguments: &[Value],
    ) -> Option<Result<Flow, Stop>> {
        self.settings.threshold?;
        let code = self.code_of(function_unit(function), &[])?;
        Some(self.enter(function, code, arguments.iter().map(|argument| argument.0).collect()))
    }

    /// Finishes a frame in compiled code from a loop's start, if that is hot. The code empties the frame.
    #[inline]
    pub(super) fn enter_loop(&mut self, frame: &mut Frame) -> Option<Result<Flow, Stop>> {
        self.settings.threshold.filter(|_| self.thread.depth() < MOST_NESTED_LOOPS)?;
        let unit = self.jit.loops[frame.function][frame.position]?;
        let (code, function) =
            (self.code_of(unit, &frame.slots)?, &self.program.functions[frame.function]);
        self.features[if function.is_generator {
            Feature::GeneratorLoopEntry
        } else {
            Feature::LoopEntry
        }] += 1;
        let outcome = self.enter(
            frame.function,
            code,
            vec![frame.slots.as_mut_ptr().expose_provenance() as u64],
        );
        // They are still there only if the code could not be entered.
        frame.slots.drain(..).for_each(|slot| self.release(slot));
        Some(outcome)
    }

    fn enter(
        &mut self,
        function: usize,
        code: CodeId,
        mut arguments: Vec<u64>,
    ) -> Result<Flow, Stop> {
        let bytes = self.jit.tier.runtime.code(code).expect("it was installed").buffer_bytes();
        let is_generator = self.program.functions[function].is_generator;
        let hold =
            is_generator.then(|| self.jit.tier.runtime.hold(code).expect("it was installed"));
        let buffer = hold.map(|hold| Buffer(Words::zeroed(bytes / size_of::<u64>()), hold));
        arguments.extend(buffer.as_ref().map(|buffer| buffer.0.address()));
        // SAFETY: the code is the translation of the unit, and these are its arguments.
        let results = unsafe { runtime::enter(self, code, &arguments) };
        self.flow_of(results, buffer)
    }

    /// What compiled code's results mean. A generator's has a buffer.
    pub(super) fn flow_of(
        &mut self,
        results: Result<[u64; 2], EnterError>,
        buffer: Option<Buffer>,
    ) -> Result<Flow, Stop> {
        let [value, answer] = results.map_err(|_| self.die(Ending::TooDeep))?;
        let value = Value(value).some().ok_or(Stop)?;
        Ok(match (buffer, answer) {
            (Some(buffer), answer::YIELDED) => Flow::Yielded(value, Sleep::Compiled(buffer)),
            (Some(_), answer::PARKED) => {
                Flow::Yielded(value, self.parked.take().expect("the handler left it"))
            }
            _ => Flow::Returned(value),
        })
    }

    /// A loop is compiled for the slots that it is first entered with.
    fn code_of(&mut self, unit: tier::Unit, slots: &[Value]) -> Option<CodeId> {
        match self.jit.tier.decide(unit, &()) {
            Decision::Interpret => None,
            Decision::Enter(code) => Some(code),
            Decision::Compile(job) => self.compile(job, slots),
        }
    }

    #[cold]
    fn compile(&mut self, mut job: Job, slots: &[Value]) -> Option<CodeId> {
        let unit = self.jit.units[job.unit().number() as usize];
        self.generate(&mut job, unit, slots);
        // A function with a hot loop is hot too.
        self.jit.tier.hasten(function_unit(unit.function));
        let name = &self.program.functions[unit.function].name;
        let outcome = job.install(self);
        // Without memory for code, the interpreter goes on.
        if let Err(error) = &outcome
            && !matches!(error, JobError::Runtime(RuntimeError::Host(_) | RuntimeError::Full))
        {
            self.heap.violation(format!("{name:?} does not compile: {error}"));
        }
        outcome.ok()
    }

    fn generate(&mut self, job: &mut Job, unit: Unit, slots: &[Value]) {
        let Self { program, world, settings, features, jit, .. } = self;
        let function = &program.functions[unit.function];
        let mut signature = match unit.loop_start {
            Some(_) => Signature::new(&[I64], &[Counted]),
            None => Signature::new(&vec![Counted; function.parameters], &[Counted]),
        };
        signature.parameters.extend(function.is_generator.then_some(I64));
        signature.results.extend(function.is_generator.then_some(I64));
        let mut session = Session {
            program,
            world,
            names: &jit.names,
            settings,
            features,
            may_guess: job.may_guess(),
            releases: &mut jit.releases,
        };
        translate::translate(
            &mut session,
            job.build(&jit.schema, &function.name, &signature),
            unit,
            slots,
        );
        let mut dump = |stage, ir: &ir::Function| {
            let is_wanted = settings.dumps && stage == Stage::Own;
            jit.dumps.extend(is_wanted.then(|| Printer::new(ir, &jit.schema).to_string()));
        };
        job.compile_observed(&mut jit.compiler, &jit.schema, &mut session, &mut dump);
        features[Feature::Compile] += 1;
        features[Feature::InlinedCall] += jit.compiler.log().inlined_calls() as u64;
        features[Feature::RemovedAllocation] += jit.compiler.log().allocations_removed() as u64;
    }

    pub(super) fn free_all_code(&mut self) {
        (0..self.jit.loops.len())
            .for_each(|function| self.jit.tier.remove(function_unit(function)));
        self.reclaim_code();
        if self.jit.tier.runtime.statistics().functions > 0 {
            self.heap.violation("code has leaked".into());
        }
    }

    /// Drops the code that takes a global for constant.
    pub(super) fn invalidate(&mut self, global: usize) {
        let dropped =
            self.jit.tier.invalidate(Assumption(global as u32)).expect("code can be patched");
        let feature =
            if self.is_finalizing { Feature::FinalizerInvalidation } else { Feature::Invalidation };
        self.features[feature] += dropped as u64;
    }

    fn force_invalidation(&mut self) {
        let is_affordable = self.features[Feature::Invalidation] < GUESSES.into();
        if self.clocks.operations.strikes(self.settings.invalidation_period) && is_affordable {
            (0..self.program.globals.len()).for_each(|global| self.invalidate(global));
        }
    }
}
