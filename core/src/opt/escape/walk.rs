//! The walk that follows which objects exist. When it rewrites, it also turns their fields into variables.

use super::{Boundary, Escape, Link, Objects};
use crate::ir::{
    Block, Builder, ChunkId, Condition, EdgeId, Field, Function, Instruction, May, Opcode, Type,
    Value, Variable,
};
use crate::opt::Workbench;
use crate::opt::remap::Mapping;
use crate::table::{Span, ones};

pub(super) struct Walk<'a> {
    pub(super) tables: &'a mut Escape,
    pub(super) b: Builder<'a>,
    bench: &'a mut Workbench,
    is_rewriting: bool,
    pub(super) absent: Objects,
    /// The objects that have been made anywhere so far.
    made: Objects,
    /// It changes whenever a description of the objects made before would no longer do.
    pub(super) version: u32,
    /// Likewise, but not for a change in their fields.
    pub(super) existence: u32,
    has_settled: bool,
}

impl<'a> Walk<'a> {
    pub(super) fn dry(tables: &'a mut Escape, b: Builder<'a>, bench: &'a mut Workbench) -> Self {
        tables.link_pool.clear();
        Self {
            tables,
            b,
            bench,
            is_rewriting: false,
            absent: 0,
            made: 0,
            version: 0,
            existence: 0,
            has_settled: true,
        }
    }

    pub(super) fn rewriting(
        tables: &'a mut Escape,
        b: Builder<'a>,
        bench: &'a mut Workbench,
    ) -> Self {
        Self { is_rewriting: true, ..Self::dry(tables, b, bench) }
    }

    /// Returns the objects that it made, unless some join turned out to need more.
    pub(super) fn run(mut self) -> Option<Objects> {
        for position in 0..self.bench.graph.order().len() {
            let block = self.bench.graph.order()[position];
            self.enter(block);
            let data = self.b.function.blocks[block];
            if self.is_rewriting {
                self.b.reopen(block);
            }
            for index in data.body.range() {
                self.visit(self.b.function.schedule[index], data.edges);
            }
            if self.is_rewriting {
                self.b.close(data.edges);
            }
            self.leave(block);
        }
        self.has_settled.then_some(self.made)
    }

    fn boundary(&mut self) -> Boundary {
        Boundary {
            absent: self.absent,
            links: Span::append(&mut self.tables.link_pool, self.tables.links.iter().copied()),
        }
    }

    fn restore(&mut self, boundary: Boundary) {
        self.absent = boundary.absent;
        self.tables.links.clear();
        self.tables.links.extend_from_slice(boundary.links.of(&self.tables.link_pool));
        self.note_existence();
    }

    fn note_existence(&mut self) {
        self.version += 1;
        self.existence = self.version;
        self.tables.remapper.forget();
    }

    fn enter(&mut self, block: Block) {
        self.restore(if block == Block::ENTRY {
            Boundary::default()
        } else {
            self.tables.blocks[block].entry
        });
    }

    /// Follows each edge. The first into a block decides how that starts, and the others must agree.
    fn leave(&mut self, block: Block) {
        let exit = self.boundary();
        for edge in self.b.function.blocks[block].edge_ids() {
            let target = self.b.function.edges[edge].target;
            self.restore(exit);
            let needed = self.tables.blocks[target].must_exist & self.absent;
            if needed != 0 && self.is_rewriting {
                self.make_on_edge(edge, needed);
            } else {
                self.make(needed);
            }
            let graph = &self.bench.graph;
            let is_gone = |&number: &usize| {
                let origin = self.tables.objects[number].block;
                origin == target || !graph.dominates(origin, target)
            };
            let is_first = graph.predecessors(target)[0].edge == edge;
            self.absent =
                ones(self.absent).filter(is_gone).fold(self.absent, |all, it| all & !(1 << it));
            let absent = self.absent;
            self.tables.links.retain(|link| absent >> link.owner & 1 != 0);
            if is_first {
                self.tables.blocks[target].entry = self.boundary();
            }
            self.compare(target);
        }
    }

