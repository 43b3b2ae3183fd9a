//! The register machine's code, entered anywhere and left anywhere, beside its interpreter.

use std::collections::HashMap;

use ripcord_core::Compiler;
use ripcord_core::ir::{Block, Function, Opcode};
use ripcord_core::runtime::{Embedder, Exit, Outcome, Runtime, Thread, enter};
use ripcord_host_linux::LinuxHost;
use ripcord_host_test::Random;

use crate::registers::Op::{self, *};
use crate::registers::{LARGE, Program, Registers, Routine, Tagged, integer};

#[repr(C)]
struct Machine<'p> {
    thread: Thread,
    program: &'p Program,
    /// By the number of frames.
    exits: [usize; 3],
}

// SAFETY: the machine is `repr(C)`, and starts with its thread.
unsafe impl Embedder for Machine<'_> {
    fn exit(&mut self, exit: &Exit) -> Outcome {
        self.exits[exit.frames().len()] += 1;
        let mut result = None;
        for frame in exit.frames().rev() {
            let (function, mut position) = (frame.function as usize, frame.position as usize);
            let routine = &self.program.routines[function];
            let words = frame.slots.chunks(2).map(|words| words[0].bits().zip(words[1].bits()));
            let tagged = |(tag, payload)| Tagged { tag, payload: payload as i64 };
            let mut registers: Registers = words.map(|words| words.map(tagged)).collect();
            let live = (0..routine.registers).map(|slot| routine.flow.is_live(position, slot));
            assert!(live.eq(registers.iter().map(Option::is_some)), "{registers:?} at {position}");
            if let (Some(result), Call { register, .. }) = (result, routine.code[position]) {
                (registers[register], position) = (Some(result), position + 1);
            }
            result = Some(self.program.interpret(function, position, registers, &mut |_, _| {}));
        }
        Outcome::Return(result.map(|Tagged { tag, payload }| [tag, payload as u64]).unwrap())
    }
}

/// Writes nests of counted loops, with jumps out of them and past parts of them.
struct Writer<'r> {
    random: &'r mut Random,
    code: Vec<Op>,
    data: [usize; 5],
    /// The forward jumps that have no target yet.
    open: Vec<usize>,
}

const DEEPEST: usize = 4;
/// The loops' counters come before these.
const ONE: usize = DEEPEST;
const LIMIT: usize = DEEPEST + 1;

impl Writer<'_> {
    fn sequence(&mut self, depth: usize) {
        for _ in 0..self.random.between(1, 4) {
            let [to, from] = [(); 2].map(|()| self.random.pick(&self.data));
            let (position, payload) = (self.code.len(), self.random.below(3) as i64);
            let op = match self.random.below(40) {
                0..12 if depth < DEEPEST => {
                    self.repeat(depth);
                    continue;
                }
                12 => Load { to, value: Tagged { tag: LARGE, payload } },
                13..18 => Load { to, value: integer(payload) },
                18..22 => Move { to, from },
                22..25 => Call { function: 1, register: to },
                25..28 => Divide { to, by: from, handler: 0 },
                28..32 => JumpIfLess { left: to, right: from, target: 0 },
                _ => Add { to, from },
            };
            self.open.extend(matches!(op, Divide { .. } | JumpIfLess { .. }).then_some(position));
            self.code.push(op);
            if self.random.percent(30) {
                self.close();
            }
        }
    }

    /// Counters only grow within their loops, so a jump into one from before it cannot make it endless.
    fn repeat(&mut self, counter: usize) {
        self.code.push(Load { to: counter, value: integer(0) });
        let (header, tests_first) = (self.code.len(), self.random.percent(50));
        if tests_first {
            self.code.push(JumpIfLess { left: ONE, right: counter, target: 0 });
        }
        self.sequence(counter + 1);
        self.code.push(Add { to: counter, from: ONE });
        if tests_first {
            self.code.push(Jump { target: header });
            self.aim(header);
        } else {
            self.code.push(JumpIfLess { left: counter, right: LIMIT, target: header });
        }
    }

    fn close(&mut self) {
        while let Some(jump) = self.open.pop() {
            self.aim(jump);
        }
    }

    fn aim(&mut self, jump: usize) {
        let here = self.code.len();
        if let Divide { handler: target, .. } | JumpIfLess { target, .. } = &mut self.code[jump] {
            *target = here;
        }
    }
}

fn random_program(random: &mut Random) -> Program {
    let registers = random.pick(&[12, 100, 700]);
    let data = [(); 5].map(|()| random.between(LIMIT + 1, registers - 1));
    let code = vec![Load { to: ONE, value: integer(1) }, Load { to: LIMIT, value: integer(2) }];
    let mut writer = Writer { random, code, data, open: Vec::new() };
    writer.sequence(0);
    writer.repeat(0);
    writer.close();
    writer.code.extend([Add { to: data[0], from: data[1] }, Return { from: data[0] }]);
    let triple = vec![Add { to: 0, from: 1 }, Add { to: 0, from: 1 }, Return { from: 0 }];
    Program::new(vec![Routine::new(writer.code, registers), Routine::new(triple, 3)])
}

