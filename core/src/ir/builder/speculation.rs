//! States, guards, assumptions and the language's own operations.

use super::Builder;
use crate::ir::{
    Assumption, BoxRule, Condition, Frame, Instruction, ObjectKind, Opcode, Point, Reason, Site,
    SiteId, Slot, Slots, State, StateData, Symbol, Type, TypeSet, Value,
};

use crate::table::Span;

/// What can stand for a site: a [`State`] to resume at, a whole [`Site`], or the id of one to share.
pub trait IntoSite {
    /// Adds the site to the function, unless it is there.
    fn into_site(self, builder: &mut Builder<'_>) -> SiteId;
}

impl IntoSite for SiteId {
    #[inline]
    fn into_site(self, builder: &mut Builder<'_>) -> SiteId {
        builder.check_known(builder.function.sites.has(self), "site");
        self
    }
}

impl IntoSite for Site {
    #[inline]
    fn into_site(self, builder: &mut Builder<'_>) -> SiteId {
        builder.site(self)
    }
}

impl IntoSite for State {
    #[inline]
    fn into_site(self, builder: &mut Builder<'_>) -> SiteId {
        builder.site(Site::at(self))
    }
}

impl Builder<'_> {
    /// Describes the interpreter's frame at this point, slot by slot.
    pub fn state(&mut self, point: Point<'_>, slots: &[Slot]) -> State {
        let root = self.function.states.intern_slots(slots);
        self.push_state(point, slots.len(), Slots::Tree(root))
    }

    /// Describes the interpreter's frame at this point as the first `len` variables of `frame`. One
    /// that is not set on every path to here is dead. The cost does not depend on `len`.
    #[inline]
    pub fn snapshot(&mut self, point: Point<'_>, frame: Frame, len: usize) -> State {
        self.push_state(point, len, Slots::Snapshot(frame))
    }

    #[inline]
    fn push_state(&mut self, point: Point<'_>, len: usize, slots: Slots) -> State {
        self.check_known(point.function != StateData::OWNED_LIST, "function number");
        let id = self.function.states.add(point, len, slots);
        State(self.push(Instruction::new(Opcode::State, Type::Void, []).with_immediate(id.0)))
    }

    /// Adds a site, for instructions to share or to recognize its exits by.
    #[inline]
    pub fn site(&mut self, site: Site) -> SiteId {
        self.function.sites.add(site)
    }

    /// Exits unless `condition` is true. Returns the id that the exit will report.
    #[inline]
    #[doc(alias("deopt_unless", "side_exit"))]
    pub fn guard(&mut self, condition: Value, site: impl IntoSite) -> SiteId {
        let site = site.into_site(self);
        self.push(Instruction::new(Opcode::Guard, Type::Void, [condition]).with_site(site));
        site
    }

    /// Guards a condition on `subject`, and blames that unless the site blames another value.
    fn guard_on(&mut self, subject: Value, condition: Value, site: Site) -> SiteId {
        self.guard(condition, Site { guilty: site.guilty.or(Some(subject)), ..site })
    }

    /// Exits if an integer or a reference is zero.
    pub fn guard_not_zero(&mut self, value: Value, site: Site) -> SiteId {
        let condition = self.compare_immediate(Condition::NotEqual, value, 0);
        self.guard_on(value, condition, site)
    }

    /// Exits if an integer is negative.
    pub fn guard_not_negative(&mut self, value: Value, site: Site) -> SiteId {
        let condition = self.compare_immediate(Condition::GreaterOrEqual, value, 0);
        self.guard_on(value, condition, site)
    }

    /// Exits unless `value` is the very same as `expected`.
    pub fn guard_is(&mut self, value: Value, expected: Value, site: Site) -> SiteId {
        let condition = self.compare(Condition::Equal, value, expected);
        self.guard_on(value, condition, site)
    }

    /// Exits unless a reference has one of these types.
    pub fn guard_type(&mut self, value: Value, types: TypeSet, site: Site) -> SiteId {
        let condition = self.type_test(value, types);
        self.guard_on(value, condition, site)
    }

    /// Relies on an assumption from here on. Breaking it invalidates the code, and an activation that
    /// then gets here exits to `state`. Repeat this wherever the assumption is used: only the first
    /// after each call that may invalidate is kept.
    #[doc(alias("watchpoint", "patchpoint"))]
    pub fn assume(&mut self, assumption: Assumption, state: State) -> SiteId {
        let site = self.site(Site::at(state).because(Reason::Invalidated));
        self.function.assumptions.push(assumption);
        let assume = Instruction::new(Opcode::Assume, Type::Void, []);
        self.push(assume.with_immediate(assumption.0).with_site(site));
        site
    }

