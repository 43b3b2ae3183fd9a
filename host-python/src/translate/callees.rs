//! Finds what a call instruction calls: a built-in, or one of a few Python functions, bound methods, classes or instances.

use std::rc::Rc;

use ripcord_core::ir::Type::{Bool, Counted, I64};
use ripcord_core::ir::{Condition, Opcode, TypeSet, Value};

use super::binding::Callee;
use super::calls::Call;
use super::operands::{List, Operand};
use super::resolution::Shared;
use super::{Translator, at};
use crate::classes::{self, Versioned};
use crate::cpython::op::{CALL, CALL_KW};
use crate::cpython::*;
use crate::feedback::{Callable, Entry, Spread, Target, kinds, python_method};
use crate::jit::helpers::FRESH;
use crate::jit::names;
use crate::jit::returns::Sequel;

/// What a call's first operand is.
#[derive(Clone, Copy)]
enum Sort {
    Function,
    Method,
    /// A class and its metaclass, with the function that is its `__init__`.
    Initialized([Versioned; 2], Object),
    /// The same, for one that has only a `__new__`, which is wrapped in this.
    Made([Versioned; 2], Shared),
    /// An instance of this class, with the function that is its `__call__`.
    Instance(Versioned, Object),
}

impl Translator<'_, '_, '_> {
    pub(super) unsafe fn call(&mut self) -> Option<()> {
        let (operands, flags) = (self.operands(), self.feedback.flags);
        let keywords = (self.instruction.opcode == CALL_KW).then(|| operands[operands.len() - 1]);
        let names =
            keywords.map_or(Some(&[][..]), |keywords| Some(tuple_items(keywords.object()?)))?;
        let (callable, has_receiver) =
            (operands[0], Some(flags.has_receiver).filter(|&has| has != flags.lacks_receiver)?);
        let arguments =
            &operands[2 - usize::from(has_receiver)..2 + self.instruction.argument as usize];
        let targets = match callable.object() {
            Some(object) => vec![Target::of(object)?],
            None => self.feedback.targets.list().to_vec(),
        };
        self.expect(operands[1], if has_receiver { kinds::OBJECT } else { kinds::NULL_KIND });
        if let [only] = &targets[..]
            && self.call_builtin(only, callable, arguments, keywords).is_some()
        {
            return Some(());
        }
        let case = |target| {
            let (sort, function) = sort_of(target)
                .filter(|(sort, _)| !has_receiver || matches!(sort, Sort::Function))?;
            Some((
                sort,
                self.callee(
                    &function,
                    arguments.len() + usize::from(!matches!(sort, Sort::Function)),
                    names,
                )?,
            ))
        };
        let cases: Vec<_> = targets
            .iter()
            .map(case)
            .collect::<Option<_>>()
            .filter(|cases: &Vec<_>| !cases.is_empty())?;
        let names: List = names.iter().map(|&name| self.constant(name)).collect();
        self.dispatch(
            &cases,
            |this, (sort, callee)| this.is_case(callable, *sort, callee),
            |this, (sort, callee)| {
                this.call_case(
                    *sort,
                    Call { callee, function: callable, arguments, names: &names, sequel: None },
                )
            },
        );
        Some(())
    }

    fn method_part(&mut self, method: Operand, offset: i32) -> Operand {
        let part = self.b.load(Counted, self.names.classes.fixed, method.value, offset);
        self.held(part)
    }

    /// Whether an object has a kind, and passes a test that only an object of that kind can be put to.
    fn is_such(
        &mut self,
        object: Operand,
        kind: TypeSet,
        test: impl FnOnce(&mut Self) -> Value,
    ) -> Value {
        let sorts = self.feedback.targets.list().windows(2);
        if sorts.into_iter().all(|pair| pair[0].is_of_same_sort(&pair[1])) {
            self.expect(object, kind);
            return test(self);
        }
        let (done, has_kind) = (self.b.block_with(&[Bool]), self.b.type_test(object.value, kind));
        self.b.jump_unless(has_kind, done, &[has_kind]);
        let passes = test(self);
        self.b.jump(done, &[passes]);
        self.b.switch_to(done);
        self.b.parameters(done)[0]
    }

    unsafe fn is_case(&mut self, callable: Operand, sort: Sort, callee: &Callee) -> Value {
        match sort {
            Sort::Function => self
                .is_such(callable, kinds::FUNCTION, |this| this.is_callee(callable.value, callee)),
            Sort::Method => self.is_such(callable, kinds::METHOD, |this| {
                let function = this.method_part(callable, at!(Method, function));
                this.expect(function, kinds::FUNCTION);
                this.is_callee(function.value, callee)
            }),
            Sort::Initialized([class, _], _) | Sort::Made([class, _], _) => {
                self.is_object(callable.value, class.class.cast())
            }
            Sort::Instance(class, _) => self.has_class(callable.value, &[class]),
        }
    }

    /// The call's function is still the instruction's first operand.
    unsafe fn call_case(&mut self, sort: Sort, call: Call<'_>) {
        let callable = call.function;
        let (function, first, sequel) = match sort {
            Sort::Function => (callable, None, None),
            Sort::Method => {
                if call.sequel.is_none() && !callable.is_lasting() {
                    // The interpreter drops it before the call, which only a weak reference could tell.
                    let first = self.b.load(
                        I64,
                        self.names.classes.definitions,
                        callable.value,
                        at!(Method, weak_references),
                    );
                    self.guard_that(Condition::Equal, first, 0);
                }
                let [function, receiver] = [at!(Method, function), at!(Method, receiver)]
                    .map(|offset| self.method_part(callable, offset));
                (function, Some(receiver), call.sequel)
            }
            Sort::Initialized(classes, init) => return self.construct(classes, init, call),
            Sort::Made([class, metaclass], wrapper) => {
                self.expect_same_class(callable, class, metaclass);
                (self.unwrap(wrapper), Some(callable), Some(Sequel::New))
            }
            Sort::Instance(_, method) => {
                (self.definition(method), Some(callable), Some(Sequel::Foreign))
            }
        };
        if matches!(sort, Sort::Made(..) | Sort::Instance(..)) {
            self.expect_callee(function, call.callee);
        }
        let arguments: List = first.into_iter().chain(call.arguments.iter().copied()).collect();
        let result = self.call_python(Call { function, arguments: &arguments, sequel, ..call });
        if let Sort::Made([class, _], _) = sort {
            let needs_no_init = self.has_class(result.value, &[class]);
            self.expect_of_result(result, needs_no_init);
        }
        self.finish_call(&[result], None);
    }

    unsafe fn construct(
        &mut self,
        [class, metaclass]: [Versioned; 2],
        init: Object,
        call: Call<'_>,
    ) {
        self.expect_same_class(call.function, class, metaclass);
        let function = self.definition(init);
        self.expect_callee(function, call.callee);
        // An exit from here on would finalize an instance that the program never had.
        let defaults = self.prepare_call(call.callee, function);
        let (site, class) = (self.retry_site(), self.b.bitcast(I64, call.function.value));
        let instance = self.b.call(self.names.helpers.make_instance, &[class]);
        let instance = self.made(instance, kinds::OTHER, site);
        let arguments: List =
            [instance].into_iter().chain(call.arguments.iter().copied()).collect();
        // Only the plainest calls of a class move their arguments into the frame of its `__init__`, and only for one class.
        let Code { flags, keyword_only, .. } = *call.callee.profile.code;
        let is_plain = self.instruction.opcode == CALL
            && self.feedback.targets.list().len() == 1
            && metaclass.class == &raw mut ffi::PyType_Type
            && flags & (ffi::CO_VARARGS | ffi::CO_VARKEYWORDS) == 0
            && keyword_only == 0;
        let sequel = if is_plain { Sequel::Instance } else { Sequel::ForeignInstance };
        let result = self.make_call(
            Call { function, arguments: &arguments, sequel: Some(sequel), ..call },
            &defaults,
        );
        let is_none = self.b.type_test(result.value, kinds::NONE);
        self.expect_of_result(result, is_none);
        // The instance moves from below the mark to the result's place.
        let mark = self.facts.iter().rev().position(|facts| facts.types == kinds::INDEX);
        let null = self.null();
        self.replace(mark.expect("the call has pushed one") + 1, null);
        self.finish_call(&[instance], None);
    }

    /// `function(*arguments, **keywords)`, for the few functions, lengths and names that it has met.
    pub(super) unsafe fn call_spreading(&mut self) -> Option<()> {
        let ([callable, _, tuple, dict], targets) =
            (self.top(), self.feedback.targets.list().to_vec());
        let case = |target: &Target| {
            let Target::Spread(spread) = target else { return None };
            let (sort, function) = sort_of(&spread.target)
                .filter(|(sort, _)| matches!(sort, Sort::Function | Sort::Method))?;
            let names: Vec<_> = spread.keywords.iter().map(|(name, _)| name.get()).collect();
            let count = usize::from(matches!(sort, Sort::Method)) + spread.positional + names.len();
            Some((sort, self.callee(&function, count, &names)?, spread.clone()))
        };
        let cases: Vec<_> = targets
            .iter()
            .map(case)
            .collect::<Option<_>>()
            .filter(|cases: &Vec<_>| !cases.is_empty())?;
        let has_dict = self.pin(dict, 3, kinds::DICT).is_some();
        (has_dict || self.kinds(dict, 3) == kinds::NULL_KIND).then_some(())?;
        self.expect(tuple, kinds::TUPLE);
        self.expect(dict, if has_dict { kinds::DICT } else { kinds::NULL_KIND });
        let lengths = [
            self.length(tuple.value, kinds::TUPLE),
            if has_dict { self.length(dict.value, kinds::DICT) } else { self.b.i64(0) },
        ];
        let test = |this: &mut Self, (sort, callee, spread): &(Sort, Callee, Rc<Spread>)| {
            let is_case = this.is_case(callable, *sort, callee);
            lengths.into_iter().zip([spread.positional, spread.keywords.len()]).fold(
                is_case,
                |all, (found, wanted)| {
                    let fits = this.b.compare_immediate(Condition::Equal, found, wanted as u64);
                    this.b.and(all, fits)
                },
            )
        };
        self.dispatch(&cases, test, |this, (sort, callee, spread)| {
            let mut arguments: List =
                (0..spread.positional).map(|index| this.tuple_item(tuple.value, index)).collect();
            let mut names = List::new();
            for (name, entry) in &spread.keywords {
                let [name, value] = this.keyword(dict, name.get(), *entry);
                names.push(name);
                arguments.push(value);
            }
            // The interpreter calls a bound method through C.
            let sequel = matches!(sort, Sort::Method).then_some(Sequel::Foreign);
            this.call_case(
                *sort,
                Call { callee, function: callable, arguments: &arguments, names: &names, sequel },
            );
        });
        Some(())
    }

    /// Guards that a dict has a name at a place, and gives the name and its value.
    fn keyword(&mut self, dict: Operand, name: Object, entry: Entry) -> [Operand; 2] {
        let keys = self.expect_entry(dict.value, name, entry);
        [at!(NamedEntry, key), at!(NamedEntry, value)].map(|offset| {
            let part =
                self.b.load(Counted, self.names.classes.entries, keys, entry.offset + offset);
            self.held(part)
        })
    }

    /// For a site that calls more functions than can be told apart. A helper finds the code of each.
    pub(super) unsafe fn call_any_function(&mut self) -> Option<()> {
        let (mut operands, flags) = (self.operands(), self.feedback.flags);
        let applies = self.instruction.opcode == CALL
            && flags.starts_frame
            && self.has_area
            && operands.len() < u64::BITS as usize;
        (applies && flags.has_receiver != flags.lacks_receiver).then_some(())?;
        self.expect(operands[1], if flags.has_receiver { kinds::OBJECT } else { kinds::NULL_KIND });
        if flags.lacks_receiver {
            operands.remove(1);
        }
        self.check_recursion();
        let lasting = operands
            .iter()
            .rev()
            .fold(0, |bits, operand| bits << 1 | i64::from(operand.is_lasting()));
        let first = [self.names.thread(&mut self.b), self.b.i64(lasting)];
        let arguments: Vec<_> =
            first.into_iter().chain(operands.iter().map(|operand| operand.value)).collect();
        let code = self.b.call(self.names.helpers.prepare_call, &arguments);
        let has_code = self.b.compare_immediate(Condition::NotEqual, code, 0);
        self.feedback.flags.falls_back = true;
        self.attempt(has_code, |this| {
            let frame =
                this.b.load(I64, this.names.classes.thread, first[0], at!(ThreadState, data_top));
            let frame = this.b.binary_immediate(Opcode::Or, frame, FRESH as u64);
            let result = this.call_unit(code, frame);
            operands.iter().for_each(|operand| this.b.keep_alive(operand.value));
            let result = this.check_result_of_call(result, true);
            this.finish_call(&[result], None);
        });
        Some(())
    }
}

