//! Phi placement, after Cytron and others' "Efficiently Computing Static Single Assignment Form
//! and the Control Dependence Graph": the iterated dominance frontier of the blocks that write it, less the blocks
//! from which plainly no read can be reached.

use core::hint::select_unpredictable;

use super::accesses::Accesses;
use crate::analysis::Cfg;
use crate::ir::{Block, Charge, Fault, Function, Opcode, Variable};
use crate::list::List;
use crate::table::{Chains, Groups, Table};

#[derive(Default)]
pub(super) struct PhiPlacement {
    pub(super) phis: Groups<Block, Variable>,
    frontiers: Chains<Block, Block>,
    writes: List<(Variable, Block)>,
    writers: Chains<Variable, Block>,
    /// One more than the rank of the last block that reads each variable, or zero.
    read_until: Table<Variable, u32>,
    /// For each variable, a block that sets it before anything reads it, and dominates all that do. It may be empty.
    scopes: Table<Variable, Option<Block>>,
    /// For each rank, a rank below which no block can be reached from there. A phi whose floor is past a variable's
    /// last read is dead.
    floors: List<u32>,
    /// The last variable that got a phi in each block.
    merged: Table<Block, Variable>,
    pending: List<Block>,
    pairs: List<(Block, Variable)>,
}

/// With fewer retreating edges than this, finding scopes costs more than the phis that it saves.
const MANY_LOOPS: usize = 16;

impl PhiPlacement {
    pub(super) fn compute(
        &mut self,
        function: &Function,
        cfg: &Cfg,
        accesses: &Accesses,
    ) -> Result<(), Fault> {
        self.pairs.clear();
        self.find_frontiers(function, cfg)?;
        if !self.frontiers.is_empty() {
            self.find_phis(function, cfg, accesses)?;
        }
        self.phis.fill(function.blocks.len(), &self.pairs);
        Ok(())
    }

    fn find_phis(
        &mut self,
        function: &Function,
        cfg: &Cfg,
        accesses: &Accesses,
    ) -> Result<(), Fault> {
        self.find_accesses(function, cfg, accesses);
        self.find_floors(cfg);
        self.scopes.clear();
        if cfg.retreating_edges().len() >= MANY_LOOPS {
            self.find_scopes(function, cfg, accesses);
        }
        self.merged.reset(function.blocks.len(), Variable::NONE);
        for variable in function.variables.ids() {
            let is_slot = function.variables[variable].home.is_some();
            let read_until = if is_slot { u32::MAX } else { self.read_until[variable] };
            if read_until > 0 {
                let scope = self.scopes.get(variable).copied().filter(|_| !is_slot);
                self.place(cfg, variable, read_until, scope.flatten());
                function.charge(Charge::Phis, self.pairs.len())?;
            }
        }
        Ok(())
    }

    fn find_scopes(&mut self, function: &Function, cfg: &Cfg, accesses: &Accesses) {
        self.scopes.resize(function.variables.len(), None);
        for &block in cfg.order() {
            for instruction in accesses.of(block).iter().map(|&value| &function[value]) {
                match (instruction.opcode, self.scopes.get(instruction.variable())) {
                    (Opcode::Set, Some(None)) => self.scopes[instruction.variable()] = Some(block),
                    (Opcode::Get, Some(scope))
                        if scope.is_none_or(|other| !cfg.dominates(other, block)) =>
                    {
                        self.scopes[instruction.variable()] = Some(Block::ENTRY);
                    }
                    _ => {}
                }
            }
        }
    }

    fn place(&mut self, cfg: &Cfg, variable: Variable, read_until: u32, scope: Option<Block>) {
        let mut last = Block::NONE;
        self.pending.extend(
            self.writers
                .iter(variable)
                .filter(|&block| core::mem::replace(&mut last, block) != block),
        );
        while let Some(writer) = self.pending.pop() {
            for block in self.frontiers.iter(writer) {
                if self.merged[block] != variable
                    && self.floors[cfg.rank(block) as usize] < read_until
                    && scope.is_none_or(|scope| scope != block && cfg.dominates(scope, block))
                {
                    self.merged[block] = variable;
                    self.pairs.push((block, variable));
                    self.pending.push(block);
                }
            }
        }
    }

    fn find_accesses(&mut self, function: &Function, cfg: &Cfg, accesses: &Accesses) {
        // The last row takes what concerns no variable, which spares a branch that is hard to predict.
        let nobody = function.variables.next_id();
        self.read_until.reset(nobody.index() + 1, 0);
        self.writes.grow_to(function.schedule.len(), (nobody, Block::NONE));
        let mut count = 0;
        for (after, &block) in (1..).zip(cfg.order()) {
            let has_frontier = self.frontiers.newest(block).is_some();
            for instruction in accesses.of(block).iter().map(|&value| &function[value]) {
                let reader = select_unpredictable(
                    instruction.opcode == Opcode::Get,
                    instruction.variable(),
                    nobody,
                );
                self.read_until[reader] = after;
                self.writes[count] = (instruction.variable(), block);
                count += usize::from(
                    has_frontier & matches!(instruction.opcode, Opcode::Set | Opcode::Unset),
                );
            }
        }
        self.writers.reset(function.variables.len());
        self.writes[..count]
            .iter()
            .for_each(|&(variable, block)| self.writers.push(variable, block));
    }

    /// A frontier leaves out what an inner loop's header has in its own, which iterating finds all the same. A nest
    /// of loops would otherwise take quadratic room.
    fn find_frontiers(&mut self, function: &Function, cfg: &Cfg) -> Result<(), Fault> {
        self.frontiers.reset(function.blocks.len());
        for &block in cfg.order().iter().rev() {
            let predecessors @ [_, _, ..] = cfg.predecessors(block) else { continue };
            for predecessor in predecessors {
                let mut runner = predecessor.block;
                while runner != cfg.dominator(block) && self.frontiers.newest(runner) != Some(block)
                {
                    let is_within = |&header: &Block| {
                        header != runner
                            && cfg.dominates(header, runner)
                            && cfg.dominates(block, header)
                    };
                    runner = self.frontiers.newest(runner).filter(is_within).unwrap_or_else(|| {
                        self.frontiers.push(runner, block);
                        cfg.dominator(runner)
                    });
                }
            }
            function.charge(Charge::Frontiers, self.frontiers.len())?;
        }
        Ok(())
    }

    fn find_floors(&mut self, cfg: &Cfg) {
        self.floors.clear();
        self.floors.extend(0..cfg.order().len() as u32);
        for &(source, target) in cfg.retreating_edges() {
            let floor = &mut self.floors[cfg.rank(source) as usize];
            *floor = cfg.rank(target).min(*floor);
        }
        // A block may reach every later one, and then whatever the target of their edges reaches.
        for rank in (1..self.floors.len()).rev() {
            self.floors[rank - 1] = self.floors[rank - 1].min(self.floors[rank]);
        }
        for rank in 0..self.floors.len() {
            self.floors[rank] = self.floors[self.floors[rank] as usize];
        }
    }
}
