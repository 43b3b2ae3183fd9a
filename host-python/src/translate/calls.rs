//! Calls of Python functions: inlined, or straight to their compiled code.
//!
//! The caller keeps its operands on the stack during the call and drops them afterwards, which is when the callee's frame
//! would have. That holds for the parameters that the callee never assigns. It gives away the others.

use std::rc::Rc;

use ripcord_core::helper;
use ripcord_core::ir::Type::{Counted, I32, I64};
use ripcord_core::ir::{self, Condition, Declaration, Signature, Site, Value};

use super::frame::LARGEST_CALLEE_WORDS;
use super::guards::Versioned;
use super::operands::{List, Operand};
use super::vocabulary::PYTHON_CODE;
use super::{RESULT, Role, Translator, at};
use crate::bytecode::SPARE_OPERANDS;
use crate::cpython::op::*;
use crate::cpython::*;
use crate::feedback::{Callable, Target, kinds, python_method};
use crate::jit::{self, RECURSION_MARGIN, helpers, reasons};
use crate::profile::Profile;

/// Where a parameter gets its value.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Source {
    Argument(usize),
    Default(usize),
}

/// A function that fits a call.
pub(super) struct Callee {
    profile: Rc<Profile>,
    defaults: usize,
    sources: Vec<Source>,
}

pub(super) struct Returned {
    pub(super) result: Operand,
    /// Those that the callee's frame would have dropped, in that order.
    defaults: List,
    function: Operand,
}

enum Case {
    Function(Callee),
    Method(Callee),
    /// With its metaclass, and its `__init__`.
    Class([Versioned; 2], Object, Callee),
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
    unsafe fn is_callee(&mut self, function: Value, callee: &Callee) -> Value {
        let version =
            self.b.load(I32, self.names.classes.definitions, function, at!(Function, version));
        self.b.compare_immediate(Condition::Equal, version, (*callee.profile.code).version.into())
    }

    pub(super) unsafe fn expect_callee(&mut self, function: Operand, callee: &Callee) {
        self.expect(function, kinds::FUNCTION);
        let is_callee = self.is_callee(function.value, callee);
        self.guard(is_callee);
    }

    pub(super) unsafe fn call(&mut self) -> Option<()> {
        let (operands, flags) = (self.operands(), self.feedback.flags);
        let names = if self.instruction.opcode == CALL_KW {
            tuple_items(operands[operands.len() - 1].object()?)
        } else {
            &[]
        };
        let (callable, has_receiver) =
            (operands[0], Some(flags.has_receiver).filter(|&has| has != flags.lacks_receiver)?);
        let arguments =
            &operands[2 - usize::from(has_receiver)..2 + self.instruction.argument as usize];
        let targets = match callable.object() {
            Some(object) => vec![Target::of(object)?],
            None => self.feedback.targets.list().to_vec(),
        };
        self.expect(operands[1], if has_receiver { kinds::OBJECT } else { kinds::NULL_KIND });
        if let ([only], []) = (&targets[..], names)
            && self.call_builtin(only, callable, arguments).is_some()
        {
            return Some(());
        }
        let cases: Vec<_> = targets
            .iter()
            .map(|target| self.case(target, arguments, has_receiver, names))
            .collect::<Option<_>>()?;
        let function = match cases.first()? {
            first
                if cases
                    .iter()
                    .any(|case| std::mem::discriminant(case) != std::mem::discriminant(first)) =>
            {
                return None;
            }
            Case::Function(_) => callable,
            Case::Method(_) => {
                self.expect(callable, kinds::METHOD);
                if !callable.is_lasting() {
                    // The interpreter drops it before the call, which only a weak reference could tell.
                    let first = self.b.load(
                        I64,
                        self.names.classes.definitions,
                        callable.value,
                        at!(Method, weak_references),
                    );
                    self.guard_that(Condition::Equal, first, 0);
                }
                let function = self.b.load(
                    Counted,
                    self.names.classes.fixed,
                    callable.value,
                    at!(Method, function),
                );
                self.held(function)
            }
            Case::Class(..) => {
                self.construct(&cases, callable, arguments);
                return Some(());
            }
        };
        self.expect(function, kinds::FUNCTION);
        let callee = |case| {
            if let &Case::Function(ref callee) | &Case::Method(ref callee) = case {
                callee
            } else {
                unreachable!()
            }
        };
        let callees: Vec<_> = cases.iter().map(callee).collect();
        let receiver = matches!(cases[0], Case::Method(_)).then(|| {
            self.b.load(Counted, self.names.classes.fixed, callable.value, at!(Method, receiver))
        });
        let arguments: List = receiver
            .map(|receiver| self.held(receiver))
            .into_iter()
            .chain(arguments.iter().copied())
            .collect();
        self.dispatch(
            &callees,
            |this, callee| this.is_callee(function.value, callee),
            |this, callee| {
                let Returned { result, mut defaults, .. } =
                    this.call_python(callee, function, &arguments, true);
                defaults.extend(this.operands().into_iter().rev());
                this.finish_dropping(&[result], &defaults);
            },
        );
        Some(())
    }

