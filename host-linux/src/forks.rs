//! Keeps a `fork` from copying work that another thread has half done, and that nobody would finish in the child.
//!
//! A lock that `fork` takes would do that, but the embedder and the allocator take theirs there too, in an order that
//! we cannot choose. So nothing here waits without end for a thread that may itself be waiting:
//!
//! - Work under [`forbid`] takes no lock, so a fork can wait for it. It is refused while a fork is under way.
//! - Work under [`delay`] may take locks. It and a fork wait for each other, but give up after a while.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};

/// Far longer than any work or any fork takes, unless each is waiting for the other.
const PATIENCE: Duration = Duration::from_secs(2);
const PAUSE_MICROSECONDS: u32 = 20;

static IS_WATCHING: AtomicBool = AtomicBool::new(false);
/// How many forks are under way, and how many guards of each kind there are. Each side counts itself before it looks at
/// the other, so at least one of them sees the other.
static FORKS: AtomicUsize = AtomicUsize::new(0);
static FORBIDDING: AtomicUsize = AtomicUsize::new(0);
static DELAYING: AtomicUsize = AtomicUsize::new(0);

/// Holds up forks until it is dropped. A thread has one at a time.
pub(crate) struct Guard(&'static AtomicUsize);

impl Guard {
    fn new(count: &'static AtomicUsize) -> Self {
        count.fetch_add(1, SeqCst);
        Self(count)
    }

    fn unless_forking(count: &'static AtomicUsize) -> Option<Self> {
        Some(Self::new(count)).filter(|_| FORKS.load(SeqCst) == 0)
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

/// For work that no child may ever see. It must not wait for anything, nor allocate.
pub(crate) fn forbid() -> Option<Guard> {
    Guard::unless_forking(&FORBIDDING).filter(|_| IS_WATCHING.load(SeqCst))
}

/// For rare work that holds a lock.
pub(crate) fn delay() -> Guard {
    retry(PATIENCE, || Guard::unless_forking(&DELAYING)).unwrap_or_else(|| Guard::new(&DELAYING))
}

/// Fills a cell so that no child finds it being filled for ever.
pub(crate) fn get_or_init<T>(cell: &OnceLock<T>, make: impl FnOnce() -> T) -> &T {
    cell.get().unwrap_or_else(|| {
        let _forks = delay();
        cell.get_or_init(make)
    })
}

/// Has the C library tell us of each fork.
pub(crate) fn watch() {
    // SAFETY: the handlers only count and wait, and the C library forgets them if this library is closed.
    let status = unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
    IS_WATCHING.store(status == 0, SeqCst);
}

extern "C" fn before() {
    FORKS.fetch_add(1, SeqCst);
    for (count, patience) in [(&FORBIDDING, Duration::MAX), (&DELAYING, PATIENCE)] {
        retry(patience, || (count.load(SeqCst) == 0).then_some(()));
    }
}

extern "C" fn in_parent() {
    FORKS.fetch_sub(1, SeqCst);
}

/// Whatever is still counted belongs to threads that the child does not have.
extern "C" fn in_child() {
    [&FORKS, &FORBIDDING, &DELAYING].iter().for_each(|count| count.store(0, SeqCst));
}

fn retry<T>(patience: Duration, attempt: impl Fn() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        let outcome = attempt();
        if outcome.is_some() || start.elapsed() > patience {
            return outcome;
        }
        // SAFETY: the call touches no memory. Unlike `thread::sleep`, it does not start again after each signal.
        unsafe { libc::usleep(PAUSE_MICROSECONDS) };
    }
}
