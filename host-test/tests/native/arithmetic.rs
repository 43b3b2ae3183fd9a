//! Every operation on numbers, for every type, on every pair of edge values, wherever its operands are.

use ripcord_core::ir::{
    AliasClass, Arithmetic, Builder, Condition, FloatCondition, Form, Opcode, Point, Scale, Schema,
    Signature, State, Type, Value,
};
use ripcord_core::{CpuFeatures, Options};
use ripcord_host_test::{Call, Event, Harness, Program, converts, edge_values, layout};

use crate::function;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
enum Source {
    Register,
    Constant,
    Memory,
}

use Source::{Constant, Memory, Register};

const UNARY: &[[Source; 2]] = &[[Register; 2], [Constant, Register], [Memory, Register]];
const BINARY: &[[Source; 2]] = &[
    [Register, Register],
    [Register, Constant],
    [Register, Memory],
    [Constant, Register],
    [Constant, Constant],
    [Memory, Register],
    [Memory, Constant],
];
const INTEGERS: [Type; 4] = [Type::I8, Type::I16, Type::I32, Type::I64];
const FLOATS: [Type; 2] = [Type::F32, Type::F64];

type Build<'a> = &'a dyn Fn(&mut Builder<'_>, Value, Value) -> Value;

struct Operation<'a> {
    name: String,
    /// The second is `Void` if there is one operand.
    operands: [Type; 2],
    result: Type,
    build: Build<'a>,
}

impl Operation<'_> {
    fn edges(&self) -> [Vec<u64>; 2] {
        self.operands.map(|ty| if ty == Type::Void { vec![0] } else { edge_values(ty) })
    }

    /// Functions of two values and their two numbers among the edge values. There is one for each left
    /// constant, and it switches among the right ones.
    fn program(&self, sources: [Source; 2]) -> Program {
        let (schema, edges) = (Schema::new(), self.edges());
        let types = self.operands.map(|ty| if ty == Type::Void { Type::I64 } else { ty });
        let signature = Signature::new(&[types[0], types[1], Type::I64, Type::I64], &[self.result]);
        let variants = |side: usize| if sources[side] == Constant { edges[side].len() } else { 1 };
        let write = |b: &mut Builder<'_>, parameters: &[Value], left| {
            let arms: Vec<_> = (0..variants(1)).map(|_| b.block()).collect();
            b.switch(parameters[3], &arms[..arms.len() - 1], arms[arms.len() - 1], &[]);
            for (arm, &block) in arms.iter().enumerate() {
                b.switch_to(block);
                let numbers = [left, arm];
                let [x, y] = [0, 1].map(|side| match sources[side] {
                    Register => parameters[side],
                    Constant => b.constant(types[side], edges[side][numbers[side]]),
                    Memory => {
                        let context = b.context();
                        let cell = b.address(context, parameters[2 + side], Scale::Eight, 0);
                        b.load(types[side], AliasClass::ANY, cell, layout::DATA.start)
                    }
                });
                let result = (self.build)(b, x, y);
                b.ret(&[result]);
            }
        };
        let build = |left| {
            function(&schema, &self.name, &signature, |b, parameters| write(b, parameters, left))
        };
        let table = &edges[usize::from(sources[1] == Memory)];
        Program {
            functions: (0..variants(0)).map(build).collect(),
            data: table.iter().flat_map(|bits| bits.to_le_bytes()).collect(),
            schema,
            ..Program::default()
        }
    }

    fn check(&self, shapes: &[[Source; 2]]) {
        let (mut harness, [lefts, rights]) = (Harness::new().unwrap(), self.edges());
        let pairs = || (0..lefts.len()).flat_map(|x| (0..rights.len()).map(move |y| (x, y)));
        let mut first_results = None;
        for &sources in shapes {
            let program = self.program(sources);
            let call = |(x, y): (usize, usize)| {
                Call::new(x % program.functions.len(), &[lefts[x], rights[y], x as u64, y as u64])
            };
            let calls: Vec<_> = pairs().map(call).collect();
            for features in [CpuFeatures::empty(), harness.features()] {
                let options = Options { features, ..harness.options() };
                let Ok(report) = harness.run(&program, &calls, options) else {
                    let fails = |call: &Call| {
                        let failure =
                            harness.run(&program, std::slice::from_ref(call), options).err()?;
                        Some(format!("{call:x?}: {failure}"))
                    };
                    let cause = calls.iter().find_map(fails).unwrap_or_default();
                    panic!(
                        "{} {:?} from {sources:?}, {features:?}\n{cause}",
                        self.name, self.operands
                    );
                };
                // Where the operands were must not matter, which also checks this test's own switches.
                let results =
                    report.trace.events().filter(|event| matches!(event, Event::Return(_)));
                let results: Vec<_> = results.cloned().collect();
                assert!(*first_results.get_or_insert_with(|| results.clone()) == results);
            }
        }
    }
}

