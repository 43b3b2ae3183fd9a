//! What the language is told when it must show the frames at a call to its runtime.

use alloc::vec::Vec;

use super::{Builder, Slot, StackSlot, State, Value};

/// The frames that one native frame stands for at a call: its function's, and those that were inlined into that.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct VisibleFrames {
    pub(crate) innermost: State,
    pub(crate) has_slots: bool,
    pub(crate) area: StackSlot,
}

/// One of some [`VisibleFrames`].
#[derive(Clone, PartialEq, Eq, Debug)]
#[non_exhaustive]
pub struct VisibleFrame {
    /// The embedder's number for the function.
    pub function: u32,
    /// The call that is in progress.
    pub position: u32,
    /// The locals, the cells and the operand stack. It is empty unless the callee may
    /// [inspect](super::May::INSPECT) them. A counted value is borrowed, and lives until the frames are withdrawn.
    pub slots: Vec<Slot>,
}

impl VisibleFrames {
    /// The frames, outermost first. There is at least one.
    pub fn list(self, builder: &Builder<'_>) -> Vec<VisibleFrame> {
        let function = builder.function();
        let frame = |state| VisibleFrame {
            function: function.state(state).function,
            position: function.state(state).position,
            slots: if self.has_slots { function.slots(state).collect() } else { Vec::new() },
        };
        let mut frames: Vec<_> = function.state_chain(Some(self.innermost)).map(frame).collect();
        frames.reverse();
        frames
    }

    /// The address of at least this many untraced bytes in the native frame, which last until the frames are
    /// withdrawn. All of a function's calls share them.
    pub fn area(self, builder: &mut Builder<'_>, bytes: u32) -> Value {
        if let Some(reserved) = builder.function.stack_slots.get_mut(self.area.index()) {
            *reserved = bytes.max(*reserved);
        }
        builder.slot_address(self.area)
    }
}
