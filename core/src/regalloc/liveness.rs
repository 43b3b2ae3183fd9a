//! Exact live ranges, next uses and hints, from one backward walk over the steps.
//!
//! Step `n` reads at position `2n` and writes at `2n + 1`. Blocks follow their dominators, so the walk
//! has met all of a value's uses when it gets to the definition. A value used only in its own block is
//! then done. For another, a search back from the uses finds the blocks that it lives through, in time
//! proportional to their number, in any graph.

use alloc::vec::Vec;

use super::{Constraint, Input, Machine, Register, Step, StepKind};
use crate::analysis::StateWalk;
use crate::ir::{Block, Type, Value};
use crate::table::{Chains, Span, Table};

pub(super) const NEVER: u32 = u32::MAX;

#[inline]
pub(super) fn read_position(step: u32) -> u32 {
    2 * step
}

#[inline]
pub(super) fn write_position(step: u32) -> u32 {
    2 * step + 1
}

/// The first position past the step.
#[inline]
pub(super) fn end_position(step: u32) -> u32 {
    2 * step + 2
}

/// What is known about one value. The forward walk keeps the last few fields up to date.
#[derive(Clone, Copy)]
pub(super) struct Life {
    /// In `Liveness::ranges`, which are sorted and do not touch.
    pub(super) ranges: Span,
    /// Where it is defined; until the walk gets there, the block of the use met last.
    pub(super) block: Block,
    /// A value that would like to take over its register.
    pub(super) feeds: Value,
    /// The step of its next use as an operand.
    pub(super) next_use: u32,
    /// The step of its latest use so far; in the backward walk, the end of its range in `block`.
    pub(super) last_use: u32,
    /// The sum of the frequencies of its uses as an operand.
    pub(super) heat: u32,
    pub(super) is_in_state: bool,
    /// Whether it would rather be in a register that survives calls.
    pub(super) crosses_call: bool,
    pub(super) wish: Option<Register>,
    pub(super) register: Option<Register>,
}

/// What the allocator wants to know about a loop before it enters it.
#[derive(Clone, Copy, Default)]
pub(super) struct LoopFacts {
    /// The step after its last hot one.
    pub(super) end: u32,
    /// The most values of each class that are live at once.
    pub(super) pressure: [u32; 2],
    /// The sum of the frequencies of its calls.
    pub(super) calls: u64,
}

#[derive(Default)]
pub(super) struct Liveness {
    pub(super) lives: Table<Value, Life>,
    pub(super) ranges: Vec<Span>,
    /// For each operand, the step of its value's next use.
    pub(super) following_uses: Vec<u32>,
    /// By header.
    pub(super) loops: Table<Block, LoopFacts>,
    /// For each value, the blocks that use it and where its range in each must reach.
    distant_uses: Chains<Value, (Block, u32)>,
    /// For each step, the number of hot calls before it.
    calls_before: Vec<u32>,
    /// For each step, how the number of live values of each class changes there.
    pressure_changes: Vec<[i32; 2]>,
    states: StateWalk,
    search: Search,
}

/// The blocks that one value lives in, by their place in the layout.
#[derive(Default)]
struct Search {
    places: Table<Block, u32>,
    /// Where the value's range ends in each block, or zero.
    ends: Vec<u32>,
    found: Vec<u64>,
    /// The words of `found` that are in use.
    words: Span,
    pending: Vec<Block>,
}

impl Search {
    const WORD: u32 = u64::BITS;

    /// Makes the value live in `block` up to `end`. If that is news, it is live on entry too.
    #[inline]
    fn reach(&mut self, block: Block, end: u32) {
        let place = self.places[block];
        let known = &mut self.ends[place as usize];
        if *known == 0 {
            self.found[(place / Self::WORD) as usize] |= 1 << (place % Self::WORD);
            self.words.end = self.words.end.max(place / Self::WORD + 1);
            self.pending.push(block);
        }
        *known = end.max(*known);
    }

    /// Visits the places found in order, with their ends, and forgets them.
    fn drain(&mut self, mut visit: impl FnMut(usize, u32)) {
        for word in self.words.range() {
            let mut bits = core::mem::take(&mut self.found[word]);
            while bits != 0 {
                let place = word * Self::WORD as usize + bits.trailing_zeros() as usize;
                bits &= bits - 1;
                visit(place, core::mem::take(&mut self.ends[place]));
            }
        }
    }
}

