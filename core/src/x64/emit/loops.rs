//! Loop rotation: repeats a short header at the bottom of an innermost loop, in place of the jump back to it.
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
use crate::regalloc::StepKind;
use crate::x64::assembler::LoopStart;
use crate::x64::recipe::Recipe;

/// The most steps and moves of a header that is repeated.
const LONGEST_HEADER: usize = 8;

/// The loop being emitted, if it has held no other so far.
#[derive(Clone, Copy)]
pub(super) struct InnerLoop<'a> {
    header: Block,
    /// Where the header's steps start.
    position: Position<'a>,
    /// If the loop is rotated, the header's edge into the body. The loop then starts there.
    pub(super) rotated_edge: Option<EdgeId>,
    start: Option<LoopStart>,
}

impl Emission<'_> {
    /// Comes before each block.
    #[inline]
    pub(super) fn track_loops(&mut self, block: Block) {
        let header = self.input.loops.header(block);
        if let Some(inner) = &mut self.inner_loop {
            if Some(inner.header) == header && !self.input.layout.is_cold(block) {
                inner.start.get_or_insert_with(|| self.asm.start_loop());
                return;
            }
            self.close_loop(header.and_then(|header| self.input.loops.outer(header)));
        }
        if header == Some(block) && !self.input.layout.is_cold(block) {
            let rotated_edge = self.edge_to_rotate(block);
            let start = rotated_edge.is_none().then(|| self.asm.start_loop());
            self.inner_loop =
                Some(InnerLoop { header: block, position: self.position, rotated_edge, start });
        }
    }

    /// `around` is the loop that holds the one which comes next.
    pub(super) fn close_loop(&mut self, around: Option<Block>) {
        if let Some(InnerLoop { header, start: Some(start), .. }) = self.inner_loop.take()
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
            self.input.loops.header(self.function.edges[edge].target) == Some(header)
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

    /// Emits a block again, if it is the header of the current loop and that is rotated. Says whether it is.
    pub(super) fn repeat_header(&mut self, block: Block) -> bool {
        let Some(InnerLoop { header, position, rotated_edge: Some(_), .. }) = self.inner_loop
        else {
            return false;
        };
        if header == block {
            let latch = (self.block, self.position);
            (self.block, self.position) = (header, position);
            self.emit_steps();
            (self.block, self.position) = latch;
        }
        header == block
    }
}
