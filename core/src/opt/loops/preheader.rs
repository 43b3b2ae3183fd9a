//! Writes new code on the way into a loop's header.
//!
//! Instructions are emitted first, folded as they come, and go into a block when that is ended. So a transformation that
//! gives up has changed nothing, and one that only hoists adds no block if the loop is entered by a jump.

use super::{Change, Loop};
use crate::ir::{Block, Condition, Edge, EdgeId, Instruction, Opcode, Type, Value};
use crate::opt::simplify::fold;
use crate::table::Span;

/// How many of the latest instructions are searched for a twin of a new one.
const REACH: usize = 12;

impl Loop<'_> {
    /// Adds an instruction as it is.
    pub(super) fn push(&mut self, instruction: Instruction) -> Value {
        let value = self.function.add(instruction, self.position);
        self.tables.emitted.push(value);
        value
    }

    /// The result of a pure instruction, which is added only if it must be.
    pub(super) fn emit(&mut self, mut instruction: Instruction) -> Value {
        let known = fold(self.function, self.schema, &mut instruction).or_else(|| {
            let mut latest = self.tables.emitted.iter().rev().take(REACH).copied();
            latest.find(|&value| self.function[value] == instruction)
        });
        known.unwrap_or_else(|| self.push(instruction))
    }

    pub(super) fn binary(&mut self, opcode: Opcode, left: Value, right: Value) -> Value {
        self.emit(Instruction::new(opcode, self.function[left].ty, [left, right]))
    }

    pub(super) fn compare(&mut self, condition: Condition, left: Value, right: Value) -> Value {
        self.emit(
            Instruction::new(Opcode::Compare, Type::Bool, [left, right])
                .with_variant(condition as u8),
        )
    }

    pub(super) fn constant(&mut self, ty: Type, bits: u64) -> Value {
        self.function.constant(ty, bits)
    }

    /// What stands for a value in the code that is being written.
    pub(super) fn copy_of(&self, value: Value) -> Value {
        if self.is_inside(value) { self.tables.values[value].copy } else { value }
    }

    /// One of the loop's instructions, other than a call, on the copies of its operands.
    pub(super) fn copy_instruction(&mut self, value: Value) -> Instruction {
        self.position = self.function.position(value);
        let mut instruction = self.function[value];
        for index in 0..instruction.opcode.arity() {
            instruction.args[index] = self.copy_of(instruction.args[index]);
        }
        instruction
    }

    /// Makes the values in a list the copies of a block's parameters.
    pub(super) fn bind_parameters(&mut self, block: Block, arguments: Span) {
        let pairs = self.function.parameters(block).iter().zip(self.function.list(arguments));
        pairs.for_each(|(&parameter, &argument)| self.tables.values[parameter].copy = argument);
    }

    /// A new list of the copies of those in a list.
    pub(super) fn copy_list(&mut self, list: Span) -> Span {
        let start = self.function.lists.len();
        for index in list.range() {
            let copy = self.copy_of(self.function.lists[index]);
            self.function.lists.push(copy);
        }
        Span::new(start, self.function.lists.len())
    }

    /// A list with one more value at its end.
    pub(super) fn extended(&mut self, list: Span, value: Value) -> Span {
        let lists = &mut self.function.lists;
        let start = lists.len();
        lists.extend_from_within(list.range());
        lists.push(value);
        Span::new(start, lists.len())
    }

    /// A block with a parameter for each value in a list, of the same type.
    pub(super) fn add_block(&mut self, like: Span) -> Block {
        self.change = Change::Graph;
        let block = self.function.add_block(&[]);
        for index in like.range() {
            let parameter =
                self.function.add_parameter(self.function[self.function.lists[index]].ty);
            self.function.lists.push(parameter);
        }
        self.function.blocks[block].parameters.end += like.len() as u32;
        block
    }

    /// Starts to write in the preheader, which it makes if need be. The header's parameters then stand for their first values.
    pub(super) fn open_preheader(&mut self) {
        let (cfg, header) = (self.cfg, self.header);
        if self.block == Block::NONE {
            let sources = cfg.predecessors(header);
            match &sources[..sources.partition_point(|source| cfg.is_forward(source.block, header))]
            {
                [only] => self.open_edge(only.block, only.edge),
                entries => {
                    self.block = self.add_block(self.function.blocks[header].parameters);
                    let parameters = self.function.blocks[self.block].parameters;
                    self.arguments = self.copy_list(parameters);
                    entries
                        .iter()
                        .for_each(|entry| self.function.edges[entry.edge].target = self.block);
                }
            }
        }
        self.bind_parameters(header, self.arguments);
    }

    /// Starts to write on an edge to the header.
    pub(super) fn open_edge(&mut self, source: Block, edge: EdgeId) {
        (self.block, self.arguments) = (source, self.function.edges[edge].arguments);
        if self.function[self.function.terminator(source)].opcode != Opcode::Jump {
            self.block = self.add_block(Span::default());
            self.function.edges[edge] = Edge { target: self.block, arguments: Span::default() };
        }
    }

    /// Puts what has been emitted at the end of a block, and this terminator in place of any that it has.
    pub(super) fn append_to(&mut self, block: Block, terminator: Value) {
        let (schedule, body) = (&mut self.function.schedule, &mut self.function.blocks[block].body);
        let start = schedule.len();
        schedule.extend_from_within(body.range());
        schedule.truncate(start + body.len().saturating_sub(1));
        schedule.extend_from_slice(&self.tables.emitted[self.scheduled..]);
        schedule.push(terminator);
        *body = Span::new(start, schedule.len());
        self.scheduled = self.tables.emitted.len();
    }

    fn end_block(&mut self, terminator: Instruction, edges: &[Edge]) {
        let terminator = self.function.add(terminator, self.position);
        self.append_to(self.block, terminator);
        // An edge keeps its id if the block keeps its one successor, so that the graph may stay valid.
        let (own, all) = (&mut self.function.blocks[self.block].edges, &mut self.function.edges);
        if own.len() == edges.len() {
            own.of_mut(all).copy_from_slice(edges);
        } else {
            *own = Span::new(all.len(), all.len() + edges.len());
            all.extend_from_slice(edges);
        }
    }

    /// Ends the block. Nothing that has been emitted is known to dominate what is written next.
    pub(super) fn jump(&mut self, edge: Edge) {
        self.end_block(Instruction::new(Opcode::Jump, Type::Void, []), &[edge]);
        self.discard();
    }

    /// A cold block that only takes an edge.
    pub(super) fn cold_path(&mut self, edge: Edge) -> Block {
        let (cold, resumed) = (self.add_block(Span::default()), (self.block, self.scheduled));
        self.function.blocks[cold].cold = true;
        (self.block, self.scheduled) = (cold, self.tables.emitted.len());
        self.end_block(Instruction::new(Opcode::Jump, Type::Void, []), &[edge]);
        (self.block, self.scheduled) = resumed;
        cold
    }

    pub(super) fn branch(&mut self, condition: Value, edges: [Edge; 2]) {
        self.end_block(Instruction::new(Opcode::Branch, Type::Void, [condition]), &edges);
    }

    /// Goes on in a new block if a condition has this truth, and otherwise takes the bypass.
    pub(super) fn require(&mut self, condition: Value, truth: bool, bypass: Edge) {
        if self.function.as_constant(condition) != Some(truth.into()) {
            let onward =
                Edge { target: self.add_block(Span::default()), arguments: Span::default() };
            self.branch(condition, if truth { [onward, bypass] } else { [bypass, onward] });
            self.block = onward.target;
        }
    }

    /// Puts what has been emitted before the loop.
    pub(super) fn close_preheader(&mut self) {
        self.open_preheader();
        self.jump(Edge { target: self.header, arguments: self.arguments });
    }

    /// Forgets what has been emitted.
    pub(super) fn discard(&mut self) {
        self.tables.emitted.clear();
        self.scheduled = 0;
    }

    /// Makes one of the loop's instructions a parameter of its header. The preheader must be open.
    pub(super) fn carry(&mut self, value: Value, first: Value, (back_edge, next): (EdgeId, Value)) {
        self.make_parameter(value, self.header);
        self.arguments = self.extended(self.arguments, first);
        self.function.edges[back_edge].arguments =
            self.extended(self.function.edges[back_edge].arguments, next);
    }

    pub(super) fn make_parameter(&mut self, value: Value, block: Block) {
        self.function
            .redefine(value, Instruction::new(Opcode::Parameter, self.function[value].ty, []));
        self.function.blocks[block].parameters =
            self.extended(self.function.blocks[block].parameters, value);
    }
}
