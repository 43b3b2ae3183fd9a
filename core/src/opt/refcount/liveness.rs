//! Liveness of counted values: on entering each block, and up to which point within it.

use crate::analysis::{Cfg, Loops, StateWalk};
use crate::ir::{Block, Fault, Function, Opcode, Schema, Type, Value};
use crate::list::List;
use crate::sort::Keyed;
use crate::table::{Groups, Table};

/// A point within a block. An instruction takes its stolen operands at an even one, and needs the others
/// and its site's values up to the next.
pub(super) type ProgramPoint = u32;

/// When the block's edges are taken.
pub(super) const END: ProgramPoint = ProgramPoint::MAX;

pub(super) fn program_point(number: usize) -> ProgramPoint {
    2 * (number as ProgramPoint + 1)
}

/// Whether a value is counted, and stands in a block.
pub(super) fn is_tracked(function: &Function, value: Value) -> bool {
    function[value].ty == Type::Counted && !function[value].opcode.is_floating()
}

#[derive(Default)]
pub(super) struct Liveness {
    /// The live-in values of each block, without its own parameters.
    pub(super) on_entry: Groups<Block, Value>,
    /// Each value that a block defines or uses, and the last moment at which it does. The latest come first.
    pub(super) ends: Groups<Block, (Value, ProgramPoint)>,
    entry_pairs: List<(Block, Value)>,
    end_pairs: List<(Block, (Value, ProgramPoint))>,
    /// The blocks that use a value from another, each keyed by that value.
    nonlocal_uses: List<Keyed>,
    defining_blocks: Table<Value, Block>,
    /// The latest block in which each value was met, and the latest value found live in each block.
    met_in: Table<Value, Block>,
    marks: Table<Block, Value>,
    /// By header: whether the loop may give up a reference or run the program's code.
    may_release: Table<Block, bool>,
    pending: List<Block>,
    states: StateWalk,
}

impl Liveness {
    pub(super) fn compute(
        &mut self,
        function: &Function,
        schema: &Schema,
        cfg: &Cfg,
        loops: &Loops,
    ) -> Result<(), Fault> {
        self.end_pairs.clear();
        self.nonlocal_uses.clear();
        self.defining_blocks.reset(function.value_count(), Block::NONE);
        self.met_in.reset(function.value_count(), Block::NONE);
        self.states.reset(function);
        for &block in cfg.order() {
            self.scan(function, schema, block);
            function.check_room(self.end_pairs.len())?;
        }
        self.ends.fill(function.blocks.len(), &self.end_pairs);
        self.extend_through_read_only_loops(function, schema, cfg, loops);
        self.propagate_live_in(function, cfg)
    }

    /// Backward, so that the first mention of a value is its last.
    fn scan(&mut self, function: &Function, schema: &Schema, block: Block) {
        let Self { defining_blocks, met_in, end_pairs, nonlocal_uses, states, .. } = self;
        let (parameters, body) = (function.parameters(block), function.body(block));
        parameters.iter().chain(body).for_each(|&value| defining_blocks[value] = block);
        let mut meet = |value: Value, program_point: ProgramPoint| {
            if is_tracked(function, value) && core::mem::replace(&mut met_in[value], block) != block
            {
                end_pairs.push((block, (value, program_point)));
                nonlocal_uses.extend(
                    (defining_blocks[value] != block).then_some(Keyed::new(value.0, block)),
                );
            }
        };
        function.successors(block).flat_map(|edge| edge.1).for_each(|&value| meet(value, END));
        states.forget();
        for (number, &value) in body.iter().enumerate().rev() {
            let (instruction, now) = (&function[value], program_point(number));
            // The state of a `try_drop` is from before it, when the frame still holds what is dropped.
            let dropped = (instruction.opcode == Opcode::TryDrop).then_some(instruction.args[0]);
            if let Some(site) = instruction.site() {
                states.visit(function, site, |named| {
                    (Some(named) != dropped).then(|| meet(named, now + 1));
                });
            }
            let operands = || function.operands(instruction).iter().copied().enumerate();
            // What a tail call lends is kept alive by this function's caller, so any count of our own can go.
            let lends = instruction.opcode != Opcode::TailCall;
            let lent =
                operands().filter(|&(index, _)| lends && !function.steals(schema, value, index));
            if instruction.opcode != Opcode::HasType {
                lent.for_each(|(_, operand)| meet(operand, now + 1));
                operands().for_each(|(_, operand)| meet(operand, now));
            }
            meet(value, now);
        }
        parameters.iter().for_each(|&parameter| meet(parameter, 0));
    }

    /// A parameter that starts out owned would have to be owned on every iteration. In a loop that only
    /// reads, its first value is therefore kept to the end, and the parameter borrows.
    fn extend_through_read_only_loops(
        &mut self,
        function: &Function,
        schema: &Schema,
        cfg: &Cfg,
        loops: &Loops,
    ) {
        self.may_release.reset(function.blocks.len(), false);
        for &block in cfg.order().iter().rev() {
            let Some(header) = loops.header(block) else { continue };
            self.may_release[header] |= function.body(block).iter().any(|&value| {
                let instruction = &function[value];
                matches!(instruction.opcode, Opcode::Exchange | Opcode::Allocate)
                    || instruction.opcode.drops()
                    || instruction.opcode == Opcode::Call
                        && function.effects(schema, instruction).is_visible()
            });
            if block != header {
                continue;
            }
            let mut entries = cfg
                .predecessors(header)
                .iter()
                .filter(|predecessor| !cfg.dominates(header, predecessor.block));
            if self.may_release[header] {
                loops.outer(header).into_iter().for_each(|outer| self.may_release[outer] = true);
            } else if let (Some(only), None) = (entries.next(), entries.next()) {
                let arguments = function.list(function.edges[only.edge].arguments).iter();
                let firsts = arguments.filter(|&&argument| is_tracked(function, argument));
                self.nonlocal_uses.extend(firsts.map(|first| Keyed::new(first.0, header)));
            }
        }
    }

    /// Follows each value backward from its uses to its definition.
    fn propagate_live_in(&mut self, function: &Function, cfg: &Cfg) -> Result<(), Fault> {
        self.entry_pairs.clear();
        self.marks.reset(function.blocks.len(), Value::NONE);
        self.nonlocal_uses.sort_unstable();
        for used in &self.nonlocal_uses {
            let value = Value(used.key());
            self.pending.push(used.row());
            while let Some(block) = self.pending.pop() {
                if block != self.defining_blocks[value] && self.marks[block] != value {
                    self.marks[block] = value;
                    self.entry_pairs.push((block, value));
                    self.pending.extend(
                        cfg.predecessors(block).iter().map(|predecessor| predecessor.block),
                    );
                }
            }
            function.check_room(self.end_pairs.len() + self.entry_pairs.len())?;
        }
        self.on_entry.fill(function.blocks.len(), &self.entry_pairs);
        Ok(())
    }
}
