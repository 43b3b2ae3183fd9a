//! Passes raw values in place of boxes from block to block, and so around loops.
//!
//! A parameter whose types all belong to one box rule becomes a raw one, boxed again at the top of its
//! block. Its edges unbox. Folding then cancels the pairs.

use alloc::vec::Vec;

use super::{Passes, Verdict, Workbench};
use crate::ir::{Block, BoxRule, Builder, Effects, Function, Instruction, Opcode, Schema, Value};
use crate::table::Table;

/// Each round follows boxes along one more retreating edge, and looks at every parameter.
const MOST_ROUNDS: usize = 8;

#[derive(Default)]
pub(crate) struct Unboxer {
    rules: Table<Value, Option<BoxRule>>,
    /// Each parameter that is unboxed, with its place in `Function::lists`.
    chosen: Vec<(Value, usize)>,
}

impl Unboxer {
    /// Says whether it changed anything.
    pub(crate) fn run(
        &mut self,
        function: &mut Function,
        schema: &Schema,
        bench: &mut Workbench,
    ) -> bool {
        if !function.may_have(&[Opcode::Box]) {
            return false;
        }
        self.rules.reset(function.value_count(), None);
        self.chosen.clear();
        let may_allocate = !function.has_derived_pointers();
        for _ in 0..MOST_ROUNDS {
            if !self.choose(function, schema, bench, may_allocate) {
                break;
            }
        }
        if self.chosen.is_empty() {
            return false;
        }
        for &(parameter, _) in &self.chosen {
            bench.log.note(
                Passes::UNBOX,
                Verdict::Changed,
                function,
                parameter,
                "every edge brings the same kind of box",
            );
        }
        let mut b = Builder::resume(function, schema);
        bench.graph.order().iter().for_each(|&block| self.rebuild(&mut b, block));
        for &(parameter, index) in &self.chosen {
            function.lists[index] = function[parameter].args[0];
        }
        true
    }

    /// It pays only where some edge would otherwise make a box. Says whether to look again.
    fn choose(
        &mut self,
        function: &Function,
        schema: &Schema,
        bench: &Workbench,
        may_allocate: bool,
    ) -> bool {
        let before = self.chosen.len();
        for &block in &bench.graph.order()[1..] {
            for (column, index) in function.blocks[block].parameters.range().enumerate() {
                let parameter = function.lists[index];
                if !function[parameter].ty.is_reference() || self.rules[parameter].is_some() {
                    continue;
                }
                let types = bench.simplifier.invariants.types(parameter);
                let arguments = bench
                    .graph
                    .predecessors(block)
                    .iter()
                    .map(|it| function.list(function.edges[it.edge].arguments)[column]);
                let mut rules = arguments.filter_map(|it| {
                    if function[it].opcode == Opcode::Box {
                        Some(function[it].box_rule())
                    } else {
                        self.rules[it]
                    }
                });
                let fits = |&rule: &BoxRule| {
                    schema[rule].types.contains(types)
                        && (may_allocate || schema[rule].effects == Effects::PURE)
                };
                self.rules[parameter] = rules.find(fits);
                self.chosen.extend(self.rules[parameter].map(|_| (parameter, index)));
            }
        }
        self.chosen.len() > before && !bench.graph.retreating_edges().is_empty()
    }

    fn rebuild(&self, b: &mut Builder<'_>, block: Block) {
        let (body, edges) = b.reopen(block);
        for index in b.function.blocks[block].parameters.range() {
            let parameter = b.function.lists[index];
            if let Some(rule) = self.rules[parameter] {
                let raw = b.function.add_parameter(b.schema()[rule].raw);
                let boxed = Instruction::new(Opcode::Box, b.type_of(parameter), [raw]);
                b.function.redefine(parameter, boxed.with_immediate(rule.0.into()));
                b.keep(parameter);
            }
        }
        let terminator = body.end as usize - 1;
        b.function.schedule.extend_from_within(body.start as usize..terminator);
        for edge in b.function.blocks[block].edge_ids() {
            let edge = b.function.edges[edge];
            for (argument, parameter) in
                edge.arguments.range().zip(b.function.blocks[edge.target].parameters.range())
            {
                if let Some(rule) = self.rules[b.function.lists[parameter]] {
                    b.function.lists[argument] = b.unbox(rule, b.function.lists[argument]);
                }
            }
        }
        b.keep(b.function.schedule[terminator]);
        b.close(edges);
    }
}
