//! Keeps a compile's memory within the embedder's budget, and what is quadratic within a limit.
//!
//! Core cannot see the allocator, so it reckons. Every table is proportional to some part of the function, but for
//! a few that pair values or variables with places, and those ask here as they grow.

use super::{Fault, Function, limits};

/// What all the stages together may take for one of each, with every vector at twice its length.
const BASE_BYTES: usize = 32 << 10;
const INSTRUCTION_BYTES: usize = 896;
const BLOCK_BYTES: usize = 1024;
const EDGE_BYTES: usize = 256;
const OPERAND_BYTES: usize = 128;
const SITE_BYTES: usize = 512;
const CHUNK_BYTES: usize = 256;
const VARIABLE_BYTES: usize = 128;
const PAIR_BYTES: usize = 96;

impl Function {
    /// Whether the function as it is now can be compiled, with a table of this many pairs besides.
    #[inline]
    pub(crate) fn check_room(&self, pairs: usize) -> Result<(), Fault> {
        match self.budget {
            _ if pairs > limits::LIVE_PAIRS => Err(Fault::Limit {
                what: "pairs of a value and a place where it is live",
                limit: limits::LIVE_PAIRS,
            }),
            Some(budget) if self.footprint(pairs) > budget => Err(Fault::Budget),
            _ => Ok(()),
        }
    }

    /// The budget for a function that is worked on beside this one.
    pub(crate) fn room_left(&self) -> Option<usize> {
        self.budget.map(|budget| budget.saturating_sub(self.footprint(0)))
    }

    /// Gives up the room that such a function has taken beyond the `most` that any before it did, as its tables stay.
    pub(crate) fn make_room_for(&mut self, other: &Function, most: &mut usize) {
        if let Some(budget) = &mut self.budget {
            let more = other.footprint(0).saturating_sub(*most);
            (*budget, *most) = (budget.saturating_sub(more), *most + more);
        }
    }

    #[cold]
    fn footprint(&self, pairs: usize) -> usize {
        let parts = [
            (self.value_count(), INSTRUCTION_BYTES),
            (self.blocks.len(), BLOCK_BYTES),
            (self.edges.len(), EDGE_BYTES),
            (self.lists.len() + self.cases.len() + self.states.fields.len(), OPERAND_BYTES),
            (self.sites.len(), SITE_BYTES),
            (self.states.chunks.len(), CHUNK_BYTES),
            (self.variables.len(), VARIABLE_BYTES),
            (pairs, PAIR_BYTES),
        ];
        parts
            .into_iter()
            .fold(BASE_BYTES, |sum, (count, bytes)| sum.saturating_add(count.saturating_mul(bytes)))
    }
}
