//! Edge resolution, which is also SSA destruction: makes the moves that turn the registers at the end of a block into
//! those that its successor starts with.
//!
//! ```text
//! the block ends with       rax: next, rcx: limit
//! `jump head(next)` needs   rdx: i, and limit at home    =>    mov [rbp-8], rcx;  mov rdx, rax
//! ```
//!
//! It takes two passes. The first finds the stores that edges need, so that spills can be placed and
//! slots assigned; only with those known can the second put each edge's moves in a safe order.

use super::liveness::read_position;
use super::parallel_moves::Move;
use super::scan::{Scan, Scratch};
use super::{Edit, Location, Register, RegisterSet};
use crate::analysis::Predecessor;
use crate::ir::{Block, Charge, Fault, Value};
use crate::table::Span;

impl Scan<'_> {
    pub(super) fn compare_edges(&mut self) -> Result<(), Fault> {
        self.scratch.edge_edits.clear();
        self.scratch.busy_edges.clear();
        self.intervals.widen_to_hulls();
        let input = self.input;
        for &target in input.layout.order()[1..].iter().filter(|&&block| !input.inherits_all(block))
        {
            let entry = &self.scratch.entries[target];
            let mut carried = entry.occupied - entry.withdrawn;
            self.scratch.inherited.clear();
            self.scratch.inherited.extend(
                self.input.parameters(target).iter().map(|&parameter| entry.register_of(parameter)),
            );
            self.scratch.inherited.iter().flatten().for_each(|&register| carried.remove(register));
            for predecessor in self.input.cfg.predecessors(target) {
                let start = self.scratch.edge_edits.len();
                self.compare_edge(predecessor, target, carried);
                if self.scratch.edge_edits.len() > start {
                    self.scratch.busy_edges.push(predecessor.edge);
                    self.output.edges[predecessor.edge] =
                        Span::new(start, self.scratch.edge_edits.len());
                    input.function.charge(Charge::EdgeMoves, self.scratch.edge_edits.len())?;
                }
            }
        }
        Ok(())
    }

    /// `carried` are the registers in which the target expects values other than its parameters.
    fn compare_edge(&mut self, source: &Predecessor, target: Block, carried: RegisterSet) {
        let Scratch { entries, exits, edge_edits, inherited, .. } = self.scratch;
        let (entry, exit, input) = (&entries[target], &exits[source.block], &self.input);
        let mut unsaved = exit.occupied - exit.saved;
        let mut add_move = |to: Location, value: Value| {
            let register = exit.register_of(value);
            let from = register.map_or_else(|| input.resting_place(value), Location::Register);
            if from != to {
                edge_edits.push(Edit::Move { to, from, ty: input.function[value].ty });
            }
            register
        };
        let in_place = (carried & exit.occupied)
            .filter_at_once(|number| exit.occupants[number] == entry.occupants[number]);
        unsaved = unsaved - (in_place - entry.saved);
        for register in (carried - in_place).iter() {
            let from = add_move(Location::Register(register), entry.occupants[register.index()]);
            from.filter(|_| !entry.saved.contains(register)).inspect(|&from| unsaved.remove(from));
        }
        for ((&parameter, &argument), &register) in
            input.parameters(target).iter().zip(input.arguments(source.edge)).zip(&*inherited)
        {
            if !register.is_some_and(|register| exit.holds(register, argument)) {
                add_move(register.map_or(Location::Home(parameter), Location::Register), argument);
            }
        }
        let start = read_position(input.program.blocks[target].start);
        let unsaved = unsaved
            .filter(|register| self.intervals.may_be_live(exit.occupants[register.index()], start));
        unsaved
            .iter()
            .for_each(|register| self.store_if_live(source.block, register, (target, start)));
    }

    #[inline]
    fn store_if_live(&mut self, source: Block, register: Register, (target, start): (Block, u32)) {
        let value = self.scratch.exits[source].occupants[register.index()];
        // The target's own parameters are live there, but with new values.
        if self.intervals[value].block != target && self.intervals.is_live(value, start) {
            let layout = self.input.layout;
            self.note_store(value, source, layout.frequency(source).min(layout.frequency(target)));
            self.scratch.edge_edits.push(Edit::Spill { value, from: register });
        }
    }

    pub(super) fn order_edge_moves(&mut self) {
        let (scratch, output) = (&mut *self.scratch, &mut *self.output);
        let mut uses_temporary = false;
        for &edge in &scratch.busy_edges {
            let span = &mut output.edges[edge];
            let start = output.edge_edits.len();
            scratch.moves.clear();
            for &edit in &scratch.edge_edits[span.range()] {
                match edit {
                    Edit::Move { to, from, ty } => scratch.moves.push(Move { to, from, ty }),
                    Edit::Spill { value, .. } if scratch.stores.is_stored_once(value) => {}
                    _ => output.edge_edits.push(edit),
                }
            }
            scratch.resolver.order(
                &scratch.moves,
                |value| output.slots[value],
                |edit| {
                    uses_temporary |= matches!(edit, Edit::Move { to: Location::Temporary, .. });
                    output.edge_edits.push(edit);
                },
            );
            *span = Span::new(start, output.edge_edits.len());
        }
        output.slot_count += u32::from(uses_temporary);
    }
}
