//! What a pass is, and what passes share: the analyses of one function, which know when they are stale, and the log.

use super::dce::Dce;
use super::simplify::{InferredTypes, Surroundings};
use super::{Log, Passes, Uses};
use crate::analysis::{Cfg, CollectionPoints, Loops, Provenance};
use crate::ir::{Block, Error, Function, Opcode, Schema, TypeSet, Value};
use crate::table::Table;

bitflags::bitflags! {
    /// What may be true of a function and its analyses. The pipeline's table says what each pass needs and preserves.
    #[derive(Clone, Copy, PartialEq, Eq, Default, Debug)]
    pub(crate) struct Properties: u8 {
        /// The verifier has accepted all that the embedder wrote.
        const VERIFIED = 1;
        /// There are no variables.
        const SSA = 1 << 1;
        /// Each object is kept alive while addresses from it are used.
        const ANCHORED = 1 << 2;
        /// The control-flow graph and the dominators are up to date.
        const CFG = 1 << 3;
        /// So are the loops. They last as long as the graph does.
        const LOOPS = 1 << 4;
        /// Simplifying would find little to do, and the inferred types are up to date.
        const SIMPLIFIED = 1 << 5;
        /// There is no dead code, and the counts of uses are up to date.
        const USES = 1 << 6;
        /// The provenance of addresses and the collection points are up to date.
        const COLLECTION_POINTS = 1 << 7;
    }
}

impl Properties {
    /// What the embedder's IR is brought to before any other pass sees it.
    pub(crate) const ADMITTED: Self = Self::VERIFIED.union(Self::SSA).union(Self::ANCHORED);
}

/// What a pass did to the function.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Outcome {
    Unchanged,
    Changed,
    /// It has changed the function, and must run again once its needs are restored.
    Repeat,
}

impl Outcome {
    pub(crate) fn changed_if(has_changed: bool) -> Self {
        if has_changed { Outcome::Changed } else { Outcome::Unchanged }
    }
}

/// A pass, which owns its working memory. It may leave variables in the function, and blocks that cannot be reached. If it
/// runs out of room, it may even leave the function half done.
pub(crate) trait Pass: Default + Send + Sync + 'static {
    /// A quick test, made before the pass's needs are restored. It must be true if the pass might then do anything.
    fn applies(_function: &Function, _schema: &Schema, _context: &PassContext) -> bool {
        true
    }

    /// Comes before a run that is not a [repeat](Outcome::Repeat).
    fn start(&mut self, _function: &Function) {}

    fn run(
        &mut self,
        function: &mut Function,
        schema: &Schema,
        context: &mut PassContext,
    ) -> Result<Outcome, Error>;
}

/// Which IR the embedder has written last.
#[derive(Clone, Copy, PartialEq, Eq, Default)]
pub(crate) enum Admission {
    #[default]
    Function,
    /// The language's expansions, whose values start at this number. Their effects are the declared ones of the
    /// operations that they replace, which have been checked.
    Expansions(usize),
}

#[derive(Default)]
pub(crate) struct PassContext {
    pub(crate) cfg: Cfg,
    pub(crate) log: Log,
    /// The switches that are on.
    pub(crate) passes: Passes,
    pub(super) admission: Admission,
    pub(super) types: InferredTypes,
    pub(super) provenance: Provenance,
    pub(super) collection_points: CollectionPoints,
    loops: Loops,
    dce: Dce,
    valid: Properties,
    /// If the function is not simplified, the blocks in which it has changed since. Empty if that may be any.
    changed: Table<Block, bool>,
    /// Whether the pass that is running has said which blocks it changes.
    has_named_changes: bool,
}

impl PassContext {
    /// Starts on a function whose parameters have these types, if any are given.
    pub(crate) fn start(&mut self, passes: Passes, arguments: &[TypeSet]) {
        (self.passes, self.admission) = (passes, Admission::Function);
        (self.valid, self.has_named_changes) = (Properties::empty(), false);
        self.changed.clear();
        self.types.start(arguments);
        self.log.clear();
    }

    #[inline]
    pub(crate) fn has(&self, properties: Properties) -> bool {
        self.valid.contains(properties)
    }

    pub(crate) fn establish(&mut self, properties: Properties) {
        self.valid |= properties;
    }

