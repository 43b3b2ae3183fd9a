//! The memory for our own tables.
//!
//! A compile grows hundreds of them by doubling. In the C library's heap, each old copy would stay resident. So a large block has a
//! mapping of its own, which grows in place and is given back when it is freed.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ptr::null_mut;

use super::shortage::give_up_reserve;

const LEAST_MAPPED_BYTES: usize = 32 << 10;
const PAGE_BYTES: usize = 4096;

struct Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

fn is_mapped(layout: Layout) -> bool {
    layout.size() >= LEAST_MAPPED_BYTES && layout.align() <= PAGE_BYTES
}

fn mapping(pages: *mut libc::c_void) -> *mut u8 {
    if pages == libc::MAP_FAILED { null_mut() } else { pages.cast() }
}

fn retrying(allocate: impl Fn() -> *mut u8) -> *mut u8 {
    let block = allocate();
    if block.is_null() {
        give_up_reserve();
        return allocate();
    }
    block
}

// SAFETY: a block's layout says whether it is a mapping or the system allocator's.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let (access, flags) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        retrying(|| match is_mapped(layout) {
            true => mapping(libc::mmap(null_mut(), layout.size(), access, flags, -1, 0)),
            false => System.alloc(layout),
        })
    }

    unsafe fn realloc(&self, block: *mut u8, old: Layout, bytes: usize) -> *mut u8 {
        let new = Layout::from_size_align_unchecked(bytes, old.align());
        match (is_mapped(old), is_mapped(new)) {
            (false, false) => retrying(|| System.realloc(block, old, bytes)),
            (true, true) => retrying(|| {
                mapping(libc::mremap(block.cast(), old.size(), bytes, libc::MREMAP_MAYMOVE))
            }),
            _ => {
                let moved = self.alloc(new);
                if !moved.is_null() {
                    moved.copy_from_nonoverlapping(block, bytes.min(old.size()));
                    self.dealloc(block, old);
                }
                moved
            }
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if is_mapped(layout) {
            _ = libc::munmap(block.cast(), layout.size())
        } else {
            System.dealloc(block, layout)
        }
    }
}
