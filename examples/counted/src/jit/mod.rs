//! When to compile, how to enter compiled code, and when to drop it.

mod exit;
mod helpers;
mod language;
mod profile;
mod schema;
mod translate;

use std::collections::HashMap;

use anyhow::Result;
use ripcord_core::ir::Type::{Counted, I64};
use ripcord_core::ir::text::Printer;
use ripcord_core::ir::{
    self, Assumption, Block, Declaration, Effects, Entry, Schema, Signature, Site, Target,
};
use ripcord_core::runtime::{self, CodeId, EnterError, Runtime, RuntimeError};
use ripcord_core::{Compiler, Stage};
use ripcord_host_linux::LinuxHost;

use self::language::{Session, TOO_DEEP};
pub(super) use self::profile::Profile;
use self::schema::{FAILS, Vocabulary};
use super::generators::{Buffer, Sleep};
use super::heap::Words;
use super::interpret::{Flow, Frame};
use super::machine::{Machine, Stop};
use super::program::Program;
use super::report::{Ending, Feature, Settings};
use super::value::Value;

/// An exit's handler may enter a loop again, which nests. This bounds the stack that doing so takes.
const MOST_NESTED_LOOPS: usize = 32;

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
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Unit {
    function: usize,
    loop_start: Option<usize>,
}

pub(super) struct Jit {
    pub(super) runtime: Runtime,
    compiler: Compiler,
    schema: Schema,
    names: Vocabulary,
    /// By function. A generator has none.
    entries: Vec<Option<Entry>>,
    /// The latest code of each unit, and the unit of all code.
    codes: HashMap<Unit, CodeId>,
    units: HashMap<CodeId, Unit>,
    releases: u32,
    pub(super) dumps: Vec<String>,
}

impl Jit {
    pub(super) fn new(program: &Program, settings: &Settings) -> Result<Self> {
        let mut schema = Schema::new();
        let mut jit = Self {
            runtime: Runtime::new(LinuxHost::new()?)?,
            compiler: Compiler::new(settings.options()),
            names: Vocabulary::declare(&mut schema, program)?,
            schema,
            entries: Vec::new(),
            codes: HashMap::new(),
            units: HashMap::new(),
            releases: 0,
            dumps: Vec::new(),
        };
        for (number, function) in program.functions.iter().enumerate() {
            let signature = Signature::new(&vec![Counted; function.parameters], &[Counted]);
            let is_called = !function.is_generator && settings.threshold.is_some();
            let entry = is_called.then(|| jit.create_entry(number, &signature)).transpose()?;
            let declare = |entry| {
                let declaration = Declaration::new(&function.name, signature, Target::Entry(entry));
                jit.schema.declare(declaration.with_effects(Effects::USER_CODE).with_failure(FAILS))
            };
            jit.names.callees.push(entry.map(declare).transpose()?);
            jit.entries.push(entry);
        }
        Ok(jit)
    }

    /// An entry that leads to the interpreter for as long as it has no code.
    fn create_entry(&mut self, function: usize, signature: &Signature) -> Result<Entry> {
        let mut ir = ir::Function::new();
        let mut b = ir.build(&self.schema, "interpret", signature);
        b.check_stack(Site::stateless(TOO_DEEP));
        let arguments =
            [&[b.context(), b.i32(function as i32)], b.parameters(Block::ENTRY)].concat();
        let result = b.call(self.names.helpers.call, &arguments);
        b.ret(&[result]);
        let code = self.compiler.compile(&mut ir, &self.schema, &mut ())?;
        let fallback = self.runtime.install(code, self.runtime.ticket())?;
        Ok(self.runtime.create_entry(Some(fallback))?)
    }
}

