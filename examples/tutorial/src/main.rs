//! A register machine with a JIT: a guard, an inlined call and an invalidation. `docs/tutorial.md` explains it.

use std::error::Error;
use std::mem::offset_of;

use ripcord_core::Compiler;
use ripcord_core::ir::{Type::I64, *};
use ripcord_core::runtime::{self, CodeId, Embedder, Exit, Outcome, Runtime, Thread};
use ripcord_host_linux::LinuxHost;

/// A function gets its argument in register 0. The other registers start at zero.
#[derive(Clone, Copy)]
enum Op {
    Constant { to: usize, value: i64 },
    SaturatingAdd { to: usize, from: usize },
    LoadGlobal { to: usize },
    StoreGlobal { from: usize },
    Call { function: usize },
    JumpIfLess { left: usize, right: usize, target: usize },
    Return,
}

use Op::*;

const REGISTERS: usize = 4;
const NAMES: [&str; 3] = ["step", "walk", "restart"];
const PROGRAM: [&[Op]; 3] = [
    &[LoadGlobal { to: 1 }, SaturatingAdd { to: 0, from: 1 }, Return],
    &[
        Constant { to: 2, value: 1 },
        Constant { to: 3, value: 1000 },
        Call { function: 0 },
        SaturatingAdd { to: 1, from: 2 },
        JumpIfLess { left: 1, right: 3, target: 2 },
        Return,
    ],
    &[StoreGlobal { from: 0 }, Call { function: 1 }, Return],
];
const GLOBAL_IS_CONSTANT: Assumption = Assumption(0);

#[repr(C)]
struct Machine {
    thread: Thread,
    runtime: Runtime,
    /// Without one, everything is interpreted.
    compiler: Option<Compiler>,
    schema: Schema,
    translator: Translator,
    compiled: [Option<CodeId>; PROGRAM.len()],
    global: i64,
}

impl Machine {
    fn new() -> Result<Self, Box<dyn Error>> {
        let (mut runtime, mut schema) = (Runtime::new(LinuxHost::new()?)?, Schema::new());
        let mut declare = |name: &str, parameters, results, helper: *const ()| {
            let signature = Signature::new(parameters, results);
            schema.declare(Declaration::new(name, signature, Target::Native(helper as u64)))
        };
        let store = declare("store", &[I64; 2], &[], Self::store as _)?;
        let callees = NAMES.iter().map(|name| declare(name, &[I64; 3], &[I64], Self::call as _));
        let callees = callees.collect::<Result<_, _>>()?;
        Ok(Self {
            thread: Thread::new(&mut runtime),
            compiler: Some(Compiler::new(runtime.options())),
            translator: Translator { store, callees, constant: Some(1), has_overflowed: false },
            runtime,
            schema,
            compiled: Default::default(),
            global: 1,
        })
    }

    fn interpret(&mut self, function: usize, mut position: usize, mut r: [i64; REGISTERS]) -> i64 {
        loop {
            position += 1;
            match PROGRAM[function][position - 1] {
                Constant { to, value } => r[to] = value,
                SaturatingAdd { to, from } => r[to] = r[to].saturating_add(r[from]),
                LoadGlobal { to } => r[to] = self.global,
                StoreGlobal { from } => self.store(r[from]),
                Call { function } => r[0] = self.call(function, r[0]),
                JumpIfLess { left, right, target } if r[left] < r[right] => position = target,
                JumpIfLess { .. } => {}
                Return => return r[0],
            }
        }
    }

    extern "C" fn store(&mut self, value: i64) {
        self.translator.constant = None;
        for stale in self.runtime.invalidate(GLOBAL_IS_CONSTANT).expect("the host can patch code") {
            self.runtime.free(stale).expect("it is installed");
        }
        self.global = value;
    }

    extern "C" fn call(&mut self, function: usize, argument: i64) -> i64 {
        let valid = self.compiled[function].filter(|&code| self.runtime.is_valid(code));
        self.compiled[function] = valid.or_else(|| self.compile(function));
        match self.compiled[function] {
            // SAFETY: the code reads only the global, its helpers are as declared, and the program does not recurse.
            Some(code) => unsafe { runtime::enter(self, code, &[argument as u64]) }
                .expect("it returns")[0] as i64,
            None => self.interpret(function, 0, [argument, 0, 0, 0]),
        }
    }

    fn compile(&mut self, function: usize) -> Option<CodeId> {
        let Self { runtime, compiler, schema, translator, .. } = self;
        let (compiler, ticket, ir) = (compiler.as_mut()?, runtime.ticket(), &mut Function::new());
        translator.translate(
            ir.build(schema, NAMES[function], &Signature::new(&[I64], &[I64])),
            function,
        );
        let code = compiler.compile(ir, schema, translator);
        let code = code.unwrap_or_else(|error| panic!("{}", compiler.explain(error, ir, schema)));
        println!("compiled {}, calls inlined: {}", ir.name(), compiler.log().inlined_calls());
        runtime.install(code, ticket).ok()
    }
}

