//! Redundant load elimination, store-to-load forwarding and dead store elimination.
//!
//! ```text
//! store [o + 8], x
//! store [o + 8], y               =>   store [o + 8], y
//! z = load.i64 [o + 8]
//! return z                            return y
//! ```
//!
//! It is one forward dataflow of available values, carried along the walk, which also knows whether a patch point has been
//! passed since the code could last have been invalidated. A join keeps what all its edges agree on. A loop's header keeps what
//! nothing in the loop may write, which is summed up beforehand. Only the latest few cells are kept, so the time stays linear.

use crate::analysis::{Cfg, Loops};
use crate::ir::{
    AliasClass, AliasSet, Block, Effects, Encoding, Field, Function, Instruction, May, Opcode,
    Schema, Type, Value,
};
use crate::list::List;
use crate::table::{Span, Table};

const MOST_CELLS: usize = 48;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Access {
    base: Value,
    offset: i32,
    class: AliasClass,
    pub(in crate::opt) ty: Type,
    /// Zero for a `borrow`, which depends on the whole of its class.
    pub(crate) bytes: u8,
    /// What can change the bits there without writing the class.
    outdated_by: May,
}

impl Access {
    #[inline]
    pub(crate) fn of(function: &Function, schema: &Schema, instruction: &Instruction) -> Access {
        let ty = if instruction.opcode == Opcode::Store {
            function[instruction.args[1]].ty
        } else {
            instruction.ty
        };
        let base = &function[instruction.args[0]];
        let base = if base.opcode == Opcode::Interior { base.args[1] } else { instruction.args[0] };
        let field = Field { class: instruction.alias_class(), offset: instruction.offset(), ty };
        let access = Access::new(schema, base, field);
        if instruction.opcode == Opcode::Borrow { Access { bytes: 0, ..access } } else { access }
    }

    /// A collection changes the bits of references, whatever type they were loaded as, and under a call that may
    /// invalidate, the code that an entry's cell led to can be freed.
    #[inline]
    fn new(schema: &Schema, base: Value, Field { class, offset, ty }: Field) -> Access {
        let mut outdated_by = May::empty();
        outdated_by.set(May::COLLECT, schema.collection_changes(ty, class));
        outdated_by.set(May::INVALIDATE, ty == Type::I64);
        Access { base, offset, class, ty, bytes: schema.bytes_of(ty, class) as u8, outdated_by }
    }

    pub(in crate::opt) fn survives(&self, writes: AliasSet, may: May) -> bool {
        !may.intersects(self.outdated_by) && !writes.intersects(self.class.set())
    }

    #[inline]
    pub(crate) fn may_overlap(&self, function: &Function, other: &Access) -> bool {
        if !self.class.set().intersects(other.class.set()) {
            return false;
        } else if self.bytes == 0 || other.bytes == 0 {
            return true;
        }
        let overlap_at = |distance: i64| {
            let distance =
                distance.saturating_add(i64::from(other.offset) - i64::from(self.offset));
            -i64::from(other.bytes) < distance && distance < self.bytes.into()
        };
        if self.base == other.base {
            return overlap_at(0);
        }
        let (first, second) = (&function[self.base], &function[other.base]);
        match (first.opcode, second.opcode) {
            (Opcode::Constant, Opcode::Constant) if first.ty == second.ty => {
                overlap_at(second.bits().wrapping_sub(first.bits()) as i64)
            }
            (Opcode::SlotAddress, Opcode::SlotAddress) => false,
            _ if first.ty.is_reference()
                && second.ty.is_reference()
                && self.class == other.class
                && self.class != AliasClass::ANY =>
            {
                overlap_at(0)
            }
            _ => true,
        }
    }

    /// A bit for each word that it touches, hashed with its class. `None` if the place is not static.
    fn signature(&self, function: &Function) -> Option<(usize, u64)> {
        let (kind, base) = match function.as_constant(self.base) {
            _ if self.class == AliasClass::ANY || self.bytes == 0 => return None,
            _ if function[self.base].ty.is_reference() => (0, 0),
            _ if function[self.base].ty == Type::I32 => return None,
            address => (1, address?),
        };
        let start = base.wrapping_add_signed(self.offset.into());
        let bit = |address: u64| {
            1u64.rotate_left((address / 8) as u32 % 64 + 13 * u32::from(self.class.0))
        };
        Some((kind, bit(start) | bit(start.wrapping_add(u64::from(self.bytes) - 1))))
    }
}

