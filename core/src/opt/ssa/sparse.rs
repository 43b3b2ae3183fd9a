//! The walk that suits any function: down the dominator tree, with phis where [`PhiPlacement`] puts them. It notes
//! each definition that it overwrites, and brings that back on leaving the subtree.

use super::definitions::Definition;
use super::placement::PhiPlacement;
use super::renamer::Renamer;
use crate::analysis::Cfg;
use crate::ir::{Block, Charge, EdgeId, Error, Fault, Function, Variable};
use crate::list::List;
use crate::table::Table;

#[derive(Default)]
pub(super) struct SparseWalk {
    placement: PhiPlacement,
    preorder: List<Block>,
    undo: List<(Variable, Definition)>,
    /// The dominators of the current block, and how long `undo` was on entering each.
    scopes: List<(Block, usize)>,
    /// For each edge, what it brings to each of its target's phis.
    inputs: List<Definition>,
    first_input: Table<EdgeId, u32>,
}

impl SparseWalk {
    pub(super) fn run(
        &mut self,
        function: &mut Function,
        cfg: &Cfg,
        renamer: &mut Renamer,
    ) -> Result<(), Error> {
        self.placement.compute(function, cfg, &renamer.accesses)?;
        cfg.dominator_preorder(&mut self.preorder);
        self.undo.clear();
        self.scopes.clear();
        self.inputs.clear();
        self.first_input.reset(function.edges.len(), 0);
        for index in 0..self.preorder.len() {
            let block = self.preorder[index];
            self.enter(function, cfg, block, renamer);
            renamer.rename(function, block)?;
            function.check_room(0)?;
            self.record_inputs(function, block, &renamer.definitions.current)?;
        }
        Ok(())
    }

    /// What an edge brings to its target's phis, in their order.
    pub(super) fn inputs(&self, edge: EdgeId) -> &[Definition] {
        &self.inputs[self.first_input[edge] as usize..]
    }

    fn enter(&mut self, function: &Function, cfg: &Cfg, block: Block, renamer: &mut Renamer) {
        let Renamer { accesses, definitions, snapshots, .. } = renamer;
        let mut kept = self.undo.len();
        while let Some((_, start)) = self.scopes.pop_if(|scope| scope.0 != cfg.dominator(block)) {
            kept = start;
        }
        for (variable, old) in self.undo.drain(kept..).rev() {
            definitions.current[variable] = old;
            snapshots.touch(function, variable);
        }
        self.scopes.push((block, kept));
        let merged = self.placement.phis[block].iter().copied();
        let changed = merged.clone().chain(accesses.written(function, block));
        self.undo.extend(changed.map(|variable| (variable, definitions.current[variable])));
        definitions
            .add_phis(block, merged.inspect(|&variable| snapshots.touch(function, variable)));
    }

    fn record_inputs(
        &mut self,
        function: &Function,
        block: Block,
        current: &Table<Variable, Definition>,
    ) -> Result<(), Fault> {
        for edge in function.blocks[block].edge_ids() {
            self.first_input[edge] = self.inputs.len() as u32;
            let merged = &self.placement.phis[function.edges[edge].target];
            function.charge(Charge::PhiInputs, self.inputs.len() + merged.len())?;
            self.inputs.extend(merged.iter().map(|&variable| current[variable]));
        }
        Ok(())
    }
}
