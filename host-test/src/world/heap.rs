//! A copying collector that moves every object each time, and poisons where it was.
//!
//! The records are always alive, and lead each space in order. Numbers and the objects of the schema's
//! kinds follow them.

use std::collections::BTreeMap;
use std::ops::Range;

use ripcord_core::ir::{ObjectKind, Type, TypeSet};

use super::layout::{self, ALIGNMENT, NUMBER_BYTES, RECORD_BYTES, RECORDS};
use super::{Roots, World, objects, types};
use crate::trace::{Datum, Event};

/// How far allocation gets between collections: so little that slow paths run often.
const NURSERY_BYTES: u64 = 4 * NUMBER_BYTES;
const POISON: u8 = 0xda;
const ALL_RECORD_BYTES: u64 = RECORDS * RECORD_BYTES;
const NUMBER_HEADER: u64 = types::NUMBER.0 as u64;

/// A collection in progress.
struct Evacuation {
    from: Range<u64>,
    next: u64,
    moved: BTreeMap<u64, u64>,
    /// The addresses of the references that are still to be updated.
    cells: Vec<u64>,
}

fn immediate(bits: u64) -> Option<Datum> {
    match bits as u32 as u64 {
        _ if bits == 0 => Some(Datum::Null),
        layout::SMALL_TAG => Some(Datum::Small((bits >> layout::SMALL_SHIFT) as i32)),
        _ => {
            [false, true].into_iter().find(|&truth| layout::truth(truth) == bits).map(Datum::Truth)
        }
    }
}

impl World {
    pub(super) fn word(&self, object: u64, offset: i32) -> u64 {
        self.memory.get(Type::I64, object + offset as u64)
    }

    pub(super) fn set_word(&mut self, object: u64, offset: i32, word: u64) {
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
        let used = self.used();
        let offset = bits.wrapping_sub(used.start);
        immediate(bits).unwrap_or_else(|| match self.header_at(&used, bits) {
            _ if offset < ALL_RECORD_BYTES && offset.is_multiple_of(RECORD_BYTES) => {
                Datum::Record(offset / RECORD_BYTES + 1)
            }
            Some(NUMBER_HEADER) => self.describe_box(Type::F64, self.word(bits, layout::PAYLOAD)),
            Some(_) => Datum::Unnamed(bits),
            None => Datum::Wild(bits),
        })
    }

    /// A reference's type in the test language.
    pub(crate) fn type_of(&self, ty: Type, bits: u64) -> Result<TypeSet, String> {
        match self.describe(ty, bits) {
            Datum::Null => Ok(types::NULL),
            Datum::Small(_) => Ok(types::SMALL),
            Datum::Truth(truth) => Ok(if truth { types::TRUE } else { types::FALSE }),
            Datum::Number(_) | Datum::Record(_) | Datum::Unnamed(_) => {
                Ok(TypeSet(self.word(bits, layout::HEADER) as u32))
            }
            other => Err(format!("{other} has no type in the test language")),
        }
    }

    fn bytes_for(&self, header: u64) -> Option<u64> {
        if header == NUMBER_HEADER {
            Some(NUMBER_BYTES)
        } else {
            self.kind_of(header).map(objects::bytes)
        }
    }

    /// The header of the number or the object at an address, if there is one.
    fn header_at(&self, used: &Range<u64>, address: u64) -> Option<u64> {
        let is_inside = (used.start + ALL_RECORD_BYTES..used.end).contains(&address);
        (is_inside && address.is_multiple_of(ALIGNMENT))
            .then(|| self.word(address, layout::HEADER))
            .filter(|&header| {
                self.bytes_for(header).is_some_and(|bytes| address + bytes <= used.end)
            })
    }

    /// What a raw value is once it is boxed.
    pub(crate) fn describe_box(&self, raw: Type, bits: u64) -> Datum {
        match self.describe(raw, bits) {
            Datum::F64(bits) => Datum::Number(bits),
            Datum::Bool(truth) => Datum::Truth(truth),
            Datum::Signed(number) if raw == Type::I32 => Datum::Small(number as i32),
            _ => Datum::Wild(bits),
        }
    }

