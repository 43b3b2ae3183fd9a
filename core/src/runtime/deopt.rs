//! Deoptimization (deopt, or OSR exit): from a failed guard to the embedder's handler, and back.
//!
//! The technique is that of Hölzle, Chambers and Ungar, "Debugging Optimized Code with Dynamic Deoptimization". The
//! exit routine saves the registers and calls [`dispatch`], which
//!
//! 1. decodes the exit's record from the [metadata](crate::metadata),
//! 2. copies each value out of the registers and the native frame into [`Frames`],
//! 3. [materializes](super::materialize) the boxes and objects that the optimizer removed, and
//! 4. calls [`Embedder::exit`], whose result the compiled function returns as its own.
//!
//! Every value is copied out before the embedder runs at all. From then on the copies are the roots and the exiting
//! frame is dead, so boxing and the handler are free to collect.
//!
//! The handler may `longjmp` over these frames, so an [`Exit`] is never dropped: either `dispatch` or `unwind` retires
//! it.

use alloc::boxed::Box;
use alloc::sync::Arc;
use core::cell::Cell;
use core::mem::{self, ManuallyDrop};

use super::deopt_callers::Callers;
use super::frames::NativeFrame;
use super::promises::report_broken;
use super::space::Installed;
use super::stack_walk::caller_stack_pointer;
use super::stubs::{DroppedExit, ExitFrame, ResultRegisters, Status};
use super::{
    CodeId, Datum, Embedder, EnterError, Frames, Outcome, SourceFrame, SourceSlot, Thread,
};
use crate::ir::{Reason, SiteId, Symbol, TypeSet};
use crate::metadata::{DecodeError, Ownership, Record};
use crate::x64::abi::{RBP, xmm};

/// What the interpreter should do with an exit's frames.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Action {
    /// Run them: the program did nothing wrong, or one of them has a handler.
    Resume,
    /// Fail to the caller: none of them can handle the exception.
    Unwind,
}

/// An exit that compiled code is taking.
#[derive(Debug)]
#[doc(alias("deopt", "deoptimization", "bailout", "side_exit", "osr_exit"))]
pub struct Exit {
    /// The code that it leaves.
    pub code: CodeId,
    /// The id that the builder gave the site.
    pub site: SiteId,
    /// Why it is taken.
    pub reason: Reason,
    /// What to do about it.
    pub action: Action,
    /// What went wrong, for people. [`Code::text`](crate::Code::text) gives the string.
    pub description: Symbol,
    /// The embedder's number for the variable or field concerned.
    pub name: Option<u32>,
    /// Whether stress forced it. Such an exit says nothing about the guess.
    pub forced: bool,
    /// Whether a fault caused it. Recompile a site that keeps faulting with
    /// [`Check::Explicit`](crate::ir::Check::Explicit).
    pub faulted: bool,
    /// Whether the stack ran out, so that all compiled frames up to the innermost [`enter`](super::enter)
    /// are gone already. Such an exit has no values, and any answer means [`Outcome::Abandon`].
    pub dropped: bool,
    /// How often the site has exited, this time included and forced exits aside.
    pub count: u32,
    guilty: SourceSlot,
    frames: Box<Frames>,
    /// A guilty value that has been retained until the handler is done.
    held: Cell<Option<u64>>,
    /// Where the walk of its callers starts, or zero if they are gone.
    pub(super) caller_stack_pointer: usize,
    /// Whether the handler has been given its callers' frames too.
    pub(super) has_callers: bool,
}

impl Exit {
    /// The value that was not as expected, or the exception that is raised. The handler owns a counted exception,
    /// and borrows any other value: for as long as a slot holds it, or else until it returns.
    pub fn guilty(&self) -> Option<Datum> {
        self.guilty.get()
    }

