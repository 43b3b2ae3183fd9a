//! Built-in functions, classes and methods that compiled code does not call, or calls without publishing its frames.

use std::ffi::CStr;

use ripcord_core::ir::Type::{Counted, I8, I64};
use ripcord_core::ir::{Arithmetic, Condition, FloatCondition, Opcode, TypeSet, Value};

use super::guards::Versioned;
use super::numbers::is_number;
use super::operands::{List as Operands, Operand};
use super::{Translator, address_of, at};
use crate::cpython::op::GET_ITER;
use crate::cpython::*;
use crate::feedback::kinds::{self, BOOL, DICT, FLOAT, INT, LIST, STR};
use crate::feedback::{Owner, Target};
use crate::operations;

unsafe extern "C" {
    safe fn sin(angle: f64) -> f64;
    safe fn cos(angle: f64) -> f64;
    safe fn exp(exponent: f64) -> f64;
    safe fn log(number: f64) -> f64;
}

/// The methods of strings that run no Python code when all their arguments are strings or ints.
const STRING_METHODS: &[&str] = &[
    "count",
    "endswith",
    "find",
    "isalnum",
    "isalpha",
    "isascii",
    "isdecimal",
    "isdigit",
    "isidentifier",
    "islower",
    "isspace",
    "isupper",
    "lower",
    "lstrip",
    "partition",
    "removeprefix",
    "removesuffix",
    "replace",
    "rfind",
    "rpartition",
    "rsplit",
    "rstrip",
    "split",
    "startswith",
    "strip",
    "upper",
];

/// Its arguments start with its receiver, if it has one.
struct Call<'a> {
    target: &'a Target,
    callable: Operand,
    arguments: Operands,
    kinds: Vec<TypeSet>,
}