    fn compare(&mut self, target: Block) {
        let info = &mut self.tables.blocks[target];
        let (ours, theirs) = (&self.tables.links[..], info.entry.links.of(&self.tables.link_pool));
        let unshared =
            ours.iter().filter(|it| !theirs.contains(it) || self.absent >> it.target & 1 == 0);
        let unshared = unshared.chain(theirs.iter().filter(|it| !ours.contains(it)));
        let both = info.entry.absent & self.absent;
        let unshared = unshared.filter(|link| both >> link.owner & 1 != 0);
        let disputed =
            unshared.fold(info.entry.absent ^ self.absent, |all, link| all | 1 << link.target);
        info.must_exist |= disputed;
        self.has_settled &= disputed == 0;
    }

    /// Splits the edge, so that only it pays.
    fn make_on_edge(&mut self, edge: EdgeId, objects: Objects) {
        let onward = self.b.split_edge(edge);
        self.make(objects);
        self.b.end_with(onward);
    }

    fn number(&self, value: Value) -> Option<usize> {
        self.tables.numbers.get(value).copied().flatten().map(usize::from)
    }

    pub(super) fn absent_number(&self, value: Value) -> Option<usize> {
        self.number(value).filter(|number| self.absent >> number & 1 != 0)
    }

    pub(super) fn set_of(&self, value: Value) -> Objects {
        self.number(value).map_or(0, |number| 1 << number)
    }

