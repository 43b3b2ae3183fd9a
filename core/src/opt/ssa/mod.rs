//! Turns variables into SSA values.
//!
//! A merge is a block where a variable may need a parameter. Merges are cheap: one becomes a parameter
//! only if a `get` or a snapshot turns out to depend on it. One walk keeps each variable's current
//! definition, makes the merges, and resolves `get`s and snapshots. There are two to choose from: the
//! quick one takes time in proportion to blocks times variables.

mod accesses;
mod definitions;
mod placement;
mod renamer;
mod rows;
mod snapshots;
mod tree;

use alloc::vec::Vec;

use self::definitions::{Definition, Definitions, MergeId};
use self::renamer::Renamer;
use self::rows::RowWalk;
use self::tree::TreeWalk;
use super::{Outcome, Pass, PassContext};
use crate::analysis::{Cfg, Predecessor};
use crate::ir::{Block, Charge, Chunk, Error, Fault, Function, Schema, Slot, Value};
use crate::table::{Chains, Span, Table};

#[derive(Default)]
struct Walks {
    rows: RowWalk,
    tree: TreeWalk,
    is_by_rows: bool,
}

impl Walks {
    /// What an edge brings to its target's merges, each at its [`column`](Self::column).
    #[inline]
    fn inputs(&self, cfg: &Cfg, from: &Predecessor) -> &[Definition] {
        match self.is_by_rows {
            true => self.rows.row(cfg.rank(from.block)),
            false => self.tree.inputs(from.edge),
        }
    }

    #[inline]
    fn column(&self, definitions: &Definitions, id: MergeId) -> usize {
        let merge = &definitions.merges[id];
        match self.is_by_rows {
            true => merge.variable.index(),
            false => (id.0 - definitions.runs[merge.block].start) as usize,
        }
    }
}

#[derive(Default)]
pub(crate) struct SsaConstruction {
    renamer: Renamer,
    walks: Walks,
    /// For each merge, those that it is an input of.
    users: Chains<MergeId, MergeId>,
    partial: Vec<MergeId>,
    is_dead: Table<Value, bool>,
    columns: Vec<usize>,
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
        walks.is_by_rows = rows::suits(function, cfg);
        match walks.is_by_rows {
            true => walks.rows.run(function, (cfg, loops), renamer)?,
            false => walks.tree.run(function, cfg, renamer)?,
        }
        renamer.replacements.apply_to_all_operands(function);
        self.follow_inputs(function, cfg)?;
        self.remove_partial(function)?;
        for index in 0..self.renamer.definitions.needed.len() {
            let definitions = &mut self.renamer.definitions;
            let block = definitions.merges[definitions.needed[index]].block;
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
    /// Gives a parameter to every merge that a needed one depends on.
    fn follow_inputs(&mut self, function: &mut Function, cfg: &Cfg) -> Result<(), Fault> {
        let definitions = &mut self.renamer.definitions;
        self.users.reset(definitions.merges.len());
        self.partial.clear();
        let (mut next, mut arguments) = (0, 0);
        while let Some(&merge) = definitions.needed.get(next) {
            next += 1;
            let column = self.walks.column(definitions, merge);
            let predecessors = cfg.predecessors(definitions.merges[merge].block);
            arguments += predecessors.len();
            function.charge(Charge::MergeInputs, arguments)?;
            for predecessor in predecessors {
                let input = self.walks.inputs(cfg, predecessor)[column];
                if input == Definition::UNSET {
                    self.partial.push(merge);
                } else if let Some(source) = input.merge()
                    && self.users.newest(source) != Some(merge)
                {
                    self.users.push(source, merge);
                    definitions.value(function, input);
                }
            }
        }
        Ok(())
    }

    /// A variable that is unset on some path is dead to a snapshot, and an error to read. Its merge loses its parameter.
    fn remove_partial(&mut self, function: &mut Function) -> Result<(), Error> {
        if self.partial.is_empty() {
            return Ok(());
        }
        self.is_dead.reset(function.value_count(), false);
        while let Some(id) = self.partial.pop() {
            let merge = &mut self.renamer.definitions.merges[id];
            if let Some(get) = merge.reader.some() {
                return Err(Fault::Unset(merge.variable).at(get));
            }
            if let Some(parameter) = core::mem::replace(&mut merge.parameter, Value::NONE).some() {
                self.is_dead[parameter] = true;
                self.partial.extend(self.users.iter(id));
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

    /// Adds all of a block's, and takes its merges off the list.
    fn add_parameters(&mut self, function: &mut Function, cfg: &Cfg, block: Block) {
        let Self { renamer: Renamer { definitions, .. }, walks, columns, .. } = self;
        let Span { start, end } = definitions.runs[block];
        let kept = (start..end).map(MergeId).filter_map(|id| {
            let parameter = definitions.merges[id].parameter.some()?;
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
fn extend_list(pool: &mut Vec<Value>, list: &mut Span, more: impl Iterator<Item = Value>) {
    let start = pool.len();
    list.range().for_each(|index| pool.push(pool[index]));
    more.for_each(|value| pool.push(value));
    *list = Span::new(start, pool.len());
}
