//! Writes values into events, with all that they lead to and without any address.

use std::fmt::Write;

use ripcord_core::ir::{BoxRule, Type};

use super::heap::{Content, Heap};
use super::layout::{self, Role, WORD_BYTES, types};

#[derive(Clone, Copy)]
pub(super) enum Shown {
    Dead,
    Value(Type, u64),
    /// A raw value that a stack walk finds in place of its box.
    Unboxed(BoxRule, u64),
}

pub(super) struct Frame {
    pub(super) position: u32,
    pub(super) slots: Vec<Shown>,
}

/// An event in the making.
struct Line<'a, 'b> {
    heap: &'a mut Heap<'b>,
    text: String,
    /// The cells whose contents it has already.
    shown: Vec<usize>,
}

impl Line<'_, '_> {
    fn put(&mut self, text: std::fmt::Arguments<'_>) {
        self.text.write_fmt(text).expect("a string takes any text");
    }

    fn value(&mut self, value: Shown) {
        match value {
            Shown::Dead => self.text += " _",
            Shown::Value(ty, bits) if ty.is_reference() => self.reference(bits),
            Shown::Value(Type::F64, bits) => self.put(format_args!(" {:?}", f64::from_bits(bits))),
            Shown::Value(ty, bits) => self.put(format_args!(" {}", bits & ty.mask())),
            Shown::Unboxed(rule, bits) if self.heap.schema[rule].raw == Type::F64 => {
                self.number(bits)
            }
            Shown::Unboxed(_, bits) => self.reference(layout::small(bits)),
        }
    }

    fn number(&mut self, bits: u64) {
        self.put(format_args!(" number({:?})", f64::from_bits(bits)));
    }

    fn name(&mut self, cell: usize) {
        let Heap { headers, names, .. } = self.heap;
        let name = *headers[cell].name.get_or_insert_with(|| {
            *names += 1;
            *names
        });
        self.put(format_args!("#{name}"));
    }

    fn reference(&mut self, reference: u64) {
        let Some(cell) = self.heap.follow(reference) else {
            return match self.heap.immediate_type(reference) {
                Some(types::NULL) => self.text += " null",
                Some(types::NUMBER) => self.number(reference.wrapping_sub(layout::FLOAT_BIAS)),
                _ => self.put(format_args!(" small({})", reference as i64 >> layout::SMALL_SHIFT)),
            };
        };
        let address = self.heap.address(cell);
        if self.heap.headers[cell].content == Content::Number {
            self.number(self.heap.read(address + layout::PAYLOAD, WORD_BYTES as u32));
            if !self.heap.schema.heap().value_types.contains(types::NUMBER) {
                self.name(cell);
            }
            return;
        }
        self.text += " ";
        self.name(cell);
        if !self.shown.contains(&cell) {
            self.shown.push(cell);
            let ty = self.heap.type_of(reference).0;
            self.put(format_args!("({ty:#x}:"));
            self.fields(cell);
            self.text += ")";
        }
    }

    fn fields(&mut self, cell: usize) {
        for place in self.heap.places(cell) {
            let slot = self.heap.address(cell) + place.offset;
            match place.role {
                Role::Number(ty) => self.value(Shown::Value(ty, self.heap.read(slot, place.bytes))),
                Role::Reference(encoding) | Role::Bits(encoding) => {
                    self.reference(self.heap.read_reference(slot, encoding));
                }
                Role::Buffer => {
                    let items = self
                        .heap
                        .buffer(cell, place)
                        .map_or(&[][..], |buffer| self.heap.words_of(buffer));
                    let sum = items.iter().fold(0, |sum: u64, item| sum.wrapping_add(item.get()));
                    self.put(format_args!(" [{sum}]"));
                }
                Role::Mark | Role::Card => {}
            }
        }
    }
}

impl Heap<'_> {
    fn event(&mut self, title: &str, write: impl FnOnce(&mut Line<'_, '_>)) {
        let mut line = Line { heap: self, text: title.into(), shown: Vec::new() };
        write(&mut line);
        let text = line.text;
        self.events.push(text);
    }

    pub(super) fn show(&mut self, title: &str, values: &[Shown]) {
        self.event(title, |line| values.iter().for_each(|&value| line.value(value)));
    }

    pub(super) fn show_frames(&mut self, title: &str, frames: &[Frame]) {
        self.event(title, |line| {
            for frame in frames {
                line.put(format_args!(" @{}", frame.position));
                frame.slots.iter().for_each(|&slot| line.value(slot));
            }
        });
    }
}
