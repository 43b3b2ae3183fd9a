//! Callees' bodies, specialized and ready to be copied.
//!
//! The language is told only the callee and its arguments' types, so one body serves every call that has the same. The
//! latest few are kept until the compile ends. They cannot be kept longer, as they name objects and reflect a profile.

use alloc::borrow::{Cow, ToOwned};
use alloc::vec::Vec;

use super::calls::Calls;
use super::{Environment, region};
use crate::analysis::Cfg;
use crate::ir::{
    Block, Builder, Callee, Charge, Error, Footprint, Function, InlineRequest, Instruction, Opcode,
    Opcodes, Profile, Signature, Symbol, TypeSet, Value,
};
use crate::list::List;
use crate::opt::assertions::{Subject, state_promises};
use crate::opt::hints::remove_hints;
use crate::opt::{Log, PassContext, Passes, Properties, Remark, Verdict};
use crate::table::Table;
use crate::verify::tail_calls;

/// How many bodies are kept. Under a memory budget, which has a price for one, only the latest is.
const KEPT: usize = 16;

/// What decides whether a body can be inlined at a call.
#[derive(Clone, Copy, Default)]
pub(super) struct Summary {
    /// Estimated bytes of machine code.
    pub(super) cost: u32,
    pub(super) refusal: Option<Symbol>,
    /// The most slots, and the most frames, in one state and its parents.
    pub(super) slots: u32,
    pub(super) frames: usize,
    pub(super) has_sites: bool,
    pub(super) returns: bool,
}

#[derive(Default)]
pub(super) struct Body {
    /// The callee, the call's opcode and the profile, unless it is not to be used again.
    key: Option<(Callee, Opcode, Profile)>,
    arguments: List<TypeSet>,
    pub(super) function: Function,
    /// The blocks, each after its dominators.
    pub(super) order: List<Block>,
    pub(super) calls: Calls,
    /// What the passes did to it.
    pub(super) remarks: Vec<Remark>,
    pub(super) summary: Summary,
}

#[derive(Default)]
pub(super) struct Bodies {
    /// The one that was asked for last comes first.
    kept: List<Body>,
    /// What the tables hold for the function's callees.
    pub(super) footprint: Footprint,
    signature: Signature,
    /// Callees get analyses of their own, so that the caller's stay valid.
    context: PassContext,
    pub(super) weights: Table<Block, u64>,
}

impl Bodies {
    pub(super) fn forget(&mut self) {
        self.kept.iter_mut().for_each(|body| body.key = None);
        self.footprint = Footprint::default();
    }

    /// The one that was asked for last.
    pub(super) fn latest(&self) -> &Body {
        &self.kept[0]
    }

    /// Makes the body for a call the [latest](Self::latest). An error is the embedder's IR being wrong.
    pub(super) fn prepare(
        &mut self,
        caller: &mut Function,
        environment: &mut Environment<'_>,
        call: Value,
        arguments: &[TypeSet],
        profile: Profile,
    ) -> Result<(), Error> {
        let call = caller[call];
        let (declaration, key) =
            (&environment.schema[call.callee()], Some((call.callee(), call.opcode, profile)));
        let operands = &caller.operands(&call)[declaration.target.address_operands()..];
        self.signature.parameters.clear();
        self.signature.parameters.extend(operands.iter().map(|&operand| caller[operand].ty));
        self.signature.results.clone_from(&declaration.signature.results);
        let suits = |body: &Body| {
            body.key == key
                && body.arguments[..] == *arguments
                && body.function.signature.parameters == self.signature.parameters
        };
        if let Some(index) = self.kept.iter().position(suits) {
            self.bring_to_front(index);
            return Ok(());
        }

        let most = if caller.budget.bytes.is_some() { 1 } else { KEPT };
        let vacant = self.kept.iter().position(|body| body.key.is_none());
        if vacant.is_none() && self.kept.len() < most {
            self.kept.push(Body::default());
        }
        self.bring_to_front(vacant.unwrap_or(self.kept.len() - 1).min(most - 1));
        self.kept[0].key = None;
        let outcome = self.specialize(caller, environment, &call, arguments, profile);
        let body = &mut self.kept[0];
        if caller.budget.bytes.is_some() {
            self.footprint.include(&Footprint::of(&body.function));
        }
        outcome.map_err(|error| error.within(call.callee()))?;
        body.key = key;
        arguments.clone_into(&mut *body.arguments);
        Ok(caller.charge(Charge::CalleeBytes, self.footprint.bytes())?)
    }

