//! The operand stack, with what the translation knows of each value, and the drops that end an instruction.

use ripcord_core::ir::Type::{Counted, I64};
use ripcord_core::ir::{AliasClass, Condition, Site, SiteId, State, TypeSet, Value};
use smallvec::SmallVec;

use super::{DROP, Role, Translator, address_of, at};
use crate::cpython::*;
use crate::feedback::kinds;
use crate::jit::{Context, reasons};

/// What keeps an operand's object alive, beside the stack.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Holder {
    Unknown,
    /// Another object or a watched name did in this epoch.
    Heap(u32),
    /// This local does until the operand has been used.
    Local(usize),
    /// The code object does, or it is immortal.
    Code,
}

/// They last until the next join.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Facts {
    pub(super) holder: Holder,
    pub(super) types: TypeSet,
    /// The very object, if that is known. Otherwise null.
    pub(super) object: Object,
    /// Whether it holds only numbers and strings, and so ends as quietly as they do.
    pub(super) is_inert: bool,
}

impl Facts {
    pub(super) const UNKNOWN: Facts =
        Facts { holder: Holder::Unknown, types: TypeSet::ANY, object: NULL, is_inert: false };
}

#[derive(Clone, Copy)]
pub(super) struct Operand {
    pub(super) value: Value,
    pub(super) facts: Facts,
}

pub(super) type List = SmallVec<[Operand; 4]>;

impl Operand {
    /// For a value whose types the compiler knows already.
    pub(super) fn of(value: Value, types: TypeSet) -> Self {
        Self { value, facts: Facts { types, ..Facts::UNKNOWN } }
    }

    /// For one that has been guarded to be of this kind, or to be like it in all that the instruction does.
    pub(super) fn acting_as(self, types: TypeSet) -> Self {
        Self { facts: Facts { types, ..self.facts }, ..self }
    }

    pub(super) fn held_by(self, holder: Holder) -> Self {
        Self { facts: Facts { holder, ..self.facts }, ..self }
    }

    /// Whether it outlasts any call that it is given to.
    pub(super) fn is_lasting(self) -> bool {
        matches!(self.facts.holder, Holder::Local(_) | Holder::Code)
    }

    pub(super) fn object(self) -> Option<Object> {
        Some(self.facts.object).filter(|object| !object.is_null())
    }
}

