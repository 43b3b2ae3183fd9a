//! What each variable holds at the point that a walk has reached, and the phis made so far.

use crate::ir::{Block, Function, Value, Variable};
use crate::list::List;
use crate::table::{Span, Table, id};

id! {
    pub(super) PhiId, "phi"
}

/// A value, a phi or nothing, in one word, so that rows of them are quick to compare.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Definition(u32);

impl Definition {
    pub(super) const UNSET: Self = Self(Value::NONE.0);
    const FIRST_PHI: u32 = 1 << 31;

    #[inline]
    pub(super) fn of_value(value: Value) -> Self {
        Self(value.0)
    }

    #[inline]
    fn of_phi(phi: PhiId) -> Self {
        Self(Self::FIRST_PHI + phi.0)
    }

    #[inline]
    pub(super) fn phi(self) -> Option<PhiId> {
        self.0.checked_sub(Self::FIRST_PHI).filter(|_| self != Self::UNSET).map(PhiId)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Phi {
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
    pub(super) phis: Table<PhiId, Phi>,
    /// Each block's run of `phis`.
    pub(super) runs: Table<Block, Span>,
    /// The phis that have a parameter, in the order in which they got it.
    pub(super) needed: List<PhiId>,
}

impl Definitions {
    pub(super) fn reset(&mut self, function: &Function) {
        self.current.reset(function.variables.len(), Definition::UNSET);
        self.runs.reset(function.blocks.len(), Span::default());
        self.phis.clear();
        self.needed.clear();
    }

    /// Gives a block all its phis, and makes them their variables' definitions.
    #[inline]
    pub(super) fn add_phis(&mut self, block: Block, variables: impl Iterator<Item = Variable>) {
        let first = self.phis.len();
        for variable in variables {
            let phi = Phi { block, variable, parameter: Value::NONE, reader: Value::NONE };
            self.current[variable] = Definition::of_phi(self.phis.add(phi));
        }
        self.runs[block] = Span::new(first, self.phis.len());
    }

    /// The value that a definition stands for, or `None` if the variable is unset. This is where a phi gets its
    /// parameter.
    #[inline(always)]
    pub(super) fn value(
        &mut self,
        function: &mut Function,
        definition: Definition,
    ) -> Option<Value> {
        match definition.phi() {
            Some(id) => {
                Some(self.phis[id].parameter.some().unwrap_or_else(|| self.need(function, id)))
            }
            None => Value(definition.0).some(),
        }
    }

    /// The same, once every phi that is needed has its parameter.
    #[inline]
    pub(super) fn settled(&self, definition: Definition) -> Value {
        definition.phi().map_or(Value(definition.0), |id| self.phis[id].parameter)
    }

    fn need(&mut self, function: &mut Function, id: PhiId) -> Value {
        let phi = &mut self.phis[id];
        phi.parameter = function.add_parameter(function.variables[phi.variable].ty);
        self.needed.push(id);
        phi.parameter
    }
}
