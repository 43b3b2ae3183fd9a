//! Hashing objects, comparing them, and asking for their truth.

use super::{Counted, answer, unless_raised};
use crate::classes;
use crate::cpython::*;
use crate::feedback::kinds;

/// Of tuples within tuples.
const DEEPEST_KEY: u32 = 4;

/// What can be looked for in a container: an object, or an int that has no box. `None` stands for an answer that would take
/// Python code.
pub(crate) trait Key: Copy {
    unsafe fn hash(self) -> Option<isize>;
    /// As a container compares, for which every object equals itself.
    unsafe fn equals(self, candidate: Object) -> Option<bool>;
}

impl Key for Counted {
    #[inline(always)]
    unsafe fn hash(self) -> Option<isize> {
        let (key, class) = (self.0, class_of(self.0));
        let known = match class == &raw mut ffi::PyTuple_Type {
            true if (*key.cast::<Tuple>()).hash != -1 => Some((*key.cast::<Tuple>()).hash),
            true => hash_tuple(key),
            false => known_hash(key),
        };
        known.or_else(|| is_plain(key, 0).then(|| (*class).tp_hash.unwrap_unchecked()(key)))
    }

    #[inline(always)]
    unsafe fn equals(self, candidate: Object) -> Option<bool> {
        if self.0 == candidate { Some(true) } else { are_equal(candidate, self.0, 0) }
    }
}

/// Of a string that has been hashed, or of a small int.
#[inline(always)]
unsafe fn known_hash(key: Object) -> Option<isize> {
    let is_string = class_of(key) == &raw mut ffi::PyUnicode_Type;
    let hash = if is_string { (*key.cast::<Str>()).hash } else { one_digit(key)? };
    // That would stand for an error.
    if hash == -1 { (!is_string).then_some(-2) } else { Some(hash) }
}

/// CPython's variant of xxHash, for a tuple whose items' hashes are known. The tuple keeps it.
#[inline(never)]
unsafe fn hash_tuple(tuple: Object) -> Option<isize> {
    let (items, mut state) = (tuple_items(tuple), XXHASH_PRIME_5);
    for &item in items {
        state = state.wrapping_add(known_hash(item)?.wrapping_mul(XXHASH_PRIME_2));
        state = state.rotate_left(31).wrapping_mul(XXHASH_PRIME_1);
    }
    let hash =
        state.wrapping_add(items.len() as isize ^ EMPTY_TUPLE_HASH.wrapping_sub(XXHASH_PRIME_5));
    (*tuple.cast::<Tuple>()).hash = hash;
    (hash != -1).then_some(hash)
}

impl Key for i64 {
    #[inline(always)]
    unsafe fn hash(self) -> Option<isize> {
        if (self as u64) < HASH_MODULUS {
            return Some(self as isize);
        }
        // A hash of -1 would stand for an error.
        let hash = (self % HASH_MODULUS as i64) as isize;
        Some(if hash == -1 { -2 } else { hash })
    }

    #[inline(always)]
    unsafe fn equals(self, candidate: Object) -> Option<bool> {
        #[cold]
        unsafe fn when_boxed(number: i64, candidate: Object) -> Option<bool> {
            let boxed = Some(unless_raised(ffi::PyLong_FromLong(number)));
            let boxed = boxed.filter(|boxed| !boxed.is_null())?;
            let is_equal = Counted(boxed).equals(candidate);
            release(boxed);
            is_equal
        }
        match one_digit(candidate) {
            Some(number) => Some(number as i64 == self),
            None => when_boxed(self, candidate),
        }
    }
}

/// Whether hashing the object, and comparing it with another such, is all in C.
#[inline(always)]
unsafe fn is_plain(key: Object, depth: u32) -> bool {
    #[inline(never)]
    unsafe fn is_other_plain(key: Object, depth: u32) -> bool {
        let (class, base) = (class_of(key), &raw mut ffi::PyBaseObject_Type);
        if class == &raw mut ffi::PyTuple_Type {
            return depth < DEEPEST_KEY
                && tuple_items(key).iter().all(|&item| is_plain(item, depth + 1));
        }
        classes::compares_by_identity(class) && same_slot!((*class).tp_hash, (*base).tp_hash)
            || (kinds::FLOAT | kinds::BOOL | kinds::NONE | kinds::BYTES)
                .contains(kinds::of_class(class))
    }
    let class = class_of(key);
    class == &raw mut ffi::PyUnicode_Type
        || class == &raw mut ffi::PyLong_Type
        || is_other_plain(key, depth)
}

/// Of two exact strings that are not the same object.
#[inline(always)]
unsafe fn have_same_text(left: Object, right: Object) -> bool {
    let (one, other) = (&*left.cast::<Str>(), &*right.cast::<Str>());
    if one.length != other.length || one.state & INTERNED != 0 && other.state & INTERNED != 0 {
        return false;
    }
    match (ascii(left), ascii(right)) {
        (Some(one), Some(other)) => one.first() == other.first() && one == other,
        _ => _PyUnicode_Equal(left, right) != 0,
    }
}

/// Of two objects that are not the same.
#[inline(always)]
unsafe fn are_equal(left: Object, right: Object, depth: u32) -> Option<bool> {
    let string = &raw mut ffi::PyUnicode_Type;
    if class_of(left) == string && class_of(right) == string {
        return Some(have_same_text(left, right));
    } else if let (Some(left), Some(right)) = (one_digit(left), one_digit(right)) {
        return Some(left == right);
    }
    are_others_equal(left, right, depth)
}

#[inline(never)]
unsafe fn are_others_equal(left: Object, right: Object, depth: u32) -> Option<bool> {
    let count =
        |class| usize::from(class_of(left) == class) + usize::from(class_of(right) == class);
    if count(&raw mut ffi::PyTuple_Type) < 2 || depth == DEEPEST_KEY {
        // Comparing bytes with anything else may warn.
        let is_quiet = count(&raw mut ffi::PyBytes_Type) != 1
            && is_plain(left, depth)
            && is_plain(right, depth);
        let result =
            is_quiet.then(|| unless_raised(ffi::PyObject_RichCompare(left, right, ffi::Py_EQ)))?;
        return (!result.is_null()).then(|| result == boolean(true));
    }
    for (&one, &other) in tuple_items(left).iter().zip(tuple_items(right)) {
        if one != other && !are_equal(one, other, depth + 1)? {
            return Some(false);
        }
    }
    Some(tuple_items(left).len() == tuple_items(right).len())
}

pub(crate) unsafe extern "C" fn are_equal_strings(left: Counted, right: Counted) -> bool {
    left.0 == right.0 || have_same_text(left.0, right.0)
}

/// What `==` gives, for which a NaN does not equal itself.
pub(crate) unsafe extern "C" fn equals(left: Counted, right: Counted) -> u64 {
    answer(if left.0 == right.0 {
        are_others_equal(left.0, right.0, 0)
    } else {
        are_equal(left.0, right.0, 0)
    })
}

pub(crate) unsafe extern "C" fn truth(object: Counted) -> u64 {
    let class = class_of(object.0);
    answer(if object.0 == ffi::Py_None() {
        Some(false)
    } else if classes::is_always_true(class) {
        Some(true)
    } else {
        let is_plain = !(kinds::OTHER | kinds::NOT_IMPLEMENTED).contains(kinds::of_class(class));
        is_plain.then(|| ffi::PyObject_IsTrue(object.0) != 0)
    })
}
