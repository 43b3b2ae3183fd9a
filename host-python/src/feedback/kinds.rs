//! The types that the optimizer knows. Each but `OTHER` is one exact built-in class, which no object can gain or lose.

use ripcord_core::ir::TypeSet;

use crate::cpython::*;

const fn union(one: TypeSet, other: TypeSet) -> TypeSet {
    TypeSet(one.0 | other.0)
}

pub(crate) const NULL_KIND: TypeSet = TypeSet(1);
/// A tagged number, as a loop's index is.
pub(crate) const INDEX: TypeSet = TypeSet(1 << 1);
pub(crate) const NONE: TypeSet = TypeSet(1 << 2);
pub(crate) const TRUE: TypeSet = TypeSet(1 << 3);
pub(crate) const FALSE: TypeSet = TypeSet(1 << 4);
/// An `int` that fits in 64 bits. A test of an object is sure of that only for one of at most two digits.
pub(crate) const INT: TypeSet = TypeSet(1 << 5);
pub(crate) const BIG_INT: TypeSet = TypeSet(1 << 6);
pub(crate) const OTHER: TypeSet = TypeSet(1 << 7);
pub(crate) const NOT_IMPLEMENTED: TypeSet = TypeSet(1 << 31);
pub(crate) const BOOL: TypeSet = union(TRUE, FALSE);
pub(crate) const ANY_INT: TypeSet = union(INT, BIG_INT);
pub(crate) const OBJECT: TypeSet = TypeSet(!union(NULL_KIND, INDEX).0);
pub(crate) const UNCOUNTED: TypeSet = union(union(INDEX, NONE), BOOL);
/// What holds nothing, and can have neither a finalizer nor a weak reference.
pub(crate) const LEAF: TypeSet =
    TypeSet(NULL_KIND.0 | UNCOUNTED.0 | ANY_INT.0 | FLOAT.0 | STR.0 | BYTES.0 | RANGE_ITERATOR.0);

/// An `int` whose tag is below this has at most two digits.
pub(crate) const WIDE_TAG: usize = 3 << LENGTH_SHIFT;

macro_rules! exact_kinds {
    ($($kind:ident $bit:literal $class:expr;)*) => {
        $(pub(crate) const $kind: TypeSet = TypeSet(1 << $bit);)*

        /// The class of the objects that have a kind, if there is just one.
        pub(crate) fn class_with(kind: TypeSet) -> Option<Class> {
            match kind {
                ANY_INT => Some(&raw mut ffi::PyLong_Type),
                BOOL => Some(&raw mut ffi::PyBool_Type),
                $($kind => Some(&raw mut $class),)*
                _ => None,
            }
        }

        /// The kinds of a class's instances.
        #[inline]
        pub(crate) unsafe fn of_class(class: Class) -> TypeSet {
            match class {
                _ if class == &raw mut ffi::PyLong_Type => ANY_INT,
                _ if has_flag(class, ffi::Py_TPFLAGS_HEAPTYPE) => OTHER,
                $(_ if class == &raw mut $class => $kind,)*
                _ if class == &raw mut ffi::PyBool_Type => BOOL,
                _ if class == class_of(ffi::Py_None()) => NONE,
                _ if class == class_of(ffi::Py_NotImplemented()) => NOT_IMPLEMENTED,
                _ => OTHER,
            }
        }
    };
}

exact_kinds! {
    FLOAT 8 ffi::PyFloat_Type;
    STR 9 ffi::PyUnicode_Type;
    LIST 10 ffi::PyList_Type;
    TUPLE 11 ffi::PyTuple_Type;
    DICT 12 ffi::PyDict_Type;
    SET 13 ffi::PySet_Type;
    FUNCTION 14 ffi::PyFunction_Type;
    METHOD 15 PyMethod_Type;
    BUILTIN 16 ffi::PyCFunction_Type;
    RANGE_ITERATOR 17 ffi::PyRangeIter_Type;
    BYTES 18 ffi::PyBytes_Type;
    BYTE_ARRAY 19 ffi::PyByteArray_Type;
    SLICE 20 ffi::PySlice_Type;
    FROZEN_SET 21 ffi::PyFrozenSet_Type;
    GENERATOR 22 ffi::PyGen_Type;
    COROUTINE 23 ffi::PyCoro_Type;
}

/// The same, but a subclass of `list`, `tuple` or `dict` counts as that.
#[inline]
pub(crate) unsafe fn of_base(class: Class) -> TypeSet {
    let bases = [
        (ffi::Py_TPFLAGS_LIST_SUBCLASS, LIST),
        (ffi::Py_TPFLAGS_TUPLE_SUBCLASS, TUPLE),
        (ffi::Py_TPFLAGS_DICT_SUBCLASS, DICT),
    ];
    bases
        .into_iter()
        .find(|base| has_flag(class, base.0))
        .map_or_else(|| of_class(class), |base| base.1)
}

pub(crate) unsafe fn of(reference: Ref) -> TypeSet {
    let object = reference.object();
    match reference {
        _ if reference.is_null() => NULL_KIND,
        _ if reference.is_number() => INDEX,
        _ => match of_class(class_of(object)) {
            ANY_INT if (*object.cast::<Int>()).tag < WIDE_TAG => INT,
            ANY_INT => BIG_INT,
            BOOL if object == ffi::Py_True() => TRUE,
            BOOL => FALSE,
            kind => kind,
        },
    }
}
