//! Phi unboxing, as in V8's Maglev: passes raw values in place of boxes from block to block, and so around loops.
//!
//! ```text
//!     b = box number(x)                   b = box number(x)
//!     jump loop(b)                        jump loop(x)
//! loop(p: traced):                 =>  loop(raw: f64):
//!                                         p = box number(raw)
//!     y = unbox number(p)
//!     z = fadd y, y                       z = fadd raw, raw
//! ```
//!
//! A parameter whose types all belong to one box rule becomes a raw one, which is boxed again at the top of its block.
//! Its edges unbox. Each `unbox` of a `box` is cancelled on the way, so nothing is left to simplify, and DCE removes the boxes.
//!
//! A box that allocates needs a place where a collection may run. One whose identity the program can see must be
//! [movable](moves) on every edge.

mod moves;

use self::moves::MovableBoxes;
use super::box_identity::is_copyable;
use super::{Outcome, Pass, PassContext, Passes, Replacements, UniqueBoxes, Verdict};
use crate::analysis::{Cfg, CollectionPoints};
use crate::ir::{
    Block, BoxRule, Builder, Effects, Error, Function, Instruction, Opcode, Schema, Value,
};
use crate::list::List;
use crate::table::Table;

/// Each round follows boxes along one more retreating edge, and looks at every parameter.
const MOST_ROUNDS: usize = 8;

/// A parameter that is to be unboxed.
#[derive(Clone, Copy)]
struct UnboxedPhi {
    parameter: Value,
    block: Block,
    column: usize,
}

impl UnboxedPhi {
    fn arguments(self, function: &Function, cfg: &Cfg) -> impl Iterator<Item = Value> {
        let edges = cfg.predecessors(self.block).iter().map(|source| &function.edges[source.edge]);
        edges.map(move |edge| function.list(edge.arguments)[self.column])
    }
}

#[derive(Default)]
pub(crate) struct Unboxer {
    cancelled: Replacements,
    rules: Table<Value, Option<BoxRule>>,

    chosen: List<UnboxedPhi>,
    movable: MovableBoxes,
}

impl Pass for Unboxer {
    fn applies(function: &Function, _: &Schema, _: &PassContext) -> bool {
        function.may_have(&[Opcode::Box])
    }

    fn run(
        &mut self,
        function: &mut Function,
        schema: &Schema,
        context: &mut PassContext,
    ) -> Result<Outcome, Error> {
        if UniqueBoxes::are_present(function, schema) {
            context.require_uses(function, schema);
        }
        self.rules.reset(function.value_count(), None);
        self.chosen.clear();
        for _ in 0..MOST_ROUNDS {
            if !self.choose(function, schema, context) {
                break;
            }
        }
        self.keep_collections_safe(function, schema, context);
        self.keep_identities(function, schema, context);
        if self.chosen.is_empty() {
            return Ok(Outcome::Unchanged);
        }
        for &UnboxedPhi { parameter, .. } in &self.chosen {
            context.log.note(
                Passes::UNBOX,
                Verdict::Changed,
                function,
                parameter,
                "every edge brings the same kind of box",
            );
        }
        // The ranges of integers are news.
        let is_integer = |phi: &UnboxedPhi| {
            self.rules[phi.parameter].is_some_and(|rule| schema[rule].raw.is_integer())
        };
        context.types.is_ahead |= self.chosen.iter().any(is_integer);
        self.cancelled.reset(function);
        let mut b = Builder::resume(function, schema);
        context.cfg.order().iter().for_each(|&block| self.rebuild(&mut b, block));
        for &UnboxedPhi { parameter, block, column } in &self.chosen {
            let index = function.blocks[block].parameters.start as usize + column;
            function.lists[index] = function[parameter].args[0];
        }
        Ok(Outcome::Changed)
    }
}

impl Unboxer {
    /// It pays only where some edge would otherwise make a box. Says whether to look again.
    fn choose(&mut self, function: &Function, schema: &Schema, context: &PassContext) -> bool {
        let before = self.chosen.len();
        for &block in &context.cfg.order()[1..] {
            for (column, &parameter) in function.parameters(block).iter().enumerate() {
                if !function[parameter].ty.is_reference() || self.rules[parameter].is_some() {
                    continue;
                }
                let (phi, types) = (
                    UnboxedPhi { parameter, block, column },
                    context.types.invariants.types(parameter),
                );
                let arguments = phi.arguments(function, &context.cfg);
                let mut rules = arguments.filter_map(|argument| self.rule_of(function, argument));
                let rule = rules.find(|&rule| schema[rule].types.contains(types));
                self.rules[parameter] = rule;
                self.chosen.extend(rule.map(|_| phi));
            }
        }
        self.chosen.len() > before && !context.cfg.retreating_edges().is_empty()
    }

    /// The rule by which a value is made, if it is a box or will be.
    fn rule_of(&self, function: &Function, value: Value) -> Option<BoxRule> {
        if function[value].opcode == Opcode::Box {
            Some(function[value].box_rule())
        } else {
            self.rules[value]
        }
    }

