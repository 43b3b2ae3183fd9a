//! SSA construction: turns variables into values, with block parameters as the phi nodes.
//!
//! ```text
//!     set i, 0
//!     jump loop                       jump loop(0)
//! loop:                           loop(n: i64):
//!     n = get i              =>
//!     next = add n, 1                 next = add n, 1
//!     set i, next
//!     jump loop                       jump loop(next)
//! ```
//!
//! One walk keeps each variable's current definition, places phis, and resolves each `get` and snapshot. A phi is only
//! a note at first. It becomes a parameter if a `get` or a snapshot turns out to depend on it, so the result is pruned
//! SSA without a liveness analysis.
//!
//! There are two walks. The [`dense`] one is the quicker on most functions, but takes time in proportion to blocks
//! times variables. The [`sparse`] one is that of Cytron and others, and takes any function.

mod accesses;
mod definitions;
mod dense;
mod placement;
mod renamer;
mod snapshots;
mod sparse;

use self::definitions::{Definition, Definitions, PhiId};
use self::dense::DenseWalk;
use self::renamer::Renamer;
use self::sparse::SparseWalk;
use super::{Outcome, Pass, PassContext};
use crate::analysis::{Cfg, Predecessor};
use crate::ir::{Block, Charge, Chunk, Error, Fault, Function, Schema, Slot, Value};
use crate::list::List;
use crate::table::{Chains, Span, Table};

#[derive(Default)]
struct Walks {
    dense: DenseWalk,
    sparse: SparseWalk,
    is_dense: bool,
}

impl Walks {
    /// What an edge brings to its target's phis, each at its [`column`](Self::column).
    #[inline]
    fn inputs(&self, cfg: &Cfg, from: &Predecessor) -> &[Definition] {
        match self.is_dense {
            true => self.dense.row(cfg.rank(from.block)),
            false => self.sparse.inputs(from.edge),
        }
    }

    #[inline]
    fn column(&self, definitions: &Definitions, id: PhiId) -> usize {
        let phi = &definitions.phis[id];
        match self.is_dense {
            true => phi.variable.index(),
            false => (id.0 - definitions.runs[phi.block].start) as usize,
        }
    }
}

#[derive(Default)]
pub(crate) struct SsaConstruction {
    renamer: Renamer,
    walks: Walks,
    /// For each phi, those that it is an input of.
    users: Chains<PhiId, PhiId>,
    partly_unset: List<PhiId>,
    is_dead: Table<Value, bool>,
    columns: List<usize>,
}

impl Pass for SsaConstruction {
    fn applies(function: &Function, _: &Schema, _: &PassContext) -> bool {
        function.has_variables()
    }

    fn run(
        &mut self,
        function: &mut Function,
        _: &Schema,
        context: &mut PassContext,
    ) -> Result<Outcome, Error> {
        context.require_loops(function);
        let (cfg, loops) = (&context.cfg, context.loops());
        let Self { renamer, walks, .. } = self;
        function
            .charge(Charge::Variables, function.variables.len() + function.states.frames.len())?;
        renamer.reset(function, cfg);
        walks.is_dense = dense::suits(function, cfg);
        match walks.is_dense {
            true => walks.dense.run(function, (cfg, loops), renamer)?,
            false => walks.sparse.run(function, cfg, renamer)?,
        }
        renamer.replacements.apply_to_all_operands(function);
        self.follow_inputs(function, cfg)?;
        self.remove_partly_unset(function)?;
        for index in 0..self.renamer.definitions.needed.len() {
            let definitions = &mut self.renamer.definitions;
            let block = definitions.phis[definitions.needed[index]].block;
            if !definitions.runs[block].is_empty() {
                self.add_parameters(function, cfg, block);
                function.check_room(0)?;
            }
        }
        function.forget_variables();
        function.check_room(0)?;
        Ok(Outcome::Changed)
    }
}

impl SsaConstruction {
    /// Gives a parameter to every phi that a needed one depends on.
    fn follow_inputs(&mut self, function: &mut Function, cfg: &Cfg) -> Result<(), Fault> {
        let definitions = &mut self.renamer.definitions;
        self.users.reset(definitions.phis.len());
        self.partly_unset.clear();
        let (mut next, mut arguments) = (0, 0);
        while let Some(&phi) = definitions.needed.get(next) {
            next += 1;
            let column = self.walks.column(definitions, phi);
            let predecessors = cfg.predecessors(definitions.phis[phi].block);
            arguments += predecessors.len();
            function.charge(Charge::PhiInputs, arguments)?;
            for predecessor in predecessors {
                let input = self.walks.inputs(cfg, predecessor)[column];
                if input == Definition::UNSET {
                    self.partly_unset.push(phi);
                } else if let Some(source) = input.phi()
                    && self.users.newest(source) != Some(phi)
                {
                    self.users.push(source, phi);
                    definitions.value(function, input);
                }
            }
        }
        Ok(())
    }

    /// A variable that is unset on some path is dead to a snapshot, and an error to read. Its phi loses its parameter.
    fn remove_partly_unset(&mut self, function: &mut Function) -> Result<(), Error> {
        if self.partly_unset.is_empty() {
            return Ok(());
        }
        self.is_dead.reset(function.value_count(), false);
        while let Some(id) = self.partly_unset.pop() {
            let phi = &mut self.renamer.definitions.phis[id];
            if let Some(get) = phi.reader.some() {
                return Err(Fault::Unset(phi.variable).at(get));
            }
            if let Some(parameter) = core::mem::replace(&mut phi.parameter, Value::NONE).some() {
                self.is_dead[parameter] = true;
                self.partly_unset.extend(self.users.iter(id));
            }
        }
        let is_dead = |value| self.is_dead.get(value) == Some(&true);
        for chunk in function.states.chunks.iter_mut() {
            if let Chunk::Leaf(slots) = chunk {
                let dead = slots.iter_mut().filter(|slot| slot.value().is_some_and(is_dead));
                dead.for_each(|slot| *slot = Slot::Dead);
            }
        }
        Ok(())
    }

    /// Adds all of a block's, and takes its phis off the list.
    fn add_parameters(&mut self, function: &mut Function, cfg: &Cfg, block: Block) {
        let Self { renamer: Renamer { definitions, .. }, walks, columns, .. } = self;
        let Span { start, end } = definitions.runs[block];
        let kept = (start..end).map(PhiId).filter_map(|id| {
            let parameter = definitions.phis[id].parameter.some()?;
            columns.push(walks.column(definitions, id));
            Some(parameter)
        });
        extend_list(&mut function.lists, &mut function.blocks[block].parameters, kept);
        for predecessor in cfg.predecessors(block) {
            let inputs = walks.inputs(cfg, predecessor);
            let arguments = columns.iter().map(|&column| definitions.settled(inputs[column]));
            let list = &mut function.edges[predecessor.edge].arguments;
            extend_list(&mut function.lists, list, arguments);
        }
        columns.clear();
        definitions.runs[block] = Span::default();
    }
}

/// Moves a list to the end of its pool, and adds to it there.
fn extend_list(pool: &mut List<Value>, list: &mut Span, more: impl Iterator<Item = Value>) {
    let start = pool.len();
    list.range().for_each(|index| pool.push(pool[index]));
    more.for_each(|value| pool.push(value));
    *list = Span::new(start, pool.len());
}
