//! The signals that are not ours, and the other handlers that get them.

use std::ffi::CString;
use std::hint::black_box;
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{env, mem, ptr, thread};

use libc::{SIG_DFL, SIG_IGN, SIGBUS, SIGFPE, SIGSEGV, c_int};
use ripcord_core::ir::{AliasClass, Check, Reason, Site, Type};

use crate::machine::{EXITED, Machine};
use crate::recursion::{ENDLESS, overflow_site, survive_overflows};
use crate::{PASSED_ON, STILL_ALIVE, WILD, catching, in_helper, set_handler};

fn recurse_natively(depth: u64) -> u64 {
    if black_box(depth) == ENDLESS { 0 } else { black_box(recurse_natively(depth + 1)) + 1 }
}

pub(super) fn handlers_wait_for_code_that_needs_them() {
    let mut machine = Machine::new();
    let code = machine.zero_or_exit();
    assert_eq!(machine.run(code, &[1]), EXITED);
    assert_eq!(set_handler(SIGFPE, SIG_DFL, 0), SIG_DFL);
    catching();
    assert_ne!(set_handler(SIGFPE, SIG_DFL, 0), SIG_DFL);
}

pub(super) fn a_sent_signal_that_was_ignored_still_is() {
    set_handler(SIGFPE, SIG_IGN, 0);
    a_sent_signal_still_kills();
}

pub(super) fn a_sent_signal_still_kills() {
    catching();
    // SAFETY: it touches no memory.
    unsafe { libc::raise(SIGFPE) };
}

pub(super) fn faults_are_still_caught_after_rusts_handler_has_reset_itself() {
    catching();
    // SAFETY: it touches no memory.
    unsafe { libc::raise(SIGSEGV) };
    catching();
}

pub(super) fn faults_are_still_caught_after_a_handler_that_runs_once() {
    set_handler_that_runs_once();
    faults_are_still_caught_after_rusts_handler_has_reset_itself();
}

pub(super) fn faults_are_still_caught_after_a_handler_that_renews_itself() {
    extern "C" fn renew(signal: c_int) {
        set_handler(signal, renew as *const () as usize, libc::SA_RESETHAND);
    }
    renew(SIGSEGV);
    (0..2).for_each(|_| faults_are_still_caught_after_rusts_handler_has_reset_itself());
}

pub(super) fn a_later_handler_stays_after_rusts_has_reset_itself() {
    type Handler = extern "C" fn(c_int, usize, usize);
    static OURS: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn later(signal: c_int, info: usize, context: usize) {
        // SAFETY: it is the handler that this one replaced.
        let ours = unsafe { mem::transmute::<usize, Handler>(OURS.load(Ordering::Relaxed)) };
        ours(signal, info, context);
    }
    catching();
    let later = later as Handler as usize;
    OURS.store(set_handler(SIGSEGV, later, libc::SA_SIGINFO | libc::SA_ONSTACK), Ordering::Relaxed);
    faults_are_still_caught_after_rusts_handler_has_reset_itself();
    assert_eq!(set_handler(SIGSEGV, SIG_DFL, 0), later);
}

pub(super) fn a_second_sent_signal_kills_once_the_earlier_handler_is_spent() {
    faults_are_still_caught_after_a_handler_that_runs_once();
    eprintln!("{STILL_ALIVE}");
    // SAFETY: it touches no memory.
    unsafe { libc::raise(SIGSEGV) };
}

pub(super) fn an_earlier_handler_can_raise_the_signal_again_to_die() {
    extern "C" fn die(signal: c_int) {
        set_handler(signal, SIG_DFL, 0);
        // SAFETY: it touches no memory.
        unsafe { libc::raise(signal) };
    }
    set_handler(SIGFPE, die as *const () as usize, 0);
    a_sent_signal_still_kills();
}

pub(super) fn a_warning_of_bad_memory_still_kills() {
    set_handler(SIGBUS, SIG_DFL, 0);
    catching();
    // SAFETY: the details are a local, and a process may send itself any.
    unsafe {
        let mut info: libc::siginfo_t = mem::zeroed();
        (info.si_signo, info.si_code) = (SIGBUS, libc::BUS_MCEERR_AO);
        libc::syscall(libc::SYS_rt_sigqueueinfo, libc::getpid(), SIGBUS, &info);
    }
}

pub(super) fn a_wild_access_in_a_helper_kills() {
    // SAFETY: nothing is mapped there, so the process ends, as it is meant to.
    in_helper(|address| unsafe { ptr::read_volatile(address as *const u64) });
}

pub(super) fn a_wild_access_without_a_site_kills() {
    let mut machine = catching();
    let code = machine.unary(|b, address| {
        b.check_stack(overflow_site(Check::Implicit));
        let wild = b.load(Type::I64, AliasClass::ANY, address, 0);
        b.faulting_load(Type::I64, AliasClass::ANY, wild, 0, Site::stateless(Reason::Raise))
    });
    let _ = machine.enter(code, &[WILD]);
}

pub(super) fn a_wild_access_kills_without_an_earlier_handler() {
    set_handler(SIGSEGV, SIG_DFL, 0);
    a_wild_access_without_a_site_kills();
}

fn set_handler_that_runs_once() {
    extern "C" fn report(_: c_int) {
        // SAFETY: a handler may write.
        unsafe { libc::write(libc::STDERR_FILENO, PASSED_ON.as_ptr().cast(), PASSED_ON.len()) };
    }
    set_handler(SIGSEGV, report as *const () as usize, libc::SA_RESETHAND);
}

pub(super) fn an_earlier_handler_that_runs_once_gets_a_wild_access() {
    set_handler_that_runs_once();
    a_wild_access_without_a_site_kills();
}

pub(super) fn rust_reports_its_overflow_of_the_main_thread() {
    survive_overflows(&mut Machine::new());
    recurse_natively(0);
}

pub(super) fn rust_reports_its_overflow_in_a_helper_on_another_thread() {
    thread::spawn(|| in_helper(recurse_natively)).join().unwrap();
}

pub(super) fn the_handlers_outlive_the_library_that_installed_them() {
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn count(_: c_int) {
        CALLS.fetch_add(1, Ordering::Relaxed);
    }
    set_handler(SIGFPE, count as *const () as usize, 0);
    let path = env::current_exe().unwrap().with_file_name("libripcord_test_plugin.so");
    let path = CString::new(path.as_os_str().as_bytes()).unwrap();
    // SAFETY: the library has that function, and is not used once it is closed.
    unsafe {
        let library = libc::dlopen(path.as_ptr(), libc::RTLD_NOW);
        assert!(!library.is_null());
        let address = libc::dlsym(library, c"catch_faults".as_ptr());
        let catch_faults = mem::transmute::<*mut libc::c_void, extern "C" fn()>(address);
        // A library also stays for as long as a thread has its thread-locals.
        thread::spawn(move || catch_faults()).join().unwrap();
        assert_eq!(libc::dlclose(library), 0);
        libc::raise(SIGFPE);
    }
    assert_eq!(CALLS.load(Ordering::Relaxed), 1);
}
