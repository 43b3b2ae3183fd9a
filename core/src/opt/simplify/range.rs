//! Intervals of signed integers, and what they and known relations say about a comparison.

use crate::ir::{Condition, Type};

/// Both ends are included. It is empty only in code that cannot be reached.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(super) struct Range {
    pub(super) low: i64,
    pub(super) high: i64,
}

impl Range {
    pub(super) const ANY: Range = Range { low: i64::MIN, high: i64::MAX };
    const NEGATIVE: Range = Range { low: i64::MIN, high: -1 };
    const NATURAL: Range = Range { low: 0, high: i64::MAX };

    /// All that an integer type can hold.
    #[inline]
    pub(super) fn of(ty: Type) -> Range {
        let low = i64::MIN.wrapping_shr(u64::BITS - ty.bits());
        Range { low, high: !low }
    }

    pub(super) fn exactly(number: i64) -> Range {
        Range { low: number, high: number }
    }

    /// From zero up to `high`.
    pub(super) fn up_to(high: i64) -> Range {
        Range { low: 0, high }
    }

    pub(super) fn is_empty(self) -> bool {
        self.low > self.high
    }

    pub(super) fn meet(self, other: Range) -> Range {
        Range { low: self.low.max(other.low), high: self.high.min(other.high) }
    }

    pub(super) fn join(self, other: Range) -> Range {
        Range { low: self.low.min(other.low), high: self.high.max(other.high) }
    }

    pub(super) fn contains(self, other: Range) -> bool {
        self.meet(other) == other
    }

    /// The exact results of an operation that is monotonic in each operand, clamped to the type, and
    /// whether they all fit.
    pub(super) fn combine(
        self,
        other: Range,
        ty: Type,
        operation: fn(i128, i128) -> i128,
    ) -> (Range, bool) {
        let corners = [self.low, self.high]
            .map(|a| [other.low, other.high].map(|b| operation(a.into(), b.into())));
        let corners = corners.as_flattened().iter().copied();
        let (low, high) = corners.fold((i128::MAX, i128::MIN), |(low, high), corner| {
            (low.min(corner), high.max(corner))
        });
        let Range { low: least, high: most } = Range::of(ty);
        let clamp = |bound: i128| bound.clamp(least.into(), most.into());
        (
            Range { low: clamp(low) as i64, high: clamp(high) as i64 },
            clamp(low) == low && clamp(high) == high,
        )
    }

    /// What is left of this range where `condition` holds between it and `other`.
    pub(super) fn restricted(self, condition: Condition, other: Range) -> Range {
        let (below, above) = (other.high.saturating_sub(1), other.low.saturating_add(1));
        let is_constant = other.low == other.high;
        self.meet(match condition {
            Condition::Equal => other,
            Condition::NotEqual if is_constant && other.low == self.low => {
                Range { low: above, ..self }
            }
            Condition::NotEqual if is_constant && other.high == self.high => {
                Range { high: below, ..self }
            }
            Condition::Less => Range { high: below, ..self },
            Condition::LessOrEqual => Range { high: other.high, ..self },
            Condition::Greater => Range { low: above, ..self },
            Condition::GreaterOrEqual => Range { low: other.low, ..self },
            Condition::Below if other.low >= 0 => Range::up_to(below),
            Condition::BelowOrEqual if other.low >= 0 => Range::up_to(other.high),
            Condition::Above if self.low >= 0 && other.low >= 0 => Range { low: above, ..self },
            Condition::AboveOrEqual if self.low >= 0 && other.low >= 0 => {
                Range { low: other.low, ..self }
            }
            _ => self,
        })
    }
}

