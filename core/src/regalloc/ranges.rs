//! Finds the live ranges of global values: those that are used outside their own block.
//!
//! A search goes back from the uses to the definition, and so takes time in proportion to the blocks
//! that a value lives through, in any graph. Values that are defined near each other live through
//! mostly the same blocks, so 64 of them are searched at once, as the bits of a word.
//!
//! The search takes no back edge of a loop. A value that is live on entering a loop's header is live throughout the
//! loop, and is handed down to its blocks afterwards, as in Brandner and others' "Computing Liveness Sets for SSA-Form
//! Programs". So each block comes up once for a batch, however deep the loops nest.

use super::Input;
use super::liveness::{GlobalUse, LiveInterval, read_position};
use crate::ir::{Block, Charge, Fault, Function};
use crate::list::List;
use crate::table::{Span, Table, ones};

pub(super) const BATCH: usize = u64::BITS as usize;

/// A block, by its place in the layout.
#[derive(Clone, Copy)]
struct BlockRow {
    /// Its positions.
    extent: Span,
    /// In reverse postorder.
    rank: u32,
    /// In `RangeFinder::sources`, without the back edges of a loop.
    predecessors: Span,
    is_header: bool,
    /// A loop's other blocks and the headers of the loops just within it are a list that starts at its header.
    first_member: u32,
    next_member: u32,
    /// Which of the batch's values are defined in it, and live at its two ends.
    defined: u64,
    live_in: u64,
    live_out: u64,
    /// How many values of each class are live at its end.
    pressure: [u32; 2],
}

const NO_PLACE: u32 = u32::MAX;

#[derive(Clone, Copy)]
struct Member {
    start: u32,
    /// Its next use, in `RangeFinder::uses`.
    next_use: u32,
}

/// A set of places that knows between which words its members lie.
#[derive(Default)]
struct BitSet {
    words: List<u64>,
    low: usize,
    high: usize,
}

impl BitSet {
    fn reset(&mut self, len: usize) {
        self.words.clear();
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
    places: List<BlockRow>,
    by_rank: List<u32>,
    sources: List<u32>,
    members: List<Member>,
    floats: u64,
    /// Each member's uses, in order: the place, and where its range there must reach.
    uses: List<(u32, u32)>,
    /// By rank.
    pending: BitSet,
    touched: BitSet,
    /// The batch's ranges in the order in which they end, each with its member's number.
    found: List<(u8, Span)>,
    /// How many places all the batches have been through.
    visits: usize,
}

impl RangeFinder {
    pub(super) fn reset(&mut self, input: Input<'_>) {
        let (order, Input { cfg, loops, .. }) = (input.layout.order(), input);
        self.numbers.resize(input.function.blocks.len(), 0);
        (0..).zip(order).for_each(|(number, &block)| self.numbers[block] = number);
        self.sources.clear();
        self.places.clear();
        self.places.extend(order.iter().map(|&block| {
            let Span { start, end } = input.program.blocks[block];
            let is_header = loops.is_header(block);
            let sources = cfg.predecessors(block).iter().map(|edge| edge.block);
            let sources = sources.filter(|&source| !(is_header && cfg.dominates(block, source)));
            let sources = sources.map(|source| self.numbers[source]);
            let extent = Span { start: read_position(start), end: read_position(end) };
            BlockRow {
                extent,
                rank: cfg.rank(block),
                predecessors: Span::append(&mut self.sources, sources),
                is_header,
                first_member: NO_PLACE,
                next_member: NO_PLACE,
                defined: 0,
                live_in: 0,
                live_out: 0,
                pressure: [0; 2],
            }
        }));
        self.by_rank.clear();
        self.by_rank.extend(cfg.order().iter().map(|&block| self.numbers[block]));
        for (number, &block) in (0..).zip(order) {
            let around =
                if loops.is_header(block) { loops.outer(block) } else { loops.header(block) };
            if let Some(header) = around {
                let first = &mut self.places[self.numbers[header] as usize].first_member;
                self.places[number as usize].next_member = core::mem::replace(first, number);
            }
        }
        self.members.clear();
        self.uses.clear();
        self.found.clear();
        (self.floats, self.visits) = (0, 0);
        self.pending.reset(order.len());
        self.touched.reset(order.len());
    }

