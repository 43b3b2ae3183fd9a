//! Decides whether hot code is worth compiling yet, and whether compiled code is worth entering.
//!
//! How often a unit has run says little about what compiling it costs: most of it may be cold, it
//! may be compiled many times, or the compile may fail. So the work of the interpreter pays for the
//! work of the compiler, and a unit waits until its price has been earned. Then no program spends
//! much longer compiling than it has spent interpreting. Code of the usual kind has earned its price
//! by the time that it is hot. Both kinds of work are counted, so every run compiles the same.

use ripcord_core::runtime::CodeId;

use super::Context;
use super::stack::Anchor;
use super::unit::{Unit, UnitId};
use crate::bytecode::{Op, Position};
use crate::feedback::Site;

/// Prices are about the instructions of IR that a unit makes before inlining: this many for each
/// of bytecode, and for each shape that a site has met.
const PRICE_OF_OP: usize = 4;
const PRICE_OF_CASE: usize = 6;
/// The work that earns one of those is the threshold divided by this. By default it takes several
/// times as long as compiling one.
const DISCOUNT: u64 = 2;
/// What a program may spend before it has earned anything, so that a small one never waits.
const ALLOWANCE: u64 = 5000;
/// The entries into compiled code that a program makes before their cost is worth avoiding.
const FREE_ENTRIES: u64 = 10_000;
/// A function that returns within this many instructions is interpreted as quickly as it is entered.
const BRIEF_INSTRUCTIONS: u32 = 10;
/// Likewise a loop that ends within this many iterations, since it ends in an exit.
const BRIEF_ITERATIONS: u64 = 8;
/// Past a small frame, an exit takes as long again for every so many slots.
const SMALL_FRAME: usize = 32;
const SLOTS_AN_EXIT: usize = 4;
/// A pause is the threshold divided by this.
const PAUSES: u64 = 64;

impl Context<'_> {
    /// A hot unit's code, compiled now if need be. `None` leaves this run to the interpreter.
    pub(super) fn prepare(&mut self, id: UnitId, depth: u32) -> Option<(CodeId, Anchor)> {
        let Some(anchor) = self.tier.stack.anchor(depth) else {
            self.stats.too_deep += 1;
            self.pause(id);
            return None;
        };
        let code = match self.tier.units[id].compiled {
            Some(code) if self.tier.runtime.is_valid(code) => code,
            Some(_) => {
                self.tier.discard(id);
                return None;
            }
            None => self.compile_if_earned(id)?,
        };
        if !self.tier.units[id].is_linked {
            self.tier.link(id, Some(code));
        }
        if self.tier.units[id].is_brief {
            self.pause_if_brief(id);
        }
        Some((code, anchor))
    }

    /// Leaves the next few runs to the interpreter's fast path, so that a hitch is not met on each.
    pub(super) fn pause(&mut self, id: UnitId) {
        let runs = u64::from(self.tier.options.threshold).div_ceil(PAUSES) * self.exit_weight(id);
        self.tier.units[id].wait(runs);
    }

    fn frame_size(&self, id: UnitId) -> usize {
        self.program.functions[self.tier.units[id].function].frame_size
    }

    /// How many times as long as the smallest an exit from this unit takes.
    fn exit_weight(&self, id: UnitId) -> u64 {
        (1 + self.frame_size(id).saturating_sub(SMALL_FRAME) / SLOTS_AN_EXIT) as u64
    }

    #[cold]
    fn compile_if_earned(&mut self, id: UnitId) -> Option<CodeId> {
        let (iterations, units) = (BRIEF_ITERATIONS * self.exit_weight(id), &mut self.tier.units);
        let is_brief = |outer: UnitId| units[outer].runs > (units[id].runs / iterations).max(1);
        units[id].is_brief = units[id].outer.is_none_or(is_brief);
        if self.leaves_it_to_outer(id) || !self.can_afford(id) {
            self.pause(id);
            return None;
        }
        let Unit { price, function, .. } = self.tier.units[id];
        self.tier.spent += price;
        let code = self.compile(id);
        self.tier.units[UnitId(function.0)].failures += u32::from(code.is_none());
        code
    }

    /// A brief loop that is most of what is around it would cost about as much as that, and gain little.
    fn leaves_it_to_outer(&self, id: UnitId) -> bool {
        let unit = &self.tier.units[id];
        let Some(outer) = unit.outer.map(|outer| &self.tier.units[outer]) else { return false };
        let is_most = outer.code.len() < 2 * unit.code.len();
        self.tier.spent > ALLOWANCE && unit.is_brief && is_most && !outer.has_given_up()
    }

    fn can_afford(&mut self, id: UnitId) -> bool {
        // Reckoning takes a walk of the code, so the last price is tried first.
        if self.has_earned(id) {
            self.tier.units[id].price = self.reckon_price(id);
        }
        self.has_earned(id)
    }

    fn has_earned(&self, id: UnitId) -> bool {
        let unit = &self.tier.units[id];
        let price = unit.price.max((PRICE_OF_OP * unit.code.len()) as u64);
        // Whatever made a compile in this function fail may be part of this unit too.
        let failures = self.tier.units[UnitId(unit.function.0)].failures;
        let price = price.saturating_mul(2u64.saturating_pow(failures));
        let owed = price.saturating_add(self.tier.spent).saturating_sub(ALLOWANCE);
        owed.saturating_mul(self.tier.options.threshold.into()) / DISCOUNT <= self.stats.interpreted
    }

    fn reckon_price(&self, id: UnitId) -> u64 {
        let extra = |op: &Op| match *op {
            Op::GetProperty(site)
            | Op::SetProperty(site)
            | Op::Invoke(_, site)
            | Op::Call(_, site) => {
                let Site { receivers, callees, .. } = &self.sites[site];
                PRICE_OF_CASE * (receivers.known.len() + callees.known.len())
            }
            // Any slot may be carried round a loop.
            Op::Loop(_) => self.frame_size(id),
            _ => 0,
        };
        let code = self.program.instructions(&self.tier.units[id].code);
        code.iter().map(|op| PRICE_OF_OP + extra(op)).sum::<usize>() as u64
    }

    /// Keeps the interpreter from entering brief code much. Compiled callers still go straight to it.
    #[cold]
    fn pause_if_brief(&mut self, id: UnitId) {
        let entries = self.stats.calls_entered + self.stats.osr_entries;
        if entries < FREE_ENTRIES / self.exit_weight(id) {
            return;
        }
        let unit = &self.tier.units[id];
        match unit.is_loop() || self.returns_within(BRIEF_INSTRUCTIONS, unit.code.start) {
            true => self.pause(id),
            false => self.tier.units[id].is_brief = false,
        }
    }

    /// Whether every path that has been taken from `position` returns that soon, without a call.
    fn returns_within(&self, instructions: u32, position: Position) -> bool {
        let from = |next| instructions > 1 && self.returns_within(instructions - 1, next);
        match self.program.code[position as usize] {
            Op::Return => true,
            Op::Call(..) | Op::Invoke(..) | Op::InvokeSuper(..) | Op::Loop(_) => false,
            Op::Jump(target) => from(target),
            Op::Branch(_, target) | Op::ShortCircuit(_, target) => [position + 1, target]
                .into_iter()
                .all(|next| self.arrivals[next as usize] == 0 || from(next)),
            _ => from(position + 1),
        }
    }
}
