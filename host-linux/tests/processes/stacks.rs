//! Stacks that are not as a Rust thread's usually is.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{env, mem, ptr, thread};

use libc::{c_int, c_void, pthread_attr_t, pthread_t};
use ripcord_core::ir::{Builder, Check};
use ripcord_core::runtime::EnterError;

use crate::forks::in_child;
use crate::machine::Machine;
use crate::recursion::{
    ENDLESS, implicit_check, overflow_site, recursive, survive_overflows, take_stack,
};
use crate::{MAIN_STACK_BYTES, set_limit};

/// Overflows with small frames, and with frames that are larger than the reserve.
fn survive_all_overflows(machine: &mut Machine) {
    survive_overflows(machine);
    for (check, error) in
        [(Check::Implicit, EnterError::Abandoned), (Check::Explicit, EnterError::StackOverflow)]
    {
        let top = |b: &mut Builder<'_>, depth| {
            b.check_stack(overflow_site(check));
            take_stack(b, 300 << 10, depth);
        };
        let code = recursive(machine, top, |_, x| x);
        assert_eq!(machine.enter(code, &[ENDLESS]), Err(error));
    }
}

pub(super) fn an_overflow_stays_inside_a_stack_without_a_guard_page() {
    const HALF: usize = 512 << 10;
    const UNTOUCHED: u8 = 0x5a;
    extern "C" fn start(nothing: *mut c_void) -> *mut c_void {
        survive_all_overflows(&mut Machine::new());
        nothing
    }
    let mut memory = vec![UNTOUCHED; 2 * HALF];
    // SAFETY: the memory is not touched until the thread has ended.
    unsafe {
        let (mut attributes, mut thread) = mem::zeroed();
        libc::pthread_attr_init(&mut attributes);
        libc::pthread_attr_setstack(&mut attributes, memory[HALF..].as_mut_ptr().cast(), HALF);
        assert_eq!(libc::pthread_create(&mut thread, &attributes, start, ptr::null_mut()), 0);
        assert_eq!(libc::pthread_join(thread, ptr::null_mut()), 0);
    }
    assert!(memory[..HALF].iter().all(|&byte| byte == UNTOUCHED));
}

pub(super) fn an_overflow_in_a_thread_locals_destructor_is_an_error() {
    static HAS_SURVIVED: AtomicBool = AtomicBool::new(false);
    struct Finalizing(Machine);
    impl Drop for Finalizing {
        fn drop(&mut self) {
            survive_all_overflows(&mut self.0);
            survive_all_overflows(&mut Machine::new());
            HAS_SURVIVED.store(true, Ordering::Relaxed);
        }
    }
    thread_local!(static LOCAL: Finalizing = Finalizing(Machine::new()));
    let thread = thread::Builder::new().stack_size(512 << 10);
    thread.spawn(|| LOCAL.with(|_| {})).unwrap().join().unwrap();
    assert!(HAS_SURVIVED.load(Ordering::Relaxed));
}

static IS_LIKE_MUSL: AtomicBool = AtomicBool::new(false);

/// Stands in for the C library's. On request it answers as musl does, with the part of the stack that is in use.
#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_getattr_np(thread: pthread_t, found: *mut pthread_attr_t) -> c_int {
    const IN_USE: usize = 128 << 10;
    type Real = unsafe extern "C" fn(pthread_t, *mut pthread_attr_t) -> c_int;
    // SAFETY: the next function of this name is the C library's, and the caller has given room for attributes.
    unsafe {
        let real = libc::dlsym(libc::RTLD_NEXT, c"pthread_getattr_np".as_ptr());
        let status = mem::transmute::<*mut c_void, Real>(real)(thread, found);
        if status == 0 && IS_LIKE_MUSL.load(Ordering::Relaxed) {
            let (mut end, mut bytes) = (ptr::null_mut(), 0);
            libc::pthread_attr_getstack(found, &mut end, &mut bytes);
            libc::pthread_attr_setstack(found, end.byte_add(bytes - IN_USE), IN_USE);
        }
        status
    }
}

/// How much of its stack lies below the caller.
fn room(machine: &Machine) -> usize {
    (&raw const machine).addr() - machine.thread.stack().end()
}

pub(super) fn the_main_stack_is_not_taken_for_the_part_in_use() {
    IS_LIKE_MUSL.store(true, Ordering::Relaxed);
    let mut machine = Machine::new();
    assert!((MAIN_STACK_BYTES / 2..MAIN_STACK_BYTES).contains(&room(&machine)));
    survive_overflows(&mut machine);
}

/// The kernel lays out the addresses by the limit that a program starts with.
pub(super) fn an_unlimited_main_stack_has_a_limit() {
    let limit = set_limit(libc::RLIMIT_STACK, libc::RLIM_INFINITY);
    if env::args().len() == 1 {
        panic!("{}", Command::new(env::current_exe().unwrap()).arg("again").exec());
    }
    let expected = if limit == libc::RLIM_INFINITY { 256 << 20 } else { limit as usize };
    let mut machine = Machine::new();
    assert!((expected / 2..expected).contains(&room(&machine)));

    let code = recursive(&mut machine, implicit_check, |_, x| x);
    assert_eq!(machine.enter(code, &[ENDLESS]), Err(EnterError::Abandoned));
}

pub(super) fn a_child_knows_the_stack_of_the_thread_that_forked() {
    let survives = || {
        survive_overflows(&mut Machine::new());
        true
    };
    assert!(thread::spawn(move || in_child(survives)).join().unwrap());
}
