//! The order in which blocks are allocated and emitted, and a guess at how often each runs.
//!
//! Hot blocks come first, each after its hot forward predecessors, with every loop in one piece and
//! otherwise in the order in which they were built. Cold blocks follow. A hot block's dominators are
//! hot, so every block comes after its dominators.

use alloc::collections::BinaryHeap;
use alloc::vec::Vec;
use core::cmp::Reverse;

use super::{Graph, Loops};
use crate::ir::{Block, Function, Opcode, Value};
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
}

#[derive(Default)]
pub(crate) struct Layout {
    order: Vec<Block>,
    last_hot: Block,
    nodes: Table<Block, Node>,
    /// Deepest first, which finishes a loop before leaving it; then earliest built.
    ready: BinaryHeap<(u32, Reverse<u32>, Block)>,
}

impl Layout {
    pub(crate) fn compute(&mut self, function: &Function, graph: &Graph, loops: &Loops) {
        self.nodes.reset(function.blocks.len(), Node::default());
        self.estimate(function, graph, loops);
        self.order.clear();
        self.ready.push((0, Reverse(0), Block::ENTRY));
        while let Some((.., block)) = self.ready.pop() {
            self.order.push(block);
            self.last_hot = block;
            for (target, _) in function.successors(block) {
                if graph.is_forward(block, target) && !self.is_cold(target) {
                    self.nodes[target].waiting -= 1;
                    if self.nodes[target].waiting == 0 {
                        let built = function.blocks[target].body.start;
                        self.ready.push((loops.entry_depth(target), Reverse(built), target));
                    }
                }
            }
        }
        let nodes = &self.nodes;
        self.order.extend(graph.order().iter().filter(|&&block| nodes[block].frequency == 0));
    }

    /// Spreads each block's frequency evenly over its hot edges, less over those that leave a loop.
    fn estimate(&mut self, function: &Function, graph: &Graph, loops: &Loops) {
        let may_be_hot = |block: Block| {
            let leaves =
                |&last: &Value| matches!(function[last].opcode, Opcode::Exit | Opcode::Crash);
            !function.is_cold(block) && !function.body(block).last().is_some_and(leaves)
        };
        self.nodes[Block::ENTRY].frequency = UNIT;
        for &block in graph.order() {
            if self.is_cold(block) {
                continue;
            }
            let frequency = self.settle(block, graph, loops);
            let targets = || function.successors(block).map(|it| it.0).filter(|&it| may_be_hot(it));
            let stays = |target| loops.entry_depth(target) >= loops.depth(block);
            let weight = |it| if !graph.is_forward(block, it) || stays(it) { TRIPS - 1 } else { 1 };
            let share = frequency / targets().map(weight).sum::<u64>().max(1);
            for target in targets().filter(|&target| graph.is_forward(block, target)) {
                self.nodes[target].frequency += (share * weight(target)).max(1);
                self.nodes[target].waiting += 1;
            }
        }
    }

    /// Turns what has flowed into a block into its frequency. Errors must not compound along a chain.
    fn settle(&mut self, block: Block, graph: &Graph, loops: &Loops) -> u64 {
        const LEAST_SHARE: u64 = 1 << 10;
        let around = if loops.is_header(block) { loops.outer(block) } else { loops.header(block) };
        let most = around.map_or(UNIT, |header| self.frequency(header));
        let most = most.min(self.frequency(graph.dominator(block))).max(1);
        let least = (around.map_or(UNIT, |header| self.frequency(header)) / LEAST_SHARE).min(most);
        let mut frequency = self.frequency(block).clamp(least, most);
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
    pub(crate) fn last_hot(&self) -> Block {
        self.last_hot
    }

    #[inline]
    pub(crate) fn frequency(&self, block: Block) -> u64 {
        self.nodes[block].frequency
    }

    /// The frequency in four bytes, for tables that have a row for every value.
    #[inline]
    pub(crate) fn heat(&self, block: Block) -> u32 {
        (self.frequency(block) >> 6).try_into().unwrap_or(u32::MAX)
    }

    #[inline]
    pub(crate) fn is_cold(&self, block: Block) -> bool {
        self.frequency(block) == 0
    }
}
