//! Freeing objects where no Python code may run, because the frames that it could look at do not exist.

use std::ffi::{c_int, c_void};

use smallvec::SmallVec;

use super::{interpreter, report, request_chores};
use crate::cpython::*;
use crate::feedback::kinds;

/// What lies deeper than this in a dying object is not examined.
const DEEPEST: u32 = 24;

/// The last references that compiled code gave up without a `drop`, to objects that do not end quietly.
static DEFERRED: Global<Vec<Object>> = Global::new(Vec::new());
/// What frees the instances of every class that is written in Python.
static SUBTYPE_DEALLOC: Global<usize> = Global::new(0);
unsafe fn deallocator(class: Class) -> usize {
    (*class).tp_dealloc.map_or(0, |function| function as usize)
}

pub(super) unsafe fn prepare() -> bool {
    let module = ffi::PyImport_ImportModule(c"_frozen_importlib".as_ptr());
    let class = if module.is_null() {
        NULL
    } else {
        ffi::PyObject_GetAttrString(module, c"ModuleSpec".as_ptr())
    };
    if !class.is_null() && is_class(class) {
        *SUBTYPE_DEALLOC.get() = deallocator(class.cast());
    }
    [class, module].into_iter().for_each(|object| release_unless_null(object));
    *SUBTYPE_DEALLOC.get() != 0
}

/// Finds what would die with an object, by lowering the counts of what it holds for a moment.
#[derive(Default)]
struct Rehearsal {
    lowered: SmallVec<[Object; 16]>,
    depth: u32,
}

#[inline]
unsafe fn is_leaf(class: Class) -> bool {
    [&raw mut ffi::PyFloat_Type, &raw mut ffi::PyLong_Type, &raw mut ffi::PyUnicode_Type]
        .contains(&class)
}

/// Whether freeing an instance only releases what its `tp_traverse` visits.
unsafe fn is_plain(object: Object) -> bool {
    let mut class = class_of(object);
    let weak_references = (*class).tp_weaklistoffset;
    if (*class).tp_finalize.is_some()
        || (*class).tp_del.is_some()
        || weak_references != 0
            && !object.byte_offset(weak_references).cast::<Object>().read().is_null()
    {
        return false;
    }
    while deallocator(class) == *SUBTYPE_DEALLOC.get() {
        class = (*class).tp_base;
    }
    match kinds::of_class(class) {
        kinds::DICT => (*object.cast::<Dict>()).watchers & DICT_WATCHERS == 0,
        kinds::FUNCTION => (*interpreter()).function_watchers == 0,
        kinds::BYTE_ARRAY => true,
        kinds::OTHER => [
            &raw mut ffi::PyBaseObject_Type,
            &raw mut ffi::PyCell_Type,
            &raw mut ffi::PyRange_Type,
            &raw mut ffi::PyFrozenSet_Type,
            &raw mut ffi::PyComplex_Type,
            &raw mut ffi::PyEnum_Type,
            &raw mut ffi::PyZip_Type,
            &raw mut ffi::PyReversed_Type,
            &raw mut ffi::PyListIter_Type,
            &raw mut ffi::PyListRevIter_Type,
            &raw mut ffi::PyTupleIter_Type,
            &raw mut ffi::PySetIter_Type,
            &raw mut ffi::PyDictKeys_Type,
            &raw mut ffi::PyDictValues_Type,
            &raw mut ffi::PyDictItems_Type,
            &raw mut ffi::PyDictIterKey_Type,
            &raw mut ffi::PyDictIterValue_Type,
        ]
        .contains(&class),
        _ => true,
    }
}

impl Rehearsal {
    unsafe fn dies_quietly(&mut self, object: Object) -> bool {
        if self.depth == DEEPEST || !is_plain(object) {
            return false;
        }
        self.depth += 1;
        let is_quiet = (*class_of(object))
            .tp_traverse
            .is_none_or(|traverse| traverse(object, Self::visit, (&raw mut *self).cast()) == 0);
        self.depth -= 1;
        is_quiet
    }

    /// Gives zero to go on.
    unsafe extern "C" fn visit(child: Object, rehearsal: *mut c_void) -> c_int {
        let (rehearsal, count) =
            (&mut *rehearsal.cast::<Self>(), &raw mut (*child.cast::<Header>()).count);
        if *count < 0 || is_leaf(class_of(child)) {
            return 0;
        } else if *count == 1 {
            return (!rehearsal.dies_quietly(child)).into();
        }
        *count -= 1;
        rehearsal.lowered.push(child);
        0
    }
}

/// Whether giving up the last reference to an object would run no Python code.
#[inline]
pub(crate) unsafe fn is_quiet(object: Object) -> bool {
    is_leaf(class_of(object)) || rehearse(object)
}

unsafe fn rehearse(object: Object) -> bool {
    let mut rehearsal = Rehearsal::default();
    let is_quiet = rehearsal.dies_quietly(object);
    rehearsal.lowered.into_iter().for_each(|child| (*child.cast::<Header>()).count += 1);
    is_quiet
}

#[inline]
unsafe fn keep_for_reuse(list: *mut Freelist, object: Object, most: isize) -> bool {
    // A list that has been closed has a negative length.
    let has_room = (0..most).contains(&(*list).length);
    if has_room {
        object.cast::<Object>().write(std::ptr::replace(&raw mut (*list).first, object));
        (*list).length += 1;
    }
    has_room
}

/// Gives up the last reference to an object, if that is quiet. Says whether it was.
pub(crate) unsafe extern "C" fn try_free(object: Object) -> bool {
    let (class, lists) = (class_of(object), interpreter());
    let is_reused = if class == &raw mut ffi::PyFloat_Type {
        keep_for_reuse(&raw mut (*lists).free_floats, object, MOST_FREE_FLOATS)
    } else {
        let is_compact =
            class == &raw mut ffi::PyLong_Type && (*object.cast::<Int>()).tag < 2 << LENGTH_SHIFT;
        is_compact && keep_for_reuse(&raw mut (*lists).free_ints, object, MOST_FREE_INTS)
    };
    if !is_reused && !is_quiet(object) {
        return false;
    } else if !is_reused {
        release(object);
    }
    true
}

/// Gives up the last reference to an object, now or as soon as Python code may run.
pub(crate) unsafe extern "C" fn free(object: Object) {
    if !try_free(object) {
        report::counters().late_frees += 1;
        DEFERRED.get().push(object);
        request_chores();
    }
}

pub(super) unsafe fn release_quietly(reference: Ref) {
    if reference.is_owned() && (*reference.object().cast::<Header>()).count == 1 {
        free(reference.object());
    } else {
        reference.close();
    }
}

pub(super) unsafe fn release_deferred() {
    std::mem::take(DEFERRED.get()).into_iter().for_each(|object| release(object));
}

/// Whether using a slice runs no Python code.
pub(crate) unsafe fn has_plain_bounds(slice: Object) -> bool {
    let bounds = (&raw const (*slice.cast::<Slice>()).bounds).cast::<[Object; 3]>().read();
    bounds
        .into_iter()
        .all(|bound| (kinds::INT | kinds::NONE).contains(kinds::of(Ref::borrowing(bound))))
}
