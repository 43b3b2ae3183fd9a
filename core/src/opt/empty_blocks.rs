//! Jump forwarding: sends edges past the blocks that only jump on. Front ends make many, and every later stage pays for each.
//!
//! ```text
//!     branch c, empty, other     =>       branch c, target, other
//! empty:
//!     jump target
//! ```
//!
//! It runs before the graph is first computed, so it trusts no id, and leaves every fault for the verifier to find.

use crate::ir::{Block, Edge, Function, Opcode};
use crate::table::Table;

#[derive(Default)]
pub(crate) struct EmptyBlocks {
    destinations: Table<Block, Block>,
}

impl EmptyBlocks {
    pub(crate) fn run(&mut self, function: &mut Function) {
        let mut blocks = function.blocks.ids();
        let Some(first) = blocks.find(|&block| onward(function, block).is_some()) else { return };
        self.destinations.clear();
        self.destinations.extend(function.blocks.ids());
        for block in core::iter::once(first).chain(blocks) {
            if let Some(target) = onward(function, block) {
                self.destinations[block] = self.destinations[target];
            }
        }
        for Edge { target, .. } in function.edges.iter_mut() {
            *target = self.destinations.get(*target).copied().unwrap_or(*target);
        }
    }
}

/// Where a block jumps, if that is all that it does. The target must have been made earlier: its own destination is
/// known then, and the block before a loop usually stays, as the place for the moves that enter it.
#[inline]
fn onward(function: &Function, block: Block) -> Option<Block> {
    let data = &function.blocks[block];
    if data.body.len() != 1 || function[function.terminator(block)].opcode != Opcode::Jump {
        return None;
    }
    let &[Edge { target, arguments }] = function.edges_from(block) else { return None };
    let is_earlier = Block::ENTRY < target && target < block;
    let is_plain = || data.parameters.is_empty() && function.blocks[target].parameters.is_empty();
    (is_earlier && !data.cold && arguments.is_empty() && is_plain()).then_some(target)
}
