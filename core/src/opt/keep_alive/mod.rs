//! Keep-alive insertion: keeps an object, the *owner*, alive for as long as pointers derived from it are used.
//!
//! ```text
//! buffer = load.i64 [list + 8]        buffer = load.i64 [list + 8]
//! call tick()                    =>   call tick()
//! item = load.i64 [buffer]            item = load.i64 [buffer]
//!                                     keep_alive list
//! ```
//!
//! Once a list's buffer has been loaded, nothing uses the list, and it would be freed with its buffer before the
//! items are read. Optimization blurs where an address came from, so this runs first.
//! A block parameter that may be an address gets *base parameters*, which bring its owners along, just as base pointers
//! accompany derived ones under a precise collector (Diwan, Moss and Hudson, "Compiler Support for Garbage Collection in a
//! Statically Typed Language"). DCE removes those that nothing needs.

mod uses;

pub(super) use self::uses::keep_throughout;
use self::uses::{OwnerSource, OwnerSources};
use super::{Admission, Outcome, Pass, PassContext, barrier};
use crate::analysis::{Cfg, Clobbers, MOST_OWNERS, Provenance, dereferenced, sources};
use crate::ir::{
    Block, Builder, Condition, EdgeId, Error, Fault, Function, Instruction, Opcode, Schema, Type,
    Value, Variable,
};
use crate::list::List;
use crate::table::{Chains, Span, Table};
use crate::verify;

/// A drop is compared with only the latest few owners that it may be another name for.
const MOST_ALIASES: usize = 32;

/// The objects that one value may point into. The unused places, at the end, have no value.
#[derive(Clone, Copy)]
struct Owners([Value; MOST_OWNERS]);

impl Owners {
    const NONE: Owners = Owners([Value::NONE; MOST_OWNERS]);

    fn iter(self) -> impl Iterator<Item = Value> {
        self.0.into_iter().map_while(Value::some)
    }

    /// It does nothing once it is full.
    fn add(mut self, owner: Value) -> Owners {
        let place = self.0.iter_mut().find(|known| [owner, Value::NONE].contains(known));
        place.into_iter().for_each(|place| *place = owner);
        self
    }
}

#[derive(Default)]
pub(crate) struct KeepAliveInsertion {
    /// For a parameter, its base parameters. Empty if none has any.
    owners: Table<Value, Owners>,
    defining_blocks: Table<Value, Block>,
    collections: Clobbers,
    owner_sources: Table<Value, OwnerSources>,
    /// The latest stretch of code in which each value's owners were found to be kept, and the current one.
    visits: Table<Value, u32>,
    stretch: u32,
    pending: List<OwnerSource>,
    /// How many sources have been followed beyond those that the uses themselves have.
    steps: usize,
    /// Each user of an address, and an owner to keep alive past it. The last to run comes first.
    keep_alives: List<(Value, Value)>,
    /// The owners that edges hand to base parameters, and that selects choose between.
    forwarded: List<Value>,
    /// The number of the first base parameter or select that this pass has added.
    first_added: usize,
    /// A union-find of the counted values that parameters and selects make other names for each other.
    webs: Table<Value, Value>,
    /// By web: whether any of its values is dropped, and its owners that the walk has passed.
    is_dropped: Table<Value, bool>,
    droppable: Chains<Value, Value>,
    /// For an owner that may be dropped: it, until then, and null afterwards.
    variables: Table<Value, Variable>,
}

/// The pass at work on one type of reference in one function.
struct Inserter<'a> {
    tables: &'a mut KeepAliveInsertion,
    b: Builder<'a>,
    cfg: &'a Cfg,
    provenance: &'a Provenance,
    ty: Type,
}

