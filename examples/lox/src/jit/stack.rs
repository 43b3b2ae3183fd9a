//! Keeps compiled code within the native stack, with one comparison a call.
//!
//! Compiled functions must count calls anyway, to overflow at the same depth as the interpreter. So
//! each entry from Rust turns the stack that is left into a depth, as if every frame were the largest
//! compiled so far. A call past that goes to the interpreter, which needs no native stack.

use crate::vm::MAX_DEPTH;

/// The most calls that are inlined within each other. They make no check of their own.
pub(super) const INLINE_DEPTH: usize = 8;
/// The last few calls before an overflow are interpreted, so that no inlined one can be too deep.
const DEEPEST_COMPILED: usize = MAX_DEPTH as usize - INLINE_DEPTH;
/// Code with a larger frame is not installed.
pub(super) const MAX_FRAME_BYTES: usize = 64 << 10;
/// Kept free under the last compiled frame: for one more frame, which finds itself too deep, and
/// then for the interpreter, the collector or the compiler.
const RESERVED_BYTES: usize = 4 * MAX_FRAME_BYTES;

/// An entry from Rust into compiled code.
#[derive(Clone, Copy, Default)]
pub(super) struct Anchor {
    spare_bytes: usize,
    depth: u32,
}

pub(super) struct NativeStack {
    /// The deepest call that may run compiled. Compiled code reads it.
    pub(super) depth_limit: u32,
    floor: usize,
    /// No compiled frame is larger than two to this power.
    frame_bits: u32,
    innermost: Anchor,
}

impl NativeStack {
    /// A stack that has `bytes` free below the caller.
    pub(super) fn new(bytes: usize) -> Self {
        let floor = stack_pointer().saturating_sub(bytes) + RESERVED_BYTES;
        Self { depth_limit: 0, floor, frame_bits: 0, innermost: Anchor::default() }
    }

    /// An anchor for entering at `depth` from here, if there is room.
    #[inline]
    pub(super) fn anchor(&self, depth: u32) -> Option<Anchor> {
        let spare_bytes = stack_pointer().checked_sub(self.floor)?;
        (depth as usize <= DEEPEST_COMPILED).then_some(Anchor { spare_bytes, depth })
    }

    /// Sets the limit by `anchor`, and returns the one to restore afterwards.
    #[inline]
    pub(super) fn replace_anchor(&mut self, anchor: Anchor) -> Anchor {
        let frames = anchor.spare_bytes >> self.frame_bits;
        self.depth_limit =
            (anchor.depth as usize + frames).saturating_sub(1).min(DEEPEST_COMPILED) as u32;
        core::mem::replace(&mut self.innermost, anchor)
    }

    pub(super) fn note_frame(&mut self, bytes: usize) {
        self.frame_bits = self.frame_bits.max(bytes.next_power_of_two().ilog2());
        self.replace_anchor(self.innermost);
    }
}

#[inline(always)]
fn stack_pointer() -> usize {
    let marker = 0u8;
    (&raw const marker).addr()
}
