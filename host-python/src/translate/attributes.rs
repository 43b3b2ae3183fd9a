//! Loading the attributes of instances, classes and modules.

use ripcord_core::ir::Type::{Counted, I8, I64};
use ripcord_core::ir::{Condition, Value};

use super::binding::Callee;
use super::objects::Layout;
use super::operands::{Holder, Operand};
use super::resolution::{self, Own, Shared, value_offset};
use super::{Translator, address_of, at};
use crate::classes::{self, Versioned};
use crate::cpython::*;
use crate::feedback::{Callable, kinds};
use crate::jit::returns::Sequel;
use crate::watchers::globals;

unsafe fn is_function(object: Object) -> bool {
    class_of(object) == &raw mut ffi::PyFunction_Type
}

impl Translator<'_, '_, '_> {
    fn wants_method(&self) -> bool {
        self.instruction.effect().pushes == 2
    }

    /// Finishes a load with a value that is called as it is, if at all.
    fn finish_unbound(&mut self, value: Operand) {
        let null = self.null();
        self.finish(&[value, null][..self.instruction.effect().pushes]);
    }

    /// Whether there is a fast path for what the class has. Only a Python function is bound here.
    unsafe fn can_load(&self, shared: Shared) -> bool {
        match shared {
            Shared::Nothing => false,
            Shared::Plain(..) | Shared::StaticMethod(..) | Shared::Item(_) | Shared::Class => true,
            Shared::Method(method) => self.wants_method() || is_function(method),
            Shared::ClassMethod(..) => {
                self.wants_method() && shared.wrapped().is_some_and(|wrapped| is_function(wrapped))
            }
            Shared::Property(_) => self.getter(shared).is_some(),
        }
    }

    unsafe fn getter(&self, property: Shared) -> Option<Callee> {
        self.callee(&Callable::of(property.wrapped()?)?, 1, &[])
    }

    pub(super) unsafe fn load_attribute(&mut self) -> Option<()> {
        let (owner, name) = (self.peek(0), self.instruction.object);
        let first = self.feedback.classes.list().first()?.get()?;
        if first == &raw mut ffi::PyModule_Type {
            return self.load_from_module(owner);
        } else if has_flag(first, ffi::Py_TPFLAGS_TYPE_SUBCLASS) {
            return self.load_from_class(owner);
        }
        let is_served = |&(own, shared): &(Own, Shared)| match own {
            Own::Slot(_) | Own::Entry(..) => true,
            Own::Value(..) => matches!(shared, Shared::Nothing | Shared::Plain(..)),
            _ => self.can_load(shared),
        };
        let cases = resolution::cases(&self.feedback, |class| {
            resolution::for_loading(class, name, &self.feedback).filter(is_served)
        })?;
        let test = |this: &mut Self, case: &(_, Vec<_>)| this.has_class(owner.value, &case.1);
        self.dispatch(&cases, test, |this, &((own, shared), _)| {
            this.load_from_instance(owner, own, shared)
        });
        Some(())
    }

    pub(super) fn expect_values(&mut self, owner: Value, values: i32) {
        let is_valid =
            self.b.load(I8, self.names.classes.definitions, owner, values + at!(Values, is_valid));
        self.guard_that(Condition::NotEqual, is_valid, 0);
    }

    pub(super) fn expect_dict(&mut self, owner: Value, offset: i32, condition: Condition) -> Value {
        let dict = self.b.load(I64, self.names.classes.definitions, owner, offset);
        self.guard_that(condition, dict, 0);
        dict
    }

    /// Guards that a class's attribute has not become a descriptor.
    pub(super) unsafe fn plain(&mut self, shared: Shared) -> Option<Operand> {
        let Shared::Plain(object, class) = shared else { return None };
        let value = self.definition(object);
        class.into_iter().for_each(|class| self.expect_class(value.value, &[class]));
        Some(value)
    }

    unsafe fn load_from_instance(&mut self, owner: Operand, own: Own, shared: Shared) {
        let classes = &self.names.classes;
        let (class, base, offset) = match own {
            Own::Slot(offset) => (classes.attributes, owner.value, offset),
            Own::Value(values, index) => {
                self.expect_values(owner.value, values);
                (classes.attributes, owner.value, value_offset(values, index))
            }
            Own::Entry(offset, entry) => {
                let dict = self.expect_dict(owner.value, offset, Condition::NotEqual);
                (
                    classes.entries,
                    self.expect_entry(dict, self.instruction.object, entry),
                    entry.offset + at!(NamedEntry, value),
                )
            }
            Own::OtherValues(values, keys, count) => {
                self.expect_values(owner.value, values);
                let keys = address_of(&mut self.b, keys);
                let found = self.b.load(I64, classes.definitions, keys, at!(Keys, entries));
                self.guard_that(Condition::Equal, found, count as u64);
                return self.load_shared(owner, shared);
            }
            Own::NoDict(offset) => {
                self.expect_dict(owner.value, offset, Condition::Equal);
                return self.load_shared(owner, shared);
            }
            Own::Nothing => return self.load_shared(owner, shared),
        };
        let (default, found) = (self.plain(shared), self.b.load(Counted, class, base, offset));
        let value = match default {
            Some(default) => {
                let is_there = self.b.type_test(found, kinds::OBJECT);
                let value = self.b.select(is_there, found, default.value);
                self.held(value)
            }
            None => self.present(found),
        };
        self.finish_unbound(value);
    }

    pub(super) unsafe fn unwrap(&mut self, shared: Shared) -> Operand {
        let (wrapper, offset) = shared.wrapper().expect("it was served");
        let wrapper = self.definition(wrapper);
        self.load_present(self.names.classes.definitions, wrapper.value, offset)
    }

    pub(super) fn class_operand(&mut self, object: Operand) -> Operand {
        let class = self.class_of(object.value);
        let class = self.b.borrow(self.names.classes.definitions, class);
        self.held(class)
    }

    unsafe fn load_shared(&mut self, owner: Operand, shared: Shared) {
        let value = match shared {
            Shared::Method(method) => {
                let (method, none) = (self.definition(method), self.b.i64(0));
                if self.wants_method() {
                    self.finish_dropping(&[method, owner], &[]);
                    return;
                }
                let bound = self.make(Layout::Method, &[method.value, owner.value, none]);
                self.finish_dropping(&[bound], &[]);
                return;
            }
            Shared::ClassMethod(..) => {
                let (function, class) = (self.unwrap(shared), self.class_operand(owner));
                self.expect(function, kinds::FUNCTION);
                self.finish(&[function, class]);
                return;
            }
            Shared::Property(_) => {
                let (callee, getter) =
                    (self.getter(shared).expect("it was served"), self.unwrap(shared));
                return self.call_implicitly(&callee, getter, &[owner], Sequel::Inlined);
            }
            Shared::Item(index) => {
                let length = self.length(owner.value, kinds::TUPLE);
                self.guard_that(Condition::Above, length, index as u64);
                self.tuple_item(owner.value, index)
            }
            Shared::Class => self.class_operand(owner),
            Shared::StaticMethod(..) => self.unwrap(shared),
            Shared::Plain(..) | Shared::Nothing => self.plain(shared).expect("it was served"),
        };
        self.finish_unbound(value);
    }

    /// The one class that the operand is, or has always been, and its metaclass.
    pub(super) unsafe fn sole_class(&self, operand: Operand) -> Option<[Versioned; 2]> {
        let class = match (operand.object(), self.feedback.other_classes.list()) {
            (Some(object), _) => is_class(object).then_some(object.cast())?,
            (None, [only]) => only.get()?,
            _ => return None,
        };
        Some([Versioned::of(class)?, Versioned::of(class_of(class.cast()))?])
    }

    unsafe fn load_from_class(&mut self, owner: Operand) -> Option<()> {
        let ([class, metaclass], name) = (
            self.sole_class(owner).filter(|_| self.feedback.classes.list().len() == 1)?,
            self.instruction.object,
        );
        // What the metaclass has comes first only if it is a descriptor that can be set.
        let is_ordinary = same_slot!((*metaclass.class).tp_getattro, ffi::PyType_Type.tp_getattro)
            && matches!(
                Shared::of(_PyType_Lookup(metaclass.class, name))?,
                Shared::Nothing | Shared::Method(_)
            );
        let unchanged = [
            &raw mut ffi::PyFunction_Type,
            &raw mut ffi::PyMethodDescr_Type,
            &raw mut ffi::PyWrapperDescr_Type,
        ];
        let shared = match Shared::of(_PyType_Lookup(class.class, name)).filter(|_| is_ordinary)? {
            Shared::Method(function) if unchanged.contains(&class_of(function)) => {
                Shared::Plain(function, None)
            }
            Shared::Method(_) | Shared::Property(_) | Shared::Item(_) | Shared::Class => {
                return None;
            }
            shared => Some(shared).filter(|&shared| self.can_load(shared))?,
        };
        self.expect_same_class(owner, class, metaclass);
        if !matches!(shared, Shared::ClassMethod(..)) {
            self.load_shared(owner, shared);
            return Some(());
        }
        let function = self.unwrap(shared);
        self.expect(function, kinds::FUNCTION);
        self.finish_dropping(&[function, owner], &[])
    }

    unsafe fn load_from_module(&mut self, owner: Operand) -> Option<()> {
        let (class, name) = (&raw mut ffi::PyModule_Type, self.instruction.object);
        let entry = self.feedback.entry.filter(|_| {
            self.feedback.classes.list().len() == 1 && _PyType_Lookup(class, name).is_null()
        })?;
        self.expect_class(owner.value, &[Versioned::of(class)?]);
        let value = match owner.object().filter(|&module| class_of(module) == class) {
            Some(module) => {
                self.load_from_watched(globals::watch_dict((*module.cast::<Module>()).dict))?
            }
            None if self.feedback.flags.is_unusual => return None,
            None => {
                let dict = self.b.load(
                    I64,
                    self.names.classes.definitions,
                    owner.value,
                    at!(Module, dict),
                );
                self.load_global_entry(dict, entry)
            }
        };
        self.finish_unbound(value);
        Some(())
    }

    /// `super().method(...)`, in a method of an instance.
    pub(super) unsafe fn load_from_super(&mut self) -> Option<()> {
        let ([callable, class, receiver], name) = (self.top(), self.instruction.object);
        let is_super =
            callable.object() == Some((&raw mut ffi::PySuper_Type).cast()) && self.wants_method();
        let start = self.sole_class(class).filter(|_| is_super)?[0].class;
        let resolve = |class: Class| {
            let order = tuple_items(Some((*class).tp_mro).filter(|order| !order.is_null())?);
            let later = &order[order.iter().position(|&base| base == start.cast())? + 1..];
            let found = later.iter().find_map(|&base| classes::own_attribute(base.cast(), name))?;
            (classes::has_generic_attributes(class) && Shared::of(found)? == Shared::Method(found))
                .then_some(found)
        };
        let (cases, is_same) = (
            resolution::cases(&self.feedback, resolve)?,
            self.is_object(class.value, start.cast()),
        );
        self.guard(is_same);
        let test = |this: &mut Self, case: &(_, Vec<_>)| this.has_class(receiver.value, &case.1);
        self.dispatch(&cases, test, |this, &(method, _)| {
            let method = this.definition(method);
            // The receiver's class holds that class.
            this.finish_dropping(&[method, receiver], &[class.held_by(Holder::Heap(this.epoch))]);
        });
        Some(())
    }

    /// `__enter__` or `__exit__`.
    pub(super) unsafe fn load_special(&mut self) -> Option<()> {
        let (owner, name) = (self.peek(0), self.instruction.object);
        let method = |class| {
            Shared::of(_PyType_Lookup(class, name))
                .filter(|shared| matches!(shared, Shared::Method(_)))
        };
        let cases = resolution::cases(&self.feedback, method)?;
        let test = |this: &mut Self, case: &(_, Vec<_>)| this.has_class(owner.value, &case.1);
        self.dispatch(&cases, test, |this, &(method, _)| this.load_shared(owner, method));
        Some(())
    }

    /// For the sites that have met too many classes, or instances with dicts.
    pub(super) unsafe fn load_cached(&mut self) -> Option<()> {
        let (owner, flags, helpers) = (self.peek(0), self.feedback.flags, &self.names.helpers);
        let is_method = flags.finds_method && self.wants_method();
        (is_interned(self.instruction.object) && (is_method || flags.finds_value)).then_some(())?;
        let (name, null) = (self.constant(self.instruction.object).value, self.null().value);
        let found = match is_method {
            true => self.b.call(helpers.get_method, &[owner.value, name]),
            false => self.b.call(helpers.get_attribute, &[owner.value, name, null]),
        };
        let is_there = self.b.type_test(found, kinds::OBJECT);
        self.feedback.flags.falls_back = true;
        self.attempt(is_there, |this| {
            let found = this.held(found);
            if is_method {
                _ = this.finish_dropping(&[found, owner], &[])
            } else {
                this.finish_unbound(found)
            }
        });
        Some(())
    }
}
