//! What is the same each time an instruction is reached.
//!
//! One search from the first instruction asks for the description of each that it reaches, once. So code that cannot be
//! reached is never decoded, and may hold anything.

use alloc::vec;
use alloc::vec::Vec;
use core::ops::Range;

use super::description::{Arrival, Step, TOO_MANY_SLOTS};
use super::graph::Graph;
use super::handlers::{Chain, Handlers};
use super::sets::{Set, Sets};
use super::{BytecodeError, Description, Malformation, liveness};
use crate::ir::{Handler, limits};

/// Where a function's code lies, and what its frame holds.
#[derive(Clone, PartialEq, Eq, Debug, Default)]
pub struct Shape {
    /// The positions of its code. It starts at the first.
    pub code: Range<usize>,
    /// How many locals or registers it has.
    pub locals: usize,
    /// How many cells follow those. They differ from locals only in what an exit calls them.
    pub cells: usize,
    /// How many operands are on the stack when it starts, for a machine that keeps its arguments there.
    pub operands: usize,
    /// Whether a slot counts as live even if nothing reads it, because a finalizer or a debugger could tell.
    pub all_live: bool,
}

impl Shape {
    /// Code at the positions from zero to `length`, which starts with an empty stack.
    pub fn new(length: usize, locals: usize) -> Self {
        Self { code: 0..length, locals, ..Self::default() }
    }
}

/// What is known of one position.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Place {
    pub(super) live: Set,
    /// Zero unless an instruction that can be reached starts here.
    pub(super) length: u32,
    /// How many slots are in use before it.
    pub(super) top: u32,
    pub(super) block: u32,
    pub(super) catchers: Chain,
    tries: Chain,
    steps: (u32, u32),
    pub(super) falls_through: bool,
    pub(super) has_jumps: bool,
    /// Whether the function starts here, or a jump or an exception leads here.
    pub(super) is_target: bool,
}

impl Place {
    #[inline]
    pub(super) fn is_reached(&self) -> bool {
        self.length > 0
    }

    #[inline]
    pub(super) fn steps<'s>(&self, steps: &'s [Step]) -> &'s [Step] {
        &steps[self.steps.0 as usize..self.steps.1 as usize]
    }
}

/// One function's blocks, stack heights, handlers, loops and live slots. They depend on its bytecode alone, so keep the
/// flow for each time that the function is compiled or inlined.
#[derive(Clone, Debug, Default)]
pub struct Flow {
    pub(super) shape: Shape,
    /// By position, counted from the code's start.
    pub(super) places: Vec<Place>,
    /// The most slots that are ever in use.
    pub(super) tallest: usize,
    pub(super) handlers: Handlers,
    pub(super) graph: Graph,
    pub(super) sets: Sets,
}

impl Flow {
    /// Analyses a function. `describe` is called once with the position of each instruction that can be reached.
    pub fn new(
        shape: Shape,
        mut describe: impl FnMut(usize, &mut Description),
    ) -> Result<Self, BytecodeError> {
        let (mut flow, mut op) = Self::start(shape)?;
        while let Some(mut arrival) = op.pending.pop() {
            flow.places[arrival.position - flow.shape.code.start].is_target = true;
            while flow.is_news(arrival, &op)? {
                let first_step = op.steps.len();
                op.start(arrival);
                describe(arrival.position, &mut op);
                let Some(onward) = flow.record(arrival, first_step, &op)? else { break };
                arrival = onward;
            }
        }
        flow.finish(op)
    }

    fn start(shape: Shape) -> Result<(Self, Description), BytecodeError> {
        let (code, base) = (shape.code.clone(), shape.locals.saturating_add(shape.cells));
        let (position, top) = (code.start, base.saturating_add(shape.operands));
        let too_long = |limit| Malformation::Limit { what: "positions", limit }.at(position);
        if code.is_empty() {
            return Err(Malformation::PastTheEnd.at(position));
        } else if code.len() > limits::INSTRUCTIONS {
            return Err(too_long(limits::INSTRUCTIONS));
        } else if u32::try_from(code.end).is_err() {
            return Err(too_long(u32::MAX as usize));
        } else if top > limits::STATE_SLOTS {
            return Err(TOO_MANY_SLOTS.at(position));
        }
        let flow = Self { shape, places: vec![Place::default(); code.len()], ..Self::default() };
        let op = Description {
            steps: Vec::with_capacity(2 * code.len()),
            code,
            base,
            handlers: Handlers::default(),
            pending: vec![Arrival { position, top, tries: Chain::default() }],
            tallest: top,
            fault: None,
            current: Default::default(),
        };
        Ok((flow, op))
    }