// SAFETY: the machine is `repr(C)`, and starts with its thread.
unsafe impl Embedder for Machine {
    fn exit(&mut self, exit: &Exit) -> Outcome {
        if exit.reason == Reason::Guard && !exit.forced {
            self.translator.has_overflowed = true;
            self.runtime.free(exit.code).expect("it is installed");
        }
        let mut result = None;
        for frame in exit.frames().rev() {
            let (function, mut position) = (frame.function as usize, frame.position as usize);
            let mut r =
                std::array::from_fn(|at| frame.slots[at].bits().expect("all are set") as i64);
            println!("{} exit: {} at {position} with {r:?}", exit.reason.name(), NAMES[function]);
            if let Some(returned) = result {
                (r[0], position) = (returned, position + 1);
            }
            result = Some(self.interpret(function, position, r));
        }
        Outcome::value(result.expect("every state has a frame") as u64)
    }
}

struct Translator {
    store: Callee,
    callees: Vec<Callee>,
    /// The global's value, until it is first written.
    constant: Option<i64>,
    has_overflowed: bool,
}

impl Translator {
    fn translate(&self, mut b: Builder<'_>, function: usize) {
        let argument = *b.parameters(Block::ENTRY).last().expect("there is one");
        let (context, zero) = (b.context(), b.i64(0));
        let r = [(); REGISTERS].map(|()| b.variable(I64));
        r.into_iter()
            .zip([argument, zero, zero, zero])
            .for_each(|(register, value)| b.set(register, value));
        let frame = b.frame(&r);
        let blocks: Vec<_> = PROGRAM[function].iter().map(|_| b.block()).collect();
        for (position, &op) in PROGRAM[function].iter().enumerate() {
            b.continue_in(blocks[position]);
            b.set_position(position as u32);
            let state = b.snapshot(Point::new(function as u32, position as u32), frame, REGISTERS);
            let v = r.map(|register| b.get(register));
            let (to, value) = match (op, self.constant) {
                (Constant { to, value }, _) => (to, b.i64(value)),
                (SaturatingAdd { to, from }, _) => (to, self.add(&mut b, v[to], v[from], state)),
                (LoadGlobal { to }, Some(constant)) => {
                    b.assume(GLOBAL_IS_CONSTANT, state);
                    (to, b.i64(constant))
                }
                (LoadGlobal { to }, None) => {
                    (to, b.load(I64, AliasClass::ANY, context, offset_of!(Machine, global) as i32))
                }
                (Call { function }, _) => {
                    let number = b.i64(function as i64);
                    (0, b.call_at(self.callees[function], &[context, number, v[0]], state))
                }
                (StoreGlobal { from }, _) => {
                    b.call(self.store, &[context, v[from]]);
                    continue;
                }
                (JumpIfLess { left, right, target }, _) => {
                    let is_less = b.compare(Condition::Less, v[left], v[right]);
                    b.jump_if(is_less, blocks[target], &[]);
                    continue;
                }
                (Return, _) => {
                    b.ret(&[v[0]]);
                    continue;
                }
            };
            b.set(r[to], value);
        }
    }

    fn add(&self, b: &mut Builder<'_>, left: Value, right: Value, state: State) -> Value {
        let (sum, overflows) =
            (b.add(left, right), b.overflows(Arithmetic::SignedAdd, left, right));
        if !self.has_overflowed {
            let fits = b.not(overflows);
            b.guard(fits, state);
            return sum;
        }
        let sign = b.binary_immediate(Opcode::Sar, left, 63);
        let limit = b.binary_immediate(Opcode::Xor, sign, i64::MAX as u64);
        b.select(overflows, limit, sum)
    }
}

impl Language for Translator {
    fn describe(&mut self, callee: Callee) -> Option<CalleeInfo> {
        self.callees.contains(&callee).then(|| CalleeInfo::new(3))
    }

    fn build(&mut self, b: Builder<'_>, request: InlineRequest<'_>) {
        let function = self.callees.iter().position(|&callee| callee == request.callee);
        self.translate(b, function.expect("it was described"));
    }
}

const CALLS: [(usize, i64); 4] = [(1, 0), (1, i64::MAX - 500), (2, 5), (1, 0)];

fn main() -> Result<(), Box<dyn Error>> {
    let mut machine = Machine::new()?;
    for (function, argument) in CALLS {
        println!("{}({argument}) = {}", NAMES[function], machine.call(function, argument));
    }
    Ok(())
}

#[test]
fn it_agrees_with_the_interpreter_wherever_it_exits() {
    let run =
        |mut machine: Machine| CALLS.map(|(function, argument)| machine.call(function, argument));
    let expected = run(Machine { compiler: None, ..Machine::new().unwrap() });
    assert_eq!(expected, [1000, i64::MAX, 5005, 5000]);
    for period in 0..20 {
        let mut machine = Machine::new().unwrap();
        machine.compiler.as_mut().unwrap().options.stress = true;
        machine.thread.set_stress_period(period);
        assert_eq!(run(machine), expected);
    }
}
