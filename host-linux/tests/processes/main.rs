//! What needs a process of its own: real crashes, other signal handlers, forks, limits and the main thread.
//!
//! Each case runs this program again, with the case's name in the environment. An argument chooses cases by name.

#![allow(dead_code, reason = "the modules are shared with the other tests")]

mod backtraces;
mod forks;
mod handlers;
#[path = "../runtime/heap.rs"]
mod heap;
#[path = "../runtime/machine.rs"]
mod machine;
#[path = "../runtime/recursion.rs"]
mod recursion;
mod resources;
mod stacks;
mod stepping;

use std::os::unix::process::ExitStatusExt;
use std::panic::AssertUnwindSafe;
use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{env, mem, ptr, thread};

use libc::{SIGABRT, SIGBUS, SIGFPE, SIGSEGV, c_int};
use machine::{EXITED, Machine};
use recursion::{
    ENDLESS, overflow_site, recursive, survive_overflows, take_stack, trusting_the_guard_page,
};
use ripcord_core::ir::{
    AliasClass, Assumption, Builder, Check, Condition, Function, Opcode, Reason, Signature, Site,
    Target, Type,
};
use ripcord_core::runtime::{CodeId, Embedder, EnterError, Exit, Outcome, Thread, enter};
use ripcord_host_linux::LinuxHost;

const CASE_VARIABLE: &str = "RIPCORD_CASE";
const MAIN_STACK_BYTES: usize = 1 << 20;
const WILD: u64 = 16;
const RUST_OVERFLOW: &str = "has overflowed its stack";
const PANIC: &str = "a callback has panicked";
const PASSED_ON: &str = "the earlier handler ran";
const STILL_ALIVE: &str = "the first signal was survived";

macro_rules! cases {
    ($($case:path => $signal:expr, $message:expr;)*) => {
        /// Each with the signal that must kill it, and what it must print.
        const CASES: &[(&str, fn(), Option<c_int>, &str)] =
            &[$((stringify!($case), $case, $signal, $message)),*];
    };
}

cases! {
    both_kinds_of_check_work_on_the_main_thread => None, "";
    handlers::handlers_wait_for_code_that_needs_them => None, "";
    a_huge_frame_cannot_pass_an_explicit_check => None, "";
    a_signal_with_no_room_on_the_stack_is_an_overflow => None, "";
    handlers::a_sent_signal_that_was_ignored_still_is => None, "";
    handlers::a_sent_signal_still_kills => Some(SIGFPE), "";
    handlers::faults_are_still_caught_after_rusts_handler_has_reset_itself => None, "";
    handlers::faults_are_still_caught_after_a_handler_that_runs_once => None, PASSED_ON;
    handlers::faults_are_still_caught_after_a_handler_that_renews_itself => None, "";
    handlers::a_later_handler_stays_after_rusts_has_reset_itself => None, "";
    handlers::a_second_sent_signal_kills_once_the_earlier_handler_is_spent => Some(SIGSEGV), STILL_ALIVE;
    handlers::an_earlier_handler_can_raise_the_signal_again_to_die => Some(SIGFPE), "";
    handlers::a_warning_of_bad_memory_still_kills => Some(SIGBUS), "";
    handlers::a_wild_access_in_a_helper_kills => Some(SIGSEGV), "";
    handlers::a_wild_access_without_a_site_kills => Some(SIGSEGV), "";
    handlers::a_wild_access_kills_without_an_earlier_handler => Some(SIGSEGV), "";
    handlers::an_earlier_handler_that_runs_once_gets_a_wild_access => Some(SIGSEGV), PASSED_ON;
    handlers::the_handlers_outlive_the_library_that_installed_them => None, "";
    stepping::a_backtrace_is_whole_at_every_instruction => None, "";
    stepping::a_backtrace_is_whole_at_every_instruction_of_a_kernels_code => None, "";
    stepping::a_backtrace_is_whole_at_every_instruction_of_hardened_code => None, "";
    stepping::a_backtrace_is_whole_at_every_instruction_with_registered_tables => None, "";
    backtraces::rust_and_glibc_see_through_the_code_of_each_runtime => None, "";
    backtraces::a_panic_does_not_pass_compiled_frames => Some(SIGABRT), PANIC;
    backtraces::a_profiler_can_interrupt_another_backtrace => None, "";
    backtraces::overflows_exits_installs_and_forks_go_on_under_a_profiler => None, "";
    forks::the_embedder_can_take_its_lock_in_a_fork_handler => None, "";
    forks::a_child_can_install_while_its_parent_is_in_its_first_install => None, "";
    resources::a_passing_lack_of_descriptors_leaves_no_trace => None, "";
    resources::replacing_pages_takes_few_mappings => None, "";
    resources::a_dropped_host_leaves_no_mapping_or_descriptor => None, "";
    resources::the_default_host_fits_under_a_limit_on_addresses => None, "";
    resources::no_install_has_to_register_for_membarrier => None, "";
    stacks::an_overflow_stays_inside_a_stack_without_a_guard_page => None, "";
    stacks::an_overflow_in_a_thread_locals_destructor_is_an_error => None, "";
    stacks::the_main_stack_is_not_taken_for_the_part_in_use => None, "";
    stacks::an_unlimited_main_stack_has_a_limit => None, "";
    stacks::a_child_knows_the_stack_of_the_thread_that_forked => None, "";
    forks::parent_and_child_are_independent_after_a_fork => None, "";
    code_is_still_installed_when_no_file_can_be_opened => None, "";
    a_name_is_one_line_of_the_perf_map => None, "";
    a_short_name_is_long_enough_for_perf => None, "";
    a_broken_promise_aborts_by_default => Some(SIGABRT), "in test @9: broken promise `boolean`";
    a_panic_in_a_helper_aborts => Some(SIGABRT), PANIC;
    a_panic_in_an_exit_handler_aborts => Some(SIGABRT), PANIC;
    a_panic_in_the_handler_of_an_overflow_aborts => Some(SIGABRT), PANIC;
    code_that_faults_can_be_installed_under_a_running_thread => None, "";
    forks::no_child_inherits_its_parents_memory_file => None, "";
    a_context_that_does_not_start_with_its_thread_is_refused => None, "start with its `Thread`";
    handlers::rust_reports_its_overflow_of_the_main_thread => Some(SIGABRT), RUST_OVERFLOW;
    handlers::rust_reports_its_overflow_in_a_helper_on_another_thread => Some(SIGABRT), RUST_OVERFLOW;
}

