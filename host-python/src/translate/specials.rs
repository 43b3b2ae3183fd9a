//! Subscripts and operators that are calls of a special method written in Python.

use super::Translator;
use super::calls::Returned;
use super::guards::Versioned;
use super::operands::{List, Operand};
use crate::cpython::op::*;
use crate::cpython::*;
use crate::feedback::{Callable, kinds, python_method};
use crate::jit;

impl Translator<'_, '_, '_> {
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
}