    /// Takes back the choices that fail a test. Says whether there were any.
    fn refuse(
        &mut self,
        function: &Function,
        context: &mut PassContext,
        cause: &'static str,
        fails: impl Fn(&Self, &PassContext, UnboxedPhi, BoxRule) -> bool,
    ) -> bool {
        let before = self.chosen.len();
        let mut chosen = core::mem::take(&mut self.chosen);
        chosen.retain(|&phi| {
            let is_refused =
                self.rules[phi.parameter].is_some_and(|rule| fails(self, context, phi, rule));
            if is_refused {
                self.rules[phi.parameter] = None;
                context.log.note(Passes::UNBOX, Verdict::Refused, function, phi.parameter, cause);
            }
            !is_refused
        });
        self.chosen = chosen;
        self.chosen.len() < before
    }

    fn any_rule(&self, test: impl Fn(BoxRule) -> bool) -> bool {
        self.chosen.iter().any(|phi| self.rules[phi.parameter].is_some_and(&test))
    }

    fn keep_collections_safe(
        &mut self,
        function: &Function,
        schema: &Schema,
        context: &mut PassContext,
    ) {
        let allocates = |rule: BoxRule| schema[rule].effects != Effects::PURE;
        if self.any_rule(allocates) {
            context.require_collection_points(function, schema);
            self.refuse(
                function,
                context,
                CollectionPoints::obstacle(schema),
                |_, context, phi, rule| {
                    allocates(rule)
                        && !context.collection_points.is_safe(function.body(phi.block)[0])
                },
            );
        }
    }

    fn keep_identities(&mut self, function: &Function, schema: &Schema, context: &mut PassContext) {
        const CAUSE: &str = "a box that it may be has an identity, and another name";
        let is_unique = |rule| !is_copyable(schema, rule);
        if !self.any_rule(is_unique) {
            return;
        }
        let mut movable = core::mem::take(&mut self.movable);
        movable.compute(function, schema, &context.cfg, |value| {
            self.rule_of(function, value).is_some_and(is_unique)
        });
        let is_shared = |this: &Self, context: &PassContext, phi: UnboxedPhi, rule| {
            let is_moved = |argument| {
                this.rule_of(function, argument) == Some(rule) && movable.is_movable(argument)
            };
            is_unique(rule) && !phi.arguments(function, &context.cfg).all(is_moved)
        };
        // A parameter that stays a box may be what another is given.
        if (0..MOST_ROUNDS).all(|_| self.refuse(function, context, CAUSE, is_shared)) {
            self.refuse(function, context, CAUSE, |_, _, _, rule| is_unique(rule));
        }
        self.movable = movable;
    }

    fn rebuild(&mut self, b: &mut Builder<'_>, block: Block) {
        let ((body, edges), schema) = (b.reopen(block), b.schema());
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
        for index in body.range() {
            let value = b.function.schedule[index];
            let opcode = self.cancelled.apply(b.function, schema, value).opcode;
            if index < terminator && !(is_about_box(opcode) && self.cancel(b, value)) {
                b.keep(value);
            }
        }
        self.cancelled.apply_to_edges(b.function, block);
        for edge in b.function.blocks[block].edge_ids() {
            let edge = b.function.edges[edge];
            for (argument, parameter) in
                edge.arguments.range().zip(b.function.blocks[edge.target].parameters.range())
            {
                if let Some(rule) = self.rules[b.function.lists[parameter]] {
                    let boxed = b.function.lists[argument];
                    b.function.lists[argument] =
                        content(b.function, boxed, rule).unwrap_or_else(|| b.unbox(rule, boxed));
                }
            }
        }
        b.keep(b.function.schedule[terminator]);
        b.close(edges);
    }

    /// Says whether an instruction is needless, now that its operand may be a box.
    fn cancel(&mut self, b: &Builder<'_>, value: Value) -> bool {
        let instruction = b.function[value];
        let operand = instruction.args[0];
        match instruction.opcode {
            Opcode::Unbox => content(b.function, operand, instruction.box_rule())
                .inspect(|&raw| self.cancelled.replace(value, raw))
                .is_some(),
            _ => {
                let boxed = &b.function[operand];
                boxed.opcode == Opcode::Box
                    && (instruction.opcode != Opcode::KeepAlive
                        || !b.schema().has_identity(boxed.box_rule()))
            }
        }
    }
}

/// Whether it takes a box apart, or says something of one that its being a box says already.
fn is_about_box(opcode: Opcode) -> bool {
    matches!(
        opcode,
        Opcode::Unbox | Opcode::HasType | Opcode::KeepAlive | Opcode::Drop | Opcode::TryDrop
    )
}

/// What a value holds, if it is a box of this rule.
fn content(function: &Function, boxed: Value, rule: BoxRule) -> Option<Value> {
    let boxed = &function[boxed];
    (boxed.opcode == Opcode::Box && boxed.box_rule() == rule).then_some(boxed.args[0])
}
