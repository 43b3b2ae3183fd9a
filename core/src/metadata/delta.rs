//! The state that delta-encoded records are relative to: what the records of a group have said so far. The encoder and
//! the decoder each keep one, in step.
//!
//! Nothing is forgotten within a group: a frame that returns or a slot that is popped stays here unseen, so that it
//! costs nothing if it comes back as it was.

use alloc::vec::Vec;

use super::format::{Link, MASK_SLOTS, Mode};
use super::packed::{PackedSlot, RecentForms};
use crate::ir::{Reason, Symbol};

/// What seldom changes about a frame or an object.
#[derive(Clone, Copy, PartialEq, Eq, Debug, Default)]
pub(super) struct Shape {
    /// A frame's function, or the link to an object's layout.
    pub(super) subject: u32,
    pub(super) locals: u32,
    pub(super) cells: u32,
    pub(super) handlers: Link,
}

/// What a row stands for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Frame,
    Object,
}

/// A frame or a removed object.
#[derive(Clone, Debug, Default)]
pub(super) struct Row {
    pub(super) shape: Shape,
    pub(super) position: u32,
    pub(super) len: u32,
    /// Slots beyond the end of this vector are dead.
    pub(super) slots: Vec<PackedSlot>,
    /// The slots of a wide frame.
    pub(super) tree: Link,
}

impl Row {
    #[inline]
    pub(super) fn is_wide(&self, role: Role) -> bool {
        role == Role::Frame && self.len as usize > MASK_SLOTS
    }

    /// The slots in use, with room made for them.
    pub(super) fn slots_mut(&mut self) -> &mut [PackedSlot] {
        let len = self.len as usize;
        if self.slots.len() < len {
            self.slots.resize(len, PackedSlot::DEAD);
        }
        &mut self.slots[..len]
    }
}

/// A list of rows that keeps those beyond its length.
#[derive(Clone, Debug, Default)]
pub(super) struct Rows {
    rows: Vec<Row>,
    len: usize,
    /// The rows from here on are blank.
    touched: usize,
}

impl Rows {
    #[inline]
    pub(super) fn get(&self) -> &[Row] {
        &self.rows[..self.len]
    }

    #[inline]
    pub(super) fn get_mut(&mut self) -> &mut [Row] {
        &mut self.rows[..self.len]
    }

    /// Returns whether the length has changed.
    pub(super) fn set_len(&mut self, len: usize) -> bool {
        if self.rows.len() < len {
            self.rows.resize_with(len, Row::default);
        }
        self.touched = self.touched.max(len);
        core::mem::replace(&mut self.len, len) != len
    }

    fn clear(&mut self) {
        for row in &mut self.rows[..self.touched] {
            row.slots.clear();
            (row.shape, row.position, row.len, row.tree) = Default::default();
        }
        (self.len, self.touched) = (0, 0);
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct DeltaState {
    pub(super) mode: Mode,
    /// One more than the site's id.
    pub(super) site: u32,
    pub(super) reason: Reason,
    pub(super) description: Symbol,
    pub(super) name: Option<u32>,
    pub(super) guilty: PackedSlot,
    /// Outermost first.
    pub(super) frames: Rows,
    pub(super) objects: Rows,
    /// The values of wide frames that are not where the pool says, with where they are.
    pub(super) moved: Vec<(Link, PackedSlot)>,
    pub(super) forms: RecentForms,
    /// Where the latest record starts.
    pub(super) source: usize,
}

impl DeltaState {
    /// Starts a group.
    #[inline]
    pub(super) fn clear(&mut self) {
        (self.site, self.reason, self.description, self.guilty, self.forms) = Default::default();
        self.frames.clear();
        self.objects.clear();
    }

    /// The guilty value that a mode stands for, if it is one that is known already.
    #[inline]
    pub(super) fn implied_guilty(&self, mode: Mode) -> Option<PackedSlot> {
        let from_end = match mode {
            Mode::SameGuilty => return Some(self.guilty),
            Mode::GuiltyLastSlot => 1,
            Mode::GuiltySlotBeforeLast => 2,
            _ => return None,
        };
        let frame = self.frames.get().last()?;
        frame.slots.get((frame.len as usize).checked_sub(from_end)?).copied()
    }
}
