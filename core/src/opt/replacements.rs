//! Replaces values without use lists: a pass notes each replacement as it goes, and rewrites every
//! instruction when it gets there. Definitions come before uses, so one walk in order is enough.

use crate::ir::{Block, Chunk, ChunkId, Function, Instruction, Opcode, Opcodes, Slot, Value};
use crate::table::Table;

#[derive(Default)]
pub(crate) struct Replacements {
    /// Values made since the reset are past the end, and stand for themselves.
    targets: Table<Value, Value>,
    rewritten: Table<ChunkId, bool>,
}

impl Replacements {
    pub(crate) fn reset(&mut self, function: &Function) {
        self.targets.clear();
        self.targets.extend(function.instructions.ids());
        self.rewritten.reset(function.states.chunks.len(), false);
    }

    /// `new` must be available wherever `old` is.
    #[inline]
    pub(crate) fn replace(&mut self, old: Value, new: Value) {
        self.targets[old] = new;
    }

    #[inline]
    pub(crate) fn resolve(&self, value: Value) -> Value {
        let Some(last) = self.targets.len().checked_sub(1) else { return value };
        let target = self.targets.as_slice()[value.index().min(last)];
        core::hint::select_unpredictable(value.index() <= last, target, value)
    }

    /// Rewrites an instruction's operands, guilty value and slots.
    #[inline(always)]
    pub(crate) fn apply(&mut self, function: &mut Function, value: Value) {
        const UNUSUAL: Opcodes = Opcodes::of(&[
            Opcode::Call,
            Opcode::Return,
            Opcode::Allocate,
            Opcode::Switch,
            Opcode::State,
        ]);
        let instruction = &mut function.instructions[value];
        if let Some(guilty) =
            function.sites.get_mut(instruction.site.index()).and_then(|site| site.guilty.as_mut())
        {
            *guilty = self.resolve(*guilty);
        }
        if UNUSUAL.contains(instruction.opcode) {
            return self.apply_to_lists(function, value);
        }
        // The places that it does not use resolve to themselves, and counting them would cost more.
        instruction.args = instruction.args.map(|operand| self.resolve(operand));
    }

    fn apply_to_lists(&mut self, function: &mut Function, value: Value) {
        function
            .operands_mut(value)
            .iter_mut()
            .for_each(|operand| *operand = self.resolve(*operand));
        if let Some(state) = function.as_state(value).map(|state| *function.state(state)) {
            self.apply_to_chunk(function, state.root().unwrap_or(ChunkId::NONE));
            for &(_, fields) in &function.states.removed[state.removed.range()] {
                self.apply_to_slots(
                    &function.instructions,
                    &mut function.states.fields[fields.range()],
                );
            }
        }
    }

    fn apply_to_slots(&self, instructions: &Table<Value, Instruction>, slots: &mut [Slot]) {
        for slot in slots {
            if let Some(value) = slot.value_mut() {
                *value = self.resolve(*value);
            }
            // The exit can box the raw value itself, so the state need not keep the box alive.
            if let Slot::Value(value) = *slot
                && let boxed @ Instruction { opcode: Opcode::Box, .. } = instructions[value]
            {
                *slot = Slot::Boxed(boxed.args[0], boxed.box_rule());
            }
        }
    }

    #[inline(always)]
    pub(crate) fn apply_to_edges(&self, function: &mut Function, block: Block) {
        for edge in function.blocks[block].edge_ids() {
            for argument in &mut function.lists[function.edges[edge].arguments.range()] {
                *argument = self.resolve(*argument);
            }
        }
    }

    /// Recurses once for each level of the tree.
    fn apply_to_chunk(&mut self, function: &mut Function, chunk: ChunkId) {
        if self.rewritten.get(chunk).is_none_or(|&done| done) {
            return;
        }
        self.rewritten[chunk] = true;
        match &mut function.states.chunks[chunk] {
            Chunk::Leaf(slots) => self.apply_to_slots(&function.instructions, slots),
            &mut Chunk::Branch(children) => {
                children.into_iter().for_each(|child| self.apply_to_chunk(function, child));
            }
        }
    }
}
