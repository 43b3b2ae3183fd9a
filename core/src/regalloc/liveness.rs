//! Exact live ranges, next uses and hints. The [`Writer`](super::Writer) gathers them.
//!
//! Step `n` reads at position `2n` and writes at `2n + 1`.

use core::ops::{Index, IndexMut};

use super::ranges::{BATCH, RangeFinder};
use super::small_ranges::{MOST_BLOCKS, SmallRangeFinder};
use super::stretches::Stretches;
use super::{Input, Register};
use crate::analysis::{Region, StateWalk};
use crate::ir::{Block, Charge, Fault, Function, Value};
use crate::list::List;
use crate::table::{Span, Table};

pub(super) const NEVER: u32 = u32::MAX;

/// What the stretches cost for each block and for each value, in the time that the search for ranges takes for a block.
const STRETCH_BLOCK_COST: usize = 4;
const STRETCH_VALUE_COST: usize = 16;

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

/// What is known about one value.
#[derive(Clone, Copy)]
pub(super) struct Life {
    /// The first of its ranges that has not ended yet. Until its definition is written, the end in `block`.
    /// After the walk, its [hull](Lives::widen_to_hulls).
    pub(super) range: Span,
    /// Its row in `Liveness::distant`, if other blocks use it. Until its definition is written, the latest
    /// of its `distant_uses`.
    pub(super) distant: u32,
    /// Where it is defined. Until that is written, the block of the use written last.
    pub(super) block: Block,
    /// A value that would like to take over its register.
    pub(super) feeds: Value,
    /// The steps of its next use as an operand, and of its latest so far.
    pub(super) next_use: u32,
    pub(super) last_use: u32,
    /// The sum of the frequencies of its uses as an operand.
    pub(super) heat: u32,
    pub(super) feeds_parameter: bool,
    pub(super) is_float: bool,
    pub(super) is_in_state: bool,
    /// Whether it would rather be in a register that survives calls.
    pub(super) crosses_call: bool,
    pub(super) wish: Option<Register>,
    pub(super) register: Option<Register>,
}

pub(super) const UNBORN: Life = Life {
    range: Span { start: 0, end: 0 },
    distant: NEVER,
    block: Block::NONE,
    feeds: Value::NONE,
    next_use: NEVER,
    last_use: 0,
    heat: 0,
    feeds_parameter: false,
    is_float: false,
    is_in_state: false,
    crosses_call: false,
    wish: None,
    register: None,
};

/// A value that is used outside its own block.
#[derive(Clone, Copy)]
pub(super) struct Distant {
    pub(super) value: Value,
    /// The first of its `distant_uses`.
    pub(super) uses: u32,
    /// In `Liveness::ranges`, sorted; and the one that `Life::range` is a copy of.
    pub(super) ranges: Span,
    pub(super) current: u32,
}

impl Distant {
    #[inline]
    fn uses<'a>(&self, pool: &'a [DistantUse]) -> impl Iterator<Item = &'a DistantUse> + use<'a> {
        let at = |link: u32| pool.get(link as usize);
        core::iter::successors(at(self.uses), move |user| at(user.next))
    }
}

/// A block that uses a value, and where the value's range there must reach.
#[derive(Clone, Copy)]
pub(super) struct DistantUse {
    pub(super) block: Block,
    pub(super) end: u32,
    pub(super) next: u32,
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

impl LoopFacts {
    fn absorb(&mut self, part: LoopFacts) {
        self.end = self.end.max(part.end);
        self.pressure = [0, 1].map(|class| self.pressure[class].max(part.pressure[class]));
        self.calls = self.calls.saturating_add(part.calls);
    }
}

#[derive(Default)]
pub(crate) struct Liveness {
    pub(super) lives: List<Life>,
    pub(super) distant: List<Distant>,
    pub(super) distant_uses: List<DistantUse>,
    pub(super) states: StateWalk,
    /// For each block that has been written: the largest region that forward edges are known to lead to. It is empty
    /// if there are no states.
    pub(super) onward: Table<Block, Region>,
    ranges: List<Span>,
    /// By header.
    loops: Table<Block, LoopFacts>,
    finder: RangeFinder,
    small_finder: SmallRangeFinder,
    stretches: Stretches,
    /// The rows of `distant` whose ranges the stretches could not give.
    scattered: List<usize>,
}

impl Liveness {
    pub(super) fn reset(&mut self, function: &Function) {
        self.lives.clear();
        self.lives.resize(function.value_count(), UNBORN);
        self.distant.clear();
        self.distant_uses.clear();
        self.ranges.clear();
        self.states.reset(function);
        let blocks = if function.states.data.is_empty() { 0 } else { function.blocks.len() };
        self.onward.reset(blocks, Region::NOWHERE);
    }

