//! Loading and storing attributes at sites that meet many classes, or instances with dicts of their own.
//!
//! A cache says for a class's version and a name where to look. A version is never used twice, so nothing is ever removed from it.

use super::dicts::{self, Found};
use super::{Counted, UNSURE};
use crate::classes;
use crate::cpython::*;

/// Where an instance may have the attribute.
#[derive(Clone, Copy)]
enum Own {
    /// Looking takes more than this module knows of.
    Elsewhere,
    Nowhere,
    Slot(i32),
    /// In the values at this offset, with this index, or else in its dict.
    Value(i32, u8),
    /// Only in its dict, while the class has so many keys for the values at this offset.
    NoValue(i32, u8),
    /// In the dict at this offset, if there is one.
    Dict(i32),
}

#[derive(Clone, Copy)]
struct Route {
    version: u32,
    own: Own,
    /// It is held, so that no other string gets its address.
    name: Object,
    /// What the class has, or null. It is valid for as long as the version is, so it is null without one.
    shared: Object,
}

const ROUTES: usize = 1 << 11;

static CACHE: Global<[Route; ROUTES]> =
    Global::new([Route { version: 0, own: Own::Elsewhere, name: NULL, shared: NULL }; ROUTES]);

impl Route {
    /// The name must be interned.
    #[inline(always)]
    unsafe fn to<'a>(class: Class, name: Object) -> &'a mut Self {
        let version = (*class).tp_version_tag;
        let route = &mut CACHE.get()[(version as usize ^ (name.addr() >> 4)) % ROUTES];
        if route.version != version || route.name != name {
            route.renew(class, name);
        }
        route
    }

    #[inline(never)]
    unsafe fn renew(&mut self, class: Class, name: Object) {
        let (is_served, shared) =
            (classes::looks_at_instance_first(class), _PyType_Lookup(class, name));
        let version = (*class).tp_version_tag;
        let shared = if version == 0 { NULL } else { shared };
        let own = match (slot_offset(class, shared), dict_offset(class)) {
            _ if !is_served || version == 0 => Own::Elsewhere,
            (Some(offset), _) => Own::Slot(offset),
            _ if has_flag(class, HAS_INLINE_VALUES) => {
                let (values, keys) =
                    ((*class).tp_basicsize as i32, (*class.cast::<HeapClass>()).shared_keys);
                match u8::try_from(_PyDictKeys_StringLookupSplit(keys, name)) {
                    Ok(index) => Own::Value(values, index),
                    Err(_) => Own::NoValue(values, (*keys).entries as u8),
                }
            }
            (_, Some(offset)) => Own::Dict(offset),
            _ if (*class).tp_dictoffset == 0 => Own::Nowhere,
            _ => Own::Elsewhere,
        };
        let old = std::mem::replace(self, Self { version, own, name: retain(name), shared });
        release_unless_null(old.name);
    }

    /// Whether the class has a descriptor that comes before what the instance has. An object's class can become one at any time.
    #[inline(always)]
    unsafe fn is_intercepted(&self) -> bool {
        !self.shared.is_null() && (*class_of(self.shared)).tp_descr_set.is_some()
    }
}

#[inline(always)]
unsafe fn valid_values(owner: Object, offset: i32) -> Option<*mut Values> {
    Some(field(owner, offset).cast::<Values>()).filter(|&values| (*values).is_valid != 0)
}

#[inline(always)]
unsafe fn value(values: *mut Values, index: u8) -> *mut Object {
    (&raw mut (*values).items).cast::<Object>().add(index.into())
}

pub(crate) enum Attribute {
    Value(Object),
    /// A function of the class's, which is to be called with the instance first.
    Method(Object),
    Absent,
    Unknown,
}

