//! Calls of Python functions: inlined, or straight to their compiled code.
//!
//! The caller keeps its operands on the stack during the call and drops them afterwards, which is when the callee's frame
//! would have. That holds for the parameters that the callee never assigns. It gives away the others.

use std::rc::Rc;

use ripcord_core::helper;
use ripcord_core::ir::Type::{Counted, I32, I64};
use ripcord_core::ir::{self, Condition, Declaration, Signature, Site, Value};

use super::frame::LARGEST_CALLEE_WORDS;
use super::operands::{List, Operand};
use super::vocabulary::PYTHON_CODE;
use super::{RESULT, Role, Translator, at};
use crate::bytecode::SPARE_OPERANDS;
use crate::cpython::op::*;
use crate::cpython::*;
use crate::feedback::{Callable, kinds};
use crate::jit::{RECURSION_MARGIN, helpers, reasons};
use crate::profile::Profile;

/// Where a parameter gets its value.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Source {
    Argument(usize),
    Default(usize),
}

/// A function that fits a call.
pub(super) struct Callee {
    pub(super) profile: Rc<Profile>,
    defaults: usize,
    pub(super) sources: Vec<Source>,
}

pub(super) struct Returned {
    pub(super) result: Operand,
    /// Those that the callee's frame would have dropped, in that order.
    pub(super) defaults: List,
    pub(super) function: Operand,
}

