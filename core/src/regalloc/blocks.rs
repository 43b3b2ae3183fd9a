//! Decides what the registers hold when a block starts. Nothing here makes moves: comparing the two
//! ends of each edge does that later.

use super::liveness::{LoopFacts, NEVER, read_position};
use super::program::STEP_LIMIT;
use super::walk::{FAR, Scan};
use super::{Constraint, Register, RegisterSet};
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
        let outermost = self.input.loops.header(block).unwrap_or(Block::ENTRY);
        self.scope_frequency = self.input.layout.heat(outermost);
        if let Some(primary) = self.likeliest_predecessor() {
            if primary.block != previous {
                self.restore(primary.block);
            }
            if self.input.inherits_all(block) {
                self.unread = RegisterSet::EMPTY;
                return self.drop_dead();
            }
            self.inherit(primary);
            let facts = self.loop_facts();
            if let Some(facts) = facts {
                self.make_room_for_loop(facts);
            }
            self.place_parameters(primary, facts);
            if let Some(facts) = facts {
                self.prepare_invariants(facts);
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
            Some(header) => Span { start: steps[header].start, end: self.lives.loops[header].end },
            None => Span { start: 0, end: steps[layout.last_hot()].end },
        }
    }

    fn loop_facts(&self) -> Option<LoopFacts> {
        let is_hot_header =
            self.input.loops.is_header(self.block) && !self.input.layout.is_cold(self.block);
        is_hot_header.then(|| self.lives.loops[self.block])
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
            match self.lives.range_end(self.occupant(register), position) {
                Some(end) => self.ends[register.index()] = end,
                None => self.release(register),
            }
        }
    }

    /// Keeps the predecessor's values that are live here.
    fn inherit(&mut self, primary: Predecessor) {
        let lives = &self.lives;
        self.scratch.inherited.clear();
        self.scratch.inherited.extend(
            self.input.arguments(primary.edge).iter().map(|&argument| lives[argument].register),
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
                if let Some(register) = self.lives[value].register {
                    self.saved.remove(register);
                }
            }
        }
    }

    /// Sends home what the loop seldom uses, unless the registers will hold everything throughout.
    fn make_room_for_loop(&mut self, facts: LoopFacts) {
        for (class, pressure) in self.machine.classes.into_iter().zip(facts.pressure) {
            if pressure + HEADROOM < class.len() && facts.calls == 0 {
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

    fn place_parameters(&mut self, primary: Predecessor, facts: Option<LoopFacts>) {
        let parameters = self.input.parameters(self.block);
        let has_calls = facts.is_some_and(|facts| facts.calls > 0);
        for (column, &parameter) in parameters.iter().enumerate() {
            let lasting = self.machine.callee_saved - self.occupied;
            let wants_lasting =
                has_calls && self.lives[parameter].crosses_call && !lasting.is_empty();
            let suits = |register: &Register| {
                !self.occupied.contains(*register)
                    && (!wants_lasting || lasting.contains(*register))
            };
            if let Some(register) = self.scratch.inherited[column].filter(suits) {
                self.define(parameter, register);
            }
        }
        for (column, &parameter) in parameters.iter().enumerate() {
            if self.register_of(parameter).is_some() {
                continue;
            }
            let argument = self.input.arguments(primary.edge)[column];
            let is_at_home =
                self.scratch.inherited[column].is_none() && !self.input.is_floating(argument);
            match self.room_for_parameter(parameter, is_at_home && facts.is_none()) {
                Some(register) => _ = self.define(parameter, register),
                None => self.give_home(parameter),
            }
        }
    }

    fn room_for_parameter(&mut self, parameter: Value, may_stay_home: bool) -> Option<Register> {
        let (class, distance) = (self.class_of(parameter), self.distance(parameter));
        if may_stay_home && self.lives[parameter].next_use >= self.block_end - 1 {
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
        if self.lives[displaced].block == self.block {
            self.give_home(displaced);
        }
        Some(victim)
    }

    /// Puts the values that the loop only reads where they can stay.
    fn prepare_invariants(&mut self, facts: LoopFacts) {
        let callee_saved = self.machine.callee_saved;
        if facts.calls > 0 {
            for register in (self.occupied - callee_saved).iter() {
                let value = self.occupant(register);
                if let Some(lasting) =
                    ((self.class_of(value) & callee_saved) - self.occupied).first()
                    && self.lives[value].crosses_call
                {
                    self.relocate(register, lasting);
                }
            }
        }
        let always_calls = facts.calls >= self.input.layout.frequency(self.block);
        let ahead = Span { start: self.step, end: facts.end.min(self.step + LOOKAHEAD) };
        let function = self.input.function;
        let has_floats = function.may_have_type(Type::F32) || function.may_have_type(Type::F64);
        let general = self.machine.class(Type::I64);
        let wanted = if always_calls { self.machine.callee_saved } else { general };
        let mut occupied = None;
        for step in self.input.program.steps(ahead) {
            if occupied.replace(self.occupied) != Some(self.occupied) {
                let is_full = (general - self.occupied).len() <= HEADROOM
                    || (wanted - self.occupied).is_empty();
                if is_full && (always_calls || !has_floats) {
                    break;
                }
            }
            let uses = step.split_operands().0.of(self.operands);
            for operand in uses.iter().filter(|operand| operand.constraint != Constraint::Edge) {
                self.fetch_invariant(operand.value, always_calls);
            }
        }
        for register in self.occupied.iter() {
            self.lives[self.occupants[register.index()]].wish = Some(register);
        }
    }

    fn fetch_invariant(&mut self, value: Value, always_calls: bool) {
        let life = &self.lives[value];
        if life.register.is_some()
            || life.distant == NEVER
            || self.input.is_floating(value)
            || !self.is_allocated(life.block)
        {
            return;
        }
        let free = self.class_of(value) - self.occupied;
        let suitable = if always_calls { free & self.machine.callee_saved } else { free };
        if free.len() > HEADROOM
            && self.rarity(value) < RARE
            && (life.crosses_call || !always_calls)
            && let Some(register) = self.choose(value, suitable)
        {
            self.occupy_from_home(register, value);
        }
    }
}
