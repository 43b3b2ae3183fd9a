//! Where things are in the test world: offsets from the context pointer, and within objects.

use std::ops::Range;

use ripcord_core::ir::Callee;

/// Plain bytes: the program's data, and then zeros. Pinned register 1 holds their address.
pub const DATA: Range<i32> = 256..768;
/// Cells that are compared as `f64`, so that any NaN will do.
pub const DOUBLES: Range<i32> = 768..832;
/// Cells that are compared as `f32`.
pub const SINGLES: Range<i32> = 832..864;
/// Traced references that the collector updates. They are null at first.
pub const ROOTS: Range<i32> = 864..928;
/// The address of the next free byte of the heap.
pub const HEAP_NEXT: i32 = 928;
/// The address where inline allocation must stop.
pub const HEAP_LIMIT: i32 = 936;
/// The header of the object that the `allocate` helper is to make next, or zero for a number.
pub const HEAP_REQUEST: i32 = 944;
/// For indirect calls: a word for each declared callee, with the address of its code.
pub const CALLEES: Range<i32> = 1024..1024 + 8 * HELPERS as i32;

/// A page of zeros at which only stores fault. A load can start here and end in the guard page.
pub const READ_ONLY: Range<i32> = -8192..GUARD.start;
/// A page at which every access faults.
pub const GUARD: Range<i32> = -4096..0;

/// How many callees a schema may declare.
pub const HELPERS: usize = 256;
/// The content of pinned register 2.
pub const PINNED_WORD: u64 = 0x0123_4567_89ab_cdef;

/// How many records there are.
pub const RECORDS: u64 = 8;
/// The offset in an object of the word that holds its type's bit.
pub const HEADER: i32 = 0;
/// The offset in a number of its `f64`, and in a record of its own number.
pub const PAYLOAD: i32 = 8;
/// The offset in a record of a plain word, zero at first.
pub const RECORD_WORD: i32 = 16;
/// The offset in a record of a traced reference, null at first.
pub const RECORD_LINK: i32 = 24;
pub(crate) const ALIGNMENT: u64 = 16;
pub(crate) const NUMBER_BYTES: u64 = 16;
pub(crate) const RECORD_BYTES: u64 = 32;

/// The bit that marks a reference as a small integer, whose value is the upper half.
pub(crate) const SMALL_TAG: u64 = 1;
pub(crate) const SMALL_SHIFT: u32 = 32;
/// The lower half of a boxed boolean, whose value is the upper half.
pub(crate) const TRUTH_TAG: u64 = 3;

/// The offset of a callee's word in [`CALLEES`].
pub const fn callee(callee: Callee) -> i32 {
    CALLEES.start + 8 * callee.index() as i32
}

/// The bits that stand for a record, counted from one, in an `object` or an argument. The harness
/// puts the record's address in their place, as a collection would.
pub const fn record(number: u64) -> u64 {
    8 * number
}

/// The reference that is a small integer.
pub const fn small(number: i32) -> u64 {
    (number as u64) << SMALL_SHIFT | SMALL_TAG
}

/// The reference that is a boxed boolean.
pub const fn truth(truth: bool) -> u64 {
    (truth as u64) << SMALL_SHIFT | TRUTH_TAG
}