fn main() {
    if let Ok(name) = env::var(CASE_VARIABLE) {
        // SAFETY: it touches no memory. It ends a case that faults for ever.
        unsafe { libc::alarm(120) };
        return CASES.iter().find(|case| case.0 == name).unwrap().1();
    }
    set_limit(libc::RLIMIT_CORE, 0);
    set_limit(libc::RLIMIT_STACK, MAIN_STACK_BYTES as u64);
    let filter = env::args().skip(1).find(|word| !word.starts_with('-')).unwrap_or_default();
    for &(name, _, signal, message) in CASES.iter().filter(|case| case.0.contains(&filter)) {
        let output =
            Command::new(env::current_exe().unwrap()).env(CASE_VARIABLE, name).output().unwrap();
        let (status, stderr) = (output.status, String::from_utf8_lossy(&output.stderr));
        let ends_right = status.signal() == signal && status.success() == signal.is_none();
        assert!(ends_right && stderr.contains(message), "{name}: {status}\n{stderr}");
        println!("test {name} ... ok");
    }
}

/// Sets a soft limit, as high as the hard one allows, and returns the one that it replaces.
fn set_limit(resource: libc::__rlimit_resource_t, wanted: u64) -> u64 {
    let mut old = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the limits are locals.
    unsafe {
        assert_eq!(libc::getrlimit(resource, &mut old), 0);
        let new = libc::rlimit { rlim_cur: wanted.min(old.rlim_max), ..old };
        assert_eq!(libc::setrlimit(resource, &new), 0);
    }
    old.rlim_cur
}

fn without_descriptors<T>(work: impl FnOnce() -> T) -> T {
    let limit = set_limit(libc::RLIMIT_NOFILE, 0);
    let result = work();
    set_limit(libc::RLIMIT_NOFILE, limit);
    result
}

/// A machine that has caught a fault.
fn catching() -> Machine {
    let mut machine = Machine::new();
    let site = Site::stateless(Reason::Raise);
    let code =
        machine.unary(|b, address| b.faulting_load(Type::I64, AliasClass::ANY, address, 0, site));
    assert_eq!(machine.run(code, &[WILD]), EXITED);
    machine
}

