//! The builder: appends instructions to a function, one block at a time.
//!
//! Blocks can be filled in any order and need no sealing. The builder does not fold: dominance is
//! unknown until the graph is whole, and one pass over the whole graph then does better for less.

mod arithmetic;
mod atomics;
mod control;
mod declarations;
mod dispatch;
mod memory;
mod polls;
mod speculation;
mod variables;

use core::mem;

pub use dispatch::Otherwise;
pub use polls::PollWord;
pub use speculation::IntoSite;

use super::{
    Block, Edge, EdgeId, Error, Fault, Function, Instruction, Opcode, Schema, Signature, Type,
    Value,
};
use crate::table::Span;

/// Writes a [`Function`]. No method fails: mistakes are reported when the function is compiled.
///
/// ```
/// use ripcord_core::ir::{Block, Function, Schema, Signature, Type};
///
/// let (schema, mut function) = (Schema::new(), Function::new());
/// let mut b = function.build(&schema, "double", &Signature::new(&[Type::I64], &[Type::I64]));
/// let x = b.parameters(Block::ENTRY)[0];
/// let sum = b.add(x, x);
/// b.ret(&[sum]);
/// assert_eq!(function.body(Block::ENTRY).len(), 2);
/// ```
pub struct Builder<'a> {
    pub(crate) function: &'a mut Function,
    schema: &'a Schema,
    /// `NONE` after a terminator.
    block: Block,
    /// The first of the blocks that fall through to this one. What is known of variables holds since there.
    head: Block,
    /// Where the block starts in the schedule.
    start: usize,
    position: u32,
}

impl Function {
    /// Empties the function and starts its entry block.
    pub fn build<'a>(
        &'a mut self,
        schema: &'a Schema,
        name: &str,
        signature: &Signature,
    ) -> Builder<'a> {
        self.reset(name, signature);
        let entry = self.add_block(&signature.parameters);
        let mut builder = Builder::resume(self, schema);
        builder.switch_to(entry);
        builder
    }
}

impl<'a> Builder<'a> {
    /// A builder that adds to a function as it is. It is in no block.
    pub(crate) fn resume(function: &'a mut Function, schema: &'a Schema) -> Self {
        Self { function, schema, block: Block::NONE, head: Block::NONE, start: 0, position: 0 }
    }

    /// The function so far.
    pub fn function(&self) -> &Function {
        self.function
    }

