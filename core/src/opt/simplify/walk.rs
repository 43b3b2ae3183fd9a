//! The walk itself: what happens on entering a block, at each instruction, and at a terminator.

use super::facts::View;
use super::memory::{Access, Finding};
use super::peephole::{Folded, Folder, may_fold};
use super::{Changes, Decision, InferredTypes, Simplifier, Surroundings};
use crate::analysis::{Predecessor, Region};
use crate::ir::{
    Block, Form, Function, Instruction, Memory, Nature, Opcode, Trait, Type, TypeSet, Value,
};
use crate::opt::{Log, Passes, Verdict};
use crate::table::Span;

pub(super) struct Simplification<'a> {
    pub(super) tables: &'a mut Simplifier,
    pub(super) types: &'a mut InferredTypes,
    pub(super) function: &'a mut Function,
    pub(super) around: Surroundings<'a>,
    pub(super) passes: Passes,
    pub(super) log: &'a mut Log,
    pub(super) block: Block,
    /// The instruction that is being looked at.
    pub(super) now: Value,
    pub(super) changes: Changes,
}

/// Borrows the facts, and leaves the walk's other tables free.
macro_rules! view {
    ($walk:ident) => {
        View {
            facts: &mut $walk.tables.facts,
            function: $walk.function,
            schema: $walk.around.schema,
            cfg: $walk.around.cfg,
            expiry: &$walk.tables.expiry,
            block: $walk.block,
            now: $walk.now,
        }
    };
}

