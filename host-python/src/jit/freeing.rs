//! Freeing objects where no Python code may run, because the frames that it could look at do not exist.

use std::ffi::{c_int, c_void};

use std::slice;

use super::{interpreter, report, request_chores};
use crate::cpython::*;
use crate::feedback::kinds;

/// What lies deeper than this in a dying object is not examined.
const DEEPEST: usize = 24;

/// The last references that compiled code gave up without a `drop`, to objects that do not end quietly.
static DEFERRED: Global<Vec<Object>> = Global::new(Vec::new());
/// What frees the instances of every class that is written in Python.
static SUBTYPE_DEALLOC: Global<usize> = Global::new(0);
static SUBTYPE_TRAVERSE: Global<usize> = Global::new(0);

#[inline]
unsafe fn traverser(class: Class) -> usize {
    (*class).tp_traverse.map_or(0, |function| function as usize)
}

#[inline]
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
        *SUBTYPE_TRAVERSE.get() = traverser(class.cast());
    }
    [class, module].into_iter().for_each(|object| release_unless_null(object));
    *SUBTYPE_DEALLOC.get() != 0
}

/// What has had its count lowered in the rehearsal that is going on.
static LOWERED: Global<Vec<Object>> = Global::new(Vec::new());

#[inline(always)]
unsafe fn is_leaf(class: Class) -> bool {
    class == &raw mut ffi::PyFloat_Type
        || class == &raw mut ffi::PyLong_Type
        || class == &raw mut ffi::PyUnicode_Type
}

