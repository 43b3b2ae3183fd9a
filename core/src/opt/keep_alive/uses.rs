//! Finds the uses of addresses that an owner must be kept alive past.
//!
//! Of several uses in a row, only the last needs that. But a pass may turn a check into an exit, or inline a callee
//! that exits, and what follows is then gone. So a row, a *stretch*, ends at each check and call.
//!
//! That is quadratic for a running sum of many objects' fields. Once such sums have had their share of the work, their
//! owners are kept only past each block's last use.

use alloc::vec::Vec;

use super::Inserter;
use crate::analysis::{MOST_OWNERS, dereferenced, sources};
use crate::ir::{
    Block, Builder, Charge, Effects, Fault, Function, May, Opcode, Schema, Type, Value,
};

/// How many steps through addresses with many owners each value of the function pays for.
const STEPS_PER_VALUE: usize = 4;

/// An owner of an address, or another address whose owners it shares.
#[derive(Clone, Copy)]
pub(super) struct OwnerSource {
    value: Value,
    /// For an owner: the first instruction that took an address from it, after its number in reverse postorder.
    since: (u32, Value),
}

impl OwnerSource {
    fn to(address: Value) -> OwnerSource {
        OwnerSource { value: address, since: (0, address) }
    }
}

/// Where to look for an address's owners, so that a long chain of arithmetic is not followed again from each use.
#[derive(Clone, Copy, Default)]
pub(super) struct OwnerSources([Option<OwnerSource>; MOST_OWNERS]);

impl OwnerSources {
    fn one(source: OwnerSource) -> OwnerSources {
        OwnerSources(core::array::from_fn(|place| (place == 0).then_some(source)))
    }

    fn iter(self) -> impl Iterator<Item = OwnerSource> {
        self.0.into_iter().flatten()
    }

    /// Fails if it is full.
    fn with(mut self, source: OwnerSource) -> Option<OwnerSources> {
        let place = self
            .0
            .iter_mut()
            .find(|known| known.is_none_or(|known| known.value == source.value))?;
        let known = place.get_or_insert(source);
        known.since = known.since.min(source.since);
        Some(self)
    }
}

fn collects(effects: &Effects) -> bool {
    effects.may.contains(May::COLLECT)
}

