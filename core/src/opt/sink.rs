//! Makes each box that costs no allocation in the blocks that use it. Unboxing leaves boxes at the top
//! of loops that only a rare call or the loop's end needs.

use super::Workbench;
use super::remap::Mapping;
use crate::ir::{Block, Builder, Effects, Function, Opcode, Schema, Value};
use crate::table::Table;

#[derive(Default)]
pub(crate) struct Sinker {
    /// For each such box: the loop depth of its definition, the block of its latest copy, and that.
    boxes: Table<Value, Option<(u32, Block, Value)>>,
}

struct Sinking<'a, 'b> {
    b: Builder<'b>,
    boxes: &'a mut Table<Value, Option<(u32, Block, Value)>>,
    block: Block,
    depth: u32,
}

impl Sinker {
    /// The originals stay, for a sweep to remove if nothing uses them.
    pub(crate) fn run(
        &mut self,
        function: &mut Function,
        schema: &Schema,
        bench: &mut Workbench,
    ) -> bool {
        if !function.may_have(&[Opcode::Box]) || bench.graph.order().len() == 1 {
            return false;
        }
        bench.find_loops(function);
        self.boxes.reset(function.value_count(), None);
        let mut sinking = Sinking {
            b: Builder::resume(function, schema),
            boxes: &mut self.boxes,
            block: Block::NONE,
            depth: 0,
        };
        for &block in bench.graph.order() {
            (sinking.block, sinking.depth) = (block, bench.loops().depth(block));
            sinking.rebuild();
        }
        true
    }
}

impl Sinking<'_, '_> {
    fn rebuild(&mut self) {
        let (body, edges) = self.b.reopen(self.block);
        for index in body.range() {
            let value = self.b.function.schedule[index];
            let it = self.b.function[value];
            self.b.set_position(self.b.function.position(value));
            self.rewrite_operands(value);
            if it.opcode.is_terminator() {
                self.rewrite_arguments(edges);
            } else if it.opcode == Opcode::Box
                && self.b.schema()[it.box_rule()].effects == Effects::PURE
            {
                self.boxes[value] = Some((self.depth, Block::NONE, Value::NONE));
            }
            self.b.keep(value);
        }
        self.b.close(edges);
    }
}

impl Mapping for Sinking<'_, '_> {
    fn source(&self) -> &Function {
        self.b.function
    }

    fn target(&mut self) -> &mut Function {
        self.b.function
    }

    fn value(&mut self, value: Value) -> Value {
        let Some((depth, block, copy)) = self.boxes[value].as_mut() else { return value };
        if self.depth > *depth
            && self.b.function.as_constant(self.b.function[value].args[0]).is_none()
        {
            return value;
        } else if *block != self.block {
            (*block, *copy) = (self.block, self.b.push(self.b.function[value]));
        }
        *copy
    }
}
