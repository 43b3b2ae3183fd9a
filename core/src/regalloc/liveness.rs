//! Exact live ranges, next uses and hints, from one backward walk over the steps.
//!
//! Step `n` reads at position `2n` and writes at `2n + 1`. Blocks follow their dominators, so the walk
//! has met all of a value's uses when it gets to the definition. A value used only in its own block is
//! then done. Another is handed to the search for ranges.

use alloc::vec::Vec;
use core::hint::select_unpredictable;

use super::ranges::RangeFinder;
use super::{Constraint, Input, Operand, Register, Step, StepKind};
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
    /// In `Liveness::ranges`, which are sorted.
    pub(super) ranges: Span,
    /// The first of them that has not ended yet.
    current_range: u32,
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
    /// The most values of each class that are live from one of its blocks to the next.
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
    /// For each step, the number of hot calls from it on.
    calls_from: Vec<u32>,
    states: StateWalk,
    finder: RangeFinder,
}

impl Liveness {
    pub(super) fn compute(&mut self, input: Input<'_>) {
        self.reset(input);
        let mut calls = 0;
        for &block in input.layout.order().iter().rev() {
            self.states.forget();
            let (steps, heat, is_hot) = (
                input.program.blocks[block],
                input.layout.heat(block),
                !input.layout.is_cold(block),
            );
            for (index, step) in
                (steps.start..steps.end).zip(&input.program.steps[steps.range()]).rev()
            {
                calls +=
                    u32::from(is_hot & matches!(step.kind, StepKind::Call | StepKind::Safepoint));
                self.calls_from[index as usize] = calls;
                self.visit_step(input, block, heat, index, step);
            }
            for &parameter in input.parameters(block) {
                self.define(input, parameter, block, read_position(steps.start));
            }
            self.note_edges(input, block);
        }
        self.flush(input);
        if !input.graph.retreating_edges().is_empty() {
            self.measure_loops(input);
        }
    }

    fn reset(&mut self, input: Input<'_>) {
        let Input { function, program, .. } = input;
        let life = Life {
            ranges: Span::default(),
            current_range: 0,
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
        self.finder.reset(input);
        self.calls_from.resize(program.steps.len() + 1, 0);
        self.calls_from[program.steps.len()] = 0;
    }

    #[inline]
    fn visit_step(&mut self, input: Input<'_>, block: Block, heat: u32, index: u32, step: &Step) {
        if let Some(site) = step.site.some() {
            let Self { states, lives, distant_uses, .. } = self;
            states.visit(input.function, site, |value| {
                if !input.is_floating(value) {
                    lives[value].is_in_state = true;
                    extend(&mut lives[value], distant_uses, value, block, end_position(index));
                }
            });
        }
        let (uses, results) = input.program.split_operands(step);
        let result = results.last().map_or(Value::NONE, |it| it.value);
        let operands =
            uses.iter().zip(&mut self.following_uses[step.operands.start as usize..][..uses.len()]);
        for (number, (&Operand { value, constraint }, following)) in operands.enumerate().rev() {
            let life = &mut self.lives[value];
            if let Constraint::Fixed(register) = constraint {
                life.wish = Some(register);
            }
            let is_taken_over = (number < step.reuse as usize) & (life.next_use == NEVER);
            life.feeds = select_unpredictable(is_taken_over, result, life.feeds);
            let is_edge = constraint == Constraint::Edge;
            life.heat = life.heat.saturating_add(if is_edge { 0 } else { heat });
            *following = core::mem::replace(&mut life.next_use, index);
            extend(
                life,
                &mut self.distant_uses,
                value,
                block,
                write_position(index) + u32::from(is_edge),
            );
        }
        for operand in results.iter().filter(|it| it.value != Value::NONE) {
            self.define(input, operand.value, block, write_position(index));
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

    #[inline(always)]
    fn define(&mut self, input: Input<'_>, value: Value, block: Block, start: u32) {
        let life = &mut self.lives[value];
        extend(life, &mut self.distant_uses, value, block, start + 1);
        let range = Span { start, end: core::mem::take(&mut life.last_use) };
        if self.distant_uses.newest(value).is_none() {
            let span = Span::append(&mut self.ranges, [range]);
            settle(life, input.function[value].ty, span, &[range], &self.calls_from);
        } else {
            self.define_distant(input, value, block, start);
        }
    }

    #[inline(never)]
    fn define_distant(&mut self, input: Input<'_>, value: Value, block: Block, start: u32) {
        if self.finder.add(input, value, block, start, &self.distant_uses) {
            self.flush(input);
        }
    }

    fn flush(&mut self, input: Input<'_>) {
        let Self { finder, ranges, lives, calls_from, .. } = self;
        finder.flush(ranges, |value, span, ranges| {
            settle(&mut lives[value], input.function[value].ty, span, ranges, calls_from)
        });
    }

    fn measure_loops(&mut self, input: Input<'_>) {
        let Input { program, layout, loops, .. } = input;
        self.loops.reset(input.function.blocks.len(), LoopFacts::default());
        let hot_blocks = || layout.order().iter().copied().filter(|&block| !layout.is_cold(block));
        for (block, &pressure) in hot_blocks().zip(&self.finder.pressure) {
            if let Some(header) = loops.header(block) {
                let steps = program.blocks[block];
                let calls =
                    self.calls_from[steps.start as usize] - self.calls_from[steps.end as usize];
                self.loops[header].absorb(LoopFacts {
                    end: steps.end,
                    pressure,
                    calls: u64::from(calls) * layout.frequency(block),
                });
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
    pub(super) fn first_range(&self, value: Value) -> Span {
        self.ranges[self.lives[value].ranges.start as usize]
    }

    #[inline]
    pub(super) fn ranges_of(&self, value: Value) -> &[Span] {
        &self.ranges[self.lives[value].ranges.range()]
    }

    /// Where the range that covers `position` ends, if the value is live there. For one value, the
    /// positions asked about must not go down.
    #[inline]
    pub(super) fn range_end(&mut self, value: Value, position: u32) -> Option<u32> {
        let life = &mut self.lives[value];
        loop {
            let range = self.ranges[life.current_range as usize];
            if range.end > position || life.current_range + 1 == life.ranges.end {
                return (range.start <= position && position < range.end).then_some(range.end);
            }
            life.current_range += 1;
        }
    }

    pub(super) fn is_live(&self, value: Value, position: u32) -> bool {
        let ranges = self.ranges_of(value);
        ranges
            .get(ranges.partition_point(|range| range.end <= position))
            .is_some_and(|range| range.start <= position)
    }
}

impl LoopFacts {
    fn absorb(&mut self, part: LoopFacts) {
        self.end = self.end.max(part.end);
        self.pressure = [0, 1].map(|class| self.pressure[class].max(part.pressure[class]));
        self.calls = self.calls.saturating_add(part.calls);
    }
}

#[inline]
fn settle(life: &mut Life, ty: Type, span: Span, ranges: &[Span], calls_from: &[u32]) {
    let holds_call = |range: &Span| {
        calls_from[range.start.div_ceil(2) as usize] > calls_from[range.end as usize / 2]
    };
    (life.ranges, life.current_range) = (span, span.start);
    life.crosses_call = ranges.iter().any(holds_call) && !life.is_in_state && ty != Type::Traced;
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
    let is_same_block = life.block == block;
    if !is_same_block & (life.block != Block::NONE) {
        distant.push(value, (life.block, life.last_use));
    }
    let end = select_unpredictable(is_same_block, life.last_use.max(end), end);
    (life.block, life.last_use) = (block, end);
}
