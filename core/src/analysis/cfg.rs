//! The control-flow graph: reverse postorder, predecessors and dominators.
//!
//! Dominators follow Cooper, Harvey and Kennedy's "A Simple, Fast Dominance Algorithm". One pass over
//! the forward edges settles a reducible graph, and a constant-time test of each retreating edge
//! proves that it did. Iterating would be quadratic on an irreducible graph, so there
//! [semidominators](super::semidominators) decide instead.

use core::hint::select_unpredictable;

use super::Ancestry;
use super::semidominators::Semidominators;
use crate::ir::{Block, EdgeId, Function};
use crate::list::List;
use crate::table::{Span, Table};

/// The blocks that one block dominates, as a run of the dominator tree's preorder.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) struct Region {
    start: u32,
    len: u32,
}

impl Region {
    pub(crate) const EVERYWHERE: Region = Region { start: 0, len: u32::MAX };
    pub(crate) const NOWHERE: Region = Region { start: 0, len: 0 };

    /// Whether the block at the head of `other` is in this region.
    #[inline]
    pub(crate) fn contains(self, other: Region) -> bool {
        other.start.wrapping_sub(self.start) < self.len
    }

    /// All ones if it [contains](Self::contains) `other`, or else zero. A choice made with this never becomes a branch.
    #[inline]
    pub(crate) fn mask(self, other: Region) -> u8 {
        let offset = u64::from(other.start.wrapping_sub(self.start));
        (offset.wrapping_sub(self.len.into()) >> u32::BITS) as u8
    }

    /// Its blocks' places in the [preorder](Cfg::dominator_preorder). Its head has the first.
    #[inline]
    pub(crate) fn places(self) -> Span {
        Span { start: self.start, end: self.start + self.len }
    }

    #[inline]
    pub(crate) fn intersection(self, other: Region) -> Region {
        let start = self.start.max(other.start);
        let end = (self.start + self.len).min(other.start + other.len);
        Region { start, len: end.saturating_sub(start) }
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
    /// In `Cfg::predecessors`.
    predecessors: Span,
    dominator: Block,
    region: Region,
    /// How many blocks it dominates, and then the first preorder number that no child has taken.
    counter: u32,
}

const UNREACHED: u32 = u32::MAX;

#[derive(Default)]
pub(crate) struct Cfg {
    order: List<Block>,
    nodes: Table<Block, Node>,
    predecessors: List<Predecessor>,
    /// The edges whose target does not come after their source, as (source, target).
    retreating: List<(Block, Block)>,
    stack: List<(Block, Span)>,
    /// The dominator tree.
    tree: Ancestry,
    semidominators: Semidominators,
}

impl Cfg {
    /// The function must have an entry block. Every edge must lead to a block that exists, and none to the entry.
    pub(crate) fn compute(&mut self, function: &Function) {
        let node = Node {
            rank: UNREACHED,
            predecessors: Span::default(),
            dominator: Block::NONE,
            region: Region::NOWHERE,
            counter: 1,
        };
        self.nodes.reset(function.blocks.len(), node);
        self.search(function);
        self.link(function);
        self.number_regions();
        let is_settled = |&(source, target)| self.dominates(self.dominator(target), source);
        if !self.retreating.iter().all(is_settled) {
            self.settle_cycles(function);
        }
    }

    /// Ranks the blocks, and makes room for their predecessors.
    fn search(&mut self, function: &Function) {
        self.order.clear();
        let (mut block, mut edges) = (Block::ENTRY, function.blocks[Block::ENTRY].edges);
        loop {
            if edges.is_empty() {
                self.order.push(block);
                let Some(above) = self.stack.pop() else { break };
                (block, edges) = above;
                continue;
            }
            edges.end -= 1;
            let target = function.edges[EdgeId(edges.end)].target;
            let count = &mut self.nodes[target].predecessors.end;
            *count += 1;
            if *count == 1 {
                self.stack.push((block, edges));
                (block, edges) = (target, function.blocks[target].edges);
            }
        }
        self.order.reverse();
        let mut start = 0;
        for (rank, &block) in (0..).zip(&self.order) {
            let node = &mut self.nodes[block];
            let count = node.predecessors.end;
            (node.rank, node.predecessors) = (rank, Span { start, end: start });
            start += count;
        }
        let blank = Predecessor { block: Block::NONE, edge: EdgeId::NONE };
        self.predecessors.grow_to(start as usize, blank);
    }

