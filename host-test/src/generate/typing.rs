//! Statements about the language's types: tests of them, and boxes and objects that pass through joins
//! and around loops.

use ripcord_core::ir::{BoxRule, Type, TypeSet, Value};

use super::objects::{KINDS, Kind};
use super::writer::Writer;
use crate::world::types;

/// What a reference is sure to be.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Sort {
    Box(BoxRule),
    Object(Kind),
}

impl Writer<'_> {
    pub(super) fn any_rule(&mut self) -> BoxRule {
        let rules =
            [self.declared.small, self.declared.truth, self.declared.number, self.declared.number];
        self.random.pick(&rules[..if self.style.calls { 4 } else { 2 }])
    }

    fn any_sort(&mut self) -> Sort {
        match self.style.calls && self.random.percent(25) {
            true => Sort::Object(self.random.pick(&KINDS)),
            false => Sort::Box(self.any_rule()),
        }
    }

    fn types_in(&self, sort: Sort) -> TypeSet {
        match sort {
            Sort::Box(rule) => self.b.schema()[rule].types,
            Sort::Object(kind) => self.b.schema()[self.declared.kinds[kind as usize]].types,
        }
    }

    pub(super) fn any_types(&mut self) -> TypeSet {
        let (sort, any) = (self.any_sort(), TypeSet(self.random.word() as u8 as u32));
        let one = self.types_in(sort);
        self.random.pick(&[any, any, one, one, !one, types::FALSE | types::NULL, types::TRUE])
    }

    fn make(&mut self, sort: Sort) -> Value {
        match sort {
            Sort::Box(rule) => {
                let raw = self.operand(self.b.schema()[rule].raw);
                self.b.box_value(rule, raw)
            }
            Sort::Object(kind) if self.random.percent(50) => self.object_of(kind),
            Sort::Object(kind) => self.new_object(kind),
        }
    }

    /// Uses a reference that is of the sort, as a plain translation would: often behind a guard.
    fn open(&mut self, reference: Value, sort: Sort) {
        match self.random.below(4) {
            0 => self.b.has_type(reference, self.types_in(sort)),
            1 => {}
            _ => {
                let site = self.aside(Self::any_site);
                self.b.guard_type(reference, self.types_in(sort), site);
            }
        }
        match sort {
            Sort::Box(rule) => {
                let raw = self.b.unbox(rule, reference);
                self.offer(raw);
            }
            Sort::Object(kind) => self.objects.push((reference, kind)),
        }
    }

    fn test_again(&mut self, reference: Value) {
        let types = self.any_types();
        let test = self.b.type_test(reference, types);
        if self.random.percent(25) { self.guard_likely(test) } else { self.observe(test) }
    }

    /// Opens a reference on the path where it is of the sort.
    fn open_if(&mut self, reference: Value, sort: Sort) {
        let test = self.b.type_test(reference, self.types_in(sort));
        self.either(test, |writer, truth| {
            writer.test_again(reference);
            if truth {
                writer.open(reference, sort);
            }
        });
    }

    pub(super) fn type_dispatch(&mut self) {
        let (reference, types) = (self.operand(Type::Traced), self.any_types());
        let test = self.b.type_test(reference, types);
        let joined = self.fork(test, (&[], &[Type::Traced]), |writer, _| {
            writer.test_again(reference);
            writer.interlude();
            let sort = writer.any_sort();
            vec![if writer.random.percent(50) { reference } else { writer.make(sort) }]
        });
        let sort = self.any_sort();
        self.open_if(joined[0], sort);
        self.offer(joined[0]);
    }

    /// Opens a reference that is of one of two sorts.
    fn open_either(&mut self, reference: Value, [first, second]: [Sort; 2]) {
        if first == second {
            self.open(reference, first)
        } else {
            self.open_if(reference, second)
        }
        if self.random.percent(50) {
            self.offer(reference);
        }
    }

    /// Mostly the same twice.
    fn two_sorts(&mut self) -> [Sort; 2] {
        let first = self.any_sort();
        [first, if self.random.percent(80) { first } else { self.any_sort() }]
    }

    pub(super) fn typed_join(&mut self) {
        let (sorts, condition) = (self.two_sorts(), self.condition());
        if self.random.percent(30) {
            let sorts = [sorts[0], self.any_sort()];
            let [first, second] = sorts.map(|sort| self.make(sort));
            let chosen = self.b.select(condition, first, second);
            return self.open_either(chosen, sorts);
        }
        let joined = self.fork(condition, (&[], &[Type::Traced]), |writer, truth| {
            writer.interlude();
            vec![writer.make(sorts[usize::from(truth)])]
        });
        self.open_either(joined[0], sorts);
    }

    pub(super) fn typed_loop(&mut self) {
        let sorts = self.two_sorts();
        let mut first = self.make(sorts[0]);
        if self.random.percent(40) {
            // Only the first iteration's guard then tells its type.
            let cell = self.any_cell(Type::Traced);
            self.store_at(cell, first);
            self.b.call(self.declared.clobber, &[]);
            first = self.load_from(cell);
        }
        let last = self.carry(first, None, |writer, reference| {
            writer.open_either(reference, sorts);
            writer.interlude();
            let condition = writer.condition();
            match writer.random.percent(30) {
                true => writer.fork(condition, (&[], &[Type::Traced]), |writer, truth| {
                    vec![if truth { reference } else { writer.make(sorts[1]) }]
                })[0],
                false => writer.make(sorts[1]),
            }
        });
        self.open_either(last, sorts);
    }
}
