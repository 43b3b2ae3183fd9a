//! Inlining, hottest call first.
//!
//! The embedder builds a callee into a function of its own, which is simplified for the call's argument
//! types and cut down to a region. Only then is it judged, so a refusal leaves nothing to undo. An
//! accepted body is copied in, and its own calls join the queue. Nothing here recurses.
//!
//! A body that is inlined at a tail call takes its caller's place: its states get no parent, and its returns and tail
//! calls stay. At an ordinary call there is a frame to come back to, so its tail calls become ordinary ones.

mod decide;
mod policy;
mod region;

use alloc::borrow::Cow;
use alloc::vec::Vec;
use core::cmp::Reverse;

use hashbrown::HashSet;

use self::policy::CostKey;
pub use self::policy::{CostCache, InlineLimits, Inlining};
use super::assertions::{Subject, state_promises};
use super::clone::{Cloner, Graft};
use super::hints::remove_hints;
use super::{CallSite, Cause, Log, Outcome, PassContext, Passes, Properties, Remark, Verdict};
use crate::ir::{
    Assumption, Binding, Block, Builder, Callee, CalleeInfo, Charge, Edge, Error, Footprint,
    Function, InlineRequest, Instruction, Language, Opcode, Opcodes, Profile, Schema, Signature,
    Type, TypeSet, Value,
};
use crate::list::List;
use crate::sort::sort_by_key;
use crate::table::{Span, Table};
use crate::verify::tail_calls;

/// The weight of a call that runs once each time the function being compiled is entered.
const ENTRY_WEIGHT: u64 = 1 << 16;
/// Without counts, how many times a loop is taken to run.
const TRIPS: u64 = 8;
/// The most bodies that are built for one function, accepted or not.
const MOST_ATTEMPTS: usize = 256;

#[derive(Clone, Copy)]
struct Candidate {
    call: Value,
    block: Block,
    /// Rises from call to call within a block.
    rank: usize,
    weight: u64,
    /// The arguments' types, in `Inliner::types`.
    types: Span,
    /// The inlined body that it is in.
    within: Option<usize>,
}

struct Inlined {
    callee: Callee,
    cost: u32,
    within: Option<usize>,
}

#[derive(Default)]
pub(crate) struct Inliner {
    /// The hottest is last, and of equals the one built first.
    queue: List<Candidate>,
    types: List<TypeSet>,
    inlined: List<Inlined>,
    spent: u32,
    attempts: usize,
    /// What the tables below hold for those bodies.
    footprint: Footprint,
    /// The function's first so many assumptions, gathered when a callee needs one.
    assumptions: HashSet<Assumption>,
    known_assumptions: usize,
    body: Function,
    /// Whether the body keeps a tail call. That may close a loop, whose only poll is the one at the body's entry.
    may_loop: bool,
    signature: Signature,
    /// Callees get analyses of their own, so that the caller's keeps what it knows.
    context: PassContext,
    /// Each block's weight at its end.
    weights: Table<Block, u64>,
    cloner: Cloner,
}

/// What every step needs of the compile.
struct Environment<'a> {
    /// With all that the function and the bodies built for it have declared.
    schema: Cow<'a, Schema>,
    language: &'a mut dyn Language,
    policy: &'a Inlining,
    passes: Passes,
    require: &'a mut Require<'a>,
}

/// Runs the pipeline's rows on a callee, as far as it takes to give it some properties.
pub(crate) type Require<'a> =
    dyn FnMut(&mut Function, &Schema, &mut PassContext, Properties) -> Result<(), Error> + 'a;

/// Makes each poll of the runtime's word at a body's entry find no request, so that simplifying removes the response.
fn silence_entry_polls(body: &mut Function, log: &mut Log) {
    for index in body.blocks[Block::ENTRY].body.range() {
        let value = body.schedule[index];
        if let Instruction { opcode: Opcode::PollLoad, ty, .. } = body[value] {
            log.note(Passes::INLINE, Verdict::Removed, body, value, "its function is inlined");
            let zero = body.constant(ty, 0);
            body.redefine(value, Instruction::new(Opcode::And, ty, [zero, zero]));
        }
    }
}

impl Inliner {
    /// In a callee's entry block these are dropped: it has no native frame any more, and its caller polls.
    fn is_entry_check(&self, check: &Instruction) -> bool {
        check.opcode == Opcode::CheckStack || check.opcode == Opcode::Poll && !self.may_loop
    }

