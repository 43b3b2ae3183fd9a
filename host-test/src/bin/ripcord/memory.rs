//! Ends the command with a message when memory runs out. Rust's own answer is to abort.

use std::alloc::{GlobalAlloc, Layout, System};
use std::io::{self, Write};
use std::process;

pub(crate) struct Allocator;

fn granted(block: *mut u8) -> *mut u8 {
    if block.is_null() {
        // Writing to stderr allocates nothing. If it fails, the status is all that can be reported.
        _ = io::stderr().write_all(b"ripcord: out of memory\n");
        process::exit(crate::REFUSED.into());
    }
    block
}

// SAFETY: it forwards to the system's allocator, and never unwinds.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        granted(unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        granted(unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promise.
        granted(unsafe { System.realloc(block, layout, size) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(block, layout) }
    }
}
