//! The state of the forward scan, and its two decisions: which register to take, and which to spill.

use core::hint::select_unpredictable;

use super::liveness::{LiveIntervals, NEVER, read_position};
use super::parallel_moves::{Move, MoveResolver};
use super::spills::Stores;
use super::{Allocation, Edit, Input, Location, Machine, Operand, Register, RegisterSet};
use crate::ir::{Block, EdgeId, Value};
use crate::list::List;
use crate::table::{Span, Table};

/// The registers at the start or the end of a block.
#[derive(Clone, Copy, Default)]
pub(super) struct RegisterState {
    pub(super) occupied: RegisterSet,
    pub(super) saved: RegisterSet,
    /// Occupied at the start of a block at first, but emptied before anything read them.
    pub(super) withdrawn: RegisterSet,
    /// At a loop's header, what [`Scan::reserved`] is within the loop.
    pub(super) reserved: RegisterSet,
    pub(super) occupants: [Value; Register::COUNT],
}

impl RegisterState {
    #[inline]
    pub(super) fn holds(&self, register: Register, value: Value) -> bool {
        self.occupied.contains(register) & (self.occupants[register.index()] == value)
    }

    #[inline]
    pub(super) fn register_of(&self, value: Value) -> Option<Register> {
        (self.occupied - self.withdrawn)
            .filter_at_once(|number| self.occupants[number] == value)
            .first()
    }
}

#[derive(Default)]
pub(super) struct Scratch {
    /// Those of blocks not yet reached are stale. A block that inherits everything has no entry.
    pub(super) entries: Table<Block, RegisterState>,
    pub(super) exits: Table<Block, RegisterState>,
    /// The values that need a slot.
    pub(super) homed: List<Value>,
    pub(super) stores: Stores,
    pub(super) moves: List<Move>,
    pub(super) resolver: MoveResolver,
    /// A register for each parameter of the block at hand: first its argument's, and later its own.
    pub(super) inherited: List<Option<Register>>,
    /// The edges that have any of `edge_edits`.
    pub(super) busy_edges: List<EdgeId>,
    pub(super) edge_edits: List<Edit>,
}

pub(super) struct Scan<'a> {
    pub(super) input: Input<'a>,
    pub(super) machine: Machine,
    pub(super) intervals: LiveIntervals<'a>,
    pub(super) operands: &'a [Operand],
    pub(super) locations: &'a mut [Location],
    pub(super) scratch: &'a mut Scratch,
    pub(super) output: &'a mut Allocation,
    pub(super) occupants: [Value; Register::COUNT],
    /// Where each occupant's current range ends.
    pub(super) ends: [u32; Register::COUNT],
    pub(super) occupied: RegisterSet,
    /// The registers whose occupant is at home as well.
    pub(super) saved: RegisterSet,
    /// The registers that the current step needs as they are.
    pub(super) locked: RegisterSet,
    /// Every register that has been written.
    pub(super) used: RegisterSet,
    pub(super) block: Block,
    pub(super) step: u32,
    /// The steps of the innermost loop, or else all the steps as hot as this block.
    pub(super) scope: Span,
    pub(super) scope_frequency: u32,
    pub(super) block_end: u32,
    /// At a join, the registers that nothing has read since the block started.
    pub(super) unread: RegisterSet,
    /// The registers that a value without a hint had best avoid in the innermost loop. Those of its parameters are wanted
    /// for the back edge's arguments, and others by its divisions and shifts.
    pub(super) reserved: RegisterSet,
}

/// Added to the distance of a use outside the current loop.
pub(super) const FAR: u32 = 1 << 28;
/// The most steps beyond this block that the layout is trusted for.
const HORIZON: u32 = 48;
/// How many steps one run of a loop is taken to have.
const STEPS_PER_USE: u32 = 24;

impl<'a> Scan<'a> {
    pub(super) fn new(
        input: Input<'a>,
        intervals: LiveIntervals<'a>,
        scratch: &'a mut Scratch,
        output: &'a mut Allocation,
        locations: &'a mut [Location],
    ) -> Self {
        for snapshots in [&mut scratch.entries, &mut scratch.exits] {
            let len = snapshots.len().max(input.function.blocks.len());
            snapshots.resize(len, RegisterState::default());
        }
        scratch.stores.reset(input.function, scratch.homed.drain(..));
        Self {
            input,
            machine: *input.machine,
            intervals,
            operands: &input.program.operands[..locations.len()],
            locations,
            scratch,
            output,
            occupants: [Value::NONE; Register::COUNT],
            ends: [0; Register::COUNT],
            occupied: RegisterSet::EMPTY,
            saved: RegisterSet::EMPTY,
            locked: RegisterSet::EMPTY,
            used: RegisterSet::EMPTY,
            block: Block::NONE,
            step: 0,
            scope: Span::default(),
            scope_frequency: 0,
            block_end: 0,
            unread: RegisterSet::EMPTY,
            reserved: RegisterSet::EMPTY,
        }
    }

