//! Shadow frames: what the language is told when it must publish the interpreter's frames for a call into its runtime.

use alloc::vec::Vec;

use super::{Builder, Function, Slot, StackSlot, State, Type, Value};

/// Only so many of the outermost frames can be known to be published already.
const MOST_STANDING: usize = 8;
/// The bits for the parts of a frame. Its first slots have the others.
const FUNCTION: u64 = 1;
const POSITION: u64 = 2;
const FIRST_SLOT: u32 = 2;

/// The bit for a slot, or zero if it has none.
fn slot_bit(index: usize) -> u64 {
    (1u64 << FIRST_SLOT).unbounded_shl(index as u32)
}

/// What the language's frame records are known to hold from an earlier publication: some parts of one state's frames.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) struct Published {
    innermost: Option<State>,
    /// For each depth, a bit for each part of that frame that is known: its function, its position and its first slots.
    parts: [u64; MOST_STANDING],
}

impl Published {
    pub(crate) const UNKNOWN: Published = Published { innermost: None, parts: [0; _] };

    /// What a publication leaves.
    pub(crate) fn of(innermost: State, has_slots: bool) -> Published {
        let parts = if has_slots { u64::MAX } else { FUNCTION | POSITION };
        Published { innermost: Some(innermost), parts: [parts; _] }
    }

    /// The parts of this on which the other agrees.
    pub(crate) fn meet(self, function: &Function, other: &Published) -> Published {
        let [ours, theirs] =
            [self.innermost, other.innermost].map(|innermost| outermost_first(function, innermost));
        let mut parts = [0; MOST_STANDING];
        for (depth, (&one, &another)) in ours.iter().zip(&theirs).enumerate().take(MOST_STANDING) {
            let (known, first, second) = (
                self.parts[depth] & other.parts[depth],
                function.state(one),
                function.state(another),
            );
            if known == 0 || first.function != second.function {
                break;
            }
            let mut same =
                if first.position == second.position { FUNCTION | POSITION } else { FUNCTION };
            let slots = function.slots(one).zip(function.slots(another)).enumerate();
            for (index, (slot, other)) in slots.take((u64::BITS - FIRST_SLOT) as usize) {
                same |= if slot == other { slot_bit(index) } else { 0 };
            }
            parts[depth] = known & same;
        }
        Published { parts, ..self }
    }
}

#[inline(never)]
fn outermost_first(function: &Function, innermost: Option<State>) -> Vec<State> {
    let mut states: Vec<_> = function.state_chain(innermost).collect();
    states.reverse();
    states
}

/// The frames that one native frame stands for at a call: its function's, and those that were inlined into that.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[doc(alias("shadow_frames", "shadow_stack"))]
pub struct VisibleFrames {
    pub(crate) innermost: State,
    pub(crate) has_slots: bool,
    pub(crate) area: StackSlot,
    /// The parts of these frames that have been published already.
    pub(crate) standing: Published,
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
    /// Whether, on every path to this call, the latest publication had this function at this depth, and the same
    /// functions outside it.
    pub is_standing: bool,
    /// Whether it is standing, and had this position too.
    pub has_same_position: bool,
    /// For each of `slots`, whether the frame is standing and that publication had the very same in that slot.
    pub unchanged: Vec<bool>,
}

impl VisibleFrames {
    /// The frames, outermost first. There is at least one.
    pub fn list(self, builder: &Builder<'_>) -> Vec<VisibleFrame> {
        let function = builder.function();
        // No collector updates a record that has been withdrawn.
        let may_move = |slot: Slot| {
            !builder.schema().heap().non_moving
                && slot.value().is_some_and(|value| function[value].ty == Type::Traced)
        };
        let frame = |(depth, state)| {
            let parts: u64 = self.standing.parts.get(depth).copied().unwrap_or(0);
            let slots = if self.has_slots { function.slots(state).collect() } else { Vec::new() };
            let is_unchanged = |(index, &slot)| parts & slot_bit(index) != 0 && !may_move(slot);
            VisibleFrame {
                function: function.state(state).function,
                position: function.state(state).position,
                is_standing: parts & FUNCTION != 0,
                has_same_position: parts & POSITION != 0,
                unchanged: slots.iter().enumerate().map(is_unchanged).collect(),
                slots,
            }
        };
        outermost_first(function, Some(self.innermost)).into_iter().enumerate().map(frame).collect()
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
