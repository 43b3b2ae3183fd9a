//! What the freestanding library takes from the program that it is linked into.

#![cfg(not(feature = "linux"))]

use core::alloc::{GlobalAlloc, Layout};
use core::ffi::{c_char, c_void};
use core::fmt::{self, Write};

unsafe extern "C" {
    /// You define this for the freestanding library. It returns memory, or null, which is fatal.
    pub fn ripcord_embedder_allocate(bytes: usize, alignment: usize) -> *mut c_void;
    /// You define this too. It gets the size and the alignment that the memory was asked for with.
    pub fn ripcord_embedder_free(memory: *mut c_void, bytes: usize, alignment: usize);
    /// And this, for when memory has run out or Ripcord has a bug. It must not return.
    pub fn ripcord_embedder_fatal(message: *const c_char);
}

struct Allocator;

// SAFETY: the header asks of the two functions what this trait does.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: it takes any size and alignment.
        unsafe { ripcord_embedder_allocate(layout.size(), layout.align()).cast() }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise that the memory is from `alloc`.
        unsafe { ripcord_embedder_free(memory.cast(), layout.size(), layout.align()) }
    }
}

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

const MESSAGE_BYTES: usize = 256;

/// The start of a C string, written without allocating. Its last byte stays zero.
struct Message([u8; MESSAGE_BYTES], usize);

impl Write for Message {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for (place, byte) in self.0[self.1..MESSAGE_BYTES - 1].iter_mut().zip(text.bytes()) {
            (*place, self.1) = (byte, self.1 + 1);
        }
        Ok(())
    }
}

#[panic_handler]
fn panic(panic: &core::panic::PanicInfo<'_>) -> ! {
    let mut message = Message([0; MESSAGE_BYTES], 0);
    _ = write!(message, "{panic}");
    loop {
        // SAFETY: the message ends with a zero.
        unsafe { ripcord_embedder_fatal(message.0.as_ptr().cast()) };
    }
}
