//! Frame states: what the interpreter's frame would hold at a point in compiled code, for deoptimization to rebuild.
//!
//! A state's slots are the leaves of a persistent tree of hash-consed chunks. Two states that differ in one slot
//! share all but one path of it, so many guards over many locals cost their sum, not their product,
//! and every pass that visits states visits each chunk once. A chunk's children have lower ids than it.

use hashbrown::HashTable;

use super::{BoxRule, Function, Value, Variable};
use crate::list::List;
use crate::table::{Span, Table, id, mix};

/// How many slots or children a chunk has.
pub(crate) const CHUNK_WIDTH: usize = 8;

id! {
    pub(crate) StateId, "state"
}

id! {
    /// `NONE` stands for a chunk, of any height, whose slots are all dead.
    pub(crate) ChunkId, "chunk"
}

id! {
    /// A row of variables that mirrors an interpreter frame, for cheap snapshots.
    pub Frame, "frame"
}

/// A `state` instruction.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
#[doc(alias("frame_state", "deopt_state", "snapshot"))]
pub struct State(pub(crate) Value);

impl State {
    /// The instruction itself.
    pub fn value(self) -> Value {
        self.0
    }
}

/// One local, cell or operand of an interpreter frame.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Slot {
    /// The interpreter will not read it.
    Dead,
    /// A value as it is. An integer is reported as signed.
    Value(Value),
    /// An integer that is reported as unsigned.
    Unsigned(Value),
    /// A raw value that an exit boxes by the rule.
    Boxed(Value, BoxRule),
}

impl Slot {
    /// The value that the slot keeps alive.
    #[inline]
    pub fn value(self) -> Option<Value> {
        match self {
            Slot::Dead => None,
            Slot::Value(value) | Slot::Unsigned(value) | Slot::Boxed(value, _) => Some(value),
        }
    }

    #[inline]
    pub(crate) fn value_mut(&mut self) -> Option<&mut Value> {
        match self {
            Slot::Dead => None,
            Slot::Value(value) | Slot::Unsigned(value) | Slot::Boxed(value, _) => Some(value),
        }
    }
}

impl From<Value> for Slot {
    fn from(value: Value) -> Slot {
        Slot::Value(value)
    }
}

/// An entry of a frame's stack of exception handlers.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct Handler {
    /// Where the handler starts.
    pub position: u32,
    /// The height of the operand stack that it expects.
    pub stack_height: u32,
}

/// All of a frame but its slots. The slots are the locals, then the cells, then the operand stack.
#[derive(Clone, Copy, PartialEq, Eq, Debug, Default)]
pub struct Point<'a> {
    /// The embedder's number for the function: any but `u32::MAX`.
    pub function: u32,
    /// Where the interpreter resumes or, in the state of a call, the call that is in progress.
    pub position: u32,
    /// How many of the slots are locals.
    pub locals: u32,
    /// How many of the slots are cells.
    pub cells: u32,
    /// The active handlers, outermost first.
    pub handlers: &'a [Handler],
    /// The caller that this frame was inlined into, stopped at the call.
    pub parent: Option<State>,
}

impl Point<'_> {
    /// A point of an outermost frame without handlers, whose slots are all on the operand stack.
    pub fn new(function: u32, position: u32) -> Self {
        Self { function, position, ..Self::default() }
    }
}

/// Where a state's slots come from.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) enum Slots {
    Tree(ChunkId),
    /// The frame's variables. SSA construction replaces this with a tree.
    Snapshot(Frame),
}

/// The content of a `state` instruction.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct StateData {
    /// The embedder's number for the function.
    pub function: u32,
    /// Where the interpreter resumes.
    pub position: u32,
    /// How many of the slots are locals.
    pub locals: u32,
    /// How many of the slots are cells.
    pub cells: u32,
    /// How many slots there are.
    pub len: u32,
    /// The caller that this frame was inlined into.
    pub parent: Option<State>,
    pub(crate) handlers: Span,
    pub(crate) slots: Slots,
    /// In `States::removed`.
    pub(crate) removed: Span,
}

impl StateData {
    /// The one number that no function can have.
    pub(crate) const OWNED_LIST: u32 = u32::MAX;

    /// Whether it is no frame, but the counted references that compiled code owns. The compiler puts such a
    /// list on top of a site's frames.
    pub fn lists_owned(&self) -> bool {
        self.function == Self::OWNED_LIST
    }

