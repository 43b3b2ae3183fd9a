//! What freeing an object takes, and whether that would run Python code.

use std::ffi::{CStr, c_int, c_void};

use crate::cpython::*;
use crate::feedback::kinds;
use crate::jit::interpreter;
use crate::{classes, generators};

/// What lies deeper than this in a dying object is not examined.
pub(super) const DEEPEST: usize = 24;

/// How the instances of a class end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Anatomy {
    /// By a finalizer, or by C that we know nothing of.
    Unknown,
    /// They hold nothing.
    Leaf,
    Tuple,
    List,
    Dict,
    Set,
    Cell,
    Function,
    Method,
    Generator,
    /// They have only slots, or inline values, or both.
    Instance,
    /// They release what their `tp_traverse` visits, in some order.
    Traversed,
}

/// By the class's version.
static KNOWN: Global<[(u32, Anatomy); 256]> = Global::new([(0, Anatomy::Unknown); 256]);

impl Anatomy {
    #[inline(always)]
    unsafe fn of_class(class: Class) -> Self {
        let version = (*class).tp_version_tag;
        let known = &mut KNOWN.get()[usize::from(version as u8)];
        if known.0 == version && version != 0 { known.1 } else { Self::learn(class) }
    }

    #[inline(never)]
    unsafe fn learn(class: Class) -> Self {
        PyUnstable_Type_AssignVersionTag(class);
        let (version, anatomy) = ((*class).tp_version_tag, Self::examine(class));
        KNOWN.get()[usize::from(version as u8)] = (version, anatomy);
        anatomy
    }

    unsafe fn examine(class: Class) -> Self {
        let (mut base, mut with_slots, mut is_plain) = (class, 0, true);
        while same_slot!((*base).tp_dealloc, classes::in_python().dealloc) {
            // A class that C has made from a specification can have that deallocator too, but has fields of its own.
            is_plain &= same_slot!((*base).tp_traverse, classes::in_python().traverse)
                && has_flag(base, ffi::Py_TPFLAGS_HAVE_GC);
            with_slots += usize::from((*base).tp_basicsize != (*(*base).tp_base).tp_basicsize);
            base = (*base).tp_base;
        }
        match Self::of_builtin(base) {
            Self::Generator => Self::Generator,
            _ if (*class).tp_finalize.is_some() || (*class).tp_del.is_some() => Self::Unknown,
            anatomy if base == class || anatomy == Self::Unknown => anatomy,
            // Otherwise the slots are not released in the order in which they lie.
            _ if base == &raw mut ffi::PyBaseObject_Type && is_plain && with_slots <= 1 => {
                Self::Instance
            }

            _ => Self::Traversed,
        }
    }

    unsafe fn of_builtin(class: Class) -> Self {
        let holders = [
            &raw mut ffi::PyListIter_Type,
            &raw mut ffi::PyEnum_Type,
            &raw mut ffi::PyZip_Type,
            &raw mut ffi::PyMap_Type,
            &raw mut ffi::PyReversed_Type,
            &raw mut ffi::PyListRevIter_Type,
            &raw mut ffi::PyTupleIter_Type,
            &raw mut ffi::PySetIter_Type,
            &raw mut ffi::PyDictKeys_Type,
            &raw mut ffi::PyDictValues_Type,
            &raw mut ffi::PyDictItems_Type,
            &raw mut ffi::PyDictIterKey_Type,
            &raw mut ffi::PyDictIterValue_Type,
            &raw mut ffi::PyDictIterItem_Type,
            &raw mut ffi::PySlice_Type,
            &raw mut ffi::PyCFunction_Type,
        ];
        let leaves = [
            &raw mut ffi::PyBaseObject_Type,
            &raw mut ffi::PyRange_Type,
            &raw mut ffi::PyComplex_Type,
        ];
        match kinds::of_class(class) {
            _ if holders.contains(&class) || is_unexported_holder(class) => Self::Traversed,
            _ if class == &raw mut ffi::PyCell_Type => Self::Cell,
            kinds::TUPLE => Self::Tuple,
            kinds::LIST => Self::List,
            kinds::DICT => Self::Dict,
            kinds::SET | kinds::FROZEN_SET => Self::Set,
            kinds::FUNCTION => Self::Function,
            kinds::METHOD => Self::Method,
            kinds::GENERATOR | kinds::COROUTINE => Self::Generator,
            kind if (kinds::LEAF | kinds::BYTE_ARRAY).contains(kind) || leaves.contains(&class) => {
                Self::Leaf
            }
            _ => Self::Unknown,
        }
    }

    /// `Unknown` if anything would hear of the object's own end.
    #[inline(always)]
    pub(super) unsafe fn of(object: Object) -> Self {
        let (class, anatomy) = (class_of(object), Self::of_class(class_of(object)));
        let weak_references = (*class).tp_weaklistoffset as i32;
        let is_heard = weak_references != 0 && !(*field(object, weak_references)).is_null()
            || match anatomy {
                Self::Dict | Self::Traversed => {
                    has_flag(class, ffi::Py_TPFLAGS_DICT_SUBCLASS)
                        && (*object.cast::<Dict>()).watchers & DICT_WATCHERS != 0
                }
                Self::Function => (*interpreter()).function_watchers != 0,
                Self::Generator => !generators::closes_quietly(object.cast()),
                _ => false,
            };
        if is_heard { Self::Unknown } else { anatomy }
    }
}

unsafe fn is_unexported_holder(class: Class) -> bool {
    let names = [
        c"re.Match",
        c"str_ascii_iterator",
        c"str_iterator",
        c"bytes_iterator",
        c"collections._deque_iterator",
        c"builtin_method",
    ];
    has_flag(class, ffi::Py_TPFLAGS_IMMUTABLETYPE)
        && names.contains(&CStr::from_ptr((*class).tp_name))
}

/// What has had its count lowered in the rehearsal that is going on.
static LOWERED: Global<Vec<Object>> = Global::new(Vec::new());

/// Whether giving up the last reference to an object would run no Python code. It finds out what would die with the object by
/// lowering the counts of what that holds for a moment.
pub(super) unsafe fn rehearse(object: Object) -> bool {
    unsafe fn dies_quietly(object: Object, depth: usize) -> bool {
        match (Anatomy::of(object), (*class_of(object)).tp_traverse) {
            (Anatomy::Unknown, _) => false,
            (Anatomy::Leaf, _) | (_, None) => true,
            (_, Some(traverse)) => {
                depth < DEEPEST
                    && traverse(object, lose, std::ptr::without_provenance_mut(depth + 1)) == 0
            }
        }
    }
    unsafe extern "C" fn lose(child: Object, depth: *mut c_void) -> c_int {
        let count = &mut (*child.cast::<Header>()).count;
        if *count > 1 {
            *count -= 1;
            LOWERED.get().push(child);
            return 0;
        }
        (*count == 1 && !dies_quietly(child, depth.addr())).into()
    }
    let is_quiet = dies_quietly(object, 0);
    LOWERED.get().drain(..).for_each(|child| (*child.cast::<Header>()).count += 1);
    is_quiet
}
