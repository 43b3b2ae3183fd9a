//! Turns variables into SSA values, after Cytron and others' "Efficiently Computing Static Single
//! Assignment Form and the Control Dependence Graph".
//!
//! A merge is a block where a variable may need a parameter. Merges are cheap: one becomes a parameter
//! only if a `get` or a snapshot turns out to depend on it. One walk down the dominator tree keeps
//! each variable's current definition, and resolves `get`s, snapshots and the merges' inputs.

mod accesses;
mod placement;
mod snapshots;

use alloc::vec::Vec;

use self::accesses::Accesses;
use self::placement::Placement;
use self::snapshots::Snapshots;
use super::Replacements;
use crate::analysis::Graph;
use crate::ir::{Block, Chunk, EdgeId, Error, Fault, Function, Opcode, Slot, Value, Variable};
use crate::table::{Chains, Span, Table, id};

id! {
    MergeId, "merge"
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Definition {
    Unset,
    Value(Value),
    Merge(MergeId),
}

#[derive(Clone, Copy)]
struct Merge {
    block: Block,
    variable: Variable,
    /// The parameter, once something needs it.
    parameter: Value,
    /// A `get` that reads it.
    reader: Value,
    /// Whether the variable is unset on some path to the block.
    is_partial: bool,
}

/// The variables' definitions at the point that the walk has reached.
#[derive(Default)]
struct Definitions {
    current: Table<Variable, Definition>,
    merges: Table<MergeId, Merge>,
    /// The merges that have a parameter, in the order in which they got it.
    needed: Vec<MergeId>,
}

impl Definitions {
    #[inline(always)]
    fn value(&mut self, function: &mut Function, definition: Definition) -> Option<Value> {
        match definition {
            Definition::Unset => None,
            Definition::Value(value) => Some(value),
            Definition::Merge(id) => {
                Some(self.merges[id].parameter.some().unwrap_or_else(|| self.need(function, id)))
            }
        }
    }

    fn need(&mut self, function: &mut Function, id: MergeId) -> Value {
        let merge = &mut self.merges[id];
        merge.parameter = function.add_parameter(function.variables[merge.variable].ty);
        self.needed.push(id);
        merge.parameter
    }
}

#[derive(Default)]
pub(crate) struct Promoter {
    accesses: Accesses,
    placement: Placement,
    snapshots: Snapshots,
    replacements: Replacements,
    definitions: Definitions,
    preorder: Vec<Block>,
    /// Definitions that were overwritten, to bring back on leaving a subtree.
    undo: Vec<(Variable, Definition)>,
    /// The dominators of the current block, and how long `undo` was on entering each.
    scopes: Vec<(Block, usize)>,
    /// For each edge, what it brings to each of its target's merges.
    inputs: Vec<Definition>,
    first_input: Table<EdgeId, u32>,
    /// For each merge, those that it is an input of.
    users: Chains<MergeId, MergeId>,
    partial: Vec<MergeId>,
    is_dead: Table<Value, bool>,
    columns: Vec<usize>,
}

impl Promoter {
    pub(crate) fn run(&mut self, function: &mut Function, graph: &Graph) -> Result<(), Error> {
        self.start(function, graph)?;
        for index in 0..self.preorder.len() {
            let block = self.preorder[index];
            self.enter(function, graph, block);
            self.rename(function, block)?;
            self.record_inputs(function, block);
            function.check_room(self.inputs.len())?;
        }
        self.replacements.apply_to_all_operands(function);
        self.follow_inputs(function, graph);
        function.check_room(self.inputs.len())?;
        self.remove_partial(function)?;
        for &block in graph.order() {
            if !self.placement.merges.span(block).is_empty() {
                self.add_parameters(function, graph, block);
            }
        }
        function.forget_variables();
        Ok(function.check_room(0)?)
    }

    fn start(&mut self, function: &mut Function, graph: &Graph) -> Result<(), Fault> {
        self.accesses.extract(function, graph);
        self.placement.compute(function, graph, &self.accesses)?;
        self.snapshots.reset(function);
        self.replacements.reset(function);
        graph.dominator_preorder(&mut self.preorder);
        let Definitions { current, merges, needed } = &mut self.definitions;
        current.reset(function.variables.len(), Definition::Unset);
        needed.clear();
        merges.clear();
        merges.extend(self.placement.merges.all().iter().map(|&(block, variable)| Merge {
            block,
            variable,
            parameter: Value::NONE,
            reader: Value::NONE,
            is_partial: false,
        }));
        self.undo.clear();
        self.scopes.clear();
        self.inputs.clear();
        self.first_input.reset(function.edges.len(), 0);
        Ok(())
    }

    #[inline(always)]
    fn define(&mut self, function: &Function, variable: Variable, definition: Definition) {
        let old = core::mem::replace(&mut self.definitions.current[variable], definition);
        self.undo.push((variable, old));
        self.snapshots.touch(function, variable);
    }

    fn enter(&mut self, function: &Function, graph: &Graph, block: Block) {
        let mut kept = self.undo.len();
        while let Some((_, start)) = self.scopes.pop_if(|scope| scope.0 != graph.dominator(block)) {
            kept = start;
        }
        for &(variable, old) in self.undo[kept..].iter().rev() {
            self.definitions.current[variable] = old;
            self.snapshots.touch(function, variable);
        }
        self.undo.truncate(kept);
        self.scopes.push((block, kept));
        let merges = self.placement.merges.span(block);
        for merge in (merges.start..merges.end).map(MergeId) {
            self.define(
                function,
                self.definitions.merges[merge].variable,
                Definition::Merge(merge),
            );
        }
    }

    fn rename(&mut self, function: &mut Function, block: Block) -> Result<(), Error> {
        for index in 0..self.accesses.of(block).len() {
            let value = self.accesses.of(block)[index];
            let instruction = &function[value];
            let variable = instruction.variable();
            match instruction.opcode {
                Opcode::Get => self.read(function, variable, value)?,
                Opcode::Set => {
                    let assigned = self.replacements.resolve(instruction.args[0]);
                    self.define(function, variable, Definition::Value(assigned));
                }
                Opcode::Unset => self.define(function, variable, Definition::Unset),
                _ => {
                    self.replacements.apply_to_state(function, value);
                    self.snapshots.resolve(function, &mut self.definitions, value);
                }
            }
        }
        Ok(())
    }

    #[inline]
    fn read(
        &mut self,
        function: &mut Function,
        variable: Variable,
        get: Value,
    ) -> Result<(), Error> {
        let definition = self.definitions.current[variable];
        if let Definition::Merge(merge) = definition {
            self.definitions.merges[merge].reader = get;
        }
        let value = self.definitions.value(function, definition);
        self.replacements.replace(get, value.ok_or(Fault::Unset(variable).at(get))?);
        Ok(())
    }

    fn record_inputs(&mut self, function: &Function, block: Block) {
        for edge in function.blocks[block].edge_ids() {
            let merges = self.placement.merges.span(function.edges[edge].target);
            if merges.is_empty() {
                continue;
            }
            self.first_input[edge] = self.inputs.len() as u32;
            let merges = &self.placement.merges.all()[merges.range()];
            self.inputs.extend(merges.iter().map(|merge| self.definitions.current[merge.1]));
        }
    }

    #[inline]
    fn input(&self, edge: EdgeId, column: usize) -> Definition {
        self.inputs[self.first_input[edge] as usize + column]
    }

    /// Gives a parameter to every merge that a needed one depends on.
    fn follow_inputs(&mut self, function: &mut Function, graph: &Graph) {
        self.users.reset(self.definitions.merges.len());
        self.partial.clear();
        let mut next = 0;
        while let Some(&merge) = self.definitions.needed.get(next) {
            next += 1;
            let block = self.definitions.merges[merge].block;
            let column = merge.index() - self.placement.merges.span(block).start as usize;
            for predecessor in graph.predecessors(block) {
                match self.input(predecessor.edge, column) {
                    Definition::Unset => self.partial.push(merge),
                    Definition::Value(_) => {}
                    input @ Definition::Merge(source) => {
                        if self.users.newest(source) != Some(merge) {
                            self.users.push(source, merge);
                            self.definitions.value(function, input);
                        }
                    }
                }
            }
        }
    }

    /// A variable that is unset on some path is dead to a snapshot, and an error to read.
    fn remove_partial(&mut self, function: &mut Function) -> Result<(), Error> {
        if self.partial.is_empty() {
            return Ok(());
        }
        self.is_dead.reset(function.value_count(), false);
        while let Some(id) = self.partial.pop() {
            let merge = &mut self.definitions.merges[id];
            if let Some(get) = merge.reader.some() {
                return Err(Fault::Unset(merge.variable).at(get));
            }
            if !core::mem::replace(&mut merge.is_partial, true) {
                self.is_dead[merge.parameter] = true;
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

    fn add_parameters(&mut self, function: &mut Function, graph: &Graph, block: Block) {
        let merges = self.placement.merges.span(block).of(&self.definitions.merges);
        let is_kept = |&at: &usize| merges[at].parameter != Value::NONE && !merges[at].is_partial;
        self.columns.clear();
        self.columns.extend((0..merges.len()).filter(is_kept));
        if self.columns.is_empty() {
            return;
        }
        let parameters = self.columns.iter().map(|&column| merges[column].parameter);
        extend_list(&mut function.lists, &mut function.blocks[block].parameters, parameters);
        for predecessor in graph.predecessors(block) {
            let arguments =
                self.columns.iter().filter_map(|&at| match self.input(predecessor.edge, at) {
                    Definition::Unset => None,
                    Definition::Value(value) => Some(value),
                    Definition::Merge(merge) => Some(self.definitions.merges[merge].parameter),
                });
            extend_list(
                &mut function.lists,
                &mut function.edges[predecessor.edge].arguments,
                arguments,
            );
        }
    }
}

/// Moves a list to the end of its pool, and adds to it there.
fn extend_list(pool: &mut Vec<Value>, list: &mut Span, more: impl Iterator<Item = Value>) {
    let start = pool.len();
    list.range().for_each(|index| pool.push(pool[index]));
    more.for_each(|value| pool.push(value));
    *list = Span::new(start, pool.len());
}
