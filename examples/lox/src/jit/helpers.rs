//! The Rust functions that compiled code calls.
//!
//! They take and return only integer words, so a host without floating-point registers in its calling
//! convention runs them too. None holds an operand across a collection, except on the VM's stack.

use ripcord_core::ir::Type;
use ripcord_core::runtime::{Rest, Scalar};

use super::Context;
use crate::bytecode::Position;
use crate::heap::Shape;
use crate::value::Value;
use crate::vm::{Call, Outcome, function_of};

/// What a helper returns when it has raised an error. No value has these bits.
pub(super) const FAILED: u64 = 0;

// SAFETY: a value is a transparent word.
unsafe impl Scalar for Value {
    const TYPE: Type = Type::Traced;
}

fn or_failed(outcome: Outcome<Value>) -> Value {
    outcome.unwrap_or(Value(FAILED))
}

/// Performs the instruction at `position`, for a caller at `depth`.
pub(super) extern "sysv64" fn perform(
    vm: &mut Context<'_>,
    position: Position,
    depth: u32,
    operands: Rest<'_, Value>,
) -> Value {
    let base = vm.stack.len();
    vm.stack.extend(operands.iter());
    let outcome = vm.perform(vm.program.code[position as usize]);
    let outcome = outcome.and_then(|call| call.map_or(Ok(()), |call| vm.complete(call, depth + 1)));
    or_failed(outcome.map(|()| if vm.stack.len() > base { vm.pop() } else { Value::NIL }))
}

/// Runs a call whose function has no compiled code.
pub(super) extern "sysv64" fn interpret(
    vm: &mut Context<'_>,
    closure: Value,
    depth: u32,
    parameters: Rest<'_, Value>,
) -> Value {
    let base = vm.stack.len();
    if !vm.program.functions[function_of(closure)].has_receiver() {
        vm.stack.push(closure);
    }
    vm.stack.extend(parameters.iter());
    or_failed(vm.complete(Call { closure, base }, depth).map(|()| vm.pop()))
}

/// Collects, and returns room for an object, which the caller gives its real shape.
pub(super) extern "sysv64" fn allocate(vm: &mut Context<'_>, words: usize) -> Value {
    or_failed(vm.allocate(Shape::OVERFLOW, words).map(Value::from))
}

pub(super) extern "sysv64" fn concatenate(
    vm: &mut Context<'_>,
    left: Value,
    right: Value,
) -> Value {
    or_failed(vm.concatenate(left, right))
}

/// Runs the native that has this shape. It needs no frame, as it cannot fail or collect.
pub(super) extern "sysv64" fn read_input(vm: &mut Context<'_>, native: u32) -> Value {
    vm.read_input(Shape(native).id())
}

pub(super) extern "sysv64" fn equal(left: Value, right: Value) -> Value {
    Value::from(left.equals(right))
}
