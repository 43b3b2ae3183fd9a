//! A register machine with a JIT. `docs/tutorial.md` explains it.

use std::collections::HashMap;
use std::error::Error;
use std::mem::offset_of;

use ripcord_core::frontend::{Description, Flow, FrameBuilder, Shape};
use ripcord_core::ir::{Type::I64, *};
use ripcord_core::runtime::{self, Action, Embedder, Exit, Outcome, Runtime, Thread};
use ripcord_core::tier::{Context, Decision, Fallback, Policy, Size, Tier, Unit};
use ripcord_core::{Compiler, helper};
use ripcord_host_linux::LinuxHost;

/// A frame has two registers. A call passes both, and gives its result in `A`.
#[derive(Clone, Copy)]
enum Op {
    SetB(i64),
    LoadGlobalToB,
    StoreGlobalFromA,
    /// Adds `B` to `A`, and stops at the largest number.
    Add,
    Call(u32),
    JumpIfLess(usize),
    Return,
}

use Op::*;

const A: usize = 0;
const B: usize = 1;
const NAMES: [&str; 3] = ["step", "walk", "climb"];
const PROGRAM: [&[Op]; 3] = [
    &[LoadGlobalToB, Add, Return],
    // Steps up to 500 in a loop, makes that the length of a step, and takes one more.
    &[SetB(500), Call(0), JumpIfLess(1), StoreGlobalFromA, Call(0), Return],
    // Steps up to the largest number by recursion.
    &[SetB(i64::MAX), JumpIfLess(3), Return, Call(0), Call(2), Return],
];
const GLOBAL_IS_CONSTANT: Assumption = Assumption(0);
/// What a call gives when the stack has run out. The machine's own numbers are never negative.
const TOO_DEEP: i64 = -1;
/// An exit's handler may enter its loop again, which nests. This bounds the stack that doing so takes.
const MOST_NESTED_LOOPS: usize = 32;

#[repr(C)]
struct Machine {
    thread: Thread,
    tier: Tier,
    compiler: Compiler,
    schema: Schema,
    translator: Translator,
    /// By function and position: each function's start, and each loop's.
    units: HashMap<(u32, usize), Unit>,
    global: i64,
}

fn signature() -> Signature {
    Signature::new(&[I64; 2], &[I64])
}

impl Machine {
    fn new(policy: Policy) -> Result<Self, Box<dyn Error>> {
        let (mut runtime, mut schema) = (Runtime::new(LinuxHost::new()?)?, Schema::new());
        let (thread, mut compiler) = (Thread::new(&mut runtime), Compiler::new(runtime.options()));
        let mut tier = Tier::new(runtime, policy);
        let store = schema.declare(helper!(Self::store(_, _)))?;
        let call = schema.declare(helper!(Self::call(_, _, _, _)))?;
        let mut translator = Translator { store, constant: Some(1), ..Translator::default() };
        let mut units = HashMap::new();
        for (function, (name, code)) in (0..).zip(NAMES.into_iter().zip(PROGRAM)) {
            let flow = Flow::new(Shape::new(code.len(), 2), |at, op| describe(code[at], op))?;
            let size = Size { instructions: code.len(), slots: 2 };
            let unit = tier.add_function(size);
            units.insert((function, 0), unit);
            for header in (1..code.len()).filter(|&position| flow.is_loop_header(position)) {
                units.insert((function, header), tier.add_loop(unit, size));
            }
            let fallback = Fallback::new(call, &signature()).with_number(function);
            let entry = tier.create_entry(unit, fallback, &mut compiler, &schema)?;
            let callee = Declaration::new(name, signature(), Target::Entry(entry));
            let callee = schema.declare(callee.with_failure(Failure::Sentinel(TOO_DEEP as u64)))?;
            translator.functions.push((callee, flow));
        }
        Ok(Self { thread, tier, compiler, schema, translator, units, global: 1 })
    }

