//! How an embedder says what an instruction does.
//!
//! A description is a list of steps in the order in which they happen, and a jump is one of the steps. So each edge gets
//! the effects that were named before it, and no second vocabulary is needed for edges that differ.

use alloc::vec::Vec;
use core::ops::Range;

use super::Malformation;
use super::handlers::{Catch, Chain, Handlers};
use crate::ir::{Handler, limits};

/// A step that matters to liveness. Pushing writes a slot, and popping reads it.
#[derive(Clone, Debug)]
pub(super) enum Step {
    Read(Range<u32>),
    Write(Range<u32>),
    Jump(u32),
    /// An exception leads to `target`, and writes the top `pushed` operands there.
    Throw {
        target: u32,
        pushed: u32,
    },
}

/// What a path brings to an instruction. All paths must agree on it.
#[derive(Clone, Copy)]
pub(super) struct Arrival {
    pub(super) position: usize,
    /// How many slots are in use.
    pub(super) top: usize,
    pub(super) tries: Chain,
}

/// Takes down what one instruction does, step by step, for [`Flow::new`](super::Flow::new).
///
/// Unless told otherwise, an instruction takes one position, does nothing, and goes on to the next. Order matters:
/// `op.peeks(1).branches_to(target).discards(1)` keeps its operand if it jumps, and drops it if not.
///
/// A slot is a local, a cell or an operand, numbered in that order from zero.
pub struct Description {
    pub(super) code: Range<usize>,
    /// The first operand's slot.
    pub(super) base: usize,
    pub(super) steps: Vec<Step>,
    pub(super) handlers: Handlers,
    /// The jumps and exceptions that have yet to be followed.
    pub(super) pending: Vec<Arrival>,
    pub(super) tallest: usize,
    pub(super) fault: Option<Malformation>,
    pub(super) current: Current,
}

/// The instruction that is being described.
#[derive(Default)]
pub(super) struct Current {
    pub(super) length: usize,
    pub(super) falls_through: bool,
    pub(super) has_jumps: bool,
    /// The slots in use and the open `try`s, after the steps so far.
    pub(super) top: usize,
    pub(super) tries: Chain,
    /// The handlers of its own exceptions: the `try`s that it starts in, and then those from a table.
    pub(super) catchers: Chain,
    first_step: usize,
    first_top: usize,
    first_tries: Chain,
}

pub(super) const TOO_MANY_SLOTS: Malformation =
    Malformation::Limit { what: "slots in a frame", limit: limits::STATE_SLOTS };

impl Description {
    #[inline]
    pub(super) fn start(&mut self, Arrival { top, tries, .. }: Arrival) {
        self.current = Current {
            length: 1,
            falls_through: true,
            has_jumps: false,
            top,
            tries,
            catchers: tries,
            first_step: self.steps.len(),
            first_top: top,
            first_tries: tries,
        };
        if let Some(&link) = self.handlers.innermost(tries) {
            self.throw(link.catch, link.outer);
        }
    }

    /// It takes this many positions, its immediate operands included.
    #[inline]
    pub fn length(&mut self, positions: usize) -> &mut Self {
        self.current.length = positions;
        if positions == 0 { self.fail(Malformation::Empty) } else { self }
    }

    /// It reads a slot.
    #[inline]
    pub fn reads(&mut self, slot: usize) -> &mut Self {
        self.reads_all(slot..slot.saturating_add(1))
    }

    /// It reads these slots, or may.
    #[inline]
    pub fn reads_all(&mut self, slots: Range<usize>) -> &mut Self {
        self.access(slots, Step::Read)
    }

    /// It overwrites a slot, always. Leave out a write that may not happen.
    #[inline]
    pub fn writes(&mut self, slot: usize) -> &mut Self {
        self.writes_all(slot..slot.saturating_add(1))
    }

    /// It overwrites these slots, always.
    #[inline]
    pub fn writes_all(&mut self, slots: Range<usize>) -> &mut Self {
        self.access(slots, Step::Write)
    }

    /// It reads the top `count` operands, and leaves them there.
    #[inline]
    pub fn peeks(&mut self, count: usize) -> &mut Self {
        let top = self.current.top;
        if count > top - self.base {
            return self.fail(Malformation::Underflow);
        }
        self.reads_all(top - count..top)
    }

    /// It takes `count` operands off the stack, and reads them.
    #[inline]
    pub fn pops(&mut self, count: usize) -> &mut Self {
        self.peeks(count).discards(count)
    }

