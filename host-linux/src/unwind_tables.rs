//! The unwind tables of a reservation: an `.eh_frame_hdr`, and an `.eh_frame` that describes all of it as one function.
//!
//! They hold distances and no addresses of their own, so they can be written before anybody knows where they will lie.

use libc::c_int;
use ripcord_core::call_frame_instructions;

// How a pointer is written.
const ABSOLUTE: u8 = 0x00;
const UNSIGNED_32: u8 = 0x03;
const FROM_HERE_32: u8 = 0x1b;
const FROM_HERE_64: u8 = 0x1c;
const FROM_INDEX_32: u8 = 0x3b;

/// Where the two records are: the common one (CIE) after the index, and then the function's (FDE).
const COMMON: usize = 24;
pub(crate) const FUNCTION: usize = COMMON + 32;

/// The tables for `code_bytes` of code that start this far after them. The index, which only a library needs, reaches 2 GiB.
pub(crate) fn for_code(distance: usize, code_bytes: usize) -> Vec<u8> {
    const VERSION: u8 = 1;
    const CODE_ALIGNMENT: u8 = 1;
    const DATA_ALIGNMENT_OF_MINUS_8: u8 = 0x78;
    const RETURN_ADDRESS_COLUMN: u8 = 16;
    const AUGMENTATION_BYTES: u8 = 10;

    let word = |number: usize| (number as u32).to_le_bytes();
    let mut tables = vec![VERSION, FROM_HERE_32, UNSIGNED_32, FROM_INDEX_32];
    tables.extend([COMMON - tables.len(), 1, distance, FUNCTION].map(word).as_flattened());
    tables.resize(COMMON, 0);
    tables.extend(record(&[
        &word(0),
        &[VERSION],
        b"zPR\0",
        &[CODE_ALIGNMENT, DATA_ALIGNMENT_OF_MINUS_8, RETURN_ADDRESS_COLUMN, AUGMENTATION_BYTES],
        &[ABSOLUTE],
        &(refuse_exception as *const () as usize).to_le_bytes(),
        &[FROM_HERE_64],
    ]));
    assert_eq!(tables.len(), FUNCTION);
    // Each of the first two fields counts from its own place.
    tables.extend(record(&[
        &word(FUNCTION + size_of::<u32>() - COMMON),
        &distance.wrapping_sub(FUNCTION + 2 * size_of::<u32>()).to_le_bytes(),
        &code_bytes.to_le_bytes(),
        &[0],
        &call_frame_instructions(),
    ]));
    // An empty record ends the section.
    tables.extend(word(0));
    tables
}

/// The fields after their length, padded with the instruction that does nothing.
fn record(fields: &[&[u8]]) -> Vec<u8> {
    let mut body = fields.concat();
    let whole = (size_of::<u32>() + body.len()).next_multiple_of(size_of::<u64>());
    body.resize(whole - size_of::<u32>(), 0);
    [&(body.len() as u32).to_le_bytes(), &body[..]].concat()
}

/// The personality routine. A backtrace never calls it. A panic or an exception that has come this far would leave its
/// thread half updated, so it is told that there is no way on, and aborts.
extern "C" fn refuse_exception() -> c_int {
    const FATAL_ERROR_IN_SEARCH: c_int = 3;
    FATAL_ERROR_IN_SEARCH
}
