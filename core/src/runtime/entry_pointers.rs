//! Entry pointers: entries that C or Rust calls as plain functions.
//!
//! A pointer is a [thunk](crate::x64::Thunk) that is installed like any code. So it counts among its entry's callers, which
//! fixes the signature, and is freed only when no call of it is left. It jumps to a [stub](super::pointer_stubs) that does
//! what `enter` does, and that comes back here for all that is rare.

use alloc::format;
use alloc::sync::Arc;
use core::sync::atomic::{AtomicU64, Ordering};
use core::{mem, ptr};

use smallvec::SmallVec;

use super::enter::{conclude, has_floats};
use super::pointer_stubs::{FRAME_BYTES, call_entry, copy_stack_arguments};
use super::retpolines::{BARE, HARDENED};
use super::stubs::{ResultRegisters, Status};
use super::thread::{Activation, Invoker};
use super::{CodeId, Embedder, EnterError, Runtime, RuntimeError, Thread};
use crate::Code;
use crate::ir::limits::RESULTS;
use crate::ir::{Entry, Function, Schema, Signature, Type};
use crate::metadata::Metadata;
use crate::x64::{StackWords, Thunk, ThunkContext};

/// How a call of an [`EntryPointer`] finds its context.
#[derive(Debug)]
pub enum ContextSource<E> {
    /// The caller passes a pointer to it, before the parameters of the entry's signature.
    FirstArgument,
    /// It is always this one, as for a `qsort` comparator.
    Fixed(*mut E),
    /// It is whichever this variable points to at the time of the call.
    Variable(*const *mut E),
}

/// Gives the results of a call that has none of its own.
type OnFailure<E> = fn(&mut E, EnterError) -> [u64; RESULTS];

/// A System V function that calls whatever code an entry holds. See [`Runtime::create_entry_pointer`].
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[doc(alias("trampoline", "thunk"))]
pub struct EntryPointer {
    thunk: CodeId,
    address: u64,
}

impl EntryPointer {
    /// Where the function is.
    pub fn address(self) -> u64 {
        self.address
    }

    /// The pointer as an `extern "C" fn` type.
    ///
    /// # Safety
    ///
    /// `F` must be such a type, with the pointer's signature. Each call of it makes the promises of
    /// [`enter`](super::enter), and these:
    ///
    /// - Its context has the type that the pointer was made for, and a [`Thread`] of the same runtime.
    /// - Nothing else uses the context meanwhile, as if the call had it as `&mut`.
    /// - The pointer has not been freed.
    pub unsafe fn cast<F: Copy>(self) -> F {
        const { assert!(size_of::<F>() == size_of::<fn()>(), "the type must be a function pointer") };
        // SAFETY: the caller's promise.
        unsafe { mem::transmute_copy(&ptr::with_exposed_provenance::<()>(self.address as usize)) }
    }
}

/// What the stub needs to know of a pointer. It lasts as long as the thunk.
#[repr(C)]
pub(super) struct PointerRecord {
    invoker: Invoker,
    /// The address of the entry's cell.
    pub(super) cell: u64,
    pub(super) stack_words: StackWords,
    /// Whether any argument or result is in a vector register.
    pub(super) has_floats: bool,
    pub(super) finish: unsafe extern "sysv64" fn(*mut Thread, Status, *mut ResultRegisters),
    /// An [`OnFailure`] for the type that `finish` is for.
    on_failure: fn(),
    results: SmallVec<[Type; RESULTS]>,
    /// The thunk's address, which is known only after the thunk has been told the record's.
    thunk: AtomicU64,
}

impl Activation {
    /// The record of the entry pointer that was called, if one was.
    fn pointer(&self) -> Option<&PointerRecord> {
        // SAFETY: such an invoker starts a record, which is not freed while a thread that has called it is in compiled code or searched.
        unsafe { (*self.invoker).is_pointer.then(|| &*self.invoker.cast()) }
    }

    /// The address of that pointer.
    pub(super) fn thunk(&self) -> Option<u64> {
        self.pointer().map(|record| record.thunk.load(Ordering::Relaxed))
    }
}

