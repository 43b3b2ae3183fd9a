//! Loop peeling: copies a loop's first iteration in front of it, so that simplifying takes invariant guards out of the rest.
//!
//! ```text
//!                                         guard is_list at s0
//!                                         n = load.i64 [list + 8]
//! head:                               head:
//!     guard is_list at s         =>
//!     n = load.i64 [list + 8]
//!     jump head                           jump head
//! ```
//!
//! This is how LuaJIT and PyPy hoist guards (Ardö, Bolz and Fijałkowski, "Loop-Aware Optimizations in PyPy's Tracing JIT").
//! Nothing is moved, so each check keeps its own state and runs only if it would have.
//!
//! A value that is used after its loop then has two definitions. It goes through a variable, and SSA construction merges them.

mod choice;
mod cycles;

use self::choice::Choice;
use super::clone::Cloner;
use super::remap::{Mapping, Remapper, state_instruction};
use super::{Outcome, Pass, PassContext, Passes, Verdict, speculates};
use crate::analysis::StateWalk;
use crate::ir::{
    Block, Builder, ChunkId, Error, Fault, Function, Opcode, Schema, Site, Value, Variable,
};
use crate::list::List;
use crate::table::{Span, Table};

/// The most levels of loops within one that is peeled.
const MOST_HEIGHT: usize = 2;

/// The pass takes a turn for the loops of each height, outer ones first: a check that all their iterations pass is then gone
/// from the loops within. Its last turn is for the inner loops that share their headers with outer ones.
const TURNS: usize = MOST_HEIGHT + 2;

#[derive(Default)]
pub(crate) struct Peeler {
    turns_left: usize,
    /// The blocks from this one on were made by earlier turns.
    first_copy: Block,
    choice: Choice,
    /// For each block of a chosen loop or of its copy, the loop's header.
    owners: Table<Block, Block>,
    /// For each peeled loop's header, its copy.
    copies: Table<Block, Block>,
    /// Whether a chosen loop dominates each block. No other can name its values.
    is_downstream: Table<Block, bool>,
    /// The values that are used after their loops, and whether each instruction has one as an operand.
    outside: List<Value>,
    is_outside_user: Table<Value, bool>,
    /// For each value of a chosen loop, its header.
    loop_of: Table<Value, Block>,
    /// For each value that is used after its loop.
    variables: Table<Value, Option<Variable>>,
    holds_any: Table<ChunkId, u64>,
    walk: StateWalk,
    remapper: Remapper,
    cloner: Cloner,
}

impl Pass for Peeler {
    fn applies(function: &Function, _: &Schema, context: &PassContext) -> bool {
        speculates(function) && !context.cfg.retreating_edges().is_empty()
    }

    fn start(&mut self, function: &Function) {
        (self.turns_left, self.first_copy) = (TURNS, function.blocks.next_id());
    }

    fn run(
        &mut self,
        function: &mut Function,
        schema: &Schema,
        context: &mut PassContext,
    ) -> Result<Outcome, Error> {
        while self.turns_left > 0 {
            self.turns_left -= 1;
            match self.turns_left.checked_sub(1) {
                Some(height) if context.cfg.retreating_edges().len() > height => {
                    self.choice.choose_loops(function, schema, context, height, self.first_copy);
                }
                None if cycles::may_exist(&context.cfg) => {
                    self.choice.choose_cycles(function, schema, context)
                }
                _ => continue,
            }
            if self.peel(function, schema, context) {
                return Ok(Outcome::Repeat);
            }
        }
        Ok(Outcome::Unchanged)
    }
}