#[inline(always)]
pub(crate) unsafe fn look_up(owner: Object, name: Object) -> Attribute {
    let (class, route) = (class_of(owner), Route::to(class_of(owner), name));
    let in_dict = |offset| match *field(owner, offset) {
        NULL => Some(NULL),
        dict => match dicts::find(dict, Counted(name)) {
            Found::Value(place) => Some(*place),
            Found::Missing(..) => Some(NULL),
            Found::Unknown => None,
        },
    };
    let own = match route.own {
        Own::Elsewhere => None,
        Own::Slot(offset) => Some(*field(owner, offset)).filter(|found| !found.is_null()),
        _ if route.is_intercepted() => None,
        Own::Nowhere => Some(NULL),
        Own::Value(offset, index) if let Some(values) = valid_values(owner, offset) => {
            Some(*value(values, index))
        }
        Own::NoValue(offset, count) if valid_values(owner, offset).is_some() => {
            let is_current = (*(*class.cast::<HeapClass>()).shared_keys).entries == count.into();
            if !is_current {
                route.renew(class, name)
            }
            is_current.then_some(NULL)
        }
        Own::Value(..) | Own::NoValue(..) => in_dict(MANAGED_DICT),
        Own::Dict(offset) => in_dict(offset),
    };
    match (own, route.shared) {
        (None, _) => Attribute::Unknown,
        (Some(NULL), NULL) if classes::has_generic_attributes(class) => Attribute::Absent,
        (Some(NULL), NULL) => Attribute::Unknown,
        (Some(NULL), shared) => match class_of(shared) {
            its_class if has_flag(its_class, ffi::Py_TPFLAGS_METHOD_DESCRIPTOR) => {
                Attribute::Method(shared)
            }
            its_class
                if (*its_class).tp_descr_get.is_some()
                    || its_class == &raw mut PyLazyImport_Type =>
            {
                Attribute::Unknown
            }
            _ => Attribute::Value(shared),
        },
        (Some(own), _) => Attribute::Value(own),
    }
}

/// Borrowed. Without the attribute it gives `default`, and null if it cannot tell.
pub(crate) unsafe extern "C" fn get_attribute(
    owner: Counted,
    name: Counted,
    default: Counted,
) -> Counted {
    match if is_interned(name.0) { look_up(owner.0, name.0) } else { Attribute::Unknown } {
        Attribute::Value(value) => Counted(value),
        Attribute::Absent => default,
        _ => Counted(NULL),
    }
}

/// Borrowed, or null if it is anything else.
pub(crate) unsafe extern "C" fn get_method(owner: Counted, name: Counted) -> Counted {
    Counted(if let Attribute::Method(method) = look_up(owner.0, name.0) { method } else { NULL })
}

pub(crate) unsafe extern "C" fn has_attribute(owner: Counted, name: Counted) -> u64 {
    match if is_interned(name.0) { look_up(owner.0, name.0) } else { Attribute::Unknown } {
        Attribute::Value(_) => 1,
        // Binding anything else might fail.
        Attribute::Method(method) if class_of(method) == &raw mut ffi::PyFunction_Type => 1,
        Attribute::Absent => 0,
        _ => UNSURE,
    }
}

/// Gives the old value, or `None` if there was none, or null if it has done nothing.
pub(crate) unsafe extern "C" fn set_attribute(
    owner: Counted,
    name: Counted,
    new: Counted,
) -> Counted {
    let (owner, route) = (owner.0, Route::to(class_of(owner.0), name.0));
    let place = match route.own {
        _ if !classes::stores_generically(class_of(owner)) => return Counted(NULL),
        Own::Slot(offset) => field(owner, offset),
        _ if route.is_intercepted() => return Counted(NULL),
        Own::Dict(offset) if !(*field(owner, offset)).is_null() => {
            return dicts::set_item(Counted(*field(owner, offset)), name, new);
        }
        Own::Value(offset, index)
            if let Some(values) = valid_values(owner, offset)
                && (*field(owner, MANAGED_DICT)).is_null() =>
        {
            if (*value(values, index)).is_null() {
                // The order in which they were first stored follows the values.
                value(values, (*values).capacity)
                    .cast::<u8>()
                    .add((*values).length.into())
                    .write(index);
                (*values).length += 1;
            }
            value(values, index)
        }
        Own::NoValue(..) => {
            route.renew(class_of(owner), name.0);
            return Counted(NULL);
        }
        _ => return Counted(NULL),
    };
    let old = place.replace(retain(new.0));
    Counted(if old.is_null() { ffi::Py_None() } else { old })
}
