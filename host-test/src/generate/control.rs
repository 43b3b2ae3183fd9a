//! Statements that branch. Every cycle passes a counter that only falls, so every program ends.

use ripcord_core::ir::{Block, Condition, Opcode, Type, Value};

use super::writer::Writer;

/// How many times the loops around a statement may run it, at most.
const MOST_REPEATS: usize = 40;

/// A block, and what the edges to it carry.
#[derive(Clone)]
pub(super) struct Join {
    block: Block,
    types: Vec<Type>,
}

/// A loop that the statements within may leave or restart.
#[derive(Clone)]
pub(super) struct Loop {
    exit: Join,
    /// The header and the counter to pass it, if the header tests that.
    restart: Option<(Join, Value)>,
}

impl Writer<'_> {
    fn parameter_types(&mut self) -> Vec<Type> {
        let (count, favourite) = (self.random.pick(&[0, 1, 1, 2, 3, 5, 8, 18]), self.any_type());
        (0..count)
            .map(|_| if self.random.percent(60) { favourite } else { self.any_type() })
            .collect()
    }

    /// A new block, sometimes cold, with these parameters after the `first`.
    fn join(&mut self, first: &[Type], types: &[Type]) -> Join {
        let block = self.b.block_with(&[first, types].concat());
        if self.random.percent(12) {
            self.b.mark_cold(block);
        }
        Join { block, types: types.into() }
    }

    fn any_join(&mut self) -> Join {
        let types = self.parameter_types();
        self.join(&[], &types)
    }

    fn enter(&mut self, join: &Join) -> Vec<Value> {
        self.b.switch_to(join.block);
        self.offer_parameters(join.block)
    }

    /// Arguments for an edge, many of them from `own` in another order.
    fn arguments(&mut self, join: &Join, own: &[Value]) -> Vec<Value> {
        let (mut own, share) = (own.to_vec(), self.random.pick(&[30, 70, 100]));
        self.random.shuffle(&mut own);
        let mut argument = |ty| match own.iter().position(|&value| self.b.type_of(value) == ty) {
            Some(at) if self.random.percent(share) => own.swap_remove(at),
            _ => self.operand(ty),
        };
        join.types.iter().map(|&ty| argument(ty)).collect()
    }

    fn counted_arguments(&mut self, counter: Value, join: &Join, own: &[Value]) -> Vec<Value> {
        [vec![counter], self.arguments(join, own)].concat()
    }

    /// Fills `arm` with statements, and ends it with a jump to `join`.
    fn arm(&mut self, arm: &Join, budget: usize, join: &Join, last: impl FnOnce(&mut Self)) {
        let scope = self.scope();
        let own = self.enter(arm);
        self.sequence(budget);
        last(self);
        let arguments = self.arguments(join, &own);
        self.observe_unused(scope);
        self.b.jump(join.block, &arguments);
        self.leave(scope);
    }

    pub(super) fn conditional(&mut self) {
        let (condition, join) = (self.condition(), self.any_join());
        // An arm that is the join itself makes a critical edge.
        let arms = [85, 60].map(|chance| match self.random.below(100) {
            roll if roll >= chance => join.clone(),
            0..10 => self.any_join(),
            _ => self.join(&[], &[]),
        });
        let arguments = arms.each_ref().map(|arm| self.arguments(arm, &[]));
        self.b.branch_with(
            condition,
            (arms[0].block, &arguments[0]),
            (arms[1].block, &arguments[1]),
        );
        let filled: Vec<_> = arms.iter().filter(|arm| arm.block != join.block).collect();
        let variable = self.steady_variable().filter(|_| self.random.percent(40));
        for arm in &filled {
            self.arm(arm, self.budget / filled.len(), &join, |writer| {
                if let Some(variable) = variable {
                    writer.assign(variable);
                }
            });
        }
        self.enter(&join);
        self.readable.extend(variable.filter(|_| filled.len() == arms.len()).map(|typed| typed.0));
    }

    /// Ends the block with a switch among blocks that all take the arguments.
    fn switch_among(&mut self, targets: &[Block], arguments: &[Value]) {
        let (ty, cases) = (self.integer_type(), self.random.pick(&[0, 1, 2, 3, 4, 7, 8, 20, 300]));
        let table: Vec<_> = (0..cases).map(|_| self.random.pick(targets)).collect();
        let mut index = self.operand(ty);
        if self.random.percent(75) {
            let mask = (cases as u64 + 1).next_power_of_two() - 1;
            index = self.b.binary_immediate(Opcode::And, index, mask);
        }
        self.b.switch(index, &table, self.random.pick(targets), arguments);
    }

    pub(super) fn switch(&mut self) {
        let join = self.any_join();
        let passes_arguments = self.random.percent(50);
        let types = if passes_arguments { &join.types[..] } else { &[] };
        let arms: Vec<_> = (0..self.random.between(1, 5)).map(|_| self.join(&[], types)).collect();
        let mut targets: Vec<_> = arms.iter().map(|arm| arm.block).collect();
        targets.extend(passes_arguments.then_some(join.block));
        let arguments = self.arguments(&arms[0], &[]);
        self.switch_among(&targets, &arguments);
        for arm in &arms {
            self.arm(arm, self.budget / arms.len(), &join, |_| {});
        }
        self.enter(&join);
    }

    /// A counter from one up to `most`, or less if the loops around already repeat much.
    pub(super) fn trips(&mut self, ty: Type, most: usize) -> (Value, usize) {
        let trips = self.random.between(2, most).min(MOST_REPEATS / self.repeats).max(1);
        if trips < 4 || self.random.percent(50) {
            return (self.b.constant(ty, trips as u64), trips);
        }
        let any = self.operand(ty);
        let few = self.b.binary_immediate(Opcode::And, any, 3);
        (self.b.binary_immediate(Opcode::Add, few, 1), trips)
    }

    /// Enters a block of a cycle. Returns its counter and its other parameters.
    fn enter_cycle(&mut self, header: &Join) -> (Value, Vec<Value>) {
        self.effects += 1;
        let mut own = self.enter(header);
        (own.remove(0), own)
    }

    /// Ends the block with an edge to `onward` if the counter is positive, otherwise to the exit.
    pub(super) fn test_counter(
        &mut self,
        counter: Value,
        onward: (Block, &[Value]),
        exit: (Block, &[Value]),
    ) {
        let condition = self.random.pick(&[Condition::Greater, Condition::NotEqual]);
        let (condition, first, second) = match self.random.percent(50) {
            true => (condition, onward, exit),
            false => (condition.negated(), exit, onward),
        };
        let test = self.b.compare_immediate(condition, counter, 0);
        self.b.branch_with(test, first, second);
    }

    pub(super) fn counted_loop(&mut self) {
        let (ty, types, exit) = (self.integer_type(), self.parameter_types(), self.any_join());
        let (header, (start, trips)) = (self.join(&[ty], &types), self.trips(ty, 5));
        let arguments = self.counted_arguments(start, &header, &[]);
        self.b.jump(header.block, &arguments);
        let (counter, own) = self.enter_cycle(&header);
        let (tests_first, scope) = (self.random.percent(50), self.scope());
        if tests_first {
            let (body, results) = (self.b.block(), self.arguments(&exit, &own));
            self.test_counter(counter, (body, &[]), (exit.block, &results));
            self.b.switch_to(body);
        }
        let count_down = |writer: &mut Self| writer.b.binary_immediate(Opcode::Sub, counter, 1);
        let early = self.random.percent(50).then(|| count_down(self));
        let restart = early.filter(|_| tests_first).map(|next| (header.clone(), next));
        // With one way out, at the bottom, the body's values are still available afterwards.
        let (has_one_exit, depth) = (!tests_first && self.random.percent(50), self.loops.len());
        self.loops.extend((!has_one_exit).then(|| Loop { exit: exit.clone(), restart }));
        self.repeats *= trips;
        self.sequence(self.budget);
        self.repeats /= trips;
        self.loops.truncate(depth);

        let next = early.unwrap_or_else(|| count_down(self));
        let arguments = self.counted_arguments(next, &header, &own);
        let results = self.arguments(&exit, &own);
        if !has_one_exit {
            self.observe_unused(scope);
            self.leave(scope);
        }
        if tests_first {
            self.b.jump(header.block, &arguments);
        } else {
            self.test_counter(next, (header.block, &arguments), (exit.block, &results));
        }
        self.effects += 1;
        self.enter(&exit);
    }

    /// A loop that carries a float as its bits, which states and other statements may use too.
    pub(super) fn payload_loop(&mut self) {
        let (word, float) = self.random.pick(&[(Type::I32, Type::F32), (Type::I64, Type::F64)]);
        let (header, exit, (start, trips)) =
            (self.join(&[Type::I32], &[word]), self.any_join(), self.trips(Type::I32, 4));
        self.nested(0, |writer| writer.load_of(word));
        let first = self.operand(word);
        self.b.jump(header.block, &[start, first]);
        let (counter, own) = self.enter_cycle(&header);
        let (number, other) = (self.b.bitcast(float, own[0]), self.operand(float));
        let sum = self.b.fadd(number, other);
        let sum = self.with_specified_bits(sum);
        let bits = self.b.bitcast(word, sum);
        self.offer(bits);
        self.repeats *= trips;
        self.nested(0, Self::guard);
        self.sequence(self.budget);
        self.repeats /= trips;
        let (next, results) =
            (self.b.binary_immediate(Opcode::Sub, counter, 1), self.arguments(&exit, &own));
        self.test_counter(next, (header.block, &[next, bits]), (exit.block, &results));
        self.effects += 1;
        self.enter(&exit);
    }

    /// A conditional `break` or `continue` of any loop around.
    pub(super) fn loop_departure(&mut self) {
        if self.loops.is_empty() {
            return;
        }
        let Loop { exit, restart } = self.loops[self.random.below(self.loops.len())].clone();
        let (condition, onward) = (self.condition(), self.b.block());
        let (target, arguments) = match restart.filter(|_| self.random.percent(60)) {
            Some((header, next)) => (header.block, self.counted_arguments(next, &header, &[])),
            None => (exit.block, self.arguments(&exit, &[])),
        };
        self.b.branch_with(condition, (target, &arguments), (onward, &[]));
        self.b.switch_to(onward);
    }

    /// Ends the block with a branch or a switch to any of the blocks.
    fn go_to_any(&mut self, blocks: &[Join], counter: Value, own: &[Value]) {
        let targets: Vec<_> = blocks.iter().map(|join| join.block).collect();
        let first = self.counted_arguments(counter, &blocks[0], own);
        if self.random.percent(25) {
            return self.switch_among(&targets, &first);
        }
        let (second, condition) =
            (self.counted_arguments(counter, &blocks[0], own), self.condition());
        let [one, other] = [(); 2].map(|()| self.random.pick(&targets));
        self.b.branch_with(condition, (one, &first), (other, &second));
    }

    /// Blocks with edges among them at random, and several ways in.
    pub(super) fn irreducible_graph(&mut self) {
        let (types, exit) = (self.parameter_types(), self.any_join());
        let count = self.random.between(2, 5);
        let blocks: Vec<_> = (0..count).map(|_| self.join(&[Type::I32], &types)).collect();
        let (start, trips) = self.trips(Type::I32, 8);
        self.go_to_any(&blocks, start, &[]);
        self.repeats *= trips;
        for block in &blocks {
            let scope = self.scope();
            let (counter, own) = self.enter_cycle(block);
            self.sequence(self.budget / count);
            let next = self.b.binary_immediate(Opcode::Sub, counter, 1);
            let results = self.arguments(&exit, &own);
            self.observe_unused(scope);
            if self.random.percent(50) {
                let target = &blocks[self.random.below(count)];
                let arguments = self.counted_arguments(next, target, &own);
                self.test_counter(next, (target.block, &arguments), (exit.block, &results));
            } else {
                let onward = self.b.block();
                self.test_counter(next, (onward, &[]), (exit.block, &results));
                self.b.switch_to(onward);
                self.go_to_any(&blocks, next, &own);
            }
            self.leave(scope);
        }
        self.repeats /= trips;
        self.effects += 1;
        self.enter(&exit);
    }

    pub(super) fn return_any(&mut self) {
        let types = self.b.function().signature().results.clone();
        let results = self.operands(&types);
        self.b.ret(&results);
    }

    /// Ends the block, and the function, with a return, a tail call or an exit.
    pub(super) fn depart(&mut self) {
        if self.declared.theme.tail_calls && self.random.percent(70) {
            self.tail_call();
            if self.b.current_block().is_none() {
                return;
            }
        }
        // Where a program inlines, a callee's exit ends its callers too.
        if self.random.percent(if self.declared.theme.inlines { 95 } else { 75 }) {
            return self.return_any();
        }
        let site = self.any_site();
        self.b.exit(site);
    }

    /// A branch, seldom taken, to a return or an exit. Or one that is never taken, to a crash.
    pub(super) fn early_departure(&mut self) {
        let (away, onward, crashes) =
            (self.join(&[], &[]), self.b.block(), self.random.percent(15));
        let condition = self.condition();
        let stays = if crashes { self.hidden_truth() } else { self.likely(condition) };
        self.b.branch(stays, onward, away.block);
        let scope = self.scope();
        self.enter(&away);
        if crashes {
            self.b.crash();
        } else {
            let budget = self.random.pick(&[0, 0, 2]);
            self.sequence(budget);
            self.observe_unused(scope);
            self.depart();
        }
        self.leave(scope);
        self.b.switch_to(onward);
    }
}
