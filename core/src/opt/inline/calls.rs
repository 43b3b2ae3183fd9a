//! Lists a function's calls, with how often each runs and what is known of its arguments.

use super::region::entry_count;
use crate::ir::{Block, Function, Instruction, Opcode, Schema, TypeSet, Value};
use crate::list::List;
use crate::opt::PassContext;
use crate::table::{Span, Table};

/// The weight of a call that runs once each time its function is entered.
pub(super) const ENTRY_WEIGHT: u64 = 1 << 16;
/// Without counts, how many times a loop is taken to run.
const TRIPS: u64 = 8;

#[derive(Clone, Copy)]
pub(super) struct Call {
    pub(super) value: Value,
    pub(super) block: Block,
    pub(super) weight: u64,
    /// The arguments' types, in `Calls::types`.
    pub(super) types: Span,
}

#[derive(Default)]
pub(super) struct Calls {
    /// Those of one block are in order.
    pub(super) list: List<Call>,
    pub(super) types: List<TypeSet>,
}

impl Calls {
    /// The function must have just been simplified. `weights` is scratch: each block's weight at its end.
    pub(super) fn find(
        &mut self,
        function: &Function,
        schema: &Schema,
        context: &mut PassContext,
        weights: &mut Table<Block, u64>,
    ) {
        self.list.clear();
        self.types.clear();
        if !function.may_have(&[Opcode::Call, Opcode::TailCall]) {
            return;
        }
        context.require_loops(function);
        let entries = u64::from(entry_count(function).unwrap_or(1).max(1));
        weights.reset(function.blocks.len(), ENTRY_WEIGHT);
        for &block in context.cfg.order() {
            let (loops, dominator) = (context.loops(), context.cfg.dominator(block));
            let mut weight = weights[dominator];
            if function.is_cold(block) {
                weight = weight.min(1);
            } else if loops.depth(block) != loops.depth(dominator) {
                weight = match loops.is_header(block) {
                    true => weight.saturating_mul(TRIPS),
                    false => weight.div_ceil(TRIPS),
                };
            }
            for &value in function.body(block) {
                let instruction = &function[value];
                if instruction.opcode == Opcode::Count {
                    weight = (ENTRY_WEIGHT * u64::from(instruction.count())).div_ceil(entries);
                } else if instruction.opcode.calls()
                    && !instruction.suspends(schema)
                    && instruction.variant != Instruction::REPEATED_CALL
                {
                    let skipped = schema[instruction.callee()].target.address_operands();
                    let (arguments, known) =
                        (instruction.list().range().skip(skipped), &context.types.argument_types);
                    let types =
                        arguments.map(|index| known.get(index).copied().unwrap_or(TypeSet::ANY));
                    let types = Span::append(&mut self.types, types);
                    self.list.push(Call { value, block, weight, types });
                }
            }
            weights[block] = weight;
        }
    }
}