fn check(name: &str, operands: [Type; 2], result: Type, build: Build<'_>) {
    let shapes = if operands[1] == Type::Void { UNARY } else { BINARY };
    Operation { name: name.into(), operands, result, build }.check(shapes);
}

fn opcodes(forms: &[Form]) -> impl Iterator<Item = Opcode> {
    Opcode::ALL.iter().copied().filter(|opcode| forms.contains(&opcode.form()))
}

/// Checks each opcode of the forms, on operands and results that all have one of the types.
fn check_forms(unary: &[Form], binary: &[Form], types: &[Type]) {
    for &ty in types {
        for opcode in opcodes(unary) {
            check(opcode.name(), [ty, Type::Void], ty, &|b, x, _| b.unary(opcode, x));
        }
        for opcode in opcodes(binary) {
            check(opcode.name(), [ty; 2], ty, &|b, x, y| b.binary(opcode, x, y));
        }
    }
}

/// A state that shows whether the operands survive a failed check.
fn state_of(b: &mut Builder<'_>, x: Value, y: Value) -> State {
    b.state(Point::new(0, 0), &[x.into(), y.into()])
}

/// Checks a test as a value, and as what a branch, a select and a guard fuse with.
fn check_test(name: &str, operands: [Type; 2], test: Build<'_>) {
    check(name, operands, Type::Bool, test);
    let branch: Build<'_> = &|b, x, y| {
        let (holds, join, outcomes) =
            (test(b, x, y), b.block_with(&[Type::I32]), [b.i32(3), b.i32(4)]);
        b.branch_with(holds, (join, &outcomes[..1]), (join, &outcomes[1..]));
        b.switch_to(join);
        b.parameters(join)[0]
    };
    let select: Build<'_> = &|b, x, y| {
        let (holds, outcomes) = (test(b, x, y), [b.i32(0), b.i32(-4)]);
        b.select(holds, outcomes[0], outcomes[1])
    };
    let guard: Build<'_> = &|b, x, y| {
        let (state, holds) = (state_of(b, x, y), test(b, x, y));
        b.guard(holds, state);
        b.i32(3)
    };
    for (user, build) in [("branch", branch), ("select", select), ("guard", guard)] {
        let name = format!("{user} on {name}");
        Operation { name, operands, result: Type::I32, build }.check(&BINARY[..2]);
    }
}

#[test]
fn integer_arithmetic() {
    check_forms(&[Form::IntegerUnary], &[Form::IntegerBinary, Form::Division], &INTEGERS);
}

#[test]
fn logic() {
    check_forms(
        &[Form::LogicUnary],
        &[Form::LogicBinary],
        &[&INTEGERS[..], &[Type::Bool]].concat(),
    );
}

#[test]
fn float_arithmetic() {
    check_forms(&[Form::FloatUnary], &[Form::FloatBinary], &FLOATS);
}

/// Factors and addends whose exponents lie where the terms overlap, cancel, overflow or become subnormal. Their
/// fractions have long runs of equal bits, which make ties and carries.
fn hard_multiply_add(random: &mut fastrand::Rng, ty: Type) -> [u64; 3] {
    let (fraction_bits, bias) = if ty == Type::F32 { (23, 127) } else { (52, 1023) };
    let (near, left) = (2 * fraction_bits + 6, random.i64(-bias / 8..=2 * bias));
    let anywhere = random.i64(-bias..3 * bias);
    let product =
        random.choice([0, 0, 2 * bias, anywhere]).unwrap() + random.i64(-near / 2..near / 2);
    let distances = [random.i64(-2..=2), random.i64(-near..near), random.i64(-bias..bias)];
    let fields = [left, product - left + bias, product + random.choice(distances).unwrap()];
    let [x, y, z] = fields.map(|field| {
        let runs = (0..random.u32(..4)).fold(0, |runs, _| runs ^ u64::MAX >> random.u32(..64));
        let fraction = if random.u32(..4) == 0 { random.u64(..) } else { runs };
        random.u64(..) & ty.sign_bit()
            | (field.clamp(0, 2 * bias) as u64) << fraction_bits
            | (fraction % (1 << fraction_bits))
    });
    let rounded = match ty {
        Type::F32 => (f32::from_bits(x as u32) * f32::from_bits(y as u32)).to_bits().into(),
        _ => (f64::from_bits(x) * f64::from_bits(y)).to_bits(),
    };
    [x, y, if random.u32(..5) == 0 { rounded ^ ty.sign_bit() ^ random.u64(..2) } else { z }]
}

