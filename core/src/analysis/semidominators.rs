//! Semidominators, after Lengauer and Tarjan's "A Fast Algorithm for Finding Dominators in a Flowgraph".
//!
//! Number the blocks as a depth-first search meets them. A block's semidominator is the earliest one with a path to
//! it that passes only later blocks. Its immediate dominator is then the nearest block that dominates both its
//! semidominator and its parent in the search, as Georgiadis showed. Both come before it in reverse postorder, so
//! cycles need no iteration. With path compression it takes `m log n` steps for `m` edges and `n` blocks.

use super::Cfg;
use crate::ir::{Block, EdgeId, Function};
use crate::list::List;
use crate::table::{Span, Table};

#[derive(Clone, Copy)]
struct Node {
    /// Its place in `preorder`.
    number: u32,
    parent: Block,
    /// The number of its semidominator.
    semidominator: u32,
    /// Once it is done: an ancestor, and the least `semidominator` on the way there, without that ancestor's own.
    shortcut: Block,
    least: u32,
}

const UNSEEN: Node = Node {
    number: u32::MAX,
    parent: Block::NONE,
    semidominator: 0,
    shortcut: Block::NONE,
    least: 0,
};

#[derive(Default)]
pub(super) struct Semidominators {
    nodes: Table<Block, Node>,
    preorder: List<Block>,
    stack: List<(Block, Span)>,
    path: List<Block>,
}

impl Semidominators {
    /// Needs only the graph's predecessors.
    pub(super) fn compute(&mut self, function: &Function, cfg: &Cfg) {
        self.search(function);
        for number in (1..self.preorder.len()).rev() {
            let block = self.preorder[number];
            let sources = cfg.predecessors(block).iter();
            let least = sources.map(|source| self.least_above(source.block)).min().unwrap_or(0);
            let node = &mut self.nodes[block];
            (node.semidominator, node.shortcut, node.least) = (least, node.parent, least);
        }
    }

    /// A block's parent in the search, and its semidominator.
    pub(super) fn of(&self, block: Block) -> [Block; 2] {
        let Node { parent, semidominator, .. } = self.nodes[block];
        [parent, self.preorder[semidominator as usize]]
    }

    /// Takes edges last first, as the graph's own search does, so that a block's ancestors here have lower ranks there.
    fn search(&mut self, function: &Function) {
        self.nodes.reset(function.blocks.len(), UNSEEN);
        self.preorder.clear();
        self.enter(function, Block::ENTRY, Block::NONE);
        while let Some((block, mut edges)) = self.stack.pop() {
            if !edges.is_empty() {
                edges.end -= 1;
                self.stack.push((block, edges));
                let target = function.edges[EdgeId(edges.end)].target;
                if self.nodes[target].number == UNSEEN.number {
                    self.enter(function, target, block);
                }
            }
        }
    }

    fn enter(&mut self, function: &Function, block: Block, parent: Block) {
        let number = self.preorder.len() as u32;
        self.nodes[block] = Node { number, parent, least: number, ..UNSEEN };
        self.preorder.push(block);
        self.stack.push((block, function.blocks[block].edges));
    }

    /// The least semidominator of a block that is done and of its ancestors that are, or else the block's own number.
    fn least_above(&mut self, source: Block) -> u32 {
        let mut top = source;
        while let Some(above) = self.nodes[top].shortcut.some()
            && self.nodes[above].shortcut != Block::NONE
        {
            self.path.push(top);
            top = above;
        }
        let Node { shortcut, mut least, .. } = self.nodes[top];
        while let Some(block) = self.path.pop() {
            let node = &mut self.nodes[block];
            least = least.min(node.least);
            (node.shortcut, node.least) = (shortcut, least);
        }
        least
    }
}
