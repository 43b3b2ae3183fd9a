//! Answers "can an operation of some kind run between here and there?" with one comparison.
//!
//! This is memory SSA for one kind of effect (Novillo, "Memory SSA: A Unified Approach for Sparsely Representing Memory
//! Operations"). An operation with that effect is a *clobber*, and so is a block that different clobbers flow into. If one
//! instruction dominates another, they have the same latest clobber exactly when no path between them has the effect.

use alloc::collections::BinaryHeap;

use super::Cfg;
use crate::ir::{Block, Effects, Function, Opcode, Schema, Value};
use crate::list::List;
use crate::sort::Keyed;
use crate::table::Table;

/// A pass may settle only one level of a nest of loops. Most functions need no more than this many.
const QUICK_PASSES: usize = 4;

/// The operation, or the terminator of the block in which others meet.
#[derive(Clone, Copy, PartialEq, Eq, Default)]
pub(crate) struct Clobber(Value);

#[derive(Clone, Copy, Default)]
struct Node {
    entry: Clobber,
    exit: Clobber,
    last_clobber: Option<Value>,
    is_merge: bool,
    /// Whether the search for merges has been through all that it dominates.
    is_searched: bool,
}

#[derive(Default)]
pub(crate) struct Clobbers {
    blocks: Table<Block, Node>,
    values: Table<Value, Clobber>,
    preorder: List<Block>,
    /// The blocks that have a clobber of their own and have yet to be searched from, by their depth in the dominator tree.
    starts: BinaryHeap<Keyed>,
}

impl Clobbers {
    #[cfg_attr(not(for_size), inline(always))]
    pub(crate) fn compute(
        &mut self,
        function: &Function,
        schema: &Schema,
        cfg: &Cfg,
        clobbers: fn(&Effects, Opcode) -> bool,
    ) {
        self.compute_in(QUICK_PASSES, function, schema, cfg, clobbers);
    }

    /// Searches for the merges if this many passes do not settle them.
    #[cfg_attr(not(for_size), inline(always))]
    pub(super) fn compute_in(
        &mut self,
        passes: usize,
        function: &Function,
        schema: &Schema,
        cfg: &Cfg,
        clobbers: fn(&Effects, Opcode) -> bool,
    ) {
        let clobbers = |value: Value| {
            let instruction = &function[value];
            clobbers(&function.effects(schema, instruction), instruction.opcode)
        };
        self.blocks.reset(function.blocks.len(), Node::default());
        for &block in cfg.order() {
            let last_clobber = function.body(block).iter().copied().rfind(|&value| clobbers(value));
            self.blocks[block].last_clobber = last_clobber;
        }
        if (0..passes).all(|_| self.propagate(function, cfg)) {
            self.find_merges(function, cfg);
            while self.propagate(function, cfg) {}
        }

        self.values.reset(function.value_count(), Clobber::default());
        for &block in cfg.order() {
            let mut clobber = self.blocks[block].entry;
            for value in function.defined_in(block) {
                self.values[value] = clobber;
                if clobbers(value) {
                    clobber = Clobber(value);
                }
            }
        }
    }

    /// One pass along the forward edges. Says whether a retreating edge then disagreed.
    fn propagate(&mut self, function: &Function, cfg: &Cfg) -> bool {
        for &block in cfg.order() {
            let sources = cfg.predecessors(block).iter().map(|predecessor| predecessor.block);
            let mut incoming = sources
                .filter(|&other| cfg.is_forward(other, block))
                .map(|block| self.blocks[block].exit);
            let common = incoming.next().filter(|&first| incoming.all(|clobber| clobber == first));
            let own = Clobber(function.body(block).last().copied().unwrap_or_default());
            let node = &mut self.blocks[block];
            node.entry = common.filter(|_| !node.is_merge).unwrap_or(own);
            node.exit = node.last_clobber.map_or(node.entry, Clobber);
        }
        let mut changed = false;
        for &(source, target) in cfg.retreating_edges().iter().rev() {
            if !self.blocks[target].is_merge
                && self.blocks[source].exit != self.blocks[target].entry
            {
                self.blocks[target].is_merge = true;
                changed = true;
            }
        }
        changed
    }

    /// Marks the iterated dominance frontier of the blocks that have a clobber, as in Sreedhar and Gao's "A Linear Time
    /// Algorithm for Placing Phi-Nodes". Deeper blocks go first, so what one search has passed, no other needs.
    #[cold]
    fn find_merges(&mut self, function: &Function, cfg: &Cfg) {
        let Self { blocks, preorder, starts, .. } = self;
        cfg.dominator_preorder(preorder);
        let is_start = |node: &Node| node.is_merge || node.last_clobber.is_some();
        let known = preorder.iter().filter(|&&block| is_start(&blocks[block]));
        starts.extend(known.map(|&block| Keyed::new(cfg.depth(block), block)));
        while let Some(start) = starts.pop() {
            let mut rest = cfg.region(start.row()).places();
            while let Some(&block) = rest.of(preorder).first() {
                if core::mem::replace(&mut blocks[block].is_searched, true) {
                    rest.start = cfg.region(block).places().end;
                    continue;
                }
                rest.start += 1;
                for (target, _) in function.successors(block) {
                    let depth = cfg.depth(target);
                    if depth <= start.key() && !blocks[target].is_merge {
                        blocks[target].is_merge = true;
                        starts.push(Keyed::new(depth, target));
                    }
                }
            }
        }
    }

    /// Whether `barrier` is the last on every path to `later`.
    pub(crate) fn is_latest(&self, clobber: Value, later: Value) -> bool {
        self.values[later] == Clobber(clobber)
    }

    /// Whether no clobber lies between `earlier` and `later`, which it dominates. A constant is in no block, and may be
    /// newer than the analysis.
    #[inline]
    pub(crate) fn are_same(&self, earlier: Value, later: Value) -> bool {
        self.values.get(earlier).copied().unwrap_or_default() == self.values[later]
    }
}