    /// Exits to `state` if the thread has been interrupted. Put one in every loop.
    #[doc(alias("safepoint_poll", "yieldpoint"))]
    pub fn poll(&mut self, state: State) -> SiteId {
        let site = self.site(Site::at(state).because(Reason::Interrupted));
        self.push(Instruction::new(Opcode::Poll, Type::Void, []).with_site(site));
        site
    }

    /// Takes over the caller's reference to a counted parameter, as a function must whose declaration
    /// [steals](crate::ir::Declaration::steals) it. Do this before anything else.
    pub fn adopt(&mut self, parameter: Value) {
        self.push(Instruction::new(Opcode::Adopt, Type::Void, [parameter]));
    }

    /// Gives up a counted reference exactly here, as the interpreter would. If it was the last, the object's finalizer
    /// runs here, and a stack walk from that finds `state`. A value that is used again, if only by a state, is
    /// still held afterwards.
    #[doc(alias = "decref")]
    pub fn drop(&mut self, reference: Value, state: State) -> SiteId {
        let site = self.site(Site::at(state).because(Reason::CalleeFailed));
        self.push_drop(Opcode::Drop, reference, site)
    }

    /// Like [`drop`](Self::drop), but exits where that would run the program's code, so that nothing known is
    /// lost. The site's state is from before the drop, and holds the reference.
    pub fn try_drop(&mut self, reference: Value, site: impl IntoSite) -> SiteId {
        let site = site.into_site(self);
        self.push_drop(Opcode::TryDrop, reference, site)
    }

    fn push_drop(&mut self, opcode: Opcode, reference: Value, site: SiteId) -> SiteId {
        let drop = Instruction::new(opcode, Type::Void, [reference]);
        self.push(drop.with_immediate(TypeSet::ANY.0).with_site(site));
        site
    }

    /// Keeps a reference a root, or a counted object alive, up to here, although nothing uses it.
    pub fn keep_alive(&mut self, reference: Value) {
        self.push(Instruction::new(Opcode::KeepAlive, Type::Void, [reference]));
    }

    /// Says how often the profile saw this point reached. That holds for what the point dominates, up
    /// to the next count. Given a state to resume at, inlining may leave all that out if it is rare.
    #[doc(alias("profile", "frequency"))]
    pub fn count(&mut self, times: u32, state: Option<State>) {
        let site =
            state.map_or(SiteId::NONE, |state| self.site(Site::at(state).because(Reason::LeftOut)));
        self.push(
            Instruction::new(Opcode::Count, Type::Void, []).with_immediate(times).with_site(site),
        );
    }

    /// Refuses to be inlined, unless specialization or region selection leaves this point out.
    pub fn refuse_inlining(&mut self, reason: Symbol) {
        self.push(
            Instruction::new(Opcode::RefuseInlining, Type::Void, []).with_immediate(reason.0),
        );
    }

    /// Promises that a reference has one of these types. Nothing checks it.
    pub fn has_type(&mut self, reference: Value, types: TypeSet) {
        self.push(
            Instruction::new(Opcode::HasType, Type::Void, [reference]).with_immediate(types.0),
        );
    }

    /// Makes an object, with a value for each of the kind's fields.
    pub fn allocate(&mut self, kind: ObjectKind, fields: &[Value]) -> Value {
        let ty = self.layout(kind).map_or(Type::Void, |layout| layout.ty);
        let fields = Span::append(&mut self.function.lists, fields.iter().copied());
        self.push(
            Instruction::new(Opcode::Allocate, ty, []).with_list(fields).with_immediate(kind.0),
        )
    }

    /// Whether a reference has one of these types.
    pub fn type_test(&mut self, value: Value, types: TypeSet) -> Value {
        self.push(Instruction::new(Opcode::TypeTest, Type::Bool, [value]).with_immediate(types.0))
    }

    /// Boxes a raw value. A box that only states and `unbox` see is never made.
    pub fn box_value(&mut self, rule: BoxRule, raw: Value) -> Value {
        let ty = self.schema.boxings.get(rule.index()).map_or(Type::Void, |boxing| boxing.boxed);
        self.push(Instruction::new(Opcode::Box, ty, [raw]).with_immediate(rule.0.into()))
    }

    /// Unboxes a reference that is known to have the rule's types.
    pub fn unbox(&mut self, rule: BoxRule, boxed: Value) -> Value {
        let ty = self.schema.boxings.get(rule.index()).map_or(Type::Void, |boxing| boxing.raw);
        self.push(Instruction::new(Opcode::Unbox, ty, [boxed]).with_immediate(rule.0.into()))
    }
}
