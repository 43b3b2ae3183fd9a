//! Replaces values without use lists: a pass notes each replacement as it goes, and rewrites every
//! instruction when it gets there. Definitions come before uses, so one walk in order is enough.

use core::hint::select_unpredictable;

use crate::ir::{Block, Chunk, ChunkId, Function, Instruction, Opcode, Schema, Slot, Trait, Value};
use crate::list::List;
use crate::table::Table;

#[derive(Default)]
pub(crate) struct Replacements {
    /// By [`row`]. Values past the end are newer than the reset, and stand for themselves.
    targets: List<Value>,
    /// No site before this one has a guilty value. Most functions have none, and so no branch on who has a site.
    first_blaming: u32,
    is_empty: bool,
    rewritten: Table<ChunkId, bool>,
}

/// The first row is for the absence of a value, so that a branch on the table's end is predictable.
#[inline]
fn row(value: Value) -> usize {
    value.0.wrapping_add(1) as usize
}

impl Replacements {
    pub(crate) fn reset(&mut self, function: &Function) {
        self.targets.clear();
        // The processor can guess how far a loop goes that ends at one of few places.
        const GRAIN: u32 = 32;
        let rows = (function.value_count() as u32 + 1).next_multiple_of(GRAIN);
        self.targets.extend((0..rows).map(|row| Value(row.wrapping_sub(1))));
        self.first_blaming =
            function.sites.iter().take_while(|site| site.guilty.is_none()).count() as u32;
        self.is_empty = true;
        self.rewritten.reset(function.states.chunks.len(), false);
    }

    /// `new` must be available wherever `old` is.
    #[inline]
    pub(crate) fn replace(&mut self, old: Value, new: Value) {
        (self.targets[row(old)], self.is_empty) = (new, false);
    }

    #[inline]
    pub(crate) fn resolve(&self, value: Value) -> Value {
        self.targets.get(row(value)).copied().unwrap_or(value)
    }

    /// Rewrites an instruction's operands, guilty value and slots, and gives the result.
    #[inline(always)]
    pub(crate) fn apply(
        &mut self,
        function: &mut Function,
        schema: &Schema,
        value: Value,
    ) -> Instruction {
        let place = &mut function.instructions[value];
        let mut instruction = *place;
        if instruction.opcode.is(Trait::KeepsList) {
            self.apply_to_lists(function, schema, value);
            instruction = function[value];
        } else {
            // The places that it does not use resolve to themselves, and counting them would cost more.
            let [first, second, third] = instruction.args;
            instruction.args = [self.resolve(first), self.resolve(second), self.resolve(third)];
            place.args = instruction.args;
        }
        if instruction.site.0.wrapping_add(1) > self.first_blaming
            && let Some(guilty) = &mut function.sites[instruction.site].guilty
        {
            *guilty = self.resolve(*guilty);
        }
        instruction
    }

    #[inline(never)]
    fn apply_to_lists(&mut self, function: &mut Function, schema: &Schema, value: Value) {
        if function[value].opcode != Opcode::State {
            function
                .operands_mut(value)
                .iter_mut()
                .for_each(|operand| *operand = self.resolve(*operand));
        } else if function.may_have(&[Opcode::Box]) {
            self.apply_to_state(function, Some(schema), value);
        } else if !self.is_empty {
            self.apply_to_state(function, None, value);
        }
    }

    /// Rewrites every use. Only the states from this place in the schedule on can be reached.
    pub(crate) fn apply_everywhere(&mut self, function: &mut Function, first: usize) {
        self.apply_to_all_operands(function);
        if function.may_have(&[Opcode::State]) {
            for index in first..function.schedule.len() {
                self.apply_to_state(function, None, function.schedule[index]);
            }
        }
    }

    /// Rewrites every operand, argument and guilty value at once, which takes no branch on an opcode.
    pub(crate) fn apply_to_all_operands(&self, function: &mut Function) {
        for instruction in function.instructions.iter_mut() {
            let (arity, [first, second, _]) = (instruction.opcode.arity(), instruction.args);
            // The first place is blank if it is not an operand. The others may hold bits or a list.
            instruction.args[0] = self.resolve(first);
            let resolved = self.resolve(select_unpredictable(arity > 1, second, Value::NONE));
            instruction.args[1] = select_unpredictable(arity > 1, resolved, second);
            if arity > 2 {
                instruction.args[2] = self.resolve(instruction.args[2]);
            }
        }
        let guilty = function.sites.iter_mut().filter_map(|site| site.guilty.as_mut());
        guilty.for_each(|value| *value = self.resolve(*value));
        function.lists.iter_mut().for_each(|value| *value = self.resolve(*value));
    }

    /// Rewrites the slots of an instruction, if it is a state. Given the schema, it also leaves to exits the boxes
    /// that have no identity.
    #[inline]
    pub(crate) fn apply_to_state(
        &mut self,
        function: &mut Function,
        schema: Option<&Schema>,
        value: Value,
    ) {
        if let Some(state) = function.as_state(value).map(|state| *function.state(state)) {
            self.apply_to_chunk(function, schema, state.root().unwrap_or(ChunkId::NONE));
            for &(_, fields) in state.removed.of(&function.states.removed) {
                self.apply_to_slots(
                    &function.instructions,
                    schema,
                    fields.of_mut(&mut function.states.fields),
                );
            }
        }
    }

    fn apply_to_slots(
        &self,
        instructions: &Table<Value, Instruction>,
        schema: Option<&Schema>,
        slots: &mut [Slot],
    ) {
        for slot in slots {
            if let Some(value) = slot.value_mut() {
                *value = self.resolve(*value);
            }
            // The exit can box the raw value itself, so the state need not keep the box alive.
            if let Some(schema) = schema
                && let Slot::Value(value) = *slot
                && let boxed @ Instruction { opcode: Opcode::Box, .. } = &instructions[value]
                && !schema.has_identity(boxed.box_rule())
            {
                *slot = Slot::Boxed(self.resolve(boxed.args[0]), boxed.box_rule());
            }
        }
    }

    #[inline(always)]
    pub(crate) fn apply_to_edges(&self, function: &mut Function, block: Block) {
        if self.is_empty {
            return;
        }
        for edge in function.blocks[block].edges.of(&function.edges) {
            for index in edge.arguments.range() {
                function.lists[index] = self.resolve(function.lists[index]);
            }
        }
    }

    #[inline]
    fn apply_to_chunk(&mut self, function: &mut Function, schema: Option<&Schema>, chunk: ChunkId) {
        if self.rewritten.get_mut(chunk.index()).is_some_and(|done| !core::mem::replace(done, true))
        {
            self.rewrite_chunk(function, schema, chunk);
        }
    }

    /// Recurses once for each level of the tree.
    #[inline(never)]
    fn rewrite_chunk(&mut self, function: &mut Function, schema: Option<&Schema>, chunk: ChunkId) {
        match &mut function.states.chunks[chunk] {
            Chunk::Leaf(slots) => self.apply_to_slots(&function.instructions, schema, slots),
            &mut Chunk::Branch(children) => {
                children.into_iter().for_each(|child| self.apply_to_chunk(function, schema, child));
            }
        }
    }
}
