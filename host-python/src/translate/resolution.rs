//! Where an attribute is, for all the instances of one version of a class.

use std::ffi::CStr;
use std::mem::offset_of;

use crate::classes::{self, Versioned};
use crate::cpython::*;
use crate::feedback::{Entry, Feedback};
use crate::jit;

/// What an instance has of its own.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Own {
    Nothing,
    /// The attribute is in the slot at this offset.
    Slot(i32),
    /// It has values at this offset, and the attribute is the one with this index.
    Value(i32, u8),
    /// It has values at this offset, and the attribute is not among them while the class has just so many keys.
    OtherValues(i32, *mut Keys, usize),
    /// It has a place for a dict at this offset, and no dict yet.
    NoDict(i32),
    /// It has a dict there, with the attribute in it.
    Entry(i32, Entry),
}

/// What a class has.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Shared {
    Nothing,
    /// It is no descriptor, while its class has this version.
    Plain(Object, Option<Versioned>),
    /// It is called with the instance first.
    Method(Object),
    /// These wrap the callable at this offset.
    StaticMethod(Object, i32),
    ClassMethod(Object, i32),
    Property(Object),
    /// The field of a named tuple that has this index.
    Item(usize),
    /// `__class__`.
    Class,
}

impl Shared {
    /// `None` for any other descriptor.
    pub(super) unsafe fn of(found: Object) -> Option<Self> {
        if found.is_null() {
            return Some(Self::Nothing);
        }
        let class = class_of(found);
        let wrapped = || {
            (*(*_PyType_Lookup(class, jit::names().function).cast::<MemberDescriptor>()).definition)
                .offset as i32
        };
        let is_fixed = has_flag(class, ffi::Py_TPFLAGS_IMMUTABLETYPE);
        Some(match class {
            _ if class == &raw mut ffi::PyProperty_Type => Self::Property(found),
            _ if class == &raw mut ffi::PyStaticMethod_Type => Self::StaticMethod(found, wrapped()),
            _ if class == &raw mut ffi::PyClassMethod_Type => Self::ClassMethod(found, wrapped()),
            _ if found == _PyType_Lookup(&raw mut ffi::PyBaseObject_Type, jit::names().class) => {
                Self::Class
            }
            _ if is_fixed && let Some(index) = item_index(found) => Self::Item(index),
            _ if (*class).tp_descr_set.is_some() || class == &raw mut PyLazyImport_Type => {
                return None;
            }
            _ if is_fixed && has_flag(class, ffi::Py_TPFLAGS_METHOD_DESCRIPTOR) => {
                Self::Method(found)
            }
            _ if (*class).tp_descr_get.is_some() => return None,
            // A module can be given another class.
            _ if is_fixed && class != &raw mut ffi::PyModule_Type => Self::Plain(found, None),
            _ => Self::Plain(found, Some(Versioned::of(class)?)),
        })
    }

    /// The wrapper of a function that can be replaced without changing the class, and where it has that.
    pub(super) fn wrapper(self) -> Option<(Object, i32)> {
        match self {
            Self::StaticMethod(wrapper, offset) | Self::ClassMethod(wrapper, offset) => {
                Some((wrapper, offset))
            }
            Self::Property(property) => Some((property, offset_of!(Property, getter) as i32)),
            _ => None,
        }
    }

    pub(super) unsafe fn wrapped(self) -> Option<Object> {
        self.wrapper()
            .map(|(wrapper, offset)| *field(wrapper, offset))
            .filter(|wrapped| !wrapped.is_null())
    }
}

/// The descriptor of a named tuple's field has its index and its documentation.
unsafe fn item_index(descriptor: Object) -> Option<usize> {
    let class = class_of(descriptor);
    let is_it = CStr::from_ptr((*class).tp_name) == c"collections._tuplegetter"
        && (*class).tp_basicsize as usize == size_of::<(Header, usize, Object)>();
    is_it
        .then(|| descriptor.cast::<Header>().add(1).cast::<usize>().read())
        .filter(|&index| index < 1 << 16)
}

unsafe fn own(class: Class, name: Object, feedback: &Feedback) -> Option<Own> {
    if feedback.flags.has_dict {
        let entry = feedback.entry.filter(|_| !feedback.flags.is_unusual)?;
        return Some(Own::Entry(dict_offset(class)?, entry));
    } else if !has_flag(class, HAS_INLINE_VALUES) {
        return dict_offset(class)
            .map(Own::NoDict)
            .or(((*class).tp_dictoffset == 0).then_some(Own::Nothing));
    }
    let (values, keys) = ((*class).tp_basicsize as i32, (*class.cast::<HeapClass>()).shared_keys);
    let index = u8::try_from(_PyDictKeys_StringLookupSplit(keys, name));
    Some(
        index.map_or(Own::OtherValues(values, keys, (*keys).entries), |index| {
            Own::Value(values, index)
        }),
    )
}

pub(super) fn value_offset(values: i32, index: u8) -> i32 {
    values + (offset_of!(Values, items) + usize::from(index) * size_of::<Object>()) as i32
}

/// Where to find the attribute. If both have it, the instance's comes first.
pub(super) unsafe fn for_loading(
    class: Class,
    name: Object,
    feedback: &Feedback,
) -> Option<(Own, Shared)> {
    let found = _PyType_Lookup(class, name);
    if !classes::looks_at_instance_first(class) {
        return None;
    } else if let Some(offset) = slot_offset(class, found) {
        return Some((Own::Slot(offset), Shared::Nothing));
    }
    match Shared::of(found)? {
        // Its `AttributeError` would have to lead to `__getattr__`.
        Shared::Property(_) if !classes::has_generic_attributes(class) => None,
        Shared::Item(_) if !has_flag(class, ffi::Py_TPFLAGS_TUPLE_SUBCLASS) => None,
        first @ (Shared::Property(_) | Shared::Item(_) | Shared::Class) => {
            Some((Own::Nothing, first))
        }
        shared => Some((own(class, name, feedback)?, shared)),
    }
}

/// Where `object.__setattr__` puts it.
pub(super) unsafe fn for_storing(
    class: Class,
    name: Object,
    feedback: &Feedback,
) -> Option<(Own, Shared)> {
    let found = _PyType_Lookup(class, name);
    if let Some(offset) = slot_offset(class, found) {
        return Some((Own::Slot(offset), Shared::Nothing));
    }
    let changeable = match Shared::of(found)? {
        property @ Shared::Property(_) => return Some((Own::Nothing, property)),
        Shared::Item(_) | Shared::Class => return None,
        shared @ Shared::Plain(_, Some(_)) => shared,
        _ => Shared::Nothing,
    };
    own(class, name, feedback)
        .filter(|own| matches!(own, Own::Value(..) | Own::Entry(..)))
        .map(|own| (own, changeable))
}

/// The classes that a site has met, together where they have the attribute in the same place.
pub(super) unsafe fn cases<Place: PartialEq>(
    feedback: &Feedback,
    resolve: impl Fn(Class) -> Option<Place>,
) -> Option<Vec<(Place, Vec<Versioned>)>> {
    let mut cases: Vec<(Place, Vec<Versioned>)> = Vec::new();
    for versioned in Versioned::all(&feedback.classes)? {
        let place = resolve(versioned.class)?;
        match cases.iter_mut().find(|case| case.0 == place) {
            Some(case) => case.1.push(versioned),
            None => cases.push((place, vec![versioned])),
        }
    }
    Some(cases)
}
