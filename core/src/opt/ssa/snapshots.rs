//! Builds the trees of snapshots, in time proportional to what changed since the one before.
//!
//! Each frame has a complete tree of cached chunks, stored as a heap. Writing a variable clears the
//! path from its leaf to the root, and a snapshot rebuilds only what it finds cleared.

use super::definitions::Definitions;
use crate::ir::{CHUNK_WIDTH, Chunk, ChunkId, Frame, Function, Slot, Slots, Value, Variable};
use crate::list::List;
use crate::table::Table;

#[derive(Clone, Copy)]
struct Tree {
    /// Where the tree starts in the cache.
    base: usize,
    /// The number of its first leaf.
    first_leaf: usize,
}

/// A node of a frame's tree.
#[derive(Clone, Copy)]
struct Node {
    number: usize,
    first_slot: usize,
    /// How many slots each of its children covers.
    stride: usize,
}

#[derive(Default)]
pub(super) struct Snapshots {
    trees: Table<Frame, Tree>,
    cache: List<Option<ChunkId>>,
}

/// The number of the leftmost node with this stride, in a tree whose root has `root_stride`.
fn leftmost(root_stride: usize, stride: usize) -> usize {
    (root_stride / stride - 1) / (CHUNK_WIDTH - 1)
}

impl Snapshots {
    pub(super) fn reset(&mut self, function: &Function) {
        self.trees.clear();
        self.cache.clear();
        for variables in function.states.frames.iter() {
            let (base, first_leaf) =
                (self.cache.len(), leftmost(Chunk::root_stride(variables.len()), 1));
            self.trees.push(Tree { base, first_leaf });
            self.cache.resize(base + first_leaf + variables.len().div_ceil(CHUNK_WIDTH), None);
        }
    }

    #[inline]
    pub(super) fn are_kept(&self) -> bool {
        !self.trees.is_empty()
    }

    #[inline]
    pub(super) fn touch(&mut self, function: &Function, variable: Variable) {
        if self.are_kept()
            && let Some((frame, slot)) = function.variables[variable].home
        {
            self.clear_path(frame, slot);
        }
    }

    fn clear_path(&mut self, frame: Frame, slot: u32) {
        let Tree { base, first_leaf } = self.trees[frame];
        let mut number = first_leaf + slot as usize / CHUNK_WIDTH;
        while self.cache[base + number].take().is_some() && number > 0 {
            number = (number - 1) / CHUNK_WIDTH;
        }
    }

    /// If the state is a snapshot, gives it the tree of the variables' current values.
    pub(super) fn resolve(
        &mut self,
        function: &mut Function,
        definitions: &mut Definitions,
        state: Value,
    ) {
        let id = function[state].state_id();
        let Some(frame) = function.states.data[id].snapshot_of() else { return };
        let len = function.states.data[id].len as usize;
        let stride = Chunk::root_stride(len);
        let number = leftmost(Chunk::root_stride(function.frame_variables(frame).len()), stride);
        let root =
            self.build(function, definitions, frame, len, Node { number, first_slot: 0, stride });
        function.states.data[id].slots = Slots::Tree(root);
    }

    /// Recurses once for each level of the tree.
    fn build(
        &mut self,
        function: &mut Function,
        definitions: &mut Definitions,
        frame: Frame,
        len: usize,
        node: Node,
    ) -> ChunkId {
        let Node { number, first_slot, stride } = node;
        if first_slot >= len {
            return ChunkId::NONE;
        }
        // A node that `len` cuts short is not what a longer snapshot would want.
        let is_whole = first_slot + stride * CHUNK_WIDTH <= len;
        let place = self.trees[frame].base + number;
        if let Some(chunk) = self.cache[place].filter(|_| is_whole) {
            return chunk;
        }
        let chunk = if stride == 1 {
            Chunk::Leaf(core::array::from_fn(|index| {
                let variable =
                    function.frame_variables(frame)[..len].get(first_slot + index).copied();
                let value = variable.and_then(|variable| {
                    definitions.value(function, definitions.current[variable])
                });
                value.map_or(Slot::Dead, Slot::Value)
            }))
        } else {
            Chunk::Branch(core::array::from_fn(|index| {
                let child = Node {
                    number: number * CHUNK_WIDTH + 1 + index,
                    first_slot: first_slot + index * stride,
                    stride: stride / CHUNK_WIDTH,
                };
                self.build(function, definitions, frame, len, child)
            }))
        };
        let chunk = function.states.intern(chunk);
        if is_whole {
            self.cache[place] = Some(chunk);
        }
        chunk
    }
}
