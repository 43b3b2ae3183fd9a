//! The list of owned values, as the tree of chunks that sites share. Only the paths to the slots that changed since
//! the site before are built again, so many sites over many values cost their sum.

use crate::ir::{CHUNK_WIDTH, Chunk, ChunkId, Function, Slot, Value};
use crate::list::List;
use crate::sort::sort_by_key;
use crate::table::Table;

const NOT_LISTED: u32 = u32::MAX;

#[derive(Default)]
pub(super) struct OwnedList {
    values: List<Value>,
    places: Table<Value, u32>,
    /// The places that have changed.
    stale: List<u32>,
    /// The chunks of the latest tree, leaves first.
    levels: List<List<ChunkId>>,
}

impl OwnedList {
    pub(super) fn reset(&mut self, function: &Function) {
        self.values.clear();
        self.places.reset(function.value_count(), NOT_LISTED);
    }

    pub(super) fn clear(&mut self) {
        self.values.drain(..).for_each(|value| self.places[value] = NOT_LISTED);
        self.stale.clear();
    }

    pub(super) fn values(&self) -> &[Value] {
        &self.values
    }

    /// Adds a value, or takes it out and gives its place to the last.
    pub(super) fn set(&mut self, value: Value, is_owned: bool) {
        match self.places[value] {
            NOT_LISTED if is_owned => {
                self.places[value] = self.values.len() as u32;
                self.stale.push(self.places[value]);
                self.values.push(value);
            }
            place if place != NOT_LISTED && !is_owned => {
                let last = self.values.len() - 1;
                self.places[self.values[last]] = place;
                self.places[value] = NOT_LISTED;
                self.values.swap_remove(place as usize);
                self.stale.extend([place, last as u32]);
            }
            _ => {}
        }
    }

    /// The tree of the list with `more` at its end, and its length.
    pub(super) fn tree(&mut self, function: &mut Function, more: &[Value]) -> (ChunkId, usize) {
        let len = self.values.len() + more.len();
        let extra = self.values.len() as u32..len as u32;
        self.stale.extend(extra.clone());
        sort_by_key(&mut self.stale, |&place| place);
        let (mut count, mut root) = (len, ChunkId::NONE);
        // Level by level, from the leaves up, the stale places become the numbers of their stale parents.
        for height in 0..=Chunk::root_stride(len).ilog(CHUNK_WIDTH) as usize {
            self.levels.grow_to(height + 1, List::default());
            count = count.div_ceil(CHUNK_WIDTH);
            self.levels[height].resize(count, ChunkId::NONE);
            self.stale.iter_mut().for_each(|place| *place /= CHUNK_WIDTH as u32);
            self.stale.dedup();
            for node in self.stale.iter().map(|&node| node as usize).filter(|&node| node < count) {
                self.levels[height][node] = function.states.intern(self.chunk(height, node, more));
            }
            root = self.levels[height].first().copied().unwrap_or(ChunkId::NONE);
        }
        self.stale.clear();
        self.stale.extend(extra);
        (root, len)
    }

    fn chunk(&self, height: usize, node: usize, more: &[Value]) -> Chunk {
        let place = |index| node * CHUNK_WIDTH + index;
        let value =
            |place: usize| self.values.get(place).or_else(|| more.get(place - self.values.len()));
        match height.checked_sub(1).map(|below| &self.levels[below]) {
            None => Chunk::Leaf(core::array::from_fn(|index| {
                value(place(index)).map_or(Slot::Dead, |&value| Slot::Value(value))
            })),
            Some(below) => Chunk::Branch(core::array::from_fn(|index| {
                below.get(place(index)).copied().unwrap_or(ChunkId::NONE)
            })),
        }
    }
}
