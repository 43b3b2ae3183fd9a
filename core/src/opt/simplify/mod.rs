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

use self::expiry::Expiry;
use self::facts::Facts;
use self::gvn::Gvn;
pub(super) use self::gvn::is_computation;
pub(crate) use self::memory::Access;
use self::memory::KnownMemory;
pub(super) use self::memory::Summary;
use self::phis::Invariants;
use self::walk::Simplification;
use super::{Log, Outcome, Pass, PassContext, Passes, Replacements, speculates};
use crate::analysis::{Cfg, Loops};
use crate::ir::{Block, EdgeId, Error, Function, Opcode, Schema, TypeSet, Value};
use crate::list::List;
use crate::table::Table;

/// A second walk uses what the first found out about loops. A third would seldom gain.
const MOST_WALKS: usize = 2;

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

/// What the latest walk knew of types and ranges, for the next walk and for other passes.
#[derive(Default)]
pub(super) struct InferredTypes {
    pub(super) invariants: Invariants,
    /// Beside `Function::lists`: the types of calls' arguments. Empty if facts were not gathered.
    pub(super) argument_types: List<TypeSet>,
}

impl InferredTypes {
    /// Starts on a function whose parameters have these types.
    pub(super) fn start(&mut self, arguments: &[TypeSet]) {
        self.invariants.reset(arguments);
        self.argument_types.clear();
    }
}

#[derive(Default)]
pub(crate) struct Simplifier {
    /// How many times it has walked the function since another pass changed that.
    walks: usize,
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
struct Surroundings<'a> {
    pub(super) schema: &'a Schema,
    pub(super) cfg: &'a Cfg,
    pub(super) loops: Option<&'a Loops>,
}

impl Pass for Simplifier {
    fn start(&mut self, _: &Function) {
        self.walks = 0;
    }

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
        let (cfg, loops, types, log) = context.split();
        let around = Surroundings { schema, cfg, loops: loops.filter(|_| speculates) };
        let changes = self.walk(function, around, passes, types, log);
        if changes.has_cut_edges {
            context.update_cfg(function);
        }
        self.walks += 1;
        // With fewer edges, more blocks dominate, and their facts reach further.
        let would_know_more = changes.has_new_invariants || speculates && changes.has_cut_edges;
        let repeats = would_know_more && self.walks < MOST_WALKS && passes.contains(Passes::GUARDS);
        Ok(if repeats { Outcome::Repeat } else { Outcome::Changed })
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
        let Surroundings { schema, cfg, loops } = around;
        passes.set(Passes::GUARDS, passes.contains(Passes::GUARDS) && loops.is_some());
        self.replacements.reset(function);
        self.gvn.reset(function, cfg);
        self.expiry.reset(function, schema, cfg);
        self.is_taken.reset(function.edges.len(), false);
        types.argument_types.clear();
        self.decisions.clear();
        if passes.contains(Passes::GUARDS) {
            self.facts.reset(function);
            self.decisions.resize(function.value_count(), None);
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
