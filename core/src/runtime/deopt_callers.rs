//! Deoptimizes an exit's compiled callers along with it, for an interpreter that must not recurse.
//!
//! Each caller is rebuilt from the state of the call that it waits in, just as the exit's own frames are. A box or an
//! object that two native frames share exists already, so each frame can be materialized alone. But a value that one
//! frame borrows may be kept alive by another, so all slots are retained before any native frame is released.

use alloc::rc::Rc;
use alloc::vec::Vec;

use super::{Embedder, Frames, Thread};

/// The source frames of the innermost activation's callers, innermost first.
pub(super) struct Callers(Vec<Rc<Frames>>);

impl Callers {
    #[cold]
    pub(super) fn copy_from(thread: &Thread) -> Self {
        let frames = thread.frames_beyond(thread.depth() - 1);
        Self(frames.map(|frame| Rc::new(frame.source_frames())).collect())
    }

    /// Does as [`Frames::take_over`] does, for the callers and the exit's own frames together, and joins them.
    #[cold]
    pub(super) fn take_over(self, own: &Frames, embedder: &mut impl Embedder) -> Option<Frames> {
        // This makes roots of the copies.
        let others = Thread::of(embedder).cold.materializing.len();
        Thread::of(embedder).cold.materializing.extend_from_slice(&self.0);
        let all = || self.0.iter().rev().map(|frames| &**frames).chain([own]);
        all().for_each(|frames| frames.retain_slots(embedder));
        let is_whole = all().all(|frames| frames.materialize(embedder).is_some());
        if !is_whole {
            all().for_each(|frames| frames.release_slots(embedder));
        }
        all().for_each(|frames| frames.release_native(embedder));
        Thread::of(embedder).cold.materializing.truncate(others);
        is_whole.then(|| Frames::join(all()))
    }
}