impl Peeler {
    /// Peels the chosen loops, and says whether there were any.
    fn peel(
        &mut self,
        function: &mut Function,
        schema: &Schema,
        context: &mut PassContext,
    ) -> bool {
        if self.choice.headers.is_empty() {
            return false;
        }
        context.require_uses(function, schema);
        self.find_owners(function);
        self.find_downstream(context);
        self.drop_loops_whose_states_leak(function, context);
        if self.choice.headers.is_empty() {
            return false;
        }
        if self.find_outside_uses(&mut Builder::resume(function, schema), context)
            && self
                .route_through_variables(&mut Builder::resume(function, schema), context)
                .is_err()
        {
            return true;
        }
        self.cloner.reset(function);
        self.copies.reset(function.blocks.len(), Block::NONE);
        for &header in &self.choice.headers {
            context.log.note(
                Passes::PEEL,
                Verdict::Changed,
                function,
                function.terminator(header),
                "its loop's first iteration is peeled",
            );
            self.copies[header] = self.cloner.copy(function, None, &self.choice.members[header]);
            self.owners.resize(function.blocks.len(), header);
        }
        self.redirect_entries(function);
        for block in function.blocks.ids().filter(|&block| self.owners[block] != Block::NONE) {
            context.note_change(function, block);
            // Those after the loop get parameters for its values.
            function
                .successors(block)
                .for_each(|(target, _)| context.note_change(function, target));
        }
        true
    }

    /// Sends every edge that enters a peeled loop to the copy, the edges of other loops' copies too.
    fn redirect_entries(&mut self, function: &mut Function) {
        for block in function.blocks.ids() {
            for edge in function.blocks[block].edge_ids() {
                let target = &mut function.edges[edge].target;
                if let Some(copy) = self.copies.get(*target).and_then(|copy| copy.some())
                    && self.owners[block] != *target
                {
                    *target = copy;
                }
            }
        }
    }

    fn find_owners(&mut self, function: &Function) {
        self.owners.reset(function.blocks.len(), Block::NONE);
        self.loop_of.reset(function.value_count(), Block::NONE);
        for &header in &self.choice.headers {
            for &block in &self.choice.members[header] {
                self.owners[block] = header;
                function.defined_in(block).for_each(|value| self.loop_of[value] = header);
            }
        }
    }

    fn find_downstream(&mut self, context: &PassContext) {
        self.is_downstream.reset(self.owners.len(), false);
        self.choice.headers.iter().for_each(|&header| self.is_downstream[header] = true);
        for &block in context.cfg.order() {
            self.is_downstream[block] |= self.is_downstream[context.cfg.dominator(block)];
        }
    }

    /// A state cannot go through a variable.
    fn drop_loops_whose_states_leak(&mut self, function: &Function, context: &PassContext) {
        let chosen = self.choice.headers.len();
        for &block in context.cfg.order().iter().filter(|&&block| self.is_downstream[block]) {
            for &value in function.body(block) {
                let own = function[value].site().and_then(|site| function[site].state);
                let state = own.or_else(|| function.state(function.as_state(value)?).parent);
                if let Some(header) = state.and_then(|state| self.loop_of[state.value()].some())
                    && self.owners[block] != header
                {
                    self.choice.headers.retain(|&block| block != header);
                }
            }
        }
        if self.choice.headers.len() < chosen {
            self.find_owners(function);
        }
    }

    fn find_outside_uses(&mut self, b: &mut Builder<'_>, context: &PassContext) -> bool {
        self.variables.reset(b.function.value_count(), None);
        self.is_outside_user.reset(b.function.value_count(), false);
        self.walk.reset(b.function);
        let (mut last_loop, first_variable) = (Block::NONE, b.function.variables.len());
        for &block in context.cfg.order().iter().filter(|&&block| self.is_downstream[block]) {
            let own_loop = self.owners[block];
            if core::mem::replace(&mut last_loop, own_loop) != own_loop {
                self.walk.forget();
            }
            let function = &*b.function;
            let mut note = |value: Value| {
                let is_outside =
                    self.loop_of[value] != Block::NONE && self.loop_of[value] != own_loop;
                if is_outside {
                    self.outside.push(value);
                }
                is_outside
            };
            for &value in function.body(block) {
                for &operand in function.operands(&function[value]) {
                    self.is_outside_user[value] |= note(operand);
                }
                if let Some(site) = function[value].site() {
                    self.walk.visit(function, site, |value| _ = note(value));
                }
            }
            function.successors(block).flat_map(|edge| edge.1).for_each(|&value| _ = note(value));
        }
        for value in self.outside.drain(..) {
            self.variables[value].get_or_insert_with(|| b.variable(b.type_of(value)));
        }
        b.function.variables.len() > first_variable
    }

