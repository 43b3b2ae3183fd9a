//! The counted values that each block starts with: its parameters, and those that it or a later block mentions.

use alloc::vec::Vec;
use core::ops::Range;

use super::Counted;
use super::kinds::promise;
use crate::analysis::StateWalk;
use crate::ir::{Block, Charge, EdgeId, Fault, Function, Opcode, Type, Value};
use crate::sort::sort_by_key;
use crate::table::{Groups, Table};

/// An *entry* is one value at the start of one block, and is named by its place in `values`.
pub(super) struct Entries {
    values: Groups<Block, Value>,
    /// For an instruction, the values that its site is the last in its block to name.
    pub(super) last_named: Groups<Value, Value>,
    /// Whether the block heads a loop from which no path ends.
    pub(super) is_endless: Table<Block, bool>,
}

pub(super) fn is_counted(function: &Function, value: Value) -> bool {
    function[value].ty == Type::Counted
}

impl Entries {
    pub(super) fn of(input: Counted<'_>) -> Result<Self, Fault> {
        let Counted { function, cfg, .. } = input;
        let (mut homes, mut states) = (Table::<Value, Block>::default(), StateWalk::default());
        homes.reset(function.value_count(), Block::NONE);
        states.reset(function);
        let mut rows = function.value_count() + function.lists.len();
        let (mut pairs, mut mentions, mut named) = (Vec::new(), Vec::new(), Vec::new());
        for &block in cfg.order() {
            function.defined_in(block).for_each(|value| homes[value] = block);
            let parameters = function.parameters(block).iter();
            pairs.extend(parameters.filter(|&&p| is_counted(function, p)).map(|&p| (block, p)));
            let mut mention = |value: Value| {
                if is_counted(function, value) && homes[value].some().is_some_and(|b| b != block) {
                    mentions.push((value, block));
                }
            };
            states.forget();
            for &user in function.body(block).iter().rev() {
                let instruction = &function[user];
                function.operands(instruction).iter().copied().for_each(&mut mention);
                promise(input, instruction, true).into_iter().for_each(|(value, _)| mention(value));
                promise(input, instruction, false)
                    .into_iter()
                    .for_each(|(value, _)| mention(value));
                if let Some(site) = instruction.site() {
                    states.visit(function, site, |value| {
                        mention(value);
                        named.extend(is_counted(function, value).then_some((user, value)));
                    });
                }
            }
            function.successors(block).flat_map(|edge| edge.1).copied().for_each(mention);
            function.charge(Charge::Balance, rows + mentions.len() + named.len())?;
        }

        rows += mentions.len() + named.len();
        sort_by_key(&mut mentions, |&mention| mention);
        let (mut latest, mut pending) = (Table::<Block, Value>::default(), Vec::new());
        latest.reset(function.blocks.len(), Value::NONE);
        for (value, user) in mentions {
            pending.push(user);
            while let Some(block) = pending.pop() {
                if block != homes[value] && core::mem::replace(&mut latest[block], value) != value {
                    pairs.push((block, value));
                    pending.extend(cfg.predecessors(block).iter().map(|source| source.block));
                    rows += cfg.predecessors(block).len();
                }
            }
            function.charge(Charge::Balance, rows)?;
        }
        let (mut values, mut last_named) = (Groups::default(), Groups::default());
        values.fill(function.blocks.len(), &pairs);
        last_named.fill(function.value_count(), &named);
        Ok(Self { values, last_named, is_endless: endless_loops(input) })
    }

    pub(super) fn len(&self) -> usize {
        self.values.all().len()
    }

    pub(super) fn of_block(&self, block: Block) -> Range<usize> {
        self.values.span(block).range()
    }

    pub(super) fn value(&self, entry: usize) -> Value {
        self.values.all()[entry]
    }

    /// Each entry of an edge's target, after the value that the edge gives it.
    pub(super) fn fed_by(
        &self,
        function: &Function,
        edge: EdgeId,
    ) -> impl Iterator<Item = (Value, usize)> {
        let edge = function.edges[edge];
        let arguments = function.list(edge.arguments).iter().copied();
        let mut arguments = arguments.filter(|&argument| is_counted(function, argument));
        self.of_block(edge.target)
            .map(move |entry| (arguments.next().unwrap_or(self.value(entry)), entry))
    }
}

fn endless_loops(Counted { function, cfg, .. }: Counted<'_>) -> Table<Block, bool> {
    let (mut ends, mut is_endless) = (Table::<Block, bool>::default(), Table::default());
    ends.reset(function.blocks.len(), false);
    is_endless.reset(function.blocks.len(), false);
    let is_last = |&block: &Block| {
        matches!(
            function[function.terminator(block)].opcode,
            Opcode::Return | Opcode::TailCall | Opcode::Exit | Opcode::Crash
        )
    };
    let mut pending: Vec<Block> = cfg.order().iter().copied().filter(is_last).collect();
    while let Some(block) = pending.pop() {
        if !core::mem::replace(&mut ends[block], true) {
            pending.extend(cfg.predecessors(block).iter().map(|source| source.block));
        }
    }
    cfg.retreating_edges().iter().for_each(|&(_, header)| is_endless[header] = !ends[header]);
    is_endless
}
