//! A prepared thread enters code and takes its exits without a call of the allocator.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use ripcord_core::Compiler;
use ripcord_core::ir::text::Module;
use ripcord_core::ir::{BoxRule, Target};
use ripcord_core::runtime::{
    ContextSource, Datum, Embedder, Exit, Outcome, RemovedObject, Runtime, Thread, enter,
};
use ripcord_host_linux::LinuxHost;

thread_local! {
    static CALLS: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        CALLS.set(CALLS.get() + 1);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        CALLS.set(CALLS.get() + 1);
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[repr(C)]
struct Machine {
    thread: Thread,
    /// Serves as every box and object.
    object: [u64; 4],
    exits: usize,
    outcome: Outcome,
}

// SAFETY: the thread is the first field of a `repr(C)` type, and `object` has room for the one kind's fields.
unsafe impl Embedder for Machine {
    fn exit(&mut self, _: &Exit) -> Outcome {
        self.exits += 1;
        self.outcome
    }

    fn box_value(&mut self, _: BoxRule, _: Datum) -> Option<u64> {
        Some(self.object.as_mut_ptr() as u64)
    }

    fn allocate(&mut self, _: RemovedObject<'_>) -> Option<u64> {
        Some(self.object.as_mut_ptr() as u64)
    }

    fn retain(&mut self, _: u64) {}

    fn release(&mut self, _: u64) {}
}

const DECLARATIONS: &str = "
    boxing big(i64) -> traced types 0x2 allocates
    kind pair: traced types 0x4 [8: i64, 16: traced]
    declare itself(i64) -> i64 = entry(0)
";

/// A way into compiled code.
#[derive(Clone, Copy, Debug)]
enum Route {
    Enter,
    Pointer,
    Hardened,
}

/// Runs the function of one parameter or of nine with each first argument, on a new thread. Each run must exit.
/// Returns how often the allocator was called.
fn calls_of_allocator(
    text: &str,
    inputs: &[u64],
    route: Route,
    outcome: Outcome,
    prepares: bool,
) -> usize {
    let mut module = Module::parse(&format!("{DECLARATIONS}{text}")).unwrap();
    let host = LinuxHost::new().unwrap();
    let is_hardened = matches!(route, Route::Hardened);
    let mut runtime =
        if is_hardened { Runtime::hardened(host, 1) } else { Runtime::new(host) }.unwrap();
    let (entry, itself) =
        (runtime.create_entry(None).unwrap(), module.schema.callees().last().unwrap().0);
    module.link(itself, Target::Entry(entry));
    let function = &mut module.definitions[0].function;
    let signature = function.signature().clone();
    let code = Compiler::new(runtime.options()).compile(function, &module.schema, &mut ()).unwrap();
    let code = runtime.install(code, runtime.ticket()).unwrap();
    runtime.set_entry(entry, code).unwrap();
    let context = ContextSource::<Machine>::FirstArgument;
    let pointer = runtime.create_entry_pointer(entry, &signature, context, |_, _| [0; 2]).unwrap();

    let mut machine =
        Machine { thread: Thread::new(&mut runtime), object: [0; 4], exits: 0, outcome };
    if prepares {
        runtime.prepare(&mut machine.thread, code).unwrap();
    }
    let before = CALLS.get();
    for &input in inputs {
        type Nine = extern "C" fn(&mut Machine, u64, u64, u64, u64, u64, u64, u64, u64, u64) -> u64;
        // SAFETY: the functions touch no memory but the null page, and ignore further arguments.
        unsafe {
            match route {
                Route::Pointer => {
                    _ = pointer.cast::<Nine>()(&mut machine, input, 1, 2, 3, 4, 5, 6, 7, 8)
                }
                _ => _ = enter(&mut machine, code, &[input; 9][..signature.parameters.len()]),
            }
        }
    }
    assert_eq!(machine.exits, inputs.len());
    CALLS.get() - before
}

fn check(text: &str, inputs: &[u64]) {
    for route in [Route::Enter, Route::Pointer, Route::Hardened] {
        for outcome in [Outcome::value(1), Outcome::Abandon] {
            let count = |prepares| calls_of_allocator(text, inputs, route, outcome, prepares);
            assert_eq!(count(true), 0, "{route:?}, {outcome:?}");
            assert!(count(false) > 0, "{route:?}, {outcome:?}");
        }
    }
}

/// Each exit has more frames, slots, handlers, boxes and objects than those before, and they are taken in both orders.
#[test]
fn exits_of_every_size_allocate_nothing() {
    const WIDTHS: [usize; 7] = [0, 1, 5, 30, 64, 65, 700];
    let mut text = "function f(x: i64) -> i64 {\n".to_owned();
    for (number, width) in WIDTHS.into_iter().enumerate() {
        let slot = |slot: usize| match slot % 4 {
            0 => "x".to_owned(),
            1 => format!("box big({slot})"),
            2 if slot < 40 => format!("removed(pair, {slot})"),
            _ => "_".to_owned(),
        };
        let slots = (0..width).map(slot).collect::<Vec<_>>().join(", ");
        let objects = (2..width.min(40)).step_by(4);
        let objects: String =
            objects.map(|slot| format!(" where removed(pair, {slot}) = [x, box big(x)]")).collect();
        let handlers = vec!["(1, 0)"; number + 1].join(", ");
        let parent =
            number.checked_sub(1).map_or(String::new(), |outer| format!(" parent s{outer}"));
        text += &format!(
            "s{number} = state({number}, 0) [{slots}] handlers [{handlers}]{parent}{objects}
            c{number} = cmp ne x, {number}
            guard c{number} at s{number} blame x\n"
        );
    }
    check(&(text + "return x\n}"), &[0, 1, 2, 3, 4, 5, 6, 5, 4, 3, 2, 1, 0]);
}

#[test]
fn arguments_on_the_stack_allocate_nothing() {
    let text = "function f(a: i64, b: i64, c: i64, d: i64, e: i64, f: i64, g: i64, h: i64, i: i64) -> i64 {
        here = state(0, 0) [a, h, i]
        exit at here
    }";
    check(text, &[0, 1]);
}

#[test]
fn a_fault_allocates_nothing() {
    let text = "function f(p: i64) -> i64 {
        here = state(0, 0) [p]
        word = load.i64 [p] at here implicit
        return word
    }";
    check(text, &[0, 8]);
}

#[test]
fn a_stack_overflow_allocates_nothing() {
    let text = "function f(x: i64) -> i64 {
        here = state(0, 0) [x]
        is_some = cmp ne x, 0
        check_stack because custom(1) implicit
        guard is_some at here
        deeper = call itself(x)
        return deeper
    }";
    check(text, &[1, 0, 1]);
}

#[test]
fn a_thread_of_another_runtime_is_refused() {
    let [mut runtime, mut other] =
        [(); 2].map(|()| Runtime::new(LinuxHost::new().unwrap()).unwrap());
    let mut module = Module::parse("function f() {\n return\n }").unwrap();
    let function = &mut module.definitions[0].function;
    let code = Compiler::new(runtime.options()).compile(function, &module.schema, &mut ()).unwrap();
    let code = runtime.install(code, runtime.ticket()).unwrap();
    assert!(runtime.prepare(&mut Thread::new(&mut other), code).is_err());
}