    /// Lists the predecessors, and finds the dominators as far as forward edges decide them.
    fn link(&mut self, function: &Function) {
        self.retreating.clear();
        self.nodes[Block::ENTRY].dominator = Block::ENTRY;
        self.tree.make_room(function.blocks.len());
        for (rank, &block) in (0..).zip(&self.order) {
            if rank > 0 {
                self.tree.add(block, self.nodes[block].dominator);
            }
            for edge in function.blocks[block].edge_ids() {
                let target = function.edges[edge].target;
                let node = &mut self.nodes[target];
                let place = node.predecessors.end as usize;
                node.predecessors.end += 1;
                self.predecessors[place] = Predecessor { block, edge };
                if node.dominator == Block::NONE {
                    node.dominator = block;
                } else if node.rank <= rank {
                    self.retreating.push((block, target));
                } else {
                    // Each source meets the one before, so a ladder of edges into one block is climbed only once.
                    let met = self.meet(self.predecessors[place - 1].block, block);
                    let known = self.dominator(target);
                    self.nodes[target].dominator =
                        select_unpredictable(self.rank(met) < self.rank(known), met, known);
                }
            }
        }
    }

    /// Finds the dominators anew, in a graph that has a cycle with several entries.
    #[cold]
    fn settle_cycles(&mut self, function: &Function) {
        let mut semidominators = core::mem::take(&mut self.semidominators);
        semidominators.compute(function, self);
        self.nodes[Block::ENTRY].counter = 1;
        for &block in &self.order[1..] {
            let [parent, semidominator] = semidominators.of(block);
            let dominator = self.meet(parent, semidominator);
            self.tree.add(block, dominator);
            self.nodes[block] = Node { dominator, counter: 1, ..self.nodes[block] };
        }
        self.semidominators = semidominators;
        self.number_regions();
    }

    /// The nearest common ancestor of two blocks in `tree`.
    fn meet(&self, mut a: Block, mut b: Block) -> Block {
        while a != b {
            let rank = self.rank(b);
            (a, b) = (b, self.tree.nearest(a, |above| self.rank(above) <= rank));
        }
        a
    }

    fn number_regions(&mut self) {
        for &block in self.order[1..].iter().rev() {
            let Node { dominator, counter, .. } = self.nodes[block];
            self.nodes[dominator].counter += counter;
        }
        for &block in &self.order {
            let Node { dominator, counter: size, .. } = self.nodes[block];
            let start = if block == Block::ENTRY { 0 } else { self.nodes[dominator].counter };
            self.nodes[dominator].counter += size;
            self.nodes[block].region = Region { start, len: size };
            self.nodes[block].counter = start + 1;
        }
    }

    /// The reachable blocks in reverse postorder: each comes after its dominators.
    #[inline]
    pub(crate) fn order(&self) -> &[Block] {
        &self.order
    }

    /// Fills `blocks` with the reachable blocks in a preorder of the dominator tree.
    pub(crate) fn dominator_preorder(&self, blocks: &mut List<Block>) {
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
    #[cfg_attr(not(for_size), inline)]
    #[cfg_attr(for_size, inline(never))]
    pub(crate) fn predecessors(&self, block: Block) -> &[Predecessor] {
        self.nodes[block].predecessors.of(&self.predecessors)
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

    /// A strict dominator. Going there or to the immediate one, any other is reached in logarithmically many steps.
    #[inline]
    pub(crate) fn far_dominator(&self, block: Block) -> Block {
        self.tree.ancestor(block)
    }

    /// Whether the function's edges are still those that it was computed from.
    pub(crate) fn describes(&self, function: &Function) -> bool {
        let is_there = |block: Block, source: &Predecessor| {
            function.blocks[source.block].edges.range().contains(&source.edge.index())
                && function.edges[source.edge].target == block
        };
        let count = |length: &dyn Fn(Block) -> usize| {
            self.order.iter().map(|&block| length(block)).sum::<usize>()
        };
        self.order
            .iter()
            .all(|&block| self.predecessors(block).iter().all(|source| is_there(block, source)))
            && count(&|block| self.predecessors(block).len())
                == count(&|block| function.blocks[block].edges.len())
    }

    /// Whether every cycle has one entry.
    pub(crate) fn is_reducible(&self) -> bool {
        self.retreating.iter().all(|&(source, target)| self.dominates(target, source))
    }

    /// How many blocks strictly dominate it.
    #[inline]
    pub(crate) fn depth(&self, block: Block) -> u32 {
        self.tree.depth(block)
    }

    /// The nearest block that dominates both.
    pub(crate) fn common_dominator(&self, a: Block, b: Block) -> Block {
        self.tree.nearest(a, |above| self.dominates(above, b))
    }
}
