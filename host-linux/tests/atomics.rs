//! Real threads count with each atomic operation, at each width.

use std::sync::atomic::AtomicU64;
use std::sync::{Barrier, Mutex};
use std::thread;

use ripcord_core::Compiler;
use ripcord_core::ir::text::Module;
use ripcord_core::runtime::{Embedder, Exit, Outcome, Runtime, Thread, enter};
use ripcord_host_linux::LinuxHost;

/// For each thread. It is odd, so that no total wraps to zero.
const TRIPS: u64 = 200_001;

#[repr(C)]
struct Machine(Thread);

// SAFETY: the thread is the first field of a `repr(C)` type.
unsafe impl Embedder for Machine {
    fn exit(&mut self, _: &Exit) -> Outcome {
        Outcome::Abandon
    }
}

/// Has each thread run `body` for so many trips, on integers of this many bits, and returns the three shared words.
///
/// In `body`, `T` is the integers' type, `p` the address of the words, and `me` the thread's number. `bit` is `1 << me`.
/// It goes on to `next`, or back to `again` to retry. Accesses in the class `plain` are protected only by what it does.
fn race(threads: u64, bits: u32, body: &str) -> [u64; 3] {
    let text = format!(
        "class shared: heap
        class plain: heap
        function worker(p: i64, me: i64) {{
            wide_bit = shl 1, me
            bit = {narrow} wide_bit
            jump head(0)
        head(trip: i64):
            jump again
        again:
            {body}
        next:
            done = add trip, 1
            is_last = cmp eq done, {TRIPS}
            branch is_last, end, head(done)
        end:
            return
        }}",
        narrow = if bits == 64 { "or 0," } else { "trunc.T" },
    );
    let mut module = Module::parse(&text.replace('T', &format!("i{bits}"))).unwrap();
    let mut runtime = Runtime::new(LinuxHost::new().unwrap()).unwrap();
    let function = &mut module.definitions[0].function;
    let code = Compiler::new(runtime.options()).compile(function, &module.schema, &mut ()).unwrap();
    let code = runtime.install(code, runtime.ticket()).unwrap();

    let (runtime, start) = (Mutex::new(runtime), Barrier::new(threads as usize));
    let words = [const { AtomicU64::new(0) }; 3];
    let work = |me| {
        let mut machine = Machine(Thread::new(&mut runtime.lock().unwrap()));
        start.wait();
        // SAFETY: the function touches only the words.
        unsafe { enter(&mut machine, code, &[words.as_ptr() as u64, me]) }.unwrap();
    };
    thread::scope(|scope| (0..threads).for_each(|me| _ = scope.spawn(move || work(me))));
    words.map(AtomicU64::into_inner)
}

const THREADS: u64 = 4;
const TOTAL: u64 = THREADS * TRIPS;
/// Counts in the last word, which is right only under a lock.
const COUNT: &str = "count = load.i64 [p + 16] in plain
    more = add count, 1
    store [p + 16], more in plain";

/// Each width, with its mask.
fn widths() -> [(u32, u64); 4] {
    [8, 16, 32, 64].map(|bits| (bits, u64::MAX >> (64 - bits)))
}

#[test]
fn additions_and_subtractions_lose_nothing() {
    let body = "a = atomic_add [p], 3:T in shared
        s = atomic_sub [p + 8], 1:T in shared
        jump next";
    for (bits, mask) in widths() {
        let expected = [3 * TOTAL, TOTAL.wrapping_neg(), 0].map(|word| word & mask);
        assert_eq!(race(THREADS, bits, body), expected, "{bits} bits");
    }
}

#[test]
fn each_old_value_is_given_out_once() {
    for (operation, step) in [("add", 1), ("sub", u64::MAX)] {
        let body = format!(
            "ticket = atomic_{operation} [p], 1:T in shared
            sum = atomic_add [p + 8], ticket in shared
            jump next"
        );
        for (bits, mask) in widths() {
            let [last, sum] = [TOTAL, TOTAL * (TOTAL - 1) / 2].map(|n| n.wrapping_mul(step) & mask);
            assert_eq!(race(THREADS, bits, &body), [last, sum, 0], "{operation}, {bits} bits");
        }
    }
}

/// Each thread has a bit of its own in one word, and counts the trips in which it found there what it had left.
#[test]
fn bitwise_operations_leave_other_threads_bits_alone() {
    let body = "others = not bit
        clear = atomic_or [p], bit in shared
        set = atomic_xor [p], bit in shared
        unused1 = atomic_or [p], bit in shared
        set_again = atomic_and [p], others in shared
        unused2 = atomic_xor [p], bit in shared
        unused3 = atomic_and [p], others in shared
        was_clear = not clear
        two = and was_clear, set
        three = and two, set_again
        mine = and three, bit
        is_right = cmp eq mine, bit
        one = zext.i64 is_right
        count = atomic_add [p + 16], one in shared
        jump next";
    for (bits, _) in widths() {
        assert_eq!(race(THREADS, bits, body), [0, 0, TOTAL], "{bits} bits");
    }
}

#[test]
fn compare_and_swap_loses_nothing() {
    let body = "seen = atomic_load.T [p] in shared
        more = add seen, 1
        found = compare_and_swap [p], seen, more in shared
        has_swapped = cmp eq found, seen
        branch has_swapped, next, again";
    for (bits, mask) in widths() {
        assert_eq!(race(THREADS, bits, body), [TOTAL & mask, 0, 0], "{bits} bits");
    }
}

#[test]
fn a_spin_lock_protects_plain_accesses_of_another_class() {
    let body = format!(
        "held = atomic_exchange [p], 1:T in shared
        is_free = cmp eq held, 0
        branch is_free, locked, again
    locked:
        {COUNT}
        atomic_store [p], 0:T in shared
        jump next"
    );
    for (bits, _) in widths() {
        assert_eq!(race(2, bits, &body), [0, 0, 2 * TRIPS], "{bits} bits");
    }
}

/// Each of two threads raises its flag and looks at the other's, as in Dekker's algorithm. That excludes the other only
/// if a load cannot pass the store before it, which x86-64 otherwise allows.
#[test]
fn a_fence_or_an_atomic_store_keeps_a_later_load_back() {
    for raise in
        ["volatile_store [mine], 1:T in shared\nfence", "atomic_store [mine], 1:T in shared"]
    {
        let body = format!(
            "mine = address [p + me*8]
            you = xor me, 1
            yours = address [p + you*8]
            {raise}
            flag = atomic_load.T [yours] in shared
            is_free = cmp eq flag, 0
            branch is_free, locked, give_way
        give_way:
            volatile_store [mine], 0:T in shared
            jump again
        locked:
            {COUNT}
            volatile_store [mine], 0:T in shared
            jump next"
        );
        assert_eq!(race(2, 32, &body), [0, 0, 2 * TRIPS], "{raise}");
    }
}