    pub(super) fn fields(&self, object: usize) -> &'a [Field] {
        &self.b.schema()[self.b.function[self.tables.objects[object].allocation].object_kind()]
            .fields
    }

    pub(super) fn field_variable(&self, object: usize, field: usize) -> Variable {
        Variable(self.tables.objects[object].variable.0 + 1 + field as u32)
    }

    pub(super) fn link(&self, object: usize, field: usize) -> Option<usize> {
        let link = self
            .tables
            .links
            .iter()
            .find(|it| (it.owner.into(), it.field.into()) == (object, field));
        link.map(|link| link.target.into())
    }

    /// These objects, and all the absent ones that they lead to.
    pub(super) fn closure(&self, mut objects: Objects) -> Objects {
        let is_new = |objects: Objects, link: &Link| {
            objects >> link.owner & 1 != 0 && objects >> link.target & 1 == 0
        };
        while let Some(link) = self.tables.links.iter().find(|link| is_new(objects, link)) {
            objects |= 1 << link.target;
        }
        objects
    }

    fn visit(&mut self, value: Value, edges: Span) {
        let it = self.b.function[value];
        self.b.set_position(self.b.function.position(value));
        let is_gone = match it.opcode {
            Opcode::Allocate => self.allocate(value),
            Opcode::Load | Opcode::Store | Opcode::Exchange => self.access(value),
            Opcode::HasType => self.absent_number(it.args[0]).is_some(),
            Opcode::KeepAlive => self.keep_contents_alive(it.args[0]),
            Opcode::Compare => self.compare_identity(value),
            _ => false,
        };
        if is_gone {
            return;
        }
        self.make(self.escaping(value, edges) & self.absent);
        if self.is_rewriting {
            self.describe_site(value);
            self.rewrite_operands(value);
            if it.opcode.is_terminator() {
                self.rewrite_arguments(edges);
            }
            self.b.keep(value);
        }
    }

    fn escaping(&self, value: Value, edges: Span) -> Objects {
        let (function, it) = (&*self.b.function, &self.b.function[value]);
        let union =
            |values: &[Value]| values.iter().fold(0, |all, &value| all | self.set_of(value));
        let mut objects = union(function.operands(it));
        if it.opcode.is_terminator() {
            objects = function.edges.as_slice()[edges.range()]
                .iter()
                .fold(objects, |all, edge| all | union(function.list(edge.arguments)));
        }
        if let Some(site) = it.site().filter(|_| self.absent != 0) {
            if let Some(exception) =
                function[site].guilty.filter(|_| function[site].reason.throws())
            {
                objects |= self.set_of(exception);
            }
            // A stack walk could keep what it finds.
            if let Some(state) = function[site].state
                && function.effects(self.b.schema(), it).may.contains(May::INSPECT)
            {
                function.search_frames(state, &self.tables.chunks, &mut |it| {
                    objects |= self.set_of(it)
                });
            }
        }
        objects
    }

    fn allocate(&mut self, allocation: Value) -> bool {
        let Some(object) = self.number(allocation) else { return false };
        self.absent |= 1 << object;
        self.note_existence();
        for (field, index) in self.b.function[allocation].list().range().enumerate() {
            self.assign(object, field, self.b.function.lists[index]);
        }
        true
    }

    fn assign(&mut self, object: usize, field: usize, value: Value) {
        let (owner, number) = (object as u8, field as u8);
        self.version += 1;
        self.tables.links.retain(|link| (link.owner, link.field) != (owner, number));
        if let Some(target) = self.absent_number(value) {
            self.tables.links.push(Link { owner, field: number, target: target as u8 });
        } else if self.is_rewriting {
            let value = self.value(value);
            self.b.set(self.field_variable(object, field), value);
        }
    }

    /// Says whether the access is gone from the schedule.
    fn access(&mut self, access: Value) -> bool {
        let it = self.b.function[access];
        self.tables.numbers[access] = None;
        let Some(object) = self.absent_number(it.args[0]) else { return false };
        let ty = if it.opcode == Opcode::Store { self.b.type_of(it.args[1]) } else { it.ty };
        let wanted = Field { class: it.alias_class(), offset: it.offset(), ty };
        let Some(field) = self.fields(object).iter().position(|&field| field == wanted) else {
            return false;
        };
        if it.opcode != Opcode::Store {
            self.read(access, object, field);
        }
        if it.opcode.stores() {
            self.assign(object, field, it.args[1]);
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

    /// An object that does not exist cannot keep alive what it refers to. Says whether it is such a one.
    fn keep_contents_alive(&mut self, reference: Value) -> bool {
        let Some(holder) = self.absent_number(reference) else { return false };
        for object in ones(if self.is_rewriting { self.closure(1 << holder) } else { 0 }) {
            for (number, field) in self.fields(object).iter().enumerate() {
                if field.ty.is_reference() && self.link(object, number).is_none() {
                    let content = self.b.get(self.field_variable(object, number));
                    self.b.keep_alive(content);
                }
            }
        }
        true
    }

    /// An object that does not exist yet is the same as nothing but itself.
    fn compare_identity(&mut self, compare: Value) -> bool {
        let it = self.b.function[compare];
        let [left, right] = [it.args[0], it.args[1]].map(|value| self.absent_number(value));
        if left.or(right).is_some() && self.is_rewriting {
            let (truth, same) = (
                self.b.bool(true),
                self.b.bool((left == right) == (it.condition() == Condition::Equal)),
            );
            self.b
                .function
                .redefine(compare, Instruction::new(Opcode::And, Type::Bool, [truth, same]));
            self.b.keep(compare);
        }
        left.or(right).is_some()
    }

    /// Makes these absent objects and all that they lead to, the innermost first.
    fn make(&mut self, objects: Objects) {
        let mut left = self.closure(objects);
        self.made |= left;
        while let Some(any) = ones(left).next() {
            let is_ready = |&object: &usize| {
                self.tables.links.iter().all(|link| usize::from(link.owner) != object)
            };
            let object = ones(left).find(is_ready).unwrap_or(any);
            left &= !(1 << object);
            self.absent &= !(1 << object);
            self.note_existence();
            if self.is_rewriting {
                self.build(object);
            }
            self.tables.links.retain(|link| usize::from(link.target) != object);
        }
    }

    /// In a cycle, a field is null until its target has been made.
    fn build(&mut self, object: usize) {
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
        self.bench.log.stand_ins.push((reference, info.remark));
        for index in 0..self.tables.links.len() {
            let Link { owner, field, target } = self.tables.links[index];
            let (owner, field) = (usize::from(owner), usize::from(field));
            if usize::from(target) != object {
                continue;
            } else if self.absent >> owner & 1 != 0 {
                self.b.set(self.field_variable(owner, field), reference);
            } else {
                let (holder, field) =
                    (self.b.get(self.tables.objects[owner].variable), self.fields(owner)[field]);
                self.b.store(field.class, holder, field.offset, reference);
            }
        }
    }
}

/// An object becomes its token while it is absent, and its reference once it exists.
impl Mapping for Walk<'_> {
    fn target(&mut self) -> &mut Function {
        self.b.function
    }

    fn value(&mut self, value: Value) -> Value {
        let Some(number) = self.number(value) else { return value };
        let object = self.tables.objects[number];
        if self.absent >> number & 1 != 0 { object.token } else { self.b.get(object.variable) }
    }

    fn may_change(&self, chunk: ChunkId) -> bool {
        self.tables.chunks[chunk] != 0
    }
}
