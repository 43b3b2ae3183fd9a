//! The machine's state, and a whole run.

use std::num::NonZero;
use std::time::Instant;

use anyhow::Result;
use ripcord_core::runtime::Thread;

use super::generators::Sleep;
use super::heap::{Heap, Words};
use super::jit::{Jit, Profile};
use super::program::{Literal, Program};
use super::report::{Ending, Feature, Features, Report, Settings};
use super::value::{Complaint, Value, types};

/// How often the last collection starts afresh because finalizers have set globals.
const MOST_LAST_ROUNDS: usize = 8;

/// An operation has failed. The machine has an exception, or else a fatality.
#[derive(Debug)]
pub(super) struct Stop;

/// What the program and the JIT refer to, and the translation reads.
pub(super) struct World {
    pub(super) nil: Value,
    pub(super) functions: Vec<Value>,
    /// For each function.
    pub(super) defaults: Vec<Vec<Value>>,
    pub(super) globals: Words,
    /// Whether each global is still the function that it started out as.
    pub(super) is_constant: Vec<bool>,
    pub(super) profiles: Vec<Profile>,
}

#[repr(C)]
pub(super) struct Machine<'p> {
    pub(super) thread: Thread,
    /// What is being raised, or null.
    pub(super) exception: Value,
    pub(super) heap: Heap,
    pub(super) program: &'p Program,
    pub(super) settings: Settings,
    pub(super) world: World,
    pub(super) jit: Jit,
    pub(super) fatality: Option<Ending>,
    /// How a generator that has left its compiled code has gone to sleep, until its resumer takes that.
    pub(super) parked: Option<Sleep>,
    /// The objects that only wait for their finalizers.
    pub(super) doomed: Vec<Value>,
    pub(super) is_finalizing: bool,
    /// By serial.
    pub(super) finalizer_runs: Vec<u32>,
    pub(super) scratch: (Vec<Value>, Vec<Value>),
    pub(super) output: Vec<String>,
    pub(super) features: Features,
    pub(super) clocks: Clocks,
}

/// Counts the events of which some are forced.
#[derive(Default)]
pub(super) struct Clock(u32);

impl Clock {
    /// Counts one, and says whether it is forced.
    pub(super) fn strikes(&mut self, period: Option<NonZero<u32>>) -> bool {
        self.0 = self.0.wrapping_add(1);
        period.is_some_and(|period| self.0 % period == 0)
    }
}

#[derive(Default)]
pub(super) struct Clocks {
    pub(super) operations: Clock,
    pub(super) resumptions: Clock,
    pub(super) prints: Clock,
}

impl Program {
    /// Calls `main`, gives up the globals, runs the last finalizers, and checks that nothing is left.
    pub fn run(&self, settings: Settings) -> Result<Report> {
        let mut machine = Machine::new(self, settings)?;
        let (start, operations) = (Instant::now(), machine.heap.count_operations);
        let outcome = machine.call_function(self.main, &[]);
        let (time, count_operations) =
            (start.elapsed(), machine.heap.count_operations - operations);
        let (ending, lines_of_main) = (machine.ending(outcome), machine.output.len());
        machine.shut_down();
        let Machine { output, heap, features, jit, .. } = machine;
        let has_run_out = features[Feature::FailedAllocation] > 0;
        let Heap { violations, allocations, .. } = heap;
        let dumps = jit.dumps;
        Ok(Report {
            output,
            lines_of_main,
            ending,
            has_run_out,
            violations,
            count_operations,
            allocations,
            time,
            features,
            dumps,
        })
    }
}

