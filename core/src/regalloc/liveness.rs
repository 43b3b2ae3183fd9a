//! Liveness analysis: each value's exact live ranges, next use and hints. The [builder](super::builder) gathers the uses.
//!
//! ```text
//! 0: a = load [p]          a is live in 1..5
//! 1: b = add a, 1          b is live in 3..5
//! 2: store [a], b
//! ```
//!
//! Step `n` reads at position `2n` and writes at `2n + 1`.

use core::ops::{Index, IndexMut};

use super::dominator_ranges::DominatorRangeFinder;
use super::ranges::{BATCH, RangeFinder};
use super::small_ranges::{MOST_BLOCKS, SmallRangeFinder};
use super::{Input, Register};
use crate::analysis::{Region, StateWalk};
use crate::ir::{Block, Charge, Fault, Function, Value};
use crate::list::List;
use crate::table::{Span, Table};

pub(super) const NEVER: u32 = u32::MAX;

/// What the [dominator tree's method](super::dominator_ranges) costs for each block and for each value, in the time that the search for ranges takes for a block.
const DOMINATOR_BLOCK_COST: usize = 4;
const DOMINATOR_VALUE_COST: usize = 16;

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

/// Where one value is live and used, and which register it has or would like.
#[derive(Clone, Copy)]
pub(super) struct LiveInterval {
    /// The first of its ranges that has not ended yet. Until its definition is written, the end in `block`.
    /// After the scan, its [hull](LiveIntervals::widen_to_hulls).
    pub(super) range: Span,
    /// Its row in `Liveness::global`, if other blocks use it. Until its definition is written, the latest
    /// of its `global_uses`.
    pub(super) global: u32,
    /// Where it is defined. Until that is written, the block of the use written last.
    pub(super) block: Block,
    /// A value that would like to take over its register: a result that overwrites it, or a parameter that it is passed to.
    pub(super) tied_to: Value,
    /// The steps of its next use as an operand, and of its latest so far.
    pub(super) next_use: u32,
    pub(super) last_use: u32,
    /// The sum of the frequencies of its uses as an operand.
    pub(super) weight: u32,
    pub(super) is_tied_to_parameter: bool,
    pub(super) is_float: bool,
    pub(super) is_in_state: bool,
    /// Whether it would rather be in a register that survives calls.
    pub(super) crosses_call: bool,
    pub(super) hint: Option<Register>,
    pub(super) register: Option<Register>,
}

pub(super) const UNUSED: LiveInterval = LiveInterval {
    range: Span { start: 0, end: 0 },
    global: NEVER,
    block: Block::NONE,
    tied_to: Value::NONE,
    next_use: NEVER,
    last_use: 0,
    weight: 0,
    is_tied_to_parameter: false,
    is_float: false,
    is_in_state: false,
    crosses_call: false,
    hint: None,
    register: None,
};

/// A value that is used outside its own block.
#[derive(Clone, Copy)]
pub(super) struct Global {
    pub(super) value: Value,
    /// The first of its `global_uses`.
    pub(super) uses: u32,
    /// In `Liveness::ranges`, sorted; and the one that `LiveInterval::range` is a copy of.
    pub(super) ranges: Span,
    pub(super) current: u32,
}

impl Global {
    #[inline]
    fn uses<'a>(&self, pool: &'a [GlobalUse]) -> impl Iterator<Item = &'a GlobalUse> + use<'a> {
        let at = |link: u32| pool.get(link as usize);
        core::iter::successors(at(self.uses), move |user| at(user.next))
    }
}

/// A block that uses a value, and where the value's range there must reach.
#[derive(Clone, Copy)]
pub(super) struct GlobalUse {
    pub(super) block: Block,
    pub(super) end: u32,
    pub(super) next: u32,
}

/// What the allocator wants to know about a loop before it enters it.
#[derive(Clone, Copy, Default)]
pub(super) struct LoopSummary {
    /// The step after its last hot one.
    pub(super) end: u32,
    /// The most values of each class that are live from one of its blocks to the next.
    pub(super) pressure: [u32; 2],
    /// The sum of the frequencies of its calls.
    pub(super) calls: u64,
}

