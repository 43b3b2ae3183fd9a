//! What needs a process of its own: real crashes, other signal handlers, and the main thread.
//!
//! Each case runs this program again, with the case's name in the environment.

#![allow(dead_code, reason = "the modules are shared with the other tests")]

mod handlers;
#[path = "../runtime/heap.rs"]
mod heap;
#[path = "../runtime/machine.rs"]
mod machine;
#[path = "../runtime/recursion.rs"]
mod recursion;

use std::os::unix::process::ExitStatusExt;
use std::panic::AssertUnwindSafe;
use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{env, mem, ptr, thread};

use libc::{SIGABRT, SIGBUS, SIGFPE, SIGSEGV, c_int};
use machine::{EXITED, Machine};
use recursion::{ENDLESS, overflow_site, recursive, survive_overflows, take_stack};
use ripcord_core::ir::{
    AliasClass, Assumption, Builder, Check, Condition, Function, Opcode, Reason, Signature, Site,
    Target, Type,
};
use ripcord_core::runtime::{CodeId, Embedder, EnterError, Exit, Outcome, Thread, enter};
use ripcord_host_linux::LinuxHost;

const CASE_VARIABLE: &str = "RIPCORD_CASE";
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
    parent_and_child_are_independent_after_a_fork => None, "";
    code_is_still_installed_when_no_file_can_be_opened => None, "";
    a_name_is_one_line_of_the_perf_map => None, "";
    a_panic_in_a_helper_aborts => Some(SIGABRT), PANIC;
    a_panic_in_an_exit_handler_aborts => Some(SIGABRT), PANIC;
    a_panic_in_the_handler_of_an_overflow_aborts => Some(SIGABRT), PANIC;
    code_that_faults_can_be_installed_under_a_running_thread => None, "";
    no_child_inherits_its_parents_memory_file => None, "";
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
    for (resource, bytes) in [(libc::RLIMIT_CORE, 0), (libc::RLIMIT_STACK, 1 << 20)] {
        let limit = libc::rlimit { rlim_cur: bytes, rlim_max: bytes };
        // SAFETY: this process needs no more than that.
        assert_eq!(unsafe { libc::setrlimit(resource, &limit) }, 0);
    }
    for &(name, _, signal, message) in CASES {
        let output =
            Command::new(env::current_exe().unwrap()).env(CASE_VARIABLE, name).output().unwrap();
        let (status, stderr) = (output.status, String::from_utf8_lossy(&output.stderr));
        let ends_right = status.signal() == signal && status.success() == signal.is_none();
        assert!(ends_right && stderr.contains(message), "{name}: {status}\n{stderr}");
        println!("test {name} ... ok");
    }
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
}

fn a_huge_frame_cannot_pass_an_explicit_check() {
    let mut machine = Machine::new();
    let top = |b: &mut Builder<'_>, depth| {
        b.check_stack(overflow_site(Check::Explicit));
        take_stack(b, 700 << 10, depth);
    };
    let code = recursive(&mut machine, top, |_, x| x);
    assert_eq!(machine.enter(code, &[ENDLESS]), Err(EnterError::StackOverflow));
}

/// The code goes to the very end of the stack, says so, and spins there.
fn a_signal_with_no_room_on_the_stack_is_an_overflow() {
    static IS_SPINNING: AtomicU64 = AtomicU64::new(0);
    extern "C" fn nothing(_: c_int) {}
    set_handler(libc::SIGUSR1, nothing as *const () as usize, 0);
    let mut machine = Machine::new();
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

/// Each patches one old function and installs a new one in the same place, and only then looks.
fn parent_and_child_are_independent_after_a_fork() {
    use std::io::{Read, Write};

    let mut machine = catching();
    let old = [1, 2].map(|number| assuming(&mut machine, number));
    let (parents_end, childs_end) = std::os::unix::net::UnixStream::pair().unwrap();
    // SAFETY: this process has one thread.
    let child = unsafe { libc::fork() };
    let (own, mut other) = if child == 0 { (2, childs_end) } else { (1, parents_end) };
    machine.runtime.invalidate(Assumption(own)).unwrap();
    let new = assuming(&mut machine, 10 * own);
    other.write_all(&[0]).and_then(|()| other.read_exact(&mut [0])).unwrap();
    let expected = if child == 0 { [101, EXITED, 120] } else { [EXITED, 102, 110] };
    assert_eq!([old[0], old[1], new].map(|code| machine.run(code, &[100])), expected);
    let mut status = 0;
    // SAFETY: the status is a local.
    assert!(child == 0 || unsafe { libc::waitpid(child, &mut status, 0) } == child && status == 0);
}

fn code_is_still_installed_when_no_file_can_be_opened() {
    let mut machine = Machine::new();
    let none = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: this process opens nothing more.
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &none) }, 0);
    let code = assuming(&mut machine, 1);
    assert_eq!(machine.run(code, &[1]), 2);
    machine.runtime.invalidate(Assumption(1)).unwrap();
    assert_eq!(machine.run(code, &[1]), EXITED);
}

fn a_name_is_one_line_of_the_perf_map() {
    let mut machine = Machine::with_host(LinuxHost::new().unwrap().with_perf_map());
    let mut function = Function::new();
    function.build(&machine.schema, "it's\n0 ffff forged\u{1b}", &Signature::default()).ret(&[]);
    let code = machine.compiler.compile(&mut function, &machine.schema, &mut ()).unwrap();
    let (bytes, code) = (code.bytes().len(), machine.install(code));
    let (path, address) =
        (format!("/tmp/perf-{}.map", std::process::id()), machine.runtime.address(code).unwrap());
    let map = std::fs::read_to_string(&path).unwrap();
    std::fs::remove_file(path).unwrap();
    assert_eq!(
        map.lines().last().unwrap(),
        format!(r"{address:x} {bytes:x} it's\n0 ffff forged\u{{1b}}")
    );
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

fn no_child_inherits_its_parents_memory_file() {
    static INSTALLS: AtomicU64 = AtomicU64::new(0);
    thread::spawn(|| {
        let mut machine = Machine::new();
        let code = machine.compile_unary(|_, x| x);
        loop {
            let installed = machine.install(code.clone());
            machine.runtime.free(installed).unwrap();
            INSTALLS.fetch_add(1, Ordering::Relaxed);
        }
    });
    // SAFETY: asking for a descriptor's flags touches no memory.
    let open_files =
        || (0..64).filter(|&file| unsafe { libc::fcntl(file, libc::F_GETFD) } >= 0).count();
    while INSTALLS.load(Ordering::Relaxed) == 0 {
        thread::yield_now();
    }
    let fewest = (0..10_000).map(|_| open_files()).min().unwrap();
    for _ in 0..100 {
        let mut status = 0;
        // SAFETY: the child makes only system calls, and the status is a local.
        unsafe {
            match libc::fork() {
                0 => libc::_exit((open_files() > fewest).into()),
                child => assert_eq!((libc::waitpid(child, &mut status, 0), status), (child, 0)),
            }
        }
    }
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
