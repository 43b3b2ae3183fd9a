//! Optimizes small loops, one at a time and from the inside out.
//!
//! | file | what it does |
//! | --- | --- |
//! | [`if_conversion`] | Turns a short `if` into selects |
//! | [`loads`] | Hoists invariant loads, and carries a stored value to the next iteration's load |
//! | [`licm`] | Hoists invariant computations, and reassociates so that there are more |
//! | [`induction`] | Finds induction variables, and turns their products into sums |
//! | [`split`] | Runs most iterations in an unrolled copy that lacks the checks of induction variables |
//!
//! They run after the language's operations have been expanded. Every collection is a call by then, and every count and
//! barrier is written out, so none of them can unbalance anything. No value is ever replaced: one that moves is
//! scheduled elsewhere, or becomes a block's parameter in place. So nothing outside the loop is rewritten.
//!
//! The graph is not computed again between loops. New blocks only lie on old edges, so the old blocks dominate each other as
//! before, and a loop is done before any block that leads into it.

mod if_conversion;
mod induction;
mod licm;
mod loads;
mod preheader;
mod split;
mod survey;

use self::survey::{Member, Summary};
use super::remap::Remapper;
use super::simplify::Surroundings;
use super::{Log, Outcome, Pass, PassContext, Passes, Properties, Verdict, speculates};
use crate::analysis::{Cfg, Loops};
use crate::ir::{Block, Edge, Error, Function, HEAP_BASE, Opcode, Schema, Value};
use crate::list::List;
use crate::table::{Chains, Span, Table};

/// The most instructions and parameters in a loop. A larger one has no registers to spare for what is hoisted. Those of an
/// inner loop count double, which bounds how often any is walked.
const LARGEST_LOOP: u32 = 256;

/// What a run has outdated.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Change {
    Nothing,
    /// Instructions have only moved, so each has the uses that it had.
    Schedule,
    Instructions,
    Graph,
}

/// What is known of a loop when the walk gets to its header.
#[derive(Clone, Copy, Default)]
struct Nest {
    size: u32,
    has_inner_loop: bool,
    has_changed_inner_loop: bool,
}

#[derive(Default)]
pub(crate) struct LoopOptimizer {
    /// By header.
    nests: Table<Block, Nest>,
    members: Chains<Block, Block>,
    tables: Tables,
}

/// The working memory for one loop.
#[derive(Default)]
struct Tables {
    /// The header, and then each block after those that lead to it.
    blocks: List<Block>,
    /// For a block, the header of the last loop that it was surveyed with.
    headers: Table<Block, Block>,
    /// The instructions of the blocks.
    body: List<Value>,
    values: Table<Value, Member>,
    /// The edges that stay in the loop.
    edges: List<Edge>,
    stores: List<Value>,
    /// What has been written since the last join, and so dominates what comes next.
    emitted: List<Value>,
    /// Lists for whichever transformation is at work.
    chosen: List<Value>,
    steps: List<Value>,
    conditions: List<(Value, bool)>,
    remapper: Remapper,
}

/// The loop that is being optimized.
struct Loop<'a> {
    function: &'a mut Function,
    schema: &'a Schema,
    cfg: &'a Cfg,
    log: &'a mut Log,
    tables: &'a mut Tables,
    /// The first block that the graph does not know.
    first_new_block: Block,
    /// How many more instructions may be copied in this function.
    copy_budget: usize,
    change: Change,

    header: Block,
    summary: Summary,
    /// The block that is being written. Between transformations, the preheader if there is one yet.
    block: Block,
    /// What the header's parameters would get if that block jumped there.
    arguments: Span,
    /// How many of the emitted instructions are in a block.
    scheduled: usize,
    /// The source position of new instructions.
    position: u32,
}

/// Whether the loop of this latch has been through an optimizer already, as far as can be told at once: it works on a
/// sandbox's memory, and has been rotated to test at its end. Walking such loops added 2.5% to compiling WebAssembly.
fn is_precompiled(function: &Function, schema: &Schema, latch: Block) -> bool {
    schema.pinned_registers() > HEAP_BASE
        && !function.may_have_references()
        && !speculates(function)
        && function[function.terminator(latch)].opcode != Opcode::Jump
}

impl Pass for LoopOptimizer {
    /// The checking mode has to see each access where the embedder wrote it.
    fn applies(function: &Function, schema: &Schema, context: &PassContext) -> bool {
        let mut latches = context.cfg.retreating_edges().iter().map(|edge| edge.0);
        latches.any(|latch| !is_precompiled(function, schema, latch)) && !function.checks_promises
    }