    fn interpret(&mut self, function: u32, mut position: usize, mut r: [i64; 2]) -> i64 {
        while r[A] != TOO_DEEP {
            position += 1;
            match PROGRAM[function as usize][position - 1] {
                SetB(value) => r[B] = value,
                LoadGlobalToB => r[B] = self.global,
                StoreGlobalFromA => self.store(r[A]),
                Add => r[A] = r[A].saturating_add(r[B]),
                Call(callee) => r[A] = self.call(callee, r[A], r[B]),
                JumpIfLess(_) if r[A] >= r[B] => {}
                JumpIfLess(target) if self.thread.depth() >= MOST_NESTED_LOOPS => position = target,
                JumpIfLess(target) => match self.run_compiled(function, target, r) {
                    Some(result) => return result,
                    None => position = target,
                },
                Return => break,
            }
        }
        r[A]
    }

    extern "C" fn store(&mut self, value: i64) {
        self.tier.invalidate(GLOBAL_IS_CONSTANT).expect("the host can patch code");
        self.translator.constant = None;
        self.global = value;
    }

    extern "C" fn call(&mut self, function: u32, a: i64, b: i64) -> i64 {
        if (&raw const a).addr() < self.thread.stack().limit() {
            return TOO_DEEP;
        }
        let result = self.run_compiled(function, 0, [a, b]);
        result.unwrap_or_else(|| self.interpret(function, 0, [a, b]))
    }

    /// Runs a function from `start` to its end, if a unit starts there and is hot.
    fn run_compiled(&mut self, function: u32, start: usize, r: [i64; 2]) -> Option<i64> {
        let code = match self.tier.decide(*self.units.get(&(function, start))?, &()) {
            Decision::Interpret => return None,
            Decision::Enter(code) => code,
            Decision::Compile(mut job) => {
                let name = format!("{} from {start}", NAMES[function as usize]);
                let builder = job.build(&self.schema, &name, &signature());
                self.translator.translate(builder, function, start);
                job.compile(&mut self.compiler, &self.schema, &mut self.translator);
                println!("compiled {name}, calls inlined: {}", self.compiler.log().inlined_calls());
                job.install(self).inspect_err(|error| println!("{error}")).ok()?
            }
        };
        // SAFETY: the code reads only the global, its helpers are as declared, and it checks the stack.
        let results = unsafe { runtime::enter(self, code, &r.map(|register| register as u64)) };
        Some(results.map_or(TOO_DEEP, |[result, _]| result as i64))
    }
}

impl Context for Machine {
    fn with_tier<T>(&mut self, work: impl FnOnce(&mut Tier, &Thread) -> T) -> T {
        work(&mut self.tier, &self.thread)
    }
}

// SAFETY: the machine is `repr(C)`, and starts with its thread.
unsafe impl Embedder for Machine {
    fn exit(&mut self, exit: &Exit) -> Outcome {
        if exit.action == Action::Unwind {
            return Outcome::Abandon;
        }
        if self.tier.exited(exit).is_some() {
            self.translator.has_overflowed = true;
        }
        let mut result = None;
        for frame in exit.frames().rev() {
            let (name, mut position) = (NAMES[frame.function as usize], frame.position as usize);
            let mut r = [A, B].map(|register| frame.slots[register].bits().unwrap_or(0) as i64);
            println!("{} exit: {name} at {position} with {r:?}", exit.reason.name());
            if let Some(returned) = result {
                (r[A], position) = (returned, position + 1);
            }
            result = Some(self.interpret(frame.function, position, r));
        }
        Outcome::value(result.expect("every state has a frame") as u64)
    }
}

fn describe(op: Op, description: &mut Description) {
    match op {
        SetB(_) | LoadGlobalToB => description.writes(B),
        StoreGlobalFromA => description.reads(A),
        Add | Call(_) => description.reads(A).reads(B).writes(A),
        JumpIfLess(target) => description.reads(A).reads(B).branches_to(target),
        Return => description.reads(A).ends(),
    };
}

