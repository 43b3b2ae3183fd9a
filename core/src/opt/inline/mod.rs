//! Inlining, hottest call first.
//!
//! ```text
//! s = state(0, 4) [x]                  s = state(0, 4) [x]
//! r = call half(x) at s        =>      t = state(1, 0) [x] in s
//!                                      guard is_even at t
//!                                      r = sar x, 1
//! ```
//!
//! The embedder builds a callee into a function of its own, which is simplified for the call's argument types and cut down
//! to a region, as in Dean and Chambers' "Towards Better Inlining Decisions Using Inlining Trials". Only then is it judged,
//! so a refusal leaves nothing to undo. An accepted body is copied in, and its own calls join the queue. Nothing here recurses.
//!
//! A body that is inlined at a tail call takes its caller's place: its states get no parent, and its returns and tail
//! calls stay. At an ordinary call there is a frame to come back to, so its tail calls become ordinary ones.

mod body;
mod calls;
mod decide;
mod policy;
mod region;
mod splice;

use alloc::borrow::Cow;
use core::cmp::Reverse;

use hashbrown::HashSet;

use self::body::Bodies;
use self::calls::{Calls, ENTRY_WEIGHT};
use self::policy::CostKey;
pub use self::policy::{CostCache, InlineLimits, Inlining};
use super::clone::Cloner;
use super::{CallSite, Cause, Outcome, PassContext, Passes, Properties, Remark, Verdict};
use crate::ir::{
    Assumption, Binding, Block, Callee, CalleeInfo, Charge, Error, Footprint, Function, Language,
    Profile, Schema, TypeSet, Value,
};
use crate::list::List;
use crate::sort::sort_by_key;
use crate::table::Span;

/// The most bodies that are judged for one function, accepted or not.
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
    /// The function's first so many assumptions, gathered when a callee needs one.
    assumptions: HashSet<Assumption>,
    known_assumptions: usize,
    own_calls: Calls,
    bodies: Bodies,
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

impl Inliner {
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
        (self.spent, self.attempts, self.known_assumptions) = Default::default();
        self.bodies.forget();
        self.own_calls.find(function, schema, context, &mut self.bodies.weights);
        self.enqueue(None, ENTRY_WEIGHT);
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
        &self.bodies.latest().function
    }

    /// What its tables hold for the bodies of the function that it worked on last.
    pub(crate) fn footprint(&self) -> &Footprint {
        &self.bodies.footprint
    }

    /// Queues the function's own calls, or those of the latest body, whose copy starts at a block. `entry` is the weight of entering that.
    fn enqueue(&mut self, copy: Option<Block>, entry: u64) {
        let body = copy.map(|_| self.bodies.latest());
        let calls = body.map_or(&self.own_calls, |body| &body.calls);
        let (within, mut place) = (copy.map(|_| self.inlined.len() - 1), 0);
        for (rank, call) in calls.list.iter().enumerate() {
            let (mut value, mut block) = (call.value, call.block);
            if let Some((body, first)) = body.zip(copy) {
                place += body.order[place..].iter().take_while(|&&other| other != block).count();
                value = self.cloner.copy_of(value).unwrap_or(value);
                block = Block(first.0 + place as u32);
            }
            let weight =
                (u128::from(entry) * u128::from(call.weight)).div_ceil(ENTRY_WEIGHT.into());
            let weight = weight.try_into().unwrap_or(u64::MAX);
            let types = Span::append(&mut self.types, call.types.of(&calls.types).iter().copied());
            self.queue.push(Candidate { call: value, block, rank, weight, types, within });
        }
        if !calls.list.is_empty() {
            sort_by_key(&mut self.queue, |candidate| (candidate.weight, Reverse(candidate.call)));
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
            let remarks = self.bodies.latest().remarks.iter();
            context.log.remarks.extend(remarks.map(|&remark| Remark { value: None, ..remark }));
            self.inlined.push(Inlined { callee, cost, within: candidate.within });
            self.spent = self.spent.saturating_add(cost);
            let entry = self.splice(function, &environment.schema, candidate);
            self.enqueue(Some(entry), candidate.weight);
            function.charge(Charge::Remarks, context.log.remarks.len())?;
        }
        Ok(())
    }

    /// An accepted body is the latest of `self.bodies`. The outer error is the embedder's IR being wrong.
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
        let arguments = candidate.types.of(&self.types);
        self.bodies.prepare(function, environment, candidate.call, arguments, info.profile)?;
        let measured = self.bodies.latest().summary.cost;
        *cost = Some(measured);
        if let (Some(key), Profile::Complete) = (key, info.profile) {
            policy.costs.insert(key, measured);
        }
        Ok(self
            .check_region(function, &environment.schema, policy, candidate)
            .and(self.check_cost(policy, candidate, measured)))
    }
}
