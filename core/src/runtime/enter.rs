//! Calling compiled code from Rust.
//!
//! A helper may jump over these frames, so nothing in them has a destructor. The usual path is inlined into the caller, who
//! mostly knows the number of arguments and wants the results in registers.

use alloc::vec::Vec;
use core::ptr::{self, NonNull};

use super::embedder::without_unwinding;
use super::space::Space;
use super::stubs::{self, Call, ResultRegisters, Status};
use super::thread::Gate;
use super::{CodeId, Embedder, EnterError, Thread, exit};
use crate::Code;
use crate::ir::Type;
use crate::ir::limits::RESULTS;
use crate::x64::abi::INTEGER_ARGUMENTS;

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
/// - Until this returns, the context's [`Thread`] must not be moved or replaced.
/// - Calls of this with one thread must return in the reverse of their order, so each fiber needs its own.
/// - Nothing may throw through compiled frames, or jump over them without a call of [`unwind`](super::unwind).
#[inline]
pub unsafe fn enter<E: Embedder>(
    context: &mut E,
    code: CodeId,
    arguments: &[u64],
) -> Result<[u64; RESULTS], EnterError> {
    let work = |context: &mut E, space: &Space| {
        let installed = space.open(code).ok_or(EnterError::UnknownCode(code))?;
        let Code { parameters, results, .. } = &installed.code;
        let (address, is_plain) = (space.address(code.start()), installed.is_plain);
        // SAFETY: the target is the code's, which the caller vouches for.
        unsafe { run(context, Target { address, parameters, results, is_plain }, arguments) }
    };
    // SAFETY: the caller's promise.
    unsafe { while_present(context, work) }
}

/// No code that `work` can get at is freed meanwhile.
///
/// # Safety
///
/// It must not move or replace the context's thread.
#[inline(always)]
unsafe fn while_present<E: Embedder, T>(
    context: &mut E,
    work: impl FnOnce(&mut E, &Space) -> T,
) -> T {
    let thread = Thread::of(context);
    thread.arrive();
    // SAFETY: the space is outside the context, and the thread keeps it alive.
    let space = unsafe { &*thread.space_address };
    let result = work(context, space);
    Thread::of(context).leave();
    result
}

/// Runs a sleeping generator up to its next suspension or its end, as [`enter`] runs a function. What is sent
/// becomes the results of the suspension.
///
/// # Safety
///
/// As for [`enter`] and for [`Thread::sleeper`].
pub unsafe fn resume<E: Embedder>(
    context: &mut E,
    buffer: NonNull<u64>,
    sent: &[u64],
) -> Result<[u64; RESULTS], EnterError> {
    let work = |context: &mut E, space: &Space| {
        // SAFETY: a buffer has at least one word.
        let address = unsafe { buffer.read() };
        let (installed, _) = space.find(address).ok_or(EnterError::NotAsleep)?;
        let types = &installed.code.resumption.as_ref().expect("that code suspends").sent;
        if types.len() != sent.len() {
            return Err(EnterError::Arguments { expected: types.len(), given: sent.len() });
        }
        let (mut parameters, mut arguments) =
            ([Type::I64; 1 + RESULTS], [buffer.expose_provenance().get() as u64; 1 + RESULTS]);
        for (number, (&ty, &bits)) in types.iter().zip(sent).enumerate() {
            (parameters[1 + number], arguments[1 + number]) = (ty, bits);
        }
        let (parameters, results) = (&parameters, &installed.code.results);
        let target =
            Target { address, parameters, results, is_plain: is_plain(parameters, results) };
        // SAFETY: resuming takes the buffer and what is sent, and ignores further arguments.
        unsafe { run(context, target, &arguments) }
    };
    // SAFETY: the caller's promise.
    unsafe { while_present(context, work) }
}

/// Compiled code, and how it is called.
struct Target<'a> {
    address: u64,
    parameters: &'a [Type],
    results: &'a [Type],
    is_plain: bool,
}

