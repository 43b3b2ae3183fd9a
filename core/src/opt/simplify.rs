//! One walk in reverse postorder that folds instructions and branches, numbers values, and removes
//! parameters that can have only one value.
//!
//! It keeps using the dominators that it started with. Removing edges only adds dominators, so those
//! stay true.

use super::Replacements;
use super::fold::{Folded, Folder};
use super::numbering::Numbering;
use crate::analysis::{Graph, Region};
use crate::ir::{Block, EdgeId, Function, Instruction, Opcode, Schema, Type, Value};
use crate::table::{Span, Table};

/// Whether a pass left the graph's analyses valid.
#[derive(Clone, Copy, PartialEq, Eq, Default)]
pub(crate) enum Edges {
    #[default]
    Kept,
    Changed,
}

#[derive(Default)]
pub(crate) struct Simplifier {
    replacements: Replacements,
    numbering: Numbering,
    /// The edges that the walk has passed and that can be taken.
    is_taken: Table<EdgeId, bool>,
    edges: Edges,
}

impl Simplifier {
    pub(crate) fn run(&mut self, function: &mut Function, schema: &Schema, graph: &Graph) -> Edges {
        self.replacements.reset(function);
        self.numbering.reset(function, schema, graph);
        self.is_taken.reset(function.edges.len(), false);
        self.edges = Edges::Kept;
        for &block in graph.order() {
            if !self.may_be_reached(function, graph, block) {
                function.remove_block(block);
                continue;
            }
            self.merge_parameters(function, graph, block);
            self.simplify_body(Folder { function, schema }, block, graph.region(block));
            self.simplify_terminator(function, block);
            self.replacements.apply_to_edges(function, block);
            function.blocks[block].edge_ids().for_each(|edge| self.is_taken[edge] = true);
        }
        self.edges
    }

    fn may_be_reached(&self, function: &Function, graph: &Graph, block: Block) -> bool {
        let predecessors = graph.predecessors(block);
        // Whether a side entry to a cycle is taken is not known yet.
        let is_side_entry =
            |source| !graph.is_forward(source, block) && !graph.dominates(block, source);
        block == Block::ENTRY
            || !function.body(graph.dominator(block)).is_empty()
                && predecessors.iter().any(|it| self.is_taken[it.edge] || is_side_entry(it.block))
    }

    fn merge_parameters(&mut self, function: &Function, graph: &Graph, block: Block) {
        for (column, &parameter) in function.parameters(block).iter().enumerate() {
            let mut only = None;
            let is_uniform = graph.predecessors(block).iter().all(|it| {
                let argument = || function.list(function.edges[it.edge].arguments)[column];
                if self.is_taken[it.edge] {
                    *only.get_or_insert(argument()) == argument()
                } else {
                    graph.is_forward(it.block, block) || argument() == parameter
                }
            });
            if let Some(only) = only.filter(|_| is_uniform) {
                self.replacements.replace(parameter, only);
            }
        }
    }

    fn simplify_body(&mut self, mut folder: Folder<'_>, block: Block, here: Region) {
        let body = folder.function.blocks[block].body;
        let mut end = body.start;
        for index in body.range() {
            let value = folder.function.schedule[index];
            self.replacements.apply(folder.function, value);
            if !self.is_kept(&mut folder, value, here) {
                continue;
            }
            folder.function.schedule[end as usize] = value;
            end += 1;
            if folder.function[value].opcode == Opcode::Exit {
                self.keep_edges(folder.function, block, 0..0);
                break;
            }
        }
        folder.function.blocks[block].body.end = end;
    }

    #[inline]
    fn is_kept(&mut self, folder: &mut Folder<'_>, value: Value, here: Region) -> bool {
        let mut instruction = folder.function[value];
        while let Some(folded) = folder.fold(&instruction) {
            match folded {
                Folded::Value(result) => {
                    self.replacements.replace(value, result);
                    return false;
                }
                Folded::Instruction(cheaper) => {
                    instruction = cheaper;
                    folder.function.instructions[value] = cheaper;
                }
            }
        }
        if instruction.opcode == Opcode::Guard
            && let Some(truth) = folder.function.as_constant(instruction.args[0])
        {
            let exit = Instruction::new(Opcode::Exit, Type::Void, []).with_site(instruction.site);
            folder.function.instructions[value] = exit;
            return truth == 0;
        }
        let twin = self.numbering.find_or_add(folder.function, value, here);
        twin.inspect(|&twin| self.replacements.replace(value, twin)).is_none()
    }

    fn simplify_terminator(&mut self, function: &mut Function, block: Block) {
        let Some(&last) = function.body(block).last() else { return };
        let terminator = function[last];
        let Some(bits) = function.as_constant(terminator.args[0]) else { return };
        let taken = match terminator.opcode {
            Opcode::Branch => u32::from(bits == 0),
            Opcode::Switch => {
                let case =
                    usize::try_from(bits).ok().and_then(|it| function.cases(&terminator).get(it));
                case.copied().unwrap_or(0)
            }
            _ => return,
        };
        function.instructions[last] = Instruction::new(Opcode::Jump, Type::Void, []);
        self.keep_edges(function, block, taken..taken + 1);
    }

    fn keep_edges(&mut self, function: &mut Function, block: Block, kept: core::ops::Range<u32>) {
        let edges = &mut function.blocks[block].edges;
        if edges.len() != kept.len() {
            *edges = Span { start: edges.start + kept.start, end: edges.start + kept.end };
            self.edges = Edges::Changed;
        }
    }
}
