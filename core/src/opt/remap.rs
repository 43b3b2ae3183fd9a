//! Makes a copy of a state in which some slots hold other values, sharing every chunk that is the same.

use crate::ir::{
    Chunk, ChunkId, EdgeId, Function, Instruction, Opcode, Slot, Slots, StateData, Type, Value,
};
use crate::table::{Span, Table};

/// Where a copy's parts come from, and what each value becomes.
pub(super) trait Mapping {
    /// The function that is written.
    fn target(&mut self) -> &mut Function;
    fn value(&mut self, value: Value) -> Value;

    /// The function that is read.
    fn source(&mut self) -> &Function {
        self.target()
    }

    /// False only for a chunk that is known to need no change.
    fn may_change(&self, _chunk: ChunkId) -> bool {
        true
    }

    /// Maps the operands of one of the target's instructions in place.
    fn rewrite_operands(&mut self, user: Value) {
        for index in 0..self.target().operands_mut(user).len() {
            let operand = self.target().operands_mut(user)[index];
            let operand = self.value(operand);
            self.target().operands_mut(user)[index] = operand;
        }
    }

    /// Maps the arguments of a run of the target's edges in place.
    fn rewrite_arguments(&mut self, edges: Span) {
        for edge in (edges.start..edges.end).map(EdgeId) {
            for index in self.target().edges[edge].arguments.range() {
                let argument = self.target().lists[index];
                let argument = self.value(argument);
                self.target().lists[index] = argument;
            }
        }
    }

    fn slot(&mut self, mut slot: Slot) -> Slot {
        if let Some(value) = slot.value_mut() {
            *value = self.value(*value);
        }
        slot
    }
}

#[derive(Default)]
pub(super) struct Remapper {
    round: u32,
    /// For each of the source's chunks: the round in which it was last copied, and the copy.
    copies: Table<ChunkId, (u32, ChunkId)>,
}

impl Remapper {
    pub(super) fn reset(&mut self, source: &Function) {
        self.round = 1;
        self.copies.reset(source.states.chunks.len(), (0, ChunkId::NONE));
    }

    /// Call it whenever the mapping changes.
    pub(super) fn forget(&mut self) {
        self.round += 1;
    }

    /// The data of a copy of the source's state. Its parent is still the original's.
    pub(super) fn state(&mut self, mapping: &mut impl Mapping, state: StateData) -> StateData {
        let root = self.chunk(mapping, state.root().unwrap_or(ChunkId::NONE));
        let first_handler = mapping.target().states.handlers.len();
        for index in state.handlers.range() {
            let handler = mapping.source().states.handlers[index];
            mapping.target().states.handlers.push(handler);
        }
        let first_object = mapping.target().states.removed.len();
        for index in state.removed.range() {
            let (object, fields) = mapping.source().states.removed[index];
            let (object, first_field) =
                (mapping.value(object), mapping.target().states.fields.len());
            for index in fields.range() {
                let field = mapping.source().states.fields[index];
                let field = mapping.slot(field);
                mapping.target().states.fields.push(field);
            }
            let states = &mut mapping.target().states;
            states.removed.push((object, Span::new(first_field, states.fields.len())));
        }
        let states = &mapping.target().states;
        let (handlers, removed) = (
            Span::new(first_handler, states.handlers.len()),
            Span::new(first_object, states.removed.len()),
        );
        StateData { slots: Slots::Tree(root), handlers, removed, ..state }
    }

    /// Recurses once for each level of the tree.
    fn chunk(&mut self, mapping: &mut impl Mapping, chunk: ChunkId) -> ChunkId {
        let Some(&(round, copy)) = self.copies.get(chunk).filter(|_| mapping.may_change(chunk))
        else {
            return chunk;
        };
        if round == self.round {
            return copy;
        }
        let content = match mapping.source().states.chunks[chunk] {
            Chunk::Leaf(slots) => Chunk::Leaf(slots.map(|slot| mapping.slot(slot))),
            Chunk::Branch(children) => {
                Chunk::Branch(children.map(|child| self.chunk(mapping, child)))
            }
        };
        self.copies[chunk] = (self.round, mapping.target().states.intern(content));
        self.copies[chunk].1
    }
}

/// Adds a state's data, and returns the instruction for it.
pub(super) fn state_instruction(function: &mut Function, state: StateData) -> Instruction {
    Instruction::new(Opcode::State, Type::Void, [])
        .with_immediate(function.states.data.add(state).0)
}
