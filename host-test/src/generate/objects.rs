//! Statements that tempt escape analysis. Most objects are kept from other statements, so that only
//! states and these statements see them, and they escape never, late or on some paths.

use ripcord_core::ir::{Condition, Field, Opcode, Point, Reason, Site, Slot, Type, Value};

use super::declarations::CHECKSUM;
use super::speculation::Freshness;
use super::traffic::Place;
use super::writer::{Known, Writer};

/// The kinds of object, in the order of their declaration.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// A word, and two references to anything.
    Pair,
    /// Numbers, and one reference, which is always to a pair.
    Holder,
}

pub(super) const KINDS: [Kind; 2] = [Kind::Pair, Kind::Holder];

impl<'a> Writer<'a> {
    pub(super) fn fields(&self, kind: Kind) -> &'a [Field] {
        &self.b.schema()[self.declared.kinds[kind as usize]].fields
    }

    fn content(&mut self, kind: Kind, ty: Type) -> Value {
        match (kind, ty) {
            (Kind::Holder, Type::Traced) => self.object_of(Kind::Pair),
            (Kind::Pair, Type::Traced) if self.random.percent(50) => {
                self.recent_object().map_or_else(|| self.operand(ty), |object| object.0)
            }
            _ => self.operand(ty),
        }
    }

    pub(super) fn new_object(&mut self, kind: Kind) -> Value {
        let values: Vec<_> =
            self.fields(kind).iter().map(|field| self.content(kind, field.ty)).collect();
        let object = self.b.allocate(self.declared.kinds[kind as usize], &values);
        self.objects.push((object, kind));
        object
    }

    pub(super) fn recent_object(&mut self) -> Option<(Value, Kind)> {
        let back = self.random.pick(&[0, 0, 1, 1, 2, 3, 6]);
        self.objects.iter().rev().cycle().nth(back).copied()
    }

    pub(super) fn object_of(&mut self, kind: Kind) -> Value {
        let found = [(); 2]
            .map(|()| self.recent_object())
            .into_iter()
            .flatten()
            .find(|object| object.1 == kind);
        self.aside(|writer| found.map_or_else(|| writer.new_object(kind), |object| object.0))
    }

    fn any_object(&mut self) -> (Value, Kind) {
        let kind = self.random.pick(&KINDS);
        (self.object_of(kind), kind)
    }

    /// A field of a pair, which is sometimes reached by another name.
    pub(super) fn place_in_object(&mut self) -> Place {
        let Field { class, offset, ty } = self.random.pick(self.fields(Kind::Pair));
        let mut base = self.object_of(Kind::Pair);
        if self.random.percent(40) {
            let (condition, other) = (self.operand(Type::Bool), self.object_of(Kind::Pair));
            let other = if other == base { self.new_object(Kind::Pair) } else { other };
            base = self.b.select(condition, base, other);
        }
        Place { class, base, offset, ty }
    }

    pub(super) fn allocation(&mut self) {
        let kind = self.random.pick(&KINDS);
        let object = self.new_object(kind);
        if self.random.percent(15) {
            self.offer_knowing(object, Known::Identity);
        }
    }

    pub(super) fn object_field(&mut self) {
        let (base, kind) = self.any_object();
        let Field { class, offset, ty } = self.random.pick(self.fields(kind));
        if class != self.declared.identity && self.random.percent(55) {
            let value = self.content(kind, ty);
            self.store_at(Place { class, base, offset, ty }, value);
        } else if (kind, ty) == (Kind::Holder, Type::Traced) {
            let pair = self.b.load(ty, class, base, offset);
            self.objects.push((pair, Kind::Pair));
        } else {
            // A part of a field is no field, and needs the object to exist.
            let ty = if ty.is_integer() && self.random.percent(5) { Type::I8 } else { ty };
            self.load_from(Place { class, base, offset, ty });
        }
    }

    pub(super) fn object_cycle(&mut self) {
        let (pair, other) = (self.object_of(Kind::Pair), self.any_object());
        for ((base, kind), target) in [((pair, Kind::Pair), other.0), (other, pair)] {
            let link = self.fields(kind).iter().rfind(|field| field.ty == Type::Traced);
            let &Field { class, offset, ty } = link.expect("each kind has one");
            self.store_at(Place { class, base, offset, ty }, target);
        }
        self.nested(0, Self::object_exit);
    }

    pub(super) fn object_use(&mut self) {
        let (object, _) = self.any_object();
        match self.random.below(6) {
            0 => self.observe(object),
            1 => self.b.keep_alive(object),
            2 | 3 => {
                let other = if self.random.percent(70) {
                    self.any_object().0
                } else {
                    self.operand(Type::Traced)
                };
                let same = self.compare_any(object, other);
                self.offer(same);
            }
            _ => {
                let condition = self.condition();
                self.either(condition, |writer, truth| {
                    if truth {
                        writer.observe(object);
                    }
                });
            }
        }
    }

    /// A guard whose state has the latest objects, and which later calls often fail.
    fn object_exit(&mut self) {
        let (context, bits) = (self.b.context(), self.random.word() & 3);
        let checksum = self.b.load(Type::I8, self.declared.cells, context, CHECKSUM);
        let low = self.b.binary_immediate(Opcode::And, checksum, 3);
        let differs = self.b.compare_immediate(Condition::NotEqual, low, bits);
        let passes = self.likely(differs);
        let objects =
            [(); 3].map(|()| self.recent_object().map_or(Slot::Dead, |object| object.0.into()));
        let parent = self.random.percent(30).then(|| self.any_state(Freshness::Any));
        let state = self.b.state(Point { parent, ..Point::new(self.number as u32, 0) }, &objects);
        if self.random.percent(70) {
            self.b.guard(passes, state);
            return;
        }
        // An exit that repeats nothing can share its site across a store.
        let (site, truth) =
            (self.b.site(Site::at(state).because(Reason::Raise)), self.hidden_truth());
        self.b.guard(truth, site);
        (0..3).for_each(|_| self.nested(0, Self::object_field));
        self.b.guard(passes, site);
    }

    /// Objects that are made, changed, linked and shown among checks, branches and loops.
    pub(super) fn object_life(&mut self) {
        for _ in 0..self.random.between(2, 6) {
            let budget = self.budget / 2;
            self.budget -= budget;
            self.nested(budget, |writer| match writer.random.below(14) {
                0 | 1 => writer.allocation(),
                2..5 => writer.object_field(),
                5 => writer.object_cycle(),
                6 => writer.object_use(),
                7 => writer.guard(),
                8 | 12 => writer.object_exit(),
                9 => writer.helper_call(),
                10 if budget > 0 => writer.repeat(Self::object_life),
                11 if budget > 0 => {
                    let condition = writer.condition();
                    writer.either(condition, |writer, _| writer.object_life());
                }
                _ => writer.interlude(),
            });
        }
    }
}