impl Pass for KeepAliveInsertion {
    fn run(
        &mut self,
        function: &mut Function,
        schema: &Schema,
        context: &mut PassContext,
    ) -> Result<Outcome, Error> {
        let PassContext { cfg, provenance, admission, .. } = context;
        if let Admission::Expansions(first_new) = *admission {
            if function.exposes_addresses() {
                provenance.compute(function, schema, cfg);
                verify::check_derived_pointers(
                    function,
                    schema,
                    cfg,
                    provenance,
                    &mut self.collections,
                    first_new,
                )?;
            }
            return Ok(Outcome::Unchanged);
        }
        let values = function.value_count();
        verify::check_tail_calls(function, schema, cfg)?;
        barrier::name_holders(function, schema, cfg)?;
        provenance.compute(function, schema, cfg);
        if provenance.any().is_interior && !schema.heap().non_moving {
            verify::check_derived_pointers(
                function,
                schema,
                cfg,
                provenance,
                &mut self.collections,
                0,
            )?;
        }
        self.insert(function, schema, cfg, provenance)?;
        Ok(Outcome::changed_if(function.value_count() > values))
    }
}

impl KeepAliveInsertion {
    /// It may leave variables.
    fn insert(
        &mut self,
        function: &mut Function,
        schema: &Schema,
        cfg: &Cfg,
        provenance: &Provenance,
    ) -> Result<(), Fault> {
        for ty in [Type::Traced, Type::Counted] {
            let mut scheduled = cfg.order().iter().flat_map(|&block| function.body(block));
            let is_used = |&user: &Value| {
                dereferenced(function, &function[user])
                    .any(|address| provenance[address].owners(ty) > 0)
            };
            if provenance.any().owners(ty) > 0 && scheduled.any(is_used) {
                Inserter {
                    tables: self,
                    b: Builder::resume(function, schema),
                    cfg,
                    provenance,
                    ty,
                }
                .run()?;
            }
        }
        Ok(())
    }
}

