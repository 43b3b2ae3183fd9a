//! Finds the live ranges of values that are used outside their own block.
//!
//! A search goes back from the uses to the definition, and so takes time in proportion to the blocks
//! that a value lives through, in any graph. Values that are defined near each other live through
//! mostly the same blocks, so 64 of them are searched at once, as the bits of a word.

use alloc::vec::Vec;

use super::Input;
use super::liveness::{DistantUse, Life, read_position};
use crate::ir::Block;
use crate::table::{Span, Table, ones};

pub(super) const BATCH: usize = u64::BITS as usize;

/// A block, by its place in the layout.
#[derive(Clone, Copy)]
struct Place {
    /// Its positions.
    extent: Span,
    /// In `RangeFinder::sources`.
    predecessors: Span,
    /// Which of the batch's values are defined in it, and live at its two ends.
    defined: u64,
    live_in: u64,
    live_out: u64,
    /// How many values of each class are live at its end.
    pressure: [u32; 2],
}

#[derive(Clone, Copy)]
struct Member {
    start: u32,
    /// Its next use, in `RangeFinder::uses`.
    next_use: u32,
}

/// A set of places that knows between which words its members lie.
#[derive(Default)]
struct Places {
    words: Vec<u64>,
    low: usize,
    high: usize,
}

impl Places {
    fn reset(&mut self, len: usize) {
        self.words.resize(len.div_ceil(BATCH), 0);
        (self.low, self.high) = (usize::MAX, 0);
    }

    #[inline]
    fn insert(&mut self, place: usize) {
        self.words[place / BATCH] |= 1 << (place % BATCH);
        (self.low, self.high) = (self.low.min(place / BATCH), self.high.max(place / BATCH + 1));
    }

    #[inline]
    fn pop_last(&mut self) -> Option<usize> {
        while self.low < self.high {
            let word = &mut self.words[self.high - 1];
            if let Some(bit) = word.checked_ilog2() {
                *word ^= 1 << bit;
                return Some((self.high - 1) * BATCH + bit as usize);
            }
            self.high -= 1;
        }
        (self.low, self.high) = (usize::MAX, 0);
        None
    }

    #[inline]
    fn pop_first(&mut self) -> Option<usize> {
        while self.low < self.high {
            let word = &mut self.words[self.low];
            if *word != 0 {
                let bit = word.trailing_zeros();
                *word &= *word - 1;
                return Some(self.low * BATCH + bit as usize);
            }
            self.low += 1;
        }
        (self.low, self.high) = (usize::MAX, 0);
        None
    }
}

#[derive(Default)]
pub(super) struct RangeFinder {
    numbers: Table<Block, u32>,
    places: Vec<Place>,
    sources: Vec<u32>,
    members: Vec<Member>,
    floats: u64,
    /// Each member's uses, in order: the place, and where its range there must reach.
    uses: Vec<(u32, u32)>,
    pending: Places,
    touched: Places,
    /// The batch's ranges in the order in which they end, each with its member's number.
    found: Vec<(u8, Span)>,
}

impl RangeFinder {
    pub(super) fn reset(&mut self, input: Input<'_>) {
        let order = input.layout.order();
        self.numbers.resize(input.function.blocks.len(), 0);
        (0..).zip(order).for_each(|(number, &block)| self.numbers[block] = number);
        self.sources.clear();
        self.places.clear();
        self.places.extend(order.iter().map(|&block| {
            let Span { start, end } = input.program.blocks[block];
            let sources = input.graph.predecessors(block).iter().map(|it| self.numbers[it.block]);
            let extent = Span { start: read_position(start), end: read_position(end) };
            Place {
                extent,
                predecessors: Span::append(&mut self.sources, sources),
                defined: 0,
                live_in: 0,
                live_out: 0,
                pressure: [0; 2],
            }
        }));
        self.pending.reset(order.len());
        self.touched.reset(order.len());
    }

    /// How many values of each class are live at the end of a block.
    pub(super) fn pressure(&self, number: usize) -> [u32; 2] {
        self.places[number].pressure
    }

    /// Adds a value to the batch.
    #[inline]
    pub(super) fn add<'a>(&mut self, life: &Life, uses: impl Iterator<Item = &'a DistantUse>) {
        let (bit, home) = (1 << self.members.len(), self.numbers[life.block] as usize);
        self.members.push(Member { start: life.range.start, next_use: self.uses.len() as u32 });
        self.floats |= bit * u64::from(life.is_float);
        self.places[home].defined |= bit;
        self.touched.insert(home);
        for it in uses {
            let place = self.numbers[it.block];
            self.uses.push((place, it.end));
            self.places[place as usize].live_in |= bit;
            self.pending.insert(place as usize);
        }
    }

    /// Appends the ranges of each value of the batch to the pool, and says where they went.
    pub(super) fn flush(&mut self, pool: &mut Vec<Span>) -> [Span; BATCH] {
        self.spread();
        self.trace();
        let mut spans = [Span::default(); BATCH];
        self.found.iter().for_each(|it| spans[usize::from(it.0) % BATCH].end += 1);
        let mut start = pool.len() as u32;
        for span in &mut spans[..self.members.len()] {
            (*span, start) = (Span { start, end: start }, start + span.end);
        }
        pool.resize(start as usize, Span::default());
        for (member, range) in self.found.drain(..) {
            let span = &mut spans[usize::from(member) % BATCH];
            pool[span.end as usize] = range;
            span.end += 1;
        }
        self.members.clear();
        self.uses.clear();
        self.floats = 0;
        spans
    }

    /// The latest place first, so that only a retreating edge makes one come up again.
    fn spread(&mut self) {
        while let Some(place) = self.pending.pop_last() {
            self.touched.insert(place);
            let Place { live_in, predecessors, .. } = self.places[place];
            for &source in predecessors.of(&self.sources) {
                let it = &mut self.places[source as usize];
                it.live_out |= live_in;
                let news = live_in & !it.defined & !it.live_in;
                if news != 0 {
                    it.live_in |= news;
                    self.pending.insert(source as usize);
                }
            }
        }
    }

    /// Goes through the places in order, and notes where each bit comes on and goes off.
    fn trace(&mut self) {
        let (mut starts, mut open, mut end) = ([0; BATCH], 0, 0);
        while let Some(number) = self.touched.pop_first() {
            let place = &mut self.places[number];
            let Place { extent, defined, live_in, live_out, .. } = *place;
            (place.defined, place.live_in, place.live_out) = (0, 0, 0);
            let [general, float] = &mut place.pressure;
            *general += (live_out & !self.floats).count_ones();
            *float += if self.floats == 0 { 0 } else { (live_out & self.floats).count_ones() };
            let continuing = if extent.start == end { open & live_in } else { 0 };
            for bit in ones(open & !continuing) {
                self.found.push((bit as u8, Span { start: starts[bit], end }));
            }
            ones(live_in & !continuing).for_each(|bit| starts[bit] = extent.start);
            ones(defined).for_each(|bit| starts[bit] = self.members[bit].start);
            // Such a value is live only because this place uses it.
            for bit in ones(live_in & !live_out) {
                let next = &mut self.members[bit].next_use;
                while (self.uses[*next as usize].0 as usize) < number {
                    *next += 1;
                }
                self.found.push((
                    bit as u8,
                    Span { start: starts[bit], end: self.uses[*next as usize].1 },
                ));
            }
            (open, end) = (live_out, extent.end);
        }
        self.found.extend(ones(open).map(|bit| (bit as u8, Span { start: starts[bit], end })));
    }
}
