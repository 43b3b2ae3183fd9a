//! Unwinds the compiled frames that a `longjmp` is about to skip.
//!
//! It must happen while the frames are still there: after the jump, the next call or signal overwrites them. The runtime's own
//! Rust frames between them have nothing to drop, so that they may be jumped over too. What they would free is freed here.

use alloc::vec::Vec;

use super::{Embedder, Thread};

/// How deep a [`Thread`] was in compiled code at some moment. Take one beside each `setjmp`.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[repr(C)]
pub struct Mark {
    depth: usize,
    materializing: usize,
}

impl Thread {
    /// How deep the thread is now, to [`unwind`] to later.
    #[inline]
    pub fn mark(&self) -> Mark {
        Mark { depth: self.depth(), materializing: self.cold.materializing.len() }
    }

    /// The counted references that the compiled frames of the activations beyond a depth own.
    pub(super) fn owned_beyond(&self, depth: usize) -> Vec<u64> {
        let mut owned = Vec::new();
        self.frames_beyond(depth).for_each(|frame| frame.visit_owned(|bits| owned.push(bits)));
        owned
    }
}

/// Ends every call into compiled code that has begun since the mark, and releases what its frames own. Call it just
/// *before* the `longjmp`, from a helper, an exit's handler or the receiver of [`thaw`](super::thaw).
///
/// # Safety
///
/// - The mark must be of this thread, and the function that took it must not have returned.
/// - Every call that the dropped frames wait in must be declared with [`May::JUMP`](crate::ir::May::JUMP).
/// - Nothing may return into those frames, or use their [`Exit`](super::Exit)s or what `thaw` gave, from now on.
#[doc(alias = "longjmp")]
pub unsafe fn unwind<E: Embedder>(context: &mut E, mark: Mark) {
    let thread = Thread::of(context);
    assert!(mark.depth <= thread.depth(), "the mark is from a call that has ended");
    thread.cold.materializing.truncate(mark.materializing);
    if mark.depth == thread.depth() {
        return;
    }
    let mut owned = thread.owned_beyond(mark.depth);
    while thread.depth() > mark.depth {
        // SAFETY: the depth says that there is one, and its frame is still on the stack.
        let activation = unsafe { &*thread.activation };
        if let Some(exit) = activation.exit.take() {
            // SAFETY: whoever made the exit never drops it, and nothing uses it again.
            owned.extend(unsafe { exit.read() }.retire(thread));
        }
        thread.unlink(activation);
    }
    thread.leave();
    owned.into_iter().for_each(|bits| context.release(bits));
}
