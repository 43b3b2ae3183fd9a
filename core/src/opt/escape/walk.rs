//! The walk that follows which objects are virtual. When it rewrites, it also replaces their fields by variables.

use super::{Escape, EscapeState, Link, Objects, Settlement, fields_of};
use crate::ir::{
    Block, Builder, ChunkId, Condition, EdgeId, Field, Function, Instruction, May, Opcode, Slot,
    Type, Value, Variable,
};
use crate::opt::PassContext;
use crate::opt::remap::Mapping;
use crate::table::{Span, ones};

pub(super) struct Virtualizer<'a> {
    pub(super) tables: &'a mut Escape,
    pub(super) b: Builder<'a>,
    context: &'a mut PassContext,
    pub(super) is_rewriting: bool,
    pub(super) virtuals: Objects,
    outcome: Settlement,
    /// Whether a collection may be put at the walk's point.
    may_collect: bool,
    /// Changes whenever the descriptions of virtual objects in earlier sites go stale.
    pub(super) version: u32,
    /// Like `version`, but it changes only when an object becomes or stops being virtual.
    pub(super) virtuals_version: u32,
    has_settled: bool,
}

impl<'a> Virtualizer<'a> {
    pub(super) fn dry(
        tables: &'a mut Escape,
        b: Builder<'a>,
        context: &'a mut PassContext,
    ) -> Self {
        tables.link_pool.clear();
        Self {
            tables,
            b,
            context,
            is_rewriting: false,
            virtuals: 0,
            outcome: Settlement::default(),
            may_collect: true,
            version: 0,
            virtuals_version: 0,
            has_settled: true,
        }
    }

    pub(super) fn rewriting(
        tables: &'a mut Escape,
        b: Builder<'a>,
        context: &'a mut PassContext,
    ) -> Self {
        Self { is_rewriting: true, ..Self::dry(tables, b, context) }
    }

    /// Fails if some join turned out to need more, or if rewriting has run out of room.
    pub(super) fn run(mut self) -> Option<Settlement> {
        for position in 0..self.context.cfg.order().len() {
            let block = self.context.cfg.order()[position];
            self.enter(block);
            let data = self.b.function.blocks[block];
            if self.is_rewriting {
                self.b.reopen(block);
            }
            for index in data.body.range() {
                let value = self.b.function.schedule[index];
                self.b.stand_at(value);
                self.may_collect = self.context.collection_points.is_safe(value);
                if self.may_collect {
                    self.materialize_ahead(index + 1..data.body.end as usize, data.edges);
                }
                self.visit(value, data.edges);
                if self.is_rewriting {
                    self.b.function.check_room(0).ok()?;
                }
            }
            if self.is_rewriting {
                self.b.close(data.edges);
            }
            self.leave(block);
        }
        self.has_settled.then_some(self.outcome)
    }

    fn escape_state(&mut self) -> EscapeState {
        EscapeState {
            virtuals: self.virtuals,
            links: Span::append(&mut self.tables.link_pool, self.tables.links.iter().copied()),
        }
    }

    fn restore(&mut self, escape_state: EscapeState) {
        self.virtuals = escape_state.virtuals;
        self.tables.links.clear();
        self.tables.links.extend_from_slice(escape_state.links.of(&self.tables.link_pool));
        self.note_virtuals_changed();
    }

    fn note_virtuals_changed(&mut self) {
        self.version += 1;
        self.virtuals_version = self.version;
        self.tables.remapper.forget();
    }

    fn enter(&mut self, block: Block) {
        self.restore(if block == Block::ENTRY {
            EscapeState::default()
        } else {
            self.tables.blocks[block].entry
        });
    }

    /// Follows each edge. The first into a block decides how that starts, and the others must agree.
    fn leave(&mut self, block: Block) {
        let exit = self.escape_state();
        for edge in self.b.function.blocks[block].edge_ids() {
            let target = self.b.function.edges[edge].target;
            self.restore(exit);
            let needed = self.tables.blocks[target].must_materialize & self.virtuals;
            if needed != 0 && self.is_rewriting {
                self.materialize_on_edge(edge, needed);
            } else {
                self.materialize(needed);
            }
            let cfg = &self.context.cfg;
            // An object is out of scope where its allocation does not dominate, and at the start of the block that
            // allocates it anew.
            let is_gone = |&number: &usize| {
                let origin = self.tables.objects[number].block;
                origin == target || !cfg.dominates(origin, target)
            };
            let is_first = cfg.predecessors(target)[0].edge == edge;
            self.virtuals = ones(self.virtuals)
                .filter(is_gone)
                .fold(self.virtuals, |all, bit| all & !(1 << bit));
            let virtuals = self.virtuals;
            self.tables.links.retain(|link| virtuals >> link.owner & 1 != 0);
            if is_first {
                self.tables.blocks[target].entry = self.escape_state();
            }
            self.merge_into(target);
        }
    }

