//! Lists, tuples, dicts, strings and bytes.

use ripcord_core::ir::Type::{Counted, I8, I32, I64};
use ripcord_core::ir::{AliasClass, Condition, Opcode, Scale, Site, TypeSet, Value};

use super::operands::{Holder, List as Operands, Operand};
use super::{Translator, address_of, at};
use crate::cpython::op::*;
use crate::cpython::*;
use crate::feedback::kinds::{
    self, BYTE_ARRAY, BYTES, DICT, FLOAT, FROZEN_SET, INT, LIST, NONE, SET, SLICE, STR, TUPLE,
};
use crate::jit::{self, quiet, reasons};
use crate::operations::{self, Operation};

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

    fn own_operation(&self) -> Operation {
        operations::of(self.instruction).expect("it has one")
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
        let (kind, key_kind, is_usual) =
            (self.kinds(container, 0), self.kinds(key, 1), !self.feedback.flags.is_unusual);
        let item = match (kind, key_kind) {
            (kinds::OTHER, _) => {
                return self
                    .array_item()
                    .or_else(|| self.call_special(jit::names().get_item, &[container, key]));
            }
            (DICT, _) if is_usual => {
                let null = self.null();
                self.look_up(container, key, null)
            }
            (STR, INT) if !is_usual => return self.on_leaves(&[STR, INT], STR),
            (LIST | TUPLE | STR | BYTES | BYTE_ARRAY, INT) => {
                let index = self.index(container, kind, key);
                if kind == STR {
                    self.expect_ascii(container.value);
                }
                match key.object().map(|constant| ffi::PyLong_AsLong(constant)) {
                    Some(constant @ 0..1024) if kind == TUPLE => {
                        self.tuple_item(container.value, constant as usize)
                    }
                    _ => self.item(container.value, kind, index),
                }
            }
            (LIST | TUPLE | STR | BYTES, SLICE)
                if key.facts.is_inert
                    || key.object().is_some_and(|slice| jit::freeing::has_plain_bounds(slice)) =>
            {
                self.expect(container, kind);
                self.perform_quietly(self.own_operation(), kind, false);
                return Some(());
            }
            _ => return None,
        };
        self.finish(&[item])
    }

    /// It exits if the key is missing and the default is null.
    pub(super) fn look_up(&mut self, dict: Operand, key: Operand, default: Operand) -> Operand {
        self.expect(dict, DICT);
        let value =
            self.b.call(self.names.helpers.get_item, &[dict.value, key.value, default.value]);
        self.present(value)
    }

    pub(super) unsafe fn store_item(&mut self) -> Option<()> {
        let [new, container, key] = self.top();
        let old = match (self.kinds(container, 1), self.kinds(key, 2)) {
            (kinds::OTHER, _) => {
                return self
                    .store_array_item()
                    .or_else(|| self.call_special(jit::names().set_item, &[container, key, new]));
            }
            (LIST, INT) => {
                let index = self.index(container, LIST, key);
                let place = self.list_slot(container.value, index);
                let old = self.exchange(self.names.classes.items, place, 0, new.value);
                self.typed(old.value, old.facts.types & kinds::OBJECT)
            }
            (BYTE_ARRAY, INT) if self.kinds(new, 0) == INT => {
                let (index, number) =
                    (self.index(container, BYTE_ARRAY, key), self.raw_int(new, INT));
                self.guard_that(Condition::Below, number, 256);
                let (place, byte) =
                    (self.byte_address(container.value, index), self.b.truncate(I8, number));
                self.b.store(self.names.classes.bytes, place, 0, byte);
                self.null()
            }
            (DICT, _) if !self.feedback.flags.is_unusual => {
                self.expect(container, DICT);
                let site = self.site().because(reasons::RETRY);
                let old = self
                    .b
                    .call(self.names.helpers.set_item, &[container.value, key.value, new.value]);
                self.b.guard_type(old, kinds::OBJECT, site);
                self.epoch += 1;
                Operand::of(old, kinds::OBJECT)
            }
            _ => return None,
        };
        self.finish_dropping(&[], &[old, key, container])
    }

    /// Leaves the instruction to its operation, without frames, if its operands have each had one of these kinds.
    fn on_leaves(&mut self, allowed: &[TypeSet], result: TypeSet) -> Option<()> {
        self.pin_all(allowed)?;
        self.perform_quietly(self.own_operation(), result, false);
        Some(())
    }

    /// Guards the operands' kinds, and notes them.
    fn pin_all(&mut self, allowed: &[TypeSet]) -> Option<()> {
        let operands = self.operands();
        let fits = |(index, &operand)| {
            Some(self.kinds(operand, index))
                .filter(|&kinds| allowed[index].contains(kinds) && Self::is_testable(kinds))
        };
        let kinds: Vec<_> = operands.iter().enumerate().map(fits).collect::<Option<_>>()?;
        let first = self.facts.len() - operands.len();
        for (index, (operand, kinds)) in operands.into_iter().zip(kinds).enumerate() {
            self.expect(operand, kinds);
            self.facts[first + index].types = kinds;
        }
        Some(())
    }

    pub(super) fn slice(&mut self) -> Option<()> {
        let container = self.peek(2);
        self.on_leaves(
            &[LIST | TUPLE | STR | BYTES, INT | NONE, INT | NONE],
            self.kinds(container, 0),
        )
    }

    pub(super) fn format(&mut self) -> Option<()> {
        let operand = self.peek(0);
        if self.kinds(operand, 0) != STR {
            return self.on_leaves(&[INT | FLOAT], STR);
        }
        self.pin_all(&[STR])
    }

    pub(super) fn string_operator(&mut self) -> Option<()> {
        let ([left, _], operator) = (self.top(), self.instruction.argument % NB_INPLACE_ADD);
        if operator == NB_ADD {
            self.pin_all(&[STR; 2])?;
            // `text += more` takes linear time only if the variable lets go of the string first.
            let next = &self.profile.bytecode.instructions[self.b.position() + 1];
            let slot = next.written_locals(self.profile.locals).start;
            if matches!(next.opcode, STORE_FAST | STORE_FAST_LOAD_FAST)
                && left.facts.holder == Holder::Local(slot)
                && !self.resident[slot]
            {
                let null = self.null();
                self.assign(slot, null.value);
                self.facts
                    .iter_mut()
                    .filter(|facts| facts.holder == Holder::Local(slot))
                    .for_each(|facts| facts.holder = Holder::Unknown);
            }
            self.perform_quietly(operations::concatenate, STR, true);
            return Some(());
        }
        let (allowed, result) = match (operator, self.kinds(left, 0)) {
            (NB_MULTIPLY, STR) => ([STR, INT], STR),
            (NB_REMAINDER, STR) => ([STR, STR | INT | FLOAT], STR),
            (NB_REMAINDER | NB_FLOOR_DIVIDE, FLOAT) => ([FLOAT, INT | FLOAT], FLOAT),
            _ => return None,
        };
        self.pin_all(&allowed)?;
        self.perform_quietly(operations::binary_quietly, result, false);
        Some(())
    }

    pub(super) fn contains(&mut self) -> Option<()> {
        let [item, container] = self.top();
        let (kind, helpers) = (self.kinds(container, 1), &self.names.helpers);
        let helper = match kind {
            DICT if !self.feedback.flags.is_unusual => helpers.has_key,
            LIST | TUPLE if !self.feedback.flags.is_unusual => helpers.has_item,
            STR => return self.on_leaves(&[STR; 2], kinds::BOOL),
            SET | FROZEN_SET if !self.feedback.flags.is_unusual => helpers.has_member,
            _ => return None,
        };
        self.expect(container, kind);
        let is_there = self.ask(helper, &[container.value, item.value]);
        self.answer(is_there, self.instruction.argument != 0)
    }

    /// Calls a helper that answers a question, and exits if it is unsure.
    pub(super) fn ask(&mut self, helper: ripcord_core::ir::Callee, arguments: &[Value]) -> Value {
        let answer = self.b.call(helper, arguments);
        self.guard_that(Condition::Below, answer, quiet::UNSURE);
        self.b.compare_immediate(Condition::NotEqual, answer, 0)
    }

    /// CPython's collector does not track such a tuple, and nobody can tell when it ends. So it need not be made.
    pub(super) fn tuple_of_leaves(&mut self) -> Option<()> {
        let count = Some(self.instruction.argument as usize)
            .filter(|count| (1..=self.feedback.kinds.len()).contains(count))?;
        self.pin_all(&[INT | FLOAT | STR; 4][..count])?;
        let (key, layout) = self.names.tuple(count);
        let (kind, length) = (self.b.object_kind(key, layout), self.b.i64(count as i64));
        let fields: Vec<_> =
            [length].into_iter().chain(self.operands().iter().map(|item| item.value)).collect();
        let mut tuple = Operand::of(self.b.allocate(kind, &fields), TUPLE);
        tuple.facts.is_inert = true;
        self.finish_dropping(&[tuple], &[])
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
        let site: Site = self.site().because(reasons::RETRY);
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
        let shrinks = self.b.compare(Condition::Less, last, half);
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

    /// The stack holds the items from then on, so the sequence's own end runs no code.
    pub(super) fn unpack(&mut self) -> Option<()> {
        let (sequence, count) = (self.peek(0), self.instruction.argument as usize);
        let kind = self.pin(
            sequence,
            0,
            if self.feedback.flags.is_unusual { TypeSet::EMPTY } else { LIST | TUPLE },
        )?;
        let length = self.length(sequence.value, kind);
        self.guard_that(Condition::Equal, length, count as u64);
        let item = |index| {
            let position = self.b.i64(index as i64);
            let item = if kind == TUPLE {
                self.tuple_item(sequence.value, index)
            } else {
                self.item(sequence.value, kind, position)
            };
            item.held_by(Holder::Unknown)
        };
        let items: Operands = (0..count).rev().map(item).collect();
        self.finish_dropping(&items, &[])
    }
}
