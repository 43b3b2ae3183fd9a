//! Finds a value's live ranges in logarithmic time, where thousands of values live through thousands of blocks.
//!
//! A value that is live on entering a block lives through all that lies between that block and its immediate dominator,
//! and through the loop that the block heads. Those blocks are the same for every value, and in structured code they are
//! a few runs of the layout. So they are worked out once for each link of the dominator tree, the long links too, and a
//! value's blocks are the union of the links from its uses up to its definition. Where a union is too scattered to keep,
//! the value is left to the [search](super::ranges). This is not here for speed on common code, which never gets this far:
//! without it, compiling such a function would take quadratic time.

use super::Input;
use super::liveness::{GlobalUse, LiveInterval, read_position};
use crate::analysis::Cfg;
use crate::ir::Block;
use crate::list::List;
use crate::sort::sort_by_key;
use crate::table::{Span, Table};

/// Enough for some hot code and some cold code, each with a gap.
const MOST_RUNS: usize = 4;

/// Some blocks, as runs of their places in the layout. The runs are in order and apart, and the empty ones come last.
#[derive(Clone, Copy, Default)]
struct Runs([Span; MOST_RUNS]);

impl Runs {
    #[inline]
    fn iter(self) -> impl Iterator<Item = Span> {
        self.0.into_iter().take_while(|run| !run.is_empty())
    }

    #[inline]
    fn with(mut self, mut new: Span) -> BlockSet {
        let touches = |run: Span, new: Span| run.start <= new.end && new.start <= run.end;
        let hull = |run: Span, new: Span| Span {
            start: run.start.min(new.start),
            end: run.end.max(new.end),
        };
        // Nearly always, one run grows.
        if let [first, second, ..] = self.0
            && !first.is_empty()
            && second.is_empty()
            && touches(first, new)
        {
            self.0[0] = hull(first, new);
            return Some(self);
        }
        new = self.iter().filter(|&run| touches(run, new)).fold(new, hull);
        let before = self.iter().filter(|run| run.end < new.start);
        let after = self.iter().filter(|run| run.start > new.end);
        let mut runs = Runs::default();
        for (number, run) in before.chain([new]).chain(after).enumerate() {
            *runs.0.get_mut(number)? = run;
        }
        Some(runs)
    }
}

/// A set of blocks, unless it is too scattered.
type BlockSet = Option<Runs>;

#[inline]
fn only(place: u32) -> BlockSet {
    let mut runs = Runs::default();
    runs.0[0] = Span { start: place, end: place + 1 };
    Some(runs)
}

#[inline]
fn union(one: BlockSet, other: BlockSet) -> BlockSet {
    match one? {
        Runs([first, ..]) if first.is_empty() => other,
        runs => other?.iter().try_fold(runs, Runs::with),
    }
}

#[derive(Clone, Copy, Default)]
struct Node {
    place: u32,
    /// What a value lives through if it is live on entering this block and defined in its immediate dominator.
    near: BlockSet,
    /// The same if it is defined in the block's far dominator.
    far: BlockSet,
    /// For a header, its loop.
    body: BlockSet,
}

#[derive(Default)]
pub(super) struct DominatorRangeFinder {
    nodes: Table<Block, Node>,
    /// By place: how many more values of each class are live at its end than at the end of the place before.
    rises: List<[u32; 2]>,
    /// The current value's ranges, each with whether it is live at the end of that one's last block.
    pieces: List<(Span, bool)>,
}

impl DominatorRangeFinder {
    /// Every cycle of the graph must have one entry.
    pub(super) fn compute(&mut self, Input { function, cfg, loops, layout, .. }: Input<'_>) {
        let nothing = Some(Runs::default());
        self.nodes.reset(function.blocks.len(), Node { body: nothing, ..Node::default() });
        self.rises.clear();
        self.rises.resize(layout.order().len() + 1, [0; 2]);
        (0..).zip(layout.order()).for_each(|(place, &block)| self.nodes[block].place = place);
        for &block in layout.order().iter().rev() {
            if let Some(header) = loops.header(block) {
                self.nodes[header].body =
                    union(self.nodes[header].body, only(self.nodes[block].place));
            }
            if let Some(outer) = loops.outer(block) {
                self.nodes[outer].body = union(self.nodes[outer].body, self.nodes[block].body);
            }
        }
        for &block in &cfg.order()[1..] {
            let (parent, far) = (cfg.dominator(block), cfg.far_dominator(block));
            let sources = cfg.predecessors(block).iter().map(|edge| edge.block);
            let sources =
                sources.filter(|&source| source != parent && cfg.is_forward(source, block));
            let near = sources.fold(self.nodes[block].body, |all, source| {
                union(all, self.through(cfg, source, parent))
            });
            let above = if far == parent { nothing } else { self.through(cfg, parent, far) };
            (self.nodes[block].near, self.nodes[block].far) = (near, union(near, above));
        }
    }

    /// What a value lives through if it is live on entering `block`, and defined in `top`, which strictly dominates that.
    fn between(&self, cfg: &Cfg, mut block: Block, top: Block) -> BlockSet {
        let mut all = Some(Runs::default());
        loop {
            let (node, far) = (&self.nodes[block], cfg.far_dominator(block));
            let is_far = cfg.depth(far) >= cfg.depth(top);
            all = Some(union(all, if is_far { node.far } else { node.near })?);
            block = if is_far { far } else { cfg.dominator(block) };
            if block == top {
                return all;
            }
            all = union(all, only(self.nodes[block].place));
        }
    }