    /// The frames to rebuild, outermost first.
    #[inline]
    pub fn frames(&self) -> impl DoubleEndedIterator<Item = SourceFrame<'_>> + ExactSizeIterator {
        self.frames.iter()
    }

    pub(super) fn visit_roots(&self, visit: &mut impl FnMut(&mut u64)) {
        self.frames.slots.iter().chain([&self.guilty]).for_each(|slot| slot.visit_root(visit));
    }

    /// An exit without its values. It is not counted yet.
    #[cfg_attr(not(for_size), inline(always))]
    fn new(thread: &mut Thread, code: CodeId, record: &Record<'_>) -> Self {
        // Cleared before the handler runs, so a later request waits for the next poll. Stress never hides one.
        let is_requested = record.reason() == Reason::Interrupted && thread.take_interrupt();
        Exit {
            code,
            site: record.site().expect("every exit has a site"),
            reason: record.reason(),
            action: Action::Unwind,
            description: record.description(),
            name: record.name(),
            forced: thread.take_forced_exit() && !is_requested,
            faulted: mem::take(&mut thread.has_faulted),
            dropped: false,
            count: 0,
            guilty: SourceSlot::default(),
            frames: thread.spare_frames.take().unwrap_or_default(),
            held: Cell::new(None),
            caller_stack_pointer: 0,
            has_callers: false,
        }
    }

    /// Gives its memory to the thread for the next exit. Returns the guilty reference, if the caller must still release
    /// that.
    #[inline]
    pub(super) fn retire(self, thread: &mut Thread) -> Option<u64> {
        thread.spare_frames = Some(self.frames);
        self.held.get()
    }

    /// Copies out all that the handler gets.
    #[inline(always)]
    fn copy_values(&mut self, native: &NativeFrame<'_>, record: &Record<'_>) {
        self.frames.fill(record, native).unwrap_or_else(DecodeError::impossible);
        if record.reason().is_speculative() || !self.frames.handlers.is_empty() {
            self.action = Action::Resume;
        }
        self.guilty = SourceSlot(
            record
                .guilty()
                .unwrap_or_else(DecodeError::impossible)
                .map(|guilty| native.read(&guilty))
                .into(),
        );
    }

    /// Replaces its frames with a longer list, which has those of its callers too.
    fn replace_frames(&mut self, frames: Frames) {
        if !frames.handlers.is_empty() {
            self.action = Action::Resume;
        }
        *self.frames = frames;
    }

    /// Keeps a borrowed guilty value alive for the handler. An exception gets a reference that the handler owns. Any
    /// other value is retained only if no slot holds it, and is then returned, to be released after the handler.
    fn hold_guilty(&self, embedder: &mut impl Embedder) -> Option<u64> {
        let guilty = self.guilty().filter(|datum| datum.ownership == Ownership::Borrowed)?;
        if self.reason.throws() {
            self.guilty.own(embedder);
            return None;
        }
        let is_alone = self.frames.frame_slots().iter().all(|slot| slot.get() != Some(guilty));
        is_alone.then_some(guilty.bits).inspect(|&bits| embedder.retain(bits))
    }

    fn add_to_counts(&mut self, installed: &Installed, sites: usize, embedder: &impl Embedder) {
        let counter = &installed.counters.get_or_create(sites)[self.site.index()];
        if self.forced {
            self.count = counter.count_forced();
            return;
        }
        self.count = counter
            .count_taken(self.guilty().map_or(TypeSet::EMPTY, |datum| embedder.type_of(datum)));
        if self.faulted {
            counter.count_fault();
        }
    }
}

/// Deoptimizes the innermost compiled frame. The exit routine calls this.
///
/// # Safety
///
/// `thread` must be an `E`, whose innermost activation's code has just pushed `saved`.
pub(super) unsafe extern "sysv64" fn dispatch<E: Embedder>(
    thread: *mut Thread,
    saved: &mut ExitFrame,
) -> Status {
    // SAFETY: both are outside the context, and outlive the compiled frames.
    let (space, activation) = unsafe { (&*Arc::as_ptr(&(*thread).space), &*(*thread).activation) };
    let (installed, _) = space.find(saved.return_address).expect("only installed code exits");
    let (registers, number) = (&saved.registers, saved.number as usize);
    // SAFETY: the caller's promise.
    if unsafe { report_broken::<E>(thread, installed, number) } {
        return Status::Abandoned;
    }
    let registers = &registers
        [..if installed.code.is_integer_only { xmm(0).0.into() } else { registers.len() }];
    // SAFETY: the exit routine has written that many.
    let registers = unsafe { registers.assume_init_ref() };
    let frame_pointer = registers[usize::from(RBP.0)] as usize;
    let pinned = activation.pinned_words(thread);
    let native = NativeFrame { space, pinned, installed, frame_pointer, registers };
    let decoder = installed.code.metadata.decoder();
    // SAFETY: compiled code holds no reference to the context, and `enter` is not using its own.
    let own_thread = unsafe { &mut *thread };
    let mut cache = own_thread.latest_exit.take().unwrap_or_default();
    let record = decoder
        .cached_exit(installed.id, number, &mut cache)
        .unwrap_or_else(DecodeError::impossible);
    let mut exit = ManuallyDrop::new(Exit::new(own_thread, installed.id, &record));
    exit.caller_stack_pointer = caller_stack_pointer(frame_pointer);
    exit.copy_values(&native, &record);
    own_thread.latest_exit = Some(cache);

    // SAFETY: as above, and the context is an `E`.
    let embedder = unsafe { &mut *thread.cast::<E>() };
    exit.add_to_counts(installed, decoder.site_limit(), embedder);

    // The collector finds the exit's roots through this pointer. Writing to the exit voids it, so it is set again after
    // each write.
    let link = |exit: &Exit| activation.exit.set(Some(exit.into()));
    link(&exit);
    exit.held.set(exit.hold_guilty(embedder));
    let is_whole = if embedder.takes_callers(&exit) {
        let callers = Callers::copy_from(Thread::of(embedder));
        exit.has_callers = true;
        link(&exit);
        let joined = callers.take_over(&exit.frames, embedder);
        let is_whole = joined.map(|frames| exit.replace_frames(frames)).is_some();
        link(&exit);
        is_whole
    } else {
        exit.frames.take_over(embedder).is_some()
    };
    let outcome = if is_whole {
        embedder.exit(&exit)
    } else {
        // Materializing ran out of memory, and has released the slots. Only the exception is left to release.
        exit.frames.clear();
        link(&exit);
        let exception = exit.guilty.0.take().filter(|datum| datum.ownership == Ownership::Owned);
        exception.into_iter().for_each(|datum| embedder.release(datum.bits));
        embedder.boxing_failed(&exit)
    };
    exit.held.take().into_iter().for_each(|bits| embedder.release(bits));
    if outcome == Outcome::Abandon {
        release_callers(embedder);
    }
    activation.exit.set(None);
    // SAFETY: the embedder's borrow has ended.
    let (own_thread, has_callers) = (unsafe { &mut *thread }, exit.has_callers);
    ManuallyDrop::into_inner(exit).retire(own_thread);

    let Outcome::Return(results) = outcome else { return Status::Abandoned };
    if has_callers {
        own_thread.cold.outcome = Some(Ok(results));
        return Status::Decided;
    }
    saved.results.write(ResultRegisters::new(&installed.code.results, results));
    Status::Returned
}

