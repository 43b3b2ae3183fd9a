//! Which slots will be read again: a backward dataflow over the instructions' steps, repeated until nothing changes.
//!
//! In postorder, what is live at an outer loop's header can take a round for each level to reach the innermost loop. In the
//! order of a search backwards from the function's ends, it takes one, but what is live in the innermost is as slow to get out.
//! The rounds alternate between the two, so a nest of any depth takes a few.

use alloc::vec;

use super::Flow;
use super::description::Step;
use super::sets::{Set, SetMaker};

/// Most functions need no more rounds than this, and are spared finding the second order.
const PLAIN_ROUNDS: usize = 2;

pub(super) fn solve(flow: &mut Flow, steps: &[Step]) {
    let (mut maker, count) = (SetMaker::new(flow.tallest), flow.graph.blocks.len());
    let (mut is_stale, mut from_ends) = (vec![true; count], vec![]);
    for round in 0.. {
        if round == PLAIN_ROUNDS {
            from_ends = flow.graph.predecessors.postorder(&flow.graph.postorder);
            from_ends.reverse();
        }
        for turn in 0..count {
            let is_plain = round < PLAIN_ROUNDS || round % 2 == 1;
            let block = if is_plain { flow.graph.postorder[turn] } else { from_ends[turn] };
            if core::mem::take(&mut is_stale[block as usize])
                && update(flow, &mut maker, steps, block)
            {
                let sources = flow.graph.predecessors.of(block);
                sources.iter().for_each(|&source| is_stale[source as usize] = true);
            }
        }
        if !is_stale.contains(&true) {
            break;
        }
    }
    flow.sets = maker.sets;
}

/// Works out what is live before each instruction of a block. Says whether that has changed for the first.
fn update(flow: &mut Flow, maker: &mut SetMaker, steps: &[Step], block: u32) -> bool {
    let (start, places) = (flow.shape.code.start, flow.places.as_mut_slice());
    let span = &flow.graph.blocks[block as usize].places;
    let (first, end) = (span.start as usize, span.end as usize);
    let before = places[first].live;
    for index in (first..end).rev() {
        let place = &places[index];
        let mut live = match place.falls_through {
            true => places[index + place.length as usize].live,
            false => Set::default(),
        };
        for step in place.steps(steps).iter().rev() {
            live = match *step {
                Step::Read(ref slots) => maker.assign(live, slots, true),
                Step::Write(ref slots) => maker.assign(live, slots, false),
                Step::Jump(target) | Step::Throw { target, pushed: 0 } => {
                    maker.union(live, places[target as usize - start].live)
                }
                Step::Throw { target, pushed } => {
                    let handler = &places[target as usize - start];
                    let kept =
                        maker.assign(handler.live, &(handler.top - pushed..handler.top), false);
                    maker.union(live, kept)
                }
            };
        }
        places[index].live = live;
    }
    places[first].live != before
}
