//! Leaving compiled code: from saved registers to the embedder's handler, and back.
//!
//! Every value is copied out before the embedder runs at all. From then on the copies are the roots and
//! the exiting frame is dead, so boxing and the handler are free to collect.

use alloc::sync::Arc;
use core::mem;
use core::ptr::NonNull;

use super::frames::{INTACT, NativeFrame};
use super::space::Installed;
use super::stubs::{DroppedExit, ExitFrame, ResultRegisters, Status};
use super::{
    CodeId, Datum, Embedder, EnterError, Frames, Outcome, SourceFrame, SourceSlot, Thread,
};
use crate::ir::{Reason, SiteId, Symbol, Type, TypeSet};
use crate::metadata::{Kind, Ownership, Record};
use crate::x64::abi::RBP;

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
pub struct Exit {
    /// The code that it leaves.
    pub code: CodeId,
    /// The id that the builder gave the site.
    pub site: SiteId,
    /// Why it is taken.
    pub reason: Reason,
    /// What to do about it.
    pub action: Action,
    /// What went wrong, for people.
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
    frames: Frames,
}

impl Exit {
    /// The value that was not as expected.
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
    fn new(thread: &mut Thread, code: CodeId, record: &Record<'_>) -> Self {
        Exit {
            code,
            site: record.site.expect("every exit has a site"),
            reason: record.reason,
            action: Action::Unwind,
            description: record.description,
            name: record.name,
            forced: thread.take_forced_exit(),
            faulted: mem::take(&mut thread.has_faulted),
            dropped: false,
            count: 0,
            guilty: SourceSlot::default(),
            frames: Frames::default(),
        }
    }

    /// Copies out all that the handler gets.
    fn decode(thread: &mut Thread, native: &NativeFrame<'_>, record: &Record<'_>) -> Self {
        let mut frames = mem::take(&mut thread.spare_frames);
        frames.fill(record, native).expect(INTACT);
        frames.unboxed.sort_unstable_by_key(|(slot, operand)| (operand.identity, *slot));
        let resumes = record.reason.is_speculative() || !frames.handlers.is_empty();
        Exit {
            action: if resumes { Action::Resume } else { Action::Unwind },
            guilty: SourceSlot(record.guilty.map(|guilty| native.read(&guilty)).into()),
            frames,
            ..Exit::new(thread, native.installed.id, record)
        }
    }

    fn add_to_counts(&mut self, installed: &Installed, sites: usize, embedder: &impl Embedder) {
        let counter = &installed.counters.get_or_create(sites)[self.site.index()];
        if self.forced {
            self.count = counter.count_forced();
            return;
        }
        self.count =
            counter.count_taken(self.guilty().map_or(TypeSet::EMPTY, |it| embedder.type_of(it)));
        if self.faulted {
            counter.count_fault();
        }
    }

    /// Boxes each value once, into all the slots that hold it. On failure, releases the boxes made.
    fn make_boxes(&self, embedder: &mut impl Embedder) -> Option<()> {
        let Frames { slots, unboxed, .. } = &self.frames;
        for holders in unboxed.chunk_by(|(_, one), (_, other)| one.identity == other.identity) {
            let (first, operand) = holders[0];
            let (rule, ty) = operand.boxing?;
            let Some(bits) = embedder.box_value(rule, slots[first].get()?) else {
                self.release_owned(embedder);
                return None;
            };
            for &(slot, _) in holders {
                let ownership = match ty {
                    Type::Counted if slot == first => Ownership::Owned,
                    Type::Counted => Ownership::Borrowed,
                    _ => Ownership::Uncounted,
                };
                let datum = Datum { bits, ty, kind: Kind::Reference, ownership, unboxed: None };
                slots[slot].0.set(Some(datum));
            }
        }
        Some(())
    }

    fn release_owned(&self, embedder: &mut impl Embedder) {
        for slot in &self.frames.slots {
            if let Some(datum) = slot.get().filter(|datum| datum.ownership == Ownership::Owned) {
                embedder.release(datum.bits);
            }
        }
    }
}

/// What the exit routine calls.
///
/// # Safety
///
/// `thread` must be the context of the innermost `enter::<E>`, whose code has just pushed `saved`.
pub(super) unsafe extern "sysv64" fn dispatch<E: Embedder>(
    thread: *mut Thread,
    saved: &mut ExitFrame,
) -> Status {
    // SAFETY: both are outside the context, and outlive the compiled frames.
    let (space, activation) = unsafe { (&*Arc::as_ptr(&(*thread).space), &*(*thread).activation) };
    let (installed, _) = space.find(saved.return_address).expect("only installed code exits");
    let (registers, number) = (&saved.registers, saved.number as usize);
    let frame_pointer = registers[usize::from(RBP.0)] as usize;
    let native = NativeFrame { space, activation, installed, frame_pointer, registers };
    let decoder = installed.code.metadata.decoder();
    let record = decoder.exit(number).expect(INTACT);
    // SAFETY: compiled code holds no reference to the context, and `enter` is not using its own.
    let mut exit = Exit::decode(unsafe { &mut *thread }, &native, &record);

    // SAFETY: as above, and the context is an `E`.
    let embedder = unsafe { &mut *thread.cast::<E>() };
    exit.add_to_counts(installed, decoder.site_limit(), embedder);

    activation.exit.set(Some((NonNull::from(&exit), frame_pointer)));
    let outcome = if exit.make_boxes(embedder).is_some() {
        embedder.exit(&exit)
    } else {
        exit.frames.clear();
        activation.exit.set(Some((NonNull::from(&exit), frame_pointer)));
        embedder.boxing_failed(&exit)
    };
    activation.exit.set(None);
    // SAFETY: the embedder's borrow has ended.
    unsafe { (*thread).spare_frames = exit.frames };

    let Outcome::Return(results) = outcome else { return Status::Abandoned };
    saved.results.write(ResultRegisters::new(&installed.code.signature.results, results));
    Status::Returned
}

/// Tells the embedder of the exit whose frames were dropped, unless values were lost with them.
///
/// # Safety
///
/// `thread` must be the context of the innermost `enter::<E>`, which has just got [`Status::Dropped`].
#[cold]
pub(super) unsafe fn report_dropped<E: Embedder>(thread: *mut Thread) -> EnterError {
    // SAFETY: the space is outside the context, and `enter` is not using its reference to that.
    let (space, own) = unsafe { (&*Arc::as_ptr(&(*thread).space), &mut *thread) };
    // A walk must find no frames in this activation.
    own.last_stack_pointer = 0;
    let DroppedExit { address, number } = own.dropped;
    let (installed, _) = space.find(address).expect("only installed code exits");
    let decoder = installed.code.metadata.decoder();
    let record =
        (number != DroppedExit::NONE).then(|| decoder.exit(number as usize).expect(INTACT));
    let Some(record) = record.filter(|it| it.guilty.is_none() && it.frames().next().is_none())
    else {
        own.has_faulted = false;
        own.take_forced_exit();
        return EnterError::StackOverflow;
    };
    let mut exit = Exit { dropped: true, ..Exit::new(own, installed.id, &record) };
    // SAFETY: the context is an `E`, and the reference to its thread is not used again.
    let embedder = unsafe { &mut *thread.cast::<E>() };
    exit.add_to_counts(installed, decoder.site_limit(), embedder);
    embedder.exit(&exit);
    EnterError::Abandoned
}