#[test]
fn a_multiply_add_rounds_once_with_and_without_the_instruction() {
    let (mut harness, mut random) = (Harness::new().unwrap(), fastrand::Rng::with_seed(1));
    for ty in FLOATS {
        let (schema, edges) = (Schema::new(), edge_values(ty));
        let fma = function(&schema, "fma", &Signature::new(&[ty; 3], &[ty]), |b, operands| {
            let result = b.fma(operands[0], operands[1], operands[2]);
            b.ret(&[result]);
        });
        let call = |number| match number % 4 {
            0 => Call::new(0, &[(); 3].map(|()| *random.choice(&edges).unwrap())),
            _ => Call::new(0, &hard_multiply_add(&mut random, ty)),
        };
        let calls: Vec<_> = (0..20_000).map(call).collect();
        let program = Program { functions: vec![fma], schema, ..Program::default() };
        for features in [CpuFeatures::empty(), harness.features()] {
            for calls in calls.chunks(1000) {
                let options = Options { features, ..harness.options() };
                if let Err(failure) = harness.run(&program, calls, options) {
                    panic!("{ty}, {features:?}: {failure}");
                }
            }
        }
    }
}

#[test]
fn shifts_and_bit_tests() {
    for (number, ty) in INTEGERS.into_iter().enumerate() {
        for count in [ty, INTEGERS[INTEGERS.len() - 1 - number]] {
            for opcode in opcodes(&[Form::Shift]) {
                check(opcode.name(), [ty, count], ty, &|b, x, y| b.binary(opcode, x, y));
            }
            check_test("bit_test", [ty, count], &|b, x, y| b.bit_test(x, y));
        }
    }
}

#[test]
fn arithmetic_that_exits() {
    for ty in INTEGERS {
        for &arithmetic in Arithmetic::ALL {
            check(arithmetic.name(), [ty; 2], ty, &|b, x, y| {
                let state = state_of(b, x, y);
                b.checked(arithmetic, x, y, state)
            });
        }
        for opcode in opcodes(&[Form::Division]) {
            check(opcode.name(), [ty; 2], ty, &|b, x, y| {
                let state = state_of(b, x, y);
                b.checked_division(opcode, x, y, state)
            });
        }
    }
}

#[test]
fn overflow_tests() {
    for ty in INTEGERS {
        for &arithmetic in Arithmetic::ALL {
            check_test(arithmetic.name(), [ty; 2], &|b, x, y| b.overflows(arithmetic, x, y));
        }
    }
}

#[test]
fn comparisons() {
    for ty in Type::ALL.into_iter().filter(|ty| !ty.is_float()) {
        let equalities = &[Condition::Equal, Condition::NotEqual];
        for &condition in if ty.is_integer() { Condition::ALL } else { equalities } {
            check_test(condition.name(), [ty; 2], &|b, x, y| b.compare(condition, x, y));
        }
    }
}

#[test]
fn float_comparisons() {
    for ty in FLOATS {
        for &condition in FloatCondition::ALL {
            check_test(condition.name(), [ty; 2], &|b, x, y| b.float_compare(condition, x, y));
        }
    }
}

#[test]
fn conversions() {
    for opcode in opcodes(&[Form::Convert]) {
        for (from, to) in Type::ALL.into_iter().flat_map(|from| Type::ALL.map(|to| (from, to))) {
            if converts(opcode, from, to) {
                let name = format!("{} to {to}", opcode.name());
                check(&name, [from, Type::Void], to, &|b, x, _| b.convert(opcode, to, x));
            }
        }
    }
}

/// Checks a chain of instructions that the simplifier may merge, with its constants on the right.
fn check_chain(name: &str, operands: [Type; 2], result: Type, build: Build<'_>) {
    Operation { name: format!("chain of {name}"), operands, result, build }.check(&BINARY[..2]);
}

#[test]
fn an_operation_repeated() {
    for ty in INTEGERS {
        for opcode in opcodes(&[Form::IntegerBinary, Form::LogicBinary, Form::Shift]) {
            check_chain(opcode.name(), [ty; 2], ty, &|b, x, y| {
                let once = b.binary(opcode, x, y);
                b.binary(opcode, once, y)
            });
        }
    }
}

#[test]
fn a_division_still_exits_after_its_unchecked_twin() {
    for opcode in opcodes(&[Form::Division]) {
        check_chain(opcode.name(), [Type::I32; 2], Type::I32, &|b, x, y| {
            let (unchecked, state) = (b.binary(opcode, x, y), state_of(b, x, y));
            let checked = b.checked_division(opcode, x, y, state);
            b.add(unchecked, checked)
        });
    }
}

#[test]
fn comparisons_of_extended_values() {
    for (narrow, wide) in [(Type::I8, Type::I16), (Type::I32, Type::I64)] {
        for extension in [Opcode::ZeroExtend, Opcode::SignExtend] {
            for &condition in Condition::ALL {
                check_chain(condition.name(), [narrow, wide], Type::Bool, &|b, x, y| {
                    let extended = b.convert(extension, wide, x);
                    b.compare(condition, extended, y)
                });
            }
        }
    }
}
