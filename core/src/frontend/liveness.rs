//! Which slots will be read again: a backward dataflow over the instructions' steps, repeated until nothing changes.
//!
//! In postorder, what is live at an outer loop's header can take a round for each level to reach the innermost loop. In the
//! order of a search backwards from the function's ends, it takes one, but what is live in the innermost is as slow to get out.
//! The rounds alternate between the two, so a nest of any depth takes a few.

use alloc::vec;
use core::ops::Range;

use super::Flow;
use super::description::Step;
use super::flow::Place;
use super::sets::{Set, SetMaker};

/// Most functions need no more rounds than this, and are spared finding the second order.
const PLAIN_ROUNDS: usize = 2;

pub(super) fn solve(flow: &mut Flow, steps: &[Step]) {
    let Flow { graph, places, shape, .. } = flow;
    let mut maker = SetMaker::new(flow.tallest);
    let (mut is_stale, mut from_ends) = (vec![true; graph.blocks.len()], vec![]);
    for round in 0.. {
        if round == PLAIN_ROUNDS {
            from_ends = graph.predecessors.postorder(&graph.postorder);
            from_ends.reverse();
        }
        let is_plain = round < PLAIN_ROUNDS || round % 2 == 1;
        for &block in if is_plain { &graph.postorder } else { &from_ends } {
            let span = &graph.blocks[block as usize].places;
            if core::mem::take(&mut is_stale[block as usize])
                && update(places, shape.code.start, span, steps, &mut maker)
            {
                let sources = graph.predecessors.of(block);
                sources.iter().for_each(|&source| is_stale[source as usize] = true);
            }
        }
        if !is_stale.contains(&true) {
            break;
        }
    }
    flow.sets = maker.sets;
}

/// Works out what is live before each instruction of the block at `span`. Says whether that has changed for the first.
/// `start` is the position of the first place.
fn update(
    places: &mut [Place],
    start: usize,
    span: &Range<u32>,
    steps: &[Step],
    maker: &mut SetMaker,
) -> bool {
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
