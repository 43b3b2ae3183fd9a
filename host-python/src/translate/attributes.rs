//! The attributes of instances, classes and modules.

use ripcord_core::ir::Type::{Counted, I8, I64};
use ripcord_core::ir::{Condition, Opcode, Scale, Value};

use super::guards::Versioned;
use super::operands::{Holder, Operand};
use super::resolution::{self, Own, Shared, value_offset};
use super::{Translator, address_of, at};
use crate::cpython::*;
use crate::feedback::{Callable, kinds};
use crate::jit::quiet;
use crate::watchers::globals;

impl Translator<'_, '_, '_> {
    fn wants_method(&self) -> bool {
        self.instruction.argument & 1 != 0
    }

    /// Finishes a load with a value that is called as it is, if at all.
    fn finish_unbound(&mut self, value: Operand) {
        let null = self.null();
        self.finish(&[value, null][..self.instruction.effect().pushes]);
    }

    /// Whether there is a fast path for what the class has. A method that is not called at once would have to be bound.
    unsafe fn can_load(&self, shared: Shared) -> bool {
        match shared {
            Shared::Nothing => false,
            Shared::Plain(..) | Shared::StaticMethod(..) => true,
            Shared::Method(_) => self.wants_method(),
            Shared::ClassMethod(wrapper, offset) => {
                let wrapped = wrapper.byte_offset(offset as isize).cast::<Object>().read();
                self.wants_method()
                    && !wrapped.is_null()
                    && class_of(wrapped) == &raw mut ffi::PyFunction_Type
            }
            Shared::Property(property) => self.getter(property).is_some(),
        }
    }

    unsafe fn getter(&self, property: Object) -> Option<super::calls::Callee> {
        let getter =
            Some((*property.cast::<Property>()).getter).filter(|getter| !getter.is_null())?;
        self.callee(&Callable::of(getter)?, 1, &[])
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

    fn expect_values(&mut self, owner: Value, values: i32) {
        let is_valid =
            self.b.load(I8, self.names.classes.definitions, owner, values + at!(Values, is_valid));
        self.guard_that(Condition::NotEqual, is_valid, 0);
    }

    fn expect_dict(&mut self, owner: Value, offset: i32, condition: Condition) -> Value {
        let dict = self.b.load(I64, self.names.classes.definitions, owner, offset);
        self.guard_that(condition, dict, 0);
        dict
    }

    /// Guards that a class's attribute has not become a descriptor.
    unsafe fn plain(&mut self, shared: Shared) -> Option<Operand> {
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
                    self.expect_entry(dict, entry),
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

    unsafe fn unwrap(&mut self, wrapper: Object, offset: i32) -> Operand {
        let wrapper = self.definition(wrapper);
        self.load_present(self.names.classes.definitions, wrapper.value, offset)
    }

    unsafe fn load_shared(&mut self, owner: Operand, shared: Shared) {
        match shared {
            Shared::Method(method) => {
                let method = self.definition(method);
                self.finish_dropping(&[method, owner], &[]);
            }
            Shared::ClassMethod(wrapper, offset) => {
                let (function, class) = (self.unwrap(wrapper, offset), self.class_of(owner.value));
                self.expect(function, kinds::FUNCTION);
                let class = self.b.borrow(self.names.classes.definitions, class);
                let class = self.held(class);
                self.finish(&[function, class]);
            }
            Shared::Property(property) => {
                let (callee, getter) = (
                    self.getter(property).expect("it was served"),
                    self.unwrap(property, at!(Property, getter)),
                );
                self.expect_callee(getter, &callee);
                let returned = self.call_python(&callee, getter, &[owner], false);
                self.finish_implicit_call(returned);
            }
            _ => {
                let value = if let Shared::StaticMethod(wrapper, offset) = shared {
                    Some(self.unwrap(wrapper, offset))
                } else {
                    self.plain(shared)
                };
                self.finish_unbound(value.expect("it was served"));
            }
        }
    }

    /// The one class that the operand is, or has always been, and its metaclass.
    unsafe fn sole_class(&self, operand: Operand) -> Option<[Versioned; 2]> {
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
        let getter = |class: Class| (*class).tp_getattro.map(|function| function as usize);
        let is_ordinary = getter(metaclass.class) == getter(&raw mut ffi::PyType_Type)
            && _PyType_Lookup(metaclass.class, name).is_null();
        let shared = match Shared::of(_PyType_Lookup(class.class, name)).filter(|_| is_ordinary)? {
            Shared::Method(function) if class_of(function) == &raw mut ffi::PyFunction_Type => {
                Shared::Plain(function, None)
            }
            Shared::Method(_) | Shared::Property(_) => return None,
            shared => Some(shared).filter(|&shared| self.can_load(shared))?,
        };
        self.expect_same_class(owner, class, metaclass);
        let Shared::ClassMethod(wrapper, offset) = shared else {
            self.load_shared(owner, shared);
            return Some(());
        };
        let function = self.unwrap(wrapper, offset);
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
            let found = later.iter().find_map(|&base| own_attribute(base.cast(), name))?;
            (quiet::has_generic_attributes(class) && Shared::of(found)? == Shared::Method(found))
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

    pub(super) unsafe fn store_attribute(&mut self) -> Option<()> {
        let ([new, owner], name) = (self.top(), self.instruction.object);
        let cases = resolution::cases(&self.feedback, |class| {
            resolution::for_storing(class, name, &self.feedback)
        })?;
        let test = |this: &mut Self, case: &(_, Vec<_>)| this.has_class(owner.value, &case.1);
        self.dispatch(&cases, test, |this, &((own, shared), _)| {
            this.plain(shared);
            let old = match own {
                Own::Entry(offset, entry) => {
                    let dict = this.expect_dict(owner.value, offset, Condition::NotEqual);
                    this.store_entry(dict, entry, new.value, DICT_WATCHERS)
                }
                Own::Value(values, index) => {
                    this.expect_dict(owner.value, MANAGED_DICT, Condition::Equal);
                    this.expect_values(owner.value, values);
                    this.store_field(
                        owner.value,
                        value_offset(values, index),
                        new.value,
                        Some((values, index)),
                    )
                }
                Own::Slot(offset) => this.store_field(owner.value, offset, new.value, None),
                _ => unreachable!("nothing else is resolved for a store"),
            };
            this.finish_dropping(&[], &[old, owner]);
        });
        Some(())
    }

    /// Gives the old value. An instance's values also list the order in which they were first stored.
    fn store_field(
        &mut self,
        owner: Value,
        offset: i32,
        new: Value,
        listed: Option<(i32, u8)>,
    ) -> Operand {
        let (class, flags) = (self.names.classes.attributes, self.feedback.flags);
        if flags.adds != flags.replaces {
            let old = self.b.load(Counted, class, owner, offset);
            self.expect(
                Operand::of(old, !kinds::INDEX),
                if flags.adds { kinds::NULL_KIND } else { kinds::OBJECT },
            );
        }
        if !flags.replaces {
            self.b.store(class, owner, offset, new);
            listed.into_iter().for_each(|(values, index)| self.list_value(owner, values, index));
            return self.null();
        }
        let old = self.exchange(class, owner, offset, new);
        if let Some((values, index)) = listed.filter(|_| flags.adds) {
            let (done, was_there) = (self.b.block(), self.b.type_test(old.value, kinds::OBJECT));
            self.b.jump_if(was_there, done, &[]);
            self.list_value(owner, values, index);
            self.b.continue_in(done);
        }
        if flags.adds { old } else { self.typed(old.value, old.facts.types & kinds::OBJECT) }
    }

    fn list_value(&mut self, owner: Value, values: i32, index: u8) {
        let class = self.names.classes.order;
        let [capacity, length] = [at!(Values, capacity), at!(Values, length)]
            .map(|offset| self.b.load(I8, class, owner, values + offset));
        let (longer, index) =
            (self.b.binary_immediate(Opcode::Add, length, 1), self.b.constant(I8, index.into()));
        let [capacity, length] = [capacity, length].map(|byte| self.b.zero_extend(I64, byte));
        let list = self.b.address(owner, capacity, Scale::Eight, value_offset(values, 0));
        let place = self.b.add(list, length);
        self.b.store(class, place, 0, index);
        self.b.store(class, owner, values + at!(Values, length), longer);
    }
}

/// What a class itself has under a name.
unsafe fn own_attribute(class: Class, name: Object) -> Option<Object> {
    let dict = ffi::PyType_GetDict(class);
    let found = quiet::find(dict, name);
    release(dict);
    if let quiet::Found::Value(place) = found { Some(*place) } else { None }
}