impl Liveness {
    pub(super) fn compute(&mut self, input: Input<'_>) {
        self.reset(input);
        for &block in input.layout.order().iter().rev() {
            self.states.forget();
            let frequency = input.layout.heat(block);
            let steps = input.program.blocks[block];
            for step in (steps.start..steps.end).rev() {
                self.visit_step(input, block, frequency, step);
            }
            for &parameter in input.parameters(block) {
                self.define(input, parameter, block, read_position(steps.start));
            }
            self.note_edges(input, block);
        }
        if !input.graph.retreating_edges().is_empty() {
            self.measure_loops(input);
        }
    }

    fn reset(&mut self, input: Input<'_>) {
        let Input { function, program, layout, .. } = input;
        let life = Life {
            ranges: Span::default(),
            block: Block::NONE,
            feeds: Value::NONE,
            next_use: NEVER,
            last_use: 0,
            heat: 0,
            is_in_state: false,
            crosses_call: false,
            wish: None,
            register: None,
        };
        self.lives.reset(function.value_count(), life);
        self.ranges.clear();
        self.following_uses.resize(program.operands.len(), NEVER);
        self.distant_uses.reset(function.value_count());
        self.states.reset(function);
        self.pressure_changes.clear();
        if !input.graph.retreating_edges().is_empty() {
            self.pressure_changes.resize(program.steps.len() + 1, [0; 2]);
        }
        self.search.places.reset(function.blocks.len(), 0);
        self.search.ends.resize(layout.order().len(), 0);
        self.search.found.resize(layout.order().len().div_ceil(Search::WORD as usize), 0);
        self.calls_before.clear();
        let mut calls = 0;
        for (place, &block) in (0..).zip(layout.order()) {
            self.search.places[block] = place;
            let is_hot = !layout.is_cold(block);
            self.calls_before.extend(program.steps[program.blocks[block].range()].iter().map(
                |step| {
                    let before = calls;
                    calls += u32::from(is_hot && is_call(step));
                    before
                },
            ));
        }
        self.calls_before.push(calls);
    }

    #[inline]
    fn visit_step(&mut self, input: Input<'_>, block: Block, frequency: u32, index: u32) {
        let step = &input.program.steps[index as usize];
        if let Some(site) = step.site.some() {
            let Self { states, lives, distant_uses, .. } = self;
            states.visit(input.function, site, |value| {
                if !input.is_floating(value) {
                    lives[value].is_in_state = true;
                    extend(&mut lives[value], distant_uses, value, block, end_position(index));
                }
            });
        }
        let mut result = Value::NONE;
        for number in step.operands.range().rev() {
            let operand = input.program.operands[number];
            if operand.constraint == Constraint::Temporary || input.is_floating(operand.value) {
                continue;
            } else if !operand.constraint.is_use() {
                result = operand.value;
                self.define(input, result, block, write_position(index));
                continue;
            }
            let life = &mut self.lives[operand.value];
            let is_reused = number - (step.operands.start as usize) < step.reuse as usize;
            if let Constraint::Fixed(register) = operand.constraint {
                life.wish = Some(register);
            } else if is_reused && life.next_use == NEVER {
                life.feeds = result;
            }
            life.heat = life.heat.saturating_add(if operand.constraint == Constraint::Edge {
                0
            } else {
                frequency
            });
            self.following_uses[number] = core::mem::replace(&mut life.next_use, index);
            let end = write_position(index) + u32::from(operand.constraint == Constraint::Edge);
            extend(life, &mut self.distant_uses, operand.value, block, end);
        }
    }

    /// An argument wants its parameter's register. The edge that runs most often has the last word.
    fn note_edges(&mut self, input: Input<'_>, block: Block) {
        let parameters = input.parameters(block);
        if parameters.is_empty() {
            return;
        }
        for predecessor in input.graph.predecessors(block) {
            for (&argument, &parameter) in input.arguments(predecessor.edge).iter().zip(parameters)
            {
                let is_back_edge = !input.graph.is_forward(predecessor.block, block);
                let life = &mut self.lives[argument];
                if argument != parameter && (life.feeds == Value::NONE || is_back_edge) {
                    life.feeds = parameter;
                }
            }
        }
    }

