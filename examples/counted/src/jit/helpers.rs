//! The native functions that compiled code calls. Each fails by giving null.

use ripcord_core::ir::{Type, TypeSet};
use ripcord_core::runtime::{Rest, Scalar, Two};

use super::answer;
use crate::machine::{Machine, Stop};
use crate::program::Op;
use crate::report::Feature;
use crate::value::{Value, types};

// SAFETY: a value is a transparent word.
unsafe impl Scalar for Value {
    const TYPE: Type = Type::Counted;
}

impl Machine<'_> {
    fn op_at(&self, function: u32, position: u32) -> Op {
        self.program.functions[function as usize].code[position as usize]
    }
}

fn or_null(outcome: Result<Value, Stop>) -> Value {
    outcome.unwrap_or_default()
}

pub(super) extern "C" fn perform(
    machine: &mut Machine<'_>,
    function: u32,
    position: u32,
    operands: Rest<'_, Value>,
) -> Value {
    machine.force_invalidation();
    or_null(machine.perform(machine.op_at(function, position), operands.as_slice()))
}

pub(super) extern "C" fn construct(
    machine: &mut Machine<'_>,
    function: u32,
    position: u32,
    operands: Rest<'_, Value>,
) -> Value {
    or_null(machine.construct(machine.op_at(function, position), operands.as_slice()))
}

pub(super) extern "C" fn call(
    machine: &mut Machine<'_>,
    function: u32,
    arguments: Rest<'_, Value>,
) -> Value {
    or_null(machine.call_function(function as usize, arguments.as_slice()))
}

/// The receiver or the callable, and then the function or null.
pub(super) extern "C" fn look_up(
    machine: &mut Machine<'_>,
    object: Value,
    name: u32,
) -> Two<Value, Value> {
    let (function, value) = machine.look_up(object, name as usize).unwrap_or_default();
    Two(value, function)
}

pub(super) extern "C" fn resume(
    machine: &mut Machine<'_>,
    generator: Value,
    value: Value,
    throws: bool,
) -> Two<Value, u64> {
    let (result, has_returned) = machine.resume(generator, value, throws).unwrap_or_default();
    Two(result, if has_returned { answer::RETURNED } else { answer::YIELDED })
}

/// Deals with a generator that compiled code has resumed, and that has not just gone back into its buffer.
pub(super) extern "C" fn settle(machine: &mut Machine<'_>, generator: Value) -> u64 {
    let sleep = machine.parked.take();
    let answer = if sleep.is_some() { answer::YIELDED } else { answer::RETURNED };
    machine.put_to_sleep(generator, sleep);
    answer
}

pub(super) extern "C" fn grow(machine: &mut Machine<'_>, list: Value) -> bool {
    machine.reserve(list, 2 * list.items().len()).is_ok()
}

pub(super) extern "C" fn allocate(machine: &mut Machine<'_>, ty: u32, fields: u32) -> Value {
    or_null(machine.allocate(TypeSet(ty), 0, fields as usize))
}

pub(super) extern "C" fn free(machine: &mut Machine<'_>, object: Value) {
    debug_assert!(!object.is(types::IMMORTAL));
    machine.free(object);
}

pub(super) extern "C" fn release_many(machine: &mut Machine<'_>, values: Rest<'_, Value>) {
    machine.features[Feature::BatchedRelease] += 1;
    values.as_slice().iter().for_each(|&value| machine.release(value));
}