    fn bring_to_front(&mut self, index: usize) {
        (0..index).rev().for_each(|place| self.kept.swap(place, place + 1));
    }

    fn specialize(
        &mut self,
        caller: &mut Function,
        environment: &mut Environment<'_>,
        call: &Instruction,
        arguments: &[TypeSet],
        profile: Profile,
    ) -> Result<(), Error> {
        let (Body { function, order, calls, remarks, summary, .. }, context) =
            (&mut self.kept[0], &mut self.context);
        let (schema, callee) = (&*environment.schema, call.callee());
        let builder = function.build(schema, &schema[callee].name, &self.signature);
        builder.function.locals.clone_from(&caller.locals);
        environment.language.build(builder, InlineRequest { callee, arguments });
        // The caller takes over even what a refused body has declared, as the log may name that.
        if !environment.schema.has_locals(&function.locals) {
            caller.locals.clone_from(&function.locals);
            environment.schema = Cow::Owned(environment.schema.overlay(&caller.locals));
        }
        let schema = &*environment.schema;

        context.start(environment.passes, arguments);
        function.budget = caller.callee_budget();
        (environment.require)(function, schema, context, Properties::ADMITTED)?;
        let ending: Vec<_> = tail_calls(function, &context.cfg).map(|(block, _)| block).collect();
        // A tail call that stays one may close a loop, whose only poll is the one at the body's entry.
        let keeps_polls = call.opcode == Opcode::TailCall && !ending.is_empty();
        if call.opcode == Opcode::Call {
            let mut b = Builder::resume(function, schema);
            ending.into_iter().for_each(|block| b.demote_tail_call(block));
        }
        if !keeps_polls {
            silence_entry_polls(function, &mut context.log);
        }
        function.checks_promises = caller.checks_promises;
        state_promises(function, schema, &context.cfg, Subject::Written);
        (environment.require)(function, schema, context, Properties::SIMPLIFIED)?;

        let limit = environment.policy.limits.callee_bytes;
        let cost = region::select(function, schema, context, profile, limit);
        remove_entry_checks(function, keeps_polls, &mut context.log);
        calls.find(function, schema, context, &mut self.weights);
        remove_hints(function, &context.cfg, Opcodes::of(&[Opcode::Count]));
        *summary = summarize(function, &context.cfg, cost);
        context.cfg.order().clone_into(&mut **order);
        core::mem::swap(remarks, &mut context.log.remarks);
        Ok(())
    }
}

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

/// An inlined callee has no native frame, its caller polls, and no call hands anything over to it.
fn remove_entry_checks(body: &mut Function, keeps_polls: bool, log: &mut Log) {
    let is_check = |opcode| opcode == Opcode::CheckStack || opcode == Opcode::Poll && !keeps_polls;
    for &check in body.body(Block::ENTRY).iter().filter(|&&value| is_check(body[value].opcode)) {
        log.note(Passes::INLINE, Verdict::Removed, body, check, "its function is inlined");
    }
    body.retain(Block::ENTRY, |_, other| !is_check(other.opcode) && other.opcode != Opcode::Adopt);
}

fn summarize(body: &Function, cfg: &Cfg, cost: u32) -> Summary {
    let mut summary = Summary { cost, ..Summary::default() };
    for &value in cfg.order().iter().flat_map(|&block| body.body(block)) {
        let instruction = &body[value];
        if instruction.opcode == Opcode::RefuseInlining {
            summary.refusal.get_or_insert(instruction.symbol());
        } else if let Some(state) = body.as_state(value) {
            let (slots, frames) = super::decide::depth(body, Some(state));
            (summary.slots, summary.frames) =
                (summary.slots.max(slots), summary.frames.max(frames));
        }
        summary.has_sites |= instruction.site().is_some();
        summary.returns |= instruction.opcode.returns();
    }
    summary
}
