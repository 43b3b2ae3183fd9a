//! Which loops are worth peeling.
//!
//! An innermost loop is peeled if each iteration repeats a check or a load, and what it repeats is a fair share of its work. Mere
//! computations are left to hoisting, which copies nothing. One with others inside it spends its time in those, so it is
//! peeled only if it is small and repeats a guard. Either is also peeled if only its first iteration keeps a number boxed.

use core::mem::take;

use crate::analysis::Cfg;
use crate::ir::{Block, Effects, Function, Instruction, May, Nature, Opcode, Schema, Trait, Value};
use crate::list::List;
use crate::opt::simplify::{Access, Summary};
use crate::opt::{PassContext, Passes, Verdict};
use crate::sort::sort_by_key;
use crate::table::{Groups, Table};

/// The most instructions in an innermost loop that is peeled, and in all of a function's together.
const LARGEST_LOOP: usize = 600;
const BUDGET: usize = 2400;
/// The most [`bulk`] in all the outer loops of one height.
pub(super) const NEST_BUDGET: usize = 1000;
/// How many of a loop's stores are searched for one that a load reads back.
const MOST_STORES: usize = 32;
/// Peeling must save one part in this many of an iteration.
const LEAST_SHARE: usize = 16;
/// A call takes about as long as this many instructions.
const CALL_WEIGHT: usize = 10;

#[derive(Default)]
pub(super) struct Choice {
    /// Those of the chosen loops.
    pub(super) headers: List<Block>,
    /// By header: the loop's blocks in order, with those of the loops within it.
    pub(super) members: Groups<Block, Block>,
    pub(super) pairs: List<(Block, Block)>,
    /// By header: how many levels of loops it has within it.
    heights: Table<Block, usize>,
    /// For each block, the loop around it that has the height in question, or the latch that it leads to.
    pub(super) candidates: Table<Block, Option<Block>>,
    pub(super) cycle: List<Block>,
    /// What the loop in question defines, and its stores.
    values: List<Value>,
    stores: List<Instruction>,
    is_variant: Table<Value, bool>,
    /// For each parameter of a candidate's header, that header.
    headed: Table<Value, Block>,
}

fn becomes_code(opcode: Opcode) -> bool {
    opcode != Opcode::State && !opcode.is(Trait::Weightless)
}

fn instruction_count(function: &Function, blocks: &[Block]) -> usize {
    let values = blocks.iter().flat_map(|&block| function.body(block));
    values.filter(|&&value| becomes_code(function[value].opcode)).count()
}

/// Instructions, edges and their operands. Later rounds copy a nest's blocks again, so states count too.
pub(super) fn bulk(function: &Function, blocks: &[Block]) -> usize {
    let of_block = |&block: &Block| {
        let body = function
            .body(block)
            .iter()
            .filter(|&&value| !function[value].opcode.is(Trait::Weightless));
        let operands = body.map(|&operand| function.operands(&function[operand]));
        let lists = operands.chain(function.successors(block).map(|edge| edge.1));
        lists.map(|list| 1 + list.len()).sum::<usize>()
    };
    blocks.iter().map(of_block).sum()
}

/// The last block that every iteration passes before it goes round again.
fn last_on_every_round(cfg: &Cfg, header: Block) -> Block {
    let sources = cfg.predecessors(header).iter().map(|predecessor| predecessor.block);
    let latches = sources.filter(|&block| cfg.dominates(header, block));
    latches.reduce(|one, other| cfg.common_dominator(one, other)).unwrap_or(header)
}

/// Whether some parameter gets a newly allocated box on every back edge, and something else on entry, such as the null
/// of a local that has no value yet.
fn starts_to_carry_box(function: &Function, schema: &Schema, cfg: &Cfg, header: Block) -> bool {
    (0..function.parameters(header).len()).any(|column| {
        cfg.predecessors(header).iter().all(|source| {
            let argument = &function[function.list(function.edges[source.edge].arguments)[column]];
            let allocates = argument.opcode == Opcode::Box
                && schema[argument.box_rule()].effects != Effects::PURE;
            allocates == cfg.dominates(header, source.block)
        })
    })
}

impl Choice {
    pub(super) fn choose_loops(
        &mut self,
        function: &Function,
        schema: &Schema,
        context: &mut PassContext,
        height: usize,
        first_copy: Block,
    ) {
        self.reset(function);
        self.find_candidates(function, context, height);
        // A loop in an earlier round's copy runs the least, so it gets what is left of the budget.
        sort_by_key(&mut self.headers, |&block| (block >= first_copy, context.cfg.rank(block)));
        let (mut headers, members) = (take(&mut self.headers), take(&mut self.members));
        let mut budget = if height == 0 { BUDGET } else { NEST_BUDGET };
        headers.retain(|&header| {
            let (blocks, cfg) = (&members[header], &context.cfg);
            let last = last_on_every_round(cfg, header);
            let tests_parameter = self.find_invariants(function, schema, blocks, None);
            let repeats = match height {
                0 => tests_parameter || self.saves_enough(function, cfg, blocks, last),
                _ => self.repeated_guards(function, cfg, blocks, last) > 0,
            };
            if !repeats && !starts_to_carry_box(function, schema, cfg, header) {
                return false;
            }
            let (size, most) = match height {
                0 => (instruction_count(function, blocks), budget.min(LARGEST_LOOP)),
                _ => (bulk(function, blocks), budget),
            };
            let fits = size <= most;
            if fits {
                budget -= size;
            } else {
                let (place, cause) = (function.terminator(header), "its loop is too large");
                context.log.note(Passes::PEEL, Verdict::Refused, function, place, cause);
            }
            fits
        });
        (self.headers, self.members) = (headers, members);
    }

