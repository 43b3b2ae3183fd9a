//! Statements about frame states and exits: variables, states, checks and boxes.

use ripcord_core::ir::{
    Arithmetic, Check, Condition, Form, Handler, Point, Reason, Site, Slot, State, Type, TypeSet,
    Value, Variable,
};

use super::Verdict;
use super::declarations::TRUTH;
use super::writer::Writer;

/// One variable in so many may be unset, and so is read only by snapshots.
const FLEETING: usize = 3;
const MOST_PARENTS: usize = 8;

/// Whether a visible effect may lie between a state and its use.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Freshness {
    Any,
    NoEffectSince,
}

impl Writer<'_> {
    pub(super) fn declare_frames(&mut self) {
        for _ in 0..self.random.pick(&[1, 1, 2]) {
            let count = self.random.pick(&[1, 3, 6, 9, 20, 70]);
            let types: Vec<_> = (0..count).map(|_| self.any_type()).collect();
            let variables: Vec<_> = types.iter().map(|&ty| self.b.variable(ty)).collect();
            let frame = self.b.frame(&variables);
            let variables: Vec<_> = variables.into_iter().zip(types).collect();
            let share = self.random.pick(&[0, 50, 100]);
            for &variable in &variables {
                if self.random.percent(share) {
                    self.nested(0, |writer| writer.assign(variable));
                }
            }
            self.frames.push((frame, variables));
        }
    }

    /// Low slots are likelier, so that the same ones are set again and again.
    fn any_variable(&mut self) -> (Variable, Type) {
        let variables = &self.frames[self.random.below(self.frames.len())].1;
        let end = variables.len().min(self.random.pick(&[3, 8, usize::MAX]));
        variables[self.random.below(end)]
    }

    fn is_fleeting(variable: Variable) -> bool {
        variable.index() % FLEETING == FLEETING - 1
    }

    pub(super) fn steady_variable(&mut self) -> Option<(Variable, Type)> {
        Some(self.any_variable()).filter(|typed| !Self::is_fleeting(typed.0))
    }

    pub(super) fn assign(&mut self, (variable, ty): (Variable, Type)) {
        let object =
            self.recent_object().filter(|_| ty == Type::Traced && Self::is_fleeting(variable));
        let value = object.map_or(self.mention(ty), |made| made.0);
        self.b.set(variable, value);
        if !Self::is_fleeting(variable) {
            self.readable.push(variable);
        }
    }

    pub(super) fn set_variable(&mut self) {
        for _ in 0..self.random.pick(&[1, 1, 2, 6]) {
            let variable = self.any_variable();
            self.nested(0, |writer| writer.assign(variable));
        }
    }

    pub(super) fn get_variable(&mut self) {
        let wanted = [(); 4].map(|()| self.any_variable().0);
        if let Some(&variable) = wanted.iter().find(|variable| self.readable.contains(variable)) {
            let value = self.b.get(variable);
            self.offer(value);
        }
    }

    /// Gives a variable a value that depends on its last, or swaps it with its like.
    pub(super) fn update_variable(&mut self) {
        let wanted = [(); 6].map(|()| self.any_variable());
        let readable: Vec<_> =
            wanted.iter().filter(|typed| self.readable.contains(&typed.0)).collect();
        let Some((&&(variable, ty), others)) = readable.split_first() else { return };
        let (old, operand) = (self.b.get(variable), self.operand(ty));
        let new = match others.iter().find(|typed| typed.1 == ty) {
            Some(&&(other, _)) if self.random.percent(40) => {
                let new = self.b.get(other);
                self.b.set(other, old);
                new
            }
            _ if ty.is_float() => self.b.fsub(operand, old),
            _ if ty.is_integer() => self.b.add(old, operand),
            _ => operand,
        };
        self.b.set(variable, new);
        self.offer(old);
    }

    pub(super) fn unset_variable(&mut self) {
        let wanted = [(); 4].map(|()| self.any_variable().0);
        if let Some(variable) = wanted.into_iter().find(|&variable| Self::is_fleeting(variable)) {
            self.b.unset(variable);
        }
    }

    fn any_slot(&mut self) -> Slot {
        if let Some((object, _)) = self.recent_object().filter(|_| self.random.percent(25)) {
            return object.into();
        }
        let ty = self.any_type();
        let value = self.mention(ty);
        match (self.random.below(20), ty) {
            (0 | 1, _) => Slot::Dead,
            (2, _) => self.b.pinned(self.random.below(self.b.schema().pinned_registers())).into(),
            (3, _) => {
                let slot = self.b.function().stack_slots().last();
                slot.map_or(value, |(slot, _)| self.b.slot_address(slot)).into()
            }
            (4..9, Type::I32) => Slot::Boxed(value, self.declared.small),
            (4..9, Type::F64) => Slot::Boxed(value, self.declared.number),
            (4..9, Type::Bool) => Slot::Boxed(value, self.declared.truth),
            (9..13, _) if ty.is_integer() => Slot::Unsigned(value),
            _ => value.into(),
        }
    }

    fn any_slots(&mut self) -> Vec<Slot> {
        match self.random.below(100) {
            0..10 => self.values.iter().map(|available| available.value.into()).collect(),
            10 => {
                let few = [(); 12].map(|()| self.any_slot());
                let run = self.random.pick(&[1, 8, 64]);
                (0..self.random.between(60, 600)).map(|at| few[at / run % few.len()]).collect()
            }
            _ => {
                (0..self.random.pick(&[0, 1, 2, 3, 5, 8, 9, 17])).map(|_| self.any_slot()).collect()
            }
        }
    }

    fn any_parent(&mut self) -> Option<State> {
        let parent = self.random.percent(30).then(|| self.any_state(Freshness::Any));
        let function = self.b.function();
        let chain = std::iter::successors(parent, |&state| function.state(state).parent);
        parent.filter(|_| chain.count() < MOST_PARENTS)
    }

    fn new_state(&mut self) -> State {
        let parent = self.any_parent();
        let (frame, variables) = &self.frames[self.random.below(self.frames.len())];
        let (frame, most) = (*frame, variables.len());
        let slots = self.random.percent(60).then(|| self.any_slots());
        let len = slots.as_ref().map_or(most - self.random.below(most.min(4)), Vec::len);
        let locals = self.random.between(0, len);
        let cells = self.random.between(0, len - locals);
        let mut number = || self.random.word() as u32 >> self.random.pick(&[0, 24, 28, 28]);
        let (function, position) = (number(), number());
        let handlers = [0, 1].map(|stack_height| Handler { position: number(), stack_height });
        let handlers = &handlers[..self.random.pick(&[0, 0, 0, 1, 2])];
        let point =
            Point { function, position, locals: locals as _, cells: cells as _, handlers, parent };
        let state = match slots {
            Some(slots) => self.b.state(point, &slots),
            None => self.b.snapshot(point, frame, len),
        };
        self.states.push((state, self.effects));
        state
    }

    /// A state that later checks may share.
    pub(super) fn early_state(&mut self) {
        self.new_state();
    }

    pub(super) fn any_state(&mut self, freshness: Freshness) -> State {
        self.aside(|writer| {
            let earlier = writer.states.iter().rev().nth(writer.random.pick(&[0, 0, 0, 1, 4, 99]));
            match earlier.filter(|made| freshness == Freshness::Any || made.1 == writer.effects) {
                Some(&(state, _)) if writer.random.percent(70) => state,
                _ => writer.new_state(),
            }
        })
    }

    pub(super) fn any_site(&mut self) -> Site {
        let reason = match self.random.below(10) {
            // A forced exit that says it is a poll's would take a waiting interrupt.
            0 | 1 if !self.declared.theme.interrupts => self.random.pick(Reason::BUILT_IN),
            2 => Reason::Custom(self.random.word() as u8),
            _ => Reason::Guard,
        };
        let freshness = if reason.is_eager() { Freshness::NoEffectSince } else { Freshness::Any };
        let has_state = reason.is_speculative() || self.random.percent(70);
        let ty = self.any_type();
        Site {
            state: has_state.then(|| self.any_state(freshness)),
            reason,
            description: self.random.pick(&self.declared.descriptions),
            name: self.random.percent(20).then(|| self.offset() as u32),
            guilty: match self.random.below(10) {
                0 => self.recent_object().map(|object| object.0),
                1..4 => Some(self.mention(ty)),
                _ => None,
            },
            check: self.random.pick(&[Check::Explicit, Check::Implicit]),
        }
    }

    /// A site that reports no values, so that it can be shared across effects.
    pub(super) fn bare_site() -> Site {
        Site::stateless(Reason::Raise).checked(Check::Implicit)
    }

    /// How a check came out in the survey. During that, it logs the outcome instead.
    fn verdict(&mut self, passes: impl FnOnce(&mut Self) -> Value) -> Option<Verdict> {
        let (key, is_daring) = (self.random.word(), self.random.percent(self.style.daring));
        let Some(verdicts) = &self.recipe.verdicts else {
            let arguments = [self.b.constant(Type::I64, key), passes(self)];
            self.b.call(self.declared.survey, &arguments);
            self.effects += 1;
            return None;
        };
        Some(verdicts.get(&key).copied().filter(|_| !is_daring).unwrap_or(Verdict::Always))
    }

    pub(super) fn hidden_truth(&mut self) -> Value {
        let context = self.b.context();
        self.b.load(Type::Bool, self.declared.cells, context, TRUTH)
    }

    /// A boolean made from `condition` that will most likely be true.
    pub(super) fn likely(&mut self, condition: Value) -> Value {
        match self.verdict(|_| condition) {
            None => self.b.bool(true),
            Some(Verdict::Always) => condition,
            Some(Verdict::Never) => self.b.not(condition),
            Some(Verdict::Sometimes) => {
                let truth = self.hidden_truth();
                self.b.or(condition, truth)
            }
        }
    }

    /// A guard on the condition or its opposite, whichever will most likely pass.
    pub(super) fn guard_likely(&mut self, condition: Value) {
        let (passes, site) = (self.likely(condition), self.aside(Self::any_site));
        self.b.guard(passes, site);
    }

    pub(super) fn guard(&mut self) {
        let condition = self.condition();
        // Later branches and guards on the same condition can then be folded.
        if self.random.percent(25) {
            self.offer(condition);
        }
        let (passes, site) = (self.likely(condition), self.any_site());
        let site = self.b.guard(passes, site);
        if self.random.percent(20) {
            // The site's values then move between its two exits.
            if self.random.percent(50) {
                self.nested(0, Self::register_pressure);
            }
            let ty = self.integer_type();
            let (left, right) = self.pair(ty);
            let second = self.compare_any(left, right);
            if self.verdict(|_| second) == Some(Verdict::Always) {
                self.b.guard(second, site);
            }
        }
    }

    pub(super) fn checked_arithmetic(&mut self) {
        let (arithmetic, ty) = (self.random.pick(Arithmetic::ALL), self.integer_type());
        let (left, right) = self.pair(ty);
        self.checked_on(arithmetic, left, right);
    }

    /// Checked arithmetic, or where that would exit, a test of the overflow beside the wrapped result.
    pub(super) fn checked_on(
        &mut self,
        arithmetic: Arithmetic,
        left: Value,
        right: Value,
    ) -> Value {
        let verdict = self.verdict(|writer| {
            let overflows = writer.b.overflows(arithmetic, left, right);
            writer.b.not(overflows)
        });
        let site = self.aside(Self::any_site);
        let result = match arithmetic {
            _ if verdict == Some(Verdict::Always) => self.b.checked(arithmetic, left, right, site),
            Arithmetic::SignedAdd | Arithmetic::UnsignedAdd => self.b.add(left, right),
            Arithmetic::SignedSub | Arithmetic::UnsignedSub => self.b.sub(left, right),
            Arithmetic::SignedMul | Arithmetic::UnsignedMul => self.b.mul(left, right),
        };
        self.offer(result);
        result
    }

    pub(super) fn checked_division(&mut self) {
        let (opcode, ty) = (self.opcode_of(&[Form::Division]), self.integer_type());
        let (left, right) = self.pair(ty);
        let verdict =
            self.verdict(|writer| writer.b.compare_immediate(Condition::NotEqual, right, 0));
        let site = self.any_site();
        let result = match verdict {
            Some(Verdict::Always) => self.b.checked_division(opcode, left, right, site),
            _ => self.b.binary(opcode, left, right),
        };
        self.offer(result);
    }

    pub(super) fn stack_check(&mut self) {
        let site = if self.random.percent(50) { self.any_site() } else { Self::bare_site() };
        self.b.check_stack(site);
    }

    pub(super) fn assumption(&mut self) {
        if self.may_assume(self.number) {
            let (assumption, state) =
                (self.any_assumption(), self.any_state(Freshness::NoEffectSince));
            self.b.assume(assumption, state);
        }
    }

    /// The reference if it has the types, by a guard where that will pass, or else the fallback.
    pub(super) fn narrow(&mut self, reference: Value, types: TypeSet, fallback: Value) -> Value {
        if self.verdict(|writer| writer.b.type_test(reference, types)) == Some(Verdict::Always) {
            let site = self.any_site();
            self.b.guard_type(reference, types, site);
            return reference;
        }
        let fits = self.b.type_test(reference, types);
        self.b.select(fits, reference, fallback)
    }

    pub(super) fn boxing(&mut self) {
        let rule = self.any_rule();
        let raw = self.operand(self.b.schema()[rule].raw);
        let boxed = self.b.box_value(rule, raw);
        self.offer(boxed);
    }

    pub(super) fn unboxing(&mut self) {
        let rule = self.any_rule();
        let (any, raw) = (self.operand(Type::Traced), self.operand(self.b.schema()[rule].raw));
        let fallback = self.b.box_value(rule, raw);
        let boxed = self.narrow(any, self.b.schema()[rule].types, fallback);
        let unboxed = self.b.unbox(rule, boxed);
        self.offer(unboxed);
    }
}