    /// It takes `count` operands off the stack without reading them, so they may be dead.
    #[inline]
    pub fn discards(&mut self, count: usize) -> &mut Self {
        let Some(height) = (self.current.top - self.base).checked_sub(count) else {
            return self.fail(Malformation::Underflow);
        };
        self.current.top -= count;
        match self.handlers.innermost(self.current.tries) {
            Some(link) if height < link.catch.handler.stack_height as usize => {
                self.fail(Malformation::BelowHandler)
            }
            _ => self,
        }
    }

    /// It puts `count` operands on the stack.
    #[inline]
    pub fn pushes(&mut self, count: usize) -> &mut Self {
        let first = self.current.top;
        self.current.top = self.grow(first, count);
        self.writes_all(first..self.current.top)
    }

    /// It may jump at this point. The steps that follow happen only if it does not.
    #[inline]
    pub fn branches_to(&mut self, target: usize) -> &mut Self {
        let Current { top, tries, .. } = self.current;
        self.current.has_jumps = true;
        self.steps.push(Step::Jump(target as u32));
        self.lead_to(Arrival { position: target, top, tries })
    }

    /// It jumps, and does not go on to the next instruction.
    #[inline]
    pub fn jumps_to(&mut self, target: usize) -> &mut Self {
        self.branches_to(target).ends()
    }

    /// It does not go on to the next instruction: it returns or raises, say.
    #[inline]
    pub fn ends(&mut self) -> &mut Self {
        self.current.falls_through = false;
        self
    }

    /// It opens a `try`. Until that is left, an exception cuts the stack back to its present height, pushes `pushed`
    /// operands, leaves the `try` and goes to `handler`.
    pub fn enters_try(&mut self, handler: usize, pushed: usize) -> &mut Self {
        let catch = self.catch(handler, self.current.top - self.base, pushed);
        self.current.tries = self.nest(self.current.tries, catch);
        self
    }

    /// It leaves the innermost `try`.
    pub fn leaves_try(&mut self) -> &mut Self {
        match self.handlers.innermost(self.current.tries) {
            Some(link) => self.current.tries = link.outer,
            None => _ = self.fail(Malformation::NoHandler),
        }
        self
    }

    /// For bytecode with a table of handlers: an exception in this instruction may cut the stack back to `height`
    /// operands, push `pushed` more and go to `handler`. If there are several, name the innermost last.
    pub fn caught_at(&mut self, handler: usize, height: usize, pushed: usize) -> &mut Self {
        if height > self.current.first_top - self.base {
            return self.fail(Malformation::BelowHandler);
        }
        let catch = self.catch(handler, height, pushed);
        self.current.catchers = self.nest(self.current.catchers, catch);
        self.throw(catch, self.current.first_tries);
        self
    }

    fn catch(&mut self, position: usize, height: usize, pushed: usize) -> Catch {
        if !self.code.contains(&position) {
            self.fail(Malformation::BadTarget(position));
        }
        self.grow(self.base + height, pushed);
        let handler = Handler { position: position as u32, stack_height: height as u32 };
        Catch { handler, pushed: pushed as u32 }
    }

    fn nest(&mut self, outer: Chain, catch: Catch) -> Chain {
        self.handlers.push(outer, catch).unwrap_or_else(|fault| {
            self.fail(fault);
            outer
        })
    }

    /// The exception may come before the instruction has written anything, so its step goes first.
    fn throw(&mut self, Catch { handler, pushed }: Catch, tries: Chain) {
        self.steps
            .insert(self.current.first_step, Step::Throw { target: handler.position, pushed });
        let top = (self.base + handler.stack_height as usize).saturating_add(pushed as usize);
        self.lead_to(Arrival { position: handler.position as usize, top, tries });
    }

    #[inline]
    fn lead_to(&mut self, arrival: Arrival) -> &mut Self {
        if !self.code.contains(&arrival.position) {
            return self.fail(Malformation::BadTarget(arrival.position));
        }
        self.pending.push(arrival);
        self
    }

    /// Makes room for `count` slots above `top`, and gives the new top.
    #[inline]
    fn grow(&mut self, top: usize, count: usize) -> usize {
        if count > limits::STATE_SLOTS - top {
            self.fail(TOO_MANY_SLOTS);
            return top;
        }
        self.tallest = self.tallest.max(top + count);
        top + count
    }

    #[inline]
    fn access(&mut self, slots: Range<usize>, step: fn(Range<u32>) -> Step) -> &mut Self {
        if slots.end > self.current.top {
            return self.fail(Malformation::BadSlot(slots.start.max(self.current.top)));
        } else if !slots.is_empty() {
            self.steps.push(step(slots.start as u32..slots.end as u32));
        }
        self
    }

    #[cold]
    fn fail(&mut self, fault: Malformation) -> &mut Self {
        self.fault.get_or_insert(fault);
        self
    }
}
