//! The runtime's work follows the size of its job.
//!
//! Instructions are counted by stepping through them. Each step is a signal, and so slow that only one item of
//! a job is counted: that must cost about the same however many others there are.

use std::arch::asm;
use std::cell::Cell;
use std::thread;

use ripcord_benches::{Meter, RuntimeShape};

#[global_allocator]
static ALLOCATOR: Meter = Meter;

const TRAP_FLAG: i32 = 1 << 8;

thread_local! {
    static STEPS: Cell<usize> = const { Cell::new(0) };
    static COUNTED_ITEM: Cell<usize> = const { Cell::new(0) };
}

extern "C" fn count_step(_: i32) {
    STEPS.set(STEPS.get() + 1);
}

fn step_through_if_counted(item: usize) {
    // SAFETY: the trap flag only makes the handler run, and the stack is left as it was.
    unsafe {
        if item == COUNTED_ITEM.get() {
            asm!("pushfq", "or qword ptr [rsp], {}", "popfq", const TRAP_FLAG);
        } else {
            asm!("pushfq", "and qword ptr [rsp], {}", "popfq", const !TRAP_FLAG);
        }
    }
}

/// Checks each shape's cost at its size and at ten times that.
fn check_growth(most: f64, cost: fn(RuntimeShape, usize) -> usize) {
    let check = move || {
        let sizes = [RuntimeShape::SIZE, 10 * RuntimeShape::SIZE];
        let costs =
            RuntimeShape::ALL.map(|shape| (shape.name, sizes.map(|size| cost(shape, size))));
        println!("{costs:?}");
        assert!(costs.iter().all(|&(_, [small, large])| (large as f64) < most * small as f64));
    };
    let roomy = thread::Builder::new().stack_size(RuntimeShape::STACK_BYTES);
    roomy.spawn(check).unwrap().join().unwrap();
}

#[test]
fn an_item_among_ten_times_as_many_takes_at_most_half_as_many_instructions_again() {
    // SAFETY: the handler only counts.
    unsafe { libc::signal(libc::SIGTRAP, count_step as *const () as usize) };
    check_growth(1.5, |shape, size| {
        COUNTED_ITEM.set(size / 3);
        (shape.prepare)(size).unwrap()(step_through_if_counted).unwrap();
        STEPS.take()
    });
}

#[test]
fn ten_times_the_size_takes_at_most_fifteen_times_the_memory() {
    check_growth(15.0, |shape, size| {
        Meter::measure(|| (shape.prepare)(size).unwrap()(|_| {}).unwrap()).1.peak_bytes
    });
}
