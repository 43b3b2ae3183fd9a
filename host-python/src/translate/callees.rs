//! Finds what a call instruction calls: a built-in, or one of a few Python functions, bound methods or classes.

use ripcord_core::ir::Condition;
use ripcord_core::ir::Type::{Counted, I64};

use super::calls::{Callee, Returned, Source};
use super::guards::Versioned;
use super::operands::{List, Operand};
use super::{Translator, at};
use crate::cpython::op::CALL_KW;
use crate::cpython::*;
use crate::feedback::{Target, kinds, python_method};
use crate::jit::{self, reasons};

enum Case {
    Function(Callee),
    Method(Callee),
    /// With its metaclass, and its `__init__`.
    Class([Versioned; 2], Object, Callee),
}

impl Translator<'_, '_, '_> {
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
