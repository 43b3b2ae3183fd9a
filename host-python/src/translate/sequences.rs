//! Indexing, searching and unpacking lists, tuples, strings and bytes. Other containers are passed on from here.

use ripcord_core::ir::Type::{Counted, I8, I32, I64};
use ripcord_core::ir::{AliasClass, Condition, Opcode, Scale, TypeSet, Value};

use super::operands::{Holder, List as Operands, Operand};
use super::{Translator, address_of, at};
use crate::classes;
use crate::cpython::*;
use crate::feedback::kinds::{
    self, BYTE_ARRAY, BYTES, DICT, FROZEN_SET, INT, LIST, SET, SLICE, STR, TUPLE,
};
use crate::jit::names;
use crate::jit::returns::Sequel;

/// The kinds that have a [length](Translator::length).
pub(super) const SIZED: [TypeSet; 8] = [LIST, TUPLE, STR, DICT, SET, FROZEN_SET, BYTES, BYTE_ARRAY];

impl Translator<'_, '_, '_> {
    pub(super) fn length_field(&self, kind: TypeSet) -> Option<(AliasClass, i32)> {
        let classes = &self.names.classes;
        Some(match kind {
            LIST => (classes.lengths, at!(List, length)),
            BYTE_ARRAY => (classes.lengths, at!(ByteArray, length)),
            TUPLE => (classes.fixed, at!(Tuple, length)),
            BYTES => (classes.fixed, at!(Bytes, length)),
            STR => (classes.fixed, at!(Str, length)),
            DICT => (classes.tables, at!(Dict, length)),
            SET | FROZEN_SET => (classes.tables, at!(Set, length)),
            _ => return None,
        })
    }

    /// Of an object that is known to have the kind.
    pub(super) fn length(&mut self, container: Value, kind: TypeSet) -> Value {
        let (class, offset) = self.length_field(kind).expect("the kind has a length");
        self.b.load(I64, class, container, offset)
    }

    /// Guards the container's kind and the index's range, and gives the index from the start.
    unsafe fn index(&mut self, container: Operand, kind: TypeSet, key: Operand) -> Value {
        self.expect(container, kind);
        let length = self.length(container.value, kind);
        self.index_within(key, length)
    }

    pub(super) unsafe fn index_within(&mut self, key: Operand, length: Value) -> Value {
        let mut index = self.raw_int(key, INT);
        if self.feedback.flags.counts_from_end {
            let sign = self.b.binary_immediate(Opcode::Sar, index, 63);
            let shift = self.b.and(sign, length);
            index = self.b.add(index, shift);
        }
        let is_within = self.b.compare(Condition::Below, index, length);
        self.guard(is_within);
        index
    }

    pub(super) fn list_slot(&mut self, list: Value, index: Value) -> Value {
        let items = self.b.load(I64, self.names.classes.buffers, list, at!(List, items));
        self.b.address(items, index, Scale::Eight, 0)
    }

    fn byte_address(&mut self, array: Value, index: Value) -> Value {
        let bytes = self.b.load(I64, self.names.classes.buffers, array, at!(ByteArray, bytes));
        self.b.add(bytes, index)
    }

    /// The item of a sequence at an index that is within it. A string must be ASCII.
    pub(super) fn item(&mut self, sequence: Value, kind: TypeSet, index: Value) -> Operand {
        let classes = &self.names.classes;
        let (class, place) = match kind {
            LIST => (classes.items, self.list_slot(sequence, index)),
            TUPLE => {
                (classes.fixed, self.b.address(sequence, index, Scale::Eight, at!(Tuple, items)))
            }
            BYTES => {
                (classes.fixed, self.b.address(sequence, index, Scale::One, at!(Bytes, bytes)))
            }
            STR => (
                classes.fixed,
                self.b.address(sequence, index, Scale::One, size_of::<Str>() as i32),
            ),
            _ => (classes.bytes, self.byte_address(sequence, index)),
        };
        if (LIST | TUPLE).contains(kind) {
            let item = self.b.load(Counted, class, place, 0);
            return self.held(item);
        }
        let byte = self.b.load(I8, class, place, 0);
        let code = self.b.zero_extend(I64, byte);
        if kind == STR { self.character(code) } else { self.int(code) }
    }

    pub(super) fn character(&mut self, code: Value) -> Operand {
        let (class, table) =
            (self.names.classes.fixed, address_of(&mut self.b, self.names.characters.as_ptr()));
        let place = self.b.address(table, code, Scale::Eight, 0);
        let address = self.b.load(I64, class, place, 0);
        let character = self.b.borrow(class, address);
        self.typed(character, STR).held_by(Holder::Code)
    }

    pub(super) fn expect_ascii(&mut self, string: Value) {
        let state = self.b.load(I32, self.names.classes.fixed, string, at!(Str, state));
        let bits = self.b.binary_immediate(Opcode::And, state, COMPACT_ASCII.into());
        self.guard_that(Condition::Equal, bits, COMPACT_ASCII.into());
    }

    /// Of a constant index, which is what lets a tuple that was never made give its items.
    pub(super) fn tuple_item(&mut self, tuple: Value, index: usize) -> Operand {
        let item = self.b.load(
            Counted,
            self.names.classes.fixed,
            tuple,
            at!(Tuple, items) + (index * size_of::<Object>()) as i32,
        );
        self.held(item)
    }

    pub(super) unsafe fn subscript(&mut self) -> Option<()> {
        let [container, key] = self.top();
        let key_kind = self.kinds(key, 1);
        if key_kind == SLICE && self.slice_by_object(container, key).is_some() {
            return Some(());
        }
        match (self.container(container, 0, names().get_item), key_kind) {
            ((_, kinds::OTHER), _) => self.array_item().or_else(|| {
                self.call_special(names().get_item, &[container, key], Sequel::Inlined)
            }),
            ((dict, DICT), _) => self.dict_item(dict, key),
            ((_, STR), INT) if self.feedback.flags.is_unusual => self.on_leaves(&[STR, INT], STR),
            ((container, kinds), INT) if !self.feedback.flags.is_unusual => {
                let allowed = [LIST, TUPLE, STR, BYTES, BYTE_ARRAY];
                self.for_each_kind(container, (kinds, &allowed), |this, sequence, kind| {
                    let item = this.sequence_item(sequence, kind, key);
                    this.finish(&[item]);
                })
            }
            _ => None,
        }
    }

    unsafe fn sequence_item(&mut self, sequence: Operand, kind: TypeSet, key: Operand) -> Operand {
        let index = self.index(sequence, kind, key);
        if kind == STR {
            self.expect_ascii(sequence.value);
        }
        match key.object().map(|constant| ffi::PyLong_AsLong(constant)) {
            Some(constant @ 0..1024) if kind == TUPLE => {
                self.tuple_item(sequence.value, constant as usize)
            }
            _ => self.item(sequence.value, kind, index),
        }
    }

    pub(super) unsafe fn store_item(&mut self) -> Option<()> {
        let [new, container, key] = self.top();
        let old = match (self.container(container, 1, names().set_item), self.kinds(key, 2)) {
            ((_, kinds::OTHER), _) => {
                return self.store_array_item().or_else(|| {
                    self.call_special(names().set_item, &[container, key, new], Sequel::Unwanted)
                });
            }
            ((list, LIST), INT) => {
                let index = self.index(list, LIST, key);
                let place = self.list_slot(list.value, index);
                let old = self.exchange(self.names.classes.items, place, 0, new.value);
                self.typed(old.value, old.facts.types & kinds::OBJECT)
            }
            ((_, BYTE_ARRAY), INT) if self.kinds(new, 0) == INT => {
                let (index, number) =
                    (self.index(container, BYTE_ARRAY, key), self.raw_int(new, INT));
                self.guard_that(Condition::Below, number, 256);
                let (place, byte) =
                    (self.byte_address(container.value, index), self.b.truncate(I8, number));
                self.b.store(self.names.classes.bytes, place, 0, byte);
                self.null()
            }
            ((dict, DICT), _) => self.store_in_dict(dict, key, new)?,
            _ => return None,
        };
        // The order shows only if the container dies here, or a finalizer takes the new item out again.
        let is_given = !self.feedback.flags.counts_from_end
            && self
                .feedback
                .classes
                .list()
                .iter()
                .filter_map(|class| class.get())
                .all(|class| classes::is_given_items(class));
        let is_quiet = container.facts.holder != Holder::Unknown
            && self.needs_no_drop(old)
            && self.needs_no_drop(key);
        let count = if is_given || is_quiet { 3 } else { 4 };
        self.finish_dropping(&[], &[old, key, container, new][..count])
    }

    pub(super) unsafe fn delete_item(&mut self) -> Option<()> {
        let operands: [_; 2] = self.top();
        self.call_special(names().delete_item, &operands, Sequel::Unwanted)
    }

    pub(super) unsafe fn contains(&mut self) -> Option<()> {
        let ([item, container], is_inverted) = (self.top(), self.instruction.argument != 0);
        let (container, kinds) = self.container(container, 1, names().contains);
        if kinds == kinds::OTHER {
            return self.call_special(names().contains, &[container, item], Sequel::Containment);
        } else if kinds == STR {
            self.pin_all(&[STR; 2])?;
            return self.ask(
                self.names.helpers.has_substring,
                &[container.value, item.value],
                is_inverted,
            );
        } else if self.feedback.flags.is_unusual {
            return None;
        }
        self.for_each_kind(
            container,
            (kinds, &[DICT, SET, FROZEN_SET, TUPLE, LIST]),
            |this, container, kind| {
                let helpers = &this.names.helpers;
                let (helper, key) = this.by_key(
                    item,
                    0,
                    match kind {
                        DICT => [helpers.has_key, helpers.has_int_key],
                        LIST | TUPLE => [helpers.has_item, helpers.has_int_item],
                        _ => [helpers.has_member, helpers.has_int_member],
                    },
                );
                this.ask(helper, &[container.value, key], is_inverted);
            },
        )
    }

    pub(super) fn append_to_display(&mut self) -> Option<()> {
        let (list, item) = (self.peek(self.instruction.argument as usize), self.peek(0));
        self.append(list.value, item.value);
        self.finish_dropping(&[], &[])
    }

    pub(super) fn append(&mut self, list: Value, item: Value) {
        let (class, done, full) = (self.names.classes.lengths, self.b.block(), self.b.cold_block());
        let [length, capacity] = [at!(List, length), at!(List, capacity)]
            .map(|offset| self.b.load(I64, class, list, offset));
        let has_room = self.b.compare(Condition::Less, length, capacity);
        self.b.branch(has_room, done, full);
        self.b.switch_to(full);
        let site = self.retry_site();
        let has_grown = self.b.call(self.names.helpers.grow, &[list]);
        self.b.guard(has_grown, site);
        self.b.continue_in(done);
        let (place, longer) =
            (self.list_slot(list, length), self.b.binary_immediate(Opcode::Add, length, 1));
        self.b.store(self.names.classes.items, place, 0, item);
        self.b.store(class, list, at!(List, length), longer);
    }

    pub(super) fn pop_from(&mut self, list: Operand) -> Operand {
        self.expect(list, LIST);
        let (classes, length, done) =
            (&self.names.classes, self.length(list.value, LIST), self.b.block_with(&[Counted]));
        self.guard_that(Condition::NotEqual, length, 0);
        let (last, capacity) = (
            self.b.binary_immediate(Opcode::Sub, length, 1),
            self.b.load(I64, classes.lengths, list.value, at!(List, capacity)),
        );
        let (half, shrinking) =
            (self.b.binary_immediate(Opcode::Shr, capacity, 1), self.b.cold_block());
        // An empty list keeps no buffer, however small.
        let least = self.b.binary_immediate(Opcode::UnsignedMax, half, 1);
        let shrinks = self.b.compare(Condition::Less, last, least);
        self.b.jump_if(shrinks, shrinking, &[]);
        let place = self.list_slot(list.value, last);
        let item = self.b.take(classes.items, place, 0);
        self.b.store(classes.lengths, list.value, at!(List, length), last);
        self.b.jump(done, &[item]);
        self.b.switch_to(shrinking);
        let item = self.b.call(self.names.helpers.pop_and_shrink, &[list.value]);
        self.b.jump(done, &[item]);
        self.b.switch_to(done);
        self.epoch += 1;
        let item = self.b.parameters(done)[0];
        self.typed(item, kinds::OBJECT)
    }

    /// The stack holds the items from then on, so the end of a list or a tuple runs no code. That of a subclass's may.
    pub(super) unsafe fn unpack(&mut self) -> Option<()> {
        let (original, count) = (self.peek(0), self.instruction.argument as usize);
        (!self.feedback.flags.is_unusual).then_some(())?;
        let is_derived = self.kinds(original, 0).intersects(kinds::OTHER);
        let (sequence, kinds) = self.container(original, 0, names().iterate);
        self.for_each_kind(sequence, (kinds, &[TUPLE, LIST]), |this, sequence, kind| {
            let length = this.length(sequence.value, kind);
            this.guard_that(Condition::Equal, length, count as u64);
            let item = |index| {
                let position = this.b.i64(index as i64);
                let item = if kind == TUPLE {
                    this.tuple_item(sequence.value, index)
                } else {
                    this.item(sequence.value, kind, position)
                };
                item.held_by(Holder::Unknown)
            };
            let items: Operands = (0..count).rev().map(item).collect();
            this.finish_dropping(&items, &[original][..is_derived.into()]);
        })
    }
}
