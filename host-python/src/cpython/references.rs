//! Reference counts, and the tagged references that frames hold.

use std::ptr;

use super::{_Py_Dealloc, Header, Object};

/// A `_PyStackRef`: an object that is owned, or with bit 0 one that is borrowed or immortal, or with bit 1 too a number.
///
/// Compiled code also passes null and immortal objects untagged. Everything here allows for that, but CPython does not,
/// so make such a reference [`normal`](Self::normal) before CPython gets it.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct Ref(pub(crate) usize);

impl Ref {
    pub(crate) const BORROWED: usize = 1;
    pub(crate) const NUMBER: usize = 3;
    pub(crate) const NUMBER_SHIFT: u32 = 2;
    pub(crate) const NULL: Ref = Ref(Self::BORROWED);
    /// What some of CPython's functions give when they fail.
    pub(crate) const ERROR: Ref = Ref(2);

    /// Takes over a reference to an object.
    #[inline]
    pub(crate) unsafe fn owning(object: Object) -> Ref {
        let is_immortal = usize::from((*object.cast::<Header>()).flags) & Self::BORROWED;
        Ref(object.expose_provenance() | is_immortal)
    }

    #[inline]
    pub(crate) fn borrowing(object: Object) -> Ref {
        Ref(object.expose_provenance() | Self::BORROWED)
    }

    pub(crate) fn number(number: usize) -> Ref {
        Ref(number << Self::NUMBER_SHIFT | Self::NUMBER)
    }

    #[inline]
    pub(crate) fn object(self) -> Object {
        ptr::with_exposed_provenance_mut(self.0 & !Self::BORROWED)
    }

    #[inline]
    pub(crate) fn is_null(self) -> bool {
        self.object().is_null()
    }

    #[inline]
    pub(crate) fn is_number(self) -> bool {
        self.0 & Self::NUMBER == Self::NUMBER
    }

    #[inline]
    pub(crate) fn is_owned(self) -> bool {
        self.0 & Self::BORROWED == 0 && self.0 != 0
    }

    #[inline]
    pub(crate) unsafe fn normal(self) -> Ref {
        if self.is_owned() { Ref::owning(self.object()) } else { Ref(self.0 | Self::BORROWED) }
    }

    /// Another reference of the same sort.
    #[inline]
    pub(crate) unsafe fn duplicate(self) -> Ref {
        if self.is_owned() {
            retain(self.object());
        }
        self
    }

    /// Gives it up for a counted reference to its object, which must not be null.
    #[inline]
    pub(crate) unsafe fn into_object(self) -> Object {
        if self.is_owned() { self.object() } else { retain(self.object()) }
    }

    /// Gives it up for what compiled code holds: zero, a tagged number, or an untagged and counted object.
    #[inline]
    pub(crate) unsafe fn into_word(self) -> Ref {
        match self {
            _ if self.is_null() => Ref(0),
            _ if self.is_number() => self,
            _ => Ref(self.into_object().expose_provenance()),
        }
    }

    /// Gives it up. That can run Python code.
    #[inline]
    pub(crate) unsafe fn close(self) {
        if self.is_owned() {
            release(self.object());
        }
    }
}

/// Closes references from the last to the first, as the interpreter does with its operands.
#[inline(always)]
pub(crate) unsafe fn close_all(first: *const Ref, count: usize) {
    for index in (0..count).rev() {
        first.add(index).read().close();
    }
}

#[inline]
pub(crate) unsafe fn retain(object: Object) -> Object {
    let count = &raw mut (*object.cast::<Header>()).count;
    // An immortal object's is negative.
    if *count >= 0 {
        *count = (*count).wrapping_add(1);
    }
    object
}

/// This can run Python code.
#[inline]
pub(crate) unsafe fn release(object: Object) {
    let count = &raw mut (*object.cast::<Header>()).count;
    if *count > 0 {
        *count -= 1;
        if *count == 0 {
            _Py_Dealloc(object);
        }
    }
}

/// Releases an object, and passes a result on.
#[inline]
pub(crate) unsafe fn instead_of(unwanted: Object, result: Object) -> Object {
    release(unwanted);
    result
}

#[inline]
pub(crate) unsafe fn release_unless_null(object: Object) {
    if !object.is_null() {
        release(object);
    }
}
