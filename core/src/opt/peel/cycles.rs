//! Finds the inner loop in a nest that shares one header.
//!
//! Code that is entered at an inner loop's header has that head the outer loop too, with a back edge from each. To the loop
//! analysis they are one loop, in which little is invariant. So the last round looks at each way round such a loop alone. Peeling
//! one sends the other back edges to the copy, which so becomes the outer loop's header.
//!
//! ```text
//! head: guard            first: guard
//!       branch head, out        branch head, out
//! out:  call        =>   head:  branch head, out
//!       jump head        out:   call
//!                               jump first
//! ```

use super::choice::{Choice, NEST_BUDGET, bulk};
use crate::analysis::Cfg;
use crate::ir::{Block, Function, Schema};
use crate::list::List;
use crate::opt::PassContext;
use crate::sort::sort_by_key;

/// Each costs a walk of the loop. A header with more is the dispatch of an interpreter or the like.
const MOST_LATCHES: usize = 4;

fn latches(cfg: &Cfg, header: Block) -> impl Iterator<Item = Block> {
    let sources = cfg.predecessors(header).iter().map(|source| source.block);
    sources.filter(move |&source| cfg.dominates(header, source))
}

/// A quick test: such a header has an entry and two back edges.
pub(super) fn may_exist(cfg: &Cfg) -> bool {
    cfg.retreating_edges().iter().any(|&(_, header)| cfg.predecessors(header).len() > 2)
}

impl Choice {
    /// Chooses, in each loop with several back edges, the way round that repeats the most guards.
    pub(super) fn choose_cycles(
        &mut self,
        function: &Function,
        schema: &Schema,
        context: &PassContext,
    ) {
        let (cfg, mut budget) = (&context.cfg, NEST_BUDGET);
        let mut cycle = core::mem::take(&mut self.cycle);
        self.reset(function);
        for &header in cfg.order().iter().filter(|&&block| context.loops().is_header(block)) {
            if !(2..=MOST_LATCHES).contains(&latches(cfg, header).count()) {
                continue;
            }
            let (mut most_guards, first_pair, mut cost) = (0, self.pairs.len(), 0);
            for latch in latches(cfg, header) {
                if !self.trace_cycle(context, header, latch, &mut cycle) {
                    continue;
                }
                self.find_invariants(function, schema, &cycle, Some(latch));
                let guards = self.repeated_guards(function, cfg, &cycle, latch);
                let size = bulk(function, &cycle);
                if guards > most_guards && size <= budget {
                    (most_guards, cost) = (guards, size);
                    self.pairs.truncate(first_pair);
                    self.pairs.extend(cycle.iter().map(|&block| (header, block)));
                }
            }
            self.headers.extend((most_guards > 0).then_some(header));
            budget -= cost;
        }
        self.cycle = cycle;
        self.members.fill(function.blocks.len(), &self.pairs);
    }

    /// Lists in order the blocks on the ways from `header` to `latch`. Says whether they have no loop within them, and are not the
    /// whole of the header's loop, which an earlier round has judged.
    fn trace_cycle(
        &mut self,
        context: &PassContext,
        header: Block,
        latch: Block,
        cycle: &mut List<Block>,
    ) -> bool {
        let (cfg, mark) = (&context.cfg, Some(latch));
        cycle.clear();
        cycle.push(latch);
        self.candidates[latch] = mark;
        let mut next = 0;
        while let Some(&block) = cycle.get(next) {
            next += 1;
            if context.loops().header(block) != Some(header) {
                break;
            }
            for source in cfg.predecessors(block).iter().filter(|_| block != header) {
                if self.candidates[source.block].replace(latch) != mark {
                    cycle.push(source.block);
                }
            }
        }
        let is_part = latches(cfg, header).any(|other| self.candidates[other] != mark);
        cycle.iter().for_each(|&block| self.candidates[block] = None);
        sort_by_key(cycle, |&block| cfg.rank(block));
        is_part && cycle.iter().all(|&block| context.loops().header(block) == Some(header))
    }
}
