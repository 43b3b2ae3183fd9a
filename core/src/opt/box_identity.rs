//! Allocation sinking into deoptimization, as in LuaJIT, for boxes whose identity the program can see. Such a box must be
//! made at most once. If only states name it, it is left for the exit to materialize.
//!
//! ```text
//! boxed = box number(x)             boxed = copy.f64 x
//! s = state(0, 4) [boxed]      =>   s = state(0, 4) [box number(boxed)]
//! ```
//!
//! An exit makes one box for each raw value, so the copy keeps two boxes of one number apart. A box that other blocks
//! use is left to escape analysis, which makes it on the paths that need it.

use super::escape::{Candidates, Escape};
use super::{Log, Outcome, Pass, PassContext, Passes, Properties, Verdict};
use crate::analysis::Cfg;
use crate::ir::{
    Block, BoxRule, Builder, Chunk, ChunkId, Effects, Error, Function, Instruction, May, Opcode,
    Schema, Slot, Value,
};
use crate::table::Table;

/// Whether a box may be made again wherever that suits. A barrier that is written by hand must be given the very box
/// that was stored, even where the language cannot tell two apart.
pub(super) fn is_copyable(schema: &Schema, rule: BoxRule) -> bool {
    schema[rule].effects == Effects::PURE
        || schema.heap().late_allocation && !schema.has_identity(rule)
}

/// What stands for a box in states while it does not exist.
pub(super) fn stand_in(schema: &Schema, boxed: &Instruction) -> Instruction {
    Instruction::new(Opcode::Copy, schema[boxed.box_rule()].raw, [boxed.args[0]])
}

/// Where a box must exist.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Need {
    Nowhere,
    Elsewhere,
    InItsBlock,
}

#[derive(Clone, Copy)]
struct Unique {
    block: Block,
    rule: BoxRule,
    need: Need,
}

#[derive(Default)]
pub(crate) struct UniqueBoxes {
    boxes: Table<Value, Option<Unique>>,
    /// Not zero for the chunks that name such a box.
    chunks: Table<ChunkId, u64>,
}

#[derive(Default)]
pub(crate) struct UniqueBoxRemoval(UniqueBoxes);

impl Pass for UniqueBoxRemoval {
    fn applies(function: &Function, schema: &Schema, _: &PassContext) -> bool {
        UniqueBoxes::are_present(function, schema)
    }

    fn run(
        &mut self,
        function: &mut Function,
        schema: &Schema,
        context: &mut PassContext,
    ) -> Result<Outcome, Error> {
        self.0.compute(function, schema, &context.cfg);
        Ok(Outcome::changed_if(self.0.remove_unneeded(function, schema, &mut context.log)))
    }
}

#[derive(Default)]
pub(crate) struct UniqueBoxPlacement {
    boxes: UniqueBoxes,
    escape: Escape,
    is_started: bool,
}

impl Pass for UniqueBoxPlacement {
    fn applies(function: &Function, schema: &Schema, _: &PassContext) -> bool {
        UniqueBoxes::are_present(function, schema)
    }

    fn start(&mut self, function: &Function) {
        self.escape.start(function);
        self.is_started = false;
    }

    fn run(
        &mut self,
        function: &mut Function,
        schema: &Schema,
        context: &mut PassContext,
    ) -> Result<Outcome, Error> {
        let mut has_split = false;
        if !core::mem::replace(&mut self.is_started, true) {
            self.boxes.compute(function, schema, &context.cfg);
            has_split = self.boxes.split_edges(function, schema, &context.cfg);
        }
        if has_split {
            function.check_room(0)?;
            context.preserve_only(Properties::empty());
            context.update_cfg(function);
            context.require_uses(function, schema);
        } else if !self.boxes.any_may_wait() {
            return Ok(Outcome::Unchanged);
        }
        match self.escape.run(function, schema, context, Candidates::Boxes(&self.boxes))? {
            Outcome::Unchanged => Ok(Outcome::changed_if(has_split)),
            outcome => Ok(outcome),
        }
    }
}

impl UniqueBoxes {
    pub(crate) fn are_present(function: &Function, schema: &Schema) -> bool {
        let is_unique = |boxed: &Instruction| {
            boxed.opcode == Opcode::Box
                && boxed.box_rule().index() < schema.boxings.len()
                && !is_copyable(schema, boxed.box_rule())
        };
        function.may_have(&[Opcode::Box]) && function.instructions.iter().any(is_unique)
    }

