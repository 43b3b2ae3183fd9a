//! The code for type tests, boxes and reference counts.

use ripcord_core::LanguageOperation;
use ripcord_core::ir::Type::{Counted, F64, I32, I64};
use ripcord_core::ir::{Block, BoxRule, Builder, Condition, Opcode, TypeSet, Value};

use super::{Vocabulary, address_of, at};
use crate::cpython::*;
use crate::feedback::kinds::{self, BIG_INT, FALSE, INDEX, NONE, NULL_KIND, TRUE};
use crate::jit;

/// Without a branch.
pub(super) unsafe fn box_boolean(b: &mut Builder<'_>, truth: Value) -> Value {
    let [yes, no] =
        [true, false].map(|truth| b.constant(Counted, boolean(truth).expose_provenance() as u64));
    b.select(truth, yes, no)
}

unsafe fn is(b: &mut Builder<'_>, condition: Condition, value: Value, object: Object) -> Value {
    b.compare_immediate(condition, value, object.expose_provenance() as u64)
}

fn is_index(b: &mut Builder<'_>, value: Value) -> Value {
    let word = b.bitcast(I64, value);
    let tag = b.binary_immediate(Opcode::And, word, Ref::BORROWED as u64);
    b.compare_immediate(Condition::NotEqual, tag, 0)
}

fn join(b: &mut Builder<'_>, done: Block, last: Value) -> Value {
    b.jump(done, &[last]);
    b.switch_to(done);
    b.parameters(done)[0]
}

impl Vocabulary {
    pub(super) unsafe fn expand(
        &self,
        b: &mut Builder<'_>,
        operation: LanguageOperation,
    ) -> Option<Value> {
        Some(match operation {
            LanguageOperation::TypeTest(value, types) => self.test(b, value, types)?,
            LanguageOperation::Box(raw, rule) => self.make_box(b, raw, rule),
            LanguageOperation::Unbox(boxed, rule) => self.open_box(b, boxed, rule),
            LanguageOperation::Allocate(kind) => self.allocate(b, kind),
            LanguageOperation::Retain(value, types) => self.if_counted(b, value, types, |b| {
                let count = b.load(I32, self.classes.counts, value, at!(Header, count));
                self.change_count(b, value, count, Opcode::Add);
            }),
            LanguageOperation::Release(value, types) if types & kinds::OBJECT == kinds::FLOAT => {
                self.release(b, value, types, |b, word| self.free_float(b, word))
            }
            LanguageOperation::Release(value, types) => {
                self.release(b, value, types, |b, word| _ = b.call(self.helpers.free, &[word]))
            }
            LanguageOperation::Drop(value, types) => {
                self.release(b, value, types, |b, word| _ = b.call(self.helpers.finalize, &[word]))
            }
            LanguageOperation::TryDrop(value, types, site) => {
                self.release(b, value, types, |b, word| {
                    let is_freed = b.call(self.helpers.try_free, &[word]);
                    b.guard(is_freed, site);
                })
            }
            _ => return None,
        })
    }

    /// The translation asks for a class only of an object, for `OBJECT` only of what is no index, and for anything but a big
    /// int only of an int.
    unsafe fn test(&self, b: &mut Builder<'_>, value: Value, types: TypeSet) -> Option<Value> {
        Some(match types {
            NULL_KIND => is(b, Condition::Equal, value, NULL),
            kinds::OBJECT => is(b, Condition::NotEqual, value, NULL),
            NONE => is(b, Condition::Equal, value, ffi::Py_None()),
            TRUE | FALSE => is(b, Condition::Equal, value, boolean(types == TRUE)),
            kinds::NOT_IMPLEMENTED => is(b, Condition::Equal, value, ffi::Py_NotImplemented()),
            INDEX => is_index(b, value),
            _ if types == !BIG_INT => {
                let tag = b.load(I64, self.classes.fixed, value, at!(Int, tag));
                b.compare_immediate(Condition::Below, tag, kinds::WIDE_TAG as u64)
            }
            _ => {
                let (wanted, class) = (
                    kinds::class_with(types)?,
                    b.load(I64, self.classes.fixed, value, at!(Header, class)),
                );
                b.compare_immediate(Condition::Equal, class, wanted.expose_provenance() as u64)
            }
        })
    }

    unsafe fn make_box(&self, b: &mut Builder<'_>, raw: Value, rule: BoxRule) -> Value {
        if rule == self.rules.int {
            return self.box_int(b, raw);
        } else if rule == self.rules.float {
            return self.box_float(b, raw);
        } else if rule == self.rules.boolean {
            return box_boolean(b, raw);
        }
        let shifted = b.binary_immediate(Opcode::Shl, raw, Ref::NUMBER_SHIFT.into());
        let tagged = b.binary_immediate(Opcode::Or, shifted, Ref::NUMBER as u64);
        b.bitcast(Counted, tagged)
    }

    unsafe fn box_int(&self, b: &mut Builder<'_>, raw: Value) -> Value {
        let (done, uncached) = (b.block_with(&[Counted]), b.cold_block());
        let rank = b.binary_immediate(Opcode::Add, raw, NEGATIVE_SMALL_INTS as u64);
        let is_cached = b.compare_immediate(Condition::Below, rank, SMALL_INTS as u64);
        b.jump_unless(is_cached, uncached, &[]);
        let distance = b.binary_immediate(Opcode::Mul, raw, size_of::<Int>() as u64);
        let address =
            b.binary_immediate(Opcode::Add, distance, small_int(0).expose_provenance() as u64);
        let cached = b.bitcast(Counted, address);
        b.jump(done, &[cached]);
        b.switch_to(uncached);
        let made = b.call(self.helpers.make_int, &[raw]);
        join(b, done, made)
    }

