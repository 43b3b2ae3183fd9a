//! Loops. A sequence is its own iterator, with an index beside it on the stack, and other iterators are advanced in place.
//!
//! The end of such an iterator frees what it holds, so that is left to the operation.

use ripcord_core::ir::Type::{Counted, I8, I32, I64};
use ripcord_core::ir::{Block, Condition, Opcode, TypeSet, Value};

use super::operands::Operand;
use super::{Translator, at};
use crate::classes::Versioned;
use crate::cpython::iterators::{Enumerate, Zip};
use crate::cpython::op::UNPACK_SEQUENCE;
use crate::cpython::*;
use crate::feedback::kinds::{
    self, BYTES, COROUTINE, GENERATOR, INDEX, LIST, RANGE_ITERATOR, STR, TUPLE,
};
use crate::feedback::{Cursor, Source};
use crate::jit::names;
use crate::jit::returns::Sequel;
use crate::quiet::iterators::Start;

const SEQUENCES: [TypeSet; 4] = [LIST, TUPLE, STR, BYTES];

impl Translator<'_, '_, '_> {
    fn index_operand(&mut self, raw: Value) -> Operand {
        Operand::of(self.b.box_value(self.names.rules.index, raw), INDEX)
    }

    pub(super) unsafe fn iterate(&mut self) -> Option<()> {
        let iterable = self.peek(0);
        if self.pin(iterable, 0, RANGE_ITERATOR | GENERATOR).is_some() {
            self.start_loop(iterable, Start::Itself);
            return Some(());
        }
        let Some(cases) = super::resolution::cases(&self.feedback, |class| Start::of(class)) else {
            return self.call_special(names().iterate, &[iterable], Sequel::Iterator);
        };
        let test =
            |this: &mut Self, case: &(_, Vec<Versioned>)| this.has_class(iterable.value, &case.1);
        self.dispatch(&cases, test, |this, &(start, _)| this.start_loop(iterable, start));
        Some(())
    }

    fn start_loop(&mut self, iterable: Operand, start: Start) {
        let (zero, null) = (self.b.i64(0), self.null());
        match start {
            Start::Indexed => {
                let index = self.index_operand(zero);
                self.finish_dropping(&[iterable, index], &[])
            }
            Start::Itself => self.finish_dropping(&[iterable, null], &[]),
            Start::Made => {
                let site = self.retry_site();
                let iterator = self.b.call(self.names.helpers.make_iterator, &[iterable.value]);
                let iterator = self.made(iterator, kinds::OBJECT, site);
                self.finish(&[iterator, null])
            }
        };
    }

    /// A coroutine is its own awaitable, unless another awaits it already.
    pub(super) fn own_awaitable(&mut self) -> Option<()> {
        let coroutine = self.peek(0);
        self.pin(coroutine, 0, COROUTINE)?;
        let state =
            self.b.load(I8, self.names.classes.thread, coroutine.value, at!(Generator, state));
        self.guard_that(Condition::NotEqual, state, DELEGATING as u64);
        self.finish_dropping(&[coroutine], &[])
    }

    pub(super) unsafe fn next_item(&mut self) -> Option<()> {
        let [iterator, index] = self.top();
        if self.feedback.kinds[0] == RANGE_ITERATOR {
            self.expect(iterator, RANGE_ITERATOR);
            let (has_more, left) = self.range_has_more(iterator.value);
            self.b.goto_unless(has_more, self.instruction.target);
            let item = self.next_of_range(iterator.value, left);
            self.push(item);
            return Some(());
        } else if self.feedback.flags.is_unusual {
            return None;
        } else if self.feedback.kinds[1] != INDEX {
            return self.advance(self.feedback.cursor?, iterator.value);
        }
        self.for_each_kind(
            iterator,
            (self.kinds(iterator, 0), &SEQUENCES),
            |this, sequence, kind| {
                if kind == STR {
                    this.expect_ascii(sequence.value);
                }
                this.expect(index, INDEX);
                let (position, length) = (
                    this.b.unbox(this.names.rules.index, index.value),
                    this.length(sequence.value, kind),
                );
                let has_more = this.b.compare(Condition::Below, position, length);
                this.b.goto_unless(has_more, this.instruction.target);
                let (item, next) = (
                    this.item(sequence.value, kind, position),
                    this.b.binary_immediate(Opcode::Add, position, 1),
                );
                let next = this.index_operand(next);
                this.finish_dropping(&[next, item], &[]);
            },
        )
    }

    /// Also gives how many more it has.
    fn range_has_more(&mut self, iterator: Value) -> (Value, Value) {
        let left =
            self.b.load(I64, self.names.classes.iterators, iterator, at!(RangeIterator, left));
        (self.b.compare_immediate(Condition::Greater, left, 0), left)
    }

    fn next_of_range(&mut self, iterator: Value, left: Value) -> Operand {
        let class = self.names.classes.iterators;
        let [number, step] = [at!(RangeIterator, next), at!(RangeIterator, step)]
            .map(|offset| self.b.load(I64, class, iterator, offset));
        let (next, left) =
            (self.b.add(number, step), self.b.binary_immediate(Opcode::Sub, left, 1));
        self.b.store(class, iterator, at!(RangeIterator, next), next);
        self.b.store(class, iterator, at!(RangeIterator, left), left);
        self.int(number)
    }

    /// An iterator that gives pairs reuses its tuple. That cannot be seen if the loop unpacks each at once.
    unsafe fn advance(&mut self, cursor: Cursor, iterator: Value) -> Option<()> {
        let next = &self.profile.bytecode.instructions[self.b.position() + 1];
        (matches!(cursor, Cursor::Single(_))
            || (next.opcode, next.argument) == (UNPACK_SEQUENCE, 2))
            .then_some(())?;
        self.expect_exactly(iterator, cursor.class());
        let (slow, going, facts) = (self.b.block(), self.b.block(), self.facts.clone());
        let item = match cursor {
            Cursor::Single(source) => {
                let position = self.probe(source, iterator, slow);
                self.step(source, iterator, position)
            }
            Cursor::Items => {
                let entry = self.probe(Source::Keys, iterator, slow);
                let pair =
                    [Source::Keys, Source::Values].map(|source| self.step(source, iterator, entry));
                self.make_tuple(&pair, true)
            }
            Cursor::Enumerate(source) => self.next_of_enumerate(source, iterator, slow),
            Cursor::Zip(sources) => self.next_of_zip(sources, iterator, slow),
        };
        self.b.jump(going, &[]);
        self.b.switch_to(slow);
        self.end_loop();
        self.resume_in(going, facts);
        // What the iterator held may be about to go.
        self.push(Operand::of(item.value, item.facts.types));
        Some(())
    }

    /// Goes to `slow` unless there is a next item, and gives its position. Only an iterator of a dict or a set has then moved on.
    unsafe fn probe(&mut self, source: Source, iterator: Value, slow: Block) -> Value {
        let (class, helpers) = (self.names.classes.iterators, &self.names.helpers);
        let (has_more, position) = match source {
            Source::Range => self.range_has_more(iterator),
            Source::Keys | Source::Values | Source::Set => {
                let entry = self.b.call(
                    if source == Source::Set { helpers.next_member } else { helpers.next_entry },
                    &[iterator],
                );
                (self.b.compare_immediate(Condition::NotEqual, entry, 0), entry)
            }
            Source::Sequence(kind) | Source::Reversed(kind) => {
                let sequence = self.sequence_of(iterator);
                let is_there = self.b.type_test(sequence, kinds::OBJECT);
                self.b.jump_unless(is_there, slow, &[]);
                let (index, length) = (
                    self.b.load(I64, class, iterator, at!(SequenceIterator, index)),
                    self.length(sequence, kind),
                );
                (self.b.compare(Condition::Below, index, length), index)
            }
        };
        self.b.jump_unless(has_more, slow, &[]);
        position
    }

    /// Only Python code takes it away.
    fn sequence_of(&mut self, iterator: Value) -> Value {
        self.b.load(
            Counted,
            self.names.classes.definitions,
            iterator,
            at!(SequenceIterator, sequence),
        )
    }

    unsafe fn step(&mut self, source: Source, iterator: Value, position: Value) -> Operand {
        let classes = &self.names.classes;
        match source {
            Source::Range => self.next_of_range(iterator, position),
            Source::Keys | Source::Values | Source::Set => {
                let offset = if source == Source::Values {
                    at!(NamedEntry, value)
                } else {
                    at!(NamedEntry, key)
                };
                let entry = self.b.interior(iterator, position);
                let item = self.b.load(Counted, classes.entries, entry, offset);
                self.held(item)
            }
            Source::Sequence(kind) | Source::Reversed(kind) => {
                let change =
                    if source == Source::Sequence(kind) { Opcode::Add } else { Opcode::Sub };
                let (next, sequence) =
                    (self.b.binary_immediate(change, position, 1), self.sequence_of(iterator));
                self.b.store(classes.iterators, iterator, at!(SequenceIterator, index), next);
                self.item(sequence, kind, position)
            }
        }
    }

    fn part_of(&mut self, object: Value, offset: i32) -> Value {
        let part = self.b.load(Counted, self.names.classes.fixed, object, offset);
        self.held(part).value
    }

    unsafe fn next_of_enumerate(
        &mut self,
        source: Source,
        iterator: Value,
        slow: Block,
    ) -> Operand {
        let (class, inner) =
            (self.names.classes.iterators, self.part_of(iterator, at!(Enumerate, source)));
        self.expect_exactly(inner, source.class());
        let (count, result) = (
            self.b.load(I64, class, iterator, at!(Enumerate, count)),
            self.part_of(iterator, at!(Enumerate, result)),
        );
        self.guard_that(Condition::NotEqual, count, i64::MAX as u64);
        let kept = [false, source.gives_objects()];
        self.check_result(result, kept, slow);
        let position = self.probe(source, inner, slow);
        let (pair, next) = (
            [self.int(count), self.step(source, inner, position)],
            self.b.binary_immediate(Opcode::Add, count, 1),
        );
        self.b.store(class, iterator, at!(Enumerate, count), next);
        self.renew_result(result, kept, pair)
    }

    unsafe fn next_of_zip(
        &mut self,
        sources: [Source; 2],
        iterator: Value,
        slow: Block,
    ) -> Operand {
        let (all, result) =
            (self.part_of(iterator, at!(Zip, sources)), self.part_of(iterator, at!(Zip, result)));
        let width = self.length(all, TUPLE);
        self.guard_that(Condition::Equal, width, 2);
        let inner = [0, 1].map(|index| self.tuple_item(all, index).value);
        (0..2).for_each(|index| self.expect_exactly(inner[index], sources[index].class()));
        let are_two = self.b.compare(Condition::NotEqual, inner[0], inner[1]);
        self.guard(are_two);
        let kept = sources.map(Source::gives_objects);
        self.check_result(result, kept, slow);
        let positions = [0, 1].map(|index| self.probe(sources[index], inner[index], slow));
        let pair = [0, 1].map(|index| self.step(sources[index], inner[index], positions[index]));
        self.renew_result(result, kept, pair)
    }

    /// Goes to `slow` if something else holds an iterator's tuple, or if one of the items that are `kept` in it is about to die.
    fn check_result(&mut self, result: Value, kept: [bool; 2], slow: Block) {
        let classes = &self.names.classes;
        let require = |this: &mut Self, object, condition, count| {
            let found = this.b.load(I32, classes.counts, object, at!(Header, count));
            let holds = this.b.compare(condition, found, count);
            this.b.jump_unless(holds, slow, &[]);
        };
        let (one, mut first) = (self.b.i32(1), None);
        require(self, result, Condition::Equal, one);
        for index in (0..2).filter(|&index| kept[index]) {
            let old = self.b.load(I64, classes.results, result, result_offset(index));
            let references = first.replace(old).map_or(one, |first| {
                let is_same = self.b.compare(Condition::Equal, first, old);
                let more = self.b.zero_extend(I32, is_same);
                self.b.add(one, more)
            });
            require(self, old, Condition::Above, references);
        }
    }

    /// Nothing looks at the iterator's own tuple. It is kept up so that an item lives as long as it does in the interpreter.
    fn renew_result(&mut self, result: Value, kept: [bool; 2], pair: [Operand; 2]) -> Operand {
        let classes = &self.names.classes;
        for index in (0..2).filter(|&index| kept[index]) {
            let old =
                self.b.exchange(classes.results, result, result_offset(index), pair[index].value);
            self.b.has_type(old, kinds::OBJECT);
        }
        if kept.contains(&true) {
            let (done, untracked) = (self.b.block(), self.b.cold_block());
            let link = self.b.load(
                I64,
                classes.iterators,
                result,
                at!(Link, next) - size_of::<Link>() as i32,
            );
            let is_tracked = self.b.compare_immediate(Condition::NotEqual, link, 0);
            self.b.branch(is_tracked, done, untracked);
            self.b.switch_to(untracked);
            self.b.call(self.names.helpers.track_again, &[result]);
            self.b.continue_in(done);
        }
        self.make_tuple(&pair, true)
    }
}

fn result_offset(index: usize) -> i32 {
    at!(Tuple, items) + (index * size_of::<Object>()) as i32
}