impl LoopSummary {
    fn absorb(&mut self, part: LoopSummary) {
        self.end = self.end.max(part.end);
        self.pressure = [0, 1].map(|class| self.pressure[class].max(part.pressure[class]));
        self.calls = self.calls.saturating_add(part.calls);
    }
}

#[derive(Default)]
pub(crate) struct Liveness {
    pub(super) intervals: List<LiveInterval>,
    pub(super) global: List<Global>,
    pub(super) global_uses: List<GlobalUse>,
    pub(super) states: StateWalk,
    /// For each block that has been written: the largest region that forward edges are known to lead to. It is empty
    /// if there are no states.
    pub(super) onward: Table<Block, Region>,
    ranges: List<Span>,
    /// By header.
    loops: Table<Block, LoopSummary>,
    finder: RangeFinder,
    small_finder: SmallRangeFinder,
    dominator_finder: DominatorRangeFinder,
    /// The rows of `global` whose ranges the dominator tree could not give.
    scattered: List<usize>,
}

impl Liveness {
    pub(super) fn reset(&mut self, function: &Function) {
        self.intervals.clear();
        self.intervals.resize(function.value_count(), UNUSED);
        self.global.clear();
        self.global_uses.clear();
        self.ranges.clear();
        self.states.reset(function);
        let blocks = if function.states.data.is_empty() { 0 } else { function.blocks.len() };
        self.onward.reset(blocks, Region::NOWHERE);
    }