    pub(crate) fn run<'a>(
        &mut self,
        function: &mut Function,
        schema: &'a Schema,
        context: &mut PassContext,
        (language, policy): (&'a mut dyn Language, &'a Inlining),
        require: &'a mut Require<'a>,
    ) -> Result<Outcome, Error> {
        self.queue.clear();
        self.types.clear();
        self.inlined.clear();
        self.assumptions.clear();
        (self.spent, self.attempts, self.known_assumptions, self.footprint) = Default::default();
        self.collect(function, schema, context, ENTRY_WEIGHT, None);
        sort_by_key(&mut self.queue, |candidate| (candidate.weight, Reverse(candidate.call)));
        let mut environment = Environment {
            schema: Cow::Borrowed(schema),
            language,
            policy,
            passes: context.passes,
            require,
        };
        while let Some(candidate) = self.queue.pop() {
            self.consider(function, context, &mut environment, candidate)?;
        }
        Ok(Outcome::changed_if(!self.inlined.is_empty()))
    }

    /// The callee that was built last.
    pub(crate) fn latest_body(&self) -> &Function {
        &self.body
    }

    /// What its tables hold for the bodies of the function that it worked on last.
    pub(crate) fn footprint(&self) -> &Footprint {
        &self.footprint
    }

    /// Queues a function's calls. `entry` is the weight of entering it.
    fn collect(
        &mut self,
        function: &Function,
        schema: &Schema,
        context: &mut PassContext,
        entry: u64,
        within: Option<usize>,
    ) {
        context.require_loops(function);
        let entries = region::entry_count(function).map(|count| u128::from(count.max(1)));
        self.weights.reset(function.blocks.len(), entry);
        for &block in context.cfg.order() {
            let (loops, dominator) = (context.loops(), context.cfg.dominator(block));
            let mut weight = self.weights[dominator];
            if function.is_cold(block) {
                weight = weight.min(1);
            } else if loops.depth(block) != loops.depth(dominator) {
                weight = if loops.is_header(block) {
                    weight.saturating_mul(TRIPS)
                } else {
                    weight.div_ceil(TRIPS)
                };
            }
            for &value in function.body(block) {
                let instruction = &function[value];
                if instruction.opcode == Opcode::Count {
                    let share = (u128::from(entry) * u128::from(instruction.count()))
                        .div_ceil(entries.unwrap_or(1));
                    weight = share.try_into().unwrap_or(u64::MAX);
                } else if instruction.opcode.calls()
                    && !instruction.suspends(schema)
                    && instruction.variant != Instruction::REPEATED_CALL
                {
                    let arguments = instruction
                        .list()
                        .range()
                        .skip(schema[instruction.callee()].target.address_operands());
                    let known = &context.types.argument_types;
                    let types = Span::append(
                        &mut self.types,
                        arguments.map(|index| known.get(index).copied().unwrap_or(TypeSet::ANY)),
                    );
                    let rank = self.queue.len();
                    self.queue.push(Candidate { call: value, block, rank, weight, types, within });
                }
            }
            self.weights[block] = weight;
        }
    }

    fn consider(
        &mut self,
        function: &mut Function,
        context: &mut PassContext,
        environment: &mut Environment<'_>,
        candidate: Candidate,
    ) -> Result<(), Error> {
        let callee = function[candidate.call].callee();
        let mut call = CallSite {
            caller: candidate.within.map(|index| self.inlined[index].callee),
            callee,
            cost: None,
        };
        let decision = match environment.language.describe(callee) {
            Some(info) => self.judge(function, environment, &candidate, &info, &mut call.cost)?,
            None => Err(Cause::Core("its body is unknown")),
        };
        let (verdict, cause) = decision.map_or_else(
            |cause| (Verdict::Refused, cause),
            |()| (Verdict::Inlined, Cause::Core("it fits")),
        );
        let (value, position) = (Some(candidate.call), function.position(candidate.call));
        context.log.remarks.push(Remark {
            pass: Passes::INLINE,
            verdict,
            value,
            opcode: function[candidate.call].opcode,
            position,
            cause,
            call: Some(call),
        });
        if let (Ok(()), Some(cost)) = (decision, call.cost) {
            for &value in self.body.body(Block::ENTRY) {
                if self.is_entry_check(&self.body[value]) {
                    let (log, cause) = (&mut self.context.log, "its function is inlined");
                    log.note(Passes::INLINE, Verdict::Removed, &self.body, value, cause);
                }
            }
            context.log.remarks.extend(
                self.context.log.remarks.iter().map(|&remark| Remark { value: None, ..remark }),
            );
            self.inlined.push(Inlined { callee, cost, within: candidate.within });
            self.spent = self.spent.saturating_add(cost);
            self.splice(function, &environment.schema, candidate);
            function.charge(Charge::Remarks, context.log.remarks.len())?;
        }
        Ok(())
    }

    /// Leaves an accepted body in `self.body`. The outer error is the embedder's IR being wrong.
    fn judge(
        &mut self,
        function: &mut Function,
        environment: &mut Environment<'_>,
        candidate: &Candidate,
        info: &CalleeInfo,
        cost: &mut Option<u32>,
    ) -> Result<Result<(), Cause>, Error> {
        let (policy, callee) = (environment.policy, function[candidate.call].callee());
        let key = CostKey::new(
            callee,
            environment.schema[callee].target,
            info.version,
            candidate.types.of(&self.types),
            policy.limits.callee_bytes,
        );
        *cost = key.and_then(|key| policy.costs.get(key));
        if let Binding::Assumed(_) = info.binding {
            self.assumptions.extend(&function.assumptions[self.known_assumptions..]);
            self.known_assumptions = function.assumptions.len();
        }
        let early = self.check_call(function, policy, candidate, info).and(self.check_cost(
            policy,
            candidate,
            cost.unwrap_or(0),
        ));
        if early.is_err() {
            return Ok(early);
        } else if self.attempts == MOST_ATTEMPTS {
            return Ok(Err(Cause::Core("too many callees have been tried")));
        }
        self.attempts += 1;
        self.specialize(function, environment, candidate)?;
        let measured = region::select(
            &mut self.body,
            &environment.schema,
            &mut self.context,
            info.profile,
            policy.limits.callee_bytes,
        );
        *cost = Some(measured);
        if let (Some(key), Profile::Complete) = (key, info.profile) {
            policy.costs.insert(key, measured);
        }
        Ok(self
            .check_region(function, &environment.schema, policy, candidate)
            .and(self.check_cost(policy, candidate, measured)))
    }

    fn specialize(
        &mut self,
        function: &mut Function,
        environment: &mut Environment<'_>,
        candidate: &Candidate,
    ) -> Result<(), Error> {
        let (schema, call) = (&*environment.schema, function[candidate.call]);
        let (declaration, arguments) = (&schema[call.callee()], candidate.types.of(&self.types));
        let operands = &function.operands(&call)[declaration.target.address_operands()..];
        self.signature.parameters.clear();
        self.signature.parameters.extend(operands.iter().map(|&operand| function[operand].ty));
        self.signature.results.clone_from(&declaration.signature.results);
        let builder = self.body.build(schema, &declaration.name, &self.signature);
        builder.function.locals.clone_from(&function.locals);
        environment.language.build(builder, InlineRequest { callee: call.callee(), arguments });
        // The function takes over even what a refused body has declared, as the log may name that.
        if !environment.schema.has_locals(&self.body.locals) {
            function.locals.clone_from(&self.body.locals);
            environment.schema = Cow::Owned(environment.schema.overlay(&function.locals));
        }
        let schema = &*environment.schema;

        let (body, context) = (&mut self.body, &mut self.context);
        context.start(environment.passes, arguments);
        body.budget = function.callee_budget();
        let mut outcome = (environment.require)(body, schema, context, Properties::ADMITTED);
        if outcome.is_ok() {
            let ending: Vec<_> = tail_calls(body, &context.cfg).map(|(block, _)| block).collect();
            self.may_loop = call.opcode == Opcode::TailCall && !ending.is_empty();
            if call.opcode == Opcode::Call {
                let mut b = Builder::resume(body, schema);
                ending.into_iter().for_each(|block| b.demote_tail_call(block));
            }
            if !self.may_loop {
                silence_entry_polls(body, &mut context.log);
            }
            body.checks_promises = function.checks_promises;
            state_promises(body, schema, &context.cfg, Subject::Written);
            outcome = (environment.require)(body, schema, context, Properties::SIMPLIFIED);
        }
        if function.budget.bytes.is_some() {
            self.footprint.include(&Footprint::of(body));
        }
        outcome.map_err(|error| error.within(call.callee()))?;
        function.charge(Charge::CalleeBytes, self.footprint.bytes())?;
        Ok(())
    }

    /// Copies the body in, and makes the call a jump to it.
    fn splice(&mut self, function: &mut Function, schema: &Schema, candidate: Candidate) {
        let Candidate { call, block, weight, .. } = candidate;
        let instruction = function[call];
        let at = function.blocks[block].body.start as usize
            + function.body(block).iter().take_while(|&&value| value != call).count();
        let continuation =
            (instruction.opcode == Opcode::Call).then(|| self.split(function, candidate, at));
        let entry = self.graft(function, schema, &instruction, continuation, weight);
        if let Some(continuation) = continuation {
            super::keep_alive::keep_throughout(function, schema, entry, continuation);
        }
        let arguments = Span {
            start: instruction.list().start
                + schema[instruction.callee()].target.address_operands() as u32,
            ..instruction.list()
        };
        function.schedule[at] =
            function.add(Instruction::new(Opcode::Jump, Type::Void, []), function.position(call));
        function.blocks[block].body.end = at as u32 + 1;
        function.blocks[block].edges =
            Span::append(&mut function.edges, [Edge { target: entry, arguments }]);
    }

    /// Moves what follows the call at this place in the schedule to a new block, which takes the results as parameters.
    fn split(
        &mut self,
        function: &mut Function,
        Candidate { call, block, rank, .. }: Candidate,
        at: usize,
    ) -> Block {
        let data = function.blocks[block];
        let continuation = function.add_block(&[]);
        let (start, mut rest) = (function.lists.len(), at + 1);
        for (number, &ty) in self.signature.results.iter().enumerate() {
            let is_taken =
                number == 0 || function[function.schedule[rest]].opcode == Opcode::SecondResult;
            let result = if !is_taken {
                function.add_parameter(ty)
            } else if number == 0 {
                call
            } else {
                function.schedule[rest]
            };
            rest += usize::from(is_taken && number > 0);
            function.redefine(result, Instruction::new(Opcode::Parameter, ty, []));
            function.lists.push(result);
        }
        let tail = &mut function.blocks[continuation];
        (tail.parameters, tail.body, tail.edges) = (
            Span::new(start, function.lists.len()),
            Span::new(rest, data.body.end as usize),
            data.edges,
        );

        self.queue
            .iter_mut()
            .filter(|candidate| candidate.block == block && candidate.rank > rank)
            .for_each(|candidate| candidate.block = continuation);
        continuation
    }

    fn graft(
        &mut self,
        function: &mut Function,
        schema: &Schema,
        call: &Instruction,
        continuation: Option<Block>,
        weight: u64,
    ) -> Block {
        let (mut body, mut context) =
            (core::mem::take(&mut self.body), core::mem::take(&mut self.context));
        // No call hands anything over now.
        body.retain(Block::ENTRY, |_, instruction| {
            !self.is_entry_check(instruction) && instruction.opcode != Opcode::Adopt
        });
        let first = self.queue.len();
        self.collect(&body, schema, &mut context, weight, Some(self.inlined.len() - 1));
        remove_hints(&mut body, &context.cfg, Opcodes::of(&[Opcode::Count]));

        let parent = call.site().and_then(|site| function[site].state);
        let graft = Graft {
            callee: &body,
            parent,
            continuation,
            first_slot: function.stack_slots.len() as u32,
        };
        function.stack_slots.extend_from_slice(&body.stack_slots);
        function.assumptions.extend_from_slice(&body.assumptions);
        if function.checks_promises {
            function.set_author(Some(call.callee()));
        }
        self.cloner.reset(&body);
        let entry = self.cloner.copy(function, Some(graft), context.cfg.order());
        for candidate in &mut self.queue[first..] {
            candidate.call = self.cloner.copy_of(candidate.call).unwrap_or(candidate.call);
            candidate.block = Block(entry.0 + context.cfg.rank(candidate.block));
        }
        sort_by_key(&mut self.queue, |candidate| (candidate.weight, Reverse(candidate.call)));
        (self.body, self.context) = (body, context);
        entry
    }
}
