//! Natural loops and their nesting. A loop is named by its header.
//!
//! A cycle with several entries is no loop here. That costs it only the favour of the heuristics.

use super::Cfg;
use crate::ir::{Block, Function};
use crate::list::List;
use crate::table::Table;

#[derive(Clone, Copy)]
struct Node {
    /// The innermost loop around the block. A header is in its own.
    header: Block,
    /// For a header, the loop around its own.
    outer: Block,
    /// While loops are being found: a header further out, as in a union-find.
    shortcut: Block,
    depth: u32,
}

#[derive(Default)]
pub(crate) struct Loops {
    nodes: Table<Block, Node>,
    pending: List<Block>,
}

impl Loops {
    pub(crate) fn compute(&mut self, function: &Function, cfg: &Cfg) {
        let node =
            Node { header: Block::NONE, outer: Block::NONE, shortcut: Block::NONE, depth: 0 };
        self.nodes.reset(function.blocks.len(), node);
        if cfg.retreating_edges().is_empty() {
            return;
        }
        for &(source, target) in cfg.retreating_edges() {
            if cfg.dominates(target, source) {
                self.nodes[target].header = target;
            }
        }
        for &block in cfg.order().iter().rev() {
            if self.is_header(block) {
                let sources = cfg.predecessors(block).iter().map(|predecessor| predecessor.block);
                self.pending.extend(sources.filter(|&source| cfg.dominates(block, source)));
                self.claim(block, cfg);
            }
        }
        for &block in cfg.order() {
            let Node { header, outer, .. } = self.nodes[block];
            let depth_of = |header: Block| header.some().map_or(0, |block| self.nodes[block].depth);
            self.nodes[block].depth =
                if header == block { depth_of(outer) + 1 } else { depth_of(header) };
        }
    }

    /// Walks back from the pending latches to `header`, stepping over the inner loops already found.
    fn claim(&mut self, header: Block, cfg: &Cfg) {
        while let Some(block) = self.pending.pop() {
            let block = self.outermost(block);
            if block == header {
                continue;
            }
            let node = &mut self.nodes[block];
            if node.header == block {
                node.outer = header;
            } else {
                node.header = header;
            }
            node.shortcut = header;
            self.pending
                .extend(cfg.predecessors(block).iter().map(|predecessor| predecessor.block));
        }
    }

    fn outermost(&mut self, mut block: Block) -> Block {
        while let Some(next) = self.nodes[block].shortcut.some() {
            self.nodes[block].shortcut = self.nodes[next].shortcut.some().unwrap_or(next);
            block = next;
        }
        block
    }

    /// The header of the innermost loop around a block.
    #[inline]
    pub(crate) fn header(&self, block: Block) -> Option<Block> {
        self.nodes[block].header.some()
    }

    #[inline]
    pub(crate) fn is_header(&self, block: Block) -> bool {
        self.nodes[block].header == block
    }

    /// The header of the loop around the loop that `header` heads.
    #[inline]
    pub(crate) fn outer(&self, header: Block) -> Option<Block> {
        self.nodes[header].outer.some()
    }

    #[inline]
    pub(crate) fn depth(&self, block: Block) -> u32 {
        self.nodes[block].depth
    }

    /// The depth just before the block: a header's own loop does not count.
    #[inline]
    pub(crate) fn entry_depth(&self, block: Block) -> u32 {
        self.depth(block) - u32::from(self.is_header(block))
    }
}