/// Releases what the frames own that are about to be dropped with the innermost activation.
#[cold]
fn release_callers(embedder: &mut impl Embedder) {
    let thread = Thread::of(embedder);
    thread.owned_beyond(thread.depth() - 1).into_iter().for_each(|bits| embedder.release(bits));
}

/// Tells the embedder of the exit whose frames were dropped, unless values were lost with them.
///
/// # Safety
///
/// `thread` must be an `E`, whose innermost activation has just got [`Status::Dropped`].
#[cold]
pub(super) unsafe fn report_dropped<E: Embedder>(thread: *mut Thread) -> EnterError {
    // SAFETY: the space is outside the context, and `enter` is not using its reference to that.
    let (space, DroppedExit { address, number }) =
        unsafe { (&*Arc::as_ptr(&(*thread).space), (*thread).dropped) };
    let (installed, _) = space.find(address).expect("only installed code exits");
    // SAFETY: the caller's promise.
    if unsafe { report_broken::<E>(thread, installed, number as usize) } {
        return EnterError::Abandoned;
    }
    // SAFETY: as for the space.
    let own_thread = unsafe { &mut *thread };
    // A walk must find no frames in this activation.
    own_thread.last_stack_pointer = 0;
    let decoder = installed.code.metadata.decoder();
    let number = if number == DroppedExit::NONE {
        installed.code.overflow_exit
    } else {
        Some(number as u32)
    };
    let mut cache = own_thread.latest_exit.take().unwrap_or_default();
    let record = number.map(|number| {
        let record = decoder.cached_exit(installed.id, number as usize, &mut cache);
        record.unwrap_or_else(DecodeError::impossible)
    });
    // The values went with the frames, so only an exit that names none can be reported.
    let exit = record
        .filter(|record| record.guilty() == Ok(None) && record.frames().len() == 0)
        .map(|record| Exit::new(own_thread, installed.id, &record));
    own_thread.latest_exit = Some(cache);
    let Some(exit) = exit else {
        own_thread.has_faulted = false;
        own_thread.take_forced_exit();
        return EnterError::StackOverflow;
    };
    let mut exit = ManuallyDrop::new(Exit { dropped: true, ..exit });
    exit.frames.clear();
    // SAFETY: the activation is outside the context, and outlives this call.
    let activation = unsafe { &*own_thread.activation };
    // SAFETY: the context is an `E`, and the reference to its thread is not used again.
    let embedder = unsafe { &mut *thread.cast::<E>() };
    exit.add_to_counts(installed, decoder.site_limit(), embedder);
    activation.exit.set(Some((&*exit).into()));
    embedder.exit(&exit);
    activation.exit.set(None);
    ManuallyDrop::into_inner(exit).retire(Thread::of(embedder));
    EnterError::Abandoned
}