/// Returns the handler that it replaces.
fn set_handler(signal: c_int, handler: usize, flags: c_int) -> usize {
    // SAFETY: zeros are an action, and the cases' handlers do only what a handler may.
    unsafe {
        let mut action =
            libc::sigaction { sa_sigaction: handler, sa_flags: flags, ..mem::zeroed() };
        libc::sigaction(signal, &{ action }, &mut action);
        action.sa_sigaction
    }
}

fn in_helper(helper: fn(u64) -> u64) {
    let mut machine = catching();
    let callback = machine.callback;
    machine.on_call(move |_, argument| helper(argument));
    let code = machine.unary(|b, x| callback.call(b, x));
    machine.run(code, &[WILD]);
}

fn both_kinds_of_check_work_on_the_main_thread() {
    survive_overflows(&mut Machine::new());
    survive_overflows(&mut trusting_the_guard_page());
}

fn a_huge_frame_cannot_pass_an_explicit_check() {
    let top = |b: &mut Builder<'_>, depth| {
        b.check_stack(overflow_site(Check::Explicit));
        take_stack(b, 700 << 10, depth);
    };
    for mut machine in [Machine::new(), trusting_the_guard_page()] {
        let code = recursive(&mut machine, top, |_, x| x);
        assert_eq!(machine.enter(code, &[ENDLESS]), Err(EnterError::StackOverflow));
    }
}

/// The code goes to the very end of the stack, says so, and spins there.
fn a_signal_with_no_room_on_the_stack_is_an_overflow() {
    static IS_SPINNING: AtomicU64 = AtomicU64::new(0);
    extern "C" fn nothing(_: c_int) {}
    set_handler(libc::SIGUSR1, nothing as *const () as usize, 0);
    let mut machine = trusting_the_guard_page();
    let nearly_the_end = machine.thread.stack().end() as u64 + 128;
    let top = |b: &mut Builder<'_>, _| {
        b.check_stack(overflow_site(Check::Implicit));
        let (spin, go_on, pointer) = (b.block(), b.block(), b.stack_pointer());
        let is_at_end = b.compare_immediate(Condition::Less, pointer, nearly_the_end);
        b.branch(is_at_end, spin, go_on);
        b.switch_to(spin);
        let flag = b.constant(Type::I64, IS_SPINNING.as_ptr() as u64);
        b.store(AliasClass::ANY, flag, 0, pointer);
        b.jump(spin, &[]);
        b.switch_to(go_on);
    };
    let code = recursive(&mut machine, top, |_, x| x);
    // SAFETY: it has no conditions.
    let main = unsafe { libc::pthread_self() };
    thread::spawn(move || {
        while IS_SPINNING.load(Ordering::Relaxed) == 0 {
            thread::yield_now();
        }
        // SAFETY: the main thread is alive.
        unsafe { libc::pthread_kill(main, libc::SIGUSR1) };
    });
    machine.on_exit(|_, _| Outcome::Abandon);
    assert_eq!(machine.enter(code, &[ENDLESS]), Err(EnterError::Abandoned));
    assert_ne!(IS_SPINNING.load(Ordering::Relaxed), 0);
}

/// Adds `number`, and relies on the assumption of that number.
fn assuming(machine: &mut Machine, number: u32) -> CodeId {
    machine.unary(|b, x| {
        let state = machine::state(b, 0, &[]);
        b.assume(Assumption(number), state);
        b.binary_immediate(Opcode::Add, x, number.into())
    })
}

fn code_is_still_installed_when_no_file_can_be_opened() {
    let mut machine = Machine::new();
    set_limit(libc::RLIMIT_NOFILE, 0);
    let code = assuming(&mut machine, 1);
    assert_eq!(machine.run(code, &[1]), 2);
    machine.runtime.invalidate(Assumption(1)).unwrap();
    assert_eq!(machine.run(code, &[1]), EXITED);
}

/// What the perf map has after the address and size of a function with this name.
fn name_in_perf_map(name: &str) -> String {
    let mut machine = Machine::with_host(LinuxHost::new().unwrap().with_perf_map());
    let mut function = Function::new();
    function.build(&machine.schema, name, &Signature::default()).ret(&[]);
    let code = machine.compiler.compile(&mut function, &machine.schema, &mut ()).unwrap();
    let (bytes, code) = (code.bytes().len(), machine.install(code));
    let (path, address) =
        (format!("/tmp/perf-{}.map", std::process::id()), machine.runtime.address(code).unwrap());
    let map = std::fs::read_to_string(&path).unwrap();
    std::fs::remove_file(path).unwrap();
    map.lines().last().unwrap().strip_prefix(&format!("{address:x} {bytes:x} ")).unwrap().into()
}