    fn run(
        &mut self,
        function: &mut Function,
        schema: &Schema,
        context: &mut PassContext,
    ) -> Result<Outcome, Error> {
        let passes = context.passes;
        let change = match context.split(schema) {
            (Surroundings { cfg, loops: Some(loops), .. }, _, log) if cfg.is_reducible() => {
                self.walk(function, schema, (cfg, loops), passes, log)
            }
            _ => Change::Nothing,
        };
        context.preserve_only(match change {
            Change::Nothing => return Ok(Outcome::Unchanged),
            Change::Schedule => Properties::all(),
            Change::Instructions => Properties::SIMPLIFIED | Properties::CFG,
            Change::Graph => Properties::SIMPLIFIED,
        });
        Ok(Outcome::Changed)
    }
}

impl LoopOptimizer {
    fn walk(
        &mut self,
        function: &mut Function,
        schema: &Schema,
        (cfg, loops): (&Cfg, &Loops),
        passes: Passes,
        log: &mut Log,
    ) -> Change {
        let Self { nests, members, tables } = self;
        nests.reset(function.blocks.len(), Nest::default());
        members.reset(function.blocks.len());
        tables.headers.clear();
        tables.values.clear();
        let mut current = Loop {
            first_new_block: function.blocks.next_id(),
            function,
            schema,
            cfg,
            log,
            tables,
            copy_budget: split::COPY_BUDGET,
            change: Change::Nothing,
            header: Block::NONE,
            summary: Summary::default(),
            block: Block::NONE,
            arguments: Span::default(),
            scheduled: 0,
            position: 0,
        };
        let mut change = Change::Nothing;
        for &block in cfg.order().iter().rev() {
            let Some(header) = loops.header(block) else { continue };
            let (data, nest) = (&current.function.blocks[block], &mut nests[header]);
            nest.size = nest.size.saturating_add((data.body.len() + data.parameters.len()) as u32);
            if nest.size <= LARGEST_LOOP {
                members.push(header, block);
            }
            if block != header {
                continue;
            }
            let nest = *nest;
            let latch = cfg.predecessors(header).last().map_or(header, |source| source.block);
            current.tables.blocks.clear();
            current.change = Change::Nothing;
            if nest.size <= LARGEST_LOOP {
                current.tables.blocks.extend(members.iter(header));
                // Where a function speculates, an outer loop has been peeled if that was worth it.
                let may_gain = !nest.has_inner_loop
                    || nest.has_changed_inner_loop
                    || !speculates(current.function);
                if may_gain && !is_precompiled(current.function, schema, latch) {
                    current.optimize(nest, passes);
                }
            }
            change = change.max(current.change);
            if let Some(outer) = loops.outer(header) {
                current.tables.blocks.iter().rev().for_each(|&block| members.push(outer, block));
                let outer = &mut nests[outer];
                outer.size = outer.size.saturating_add(nest.size.saturating_mul(2));
                outer.has_inner_loop = true;
                outer.has_changed_inner_loop |= current.change != Change::Nothing;
            }
        }
        change
    }
}

impl Loop<'_> {
    /// Afterwards, the list of blocks starts with those that it has added.
    fn optimize(&mut self, nest: Nest, passes: Passes) {
        let (header, first_added) = (self.tables.blocks[0], self.function.blocks.next_id());
        (self.header, self.block) = (header, Block::NONE);
        self.position = self.function.position(self.function.terminator(header));
        if nest.has_inner_loop {
            self.optimize_outer_loop(passes);
        } else {
            self.optimize_innermost_loop(passes);
        }
        let added = (first_added.0..self.function.blocks.next_id().0).map(Block);
        let (blocks, count) = (&mut self.tables.blocks, added.len());
        blocks.extend(added);
        blocks.rotate_right(count);
    }

    fn optimize_outer_loop(&mut self, passes: Passes) {
        self.survey();
        if self.summary.is_worth_optimizing && passes.contains(Passes::LICM) {
            self.hoist_computations();
        }
    }

    fn optimize_innermost_loop(&mut self, passes: Passes) {
        if passes.contains(Passes::IF_CONVERSION) {
            self.convert_ifs();
        }
        self.survey();
        let Summary { is_worth_optimizing, is_straight, opcodes, .. } = self.summary;
        if !is_worth_optimizing {
            return;
        }
        let has_hoisted = passes.contains(Passes::LICM) && {
            self.hoist_loads();
            self.hoist_computations()
        };
        if !is_straight && !opcodes.contains(Opcode::Mul) {
            return;
        } else if has_hoisted {
            self.survey();
        }
        if !self.find_inductions() {
            return;
        }
        if passes.contains(Passes::STRENGTH) && self.reduce_strength() {
            self.find_inductions();
        }
        if passes.contains(Passes::SPLIT) {
            self.split();
        }
        self.discard();
    }

    /// Logs a change to an instruction. Call it while that is still what it was.
    fn note(&mut self, pass: Passes, verdict: Verdict, value: Value, cause: &'static str) {
        self.change = self.change.max(Change::Instructions);
        self.log.note(pass, verdict, self.function, value, cause);
    }
}
