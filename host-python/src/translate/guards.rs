//! Guards on kinds and classes, and the numbers in boxes.

use ripcord_core::ir::Type::{Counted, F64, I32, I64};
use ripcord_core::ir::{AliasClass, Condition, Opcode, TypeSet, Value};

use super::operands::Operand;
use super::{Translator, at};
use crate::cpython::*;
use crate::feedback::kinds::{self, ANY_INT, BIG_INT, BOOL, FLOAT, INT};
use crate::feedback::{Cases, WeakClass};

/// An int of at most this magnitude is exact as a float.
const EXACT_IN_FLOAT: u64 = 1 << 53;

/// A class as it is now. CPython gives it another version whenever it or a base changes, and never the same one twice.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Versioned {
    pub(super) class: Class,
    pub(super) version: u32,
}

impl Versioned {
    pub(super) unsafe fn of(class: Class) -> Option<Self> {
        (PyUnstable_Type_AssignVersionTag(class) != 0)
            .then(|| Self { class, version: (*class).tp_version_tag })
    }

    /// Those that are still alive, if there are any and all have versions.
    pub(super) unsafe fn all(cases: &Cases<WeakClass>) -> Option<Vec<Self>> {
        let all: Vec<_> = cases
            .list()
            .iter()
            .filter_map(|case| case.get())
            .map(|class| Self::of(class))
            .collect::<Option<_>>()?;
        (!all.is_empty()).then_some(all)
    }
}