    pub(super) fn reset(&mut self, function: &Function) {
        self.candidates.reset(function.blocks.len(), None);
        self.is_variant.reset(function.value_count(), false);
        self.headed.reset(function.value_count(), Block::NONE);
        self.headers.clear();
        self.pairs.clear();
    }

    fn find_candidates(&mut self, function: &Function, context: &PassContext, height: usize) {
        let (order, loops) = (context.cfg.order(), context.loops());
        self.heights.reset(function.blocks.len(), 0);
        for &block in order.iter().rev() {
            if let Some(outer) = loops.outer(block) {
                self.heights[outer] = self.heights[outer].max(self.heights[block] + 1);
            }
        }
        for &block in order {
            let Some(header) = loops.header(block) else { continue };
            self.candidates[block] = if block != header {
                self.candidates[header]
            } else if self.heights[header] == height {
                self.headers.push(header);
                Some(header)
            } else {
                loops.outer(header).and_then(|outer| self.candidates[outer])
            };
            self.pairs.extend(self.candidates[block].map(|header| (header, block)));
        }
        self.members.fill(function.blocks.len(), &self.pairs);
    }

    /// How many guards that `find_invariants` found are passed on every way to `last`.
    pub(super) fn repeated_guards(
        &self,
        function: &Function,
        cfg: &Cfg,
        blocks: &[Block],
        last: Block,
    ) -> usize {
        let passed = blocks.iter().filter(|&&block| cfg.dominates(block, last));
        let values = passed.flat_map(|&block| function.body(block));
        values
            .filter(|&&value| function[value].opcode == Opcode::Guard && !self.is_variant[value])
            .count()
    }

    /// Whether what `find_invariants` found on every way to `last` is worth a copy of the loop.
    fn saves_enough(&self, function: &Function, cfg: &Cfg, blocks: &[Block], last: Block) -> bool {
        let (mut work, mut saved, mut needs_peeling) = (0, 0, false);
        for &block in blocks.iter().filter(|&&block| cfg.dominates(block, last)) {
            for &value in function.body(block) {
                let opcode = function[value].opcode;
                work +=
                    if opcode == Opcode::Call { CALL_WEIGHT } else { becomes_code(opcode).into() };
                if !self.is_variant[value] {
                    saved += 1;
                    needs_peeling |= function[value].site().is_some() || opcode == Opcode::Load;
                }
            }
        }
        needs_peeling && saved * LEAST_SHARE >= work
    }

    /// Finds what a second iteration would repeat, and says whether it would know the type of a parameter better. `blocks` start with
    /// the header. If only the back edge from `latch` counts, the parameters that it leaves as they are count as invariant.
    pub(super) fn find_invariants(
        &mut self,
        function: &Function,
        schema: &Schema,
        blocks: &[Block],
        latch: Option<Block>,
    ) -> bool {
        let (header, parameters) = (blocks[0], function.parameters(blocks[0]));
        self.values.clear();
        for &block in blocks {
            self.values.extend_from_slice(function.parameters(block));
            self.values.extend_from_slice(function.body(block));
        }
        let values = &self.values[parameters.len()..];
        let back_edge =
            latch.and_then(|latch| function.successors(latch).find(|edge| edge.0 == header));
        for (index, &parameter) in parameters.iter().enumerate() {
            self.headed[parameter] = header;
            self.is_variant[parameter] = back_edge.is_none_or(|edge| edge.1[index] != parameter);
        }
        let mut summary = Summary::default();
        self.stores.clear();
        for instruction in values.iter().map(|&value| &function[value]) {
            if instruction.opcode.stores() {
                self.stores.push(*instruction);
            } else if instruction.opcode.has_effects()
                && !matches!(instruction.opcode, Opcode::Load | Opcode::Box | Opcode::Allocate)
            {
                summary.add(function, schema, instruction);
            }
        }
        let calls = summary;
        self.stores.retain(|store| function[store.args[0]].opcode != Opcode::Allocate);
        self.stores.iter().for_each(|store| summary.add(function, schema, store));
        // What the loop stores and loads again can be carried, once a first iteration has loaded it.
        let is_known_next_time = |load: Access| {
            let is_stored = || {
                self.stores
                    .iter()
                    .take(MOST_STORES)
                    .any(|instruction| Access::of(function, schema, instruction) == load)
            };
            summary.spares(function, &load) || calls.spares(function, &load) && is_stored()
        };
        let mut found = false;
        for &value in values {
            let instruction = &function[value];
            let is_invariant =
                function.operands(instruction).iter().all(|&operand| !self.is_variant[operand])
                    && match instruction.opcode {
                        Opcode::Load | Opcode::Borrow => {
                            is_known_next_time(Access::of(function, schema, instruction))
                        }
                        Opcode::Assume => !calls.may.contains(May::INVALIDATE),
                        opcode => {
                            matches!(opcode.nature(), Nature::Pure | Nature::Commutative)
                                || opcode == Opcode::Guard
                        }
                    };
            self.is_variant[value] = !is_invariant;
            found |= instruction.opcode == Opcode::TypeTest
                && self.headed[instruction.args[0]] == header;
        }
        found
    }
}