impl Simplification<'_> {
    pub(super) fn run(mut self) -> Changes {
        for &block in self.around.cfg.order() {
            self.block = block;
            if self.changes.has_cut_edges && !self.may_be_reached() {
                self.function.remove_block(block);
                continue;
            } else if self.around.is_settled(block) {
                self.pass_over();
                continue;
            }
            self.enter();
            self.simplify_body();
            self.simplify_terminator();
            self.leave();
        }
        let has_loops = !self.around.cfg.retreating_edges().is_empty();
        if self.has_facts() && (has_loops || self.function.may_have_references()) {
            let is_taken = &self.tables.is_taken;
            self.changes.has_new_invariants =
                self.types.invariants.infer(&mut view!(self), self.around, is_taken);
        }
        self.changes
    }

    #[inline]
    fn has_facts(&self) -> bool {
        self.passes.contains(Passes::GUARDS)
    }

    /// Goes through a block in which there is nothing new to find. Its successors learn nothing from it.
    fn pass_over(&mut self) {
        let (tables, function) = (&mut *self.tables, &mut *self.function);
        if tables.memory.tracks_objects() {
            function.defined_in(self.block).for_each(|value| tables.memory.pass(value));
        }
        for index in function.blocks[self.block].body.range() {
            tables.replacements.apply(function, self.around.schema, function.schedule[index]);
        }
        tables.replacements.apply_to_edges(function, self.block);
        function.blocks[self.block].edge_ids().for_each(|edge| tables.is_taken[edge] = true);
    }

    fn may_be_reached(&self) -> bool {
        let (cfg, block) = (self.around.cfg, self.block);
        // Whether a side entry to a cycle is taken is not known yet.
        let is_side_entry =
            |source| !cfg.is_forward(source, block) && !cfg.dominates(block, source);
        let is_open = |predecessor: &Predecessor| {
            self.tables.is_taken[predecessor.edge] || is_side_entry(predecessor.block)
        };
        block == Block::ENTRY
            || !self.function.body(cfg.dominator(block)).is_empty()
                && cfg.predecessors(block).iter().any(is_open)
    }

    fn enter(&mut self) {
        let (cfg, block) = (self.around.cfg, self.block);
        self.now = self.function.body(block)[0];
        self.merge_parameters();
        let (predecessors, is_taken) = (cfg.predecessors(block), &self.tables.is_taken);
        let sources =
            || predecessors.iter().copied().filter(|predecessor| is_taken[predecessor.edge]);
        if self.passes.contains(Passes::MEMORY) {
            self.tables.memory.enter(
                self.function,
                cfg,
                block,
                sources().map(|predecessor| predecessor.block),
            );
            if self.tables.memory.tracks_objects() {
                self.function
                    .parameters(block)
                    .iter()
                    .for_each(|&parameter| self.tables.memory.pass(parameter));
            }
        }
        if !self.passes.contains(Passes::GUARDS) {
            return;
        }
        let mut view = view!(self);
        let columns = view.function.blocks[block].parameters.len();
        let is_join = columns > 0
            && predecessors.iter().all(|predecessor| cfg.is_forward(predecessor.block, block));
        for column in 0..columns {
            self.types.invariants.introduce(&mut view, column, is_join.then(sources));
        }
        let mut entries =
            predecessors.iter().filter(|predecessor| !cfg.dominates(block, predecessor.block));
        if let (Some(only), None) = (entries.next(), entries.next())
            && let branch @ Instruction { opcode: Opcode::Branch, .. } =
                view.function[view.function.terminator(only.block)]
        {
            view.learn(branch.args[0], only.edge.0 == view.function.blocks[only.block].edges.start);
        }
    }

    /// Replaces each parameter that can have only one value.
    fn merge_parameters(&mut self) {
        let (function, cfg) = (&*self.function, self.around.cfg);
        for (column, &parameter) in function.parameters(self.block).iter().enumerate() {
            let mut only = None;
            let is_uniform = cfg.predecessors(self.block).iter().all(|predecessor| {
                let argument = || function.list(function.edges[predecessor.edge].arguments)[column];
                if self.tables.is_taken[predecessor.edge] {
                    *only.get_or_insert(argument()) == argument()
                } else {
                    cfg.is_forward(predecessor.block, self.block) || argument() == parameter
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
        let instruction = self.function[condition];
        let is_opposite = |other: &Instruction| {
            instruction.opcode == Opcode::Compare
                && *other == instruction.with_variant(instruction.condition().negated() as u8)
        };
        for index in arguments.range() {
            let argument = self.function.lists[index];
            if argument == condition {
                self.function.lists[index] = self.function.constant(Type::Bool, truth.into());
            } else if instruction.opcode == Opcode::Not && argument == instruction.args[0]
                || is_opposite(&self.function[argument])
            {
                self.function.lists[index] = self.function.constant(Type::Bool, (!truth).into());
            }
        }
    }

    fn simplify_body(&mut self) {
        let body = self.function.blocks[self.block].body;
        let (mut end, here) = (body.start, self.around.cfg.region(self.block));
        for index in body.range() {
            let mut value = self.function.schedule[index];
            let condition = self.function[value].args[0];
            let mut instruction =
                self.tables.replacements.apply(self.function, self.around.schema, value);
            let opcode = instruction.opcode;
            self.now = value;
            if opcode.is(Trait::TakesBoolean)
                && self.has_facts()
                && self.function[condition].ty == Type::Bool
            {
                self.substitute_truths(value, condition);
                instruction = self.function[value];
            }
            let is_kept = match opcode.nature() {
                Nature::Pure | Nature::Commutative => {
                    self.keeps_computation(value, instruction, here)
                }
                Nature::Reads | Nature::Acts => {
                    self.keeps_action(value, &instruction, condition, here)
                }
                Nature::Ends => true,
            };
            let is_check = is_kept && instruction.site().is_some() && !opcode.is_terminator();
            if is_check && matches!(opcode.form(), Form::Checked | Form::Division) {
                value = self.exit_for_arithmetic(value).unwrap_or(value);
            }
            self.function.schedule[end as usize] = value;
            end += u32::from(is_kept);
            if is_check && self.function[value].opcode == Opcode::Exit {
                self.keep_edges(0..0);
                break;
            }
        }
        self.function.blocks[self.block].body.end = end;
    }

    #[inline(always)]
    fn keeps_computation(
        &mut self,
        value: Value,
        mut instruction: Instruction,
        here: Region,
    ) -> bool {
        use Opcode::{Checked, Compare, Overflows, TypeTest};
        if may_fold(self.function, &instruction) {
            if let Some(result) = self.fold(value) {
                return self.replace(value, result);
            }
            instruction = self.function[value];
        }
        if matches!(instruction.opcode, Checked | Compare | Overflows | TypeTest)
            && self.has_facts()
        {
            if let Some(result) = self.decide_test(value) {
                return self.replace(value, result);
            }
            instruction = self.function[value];
        }
        let (schema, is_box) = (self.around.schema, instruction.opcode == Opcode::Box);
        let context = (&*self.function, schema, &self.tables.expiry);
        if !(is_box && schema.has_identity(instruction.box_rule()))
            && let Some(twin) = self.tables.gvn.find_or_add(context, value, &instruction, here)
        {
            return self.replace_by_twin(value, twin);
        }
        if (instruction.site().is_some() || is_box || self.tables.memory.tracks_objects())
            && !self.is_kept_by_memory(value, &instruction)
        {
            return false;
        }
        if self.has_facts() {
            view!(self).observe_computation(value, &instruction);
        }
        true
    }

    /// `condition` is the first operand as it was before replacement.
    #[inline(always)]
    fn keeps_action(
        &mut self,
        value: Value,
        instruction: &Instruction,
        condition: Value,
        here: Region,
    ) -> bool {
        let (gvn, context) =
            (&mut self.tables.gvn, (&*self.function, self.around.schema, &self.tables.expiry));
        let twin = match instruction.opcode {
            Opcode::State => return true,
            Opcode::Call => gvn.find_or_add_call(context, value, here),
            Opcode::Guard if let Some(truth) = self.function.as_constant(instruction.args[0]) => {
                self.settle_guard(value, condition, truth != 0);
                return truth == 0;
            }
            Opcode::Load | Opcode::Borrow
                if !Memory::Immutable.classes().contains(instruction.alias_class().set()) =>
            {
                None
            }
            Opcode::Guard | Opcode::Load | Opcode::Borrow => {
                gvn.find_or_add(context, value, instruction, here)
            }
            opcode if opcode.is(Trait::AboutObject) => {
                if self.concerns_no_object(value) {
                    return false;
                }
                None
            }
            _ => None,
        };
        if let Some(twin) = twin {
            return self.replace_by_twin(value, twin);
        }
        if !self.is_kept_by_memory(value, instruction) {
            return false;
        }
        if self.has_facts() {
            self.observe_action(instruction);
        }
        true
    }

    /// Whether an instruction that is [about an object](Trait::AboutObject) has nothing to do.
    #[inline(never)]
    fn concerns_no_object(&mut self, value: Value) -> bool {
        let (instruction, schema) = (self.function[value], self.around.schema);
        let reference = instruction.args[instruction.opcode.arity() - 1];
        let Instruction { opcode: source, .. } = self.function[reference];
        let rule = (source == Opcode::Box).then(|| self.function[reference].box_rule());
        let types = if self.has_facts() { view!(self).types(reference) } else { TypeSet::ANY };
        let cause = match instruction.opcode {
            Opcode::HasType => return rule.is_some(),
            Opcode::KeepAlive => {
                return source == Opcode::Constant
                    || rule.is_some_and(|rule| !schema.has_identity(rule));
            }
            Opcode::Drop | Opcode::TryDrop => {
                let is_plain =
                    source.is_floating() || rule.is_some() || !schema.may_finalize(types);
                is_plain.then_some("no finalizer depends on it")
            }
            _ => (source == Opcode::Constant || schema.is_immediate(types))
                .then_some("its value is an immediate"),
        };
        cause
            .inspect(|cause| {
                self.log.note(Passes::SIMPLIFY, Verdict::Removed, self.function, value, cause)
            })
            .is_some()
    }

    fn replace_by_twin(&mut self, value: Value, twin: Value) -> bool {
        let instruction = &self.function[value];
        if instruction.site().is_some() && instruction.opcode != Opcode::Call {
            let cause = "the same check has passed";
            self.log.note(Passes::SIMPLIFY, Verdict::Removed, self.function, value, cause);
        }
        // Memory may have known the twin's value after it was numbered.
        self.replace(value, self.tables.replacements.resolve(twin))
    }

    #[inline]
    fn replace(&mut self, value: Value, result: Value) -> bool {
        self.tables.replacements.replace(value, result);
        false
    }

    /// Rewrites the instruction in place, unless a value can stand for it.
    #[inline(never)]
    fn fold(&mut self, value: Value) -> Option<Value> {
        let mut instruction = self.function[value];
        loop {
            let folded = Folder { function: self.function, schema: self.around.schema }
                .fold(&instruction)?;
            // No rule keeps a site.
            if instruction.site().is_some() {
                let is_gone = matches!(folded, Folded::Value(_));
                let verdict = if is_gone { Verdict::Removed } else { Verdict::Changed };
                let cause = "its check cannot fail";
                self.log.note(Passes::SIMPLIFY, verdict, self.function, value, cause);
            }
            match folded {
                Folded::Value(result) => return Some(result),
                Folded::Instruction(cheaper) => instruction = cheaper,
            }
            self.function.redefine(value, instruction);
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
        self.tables.decisions.note(condition, decision);
    }

    #[inline(never)]
    fn decide_test(&mut self, value: Value) -> Option<Value> {
        let (instruction, view) = (self.function[value], view!(self));
        if instruction.opcode == Opcode::Checked && view.always_fits(&instruction) {
            self.log.note(Passes::GUARDS, Verdict::Removed, self.function, value, "its range fits");
            self.function.redefine(
                value,
                Instruction::new(
                    instruction.arithmetic().wrapping(),
                    instruction.ty,
                    [instruction.args[0], instruction.args[1]],
                ),
            );
            return self.fold(value);
        }
        let (truth, cause) = view.decide(&instruction)?;
        let source = view.source(instruction.args[0]);
        self.note_decision(value, (cause, source));
        Some(self.function.constant(Type::Bool, truth.into()))
    }

    #[inline]
    fn observe_action(&mut self, instruction: &Instruction) {
        let mut view = view!(self);
        match instruction.opcode {
            Opcode::Guard => view.learn(instruction.args[0], true),
            Opcode::HasType => view.add_types(instruction.args[0], instruction.types()),
            Opcode::Call | Opcode::TailCall => {
                for index in instruction.list().range() {
                    self.types.argument_types[index] = view.types(view.function.lists[index]);
                }
            }
            _ => {}
        }
    }

    /// Removed, or hoisted if what makes it needless runs before its loop.
    fn verdict(&self, source: Option<Block>) -> Verdict {
        let is_outside = self
            .around
            .loops
            .zip(source)
            .is_some_and(|(loops, block)| loops.depth(block) < loops.depth(self.block));
        if is_outside { Verdict::Hoisted } else { Verdict::Removed }
    }

    fn settle_guard(&mut self, guard: Value, condition: Value, passes: bool) {
        let decision = self.tables.decisions.of(condition);
        let pass = if decision.is_some() { Passes::GUARDS } else { Passes::SIMPLIFY };
        if passes {
            let (cause, source) = decision.unwrap_or(("it cannot fail", None));
            self.log.note(pass, self.verdict(source), self.function, guard, cause);
        } else {
            let exit = self.note_failure(pass, guard);
            self.function.redefine(guard, exit);
        }
    }

    /// Two constants that folding has left must overflow, and a division by zero must fail too. The exit is a new
    /// value, as a cycle that is cut off may still be walked, and use the old one.
    fn exit_for_arithmetic(&mut self, value: Value) -> Option<Value> {
        let instruction = &self.function[value];
        let right =
            instruction.site().and_then(|_| self.function.as_constant(instruction.args[1]))?;
        if right != 0 || instruction.opcode == Opcode::Checked {
            self.function.as_constant(instruction.args[0])?;
        }
        let exit = self.note_failure(Passes::SIMPLIFY, value);
        Some(self.function.add(exit, self.function.position(value)))
    }

    /// Gives the exit that stands for a check that must fail.
    #[cold]
    fn note_failure(&mut self, pass: Passes, check: Value) -> Instruction {
        let cause = "it must fail, so what follows is gone";
        self.log.note(pass, Verdict::Changed, self.function, check, cause);
        Instruction::new(Opcode::Exit, Type::Void, []).with_site(self.function[check].site)
    }

    #[inline(always)]
    fn is_kept_by_memory(&mut self, value: Value, instruction: &Instruction) -> bool {
        !self.passes.contains(Passes::MEMORY)
            || self.tables.memory.can_skip(instruction)
            || self.consult_memory(value)
    }

    #[inline(never)]
    fn consult_memory(&mut self, value: Value) -> bool {
        self.tables.memory.pass(value);
        if self.function[value].opcode == Opcode::Exchange {
            self.weaken_exchange(value);
        }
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
                    self.function.redefine(store, Instruction::new(Opcode::Nop, Type::Void, []));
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

    /// An exchange is a plain store if what it overwrites is known, and has no count.
    #[cold]
    fn weaken_exchange(&mut self, exchange: Value) {
        let instruction = self.function[exchange];
        let Some(old) =
            self.tables.memory.content(Access::of(self.function, self.around.schema, &instruction))
        else {
            return;
        };
        if self.function.as_constant(old).is_some()
            || self.has_facts()
                && !self.around.schema.counting().needs_count(view!(self).types(old))
        {
            let cause = "what it overwrites has no count";
            self.log.note(Passes::MEMORY, Verdict::Changed, self.function, exchange, cause);
            self.replace(exchange, old);
            self.function.redefine(
                exchange,
                Instruction { opcode: Opcode::Store, ty: Type::Void, ..instruction },
            );
        }
    }

    fn simplify_terminator(&mut self) {
        let last = self.function.terminator(self.block);
        let terminator = self.function[last];
        if terminator.opcode == Opcode::TailCall && self.has_facts() {
            return self.observe_action(&terminator);
        }
        let Some(bits) = self.function.as_constant(terminator.args[0]) else { return };
        let taken = match terminator.opcode {
            Opcode::Branch => u32::from(bits == 0),
            Opcode::Switch => {
                let case = usize::try_from(bits)
                    .ok()
                    .and_then(|index| self.function.cases(&terminator).get(index));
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
            self.changes.has_cut_edges = true;
        }
    }
}
