//! Writes the main loop: one or more copies of an iteration, in a straight line, and a count of the rounds that are left.

use super::{ACCUMULATES, CARRIED, Plan, REMOVED};
use crate::ir::{Condition, Edge, Function, Instruction, Opcode, Site, State, Type, Value};
use crate::opt::loops::Loop;
use crate::opt::loops::survey::{Exit, is_pure, unchecked};
use crate::opt::remap::{Mapping, state_instruction};
use crate::table::Span;

impl Mapping for Loop<'_> {
    fn target(&mut self) -> &mut Function {
        self.function
    }

    fn value(&mut self, value: Value) -> Value {
        self.copy_of(value)
    }
}

impl Loop<'_> {
    /// Whether the main loop had better add to an induction variable than compute it. The copies of an unrolled loop then differ
    /// from it by constants, which are free in addresses.
    fn is_worth_carrying(&self, value: Value, plan: Plan) -> bool {
        let instruction = &self.function[value];
        let is_costly = match unchecked(*instruction).opcode {
            Opcode::Mul => true,
            Opcode::SignExtend | Opcode::ZeroExtend => plan.copies > 1,
            Opcode::Add | Opcode::Sub => {
                let is_variable = |&operand: &Value| {
                    !self.is_inside(operand) && self.function.as_constant(operand).is_none()
                };
                let is_step = self.function.parameters(self.header).iter().any(|&parameter| {
                    instruction.args.contains(&parameter)
                        && self
                            .stride(parameter)
                            .is_some_and(|stride| instruction.args.contains(&stride))
                });
                plan.copies > 1 && instruction.args[..2].iter().any(is_variable) && !is_step
            }
            _ => false,
        };
        is_costly
            && self.stride(value).is_some()
            && (instruction.site().is_none() || self.has_mark(value, REMOVED))
    }

    /// The operation by which a parameter gathers the iterations' results, if nothing else in the loop uses it.
    fn accumulation(&self, parameter: Value, next: Value) -> Option<Opcode> {
        let function = &*self.function;
        let uses = |value: Value| {
            let count = |list: &[Value]| list.iter().filter(|&&used| used == value).count();
            let operands =
                self.tables.body.iter().map(|&user| count(function.operands(&function[user])));
            operands.sum::<usize>()
                + self
                    .tables
                    .edges
                    .iter()
                    .map(|edge| count(function.list(edge.arguments)))
                    .sum::<usize>()
        };
        let Instruction { opcode, args, .. } = function[next];
        let accumulates = matches!(opcode, Opcode::Add | Opcode::Xor | Opcode::Or)
            && args.contains(&parameter)
            && self.stride(parameter).is_none()
            && [parameter, next].into_iter().all(|value| uses(value) == 1);
        accumulates.then_some(opcode)
    }

    pub(super) fn write_main_loop(&mut self, plan: Plan, trips: Value) {
        let Some(&Edge { arguments: nexts, .. }) = self.tables.edges.last() else { return };
        let parameters = self.function.blocks[self.header].parameters;
        let start = self.function.lists.len();
        self.function.lists.extend_from_within(parameters.range());
        for index in 0..self.tables.body.len() {
            let value = self.tables.body[index];
            if self.is_worth_carrying(value, plan) {
                self.tables.values[value].mark |= CARRIED;
                self.function.lists.push(value);
            }
        }
        let carried = Span::new(start, self.function.lists.len());
        let copies = self.constant(Type::I64, plan.copies as u64);
        let (rounds, firsts) =
            (self.binary(Opcode::UnsignedDiv, trips, copies), self.copy_list(carried));
        let arguments = self.extended(firsts, rounds);
        let main = self.add_block(arguments);
        self.jump(Edge { target: main, arguments });

        self.block = main;
        let own = self.function.blocks[main].parameters;
        for (value, own) in carried.range().zip(own.range()) {
            self.tables.values[self.function.lists[value]].copy = self.function.lists[own];
        }
        // The copies sum their own results first, so that a round waits for only one addition of the round before.
        if plan.copies > 1 && !plan.has_sites && !plan.has_early_end {
            for (parameter, next) in parameters.range().zip(nexts.range()) {
                let parameter = self.function.lists[parameter];
                if self.accumulation(parameter, self.function.lists[next]).is_some() {
                    self.tables.values[parameter].mark |= ACCUMULATES;
                    self.tables.values[parameter].copy =
                        self.constant(self.function[parameter].ty, 0);
                }
            }
        }
        self.tables.remapper.reset(self.function);
        for copy in 0..plan.copies {
            self.write_iteration(plan, copy);
            for index in carried.range().skip(parameters.len()) {
                let member = self.tables.values[self.function.lists[index]];
                self.tables.values[self.function.lists[index]].copy =
                    self.binary(Opcode::Add, member.copy, member.stride);
            }
        }
        for column in 0..parameters.len() {
            let [parameter, next, own] =
                [parameters, nexts, own].map(|list| self.function.list(list)[column]);
            if self.has_mark(parameter, ACCUMULATES) {
                self.tables.values[parameter].copy =
                    self.binary(self.function[next].opcode, own, self.copy_of(parameter));
            }
        }
        let [zero, one] = [0, 1].map(|bits| self.constant(Type::I64, bits));
        let rounds = self.binary(Opcode::Sub, self.function.list(own)[carried.len()], one);
        let (repeats, nexts) =
            (self.compare(Condition::NotEqual, rounds, zero), self.copy_list(carried));
        let again = Edge { target: main, arguments: self.extended(nexts, rounds) };
        let onward = Edge { target: self.header, arguments: self.copy_list(parameters) };
        self.branch(repeats, [again, onward]);
    }

    /// Afterwards the header's parameters stand for what the next iteration gets.
    fn write_iteration(&mut self, plan: Plan, copy: usize) {
        self.tables.remapper.forget();
        let mut passed_edges = 0;
        for index in 0..self.tables.body.len() {
            let value = self.tables.body[index];
            let (instruction, is_removed) =
                (self.copy_instruction(value), self.has_mark(value, REMOVED));
            if instruction.opcode.is_terminator() {
                if let (Exit::Unless(truth), false) = (self.tables.values[value].exit, is_removed) {
                    let arguments = self.copy_list(self.function.blocks[self.header].parameters);
                    self.require(
                        instruction.args[0],
                        truth,
                        Edge { target: self.header, arguments },
                    );
                }
                let Edge { target, arguments } = self.tables.edges[passed_edges];
                let arguments = self.copy_list(arguments);
                self.bind_parameters(target, arguments);
                passed_edges += 1;
                continue;
            }
            self.tables.values[value].copy = match instruction.opcode {
                _ if self.has_mark(value, CARRIED) => continue,
                Opcode::Guard if is_removed => continue,
                _ if is_removed || is_pure(&instruction) => self.emit(unchecked(instruction)),
                Opcode::State if plan.has_sites => self.copy_state(instruction),
                Opcode::State => continue,
                Opcode::Poll if copy > 0 => continue,
                _ => self.copy_action(instruction),
            };
        }
    }

    fn copy_state(&mut self, instruction: Instruction) -> Value {
        let mut remapper = core::mem::take(&mut self.tables.remapper);
        let mut state = remapper.state(self, self.function.states.data[instruction.state_id()]);
        self.tables.remapper = remapper;
        state.parent = state.parent.map(|parent| State(self.copy_of(parent.value())));
        let instruction = state_instruction(self.function, state);
        self.push(instruction)
    }

    fn copy_action(&mut self, mut instruction: Instruction) -> Value {
        if let Some(original) =
            instruction.site().filter(|&site| self.function[site].names_values())
        {
            let site = self.function[original];
            let state = site.state.map(|state| State(self.copy_of(state.value())));
            let guilty = site.guilty.map(|guilty| self.copy_of(guilty));
            instruction.site = self.function.add_site_for(original, Site { state, guilty, ..site });
        }
        self.push(instruction)
    }
}
