//! Storing the attributes of instances.

use ripcord_core::ir::Type::{Counted, I8, I64};
use ripcord_core::ir::{Condition, Opcode, Scale, Value};

use super::binding::Callee;
use super::operands::{Holder, Operand};
use super::resolution::{self, Own, Shared, value_offset};
use super::{Translator, at};
use crate::classes;
use crate::cpython::*;
use crate::feedback::{Callable, kinds};
use crate::jit::names;
use crate::jit::returns::Sequel;

impl Translator<'_, '_, '_> {
    unsafe fn setter(&self, property: Object) -> Option<Callee> {
        let setter =
            Some((*property.cast::<Property>()).setter).filter(|setter| !setter.is_null())?;
        self.callee(&Callable::of(setter)?, 2, &[])
    }

    pub(super) unsafe fn store_attribute(&mut self) -> Option<()> {
        let ([new, owner], name) = (self.top(), self.instruction.object);
        let is_served = |(_, shared): &(Own, Shared)| !matches!(*shared, Shared::Property(property) if self.setter(property).is_none());
        let Some(cases) = resolution::cases(&self.feedback, |class| {
            resolution::for_storing(class, name, &self.feedback)
                .filter(|case| classes::stores_generically(class) && is_served(case))
        }) else {
            let name = self.constant(name);
            return self.call_special(names().set_attribute, &[owner, name, new], Sequel::Unwanted);
        };
        let test = |this: &mut Self, case: &(_, Vec<_>)| this.has_class(owner.value, &case.1);
        self.dispatch(&cases, test, |this, &((own, shared), _)| {
            if let Shared::Property(property) = shared {
                let (callee, property) =
                    (this.setter(property).expect("it was served"), this.definition(property));
                let setter = this.load_present(
                    this.names.classes.definitions,
                    property.value,
                    at!(Property, setter),
                );
                return this.call_implicitly(&callee, setter, &[owner, new], Sequel::Unwanted);
            }
            let old = this.store_own(owner, name, new, (own, shared));
            this.finish_dropping(&[], &[old, owner]);
        });
        Some(())
    }

    /// `object.__setattr__(owner, "name", new)`, as in a frozen dataclass.
    pub(super) unsafe fn store_past_override(
        &mut self,
        [owner, name, new]: [Operand; 3],
    ) -> Option<()> {
        let name = name.object().filter(|&name| is_interned(name))?;
        let cases = resolution::cases(&self.feedback, |class| {
            let is_allowed = classes::overrides_in_python(
                class,
                names().set_attribute,
                &raw mut ffi::PyBaseObject_Type,
            );
            resolution::for_storing(class, name, &self.feedback)
                .filter(|case| is_allowed && case.0 != Own::Nothing)
        })?;
        let test = |this: &mut Self, case: &(_, Vec<_>)| this.has_class(owner.value, &case.1);
        self.dispatch(&cases, test, |this, &(case, _)| {
            let (old, none) = (this.store_own(owner, name, new, case), this.none());
            this.finish_dropping(&[none], &[old, new.held_by(Holder::Heap(this.epoch)), owner]);
        });
        Some(())
    }

    /// For the sites that have met too many classes, or instances with dicts.
    pub(super) unsafe fn store_cached(&mut self) -> Option<()> {
        let [new, owner] = (self.feedback.flags.finds_value
            && is_interned(self.instruction.object))
        .then(|| self.top())?;
        let name = self.constant(self.instruction.object);
        let old =
            self.b.call(self.names.helpers.set_attribute, &[owner.value, name.value, new.value]);
        let is_done = self.b.type_test(old, kinds::OBJECT);
        (self.epoch, self.feedback.flags.falls_back) = (self.epoch + 1, true);
        self.attempt(is_done, |this| {
            let old = this.typed(old, kinds::OBJECT);
            this.finish_dropping(&[], &[old, owner]);
        });
        Some(())
    }

    /// Gives the old value.
    unsafe fn store_own(
        &mut self,
        owner: Operand,
        name: Object,
        new: Operand,
        (own, shared): (Own, Shared),
    ) -> Operand {
        self.plain(shared);
        match own {
            Own::Entry(offset, entry) => {
                let dict = self.expect_dict(owner.value, offset, Condition::NotEqual);
                self.store_entry(dict, name, entry, new.value, DICT_WATCHERS)
            }
            Own::Value(values, index) => {
                self.expect_dict(owner.value, MANAGED_DICT, Condition::Equal);
                self.expect_values(owner.value, values);
                self.store_field(
                    owner.value,
                    value_offset(values, index),
                    new.value,
                    Some((values, index)),
                )
            }
            Own::Slot(offset) => self.store_field(owner.value, offset, new.value, None),
            _ => unreachable!("nothing else is resolved for a store"),
        }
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
