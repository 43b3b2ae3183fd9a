//! Spill placement: decides where each value is stored.
//!
//! ```text
//! x = ...                             x = ...;  spill x
//! loop { spill x;  call f }     =>    loop { call f }
//! ```
//!
//! It is stored once, at a point that dominates every place where it left the registers and lies outside the loops that
//! do not define it. If those places together run less often than that point, it is stored at each of them instead. Go's
//! allocator places spills by the dominator tree in much this way.

use super::scan::Scan;
use super::{Edit, Input, Location, Register};
use crate::analysis::Ancestry;
use crate::ir::{Block, Function, Opcode, Value};
use crate::list::List;
use crate::sort::Keyed;
use crate::table::Table;

#[derive(Clone, Copy)]
struct Store {
    /// The sum of the frequencies of the places.
    frequency: u64,
    /// The nearest block that dominates them all.
    dominator: Block,
    has_home: bool,
    /// The register that it is stored from, if one store stands for all.
    once: Option<Register>,
}

const NO_STORE: Store = Store { frequency: 0, dominator: Block::NONE, has_home: false, once: None };

#[derive(Default)]
pub(super) struct Stores {
    values: Table<Value, Store>,
    /// The values that are stored once, by the step that the store comes before.
    single: List<Keyed>,
    merged: List<(u32, Edit)>,
    /// The loops, each under the one that the way into it lies in.
    approaches: Ancestry,
}

impl Stores {
    /// Few values have homes, so only the rows of the last function's are cleared.
    pub(super) fn reset(&mut self, function: &Function, homed: impl Iterator<Item = Value>) {
        homed.for_each(|value| self.values[value] = NO_STORE);
        let len = self.values.len().max(function.value_count());
        self.values.resize(len, NO_STORE);
    }

    #[inline]
    pub(super) fn is_stored_once(&self, value: Value) -> bool {
        self.values[value].once.is_some()
    }
}

impl Scan<'_> {
    pub(super) fn give_home(&mut self, value: Value) {
        if !core::mem::replace(&mut self.scratch.stores.values[value].has_home, true) {
            self.scratch.homed.push(value);
        }
    }

    /// Notes that the value must be at home by some point in, or on leaving, `block`.
    pub(super) fn note_store(&mut self, value: Value, block: Block, frequency: u64) {
        self.give_home(value);
        let store = &mut self.scratch.stores.values[value];
        store.frequency = store.frequency.saturating_add(frequency);
        store.dominator = store
            .dominator
            .some()
            .map_or(block, |other| self.input.cfg.common_dominator(other, block));
    }

    pub(super) fn place_spills(&mut self) {
        self.scratch.stores.single.clear();
        if !self.scratch.homed.is_empty() && !self.input.cfg.retreating_edges().is_empty() {
            self.find_approaches();
        }
        for index in 0..self.scratch.homed.len() {
            let value = self.scratch.homed[index];
            if let Some((step, from)) = self.single_store(value) {
                self.scratch.stores.values[value].once = Some(from);
                self.scratch.stores.single.push(Keyed::new(step, value));
            }
        }
        let Stores { values, single, merged, .. } = &mut self.scratch.stores;
        if single.is_empty() {
            return;
        }
        single.sort_unstable();
        merged.clear();
        let mut rest = &self.output.edits[..];
        let is_kept = |placed: &&(u32, Edit)| !matches!(placed.1, Edit::Spill { value, .. } if values[value].once.is_some());
        for store in single.iter() {
            let (step, value) = (store.key(), store.row());
            while let Some((first, others)) = rest.split_first().filter(|split| split.0.0 < step) {
                merged.extend(Some(first).filter(is_kept));
                rest = others;
            }
            merged.extend(values[value].once.map(|from| (step, Edit::Spill { value, from })));
        }
        merged.extend(rest.iter().filter(is_kept));
        self.output.edits.clone_from(merged);
    }

    fn find_approaches(&mut self) {
        let Input { function, cfg, loops, .. } = self.input;
        let approaches = &mut self.scratch.stores.approaches;
        approaches.make_room(function.blocks.len());
        for &header in cfg.order().iter().filter(|&&block| loops.is_header(block)) {
            approaches.add(header, loops.header(cfg.dominator(header)).unwrap_or(Block::ENTRY));
        }
    }

    /// The step before which one store would do, and the value's register there.
    fn single_store(&self, value: Value) -> Option<(u32, Register)> {
        let (cfg, loops) = (self.input.cfg, self.input.loops);
        let store = self.scratch.stores.values[value];
        let definition = self.intervals[value].block;
        let mut block = store.dominator.some()?;
        if let Some(header) = loops.header(block).filter(|&block| !cfg.dominates(block, definition))
        {
            // The store goes before all the loops that start after the definition.
            let approaches = &self.scratch.stores.approaches;
            let is_first = |header| cfg.dominates(approaches.parent(header), definition);
            block = cfg.dominator(approaches.nearest(header, is_first));
        }
        if self.input.layout.frequency(block) > store.frequency {
            return None;
        }
        if block == definition && self.input.function[value].opcode != Opcode::Parameter
            || block == Block::ENTRY
        {
            let step = self.intervals.ranges_of(value)[0].start / 2;
            let mut results = self.input.program.step(step).split_operands().1.range();
            let result = results.find(|&number| self.operands[number].value == value)?;
            let Location::Register(register) = self.locations[result] else { return None };
            return Some((step + 1, register));
        }
        let entry = match self.input.cfg.predecessors(block) {
            [only] if self.input.inherits_all(block) => &self.scratch.exits[only.block],
            _ => &self.scratch.entries[block],
        };
        let register = entry.register_of(value)?;
        Some((self.input.program.blocks[block].start, register))
    }
}
