//! Native backtraces through compiled frames, and profilers that take them from a timer's signal.

use std::backtrace::Backtrace;
use std::hint::black_box;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::{mem, ptr, thread};

use libc::c_int;
use ripcord_core::ir::Type::I64;
use ripcord_core::ir::{Assumption, Target};
use ripcord_core::runtime::EnterError;
use ripcord_host_linux::LinuxHost;

use crate::forks::in_child;
use crate::machine::{EXITED, Machine};
use crate::recursion::{ENDLESS, implicit_check, recursive};
use crate::{PANIC, assuming, catching, without_descriptors};

/// The innermost return addresses, as glibc finds them, and then zeros.
fn return_addresses() -> [u64; 32] {
    let mut addresses = [0; _];
    // SAFETY: the array has room for that many.
    unsafe { libc::backtrace(addresses.as_mut_ptr().cast(), addresses.len() as c_int) };
    addresses
}

/// Installs a handler that blocks other signals, so that a fault in it kills the process. The alarm still ends a hang.
pub(super) fn set_greedy_handler(signal: c_int, handler: extern "C" fn(c_int), flags: c_int) {
    // SAFETY: zeros are an action, and the cases' handlers do only what a handler may.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (handler as usize, flags | libc::SA_RESTART);
        libc::sigfillset(&mut action.sa_mask);
        libc::sigdelset(&mut action.sa_mask, libc::SIGALRM);
        assert_eq!(libc::sigaction(signal, &action, ptr::null_mut()), 0);
    }
}

static SAMPLES: AtomicUsize = AtomicUsize::new(0);

/// From now on the calling thread takes a backtrace several thousand times a second, on its own stack.
fn profile_this_thread() {
    const PERIOD: libc::timespec = libc::timespec { tv_sec: 0, tv_nsec: 300_000 };
    extern "C" fn sample(_: c_int) {
        black_box((&mut [0u8; 8 << 10], return_addresses()));
        SAMPLES.fetch_add(1, Ordering::Relaxed);
    }
    // The first backtrace loads a library.
    return_addresses();
    set_greedy_handler(libc::SIGPROF, sample, 0);
    // SAFETY: zeros are an event, and all that the calls touch is local.
    unsafe {
        let (mut event, mut timer) = mem::zeroed::<(libc::sigevent, libc::timer_t)>();
        (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_THREAD_ID, libc::SIGPROF);
        event.sigev_notify_thread_id = libc::gettid();
        assert_eq!(libc::timer_create(libc::CLOCK_MONOTONIC, &mut event, &mut timer), 0);
        let times = libc::itimerspec { it_interval: PERIOD, it_value: PERIOD };
        assert_eq!(libc::timer_settime(timer, 0, &times, ptr::null_mut()), 0);
    }
}

pub(super) fn with_registered_frames() -> Machine {
    Machine::with_host(without_descriptors(LinuxHost::new).unwrap().with_registered_frames())
}

#[inline(never)]
fn beneath_five_compiled_frames(machine: &mut Machine) {
    let callback = machine.callback;
    let code = recursive(machine, |_, _| {}, |b, x| callback.call(b, x));
    machine.on_call(|machine, _| {
        assert!(Backtrace::force_capture().to_string().contains("beneath_five_compiled_frames"));
        let is_compiled = |&&address: &&u64| machine.runtime.find(address).is_some();
        return_addresses().iter().filter(is_compiled).count() as u64
    });
    assert_eq!(machine.run(code, &[4]), 4 + 5);
}

pub(super) fn rust_and_glibc_see_through_the_code_of_each_runtime() {
    let mut machines =
        vec![Machine::new(), with_registered_frames(), Machine::new(), Machine::new()];
    machines.iter_mut().for_each(beneath_five_compiled_frames);
    machines.drain(1..3);
    machines.extend([Machine::new(), with_registered_frames()]);
    machines.iter_mut().for_each(beneath_five_compiled_frames);
}

pub(super) fn a_panic_does_not_pass_compiled_frames() {
    extern "C-unwind" fn helper(_: u64) -> u64 {
        panic!("{PANIC}")
    }
    _ = std::panic::catch_unwind(|| {
        let mut machine = Machine::new();
        let helper = machine.declare(&[I64], &[I64], Target::Native(helper as *const () as u64));
        let code = machine.unary(|b, x| b.call(helper, &[x]));
        machine.run(code, &[0]);
    });
}

/// This hangs if having a runtime makes the unwinder take a lock.
pub(super) fn a_profiler_can_interrupt_another_backtrace() {
    let _machines = (catching(), without_descriptors(catching));
    profile_this_thread();
    while SAMPLES.load(Ordering::Relaxed) < 500 {
        assert_ne!(return_addresses()[2], 0);
    }
}

pub(super) fn overflows_exits_installs_and_forks_go_on_under_a_profiler() {
    static IS_OVER: AtomicBool = AtomicBool::new(false);
    fn round(machine: &mut Machine) -> bool {
        let endless = recursive(machine, implicit_check, |_, x| x);
        let (patched, exiting) = (assuming(machine, 1), machine.zero_or_exit());
        machine.runtime.invalidate(Assumption(1)).unwrap();
        for _ in 0..20 {
            assert_eq!(machine.enter(endless, &[ENDLESS]), Err(EnterError::Abandoned));
            assert!(
                (0..20)
                    .all(|_| [patched, exiting].map(|code| machine.run(code, &[1])) == [EXITED; 2])
            );
        }
        machine.log.clear();
        [endless, patched, exiting].iter().all(|&code| machine.runtime.free(code).is_ok())
    }
    let other = thread::Builder::new().stack_size(256 << 10).spawn(|| {
        profile_this_thread();
        while !IS_OVER.load(Ordering::Relaxed) {
            assert!(round(&mut catching()));
        }
    });
    profile_this_thread();
    let (mut machine, mut rounds) = (catching(), 0);
    while rounds < 20 || SAMPLES.load(Ordering::Relaxed) < 3000 {
        assert!(round(&mut machine));
        assert!(in_child(|| {
            profile_this_thread();
            round(&mut machine) && catching().log.len() == 1
        }));
        rounds += 1;
    }
    IS_OVER.store(true, Ordering::Relaxed);
    other.unwrap().join().unwrap();
}
