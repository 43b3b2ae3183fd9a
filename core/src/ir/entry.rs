//! The name by which a declaration refers to one of a runtime's entries.

use core::fmt;
use core::num::NonZero;

/// A cell that holds the address of a function's current code. Calls through it follow
/// replacement and invalidation. A runtime hands them out, and refuses those of any other and those that it has freed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug, Default)]
#[doc(alias("call_cell", "indirection_cell"))]
pub struct Entry {
    pub(crate) number: u32,
    /// The identity of the runtime that made it, unless it was named by its number alone.
    pub(crate) runtime: Option<NonZero<u32>>,
    /// How many entries of that runtime had this number before.
    pub(crate) generation: u32,
}

impl Entry {
    /// The entry with this number in whichever runtime it is given to, as `entry(N)` is in IR text.
    pub const fn numbered(number: u32) -> Self {
        Self { number, runtime: None, generation: 0 }
    }

    /// The entry's number. A runtime counts from zero, and uses the numbers of freed entries again.
    #[inline]
    pub const fn index(self) -> usize {
        self.number as usize
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "entry{}", self.number)
    }
}