    /// The same if it is live on leaving `block`.
    fn through(&self, cfg: &Cfg, block: Block, top: Block) -> BlockSet {
        union(only(self.nodes[block].place), self.between(cfg, block, top))
    }

    /// Appends a value's ranges to the pool, unless they are too scattered.
    pub(super) fn find<'a>(
        &mut self,
        Input { cfg, layout, program, .. }: Input<'_>,
        interval: &LiveInterval,
        uses: impl Iterator<Item = &'a GlobalUse>,
        pool: &mut List<Span>,
    ) -> Option<Span> {
        let steps = |place: u32| program.blocks[layout.order()[place as usize]];
        let (home, mut all) = (self.nodes[interval.block].place, Some(Runs::default()));
        self.pieces.clear();
        let mut previous = interval.block;
        for &GlobalUse { block, end, .. } in uses {
            // The way up from where this use meets the one before has been taken already.
            let met = cfg.common_dominator(core::mem::replace(&mut previous, block), block);
            if met != interval.block {
                all = union(all, only(self.nodes[met].place));
            }
            if met != block {
                all = Some(union(all, self.between(cfg, block, met))?);
            }
            self.pieces
                .push((Span { start: read_position(program.blocks[block].start), end }, false));
        }
        let own = Span { start: home, end: home + 1 };
        for run in all?.iter().chain([own]) {
            let start = read_position(steps(run.start).start).max(interval.range.start);
            self.pieces.push((Span { start, end: read_position(steps(run.end - 1).end) }, true));
            for (place, change) in [(run.start, 1), (run.end, -1)] {
                let rise = &mut self.rises[place as usize][usize::from(interval.is_float)];
                *rise = rise.wrapping_add_signed(change);
            }
        }
        // A block that the value lives through comes before a use in it, and swallows that.
        sort_by_key(&mut self.pieces, |&(range, goes_on)| (range.start, !goes_on));
        let (first, mut is_open) = (pool.len(), false);
        for &(range, goes_on) in &self.pieces {
            match pool[first..].last_mut() {
                Some(last) if range.start < last.end => continue,
                Some(last) if range.start == last.end && is_open => last.end = range.end,
                _ => pool.push(range),
            }
            is_open = goes_on;
        }
        Some(Span::new(first, pool.len()))
    }

    /// For each place, how many of the values that were found here are live at its end, by class.
    pub(super) fn pressures(&self) -> impl Iterator<Item = [u32; 2]> {
        self.rises.iter().scan([0u32; 2], |sums, rise| {
            *sums = [0, 1].map(|class| sums[class].wrapping_add(rise[class]));
            Some(*sums)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::super::liveness::UNUSED;
    use super::super::ranges::RangeFinder;
    use super::*;
    use crate::analysis::tests::random_graph;
    use crate::growth::shapes::{Shape, ShapeLanguage};
    use crate::ir::Function;
    use crate::table::mix;
    use crate::x64::abi;
    use crate::{Compiler, Options};

    /// Imagines a value in each block, with uses in some that it dominates. Returns how many had their ranges found.
    fn compare(input: Input<'_>) -> usize {
        let (order, steps) = (input.layout.order(), &input.program.blocks);
        let (mut dominator_finder, mut finder, mut found) =
            (DominatorRangeFinder::default(), RangeFinder::default(), 0);
        dominator_finder.compute(input);
        finder.reset(input);
        for (&home, odds) in order.iter().flat_map(|home| [(home, 2), (home, 7)]) {
            let is_user = |&&block: &&Block| {
                block != home
                    && input.cfg.dominates(home, block)
                    && mix(home.0.into(), u64::from(block.0) << 9).is_multiple_of(odds)
            };
            let use_in = |&block: &Block| GlobalUse {
                block,
                end: read_position(steps[block].end) - block.0 % 2,
                next: 0,
            };
            let uses: Vec<_> = order.iter().filter(is_user).map(use_in).collect();
            let range = Span { start: read_position(steps[home].start) + 1, end: 0 };
            let interval = LiveInterval { block: home, range, is_float: odds == 2, ..UNUSED };
            let (mut ranges, mut expected) = (List::default(), List::default());
            if !uses.is_empty()
                && dominator_finder.find(input, &interval, uses.iter(), &mut ranges).is_some()
            {
                finder.add(&interval, uses.iter());
                finder.flush(input.function, &mut expected).unwrap();
                assert_eq!(*ranges, *expected, "{home} of {}", input.function.name());
                found += 1;
            }
        }
        let expected = (0..order.len()).map(|place| finder.pressure(place));
        assert!(dominator_finder.pressures().take(order.len()).eq(expected));
        found
    }

    #[test]
    fn the_dominator_tree_gives_the_ranges_and_the_pressure_that_the_search_does() {
        let (schema, machine) = (Shape::schema(), abi::machine(1));
        let shapes = Shape::ALL.iter().map(|shape| {
            let mut function = Function::new();
            shape.build(30, &schema, &mut function);
            function
        });
        let (mut compiler, mut found) = (Compiler::new(Options::default()), 0);
        for (mut function, seed) in shapes.chain((0..3000).map(random_graph)).zip(0..) {
            for block in function.blocks.ids().skip(1) {
                function.blocks[block].cold = mix(seed, u64::from(block.0) << 9) % 16 < seed % 4;
            }
            compiler.compile(&mut function, &schema, &mut ShapeLanguage).unwrap();
            let (input, _) = compiler.last_allocation(&function, &machine);
            if input.cfg.is_reducible() {
                found += compare(input);
            }
        }
        assert!(found > 3000, "{found}");
    }
}
