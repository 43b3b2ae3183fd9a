//! Finds, reads and writes properties, through each site's cache.

use alloc::format;

use super::{Outcome, Tier, Vm};
use crate::bytecode::{SiteId, Symbol};
use crate::class::Place;
use crate::feedback::{Case, Property};
use crate::heap::{BOUND_RECEIVER, FIRST_OVERFLOW_FIELD, INSTANCE_OVERFLOW, Kind, Object, Shape};
use crate::value::Value;

/// What reading a property gives, before any method is bound.
pub(super) enum Member {
    Field(Value),
    Method(Value),
}

impl Place {
    /// The object and the word that hold this field of `instance`.
    #[inline]
    pub(super) fn locate(self, instance: Object) -> (Object, usize) {
        match self {
            Self::Inline(word) => (instance, word),
            Self::Overflow(word) => (instance.get(INSTANCE_OVERFLOW).object(), word),
        }
    }
}

impl<T: Tier> Vm<'_, T> {
    fn name_at(&self, site: SiteId) -> Symbol {
        self.program.sites[site].expect("the site belongs to a property access")
    }

    /// A case for a site's cache.
    pub(super) fn case<M>(&self, shape: Shape, meaning: M) -> Case<M> {
        let class = self.classes.of(shape).map_or(Value::NIL, |class| class.object);
        Case { shape, class, meaning, hits: 1 }
    }

    /// Reads a property of an instance, or a method of a class.
    #[inline]
    pub(super) fn member(&mut self, holder: Object, site: SiteId) -> Outcome<Member> {
        let property = match self.sites[site].receivers.find(holder.shape()) {
            Some(known) => known,
            None => self.look_up(holder.shape(), site)?,
        };
        Ok(match property {
            Property::Method(method) => Member::Method(method.of(holder)),
            Property::Field(place) | Property::NewField(place, _) => {
                let (object, word) = place.locate(holder);
                Member::Field(object.get(word))
            }
        })
    }

    fn look_up(&mut self, shape: Shape, site: SiteId) -> Outcome<Property> {
        let name = self.name_at(site);
        let field = (shape.kind() == Kind::Instance).then(|| self.classes.find_field(shape, name));
        let method = || self.classes.of(shape)?.method(name).map(Property::Method);
        let Some(property) = field.flatten().map(Property::Field).or_else(method) else {
            return Err(self.fail(&format!("Undefined property '{}'.", self.program.symbols[name])));
        };
        let case = self.case(shape, property);
        self.sites[site].record(case);
        Ok(property)
    }

    pub(super) fn get_property(&mut self, site: SiteId) -> Outcome<()> {
        let error = "Only instances have properties.";
        let instance = self.object_of_kind(self.peek(0), Kind::Instance, error)?;
        self.replace_receiver(instance, site)
    }

    pub(super) fn get_super(&mut self, site: SiteId) -> Outcome<()> {
        let superclass = self.pop().object();
        self.replace_receiver(superclass, site)
    }

    /// Replaces the receiver on top of the stack by a field, or by a method bound to it.
    fn replace_receiver(&mut self, holder: Object, site: SiteId) -> Outcome<()> {
        match self.member(holder, site)? {
            Member::Field(value) => self.replace_from(self.stack.len() - 1, value),
            Member::Method(method) => {
                let function = method.object().shape();
                self.stack.push(method);
                self.pack(function.bound(), BOUND_RECEIVER, 2)?;
            }
        }
        Ok(())
    }

    pub(super) fn set_property(&mut self, site: SiteId) -> Outcome<()> {
        let error = "Only instances have fields.";
        let shape = self.object_of_kind(self.peek(1), Kind::Instance, error)?.shape();
        let (place, next) = match self.sites[site].receivers.find(shape) {
            Some(Property::Field(place)) => (place, shape),
            Some(Property::NewField(place, next)) => (place, next),
            _ => self.look_up_for_store(shape, site),
        };
        if let Place::Overflow(word) = place {
            self.grow_overflow(word)?;
        }
        let (value, instance) = (self.pop(), self.pop().object());
        let (object, word) = place.locate(instance);
        object.set(word, value);
        instance.set_shape(next);
        self.stack.push(value);
        Ok(())
    }

    fn look_up_for_store(&mut self, shape: Shape, site: SiteId) -> (Place, Shape) {
        let name = self.name_at(site);
        let existing = self.classes.find_field(shape, name).map(|place| (place, shape));
        let (place, next) = existing.unwrap_or_else(|| self.classes.add_field(shape, name));
        let property =
            if next == shape { Property::Field(place) } else { Property::NewField(place, next) };
        let case = self.case(shape, property);
        self.sites[site].record(case);
        (place, next)
    }

    /// Makes sure that the instance under the top of the stack has `word` in its overflow.
    fn grow_overflow(&mut self, word: usize) -> Outcome<()> {
        let overflow = |vm: &Self| vm.peek(1).object().get(INSTANCE_OVERFLOW).as_object();
        if overflow(self).is_some_and(|array| word < array.words()) {
            return Ok(());
        }
        let larger = self.allocate(Shape::OVERFLOW, 2 * (word + 1))?;
        if let Some(old) = overflow(self) {
            (FIRST_OVERFLOW_FIELD..old.words()).for_each(|word| larger.set(word, old.get(word)));
        }
        self.peek(1).object().set(INSTANCE_OVERFLOW, larger.into());
        Ok(())
    }
}
