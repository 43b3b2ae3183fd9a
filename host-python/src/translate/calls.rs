//! Calls of Python functions: inlined, or straight to their compiled code.
//!
//! A callee borrows the parameters that it never assigns, and is given the others. So during the call the caller has the function
//! and the borrowed parameters on its stack, and it drops them afterwards, which is when the callee's frame would have.
//!
//! Where the interpreter moves the instruction's operands into that frame, these take their place. Where it calls through C,
//! they go above the operands and a mark, which tells an exit how to [finish the instruction](Sequel).

use std::rc::Rc;

use ripcord_core::helper;
use ripcord_core::ir::Type::{Counted, I32, I64};
use ripcord_core::ir::{self, Condition, Declaration, Site, SiteId, Value};

use super::binding::{Callee, Source};
use super::operands::{List, Operand};
use super::vocabulary::PYTHON_CODE;
use super::{RESULT, Role, Translator, address_of, at};
use crate::cpython::*;
use crate::feedback::kinds;
use crate::generators;
use crate::jit::returns::Sequel;
use crate::jit::{RECURSION_MARGIN, helpers, reasons, unit_signature};
use crate::profile::Profile;

#[derive(Clone, Copy)]
pub(super) struct Call<'a> {
    pub(super) callee: &'a Callee,
    /// It must have been guarded to be the callee.
    pub(super) function: Operand,
    pub(super) arguments: &'a [Operand],
    /// Of the last arguments.
    pub(super) names: &'a [Operand],
    /// `None` if the interpreter moves the operands into the callee's frame.
    pub(super) sequel: Option<Sequel>,
}

