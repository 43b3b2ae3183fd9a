//! Questions about a class. An answer holds for as long as the class keeps its [version](Versioned), and none runs Python code.

use crate::cpython::*;
use crate::feedback::{Cases, WeakClass, kinds};
use crate::jit::names;
use crate::quiet::dicts::{self, Found};
use crate::quiet::{Counted, UNSURE};

/// A class as it is now. CPython gives it another version whenever it or a base changes, and never the same one twice.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Versioned {
    pub(crate) class: Class,
    pub(crate) version: u32,
}

impl Versioned {
    pub(crate) unsafe fn of(class: Class) -> Option<Self> {
        (PyUnstable_Type_AssignVersionTag(class) != 0)
            .then(|| Self { class, version: (*class).tp_version_tag })
    }

    /// Those that are still alive, if there are any and all have versions.
    pub(crate) unsafe fn all(cases: &Cases<WeakClass>) -> Option<Vec<Self>> {
        let all: Vec<_> = cases
            .list()
            .iter()
            .filter_map(|case| case.get())
            .map(|class| Self::of(class))
            .collect::<Option<_>>()?;
        (!all.is_empty()).then_some(all)
    }
}

/// The slots that a class gets when it is written in Python, which CPython does not export.
pub(crate) struct Slots {
    pub(crate) dealloc: Option<ffi::destructor>,
    pub(crate) traverse: Option<ffi::traverseproc>,
    /// Of one that has no `__next__`.
    pub(crate) next: Option<ffi::iternextfunc>,
}

static IN_PYTHON: Global<Slots> = Global::new(Slots { dealloc: None, traverse: None, next: None });

#[inline]
pub(crate) unsafe fn in_python<'a>() -> &'a Slots {
    IN_PYTHON.get()
}

/// Says whether it has found a class to read those from.
pub(crate) unsafe fn prepare() -> bool {
    let module = ffi::PyImport_ImportModule(c"_frozen_importlib".as_ptr());
    let sample = if module.is_null() {
        NULL
    } else {
        ffi::PyObject_GetAttrString(module, c"ModuleSpec".as_ptr())
    };
    if !sample.is_null() && is_class(sample) {
        let class = &*sample.cast::<ffi::PyTypeObject>();
        *IN_PYTHON.get() = Slots {
            dealloc: class.tp_dealloc,
            traverse: class.tp_traverse,
            next: class.tp_iternext,
        };
    }
    [sample, module].into_iter().for_each(|object| release_unless_null(object));
    in_python().dealloc.is_some()
}

fn object_class() -> Class {
    &raw mut ffi::PyBaseObject_Type
}

/// Whether a class has what a base has under a name.
pub(crate) unsafe fn inherits(class: Class, name: Object, base: Class) -> bool {
    _PyType_Lookup(class, name) == _PyType_Lookup(base, name)
        && ffi::PyType_IsSubtype(class, base) != 0
}

/// Whether a built-in base's method may be used on a class's instances, because only Python code has overridden it on the way.
pub(crate) unsafe fn overrides_in_python(class: Class, name: Object, base: Class) -> bool {
    let wrappers = [&raw mut ffi::PyFunction_Type, &raw mut ffi::PyStaticMethod_Type];
    let is_in_python = |&other: &Object| {
        [base, object_class()].contains(&other.cast())
            || same_slot!((*other.cast::<ffi::PyTypeObject>()).tp_dealloc, in_python().dealloc)
                && own_attribute(other.cast(), name)
                    .is_none_or(|own| wrappers.contains(&class_of(own)))
    };
    has_flag(class, ffi::Py_TPFLAGS_HEAPTYPE)
        && ffi::PyType_IsSubtype(class, base) != 0
        && tuple_items((*class).tp_mro).iter().all(is_in_python)
}

/// What a class itself has under a name.
pub(crate) unsafe fn own_attribute(class: Class, name: Object) -> Option<Object> {
    let dict = ffi::PyType_GetDict(class);
    let found = dicts::find(dict, Counted(name));
    release(dict);
    if let Found::Value(place) = found { Some(*place) } else { None }
}