    #[inline]
    pub(super) fn occupant(&self, register: Register) -> Value {
        self.occupants[register.index()]
    }

    #[inline]
    pub(super) fn register_of(&self, value: Value) -> Option<Register> {
        self.intervals[value].register
    }

    #[inline]
    pub(super) fn class_of(&self, value: Value) -> RegisterSet {
        self.machine.class(self.input.function[value].ty)
    }

    #[inline]
    pub(super) fn location_of(&self, value: Value) -> Location {
        self.register_of(value).map_or_else(|| self.input.resting_place(value), Location::Register)
    }

    #[inline]
    pub(super) fn occupy(&mut self, register: Register, value: Value, end: u32) {
        self.intervals[value].register = Some(register);
        self.occupants[register.index()] = value;
        self.ends[register.index()] = end;
        self.occupied.insert(register);
        self.used.insert(register);
    }

    /// Puts a value that is at home in a register as well, as far as the scan's state goes.
    pub(super) fn occupy_from_home(&mut self, register: Register, value: Value) {
        let end = self.intervals.range_end(value, read_position(self.step));
        self.occupy(register, value, end.unwrap_or(0));
        self.saved.insert(register);
    }

    #[inline]
    pub(super) fn release(&mut self, register: Register) {
        self.intervals[self.occupants[register.index()]].register = None;
        self.occupied.remove(register);
        self.saved.remove(register);
        self.unread.remove(register);
    }

    /// Those of these occupied registers whose occupant's range ends by `position`. That is hard to predict, so
    /// nothing branches on it.
    #[inline]
    pub(super) fn ended(&self, registers: RegisterSet, position: u32) -> RegisterSet {
        registers.filter(|register| self.ends[register.index()] <= position)
    }

    /// Notes that a register's occupant is now in another, which is free.
    pub(super) fn relocate(&mut self, from: Register, to: Register) {
        let (value, end, is_saved) =
            (self.occupant(from), self.ends[from.index()], self.saved.contains(from));
        self.release(from);
        self.occupy(to, value, end);
        if is_saved {
            self.saved.insert(to);
        }
    }

    /// Empties a register before the current step, leaving its occupant at home.
    pub(super) fn evict(&mut self, register: Register) {
        let value = self.occupant(register);
        if self.unread.contains(register) {
            // It need never have been there: the edges can leave it at home.
            self.scratch.entries[self.block].withdrawn.insert(register);
            if self.intervals[value].block == self.block {
                self.give_home(value);
            }
        } else if !self.saved.contains(register) {
            self.note_store(value, self.block, self.input.layout.frequency(self.block));
            self.output.edits.push((self.step, Edit::Spill { value, from: register }));
        }
        self.release(register);
    }

    /// Roughly how many steps will run before the value is next an operand.
    ///
    /// Beyond this block, the next use in the layout may be on a path that is seldom taken. So that
    /// counts only up to a point, and after it what matters is how often the value is used at all.
    #[inline]
    pub(super) fn distance(&self, value: Value) -> u32 {
        let interval = &self.intervals[value];
        let Span { start, end } = self.scope;
        let in_layout = if interval.next_use < self.block_end {
            return interval.next_use - self.step;
        } else if interval.next_use < end {
            interval.next_use - self.step
        } else if interval.last_use >= start
            && self.input.program.blocks[interval.block].start < start
        {
            // Its uses in this loop are behind, so the next is in the next iteration.
            (end - self.step) + (interval.last_use - start)
        } else if interval.next_use == NEVER {
            return NEVER;
        } else {
            return FAR + (interval.next_use - self.step);
        };
        self.block_end - self.step + in_layout.min(HORIZON) + self.rarity(value) * STEPS_PER_USE
    }