#[derive(Clone, Copy)]
struct Cell {
    access: Access,
    value: Value,
    block: Block,
    /// The store that wrote it, while nothing can have seen that.
    unseen_store: Value,
}

/// All that a loop may do.
#[derive(Clone, Copy, Default)]
pub(in crate::opt) struct Summary {
    /// The classes that are written at unknown places.
    anywhere: AliasSet,
    /// The classes written through references and at constant addresses, and the signatures of those.
    classes: [AliasSet; 2],
    words: [u64; 2],
    pub(in crate::opt) may: May,
}

impl Summary {
    fn absorb(&mut self, other: Summary) {
        self.anywhere = self.anywhere | other.anywhere;
        self.classes = [0, 1].map(|kind| self.classes[kind] | other.classes[kind]);
        self.words = [0, 1].map(|kind| self.words[kind] | other.words[kind]);
        self.may |= other.may;
    }

    /// Takes in what an instruction does.
    #[inline]
    pub(in crate::opt) fn add(
        &mut self,
        function: &Function,
        schema: &Schema,
        instruction: &Instruction,
    ) {
        let Effects { mut writes, may, .. } = function.disturbance(schema, instruction);
        if instruction.opcode.stores()
            && let Some((kind, words)) =
                Access::of(function, schema, instruction).signature(function)
        {
            self.classes[kind] = self.classes[kind] | core::mem::take(&mut writes);
            self.words[kind] |= words;
        }
        self.anywhere = self.anywhere | writes;
        self.may |= may;
    }

    /// Whether what the access reads stays as it is.
    pub(in crate::opt) fn spares(&self, function: &Function, access: &Access) -> bool {
        let (class, signature) = (access.class.set(), access.signature(function));
        let misses = |kind: usize| {
            !self.classes[kind].intersects(class)
                || signature
                    .is_some_and(|touched| touched.0 == kind && touched.1 & self.words[kind] == 0)
        };
        access.survives(self.anywhere, self.may) && misses(0) && misses(1)
    }
}

/// What the walk should do with an instruction.
pub(super) enum Finding {
    Nothing,
    /// This value, which memory has held since that block, is what the load would give.
    Loaded(Value, Block),
    /// It changes nothing, given what happened in that block.
    Redundant(Block),
    /// It makes this earlier store pointless.
    Overwrites(Value),
}

#[derive(Default)]
pub(super) struct KnownMemory {
    cells: List<Cell>,
    /// False if no cell has an unseen store.
    may_hide_stores: bool,
    /// The block of a patch point that has been passed since the last possible invalidation.
    checked: Option<Block>,
    /// Each block's cells in `pool`, and its `checked`, at its end.
    exits: Table<Block, (Span, Option<Block>)>,
    pool: List<Cell>,
    /// By header. Empty if loops are not known.
    summaries: Table<Block, Summary>,
    /// For each allocation, its innermost loop.
    allocated_in: Table<Value, Option<Block>>,
    /// When the walk passed each value. An allocation differs from every value before it.
    times: Table<Value, u32>,
    now: u32,
}

impl KnownMemory {
    pub(super) fn reset(
        &mut self,
        function: &Function,
        schema: &Schema,
        cfg: &Cfg,
        loops: Option<&Loops>,
    ) {
        self.exits.reset(function.blocks.len(), (Span::default(), None));
        self.pool.clear();
        self.summaries.clear();
        let tracked =
            if function.may_have(&[Opcode::Allocate]) { function.value_count() } else { 0 };
        self.times.reset(tracked, 0);
        self.now = 0;
        if let Some(loops) = loops.filter(|_| !cfg.retreating_edges().is_empty()) {
            self.allocated_in.reset(tracked, None);
            self.summarize(function, schema, cfg, loops);
        }
    }

