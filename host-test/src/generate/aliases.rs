//! Statements that rely on one view of a [window](super::windows) and disturb it through another, in the
//! orders in which the memory passes remove a load or a store.
//!
//! All that is loaded goes into a digest, and all that is stored comes from it. So a stale load shows
//! even in the middle of a loop, and a store seldom leaves memory as it was.

use ripcord_core::ir::{Opcode, Type, Value};

use super::traffic::Place;
use super::windows::{View, Window};
use super::writer::Writer;

/// How many branches and loops may lie around a disturbance.
const MOST_LEVELS: usize = 2;

struct Scene {
    window: Window,
    /// The view that is relied on.
    subject: View,
    others: Vec<View>,
    digest: Value,
}

impl Writer<'_> {
    pub(super) fn aliased_accesses(&mut self) {
        let (window, count) = (self.aside(Self::any_window), self.random.between(2, 3));
        let mut others = self.views(&window, count);
        let subject = others.swap_remove(self.random.below(2));
        let mut scene = Scene { window, subject, others, digest: self.operand(Type::I64) };
        // Loops are looked into only in a function that has a state.
        self.nested(0, Self::guard);
        for _ in 0..self.random.between(1, 3) {
            let budget = self.budget / 2;
            self.budget -= budget;
            self.nested(budget, |writer| writer.temptation(&mut scene));
        }
        self.observe(scene.digest);
    }

    fn temptation(&mut self, scene: &mut Scene) {
        let subject = scene.subject;
        match self.random.below(10) {
            0 => {
                self.touch_subject(scene);
                self.disturb(scene, MOST_LEVELS);
            }
            1 | 2 => {
                self.write_view(scene, subject);
                let other = self.random.pick(&scene.others);
                self.read_view(scene, other);
                self.write_view(scene, subject);
            }
            3 => {
                let old = self.read_view(scene, subject);
                self.disturb(scene, MOST_LEVELS);
                let place = self.place_of(subject);
                self.store_at(place, old);
            }
            4..8 => {
                self.touch_subject(scene);
                self.loop_with_digest(scene, |writer, scene| {
                    writer.read_view(scene, subject);
                    writer.disturb(scene, MOST_LEVELS - 1);
                });
            }
            _ => self.loop_with_digest(scene, |writer, scene| {
                writer.read_view(scene, subject);
                writer.write_view(scene, subject);
                writer.disturb(scene, MOST_LEVELS - 1);
            }),
        }
        self.read_view(scene, subject);
    }

    fn touch_subject(&mut self, scene: &mut Scene) {
        match self.random.percent(50) {
            true => _ = self.read_view(scene, scene.subject),
            false => self.write_view(scene, scene.subject),
        }
    }

    /// Does something that may change the subject's bytes, or their address.
    fn disturb(&mut self, scene: &mut Scene, levels: usize) {
        let other = self.random.pick(&scene.others);
        match (self.random.below(16), scene.window.pointer) {
            (0 | 1, _) if levels > 0 => {
                self.loop_with_digest(scene, |writer, scene| writer.disturb(scene, levels - 1));
            }
            (2 | 3, _) if levels > 0 => {
                self.sometimes(scene, |writer, scene| writer.disturb(scene, levels - 1));
            }
            (4, Some(pointer)) if self.style.calls => self.poke(pointer),
            (4 | 5, None) if self.style.calls => _ = self.b.call(self.declared.collect, &[]),
            (6, _) => {
                self.write_view(scene, other);
                self.interlude();
            }
            (7..10, _) if other.ty == Type::I64 => self.exchange_view(scene, other),
            _ => self.write_view(scene, other),
        }
    }

    fn loop_with_digest(&mut self, scene: &mut Scene, body: impl FnOnce(&mut Self, &mut Scene)) {
        self.carry(scene.digest, None, |writer, digest| {
            scene.digest = digest;
            body(writer, scene);
            scene.digest
        });
    }

    /// A branch on a bit of the digest, which goes both ways in most loops.
    fn sometimes(&mut self, scene: &mut Scene, arm: impl Fn(&mut Self, &mut Scene)) {
        let before = scene.digest;
        let bit = self.b.binary_immediate(Opcode::And, before, 1 << self.random.below(64));
        let condition = self.is_not_zero(bit);
        let joined = self.fork(condition, (&[], &[Type::I64]), |writer, truth| {
            scene.digest = before;
            if truth {
                arm(writer, scene);
            }
            vec![scene.digest]
        });
        scene.digest = joined[0];
    }

    fn digest(&mut self, scene: &mut Scene, word: Value) {
        let turned = self.b.binary_immediate(Opcode::Rotl, scene.digest, 7);
        scene.digest = self.b.add(turned, word);
    }

    fn fresh_word(&mut self, scene: &mut Scene) -> Value {
        let noise = self.b.constant(Type::I64, self.random.word());
        self.digest(scene, noise);
        scene.digest
    }

    fn read_view(&mut self, scene: &mut Scene, view: View) -> Value {
        let Place { class, base, offset, ty } = self.place_of(view);
        let value = self.b.load(ty, class, base, offset);
        let word = self.as_word(value);
        self.digest(scene, word);
        value
    }

    fn write_view(&mut self, scene: &mut Scene, view: View) {
        let word = self.fresh_word(scene);
        let value = if view.ty == Type::I64 { word } else { self.b.truncate(view.ty, word) };
        let place = self.place_of(view);
        self.store_at(place, value);
    }

    fn exchange_view(&mut self, scene: &mut Scene, view: View) {
        let word = self.fresh_word(scene);
        let new = self.b.bitcast(Type::Counted, word);
        let Place { class, base, offset, .. } = self.place_of(view);
        let old = self.b.exchange(class, base, offset, new);
        self.effects += 1;
        let word = self.as_word(old);
        self.digest(scene, word);
    }
}
