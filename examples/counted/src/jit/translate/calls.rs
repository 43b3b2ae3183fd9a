//! Calls, method look-ups, and what is left to the runtime.

use ripcord_core::ir::Value;

use super::Translator;
use crate::jit::profile::Key;
use crate::program::Op;
use crate::report::Feature;
use crate::value::types;

impl Translator<'_, '_, '_> {
    /// A vector call of the code that the interpreter runs too.
    pub(super) fn leave_to_runtime(&mut self, op: Op) {
        let [function, position] = [self.number, self.b.position()].map(|number| number as i32);
        let place = [self.b.context(), self.b.i32(function), self.b.i32(position)];
        let arguments = [&place, &self.operands()[..]].concat();
        let ty = match op {
            Op::NewCell => types::CELL,
            Op::Tuple(_) => types::TUPLE,
            Op::List(_) => types::LIST,
            Op::New(..) => types::INSTANCE,
            Op::Bind => types::BOUND,
            _ => {
                let result = self.checked_call(self.names.helpers.perform, &arguments);
                return self.finish(result);
            }
        };
        // The operands are gone even if it fails, so no state may keep them.
        let object = self.b.call(self.names.helpers.construct, &arguments);
        self.b.discard(op.traffic().0);
        self.check(object);
        self.b.has_type(object, ty);
        self.b.push(object);
    }

    /// Leaves a function and its receiver on the stack, or null and a callable. No bound function is made.
    pub(super) fn look_up(&mut self, name: usize) {
        let object = self.operands()[0];
        let class = self.likely_class().filter(|_| self.may_guess());
        let class = class.map(|number| (number, &self.session.program.classes[number]));
        let pair = match class {
            Some((number, class)) if let Some(field) = class.field(name) => {
                self.expect_shape(object, types::INSTANCE, number);
                [self.null(), self.field(self.names.classes.fields, object, field)]
            }
            Some((number, class)) if let Some(function) = class.method(name) => {
                self.expect_shape(object, types::INSTANCE, number);
                [self.constant(self.session.world.functions[function]), object]
            }
            _ => {
                let arguments = [self.b.context(), object, self.b.i32(name as i32)];
                let value = self.checked_call(self.names.helpers.look_up, &arguments);
                let function = self.b.second_result(value);
                [self.typed(function, types::FUNCTION | types::NULL), value]
            }
        };
        self.b.pop();
        pair.into_iter().for_each(|value| self.b.push(value));
    }

    /// Calls the one function that has been seen here, which lets the compiler inline it.
    pub(super) fn call_directly(&mut self, op: Op) -> Option<Value> {
        let (feedback, mut arguments) = (self.feedback(), self.operands());
        let Key::One(number) = feedback.key else { return None };
        let is_by_field = matches!(op, Op::CallMethod(_)) && feedback.types[0] == types::NULL;
        let ty = feedback.types[usize::from(is_by_field)];
        if ty != types::FUNCTION && ty != types::BOUND {
            return None;
        }
        let count = arguments.len() - usize::from(is_by_field) - usize::from(ty == types::FUNCTION);
        let (callee, world) = (self.names.callees[number]?, self.session.world);
        let defaults = &world.defaults[number]
            [self.session.program.functions[number].defaults_given(count)?..];
        if is_by_field {
            let null = self.null();
            self.expect_same(arguments.remove(0), null);
        }
        let mut function = arguments.remove(0);
        if ty == types::BOUND {
            self.expect(function, types::BOUND);
            arguments.insert(0, self.field(self.names.classes.fixed, function, 1));
            function = self.field(self.names.classes.fixed, function, 0);
        }
        let expected = self.constant(world.functions[number]);
        self.expect_same(function, expected);
        self.session.features[Feature::DefaultArgument] += defaults.len() as u64;
        arguments.extend(defaults.iter().map(|&default| self.constant(default)));
        Some(self.checked_call(callee, &arguments))
    }
}
