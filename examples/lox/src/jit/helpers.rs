//! The Rust functions that compiled code calls.
//!
//! They take and return only integer words, so a host without floating-point registers in its calling
//! convention runs them too. None holds an operand across a collection, except on the VM's stack.

use core::slice;

use super::Context;
use crate::bytecode::Position;
use crate::heap::Shape;
use crate::value::Value;
use crate::vm::{Call, Outcome, function_of};

/// What a helper returns when it has raised an error. No value has these bits.
pub(super) const FAILED: u64 = 0;

fn to_bits(outcome: Outcome<Value>) -> u64 {
    outcome.map_or(FAILED, |value| value.0)
}

/// Performs the instruction at `position`, for a caller at `depth`.
///
/// # Safety
///
/// `operands` must point to `count` values.
pub(super) unsafe extern "sysv64" fn perform(
    vm: &mut Context<'_>,
    position: Position,
    depth: u32,
    operands: *const Value,
    count: usize,
) -> u64 {
    let base = vm.stack.len();
    // SAFETY: the caller's promise; the slice is gone before a collection can rewrite the words.
    vm.stack.extend_from_slice(unsafe { slice::from_raw_parts(operands, count) });
    let outcome = vm.perform(vm.program.code[position as usize]);
    let outcome = outcome.and_then(|call| call.map_or(Ok(()), |call| vm.complete(call, depth + 1)));
    to_bits(outcome.map(|()| if vm.stack.len() > base { vm.pop() } else { Value::NIL }))
}

/// Runs a call whose function has no compiled code.
///
/// # Safety
///
/// `parameters` must point to `count` values.
pub(super) unsafe extern "sysv64" fn interpret(
    vm: &mut Context<'_>,
    closure: Value,
    depth: u32,
    parameters: *const Value,
    count: usize,
) -> u64 {
    let base = vm.stack.len();
    if !vm.program.functions[function_of(closure)].has_receiver() {
        vm.stack.push(closure);
    }
    // SAFETY: as in `perform`.
    vm.stack.extend_from_slice(unsafe { slice::from_raw_parts(parameters, count) });
    to_bits(vm.complete(Call { closure, base }, depth).map(|()| vm.pop()))
}

/// Collects, and returns room for an object, which the caller gives its real shape.
pub(super) extern "sysv64" fn allocate(vm: &mut Context<'_>, words: usize) -> u64 {
    to_bits(vm.allocate(Shape::OVERFLOW, words).map(Value::from))
}

pub(super) extern "sysv64" fn concatenate(vm: &mut Context<'_>, left: Value, right: Value) -> u64 {
    to_bits(vm.concatenate(left, right))
}

/// Runs the native that has this shape. It needs no frame, as it cannot fail or collect.
pub(super) extern "sysv64" fn read_input(vm: &mut Context<'_>, native: u32) -> u64 {
    vm.read_input(Shape(native).id()).0
}

pub(super) extern "sysv64" fn equal(left: Value, right: Value) -> u64 {
    Value::from(left.equals(right)).0
}
