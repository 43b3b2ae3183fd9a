//! Loop rotation: repeats a short header at the bottom of its loop, in place of the jump back to it.
//!
//! ```text
//! head: cmp rax, rdx                cmp rax, rdx
//!       jge done                    jge done
//!       add rax, 1        =>  body: add rax, 1
//!       jmp head                    cmp rax, rdx
//! done:                             jl body
//! ```
//!
//! Registers have been allocated by now, and the back edge's moves leave them just as the header expects. So the copy
//! needs no allocation of its own, and unlike a rotation of the IR, it cannot lengthen a live range. Copying an
//! interpreter's switch to each of its cases in the same way gained under 1% of Lua's and SQLite's time, so it is not done.
//!
//! This is also where the assembler is told of each innermost loop, which it may pad.

use super::{Emission, Position};
use crate::ir::{Block, EdgeId};
use crate::regalloc::{Input, StepKind};
use crate::x64::recipe::Recipe;

/// The most steps and moves of a header that is repeated.
const LONGEST_HEADER: usize = 8;

/// A loop whose header is repeated.
#[derive(Clone, Copy)]
pub(super) struct Rotation {
    header: Block,
    /// The header's edge into the body, where the loop now starts.
    body: EdgeId,
    /// How many addresses, edits and placements were left when the header's steps began.
    left: [usize; 3],
}

impl Emission<'_> {
    /// Comes before each block.
    #[inline]
    pub(super) fn track_loops(&mut self, block: Block) {
        let Input { loops, layout, .. } = self.input;
        let header = loops.header(block);
        if let Some((inner, start)) = &mut self.inner_loop {
            if Some(*inner) == header && !layout.is_cold(block) {
                start.get_or_insert_with(|| self.asm.start_loop());
                return;
            }
            self.close_loop(header.and_then(|header| loops.outer(header)));
        }
        if header == Some(block) && !layout.is_cold(block) {
            let Position { modes, edits, placements } = self.position;
            let left = [modes.len(), edits.len(), placements.len()];
            let rotation =
                self.edge_to_rotate(block).map(|body| Rotation { header: block, body, left });
            self.rotations.resize(loops.depth(block) as usize - 1, None);
            self.rotations.push(rotation);
            self.inner_loop = Some((block, rotation.is_none().then(|| self.asm.start_loop())));
        }
    }

    /// `around` is the loop that holds the one which comes next.
    pub(super) fn close_loop(&mut self, around: Option<Block>) {
        if let Some((header, Some(start))) = self.inner_loop.take()
            && around != Some(header)
        {
            self.asm.end_loop(start);
        }
    }

    /// The edge from a header into the body that follows it, if its other edge leaves the loop and a jump ends the loop.
    fn edge_to_rotate(&self, header: Block) -> Option<EdgeId> {
        let (blocks, latch) =
            (&self.input.program.blocks, self.input.cfg.predecessors(header).last()?.block);
        let recipe_from_end =
            |block: Block, back: u32| self.selector.recipe(blocks[block].end - back);
        let can_rotate = matches!(recipe_from_end(latch, 1), Recipe::Jump)
            && self.destinations[latch] == latch
            && matches!(recipe_from_end(header, 1), Recipe::Branch(_))
            // A check at the bottom makes the jump itself.
            && !matches!(recipe_from_end(latch, 2), Recipe::Poll | Recipe::Guard(_));
        if !can_rotate {
            return None;
        }
        let stays = |edge: EdgeId| {
            self.input.loops.entry_depth(self.function.edges[edge].target)
                >= self.input.loops.depth(header)
        };
        let (yes, no) = (self.edge(0), self.edge(1));
        let (body, exit) = if stays(yes) { (yes, no) } else { (no, yes) };
        let steps = blocks[header];
        let edits = self.position.edits.iter().take_while(|placed| placed.0 < steps.end).count();
        let pays = stays(body)
            && !stays(exit)
            && self.destination(body) == self.next
            && !self.has_moves(body)
            && steps.len() + edits + self.allocation.edges[exit].len() <= LONGEST_HEADER
            && self
                .input
                .program
                .steps(steps)
                .all(|step| matches!(step.kind, StepKind::Plain | StepKind::Exit));
        pays.then_some(body)
    }

    /// Emits a block again, if it is the header of a rotated loop. Says whether it is.
    pub(super) fn repeat_header(&mut self, block: Block) -> bool {
        let rotation = self.rotations.get((self.input.loops.depth(block) as usize).wrapping_sub(1));
        let Some(&Some(Rotation { header, body, left: [modes, edits, placements] })) = rotation
        else {
            return false;
        };
        if header != block || self.input.layout.is_cold(self.block) {
            return false;
        }
        let (latch, all) = ((self.block, self.position), self.allocation);
        self.position = Position {
            modes: &self.selector.modes[..modes],
            edits: &all.edits[all.edits.len() - edits..],
            placements: &all.placements[all.placements.len() - placements..],
        };
        (self.block, self.edge_back) = (header, Some(body));
        self.emit_steps();
        ((self.block, self.position), self.edge_back) = (latch, None);
        true
    }
}