impl Translator<'_, '_, '_> {
    /// Whether a function has the callee's code, and is called as usual.
    pub(super) unsafe fn is_callee(&mut self, function: Value, callee: &Callee) -> Value {
        if !callee.has_version {
            // Other code may get this address, but a call also assumes that this code is still there.
            let fields = [
                (at!(Function, code), callee.profile.code.expose_provenance()),
                (at!(Function, vectorcall), _PyFunction_Vectorcall as *const () as usize),
            ];
            let [has_code, is_usual] = fields.map(|(offset, wanted)| {
                let found = self.b.load(I64, self.names.classes.definitions, function, offset);
                self.b.compare_immediate(Condition::Equal, found, wanted as u64)
            });
            return self.b.and(has_code, is_usual);
        }
        let version =
            self.b.load(I32, self.names.classes.definitions, function, at!(Function, version));
        self.b.compare_immediate(Condition::Equal, version, (*callee.profile.code).version.into())
    }

    pub(super) unsafe fn expect_callee(&mut self, function: Operand, callee: &Callee) {
        self.expect(function, kinds::FUNCTION);
        let is_callee = self.is_callee(function.value, callee);
        self.guard(is_callee);
    }

    /// Gives the result, which may still have to be checked. Until the call is [finished](Self::finish_call), the stack is as it was
    /// during it.
    pub(super) unsafe fn call_python(&mut self, call: Call<'_>) -> Operand {
        let defaults = self.prepare_call(call.callee, call.function);
        self.make_call(call, &defaults)
    }

    /// The remaining guards of a call. Gives the defaults that it uses.
    pub(super) unsafe fn prepare_call(&mut self, callee: &Callee, function: Operand) -> List {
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
        let default = |source: &Source| match *source {
            Source::Default(index) => {
                let all = self
                    .load_present(classes.definitions, function.value, at!(Function, defaults))
                    .value;
                let length = self.length(all, kinds::TUPLE);
                self.guard_that(Condition::Equal, length, callee.defaults as u64);
                Some(self.tuple_item(all, index))
            }
            Source::KeywordDefault(name) => {
                let all = self.load_present(
                    classes.definitions,
                    function.value,
                    at!(Function, keyword_defaults),
                );
                let arguments = [all.value, self.definition(name).value, self.null().value];
                let value = self.b.call(self.names.helpers.get_item, &arguments);
                Some(self.present(value))
            }
            _ => None,
        };
        callee.sources.iter().filter_map(default).collect()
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

    unsafe fn parameters(
        &mut self,
        Call { callee, arguments, names, .. }: Call<'_>,
        defaults: &[Operand],
    ) -> List {
        let (helpers, mut defaults) = (&self.names.helpers, defaults.iter().copied());
        let parameter = |source: &Source| match source {
            &Source::Argument(index) => arguments[index],
            Source::Default(_) | Source::KeywordDefault(_) => {
                defaults.next().expect("the call was prepared")
            }
            Source::Surplus(range) if range.is_empty() => self.definition(ffi::PyTuple_New(0)),
            Source::Surplus(range) => {
                let items: Vec<_> =
                    arguments[range.clone()].iter().map(|item| item.value).collect();
                let tuple = self.b.call(helpers.collect_arguments, &items);
                self.typed(tuple, kinds::TUPLE)
            }
            Source::Keywords(numbers) if numbers.is_empty() => self.make_empty_dict(),
            Source::Keywords(numbers) => {
                let values = &arguments[arguments.len() - names.len()..];
                let items: Vec<_> = numbers
                    .iter()
                    .flat_map(|&number| [names[number].value, values[number].value])
                    .collect();
                let dict = self.b.call(helpers.collect_keywords, &items);
                self.typed(dict, kinds::DICT)
            }
        };
        callee.sources.iter().map(parameter).collect()
    }

    pub(super) unsafe fn make_call(&mut self, call: Call<'_>, defaults: &[Operand]) -> Operand {
        let Call { callee, function, arguments, sequel, .. } = call;
        let initializes = matches!(sequel, Some(Sequel::Instance | Sequel::ForeignInstance));
        let retry = (!initializes && generators::starts_quietly(&callee.profile))
            .then(|| self.retry_site());
        let parameters = self.parameters(call, defaults);
        let generator = retry
            .map(|site| self.call_generator_function(&callee.profile, function, &parameters, site));
        let (is_moved, first) =
            (matches!(sequel, None | Some(Sequel::Instance)), self.operands()[0]);
        if is_moved {
            self.discard(self.instruction.effect().pops);
        }
        if sequel == Some(Sequel::Instance) {
            self.push(first);
        }
        if initializes {
            self.push(arguments[0]);
        }
        sequel.into_iter().for_each(|sequel| self.push_mark(sequel));
        if let Some(generator) = generator {
            return generator;
        }
        self.push(function);
        let lent = &parameters[..callee.profile.lent_parameters];
        for (source, &parameter) in callee.sources.iter().zip(lent) {
            let is_below = matches!(*source, Source::Argument(index) if !is_moved || index == 0 && sequel.is_some());
            if !is_below {
                self.push(parameter);
            }
        }
        let result = self.emit_call(&callee.profile, function.value, &parameters);
        [function].iter().chain(lent).for_each(|borrowed| self.b.keep_alive(borrowed.value));
        self.check_result_of_call(result, true)
    }

    /// Only makes the generator, with no frame for the call.
    unsafe fn call_generator_function(
        &mut self,
        callee: &Profile,
        function: Operand,
        parameters: &[Operand],
        site: Site,
    ) -> Operand {
        let first =
            [self.names.thread(&mut self.b), address_of(&mut self.b, callee), function.value];
        let arguments: Vec<_> =
            first.into_iter().chain(parameters.iter().map(|parameter| parameter.value)).collect();
        let generator = self.b.call(self.names.helpers.call_generator_function, &arguments);
        let is_coroutine = (*callee.code).flags & ffi::CO_COROUTINE != 0;
        self.made(generator, if is_coroutine { kinds::COROUTINE } else { kinds::GENERATOR }, site)
    }

    pub(super) fn push_mark(&mut self, sequel: Sequel) {
        let mark = self.b.constant(Counted, sequel.mark().0 as u64);
        let mark = self.typed(mark, kinds::INDEX);
        self.push(mark);
    }

    /// The site of an exit that finishes the instruction with this result.
    fn site_after_call(&mut self, result: Value) -> Site {
        self.push(Operand::of(result, !kinds::INDEX));
        let site = Site::at(self.b.state_now()).because(reasons::RETURNED);
        self.discard(1);
        site
    }

    /// Goes on if the call has not raised, nor raised the alarm.
    pub(super) unsafe fn check_result_of_call(
        &mut self,
        result: Value,
        has_published: bool,
    ) -> Operand {
        self.b.has_type(result, !kinds::INDEX);
        let site = self.site_after_call(result);
        let site: SiteId = if has_published { self.check_alarm(site) } else { self.b.site(site) };
        let has_returned = self.b.type_test(result, kinds::OBJECT);
        self.require(has_returned, site);
        Operand::of(result, kinds::OBJECT)
    }

    /// Unless the condition holds, an exit finishes the instruction with the call's result.
    pub(super) fn expect_of_result(&mut self, result: Operand, holds: Value) {
        self.exit_after_call_unless(result, holds, RESULT);
    }

    pub(super) fn exit_after_call_unless(&mut self, result: Operand, holds: Value, name: u32) {
        let site = self.site_after_call(result.value);
        self.b.guard(holds, site.named(name));
    }

    /// Replaces all that a call has on the stack with the instruction's results, and drops it. `unwanted` goes in the mark's turn.
    pub(super) fn finish_call(&mut self, results: &[Operand], unwanted: Option<Operand>) {
        let before =
            self.profile.flow.height(self.b.position()).expect("the instruction is reached");
        let count = self.b.height() + self.instruction.effect().pops - before;
        let in_turn = |operand: Operand| {
            unwanted.filter(|_| operand.facts.types == kinds::INDEX).unwrap_or(operand)
        };
        let dropped: List = (0..count).map(|depth| in_turn(self.peek(depth))).collect();
        self.discard(count);
        results.iter().for_each(|&result| self.push(result));
        self.drop_all(&dropped);
    }

    /// Calls the unit whose code is at this address.
    pub(super) fn call_unit(&mut self, code: Value, frame: Value) -> Value {
        let unit = Declaration::new("unit", unit_signature(), ir::Target::IndirectCompiled);
        let (key, state) = (self.session.new_key(None), self.b.state_now());
        let unit = self.b.declare(key, unit.with_effects(PYTHON_CODE).publishing_frames());
        self.b.call_at(unit, &[code, frame], state)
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
                Declaration::new(name, unit_signature(), ir::Target::Entry(entry)),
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
