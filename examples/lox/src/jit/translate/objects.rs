//! Shape dispatch, fields and allocation.

use alloc::vec::Vec;
use core::mem::offset_of;

use ripcord_core::ir::{AliasClass, Condition, Type, Value};

use super::Translator;
use crate::bytecode::SiteId;
use crate::class::Place;
use crate::feedback::{Cases, Property};
use crate::heap::{BOUND_RECEIVER, INSTANCE_OVERFLOW, Shape};
use crate::jit::Context;
use crate::jit::schema::{OBJECT, Surprise};
use crate::jit::unit::Confidence;

const WORD_BYTES: usize = size_of::<u64>();
const HEAP_TOP: i32 = offset_of!(Context<'_>, heap.top) as i32;
const HEAP_LIMIT: i32 = offset_of!(Context<'_>, heap.limit) as i32;

impl Translator<'_, '_> {
    /// Branches on the shape of `subject`. `plan` says how to handle a shape that the site has seen,
    /// if it can be done inline, and `build` does that.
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
        let plans =
            seen.known.iter().map(|case| (case.shape, plan(self, case.shape, case.meaning)));
        let mut plans: Vec<_> = plans.filter_map(|(shape, plan)| Some((shape, plan?))).collect();
        let is_exhaustive = plans.len() == seen.known.len() && !seen.is_megamorphic;
        let guarded =
            if is_exhaustive && self.confidence > Confidence::None { plans.pop() } else { None };

        let (miss, mut join) = (self.b.block(), None);
        let site = self.site(Surprise::Shape).blaming(subject);
        if self.known(subject).is_none_or(|word| word.as_object().is_none()) {
            let is_object = self.b.type_test(subject, OBJECT);
            match guarded {
                Some(_) => _ = self.b.guard(is_object, site),
                None => self.continue_if(is_object, miss),
            }
        }
        let shape = self.b.load(Type::I32, self.declared.shapes, subject, 0);
        for (expected, plan) in plans {
            let matches = self.b.compare_immediate(Condition::Equal, shape, expected.0.into());
            let other = self.b.block();
            self.continue_if(matches, other);
            let result = build(self, plan);
            self.jump_with(&mut join, result);
            self.b.switch_to(other);
        }
        let result = if let Some((expected, plan)) = guarded {
            let matches = self.b.compare_immediate(Condition::Equal, shape, expected.0.into());
            self.b.guard(matches, site);
            build(self, plan)
        } else {
            self.b.jump(miss, &[]);
            self.b.switch_to(miss);
            Some(self.generic())
        };
        if join.is_none() {
            return result;
        }
        self.jump_with(&mut join, result);
        self.resume_at(join)
    }

    pub(super) fn get_property(&mut self, site: SiteId) -> Option<Value> {
        let operands = self.operands();
        let (receiver, holder) = (operands[0], operands[operands.len() - 1]);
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
                        let (shape, closure) = (method.object().shape(), this.constant(method));
                        let parts = this.declared.captures;
                        this.allocate(shape.bound(), parts, BOUND_RECEIVER, &[receiver, closure])
                    }
                })
            },
        )
    }

    pub(super) fn set_property(&mut self, site: SiteId) -> Option<Value> {
        let (instance, value) = (self.peek(1), self.peek(0));
        let plan = |_: &Self, _, property| match property {
            Property::Field(place) => Some((place, None)),
            Property::NewField(place @ Place::Inline(_), next) => Some((place, Some(next))),
            _ => None,
        };
        self.dispatch(instance, &self.vm.sites[site].receivers, plan, |this, (place, next)| {
            let (object, word) = this.locate(instance, place);
            this.store(this.declared.fields, object, word, value);
            if let Some(Shape(next)) = next {
                let next = this.b.constant(Type::I32, next.into());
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
    pub(super) fn pack(&mut self, shape: Shape, class: AliasClass, first: usize) -> Value {
        let contents = self.operands();
        self.allocate(shape, class, first, &contents)
    }

    /// Bumps the heap pointer, or calls the collector, and fills the object from word `first` on.
    pub(super) fn allocate(
        &mut self,
        shape: Shape,
        class: AliasClass,
        first: usize,
        contents: &[Value],
    ) -> Value {
        let (words, state) = (first + contents.len(), self.line_only());
        let (context, runtime) = (self.b.context(), self.declared.runtime);
        let (full, join) = (self.b.cold_block(), self.b.block_with(&[Type::Traced]));
        let top = self.b.load(Type::I64, runtime, context, HEAP_TOP);
        let bytes = self.b.i64((words * WORD_BYTES) as i64);
        let end = self.b.add(top, bytes);
        let limit = self.b.load(Type::I64, runtime, context, HEAP_LIMIT);
        let fits = self.b.compare(Condition::BelowOrEqual, end, limit);
        self.continue_if(fits, full);
        self.b.store(runtime, context, HEAP_TOP, end);
        let object = self.b.bitcast(Type::Traced, top);
        self.b.jump(join, &[object]);

        self.b.switch_to(full);
        let size = self.b.i64(words as i64);
        let object = self.b.call_at(self.declared.allocate, &[context, size], state);
        self.b.jump(join, &[object]);

        self.b.switch_to(join);
        let (object, header) = (self.b.parameters(join)[0], self.b.i64(shape.header(words) as i64));
        self.b.store(self.declared.shapes, object, 0, header);
        for (index, &value) in contents.iter().enumerate() {
            self.store(class, object, first + index, value);
        }
        object
    }

    pub(super) fn load(&mut self, class: AliasClass, base: Value, word: usize) -> Value {
        self.b.load(Type::Traced, class, base, (word * WORD_BYTES) as i32)
    }

    pub(super) fn store(&mut self, class: AliasClass, base: Value, word: usize, value: Value) {
        self.b.store(class, base, (word * WORD_BYTES) as i32, value);
    }
}