    /// The schema that the function is built against. It lacks what this builder has declared: see [`Function::schema`].
    pub fn schema(&self) -> &'a Schema {
        self.schema
    }

    /// A value's type.
    #[inline]
    pub fn type_of(&self, value: Value) -> Type {
        self.function.instructions.get(value).map_or(Type::Void, |instruction| instruction.ty)
    }

    /// Sets the source position of the instructions that follow. Its meaning is the embedder's.
    #[inline]
    pub fn set_position(&mut self, position: u32) {
        self.position = position;
    }

    /// Makes a block without parameters.
    #[inline]
    pub fn block(&mut self) -> Block {
        self.block_with(&[])
    }

    /// Makes a block with parameters of these types.
    #[inline]
    #[doc(alias = "phi")]
    pub fn block_with(&mut self, parameters: &[Type]) -> Block {
        self.function.add_block(parameters)
    }

    /// Makes a block without parameters, and marks it as cold.
    pub fn cold_block(&mut self) -> Block {
        let block = self.block();
        self.mark_cold(block);
        block
    }

    /// Says that a block rarely runs. It goes out of line, as does all that only it leads to, and
    /// bears the cost of its own calls.
    pub fn mark_cold(&mut self, block: Block) {
        if self.check_known(self.function.blocks.has(block), "block") {
            self.function.blocks[block].cold = true;
        }
    }

    /// A block's parameters.
    #[inline]
    pub fn parameters(&self, block: Block) -> &[Value] {
        self.function.blocks.get(block).map_or(&[], |block| self.function.list(block.parameters))
    }

    /// The block being filled: none between a terminator and the next [`switch_to`](Self::switch_to).
    #[inline]
    pub fn current_block(&self) -> Option<Block> {
        self.block.some()
    }

    /// Starts to fill an empty block. The block before must have its terminator.
    #[cfg_attr(not(for_size), inline)]
    pub fn switch_to(&mut self, block: Block) {
        if let Some(unfinished) = self.block.some() {
            self.misuse(Fault::Unterminated.in_block(unfinished));
            self.close(Span::default());
        }
        if self.check_known(self.function.blocks.has(block), "block") {
            if !self.function.blocks[block].body.is_empty() {
                self.misuse(Fault::FilledTwice.in_block(block));
            }
            (self.block, self.head, self.start) = (block, block, self.function.schedule.len());
        }
    }

    /// Starts to fill an empty block without parameters, and jumps to it from the block before unless that has ended.
    /// This is how to reach a jump's target while translating bytecode in order.
    #[inline]
    pub fn continue_in(&mut self, block: Block) {
        if self.current_block().is_some() {
            self.jump(block, &[]);
        }
        self.switch_to(block);
    }

    /// Makes compiling fail with this cause, unless there was an earlier mistake. It is for a translator that has no other way to
    /// report one, as when it builds a body to inline.
    pub fn reject(&mut self, position: u32, cause: &'static str) {
        self.misuse(Fault::Rejected { position, cause }.into());
    }

    #[cold]
    #[inline(never)]
    fn misuse(&mut self, error: Error) {
        self.function.misuse.get_or_insert(error);
    }

    /// Leaves the least code in its callers.
    #[cold]
    #[inline(never)]
    fn misuse_at(&mut self, fault: &Fault, value: Value) {
        self.misuse(fault.at(value));
    }

    /// Notes an id that the builder is about to index with, if it is foreign.
    #[inline]
    fn check_known(&mut self, known: bool, kind: &'static str) -> bool {
        if !known {
            self.misuse_at(&Fault::Unknown(kind), self.function.instructions.next_id());
        }
        known
    }

    #[cfg_attr(not(for_size), inline(always))]
    pub(crate) fn push(&mut self, instruction: Instruction) -> Value {
        let value = self.function.add(instruction, self.position);
        if self.block == Block::NONE {
            self.misuse_at(&Fault::OutsideBlock, value);
        }
        self.function.schedule.push(value);
        value
    }

    /// Empties a block and starts to fill it again. Returns the body and the edges that it had.
    pub(crate) fn reopen(&mut self, block: Block) -> (Span, Span) {
        let body = mem::take(&mut self.function.blocks[block].body);
        self.switch_to(block);
        (body, self.function.blocks[block].edges)
    }

    /// The edges of the block that has been reopened.
    pub(crate) fn reopened_edges(&self) -> impl Iterator<Item = EdgeId> + use<> {
        self.function.blocks[self.block].edge_ids()
    }

    /// Schedules an instruction that exists.
    #[inline]
    pub(crate) fn keep(&mut self, value: Value) {
        self.function.schedule.push(value);
    }

    /// Leads an edge to a new block instead, and starts to fill that. Returns the edge as it was.
    pub(crate) fn split_edge(&mut self, edge: EdgeId) -> Edge {
        let middle = self.block();
        let onward = mem::replace(
            &mut self.function.edges[edge],
            Edge { target: middle, arguments: Span::default() },
        );
        self.function.blocks[middle].cold = self.function.blocks[onward.target].cold;
        self.switch_to(middle);
        onward
    }

    /// Ends the block with a jump along an edge that has been split off.
    pub(crate) fn end_with(&mut self, onward: Edge) {
        let edges = Span::append(&mut self.function.edges, [onward]);
        self.push(Instruction::new(Opcode::Jump, Type::Void, []));
        self.close(edges);
    }

    /// Closes the current block, whose terminator is the last instruction in the schedule.
    #[cfg_attr(not(for_size), inline)]
    pub(crate) fn close(&mut self, edges: Span) {
        if let Some(block) = mem::replace(&mut self.block, Block::NONE).some() {
            let data = &mut self.function.blocks[block];
            data.body = Span::new(self.start, self.function.schedule.len());
            data.edges = edges;
        }
    }
}