    /// Completes what the builder has begun.
    pub(super) fn finish(&mut self, input: Input<'_>) -> Result<LiveIntervals<'_>, Fault> {
        input.function.charge(Charge::Uses, self.global_uses.len())?;
        self.intervals.resize(input.function.value_count(), UNUSED);
        let has_loops = !input.cfg.retreating_edges().is_empty();
        if has_loops || !self.global.is_empty() {
            self.find_ranges(input)?;
        }
        if has_loops {
            self.measure_loops(input);
        }
        let Self { intervals, global, ranges, loops, .. } = self;
        Ok(LiveIntervals { rows: intervals, global, ranges, loops })
    }

    fn find_ranges(&mut self, input: Input<'_>) -> Result<(), Fault> {
        if is_small(input) {
            self.small_finder.reset(input);
            for global in &mut self.global {
                let (interval, uses) =
                    (&self.intervals[global.value.index()], global.uses(&self.global_uses));
                global.ranges = self.small_finder.find(interval, uses, &mut self.ranges);
                input.function.charge(Charge::Ranges, self.ranges.len())?;
            }
        } else {
            self.find_ranges_in_large(input)?;
        }
        let Self { intervals, global, ranges, .. } = self;
        let calls_from = |position: u32| input.program.calls_from(position / 2);
        for global in global {
            let (interval, ranges) =
                (&mut intervals[global.value.index()], &ranges[global.ranges.range()]);
            (global.current, interval.range) = (global.ranges.start, ranges[0]);
            interval.crosses_call &= ranges
                .iter()
                .fold(false, |any, span| any | (calls_from(span.start + 1) > calls_from(span.end)));
        }
        Ok(())
    }

    /// Searches in batches. Once it is clear that the dominator tree would be quicker, that finds the rest where it can.
    fn find_ranges_in_large(&mut self, input: Input<'_>) -> Result<(), Fault> {
        self.finder.reset(input);
        let (mut next, count) = (0, self.global.len());
        let blocks = input.layout.order().len();
        let is_reducible = input.cfg.is_reducible();
        while next < count {
            let (spent, left) = (self.finder.visits(), count - next);
            let outlook = (spent / next.max(1)).saturating_mul(left);
            let dominator_cost = DOMINATOR_BLOCK_COST * blocks + DOMINATOR_VALUE_COST * left;
            if is_reducible && spent > DOMINATOR_BLOCK_COST * blocks && outlook > dominator_cost {
                break;
            }
            let end = count.min(next + BATCH);
            self.search(input, next..end)?;
            next = end;
        }
        if next == count {
            return Ok(());
        }
        self.dominator_finder.compute(input);
        let mut scattered = core::mem::take(&mut self.scattered);
        scattered.clear();
        for (row, global) in self.global.iter_mut().enumerate().skip(next) {
            let (interval, uses) =
                (&self.intervals[global.value.index()], global.uses(&self.global_uses));
            match self.dominator_finder.find(input, interval, uses, &mut self.ranges) {
                Some(ranges) => global.ranges = ranges,
                None => scattered.push(row),
            }
            input.function.charge(Charge::Ranges, self.ranges.len())?;
        }
        self.finder.add_pressures(self.dominator_finder.pressures());
        let outcome =
            scattered.chunks(BATCH).try_for_each(|rows| self.search(input, rows.iter().copied()));
        self.scattered = scattered;
        outcome
    }

    /// Finds the ranges of one batch of rows of `global`.
    fn search(
        &mut self,
        input: Input<'_>,
        rows: impl Iterator<Item = usize> + Clone,
    ) -> Result<(), Fault> {
        for global in rows.clone().map(|row| &self.global[row]) {
            self.finder.add(&self.intervals[global.value.index()], global.uses(&self.global_uses));
        }
        let spans = self.finder.flush(input.function, &mut self.ranges)?;
        rows.zip(spans).for_each(|(row, span)| self.global[row].ranges = span);
        Ok(())
    }

    fn measure_loops(&mut self, input: Input<'_>) {
        let Input { program, layout, loops, .. } = input;
        self.loops.reset(input.function.blocks.len(), LoopSummary::default());
        let hot_blocks = || layout.hot_order().iter().copied();
        for (number, block) in hot_blocks().enumerate() {
            if let Some(header) = loops.header(block) {
                let pressure = match is_small(input) {
                    true => self.small_finder.pressure(number),
                    false => self.finder.pressure(number),
                };
                let steps = program.blocks[block];
                let calls = program.calls_from(steps.start) - program.calls_from(steps.end);
                self.loops[header].absorb(LoopSummary {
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

/// Every value's interval, as the forward scan keeps it up to date.
pub(super) struct LiveIntervals<'a> {
    rows: &'a mut [LiveInterval],
    global: &'a mut [Global],
    ranges: &'a [Span],
    pub(super) loops: &'a Table<Block, LoopSummary>,
}

impl LiveIntervals<'_> {
    #[inline]
    pub(super) fn get(&self, value: Value) -> Option<&LiveInterval> {
        self.rows.get(value.index())
    }

    #[inline]
    pub(super) fn ranges_of(&self, value: Value) -> &[Span] {
        let interval = &self[value];
        let global = self.global.get(interval.global as usize);
        global
            .map_or(core::slice::from_ref(&interval.range), |global| global.ranges.of(self.ranges))
    }

    /// Where the range that covers `position` ends, if the value is live there. For one value, the
    /// positions asked about must not go down.
    #[inline]
    pub(super) fn range_end(&mut self, value: Value, position: u32) -> Option<u32> {
        let interval = &mut self.rows[value.index()];
        while interval.range.end <= position {
            let global = self.global.get_mut(interval.global as usize)?;
            if global.current + 1 == global.ranges.end {
                return None;
            }
            global.current += 1;
            interval.range = self.ranges[global.current as usize];
        }
        (interval.range.start <= position).then_some(interval.range.end)
    }

    /// Once the scan is over, makes each value's range reach from its first position to its last.
    pub(super) fn widen_to_hulls(&mut self) {
        for global in self.global.iter() {
            let [first, last] = [global.ranges.start, global.ranges.end - 1]
                .map(|index| self.ranges[index as usize]);
            self.rows[global.value.index()].range = Span { start: first.start, end: last.end };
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

impl Index<Value> for LiveIntervals<'_> {
    type Output = LiveInterval;

    #[inline]
    fn index(&self, value: Value) -> &LiveInterval {
        &self.rows[value.index()]
    }
}

impl IndexMut<Value> for LiveIntervals<'_> {
    #[inline]
    fn index_mut(&mut self, value: Value) -> &mut LiveInterval {
        &mut self.rows[value.index()]
    }
}