    /// Notes that the function has changed, and that only these properties have survived.
    pub(crate) fn preserve_only(&mut self, mut preserved: Properties) {
        preserved.set(Properties::LOOPS, preserved.contains(Properties::CFG));
        if !preserved.contains(Properties::SIMPLIFIED)
            && !core::mem::take(&mut self.has_named_changes)
        {
            self.changed.clear();
        }
        self.valid &= preserved | Properties::ADMITTED;
    }

    /// For a pass that gives simplifying more to do in a few blocks only. It must name all of them.
    pub(super) fn note_change(&mut self, function: &Function, block: Block) {
        if !core::mem::replace(&mut self.has_named_changes, true)
            && self.has(Properties::SIMPLIFIED)
        {
            self.changed.reset(function.blocks.len(), false);
        }
        if !self.changed.is_empty() {
            self.changed.resize(function.blocks.len(), false);
            self.changed[block] = true;
        }
    }

    /// Whether the latest simplification has found out more than it could use.
    pub(crate) fn has_unused_facts(&self) -> bool {
        self.types.is_ahead
    }

    /// Notes that the language has written the values from this one on.
    pub(crate) fn admit_later(&mut self, first_new: usize) {
        self.admission = Admission::Expansions(first_new);
        self.valid -= Properties::ADMITTED;
    }

    /// For a pass that goes on after it has changed edges, or that preserves the graph by mending it.
    pub(crate) fn update_cfg(&mut self, function: &mut Function) {
        self.compute_cfg(function);
        self.drop_unreachable(function);
    }

    pub(super) fn compute_cfg(&mut self, function: &Function) {
        self.cfg.compute(function);
        self.valid |= Properties::CFG;
        self.valid -= Properties::LOOPS | Properties::COLLECTION_POINTS;
    }

    /// What cannot be reached may name values that are gone, so no dump must show it.
    pub(super) fn drop_unreachable(&self, function: &mut Function) {
        if self.cfg.order().len() < function.blocks.len() {
            let unreachable = function.blocks.ids().filter(|&block| !self.cfg.is_reachable(block));
            unreachable.for_each(|block| function.remove_block(block));
        }
    }

    pub(crate) fn require_loops(&mut self, function: &Function) {
        if !self.has(Properties::LOOPS) {
            self.loops.compute(function, &self.cfg);
            self.establish(Properties::LOOPS);
        }
    }

    /// Removes dead code and counts uses, unless nothing has changed since that was last done.
    pub(crate) fn require_uses(&mut self, function: &mut Function, schema: &Schema) {
        if !self.has(Properties::USES) {
            self.dce.run(function, schema, &self.cfg, &mut self.log);
            self.valid -= Properties::COLLECTION_POINTS;
            self.establish(Properties::USES);
        }
    }

    /// Finds where an allocation may be put.
    pub(super) fn require_collection_points(&mut self, function: &Function, schema: &Schema) {
        if !self.has(Properties::COLLECTION_POINTS) {
            self.provenance.compute(function, schema, &self.cfg);
            self.collection_points.compute(function, schema, &self.cfg, &self.provenance);
            self.establish(Properties::COLLECTION_POINTS);
        }
    }

    #[inline]
    pub(crate) fn loops(&self) -> &Loops {
        debug_assert!(self.has(Properties::LOOPS));
        &self.loops
    }

    #[inline]
    pub(crate) fn uses(&self) -> &Table<Value, Uses> {
        debug_assert!(self.has(Properties::USES));
        self.dce.uses()
    }

    /// Lends the parts that simplifying reads and writes. The loops are there if they are up to date.
    pub(super) fn split<'a>(
        &'a mut self,
        schema: &'a Schema,
    ) -> (Surroundings<'a>, &'a mut InferredTypes, &'a mut Log) {
        let loops = self.has(Properties::LOOPS).then_some(&self.loops);
        (
            Surroundings { schema, cfg: &self.cfg, loops, changed: &self.changed },
            &mut self.types,
            &mut self.log,
        )
    }
}

/// Whether the passes for speculative code have anything to work on. Code without states or the
/// language's operations has usually been through an optimizer already.
pub(crate) fn speculates(function: &Function) -> bool {
    use Opcode::{Allocate, Box, State, TypeTest, Unbox};
    function.may_have(&[State, TypeTest, Box, Unbox, Allocate])
}
