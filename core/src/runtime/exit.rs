//! Leaving compiled code: from saved registers to the embedder's handler, and back.
//!
//! Every value is copied out before the embedder runs at all. From then on the copies are the roots and
//! the exiting frame is dead, so boxing and the handler are free to collect.

use alloc::sync::Arc;
use core::mem;
use core::ptr::NonNull;

use super::frames::{INTACT, NativeFrame};
use super::stubs::{ExitFrame, ResultRegisters, Status};
use super::{CodeId, Datum, Embedder, Frames, Outcome, SourceFrame, SourceSlot, Thread};
use crate::ir::{Reason, SiteId, Symbol, Type, TypeSet};
use crate::metadata::{Kind, Ownership};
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

    /// Copies out all that the handler gets. It is not counted yet.
    fn decode(thread: &mut Thread, native: &NativeFrame<'_>, number: usize) -> (Self, usize) {
        let decoder = native.installed.code.metadata.decoder();
        let record = decoder.exit(number).expect(INTACT);
        let mut frames = mem::take(&mut thread.spare_frames);
        frames.fill(&record, native).expect(INTACT);
        frames.unboxed.sort_unstable_by_key(|(slot, operand)| (operand.identity, *slot));
        let resumes = record.reason.is_speculative() || !frames.handlers.is_empty();
        let exit = Exit {
            code: native.installed.id,
            site: record.site.expect("every exit has a site"),
            reason: record.reason,
            action: if resumes { Action::Resume } else { Action::Unwind },
            description: record.description,
            name: record.name,
            forced: thread.take_forced_exit(),
            count: 0,
            guilty: SourceSlot(record.guilty.map(|guilty| native.read(&guilty)).into()),
            frames,
        };
        (exit, decoder.site_limit())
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
    // SAFETY: compiled code holds no reference to the context, and `enter` is not using its own.
    let (mut exit, sites) = Exit::decode(unsafe { &mut *thread }, &native, number);

    // SAFETY: as above, and the context is an `E`.
    let embedder = unsafe { &mut *thread.cast::<E>() };
    let counter = &installed.counters.get_or_create(sites)[exit.site.index()];
    exit.count = if exit.forced {
        counter.count_forced()
    } else {
        counter.count_taken(exit.guilty().map_or(TypeSet::EMPTY, |it| embedder.type_of(it)))
    };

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
