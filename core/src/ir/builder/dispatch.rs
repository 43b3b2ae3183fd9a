//! A polymorphic inline cache, written as IR: a branch on a key with a few likely values, such as a receiver's class
//! before a call.

use super::Builder;
use crate::ir::{Block, Condition, Site, Value};

/// What a dispatch does with a key that is none of the likely ones.
#[derive(Clone, Copy, Debug)]
pub enum Otherwise {
    /// It exits here.
    Exit(Site),
    /// It goes to this block, which has no parameters.
    Jump(Block),
}

impl Builder<'_> {
    /// Tests `key` against the first of the `likely` values, and goes on where they are equal. Returns
    /// the block in which to try the rest, if there are any.
    ///
    /// Call it once for each value, most likely first, and build that case after each: a direct call
    /// there can be inlined. A case that known types or earlier tests rule out is removed, and a lone
    /// case that exits otherwise is a plain guard.
    #[doc(alias("inline_cache", "pic"))]
    pub fn dispatch(
        &mut self,
        key: Value,
        likely: &[Value],
        otherwise: Otherwise,
    ) -> Option<Block> {
        let (matches, rest) = match likely {
            [first, rest @ ..] => (self.compare(Condition::Equal, key, *first), rest),
            [] => (self.bool(false), likely),
        };
        let next = (!rest.is_empty()).then(|| self.block());
        match next.map_or(otherwise, Otherwise::Jump) {
            Otherwise::Exit(site) => _ = self.guard(matches, site),
            Otherwise::Jump(other) => {
                let case = self.block();
                self.branch(matches, case, other);
                self.switch_to(case);
            }
        }
        next
    }
}
