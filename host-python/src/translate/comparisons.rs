//! Comparisons, identity and truth.

use ripcord_core::ir::Type::{Bool, I32, I64};
use ripcord_core::ir::{Condition, FloatCondition, Opcode, TypeSet, Value};

use super::numbers::is_number;
use super::operands::Operand;
use super::{Translator, at};
use crate::classes::{self, Versioned};
use crate::cpython::*;
use crate::feedback::kinds::{self, BOOL, FALSE, FLOAT, INT, NONE, STR, TRUE};
use crate::jit::names;
use crate::jit::returns::Sequel;

impl Translator<'_, '_, '_> {
    /// Finishes the instruction with a truth, or with its opposite.
    pub(super) fn answer(&mut self, truth: Value, is_inverted: bool) -> Option<()> {
        let truth = if is_inverted { self.b.not(truth) } else { truth };
        let result = self.boolean(truth);
        self.finish(&[result])
    }

    /// A test of the type leaves an unboxed number unboxed.
    pub(super) fn is_same(&mut self, left: Operand, right: Operand) -> Value {
        let is_singleton = |operand: &Operand| [NONE, TRUE, FALSE].contains(&operand.facts.types);
        match [(left, right), (right, left)].into_iter().find(|(_, known)| is_singleton(known)) {
            Some((other, known)) => self.b.type_test(other.value, known.facts.types),
            None => self.b.compare(Condition::Equal, left.value, right.value),
        }
    }

    pub(super) unsafe fn compare(&mut self) -> Option<()> {
        let ([left, right], comparison) = (self.top(), self.instruction.argument as usize >> 5);
        let method = names().comparisons.get(comparison)?.forward;
        let kinds = [self.kinds(left, 0), self.kinds(right, 1)];
        let is_inverted = comparison as i32 == ffi::Py_NE;
        let is_equality = is_inverted || comparison as i32 == ffi::Py_EQ;
        if kinds.into_iter().all(is_number) {
            return self.compare_numbers(comparison);
        } else if kinds == [STR; 2] && is_equality {
            self.pin_all(&kinds)?;
            let are_equal = self.are_equal_strings(left, right);
            return self.answer(are_equal, is_inverted);
        } else if kinds == [STR; 2] {
            return self.on_leaves(&kinds, BOOL);
        } else if is_equality && let Some(classes) = self.compared_by_identity() {
            [left, right]
                .into_iter()
                .zip(classes)
                .for_each(|(operand, seen)| self.expect_class(operand.value, &seen));
            let is_same = self.is_same(left, right);
            return self.answer(is_same, is_inverted);
        } else if is_equality && !self.feedback.flags.is_unusual {
            return self.ask(self.names.helpers.equals, &[left.value, right.value], is_inverted);
        }
        self.call_binary(method, Sequel::Comparison)
    }

    /// The classes of both operands, if none of them has a comparison of its own.
    unsafe fn compared_by_identity(&self) -> Option<[Vec<Versioned>; 2]> {
        let both = [
            Versioned::all(&self.feedback.classes)?,
            Versioned::all(&self.feedback.other_classes)?,
        ];
        let is_plain = |case: &Versioned| classes::compares_by_identity(case.class);
        (self.feedback.kinds[..2] == [kinds::OTHER; 2] && both.iter().flatten().all(is_plain))
            .then_some(both)
    }

    /// A short constant is compared with one word of the other. That word is there in any string, whose size is rounded up.
    unsafe fn are_equal_strings(&mut self, left: Operand, right: Operand) -> Value {
        let short = |constant: Operand| {
            ascii(constant.object()?).filter(|text| (1..=8).contains(&text.len()))
        };
        let Some((string, text)) = [(left, right), (right, left)]
            .into_iter()
            .find_map(|(one, other)| Some((one.value, short(other)?)))
        else {
            return self.b.call(self.names.helpers.are_equal_strings, &[left.value, right.value]);
        };
        let (class, mut bytes) = (self.names.classes.fixed, [0; 8]);
        bytes[..text.len()].copy_from_slice(text);
        let (length, state) =
            (self.length(string, STR), self.b.load(I32, class, string, at!(Str, state)));
        let (state, word) = (
            self.b.zero_extend(I64, state),
            self.b.load(I64, class, string, size_of::<Str>() as i32),
        );
        let parts = [
            (length, u64::MAX, text.len() as u64),
            (state, COMPACT_ASCII.into(), COMPACT_ASCII.into()),
            (word, u64::MAX >> (64 - 8 * text.len()), u64::from_le_bytes(bytes)),
        ];
        let [first, second, third] = parts.map(|(found, mask, wanted)| {
            let bits = self.b.binary_immediate(Opcode::And, found, mask);
            self.b.binary_immediate(Opcode::Xor, bits, wanted)
        });
        let difference = self.b.or(first, second);
        let difference = self.b.or(difference, third);
        self.b.compare_immediate(Condition::Equal, difference, 0)
    }

    pub(super) unsafe fn truth_of_operand(&mut self) -> Option<()> {
        let operand = self.peek(0);
        self.truth_by_kind(operand)
            .or_else(|| self.call_special(names().boolean, &[operand], Sequel::Boolean))
            .or_else(|| self.truth_by_length(operand))
            .or_else(|| {
                (!self.feedback.flags.is_unusual)
                    .then(|| self.ask(self.names.helpers.truth, &[operand.value], false))?
            })
    }

    unsafe fn truth_by_length(&mut self, operand: Operand) -> Option<()> {
        let lacks_own = |case: &Versioned| _PyType_Lookup(case.class, names().boolean).is_null();
        Versioned::all(&self.feedback.classes)?.iter().all(lacks_own).then_some(())?;
        match self.container(operand, 0, names().length) {
            (container, kind @ (kinds::LIST | kinds::TUPLE | kinds::DICT)) => {
                let truth = self.truth(container, kind);
                self.answer(truth, false)
            }
            _ => self.call_special(names().length, &[operand], Sequel::Length),
        }
    }

    /// For one kind, or for classes that are always true, and perhaps `None` beside.
    unsafe fn truth_by_kind(&mut self, operand: Operand) -> Option<()> {
        let seen = self.kinds(operand, 0);
        let kinds = if seen == NONE { seen } else { seen & !NONE };
        let mut classes = Versioned::all(&self.feedback.classes).unwrap_or_default();
        classes.retain(|case| kinds::of_class(case.class) != NONE);
        let is_always_true =
            !classes.is_empty() && classes.iter().all(|case| classes::is_always_true(case.class));
        if !is_always_true
            && ![BOOL, INT, FLOAT, NONE].contains(&kinds)
            && self.length_field(kinds).is_none()
        {
            return None;
        }
        let done = (seen != kinds).then(|| self.b.block_with(&[Bool]));
        if let Some(done) = done {
            let (is_none, no) = (self.b.type_test(operand.value, NONE), self.b.bool(false));
            self.b.jump_if(is_none, done, &[no]);
        }
        let mut truth = if is_always_true {
            self.expect_class(operand.value, &classes);
            self.b.bool(true)
        } else {
            self.truth(operand, kinds)
        };
        if let Some(done) = done {
            self.b.jump(done, &[truth]);
            self.b.switch_to(done);
            truth = self.b.parameters(done)[0];
        }
        self.answer(truth, false)
    }

    unsafe fn truth(&mut self, operand: Operand, kinds: TypeSet) -> Value {
        self.expect(operand, kinds);
        let number = match kinds {
            NONE => return self.b.bool(false),
            BOOL => return self.b.type_test(operand.value, TRUE),
            FLOAT => {
                let (raw, zero) = (self.raw_float(operand, FLOAT, false), self.b.f64(0.0));
                return self.b.float_compare(FloatCondition::NotEqual, raw, zero);
            }
            INT => self.raw_int(operand, INT),
            _ => self.length(operand.value, kinds),
        };
        self.b.compare_immediate(Condition::NotEqual, number, 0)
    }
}