    /// A float on CPython's list of free ones has the link in place of its count, and still has its class.
    unsafe fn box_float(&self, b: &mut Builder<'_>, raw: Value) -> Value {
        let (done, empty, class) =
            (b.block_with(&[Counted]), b.cold_block(), self.classes.freelists);
        let list = address_of(b, &raw const (*jit::interpreter()).free_floats);
        let first = b.load(I64, class, list, at!(Freelist, first));
        let is_empty = b.compare_immediate(Condition::Equal, first, 0);
        b.jump_if(is_empty, empty, &[]);
        let (next, length) = (
            b.load(I64, self.classes.counts, first, 0),
            b.load(I64, class, list, at!(Freelist, length)),
        );
        let (one, shorter) = (b.i64(1), b.binary_immediate(Opcode::Sub, length, 1));
        b.store(class, list, at!(Freelist, first), next);
        b.store(class, list, at!(Freelist, length), shorter);
        b.store(self.classes.counts, first, 0, one);
        b.store(self.classes.fixed, first, at!(Float, value), raw);
        let reused = b.bitcast(Counted, first);
        b.jump(done, &[reused]);
        b.switch_to(empty);
        let made = b.call(self.helpers.make_float, &[raw]);
        join(b, done, made)
    }

    unsafe fn free_float(&self, b: &mut Builder<'_>, float: Value) {
        let (done, full, class) = (b.block(), b.cold_block(), self.classes.freelists);
        let list = address_of(b, &raw const (*jit::interpreter()).free_floats);
        let length = b.load(I64, class, list, at!(Freelist, length));
        let has_room = b.compare_immediate(Condition::Below, length, MOST_FREE_FLOATS as u64);
        b.jump_unless(has_room, full, &[]);
        let (next, longer) = (
            b.load(I64, class, list, at!(Freelist, first)),
            b.binary_immediate(Opcode::Add, length, 1),
        );
        b.store(self.classes.counts, float, 0, next);
        b.store(class, list, at!(Freelist, first), float);
        b.store(class, list, at!(Freelist, length), longer);
        b.jump(done, &[]);
        b.switch_to(full);
        b.call(self.helpers.free, &[float]);
        b.continue_in(done);
    }

    unsafe fn open_box(&self, b: &mut Builder<'_>, boxed: Value, rule: BoxRule) -> Value {
        if rule == self.rules.float {
            return b.load(F64, self.classes.fixed, boxed, at!(Float, value));
        } else if rule == self.rules.boolean {
            return is(b, Condition::Equal, boxed, boolean(true));
        } else if rule == self.rules.index {
            let word = b.bitcast(I64, boxed);
            return b.binary_immediate(Opcode::Sar, word, Ref::NUMBER_SHIFT.into());
        }
        let (done, wide, tag) = (
            b.block_with(&[I64]),
            b.cold_block(),
            b.load(I64, self.classes.fixed, boxed, at!(Int, tag)),
        );
        let is_compact = b.compare_immediate(Condition::Below, tag, 2 << LENGTH_SHIFT);
        b.jump_unless(is_compact, wide, &[]);
        // The sign's bits are 0, 1 or 2 for a positive number, zero or a negative one.
        let (digit, one) = (b.load(I32, self.classes.fixed, boxed, at!(Int, digit)), b.i64(1));
        let (magnitude, sign_bits) =
            (b.zero_extend(I64, digit), b.binary_immediate(Opcode::And, tag, SIGN_BITS as u64));
        let sign = b.sub(one, sign_bits);
        let compact = b.mul(magnitude, sign);
        b.jump(done, &[compact]);
        b.switch_to(wide);
        let value = b.call(self.helpers.wide_value, &[boxed]);
        join(b, done, value)
    }

    fn if_counted(
        &self,
        b: &mut Builder<'_>,
        value: Value,
        types: TypeSet,
        work: impl FnOnce(&mut Builder<'_>),
    ) -> Value {
        let done = types.intersects(NULL_KIND | INDEX).then(|| b.block());
        if let Some(done) = done.filter(|_| types.contains(INDEX)) {
            let is_index = is_index(b, value);
            b.jump_if(is_index, done, &[]);
        }
        if let Some(done) = done.filter(|_| types.contains(NULL_KIND)) {
            let is_null = b.compare_immediate(Condition::Equal, value, 0);
            b.jump_if(is_null, done, &[]);
        }
        work(b);
        done.into_iter().for_each(|done| b.continue_in(done));
        value
    }

    /// An immortal object's count is negative, and is stored as it was. A branch would be mispredicted wherever they are mixed with others.
    fn change_count(&self, b: &mut Builder<'_>, value: Value, count: Value, change: Opcode) {
        let inverse = b.not(count);
        let is_mortal = b.binary_immediate(Opcode::Shr, inverse, 31);
        let changed = b.binary(change, count, is_mortal);
        b.store(self.classes.counts, value, at!(Header, count), changed);
    }

    /// `free` gets the address of an object whose count is one.
    fn release(
        &self,
        b: &mut Builder<'_>,
        value: Value,
        types: TypeSet,
        free: impl FnOnce(&mut Builder<'_>, Value),
    ) -> Value {
        self.if_counted(b, value, types, |b| {
            let (done, last, count) = (
                b.block(),
                b.cold_block(),
                b.load(I32, self.classes.counts, value, at!(Header, count)),
            );
            let is_last = b.compare_immediate(Condition::Equal, count, 1);
            b.jump_if(is_last, last, &[]);
            self.change_count(b, value, count, Opcode::Sub);
            b.jump(done, &[]);
            b.switch_to(last);
            let word = b.bitcast(I64, value);
            free(b, word);
            b.continue_in(done);
        })
    }
}
