//! Takes the accesses to variables out of the schedule, into lists of their own. The rest of SSA construction then
//! never looks at an ordinary instruction.

use crate::analysis::Cfg;
use crate::ir::{Block, Function, Opcode, Value, Variable};
use crate::list::List;
use crate::table::{Span, Table};

#[derive(Default)]
pub(super) struct Accesses {
    /// The `get`, `set`, `unset` and `state` instructions. States stay in the schedule too.
    all: List<Value>,
    blocks: Table<Block, Span>,
}

impl Accesses {
    pub(super) fn extract(&mut self, function: &mut Function, cfg: &Cfg) {
        self.all.grow_to(function.schedule.len(), Value::NONE);
        self.blocks.resize(function.blocks.len(), Span::default());
        let (instructions, all) = (function.instructions.as_slice(), self.all.as_mut_slice());
        let mut count = 0;
        for &block in cfg.order() {
            let body = &mut function.blocks[block].body;
            let (values, first, mut kept) = (body.of_mut(&mut function.schedule), count, 0);
            // Which instructions are accesses is hard to predict, so nothing branches on it.
            for index in 0..values.len() {
                let (value, opcode) = (values[index], instructions[values[index].index()].opcode);
                let is_access = matches!(opcode, Opcode::Get | Opcode::Set | Opcode::Unset);
                (values[kept], all[count]) = (value, value);
                kept += usize::from(!is_access);
                count += usize::from(is_access | (opcode == Opcode::State));
            }
            body.end = body.start + kept as u32;
            self.blocks[block] = Span::new(first, count);
        }
    }

    /// A reachable block's, in order.
    #[inline]
    pub(super) fn of(&self, block: Block) -> &[Value] {
        self.blocks[block].of(&self.all)
    }

    /// The variables that a block sets or unsets, some perhaps twice.
    pub(super) fn written(
        &self,
        function: &Function,
        block: Block,
    ) -> impl Iterator<Item = Variable> {
        let accesses = self.of(block).iter().map(|&value| &function[value]);
        accesses
            .filter(|instruction| writes(instruction.opcode))
            .map(|instruction| instruction.variable())
    }

    /// The same as the bits of a word, for a function with no more variables than that has.
    #[inline]
    pub(super) fn written_set(&self, function: &Function, block: Block) -> u64 {
        let accesses = self.of(block).iter().map(|&value| &function[value]);
        accesses.fold(0, |all, instruction| {
            all | u64::from(writes(instruction.opcode)).wrapping_shl(instruction.variable().0)
        })
    }
}

#[inline]
fn writes(opcode: Opcode) -> bool {
    matches!(opcode, Opcode::Set | Opcode::Unset)
}