impl Translator<'_, '_, '_> {
    pub(super) unsafe fn call_builtin(
        &mut self,
        target: &Target,
        callable: Operand,
        arguments: &[Operand],
    ) -> Option<()> {
        let kinds = arguments
            .iter()
            .enumerate()
            .map(|(index, &argument)| self.kinds(argument, index))
            .collect();
        let mut call = Call { target, callable, arguments: arguments.into(), kinds };
        let (owner, definition) = match *target {
            Target::Class(ref class) => return self.call_class(class.get()?, &call),
            Target::Builtin(owner, definition) => (owner, definition),
            Target::Descriptor(owner, descriptor) => {
                (owner, (*descriptor.cast::<MethodDescriptor>()).definition)
            }
            Target::Function(_) | Target::Method(_) => return None,
        };
        let name = CStr::from_ptr((*definition).ml_name).to_str().ok()?;
        self.expect_target(&call);
        if let (Target::Builtin(..), Owner::Class(kind)) = (target, owner) {
            let receiver =
                self.load_present(self.names.classes.fixed, callable.value, at!(Builtin, receiver));
            call.arguments.insert(0, receiver);
            call.kinds.insert(0, kind);
        }
        let result = match owner {
            Owner::Builtins => self.builtin_function(name, &call),
            Owner::Math => self.math_function(name, &call),
            Owner::Class(kind) if call.kinds.first() == Some(&kind) => {
                return self.builtin_method(name, &call);
            }
            Owner::Class(LIST) if name == "append" && call.kinds.first() == Some(&kinds::OTHER) => {
                return self.append_to_subclass(&call);
            }
            Owner::Class(_) => None,
        }?;
        self.finish_builtin(result, &call)
    }

    unsafe fn expect_target(&mut self, Call { target, callable, .. }: &Call<'_>) {
        let is_it = match **target {
            _ if callable.object().is_some() => return,
            Target::Builtin(_, definition) => {
                self.expect(*callable, kinds::BUILTIN);
                let found = self.b.load(
                    I64,
                    self.names.classes.fixed,
                    callable.value,
                    at!(Builtin, definition),
                );
                self.b.compare_immediate(
                    Condition::Equal,
                    found,
                    definition.expose_provenance() as u64,
                )
            }
            Target::Descriptor(_, descriptor) => self.is_object(callable.value, descriptor),
            Target::Class(ref class) => {
                self.is_object(callable.value, class.get().unwrap_or_default().cast())
            }
            Target::Function(_) | Target::Method(_) => return,
        };
        self.guard(is_it);
    }

    /// A built-in class or descriptor is never freed.
    fn finish_builtin(&mut self, result: Operand, call: &Call<'_>) -> Option<()> {
        let mut dropped: Operands = self.operands().into_iter().rev().collect();
        dropped.truncate(dropped.len() - usize::from(!matches!(call.target, Target::Builtin(..))));
        self.finish_dropping(&[result], &dropped)
    }

    unsafe fn builtin_function(
        &mut self,
        name: &str,
        Call { arguments, kinds, .. }: &Call<'_>,
    ) -> Option<Operand> {
        Some(match (name, &arguments[..], &kinds[..]) {
            ("len", &[container], &[kind]) if self.length_field(kind).is_some() => {
                self.expect(container, kind);
                let length = self.length(container.value, kind);
                self.int(length)
            }
            ("isinstance", &[object, class], _) if !self.feedback.flags.is_unusual => {
                let is_instance = self.is_instance(object, kinds[0], class);
                self.boolean(is_instance)
            }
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
            ("min" | "max", &[first, second], &[left, right])
                if left == right && [INT, FLOAT].contains(&left) =>
            {
                let (lesser, greater) =
                    if name == "min" { (second, first) } else { (first, second) };
                let takes_second = if left == INT {
                    let (x, y) = (self.raw_int(lesser, INT), self.raw_int(greater, INT));
                    self.b.compare(Condition::Less, x, y)
                } else {
                    let (x, y) = (
                        self.raw_float(lesser, FLOAT, false),
                        self.raw_float(greater, FLOAT, false),
                    );
                    self.b.float_compare(FloatCondition::Less, x, y)
                };
                self.either(takes_second, |_| second.value, first.value, left)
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
            ("chr", &[number], &[INT]) => {
                let code = self.raw_int(number, INT);
                self.guard_that(Condition::Below, code, self.names.characters.len() as u64);
                self.character(code)
            }
            _ => return None,
        })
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
    unsafe fn is_instance(&mut self, object: Operand, kinds: TypeSet, wanted: Operand) -> Value {
        let (classes, asked) = (Versioned::all(&self.feedback.classes), wanted.object());
        let answers = classes.zip(asked).and_then(|(classes, asked)| {
            let answer =
                |case: Versioned| Some((case, crate::jit::quiet::is_subclass(case.class, asked)?));
            classes.into_iter().map(answer).collect::<Option<Vec<_>>>()
        });
        let Some(answers) = answers.filter(|answers| answers.len() <= 3 && kinds != TypeSet::EMPTY)
        else {
            return self.ask(self.names.helpers.is_instance, &[object.value, wanted.value]);
        };
        let all: Vec<_> = answers.iter().map(|answer| answer.0).collect();
        let instances: Vec<_> =
            answers.iter().filter(|answer| answer.1).map(|answer| answer.0).collect();
        self.expect_class(object.value, &all);
        if instances.is_empty() || instances == all {
            self.b.bool(!instances.is_empty())
        } else {
            self.has_class(object.value, &instances)
        }
    }

    unsafe fn math_function(
        &mut self,
        name: &str,
        Call { arguments, kinds, .. }: &Call<'_>,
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

    unsafe fn call_append(&mut self, list: Operand, item: Operand) -> Operand {
        self.append(list.value, item.value);
        let null = self.null();
        self.replace(0, null);
        self.none()
    }

    unsafe fn append_to_subclass(&mut self, call: &Call<'_>) -> Option<()> {
        let &[list, item] = &call.arguments[..] else { return None };
        let class = self.class_of(list.value);
        let flags = self.b.load(
            I64,
            self.names.classes.definitions,
            class,
            at!(ffi::PyTypeObject, tp_flags),
        );
        let is_list = self.b.binary_immediate(Opcode::And, flags, ffi::Py_TPFLAGS_LIST_SUBCLASS);
        self.guard_that(Condition::NotEqual, is_list, 0);
        let result = self.call_append(list, item);
        self.finish_builtin(result, call)
    }

    unsafe fn builtin_method(&mut self, name: &str, call: &Call<'_>) -> Option<()> {
        let is_usual = !self.feedback.flags.is_unusual;
        let result = match (call.kinds[0], name, &call.arguments[..]) {
            (LIST, "append", &[list, item]) => {
                self.expect(list, LIST);
                self.call_append(list, item)
            }
            (LIST, "pop", &[list]) => self.pop_from(list),
            (DICT, "get", &[dict, key, ref rest @ ..]) if is_usual && rest.len() <= 1 => {
                let default = rest.first().copied().unwrap_or_else(|| self.none());
                self.look_up(dict, key, default)
            }
            (STR, _, arguments)
                if STRING_METHODS.contains(&name)
                    && call.kinds.iter().all(|kind| [STR, INT].contains(kind)) =>
            {
                arguments
                    .iter()
                    .zip(&call.kinds)
                    .for_each(|(&argument, &kind)| self.expect(argument, kind));
                self.perform_quietly(operations::call_quietly, kinds::OBJECT, false);
                return Some(());
            }
            _ => return None,
        };
        self.finish_builtin(result, call)
    }

    unsafe fn call_class(&mut self, class: Class, call: &Call<'_>) -> Option<()> {
        let is_iterated =
            self.profile.bytecode.instructions[self.b.position() + 1].opcode == GET_ITER;
        let result = match (kinds::of_class(class), &call.arguments[..], &call.kinds[..]) {
            _ if has_flag(class, ffi::Py_TPFLAGS_HEAPTYPE) => return None,
            (_, [_, ..], kinds)
                if class == &raw mut ffi::PyRange_Type
                    && is_iterated
                    && kinds.len() <= 3
                    && kinds.iter().all(|&kind| kind == INT) =>
            {
                self.expect_target(call);
                self.range_iterator(&call.arguments)
            }
            (_, &[object], _) if class == &raw mut ffi::PyType_Type => {
                self.expect_target(call);
                let class = self.class_of(object.value);
                let class = self.b.borrow(self.names.classes.definitions, class);
                self.held(class)
            }
            (kinds::ANY_INT | FLOAT, &[number], &[kind @ (INT | FLOAT | BOOL)]) => {
                self.expect_target(call);
                self.convert(number, kind, class == &raw mut ffi::PyFloat_Type)
            }
            _ => return None,
        };
        self.finish_builtin(result, call)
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
        let ((key, layout), length) =
            (self.names.range_iterator(), self.b.select(is_empty, zero, length));
        let kind = self.b.object_kind(key, layout);
        Operand::of(self.b.allocate(kind, &[start, step, length]), kinds::RANGE_ITERATOR)
    }
}
