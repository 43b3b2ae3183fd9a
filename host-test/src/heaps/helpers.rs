//! What a program can ask of its heap, whether it is interpreted or runs natively.

use ripcord_core::ir::{BoxRule, Declaration, Effects, ObjectKind, Type, TypeSet};

use super::Collector;
use super::count::Release;
use super::heap::{Content, Heap};
use super::layout::{self, Role, WORD_BYTES};
use super::show::{Frame, Shown};
use crate::world::Roots;

/// The frames of the code that has called a helper.
pub(super) trait Stack: Roots {
    /// Outermost first.
    fn frames(&self) -> Vec<Frame>;
}

/// References that the harness holds.
impl Roots for Vec<u64> {
    fn update_roots(&mut self, update: &mut dyn FnMut(u64) -> u64) {
        self.iter_mut().for_each(|reference| *reference = update(*reference));
    }
}

impl Heap<'_> {
    pub(super) fn collect(&mut self, roots: &mut dyn Roots, is_full: bool) {
        match self.collector {
            Collector::Copying => self.copy(roots, true),
            Collector::Generational => self.copy(roots, is_full),
            Collector::Insertion | Collector::Deletion | Collector::Hybrid => {
                self.mark(roots, is_full)
            }
            Collector::Counting => {}
        }
    }

    fn make_room(&mut self, roots: &mut dyn Roots) {
        if self.random.percent(self.eagerness) {
            let is_full = self.random.percent(10);
            self.collect(roots, is_full);
        }
    }

    pub(super) fn allocate(&mut self, roots: &mut dyn Roots, content: Content) -> u64 {
        self.make_room(roots);
        self.tally.allocations += 1;
        let cell = self.new_object(content);
        self.reference(cell)
    }

    pub(super) fn untagged(&self, reference: u64) -> u64 {
        reference & !self.schema.heap().tag_bits
    }

    pub(super) fn box_value(&mut self, roots: &mut dyn Roots, rule: BoxRule, raw: u64) -> u64 {
        match &self.schema[rule] {
            boxing if boxing.raw != Type::F64 => layout::small(raw),
            boxing if boxing.effects == Effects::PURE => raw.wrapping_add(layout::FLOAT_BIAS),
            _ => {
                let number = self.allocate(roots, Content::Number);
                self.write(self.untagged(number) + layout::PAYLOAD, WORD_BYTES as u32, raw);
                number
            }
        }
    }

    /// The object has been given the reference.
    pub(super) fn insertion_barrier(&mut self, object: u64, value: u64) {
        let Some((holder, target)) = self.follow(object).zip(self.follow(value)) else { return };
        if self.headers[holder].is_marked && !self.headers[target].is_marked {
            match self.collector {
                Collector::Generational => self.remember(object),
                _ => self.shade(value),
            }
        }
    }

    /// An exit has stored all the object's fields.
    pub(super) fn filled(&mut self, object: u64) {
        let Some(cell) = self.follow(object).filter(|_| self.collector.needs_insertion_barrier())
        else {
            return;
        };
        for (slot, encoding) in self.slots(cell) {
            self.insertion_barrier(object, self.read_reference(slot, encoding));
        }
    }

    /// A record that holds, as bits, the only reference to another.
    pub(super) fn new_record(&mut self) -> u64 {
        let record = self.new_leaf();
        self.replace_bits(record);
        record
    }

    fn replace_bits(&mut self, object: u64) {
        for place in self.follow(object).map_or(&[][..], |cell| self.places(cell)) {
            if let Role::Bits(encoding) = place.role {
                let slot = self.untagged(object) + place.offset;
                let (old, new) = (self.read_reference(slot, encoding), self.new_leaf());
                self.write_reference(slot, encoding, new);
                self.shade(old);
                self.insertion_barrier(object, new);
                self.release(old, Release::Helper);
            }
        }
    }

    /// A type `0x8` becomes `0x10` and the reverse, and so do `0x100` and `0x200`.
    fn mutate(&mut self, object: u64) {
        let ty = self.type_of(object).0;
        let pair = [0x18, 0x300].into_iter().find(|pair| pair & ty != 0).unwrap_or(0);
        self.follow(object).into_iter().for_each(|cell| self.set_type(cell, TypeSet(ty ^ pair)));
    }

    pub(super) fn check_type(&mut self, reference: u64, types: TypeSet) {
        let ty = self.type_of(reference);
        if !types.contains(ty) {
            self.fail(format!("a value of type {:#x} is taken for one of {:#x}", ty.0, types.0));
        }
    }

    fn note_barrier(&mut self, object: u64, slot: u64) {
        self.tally.barriers += 1;
        if self.follow(object) != self.cell_at(slot) {
            self.fail("a barrier's slot is not in its object");
        }
    }

    /// Runs a helper of `prelude.rir`, or `unlink`, which a program declares with the classes that it has.
    pub(super) fn call(
        &mut self,
        stack: &mut dyn Stack,
        helper: &Declaration,
        arguments: &[u64],
    ) -> u64 {
        let [first, second, third] =
            std::array::from_fn(|at| arguments.get(at).copied().unwrap_or(0));
        match &*helper.name {
            "log" | "show" => {
                self.show(&helper.name, &[Shown::Value(helper.signature.parameters[0], first)])
            }
            "walk" => self.show_frames("walk", &stack.frames()),
            "tick" => {
                self.increment(layout::TICKS);
                let port = self.read(self.base() + layout::PORT, WORD_BYTES as u32);
                self.show("port", &[Shown::Value(Type::I64, port)]);
            }
            "throw" if first.is_multiple_of(4) => {
                self.show("jump", &[]);
                self.is_jumping = true;
            }
            "throw" => {}
            "collect" => self.collect(stack, true),
            "make" | "new_raw" => {
                self.make_room(stack);
                return if helper.name == "make" { self.new_record() } else { self.new_raw() };
            }
            "echo" => {
                self.retain(first);
                return first;
            }
            "mutate" => self.mutate(first),
            "unlink" => self.replace_bits(first),
            "same" => return first,
            "address_of" => return self.untagged(first),
            "remember" => self.remember(first),
            "barrier" => self.insertion_barrier(first, second),
            "shade" => self.shade(first),
            "type_of" => return self.type_of(first).0.into(),
            "new_object" => {
                let kind: ObjectKind = self.layouts.kinds[first as usize].0;
                return self.allocate(stack, Content::Object(kind));
            }
            "new_number" => return self.allocate(stack, Content::Number),
            "slot_gains" => {
                self.note_barrier(first, third);
                self.insertion_barrier(first, second);
            }
            "slot_loses" => {
                self.note_barrier(first, third);
                self.shade(second);
            }
            name => return self.change_count(stack, name, first, TypeSet(second as u32)),
        }
        0
    }

    fn change_count(
        &mut self,
        stack: &dyn Stack,
        helper: &str,
        reference: u64,
        types: TypeSet,
    ) -> u64 {
        self.check_type(reference, types);
        match helper {
            "add_reference" => self.retain(reference),
            "remove_reference" => self.release(reference, Release::Implicit),
            "try_finalize" if self.would_finalize(reference) => return false.into(),
            "try_finalize" | "finalize" | "finalize_quietly" => {
                self.release(reference, Release::Drop(stack))
            }
            _ => self.fail(format!("there is no helper {helper:?}")),
        }
        true.into()
    }
}