impl Runtime {
    /// Makes a function that native code can call in place of [`enter`](super::enter). It runs the code that the entry
    /// holds at the time, or else its fallback. The signature must be the entry's, and stays that until the pointer is freed.
    ///
    /// Where `enter` would give an error, the function returns what `on_failure` makes of it.
    pub fn create_entry_pointer<E: Embedder>(
        &mut self,
        entry: Entry,
        signature: &Signature,
        context: ContextSource<E>,
        on_failure: fn(&mut E, EnterError) -> [u64; RESULTS],
    ) -> Result<EntryPointer, RuntimeError> {
        let cell = self.entry_cell(entry)?;
        signature.check().map_err(|_| RuntimeError::Signature(entry))?;
        let context = match context {
            ContextSource::FirstArgument => ThunkContext::FirstArgument,
            ContextSource::Fixed(fixed) => ThunkContext::Constant(fixed.expose_provenance() as u64),
            ContextSource::Variable(at) => ThunkContext::LoadedFrom(at.expose_provenance() as u64),
        };
        let thunk =
            Thunk::new(signature.machine_parameters().copied(), context, self.secret.is_some());
        let record = Arc::new(PointerRecord {
            invoker: Invoker { is_pointer: true, ..*Invoker::of::<E>() },
            cell,
            stack_words: thunk.stack_words,
            has_floats: has_floats(&signature.parameters, &signature.results),
            finish: finish::<E>,
            // SAFETY: both are function pointers, and `finish` turns it back before it calls it.
            on_failure: unsafe { mem::transmute::<OnFailure<E>, fn()>(on_failure) },
            results: SmallVec::from_slice(&signature.results),
            thunk: AtomicU64::new(0),
        });
        let stub = match (thunk.stack_words.count > 0, self.secret.is_some()) {
            (true, false) => copy_stack_arguments::<BARE>,
            (true, true) => copy_stack_arguments::<HARDENED>,
            (false, false) => call_entry::<BARE>,
            (false, true) => call_entry::<HARDENED>,
        };
        let record_address = Arc::as_ptr(&record).expose_provenance() as u64;
        let mut machine = thunk.finish(record_address, stub as *const () as u64, FRAME_BYTES);
        machine.entry_calls.push((entry, signature.fingerprint()));
        let (options, metadata) = (self.options(), Metadata::default());
        let mut code =
            Code::new(&Function::new(), &Schema::new(), &machine, options, metadata, None);
        code.name = format!("pointer to {entry}");

        let thunk = self.install_thunk(code, Arc::clone(&record))?;
        let address = self.space.address(thunk.start());
        record.thunk.store(address, Ordering::Relaxed);
        Ok(EntryPointer { thunk, address })
    }

    /// Gives up a pointer, once nobody can be about to call it. Calls that have reached compiled code run on.
    pub fn free_entry_pointer(&mut self, pointer: EntryPointer) -> Result<(), RuntimeError> {
        self.free(pointer.thunk)
    }
}

/// Settles whatever the stub's quick tests have left in doubt, before any code runs.
///
/// # Safety
///
/// The stub must have made the thread's innermost activation in its frame, and have called nothing since.
pub(super) unsafe extern "sysv64" fn admit(thread: &mut Thread, stack_pointer: usize) -> Status {
    if thread.depth() == 1 {
        thread.participant.arrive(&thread.space.shared);
        // SAFETY: the only activation is in the stub's frame.
        unsafe { thread.prepare_outermost() };
    }
    let Err(error) = thread.prepare_to_run(stack_pointer) else { return Status::Returned };
    thread.cold.outcome = Some(Err(error));
    Status::Decided
}

/// Ends a call that has not simply returned, or whose thread has been searched.
///
/// # Safety
///
/// `thread` must start an `E`, whose innermost activation is of a pointer for that type. No compiled frame of it may be left.
/// If the code has returned, `results` must hold what it gave.
unsafe extern "sysv64" fn finish<E: Embedder>(
    thread: *mut Thread,
    status: Status,
    results: *mut ResultRegisters,
) {
    // SAFETY: the caller's promise.
    let outcome = (status != Status::Returned).then(|| unsafe { conclude::<E>(thread, status) });
    // SAFETY: the activation is outside the context, and every handler has returned.
    let (activation, own_thread) = unsafe { (&*(*thread).activation, &mut *thread) };
    // Another thread can free the record once this one has left. The copies own no memory, as `on_failure` may jump.
    let record = activation.pointer().expect("a pointer was called");
    let (on_failure, count, mut types) =
        (record.on_failure, record.results.len(), [Type::Void; RESULTS]);
    types[..count].copy_from_slice(&record.results);
    own_thread.unlink(activation);
    own_thread.leave();
    let Some(outcome) = outcome else { return };
    // SAFETY: the function was an `OnFailure<E>`, the context is an `E`, and the stub has room for the results.
    unsafe {
        let on_failure = mem::transmute::<fn(), OnFailure<E>>(on_failure);
        let bits = outcome.unwrap_or_else(|error| on_failure(&mut *thread.cast(), error));
        results.write(ResultRegisters::new(&types[..count], bits));
    }
}
