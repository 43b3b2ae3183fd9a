//! Answers "can an operation of some kind run between here and there?" with one comparison.
//!
//! Such an operation is a barrier. Each barrier starts an epoch, as does each block that different
//! epochs flow into. If one instruction dominates another, they have the same epoch exactly when no
//! path from the first to the second meets a barrier.

use alloc::collections::BinaryHeap;
use alloc::vec::Vec;

use super::Graph;
use crate::ir::{Block, Effects, Function, Schema, Value};
use crate::sort::Keyed;
use crate::table::Table;

/// A pass may settle only one level of a nest of loops. Most functions need no more than this many.
const QUICK_PASSES: usize = 4;

/// Named by the barrier that starts it, or by the terminator of the block that does.
#[derive(Clone, Copy, PartialEq, Eq, Default)]
pub(crate) struct Epoch(Value);

#[derive(Clone, Copy, Default)]
struct Node {
    entry: Epoch,
    exit: Epoch,
    last_barrier: Option<Value>,
    is_merge: bool,
    /// Whether the search for merges has been through all that it dominates.
    is_searched: bool,
}

#[derive(Default)]
pub(crate) struct Epochs {
    blocks: Table<Block, Node>,
    values: Table<Value, Epoch>,
    preorder: Vec<Block>,
    /// The blocks that start an epoch and have yet to be searched from, by their depth in the dominator tree.
    starts: BinaryHeap<Keyed>,
}

impl Epochs {
    pub(crate) fn compute(
        &mut self,
        function: &Function,
        schema: &Schema,
        graph: &Graph,
        is_barrier: impl Fn(&Effects) -> bool,
    ) {
        self.compute_in(QUICK_PASSES, function, schema, graph, is_barrier);
    }

    /// Searches for the merges if this many passes do not settle them.
    #[inline]
    pub(super) fn compute_in(
        &mut self,
        passes: usize,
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
        if (0..passes).all(|_| self.propagate(function, graph)) {
            self.find_merges(function, graph);
            while self.propagate(function, graph) {}
        }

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

    /// Marks the iterated dominance frontier of the blocks that start an epoch, as in Sreedhar and Gao's "A Linear Time
    /// Algorithm for Placing Phi-Nodes". Deeper blocks go first, so what one search has passed, no other needs.
    #[cold]
    fn find_merges(&mut self, function: &Function, graph: &Graph) {
        let Self { blocks, preorder, starts, .. } = self;
        graph.dominator_preorder(preorder);
        let is_start = |node: &Node| node.is_merge || node.last_barrier.is_some();
        let known = preorder.iter().filter(|&&block| is_start(&blocks[block]));
        starts.extend(known.map(|&block| Keyed::new(graph.depth(block), block)));
        while let Some(start) = starts.pop() {
            let mut rest = graph.region(start.row()).places();
            while let Some(&block) = rest.of(preorder).first() {
                if core::mem::replace(&mut blocks[block].is_searched, true) {
                    rest.start = graph.region(block).places().end;
                    continue;
                }
                rest.start += 1;
                for (target, _) in function.successors(block) {
                    let depth = graph.depth(target);
                    if depth <= start.key() && !blocks[target].is_merge {
                        blocks[target].is_merge = true;
                        starts.push(Keyed::new(depth, target));
                    }
                }
            }
        }
    }

    /// Whether `barrier` is the last on every path to `later`.
    pub(crate) fn is_latest(&self, barrier: Value, later: Value) -> bool {
        self.values[later] == Epoch(barrier)
    }

    /// Whether no barrier lies between `earlier` and `later`, which it dominates. A constant is in no block, and may be
    /// newer than the analysis.
    #[inline]
    pub(crate) fn are_same(&self, earlier: Value, later: Value) -> bool {
        self.values.get(earlier).copied().unwrap_or_default() == self.values[later]
    }
}
