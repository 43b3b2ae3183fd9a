//! A compiler that has seen its inputs' sizes allocates its output and nothing else.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use ripcord_benches::{Ripcord, Workload};

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: it passes every request on. Growing a block counts too, as the default is to allocate anew.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn counted<T>(work: impl FnOnce() -> T) -> (T, usize) {
    let before = ALLOCATIONS.get();
    (work(), ALLOCATIONS.get() - before)
}

#[test]
fn building_and_compiling_allocate_only_what_a_copy_of_the_code_does() {
    let mut ripcord = Ripcord::new().unwrap();
    for workload in Workload::all() {
        let mut compile = |description| counted(|| ripcord.code_of(description).unwrap());
        let cold: usize = workload.functions.iter().map(|it| compile(it).1).sum();
        let mut warm = 0;
        for description in &workload.functions {
            let (code, allocations) = compile(description);
            assert_eq!(allocations, counted(|| code.clone()).1, "{workload}");
            warm += allocations;
        }
        assert!(warm > 0 && warm <= cold);
    }
}
