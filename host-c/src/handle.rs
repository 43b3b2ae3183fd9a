//! Handles: what C holds in place of a pointer to one of the library's objects.
//!
//! A handle has a pointer's type, but is a row of one table and a serial number. Looking it up reads only the table, so no
//! handle can lead to freed memory or to an object of another type. The table takes no lock and allocates nothing, so that a
//! signal or interrupt handler can use it.

use alloc::boxed::Box;
use core::ptr::{self, NonNull};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicUsize};

use crate::status::{RIPCORD_BAD_HANDLE, RIPCORD_REFUSED, Result};

const ROW_BITS: u32 = if cfg!(feature = "linux") { 16 } else { 12 };
const ROWS: usize = 1 << ROW_BITS;
const SERIAL_SHIFT: u32 = ROW_BITS + 4;

/// The types of object. Each is a bit of its own, between a handle's row and its serial number.
pub(crate) enum Kind {
    Jit,
    Thread,
    Builder,
    Description,
}

/// A type that C knows by handles. No two have the same kind.
pub(crate) trait Object {
    const KIND: Kind;
    /// The cause of the error for a bad handle.
    const UNKNOWN: &str;
}

struct Row {
    /// The handle with its kind's bit, or zero if the row is free.
    key: AtomicUsize,
    object: AtomicPtr<()>,
}

static TABLE: [Row; ROWS] =
    [const { Row { key: AtomicUsize::new(0), object: AtomicPtr::new(ptr::null_mut()) } }; ROWS];
/// Where to start looking for a free row.
static FIRST_FREE: AtomicUsize = AtomicUsize::new(0);
static SERIAL: AtomicUsize = AtomicUsize::new(1);

fn key<T: Object>(handle: usize) -> usize {
    handle | ROWS << T::KIND as u32
}

/// Makes a handle, which must be closed before the object goes.
fn open<T: Object>(object: NonNull<T>) -> Result<*mut T> {
    let (serial, first) = (SERIAL.fetch_add(1, Relaxed) << SERIAL_SHIFT, FIRST_FREE.load(Relaxed));
    let claim = |&row: &usize| {
        TABLE[row].key.compare_exchange(0, key::<T>(serial | row), Acquire, Relaxed).is_ok()
    };
    let row = (first..ROWS).chain(0..first).find(claim);
    let row = row.ok_or_else(|| RIPCORD_REFUSED.because("there are too many JITs and threads"))?;
    TABLE[row].object.store(object.as_ptr().cast(), Release);
    _ = FIRST_FREE.compare_exchange(first, row + 1, Relaxed, Relaxed);
    Ok(ptr::without_provenance_mut(serial | row))
}

/// The object of a handle that is open.
#[inline]
pub(crate) fn find<T: Object>(handle: *const T) -> Result<NonNull<T>> {
    let row = &TABLE[handle.addr() % ROWS];
    let is_open = row.key.load(Acquire) == key::<T>(handle.addr());
    let object = NonNull::new(row.object.load(Acquire).cast()).filter(|_| is_open);
    object.ok_or_else(|| RIPCORD_BAD_HANDLE.because(T::UNKNOWN))
}

/// Makes an open handle stale.
fn close<T: Object>(handle: *const T) {
    let row = handle.addr() % ROWS;
    TABLE[row].key.store(0, Release);
    FIRST_FREE.fetch_min(row, Relaxed);
}

/// Gives `work` a handle that lasts until it returns.
pub(crate) fn lend<T: Object, R>(object: &mut T, work: impl FnOnce(*mut T) -> R) -> Result<R> {
    let handle = open(NonNull::from(object))?;
    let result = work(handle);
    close(handle);
    Ok(result)
}

/// Makes a handle that owns its object.
pub(crate) fn adopt<T: Object>(object: Box<T>) -> Result<*mut T> {
    let object = NonNull::from(Box::leak(object));
    // SAFETY: it was a box just now, and no handle leads to it.
    open(object).inspect_err(|_| drop(unsafe { Box::from_raw(object.as_ptr()) }))
}

/// Closes a handle and drops its object.
///
/// # Safety
///
/// The handle must be from [`adopt`], and nothing else may refer to the object.
pub(crate) unsafe fn free<T: Object>(handle: *const T) {
    if let Ok(object) = find(handle) {
        close(handle);
        // SAFETY: the caller's promise.
        drop(unsafe { Box::from_raw(object.as_ptr()) });
    }
}
