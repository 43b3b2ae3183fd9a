//! Suspended generators: looks into the buffer that holds a suspended frame, and deoptimizes it.
//!
//! The buffer is a copy of the native frame, so it is read just as a frame that waits in a call is.

use alloc::rc::Rc;
use core::ptr::NonNull;

use super::embedder::without_unwinding;
use super::frames::NativeFrame;
use super::stack_walk::StoppedFrame;
use super::{CodeId, Embedder, Frames, Thread};
use crate::ir::SiteId;
use crate::metadata::DecodeError;

/// Compiled code that has suspended, and has not been resumed since.
#[doc(alias("generator", "coroutine", "suspended_frame"))]
pub struct Sleeper<'a>(StoppedFrame<'a>);

impl Thread {
    /// The generator that sleeps in a buffer, unless its first word is zero.
    ///
    /// # Safety
    ///
    /// If it is not, code of this thread's runtime must have suspended into the buffer, or into one that it is a
    /// copy of, and the generator must not have been discarded since. Nothing else may use the buffer meanwhile.
    /// If that code may be freed, a [`Hold`](super::Hold) on it must have been kept since before it suspended.
    pub unsafe fn sleeper(&self, buffer: NonNull<u64>) -> Option<Sleeper<'_>> {
        // SAFETY: a buffer has at least this word.
        let (installed, offset) = self.space.find(unsafe { buffer.read() })?;
        let resumption = installed.code.resumption.as_ref().expect("that code suspends");
        let native = NativeFrame {
            space: &self.space,
            pinned: self.pinned_words(),
            installed,
            frame_pointer: buffer.expose_provenance().get() + resumption.frame_pointer as usize,
            registers: &[],
        };
        Some(Sleeper(StoppedFrame { native, offset }))
    }
}

impl Sleeper<'_> {
    /// The code. If that has been invalidated, resuming it exits at its next patch point.
    pub fn code(&self) -> CodeId {
        self.0.native.installed.id
    }

    /// The suspension's site, if it has one.
    pub fn site(&self) -> Option<SiteId> {
        self.0.site()
    }

    /// A copy of the frame in the suspension's state, if it has one. The copies are neither roots nor owned.
    pub fn source_frames(&self) -> Frames {
        self.0.source_frames()
    }

    /// Gives the collector each traced word in the buffer, once. It may change them.
    pub fn visit_roots(&mut self, visit: impl FnMut(&mut u64)) {
        // SAFETY: nothing else uses the buffer.
        unsafe { self.0.visit_roots(visit) }
    }

    /// Gives each counted reference that it owns. A cycle collector follows these, and releasing them
    /// discards the generator.
    pub fn visit_owned(&self, visit: impl FnMut(u64)) {
        self.0.visit_owned(visit);
    }
}

/// Turns a sleeping generator into the frame of its suspension's state, and gives that to `receive` as an exit
/// would: boxed, owned, and rooted until it returns. It gets no frame if nothing sleeps there, or if
/// boxing fails. Afterwards nothing does.
///
/// # Safety
///
/// As for [`Thread::sleeper`]. The context's thread must not be moved or replaced until this returns.
#[doc(alias = "deoptimize_generator")]
pub unsafe fn thaw<E: Embedder, T>(
    context: &mut E,
    buffer: NonNull<u64>,
    receive: impl FnOnce(&mut E, Option<&Frames>) -> T,
) -> T {
    let mut frames = Frames::default();
    // SAFETY: the caller's promise.
    let Some(Sleeper(stopped)) = (unsafe { Thread::of(context).sleeper(buffer) }) else {
        return receive(context, None);
    };
    let decoder = stopped.native.installed.code.metadata.decoder();
    let call =
        decoder.safepoint_at(stopped.offset).ok().flatten().expect("a suspension is a safepoint");
    call.record()
        .and_then(|record| frames.fill(&record, &stopped.native))
        .unwrap_or_else(DecodeError::impossible);
    // SAFETY: the sleeper is no longer in use.
    unsafe { buffer.write(0) };

    // The thread alone owns them, as the receiver may jump over this frame.
    let owner = Rc::new(frames);
    // SAFETY: they stay in the thread's list until they are popped below, or nothing returns here.
    let materializing = unsafe { &*Rc::as_ptr(&owner) };
    Thread::of(context).cold.materializing.push(owner);
    let result = without_unwinding(|| {
        let is_whole = materializing.take_over(context).is_some();
        receive(context, is_whole.then_some(materializing))
    });
    Thread::of(context).cold.materializing.pop();
    result
}