    fn compute(&mut self, function: &Function, schema: &Schema, cfg: &Cfg) {
        self.boxes.reset(function.value_count(), None);
        for &block in cfg.order() {
            for &value in
                function.body(block).iter().filter(|&&value| function[value].opcode == Opcode::Box)
            {
                let rule = function[value].box_rule();
                self.boxes[value] = (!is_copyable(schema, rule)).then_some(Unique {
                    block,
                    rule,
                    need: Need::Nowhere,
                });
            }
        }
        let boxes = &self.boxes;
        function.states.summarize(&mut self.chunks, |value| {
            boxes.get(value).is_some_and(Option::is_some).into()
        });
        cfg.order().iter().for_each(|&block| self.find_needs(function, schema, block));
    }

    /// Says whether there were any.
    fn remove_unneeded(&self, function: &mut Function, schema: &Schema, log: &mut Log) -> bool {
        let unneeded =
            |value| self.boxes.get(value).copied()?.filter(|boxed| boxed.need == Need::Nowhere);
        if self.boxes.ids().all(|value| unneeded(value).is_none()) {
            return false;
        }
        for value in self.boxes.ids().filter(|&value| unneeded(value).is_some()) {
            log.note(Passes::UNBOX, Verdict::Removed, function, value, "only exits need it");
            function.redefine(value, stand_in(schema, &function[value]));
        }
        let leaves = function.states.chunks.iter_mut().filter_map(|chunk| match chunk {
            Chunk::Leaf(slots) => Some(slots),
            Chunk::Branch(_) => None,
        });
        for slot in leaves.flatten().chain(&mut function.states.fields) {
            if let Slot::Value(value) = *slot
                && let Some(boxed) = unneeded(value)
            {
                *slot = Slot::Boxed(value, boxed.rule);
            }
        }

        true
    }

    /// Whether the value is such a box, and its own block has no need of it.
    pub(crate) fn may_wait(&self, value: Value) -> bool {
        self.boxes.get(value).copied().flatten().is_some_and(|boxed| boxed.need == Need::Elsewhere)
    }

    pub(crate) fn any_may_wait(&self) -> bool {
        self.boxes.ids().any(|value| self.may_wait(value))
    }

    /// Gives a block of its own to each edge of a branch that passes a box on, so that the box can be made there. Otherwise a
    /// loop would make in every iteration what only its exit needs. Says whether there were any.
    fn split_edges(&self, function: &mut Function, schema: &Schema, cfg: &Cfg) -> bool {
        let (count, mut b) = (function.blocks.len(), Builder::resume(function, schema));
        for &block in cfg.order() {
            let data = b.function.blocks[block];
            for edge in data.edge_ids().filter(|_| data.edges.range().len() > 1) {
                let arguments = b.function.list(b.function.edges[edge].arguments);
                if arguments.iter().any(|&argument| self.may_wait(argument)) {
                    let onward = b.split_edge(edge);
                    b.end_with(onward);
                }
            }
        }
        b.function.blocks.len() > count
    }

    fn find_needs(&mut self, function: &Function, schema: &Schema, block: Block) {
        let mut note = |value: Value, may_come_later: bool| {
            if let Some(boxed) = &mut self.boxes[value] {
                let is_local = boxed.block == block && !may_come_later;
                boxed.need =
                    boxed.need.max(if is_local { Need::InItsBlock } else { Need::Elsewhere });
            }
        };
        for user in function.body(block).iter().map(|&value| &function[value]) {
            function
                .operands(user)
                .iter()
                .for_each(|&operand| note(operand, user.opcode == Opcode::KeepAlive));
            let Some(site) = user.site().map(|site| &function[site]) else { continue };
            site.guilty.into_iter().for_each(|guilty| note(guilty, false));
            if let Some(state) = site.state
                && function.effects(schema, user).may.contains(May::INSPECT)
            {
                function.search_frames(state, &self.chunks, &mut |value| note(value, false));
            }
        }
        let is_branch = function.blocks[block].edges.range().len() > 1;
        function
            .successors(block)
            .flat_map(|(_, arguments)| arguments)
            .for_each(|&argument| note(argument, is_branch));
    }
}