impl Machine<'_> {
    /// Runs a function's code, if it has some or is hot.
    pub(super) fn start_compiled(
        &mut self,
        function: usize,
        arguments: &[Value],
    ) -> Option<Result<Flow, Stop>> {
        let unit = Unit { function, loop_start: None };
        let code = self.code_of(unit, &[])?;
        Some(self.enter(unit, code, arguments.iter().map(|it| it.0).collect()))
    }

    /// Finishes a frame in compiled code from a loop's start, if that is hot. The code empties the frame.
    #[inline]
    pub(super) fn enter_loop(&mut self, frame: &mut Frame) -> Option<Result<Flow, Stop>> {
        self.settings.threshold.filter(|_| self.thread.depth() < MOST_NESTED_LOOPS)?;
        let unit = Unit { function: frame.function, loop_start: Some(frame.position) };
        let (code, function) =
            (self.code_of(unit, &frame.slots)?, &self.program.functions[frame.function]);
        self.features[if function.is_generator {
            Feature::GeneratorLoopEntry
        } else {
            Feature::LoopEntry
        }] += 1;
        let outcome =
            self.enter(unit, code, vec![frame.slots.as_mut_ptr().expose_provenance() as u64]);
        // They are still there only if the code could not be entered.
        frame.slots.drain(..).for_each(|slot| self.release(slot));
        Some(outcome)
    }

    fn enter(&mut self, unit: Unit, code: CodeId, mut arguments: Vec<u64>) -> Result<Flow, Stop> {
        let bytes = self.jit.runtime.code(code).expect("it was installed").buffer_bytes();
        let is_generator = self.program.functions[unit.function].is_generator;
        let hold = is_generator.then(|| self.jit.runtime.hold(code).expect("it was installed"));
        let buffer = hold.map(|hold| Buffer(Words::zeroed(bytes / size_of::<u64>()), hold));
        arguments.extend(buffer.as_ref().map(|it| it.0.address()));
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
    fn code_of(&mut self, unit: Unit, slots: &[Value]) -> Option<CodeId> {
        let (threshold, profile) =
            (self.settings.threshold?, &mut self.world.profiles[unit.function]);
        profile.heat = profile.heat.saturating_add(1);
        if profile.heat <= threshold {
            return None;
        }
        let known =
            self.jit.codes.get(&unit).copied().filter(|&code| self.jit.runtime.is_valid(code));
        known.or_else(|| {
            let name = &self.program.functions[unit.function].name;
            let outcome = self.compile(unit, slots);
            // Without memory for code, the interpreter goes on.
            if let Err(error) = &outcome
                && !matches!(error.downcast_ref(), Some(RuntimeError::Host(_) | RuntimeError::Full))
            {
                self.heap.violation(format!("{name:?} does not compile: {error}"));
            }
            outcome.ok()
        })
    }

    fn compile(&mut self, unit: Unit, slots: &[Value]) -> Result<CodeId> {
        let Self { program, world, settings, features, jit, .. } = self;
        let function = &program.functions[unit.function];
        let mut signature = match unit.loop_start {
            Some(_) => Signature::new(&[I64], &[Counted]),
            None => Signature::new(&vec![Counted; function.parameters], &[Counted]),
        };
        signature.parameters.extend(function.is_generator.then_some(I64));
        signature.results.extend(function.is_generator.then_some(I64));
        let (mut ir, ticket) = (ir::Function::new(), jit.runtime.ticket());
        let mut session = Session {
            program,
            world,
            names: &jit.names,
            settings,
            features,
            releases: &mut jit.releases,
        };
        translate::translate(
            &mut session,
            ir.build(&jit.schema, &function.name, &signature),
            unit,
            slots,
        );
        let mut dump = |stage, ir: &ir::Function| {
            let is_wanted = settings.dumps && stage == Stage::Own;
            jit.dumps.extend(is_wanted.then(|| Printer::new(ir, &jit.schema).to_string()));
        };
        let code = jit.compiler.compile_observed(&mut ir, &jit.schema, &mut session, &mut dump)?;
        features[Feature::Compile] += 1;
        features[Feature::InlinedCall] += jit.compiler.log().inlined_calls() as u64;
        features[Feature::RemovedAllocation] += jit.compiler.log().allocations_removed() as u64;
        world.profiles[unit.function].compiles += 1;

        let constants: Vec<_> = code.objects().map(Value).collect();
        let id = jit.runtime.install(code, ticket)?;
        jit.codes.insert(unit, id).map_or(Ok(()), |replaced| jit.runtime.free(replaced))?;
        jit.units.insert(id, unit);
        let entry = jit.entries[unit.function].filter(|_| unit.loop_start.is_none());
        constants.into_iter().for_each(|constant| _ = self.retain(constant));
        entry.map_or(Ok(()), |entry| self.jit.runtime.set_entry(entry, id))?;
        self.reclaim();
        Ok(id)
    }

    /// Frees the code that has been replaced and is not running, and releases its constants.
    fn reclaim(&mut self) {
        self.jit.runtime.reclaim([&self.thread]);
        self.jit
            .runtime
            .unused_objects()
            .into_iter()
            .for_each(|constant| self.release(Value(constant)));
    }

    pub(super) fn free_all_code(&mut self) {
        for (_, code) in self.jit.codes.drain() {
            self.jit.runtime.free(code).expect("it was installed");
        }
        self.reclaim();
        if self.jit.runtime.statistics().functions > self.jit.entries.iter().flatten().count() {
            self.heap.violation("code has leaked".into());
        }
    }

    /// Drops the code that takes a global for constant.
    pub(super) fn invalidate(&mut self, global: usize) {
        let dropped =
            self.jit.runtime.invalidate(Assumption(global as u32)).expect("code can be patched");
        let feature =
            if self.is_finalizing { Feature::FinalizerInvalidation } else { Feature::Invalidation };
        self.features[feature] += dropped.len() as u64;
        dropped.iter().for_each(|code| self.world.profiles[self.jit.units[code].function].heat = 0);
    }

    fn force_invalidation(&mut self) {
        let is_affordable = self.features[Feature::Invalidation] < profile::MOST_COMPILES.into();
        if self.clocks.operations.strikes(self.settings.invalidation_period) && is_affordable {
            (0..self.program.globals.len()).for_each(|global| self.invalidate(global));
        }
    }
}