impl Translator<'_, '_, '_> {
    /// Matches so many arguments, the last of which have these names, with a function's parameters.
    pub(super) unsafe fn callee(
        &self,
        callable: &Callable,
        count: usize,
        names: &[Object],
    ) -> Option<Callee> {
        let profile =
            callable.profile.upgrade().filter(|profile| profile.is_armed.get() && self.has_area)?;
        let Code { flags, parameters, positional_only, frame_words, local_names, .. } =
            *profile.code;
        let is_plain = flags & (ffi::CO_OPTIMIZED | ffi::CO_VARARGS | ffi::CO_VARKEYWORDS)
            == ffi::CO_OPTIMIZED;
        let has_scope = profile.fixed_scope().is_some() || profile.has_many_scopes();
        let (positional, parameters) = (count - names.len(), parameters as usize);
        if !is_plain || !has_scope || frame_words > LARGEST_CALLEE_WORDS || positional > parameters
        {
            return None;
        }
        let source = |(slot, name): (usize, &Object)| {
            let keyword = names
                .iter()
                .position(|given| given == name)
                .filter(|_| slot >= positional_only as usize);
            let default =
                (slot + callable.defaults).checked_sub(parameters).filter(|_| slot < parameters);
            let argument = if slot < positional {
                Some(slot)
            } else {
                keyword.map(|keyword| positional + keyword)
            };
            argument.map(Source::Argument).or(default.map(Source::Default))
        };
        let sources: Vec<_> = tuple_items(local_names)[..profile.parameters]
            .iter()
            .enumerate()
            .map(source)
            .collect::<Option<_>>()?;
        let uses_all =
            sources.iter().filter(|source| matches!(source, Source::Argument(_))).count() == count;
        // They are dropped after the call, with the function and a result.
        let can_drop_defaults = sources.len() - count.min(sources.len()) + 2 <= SPARE_OPERANDS;
        (uses_all && can_drop_defaults).then_some(Callee {
            profile,
            defaults: callable.defaults,
            sources,
        })
    }

    /// Whether an object is a function with the callee's code and with its defaults untouched. It must be a function.
    pub(super) unsafe fn is_callee(&mut self, function: Value, callee: &Callee) -> Value {
        let version =
            self.b.load(I32, self.names.classes.definitions, function, at!(Function, version));
        self.b.compare_immediate(Condition::Equal, version, (*callee.profile.code).version.into())
    }

    pub(super) unsafe fn expect_callee(&mut self, function: Operand, callee: &Callee) {
        self.expect(function, kinds::FUNCTION);
        let is_callee = self.is_callee(function.value, callee);
        self.guard(is_callee);
    }

    /// The function must have been guarded to be the callee. If `is_a_call`, the last arguments are the instruction's operands.
    pub(super) unsafe fn call_python(
        &mut self,
        callee: &Callee,
        function: Operand,
        arguments: &[Operand],
        is_a_call: bool,
    ) -> Returned {
        let defaults = self.prepare_call(callee, function);
        self.make_call(callee, function, arguments, defaults, is_a_call, None)
    }

    /// The remaining guards of a call. Gives the function's defaults, if any is needed.
    pub(super) unsafe fn prepare_call(
        &mut self,
        callee: &Callee,
        function: Operand,
    ) -> Option<Value> {
        let (classes, state) = (&self.names.classes, self.b.state_before());
        self.b.assume(callee.profile.assumption(), state);
        if let Some(scope) = callee.profile.fixed_scope() {
            let known = function.object().map(|function| &*function.cast::<Function>());
            for (offset, dict, is_known) in [
                (
                    at!(Function, globals),
                    scope.globals,
                    known.is_some_and(|function| function.globals == scope.globals),
                ),
                (
                    at!(Function, builtins),
                    scope.builtins,
                    known.is_some_and(|function| function.builtins == scope.builtins),
                ),
            ] {
                if !is_known {
                    let found = self.b.load(I64, classes.fixed, function.value, offset);
                    self.guard_that(Condition::Equal, found, dict.expose_provenance() as u64);
                }
            }
        }
        self.check_recursion();
        callee.sources.iter().any(|source| matches!(source, Source::Default(_))).then(|| {
            let defaults = self
                .load_present(classes.definitions, function.value, at!(Function, defaults))
                .value;
            let length = self.length(defaults, kinds::TUPLE);
            self.guard_that(Condition::Equal, length, callee.defaults as u64);
            defaults
        })
    }

    pub(super) fn check_recursion(&mut self) {
        let (thread, state) = (self.names.thread(&mut self.b), self.b.state_before());
        let remaining = self.b.load(
            I32,
            self.names.classes.thread,
            thread,
            at!(ThreadState, recursion_remaining),
        );
        let has_room =
            self.b.compare_immediate(Condition::Greater, remaining, RECURSION_MARGIN as u64);
        self.b.guard(has_room, Site::at(state).because(reasons::ASIDE));
    }

    /// `expectation` is a kind that the result must be, or must not be, for the instruction to be done.
    pub(super) unsafe fn make_call(
        &mut self,
        callee: &Callee,
        function: Operand,
        arguments: &[Operand],
        defaults: Option<Value>,
        is_a_call: bool,
        expectation: Option<(ir::TypeSet, bool)>,
    ) -> Returned {
        let (lent, null) = (callee.profile.lent_parameters, self.null());
        let value = |&source| match source {
            Source::Argument(index) => arguments[index],
            Source::Default(index) => {
                self.tuple_item(defaults.expect("the call was prepared"), index)
            }
        };
        let parameters: List = callee.sources.iter().map(value).collect();
        for &source in callee.sources[lent..].iter().filter(|_| is_a_call) {
            // An instance that is being made stays, as it is the instruction's result.
            if let Source::Argument(index) = source
                && (index > 0 || expectation.is_none())
            {
                self.replace(
                    arguments.len() - 1 - index + usize::from(self.instruction.opcode == CALL_KW),
                    null,
                );
            }
        }
        let result = self.emit_call(&callee.profile, function.value, &parameters);
        [function]
            .iter()
            .chain(&parameters[..lent])
            .for_each(|borrowed| self.b.keep_alive(borrowed.value));
        let result = self.typed(result, !kinds::INDEX);
        self.push(result);
        let site = Site::at(self.b.state_now()).because(reasons::RETURNED);
        let (shared, has_returned) =
            (self.check_alarm(site), self.b.type_test(result.value, kinds::OBJECT));
        self.require(has_returned, shared);
        if let Some((kind, is_wanted)) = expectation {
            let is_it = self.b.type_test(result.value, kind);
            let is_done = if is_wanted { is_it } else { self.b.not(is_it) };
            self.b.guard(is_done, site.named(RESULT));
        }
        self.discard(1);
        let lent = callee.sources.iter().zip(parameters).take(lent).rev();
        let defaults = lent
            .filter(|(source, _)| matches!(source, Source::Default(_)))
            .map(|(_, default)| default)
            .collect();
        Returned { result: Operand::of(result.value, kinds::OBJECT), defaults, function }
    }

    unsafe fn emit_call(
        &mut self,
        callee: &Rc<Profile>,
        function: Value,
        parameters: &[Operand],
    ) -> Value {
        let (position, lent) = (self.b.position(), callee.lent_parameters);
        let mut callers =
            if let Role::Inlined(callers) = &self.role { callers.clone() } else { Vec::new() };
        callers.push(self.profile.number);

        let offer = self.session.offer(callee, callers, self.share());
        let name = callee.name.clone();
        self.profile.note(
            position,
            offer.as_ref().map_or_else(
                |reason| format!("calls {name:?} without inlining: {reason}"),
                |_| format!("inlines {name:?}"),
            ),
        );
        let entry = offer.is_err().then(|| (self.session.entry_of)(callee)).flatten();
        let (declaration, arguments) = match entry {
            Some(entry) => (
                Declaration::new(
                    name,
                    Signature::new(&[I64], &[Counted]),
                    ir::Target::Entry(entry),
                ),
                vec![self.push_frame(function, parameters, lent)],
            ),
            None => {
                let given: Vec<_> = (3 + lent..3 + parameters.len()).collect();
                let first = [self.names.thread(&mut self.b), self.b.i64(lent as i64), function];
                let declaration =
                    Declaration { name, ..helper!(helpers::call_function(_, _, _, _)) };
                (
                    declaration.stealing(&given),
                    first
                        .into_iter()
                        .chain(parameters.iter().map(|parameter| parameter.value))
                        .collect(),
                )
            }
        };
        let (key, state) = (self.session.new_key(offer.ok()), self.b.state_now());
        let callee = self.b.declare(key, declaration.with_effects(PYTHON_CODE).publishing_frames());
        self.b.call_at(callee, &arguments, state)
    }
}
