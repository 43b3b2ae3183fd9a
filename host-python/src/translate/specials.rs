//! Instructions that are calls of a special method or a property written in Python.

use ripcord_core::ir::Type::I64;
use ripcord_core::ir::{Condition, Value};

use super::binding::Callee;
use super::calls::Call;
use super::operands::Operand;
use super::{Translator, at};
use crate::classes::{self, Versioned};
use crate::cpython::op::*;
use crate::cpython::*;
use crate::feedback::{Callable, kinds, python_method};
use crate::jit::names;
use crate::jit::returns::Sequel;

impl Translator<'_, '_, '_> {
    /// The instruction is a call of this method of its first argument's class, if that is a Python function.
    pub(super) unsafe fn call_special(
        &mut self,
        name: Object,
        arguments: &[Operand],
        sequel: Sequel,
    ) -> Option<()> {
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
                this.call_implicitly(callee, method, arguments, sequel);
            },
        );
        Some(())
    }

    /// Finishes the instruction by calling a function that is not among its operands. The usual results need no more work.
    pub(super) unsafe fn call_implicitly(
        &mut self,
        callee: &Callee,
        function: Operand,
        arguments: &[Operand],
        sequel: Sequel,
    ) {
        self.expect_callee(function, callee);
        let returned = self.call_python(Call {
            callee,
            function,
            arguments,
            names: &[],
            sequel: Some(sequel),
        });
        let (pushes, null) = (self.instruction.effect().pushes, self.null());
        let expect = |this: &mut Self, kind| {
            let is_it = this.b.type_test(returned.value, kind);
            this.expect_of_result(returned, is_it);
        };
        let result = match sequel {
            Sequel::Operator => {
                let has_declined = self.b.type_test(returned.value, kinds::NOT_IMPLEMENTED);
                let has_answered = self.b.not(has_declined);
                self.expect_of_result(returned, has_answered);
                returned
            }
            Sequel::Comparison | Sequel::Boolean | Sequel::Containment => {
                expect(self, kinds::BOOL);
                let is_inverted = sequel == Sequel::Containment && self.instruction.argument != 0;
                let truth = self.b.type_test(
                    returned.value,
                    if is_inverted { kinds::FALSE } else { kinds::TRUE },
                );
                self.boolean(truth)
            }
            Sequel::Length => {
                [kinds::ANY_INT, !kinds::BIG_INT].into_iter().for_each(|kind| expect(self, kind));
                let length = self.b.unbox(self.names.rules.int, returned.value);
                let is_valid = self.b.compare_immediate(Condition::GreaterOrEqual, length, 0);
                self.expect_of_result(returned, is_valid);
                let has_any = self.b.compare_immediate(Condition::NotEqual, length, 0);
                if self.instruction.opcode == TO_BOOL {
                    self.boolean(has_any)
                } else {
                    self.int(length)
                }
            }
            Sequel::Iterator if returned.facts.types != kinds::GENERATOR => {
                let is_iterator = self.is_iterator(returned);
                self.expect_of_result(returned, is_iterator);
                returned
            }
            _ => returned,
        };
        self.finish_call(&[result, null][..pushes], (pushes == 0).then_some(returned));
    }

    /// A class without a `__next__` has no function for it, or else the one that every class starts with that is written in Python.
    unsafe fn is_iterator(&mut self, object: Operand) -> Value {
        let (class, offset) = (self.class_of(object.value), at!(ffi::PyTypeObject, tp_iternext));
        let next = self.b.load(I64, self.names.classes.definitions, class, offset);
        let [has_one, is_own] =
            [0, classes::in_python().next.map_or(0, |function| function as usize)]
                .map(|absent| self.b.compare_immediate(Condition::NotEqual, next, absent as u64));
        self.b.and(has_one, is_own)
    }

    /// An operator or a comparison whose left operand's class has a Python function for it, which the right operand cannot overrule.
    pub(super) unsafe fn call_binary(&mut self, name: Object, sequel: Sequel) -> Option<()> {
        let (lefts, rights) = (
            Versioned::all(&self.feedback.classes)?,
            Versioned::all(&self.feedback.other_classes)?,
        );
        let is_served = |left: &Versioned| {
            let overrules = |right: &Versioned| {
                right != left && ffi::PyType_IsSubtype(right.class, left.class) != 0
            };
            python_method(left.class, name).is_some() && !rights.iter().any(overrules)
        };
        let [left, right] = (self.feedback.kinds[0] == kinds::OTHER && lefts.iter().all(is_served))
            .then(|| self.top())?;
        self.expect_class(right.value, &rights);
        self.call_special(name, &[left, right], sequel)
    }

    pub(super) unsafe fn overloaded_operator(&mut self) -> Option<()> {
        let (argument, operator) =
            (self.instruction.argument, names().operator(self.instruction.argument));
        let (lefts, rights) = (
            Versioned::all(&self.feedback.classes)?,
            Versioned::all(&self.feedback.other_classes)?,
        );
        let is_sequence = |case: &Versioned| {
            (*case.class)
                .tp_as_sequence
                .as_ref()
                .is_some_and(|methods| methods.sq_concat.is_some() || methods.sq_repeat.is_some())
        };
        let works_in_place = |left: &Versioned| {
            argument >= NB_INPLACE_ADD && !_PyType_Lookup(left.class, operator.in_place).is_null()
        };
        // These have messages of their own.
        let is_special = matches!(argument % NB_INPLACE_ADD, NB_POWER | NB_RSHIFT);
        if is_special
            || lefts.iter().any(works_in_place)
            || lefts.iter().chain(&rights).any(is_sequence)
        {
            return None;
        }
        self.call_binary(operator.forward, Sequel::Operator)
    }
}
