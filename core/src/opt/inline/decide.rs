//! The reasons not to inline a call: first those that need no body, then those that the region gives.

use super::body::Body;
use super::{Candidate, ENTRY_WEIGHT, Inlined, Inliner, Inlining};
use crate::ir::{Binding, CalleeInfo, Function, Opcode, Schema, State, limits};
use crate::opt::Cause;

/// A body of no more than this takes about the room of the call, and is inlined whatever the budgets.
const TINY_BYTES: u32 = 48;
/// A call that runs once in this many entries is worth the largest body, and a rarer one its share of that.
const RARITY: u64 = 4;

fn require(holds: bool, otherwise: &'static str) -> Result<(), Cause> {
    if holds { Ok(()) } else { Err(Cause::Core(otherwise)) }
}

/// The slots and the frames of a state and its parents.
pub(super) fn depth(function: &Function, state: Option<State>) -> (u32, usize) {
    function.state_chain(state).fold((0, 0), |(slots, frames), state| {
        (slots.saturating_add(function.state(state).len), frames + 1)
    })
}

impl Inliner {
    fn chain(&self, candidate: &Candidate) -> impl Iterator<Item = &Inlined> {
        core::iter::successors(candidate.within.map(|index| &self.inlined[index]), |inlined| {
            inlined.within.map(|index| &self.inlined[index])
        })
    }

    pub(super) fn check_call(
        &self,
        function: &Function,
        policy: &Inlining,
        candidate: &Candidate,
        info: &CalleeInfo,
    ) -> Result<(), Cause> {
        let (call, limits) = (&function[candidate.call], &policy.limits);
        let arguments = candidate.types.len();
        let is_bound = match info.binding {
            Binding::Fixed => true,
            Binding::Assumed(assumption) => self.assumptions.contains(&assumption),
            Binding::Replaceable => false,
        };
        let repeats =
            self.chain(candidate).filter(|inlined| inlined.callee == call.callee()).count();
        require(!policy.denied.contains(&call.callee()), "it is on the deny list")?;
        require(is_bound, "it can be replaced, and no assumption says that it is not")?;
        require(!info.is_resumable, "it is resumable")?;
        require(arguments <= *info.arguments.end(), "the call has too many arguments")?;
        require(
            arguments >= *info.arguments.start(),
            "the call has too few arguments, and no default fills them",
        )?;
        require(self.chain(candidate).count() < limits.depth, "it is nested too deep")?;
        require(repeats <= limits.recursion, "it is recursive")?;
        require(candidate.weight > 0, "the call never ran")
    }

    pub(super) fn check_cost(
        &self,
        policy: &Inlining,
        candidate: &Candidate,
        cost: u32,
    ) -> Result<(), Cause> {
        if cost <= TINY_BYTES && self.spent < policy.limits.function_bytes.saturating_mul(2) {
            return Ok(());
        }
        let chain =
            self.chain(candidate).fold(cost, |sum, inlined| sum.saturating_add(inlined.cost));
        require(cost <= policy.limits.callee_bytes, "it is too large")?;
        let worth = candidate.weight.saturating_mul(RARITY * u64::from(policy.limits.callee_bytes));
        require(worth >= u64::from(cost) * ENTRY_WEIGHT, "the call is rare")?;
        require(chain <= policy.limits.chain_bytes, "its chain's budget is spent")?;
        require(
            self.spent.saturating_add(cost) <= policy.limits.function_bytes,
            "the function's budget is spent",
        )
    }

    /// Judges the latest body.
    pub(super) fn check_region(
        &self,
        function: &Function,
        schema: &Schema,
        policy: &Inlining,
        candidate: &Candidate,
    ) -> Result<(), Cause> {
        let Body { function: body, summary, .. } = self.bodies.latest();
        require(!body.may_suspend(schema), "it is resumable")?;
        // Only a site's innermost state describes them, and their names are each function's own.
        let has_removed = |function: &Function| function.may_have(&[Opcode::Removed]);
        require(!has_removed(function) && !has_removed(body), "objects have been removed already")?;
        summary.refusal.map_or(Ok(()), |reason| Err(Cause::Embedder(reason)))?;
        let call = &function[candidate.call];
        let parent = call.site().and_then(|site| function[site].state);
        let (slots, frames) = depth(function, parent);
        let fits = slots.saturating_add(summary.slots) <= policy.limits.stack_slots
            && frames + summary.frames <= limits::STATE_DEPTH;
        require(fits || summary.frames == 0, "its frame would be too deep in the stack")?;
        let needs_caller = summary.has_sites && call.opcode != Opcode::TailCall;
        require(parent.is_some() || !needs_caller, "it has sites, and the call has no state")?;
        let stack: u64 = body.stack_slots().map(|slot| u64::from(slot.1)).sum();
        require(
            stack <= u64::from(policy.limits.stack_slots) * 8,
            "its frame would be too deep in the stack",
        )?;
        require(summary.returns, "its region never returns")
    }
}