/// With the Python function that a call of the target leads to.
unsafe fn sort_of(target: &Target) -> Option<(Sort, Callable)> {
    match target {
        Target::Function(function) => Some((Sort::Function, function.clone())),
        Target::Method(function) => Some((Sort::Method, function.clone())),
        Target::Instance(class) => {
            let (method, function) = python_method(class.get()?, names().call)?;
            Some((Sort::Instance(Versioned::of(class.get()?)?, method), function))
        }
        Target::Class(class) => {
            let (class, base) = (
                class.get().filter(|&class| classes::is_called_plainly(class))?,
                &raw mut ffi::PyBaseObject_Type,
            );
            let versions = [Versioned::of(class)?, Versioned::of(class_of(class.cast()))?];
            if same_slot!((*class).tp_new, (*base).tp_new) {
                let (init, function) = python_method(class, names().init)?;
                let is_plain =
                    !has_flag(class, ffi::Py_TPFLAGS_IS_ABSTRACT) && (*class).tp_itemsize == 0;
                return is_plain.then_some((Sort::Initialized(versions, init), function));
            }
            let wrapper = Shared::of(_PyType_Lookup(class, names().new))
                .filter(|wrapper| matches!(wrapper, Shared::StaticMethod(..)))?;
            let is_plain = same_slot!((*class).tp_init, (*base).tp_init)
                && versions[1].class == &raw mut ffi::PyType_Type;
            Some((
                Sort::Made(versions, wrapper),
                Callable::of(wrapper.wrapped().filter(|_| is_plain)?)?,
            ))
        }
        _ => None,
    }
}