#[derive(Default)]
struct Translator {
    store: Callee,
    functions: Vec<(Callee, Flow)>,
    /// The global's value, until it is first written.
    constant: Option<i64>,
    has_overflowed: bool,
}

impl Translator {
    fn translate(&self, builder: Builder<'_>, function: u32, start: usize) {
        let mut b = FrameBuilder::new(builder, &self.functions[function as usize].1, function, I64);
        b.check_stack(Site::stateless(Reason::Raise));
        b.enter(start, |b, register| b.parameters(Block::ENTRY)[register]);
        while let Some(position) = b.next_instruction() {
            let (context, a) = (b.context(), b.local(A));
            match PROGRAM[function as usize][position] {
                SetB(value) => {
                    let value = b.i64(value);
                    b.set_local(B, value);
                }
                LoadGlobalToB => self.load_global(&mut b),
                StoreGlobalFromA => _ = b.call(self.store, &[context, a]),
                Add => self.add(&mut b),
                Call(callee) => {
                    let (arguments, state) = ([a, b.local(B)], b.state_now());
                    let result = b.call_at(self.functions[callee as usize].0, &arguments, state);
                    b.set_local(A, result);
                }
                JumpIfLess(target) => {
                    let limit = b.local(B);
                    let is_less = b.compare(Condition::Less, a, limit);
                    b.goto_if(is_less, target);
                }
                Return => b.ret(&[a]),
            }
        }
    }

    fn add(&self, b: &mut FrameBuilder<'_>) {
        let (left, right, largest) = (b.local(A), b.local(B), b.i64(i64::MAX));
        let mut sum = b.add(left, right);
        let overflows = b.overflows(Arithmetic::SignedAdd, left, right);
        if self.has_overflowed {
            sum = b.select(overflows, largest, sum);
        } else {
            let (fits, state) = (b.not(overflows), b.state_before());
            b.guard(fits, state);
        }
        b.set_local(A, sum);
    }

    fn load_global(&self, b: &mut FrameBuilder<'_>) {
        let (context, state) = (b.context(), b.state_before());
        let value = if let Some(constant) = self.constant {
            b.assume(GLOBAL_IS_CONSTANT, state);
            b.i64(constant)
        } else {
            b.load(I64, AliasClass::ANY, context, offset_of!(Machine, global) as i32)
        };
        b.set_local(B, value);
    }
}

impl Language for Translator {
    fn describe(&mut self, callee: Callee) -> Option<CalleeInfo> {
        self.functions.iter().any(|function| function.0 == callee).then(|| CalleeInfo::new(2))
    }

    fn build(&mut self, builder: Builder<'_>, request: InlineRequest<'_>) {
        let function = self.functions.iter().position(|function| function.0 == request.callee);
        self.translate(builder, function.expect("it was described") as u32, 0);
    }
}

const CALLS: [(u32, i64); 3] = [(1, 0), (2, i64::MAX - 99_999), (2, 0)];

fn main() -> Result<(), Box<dyn Error>> {
    let mut machine = Machine::new(Policy { threshold: 100, ..Policy::default() })?;
    for (function, argument) in CALLS {
        let result = machine.call(function, argument, 0);
        println!("{}({argument}) = {result}", NAMES[function as usize]);
    }
    Ok(())
}

#[test]
fn it_agrees_with_the_interpreter_wherever_it_exits() {
    for threshold in [u32::MAX, 100, 0] {
        for period in 0..20 {
            let mut machine = Machine::new(Policy { threshold, ..Policy::default() }).unwrap();
            machine.compiler.options.stress = true;
            machine.thread.set_stress_period(period);
            let results = CALLS.map(|(function, argument)| machine.call(function, argument, 0));
            assert_eq!(results, [1000, i64::MAX, TOO_DEEP]);
        }
    }
}