    unsafe fn case(
        &self,
        target: &Target,
        arguments: &[Operand],
        has_receiver: bool,
        names: &[Object],
    ) -> Option<Case> {
        let callee = |callable, extra| {
            let callee = self.callee(callable, arguments.len() + extra, names)?;
            // Temporaries would otherwise die in the order of the arguments, and not in that of the parameters.
            let given = callee.sources.iter().filter_map(|&source| {
                if let Source::Argument(index) = source { index.checked_sub(extra) } else { None }
            });
            given
                .filter(|&index| !self.needs_no_drop(arguments[index]))
                .is_sorted()
                .then_some(callee)
        };
        match target {
            Target::Function(callable) => callee(callable, 0).map(Case::Function),
            // The method would keep its receiver alive.
            Target::Method(callable) if !has_receiver => callee(callable, 1)
                .filter(|callee| callee.profile.lent_parameters > 0)
                .map(Case::Method),
            Target::Class(class) if !has_receiver => {
                let class = class.get().filter(|&class| is_made_plainly(class))?;
                let ((init, callable), versions) = (
                    python_method(class, jit::names().init)?,
                    [Versioned::of(class)?, Versioned::of(class_of(class.cast()))?],
                );
                Some(Case::Class(versions, init, callee(&callable, 1)?))
            }
            _ => None,
        }
    }

    unsafe fn construct(&mut self, cases: &[Case], callable: Operand, arguments: &[Operand]) {
        let parts = |case| {
            if let &Case::Class(versions, init, ref callee) = case {
                (versions, init, callee)
            } else {
                unreachable!()
            }
        };
        let cases: Vec<_> = cases.iter().map(parts).collect();
        self.dispatch(
            &cases,
            |this, ([class, _], ..)| this.is_object(callable.value, class.class.cast()),
            |this, &([class, metaclass], init, callee)| {
                this.expect_same_class(callable, class, metaclass);
                let init = this.definition(init);
                this.expect_callee(init, callee);
                // An exit from here on would finalize an instance that the program never had.
                let defaults = this.prepare_call(callee, init);
                let (site, class) =
                    (this.site().because(reasons::RETRY), this.b.bitcast(I64, callable.value));
                let instance = this.b.call(this.names.helpers.make_instance, &[class]);
                this.b.guard_type(instance, kinds::OBJECT, site);
                let (instance, depth) =
                    (Operand::of(instance, kinds::OBJECT), this.instruction.effect().pops - 2);
                this.replace(depth, instance);
                let all: List = [instance].into_iter().chain(arguments.iter().copied()).collect();
                let mut dropped = this
                    .make_call(callee, init, &all, defaults, true, Some((kinds::NONE, true)))
                    .defaults;
                dropped.extend(this.operands()[2..].iter().rev().copied().chain([init, callable]));
                this.finish_dropping(&[instance], &dropped);
            },
        );
    }

    /// The instruction is a call of this method of its first argument's class, if that is a Python function.
    pub(super) unsafe fn call_special(
        &mut self,
        name: Object,
        arguments: &[Operand],
    ) -> Option<()> {
        let is_operator =
            self.instruction.opcode == BINARY_OP && self.instruction.argument != NB_SUBSCR;
        let methods =
            super::resolution::cases(&self.feedback, |class| Some(python_method(class, name)?.0))?;
        let callee = |(method, classes): (Object, _)| {
            Some((method, self.callee(&Callable::of(method)?, arguments.len(), &[])?, classes))
        };
        let cases: Vec<(_, _, Vec<_>)> = methods.into_iter().map(callee).collect::<Option<_>>()?;
        self.dispatch(
            &cases,
            |this, case| this.has_class(arguments[0].value, &case.2),
            |this, (method, callee, _)| {
                let method = this.definition(*method);
                this.expect_callee(method, callee);
                let defaults = this.prepare_call(callee, method);
                let returned = this.make_call(
                    callee,
                    method,
                    arguments,
                    defaults,
                    false,
                    is_operator.then_some((kinds::NOT_IMPLEMENTED, false)),
                );
                this.finish_implicit_call(returned);
            },
        );
        Some(())
    }