    /// Compares the current state with the one that `target` starts with. An object that is virtual in only one of
    /// them, or that a field refers to in only one, must be materialized on all edges, and that takes another dry run.
    fn merge_into(&mut self, target: Block) {
        let info = &mut self.tables.blocks[target];
        let (ours, theirs) = (&self.tables.links[..], info.entry.links.of(&self.tables.link_pool));
        let unshared = ours
            .iter()
            .filter(|link| !theirs.contains(link) || self.virtuals >> link.target & 1 == 0);
        let unshared = unshared.chain(theirs.iter().filter(|link| !ours.contains(link)));
        let both = info.entry.virtuals & self.virtuals;
        let unshared = unshared.filter(|link| both >> link.owner & 1 != 0);
        let disputed =
            unshared.fold(info.entry.virtuals ^ self.virtuals, |all, link| all | 1 << link.target);
        info.must_materialize |= disputed;
        self.has_settled &= disputed == 0;
    }

    /// Splits the edge, so that only it pays.
    fn materialize_on_edge(&mut self, edge: EdgeId, objects: Objects) {
        let onward = self.b.split_edge(edge);
        self.materialize(objects);
        self.b.end_with(onward);
    }

    fn number(&self, value: Value) -> Option<usize> {
        self.tables.numbers.get(value).copied().flatten().map(usize::from)
    }

    pub(super) fn virtual_object(&self, value: Value) -> Option<usize> {
        self.number(value).filter(|number| self.virtuals >> number & 1 != 0)
    }

    pub(super) fn set_of(&self, value: Value) -> Objects {
        self.number(value).map_or(0, |number| 1 << number)
    }