/// Whether all the arguments and results of a call are in general registers.
#[inline]
pub(super) fn is_plain(parameters: &[Type], results: &[Type]) -> bool {
    parameters.len() <= INTEGER_ARGUMENTS.len() && !has_floats(parameters, results)
}

#[inline]
pub(super) fn has_floats(parameters: &[Type], results: &[Type]) -> bool {
    parameters.iter().chain(results).any(|ty| ty.is_float())
}

/// # Safety
///
/// As for [`enter`]. The thread must be present.
#[inline(always)]
unsafe fn run<E: Embedder>(
    context: &mut E,
    Target { address, parameters, results, is_plain }: Target<'_>,
    arguments: &[u64],
) -> Result<[u64; RESULTS], EnterError> {
    let (expected, given) = (parameters.len(), arguments.len());
    if expected != given {
        return Err(EnterError::Arguments { expected, given });
    }
    let thread = ptr::from_mut(context).cast::<Thread>();
    // SAFETY: a context starts with its thread. This reference is not used once compiled code runs.
    let before = unsafe { &mut *thread };
    let mut call = Call::to(address);
    before.prepare_to_run(ptr::from_ref(&call).addr())?;
    if is_plain {
        for ((register, bits), ty) in call.integers.iter_mut().zip(arguments).zip(parameters) {
            register.write(bits & ty.mask());
        }
    } else {
        call.has_floats = has_floats(parameters, results);
        place_arguments(&mut call, parameters, arguments, &mut before.aside.stack_arguments);
    }
    let activation = before.next_activation(Gate::of::<E>());
    (before.activation, before.last_stack_pointer) = (&activation, 0);
    // Once the code has made a tail call it can be freed, and its types with it.
    let results = &[0, 1].map(|number| results.get(number).copied().unwrap_or(Type::Void));
    // SAFETY: the call fits the code's signature, and the caller vouches for the code.
    let status = unsafe { stubs::call_compiled(thread, &activation, &mut call) };
    let outcome = match status {
        Status::Returned => Ok(call.results.read(results)),
        // SAFETY: the activation is still the innermost.
        _ => unsafe { conclude::<E>(thread, status) }
            .map(|bits| ResultRegisters::new(results, bits).read(results)),
    };
    // SAFETY: every helper and handler has returned, and with it its borrow of the context.
    unsafe { &mut *thread }.unlink(&activation);
    outcome
}

/// The outcome of a call whose code has not simply returned.
///
/// # Safety
///
/// `thread` must start an `E`, whose innermost activation has just got this status.
#[cold]
pub(super) unsafe fn conclude<E: Embedder>(
    thread: *mut Thread,
    status: Status,
) -> Result<[u64; RESULTS], EnterError> {
    match status {
        Status::Abandoned => Err(EnterError::Abandoned),
        Status::EmptyEntry => Err(EnterError::EmptyEntry),
        // SAFETY: the caller's promise.
        Status::Dropped => Err(without_unwinding(|| unsafe { exit::report_dropped::<E>(thread) })),
        // SAFETY: nothing borrows the context.
        Status::Decided => unsafe { (*thread).aside.verdict.take() }.expect("the status says so"),
        Status::Returned => unreachable!("the results are in their registers"),
    }
}

/// Places the arguments by System V. The call points into `stack`, which the stub copies before any code runs.
fn place_arguments(call: &mut Call, types: &[Type], arguments: &[u64], stack: &mut Vec<u64>) {
    stack.clear();
    let (mut free_integers, mut free_floats) = (call.integers.iter_mut(), call.floats.iter_mut());
    for (ty, bits) in types.iter().zip(arguments) {
        let free = if ty.is_float() { &mut free_floats } else { &mut free_integers };
        match free.next() {
            Some(register) => _ = register.write(bits & ty.mask()),
            None => stack.push(bits & ty.mask()),
        }
    }
    if !stack.len().is_multiple_of(2) {
        stack.push(0);
    }
    (call.stack, call.stack_words) = (stack.as_ptr(), stack.len());
}
