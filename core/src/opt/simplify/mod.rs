//! One walk in reverse postorder that folds constants, numbers values, eliminates redundant checks, loads and stores, and takes
//! the branches that are decided.
//!
//! ```text
//! b = box number(x)                   b = box number(x)
//! store [o + 8], b                    store [o + 8], b
//! c = load.traced [o + 8]        =>
//! is_number = type_test c, 0x1
//! guard is_number at s
//! y = unbox number(c)
//! return y                            return x
//! ```
//!
//! These feed each other, so one walk finds what separate passes would have to be repeated for (Click and Cooper, "Combining
//! Analyses, Combining Optimizations"). The walk keeps using the dominators that it started with. Removing edges only adds
//! dominators, so those stay true.
//!
//! After a pass that has changed a few blocks of a large function, only those are simplified.

mod constants;
mod expiry;
mod facts;
mod gvn;
mod memory;
mod peephole;
mod phis;
mod range;
mod walk;

use self::expiry::Expiry;
use self::facts::Facts;
use self::gvn::Gvn;
pub(super) use self::gvn::is_computation;
pub(crate) use self::memory::Access;
use self::memory::KnownMemory;
pub(super) use self::memory::Summary;
pub(super) use self::peephole::fold;
use self::phis::Invariants;
use self::walk::Simplification;
use super::{Log, Outcome, Pass, PassContext, Passes, Replacements, speculates};
use crate::analysis::{Cfg, Loops};
use crate::ir::{Block, EdgeId, Error, Function, Opcode, Schema, TypeSet, Value};
use crate::list::List;
use crate::table::Table;

/// What a walk leaves for others to do.
#[derive(Clone, Copy, Default)]
struct Changes {
    /// The graph is out of date.
    pub(super) has_cut_edges: bool,
    /// More is known of loops' parameters than the walk could use.
    pub(super) has_new_invariants: bool,
}

/// Why a boolean became a constant, and the block in which that was learnt.
type Decision = (&'static str, Option<Block>);

/// A sparse set, after Briggs and Torczon, so that a walk need not clear a row for each value.
#[derive(Default)]
struct Decisions {
    places: Table<Value, u32>,
    list: List<(Value, Decision)>,
}

impl Decisions {
    fn note(&mut self, condition: Value, decision: Decision) {
        let rows = self.places.len().max(condition.index() + 1);
        self.places.resize(rows, 0);
        self.places[condition] = self.list.len() as u32;
        self.list.push((condition, decision));
    }

    fn of(&self, condition: Value) -> Option<Decision> {
        let &(value, decision) = self.list.get(*self.places.get(condition)? as usize)?;
        (value == condition).then_some(decision)
    }
}

/// What the latest walk knew of types and ranges, for the next walk and for other passes.
#[derive(Default)]
pub(super) struct InferredTypes {
    pub(super) invariants: Invariants,
    /// Beside `Function::lists`: the types of calls' arguments. Empty if facts were not gathered.
    pub(super) argument_types: List<TypeSet>,
    /// Whether another walk would know more.
    pub(super) is_ahead: bool,
}

impl InferredTypes {
    /// Starts on a function whose parameters have these types.
    pub(super) fn start(&mut self, arguments: &[TypeSet]) {
        self.invariants.reset(arguments);
        self.is_ahead = false;
        self.argument_types.clear();
    }
}

#[derive(Default)]
pub(crate) struct Simplifier {
    replacements: Replacements,
    gvn: Gvn,
    expiry: Expiry,
    facts: Facts,
    memory: KnownMemory,
    decisions: Decisions,
    /// The edges that the walk has passed and that can be taken.
    is_taken: Table<EdgeId, bool>,
}

/// The function's analyses. Loops are there only if the function speculates.
#[derive(Clone, Copy)]
pub(super) struct Surroundings<'a> {
    pub(super) schema: &'a Schema,
    pub(super) cfg: &'a Cfg,
    pub(super) loops: Option<&'a Loops>,
    /// The blocks that have changed since the last walk. Empty if that may be any.
    pub(super) changed: &'a [bool],
}

impl Surroundings<'_> {
    /// Whether the walk has only to apply its replacements there. A block that is newer than the list has changed.
    #[inline]
    fn is_settled(&self, block: Block) -> bool {
        self.changed.get(block.index()) == Some(&false)
    }

    /// Facts come from the blocks that are walked. So if those are much of the function, all are.
    fn widen(&mut self, function: &Function) {
        let size = |is_settled| -> usize {
            let blocks =
                self.cfg.order().iter().filter(|&&block| self.is_settled(block) == is_settled);
            blocks.map(|&block| function.body(block).len()).sum()
        };
        if !self.changed.is_empty() && size(true) < size(false) {
            self.changed = &[];
        }
    }
}

impl Pass for Simplifier {
    fn run(
        &mut self,
        function: &mut Function,
        schema: &Schema,
        context: &mut PassContext,
    ) -> Result<Outcome, Error> {
        let speculates = speculates(function);
        if speculates {
            context.require_loops(function);
        }
        let passes = context.passes;
        let (mut around, types, log) = context.split(schema);
        around.loops.take_if(|_| !speculates);
        around.widen(function);
        let changes = self.walk(function, around, passes, types, log);
        // With fewer edges, more blocks dominate, and their facts reach further.
        types.is_ahead = changes.has_new_invariants || speculates && changes.has_cut_edges;
        if changes.has_cut_edges {
            context.update_cfg(function);
        }
        Ok(Outcome::Changed)
    }
}

impl Simplifier {
    fn walk(
        &mut self,
        function: &mut Function,
        around: Surroundings<'_>,
        mut passes: Passes,
        types: &mut InferredTypes,
        log: &mut Log,
    ) -> Changes {
        let Surroundings { schema, cfg, loops, .. } = around;
        passes.set(Passes::GUARDS, passes.contains(Passes::GUARDS) && loops.is_some());
        self.replacements.reset(function);
        self.gvn.reset(function, cfg);
        self.expiry.reset(function, schema, cfg);
        self.is_taken.reset(function.edges.len(), false);
        types.argument_types.clear();
        self.decisions.list.clear();
        if passes.contains(Passes::GUARDS) {
            self.facts.reset(function);

            if function.may_have(&[Opcode::Call, Opcode::TailCall]) {
                types.argument_types.resize(function.lists.len(), TypeSet::ANY);
            }
        }
        if passes.contains(Passes::MEMORY) {
            self.memory.reset(function, schema, cfg, loops);
        }
        let changes = Changes::default();
        let (block, now) = (Block::ENTRY, Value::NONE);
        Simplification { tables: self, types, function, around, passes, log, block, now, changes }
            .run()
    }
}