    /// How many values of each class are live at the end of a block.
    pub(super) fn pressure(&self, number: usize) -> [u32; 2] {
        self.places[number].pressure
    }

    /// Adds to each place's [pressure](Self::pressure), for values whose ranges were found in another way.
    pub(super) fn add_pressures(&mut self, pressures: impl Iterator<Item = [u32; 2]>) {
        for (place, more) in self.places.iter_mut().zip(pressures) {
            place.pressure = [0, 1].map(|class| place.pressure[class] + more[class]);
        }
    }

    /// How many places the batches so far have been through.
    pub(super) fn visits(&self) -> usize {
        self.visits
    }

    /// Adds a value to the batch.
    #[inline]
    pub(super) fn add<'a>(
        &mut self,
        interval: &LiveInterval,
        uses: impl Iterator<Item = &'a GlobalUse>,
    ) {
        let (bit, home) = (1 << self.members.len(), self.numbers[interval.block] as usize);
        self.members.push(Member { start: interval.range.start, next_use: self.uses.len() as u32 });
        self.floats |= bit * u64::from(interval.is_float);
        self.places[home].defined |= bit;
        self.touched.insert(home);
        for global_use in uses {
            let place = self.numbers[global_use.block];
            self.uses.push((place, global_use.end));
            self.places[place as usize].live_in |= bit;
            self.pending.insert(self.places[place as usize].rank as usize);
        }
    }

    /// Appends the ranges of each value of the batch to the pool, and says where they went.
    pub(super) fn flush(
        &mut self,
        function: &Function,
        pool: &mut List<Span>,
    ) -> Result<[Span; BATCH], Fault> {
        self.spread();
        self.trace(|found| function.charge(Charge::Ranges, pool.len() + found))?;
        let mut spans = [Span::default(); BATCH];
        self.found.iter().for_each(|found| spans[usize::from(found.0) % BATCH].end += 1);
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
        Ok(spans)
    }

    /// The latest rank first, so that only a cycle with several entries makes a place come up again.
    fn spread(&mut self) {
        while let Some(rank) = self.pending.pop_last() {
            let place = self.by_rank[rank] as usize;
            self.touched.insert(place);
            let BlockRow { live_in, predecessors, .. } = self.places[place];
            for &source in predecessors.of(&self.sources) {
                let place = &mut self.places[source as usize];
                place.live_out |= live_in;
                let news = live_in & !place.defined & !place.live_in;
                if news != 0 {
                    place.live_in |= news;
                    self.pending.insert(place.rank as usize);
                }
            }
        }
    }

    /// Goes through the places in order, and notes where each bit comes on and goes off. `check` is told how many ranges
    /// there are, often enough for them to stay few if it fails.
    fn trace(&mut self, check: impl Fn(usize) -> Result<(), Fault>) -> Result<(), Fault> {
        let mut checked = 0;
        let (mut starts, mut open, mut end) = ([0; BATCH], 0, 0);
        while let Some(number) = self.touched.pop_first() {
            if self.found.len() > checked + BATCH {
                checked = self.found.len();
                check(checked)?;
            }
            self.visits += 1;
            if self.places[number].is_header {
                self.hand_down(number);
            }
            let place = &mut self.places[number];
            let BlockRow { extent, defined, live_in, live_out, .. } = *place;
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
        check(self.found.len())
    }

    /// Makes what is live on entering a header live throughout its loop, all of whose other places come later.
    fn hand_down(&mut self, header: usize) {
        let BlockRow { live_in, first_member, .. } = self.places[header];
        self.places[header].live_out |= live_in;
        let mut number = if live_in == 0 { NO_PLACE } else { first_member };
        while let Some(member) = self.places.get_mut(number as usize) {
            member.live_in |= live_in;
            member.live_out |= live_in;
            self.touched.insert(number as usize);
            number = member.next_member;
        }
    }
}