    fn route_through_variables(
        &mut self,
        b: &mut Builder<'_>,
        context: &PassContext,
    ) -> Result<(), Fault> {
        b.function.states.summarize(&mut self.holds_any, |value| {
            matches!(self.variables.get(value), Some(Some(_))).into()
        });
        self.remapper.reset(b.function);
        for &block in context.cfg.order() {
            if !self.is_downstream[block] {
                // It moves with the others, as the order of the schedule guides the layout.
                let body = &mut b.function.blocks[block].body;
                let start = b.function.schedule.len();
                b.function.schedule.extend_from_within(body.range());
                *body = Span::new(start, b.function.schedule.len());
                continue;
            }
            let own_loop = self.owners[block];
            let Self { loop_of, variables, holds_any, is_outside_user, remapper, .. } = self;
            let mut router = Router { b, loop_of, variables, holds_any, is_outside_user, own_loop };
            remapper.forget();
            router.rebuild(block, remapper)?;
        }
        Ok(())
    }
}

/// Rewrites one block: its own loop's values are set, and other loops' are got.
struct Router<'a, 'b> {
    b: &'a mut Builder<'b>,
    loop_of: &'a Table<Value, Block>,
    variables: &'a Table<Value, Option<Variable>>,
    holds_any: &'a Table<ChunkId, u64>,
    is_outside_user: &'a Table<Value, bool>,
    own_loop: Block,
}

impl Mapping for Router<'_, '_> {
    fn target(&mut self) -> &mut Function {
        self.b.function
    }

    fn value(&mut self, value: Value) -> Value {
        let variable = self.variables[value].filter(|_| self.loop_of[value] != self.own_loop);
        variable.map_or(value, |variable| self.b.get(variable))
    }

    fn may_change(&self, chunk: ChunkId) -> bool {
        self.holds_any[chunk] != 0
    }
}

impl Router<'_, '_> {
    fn rebuild(&mut self, block: Block, remapper: &mut Remapper) -> Result<(), Fault> {
        let (body, edges) = self.b.reopen(block);
        self.b.function.blocks[block]
            .parameters
            .range()
            .for_each(|index| self.define(self.b.function.lists[index]));
        for index in body.range() {
            let value = self.b.function.schedule[index];
            self.rewrite(value, remapper);
            if index + 1 == body.end as usize {
                self.rewrite_arguments(edges);
            }
            self.b.keep(value);
            self.b.function.check_room(0)?;
            let instruction = &self.b.function[value];
            // Nothing may come between a call and its second result.
            let next = || self.b.function[self.b.function.schedule[index + 1]].opcode;
            match instruction.opcode {
                Opcode::Call if next() == Opcode::SecondResult => {}
                Opcode::SecondResult => [instruction.args[0], value]
                    .into_iter()
                    .for_each(|operand| self.define(operand)),
                _ => self.define(value),
            }
        }
        self.b.close(edges);
        Ok(())
    }

    fn define(&mut self, value: Value) {
        if let Some(&Some(variable)) = self.variables.get(value) {
            self.b.set(variable, value);
        }
    }

    #[inline]
    fn rewrite(&mut self, value: Value, remapper: &mut Remapper) {
        if self.is_outside_user[value] {
            self.rewrite_operands(value);
        }
        if let Some(state) =
            self.b.function.as_state(value).map(|state| *self.b.function.state(state))
        {
            if state.removed.is_empty() && !state.root().is_some_and(|root| self.may_change(root)) {
                return;
            }
            let state = remapper.state(self, state);
            let instruction = state_instruction(self.b.function, state);
            self.b.function.redefine(value, instruction);
        } else if let Some(id) = self.b.function[value].site() {
            let site = self.b.function[id];
            let guilty = site.guilty.map(|guilty| self.value(guilty));
            if guilty != site.guilty {
                self.b.function.instructions[value].site =
                    self.b.function.add_site_for(id, Site { guilty, ..site });
            }
        }
    }
}
