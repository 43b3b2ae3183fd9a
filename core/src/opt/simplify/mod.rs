//! One walk in reverse postorder that folds, numbers values, removes the checks and accesses that what
//! came before makes needless, and takes the branches that are decided.
//!
//! These feed each other, which is why they share a walk: a forwarded store gives a type, the type
//! removes a guard, and that frees the next load. The walk keeps using the dominators that it started
//! with. Removing edges only adds dominators, so those stay true.

mod constants;
mod expiry;
mod facts;
mod gvn;
mod memory;
mod peephole;
mod phis;
mod range;
mod walk;

use alloc::vec::Vec;

use self::expiry::Expiry;
use self::facts::Facts;
use self::gvn::Gvn;
pub(super) use self::gvn::is_computation;
pub(crate) use self::memory::Access;
use self::memory::KnownMemory;
pub(super) use self::memory::Summary;
pub(super) use self::phis::Invariants;
use self::walk::Simplification;
use super::{Log, Passes, Replacements};
use crate::analysis::{Cfg, Loops};
use crate::ir::{Block, EdgeId, Function, Opcode, Schema, TypeSet, Value};
use crate::table::Table;

/// What a walk leaves for others to do.
#[derive(Clone, Copy, Default)]
pub(super) struct Changes {
    /// The graph is out of date.
    pub(super) has_cut_edges: bool,
    /// More is known of loops' parameters than the walk could use.
    pub(super) has_new_invariants: bool,
}

/// Why a boolean became a constant, and the block in which that was learnt.
type Decision = (&'static str, Option<Block>);

#[derive(Default)]
pub(super) struct Simplifier {
    pub(super) invariants: Invariants,
    /// Beside `Function::lists`: the types of calls' arguments. Empty if facts were not gathered.
    pub(super) argument_types: Vec<TypeSet>,
    replacements: Replacements,
    gvn: Gvn,
    expiry: Expiry,
    facts: Facts,
    memory: KnownMemory,
    decisions: Table<Value, Option<Decision>>,
    /// The edges that the walk has passed and that can be taken.
    is_taken: Table<EdgeId, bool>,
}

/// The function's analyses. Loops are there only if the function speculates.
#[derive(Clone, Copy)]
pub(super) struct Surroundings<'a> {
    pub(super) schema: &'a Schema,
    pub(super) cfg: &'a Cfg,
    pub(super) loops: Option<&'a Loops>,
}

impl Simplifier {
    pub(super) fn run(
        &mut self,
        function: &mut Function,
        around: Surroundings<'_>,
        mut passes: Passes,
        log: &mut Log,
    ) -> Changes {
        let Surroundings { schema, cfg, loops } = around;
        passes.set(Passes::GUARDS, passes.contains(Passes::GUARDS) && loops.is_some());
        self.replacements.reset(function);
        self.gvn.reset(function, cfg);
        self.expiry.reset(function, schema, cfg);
        self.is_taken.reset(function.edges.len(), false);
        self.argument_types.clear();
        self.decisions.clear();
        if passes.contains(Passes::GUARDS) {
            self.facts.reset(function);
            self.decisions.resize(function.value_count(), None);
            if function.may_have(&[Opcode::Call, Opcode::TailCall]) {
                self.argument_types.resize(function.lists.len(), TypeSet::ANY);
            }
        }
        if passes.contains(Passes::MEMORY) {
            self.memory.reset(function, schema, cfg, loops);
        }
        let changes = Changes::default();
        let (block, now) = (Block::ENTRY, Value::NONE);
        Simplification { tables: self, function, around, passes, log, block, now, changes }.run()
    }
}