bitflags::bitflags! {
    /// The ways in which two integers can stand to each other. Each condition is a set of them.
    #[derive(Clone, Copy, PartialEq, Eq)]
    pub(super) struct Orders: u8 {
        const EQUAL = 1;
        /// They have one sign, so signed and unsigned order agree.
        const LESS = 1 << 1;
        const GREATER = 1 << 2;
        /// Only the left is negative: it is less, but above.
        const LEFT_NEGATIVE = 1 << 3;
        const RIGHT_NEGATIVE = 1 << 4;
    }
}

impl Orders {
    pub(super) fn of(condition: Condition) -> Orders {
        match condition {
            Condition::Equal => Orders::EQUAL,
            Condition::Less => Orders::LESS | Orders::LEFT_NEGATIVE,
            Condition::Greater => Orders::GREATER | Orders::RIGHT_NEGATIVE,
            Condition::Below => Orders::LESS | Orders::RIGHT_NEGATIVE,
            Condition::Above => Orders::GREATER | Orders::LEFT_NEGATIVE,
            _ => !Orders::of(condition.negated()),
        }
    }

    pub(super) fn between(left: Range, right: Range) -> Orders {
        let halves = |range: Range| {
            [Range::NEGATIVE, Range::NATURAL]
                .map(|half| Some(range.meet(half)).filter(|range| !range.is_empty()))
        };
        let ([left_negative, left_natural], [right_negative, right_natural]) =
            (halves(left), halves(right));
        let mut orders = Orders::empty();
        for (left, right) in [left_negative.zip(right_negative), left_natural.zip(right_natural)]
            .into_iter()
            .flatten()
        {
            orders |= if left.meet(right).is_empty() { Orders::empty() } else { Orders::EQUAL };
            orders |= if left.low < right.high { Orders::LESS } else { Orders::empty() };
            orders |= if left.high > right.low { Orders::GREATER } else { Orders::empty() };
        }
        orders.set(Orders::LEFT_NEGATIVE, left_negative.and(right_natural).is_some());
        orders.set(Orders::RIGHT_NEGATIVE, left_natural.and(right_negative).is_some());
        orders
    }

    /// Whether the condition holds, if it is the same in all of these orders.
    pub(super) fn decide(self, condition: Condition) -> Option<bool> {
        let holds = Orders::of(condition);
        if holds.contains(self) { Some(true) } else { (!holds.intersects(self)).then_some(false) }
    }
}

#[cfg(test)]
mod tests {
    use alloc::vec::Vec;

    use super::super::constants::compare;
    use super::*;

    fn small_ranges() -> impl Iterator<Item = Range> {
        (-3..=3).flat_map(|low| (low..=3).map(move |high| Range { low, high }))
    }

    /// Each condition between each two ranges, with the left number and the result of every comparison.
    fn for_each_case(check: impl Fn(Range, Condition, Range, &[(i64, bool)])) {
        for (left, right) in small_ranges().flat_map(|a| small_ranges().map(move |b| (a, b))) {
            for &condition in Condition::ALL {
                let results: Vec<_> = (left.low..=left.high)
                    .flat_map(|a| (right.low..=right.high).map(move |b| (a, b)))
                    .map(|(a, b)| (a, compare(condition, Type::I64, a as u64, b as u64)))
                    .collect();
                check(left, condition, right, &results);
            }
        }
    }

    #[test]
    fn a_restricted_range_keeps_every_number_that_can_meet_the_condition() {
        for_each_case(|left, condition, right, results| {
            let kept = left.restricted(condition, right);
            for &(number, _) in results.iter().filter(|result| result.1) {
                assert!(kept.contains(Range::exactly(number)), "{left:?} {condition:?} {right:?}");
            }
        });
    }

    #[test]
    fn ranges_decide_a_comparison_exactly_if_all_their_numbers_agree() {
        for_each_case(|left, condition, right, results| {
            let agreed =
                Some(results[0].1).filter(|&first| results.iter().all(|result| result.1 == first));
            let decided = Orders::between(left, right).decide(condition);
            assert_eq!(decided, agreed, "{left:?} {condition:?} {right:?}");
        });
    }
}