    /// Whether this is the first path to its instruction. A later one must agree with the first.
    #[inline]
    fn is_news(&self, arrival: Arrival, op: &Description) -> Result<bool, BytecodeError> {
        let place = &self.places[arrival.position - self.shape.code.start];
        if !place.is_reached() {
            Ok(true)
        } else if place.top as usize != arrival.top {
            let [one, other] = [place.top as usize, arrival.top].map(|top| top - op.base);
            Err(Malformation::Heights(one, other).at(arrival.position))
        } else if !op.handlers.are_equal(place.tries, arrival.tries) {
            Err(Malformation::Handlers.at(arrival.position))
        } else {
            Ok(false)
        }
    }

    /// Keeps what `op` says, and gives the arrival at the next instruction if it goes on there.
    #[inline]
    fn record(
        &mut self,
        Arrival { position, top, tries }: Arrival,
        first_step: usize,
        op: &Description,
    ) -> Result<Option<Arrival>, BytecodeError> {
        let (code, current) = (&self.shape.code, &op.current);
        if let Some(fault) = op.fault {
            return Err(fault.at(position));
        } else if current.length > code.end - position - usize::from(current.falls_through) {
            return Err(Malformation::PastTheEnd.at(position));
        } else if op.steps.len() > limits::OPERANDS {
            return Err(Malformation::Limit { what: "steps", limit: limits::OPERANDS }.at(position));
        }
        let place = &mut self.places[position - code.start];
        *place = Place {
            length: current.length as u32,
            top: top as u32,
            catchers: current.catchers,
            tries,
            steps: (first_step as u32, op.steps.len() as u32),
            falls_through: current.falls_through,
            has_jumps: current.has_jumps,
            ..*place
        };
        let position = position + current.length;
        Ok(current.falls_through.then_some(Arrival {
            position,
            top: current.top,
            tries: current.tries,
        }))
    }

    fn finish(mut self, op: Description) -> Result<Self, BytecodeError> {
        (self.tallest, self.handlers) = (op.tallest, op.handlers);
        self.graph = Graph::new(&mut self.places, self.shape.code.start, &op.steps)?;
        if !self.shape.all_live {
            liveness::solve(&mut self, &op.steps);
        }
        Ok(self)
    }

    #[inline]
    pub(super) fn place(&self, position: usize) -> Option<&Place> {
        let place = self.places.get(position.wrapping_sub(self.shape.code.start))?;
        place.is_reached().then_some(place)
    }

    /// The first operand's slot.
    #[inline]
    pub(super) fn base(&self) -> usize {
        self.shape.locals + self.shape.cells
    }

    /// How many operands are on the stack before an instruction, if one that can be reached starts at `position`.
    pub fn height(&self, position: usize) -> Option<usize> {
        Some(self.place(position)?.top as usize - self.base())
    }

    /// Whether some path from before an instruction reads a slot before it writes it.
    pub fn is_live(&self, position: usize, slot: usize) -> bool {
        self.place(position).is_some_and(|place| self.keeps(place, slot))
    }

    #[inline]
    pub(super) fn keeps(&self, place: &Place, slot: usize) -> bool {
        slot < place.top as usize && (self.shape.all_live || self.sets.contains(place.live, slot))
    }

    /// The handlers of an instruction's exceptions, innermost first.
    pub fn handlers(&self, position: usize) -> impl Iterator<Item = Handler> {
        let chain = self.place(position).map_or(Chain::default(), |place| place.catchers);
        self.handlers.catches(chain).map(|catch| catch.handler)
    }

    /// Whether the function starts at an instruction, or a jump or an exception leads to it. If not, only the one before does.
    pub fn is_target(&self, position: usize) -> bool {
        self.place(position).is_some_and(|place| place.is_target)
    }

    /// Whether a loop starts at an instruction. Every cycle passes such a one, so they are the places to poll and to count.
    pub fn is_loop_header(&self, position: usize) -> bool {
        self.place(position)
            .is_some_and(|place| place.is_target && self.graph.is_header(place.block))
    }
}