impl Translator<'_, '_, '_> {
    pub(super) fn peek(&mut self, depth: usize) -> Operand {
        Operand { value: self.b.peek(depth), facts: self.facts[self.facts.len() - 1 - depth] }
    }

    /// The top few, lowest first.
    pub(super) fn top<const COUNT: usize>(&mut self) -> [Operand; COUNT] {
        std::array::from_fn(|index| self.peek(COUNT - 1 - index))
    }

    /// Those that the instruction pops, lowest first.
    pub(super) fn operands(&mut self) -> List {
        (0..self.instruction.effect().pops).rev().map(|depth| self.peek(depth)).collect()
    }

    pub(super) fn push(&mut self, operand: Operand) {
        self.b.push(operand.value);
        self.facts.push(operand.facts);
    }

    pub(super) fn discard(&mut self, count: usize) {
        self.b.discard(count);
        self.facts.truncate(self.facts.len() - count);
    }

    pub(super) fn pop(&mut self) -> Operand {
        let operand = self.peek(0);
        self.discard(1);
        operand
    }

    pub(super) fn replace(&mut self, depth: usize, operand: Operand) {
        let index = self.facts.len() - 1 - depth;
        self.b.set_local(self.profile.locals + index, operand.value);
        self.facts[index] = operand.facts;
    }

    pub(super) fn typed(&mut self, value: Value, types: TypeSet) -> Operand {
        self.b.has_type(value, types);
        Operand::of(value, types)
    }

    pub(super) fn null(&mut self) -> Operand {
        Operand::of(self.b.constant(Counted, 0), kinds::NULL_KIND)
    }

    pub(super) fn int(&mut self, raw: Value) -> Operand {
        Operand::of(self.b.box_value(self.names.rules.int, raw), kinds::INT)
    }

    pub(super) fn float(&mut self, raw: Value) -> Operand {
        Operand::of(self.b.box_value(self.names.rules.float, raw), kinds::FLOAT)
    }

    pub(super) fn boolean(&mut self, raw: Value) -> Operand {
        Operand::of(self.b.box_value(self.names.rules.boolean, raw), kinds::BOOL)
    }

    pub(super) unsafe fn none(&mut self) -> Operand {
        self.constant(ffi::Py_None())
    }

    /// One that the code object has. An inlined function may be gone before its constant is.
    pub(super) unsafe fn constant(&mut self, object: Object) -> Operand {
        let is_inlined = matches!(self.role, Role::Inlined(_));
        self.known(
            object,
            if is_inlined { self.names.classes.definitions } else { self.names.classes.fixed },
        )
        .held_by(Holder::Code)
    }

    /// An object that is alive until Python code runs, as one is that a class or a watched global has.
    pub(super) unsafe fn definition(&mut self, object: Object) -> Operand {
        let operand = self.known(object, self.names.classes.definitions);
        operand.held_by(if is_immortal(object) { Holder::Code } else { Holder::Heap(self.epoch) })
    }

    unsafe fn known(&mut self, object: Object, holder: AliasClass) -> Operand {
        let (types, is_immortal) = (kinds::of(Ref::borrowing(object)), is_immortal(object));
        let is_cached = (small_int(-NEGATIVE_SMALL_INTS)
            ..=small_int(SMALL_INTS - NEGATIVE_SMALL_INTS - 1))
            .contains(&object);
        let operand = if is_cached {
            let raw = self.b.i64(ffi::PyLong_AsLong(object));
            self.int(raw)
        } else if kinds::BOOL.contains(types) {
            let raw = self.b.bool(types == kinds::TRUE);
            self.boolean(raw)
        } else if types == kinds::NONE {
            let none = self.b.constant(Counted, object.expose_provenance() as u64);
            self.typed(none, types)
        } else {
            let address = address_of(&mut self.b, object);
            let value =
                self.b.borrow(if is_immortal { self.names.classes.fixed } else { holder }, address);
            self.typed(value, types)
        };
        Operand { facts: Facts { object, types, ..operand.facts }, ..operand }
    }

    /// A reference that something on the heap holds.
    pub(super) fn held(&mut self, value: Value) -> Operand {
        self.typed(value, kinds::OBJECT).held_by(Holder::Heap(self.epoch))
    }

    /// Overwrites a reference, and gives the old one, which may be null.
    pub(super) fn exchange(
        &mut self,
        class: AliasClass,
        base: Value,
        offset: i32,
        new: Value,
    ) -> Operand {
        // Guarding that it is a number or a string costs less than being ready for its finalizer.
        let is_leaf = [kinds::FLOAT, kinds::INT, kinds::STR].contains(&self.feedback.replaced);
        let kinds = if self.feedback.replaced == kinds::INT {
            kinds::ANY_INT
        } else {
            self.feedback.replaced
        };
        if is_leaf {
            let old = self.load_present(class, base, offset);
            self.expect(old, kinds);
        }
        self.epoch += 1;
        let old = self.b.exchange(class, base, offset, new);
        self.typed(old, if is_leaf { kinds } else { !kinds::INDEX })
    }

    /// Replaces the instruction's operands with its results, and drops the operands.
    pub(super) fn finish(&mut self, results: &[Operand]) -> Option<()> {
        let dropped: List = self.operands().into_iter().rev().collect();
        self.finish_dropping(results, &dropped)
    }

    /// The same, but it drops these, in this order.
    pub(super) fn finish_dropping(
        &mut self,
        results: &[Operand],
        dropped: &[Operand],
    ) -> Option<()> {
        self.discard(self.instruction.effect().pops);
        results.iter().for_each(|&result| self.push(result));
        self.drop_all(dropped);
        Some(())
    }

    pub(super) fn needs_no_drop(&self, Operand { facts, .. }: Operand) -> bool {
        facts.is_inert
            || kinds::LEAF.contains(facts.types)
            || matches!(facts.holder, Holder::Local(_) | Holder::Code)
    }

    /// Those that are still to be dropped wait on the stack, where an exit finds them.
    pub(super) fn drop_all(&mut self, dropped: &[Operand]) {
        let dropped = dropped.iter().copied().filter(|&operand| !self.needs_no_drop(operand));
        let pending: List = dropped
            .skip_while(|operand| operand.facts.holder == Holder::Heap(self.epoch))
            .collect();
        pending.iter().rev().for_each(|&operand| self.push(operand));
        for operand in pending {
            self.epoch += 1;
            if self.feedback.flags.finalizes || !self.session.may_guess {
                self.discard(1);
                let state = self.b.state_now();
                self.b.drop(operand.value, state);
                self.check_alarm(Site::at(state).because(reasons::AFTER));
            } else {
                let site = Site::at(self.b.state_now()).because(reasons::AFTER).named(DROP);
                self.b.try_drop(operand.value, site);
                self.discard(1);
            }
        }
    }

    /// To follow whatever may have run Python code. Gives the site, for other guards to share.
    pub(super) fn check_alarm(&mut self, site: Site) -> SiteId {
        self.epoch += 1;
        let context = self.b.context();
        let alarm = self.b.load(I64, self.names.classes.thread, context, at!(Context, alarm));
        let is_calm = self.b.compare_immediate(Condition::Equal, alarm, 0);
        self.b.guard(is_calm, site)
    }

    /// An exit that has the interpreter run the current instruction.
    pub(super) fn site(&mut self) -> Site {
        let state: State = self.b.state_before();
        Site::at(state).named(self.feedback.revision)
    }

    /// Translates the rest of the instruction once for each case. `test` says whether to take a case, and the last is guarded by it.
    pub(super) fn dispatch<Case>(
        &mut self,
        cases: &[Case],
        mut test: impl FnMut(&mut Self, &Case) -> Value,
        mut body: impl FnMut(&mut Self, &Case),
    ) {
        let (before, epoch, done) =
            (self.facts.clone(), self.epoch, (cases.len() > 1).then(|| self.b.block()));
        let (mut after, mut latest) = (None::<Vec<Facts>>, epoch);
        for (index, case) in cases.iter().enumerate() {
            let (applies, other) =
                (test(self, case), (index + 1 < cases.len()).then(|| self.b.block()));
            match other {
                Some(other) => self.b.jump_unless(applies, other, &[]),
                None => self.guard(applies),
            }
            body(self, case);
            let Some(done) = done else { return };
            if self.b.current_block().is_some() {
                self.b.jump(done, &[]);
            }
            let common = after.get_or_insert_with(|| self.facts.clone());
            for (common, facts) in
                common.iter_mut().zip(&self.facts).filter(|(common, facts)| common != facts)
            {
                let holder =
                    if common.holder == facts.holder { facts.holder } else { Holder::Unknown };
                *common = Facts { holder, types: common.types | facts.types, ..Facts::UNKNOWN };
            }
            latest = latest.max(self.epoch);
            self.b.switch_to(other.unwrap_or(done));
            if other.is_some() {
                self.b.set_height(before.len());
                (self.facts, self.epoch) = (before.clone(), epoch);
            }
        }
        // The cases have counted from the same epoch, so only a higher one tells theirs apart.
        (self.facts, self.epoch) = (after.unwrap_or(before), latest + u32::from(latest > epoch));
    }
}