impl Translator<'_, '_, '_> {
    pub(super) fn guard(&mut self, condition: Value) {
        let site = self.site();
        self.b.guard(condition, site);
    }

    pub(super) fn guard_that(&mut self, condition: Condition, value: Value, bits: u64) {
        let holds = self.b.compare_immediate(condition, value, bits);
        self.guard(holds);
    }

    /// What an operand is known to be, or else what this one of the instruction's has been.
    pub(super) fn kinds(&self, operand: Operand, index: usize) -> TypeSet {
        let known = operand.facts.types;
        let kinds = if known.0.is_power_of_two() || known == BOOL {
            known
        } else {
            self.feedback.kinds.get(index).map_or(TypeSet::ANY, |&seen| seen)
        };
        if kinds.intersects(BOOL) { kinds | BOOL } else { kinds }
    }

    /// Whether there is a test for these kinds.
    pub(super) fn is_testable(kinds: TypeSet) -> bool {
        [INT, kinds::NONE].contains(&kinds) || kinds::class_with(kinds).is_some()
    }

    pub(super) fn expect(&mut self, operand: Operand, kinds: TypeSet) {
        if !kinds.contains(operand.facts.types) {
            let site = self.site();
            let site = self.b.site(site);
            for test in
                if kinds == INT { [Some(ANY_INT), Some(!BIG_INT)] } else { [Some(kinds), None] }
                    .into_iter()
                    .flatten()
            {
                let passes = self.b.type_test(operand.value, test);
                self.b.guard(passes, site);
            }
        }
    }

    /// Guards that an operand has its one kind so far, if that is among these.
    pub(super) fn pin(
        &mut self,
        operand: Operand,
        index: usize,
        allowed: TypeSet,
    ) -> Option<TypeSet> {
        let kinds = Some(self.kinds(operand, index))
            .filter(|&kinds| allowed.contains(kinds) && Self::is_testable(kinds))?;
        self.expect(operand, kinds);
        Some(kinds)
    }

    /// Loads a reference, and guards that it is there.
    pub(super) fn load_present(&mut self, class: AliasClass, base: Value, offset: i32) -> Operand {
        let value = self.b.load(Counted, class, base, offset);
        self.present(value)
    }

    pub(super) fn present(&mut self, value: Value) -> Operand {
        self.expect(Operand::of(value, TypeSet::ANY), kinds::OBJECT);
        Operand::of(value, kinds::OBJECT).held_by(super::operands::Holder::Heap(self.epoch))
    }

    /// `kinds` is `INT` or `BOOL`.
    pub(super) unsafe fn raw_int(&mut self, operand: Operand, kinds: TypeSet) -> Value {
        if let Some(constant) = operand.object() {
            return self.b.i64(ffi::PyLong_AsLong(constant));
        }
        self.expect(operand, kinds);
        if kinds == INT {
            return self.b.unbox(self.names.rules.int, operand.value);
        }
        let truth = self.b.unbox(self.names.rules.boolean, operand.value);
        self.b.zero_extend(I64, truth)
    }

    /// `kinds` is `INT`, `BOOL`, `FLOAT`, or both `INT` and `FLOAT`. If `is_exact`, it exits for an int that would be rounded.
    pub(super) unsafe fn raw_float(
        &mut self,
        operand: Operand,
        kinds: TypeSet,
        is_exact: bool,
    ) -> Value {
        if kinds == INT | FLOAT {
            let (done, is_float) =
                (self.b.block_with(&[F64]), self.b.type_test(operand.value, FLOAT));
            let blocks = [FLOAT, INT].map(|kind| (kind, self.b.block()));
            self.b.branch(is_float, blocks[0].1, blocks[1].1);
            for (kind, block) in blocks {
                self.b.switch_to(block);
                let raw = self.raw_float(operand, kind, is_exact);
                self.b.jump(done, &[raw]);
            }
            self.b.switch_to(done);
            return self.b.parameters(done)[0];
        } else if kinds != FLOAT {
            let raw = self.raw_int(operand, kinds);
            if is_exact {
                let shifted = self.b.binary_immediate(Opcode::Add, raw, EXACT_IN_FLOAT);
                self.guard_that(Condition::BelowOrEqual, shifted, 2 * EXACT_IN_FLOAT);
            }
            return self.b.convert(Opcode::SignedToFloat, F64, raw);
        } else if let Some(constant) = operand.object() {
            return self.b.f64((*constant.cast::<Float>()).value);
        }
        self.expect(operand, FLOAT);
        self.b.unbox(self.names.rules.float, operand.value)
    }

    pub(super) fn version_of(&mut self, class: Value) -> Value {
        self.b.load(
            I32,
            self.names.classes.definitions,
            class,
            at!(ffi::PyTypeObject, tp_version_tag),
        )
    }

    pub(super) fn class_of(&mut self, object: Value) -> Value {
        self.b.load(I64, self.names.classes.definitions, object, at!(Header, class))
    }

    /// Whether an object's class is one of these, and unchanged.
    pub(super) unsafe fn has_class(&mut self, object: Value, classes: &[Versioned]) -> Value {
        let mut tests =
            classes.iter().map(|&Versioned { class, version }| match kinds::of_class(class) {
                kinds::OTHER => {
                    let class = self.class_of(object);
                    let found = self.version_of(class);
                    self.b.compare_immediate(Condition::Equal, found, version.into())
                }
                kinds => self.b.type_test(object, kinds),
            });
        let (first, others) = (tests.next().expect("there is a class"), tests.collect::<Vec<_>>());
        others.into_iter().fold(first, |any, other| self.b.or(any, other))
    }

    pub(super) unsafe fn expect_class(&mut self, object: Value, classes: &[Versioned]) {
        let has_class = self.has_class(object, classes);
        self.guard(has_class);
    }

    /// Guards that an object is this class, and that neither it nor its metaclass has changed.
    pub(super) unsafe fn expect_same_class(
        &mut self,
        object: Operand,
        class: Versioned,
        metaclass: Versioned,
    ) {
        if object.object().is_none() || has_flag(metaclass.class, ffi::Py_TPFLAGS_HEAPTYPE) {
            self.expect_class(object.value, &[metaclass]);
        }
        if object.object().is_none() || has_flag(class.class, ffi::Py_TPFLAGS_HEAPTYPE) {
            let found = self.version_of(object.value);
            self.guard_that(Condition::Equal, found, class.version.into());
        }
    }

    pub(super) fn is_object(&mut self, value: Value, object: Object) -> Value {
        let word = self.b.bitcast(I64, value);
        self.b.compare_immediate(Condition::Equal, word, object.expose_provenance() as u64)
    }
}
