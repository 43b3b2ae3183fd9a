//! Emits terminators, and the moves on their edges.

use super::Emission;
use crate::ir::{Block, EdgeId, Opcode, Scale};
use crate::regalloc::{Input, Step};
use crate::x64::assembler::{Alu, Flag, Label, Place, Size};
use crate::x64::recipe::{Check, Recipe};

fn label_of(block: Block) -> Label {
    Label(block.0)
}

impl Emission<'_> {
    /// Lets jumps skip the blocks that would only jump on.
    pub(super) fn find_destinations(&mut self) {
        self.destinations.clear();
        self.destinations.extend(self.function.blocks.ids());
        let edits = &self.allocation.edits;
        for &block in self.input.layout.order()[1..].iter().rev() {
            let steps = self.input.program.blocks[block];
            let edge = EdgeId(self.function.blocks[block].edges.start);
            let is_empty = matches!(self.selector.recipe(steps.start), Recipe::Jump)
                && !self.has_moves(edge)
                && edits.binary_search_by_key(&steps.start, |placed| placed.0).is_err();
            if !is_empty {
                continue;
            }
            // An earlier block's own destination is not known yet, so it must be one that has code.
            let target = self.function.edges[edge].target;
            let first_step = self.input.program.blocks[target].start;
            if first_step > steps.start || !matches!(self.selector.recipe(first_step), Recipe::Jump)
            {
                self.destinations[block] = self.destinations[target];
            }
        }
    }

    #[inline]
    pub(super) fn start_block(&mut self, block: Block) {
        (self.block, self.flagged) = (block, None);
        self.track_loops(block);
        self.asm.bind(label_of(block));
    }

    #[inline]
    pub(super) fn edge(&self, number: u32) -> EdgeId {
        EdgeId(self.function.blocks[self.block].edges.start + number)
    }

    #[inline]
    pub(super) fn destination(&self, edge: EdgeId) -> Block {
        self.destinations[self.function.edges[edge].target]
    }

    #[inline]
    pub(super) fn has_moves(&self, edge: EdgeId) -> bool {
        !self.allocation.edges[edge].is_empty()
    }

    /// Makes an edge's moves and goes to its target, as the last thing in a block.
    #[inline]
    pub(super) fn leave_by(&mut self, edge: EdgeId) {
        self.allocation.edits_on(edge).iter().for_each(|edit| self.edit(edit));
        if self.destination(edge) != self.next {
            self.asm.jump(label_of(self.destination(edge)));
        }
    }

    pub(super) fn jump(&mut self) {
        let edge = self.edge(0);
        self.allocation.edits_on(edge).iter().for_each(|edit| self.edit(edit));
        match self.destination(edge) {
            target if target == self.next => {}
            target if self.repeat_header(target) => {}
            // Any conditional jump within a block is an exit.
            target => self.asm.jump_past_exit(label_of(target)),
        }
    }

    /// Where to jump to take an edge.
    fn entry_to(&mut self, step: &Step, edge: EdgeId) -> Label {
        let needs_pad =
            self.options.landing_pads && self.function[step.source].opcode == Opcode::Switch;
        if !self.has_moves(edge) && !needs_pad {
            return label_of(self.destination(edge));
        }
        let label = self.asm.label();
        self.split_edges.push((label, edge, step.source));
        label
    }

    pub(super) fn emit_split_edges(&mut self) {
        while let Some((label, edge, terminator)) = self.split_edges.pop() {
            self.note_origin(Some(terminator));
            self.asm.bind(label);
            if self.function[terminator].opcode == Opcode::Switch {
                self.landing_pad();
            }
            self.leave_by(edge);
        }
    }

    /// One edge is taken by the conditional jump, and the other by what follows it.
    pub(super) fn branch(&mut self, step: &Step, check: Check) {
        let (yes, no) = (self.edge(0), self.edge(1));
        let (jumping, staying, outcome) = if self.jumps_if_false(yes, no) {
            (no, yes, check.outcome.negated())
        } else {
            (yes, no, check.outcome)
        };
        self.test(check);
        let target = self.entry_to(step, jumping);
        self.jump_when(outcome, target);
        self.leave_by(staying);
    }

    #[inline]
    fn jumps_if_false(&self, yes: EdgeId, no: EdgeId) -> bool {
        let Input { layout, loops, cfg, .. } = self.input;
        if let Some(body) = self.edge_back {
            return body == no;
        }
        let follows = |edge| self.destination(edge) == self.next;
        let is_plain = !self.has_moves(yes)
            && !self.has_moves(no)
            && self.next != Block::NONE
            && !layout.is_cold(self.next);
        if is_plain && follows(yes) != follows(no) {
            return follows(yes);
        }
        let (is_hot, depth) = (!layout.is_cold(self.block), loops.depth(self.block));
        let claim_to_stay = |edge: EdgeId| {
            let target = self.function.edges[edge].target;
            let is_rare = layout.is_cold(target) && is_hot;
            let wants_moves_inline =
                self.has_moves(edge) && (follows(edge) || loops.depth(target) >= depth);
            (!is_rare, wants_moves_inline, follows(edge), cfg.is_forward(self.block, target))
        };
        claim_to_stay(yes) > claim_to_stay(no)
    }

    pub(super) fn switch(&mut self, step: &Step) {
        let terminator = &self.function[step.source];
        let (cases, size) =
            (self.function.cases(terminator), Size::of(self.function[terminator.args[0]].ty));
        let (index, table) = (self.take_register(), self.take_result());
        self.edge_labels.clear();
        for edge in self.function.blocks[self.block].edge_ids() {
            let label = self.entry_to(step, edge);
            self.edge_labels.push(label);
        }
        self.asm.alu_immediate(Alu::Compare, size.as_type(), index.into(), cases.len() as i32);
        self.asm.jump_if(Flag::BELOW.negated(), self.edge_labels[0]);
        let start = self.asm.jump_table(cases.iter().map(|&case| self.edge_labels[case as usize]));
        self.asm.lea(Size::Qword, table, start);
        self.asm.jump_to(Place::indexed(table, index, Scale::Eight));
    }
}
