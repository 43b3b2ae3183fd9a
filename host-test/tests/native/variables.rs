//! Variables in functions with many loops. How they become SSA values depends on how many there are.

use ripcord_core::ir::{Builder, Condition, Effects, Opcode, Schema, Signature, Type, Variable};
use ripcord_host_test::{Call, Harness, Program, Random};

use crate::{agree, declare, function, logged};

struct Writer<'a, 'b> {
    b: &'a mut Builder<'b>,
    random: Random,
    /// Those that are set on every path to here.
    readable: Vec<Variable>,
    /// Any of these may be set anywhere, so one that is dead between its uses has several lives.
    all: Vec<Variable>,
}

impl Writer<'_, '_> {
    fn statements(&mut self, count: usize, depth: usize) {
        for _ in 0..count {
            match self.random.below(if depth == 0 { 1 } else { 4 }) {
                2 => self.conditional(depth - 1),
                3 => self.repetition(depth - 1),
                _ => self.assignment(),
            }
        }
    }

    fn assignment(&mut self) {
        let latest = self.readable[self.readable.len() - 1];
        let [left, right] =
            [latest, self.random.pick(&self.readable)].map(|variable| self.b.get(variable));
        let product = self.b.binary_immediate(Opcode::Mul, left, self.random.word() | 1);
        let (sum, variable) = (self.b.add(product, right), self.random.pick(&self.all));
        self.b.set(variable, sum);
        self.readable.push(variable);
    }

    fn conditional(&mut self, depth: usize) {
        let (tested, join) = (self.b.get(self.random.pick(&self.readable)), self.b.block());
        let is_negative = self.b.compare_immediate(Condition::Less, tested, 0);
        self.b.jump_if(is_negative, join, &[]);
        let outer = self.readable.len();
        self.statements(3, depth);
        self.readable.truncate(outer);
        self.b.continue_in(join);
    }

    fn repetition(&mut self, depth: usize) {
        let (header, trips) = (self.b.block_with(&[Type::I64]), self.b.i64(2));
        self.b.jump(header, &[trips]);
        self.b.switch_to(header);
        self.statements(3, depth);
        let left = self.b.binary_immediate(Opcode::Sub, self.b.parameters(header)[0], 1);
        let again = self.b.compare_immediate(Condition::NotEqual, left, 0);
        self.b.jump_if(again, header, &[left]);
    }
}

#[test]
fn few_variables_and_many_keep_their_values_through_loops_and_branches() {
    let (mut harness, mut schema) = (Harness::new().unwrap(), Schema::new());
    let log = declare(&mut schema, "log", &[Type::I64], Effects::UNKNOWN);
    let build = |seed: u64| {
        function(&schema, "variables", &Signature::new(&[Type::I64], &[]), |b, parameters| {
            let mut random = Random::new(seed);
            let count = random.pick(&[3, 8, 9, 64, 65, 100]);
            let all: Vec<_> = (0..count).map(|_| b.variable(Type::I64)).collect();
            b.set(all[0], parameters[0]);
            let mut writer = Writer { b, random, readable: vec![all[0]], all };
            writer.statements(40, 3);
            let mut digest = parameters[0];
            for variable in writer.readable.into_iter().rev().take(12) {
                let value = b.get(variable);
                digest = b.add(digest, value);
            }
            b.call(log, &[digest]);
            b.ret(&[]);
        })
    };
    let program =
        Program { functions: (0..120).map(build).collect(), schema, ..Program::default() };
    let calls: Vec<_> = (0..120).map(|number| Call::new(number, &[0x1234_5678_9abc])).collect();
    let options = harness.options();
    assert_eq!(logged(&agree(&mut harness, &program, &calls, options)).count(), calls.len());
}
