//! Built-in functions, classes and methods that compiled code does not call. It [calls the others](super::foreign) directly.

use ripcord_core::ir::Type::{Counted, I8, I64};
use ripcord_core::ir::{Arithmetic, Condition, FloatCondition, Opcode, TypeSet, Value};

use super::foreign::Call;
use super::numbers::is_number;
use super::objects::Layout;
use super::operands::{Holder, Operand};
use super::sequences::SIZED;
use super::{Translator, address_of};
use crate::classes::{self, Versioned};
use crate::cpython::op::GET_ITER;
use crate::cpython::*;
use crate::feedback::Owner;
use crate::feedback::kinds::{self, BOOL, DICT, FLOAT, INT, LIST, STR, TUPLE};
use crate::jit::names;
use crate::jit::returns::Sequel;

unsafe extern "C" {
    safe fn sin(angle: f64) -> f64;
    safe fn cos(angle: f64) -> f64;
    safe fn exp(exponent: f64) -> f64;
    safe fn log(number: f64) -> f64;
}

impl Translator<'_, '_, '_> {
    /// The callee has been guarded.
    pub(super) unsafe fn inline_builtin(&mut self, call: &Call<'_>) -> Option<()> {
        let is_usual = !self.feedback.flags.is_unusual;
        let result = match (call.owner, call.name, &call.arguments[..]) {
            (Owner::Builtins, "len", &[container]) => return self.call_len(container),
            (Owner::Builtins, "isinstance", &[object, class]) if is_usual => {
                return self.is_instance(object, class);
            }
            (Owner::Builtins, "getattr" | "hasattr", &[owner, name, ref default @ ..])
                if self.feedback.flags.finds_value =>
            {
                return self.attribute_by_name(call.name, owner, name, default);
            }
            (Owner::Builtins, ..) => self.builtin_function(call)?,
            (Owner::Math, ..) => self.math_function(call)?,
            (Owner::Class(LIST), "append", &[list, item]) => {
                self.append(list.value, item.value);
                self.replace(0, item.held_by(Holder::Heap(self.epoch)));
                self.none()
            }
            (Owner::Class(kinds::SET), "add", &[set, key]) if is_usual => {
                return self.add_member(set, key);
            }
            (Owner::Class(LIST), "pop", &[list]) => self.pop_from(list.acting_as(LIST)),
            (Owner::Class(DICT), "get", &[dict, key, ref rest @ ..])
                if is_usual && rest.len() <= 1 =>
            {
                let default = rest.first().copied().unwrap_or_else(|| self.none());
                // A bound method's receiver is no argument of the instruction's.
                let index = usize::from(self.feedback.flags.has_receiver)
                    + self.instruction.argument as usize
                    - 1
                    - rest.len();
                let value = self.look_up(dict.acting_as(DICT), (key, index), default);
                self.present(value)
            }
            (Owner::Class(kinds::OTHER), "__new__", &[base, class, items]) => {
                self.named_tuple(call, base, class, items)?
            }
            _ => return None,
        };
        self.finish(&[result])
    }

    unsafe fn call_len(&mut self, container: Operand) -> Option<()> {
        let (sized, kinds) = self.container(container, 0, names().length);
        let measure = |this: &mut Self, sized: Operand, kind| {
            let length = this.length(sized.value, kind);
            let length = this.int(length);
            this.finish(&[length]);
        };
        self.for_each_kind(sized, (kinds, &SIZED), measure)
            .or_else(|| self.call_special(names().length, &[container], Sequel::Length))
    }

    unsafe fn attribute_by_name(
        &mut self,
        function: &str,
        owner: Operand,
        name: Operand,
        default: &[Operand],
    ) -> Option<()> {
        self.feedback.flags.falls_back = true;
        let default = match (function, default) {
            ("hasattr", []) => {
                return self.ask(
                    self.names.helpers.has_attribute,
                    &[owner.value, name.value],
                    false,
                );
            }
            ("getattr", []) => self.null(),
            ("getattr", &[default]) => default,
            _ => return None,
        };
        let value = self
            .b
            .call(self.names.helpers.get_attribute, &[owner.value, name.value, default.value]);
        let is_there = self.b.type_test(value, kinds::OBJECT);
        self.attempt(is_there, |this| {
            let value = this.typed(value, kinds::OBJECT);
            this.finish(&[value]);
        });
        Some(())
    }

    /// `tuple.__new__(class, items)`, which is how a named tuple is made.
    unsafe fn named_tuple(
        &mut self,
        call: &Call<'_>,
        base: Operand,
        class: Operand,
        items: Operand,
    ) -> Option<Operand> {
        let (tuple, [seen, metaclass]) = (&raw mut ffi::PyTuple_Type, self.sole_class(class)?);
        let is_plain = classes::overrides_in_python(seen.class, names().new, tuple)
            && classes::is_called_plainly(seen.class);
        (is_plain && call.kinds[2] == TUPLE).then_some(())?;
        let is_tuple = self.is_object(base.value, tuple.cast());
        self.guard(is_tuple);
        self.expect_same_class(class, seen, metaclass);
        self.expect(items, TUPLE);
        let (site, class) = (self.retry_site(), self.b.bitcast(I64, class.value));
        let result = self.b.call(self.names.helpers.make_named_tuple, &[class, items.value]);
        // The result has the items, so the end of their first tuple runs no code.
        let null = self.null();
        let result = self.made(result, kinds::OTHER, site);
        self.replace(0, null);
        Some(result)
    }

    unsafe fn builtin_function(
        &mut self,
        Call { name, arguments, kinds, .. }: &Call<'_>,
    ) -> Option<Operand> {
        Some(match (*name, &arguments[..], &kinds[..]) {
            ("abs", &[number], &[FLOAT]) => {
                let raw = self.raw_float(number, FLOAT, false);
                let magnitude = self.b.fabs(raw);
                self.float(magnitude)
            }
            // An int that is not negative is its own result.
            ("abs", &[number], &[INT]) => {
                let (raw, zero) = (self.raw_int(number, INT), self.b.i64(0));
                let (is_negative, negated) = (
                    self.b.compare(Condition::Less, raw, zero),
                    self.checked(Arithmetic::SignedSub, zero, raw),
                );
                self.either(is_negative, |this| this.int(negated).value, number.value, INT)
            }
            ("min" | "max", &[first, _, ..], &[kind @ (INT | FLOAT), ref others @ ..])
                if others.iter().all(|&other| other == kind) =>
            {
                arguments.iter().for_each(|&argument| self.expect(argument, kind));
                arguments[1..]
                    .iter()
                    .fold(first, |best, &next| self.extreme(*name == "min", best, next, kind))
            }
            ("divmod", &[dividend, divisor], &[INT, INT]) => {
                let (x, y) = (self.raw_int(dividend, INT), self.raw_int(divisor, INT));
                let [quotient, remainder] = self.floored(x, y);
                let remainder = self.remainder(dividend, [x, y], remainder);
                let pair = [self.int(quotient), remainder];
                let mut pair = self.make_tuple(&pair, false);
                pair.facts.is_inert = true;
                pair
            }
            ("ord", &[string], &[STR]) if !self.feedback.flags.is_unusual => {
                self.expect(string, STR);
                self.expect_ascii(string.value);
                let (length, byte) = (
                    self.length(string.value, STR),
                    self.b.load(
                        I8,
                        self.names.classes.fixed,
                        string.value,
                        size_of::<Str>() as i32,
                    ),
                );
                self.guard_that(Condition::Equal, length, 1);
                let code = self.b.zero_extend(I64, byte);
                self.int(code)
            }
            ("repr", &[object], &[kind]) => self.text_of(object, kind)?,
            ("chr", &[number], &[INT]) => {
                let code = self.raw_int(number, INT);
                self.guard_that(Condition::Below, code, self.names.characters.len() as u64);
                self.character(code)
            }
            _ => return None,
        })
    }

    /// Of equal numbers it gives the first.
    unsafe fn extreme(
        &mut self,
        wants_least: bool,
        first: Operand,
        second: Operand,
        kind: TypeSet,
    ) -> Operand {
        let (lesser, greater) = if wants_least { (second, first) } else { (first, second) };
        let takes_second = if kind == INT {
            let (x, y) = (self.raw_int(lesser, INT), self.raw_int(greater, INT));
            self.b.compare(Condition::Less, x, y)
        } else {
            let (x, y) =
                (self.raw_float(lesser, FLOAT, false), self.raw_float(greater, FLOAT, false));
            self.b.float_compare(FloatCondition::Less, x, y)
        };
        self.either(takes_second, |_| second.value, first.value, kind)
    }

    /// Branches, so that neither has to be boxed for the choice.
    fn either(
        &mut self,
        condition: Value,
        if_true: impl FnOnce(&mut Self) -> Value,
        if_false: Value,
        types: TypeSet,
    ) -> Operand {
        let done = self.b.block_with(&[Counted]);
        self.b.jump_unless(condition, done, &[if_false]);
        let value = if_true(self);
        self.b.jump(done, &[value]);
        self.b.switch_to(done);
        Operand::of(self.b.parameters(done)[0], types)
    }

    /// The answer is known for an object of a class that has been seen, if the other is a constant that cannot change.
    unsafe fn is_instance(&mut self, object: Operand, wanted: Operand) -> Option<()> {
        let (seen, asked) = (Versioned::all(&self.feedback.classes), wanted.object());
        let answers = seen.zip(asked).and_then(|(seen, asked)| {
            let answer = |case: Versioned| Some((case, classes::is_subclass(case.class, asked)?));
            seen.into_iter().map(answer).collect::<Option<Vec<_>>>()
        });
        let Some(answers) = answers.filter(|answers| answers.len() <= 3) else {
            return self.ask(self.names.helpers.is_instance, &[object.value, wanted.value], false);
        };
        let all: Vec<_> = answers.iter().map(|answer| answer.0).collect();
        let instances: Vec<_> =
            answers.iter().filter(|answer| answer.1).map(|answer| answer.0).collect();
        self.expect_class(object.value, &all);
        let is_instance = if instances.is_empty() || instances == all {
            self.b.bool(!instances.is_empty())
        } else {
            self.has_class(object.value, &instances)
        };
        self.answer(is_instance, false)
    }

    unsafe fn math_function(
        &mut self,
        &Call { name, ref arguments, ref kinds, .. }: &Call<'_>,
    ) -> Option<Operand> {
        let (&[number], &[kind]) = (&arguments[..], &kinds[..]) else { return None };
        let function = match name {
            _ if !is_number(kind) => return None,
            "sin" => sin,
            "cos" => cos,
            "exp" => exp,
            "log" => log,
            "floor" | "ceil" if kind == FLOAT => {
                let raw = self.raw_float(number, kind, false);
                let rounded =
                    self.b.unary(if name == "floor" { Opcode::Floor } else { Opcode::Ceil }, raw);
                return Some(self.truncated(rounded));
            }
            "sqrt" | "fabs" => {
                let raw = self.raw_float(number, kind, false);
                let result = if name == "sqrt" { self.b.sqrt(raw) } else { self.b.fabs(raw) };
                let result = self.expect_finite(result);
                return Some(self.float(result));
            }
            _ => return None,
        };
        let (address, raw) =
            (address_of(&mut self.b, function as *const ()), self.raw_float(number, kind, false));
        let result = self.b.call(self.names.helpers.unary_math, &[address, raw]);
        let result = self.expect_finite(result);
        Some(self.float(result))
    }

    fn truncated(&mut self, float: Value) -> Operand {
        let whole = self.b.convert(Opcode::FloatToInteger, I64, float);
        self.guard_that(Condition::NotEqual, whole, i64::MIN as u64);
        self.int(whole)
    }

    /// The class has been guarded, and is built in.
    pub(super) unsafe fn inline_class(&mut self, class: Class, call: &Call<'_>) -> Option<()> {
        let is_iterated =
            self.profile.bytecode.instructions[self.b.position() + 1].opcode == GET_ITER;
        let result = match (call.name, &call.arguments[..], &call.kinds[..]) {
            ("range", _, kinds @ [_, ..])
                if is_iterated && kinds.len() <= 3 && kinds.iter().all(|&kind| kind == INT) =>
            {
                self.range_iterator(&call.arguments)
            }
            ("type", &[object], _) => self.class_operand(object),
            ("int" | "float", &[number], &[kind @ (INT | FLOAT | BOOL)]) => {
                self.convert(number, kind, class == &raw mut ffi::PyFloat_Type)
            }
            ("str" | "tuple", &[same], &[kind]) if kinds::class_with(kind) == Some(class) => {
                self.expect(same, kind);
                same
            }
            ("str", &[number], &[kind @ (INT | FLOAT)]) => self.text_of(number, kind)?,
            ("dict", [], _) => self.make_empty_dict(),
            _ => return None,
        };
        self.finish(&[result])
    }

    unsafe fn convert(&mut self, number: Operand, kind: TypeSet, to_float: bool) -> Operand {
        match (kind, to_float) {
            (INT, false) | (FLOAT, true) => {
                self.expect(number, kind);
                Operand::of(number.value, kind)
            }
            (_, true) => {
                let raw = self.raw_float(number, kind, false);
                self.float(raw)
            }
            (FLOAT, false) => {
                let raw = self.raw_float(number, kind, false);
                self.truncated(raw)
            }
            _ => {
                let raw = self.raw_int(number, kind);
                self.int(raw)
            }
        }
    }

    /// A range that is iterated at once gives way to its iterator, which `GET_ITER` leaves as it is.
    unsafe fn range_iterator(&mut self, arguments: &[Operand]) -> Operand {
        let (raw, zero, one) = (
            arguments.iter().map(|&argument| self.raw_int(argument, INT)).collect::<Vec<_>>(),
            self.b.i64(0),
            self.b.i64(1),
        );
        let (start, stop) = if let [stop] = raw[..] { (zero, stop) } else { (raw[0], raw[1]) };
        let (distance, step) =
            (self.checked(Arithmetic::SignedSub, stop, start), raw.get(2).copied().unwrap_or(one));
        let length = if raw.len() < 3 {
            distance
        } else {
            // Rounding up is rounding the negation down.
            let negation = self.checked(Arithmetic::SignedSub, zero, distance);
            let [quotient, _] = self.floored(negation, step);
            self.checked(Arithmetic::SignedAdd, stop, step);
            self.b.neg(quotient)
        };
        let is_empty = self.b.compare(Condition::Less, length, zero);
        let length = self.b.select(is_empty, zero, length);
        self.make(Layout::RangeIterator, &[start, step, length])
    }
}
