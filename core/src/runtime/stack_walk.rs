//! Walks a thread's compiled frames, for stack traces and for the collector's roots. The stack map of each safepoint is in
//! the [metadata](crate::metadata).
//!
//! An activation's innermost frame is either calling a native safepoint, which stored its stack pointer,
//! or taking an exit. From there the frame pointers lead to the entering stub. Native frames between
//! activations are never read, so they need no frame pointers.

use alloc::vec::Vec;
use core::sync::atomic::Ordering;
use core::{iter, ptr};

use super::frames::NativeFrame;
use super::promises::EventCounts;
use super::space::WORD_BYTES;
use super::thread::Activation;
use super::{CodeId, Exit, Frames, Runtime, Thread};
use crate::ir::{RuntimeEvent, SiteId, Type};
use crate::metadata::{DecodeError, Safepoint};

/// A frame that is stopped at a call, on the stack or in a suspension's buffer.
#[derive(Clone, Copy)]
pub(super) struct StoppedFrame<'a> {
    pub(super) native: NativeFrame<'a>,
    /// The call's return address, as an offset into the code.
    pub(super) offset: u32,
}

impl StoppedFrame<'_> {
    pub(super) fn site(&self) -> Option<SiteId> {
        self.inspect(|call| call.record().map(|record| record.site()))?
    }

    pub(super) fn source_frames(&self) -> Frames {
        let mut frames = Frames::default();
        self.inspect(|call| frames.fill(&call.record()?, &self.native));
        frames
    }

    pub(super) fn visit_owned(&self, mut visit: impl FnMut(u64)) {
        if self.native.installed.code.counts {
            self.inspect(|call| {
                call.record()?.visit_owned(|operand| visit(self.native.read(&operand).bits))
            });
        }
    }

    /// # Safety
    ///
    /// Nothing else may use the frame meanwhile.
    #[inline]
    pub(super) unsafe fn visit_roots(&self, mut visit: impl FnMut(&mut u64)) {
        // SAFETY: the metadata says that the word is in the frame.
        let visit = |offset| visit(unsafe { &mut *self.native.word(offset) });
        self.inspect(|call| call.visit_roots(visit));
    }

    /// Gives `read` the call's safepoint, if it has one.
    fn inspect<T>(&self, read: impl FnOnce(Safepoint<'_>) -> Result<T, DecodeError>) -> Option<T> {
        let decoder = self.native.installed.code.metadata.decoder();
        decoder
            .safepoint_at(self.offset)
            .and_then(|call| call.map(read).transpose())
            .unwrap_or_else(DecodeError::impossible)
    }
}

/// An activation of compiled code that is waiting for a call to return.
#[derive(Clone, Copy)]
pub struct CompiledFrame<'a> {
    stopped: StoppedFrame<'a>,
    depth: usize,
    events: &'a EventCounts,
}

impl<'a> CompiledFrame<'a> {
    /// The code.
    pub fn code(&self) -> CodeId {
        self.stopped.native.installed.id
    }

    /// The call's return address, as an offset into the code.
    pub fn offset(&self) -> u32 {
        self.stopped.offset
    }

    /// The thread's [`depth`](Thread::depth) when the frame ran, to place it among interpreter frames.
    pub fn depth(&self) -> usize {
        self.depth
    }

    /// The call's site, if it has one.
    pub fn site(&self) -> Option<SiteId> {
        self.stopped.site()
    }

    /// A copy of the frames in the call's state, if it has one. The copies are neither roots nor owned.
    pub fn source_frames(&self) -> Frames {
        let checks = self.stopped.native.installed.code.checks.as_ref();
        if checks.is_some_and(|checks| checks.is_untraced(self.stopped.offset)) {
            self.events.count(RuntimeEvent::ReadFrames);
        }
        self.stopped.source_frames()
    }

    /// Gives the counted references that it owns, if its callee is compiled code or may jump.
    pub(super) fn visit_owned(&self, visit: impl FnMut(u64)) {
        self.stopped.visit_owned(visit);
    }

    /// The frame whose call left the stack pointer here, unless that is the entering stub's.
    ///
    /// # Safety
    ///
    /// The call must be of this activation, and must not return during `'a`.
    unsafe fn calling(
        thread: &'a Thread,
        activation: &'a Activation,
        stack_pointer: usize,
    ) -> Option<Self> {
        let (space, events) = (&*thread.space, &thread.events);
        // SAFETY: the call pushed its return address there.
        let return_address = unsafe { *ptr::with_exposed_provenance(stack_pointer - WORD_BYTES) };
        let (installed, offset) = space.find(return_address)?;
        let frame_pointer = stack_pointer + installed.code.frame_bytes as usize;
        let (pinned, depth) = (activation.pinned_words(thread), activation.depth);
        let native = NativeFrame { space, pinned, installed, frame_pointer, registers: &[] };
        Some(Self { stopped: StoppedFrame { native, offset }, depth, events })
    }
}

/// The stack pointer of a frame's caller: above the saved frame pointer and the return address.
pub(super) fn caller_stack_pointer(frame_pointer: usize) -> usize {
    frame_pointer + 2 * WORD_BYTES
}

