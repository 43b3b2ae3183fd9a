//! Entering in the middle of a nest of loops (on-stack replacement, OSR).
//!
//! A plain jump to an inner loop's header would turn the nest inside out: that header would dominate the outer loop, and
//! head both. So the rest of the interrupted iteration is translated as a copy of its own, which then enters the outer loop
//! by its header. Every loop keeps one entry and the nesting that it was written with.
//!
//! ```text
//! outer: A              entry -> inner': B        copy 0
//!   inner: B                     C'
//!   C                            outer: A         copy 1
//! D                                inner: B
//!                                  C
//!                                D
//! ```
//!
//! Each copy is a faithful translation, so which one a jump leads to affects only speed.

use smallvec::SmallVec;

use super::graph::Graph;

/// How many enclosing loops are entered by their headers. Each costs a copy of the loops within it. Any further out are
/// joined to the last of these, where little time is spent.
const MOST_COPIES: usize = 2;

/// The loops around an entry, innermost first. Copy `n` is the first in which the `n`th is whole.
#[derive(Default)]
pub(super) struct Nest(SmallVec<[u32; MOST_COPIES]>);

impl Nest {
    pub(super) fn around(graph: &Graph, entry: u32) -> Self {
        Self(graph.loops_around(entry).take(MOST_COPIES).collect())
    }

    /// The first copy that has a block. A jump from an earlier one leads there, and any other stays in its own.
    #[inline]
    pub(super) fn first_copy(&self, graph: &Graph, block: u32) -> usize {
        let is_inside = |&header: &u32| block != header && graph.loop_contains(header, block);
        self.0.iter().position(is_inside).unwrap_or(self.0.len())
    }
}
