//! The basic blocks of bytecode, their order and their loops.
//!
//! Blocks are numbered in the order of their positions. A loop is named by its header, which is any block that an edge
//! leads back to in reverse postorder. So a cycle with several entries has a header too.

use alloc::vec;
use alloc::vec::Vec;
use core::ops::Range;

use super::description::Step;
use super::flow::Place;
use super::{BytecodeError, Malformation};

/// A list of blocks for each block.
#[derive(Clone, Debug, Default)]
pub(super) struct Neighbours {
    starts: Vec<u32>,
    blocks: Vec<u32>,
}

impl Neighbours {
    /// Each list keeps the order of `edges`. `ends` gives the list that an edge goes in, and what it puts there.
    fn new(count: usize, edges: &[(u32, u32)], ends: fn((u32, u32)) -> (u32, u32)) -> Self {
        let (mut starts, mut blocks) = (vec![0; count + 1], vec![0; edges.len()]);
        edges.iter().for_each(|&edge| starts[ends(edge).0 as usize] += 1);
        (0..count).for_each(|block| starts[block + 1] += starts[block]);
        for (owner, neighbour) in edges.iter().rev().map(|&edge| ends(edge)) {
            starts[owner as usize] -= 1;
            blocks[starts[owner as usize] as usize] = neighbour;
        }
        Self { starts, blocks }
    }

    #[inline]
    pub(super) fn of(&self, block: u32) -> &[u32] {
        &self.blocks[self.starts[block as usize] as usize..self.starts[block as usize + 1] as usize]
    }

    /// Searches depth first from each of `roots` in turn.
    pub(super) fn postorder(&self, roots: &[u32]) -> Vec<u32> {
        let count = self.starts.len() - 1;
        let (mut order, mut is_seen) = (Vec::with_capacity(count), vec![false; count]);
        let mut is_new = |&&block: &&u32| !core::mem::replace(&mut is_seen[block as usize], true);
        let (mut path, mut rest) = (Vec::new(), roots.iter());
        loop {
            if let Some(&block) = rest.find(&mut is_new) {
                path.push((block, core::mem::replace(&mut rest, self.of(block).iter())));
            } else if let Some((block, siblings)) = path.pop() {
                order.push(block);
                rest = siblings;
            } else {
                return order;
            }
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct BasicBlock {
    /// Its positions, counted from the code's start.
    pub(super) places: Range<u32>,
    /// Its number in reverse postorder.
    rank: u32,
    /// The innermost loop around it, other than its own.
    outer: Option<u32>,
    /// With the blocks numbered so that each loop is one run that starts at its header: its own run.
    run: Range<u32>,
    is_header: bool,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Graph {
    pub(super) blocks: Vec<BasicBlock>,
    /// Each list is sorted.
    pub(super) predecessors: Neighbours,
    pub(super) postorder: Vec<u32>,
}

impl Graph {
    /// Also tells each place its block. `start` is the position of the first.
    pub(super) fn new(
        places: &mut [Place],
        start: usize,
        steps: &[Step],
    ) -> Result<Self, BytecodeError> {
        let (mut blocks, mut edges) = (Vec::<BasicBlock>::new(), Vec::new());
        let (mut end, mut has_jumped, mut overlap) = (0, false, None);
        for (index, place) in (0..).zip(places.iter_mut()).filter(|(_, place)| place.is_reached()) {
            if index < end {
                overlap.get_or_insert(index);
            }
            if place.is_target || has_jumped {
                let places = index..index;
                blocks.push(BasicBlock {
                    places,
                    rank: 0,
                    outer: None,
                    run: 0..1,
                    is_header: false,
                });
            }
            (end, has_jumped) = (index + place.length, place.has_jumps);
            place.block = blocks.len() as u32 - 1;
            blocks[place.block as usize].places.end = end;
        }
        for (index, place) in places.iter().enumerate().filter(|(_, place)| place.is_reached()) {
            for step in place.steps(steps) {
                let (&Step::Jump(target) | &Step::Throw { target, .. }) = step else { continue };
                if overlap == Some(target - start as u32) {
                    return Err(Malformation::BadTarget(target as usize).at(start + index));
                }
                edges.push((place.block, places[target as usize - start].block));
            }
            if place.falls_through && places[index + place.length as usize].block != place.block {
                edges.push((place.block, place.block + 1));
            }
        }
        let postorder = Neighbours::new(blocks.len(), &edges, |edge| edge).postorder(&[0]);
        let predecessors = Neighbours::new(blocks.len(), &edges, |(from, to)| (to, from));
        (0..).zip(postorder.iter().rev()).for_each(|(rank, &id)| blocks[id as usize].rank = rank);
        let mut graph = Self { blocks, predecessors, postorder };
        graph.find_loops();
        graph.number_loops();
        Ok(graph)
    }

    /// Walks back from each header's latches, inner loops first, and steps over those that it has found.
    fn find_loops(&mut self) {
        let (mut shortcuts, mut pending) = (vec![None; self.blocks.len()], Vec::new());
        for &header in &self.postorder {
            let rank = self.blocks[header as usize].rank;
            let sources = self.predecessors.of(header).iter();
            pending.extend(sources.filter(|&&source| self.blocks[source as usize].rank >= rank));
            self.blocks[header as usize].is_header = !pending.is_empty();
            while let Some(source) = pending.pop() {
                let member = outermost(&mut shortcuts, source);
                if self.blocks[member as usize].rank > rank {
                    self.blocks[member as usize].outer = Some(header);
                    shortcuts[member as usize] = Some(header);
                    pending.extend(self.predecessors.of(member));
                }
            }
        }
    }

    /// Measures each loop, and then gives each block the last part that is free of its loop's run.
    fn number_loops(&mut self) {
        for &block in &self.postorder {
            if let BasicBlock { outer: Some(header), run: Range { end, .. }, .. } =
                self.blocks[block as usize]
            {
                self.blocks[header as usize].run.end += end;
            }
        }
        let outside = self.blocks.len();
        let mut free_until = vec![outside as u32; outside + 1];
        for &id in self.postorder.iter().rev() {
            let block = &mut self.blocks[id as usize];
            let free = &mut free_until[block.outer.map_or(outside, |header| header as usize)];
            block.run = *free - block.run.end..*free;
            *free = block.run.start;
            free_until[id as usize] = block.run.end;
        }
    }

    /// Whether a block is within a header's loop, at any depth. The header is too.
    #[inline]
    pub(super) fn loop_contains(&self, header: u32, block: u32) -> bool {
        self.blocks[header as usize].run.contains(&self.blocks[block as usize].run.start)
    }

    #[inline]
    pub(super) fn is_header(&self, block: u32) -> bool {
        self.blocks[block as usize].is_header
    }

    pub(super) fn has_edge(&self, from: u32, to: u32) -> bool {
        self.predecessors.of(to).binary_search(&from).is_ok()
    }

    /// The headers of the loops around a block, innermost first. A header's own loop is not among them.
    pub(super) fn loops_around(&self, block: u32) -> impl Iterator<Item = u32> {
        let outer = |&block: &u32| self.blocks[block as usize].outer;
        core::iter::successors(outer(&block), outer)
    }
}

/// The header of the outermost loop found so far around a block, or else the block: a union-find's search.
fn outermost(shortcuts: &mut [Option<u32>], mut block: u32) -> u32 {
    while let Some(next) = shortcuts[block as usize] {
        shortcuts[block as usize] = shortcuts[next as usize].or(Some(next));
        block = next;
    }
    block
}