    pub(super) fn fields(&self, object: usize) -> &'a [Field] {
        fields_of(self.b.schema(), &self.b.function[self.tables.objects[object].allocation])
    }

    pub(super) fn is_box(&self, object: usize) -> bool {
        self.b.function[self.tables.objects[object].allocation].opcode == Opcode::Box
    }

    pub(super) fn field_variable(&self, object: usize, field: usize) -> Variable {
        Variable(self.tables.objects[object].variable.0 + 1 + field as u32)
    }

    pub(super) fn link(&self, object: usize, field: usize) -> Option<usize> {
        let link = self
            .tables
            .links
            .iter()
            .find(|link| (link.owner.into(), link.field.into()) == (object, field));
        link.map(|link| link.target.into())
    }

    /// These objects, and all the virtual ones that they lead to.
    pub(super) fn reachable_from(&self, mut objects: Objects) -> Objects {
        let is_new = |objects: Objects, link: &Link| {
            objects >> link.owner & 1 != 0 && objects >> link.target & 1 == 0
        };
        while let Some(link) = self.tables.links.iter().find(|link| is_new(objects, link)) {
            objects |= 1 << link.target;
        }
        objects
    }

    /// No allocation may stand before an instruction that is not a collection point. So this materializes, while it
    /// still can, the objects that escape in the run of such instructions that comes next.
    fn materialize_ahead(&mut self, rest: core::ops::Range<usize>, edges: Span) {
        for index in rest {
            let value = self.b.function.schedule[index];
            let Instruction { opcode, args: [first, ..], .. } = self.b.function[value];
            if self.virtuals == 0 || self.context.collection_points.is_safe(value) {
                return;
            }
            if matches!(opcode, Opcode::Load | Opcode::Exchange) {
                // This is left from the walk before.
                self.tables.numbers[value] = None;
            }
            let may_go = opcode == Opcode::Compare
                || opcode.arity() > 0 && self.tables.may_be_object.get(first) == Some(&true);
            if !may_go {
                self.materialize(self.escaping(value, edges) & self.virtuals);
            }
        }
    }

    fn visit(&mut self, value: Value, edges: Span) {
        let instruction = self.b.function[value];
        let is_gone = match instruction.opcode {
            Opcode::Allocate | Opcode::Box => self.allocate(value),
            Opcode::Drop | Opcode::TryDrop => self.drop_contents(value),
            Opcode::Load | Opcode::Store | Opcode::Exchange => self.access(value),
            Opcode::HasType => self.virtual_object(instruction.args[0]).is_some(),
            Opcode::KeepAlive => self.keep_contents_alive(instruction.args[0]),
            Opcode::Compare => self.compare_identity(value),
            _ => false,
        };
        if is_gone {
            return;
        }
        self.materialize(self.escaping(value, edges) & self.virtuals);
        if self.is_rewriting {
            self.describe_site(value);
            self.rewrite_operands(value);
            if instruction.opcode.is_terminator() {
                self.rewrite_arguments(edges);
            }
            self.b.keep(value);
        }
    }

    /// The objects that escape through an instruction's operands, its edges or its site.
    fn escaping(&self, value: Value, edges: Span) -> Objects {
        let (function, instruction) = (&*self.b.function, &self.b.function[value]);
        let union =
            |values: &[Value]| values.iter().fold(0, |all, &value| all | self.set_of(value));
        let mut objects = union(function.operands(instruction));
        if instruction.opcode.is_terminator() {
            objects = function.edges.as_slice()[edges.range()]
                .iter()
                .fold(objects, |all, edge| all | union(function.list(edge.arguments)));
        }
        objects | self.shown_by_site(instruction)
    }

    /// The objects that must exist for an instruction's site.
    pub(super) fn shown_by_site(&self, user: &Instruction) -> Objects {
        let function = &*self.b.function;
        let Some(site) = user.site().filter(|_| self.virtuals != 0).map(|site| &function[site])
        else {
            return 0;
        };
        let is_needed =
            |&guilty: &Value| site.reason.throws() || function[guilty].opcode == Opcode::Box;
        let mut objects = site.guilty.filter(is_needed).map_or(0, |guilty| self.set_of(guilty));
        // A stack walk could keep what it finds.
        if let Some(state) = site.state
            && function.effects(self.b.schema(), user).may.contains(May::INSPECT)
        {
            function.search_frames(state, &self.tables.chunks, &mut |value| {
                objects |= self.set_of(value)
            });
        }
        objects
    }

    fn allocate(&mut self, allocation: Value) -> bool {
        let Some(object) = self.number(allocation) else { return false };
        self.virtuals |= 1 << object;
        self.note_virtuals_changed();
        if self.is_box(object) {
            self.is_rewriting.then(|| self.b.keep(self.tables.objects[object].token));
            return true;
        }
        // Where objects move, an address would not outlast the allocation itself.
        let may_hold_address = self.b.schema().heap().non_moving;
        for (field, index) in self.b.function[allocation].list().range().enumerate() {
            let value = self.b.function.lists[index];
            if may_hold_address {
                self.note_address(object, field, value);
            }
            self.assign(object, field, value);
        }
        true
    }

    /// The collector would have found an address in the object, and cannot in a variable.
    fn note_address(&mut self, object: usize, field: usize, value: Value) {
        let heap = self.b.schema().heap();
        let is_traced = self.b.type_of(self.tables.objects[object].allocation) == Type::Traced;
        let hides = self.context.provenance[value].is_raw
            && heap.may_hold_addresses(self.fields(object)[field].class)
            && (is_traced || !heap.non_moving);
        self.outcome.hiding_address |= Objects::from(hides) << object;
    }

    fn assign(&mut self, object: usize, field: usize, value: Value) {
        let (owner, number) = (object as u8, field as u8);
        self.version += 1;
        self.tables.links.retain(|link| (link.owner, link.field) != (owner, number));
        if let Some(target) = self.virtual_object(value) {
            self.tables.links.push(Link { owner, field: number, target: target as u8 });
        } else if self.is_rewriting {
            let value = self.value(value);
            self.b.set(self.field_variable(object, field), value);
        }
    }

    /// Says whether the access is gone from the schedule.
    fn access(&mut self, access: Value) -> bool {
        let instruction = self.b.function[access];
        self.tables.numbers[access] = None;
        let Some(object) = self.virtual_object(instruction.args[0]) else { return false };
        let ty = if instruction.opcode == Opcode::Store {
            self.b.type_of(instruction.args[1])
        } else {
            instruction.ty
        };
        let wanted = Field { class: instruction.alias_class(), offset: instruction.offset(), ty };
        let Some(field) = self.fields(object).iter().position(|&field| field == wanted) else {
            return false;
        };
        if instruction.opcode.stores() && self.closes_counted_cycle(object, instruction.args[1]) {
            return false;
        }
        if instruction.opcode != Opcode::Store {
            self.read(access, object, field);
        }
        if instruction.opcode.stores() {
            self.note_address(object, field, instruction.args[1]);
            self.assign(object, field, instruction.args[1]);
        }
        true
    }

    fn read(&mut self, access: Value, object: usize, field: usize) {
        if let Some(target) = self.link(object, field) {
            self.tables.numbers[access] = Some(target as u8);
        } else if self.is_rewriting {
            let get = Instruction::new(Opcode::Get, self.b.type_of(access), [])
                .with_immediate(self.field_variable(object, field).0);
            self.b.function.redefine(access, get);
            self.b.keep(access);
        }
    }

    /// A virtual object cannot keep alive what it refers to. Says whether it is such a one.
    fn keep_contents_alive(&mut self, reference: Value) -> bool {
        let Some(holder) = self.virtual_object(reference) else { return false };
        for object in ones(if self.is_rewriting { self.reachable_from(1 << holder) } else { 0 }) {
            for (number, field) in self.fields(object).iter().enumerate() {
                if field.ty.is_reference() && self.link(object, number).is_none() {
                    let content = self.b.get(self.field_variable(object, number));
                    self.b.keep_alive(content);
                }
            }
        }
        true
    }

    /// A virtual object is the same as nothing but itself.
    fn compare_identity(&mut self, compare: Value) -> bool {
        let instruction = self.b.function[compare];
        let [left, right] =
            [instruction.args[0], instruction.args[1]].map(|value| self.virtual_object(value));
        // Boxing may give an object that exists, as from a cache of small numbers.
        if left.or(right).is_some_and(|object| self.is_box(object)) {
            return false;
        }
        if left.or(right).is_some() && self.is_rewriting {
            let (truth, same) = (
                self.b.bool(true),
                self.b.bool((left == right) == (instruction.condition() == Condition::Equal)),
            );
            self.b
                .function
                .redefine(compare, Instruction::new(Opcode::And, Type::Bool, [truth, same]));
            self.b.keep(compare);
        }
        left.or(right).is_some()
    }

    /// Materializes these virtual objects and all that they lead to, the innermost first.
    pub(super) fn materialize(&mut self, objects: Objects) {
        let mut left = self.reachable_from(objects);
        self.outcome.materialized |= left;
        while let Some(any) = ones(left).next() {
            let is_ready = |&object: &usize| {
                self.tables.links.iter().all(|link| usize::from(link.owner) != object)
            };
            let object = ones(left).find(is_ready).unwrap_or(any);
            left &= !(1 << object);
            // A barrier that is written by hand has been folded on the promise that its object is never made.
            let may_wait =
                self.may_collect && (self.is_box(object) || self.b.schema().heap().late_allocation);
            self.outcome.misplaced |= Objects::from(!may_wait) << object;
            self.virtuals &= !(1 << object);
            self.note_virtuals_changed();
            if self.is_rewriting {
                self.emit_allocation(object);
            }
            self.tables.links.retain(|link| usize::from(link.target) != object);
        }
    }

    /// In a cycle, a field is null until its target has been materialized.
    fn emit_allocation(&mut self, object: usize) {
        if self.is_box(object) {
            let info = self.tables.objects[object];
            let boxed = self.b.push(self.b.function[info.allocation]);
            return self.b.set(info.variable, boxed);
        }
        let (info, mut values) =
            (self.tables.objects[object], core::mem::take(&mut self.tables.scratch));
        values.clear();
        for (number, field) in self.fields(object).iter().enumerate() {
            let is_linked = self.link(object, number).is_some();
            values.push(if is_linked {
                self.b.constant(field.ty, 0)
            } else {
                self.b.get(self.field_variable(object, number))
            });
        }
        let reference = self.b.allocate(self.b.function[info.allocation].object_kind(), &values);
        self.tables.scratch = values;
        self.b.set(info.variable, reference);
        self.context.log.stand_ins.push((reference, info.remark));
        for index in 0..self.tables.links.len() {
            let Link { owner, field, target } = self.tables.links[index];
            let (owner, field) = (usize::from(owner), usize::from(field));
            if usize::from(target) != object {
                continue;
            } else if self.virtuals >> owner & 1 != 0 {
                self.b.set(self.field_variable(owner, field), reference);
            } else {
                let (holder, field) =
                    (self.b.get(self.tables.objects[owner].variable), self.fields(owner)[field]);
                self.b.store(field.class, holder, field.offset, reference);
            }
        }
    }
}

/// An object becomes its token while it is virtual, and its reference once it exists.
impl Mapping for Virtualizer<'_> {
    fn target(&mut self) -> &mut Function {
        self.b.function
    }

    fn value(&mut self, value: Value) -> Value {
        let Some(number) = self.number(value) else { return value };
        let object = self.tables.objects[number];
        if self.virtuals >> number & 1 != 0 { object.token } else { self.b.get(object.variable) }
    }

    fn slot(&mut self, mut slot: Slot) -> Slot {
        if let Slot::Value(value) = slot
            && self.virtual_object(value).is_some_and(|object| self.is_box(object))
        {
            slot = Slot::Boxed(value, self.b.function[value].box_rule());
        }
        slot.value_mut().into_iter().for_each(|value| *value = self.value(*value));
        slot
    }

    fn may_change(&self, chunk: ChunkId) -> bool {
        self.tables.chunks[chunk] != 0
    }
}
