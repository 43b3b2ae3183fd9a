//! Calling compiled code from Rust.
//!
//! A helper may jump over these frames, so nothing in them has a destructor. The usual path is inlined into the caller, who
//! mostly knows the number of arguments and wants the results in registers.

use core::ptr::{self, NonNull};

use super::embedder::without_unwinding;
use super::retpolines::{BARE, HARDENED};
use super::space::Space;
use super::stubs::{self, Call, ResultRegisters, Status};
use super::thread::Invoker;
use super::{CodeId, Embedder, EnterError, Thread, deopt};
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
        let mut call = Call::to(space.address(code.start()));
        if installed.masks.arity == arguments.len() {
            let result_masks = installed.masks.place(&mut call, arguments);
            // SAFETY: the call fits the code, which the caller vouches for.
            unsafe { run_plain(context, &mut call, result_masks) }
        } else {
            let &Code { ref parameters, ref results, has_thunks, .. } = &installed.code;
            let results = place(Thread::of(context), &mut call, parameters, results, arguments)?;
            // SAFETY: as above.
            unsafe { run(context, &mut call, results, has_thunks) }
        }
    };
    // SAFETY: the caller's promise.
    unsafe { in_critical_section(context, work) }
}

/// Runs `work` in the thread's [critical section](super::epoch), so that no code that it can reach is freed meanwhile.
///
/// # Safety
///
/// `work` must not move or replace the context's thread.
#[inline(always)]
unsafe fn in_critical_section<E: Embedder, T>(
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
        let (mut call, results) = (Call::to(address), &installed.code.results);
        let (masks, has_thunks) =
            (SignatureMasks::new(&parameters, &installed.code), installed.code.has_thunks);
        if masks.arity == arguments.len() {
            let result_masks = masks.place(&mut call, &arguments);
            // SAFETY: resuming takes the buffer and what is sent, and ignores further arguments.
            unsafe { run_plain(context, &mut call, result_masks) }
        } else {
            let results = place(Thread::of(context), &mut call, &parameters, results, &arguments)?;
            // SAFETY: as above.
            unsafe { run(context, &mut call, results, has_thunks) }
        }
    };
    // SAFETY: the caller's promise.
    unsafe { in_critical_section(context, work) }
}

/// All that a plain call needs to know of a signature. A call is plain if its arguments and results are in general registers,
/// and its code has no thunks.
pub(super) struct SignatureMasks {
    arity: usize,
    parameters: [u64; INTEGER_ARGUMENTS.len()],
    results: [u64; RESULTS],
}

impl SignatureMasks {
    /// An arity that no list of arguments has.
    const NOT_PLAIN: usize = usize::MAX;

    #[inline]
    pub(super) fn new(parameters: &[Type], Code { results, has_thunks, .. }: &Code) -> Self {
        let is_plain = parameters.len() <= INTEGER_ARGUMENTS.len()
            && !has_floats(parameters, results)
            && !has_thunks;
        let arity = if is_plain { parameters.len() } else { Self::NOT_PLAIN };
        Self { arity, parameters: masks(parameters), results: masks(results) }
    }

    /// Gives a plain call its arguments, and returns the masks of its results.
    #[inline(always)]
    fn place(&self, call: &mut Call, arguments: &[u64]) -> [u64; RESULTS] {
        for ((register, bits), mask) in
            call.integers.iter_mut().zip(arguments).zip(&self.parameters)
        {
            register.write(bits & mask);
        }
        self.results
    }
}

#[inline]
fn masks<const COUNT: usize>(types: &[Type]) -> [u64; COUNT] {
    core::array::from_fn(|number| types.get(number).map_or(0, |ty| ty.mask()))
}

#[inline]
pub(super) fn has_floats(parameters: &[Type], results: &[Type]) -> bool {
    parameters.iter().chain(results).any(|ty| ty.is_float())
}

/// # Safety
///
/// As for [`make_call`].
#[inline(always)]
unsafe fn run_plain<E: Embedder>(
    context: &mut E,
    call: &mut Call,
    result_masks: [u64; RESULTS],
) -> Result<[u64; RESULTS], EnterError> {
    // SAFETY: the caller's promise. Results are read only after a return.
    unsafe { make_call(context, call, result_masks, false, |call| call.integer_results()) }
}

/// # Safety
///
/// As for [`make_call`].
#[inline(never)]
unsafe fn run<E: Embedder>(
    context: &mut E,
    call: &mut Call,
    results: [Type; RESULTS],
    has_thunks: bool,
) -> Result<[u64; RESULTS], EnterError> {
    call.results.write(ResultRegisters::default());
    // SAFETY: that has initialized them.
    let read_results = |call: &Call| unsafe { call.results.assume_init_ref() }.read(&results);
    // SAFETY: the caller's promise.
    unsafe { make_call(context, call, masks(&results), has_thunks, read_results) }
}

/// No function that spans the call may take a reference to the code's record, which can be freed once the code has made a
/// tail call.
///
/// # Safety
///
/// As for [`enter`]. The thread must be in its critical section, and the call must fit the code's signature.
#[inline(always)]
unsafe fn make_call<E: Embedder>(
    context: &mut E,
    call: &mut Call,
    result_masks: [u64; RESULTS],
    has_thunks: bool,
    read_results: impl FnOnce(&Call) -> [u64; RESULTS],
) -> Result<[u64; RESULTS], EnterError> {
    let thread = ptr::from_mut(context).cast::<Thread>();
    // SAFETY: a context starts with its thread. This reference is not used once compiled code runs.
    let before = unsafe { &mut *thread };
    before.prepare_to_run(ptr::from_ref(call).addr())?;
    let activation = before.next_activation(Invoker::of::<E>());
    (before.activation, before.last_stack_pointer) = (&activation, 0);
    // SAFETY: the caller's promise.
    let status = unsafe {
        match has_thunks {
            true => stubs::call_compiled::<HARDENED>(thread, &activation, call),
            false => stubs::call_compiled::<BARE>(thread, &activation, call),
        }
    };
    let outcome = match status {
        Status::Returned => Ok(read_results(call)),
        // SAFETY: the activation is still the innermost.
        status => unsafe { conclude::<E>(thread, status) },
    };
    // SAFETY: every helper and handler has returned, and with it its borrow of the context.
    unsafe { &mut *thread }.unlink(&activation);
    outcome.map(|[first, second]| [first & result_masks[0], second & result_masks[1]])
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
        Status::Dropped => Err(without_unwinding(|| unsafe { deopt::report_dropped::<E>(thread) })),
        // SAFETY: nothing borrows the context.
        Status::Decided => unsafe { (*thread).cold.outcome.take() }.expect("the status says so"),
        Status::Returned => unreachable!("the results are in their registers"),
    }
}

/// Places any arguments by System V, and returns the types of the results. The call points into the thread, at words that the
/// stub copies before any code runs.
fn place(
    thread: &mut Thread,
    call: &mut Call,
    types: &[Type],
    results: &[Type],
    arguments: &[u64],
) -> Result<[Type; RESULTS], EnterError> {
    let (expected, given) = (types.len(), arguments.len());
    if expected != given {
        return Err(EnterError::Arguments { expected, given });
    }
    call.has_floats = has_floats(types, results);
    let stack = &mut thread.cold.stack_arguments;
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
    Ok([0, 1].map(|number| results.get(number).copied().unwrap_or(Type::Void)))
}
