//! Writes the code that works out how many iterations the main loop may run.
//!
//! A comparison of an induction variable with a bound is tested for the first iteration. It then holds until the variable has
//! covered the distance to that bound or, if it moves away, to where it wraps. Distances are unsigned, so none can overflow.

use super::{STAYS_SIGNED, STAYS_UNSIGNED};
use crate::ir::{Block, Condition, Edge, Instruction, Opcode, Type, Value};
use crate::opt::loops::Loop;
use crate::opt::loops::survey::overflow_test;
use crate::table::Span;

/// Fewer iterations do not pay for entering the main loop.
const LEAST_TRIPS: u64 = 8;

/// How far the counting of trips has got.
struct Count {
    trips: Option<Value>,
    cold_bypass: Option<Block>,
}

impl Loop<'_> {
    /// The edge that skips the main loop.
    fn bypass(&mut self) -> Edge {
        let start = self.function.lists.len();
        self.function.lists.extend_from_within(self.arguments.range());
        Edge { target: self.header, arguments: Span::new(start, self.function.lists.len()) }
    }

    /// Skips the main loop unless a condition has this truth. Gives nothing if it never has.
    fn enter_if(
        &mut self,
        condition: Value,
        truth: bool,
        cold_bypass: Option<Block>,
    ) -> Option<()> {
        let bypass = match cold_bypass {
            Some(target) => Edge { target, arguments: Span::default() },
            None => self.bypass(),
        };
        let is_hopeless = self.function.as_constant(condition) == Some((!truth).into());
        (!is_hopeless).then(|| self.require(condition, truth, bypass))
    }

    fn enter_if_long(&mut self, trips: Value) -> Option<()> {
        let least = self.constant(Type::I64, LEAST_TRIPS);
        let is_long = self.compare(Condition::AboveOrEqual, trips, least);
        self.enter_if(is_long, true, None)
    }

    /// Writes the tests for entering the main loop, and gives the number of iterations in which all the listed conditions hold.
    pub(super) fn count_trips(&mut self) -> Option<Value> {
        let mut count = Count { trips: None, cold_bypass: None };
        let mut tested_trips = None;
        for index in 0..self.tables.conditions.len() {
            let (value, truth) = self.tables.conditions[index];
            self.limit_by_condition(&mut count, value, truth)?;
            // The first limit is usually the loop's own, and a short loop should skip the rest. Those seldom fail.
            if let Some(trips) = count.trips.filter(|_| tested_trips.is_none()) {
                self.enter_if_long(trips)?;
                let bypass = self.bypass();
                (count.cold_bypass, tested_trips) = (Some(self.cold_path(bypass)), Some(trips));
            }
        }
        if count.trips != tested_trips {
            self.enter_if_long(count.trips?)?;
        }
        count.trips
    }

    fn limit_by_condition(&mut self, count: &mut Count, value: Value, truth: bool) -> Option<()> {
        let Some(tested) = self.tested(value) else {
            return self.enter_if(value, truth, count.cold_bypass);
        };
        let (original, first) = (self.function[value], self.copy_instruction(value));
        let [left, right, _] = original.args;
        match original.opcode {
            Opcode::Compare => {
                let holds = self.emit(first);
                self.enter_if(holds, truth, count.cold_bypass)?;
                let condition =
                    if truth { original.condition() } else { original.condition().negated() };
                let (condition, bound) =
                    if tested == left { (condition, right) } else { (condition.swapped(), left) };
                self.limit(count, tested, condition, Some(bound))
            }
            // The exact result moves by an exact stride while no operand wraps, so it fits until the wrapped one wraps.
            Opcode::Checked => {
                for checked in [first, self.on_strides(original)] {
                    let overflows = self.emit(overflow_test(checked));
                    self.enter_if(overflows, false, count.cold_bypass)?;
                }
                for operand in [left, right, value] {
                    if self.stride(operand).is_some() {
                        self.limit(count, operand, Condition::Less, None)?;
                    }
                }
                Some(())
            }
            Opcode::SignExtend => self.limit(count, left, Condition::Less, None),
            _ => self.limit(count, left, Condition::Below, None),
        }
    }

    /// Limits the trips to those in which an induction variable stands to a bound as it does at first. Without a bound, or if it
    /// moves away from that, the limit is where it wraps in the condition's ordering.
    fn limit(
        &mut self,
        count: &mut Count,
        value: Value,
        condition: Condition,
        bound: Option<Value>,
    ) -> Option<()> {
        use Condition::*;
        let (ty, first, stride) =
            (self.function[value].ty, self.copy_of(value), self.stride(value)?);
        let rises = self.function.as_constant(stride).is_none_or(|bits| bits & ty.sign_bit() == 0);
        let is_upper_bound = matches!(condition, Less | LessOrEqual | Below | BelowOrEqual);
        let bound = bound.filter(|_| condition == NotEqual || rises == is_upper_bound);
        let (mark, least) = match condition {
            NotEqual => (0, 0),
            Less | LessOrEqual | Greater | GreaterOrEqual => (STAYS_SIGNED, ty.sign_bit()),
            _ => (STAYS_UNSIGNED, 0),
        };
        if bound.is_none() && self.has_mark(value, mark) {
            return Some(());
        }
        self.tables.values[value].mark |= mark;
        let end = bound.unwrap_or_else(|| self.constant(ty, least.wrapping_sub(rises.into())));
        let (distance, step) = if rises {
            let zero = self.constant(ty, 0);
            let is_positive = self.compare(Greater, stride, zero);
            self.enter_if(is_positive, true, count.cold_bypass)?;
            (self.binary(Opcode::Sub, end, first), stride)
        } else {
            (
                self.binary(Opcode::Sub, first, end),
                self.emit(Instruction::new(Opcode::Neg, ty, [stride])),
            )
        };
        let mut trips = self.binary(Opcode::UnsignedDiv, distance, step);
        if ty != Type::I64 {
            trips = self.emit(Instruction::new(Opcode::ZeroExtend, Type::I64, [trips]));
        }
        count.trips = Some(
            count.trips.map_or(trips, |earlier| self.binary(Opcode::UnsignedMin, earlier, trips)),
        );
        Some(())
    }
}
