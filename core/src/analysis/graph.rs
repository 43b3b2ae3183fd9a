//! The control-flow graph: reverse postorder, predecessors and dominators.
//!
//! Dominators follow Cooper, Harvey and Kennedy's "A Simple, Fast Dominance Algorithm". One pass over
//! the forward edges settles a reducible graph, and a constant-time test of each retreating edge
//! proves that it did. Only an irreducible graph iterates.

use alloc::vec::Vec;

use crate::ir::{Block, EdgeId, Function};
use crate::table::{Groups, Span, Table};

/// The blocks that one block dominates, as a run of the dominator tree's preorder.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) struct Region {
    start: u32,
    end: u32,
}

impl Region {
    pub(crate) const EVERYWHERE: Region = Region { start: 0, end: u32::MAX };
    pub(crate) const NOWHERE: Region = Region { start: 0, end: 0 };

    /// Whether the block at the head of `other` is in this region.
    #[inline]
    pub(crate) fn contains(self, other: Region) -> bool {
        self.start <= other.start && other.start < self.end
    }

    #[inline]
    pub(crate) fn intersection(self, other: Region) -> Region {
        Region { start: self.start.max(other.start), end: self.end.min(other.end) }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Predecessor {
    pub(crate) block: Block,
    pub(crate) edge: EdgeId,
}

#[derive(Clone, Copy)]
struct Node {
    /// The place in reverse postorder.
    rank: u32,
    dominator: Block,
    region: Region,
    /// How many blocks it dominates, and then the first preorder number that no child has taken.
    counter: u32,
}

const UNREACHED: u32 = u32::MAX;

#[derive(Default)]
pub(crate) struct Graph {
    order: Vec<Block>,
    nodes: Table<Block, Node>,
    predecessors: Groups<Block, Predecessor>,
    /// The edges whose target does not come after their source, as (source, target).
    retreating: Vec<(Block, Block)>,
    stack: Vec<(Block, Span)>,
    pairs: Vec<(Block, Predecessor)>,
}

impl Graph {
    /// The function must have an entry block, and every edge a target that exists.
    pub(crate) fn compute(&mut self, function: &Function) {
        let node =
            Node { rank: UNREACHED, dominator: Block::NONE, region: Region::NOWHERE, counter: 0 };
        self.nodes.reset(function.blocks.len(), node);
        self.search(function);
        self.link(function);
        self.refine_dominators();
        self.number_regions();
        let is_settled = |&(source, target)| self.dominates(self.dominator(target), source);
        if !self.retreating.iter().all(is_settled) {
            while self.refine_dominators() {}
            self.number_regions();
        }
    }

    fn search(&mut self, function: &Function) {
        self.order.clear();
        self.nodes[Block::ENTRY].rank = 0;
        self.stack.push((Block::ENTRY, function.blocks[Block::ENTRY].edges));
        while let Some((block, edges)) = self.stack.last_mut() {
            if edges.is_empty() {
                self.order.push(*block);
                self.stack.pop();
                continue;
            }
            edges.end -= 1;
            let target = function.edges[EdgeId(edges.end)].target;
            if self.nodes[target].rank == UNREACHED {
                self.nodes[target].rank = 0;
                self.stack.push((target, function.blocks[target].edges));
            }
        }
        self.order.reverse();
        for (rank, &block) in (0..).zip(&self.order) {
            self.nodes[block].rank = rank;
        }
    }

    fn link(&mut self, function: &Function) {
        self.pairs.clear();
        self.retreating.clear();
        for &block in &self.order {
            for edge in function.blocks[block].edge_ids() {
                let target = function.edges[edge].target;
                self.pairs.push((target, Predecessor { block, edge }));
                if self.nodes[target].rank <= self.nodes[block].rank {
                    self.retreating.push((block, target));
                }
            }
        }
        self.predecessors.fill(function.blocks.len(), &self.pairs);
    }

    /// One pass, which ignores predecessors not yet visited. Says whether anything changed.
    fn refine_dominators(&mut self) -> bool {
        self.nodes[Block::ENTRY].dominator = Block::ENTRY;
        let mut changed = false;
        for &block in &self.order[1..] {
            // Latest first, so that a ladder of edges into one block is climbed only once.
            let sources = self.predecessors[block].iter().rev().map(|it| it.block);
            let visited = sources.filter(|&source| self.nodes[source].dominator != Block::NONE);
            let dominator = visited.reduce(|a, b| self.meet(a, b)).unwrap_or(Block::ENTRY);
            changed |= self.nodes[block].dominator != dominator;
            self.nodes[block].dominator = dominator;
        }
        changed
    }

    fn meet(&self, mut a: Block, mut b: Block) -> Block {
        while a != b {
            if self.rank(a) > self.rank(b) {
                a = self.dominator(a);
            } else {
                b = self.dominator(b);
            }
        }
        a
    }

    fn number_regions(&mut self) {
        for &block in &self.order {
            self.nodes[block].counter = 1;
        }
        for &block in self.order[1..].iter().rev() {
            let Node { dominator, counter, .. } = self.nodes[block];
            self.nodes[dominator].counter += counter;
        }
        for &block in &self.order {
            let Node { dominator, counter: size, .. } = self.nodes[block];
            let start = if block == Block::ENTRY { 0 } else { self.nodes[dominator].counter };
            self.nodes[dominator].counter += size;
            self.nodes[block].region = Region { start, end: start + size };
            self.nodes[block].counter = start + 1;
        }
    }

    /// The reachable blocks in reverse postorder: each comes after its dominators.
    #[inline]
    pub(crate) fn order(&self) -> &[Block] {
        &self.order
    }

    /// Fills `blocks` with the reachable blocks in a preorder of the dominator tree.
    pub(crate) fn dominator_preorder(&self, blocks: &mut Vec<Block>) {
        blocks.clone_from(&self.order);
        for &block in &self.order {
            blocks[self.region(block).start as usize] = block;
        }
    }

    #[inline]
    pub(crate) fn rank(&self, block: Block) -> u32 {
        self.nodes[block].rank
    }

    #[inline]
    pub(crate) fn is_reachable(&self, block: Block) -> bool {
        self.rank(block) != UNREACHED
    }

    #[inline]
    pub(crate) fn is_forward(&self, source: Block, target: Block) -> bool {
        self.rank(source) < self.rank(target)
    }

    pub(crate) fn retreating_edges(&self) -> &[(Block, Block)] {
        &self.retreating
    }

    /// The edges from reachable blocks, by rising rank of their sources.
    #[inline]
    pub(crate) fn predecessors(&self, block: Block) -> &[Predecessor] {
        &self.predecessors[block]
    }

    /// The immediate dominator. The entry block is its own.
    #[inline]
    pub(crate) fn dominator(&self, block: Block) -> Block {
        self.nodes[block].dominator
    }

    #[inline]
    pub(crate) fn region(&self, block: Block) -> Region {
        self.nodes[block].region
    }

    #[inline]
    pub(crate) fn dominates(&self, a: Block, b: Block) -> bool {
        self.region(a).contains(self.region(b))
    }

    /// The nearest block that dominates both. It climbs from `a` alone, so pass the running result there.
    pub(crate) fn common_dominator(&self, mut a: Block, b: Block) -> Block {
        while !self.dominates(a, b) {
            a = self.dominator(a);
        }
        a
    }
}
