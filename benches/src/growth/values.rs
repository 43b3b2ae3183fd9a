//! Shapes with many values, calls or slots.

use ripcord_core::ir::Type::{Counted, I64, Traced};
use ripcord_core::ir::{AliasClass, Block, Builder, Condition, Point, Value};

use super::language::{Helper, call};
use super::{is_negative, word};

/// All are loaded before a call, and used after it in the opposite order.
pub(super) fn live_values(b: &mut Builder<'_>, size: usize) -> Value {
    let values: Vec<_> = (0..size).map(|number| word(b, number)).collect();
    let start = call(b, Helper::Combine, &[values[0], values[0]]);
    values.into_iter().rev().fold(start, |product, value| b.mul(product, value))
}

/// One value is the first argument and the second in turn.
pub(super) fn calls(b: &mut Builder<'_>, size: usize) -> Value {
    let shared = word(b, 0);
    (0..size).fold(shared, |latest, number| {
        let state = b.state(Point::new(0, number as u32), &[shared.into(), latest.into()]);
        b.call_at(
            Helper::Combine.callee(b),
            &if number % 2 == 0 { [shared, latest] } else { [latest, shared] },
            state,
        )
    })
}

fn product(b: &mut Builder<'_>, values: Vec<Value>) -> Value {
    values.into_iter().reduce(|product, value| b.mul(product, value)).expect("there are some")
}

/// All are made first. Then each is lent to a call, and at last each is lent to another.
pub(super) fn counted_across_calls(b: &mut Builder<'_>, size: usize) -> Value {
    let objects: Vec<_> = (0..size).map(|_| call(b, Helper::Make, &[])).collect();
    for &object in objects.iter().chain(&objects) {
        call(b, Helper::Look, &[object]);
    }
    word(b, 0)
}

/// The sum so far goes to a call at each step. For all that the compiler knows, it is an address in any of the objects.
pub(super) fn sum_of_counted_fields(b: &mut Builder<'_>, size: usize) -> Value {
    (0..size).fold(word(b, 0), |sum, _| {
        let object = call(b, Helper::Make, &[]);
        let field = b.load(I64, AliasClass::ANY, object, 8);
        let sum = b.add(sum, field);
        call(b, Helper::Combine, &[sum, sum]);
        sum
    })
}

/// All are loaded first, and used after as many `if`s.
pub(super) fn values_across_blocks(b: &mut Builder<'_>, size: usize) -> Value {
    values_across_arms(b, size, |b| b.block())
}

/// The same, but each `if`'s arm is cold.
pub(super) fn values_across_slow_paths(b: &mut Builder<'_>, size: usize) -> Value {
    values_across_arms(b, size, |b| b.cold_block())
}

fn values_across_arms(
    b: &mut Builder<'_>,
    size: usize,
    new_arm: fn(&mut Builder<'_>) -> Block,
) -> Value {
    let values: Vec<_> = (0..size).map(|number| word(b, number)).collect();
    for (number, &value) in values.iter().enumerate() {
        let (arm, join, skips) = (new_arm(b), b.block(), is_negative(b, number));
        b.branch(skips, join, arm);
        b.switch_to(arm);
        call(b, Helper::Combine, &[value, value]);
        b.continue_in(join);
    }
    product(b, values)
}

/// A loop passes each parameter's value on to the next.
pub(super) fn parameters(b: &mut Builder<'_>, size: usize) -> Value {
    let firsts: Vec<_> = (0..size).map(|number| word(b, number)).collect();
    let header = b.block_with(&vec![I64; size]);
    b.jump(header, &firsts);
    b.switch_to(header);
    let mut values = b.parameters(header).to_vec();
    let state = b.state(Point::new(0, 0), &[]);
    b.poll(state);
    values.rotate_left(1);
    let has_more = b.compare_immediate(Condition::Less, values[0], 0);
    b.jump_if(has_more, header, &values);
    product(b, values)
}

/// One call takes them all.
pub(super) fn arguments(b: &mut Builder<'_>, size: usize) -> Value {
    let pointer = word(b, 0);
    let load = |number| b.load(Traced, AliasClass::ANY, pointer, 8 * number);
    let references: Vec<_> = (0..size as i32).map(load).collect();
    call(b, Helper::Gather, &references)
}

/// Each is written, handed to a call and read.
pub(super) fn stack_slots(b: &mut Builder<'_>, size: usize) -> Value {
    (0..size).fold(word(b, 0), |latest, _| {
        let slot = b.stack_slot(16);
        let address = b.slot_address(slot);
        b.store(AliasClass::ANY, address, 0, latest);
        call(b, Helper::Combine, &[address, address]);
        b.load(I64, AliasClass::ANY, address, 8)
    })
}

/// Each is the tail of the next, and only the last is handed to a call.
pub(super) fn allocations(b: &mut Builder<'_>, size: usize) -> Value {
    let (kind, null) =
        (b.schema().object_kinds().next().expect("it has one").0, b.constant(Traced, 0));
    let list = (0..size).fold(null, |tail, number| {
        let head = word(b, number);
        b.allocate(kind, &[head, tail])
    });
    call(b, Helper::Gather, &[list])
}

/// Each is read from the one before, and lent to a call on one arm of an `if`.
pub(super) fn counted_chain(b: &mut Builder<'_>, size: usize) -> Value {
    (0..size).fold(call(b, Helper::Make, &[]), |object, number| {
        let next = b.load(Counted, AliasClass::ANY, object, 8);
        let (join, skips) = (b.block(), is_negative(b, number));
        b.jump_if(skips, join, &[]);
        call(b, Helper::Look, &[next]);
        b.continue_in(join);
        next
    });
    word(b, 0)
}