    /// Boxes a raw value, by the one rule that the test language has for its type.
    pub(crate) fn box_value(
        &mut self,
        machine: &mut dyn Roots,
        raw: Type,
        bits: u64,
    ) -> Result<u64, String> {
        match raw {
            Type::I32 => Ok(layout::small(bits as i32)),
            Type::Bool => Ok(layout::truth(bits == 1)),
            Type::F64 => {
                let number = self.allocate(machine, NUMBER_HEADER)?;
                self.set_word(number, layout::PAYLOAD, bits);
                Ok(number)
            }
            _ => Err(format!("the test language cannot box {raw}")),
        }
    }

    /// A new object whose fields are zero.
    pub(crate) fn allocate_object(
        &mut self,
        machine: &mut dyn Roots,
        kind: ObjectKind,
    ) -> Result<u64, String> {
        self.allocate(machine, objects::header(kind, &self.kinds[kind.index()]))
    }

    /// What [`layout::HEAP_REQUEST`] asks for.
    pub(super) fn allocate_requested(&mut self, machine: &mut dyn Roots) -> Result<u64, String> {
        let header = self.word(self.memory.at(0), layout::HEAP_REQUEST);
        self.set_word(self.memory.at(0), layout::HEAP_REQUEST, 0);
        self.allocate(machine, if header == 0 { NUMBER_HEADER } else { header })
    }

    /// This collects first if the nursery is full.
    fn allocate(&mut self, machine: &mut dyn Roots, header: u64) -> Result<u64, String> {
        let bytes = self.bytes_for(header).ok_or_else(|| format!("{header:#x} is no header"))?;
        if self.used().end + bytes > self.word(self.memory.at(0), layout::HEAP_LIMIT) {
            self.collect(machine);
        }
        let object = self.used().end;
        if object + bytes > self.memory.space().end {
            return Err("the heap is full".into());
        }
        self.memory.fill(object..object + bytes, 0);
        self.set_word(self.memory.at(0), layout::HEAP_NEXT, object + bytes);
        self.set_word(object, layout::HEADER, header);
        Ok(object)
    }

    fn copy(&mut self, from: u64, to: u64, bytes: u64) {
        for offset in (0..bytes as i32).step_by(size_of::<u64>()) {
            self.set_word(to, offset, self.word(from, offset));
        }
    }

    pub(crate) fn collect(&mut self, machine: &mut dyn Roots) {
        let from = self.used();
        self.memory.advance_space();
        let to = self.memory.space().start;
        self.copy(from.start, to, ALL_RECORD_BYTES);
        let mut cells = self.memory.slot_roots.clone();
        cells.extend(layout::ROOTS.step_by(size_of::<u64>()).map(|at| self.memory.at(at)));
        cells.extend((1..=RECORDS).map(|number| self.record(number) + layout::RECORD_LINK as u64));
        let mut evacuation =
            Evacuation { from, next: to + ALL_RECORD_BYTES, moved: BTreeMap::new(), cells };
        machine.update_roots(&mut |root| self.forward(root, &mut evacuation));
        while let Some(cell) = evacuation.cells.pop() {
            let reference = self.memory.read(Type::Traced, cell).expect("a root is initialized");
            let moved = self.forward(reference, &mut evacuation);
            self.memory.write(Type::Traced, cell, moved).expect("a root is writable");
        }
        self.memory.fill(evacuation.from, POISON);
        self.open_nursery(evacuation.next);
    }

    /// Where a reference leads after this collection.
    fn forward(&mut self, reference: u64, evacuation: &mut Evacuation) -> u64 {
        let (to, offset) = (self.memory.space(), reference.wrapping_sub(evacuation.from.start));
        if immediate(reference).is_some() {
            return reference;
        } else if offset < ALL_RECORD_BYTES && offset.is_multiple_of(RECORD_BYTES) {
            return to.start + offset;
        } else if let Some(&moved) = evacuation.moved.get(&reference) {
            return moved;
        }
        let header = self.header_at(&evacuation.from, reference);
        let bytes = header.and_then(|header| self.bytes_for(header));
        let Some((header, bytes)) =
            header.zip(bytes.filter(|bytes| evacuation.next + bytes <= to.end))
        else {
            self.note(Event::Violation(format!("the root {reference:#x} is no object")));
            return reference;
        };
        let copy = evacuation.next;
        self.copy(reference, copy, bytes);
        let fields = self.kind_of(header).into_iter().flat_map(|layout| &layout.fields);
        evacuation.cells.extend(
            fields.filter(|field| field.ty == Type::Traced).map(|field| copy + field.offset as u64),
        );
        evacuation.moved.insert(reference, copy);
        evacuation.next += bytes;
        copy
    }
}
