//! Branches and loops that carry given values, for the statements that tempt one pass.

use ripcord_core::ir::{Condition, Opcode, Type, Value};

use super::writer::Writer;

impl Writer<'_> {
    fn types_of(&self, values: &[Value]) -> Vec<Type> {
        values.iter().map(|&value| self.b.type_of(value)).collect()
    }

    /// Any statements, on half of what is left of this statement's budget.
    pub(super) fn interlude(&mut self) {
        let budget = self.budget / 2;
        self.budget -= budget;
        self.nested(budget, |writer| writer.sequence(budget));
    }

    /// Two arms that are offered `carried`, and a join with what they give. That is not offered.
    pub(super) fn fork(
        &mut self,
        condition: Value,
        (carried, results): (&[Value], &[Type]),
        mut arm: impl FnMut(&mut Self, bool) -> Vec<Value>,
    ) -> Vec<Value> {
        let types = self.types_of(carried);
        let [then, otherwise] = [(); 2].map(|()| self.b.block_with(&types));
        let join = self.b.block_with(results);
        self.b.branch_with(condition, (then, carried), (otherwise, carried));
        for (block, truth) in [(then, true), (otherwise, false)] {
            let scope = self.scope();
            self.b.switch_to(block);
            self.offer_parameters(block);
            let arguments = self.aside(|writer| arm(writer, truth));
            self.observe_unused(scope);
            self.b.jump(join, &arguments);
            self.leave(scope);
        }
        self.b.switch_to(join);
        self.b.parameters(join).to_vec()
    }

    /// A fork that carries nothing.
    pub(super) fn either(&mut self, condition: Value, mut arm: impl FnMut(&mut Self, bool)) {
        self.fork(condition, (&[], &[]), |writer, truth| {
            arm(writer, truth);
            Vec::new()
        });
    }

    /// A loop whose body takes a value to its next. It also ends when the value fails `test`. Without a
    /// test, all the body's values stay available. Returns the value as the last iteration got it.
    pub(super) fn carry(
        &mut self,
        first: Value,
        test: Option<(Condition, Value)>,
        body: impl FnOnce(&mut Self, Value) -> Value,
    ) -> Value {
        let header = self.b.block_with(&[Type::I32, self.b.type_of(first)]);
        let (exit, (start, trips)) = (self.b.block(), self.trips(Type::I32, 6));
        self.b.jump(header, &[start, first]);
        self.b.switch_to(header);
        let (counter, value) = (self.b.parameters(header)[0], self.b.parameters(header)[1]);
        self.effects += 1;
        let scope = self.scope();
        if let Some((condition, limit)) = test {
            let (stays, onward) = (self.b.compare(condition, value, limit), self.b.block());
            self.b.branch(stays, onward, exit);
            self.b.switch_to(onward);
        }
        self.repeats *= trips;
        let next = self.aside(|writer| body(writer, value));
        self.repeats /= trips;
        if test.is_some() {
            self.observe_unused(scope);
            self.leave(scope);
        }
        let left = self.b.binary_immediate(Opcode::Sub, counter, 1);
        self.test_counter(left, (header, &[left, next]), (exit, &[]));
        self.b.switch_to(exit);
        self.effects += 1;
        value
    }

    /// A loop that carries nothing.
    pub(super) fn repeat(&mut self, body: impl FnOnce(&mut Self)) {
        let nothing = self.b.bool(false);
        self.carry(nothing, None, |writer, nothing| {
            body(writer);
            nothing
        });
    }

    /// Relies on something before a loop and within it, and spoils it there or in a loop further in.
    pub(super) fn spoil_in_loop(
        &mut self,
        rely: impl Fn(&mut Self),
        spoil: impl FnOnce(&mut Self),
    ) {
        rely(self);
        self.repeat(|writer| {
            rely(writer);
            if writer.random.percent(50) { writer.repeat(spoil) } else { spoil(writer) }
        });
    }

    /// A boolean and another value, as a chain of `&&` and `||` leaves them.
    fn short_circuit(&mut self, ty: Type, levels: usize) -> Vec<Value> {
        let condition = self.condition();
        self.fork(condition, (&[], &[Type::Bool, ty]), |writer, _| {
            let truth = match writer.random.below(6) {
                0 if levels > 0 => return writer.short_circuit(ty, levels - 1),
                1 => condition,
                2 | 3 => writer.condition(),
                _ => writer.constant(Type::Bool),
            };
            vec![truth, writer.operand(ty)]
        })
    }

    /// A join that does nothing but branch on a parameter, and the same with a parameter that lives on.
    pub(super) fn boolean_join(&mut self) {
        let ty = self.any_type();
        let joined = self.short_circuit(ty, 2);
        let carried = &joined[self.random.below(3)..];
        self.fork(joined[0], (carried, &[]), |writer, truth| {
            let mark = writer.b.i64(1 + i64::from(truth));
            writer.add_to_checksum(mark);
            writer.interlude();
            Vec::new()
        });
        if self.random.percent(25) {
            let survivor = self.random.pick(&joined);
            self.offer(survivor);
        }
    }

    /// A loop with checks that every iteration repeats, whose values are used after it.
    pub(super) fn invariant_loop(&mut self) {
        let (condition, place) = (self.condition(), self.any_place());
        self.repeat(|writer| {
            writer.interlude();
            writer.guard_likely(condition);
            writer.load_from(place);
            writer.nested(0, |writer| writer.traffic(&[place], 1));
            writer.nested(0, Self::assumption);
            writer.nested(0, Self::poll);
            writer.interlude();
        });
        self.nested(0, Self::guard);
    }
}