impl<'p> Machine<'p> {
    fn new(program: &'p Program, settings: Settings) -> Result<Self> {
        let (mut jit, mut heap) = (Jit::new(program, &settings)?, Heap::default());
        let world = World {
            nil: heap.immortal(types::NIL, 0),
            functions: (0..program.functions.len())
                .map(|index| heap.immortal(types::FUNCTION, index))
                .collect(),
            defaults: Vec::new(),
            globals: Words::zeroed(program.globals.len()),
            is_constant: program.globals.iter().map(Option::is_some).collect(),
            profiles: program.functions.iter().map(Profile::new).collect(),
        };
        for (global, function) in world.globals.cells().iter().zip(&program.globals) {
            global.set(function.map_or(Value::NULL, |index| world.functions[index]).0);
        }
        let mut machine = Self {
            thread: Thread::new(&mut jit.tier.runtime),
            exception: Value::NULL,
            heap,
            program,
            settings,
            world,
            jit,
            fatality: None,
            parked: None,
            doomed: Vec::new(),
            is_finalizing: false,
            finalizer_runs: Vec::new(),
            scratch: Default::default(),
            output: Vec::new(),
            features: Features::default(),
            clocks: Clocks::default(),
        };
        for function in &program.functions {
            let defaults = function
                .defaults
                .iter()
                .map(|&literal| machine.literal(literal).expect("no allocation fails yet"));
            let defaults = defaults.collect();
            machine.world.defaults.push(defaults);
        }
        machine.heap.allocations = 0;
        machine.heap.failing_allocation = settings.failing_allocation;
        machine
            .thread
            .set_stress_period(settings.exit_period.map_or(0, |period| period.get().into()));
        Ok(machine)
    }

    pub(super) fn literal(&mut self, literal: Literal) -> Result<Value, Stop> {
        match literal {
            Literal::Nil => Ok(self.world.nil),
            Literal::Int(number) => Ok(Value::int(number)),
            Literal::Real(number) => self.real(number),
        }
    }

    /// Raises an exception, which it takes over.
    pub(super) fn raise(&mut self, exception: Value) -> Stop {
        let earlier = std::mem::replace(&mut self.exception, exception);
        self.release(earlier);
        Stop
    }

    pub(super) fn complain(&mut self, complaint: Complaint) -> Stop {
        self.raise(Value::int(complaint as i32))
    }

    pub(super) fn take_exception(&mut self) -> Value {
        std::mem::take(&mut self.exception)
    }

    /// Fails in a way that no handler catches.
    pub(super) fn die(&mut self, ending: Ending) -> Stop {
        if self.fatality.is_none() {
            self.features[Feature::FailedAllocation] += u64::from(ending == Ending::OutOfMemory);
            self.fatality = Some(ending);
        }
        self.raise(Value::NULL)
    }

    fn ending(&mut self, outcome: Result<Value, Stop>) -> Ending {
        let kind = if outcome.is_ok() { Ending::Returned } else { Ending::Raised };
        let value = outcome.unwrap_or_else(|Stop| self.take_exception());
        let ending = self.fatality.take().unwrap_or_else(|| kind(self.describe(value)));
        self.release(value);
        ending
    }

    fn shut_down(&mut self) {
        let globals = self.world.globals.clone();
        let is_held = |&global: &usize| Heap::is_mortal(Value(globals.cells()[global].get()));
        let mut is_done = false;
        for _ in 0..MOST_LAST_ROUNDS {
            (0..globals.cells().len())
                .filter(is_held)
                .for_each(|index| self.set_global(index, Value::NULL));
            let is_whole = self.collect().is_ok();
            self.fatality = None;
            is_done = is_whole
                && self.doomed.is_empty()
                && !(0..globals.cells().len()).any(|index| is_held(&index));
            if is_done {
                break;
            }
        }
        if !is_done {
            return self.heap.violation("the finalizers keep making more to finalize".into());
        }
        let defaults = std::mem::take(&mut self.world.defaults).into_iter().flatten();
        defaults.for_each(|value| self.release(value));
        self.free_all_code();
        if let Some(serial) = self.finalizer_runs.iter().position(|&runs| runs != 1) {
            let runs = self.finalizer_runs[serial];
            self.heap.violation(format!("finalizer number {serial} has run {runs} times"));
        }
        self.heap.audit();
    }
}
