//! Searching, slicing and resizing lists, tuples, strings and bytes.

use super::keys::Key;
use super::{Counted, allocation, answer, unless_raised};
use crate::cpython::*;

/// Stands for a bound of a slice that is `None`.
pub(crate) const OMITTED: i64 = i64::MIN;

/// Of a tuple or a list.
pub(crate) unsafe extern "C" fn has_item<K: Key>(sequence: Counted, item: K) -> u64 {
    let mut answers = sequence_items(sequence.0).iter().map(|&candidate| item.equals(candidate));
    answers.find(|&truth| truth != Some(false)).map_or(0, answer)
}

/// Of two exact strings.
pub(crate) unsafe extern "C" fn has_substring(string: Counted, part: Counted) -> u64 {
    const LONGEST_SCANNED: usize = 32;
    match (ascii(string.0), ascii(part.0)) {
        (Some(text), Some([wanted])) if text.len() <= LONGEST_SCANNED => {
            text.iter().any(|character| character == wanted).into()
        }
        _ => {
            let found = ffi::PyUnicode_Contains(string.0, part.0);
            answer((found >= 0).then_some(found > 0).or_else(|| {
                ffi::PyErr_Clear();
                None
            }))
        }
    }
}

/// The first index that a slice takes of so many items, and how many it takes. The step must not be zero.
#[inline(always)]
fn clamp(length: i64, start: i64, stop: i64, step: i64) -> (i64, usize) {
    let (lowest, highest) = if step < 0 { (-1, length - 1) } else { (0, length) };
    let index = |bound: i64, default| match bound {
        OMITTED => default,
        _ if bound < 0 => (bound + length).max(lowest),
        _ => bound.min(highest),
    };
    let (from, to) = if step < 0 { (highest, lowest) } else { (lowest, highest) };
    let (start, stop) = (index(start, from), index(stop, to));
    let distance = (if step < 0 { start - stop } else { stop - start }).max(0) as u64;
    let stride = step.unsigned_abs();
    (start, if stride == 1 { distance } else { distance.div_ceil(stride) } as usize)
}

/// A slice of an exact list or tuple, or with a step of one of a string or bytes. Null if there is no memory.
pub(crate) unsafe extern "C" fn slice(
    sequence: Counted,
    start: i64,
    stop: i64,
    step: i64,
) -> Counted {
    let (sequence, class) = (sequence.0, class_of(sequence.0));
    let length = (*sequence.cast::<List>()).length;
    let (start, count) = clamp(length as i64, start, stop, step);
    let item = |index: usize| {
        *sequence_items(sequence).get_unchecked((start + index as i64 * step) as usize)
    };
    let items = (0..count).map(item);
    Counted(unless_raised(if class == &raw mut ffi::PyList_Type {
        allocation::list_of(items)
    } else if count == length && step == 1 {
        retain(sequence)
    } else if class == &raw mut ffi::PyUnicode_Type {
        ffi::PyUnicode_Substring(sequence, start as isize, start as isize + count as isize)
    } else if class == &raw mut ffi::PyTuple_Type {
        allocation::tuple_of(items)
    } else {
        let bytes = (&raw const (*sequence.cast::<Bytes>()).bytes).cast::<u8>();
        ffi::PyBytes_FromStringAndSize(bytes.add(start as usize).cast(), count as isize)
    }))
}

/// Makes room for one more item, as appending would. Says whether it could.
pub(crate) unsafe extern "C" fn grow(list: Counted) -> bool {
    let has_grown = _PyList_AppendTakeRefListResize(list.0, ffi::Py_None()) == 0;
    if has_grown {
        (*list.0.cast::<List>()).length -= 1
    } else {
        ffi::PyErr_Clear()
    }
    has_grown
}

/// Takes the last item of a list that is then less than half full. Without memory, it keeps its capacity.
pub(crate) unsafe extern "C" fn pop_and_shrink(list: Counted) -> Counted {
    let List { items, length, .. } = *list.0.cast();
    let item = retain(*items.add(length - 1));
    if ffi::PyList_SetSlice(list.0, length as isize - 1, length as isize, NULL) < 0 {
        ffi::PyErr_Clear();
        (*list.0.cast::<List>()).length = length - 1;
        release(item);
    }
    Counted(item)
}
