//! Child processes that count in shared memory, so that a crash or a hang costs one case. The fuzzer has a single
//! thread, which makes forking it safe.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::atomic::AtomicU64;
use std::{io, ptr, slice};

/// How long a case may take before it counts as hung: when first run, and while it shrinks.
pub(crate) const PATIENCE_SECONDS: u32 = 10;
pub(crate) const SHRINKING_PATIENCE_SECONDS: u32 = 1;

/// Counters that child processes share with this one.
pub(crate) fn shared_counters(count: usize) -> io::Result<&'static [AtomicU64]> {
    let (access, flags) =
        (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_ANONYMOUS);
    // SAFETY: this asks for fresh memory, anywhere.
    let start =
        unsafe { libc::mmap(ptr::null_mut(), count * size_of::<u64>(), access, flags, -1, 0) };
    if start == libc::MAP_FAILED {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the memory is zeroed, aligned, and never unmapped.
    Ok(unsafe { slice::from_raw_parts(start.cast(), count) })
}

/// Kills this process unless it calls this again in time. Only its own processor time counts, so that a
/// busy machine fails no case.
pub(crate) fn set_deadline(seconds: u32) {
    let time = |seconds: u32| libc::timeval { tv_sec: seconds.into(), tv_usec: 0 };
    let timer = libc::itimerval { it_interval: time(0), it_value: time(seconds) };
    // SAFETY: it only sets a timer.
    unsafe { libc::setitimer(libc::ITIMER_PROF, &timer, ptr::null_mut()) };
}

/// Runs `work` in a child process, which exits with its result.
pub(crate) fn isolated(work: impl FnOnce() -> i32) -> ExitStatus {
    // SAFETY: there is no other thread whose locks the child could inherit.
    let child = unsafe { libc::fork() };
    assert!(child >= 0, "cannot fork: {}", io::Error::last_os_error());
    if child == 0 {
        std::process::exit(work());
    }
    let mut status = 0;
    // SAFETY: the status is a local.
    assert_eq!(unsafe { libc::waitpid(child, &mut status, 0) }, child);
    ExitStatus::from_raw(status)
}

pub(crate) fn print_death(status: ExitStatus) {
    match status.signal() {
        Some(libc::SIGPROF) => println!("it hangs"),
        Some(_) => println!("it crashes with {status}"),
        None => {}
    }
}

/// Runs `work` in a child process that says nothing of a panic.
pub(crate) fn quietly(seconds: u32, work: impl FnOnce() -> i32) -> ExitStatus {
    isolated(|| {
        std::panic::set_hook(Box::new(|_| {}));
        set_deadline(seconds);
        work()
    })
}
