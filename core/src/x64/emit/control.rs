//! Emits terminators, and the moves on their edges.

use super::Emission;
use crate::ir::{Block, EdgeId, Opcode, Scale, Type};
use crate::regalloc::Step;
use crate::x64::assembler::{Alu, Flag, Label, Place, Size};
use crate::x64::recipe::{Check, Recipe};

const LOOP_ALIGNMENT: u8 = 16;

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
        if self.input.loops.is_header(block) && !self.input.layout.is_cold(block) {
            self.asm.align(LOOP_ALIGNMENT);
        }
        self.asm.bind(label_of(block));
    }

    #[inline]
    pub(super) fn edge(&self, number: u32) -> EdgeId {
        EdgeId(self.function.blocks[self.block].edges.start + number)
    }

    #[inline]
    fn destination(&self, edge: EdgeId) -> Block {
        self.destinations[self.function.edges[edge].target]
    }

    #[inline]
    fn has_moves(&self, edge: EdgeId) -> bool {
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

    /// Where to jump to take an edge.
    fn entry_to(&mut self, step: &Step, edge: EdgeId) -> Label {
        let needs_pad =
            self.options.landing_pads && self.function[step.source].opcode == Opcode::Switch;
        if !self.has_moves(edge) && !needs_pad {
            return label_of(self.destination(edge));
        }
        let detour = self.asm.label();
        self.detours.push((detour, edge, step.source));
        detour
    }

    pub(super) fn emit_detours(&mut self) {
        while let Some((label, edge, terminator)) = self.detours.pop() {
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
        let (layout, loops) = (self.input.layout, self.input.loops);
        let (is_hot, depth) = (!layout.is_cold(self.block), loops.depth(self.block));
        let merit = |edge: EdgeId| {
            let target = self.function.edges[edge].target;
            let is_rare = layout.is_cold(target) & is_hot;
            let follows = self.destinations[target] == self.next;
            let wants_moves_inline =
                self.has_moves(edge) & (follows | (loops.depth(target) >= depth));
            let is_forward = self.input.cfg.is_forward(self.block, target);
            [!is_rare, wants_moves_inline, follows, is_forward]
                .into_iter()
                .fold(0, |all, bit| all << 1 | u8::from(bit))
        };
        let (yes, no) = (self.edge(0), self.edge(1));
        let (jumping, staying, outcome) = if merit(yes) > merit(no) {
            (no, yes, check.outcome.negated())
        } else {
            (yes, no, check.outcome)
        };
        self.test(check);
        let target = self.entry_to(step, jumping);
        self.jump_when(outcome, target);
        self.leave_by(staying);
    }

    pub(super) fn switch(&mut self, step: &Step) {
        let terminator = &self.function[step.source];
        let (cases, size) =
            (self.function.cases(terminator), Size::of(self.function[terminator.args[0]].ty));
        let (index, table, distance) =
            (self.take_register(), self.take_result(), self.take_result());
        self.edge_labels.clear();
        for edge in self.function.blocks[self.block].edge_ids() {
            let label = self.entry_to(step, edge);
            self.edge_labels.push(label);
        }
        self.asm.alu_immediate(Alu::Compare, size.as_type(), index.into(), cases.len() as i32);
        self.asm.jump_if(Flag::BELOW.negated(), self.edge_labels[0]);
        let start = self.asm.jump_table(cases.iter().map(|&case| self.edge_labels[case as usize]));
        self.asm.lea(Size::Full, table, start);
        self.asm.sign_extend(
            Size::Full,
            distance,
            Type::I32,
            Place::indexed(table, index, Scale::Four),
        );
        self.asm.alu(Alu::Add, Size::Full, table, distance.into());
        self.asm.jump_to(table);
    }
}
