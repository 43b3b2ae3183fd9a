//! The iterators that compiled code advances in place.

use std::ffi::CStr;

use ripcord_core::ir::TypeSet;

use super::kinds::{LIST, STR, TUPLE};
use crate::cpython::iterators::{DictIterator, Enumerate, SetIterator, Zip, checked};
use crate::cpython::*;

/// The class of the iterators of ASCII strings, once one has been seen. CPython does not export it.
static OF_ASCII: Global<Class> = Global::new(std::ptr::null_mut());

/// An iterator that gives what a container holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Source {
    Range,
    Sequence(TypeSet),
    Reversed(TypeSet),
    Keys,
    Values,
    Set,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cursor {
    Single(Source),
    Items,
    Enumerate(Source),
    Zip([Source; 2]),
}

/// The order of a split dict's items is not that of its entries.
unsafe fn is_of_combined_dict(iterator: Object) -> bool {
    let fields = checked(iterator, |fields: &DictIterator| [fields.dict]);
    fields.is_some_and(|fields| (*fields.dict.cast::<Dict>()).values.is_null())
}

impl Source {
    const ALL: [Self; 8] = [
        Self::Range,
        Self::Sequence(LIST),
        Self::Sequence(TUPLE),
        Self::Sequence(STR),
        Self::Reversed(LIST),
        Self::Keys,
        Self::Values,
        Self::Set,
    ];

    unsafe fn of(iterator: Object) -> Option<Self> {
        let class = class_of(iterator);
        if OF_ASCII.get().is_null()
            && is_immortal(class.cast())
            && CStr::from_ptr((*class).tp_name) == c"str_ascii_iterator"
        {
            *OF_ASCII.get() = class;
        }
        Self::ALL.into_iter().find(|source| source.class() == class).filter(|source| match source {
            Self::Range => true,
            Self::Sequence(_) | Self::Reversed(_) => {
                checked(iterator, |fields: &SequenceIterator| [fields.sequence]).is_some()
            }
            Self::Keys | Self::Values => is_of_combined_dict(iterator),
            Self::Set => checked(iterator, |fields: &SetIterator| [fields.set]).is_some(),
        })
    }

    pub(crate) unsafe fn class(self) -> Class {
        match self {
            Self::Range => &raw mut ffi::PyRangeIter_Type,
            Self::Sequence(LIST) => &raw mut ffi::PyListIter_Type,
            Self::Sequence(TUPLE) => &raw mut ffi::PyTupleIter_Type,
            Self::Sequence(_) => *OF_ASCII.get(),
            Self::Reversed(_) => &raw mut ffi::PyListRevIter_Type,
            Self::Keys => &raw mut ffi::PyDictIterKey_Type,
            Self::Values => &raw mut ffi::PyDictIterValue_Type,
            Self::Set => &raw mut ffi::PySetIter_Type,
        }
    }

    /// Whether anything could tell when one of its items ends.
    pub(crate) fn gives_objects(self) -> bool {
        !matches!(self, Self::Range | Self::Sequence(STR))
    }
}

impl Cursor {
    pub(super) unsafe fn of(iterator: Object) -> Option<Self> {
        let class = class_of(iterator);
        if class == Self::Items.class() {
            return is_of_combined_dict(iterator).then_some(Self::Items);
        } else if class == &raw mut ffi::PyEnum_Type {
            let fields = checked(iterator, |fields: &Enumerate| [fields.source, fields.result])?;
            return Source::of(fields.source).map(Self::Enumerate);
        } else if class != &raw mut ffi::PyZip_Type {
            return Source::of(iterator).map(Self::Single);
        }
        let &[first, second] =
            tuple_items(checked(iterator, |fields: &Zip| [fields.sources, fields.result])?.sources)
        else {
            return None;
        };
        // Neither may move on before it is known that the other has an item too.
        let source = |inner| {
            Source::of(inner)
                .filter(|source| !matches!(source, Source::Keys | Source::Values | Source::Set))
        };
        Some(Self::Zip([source(first)?, source(second)?]))
    }

    pub(crate) unsafe fn class(self) -> Class {
        match self {
            Self::Single(source) => source.class(),
            Self::Items => &raw mut ffi::PyDictIterItem_Type,
            Self::Enumerate(_) => &raw mut ffi::PyEnum_Type,
            Self::Zip(_) => &raw mut ffi::PyZip_Type,
        }
    }
}
