//! What Lox measures for the tier: the interpreter's work, the price of a compile, and which functions are brief.

use ripcord_core::tier::{self, Costs, Decision};

use super::Context;
use super::unit::{Unit, UnitId};
use crate::bytecode::{Op, Position, Program, SiteId};
use crate::feedback::Site;
use crate::table::Table;

/// Prices are about the instructions of IR that a unit makes before inlining: this many for each
/// of bytecode, and for each shape that a site has met.
const PRICE_OF_OP: usize = 4;
const PRICE_OF_CASE: usize = 6;
/// A function that returns within this many instructions is interpreted as quickly as it is entered.
const BRIEF_INSTRUCTIONS: u32 = 10;

/// The parts of the VM that costs depend on.
struct Measures<'a> {
    program: &'a Program,
    sites: &'a Table<SiteId, Site>,
    arrivals: &'a [u32],
    units: &'a Table<UnitId, Unit>,
    interpreted: u64,
}

impl Context<'_> {
    #[inline]
    pub(super) fn decide(&mut self, id: UnitId) -> Decision {
        let measures = Measures {
            program: self.program,
            sites: &self.sites,
            arrivals: &self.arrivals,
            units: &self.tier.units,
            interpreted: self.stats.interpreted,
        };
        self.tier.tiering.decide(id.into(), &measures)
    }
}

impl Costs for Measures<'_> {
    fn work(&self) -> Option<u64> {
        Some(self.interpreted)
    }

    fn price(&self, unit: tier::Unit) -> Option<u64> {
        let unit = &self.units[unit.into()];
        let extra = |op: &Op| match *op {
            Op::GetProperty(site)
            | Op::SetProperty(site)
            | Op::Invoke(_, site)
            | Op::Call(_, site) => {
                let Site { receivers, callees, .. } = &self.sites[site];
                PRICE_OF_CASE * (receivers.known.len() + callees.known.len())
            }
            // Any slot may be carried round a loop.
            Op::Loop(_) => self.program.functions[unit.function].frame_size,
            _ => 0,
        };
        let code = self.program.instructions(&unit.code);
        Some(code.iter().map(|op| PRICE_OF_OP + extra(op)).sum::<usize>() as u64)
    }

    fn is_brief(&self, function: tier::Unit) -> bool {
        self.returns_within(BRIEF_INSTRUCTIONS, self.units[function.into()].code.start)
    }
}

impl Measures<'_> {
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
