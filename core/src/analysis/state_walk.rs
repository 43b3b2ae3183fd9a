//! Visits the values that sites keep alive, without visiting a shared state or chunk twice.

use alloc::vec::Vec;

use crate::ir::{Chunk, ChunkId, Function, SiteId, StateId, Value};
use crate::table::Table;

#[derive(Default)]
pub(crate) struct StateWalk {
    round: u32,
    /// The round in which each was last visited.
    states: Table<StateId, u32>,
    chunks: Table<ChunkId, u32>,
    pending: Vec<ChunkId>,
}

impl StateWalk {
    pub(crate) fn reset(&mut self, function: &Function) {
        self.round = 1;
        self.states.reset(function.states.data.len(), 0);
        self.chunks.reset(function.states.chunks.len(), 0);
    }

    /// Lets everything be visited once more.
    #[inline]
    pub(crate) fn forget(&mut self) {
        self.round += 1;
    }

    /// Visits a site's guilty value, and the slots of those of its chunks that are new in this round.
    pub(crate) fn visit(
        &mut self,
        function: &Function,
        site: SiteId,
        mut visit: impl FnMut(Value),
    ) {
        let site = &function[site];
        site.guilty.into_iter().for_each(&mut visit);
        let mut next = site.state;
        while let Some(state) = next {
            let id = function[state.value()].state_id();
            if core::mem::replace(&mut self.states[id], self.round) == self.round {
                break;
            }
            self.pending.extend(function.states.data[id].root());
            for (object, fields) in function.removed_objects(state) {
                visit(object);
                fields.iter().filter_map(|field| field.value()).for_each(&mut visit);
            }
            next = function.states.data[id].parent;
        }
        while let Some(chunk) = self.pending.pop() {
            if core::mem::replace(&mut self.chunks[chunk], self.round) == self.round {
                continue;
            }
            match &function.states.chunks[chunk] {
                Chunk::Leaf(slots) => slots.iter().filter_map(|it| it.value()).for_each(&mut visit),
                Chunk::Branch(children) => {
                    self.pending.extend(children.iter().filter_map(|child| child.some()));
                }
            }
        }
    }
}
