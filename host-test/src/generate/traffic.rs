//! Statements that tempt the memory pass: the same few places, which may be one, again and again.

use ripcord_core::ir::{AliasClass, Type, Value};

use super::memory::Access;
use super::writer::Writer;
use crate::world::layout;

/// Writable memory that holds any value of a type.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub(super) class: AliasClass,
    pub(super) base: Value,
    pub(super) offset: i32,
    pub(super) ty: Type,
}

impl Writer<'_> {
    fn place_of_kind(&mut self, kind: usize) -> Place {
        self.aside(|writer| match kind {
            0 => {
                let fields = [
                    (layout::RECORD_WORD, Type::I64),
                    (layout::RECORD_WORD + 4, Type::I32),
                    (layout::RECORD_LINK, Type::Traced),
                ];
                let (offset, ty) = writer.random.pick(&fields);
                Place { class: writer.declared.fields, base: writer.any_record(), offset, ty }
            }
            1 if writer.style.calls => writer.place_in_object(),
            _ => {
                let (ty, pointer) = (writer.integer_type(), writer.any_pointer(Access::Write));
                Place {
                    class: writer.class_of(pointer),
                    base: pointer.base,
                    offset: pointer.offset,
                    ty,
                }
            }
        })
    }

    pub(super) fn any_place(&mut self) -> Place {
        let kind = self.random.below(4);
        self.place_of_kind(kind)
    }

    pub(super) fn load_from(&mut self, place: Place) -> Value {
        let value = self.b.load(place.ty, place.class, place.base, place.offset);
        self.offer(value);
        value
    }

    pub(super) fn store_at(&mut self, place: Place, value: Value) {
        self.b.store(place.class, place.base, place.offset, value);
        self.effects += 1;
    }

    fn visit(&mut self, places: &[Place], levels: usize) {
        let place = self.random.pick(places);
        match self.random.below(16) {
            0..5 => _ = self.load_from(place),
            5..10 => {
                let value = self.operand(place.ty);
                self.store_at(place, value);
            }
            10 => {
                let old = self.load_from(place);
                self.traffic(places, 0);
                self.store_at(place, old);
            }
            11 if levels > 0 => self.repeat(|writer| writer.traffic(places, levels - 1)),
            12 if levels > 0 => {
                let condition = self.condition();
                self.either(condition, |writer, _| writer.traffic(places, levels - 1));
            }
            15 => {
                let other = self.random.pick(places);
                let store = |writer: &mut Self| {
                    let value = writer.operand(other.ty);
                    writer.store_at(other, value);
                };
                self.spoil_in_loop(|writer| _ = writer.load_from(place), store);
            }
            13 if self.style.calls => self.helper_call(),
            14 => self.guard(),
            _ => self.interlude(),
        }
    }

    pub(super) fn traffic(&mut self, places: &[Place], levels: usize) {
        for _ in 0..self.random.between(1, 2 + 2 * levels) {
            let budget = self.budget / 2;
            self.budget -= budget;
            self.nested(budget, |writer| writer.visit(places, levels));
        }
    }

    pub(super) fn memory_traffic(&mut self) {
        let kind = self.random.below(4);
        let places: Vec<_> =
            (0..self.random.between(1, 3)).map(|_| self.place_of_kind(kind)).collect();
        self.traffic(&places, 2);
    }
}
