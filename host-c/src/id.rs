//! Ids: a number, and the stamp of whatever gave it out.
//!
//! Core's ids are bare numbers, so a value of one function would pass for a value of the next. Here each builder and each JIT
//! has a stamp of its own, and refuses ids with any other. Each kind of id is a struct, so that C's compiler tells them apart.

use alloc::vec::Vec;
use core::sync::atomic::{AtomicU32, Ordering};

use crate::status::{Error, OrZero, RIPCORD_BAD_HANDLE, Result};

/// A value in the function that a builder is building. The zero value is no value.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct ripcord_value {
    pub id: u64,
}

/// A basic block of that function.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct ripcord_block {
    pub id: u64,
}

/// A mutable variable of that function, which the compiler turns into SSA values.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct ripcord_variable {
    pub id: u64,
}

/// A frame state of that function: the interpreter's frame as it is at one point.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct ripcord_state {
    pub id: u64,
}

/// A place where that function can exit: a frame state, and a reason.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct ripcord_site {
    pub id: u64,
}

/// A part of memory that overlaps no other class. The zero class may touch anything.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct ripcord_alias_class {
    pub id: u64,
}

/// A function that compiled code can call.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct ripcord_callee {
    pub id: u64,
}

/// A way of turning a raw value into a reference, and back.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct ripcord_box_rule {
    pub id: u64,
}

/// A layout of objects that compiled code can allocate.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct ripcord_object_kind {
    pub id: u64,
}

/// An interned string. The zero symbol is the empty one.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct ripcord_symbol {
    pub id: u64,
}

/// The blocks, stack heights, loops and live slots of one function's bytecode.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct ripcord_flow {
    pub id: u64,
}

/// What the JIT counts and compiles as one: a function, or a loop that a running frame can jump into.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct ripcord_unit {
    pub id: u64,
}

pub(crate) trait Id: Copy {
    /// The cause of the error for a bad one.
    const UNKNOWN: &str;

    fn from_bits(bits: u64) -> Self;

    fn bits(self) -> u64;

    /// `None` for the zero id.
    #[inline]
    fn given(self) -> Option<Self> {
        (self.bits() != 0).then_some(self)
    }

    #[inline]
    fn unknown() -> Error {
        RIPCORD_BAD_HANDLE.because(Self::UNKNOWN)
    }
}

macro_rules! ids {
    ($($name:ident $unknown:literal,)*) => {$(
        impl OrZero for $name {}

        impl Id for $name {
            const UNKNOWN: &str = $unknown;

            #[inline]
            fn from_bits(id: u64) -> Self {
                Self { id }
            }

            #[inline]
            fn bits(self) -> u64 {
                self.id
            }
        }
    )*};
}

ids! {
    ripcord_value "a value is null, or of another builder",
    ripcord_block "a block is null, or of another builder",
    ripcord_variable "a variable is null, or of another builder",
    ripcord_state "a state is null, or of another builder",
    ripcord_site "a site is null, or of another builder",
    ripcord_alias_class "an alias class is null, or of another JIT",
    ripcord_callee "a callee is null, or of another JIT",
    ripcord_box_rule "a box rule is null, or of another JIT",
    ripcord_object_kind "an object kind is null, or of another JIT",
    ripcord_symbol "a symbol is null, or of another JIT",
    ripcord_flow "a flow is null, has been freed, or is of another JIT",
    ripcord_unit "a unit is null, has been freed, or is of another JIT",
}

/// It is never zero, and comes round again only after 2^32 others.
#[derive(Clone, Copy)]
pub(crate) struct Stamp(u32);

impl Stamp {
    pub(crate) fn new() -> Self {
        static NEXT: AtomicU32 = AtomicU32::new(1);
        loop {
            if let stamp @ 1.. = NEXT.fetch_add(1, Ordering::Relaxed) {
                return Self(stamp);
            }
        }
    }

    #[inline]
    pub(crate) fn id<I: Id>(self, number: usize) -> I {
        I::from_bits(u64::from(self.0) << u32::BITS | u64::from(number as u32))
    }

    /// The number of an id that has this stamp.
    #[inline]
    pub(crate) fn number<I: Id>(self, id: I) -> Result<u32> {
        let is_own = id.bits() >> u32::BITS == u64::from(self.0);
        if is_own { Ok(id.bits() as u32) } else { Err(I::unknown()) }
    }

    /// The row that an id with this stamp stands for.
    #[inline]
    pub(crate) fn row<I: Id, T>(self, id: I, rows: &[T]) -> Result<&T> {
        rows.get(self.number(id)? as usize).ok_or_else(I::unknown)
    }
}

/// Things that can be freed. Each has a stamp of its own, so its id stays stale when its row is used again.
pub(crate) struct Slab<T>(Vec<Option<(Stamp, T)>>);

impl<T> Slab<T> {
    pub(crate) const fn new() -> Self {
        Self(Vec::new())
    }

    pub(crate) fn rows(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn insert<I: Id>(&mut self, row: usize, thing: T) -> I {
        let stamp = Stamp::new();
        self.0.resize_with(self.0.len().max(row + 1), || None);
        self.0[row] = Some((stamp, thing));
        stamp.id(row)
    }

    /// The id and the content of a row that is in use.
    pub(crate) fn at<I: Id>(&self, row: usize) -> Option<(I, &T)> {
        self.0.get(row)?.as_ref().map(|(stamp, thing)| (stamp.id(row), thing))
    }

    #[inline]
    pub(crate) fn get<I: Id>(&self, id: I) -> Result<&T> {
        let found = self.at::<I>(id.bits() as u32 as usize);
        found.filter(|row| row.0.bits() == id.bits()).map(|row| row.1).ok_or_else(I::unknown)
    }

    /// Returns the row that is now vacant.
    pub(crate) fn remove<I: Id>(&mut self, id: I) -> Result<usize> {
        self.get(id)?;
        let row = id.bits() as u32 as usize;
        self.0[row] = None;
        Ok(row)
    }
}
