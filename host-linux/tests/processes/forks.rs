//! Forking while other threads use the runtime.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread;
use std::time::Duration;

use libc::{c_int, c_void};
use ripcord_core::Compiler;
use ripcord_core::ir::Assumption;

use crate::machine::{EXITED, Machine};
use crate::resources::open_files;
use crate::{assuming, catching};

/// Forks, and waits for the child's verdict. One that hangs is ended.
pub(super) fn in_child(work: impl FnOnce() -> bool) -> bool {
    let mut status = 0;
    // SAFETY: the C library keeps its allocator usable in the child, which never returns from here.
    unsafe {
        let child = libc::fork();
        assert!(child >= 0);
        if child == 0 {
            libc::alarm(60);
            libc::_exit((!panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or(false)).into());
        }
        assert_eq!(libc::waitpid(child, &mut status, 0), child);
    }
    status == 0
}

/// Each patches one old function and installs a new one in the same place, and only then looks.
pub(super) fn parent_and_child_are_independent_after_a_fork() {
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

pub(super) fn no_child_inherits_its_parents_memory_file() {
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
    while INSTALLS.load(Ordering::Relaxed) == 0 {
        thread::yield_now();
    }
    let fewest = (0..10_000).map(|_| open_files()).min().unwrap();
    for _ in 0..100 {
        assert!(in_child(|| open_files() <= fewest));
    }
}

/// Two locks of an embedder's. The handlers of the first are registered before the host's, and those of the second after.
static LOCKS: [AtomicBool; 2] = [const { AtomicBool::new(false) }; 2];
static IS_CONTENDED: AtomicBool = AtomicBool::new(false);

extern "C" fn lock<const NUMBER: usize>() {
    while LOCKS[NUMBER].swap(true, Ordering::Acquire) {
        IS_CONTENDED.store(true, Ordering::Relaxed);
        thread::yield_now();
    }
}

extern "C" fn unlock<const NUMBER: usize>() {
    LOCKS[NUMBER].store(false, Ordering::Release);
}

extern "C" fn hold_across_forks<const NUMBER: usize>() {
    let (take, give_up) = (lock::<NUMBER>, unlock::<NUMBER>);
    // SAFETY: the handlers touch only atomics.
    unsafe { libc::pthread_atfork(Some(take), Some(give_up), Some(give_up)) };
}

#[used]
#[unsafe(link_section = ".init_array.00200")]
static BEFORE_THE_HOST: extern "C" fn() = hold_across_forks::<0>;

/// One thread installs under the lock, just when another is waiting for it inside `fork`.
pub(super) fn the_embedder_can_take_its_lock_in_a_fork_handler() {
    hold_across_forks::<1>();
    let mut machine = Machine::new();
    assuming(&mut machine, 1);
    for lock in &LOCKS {
        lock.store(true, Ordering::Relaxed);
        let forker = thread::spawn(|| in_child(|| true));
        while !IS_CONTENDED.load(Ordering::Relaxed) {
            thread::yield_now();
        }
        let code = assuming(&mut machine, 2);
        lock.store(false, Ordering::Release);
        assert!(forker.join().unwrap());
        assert_eq!(machine.run(code, &[1]), 3);
        IS_CONTENDED.store(false, Ordering::Relaxed);
    }
}

thread_local! {
    static IS_SLOW: Cell<bool> = const { Cell::new(false) };
}

/// Stands in for the C library's, to hold a slow thread at the steps of its first install.
#[unsafe(no_mangle)]
unsafe extern "C" fn mprotect(start: *mut c_void, bytes: usize, protection: c_int) -> c_int {
    if IS_SLOW.get() {
        thread::sleep(Duration::from_millis(50));
    }
    // SAFETY: the caller's promise.
    unsafe { libc::syscall(libc::SYS_mprotect, start, bytes, protection) as c_int }
}

pub(super) fn a_child_can_install_while_its_parent_is_in_its_first_install() {
    // The seed of the hash tables is not the host's to guard.
    Compiler::new(<_>::default());
    let first = thread::spawn(|| {
        IS_SLOW.set(true);
        catching();
    });
    while !first.is_finished() {
        assert!(in_child(|| catching().log.len() == 1));
    }
    first.join().unwrap();
}
