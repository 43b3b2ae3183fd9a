//! Answers "can an operation of some kind run between here and there?" with one comparison.
//!
//! Such an operation is a barrier. Each barrier starts an epoch, as does each block that different
//! epochs flow into. If one instruction dominates another, they have the same epoch exactly when no
//! path from the first to the second meets a barrier.

use super::Graph;
use crate::ir::{Block, Effects, Function, Schema, Value};
use crate::table::Table;

/// Named by the barrier that starts it, or by the terminator of the block that does.
#[derive(Clone, Copy, PartialEq, Eq, Default)]
pub(crate) struct Epoch(Value);

#[derive(Clone, Copy, Default)]
struct Node {
    entry: Epoch,
    exit: Epoch,
    last_barrier: Option<Value>,
    is_merge: bool,
}

#[derive(Default)]
pub(crate) struct Epochs {
    blocks: Table<Block, Node>,
    values: Table<Value, Epoch>,
}

impl Epochs {
    pub(crate) fn compute(
        &mut self,
        function: &Function,
        schema: &Schema,
        graph: &Graph,
        is_barrier: impl Fn(&Effects) -> bool,
    ) {
        let is_barrier = |value: Value| is_barrier(&function.effects(schema, &function[value]));
        self.blocks.reset(function.blocks.len(), Node::default());
        for &block in graph.order() {
            let last_barrier = function.body(block).iter().copied().rfind(|&it| is_barrier(it));
            self.blocks[block].last_barrier = last_barrier;
        }
        while self.propagate(function, graph) {}

        self.values.reset(function.value_count(), Epoch::default());
        for &block in graph.order() {
            let mut epoch = self.blocks[block].entry;
            for value in function.defined_in(block) {
                self.values[value] = epoch;
                if is_barrier(value) {
                    epoch = Epoch(value);
                }
            }
        }
    }

    /// One pass along the forward edges. Says whether a retreating edge then disagreed.
    fn propagate(&mut self, function: &Function, graph: &Graph) -> bool {
        for &block in graph.order() {
            let sources = graph.predecessors(block).iter().map(|it| it.block);
            let mut incoming =
                sources.filter(|&it| graph.is_forward(it, block)).map(|it| self.blocks[it].exit);
            let common = incoming.next().filter(|&first| incoming.all(|epoch| epoch == first));
            let own = Epoch(function.body(block).last().copied().unwrap_or_default());
            let node = &mut self.blocks[block];
            node.entry = common.filter(|_| !node.is_merge).unwrap_or(own);
            node.exit = node.last_barrier.map_or(node.entry, Epoch);
        }
        let mut changed = false;
        for &(source, target) in graph.retreating_edges().iter().rev() {
            if !self.blocks[target].is_merge
                && self.blocks[source].exit != self.blocks[target].entry
            {
                self.blocks[target].is_merge = true;
                changed = true;
            }
        }
        changed
    }

    /// Whether `barrier` is the last on every path to `later`.
    pub(crate) fn is_latest(&self, barrier: Value, later: Value) -> bool {
        self.values[later] == Epoch(barrier)
    }

    /// Whether no barrier lies between `earlier` and `later`, which it dominates.
    #[inline]
    pub(crate) fn are_same(&self, earlier: Value, later: Value) -> bool {
        self.values[earlier] == self.values[later]
    }
}
