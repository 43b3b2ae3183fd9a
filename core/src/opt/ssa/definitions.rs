//! What each variable holds at the point that a walk has reached, and the merges made so far.

use alloc::vec::Vec;

use crate::ir::{Block, Function, Value, Variable};
use crate::table::{Span, Table, id};

id! {
    pub(super) MergeId, "merge"
}

/// A value, a merge or nothing, in one word, so that rows of them are quick to compare.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Definition(u32);

impl Definition {
    pub(super) const UNSET: Self = Self(Value::NONE.0);
    const FIRST_MERGE: u32 = 1 << 31;

    #[inline]
    pub(super) fn of_value(value: Value) -> Self {
        Self(value.0)
    }

    #[inline]
    fn of_merge(merge: MergeId) -> Self {
        Self(Self::FIRST_MERGE + merge.0)
    }

    #[inline]
    pub(super) fn merge(self) -> Option<MergeId> {
        self.0.checked_sub(Self::FIRST_MERGE).filter(|_| self != Self::UNSET).map(MergeId)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Merge {
    pub(super) block: Block,
    pub(super) variable: Variable,
    /// The parameter, once something needs it.
    pub(super) parameter: Value,
    /// A `get` that reads it.
    pub(super) reader: Value,
}

#[derive(Default)]
pub(super) struct Definitions {
    pub(super) current: Table<Variable, Definition>,
    pub(super) merges: Table<MergeId, Merge>,
    /// Each block's run of `merges`.
    pub(super) runs: Table<Block, Span>,
    /// The merges that have a parameter, in the order in which they got it.
    pub(super) needed: Vec<MergeId>,
}

impl Definitions {
    pub(super) fn reset(&mut self, function: &Function) {
        self.current.reset(function.variables.len(), Definition::UNSET);
        self.runs.reset(function.blocks.len(), Span::default());
        self.merges.clear();
        self.needed.clear();
    }

    /// Gives a block all its merges, and makes them their variables' definitions.
    #[inline]
    pub(super) fn merge(&mut self, block: Block, variables: impl Iterator<Item = Variable>) {
        let first = self.merges.len();
        for variable in variables {
            let merge = Merge { block, variable, parameter: Value::NONE, reader: Value::NONE };
            self.current[variable] = Definition::of_merge(self.merges.add(merge));
        }
        self.runs[block] = Span::new(first, self.merges.len());
    }

    /// A merge gets its parameter here, if it has none yet.
    #[inline(always)]
    pub(super) fn value(
        &mut self,
        function: &mut Function,
        definition: Definition,
    ) -> Option<Value> {
        match definition.merge() {
            Some(id) => {
                Some(self.merges[id].parameter.some().unwrap_or_else(|| self.need(function, id)))
            }
            None => Value(definition.0).some(),
        }
    }

    /// The same, once every merge that is needed has its parameter.
    #[inline]
    pub(super) fn settled(&self, definition: Definition) -> Value {
        definition.merge().map_or(Value(definition.0), |id| self.merges[id].parameter)
    }

    fn need(&mut self, function: &mut Function, id: MergeId) -> Value {
        let merge = &mut self.merges[id];
        merge.parameter = function.add_parameter(function.variables[merge.variable].ty);
        self.needed.push(id);
        merge.parameter
    }
}
