//! A copying collector that moves every object each time, and poisons where it was.
//!
//! The records are always alive, and lead each space in order. Only numbers, which hold no
//! references, are allocated, so a collection needs no queue.

use std::ops::Range;

use ripcord_core::ir::Type;

use super::layout::{self, NUMBER_BYTES, RECORD_BYTES, RECORDS};
use super::{Machine, World, types};
use crate::trace::{Datum, Event};

/// How far allocation gets between collections: so little that slow paths run often.
const NURSERY_BYTES: u64 = 3 * NUMBER_BYTES;
const POISON: u8 = 0xda;
const ALL_RECORD_BYTES: u64 = RECORDS * RECORD_BYTES;

impl World {
    fn word(&self, object: u64, offset: i32) -> u64 {
        self.memory.get(Type::I64, object + offset as u64)
    }

    fn set_word(&mut self, object: u64, offset: i32, word: u64) {
        self.memory.set(Type::I64, object + offset as u64, word);
    }

    /// The present address of a record, counted from one.
    pub(super) fn record(&self, number: u64) -> u64 {
        self.memory.space().start + (number - 1) * RECORD_BYTES
    }

    /// The reference that bits in a program's text stand for: see [`layout::record`].
    pub(crate) fn resolve(&self, bits: u64) -> u64 {
        let number = (1..=RECORDS).find(|&number| layout::record(number) == bits);
        number.map_or(bits, |number| self.record(number))
    }

    pub(super) fn reset_heap(&mut self) {
        let start = self.memory.space().start;
        self.memory.fill(start..start + ALL_RECORD_BYTES, 0);
        for number in 1..=RECORDS {
            self.set_word(self.record(number), layout::HEADER, types::RECORD.0.into());
            self.set_word(self.record(number), layout::PAYLOAD, number);
        }
        self.open_nursery(start + ALL_RECORD_BYTES);
    }

    fn open_nursery(&mut self, next: u64) {
        let limit = self.memory.space().end.min(next + NURSERY_BYTES);
        self.set_word(self.memory.at(0), layout::HEAP_NEXT, next);
        self.set_word(self.memory.at(0), layout::HEAP_LIMIT, limit);
    }

    /// The addresses of all objects. The program can write the end, so that is not trusted.
    fn used(&self) -> Range<u64> {
        let Range { start, end } = self.memory.space();
        start..self.word(self.memory.at(0), layout::HEAP_NEXT).clamp(start + ALL_RECORD_BYTES, end)
    }

    pub(super) fn describe_reference(&self, bits: u64) -> Datum {
        if bits == 0 {
            return Datum::Null;
        }
        if bits as u32 == layout::SMALL_TAG as u32 {
            return Datum::Small((bits >> layout::SMALL_SHIFT) as i32);
        }
        let used = self.used();
        match bits.wrapping_sub(used.start) {
            offset if offset < ALL_RECORD_BYTES && offset % RECORD_BYTES == 0 => {
                Datum::Record(offset / RECORD_BYTES + 1)
            }
            offset if self.is_number(&used, bits) && offset % NUMBER_BYTES == 0 => {
                self.describe_box(Type::F64, self.word(bits, layout::PAYLOAD))
            }
            _ => Datum::Wild(bits),
        }
    }

    fn is_number(&self, used: &Range<u64>, bits: u64) -> bool {
        (used.start + ALL_RECORD_BYTES..=used.end - NUMBER_BYTES).contains(&bits)
            && self.word(bits, layout::HEADER) == types::NUMBER.0.into()
    }

    /// What a raw value is once it is boxed.
    pub(crate) fn describe_box(&self, raw: Type, bits: u64) -> Datum {
        match self.describe(raw, bits) {
            Datum::F64(bits) => Datum::Number(bits),
            Datum::Signed(number) if raw == Type::I32 => Datum::Small(number as i32),
            _ => Datum::Wild(bits),
        }
    }

    /// Boxes a raw value, by the one rule that the test language has for its type.
    pub(crate) fn box_value(
        &mut self,
        machine: &mut dyn Machine,
        raw: Type,
        bits: u64,
    ) -> Result<u64, String> {
        match raw {
            Type::I32 => Ok(layout::small(bits as i32)),
            Type::F64 => self.allocate(machine, bits),
            _ => Err(format!("the test language cannot box {raw}")),
        }
    }

    /// A new number. This collects first if the nursery is full.
    pub(crate) fn allocate(&mut self, machine: &mut dyn Machine, bits: u64) -> Result<u64, String> {
        let limit = self.word(self.memory.at(0), layout::HEAP_LIMIT);
        if self.used().end + NUMBER_BYTES > limit {
            self.collect(machine);
        }
        let number = self.used().end;
        if number + NUMBER_BYTES > self.memory.space().end {
            return Err("the heap is full".into());
        }
        self.set_word(self.memory.at(0), layout::HEAP_NEXT, number + NUMBER_BYTES);
        self.set_word(number, layout::HEADER, types::NUMBER.0.into());
        self.set_word(number, layout::PAYLOAD, bits);
        Ok(number)
    }

    pub(crate) fn collect(&mut self, machine: &mut dyn Machine) {
        let from = self.used();
        self.memory.advance_space();
        let to = self.memory.space().start;
        for offset in (0..ALL_RECORD_BYTES as i32).step_by(size_of::<u64>()) {
            self.set_word(to, offset, self.word(from.start, offset));
        }
        let mut next = to + ALL_RECORD_BYTES;
        let mut cells = self.memory.slot_roots.clone();
        cells.extend(layout::ROOTS.step_by(size_of::<u64>()).map(|at| self.memory.at(at)));
        cells.extend((1..=RECORDS).map(|number| self.record(number) + layout::RECORD_LINK as u64));
        for cell in cells {
            let reference = self.memory.read(Type::Traced, cell).expect("a root is initialized");
            let moved = self.forward(reference, &from, &mut next);
            self.memory.write(Type::Traced, cell, moved).expect("a root is writable");
        }
        machine.update_roots(&mut |root| self.forward(root, &from, &mut next));
        self.memory.fill(from, POISON);
        self.open_nursery(next);
    }

    /// Where a reference leads after this collection. A moved number's header is its new address.
    fn forward(&mut self, reference: u64, from: &Range<u64>, next: &mut u64) -> u64 {
        let to = self.memory.space();
        let offset = reference.wrapping_sub(from.start);
        if reference == 0 || reference as u32 == layout::SMALL_TAG as u32 {
            return reference;
        }
        if offset < ALL_RECORD_BYTES && offset.is_multiple_of(RECORD_BYTES) {
            return to.start + offset;
        }
        if self.is_number(from, reference) && *next < to.end {
            self.set_word(*next, layout::HEADER, types::NUMBER.0.into());
            self.set_word(*next, layout::PAYLOAD, self.word(reference, layout::PAYLOAD));
            self.set_word(reference, layout::HEADER, *next);
            *next += NUMBER_BYTES;
        }
        let is_object = from.contains(&reference) && offset.is_multiple_of(NUMBER_BYTES);
        let moved = is_object.then(|| self.word(reference, layout::HEADER));
        moved.filter(|moved| to.contains(moved)).unwrap_or_else(|| {
            self.note(Event::Violation(format!("the root {reference:#x} is no object")));
            reference
        })
    }
}
