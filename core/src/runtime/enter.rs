//! Calling compiled code from Rust.

use core::cell::Cell;
use core::{mem, ptr};

use smallvec::SmallVec;

use super::stubs::{self, Call, Status};
use super::thread::Activation;
use super::{CodeId, Embedder, EnterError, Thread, exit};
use crate::Code;
use crate::ir::Type;
use crate::ir::limits::RESULTS;

type StackArguments = SmallVec<[u64; 8]>;

/// Runs installed code. Helpers and exit handlers may call this again.
///
/// Arguments and results are bits, a float's too. Bits of an argument beyond its type are ignored; those
/// of a result are zero, as is a result that the signature lacks.
///
/// # Safety
///
/// - The code, and all that it can call, must be sound for these arguments: the addresses that it uses
///   are valid, and callees have their declared signatures and effects. A function that may
///   recurse, or that calls native code beneath one that does, must check the stack first.
/// - A helper may use the context only through the pointer that compiled code passes to it.
/// - Until this returns, the context's [`Thread`] must not be moved or replaced, and no other thread may
///   install or invalidate code in its runtime.
/// - Nothing may unwind or jump through compiled frames.
#[inline]
pub unsafe fn enter<E: Embedder>(
    context: &mut E,
    code: CodeId,
    arguments: &[u64],
) -> Result<[u64; RESULTS], EnterError> {
    // SAFETY: an embedder starts with its thread, and the pointer is good for all of it.
    unsafe {
        run(
            ptr::from_mut(context).cast(),
            exit::dispatch::<E>,
            exit::report_dropped::<E>,
            code,
            arguments,
        )
    }
}

/// # Safety
///
/// As for [`enter`]. `dispatch` and `report_dropped` must be for the type of the context that `thread` starts.
unsafe fn run(
    thread: *mut Thread,
    dispatch: stubs::Dispatch,
    report_dropped: unsafe fn(*mut Thread) -> EnterError,
    code: CodeId,
    arguments: &[u64],
) -> Result<[u64; RESULTS], EnterError> {
    // SAFETY: the space is outside the context, and the thread keeps it alive.
    let space = unsafe { &*alloc::sync::Arc::as_ptr(&(*thread).space) };
    let Code { parameters, results, .. } =
        &space.get(code).ok_or(EnterError::UnknownCode(code))?.code;
    let (expected, given) = (parameters.len(), arguments.len());
    if expected != given {
        return Err(EnterError::Arguments { expected, given });
    }
    let mut stack = StackArguments::new();
    let mut call = Call::to(space.address(code.start()));
    place_arguments(&mut call, parameters, arguments, &mut stack);

    // SAFETY: this reference is not used once compiled code runs.
    let before = unsafe { &mut *thread };
    if before.stack.is_exhausted_at(ptr::from_ref(&call).addr()) {
        return Err(EnterError::StackOverflow);
    }
    before.prepare_for_faults().map_err(EnterError::CannotCatchFaults)?;
    let activation = Activation {
        stub_frame: Cell::new(0),
        dispatch,
        pinned: [thread.expose_provenance() as u64, before.pinned[0], before.pinned[1]],
        outer: before.activation,
        outer_stack_pointer: mem::take(&mut before.last_stack_pointer),
        depth: before.depth() + 1,
        exit: Cell::new(None),
    };
    before.activation = &activation;
    // SAFETY: the call fits the code's signature, and the caller vouches for the code.
    let status = unsafe { stubs::call_compiled(&activation, &mut call) };
    let outcome = match status {
        Status::Returned => Ok(call.results.read(results)),
        Status::Abandoned => Err(EnterError::Abandoned),
        Status::EmptyEntry => Err(EnterError::EmptyEntry),
        // SAFETY: the activation is still the innermost.
        Status::Dropped => Err(unsafe { report_dropped(thread) }),
    };
    // SAFETY: every helper and handler has returned, and with it its borrow of the context.
    let after = unsafe { &mut *thread };
    after.activation = activation.outer;
    after.last_stack_pointer = activation.outer_stack_pointer;
    outcome
}

/// Places the arguments by System V. The call points into `stack`.
#[inline]
fn place_arguments(call: &mut Call, types: &[Type], arguments: &[u64], stack: &mut StackArguments) {
    let (mut free_integers, mut free_floats) = (call.integers.iter_mut(), call.floats.iter_mut());
    for (ty, bits) in types.iter().zip(arguments) {
        let free = if ty.is_float() { &mut free_floats } else { &mut free_integers };
        match free.next() {
            Some(register) => *register = bits & ty.mask(),
            None => stack.push(bits & ty.mask()),
        }
    }
    if !stack.len().is_multiple_of(2) {
        stack.push(0);
    }
    (call.stack, call.stack_words) = (stack.as_ptr(), stack.len());
}