    #[inline]
    fn define(&mut self, input: Input<'_>, value: Value, block: Block, start: u32) {
        extend(&mut self.lives[value], &mut self.distant_uses, value, block, start + 1);
        let first = self.ranges.len();
        let end = self.lives[value].last_use;
        if self.distant_uses.newest(value).is_none() {
            self.ranges.push(Span { start, end });
        } else {
            self.search_ranges(input, value, block, start);
        }
        let ty = input.function[value].ty;
        let mut crosses_call = false;
        for range in &self.ranges[first..] {
            let (from, to) = (range.start.div_ceil(2) as usize, range.end as usize / 2);
            crosses_call |= from < to && self.calls_before[from] != self.calls_before[to];
            if !self.pressure_changes.is_empty() {
                self.pressure_changes[range.start as usize / 2][Machine::class_number(ty)] += 1;
                self.pressure_changes[to][Machine::class_number(ty)] -= 1;
            }
        }
        let life = &mut self.lives[value];
        life.ranges = Span::new(first, self.ranges.len());
        life.crosses_call = crosses_call && !life.is_in_state && ty != Type::Traced;
        life.last_use = 0;
    }

    fn search_ranges(&mut self, input: Input<'_>, value: Value, home: Block, start: u32) {
        let Self { search, ranges, .. } = self;
        let steps = |block: Block| input.program.blocks[block];
        let first_word = search.places[home] / Search::WORD;
        search.words = Span { start: first_word, end: first_word };
        search.reach(home, read_position(steps(home).end));
        search.pending.clear();
        self.distant_uses.iter(value).for_each(|(block, end)| search.reach(block, end));
        while let Some(block) = search.pending.pop() {
            for predecessor in input.graph.predecessors(block) {
                search.reach(predecessor.block, read_position(steps(predecessor.block).end));
            }
        }
        let mut range = Span { start, end: start };
        search.drain(|place, end| {
            let block_start = read_position(steps(input.layout.order()[place]).start);
            if block_start > range.end {
                ranges.push(range);
                range.start = block_start;
            }
            range.end = end;
        });
        ranges.push(range);
    }

    fn measure_loops(&mut self, input: Input<'_>) {
        let Input { program, layout, loops, .. } = input;
        self.loops.reset(input.function.blocks.len(), LoopFacts::default());
        let hot_blocks = || layout.order().iter().copied().filter(|&block| !layout.is_cold(block));
        let mut live = [0; 2];
        for block in hot_blocks() {
            let steps = program.blocks[block];
            let mut facts = LoopFacts { end: steps.end, ..LoopFacts::default() };
            for step in steps.range() {
                for (class, live) in live.iter_mut().enumerate() {
                    *live += self.pressure_changes[step][class];
                    facts.pressure[class] = facts.pressure[class].max(*live as u32);
                }
            }
            let calls =
                self.calls_before[steps.end as usize] - self.calls_before[steps.start as usize];
            facts.calls = u64::from(calls) * layout.frequency(block);
            if let Some(header) = loops.header(block) {
                self.loops[header].absorb(facts);
            }
        }
        for header in hot_blocks().rev().filter(|&block| loops.is_header(block)) {
            if let Some(outer) = loops.outer(header) {
                let inner = self.loops[header];
                self.loops[outer].absorb(inner);
            }
        }
    }

    #[inline]
    pub(super) fn ranges_of(&self, value: Value) -> &[Span] {
        &self.ranges[self.lives[value].ranges.range()]
    }

    /// Where the range that covers `position` ends, if the value is live there.
    #[inline]
    pub(super) fn range_end(&self, value: Value, position: u32) -> Option<u32> {
        let ranges = self.ranges_of(value);
        let range = ranges.get(ranges.partition_point(|range| range.end <= position))?;
        (range.start <= position).then_some(range.end)
    }
}

impl LoopFacts {
    fn absorb(&mut self, part: LoopFacts) {
        self.end = self.end.max(part.end);
        self.pressure = [0, 1].map(|class| self.pressure[class].max(part.pressure[class]));
        self.calls = self.calls.saturating_add(part.calls);
    }
}

fn is_call(step: &Step) -> bool {
    matches!(step.kind, StepKind::Call | StepKind::Safepoint)
}

/// Makes a value live up to `end` in the block that the walk is in.
#[inline]
fn extend(
    life: &mut Life,
    distant: &mut Chains<Value, (Block, u32)>,
    value: Value,
    block: Block,
    end: u32,
) {
    if life.block == block {
        life.last_use = life.last_use.max(end);
        return;
    }
    if life.block != Block::NONE {
        distant.push(value, (life.block, life.last_use));
    }
    (life.block, life.last_use) = (block, end);
}
