//! Block placement: the order in which blocks are allocated and emitted, and a static estimate of how often each runs, as in
//! Wu and Larus, "Static Branch Frequency and Program Profile Analysis".
//!
//! ```text
//! built:   entry, head, slow (cold), body, done    =>    placed: entry, head, body, done, slow
//! ```
//!
//! Hot blocks come first, each after its hot forward predecessors, with every loop in one piece and
//! otherwise in the order in which they were built. Cold blocks follow. A hot block's dominators are
//! hot, so every block comes after its dominators.

use alloc::collections::binary_heap::{BinaryHeap, PeekMut};
use core::mem;

use super::{Cfg, Loops};
use crate::ir::{Block, Edge, Function};
use crate::list::List;
use crate::table::Table;

/// The frequency of the entry block.
const UNIT: u64 = 1 << 16;
/// How many times a loop is taken to run.
const TRIPS: u64 = 8;
/// Frequencies stop growing here, which leaves room to add millions of them.
const CEILING: u64 = 1 << 38;

#[derive(Clone, Copy, Default)]
struct Node {
    /// Zero for a cold block.
    frequency: u64,
    /// The hot forward edges whose source is still to be placed.
    waiting: u32,
    /// Its place in reverse postorder, and the loop depth just before it.
    rank: u32,
    entry_depth: u32,
    may_be_hot: bool,
}

#[derive(Default)]
pub(crate) struct Layout {
    order: List<Block>,
    hot_count: usize,
    nodes: Table<Block, Node>,
    ready: BinaryHeap<Priority>,
}

/// Which block comes next: deepest first, which finishes a loop before leaving it; then earliest built.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Priority(u128);

impl Priority {
    const NONE: Priority = Priority(0);

    #[inline]
    fn new(depth: u32, built: u32, block: Block) -> Self {
        Self(
            [depth, !built, block.0]
                .into_iter()
                .fold(0, |all, part| all << u32::BITS | u128::from(part)),
        )
    }

    #[inline]
    fn block(self) -> Block {
        Block(self.0 as u32)
    }
}

impl Layout {
    pub(crate) fn compute(&mut self, function: &Function, cfg: &Cfg, loops: &Loops) {
        self.nodes.reset(function.blocks.len(), Node::default());
        for (rank, &block) in (0..).zip(cfg.order()) {
            let data = &function.blocks[block];
            let leaves = || !function[function.terminator(block)].opcode.returns();
            let may_be_hot = !(data.cold || data.edges.is_empty() && leaves());
            let entry_depth = loops.entry_depth(block);
            self.nodes[block] = Node { rank, entry_depth, may_be_hot, ..Node::default() };
        }
        self.estimate(function, cfg, loops);
        self.place_hot_blocks(function);
        self.hot_count = self.order.len();
        if self.hot_count < cfg.order().len() {
            let nodes = &self.nodes;
            self.order.extend(cfg.order().iter().filter(|&&block| nodes[block].frequency == 0));
        }
    }

    fn place_hot_blocks(&mut self, function: &Function) {
        self.order.clear();
        let mut next = Some(Block::ENTRY);
        while let Some(block) = next {
            self.order.push(block);
            let rank = self.nodes[block].rank;
            // The best successor usually comes next, and need not pass through the heap.
            let mut best = Priority::NONE;
            for &Edge { target, .. } in function.edges_from(block) {
                let node = &mut self.nodes[target];
                if node.rank <= rank || !node.may_be_hot {
                    continue;
                }
                node.waiting -= 1;
                if node.waiting == 0 {
                    let built = function.blocks[target].body.start;
                    let priority = Priority::new(node.entry_depth, built, target);
                    if best != Priority::NONE {
                        self.ready.push(priority.min(best));
                    }
                    best = best.max(priority);
                }
            }
            next = match self.ready.peek_mut() {
                Some(top) if best == Priority::NONE => Some(PeekMut::pop(top).block()),
                Some(mut top) if *top > best => Some(mem::replace(&mut *top, best).block()),
                _ => (best != Priority::NONE).then(|| best.block()),
            };
        }
    }

    /// Spreads each block's frequency evenly over its hot edges, less over those that leave a loop.
    fn estimate(&mut self, function: &Function, cfg: &Cfg, loops: &Loops) {
        self.nodes[Block::ENTRY].frequency = UNIT;
        for (rank, &block) in (0..).zip(cfg.order()) {
            if self.is_cold(block) {
                continue;
            }
            let (frequency, depth) = (self.settle(block, cfg, loops), loops.depth(block));
            let weight = |target: &Node| {
                let stays = (target.rank <= rank) | (target.entry_depth >= depth);
                u64::from(target.may_be_hot) * if stays { TRIPS - 1 } else { 1 }
            };
            let edges = function.edges_from(block);
            let total: u64 = edges.iter().map(|edge| weight(&self.nodes[edge.target])).sum();
            let share = frequency / total.max(1);
            for edge in edges {
                let target = &mut self.nodes[edge.target];
                if target.may_be_hot && target.rank > rank {
                    target.frequency += (share * weight(target)).max(1);
                    target.waiting += 1;
                }
            }
        }
    }

    /// Turns what has flowed into a block into its frequency. Errors must not compound along a chain.
    #[inline]
    fn settle(&mut self, block: Block, cfg: &Cfg, loops: &Loops) -> u64 {
        const LEAST_SHARE: u64 = 1 << 10;
        let around = if loops.is_header(block) { loops.outer(block) } else { loops.header(block) };
        let around = around.map_or(UNIT, |header| self.frequency(header));
        let most = around.min(self.frequency(cfg.dominator(block))).max(1);
        let mut frequency = self.frequency(block).max(around / LEAST_SHARE).min(most);
        if loops.is_header(block) {
            frequency = (frequency * TRIPS).min(CEILING);
        }
        self.nodes[block].frequency = frequency;
        frequency
    }

    #[inline]
    pub(crate) fn order(&self) -> &[Block] {
        &self.order
    }

    #[inline]
    pub(crate) fn hot_order(&self) -> &[Block] {
        &self.order[..self.hot_count]
    }

    #[inline]
    pub(crate) fn last_hot(&self) -> Block {
        self.order[self.hot_count - 1]
    }

    #[inline]
    pub(crate) fn frequency(&self, block: Block) -> u64 {
        self.nodes[block].frequency
    }

    /// The frequency in four bytes, for tables that have a row for every value.
    #[inline]
    pub(crate) fn weight(&self, block: Block) -> u32 {
        (self.frequency(block) >> 6).try_into().unwrap_or(u32::MAX)
    }

    #[inline]
    pub(crate) fn is_cold(&self, block: Block) -> bool {
        self.frequency(block) == 0
    }
}
