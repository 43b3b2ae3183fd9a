//! Shape dispatch, fields and allocation.

use alloc::vec::Vec;
use core::cmp::Reverse;

use ripcord_core::ir::{AliasClass, Otherwise, Type, Value};

use super::Translator;
use crate::bytecode::SiteId;
use crate::class::Place;
use crate::feedback::{Cases, Property};
use crate::heap::{INSTANCE_OVERFLOW, Shape, WORD_BYTES};
use crate::jit::schema::{OBJECT, Surprise};
use crate::jit::unit::Confidence;

impl Translator<'_, '_> {
    /// Branches on the shape of `subject`, the likeliest first. `plan` says how to handle a shape that
    /// the site has seen, if it can be done inline, and `build` does that.
    ///
    /// Any other shape exits, so that the interpreter records it. Where recording would not help, it
    /// takes the generic path instead.
    pub(super) fn dispatch<Meaning: Copy, Plan>(
        &mut self,
        subject: Value,
        seen: &Cases<Meaning>,
        plan: impl Fn(&Self, Shape, Meaning) -> Option<Plan>,
        build: impl Fn(&mut Self, Plan) -> Option<Value>,
    ) -> Option<Value> {
        if seen.known.is_empty() {
            return self.never_run();
        }
        let plans = seen
            .known
            .iter()
            .filter_map(|case| Some((case, plan(self, case.shape, case.meaning)?)));
        let mut plans: Vec<_> = plans.collect();
        if plans.is_empty() {
            return Some(self.generic());
        }
        plans.sort_by_key(|(case, _)| Reverse(case.hits));
        let (otherwise, shape) = if plans.len() == seen.known.len()
            && !seen.is_megamorphic
            && self.confidence > Confidence::None
        {
            let site = self.site(Surprise::Shape).blaming(subject);
            self.b.guard_type(subject, OBJECT, site);
            (Otherwise::Exit(site), self.b.load(Type::I32, self.declared.shapes, subject, 0))
        } else {
            let miss = self.b.block();
            (Otherwise::Jump(miss), self.shape_or(subject, miss))
        };
        let likely: Vec<_> = plans.iter().map(|(case, _)| self.shape(case.shape)).collect();
        let mut join = None;
        for (index, (case, plan)) in plans.into_iter().enumerate() {
            let rest = self.b.dispatch(shape, &likely[index..], otherwise);
            if let (Otherwise::Exit(_), 1) = (otherwise, likely.len()) {
                return build(self, plan);
            }
            self.b.count(case.hits, None);
            let result = build(self, plan);
            self.jump_with(&mut join, result);
            rest.into_iter().for_each(|rest| self.b.switch_to(rest));
        }
        if let Otherwise::Jump(miss) = otherwise {
            self.b.switch_to(miss);
            let result = self.generic();
            self.jump_with(&mut join, Some(result));
        }
        self.resume_at(join)
    }

    fn shape(&mut self, shape: Shape) -> Value {
        self.b.constant(Type::I32, shape.0.into())
    }

    pub(super) fn get_property(&mut self, site: SiteId) -> Option<Value> {
        let operands = self.operands();
        let (receiver, holder) = (operands[0], operands[operands.len() - 1]);
        if let Some(cache) = self.vm.sites[site].useful_cache() {
            return Some(self.get_cached(cache));
        }
        let seen = &self.vm.sites[site].receivers;
        self.dispatch(
            holder,
            seen,
            |_, _, property| Some(property),
            |this, property| {
                Some(match property {
                    Property::Field(place) | Property::NewField(place, _) => {
                        this.field(receiver, place)
                    }
                    Property::Method(method) => {
                        let closure = this.closure_of(method, operands.get(1).copied(), receiver);
                        let shape = method.closure.object().shape();
                        this.allocate(shape.bound(), this.declared.captures, &[receiver, closure])
                    }
                })
            },
        )
    }

    pub(super) fn set_property(&mut self, site: SiteId) -> Option<Value> {
        if let Some(cache) = self.vm.sites[site].useful_cache() {
            return Some(self.set_cached(cache));
        }
        let (instance, value) = (self.b.peek(1), self.b.peek(0));
        let plan = |_: &Self, _, property| match property {
            Property::Field(place) => Some((place, None)),
            Property::NewField(place @ Place::Inline(_), next) => Some((place, Some(next))),
            _ => None,
        };
        self.dispatch(instance, &self.vm.sites[site].receivers, plan, |this, (place, next)| {
            let (object, word) = this.locate(instance, place);
            this.store(this.declared.fields, object, word, value);
            if let Some(next) = next {
                let next = this.shape(next);
                this.b.store(this.declared.shapes, instance, 0, next);
            }
            Some(value)
        })
    }

    pub(super) fn field(&mut self, instance: Value, place: Place) -> Value {
        let (object, word) = self.locate(instance, place);
        self.load(self.declared.fields, object, word)
    }

    fn locate(&mut self, instance: Value, place: Place) -> (Value, usize) {
        match place {
            Place::Inline(word) => (instance, word),
            Place::Overflow(word) => {
                (self.load(self.declared.fields, instance, INSTANCE_OVERFLOW), word)
            }
        }
    }

    /// Makes an object of the current instruction's operands.
    pub(super) fn pack(&mut self, shape: Shape, class: AliasClass) -> Value {
        let contents = self.operands();
        self.allocate(shape, class, &contents)
    }

    /// Makes an object that has `contents` after its header.
    pub(super) fn allocate(
        &mut self,
        shape: Shape,
        class: AliasClass,
        contents: &[Value],
    ) -> Value {
        let fields = [&[self.shape(shape)], contents].concat();
        let kind = self.declared.kind(&mut self.b, class, fields.len());
        self.b.allocate(kind, &fields)
    }

    pub(super) fn load(&mut self, class: AliasClass, base: Value, word: usize) -> Value {
        self.b.load(Type::Traced, class, base, (word * WORD_BYTES) as i32)
    }

    pub(super) fn store(&mut self, class: AliasClass, base: Value, word: usize, value: Value) {
        self.b.store(class, base, (word * WORD_BYTES) as i32, value);
    }
}