    /// Of a function that is not among the instruction's operands.
    pub(super) fn finish_implicit_call(
        &mut self,
        Returned { result, defaults, function }: Returned,
    ) {
        let (pushes, null) = (self.instruction.effect().pushes, self.null());
        let unwanted = (pushes == 0).then_some(result);
        let dropped: List = defaults
            .into_iter()
            .chain([function])
            .chain(unwanted)
            .chain(self.operands().into_iter().rev())
            .collect();
        self.finish_dropping(&[result, null][..pushes], &dropped);
    }

    /// An operator whose left operand's class has a Python function for it, which the right operand cannot overrule.
    pub(super) unsafe fn overloaded_operator(&mut self) -> Option<()> {
        let ([left, right], argument) = (self.top(), self.instruction.argument);
        let (lefts, rights) = (
            Versioned::all(&self.feedback.classes)?,
            Versioned::all(&self.feedback.other_classes)?,
        );
        let operator = jit::names().operator(argument);
        let is_sequence = |case: &Versioned| {
            (*case.class)
                .tp_as_sequence
                .as_ref()
                .is_some_and(|methods| methods.sq_concat.is_some() || methods.sq_repeat.is_some())
        };
        let defers = |left: &Versioned| {
            argument >= NB_INPLACE_ADD && !_PyType_Lookup(left.class, operator.in_place).is_null()
                || rights.iter().any(|right| {
                    right != left && ffi::PyType_IsSubtype(right.class, left.class) != 0
                })
        };
        // These have messages of their own.
        let is_special = matches!(argument % NB_INPLACE_ADD, NB_POWER | NB_RSHIFT);
        if self.feedback.kinds[0] != kinds::OTHER
            || is_special
            || lefts.iter().any(defers)
            || lefts.iter().chain(&rights).any(is_sequence)
        {
            return None;
        }
        self.expect_class(right.value, &rights);
        self.call_special(operator.forward, &[left, right])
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
    unsafe fn prepare_call(&mut self, callee: &Callee, function: Operand) -> Option<Value> {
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
        let thread = self.names.thread(&mut self.b);
        let remaining =
            self.b.load(I32, classes.thread, thread, at!(ThreadState, recursion_remaining));
        let has_room =
            self.b.compare_immediate(Condition::Greater, remaining, RECURSION_MARGIN as u64);
        self.b.guard(has_room, Site::at(state).because(reasons::ASIDE));
        callee.sources.iter().any(|source| matches!(source, Source::Default(_))).then(|| {
            let defaults = self
                .load_present(classes.definitions, function.value, at!(Function, defaults))
                .value;
            let length = self.length(defaults, kinds::TUPLE);
            self.guard_that(Condition::Equal, length, callee.defaults as u64);
            defaults
        })
    }

    /// `expectation` is a kind that the result must be, or must not be, for the instruction to be done.
    unsafe fn make_call(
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
        let name = text_of((*callee.code).name);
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

/// Whether calling the class only allocates an instance and calls `__init__`.
unsafe fn is_made_plainly(class: Class) -> bool {
    let (base, metaclass) = (&raw mut ffi::PyBaseObject_Type, class_of(class.cast()));
    has_flag(class, ffi::Py_TPFLAGS_HEAPTYPE)
        && !has_flag(class, ffi::Py_TPFLAGS_IS_ABSTRACT)
        && (*class).tp_vectorcall.is_none()
        && (*class).tp_new.map(|function| function as usize)
            == (*base).tp_new.map(|function| function as usize)
        && (*class).tp_alloc.map(|function| function as usize)
            == (*base).tp_alloc.map(|function| function as usize)
        && (*metaclass).tp_call.map(|function| function as usize)
            == ffi::PyType_Type.tp_call.map(|function| function as usize)
}
