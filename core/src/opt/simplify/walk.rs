//! The walk itself: what happens on entering a block, at each instruction, and at a terminator.

use super::facts::View;
use super::fold::{Folded, Folder};
use super::memory::Finding;
use super::{Aftermath, Decision, Simplifier, Surroundings};
use crate::analysis::Predecessor;
use crate::ir::{Block, Function, Instruction, Opcode, Type, Value};
use crate::opt::{Log, Passes, Verdict};
use crate::table::Span;

pub(super) struct Walk<'a> {
    pub(super) tables: &'a mut Simplifier,
    pub(super) function: &'a mut Function,
    pub(super) around: Surroundings<'a>,
    pub(super) passes: Passes,
    pub(super) log: &'a mut Log,
    pub(super) block: Block,
    pub(super) aftermath: Aftermath,
}

/// Borrows the facts, and leaves the walk's other tables free.
macro_rules! view {
    ($walk:ident) => {
        View {
            facts: &mut $walk.tables.facts,
            function: $walk.function,
            schema: $walk.around.schema,
            graph: $walk.around.graph,
            block: $walk.block,
        }
    };
}

impl Walk<'_> {
    pub(super) fn run(mut self) -> Aftermath {
        for &block in self.around.graph.order() {
            self.block = block;
            if !self.may_be_reached() {
                self.function.remove_block(block);
                continue;
            }
            self.enter();
            self.simplify_body();
            self.simplify_terminator();
            self.leave();
        }
        if self.has_facts() {
            let is_taken = &self.tables.is_taken;
            self.aftermath.has_new_invariants =
                self.tables.invariants.infer(&mut view!(self), |it| is_taken[it.edge]);
        }
        self.aftermath
    }

    #[inline]
    fn has_facts(&self) -> bool {
        self.passes.contains(Passes::GUARDS)
    }

    fn may_be_reached(&self) -> bool {
        let (graph, block) = (self.around.graph, self.block);
        // Whether a side entry to a cycle is taken is not known yet.
        let is_side_entry =
            |source| !graph.is_forward(source, block) && !graph.dominates(block, source);
        let is_open = |it: &Predecessor| self.tables.is_taken[it.edge] || is_side_entry(it.block);
        block == Block::ENTRY
            || !self.function.body(graph.dominator(block)).is_empty()
                && graph.predecessors(block).iter().any(is_open)
    }

    fn enter(&mut self) {
        let (graph, block) = (self.around.graph, self.block);
        self.merge_parameters();
        let (predecessors, is_taken) = (graph.predecessors(block), &self.tables.is_taken);
        let sources = || predecessors.iter().copied().filter(|it| is_taken[it.edge]);
        if self.passes.contains(Passes::MEMORY) {
            self.tables.memory.enter(self.function, graph, block, sources().map(|it| it.block));
            self.function
                .parameters(block)
                .iter()
                .for_each(|&parameter| self.tables.memory.pass(parameter));
        }
        if !self.passes.contains(Passes::GUARDS) {
            return;
        }
        let mut view = view!(self);
        let is_join = predecessors.iter().all(|it| graph.is_forward(it.block, block));
        for column in 0..view.function.parameters(block).len() {
            self.tables.invariants.introduce(&mut view, column, is_join.then(sources));
        }
        let mut entries = predecessors.iter().filter(|it| !graph.dominates(block, it.block));
        if let (Some(only), None) = (entries.next(), entries.next())
            && let branch @ Instruction { opcode: Opcode::Branch, .. } =
                view.function[view.function.terminator(only.block)]
        {
            view.learn(branch.args[0], only.edge.0 == view.function.blocks[only.block].edges.start);
        }
    }

    /// Replaces each parameter that can have only one value.
    fn merge_parameters(&mut self) {
        let (function, graph) = (&*self.function, self.around.graph);
        for (column, &parameter) in function.parameters(self.block).iter().enumerate() {
            let mut only = None;
            let is_uniform = graph.predecessors(self.block).iter().all(|it| {
                let argument = || function.list(function.edges[it.edge].arguments)[column];
                if self.tables.is_taken[it.edge] {
                    *only.get_or_insert(argument()) == argument()
                } else {
                    graph.is_forward(it.block, self.block) || argument() == parameter
                }
            });
            if let Some(only) = only.filter(|_| is_uniform) {
                self.tables.replacements.replace(parameter, only);
            }
        }
    }

    fn leave(&mut self) {
        self.tables.replacements.apply_to_edges(self.function, self.block);
        let terminator = self.function[self.function.terminator(self.block)];
        for (number, edge) in self.function.blocks[self.block].edge_ids().enumerate() {
            self.tables.is_taken[edge] = true;
            if terminator.opcode == Opcode::Branch && self.has_facts() {
                self.pass_condition(
                    self.function.edges[edge].arguments,
                    terminator.args[0],
                    number == 0,
                );
            }
        }
        if self.passes.contains(Passes::MEMORY) {
            self.tables.memory.leave(self.block);
        }
    }

    /// An edge that carries its own branch's condition, or the opposite, carries a constant.
    fn pass_condition(&mut self, arguments: Span, condition: Value, truth: bool) {
        let it = self.function[condition];
        let is_opposite = |other: &Instruction| {
            it.opcode == Opcode::Compare
                && *other == it.with_variant(it.condition().negated() as u8)
        };
        for index in arguments.range() {
            let argument = self.function.lists[index];
            if argument == condition {
                self.function.lists[index] = self.function.constant(Type::Bool, truth.into());
            } else if it.opcode == Opcode::Not && argument == it.args[0]
                || is_opposite(&self.function[argument])
            {
                self.function.lists[index] = self.function.constant(Type::Bool, (!truth).into());
            }
        }
    }

    fn simplify_body(&mut self) {
        let body = self.function.blocks[self.block].body;
        let mut end = body.start;
        for index in body.range() {
            let value = self.function.schedule[index];
            let condition = self.function[value].args[0];
            self.tables.replacements.apply(self.function, value);
            if !self.is_kept(value, condition) {
                continue;
            }
            self.function.schedule[end as usize] = value;
            end += 1;
            if self.function[value].opcode == Opcode::Exit {
                self.keep_edges(0..0);
                break;
            }
        }
        self.function.blocks[self.block].body.end = end;
    }

    /// `condition` is the first operand as it was before replacement.
    #[inline]
    fn is_kept(&mut self, value: Value, condition: Value) -> bool {
        if self.has_facts() {
            self.substitute_truths(value, condition);
        }
        if let Some(result) = self.fold(value).or_else(|| self.decide(value)) {
            return self.replace(value, result);
        }
        let it = self.function[value];
        if it.opcode == Opcode::Guard
            && let Some(truth) = self.function.as_constant(it.args[0])
        {
            self.settle_guard(value, condition, truth != 0);
            return truth == 0;
        }
        let here = self.around.graph.region(self.block);
        if let Some(twin) =
            self.tables.numbering.find_or_add(self.function, self.around.schema, value, here)
        {
            if it.site().is_some() && it.opcode != Opcode::Call {
                self.log.note(
                    Passes::SIMPLIFY,
                    Verdict::Removed,
                    self.function,
                    value,
                    "the same check has passed",
                );
            }
            // Memory may have known the twin's value after it was numbered.
            return self.replace(value, self.tables.replacements.resolve(twin));
        }
        if self.passes.contains(Passes::MEMORY) && !self.is_kept_by_memory(value) {
            return false;
        }
        if self.has_facts() {
            self.observe(value);
        }
        true
    }

    #[inline]
    fn replace(&mut self, value: Value, result: Value) -> bool {
        self.tables.replacements.replace(value, result);
        false
    }

    /// Rewrites the instruction in place, unless a value can stand for it.
    #[inline(always)]
    fn fold(&mut self, value: Value) -> Option<Value> {
        if Folder::has_rules(self.function[value].opcode) {
            self.fold_by_rules(value)
        } else {
            None
        }
    }

    fn fold_by_rules(&mut self, value: Value) -> Option<Value> {
        let mut it = self.function[value];
        loop {
            match (Folder { function: self.function, schema: self.around.schema }).fold(&it)? {
                Folded::Value(result) => return Some(result),
                Folded::Instruction(cheaper) => it = cheaper,
            }
            self.function.redefine(value, it);
        }
    }

    fn substitute_truths(&mut self, value: Value, condition: Value) {
        for (index, operand) in self.function[value]
            .args
            .into_iter()
            .enumerate()
            .take(self.function[value].opcode.arity())
        {
            if self.function[operand].ty == Type::Bool
                && self.function[value].opcode != Opcode::SecondResult
                && let Some((truth, source)) = view!(self).truth(operand)
            {
                self.function.instructions[value].args[index] =
                    self.function.constant(Type::Bool, truth.into());
                self.note_decision(
                    if index == 0 { condition } else { operand },
                    ("an earlier check or branch decides it", Some(source)),
                );
            }
        }
    }

    fn note_decision(&mut self, condition: Value, decision: Decision) {
        if let Some(slot) = self.tables.decisions.get_mut(condition.index()) {
            *slot = Some(decision);
        }
    }

    #[inline]
    fn decide(&mut self, value: Value) -> Option<Value> {
        if !self.has_facts() {
            return None;
        }
        let (it, view) = (self.function[value], view!(self));
        if it.opcode == Opcode::Checked && view.always_fits(&it) {
            self.log.note(Passes::GUARDS, Verdict::Removed, self.function, value, "its range fits");
            self.function.redefine(
                value,
                Instruction::new(it.arithmetic().wrapping(), it.ty, [it.args[0], it.args[1]]),
            );
            return self.fold(value);
        }
        let (truth, cause) = view.decide(&it)?;
        let source = view.source(it.args[0]);
        self.note_decision(value, (cause, source));
        Some(self.function.constant(Type::Bool, truth.into()))
    }

    fn observe(&mut self, value: Value) {
        let mut view = view!(self);
        view.observe(value);
        if view.function[value].opcode == Opcode::Call {
            for index in view.function[value].list().range() {
                self.tables.argument_types[index] = view.types(view.function.lists[index]);
            }
        }
    }

    /// Removed, or hoisted if what makes it needless runs before its loop.
    fn verdict(&self, source: Option<Block>) -> Verdict {
        let is_outside = self
            .around
            .loops
            .zip(source)
            .is_some_and(|(loops, it)| loops.depth(it) < loops.depth(self.block));
        if is_outside { Verdict::Hoisted } else { Verdict::Removed }
    }

    fn settle_guard(&mut self, guard: Value, condition: Value, passes: bool) {
        let decision = self.tables.decisions.get(condition).copied().flatten();
        let pass = if decision.is_some() { Passes::GUARDS } else { Passes::SIMPLIFY };
        if passes {
            let (cause, source) = decision.unwrap_or(("it cannot fail", None));
            self.log.note(pass, self.verdict(source), self.function, guard, cause);
        } else {
            self.log.note(
                pass,
                Verdict::Changed,
                self.function,
                guard,
                "it must fail, so what follows is gone",
            );
            let exit =
                Instruction::new(Opcode::Exit, Type::Void, []).with_site(self.function[guard].site);
            self.function.redefine(guard, exit);
        }
    }

    #[inline]
    fn is_kept_by_memory(&mut self, value: Value) -> bool {
        if self.tables.memory.can_skip(&self.function[value]) {
            return true;
        }
        self.tables.memory.pass(value);
        let (source, cause) =
            match self.tables.memory.visit(self.function, self.around.schema, self.block, value) {
                Finding::Nothing => return true,
                Finding::Overwrites(store) => {
                    self.log.note(
                        Passes::MEMORY,
                        Verdict::Removed,
                        self.function,
                        store,
                        "it is overwritten unseen",
                    );
                    // Any instruction that need not run will do: the sweep takes it out of the schedule.
                    self.function
                        .redefine(store, Instruction::new(Opcode::StackPointer, Type::I64, []));
                    return true;
                }
                Finding::Loaded(known, source) => {
                    self.replace(value, known);
                    (source, "the value is known")
                }
                Finding::Redundant(source) if self.function[value].opcode == Opcode::Assume => {
                    (source, "nothing can have invalidated the code since the last")
                }
                Finding::Redundant(source) => (source, "memory holds that already"),
            };
        self.log.note(Passes::MEMORY, self.verdict(Some(source)), self.function, value, cause);
        false
    }

    fn simplify_terminator(&mut self) {
        let last = self.function.terminator(self.block);
        let terminator = self.function[last];
        let Some(bits) = self.function.as_constant(terminator.args[0]) else { return };
        let taken = match terminator.opcode {
            Opcode::Branch => u32::from(bits == 0),
            Opcode::Switch => {
                let case = usize::try_from(bits)
                    .ok()
                    .and_then(|it| self.function.cases(&terminator).get(it));
                case.copied().unwrap_or(0)
            }
            _ => return,
        };
        self.log.note(
            Passes::SIMPLIFY,
            Verdict::Removed,
            self.function,
            last,
            "it always goes one way",
        );
        self.function.redefine(last, Instruction::new(Opcode::Jump, Type::Void, []));
        self.keep_edges(taken..taken + 1);
    }

    fn keep_edges(&mut self, kept: core::ops::Range<u32>) {
        let edges = &mut self.function.blocks[self.block].edges;
        if edges.len() != kept.len() {
            *edges = Span { start: edges.start + kept.start, end: edges.start + kept.end };
            self.aftermath.has_cut_edges = true;
        }
    }
}
