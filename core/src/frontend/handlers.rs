//! Stacks of exception handlers, as linked lists that share their outer parts, so that an instruction names its own in a word.

use alloc::vec::Vec;
use core::iter::successors;

use super::Malformation;
use crate::ir::Handler;

/// The most handlers that can be active at once. Each state lists them all.
const DEEPEST: usize = 256;

/// A stack of handlers: one more than the index of its innermost. The default is empty.
#[derive(Clone, Copy, PartialEq, Eq, Debug, Default)]
pub(super) struct Chain(u32);

/// A handler, and how many operands an exception pushes for it.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(super) struct Catch {
    pub(super) handler: Handler,
    pub(super) pushed: u32,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Link {
    pub(super) catch: Catch,
    pub(super) outer: Chain,
    depth: usize,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Handlers(Vec<Link>);

impl Handlers {
    pub(super) fn push(&mut self, outer: Chain, catch: Catch) -> Result<Chain, Malformation> {
        let depth = self.innermost(outer).map_or(0, |link| link.depth) + 1;
        if depth > DEEPEST {
            return Err(Malformation::Limit { what: "nested handlers", limit: DEEPEST });
        }
        self.0.push(Link { catch, outer, depth });
        Ok(Chain(self.0.len() as u32))
    }

    #[inline]
    pub(super) fn innermost(&self, chain: Chain) -> Option<&Link> {
        self.0.get(chain.0.checked_sub(1)? as usize)
    }

    /// Innermost first.
    #[inline]
    pub(super) fn catches(&self, chain: Chain) -> impl Iterator<Item = Catch> {
        successors(self.innermost(chain), |link| self.innermost(link.outer)).map(|link| link.catch)
    }

    pub(super) fn are_equal(&self, one: Chain, other: Chain) -> bool {
        one == other || self.catches(one).eq(self.catches(other))
    }
}
