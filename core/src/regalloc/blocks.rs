//! Decides what the registers hold when a block starts. Nothing here makes moves: comparing the two
//! ends of each edge does that later.

use super::liveness::{LoopSummary, NEVER, read_position};
use super::program::STEP_LIMIT;
use super::scan::{FAR, Scan};
use super::{Constraint, Register, RegisterSet, StepKind};
use crate::analysis::Predecessor;
use crate::ir::{Block, Type, Value};
use crate::table::Span;

/// How many registers a loop's header leaves free for the body's own results.
const HEADROOM: u32 = 2;
/// How many of a loop's steps are searched for values to fetch ahead of it.
const LOOKAHEAD: u32 = 128;

/// A value that a loop uses once in this many runs is not worth a register throughout.
const RARE: u32 = 4;

impl Scan<'_> {
    pub(super) fn enter_block(&mut self, block: Block) {
        let previous = core::mem::replace(&mut self.block, block);
        Span { start: self.step, end: self.block_end } = self.input.program.blocks[block];
        self.locked = RegisterSet::EMPTY;
        self.scope = self.scope_of(block);
        let innermost = self.input.loops.header(block).unwrap_or(Block::ENTRY);
        self.scope_frequency = self.input.layout.weight(innermost);
        let is_within_loop = innermost != Block::ENTRY && innermost != block;
        self.reserved = if is_within_loop {
            self.scratch.entries[innermost].reserved
        } else {
            RegisterSet::EMPTY
        };
        if let Some(primary) = self.likeliest_predecessor() {
            if primary.block != previous {
                self.restore(primary.block);
            }
            if self.input.inherits_all(block) {
                self.unread = RegisterSet::EMPTY;
                return self.drop_dead();
            }
            self.inherit(primary);
            let summary = self.loop_summary();
            if let Some(summary) = summary {
                self.make_room_for_loop(summary);
            }
            self.place_parameters(primary, summary);
            if let Some(summary) = summary {
                let clobbered = self.prepare_invariants(summary);
                self.reserved = clobbered
                    | self
                        .occupied
                        .filter(|register| self.intervals[self.occupant(register)].block == block);
            }
        }
        self.scratch.entries[block] = self.snapshot();
        self.unread = if self.input.cfg.predecessors(block).len() > 1 {
            self.occupied
        } else {
            RegisterSet::EMPTY
        };
    }

    pub(super) fn leave_block(&mut self) {
        if !self.input.function.blocks[self.block].edges.is_empty() {
            self.scratch.exits[self.block] = self.snapshot();
        }
    }

    fn scope_of(&self, block: Block) -> Span {
        let (layout, steps) = (self.input.layout, &self.input.program.blocks);
        match self.input.loops.header(block) {
            _ if layout.is_cold(block) => Span { start: 0, end: STEP_LIMIT },
            Some(header) => {
                Span { start: steps[header].start, end: self.intervals.loops[header].end }
            }
            None => Span { start: 0, end: steps[layout.last_hot()].end },
        }
    }

    fn loop_summary(&self) -> Option<LoopSummary> {
        let is_hot_header =
            self.input.loops.is_header(self.block) && !self.input.layout.is_cold(self.block);
        is_hot_header.then(|| self.intervals.loops[self.block])
    }

    fn is_allocated(&self, block: Block) -> bool {
        self.input.program.blocks[block].start < self.step
    }

    /// Of two that run as often, the one with more in registers: the other has probably made a call.
    fn likeliest_predecessor(&self) -> Option<Predecessor> {
        let merit = |predecessor: &Predecessor| {
            let share = self.input.layout.frequency(predecessor.block)
                / self.input.function.blocks[predecessor.block].edges.len() as u64;
            (share + 1) * u64::from(self.scratch.exits[predecessor.block].occupied.len() + 1)
        };
        match self.input.cfg.predecessors(self.block) {
            &[only] => Some(only),
            several => several
                .iter()
                .copied()
                .filter(|predecessor| self.is_allocated(predecessor.block))
                .max_by_key(merit),
        }
    }

    #[inline]
    fn drop_dead(&mut self) {
        let position = read_position(self.step);
        for register in self.occupied.filter_at_once(|number| self.ends[number] <= position).iter()
        {
            match self.intervals.range_end(self.occupant(register), position) {
                Some(end) => self.ends[register.index()] = end,
                None => self.release(register),
            }
        }
    }

    /// Keeps the predecessor's values that are live here.
    fn inherit(&mut self, primary: Predecessor) {
        let intervals = &self.intervals;
        self.scratch.inherited.clear();
        self.scratch.inherited.extend(
            self.input.arguments(primary.edge).iter().map(|&argument| intervals[argument].register),
        );
        self.drop_dead();
        for other in self.input.cfg.predecessors(self.block) {
            if self.saved.is_empty()
                || other.block == primary.block
                || !self.is_allocated(other.block)
            {
                continue;
            }
            let exit = &self.scratch.exits[other.block];
            for value in
                (exit.occupied - exit.saved).iter().map(|register| exit.occupants[register.index()])
            {
                if let Some(register) = self.intervals[value].register {
                    self.saved.remove(register);
                }
            }
        }
    }

    /// Sends home what the loop seldom uses, unless the registers will hold everything throughout.
    fn make_room_for_loop(&mut self, summary: LoopSummary) {
        for (class, pressure) in self.machine.classes.into_iter().zip(summary.pressure) {
            if pressure + HEADROOM < class.len() && summary.calls == 0 {
                continue;
            }
            for register in (self.occupied & class).iter() {
                let value = self.occupant(register);
                if self.distance(value) >= FAR || self.rarity(value) >= RARE {
                    self.release(register);
                }
            }
        }
    }

    fn place_parameters(&mut self, primary: Predecessor, summary: Option<LoopSummary>) {
        let parameters = self.input.parameters(self.block);
        let has_calls = summary.is_some_and(|summary| summary.calls > 0);
        for (column, &parameter) in parameters.iter().enumerate() {
            if self.stays_home(parameter, summary) {
                continue;
            }
            let preserved = self.machine.callee_saved - self.occupied;
            let wants_preserved =
                has_calls && self.intervals[parameter].crosses_call && !preserved.is_empty();
            let suits = |register: &Register| {
                !self.occupied.contains(*register)
                    && (!wants_preserved || preserved.contains(*register))
            };
            if let Some(register) = self.scratch.inherited[column].filter(suits) {
                self.define(parameter, register);
            }
        }
        for (column, &parameter) in parameters.iter().enumerate() {
            if self.register_of(parameter).is_some() {
                continue;
            }
            if self.stays_home(parameter, summary) {
                self.give_home(parameter);
                continue;
            }
            let argument = self.input.arguments(primary.edge)[column];
            let is_at_home =
                self.scratch.inherited[column].is_none() && !self.input.is_floating(argument);
            match self.room_for_parameter(parameter, is_at_home && summary.is_none()) {
                Some(register) => _ = self.define(parameter, register),
                None => self.give_home(parameter),
            }
        }
    }

    /// A parameter that a crowded loop seldom uses would be spilled at the header and reloaded at each latch.
    fn stays_home(&self, parameter: Value, summary: Option<LoopSummary>) -> bool {
        let class = usize::from(self.intervals[parameter].is_float);
        summary.is_some_and(|summary| {
            summary.pressure[class] + HEADROOM >= self.machine.classes[class].len()
                && self.rarity(parameter) >= RARE
        })
    }

    fn room_for_parameter(&mut self, parameter: Value, may_stay_home: bool) -> Option<Register> {
        let (class, distance) = (self.class_of(parameter), self.distance(parameter));
        if may_stay_home && self.intervals[parameter].next_use >= self.block_end - 1 {
            return None;
        }
        if let Some(free) = self.choose(parameter, class - self.occupied) {
            return Some(free);
        }
        let victim = self
            .furthest(class)
            .filter(|&register| self.distance(self.occupant(register)) > distance)?;
        let displaced = self.occupant(victim);
        self.release(victim);
        // The caller is going through the parameters, and may have passed this one.
        if self.intervals[displaced].block == self.block {
            self.give_home(displaced);
        }
        Some(victim)
    }

    /// Puts the values that the loop only reads where they can stay. Returns the registers that its arithmetic clobbers.
    fn prepare_invariants(&mut self, summary: LoopSummary) -> RegisterSet {
        let callee_saved = self.machine.callee_saved;
        if summary.calls > 0 {
            for register in (self.occupied - callee_saved).iter() {
                let value = self.occupant(register);
                if let Some(preserved) =
                    ((self.class_of(value) & callee_saved) - self.occupied).first()
                    && self.intervals[value].crosses_call
                {
                    self.relocate(register, preserved);
                }
            }
        }
        let always_calls = summary.calls >= self.input.layout.frequency(self.block);
        let ahead = Span { start: self.step, end: summary.end.min(self.step + LOOKAHEAD) };
        let function = self.input.function;
        let has_floats = function.may_have_type(Type::F32) || function.may_have_type(Type::F64);
        let general = self.machine.class(Type::I64);
        let wanted = if always_calls { self.machine.callee_saved } else { general };
        let (mut occupied, mut clobbered) = (None, RegisterSet::EMPTY);
        for step in self.input.program.steps(ahead) {
            if occupied.replace(self.occupied) != Some(self.occupied) {
                let is_full = (general - self.occupied).len() <= HEADROOM
                    || (wanted - self.occupied).is_empty();
                if is_full && (always_calls || !has_floats) {
                    break;
                }
            }
            if matches!(step.kind, StepKind::Plain | StepKind::Exit) {
                clobbered |= step.clobbers;
            }
            let uses = step.split_operands().0.of(self.operands);
            for operand in uses.iter().filter(|operand| operand.constraint != Constraint::Edge) {
                self.fetch_invariant(operand.value, always_calls);
            }
        }
        // What a division or a shift would drive out of its register would have to come back at the latch.
        for register in (self.occupied & clobbered).iter() {
            let value = self.occupant(register);
            if let Some(safe) = self.choose(value, self.class_of(value) - self.occupied - clobbered)
            {
                self.relocate(register, safe);
            }
        }
        for register in self.occupied.iter() {
            self.intervals[self.occupants[register.index()]].hint = Some(register);
        }
        clobbered
    }

    fn fetch_invariant(&mut self, value: Value, always_calls: bool) {
        let interval = &self.intervals[value];
        if interval.register.is_some()
            || interval.global == NEVER
            || self.input.is_floating(value)
            || !self.is_allocated(interval.block)
        {
            return;
        }
        let free = self.class_of(value) - self.occupied;
        let suitable = if always_calls { free & self.machine.callee_saved } else { free };
        if free.len() > HEADROOM
            && self.rarity(value) < RARE
            && (interval.crosses_call || !always_calls)
            && let Some(register) = self.choose(value, suitable)
        {
            self.occupy_from_home(register, value);
        }
    }
}