impl Inserter<'_> {
    /// Backward, so that the last use in a stretch comes first.
    pub(super) fn find_keep_alives(&mut self) -> Result<(), Fault> {
        self.find_owner_sources();
        let (function, schema) = (&*self.b.function, self.b.schema());
        if self.waits_for_collection() {
            self.tables
                .collections
                .compute(function, schema, self.cfg, |effects, _| collects(effects));
        }
        self.tables.visits.reset(function.value_count(), 0);
        self.tables.keep_alives.clear();
        self.tables.pending.clear();
        (self.tables.stretch, self.tables.steps) = (0, 0);
        for &block in self.cfg.order().iter().rev() {
            self.tables.stretch += 1;
            let last_stretch = self.tables.stretch;
            for index in self.b.function.blocks[block].body.range().rev() {
                let (function, user) = (&*self.b.function, self.b.function.schedule[index]);
                let instruction = &function[user];
                let is_call = instruction.opcode == Opcode::Call;
                let may_end = is_call || instruction.site().is_some();
                // The buffer of a suspension may lie in an object that only the resumer holds.
                let is_harmless = is_call
                    && (instruction.suspends(schema)
                        || function.effects(schema, instruction) == Effects::PURE);
                self.tables.stretch += u32::from(is_call);
                if !is_harmless {
                    for address in dereferenced(function, instruction) {
                        self.tables.pending.extend(self.tables.owner_sources[address].iter());
                    }
                    self.keep_pending(user, last_stretch)?;
                }
                self.tables.stretch += u32::from(may_end);
            }
        }
        Ok(())
    }

    fn find_owner_sources(&mut self) {
        let function = &*self.b.function;
        self.tables.defining_blocks.reset(function.value_count(), Block::NONE);
        self.tables.owner_sources.reset(function.value_count(), OwnerSources::default());
        let mut number = 0;
        for &block in self.cfg.order() {
            for value in function.defined_in(block) {
                (self.tables.defining_blocks[value], number) = (block, number + 1);
                if self.width(value) == 0 {
                    continue;
                }
                let mut operands = sources(function, &function[value]).iter();
                let merged = operands.try_fold(OwnerSources::default(), |all, &operand| {
                    self.owner_sources_of(operand, (number, value))
                        .iter()
                        .try_fold(all, OwnerSources::with)
                });
                self.tables.owner_sources[value] = merged
                    .filter(|_| function[value].opcode != Opcode::Parameter)
                    .unwrap_or(OwnerSources::one(OwnerSource::to(value)));
            }
        }
    }

    fn owner_sources_of(&self, operand: Value, since: (u32, Value)) -> OwnerSources {
        match self.is_owner(operand) {
            true => OwnerSources::one(OwnerSource { value: operand, since }),
            false => self.tables.owner_sources[operand],
        }
    }

    /// Only a collection frees a traced object. If objects also move, optimization brings no address past one, so
    /// only those that are written to pass one need their owner.
    fn waits_for_collection(&self) -> bool {
        self.ty == Type::Traced && !self.b.schema().heap().non_moving
    }

    /// Follows the pending sources to their owners, and keeps each alive past `user`. `last_stretch` is the stretch
    /// that ends the user's block.
    fn keep_pending(&mut self, user: Value, last_stretch: u32) -> Result<(), Fault> {
        let is_spent = self.tables.steps > STEPS_PER_VALUE * self.b.function.value_count();
        while let Some(OwnerSource { value, since: (_, first) }) = self.tables.pending.pop() {
            if self.is_owner(value) {
                if !self.waits_for_collection() || self.passes_collection(first, user) {
                    self.keep(user, value);
                }
            } else if !(is_spent && self.tables.visits[value] >= last_stretch) && self.is_new(value)
            {
                let before = self.tables.pending.len();
                if self.b.function[value].opcode == Opcode::Parameter {
                    self.keep_bases(user, value);
                }
                for &operand in sources(self.b.function, &self.b.function[value]) {
                    let owner_sources = self.owner_sources_of(operand, (0, value));
                    self.tables.pending.extend(owner_sources.iter());
                }
                self.tables.steps += self.tables.pending.len() - before;
                self.b.function.charge(Charge::KeepAlives, self.tables.steps)?;
            }
        }
        Ok(())
    }

    fn passes_collection(&self, address: Value, user: Value) -> bool {
        let function = &*self.b.function;
        !self.tables.collections.are_same(address, user)
            || collects(&function.effects(self.b.schema(), &function[user]))
    }

    fn keep_bases(&mut self, user: Value, parameter: Value) {
        self.tables.owners[parameter].iter().for_each(|base| self.keep(user, base));
        if self.width(parameter) < MOST_OWNERS {
            return;
        }
        // It may have more owners than base parameters. Those that are still in scope need none.
        let (function, tables) = (&*self.b.function, &mut *self.tables);
        let home = tables.defining_blocks[parameter];
        let column =
            function.parameters(home).iter().take_while(|&&other| other != parameter).count();
        for source in self.cfg.predecessors(home) {
            let argument = function.list(function.edges[source.edge].arguments)[column];
            let outer = tables.defining_blocks[argument].some();
            if outer.is_some_and(|outer| outer != home && self.cfg.dominates(outer, home)) {
                tables.pending.extend(tables.owner_sources[argument].iter());
            }
        }
    }

    fn is_new(&mut self, value: Value) -> bool {
        let stretch = self.tables.stretch;
        core::mem::replace(&mut self.tables.visits[value], stretch) != stretch
    }

    fn keep(&mut self, user: Value, owner: Value) {
        if self.is_new(owner) {
            self.tables.keep_alives.push((user, owner));
        }
    }
}

/// Repeats the `keep_alive`s that followed a call after each use of an address in its inlined body, as some paths through
/// that may never come back. The body's blocks are the function's last, from `entry` on. It stops if the budget runs out.
pub(in crate::opt) fn keep_throughout(
    function: &mut Function,
    schema: &Schema,
    entry: Block,
    continuation: Block,
) {
    let following = function.body(continuation).iter().map(|&value| &function[value]);
    let owners: Vec<Value> = following
        .map_while(|keep| (keep.opcode == Opcode::KeepAlive).then_some(keep.args[0]))
        .filter(|owner| !function.parameters(continuation).contains(owner))
        .collect();
    if owners.is_empty() {
        return;
    }
    let mut b = Builder::resume(function, schema);
    for block in (entry.0..b.function.blocks.len() as u32).map(Block) {
        let (body, edges) = b.reopen(block);
        let mut is_due = false;
        for index in body.range() {
            let value = b.function.schedule[index];
            let instruction = b.function[value];
            // Nothing may come between a call and its second result.
            if instruction.opcode != Opcode::SecondResult
                && core::mem::take(&mut is_due)
                && b.function.check_room(0).is_ok()
            {
                owners.iter().for_each(|&owner| b.keep_alive(owner));
            }
            is_due |= dereferenced(b.function, &instruction).next().is_some();
            b.set_position(b.function.position(value));
            b.keep(value);
        }
        b.close(edges);
    }
}
