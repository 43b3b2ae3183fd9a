//! Shapes with many states, guards or assumptions.

use ripcord_core::ir::Type::I64;
use ripcord_core::ir::{Assumption, Block, Builder, Condition, Point, Slot, Value};

use super::language::{Helper, call};
use super::{is_negative, word};

/// There are as many locals as guards. Each guard's state has them all, and one changes between two.
pub(super) fn guards(b: &mut Builder<'_>, size: usize) -> Value {
    guarded_locals(b, size, |_, _| None)
}

/// The same, but each guard and its change lie in an `if`.
pub(super) fn guarded_ifs(b: &mut Builder<'_>, size: usize) -> Value {
    guarded_locals(b, size, |b, number| {
        let (join, skips) = (b.block(), is_negative(b, number + size));
        b.jump_if(skips, join, &[]);
        Some(join)
    })
}

/// `open` comes before each guard, and may give a block in which to go on afterwards.
fn guarded_locals(
    b: &mut Builder<'_>,
    size: usize,
    open: impl Fn(&mut Builder<'_>, usize) -> Option<Block>,
) -> Value {
    let locals: Vec<_> = (0..size).map(|_| b.variable(I64)).collect();
    let frame = b.frame(&locals);
    for (number, &local) in locals.iter().enumerate() {
        let value = word(b, number);
        b.set(local, value);
    }
    for (number, &local) in locals.iter().enumerate() {
        let join = open(b, number);
        let (old, state) = (b.get(local), b.snapshot(Point::new(0, number as u32), frame, size));
        let is_positive = b.compare_immediate(Condition::Greater, old, 0);
        b.guard(is_positive, state);
        let new = b.mul(old, old);
        b.set(local, new);
        if let Some(join) = join {
            b.continue_in(join);
        }
    }
    b.get(locals[0])
}

/// Each assumption is another. A call comes before every few, so only the first of those needs a patch point.
pub(super) fn assumptions(b: &mut Builder<'_>, size: usize) -> Value {
    const BETWEEN_CALLS: u32 = 8;
    (0..size as u32).fold(word(b, 0), |mut latest, number| {
        if number.is_multiple_of(BETWEEN_CALLS) {
            latest = call(b, Helper::Combine, &[latest, latest]);
        }
        let state = b.state(Point::new(0, number), &[latest.into()]);
        b.assume(Assumption(number), state);
        latest
    })
}

/// Guards take turns between two chains of callers' frames, so no exit is like the one before.
pub(super) fn deep_states(b: &mut Builder<'_>, size: usize) -> Value {
    const DEPTH: u32 = 64;
    const SLOTS: usize = 16;
    let callers = [0, SLOTS].map(|first| {
        let slots: Vec<Slot> =
            (first..first + SLOTS).map(|number| word(b, number).into()).collect();
        (0..DEPTH).fold(None, |parent, function| {
            Some(b.state(Point { parent, ..Point::new(function, 0) }, &slots))
        })
    });
    for number in 0..size {
        let point = Point { parent: callers[number % 2], ..Point::new(DEPTH, number as u32) };
        let (state, holds) = (b.state(point, &[]), is_negative(b, number));
        b.guard(holds, state);
    }
    word(b, 0)
}

/// Each call is of a function that can be inlined as long as the latest assumption holds.
pub(super) fn inlinable_calls(b: &mut Builder<'_>, size: usize) -> Value {
    (0..size as u32).fold(word(b, 0), |latest, number| {
        let state = b.state(Point::new(0, number), &[latest.into()]);
        b.assume(Assumption(size as u32 - 1 - number), state);
        b.call_at(Helper::Square.callee(b), &[latest], state)
    })
}