    fn summarize(&mut self, function: &Function, schema: &Schema, cfg: &Cfg, loops: &Loops) {
        self.summaries.reset(function.blocks.len(), Summary::default());
        for (&block, header) in
            cfg.order().iter().filter_map(|block| Some((block, loops.header(*block)?)))
        {
            let summary = &mut self.summaries[header];
            for &value in function.body(block) {
                let instruction = &function[value];
                match instruction.opcode {
                    Opcode::Allocate => self.allocated_in[value] = Some(header),
                    Opcode::Store | Opcode::Exchange
                        if self.allocated_in.get(instruction.args[0]) == Some(&Some(header)) =>
                    {
                        continue;
                    }
                    opcode if opcode.has_effects() && opcode != Opcode::Load => {}
                    _ => continue,
                }
                summary.add(function, schema, instruction);
            }
        }
        for &header in cfg.order().iter().rev().filter(|&&block| loops.is_header(block)) {
            if let Some(outer) = loops.outer(header) {
                let inner = self.summaries[header];
                self.summaries[outer].absorb(inner);
            }
        }
    }

    /// Starts a block with what holds on all the forward edges that can be taken.
    #[inline]
    pub(super) fn enter(
        &mut self,
        function: &Function,
        cfg: &Cfg,
        block: Block,
        mut sources: impl Iterator<Item = Block>,
    ) {
        self.cells.clear();
        (self.checked, self.may_hide_stores) = (None, false);
        let Some((first, checked)) = sources.next().map(|source| self.exits[source]) else {
            return;
        };
        if first.is_empty() && checked.is_none() {
            return;
        }
        self.cells.extend_from_slice(first.of(&self.pool));
        self.checked = checked;
        for (cells, checked) in sources.map(|source| self.exits[source]) {
            let cells = cells.of(&self.pool);
            self.cells.retain(|cell| {
                cells.iter().any(|known| (known.access, known.value) == (cell.access, cell.value))
            });
            self.checked = checked.and(self.checked);
        }
        let mut retreating = cfg
            .predecessors(block)
            .iter()
            .filter(|predecessor| !cfg.is_forward(predecessor.block, block))
            .peekable();
        if retreating.peek().is_some() {
            let is_natural = retreating.all(|predecessor| cfg.dominates(block, predecessor.block));
            let summary = self.summaries.get(block).filter(|_| is_natural);
            self.cells.retain(|cell| {
                summary.is_some_and(|summary| summary.spares(function, &cell.access))
            });
            self.checked
                .take_if(|_| summary.is_none_or(|summary| summary.may.contains(May::INVALIDATE)));
        }
    }

    #[inline]
    pub(super) fn leave(&mut self, block: Block) {
        if self.cells.is_empty() && self.checked.is_none() {
            return;
        }
        let cells = self.cells.iter().map(|&cell| Cell { unseen_store: Value::NONE, ..cell });
        self.exits[block] = (Span::append(&mut self.pool, cells), self.checked);
    }

    /// Whether an instruction can neither use nor add to what is known. That is most, in low-level code.
    #[inline]
    pub(super) fn can_skip(&self, instruction: &Instruction) -> bool {
        let is_quiet =
            self.cells.is_empty() & self.checked.is_none() & (instruction.opcode != Opcode::Assume);
        self.times.is_empty()
            & if instruction.site().is_some() {
                is_quiet
            } else {
                !instruction.opcode.has_effects()
            }
    }

    /// Whether it must be told of every value.
    #[inline]
    pub(super) fn tracks_objects(&self) -> bool {
        !self.times.is_empty()
    }

    /// Notes when a value was defined. Call it for every one.
    #[inline]
    pub(super) fn pass(&mut self, value: Value) {
        if let Some(time) = self.times.get_mut(value.index()) {
            self.now += 1;
            *time = self.now;
        }
    }

    #[inline]
    pub(super) fn visit(
        &mut self,
        function: &Function,
        schema: &Schema,
        block: Block,
        value: Value,
    ) -> Finding {
        let instruction = &function[value];
        if instruction.site().is_some() {
            self.show_all_stores();
        }
        match instruction.opcode {
            Opcode::Load | Opcode::Borrow => self.load(function, schema, block, value),
            Opcode::Store => self.store(function, schema, block, value),
            Opcode::Exchange => {
                self.show_all_stores();
                let access = Access::of(function, schema, instruction);
                self.overwrite(function, access);
                self.remember(Cell {
                    access,
                    value: instruction.args[1],
                    block,
                    unseen_store: Value::NONE,
                });
                Finding::Nothing
            }
            // Breaking any assumption invalidates the whole code, so one patch point serves for all.
            Opcode::Assume => {
                let earlier = self.checked;
                self.checked.get_or_insert(block);
                earlier.map_or(Finding::Nothing, Finding::Redundant)
            }
            opcode if opcode.has_effects() => {
                self.run(function.disturbance(schema, instruction));
                if instruction.opcode == Opcode::Allocate {
                    for (&field, &content) in schema[instruction.object_kind()]
                        .fields
                        .iter()
                        .zip(function.operands(instruction))
                    {
                        let access = Access::new(schema, value, field);
                        self.remember(Cell {
                            access,
                            value: content,
                            block,
                            unseen_store: Value::NONE,
                        });
                    }
                }
                Finding::Nothing
            }
            _ => Finding::Nothing,
        }
    }

