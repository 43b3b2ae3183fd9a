//! Calling compiled code from Rust.

use alloc::sync::Arc;
use core::cell::Cell;
use core::mem::ManuallyDrop;
use core::ptr::NonNull;
use core::{mem, ptr};

use smallvec::SmallVec;

use super::embedder::without_unwinding;
use super::presence::{Board, Presence};
use super::space::Space;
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
/// - Until this returns, the context's [`Thread`] must not be moved or replaced.
/// - Calls of this with one thread must return in the reverse of their order, so each fiber needs its own.
/// - Nothing may unwind or jump through compiled frames.
#[inline]
pub unsafe fn enter<E: Embedder>(
    context: &mut E,
    code: CodeId,
    arguments: &[u64],
) -> Result<[u64; RESULTS], EnterError> {
    let (space, _visit) = Visit::begin(Thread::of(context));
    let Code { parameters, results, .. } =
        &space.open(code).ok_or(EnterError::UnknownCode(code))?.code;
    let target = Target { address: space.address(code.start()), parameters, results };
    // SAFETY: the target is the code's, which the caller vouches for.
    unsafe { run(ptr::from_mut(context).cast(), Handlers::of::<E>(), target, arguments) }
}

/// Keeps a thread present, unless it was already. No code that it can get at meanwhile is freed.
struct Visit<'a>(Option<(ManuallyDrop<Presence>, &'a Board)>);

impl<'a> Visit<'a> {
    /// Both results must be gone before the thread is.
    #[inline]
    fn begin(thread: &Thread) -> (&'a Space, Self) {
        // SAFETY: both lead outside the context, and the thread keeps them alive. The copy is never dropped.
        let (space, presence) = unsafe {
            (&*Arc::as_ptr(&thread.space), ManuallyDrop::new(ptr::read(&thread.presence)))
        };
        let visit = thread.activation.is_null().then_some((presence, &space.board));
        visit.iter().for_each(|(presence, board)| presence.arrive(board));
        (space, Self(visit))
    }
}

impl Drop for Visit<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.iter().for_each(|(presence, board)| presence.leave(board));
    }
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
    let (space, _visit) = Visit::begin(Thread::of(context));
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
    let target = Target { address, parameters: &parameters, results: &installed.code.results };
    // SAFETY: resuming takes the buffer and what is sent, and ignores further arguments.
    unsafe { run(ptr::from_mut(context).cast(), Handlers::of::<E>(), target, &arguments) }
}

/// Compiled code, and how it is called.
struct Target<'a> {
    address: u64,
    parameters: &'a [Type],
    results: &'a [Type],
}

/// All that depends on the type of the context.
struct Handlers {
    dispatch: stubs::Dispatch,
    report_dropped: unsafe fn(*mut Thread) -> EnterError,
}

impl Handlers {
    fn of<E: Embedder>() -> Self {
        Self { dispatch: exit::dispatch::<E>, report_dropped: exit::report_dropped::<E> }
    }
}

/// # Safety
///
/// As for [`enter`]. The handlers must be for the type of the context that `thread` starts.
unsafe fn run(
    thread: *mut Thread,
    Handlers { dispatch, report_dropped }: Handlers,
    Target { address, parameters, results }: Target<'_>,
    arguments: &[u64],
) -> Result<[u64; RESULTS], EnterError> {
    let (expected, given) = (parameters.len(), arguments.len());
    if expected != given {
        return Err(EnterError::Arguments { expected, given });
    }
    let mut stack = StackArguments::new();
    let mut call = Call::to(address);
    call.has_floats = parameters.iter().chain(results).any(|ty| ty.is_float());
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
    // Once the code has made a tail call it can be freed, and its types with it.
    let results = &[0, 1].map(|number| results.get(number).copied().unwrap_or(Type::Void));
    // SAFETY: the call fits the code's signature, and the caller vouches for the code.
    let status = unsafe { stubs::call_compiled(&activation, &mut call) };
    let outcome = match status {
        Status::Returned => Ok(call.results.read(results)),
        Status::Abandoned => Err(EnterError::Abandoned),
        Status::EmptyEntry => Err(EnterError::EmptyEntry),
        // SAFETY: the activation is still the innermost.
        Status::Dropped => Err(without_unwinding(|| unsafe { report_dropped(thread) })),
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
