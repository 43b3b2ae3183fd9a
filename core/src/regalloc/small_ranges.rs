//! Finds live ranges in a function of at most 64 blocks, where a set of blocks is a word. Searching for one
//! value at a time is then cheaper than [searching for many](super::ranges), by 1 to 2% of such a function's compile.

use super::Input;
use super::liveness::{GlobalUse, LiveInterval, read_position};
use crate::ir::Block;
use crate::list::List;
use crate::table::{Span, Table, ones};

pub(super) const MOST_BLOCKS: usize = u64::BITS as usize;

/// A block, by its place in the layout.
#[derive(Clone, Copy, Default)]
struct BlockRow {
    extent: Span,
    predecessors: u64,
    /// Where the current value's range must reach, if the block uses it.
    reach: u32,
    pressure: [u32; 2],
}

#[derive(Default)]
pub(super) struct SmallRangeFinder {
    numbers: Table<Block, u8>,
    places: List<BlockRow>,
    in_loops: u64,
}

impl SmallRangeFinder {
    pub(super) fn reset(&mut self, input: Input<'_>) {
        let order = input.layout.order();
        self.numbers.resize(input.function.blocks.len(), 0);
        self.in_loops = 0;
        for (number, &block) in (0..).zip(order) {
            self.numbers[block] = number;
            self.in_loops |= u64::from(input.loops.depth(block) > 0) << number;
        }
        self.places.clear();
        self.places.extend(order.iter().map(|&block| {
            let Span { start, end } = input.program.blocks[block];
            let sources = input.cfg.predecessors(block).iter();
            BlockRow {
                extent: Span { start: read_position(start), end: read_position(end) },
                predecessors: sources
                    .fold(0, |all, predecessor| all | 1 << self.numbers[predecessor.block]),
                ..BlockRow::default()
            }
        }));
    }

    /// How many values of each class are live at the end of a block that is in a loop.
    pub(super) fn pressure(&self, number: usize) -> [u32; 2] {
        self.places[number].pressure
    }

    /// Appends a value's ranges to the pool.
    #[inline]
    pub(super) fn find<'a>(
        &mut self,
        interval: &LiveInterval,
        uses: impl Iterator<Item = &'a GlobalUse>,
        pool: &mut List<Span>,
    ) -> Span {
        let (places, home) = (self.places.as_mut_slice(), 1u64 << self.numbers[interval.block]);
        let (mut live_in, mut live_out) = (0u64, 0u64);
        for global_use in uses {
            let number = self.numbers[global_use.block];
            places[usize::from(number)].reach = global_use.end;
            live_in |= 1 << number;
        }
        let mut done = 0;
        while let Some(number) = ones(live_in & !done).next() {
            done |= 1 << number;
            live_out |= places[number].predecessors;
            live_in |= live_out & !home;
        }
        ones(live_out & self.in_loops)
            .for_each(|number| places[number].pressure[usize::from(interval.is_float)] += 1);

        let continued = live_out & live_in >> 1;
        let (firsts, lasts) = (home | live_in & !(continued << 1), (home | live_in) & !continued);
        let start = pool.len();
        for (first, last) in ones(firsts).zip(ones(lasts)) {
            let end = if live_out >> last & 1 != 0 {
                places[last].extent.end
            } else {
                places[last].reach
            };
            pool.push(Span { start: places[first].extent.start.max(interval.range.start), end });
        }
        Span::new(start, pool.len())
    }
}