impl Inserter<'_> {
    fn run(mut self) -> Result<(), Fault> {
        self.tables.owners.clear();
        self.tables.forwarded.clear();
        self.tables.first_added = self.b.function.value_count();
        self.add_base_parameters();
        self.find_keep_alives()?;
        self.tables.variables.clear();
        if self.tables.keep_alives.is_empty() {
            return Ok(());
        }
        if self.ty == Type::Counted && self.b.function.may_have(&[Opcode::Drop, Opcode::TryDrop]) {
            self.find_droppable();
        }
        self.cfg.order().iter().for_each(|&block| self.insert_keep_alives(block));
        self.b.function.check_room(0)
    }

    fn width(&self, value: Value) -> usize {
        self.provenance[value].owners(self.ty)
    }

    fn is_owner(&self, value: Value) -> bool {
        let Instruction { ty, opcode, .. } = self.b.function[value];
        ty == self.ty && !opcode.is_floating()
    }

    fn add_base_parameters(&mut self) {
        for &block in &self.cfg.order()[1..] {
            let parameters = self.b.function.blocks[block].parameters;
            if self.b.function.list(parameters).iter().all(|&parameter| self.width(parameter) == 0)
            {
                continue;
            }
            self.tables.owners.resize(self.b.function.value_count(), Owners::NONE);
            let start = self.b.function.lists.len();
            self.b.function.lists.extend_from_within(parameters.range());
            for index in parameters.range() {
                let parameter = self.b.function.lists[index];
                for column in 0..self.width(parameter) {
                    let base = self.b.function.add_parameter(self.ty);
                    self.b.function.lists.push(base);
                    self.tables.owners[parameter].0[column] = base;
                }
            }
            self.b.function.blocks[block].parameters =
                Span::new(start, self.b.function.lists.len());
        }
        if !self.tables.owners.is_empty() {
            self.cfg.order().iter().for_each(|&block| self.follow_owners(block));
        }
    }

    fn follow_owners(&mut self, block: Block) {
        let (body, edges) = self.b.reopen(block);
        for index in body.range() {
            let value = self.b.function.schedule[index];
            if self.width(value) > 0 {
                self.tables.owners[value] = self.owners_of_result(self.b.function[value]);
            }
            self.b.keep(value);
        }
        self.b.close(edges);
        (edges.start..edges.end).for_each(|edge| self.pass_owners(EdgeId(edge)));
    }

    fn owners_of_result(&mut self, instruction: Instruction) -> Owners {
        let of = |operand| match self.is_owner(operand) {
            true => Owners::NONE.add(operand),
            false => self.tables.owners.get(operand).copied().unwrap_or(Owners::NONE),
        };
        if instruction.opcode != Opcode::Select {
            // Any operand may be the address, so each gives its first owner before any gives its second.
            let operands = sources(self.b.function, &instruction);
            return (0..MOST_OWNERS)
                .flat_map(|rank| {
                    operands.iter().filter_map(move |&operand| of(operand).0[rank].some())
                })
                .fold(Owners::NONE, Owners::add);
        }
        let [condition, if_true, if_false] = instruction.args;
        let (mut owners, others) = (of(if_true), of(if_false));
        for (owner, other) in
            owners.0.iter_mut().zip(others.0).filter(|(owner, other)| **owner != *other)
        {
            let [one, other] = [*owner, other].map(|owner| self.forward(owner));
            *owner = self.b.select(condition, one, other);
        }
        owners
    }

    /// What to hand on for an owner, or for the lack of one.
    fn forward(&mut self, owner: Value) -> Value {
        self.tables.forwarded.extend(owner.some());
        owner.some().unwrap_or_else(|| self.b.constant(self.ty, 0))
    }

    fn pass_owners(&mut self, id: EdgeId) {
        let edge = self.b.function.edges[id];
        let (parameters, start) =
            (self.b.function.blocks[edge.target].parameters, self.b.function.lists.len());
        if parameters.len() == edge.arguments.len() {
            return;
        }
        self.b.function.lists.extend_from_within(edge.arguments.range());
        for (argument, parameter) in edge.arguments.range().zip(parameters.range()) {
            let [argument, parameter] =
                [argument, parameter].map(|index| self.b.function.lists[index]);
            let owners = self.tables.owners.get(argument).copied().unwrap_or(Owners::NONE);
            for &owner in &owners.0[..self.width(parameter)] {
                let owner = self.forward(owner);
                self.b.function.lists.push(owner);
            }
        }
        self.b.function.edges[id].arguments = Span::new(start, self.b.function.lists.len());
    }

    /// An address must not make its owner outlast a drop, whichever name that is dropped by.
    fn find_droppable(&mut self) {
        let (function, tables) = (&*self.b.function, &mut *self.tables);
        tables.webs.reset(function.value_count(), Value::NONE);
        let scheduled = || self.cfg.order().iter().flat_map(|&block| function.body(block));
        let mut unite = |one: Value, other: Value| {
            if function[one].ty == Type::Counted && !function[one].opcode.is_floating() {
                let [one, other] = [one, other].map(|value| web_of(&mut tables.webs, value));
                tables.webs[one] = if one == other { Value::NONE } else { other };
            }
        };
        for (target, arguments) in
            self.cfg.order().iter().flat_map(|&block| function.successors(block))
        {
            arguments
                .iter()
                .zip(function.parameters(target))
                .for_each(|(&one, &other)| unite(one, other));
        }
        for &select in scheduled().filter(|&&value| function[value].opcode == Opcode::Select) {
            function[select].args[1..].iter().for_each(|&choice| unite(choice, select));
        }
        tables.is_dropped.reset(function.value_count(), false);
        for drop in scheduled().map(|&value| &function[value]).filter(|user| user.opcode.drops()) {
            tables.is_dropped[web_of(&mut tables.webs, drop.args[0])] = true;
        }
        tables.droppable.reset(function.value_count());
        tables.variables.resize(function.value_count(), Variable::NONE);
        for &owner in tables.keep_alives.iter().map(|(_, owner)| owner).chain(&tables.forwarded) {
            if tables.variables[owner] == Variable::NONE
                && tables.is_dropped[web_of(&mut tables.webs, owner)]
            {
                tables.variables[owner] = self.b.variable(Type::Counted);
            }
        }
    }

    fn insert_keep_alives(&mut self, block: Block) {
        let (body, edges) = self.b.reopen(block);
        for index in self.b.function.blocks[block].parameters.range() {
            self.define(self.b.function.lists[index]);
        }
        let mut first_unfinished = body.start as usize;
        for index in body.range() {
            let value = self.b.function.schedule[index];
            // Nothing may come between a call and its second result.
            if self.b.function[value].opcode != Opcode::SecondResult {
                (first_unfinished..index)
                    .for_each(|index| self.finish(self.b.function.schedule[index]));
                first_unfinished = index;
            }
            if !self.tables.variables.is_empty() {
                self.respect_drops(block, value, edges);
            }
            self.b.keep(value);
        }
        self.b.close(edges);
    }

    /// A drop ends the keeping of its object, and no base parameter or select gets an owner that has been dropped.
    fn respect_drops(&mut self, block: Block, value: Value, edges: Span) {
        let Instruction { opcode, args, .. } = self.b.function[value];
        if opcode.drops() {
            self.forget(block, args[0]);
        } else if opcode == Opcode::Select && value.index() >= self.tables.first_added {
            self.b.function.instructions[value].args =
                [args[0], self.held(args[1]), self.held(args[2])];
        } else if opcode.is_terminator() {
            for edge in edges.start..edges.end {
                let edge = self.b.function.edges[EdgeId(edge)];
                let parameters = self.b.function.blocks[edge.target].parameters;
                for (argument, parameter) in edge.arguments.range().zip(parameters.range()) {
                    if self.b.function.lists[parameter].index() >= self.tables.first_added {
                        self.b.function.lists[argument] =
                            self.held(self.b.function.lists[argument]);
                    }
                }
            }
        }
    }

    /// The owner, or null once it has been dropped.
    fn held(&mut self, owner: Value) -> Value {
        self.variable(owner).map_or(owner, |variable| self.b.get(variable))
    }

    /// Adds what must follow an instruction.
    fn finish(&mut self, value: Value) {
        self.b.stand_at(value);
        while let Some((_, owner)) = self.tables.keep_alives.pop_if(|(user, _)| *user == value) {
            let owner = self.held(owner);
            self.b.keep_alive(owner);
        }
        self.define(value);
    }

    fn variable(&self, owner: Value) -> Option<Variable> {
        self.tables.variables.get(owner)?.some()
    }

    fn define(&mut self, value: Value) {
        if let Some(variable) = self.variable(value) {
            self.b.set(variable, value);
            self.tables.droppable.push(web_of(&mut self.tables.webs, value), value);
        }
    }

    fn forget(&mut self, block: Block, dropped: Value) {
        let null = self.b.constant(Type::Counted, 0);
        let KeepAliveInsertion { webs, droppable, defining_blocks, variables, .. } =
            &mut *self.tables;
        let aliases = droppable.iter(web_of(webs, dropped)).take(MOST_ALIASES);
        for owner in aliases
            .filter(|&owner| owner != dropped && self.cfg.dominates(defining_blocks[owner], block))
        {
            let held = self.b.get(variables[owner]);
            let is_dropped = self.b.compare(Condition::Equal, held, dropped);
            let held = self.b.select(is_dropped, null, held);
            self.b.set(variables[owner], held);
        }
        self.variable(dropped).into_iter().for_each(|variable| self.b.set(variable, null));
    }
}

/// The value that stands for a web. It halves the path as it goes.
fn web_of(webs: &mut Table<Value, Value>, mut value: Value) -> Value {
    while let Some(parent) = webs[value].some() {
        webs[value] = webs[parent].some().unwrap_or(parent);
        value = webs[value];
    }
    value
}
