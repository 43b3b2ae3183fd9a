//! Visits the values that sites keep alive, without visiting a shared state or chunk twice.

use super::Region;
use crate::ir::{Chunk, ChunkId, Function, SiteId, StateId, Value};
use crate::list::List;
use crate::table::{Span, Table};

/// The current round, and the earlier ones whose visits stand for it.
#[derive(Clone, Copy, Default)]
struct Rounds {
    current: u32,
    honoured: [Span; 2],
}

const NO_ROUND: u32 = u32::MAX;

impl Rounds {
    /// Takes the round in which something was last visited, and says whether to visit it now.
    #[inline]
    fn claim(self, last: &mut u32) -> bool {
        let is_seen = |run: &Span| last.wrapping_sub(run.start) < run.end - run.start;
        let is_new = !self.honoured.iter().any(is_seen);
        if is_new {
            *last = self.current;
        }
        is_new
    }
}

#[derive(Default)]
pub(crate) struct StateWalk {
    rounds: Rounds,
    /// The round in which each was last visited.
    states: Table<StateId, u32>,
    chunks: Table<ChunkId, u32>,
    pending: List<ChunkId>,
}

impl StateWalk {
    pub(crate) fn reset(&mut self, function: &Function) {
        self.rounds.current = 0;
        self.forget();
        self.states.reset(function.states.data.len(), NO_ROUND);
        self.chunks.reset(function.states.chunks.len(), NO_ROUND);
    }

    /// Lets everything be visited once more.
    #[inline]
    pub(crate) fn forget(&mut self) {
        let current = self.rounds.current + 1;
        let honoured = [Span { start: current, end: current + 1 }, Span::default()];
        self.rounds = Rounds { current, honoured };
    }

    /// For a walk that has one round for each block, in place of [`forget`](Self::forget). Starts that of the head of
    /// `own`, and lets everything be visited once more that no block of these regions has been the last to visit.
    #[inline]
    pub(crate) fn forget_all_but(&mut self, own: Region, other: Region) {
        self.rounds =
            Rounds { current: own.places().start, honoured: [own, other].map(Region::places) };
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
            if !self.rounds.claim(&mut self.states[id]) {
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
            if !self.rounds.claim(&mut self.chunks[chunk]) {
                continue;
            }
            match &function.states.chunks[chunk] {
                Chunk::Leaf(slots) => {
                    slots.iter().filter_map(|slot| slot.value()).for_each(&mut visit)
                }
                Chunk::Branch(children) => {
                    self.pending.extend(children.iter().filter_map(|child| child.some()));
                }
            }
        }
    }
}
