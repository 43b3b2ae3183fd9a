//! Box sinking: rematerializes each box that has no identity in the blocks that use it. This is partial dead code
//! elimination (Knoop, Rüthing and Steffen) for one opcode.
//!
//! ```text
//! loop(raw: f64):                     loop(raw: f64):
//!     b = box number(raw)
//!     branch more, body, done    =>       branch more, body, done
//! done:                               done:
//!                                         b = box number(raw)
//!     return b                            return b
//! ```
//!
//! Unboxing leaves boxes at the top of loops, which only a rare call or the loop's end needs. A box that allocates is
//! copied only to where that happens less often.

use super::box_identity::is_copyable;
use super::remap::Mapping;
use super::{Log, Outcome, Pass, PassContext, Passes, Verdict};
use crate::analysis::CollectionPoints;
use crate::ir::{Block, Builder, Effects, Error, Function, Opcode, Schema, Value};
use crate::table::Table;

#[derive(Default)]
pub(crate) struct BoxSinking {
    /// For each box that may move: the loop depth of its definition, the block of its latest copy, and that copy.
    boxes: Table<Value, Option<(u32, Block, Value)>>,
}

struct Sinking<'a, 'b> {
    b: Builder<'b>,
    boxes: &'a mut Table<Value, Option<(u32, Block, Value)>>,
    block: Block,
    depth: u32,
    log: &'a mut Log,
    /// `None` if no box allocates.
    points: Option<&'a CollectionPoints>,
    /// Whether an allocation may stand at the builder's place.
    may_allocate: bool,
}

impl Pass for BoxSinking {
    fn applies(function: &Function, _: &Schema, context: &PassContext) -> bool {
        function.may_have(&[Opcode::Box]) && context.cfg.order().len() > 1
    }

    fn run(
        &mut self,
        function: &mut Function,
        schema: &Schema,
        context: &mut PassContext,
    ) -> Result<Outcome, Error> {
        self.boxes.reset(function.value_count(), None);
        let allocates = schema
            .box_rules()
            .any(|(rule, boxing)| boxing.effects != Effects::PURE && is_copyable(schema, rule));
        if allocates {
            context.require_collection_points(function, schema);
        }
        let mut log = core::mem::take(&mut context.log);
        let mut sinking = Sinking {
            log: &mut log,
            points: allocates.then_some(&context.collection_points),
            may_allocate: true,
            b: Builder::resume(function, schema),
            boxes: &mut self.boxes,
            block: Block::NONE,
            depth: 0,
        };
        for &block in context.cfg.order() {
            (sinking.block, sinking.depth) = (block, context.loops().depth(block));
            sinking.rebuild();
        }
        context.log = log;
        Ok(Outcome::Changed)
    }
}

impl Sinking<'_, '_> {
    fn is_free(&self, boxed: Value) -> bool {
        self.b.schema()[self.b.function[boxed].box_rule()].effects == Effects::PURE
    }

    /// Whether a box that was made at this loop depth is better made in the current block.
    fn belongs_here(&self, boxed: Value, depth: u32) -> bool {
        if self.is_free(boxed) {
            self.depth <= depth
                || self.b.function.as_constant(self.b.function[boxed].args[0]).is_some()
        } else {
            self.depth < depth || self.depth == depth && self.b.function.is_cold(self.block)
        }
    }

    fn is_safe(&self, index: usize) -> bool {
        self.points.is_none_or(|points| points.is_safe(self.b.function.schedule[index]))
    }

    /// Makes the boxes that the next instructions need, as far as none can be made before those themselves.
    fn make_ahead(&mut self, rest: core::ops::Range<usize>) {
        for index in rest {
            if self.is_safe(index) {
                return;
            }
            self.rewrite_operands(self.b.function.schedule[index]);
        }
    }

    fn rebuild(&mut self) {
        let (body, edges) = self.b.reopen(self.block);
        for index in body.range() {
            let value = self.b.function.schedule[index];
            let instruction = self.b.function[value];
            self.b.stand_at(value);
            self.may_allocate = self.is_safe(index);
            if self.may_allocate {
                self.make_ahead(index + 1..body.end as usize);
            }
            self.rewrite_operands(value);
            if instruction.opcode.is_terminator() {
                self.rewrite_arguments(edges);
            } else if instruction.opcode == Opcode::Box
                && is_copyable(self.b.schema(), instruction.box_rule())
            {
                self.boxes[value] = Some((self.depth, Block::NONE, Value::NONE));
            }
            self.b.keep(value);
        }
        self.b.close(edges);
    }
}

impl Mapping for Sinking<'_, '_> {
    fn target(&mut self) -> &mut Function {
        self.b.function
    }

    fn value(&mut self, value: Value) -> Value {
        match self.boxes.get(value).copied().flatten() {
            Some((_, block, copy)) if block == self.block => copy,
            Some((depth, ..)) if self.belongs_here(value, depth) => {
                if !self.may_allocate && !self.is_free(value) {
                    let cause = CollectionPoints::obstacle(self.b.schema());
                    self.log.note(Passes::UNBOX, Verdict::Refused, self.b.function, value, cause);
                    return value;
                }
                let copy = self.b.push(self.b.function[value]);
                self.boxes[value] = Some((depth, self.block, copy));
                copy
            }
            _ => value,
        }
    }
}