#[test]
fn code_that_is_entered_and_left_anywhere_does_what_the_interpreter_does() {
    let mut runtime = Runtime::new(LinuxHost::new().unwrap()).unwrap();
    let mut compiler = Compiler::new(runtime.options());
    let limits = &mut compiler.inlining.limits;
    (limits.callee_bytes, limits.chain_bytes, limits.function_bytes) = (1 << 20, 1 << 20, 1 << 20);
    limits.stack_slots = 1 << 12;
    let (mut exits, mut returns) = ([0; 3], 0);
    for seed in 0..60 {
        let random = &mut Random::new(seed);
        let program = &random_program(random);
        let Routine { flow, registers, .. } = &program.routines[0];
        let arguments = (0..*registers).map(|_| Some(integer(random.below(4) as i64))).collect();
        let mut entries = HashMap::new();
        let expected = program.interpret(0, 0, arguments, &mut |position, registers| {
            if position == 0 || flow.is_loop_header(position) || random.percent(1) {
                entries.entry(position).or_insert_with(|| registers.clone());
            }
        });
        let mut machine = Machine { thread: Thread::new(&mut runtime), program, exits };
        for (position, registers) in entries {
            compiler.options.stress = (seed as usize + position).is_multiple_of(2);
            let (mut unit, ticket) = (program.unit(0, position), runtime.ticket());
            let code = compiler.compile(&mut unit, &program.schema, &mut &*program);
            let code = code.unwrap_or_else(|error| panic!("seed {seed} at {position}: {error}"));
            assert!(
                unit.blocks().all(|block| count(&unit, block, Opcode::Call) == 0),
                "seed {seed}"
            );
            let code = runtime.install(code, ticket).unwrap();
            let frame: Vec<Tagged> = registers.into_iter().flatten().collect();
            for period in [0, 1, 2, 5, 11, 23, 47] {
                machine.thread.set_stress_period(period);
                let before = machine.exits;
                // SAFETY: the code reads only the frame, and has no call left.
                let result =
                    unsafe { enter(&mut machine, code, &[frame.as_ptr() as u64]) }.unwrap();
                let result = Tagged { tag: (result[0] as u32).into(), payload: result[1] as i64 };
                assert_eq!(result, expected, "seed {seed} at {position}, period {period}");
                returns += usize::from(machine.exits == before);
            }
        }
        exits = machine.exits;
    }
    assert!(returns > 200 && exits[1] > 200 && exits[2] > 5, "{returns} {exits:?}");
}

fn count(function: &Function, block: Block, opcode: Opcode) -> usize {
    function.body(block).iter().filter(|&&value| function[value].opcode == opcode).count()
}

/// The outer loops rotate `term` through other registers, so only the inner loop can take its tag for granted.
#[test]
fn an_inner_loop_is_as_short_when_it_is_entered_as_in_the_whole_function() {
    let [one, limit, sum, term, spare, other, first_counter] = std::array::from_fn(|slot| slot);
    for depth in 2..=5 {
        let reset = |level| Load { to: first_counter + level, value: integer(0) };
        let mut code = vec![Load { to: one, value: integer(1) }];
        code.extend((0..depth).map(reset).chain([Add { to: sum, from: term }]));
        for level in (0..depth).rev() {
            let counter = first_counter + level;
            code.push(Add { to: counter, from: one });
            code.push(JumpIfLess { left: counter, right: limit, target: level + 2 });
            code.extend(
                [(spare, term), (term, other), (other, spare)].map(|(to, from)| Move { to, from }),
            );
        }
        code.push(Return { from: sum });
        let program = Program::new(vec![Routine::new(code, first_counter + depth)]);
        let inner_loops = |position| {
            let mut unit = program.unit(0, position);
            Compiler::new(Default::default()).compile(&mut unit, &program.schema, &mut ()).unwrap();
            let is_loop = |&block: &Block| unit.successors(block).any(|edge| edge.0 == block);
            let measure = |block| (unit.body(block).len(), count(&unit, block, Opcode::Guard));
            Vec::from_iter(unit.blocks().filter(is_loop).map(measure))
        };
        let (whole, entered) = (inner_loops(0), inner_loops(depth + 1));
        let longest = whole.iter().map(|&(length, _)| length).max().unwrap();
        assert!(entered.len() > 1, "{entered:?}");
        assert!(
            entered.iter().all(|&(length, guards)| length <= longest && guards == 0),
            "{whole:?} {entered:?}"
        );
    }
}
