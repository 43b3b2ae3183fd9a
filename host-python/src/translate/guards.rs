//! Guards on kinds and classes, and the numbers in boxes.

use ripcord_core::ir::Type::{Counted, F64, I32, I64};
use ripcord_core::ir::{AliasClass, Callee, Condition, Opcode, Site, TypeSet, Value};

use super::operands::Operand;
use super::{Translator, at};
use crate::classes::{self, Versioned};
use crate::cpython::*;
use crate::feedback::kinds::{self, ANY_INT, BIG_INT, BOOL, FLOAT, INT};
use crate::jit::reasons;
use crate::quiet::UNSURE;

/// An int of at most this magnitude is exact as a float.
const EXACT_IN_FLOAT: u64 = 1 << 53;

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

    /// Guards that each of the instruction's operands has its one kind so far, if that is among those at its place.
    pub(super) fn pin_all(&mut self, allowed: &[TypeSet]) -> Option<()> {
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

    /// Translates the rest of the instruction once for each of the kinds that an operand has had, if they are all allowed.
    pub(super) fn for_each_kind(
        &mut self,
        operand: Operand,
        (kinds, allowed): (TypeSet, &[TypeSet]),
        mut body: impl FnMut(&mut Self, Operand, TypeSet),
    ) -> Option<()> {
        let cases: Vec<_> = allowed.iter().copied().filter(|&kind| kinds.contains(kind)).collect();
        (cases.iter().copied().reduce(|one, other| one | other)? == kinds).then_some(())?;
        let test = |this: &mut Self, &kind: &TypeSet| match operand.facts.types == kind {
            true => this.b.bool(true),
            false => this.b.type_test(operand.value, kind),
        };
        self.dispatch(&cases, test, |this, &kind| body(this, operand.acting_as(kind), kind));
        Some(())
    }

    /// Like [`kinds`](Self::kinds), but an instance of a subclass is guarded, and acts as its base, if it inherits this method.
    pub(super) unsafe fn container(
        &mut self,
        operand: Operand,
        index: usize,
        method: Object,
    ) -> (Operand, TypeSet) {
        let kinds = self.kinds(operand, index);
        let seen = kinds
            .intersects(kinds::OTHER)
            .then(|| Versioned::all(&self.feedback.classes))
            .flatten();
        let base = seen.as_ref().and_then(|seen| {
            let kind = kinds::of_base(seen[0].class);
            let base = kinds::class_with(kind)
                .filter(|_| (kinds::LIST | kinds::TUPLE | kinds::DICT).contains(kind))?;
            seen.iter().all(|case| classes::inherits(case.class, method, base)).then_some(kind)
        });
        let Some((seen, kind)) = seen.zip(base) else { return (operand, kinds) };
        self.expect_class(operand.value, &seen);
        (operand.acting_as(kind), kind)
    }

    /// Finishes the instruction by `fast` if the condition holds. Otherwise its operation runs, or it exits if that has never been needed.
    pub(super) unsafe fn attempt(&mut self, applies: Value, mut fast: impl FnMut(&mut Self)) {
        let cases = &[true, false][..1 + usize::from(self.feedback.flags.falls_back)];
        self.dispatch(
            cases,
            |this, &is_fast| if is_fast { applies } else { this.b.bool(true) },
            |this, &is_fast| if is_fast { fast(this) } else { this.perform() },
        );
    }

    /// Calls a helper that answers a question, and finishes the instruction with the answer or its opposite.
    pub(super) unsafe fn ask(
        &mut self,
        helper: Callee,
        arguments: &[Value],
        is_inverted: bool,
    ) -> Option<()> {
        let answer = self.b.call(helper, arguments);
        let is_sure = self.b.compare_immediate(Condition::Below, answer, UNSURE);
        self.attempt(is_sure, |this| {
            let truth = this.b.compare_immediate(Condition::NotEqual, answer, 0);
            this.answer(truth, is_inverted);
        });
        Some(())
    }

    /// An exit that runs the instruction again, for after a helper that has done nothing that shows.
    pub(super) fn retry_site(&mut self) -> Site {
        self.site().because(reasons::RETRY)
    }

    /// What a helper has made, which is null if it could not.
    pub(super) fn made(&mut self, object: Value, types: TypeSet, site: Site) -> Operand {
        self.b.has_type(object, types | kinds::NULL_KIND);
        self.b.guard_type(object, kinds::OBJECT, site);
        Operand::of(object, types)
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

    /// For a built-in class, which no object can gain or lose.
    pub(super) fn expect_exactly(&mut self, object: Value, class: Class) {
        let found = self.b.load(I64, self.names.classes.fixed, object, at!(Header, class));
        self.guard_that(Condition::Equal, found, class.expose_provenance() as u64);
    }

    pub(super) fn is_object(&mut self, value: Value, object: Object) -> Value {
        let word = self.b.bitcast(I64, value);
        self.b.compare_immediate(Condition::Equal, word, object.expose_provenance() as u64)
    }
}