    fn run(&mut self, effects: Effects) {
        if effects != Effects::PURE {
            self.show_all_stores();
            self.cells.retain(|cell| cell.access.survives(effects.writes, effects.may));
            self.checked.take_if(|_| effects.may.contains(May::INVALIDATE));
        }
    }

    #[inline]
    fn show_all_stores(&mut self) {
        if core::mem::take(&mut self.may_hide_stores) {
            self.cells.iter_mut().for_each(|cell| cell.unseen_store = Value::NONE);
        }
    }

    fn show_stores_to(&mut self, function: &Function, load: &Access) {
        for index in 0..self.cells.len() {
            let cell = &self.cells[index];
            if cell.unseen_store != Value::NONE && self.may_overlap(function, &cell.access, load) {
                self.cells[index].unseen_store = Value::NONE;
            }
        }
    }

    #[inline]
    fn load(&mut self, function: &Function, schema: &Schema, block: Block, load: Value) -> Finding {
        let access = Access::of(function, schema, &function[load]);
        if let Some(cell) = self.cells.iter().find(|cell| cell.access == access) {
            return Finding::Loaded(cell.value, cell.block);
        }
        if self.may_hide_stores {
            self.show_stores_to(function, &access);
        }
        if function[load].site().is_none() {
            self.remember(Cell { access, value: load, block, unseen_store: Value::NONE });
        }
        Finding::Nothing
    }

    #[inline]
    fn store(
        &mut self,
        function: &Function,
        schema: &Schema,
        block: Block,
        store: Value,
    ) -> Finding {
        let instruction = &function[store];
        let (access, value) = (Access::of(function, schema, instruction), instruction.args[1]);
        let earlier = self.cells.iter().find(|cell| cell.access == access).copied();
        // Storing a counted value hands over a reference, whatever bits the place has.
        let counts = access.ty == Type::Counted && function.as_constant(value).is_none();
        // Likewise, storing into a tagged slot sets a tag that a load does not show.
        let retags = matches!(schema.encoding(access.class), Encoding::Tagged { .. });
        if let Some(cell) = earlier.filter(|cell| {
            cell.value == value && instruction.site().is_none() && !counts && !retags
        }) {
            return Finding::Redundant(cell.block);
        }
        self.overwrite(function, access);
        if instruction.site().is_none() {
            self.remember(Cell { access, value, block, unseen_store: store });
            self.may_hide_stores = true;
        }
        earlier
            .and_then(|cell| cell.unseen_store.some())
            .map_or(Finding::Nothing, Finding::Overwrites)
    }

    #[inline]
    fn overwrite(&mut self, function: &Function, access: Access) {
        let mut cells = core::mem::take(&mut self.cells);
        cells.retain(|cell| !self.may_overlap(function, &cell.access, &access));
        self.cells = cells;
    }

    /// What an access would find, if that is known.
    pub(super) fn content(&self, access: Access) -> Option<Value> {
        self.cells.iter().find(|cell| cell.access == access).map(|cell| cell.value)
    }

    fn remember(&mut self, cell: Cell) {
        if self.cells.len() == MOST_CELLS {
            self.cells.drain(..MOST_CELLS / 4);
        }
        self.cells.push(cell);
    }

    fn may_overlap(&self, function: &Function, a: &Access, b: &Access) -> bool {
        let is_newer = |new: Value, old: Value| {
            function[new].opcode == Opcode::Allocate && self.times.get(old) < self.times.get(new)
        };
        a.may_overlap(function, b)
            && !(self.tracks_objects() && (is_newer(a.base, b.base) || is_newer(b.base, a.base)))
    }
}
