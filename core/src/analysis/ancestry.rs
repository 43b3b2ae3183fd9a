//! A tree of blocks that can be climbed in logarithmic time, however tall it is.
//!
//! Besides its parent, each block has a link to one further ancestor. The links' lengths follow the skew-binary
//! numbers, as in Myers's "An Applicative Random-Access Stack", so adding a leaf takes constant time.

use core::hint::select_unpredictable;

use crate::ir::Block;
use crate::table::Table;

#[derive(Clone, Copy, Default)]
struct Node {
    parent: Block,
    ancestor: Block,
    depth: u32,
}

/// The root is the entry block, which is its own parent.
#[derive(Default)]
pub(crate) struct Ancestry {
    /// The rows of blocks that have not been added are stale.
    nodes: Table<Block, Node>,
}

impl Ancestry {
    #[inline]
    pub(crate) fn make_room(&mut self, blocks: usize) {
        if self.nodes.len() < blocks {
            self.nodes.resize(blocks, Node::default());
        }
    }

    /// The parent must be in the tree already.
    #[inline]
    pub(crate) fn add(&mut self, block: Block, parent: Block) {
        let near = self.nodes[parent];
        let middle = self.nodes[near.ancestor];
        let are_equal = near.depth + self.depth(middle.ancestor) == 2 * middle.depth;
        let ancestor = select_unpredictable(are_equal, middle.ancestor, parent);
        self.nodes[block] = Node { parent, ancestor, depth: near.depth + 1 };
    }

    #[inline]
    pub(crate) fn parent(&self, block: Block) -> Block {
        self.nodes[block].parent
    }

    /// The ancestor that the block's second link leads to, which may be its parent.
    #[inline]
    pub(crate) fn ancestor(&self, block: Block) -> Block {
        self.nodes[block].ancestor
    }

    #[inline]
    pub(crate) fn depth(&self, block: Block) -> u32 {
        self.nodes[block].depth
    }

    /// The first block on the way up from `block`, itself included, that `suits`. All above that one must suit too.
    #[inline]
    pub(crate) fn nearest(&self, mut block: Block, suits: impl Fn(Block) -> bool) -> Block {
        while !suits(block) {
            let Node { parent, ancestor, .. } = self.nodes[block];
            block = if suits(ancestor) { parent } else { ancestor };
        }
        block
    }
}