fn a_name_is_one_line_of_the_perf_map() {
    assert_eq!(name_in_perf_map("it's\n0 ffff forged\u{1b}"), r"it's\n0 ffff forged\u{1b}");
}

fn a_short_name_is_long_enough_for_perf() {
    assert_eq!(["f", "go", "fib"].map(name_in_perf_map), ["f  ", "go ", "fib"]);
}

fn a_broken_promise_aborts_by_default() {
    #[repr(C)]
    struct Plain(Thread);

    // SAFETY: the thread is the first field of a `repr(C)` type.
    unsafe impl Embedder for Plain {
        fn exit(&mut self, _: &Exit) -> Outcome {
            Outcome::Abandon
        }
    }

    let mut machine = Machine::new();
    machine.compiler.options.check_promises = true.into();
    let code = machine.unary(|b, address| {
        b.set_position(9);
        b.load(Type::Bool, AliasClass::ANY, address, 0);
        address
    });
    let (mut context, byte) = (Plain(Thread::new(&mut machine.runtime)), 2u8);
    // SAFETY: the code only reads the byte.
    _ = unsafe { enter(&mut context, code, &[&raw const byte as u64]) };
}

fn a_panic_in_a_helper_aborts() {
    _ = std::panic::catch_unwind(|| in_helper(|_| panic!("{PANIC}")));
}

fn a_panic_in_an_exit_handler_aborts() {
    _ = std::panic::catch_unwind(|| {
        let mut machine = Machine::new();
        let code = machine.zero_or_exit();
        machine.on_exit(|_, _| panic!("{PANIC}"));
        machine.run(code, &[1]);
    });
}

fn a_panic_in_the_handler_of_an_overflow_aborts() {
    _ = std::panic::catch_unwind(|| {
        let mut machine = Machine::new();
        let code = recursive(
            &mut machine,
            |b, _| _ = b.check_stack(overflow_site(Check::Implicit)),
            |_, x| x,
        );
        machine.on_exit(|_, exit| if exit.dropped { panic!("{PANIC}") } else { Outcome::Abandon });
        _ = machine.enter(code, &[ENDLESS]);
    });
}

/// The running thread blocks every signal, as one of a pool may.
fn code_that_faults_can_be_installed_under_a_running_thread() {
    // SAFETY: the set is a local.
    unsafe {
        let mut all = mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_BLOCK, &all, ptr::null_mut());
    }
    let mut machine = Machine::new();
    let (entry, callback) = (machine.runtime.create_entry(None).unwrap(), machine.callback);
    let callee = machine.declare(&[Type::I64], &[Type::I64], Target::Entry(entry));
    let caller = machine.unary(|b, x| {
        callback.call(b, x);
        b.call(callee, &[x])
    });
    machine.on_call(move |machine, _| {
        let site = Site::stateless(Reason::Raise);
        let code = machine.compile_unary(|b, address| {
            b.faulting_load(Type::I64, AliasClass::ANY, address, 0, site)
        });
        let runtime = &mut machine.runtime;
        let install = || {
            runtime.install(code, runtime.ticket()).and_then(|code| runtime.set_entry(entry, code))
        };
        thread::scope(|scope| scope.spawn(install).join()).unwrap().unwrap();
        0
    });
    assert_eq!(machine.run(caller, &[WILD]), EXITED);
}

fn a_context_that_does_not_start_with_its_thread_is_refused() {
    #[repr(C)]
    struct Misplaced([u64; 32], Thread);

    // SAFETY: it is not, and that is noticed before any harm is done.
    unsafe impl Embedder for Misplaced {
        fn exit(&mut self, _: &Exit) -> Outcome {
            Outcome::Abandon
        }
    }

    let mut machine = Machine::new();
    let (code, mut context) =
        (machine.zero_or_exit(), Misplaced([0; 32], Thread::new(&mut machine.runtime)));
    // SAFETY: as above.
    let call = AssertUnwindSafe(|| unsafe { enter(&mut context, code, &[0]) });
    assert!(std::panic::catch_unwind(call).is_err());
}
