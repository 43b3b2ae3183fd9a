//! Makes the moves that turn the registers at the end of a block into those its successor starts with.
//!
//! It takes two passes. The first finds the stores that edges need, so that spills can be placed and
//! slots assigned; only with those known can the second put each edge's moves in a safe order.

use super::liveness::read_position;
use super::parallel::Move;
use super::walk::Walk;
use super::{Edit, Location, Register};
use crate::ir::{Block, EdgeId, Value};
use crate::table::Span;

impl Walk<'_> {
    pub(super) fn compare_edges(&mut self) {
        self.scratch.edge_edits.clear();
        for &block in self.input.layout.order() {
            self.block = block;
            let mut is_restored = false;
            for edge in self.input.function.blocks[block].edge_ids() {
                let target = self.input.function.edges[edge].target;
                let inherits_all = self.input.graph.predecessors(target).len() == 1
                    && self.input.parameters(target).is_empty();
                if inherits_all {
                    continue;
                } else if !core::mem::replace(&mut is_restored, true) {
                    self.restore(self.scratch.exits[block]);
                }
                let start = self.scratch.edge_edits.len();
                self.compare_edge(edge, target);
                if self.scratch.edge_edits.len() > start {
                    self.output.edges[edge] = Span::new(start, self.scratch.edge_edits.len());
                }
            }
        }
    }

    fn compare_edge(&mut self, edge: EdgeId, target: Block) {
        let entry = self.scratch.entries[target];
        let mut unsaved = self.occupied - self.saved;
        let mut parameter_registers = [(Value::NONE, Register(0)); Register::COUNT];
        let mut count = 0;
        self.scratch.moves.clear();
        for register in (entry.occupied - entry.withdrawn).iter() {
            let value = self.scratch.occupant_in(entry, register);
            if self.liveness.lives[value].block == target {
                parameter_registers[count] = (value, register);
                count += 1;
                continue;
            }
            self.request(Location::Register(register), value);
            if let Some(source) =
                self.register_of(value).filter(|_| !entry.saved.contains(register))
            {
                unsaved.remove(source);
            }
        }
        for (&parameter, &argument) in
            self.input.parameters(target).iter().zip(self.input.arguments(edge))
        {
            let register = parameter_registers[..count].iter().find(|it| it.0 == parameter);
            self.request(
                register.map_or(Location::Home(parameter), |it| Location::Register(it.1)),
                argument,
            );
        }
        for register in unsaved.iter() {
            self.store_if_live(register, target);
        }
        let moves =
            self.scratch.moves.iter().map(|&Move { to, from, ty }| Edit::Move { to, from, ty });
        self.scratch.edge_edits.extend(moves);
    }

    #[inline]
    fn request(&mut self, to: Location, value: Value) {
        let from = self.location_of(value);
        if from != to {
            self.scratch.moves.push(Move { to, from, ty: self.input.function[value].ty });
        }
    }

    fn store_if_live(&mut self, register: Register, target: Block) {
        let value = self.occupant(register);
        let start = read_position(self.input.program.blocks[target].start);
        // The target's own parameters are live there, but with new values.
        if self.liveness.lives[value].block != target
            && self.liveness.range_end(value, start).is_some()
        {
            let layout = self.input.layout;
            self.note_store(
                value,
                self.block,
                layout.frequency(self.block).min(layout.frequency(target)),
            );
            self.scratch.edge_edits.push(Edit::Spill { value, from: register });
        }
    }

    pub(super) fn order_edge_moves(&mut self) {
        let (scratch, output) = (&mut *self.scratch, &mut *self.output);
        let mut uses_temporary = false;
        for span in output.edges.iter_mut().filter(|span| !span.is_empty()) {
            let start = output.edge_edits.len();
            scratch.moves.clear();
            for &edit in &scratch.edge_edits[span.range()] {
                match edit {
                    Edit::Move { to, from, ty } => scratch.moves.push(Move { to, from, ty }),
                    Edit::Spill { value, .. } if scratch.stores.is_stored_once(value) => {}
                    _ => output.edge_edits.push(edit),
                }
            }
            scratch.sequencer.order(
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