/// What freeing an object does, if that is only to release what it holds.
enum Contents<'a> {
    /// Of a list or a tuple.
    Items(&'a [Object]),
    /// The slots and the inline values of an instance that has nothing else. Any may be null.
    Fields([&'a [Object]; 2]),
    /// What its `tp_traverse` visits.
    Traversed,
}

#[inline(always)]
unsafe fn contents<'a>(object: Object) -> Option<Contents<'a>> {
    let (class, word) =
        (class_of(object), |offset: isize| object.byte_offset(offset).cast::<Object>());
    if class == &raw mut ffi::PyTuple_Type {
        return Some(Contents::Items(tuple_items(object)));
    } else if class == &raw mut ffi::PyList_Type {
        let List { items, length, .. } = *object.cast();
        return Some(Contents::Items(if length == 0 {
            &[]
        } else {
            slice::from_raw_parts(items, length)
        }));
    }
    let has_weak_references =
        (*class).tp_weaklistoffset != 0 && !(*word((*class).tp_weaklistoffset)).is_null();
    if crate::generators::is_resumable(object) {
        let names =
            slice::from_raw_parts((&raw const (*object.cast::<Generator>()).names).cast(), 2);
        return ((*object.cast::<Generator>()).state == FINISHED && !has_weak_references)
            .then_some(Contents::Items(names));
    } else if (*class).tp_finalize.is_some() || (*class).tp_del.is_some() || has_weak_references {
        return None;
    }
    let mut base = class;
    while deallocator(base) == *SUBTYPE_DEALLOC.get() {
        base = (*base).tp_base;
    }
    let has_dict = has_flag(class, HAS_MANAGED_DICT) && !(*word(MANAGED_DICT as isize)).is_null();
    if base != &raw mut ffi::PyBaseObject_Type || has_dict || !is_written_in_python(class) {
        return is_plain_builtin(object, base).then_some(Contents::Traversed);
    }
    let (first, end) = (size_of::<Header>() as isize, (*class).tp_basicsize);
    let values = Some(word(end).cast::<Values>())
        .filter(|&values| has_flag(class, HAS_INLINE_VALUES) && (*values).is_valid != 0);
    let values = values.map_or(&[][..], |values| {
        slice::from_raw_parts((&raw const (*values).items).cast(), (*values).capacity.into())
    });
    Some(Contents::Fields([
        slice::from_raw_parts(word(first), (end - first) as usize / size_of::<Object>()),
        values,
    ]))
}

/// A class that C has made from a specification can have the same deallocator, but has fields of its own, and no such
/// traversal. A Python class inherits those fields only along with that class's traversal further up.
#[inline(always)]
unsafe fn is_written_in_python(mut class: Class) -> bool {
    while traverser(class) == *SUBTYPE_TRAVERSE.get()
        && (*class).tp_base != &raw mut ffi::PyBaseObject_Type
    {
        class = (*class).tp_base;
    }
    traverser(class) == *SUBTYPE_TRAVERSE.get() && has_flag(class, ffi::Py_TPFLAGS_HAVE_GC)
}

#[inline(never)]
unsafe fn is_plain_builtin(object: Object, class: Class) -> bool {
    match kinds::of_class(class) {
        kinds::DICT => (*object.cast::<Dict>()).watchers & DICT_WATCHERS == 0,
        kinds::FUNCTION => (*interpreter()).function_watchers == 0,
        kinds::OTHER => [
            &raw mut ffi::PyBaseObject_Type,
            &raw mut ffi::PyCell_Type,
            &raw mut ffi::PyListIter_Type,
            &raw mut ffi::PyEnum_Type,
            &raw mut ffi::PyZip_Type,
            &raw mut ffi::PyRange_Type,
            &raw mut ffi::PyComplex_Type,
            &raw mut ffi::PyReversed_Type,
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

/// Finds out what would die with an object, by lowering the counts of what it holds for a moment.
#[inline(always)]
unsafe fn dies_quietly(object: Object, contents: &Contents<'_>, depth: usize) -> bool {
    unsafe extern "C" fn visit(child: Object, depth: *mut c_void) -> c_int {
        (!is_lost_quietly(child, depth.addr())).into()
    }
    let are_lost_quietly = |children: &[Object]| {
        children.iter().all(|&child| child.is_null() || is_lost_quietly(child, depth))
    };
    match contents {
        Contents::Items(items) => are_lost_quietly(items),
        Contents::Fields([slots, values]) => are_lost_quietly(slots) && are_lost_quietly(values),
        Contents::Traversed => (*class_of(object)).tp_traverse.is_none_or(|traverse| {
            traverse(object, visit, std::ptr::without_provenance_mut(depth)) == 0
        }),
    }
}

#[inline(always)]
unsafe fn is_lost_quietly(child: Object, depth: usize) -> bool {
    #[inline(never)]
    unsafe fn follows_quietly(child: Object, depth: usize) -> bool {
        depth < DEEPEST
            && contents(child).is_some_and(|contents| dies_quietly(child, &contents, depth + 1))
    }
    let count = &raw mut (*child.cast::<Header>()).count;
    if *count < 0 || is_leaf(class_of(child)) {
        return true;
    } else if *count == 1 {
        return follows_quietly(child, depth);
    }
    *count -= 1;
    LOWERED.get().push(child);
    true
}

/// The contents of an object, if giving up the last reference to it would run no Python code.
#[inline(always)]
unsafe fn rehearse<'a>(object: Object) -> Option<Contents<'a>> {
    let contents = contents(object).filter(|contents| dies_quietly(object, contents, 0));
    while let Some(child) = LOWERED.get().pop() {
        (*child.cast::<Header>()).count += 1;
    }
    contents
}

/// Whether a site that frees this object had better do so with its frames published than find out that it need not.
pub(crate) unsafe fn is_awkward(object: Object) -> bool {
    const MOST_EXAMINED: usize = 8;
    let length = match kinds::of_class(class_of(object)) {
        kinds::DICT => (*object.cast::<Dict>()).length,
        kinds::SET | kinds::FROZEN_SET => (*object.cast::<Set>()).length,
        kinds::LIST | kinds::TUPLE => (*object.cast::<List>()).length / 8,
        _ => 0,
    };
    length > MOST_EXAMINED || !is_leaf(class_of(object)) && rehearse(object).is_none()
}

/// Puts a number on CPython's list of free ones, if it can.
#[inline(always)]
unsafe fn keep_for_reuse(object: Object) -> bool {
    let (class, lists) = (class_of(object), interpreter());
    let (list, most) = if class == &raw mut ffi::PyFloat_Type {
        (&raw mut (*lists).free_floats, MOST_FREE_FLOATS)
    } else if class == &raw mut ffi::PyLong_Type && (*object.cast::<Int>()).tag < 2 << LENGTH_SHIFT
    {
        (&raw mut (*lists).free_ints, MOST_FREE_INTS)
    } else {
        return false;
    };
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
    keep_for_reuse(object) || try_dismantle(object)
}

#[inline(never)]
unsafe fn try_dismantle(object: Object) -> bool {
    let class = class_of(object);
    match if is_leaf(class) { Some(Contents::Traversed) } else { rehearse(object) } {
        None => return false,
        // This is all that is left of `subtype_dealloc` for such an instance.
        Some(Contents::Fields([slots, values])) => {
            ffi::PyObject_GC_UnTrack(object.cast());
            for &field in slots.iter().chain(values) {
                if !field.is_null()
                    && ((*field.cast::<Header>()).count != 1 || !keep_for_reuse(field))
                {
                    release(field);
                }
            }
            ffi::PyObject_GC_Del(object.cast());
            release(class.cast());
        }
        Some(_) => release(object),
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