    /// For how many runs of the loop, or of the function, the value is used once. What it is tied to counts too.
    #[inline]
    pub(super) fn rarity(&self, value: Value) -> u32 {
        const RAREST: u32 = 1024;
        let interval = &self.intervals[value];
        let weight = interval
            .weight
            .saturating_add(self.intervals.get(interval.tied_to).map_or(0, |tied| tied.weight));
        (self.scope_frequency / weight.max(1)).min(RAREST)
    }

    /// The occupied register among these that is cheapest to empty.
    pub(super) fn furthest(&self, candidates: RegisterSet) -> Option<Register> {
        let cost = |&register: &Register| {
            u64::from(self.distance(self.occupant(register)))
                << u32::from(self.saved.contains(register))
        };
        (candidates & self.occupied).iter().max_by_key(cost)
    }

    /// The register that the value, or one that it is tied to, is hinted to.
    #[inline]
    pub(super) fn hint(&self, value: Value) -> Option<Register> {
        const LONGEST_CHAIN: usize = 6;
        let mut interval = &self.intervals[value];
        let own = interval.hint;
        for _ in 0..LONGEST_CHAIN {
            let Some(tied) = self.intervals.get(interval.tied_to) else { break };
            if tied.hint.is_some() {
                return tied.hint;
            }
            interval = tied;
        }
        own
    }

    /// Gives a new value its register, and remembers that for its reloads and for the parameter that it is passed to.
    /// Returns where its first range ends.
    #[inline(always)]
    pub(super) fn define(&mut self, value: Value, register: Register) -> u32 {
        let interval = &mut self.intervals[value];
        interval.hint = Some(register);
        let (end, parameter) =
            (interval.range.end, interval.is_tied_to_parameter.then_some(interval.tied_to));
        self.occupy(register, value, end);
        if let Some(parameter) = parameter {
            self.intervals[parameter].hint.get_or_insert(register);
        }
        end
    }

    /// The best of these free registers for a value.
    #[inline]
    pub(super) fn choose(&self, value: Value, free: RegisterSet) -> Option<Register> {
        let preserved = free & self.machine.callee_saved;
        let hint = self.hint(value);
        if self.intervals[value].crosses_call && !preserved.is_empty() {
            return hint.filter(|&hint| preserved.contains(hint)).or(preserved.first());
        }
        let cheap = free - preserved;
        hint.filter(|&hint| free.contains(hint))
            .or_else(|| (cheap - self.reserved).first().or(cheap.first()).or(free.first()))
    }

    /// A register of this class that the current step can have, emptied if need be.
    #[inline]
    pub(super) fn take(
        &mut self,
        class: RegisterSet,
        choose: impl FnOnce(&Self, RegisterSet) -> Option<Register>,
    ) -> Register {
        let usable = class - self.locked;
        let register = choose(self, usable - self.occupied).unwrap_or_else(|| self.vacate(usable));
        self.locked.insert(register);
        register
    }

    #[inline(never)]
    fn vacate(&mut self, candidates: RegisterSet) -> Register {
        let victim = self.furthest(candidates).expect("no step names every register of a class");
        self.evict(victim);
        victim
    }

    /// A register for the current step alone.
    pub(super) fn take_scratch(&mut self, class: RegisterSet) -> Register {
        let callee_saved = self.machine.callee_saved;
        let register = self.take(class, |_, free| (free - callee_saved).first().or(free.first()));
        self.used.insert(register);
        register
    }

    #[inline]
    pub(super) fn snapshot(&self) -> RegisterState {
        RegisterState {
            occupied: self.occupied,
            saved: self.saved,
            withdrawn: RegisterSet::EMPTY,
            reserved: self.reserved,
            occupants: self.occupants,
        }
    }

    /// Goes back to the registers at the end of a block. An end that is zero is left for the caller to find.
    pub(super) fn restore(&mut self, block: Block) {
        let (snapshot, intervals) = (&self.scratch.exits[block], &mut self.intervals);
        let kept = (self.occupied & snapshot.occupied)
            .filter_at_once(|number| self.occupants[number] == snapshot.occupants[number]);
        let gone = self.occupied - kept;
        gone.iter()
            .for_each(|register| intervals[self.occupants[register.index()]].register = None);
        (self.occupied, self.saved, self.occupants) =
            (snapshot.occupied, snapshot.saved, snapshot.occupants);
        for register in (self.occupied - kept).iter() {
            let interval = &mut intervals[self.occupants[register.index()]];
            interval.register = Some(register);
            let has_started = interval.range.start <= read_position(self.step);
            self.ends[register.index()] = select_unpredictable(has_started, interval.range.end, 0);
        }
    }
}