impl Thread {
    /// The compiled frames, innermost first, across all activations. A frame that is exiting is not among
    /// them: its handler has it. Nor are the callers that the handler has [taken](super::Embedder::takes_callers).
    ///
    /// While code runs, call this only under an exit, or under a call that is declared as a safepoint.
    #[doc(alias("backtrace", "stack_walk"))]
    pub fn compiled_frames(&self) -> impl Iterator<Item = CompiledFrame<'_>> {
        self.events.count(RuntimeEvent::WalkStack);
        self.frames_beyond(0)
    }

    /// The frames of the activations that are deeper than `depth`. It reads no other frames, and the checking mode does
    /// not count it as a walk by the embedder.
    pub(super) fn frames_beyond(&self, depth: usize) -> impl Iterator<Item = CompiledFrame<'_>> {
        self.activations()
            .take_while(move |(activation, _)| activation.depth > depth)
            .filter(|(activation, _)| !activation.exit().is_some_and(|exit| exit.has_callers))
            .flat_map(|(activation, last_stack_pointer)| {
                self.frames_of(activation, last_stack_pointer)
            })
    }

    fn frames_of<'a>(
        &'a self,
        activation: &'a Activation,
        last_stack_pointer: usize,
    ) -> impl Iterator<Item = CompiledFrame<'a>> {
        let calling = move |stack_pointer| {
            // SAFETY: each stack pointer is of a call that leads to the borrower of this thread.
            unsafe { CompiledFrame::calling(self, activation, stack_pointer) }
        };
        let innermost =
            activation.exit().map_or(last_stack_pointer, |exit| exit.caller_stack_pointer);
        iter::successors((innermost != 0).then(|| calling(innermost)).flatten(), move |frame| {
            calling(caller_stack_pointer(frame.stopped.native.frame_pointer))
        })
    }

    /// All the code that the thread's stack refers to, perhaps with repeats.
    pub(super) fn running_code(&self) -> Vec<CodeId> {
        self.events.count(RuntimeEvent::WalkStack);
        let mut running = Vec::new();
        let mut add = |code| {
            if running.last() != Some(&code) {
                running.push(code);
            }
        };
        for (activation, last_stack_pointer) in self.activations() {
            self.frames_of(activation, last_stack_pointer).for_each(|frame| add(frame.code()));
            let thunk = activation.thunk().and_then(|address| self.space.find(address));
            activation.exit().into_iter().for_each(|exit| add(exit.code));
            thunk.into_iter().for_each(|(thunk, _)| add(thunk.id));
        }
        running
    }

    /// The exits whose handlers are running.
    fn exits(&self) -> impl Iterator<Item = &Exit> {
        self.activations().filter_map(|(activation, _)| activation.exit())
    }

    /// Innermost first, each with its stack pointer at its latest native safepoint.
    fn activations(&self) -> impl Iterator<Item = (&Activation, usize)> {
        let innermost = self.innermost().map(|activation| (activation, self.last_stack_pointer));
        iter::successors(innermost, |(inner, _)| {
            // SAFETY: an outer activation outlives those within it.
            Some((unsafe { inner.outer.as_ref() }?, inner.outer_stack_pointer))
        })
    }
}

impl Activation {
    fn exit(&self) -> Option<&Exit> {
        // SAFETY: an exit is unlinked before it goes, and is only shared till then.
        self.exit.get().map(|exit| unsafe { exit.as_ref() })
    }
}

impl Runtime {
    /// Gives the collector every traced word that compiled code holds, once each: in the frames and exits
    /// of the threads, and in the object tables. It may change them. A word may be null or an immediate.
    ///
    /// While code runs, call this only under an exit, or under a call that is declared to collect.
    #[doc(alias("stack_map", "scan_stack"))]
    pub fn visit_roots<'a>(
        &mut self,
        threads: impl IntoIterator<Item = &'a mut Thread>,
        mut visit: impl FnMut(&mut u64),
    ) {
        for thread in threads {
            thread.events.count(RuntimeEvent::VisitRoots);
            for frame in thread.frames_beyond(0) {
                let mut has_moved = false;
                let watch = |root: &mut u64| {
                    let before = *root;
                    visit(root);
                    has_moved |= *root != before;
                };
                // SAFETY: the frame is stopped, and the thread is borrowed mutably.
                unsafe { frame.stopped.visit_roots(watch) };
                if has_moved {
                    thread.events.count(RuntimeEvent::MoveRoot);
                }
            }
            let materializing = thread.cold.materializing.iter().flat_map(|frames| &frames.slots);
            materializing.for_each(|slot| slot.visit_root(&mut visit));
            thread.exits().for_each(|exit| exit.visit_roots(&mut visit));
        }
        for installed in
            self.with_roots.pairs_from(0).filter_map(|(_, start)| self.space.starting_at(start))
        {
            let rows = installed.code.objects.iter().enumerate();
            for (row, _) in rows.filter(|(_, (ty, _))| *ty == Type::Traced) {
                let object = self.space.object(installed, row);
                let mut bits = object.load(Ordering::Relaxed);
                visit(&mut bits);
                object.store(bits, Ordering::Relaxed);
            }
        }
    }
}