    /// Completes what the writer has begun.
    pub(super) fn finish(&mut self, input: Input<'_>) -> Result<Lives<'_>, Fault> {
        input.function.charge(Charge::Uses, self.distant_uses.len())?;
        self.lives.resize(input.function.value_count(), UNBORN);
        let has_loops = !input.cfg.retreating_edges().is_empty();
        if has_loops || !self.distant.is_empty() {
            self.find_ranges(input)?;
        }
        if has_loops {
            self.measure_loops(input);
        }
        let Self { lives, distant, ranges, loops, .. } = self;
        Ok(Lives { rows: lives, distant, ranges, loops })
    }

    fn find_ranges(&mut self, input: Input<'_>) -> Result<(), Fault> {
        if is_small(input) {
            self.small_finder.reset(input);
            for distant in &mut self.distant {
                let (life, uses) =
                    (&self.lives[distant.value.index()], distant.uses(&self.distant_uses));
                distant.ranges = self.small_finder.find(life, uses, &mut self.ranges);
                input.function.charge(Charge::Ranges, self.ranges.len())?;
            }
        } else {
            self.find_ranges_in_large(input)?;
        }
        let Self { lives, distant, ranges, .. } = self;
        let calls_from = |position: u32| input.program.calls_from(position / 2);
        for far_value in distant {
            let (life, ranges) =
                (&mut lives[far_value.value.index()], &ranges[far_value.ranges.range()]);
            (far_value.current, life.range) = (far_value.ranges.start, ranges[0]);
            life.crosses_call &= ranges
                .iter()
                .fold(false, |any, span| any | (calls_from(span.start + 1) > calls_from(span.end)));
        }
        Ok(())
    }

    /// Searches in batches. Once it is clear that the stretches would be quicker, they find the rest where they can.
    fn find_ranges_in_large(&mut self, input: Input<'_>) -> Result<(), Fault> {
        self.finder.reset(input);
        let (mut next, count) = (0, self.distant.len());
        let blocks = input.layout.order().len();
        let is_reducible = input.cfg.is_reducible();
        while next < count {
            let (spent, left) = (self.finder.visits(), count - next);
            let outlook = (spent / next.max(1)).saturating_mul(left);
            let stretch_cost = STRETCH_BLOCK_COST * blocks + STRETCH_VALUE_COST * left;
            if is_reducible && spent > STRETCH_BLOCK_COST * blocks && outlook > stretch_cost {
                break;
            }
            let end = count.min(next + BATCH);
            self.search(input, next..end)?;
            next = end;
        }
        if next == count {
            return Ok(());
        }
        self.stretches.compute(input);
        let mut scattered = core::mem::take(&mut self.scattered);
        scattered.clear();
        for (row, distant) in self.distant.iter_mut().enumerate().skip(next) {
            let (life, uses) =
                (&self.lives[distant.value.index()], distant.uses(&self.distant_uses));
            match self.stretches.find(input, life, uses, &mut self.ranges) {
                Some(ranges) => distant.ranges = ranges,
                None => scattered.push(row),
            }
            input.function.charge(Charge::Ranges, self.ranges.len())?;
        }
        self.finder.add_pressures(self.stretches.pressures());
        let outcome =
            scattered.chunks(BATCH).try_for_each(|rows| self.search(input, rows.iter().copied()));
        self.scattered = scattered;
        outcome
    }

    /// Finds the ranges of one batch of rows of `distant`.
    fn search(
        &mut self,
        input: Input<'_>,
        rows: impl Iterator<Item = usize> + Clone,
    ) -> Result<(), Fault> {
        for distant in rows.clone().map(|row| &self.distant[row]) {
            self.finder.add(&self.lives[distant.value.index()], distant.uses(&self.distant_uses));
        }
        let spans = self.finder.flush(input.function, &mut self.ranges)?;
        rows.zip(spans).for_each(|(row, span)| self.distant[row].ranges = span);
        Ok(())
    }

    fn measure_loops(&mut self, input: Input<'_>) {
        let Input { program, layout, loops, .. } = input;
        self.loops.reset(input.function.blocks.len(), LoopFacts::default());
        let hot_blocks = || layout.hot_order().iter().copied();
        for (number, block) in hot_blocks().enumerate() {
            if let Some(header) = loops.header(block) {
                let pressure = match is_small(input) {
                    true => self.small_finder.pressure(number),
                    false => self.finder.pressure(number),
                };
                let steps = program.blocks[block];
                let calls = program.calls_from(steps.start) - program.calls_from(steps.end);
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
}

fn is_small(input: Input<'_>) -> bool {
    input.layout.order().len() <= MOST_BLOCKS
}

/// Every value's life, as the forward walk keeps it up to date.
pub(super) struct Lives<'a> {
    rows: &'a mut [Life],
    distant: &'a mut [Distant],
    ranges: &'a [Span],
    pub(super) loops: &'a Table<Block, LoopFacts>,
}

impl Lives<'_> {
    #[inline]
    pub(super) fn get(&self, value: Value) -> Option<&Life> {
        self.rows.get(value.index())
    }

    #[inline]
    pub(super) fn ranges_of(&self, value: Value) -> &[Span] {
        let life = &self[value];
        let distant = self.distant.get(life.distant as usize);
        distant.map_or(core::slice::from_ref(&life.range), |distant| distant.ranges.of(self.ranges))
    }

    /// Where the range that covers `position` ends, if the value is live there. For one value, the
    /// positions asked about must not go down.
    #[inline]
    pub(super) fn range_end(&mut self, value: Value, position: u32) -> Option<u32> {
        let life = &mut self.rows[value.index()];
        while life.range.end <= position {
            let distant = self.distant.get_mut(life.distant as usize)?;
            if distant.current + 1 == distant.ranges.end {
                return None;
            }
            distant.current += 1;
            life.range = self.ranges[distant.current as usize];
        }
        (life.range.start <= position).then_some(life.range.end)
    }

    /// Once the walk is over, makes each value's range the stretch from its first position to its last.
    pub(super) fn widen_to_hulls(&mut self) {
        for distant in self.distant.iter() {
            let [first, last] = [distant.ranges.start, distant.ranges.end - 1]
                .map(|index| self.ranges[index as usize]);
            self.rows[distant.value.index()].range = Span { start: first.start, end: last.end };
        }
    }

    /// Whether the position is in the value's [hull](Self::widen_to_hulls).
    #[inline]
    pub(super) fn may_be_live(&self, value: Value, position: u32) -> bool {
        let Span { start, end } = self[value].range;
        position.wrapping_sub(start) < end - start
    }

    pub(super) fn is_live(&self, value: Value, position: u32) -> bool {
        let ranges = self.ranges_of(value);
        ranges
            .get(ranges.partition_point(|range| range.end <= position))
            .is_some_and(|range| range.start <= position)
    }
}

impl Index<Value> for Lives<'_> {
    type Output = Life;

    #[inline]
    fn index(&self, value: Value) -> &Life {
        &self.rows[value.index()]
    }
}

impl IndexMut<Value> for Lives<'_> {
    #[inline]
    fn index_mut(&mut self, value: Value) -> &mut Life {
        &mut self.rows[value.index()]
    }
}