#[inline]
pub(crate) unsafe fn has_generic_attributes(class: Class) -> bool {
    same_slot!((*class).tp_getattro, (*object_class()).tp_getattro)
}

/// The same, but it may have a `__getattr__` for where that fails.
pub(crate) unsafe fn looks_at_instance_first(class: Class) -> bool {
    has_generic_attributes(class)
        || has_flag(class, ffi::Py_TPFLAGS_HEAPTYPE)
            && inherits(class, names().get_attribute, object_class())
}

#[inline]
pub(crate) unsafe fn stores_generically(class: Class) -> bool {
    same_slot!((*class).tp_setattro, (*object_class()).tp_setattro)
}

#[inline]
pub(crate) unsafe fn compares_by_identity(class: Class) -> bool {
    same_slot!((*class).tp_richcompare, (*object_class()).tp_richcompare)
}

#[inline]
pub(crate) unsafe fn is_always_true(class: Class) -> bool {
    (*class).tp_as_number.as_ref().is_none_or(|methods| methods.nb_bool.is_none())
        && (*class).tp_as_mapping.as_ref().is_none_or(|methods| methods.mp_length.is_none())
        && (*class).tp_as_sequence.as_ref().is_none_or(|methods| methods.sq_length.is_none())
}

/// Whether calling the class only calls its `__new__` and its `__init__`, and an instance gets its memory as usual.
pub(crate) unsafe fn is_called_plainly(class: Class) -> bool {
    has_flag(class, ffi::Py_TPFLAGS_HEAPTYPE)
        && (*class).tp_vectorcall.is_none()
        && same_slot!((*class).tp_alloc, (*object_class()).tp_alloc)
        && same_slot!((*class_of(class.cast())).tp_call, ffi::PyType_Type.tp_call)
}

pub(crate) unsafe extern "C" fn is_instance(object: Counted, wanted: Counted) -> u64 {
    is_subclass(class_of(object.0), wanted.0).map_or(UNSURE, u64::from)
}

/// What `isinstance` says of any instance of a class. `wanted` is a class or a tuple of those. Only `type` is known to
/// answer by the bases alone.
#[inline]
pub(crate) unsafe fn is_subclass(class: Class, wanted: Object) -> Option<bool> {
    let candidates = if class_of(wanted) == &raw mut ffi::PyTuple_Type {
        tuple_items(wanted)
    } else {
        &[wanted]
    };
    // An object that is no instance by its type may still claim a class.
    let mut is_honest = None;
    for &candidate in candidates {
        if candidate == class.cast() {
            return Some(true);
        } else if class_of(candidate) != &raw mut ffi::PyType_Type || (*class).tp_mro.is_null() {
            return None;
        } else if tuple_items((*class).tp_mro).contains(&candidate) {
            return Some(true);
        } else if !*is_honest.get_or_insert_with(|| has_true_class(class)) {
            return None;
        }
    }
    Some(false)
}

/// Whether an instance's `__class__` is its type.
#[inline]
pub(crate) unsafe fn has_true_class(class: Class) -> bool {
    /// The versions of some classes of which that has been found.
    static HONEST: Global<[u32; 256]> = Global::new([0; 256]);
    let version = (*class).tp_version_tag;
    let known = &mut HONEST.get()[usize::from(version as u8)];
    let is_honest = version != 0 && *known == version
        || kinds::of_class(class) != kinds::OTHER
        || class == &raw mut ffi::PyType_Type
        || has_generic_attributes(class) && inherits(class, names().class, object_class());
    if is_honest {
        *known = version;
    }
    is_honest
}

/// Whether the specializing interpreter gives such a container its own reference to an item that it stores. Otherwise it drops that
/// reference after the container's.
#[inline]
pub(crate) unsafe fn is_given_items(class: Class) -> bool {
    let of_dicts = (*ffi::PyDict_Type.tp_as_mapping).mp_ass_subscript;
    class == &raw mut ffi::PyList_Type
        || (*class)
            .tp_as_mapping
            .as_ref()
            .is_some_and(|slots| same_slot!(slots.mp_ass_subscript, of_dicts))
}