    /// The frame whose variables hold the slots, until variables have been turned into SSA.
    pub fn snapshot_of(&self) -> Option<Frame> {
        match self.slots {
            Slots::Snapshot(frame) => Some(frame),
            Slots::Tree(_) => None,
        }
    }

    /// The tree of slots, unless it is empty or still to be built.
    #[inline]
    pub(crate) fn root(&self) -> Option<ChunkId> {
        match self.slots {
            Slots::Tree(root) => root.some(),
            Slots::Snapshot(_) => None,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) enum Chunk {
    Leaf([Slot; CHUNK_WIDTH]),
    Branch([ChunkId; CHUNK_WIDTH]),
}

impl Chunk {
    /// How many slots each child of the root covers, in a tree of `len` slots. One means a lone leaf.
    pub(crate) fn root_stride(len: usize) -> usize {
        let mut stride = 1;
        while stride * CHUNK_WIDTH < len {
            stride *= CHUNK_WIDTH;
        }
        stride
    }

    fn hash(&self) -> u64 {
        match self {
            Chunk::Leaf(slots) => slots
                .iter()
                .fold(0, |hash, slot| mix(hash, slot.value().map_or(!0, |v| v.0.into()))),
            Chunk::Branch(children) => children.iter().fold(1, |hash, id| mix(hash, id.0.into())),
        }
    }
}

/// A function's states, and the parts that they share.
#[derive(Clone, Default, Debug)]
pub(crate) struct States {
    pub(crate) data: Table<StateId, StateData>,
    pub(crate) chunks: Table<ChunkId, Chunk>,
    pub(crate) handlers: List<Handler>,
    /// Each `removed` value that a state describes, and its run of `fields`.
    pub(crate) removed: List<(Value, Span)>,
    pub(crate) fields: List<Slot>,
    /// Each frame's run of `frame_variables`.
    pub(crate) frames: Table<Frame, Span>,
    pub(crate) frame_variables: List<Variable>,
    /// Passes rewrite chunks in place. That can only make a look-up miss, as contents are compared.
    interned: HashTable<ChunkId>,
}

impl States {
    pub(super) fn clear(&mut self) {
        self.data.clear();
        self.chunks.clear();
        self.handlers.clear();
        self.removed.clear();
        self.fields.clear();
        self.frames.clear();
        self.frame_variables.clear();
        self.interned.clear();
    }

    pub(crate) fn add(&mut self, point: Point<'_>, len: usize, slots: Slots) -> StateId {
        let Point { function, position, locals, cells, handlers, parent } = point;
        let handlers = Span::append(&mut self.handlers, handlers.iter().copied());
        let len = u32::try_from(len).unwrap_or(u32::MAX);
        self.data.add(StateData {
            function,
            position,
            locals,
            cells,
            len,
            parent,
            handlers,
            slots,
            removed: Span::default(),
        })
    }

    pub(crate) fn intern(&mut self, chunk: Chunk) -> ChunkId {
        if chunk == Chunk::Leaf([Slot::Dead; CHUNK_WIDTH])
            || chunk == Chunk::Branch([ChunkId::NONE; CHUNK_WIDTH])
        {
            return ChunkId::NONE;
        }
        let Self { chunks, interned, .. } = self;
        let hash = chunk.hash();
        if let Some(&id) = interned.find(hash, |&id| chunks[id] == chunk) {
            return id;
        }
        let id = chunks.add(chunk);
        interned.insert_unique(hash, id, |&id| chunks[id].hash());
        id
    }

    pub(crate) fn intern_slots(&mut self, slots: &[Slot]) -> ChunkId {
        self.intern_tree(slots, Chunk::root_stride(slots.len()))
    }

    /// Recurses once for each level of the tree: the logarithm of its size.
    fn intern_tree(&mut self, slots: &[Slot], stride: usize) -> ChunkId {
        if stride == 1 {
            let mut leaf = [Slot::Dead; CHUNK_WIDTH];
            leaf[..slots.len()].copy_from_slice(slots);
            return self.intern(Chunk::Leaf(leaf));
        }
        let mut children = [ChunkId::NONE; CHUNK_WIDTH];
        for (child, part) in children.iter_mut().zip(slots.chunks(stride)) {
            *child = self.intern_tree(part, stride / CHUNK_WIDTH);
        }
        self.intern(Chunk::Branch(children))
    }

    /// Says, for each chunk, what is in it: the union of `of` over its slots. Chunks that no reachable
    /// state uses may name values that do not exist.
    pub(crate) fn summarize(&self, summaries: &mut Table<ChunkId, u64>, of: impl Fn(Value) -> u64) {
        summaries.clear();
        for chunk in self.chunks.iter() {
            let summary = match chunk {
                Chunk::Leaf(slots) => slots
                    .iter()
                    .filter_map(|slot| slot.value())
                    .fold(0, |all, value| all | of(value)),
                Chunk::Branch(children) => children
                    .iter()
                    .filter_map(|&child| summaries.get(child))
                    .fold(0, |all, bit| all | bit),
            };
            summaries.push(summary);
        }
    }

    /// Recurses once for each level of the tree.
    fn search(
        &self,
        chunk: ChunkId,
        summaries: &Table<ChunkId, u64>,
        visit: &mut dyn FnMut(Value),
    ) {
        match summaries.get(chunk).filter(|&&summary| summary != 0).map(|_| &self.chunks[chunk]) {
            Some(Chunk::Leaf(slots)) => {
                slots.iter().filter_map(|slot| slot.value()).for_each(visit)
            }
            Some(Chunk::Branch(children)) => {
                children.iter().for_each(|&child| self.search(child, summaries, visit));
            }
            None => {}
        }
    }

    fn slot(&self, state: &StateData, index: usize) -> Slot {
        let mut stride = Chunk::root_stride(state.len as usize);
        let mut chunk = state.root();
        while let Some(id) = chunk {
            match &self.chunks[id] {
                Chunk::Leaf(slots) => return slots[index % CHUNK_WIDTH],
                Chunk::Branch(children) => chunk = children[index / stride % CHUNK_WIDTH].some(),
            }
            stride /= CHUNK_WIDTH;
        }
        Slot::Dead
    }
}

impl Function {
    /// The content of a `state` instruction.
    #[cfg_attr(not(for_size), inline)]
    #[cfg_attr(for_size, inline(never))]
    pub fn state(&self, state: State) -> &StateData {
        &self.states.data[self[state.0].state_id()]
    }

    /// The state that an instruction is, if it is one.
    pub fn as_state(&self, value: Value) -> Option<State> {
        (self.instructions.get(value)?.opcode == super::Opcode::State).then_some(State(value))
    }

    /// A state's slots, in order. Those of a [snapshot](StateData::snapshot_of) read as dead.
    pub fn slots(&self, state: State) -> impl ExactSizeIterator<Item = Slot> + '_ {
        let state = self.state(state);
        (0..state.len as usize).map(move |index| self.states.slot(state, index))
    }

    /// A state's handlers, outermost first.
    pub fn handlers(&self, state: State) -> &[Handler] {
        self.state(state).handlers.of(&self.states.handlers)
    }

    /// The removed objects that a site with this state must rebuild, its callers' included: the `removed`
    /// value that slots name each by, and its fields. What a parent state says of them does not count.
    pub fn removed_objects(
        &self,
        state: State,
    ) -> impl ExactSizeIterator<Item = (Value, &[Slot])> + DoubleEndedIterator {
        let objects = self.states.removed[self.state(state).removed.range()].iter();
        objects.map(|&(object, fields)| (object, fields.of(&self.states.fields)))
    }

    /// Visits the values that a site with this state names, but for those in chunks with an empty summary.
    pub(crate) fn search_frames(
        &self,
        innermost: State,
        summaries: &Table<ChunkId, u64>,
        visit: &mut dyn FnMut(Value),
    ) {
        let fields = self.removed_objects(innermost).flat_map(|object| object.1);
        fields.filter_map(|field| field.value()).for_each(&mut *visit);
        for root in self.state_chain(Some(innermost)).filter_map(|state| self.state(state).root()) {
            self.states.search(root, summaries, visit);
        }
    }

    /// A state and then its callers', innermost first.
    pub(crate) fn state_chain(&self, state: Option<State>) -> impl Iterator<Item = State> + '_ {
        core::iter::successors(state, |&state| self.state(state).parent)
    }

    /// The declared frames.
    pub fn frames(&self) -> impl ExactSizeIterator<Item = Frame> + use<> {
        self.states.frames.ids()
    }

    /// A frame's variables, in the order of its slots.
    pub fn frame_variables(&self, frame: Frame) -> &[Variable] {
        self.states.frames[frame].of(&self.states.frame_variables)
    }
}
