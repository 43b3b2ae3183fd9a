//! Which threads may be running code that has been given up.
//!
//! The epoch rises each time that code is given up, and a thread says in which epoch it went into compiled code. One
//! that is outside, or went in later, has no frame of that code.
//!
//! There may be a thread for each of many thousand fibers, so the runtime never goes through them all. It watches only
//! those that have entered since it last found them outside, and looks first at the one that may have entered earliest.
//! Each look either ends the search or is paid for by an `enter`. No thread ever waits for another.

use alloc::collections::BinaryHeap;
use alloc::collections::binary_heap::PeekMut;
use alloc::sync::Arc;
use core::sync::atomic::Ordering::{self, Acquire, Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use core::{cmp, fmt};

use super::CodeId;
use super::mailbox::{Letter, Mailbox};
use super::promises::LatestBreak;

/// In place of an epoch: the thread is outside compiled code, or parked.
const ABSENT: u64 = UNWATCHED - 1;
/// The same, and the runtime has forgotten the thread, which must therefore say when it comes back.
const UNWATCHED: u64 = u64::MAX;

/// What a runtime and its threads tell each other without a lock.
#[derive(Default)]
pub(super) struct Board {
    epoch: AtomicU64,
    pub(super) latest_break: LatestBreak,
    /// The threads that have entered while they were not watched.
    arrivals: Mailbox<Whereabouts>,
    /// It is shared with each hold, which may outlive the runtime.
    pub(super) releases: Arc<Mailbox<Release>>,
}

impl Board {
    /// Starts the next epoch, and returns the one that has ended.
    pub(super) fn end_epoch(&self) -> u64 {
        self.epoch.fetch_add(1, SeqCst)
    }
}

/// Something that kept code in memory, and no longer does.
#[derive(Clone, Copy)]
pub(super) enum Release {
    /// The last clone of a [`Hold`](super::Hold) has been dropped.
    Hold(CodeId),
    /// The thread with this [key](Presence::key) has left compiled code, after its stack was searched.
    Stack(usize),
}

struct Whereabouts {
    /// Of the code that was given up before this epoch, it runs only what the runtime holds for it.
    since: AtomicU64,
    /// Whether the runtime holds the code on its stack.
    is_searched: AtomicBool,
    /// How many [`Parked`] there are. They can be dropped in any order.
    parks: AtomicUsize,
}

/// One thread's part.
#[derive(Clone)]
pub(super) struct Presence(Arc<Letter<Whereabouts>>);

impl Presence {
    pub(super) fn new() -> Self {
        let (is_searched, parks) = Default::default();
        Self(Letter::new(Whereabouts { since: UNWATCHED.into(), is_searched, parks }))
    }

    /// No other thread has the same, for as long as this one's presence is kept.
    pub(super) fn key(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    /// Either whoever gives up code then sees this, or the thread sees that the code is closed.
    #[inline]
    pub(super) fn arrive(&self, board: &Board) {
        if self.0.since.swap(board.epoch.load(Acquire), SeqCst) == UNWATCHED {
            self.ask_to_be_watched(board);
        }
    }

    #[cold]
    fn ask_to_be_watched(&self, board: &Board) {
        board.arrivals.post(Arc::clone(&self.0));
    }

    #[inline]
    pub(super) fn leave(&self, board: &Board) {
        if self.0.is_searched.load(Relaxed) {
            self.leave_searched(board);
        } else {
            self.0.since.store(ABSENT, Ordering::Release);
        }
    }

    /// If a [`Parked`] was leaked, the thread is still parked and may be unwatched.
    #[cold]
    fn leave_searched(&self, board: &Board) {
        self.0.is_searched.store(false, Relaxed);
        self.0.parks.store(0, Relaxed);
        self.0.since.fetch_max(ABSENT, SeqCst);
        board.releases.post(Letter::new(Release::Stack(self.key())));
    }

    /// The runtime now holds all the code on the thread's stack, so it is as if the thread had just entered.
    pub(super) fn note_search(&self, board: &Board) {
        self.0.is_searched.store(true, Relaxed);
        if self.0.parks.load(SeqCst) == 0 {
            self.arrive(board);
        }
    }

    /// The thread's stack must just have been searched.
    pub(super) fn park<'a>(&'a self, board: &'a Board) -> Parked<'a> {
        self.0.parks.fetch_add(1, SeqCst);
        self.0.since.fetch_max(ABSENT, SeqCst);
        Parked(Some((self, board)))
    }

    /// Marks the thread as unwatched if it is absent. Otherwise gives its epoch.
    fn unwatch(&self) -> Result<(), u64> {
        self.0.since.compare_exchange(ABSENT, UNWATCHED, SeqCst, SeqCst).map(drop)
    }
}

/// Says that a thread runs no compiled code for as long as this, or any other for that thread, lives.
#[must_use]
pub struct Parked<'a>(Option<(&'a Presence, &'a Board)>);

impl Parked<'_> {
    /// For a thread that holds up nothing anyway.
    pub(super) const NEEDLESSLY: Self = Self(None);
}

impl Drop for Parked<'_> {
    fn drop(&mut self) {
        if let Some((presence, board)) = self.0
            && presence.0.parks.fetch_sub(1, SeqCst) == 1
        {
            presence.arrive(board);
        }
    }
}

impl fmt::Debug for Parked<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Parked")
    }
}

/// A thread, and its epoch when it was last looked at. That can only have risen since. The earliest is the greatest.
struct Watched {
    since: u64,
    presence: Presence,
}

impl Ord for Watched {
    fn cmp(&self, other: &Self) -> cmp::Ordering {
        other.since.cmp(&self.since)
    }
}

impl PartialOrd for Watched {
    fn partial_cmp(&self, other: &Self) -> Option<cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Watched {
    fn eq(&self, other: &Self) -> bool {
        self.since == other.since
    }
}

impl Eq for Watched {}

/// The threads that may be in compiled code.
#[derive(Default)]
pub(super) struct Watchlist {
    threads: BinaryHeap<Watched>,
    /// How many threads have been made since the absent ones were last cleared out.
    newcomers: usize,
}

impl Watchlist {
    fn add_arrivals(&mut self, board: &Board) {
        for letter in board.arrivals.collect() {
            self.threads.push(Watched { since: 0, presence: Presence(letter) });
        }
    }

    /// Makes a thread's presence. Now and then it lets go of those that are absent, or else a runtime that never
    /// frees code would keep one for every thread that has ever entered.
    pub(super) fn admit(&mut self, board: &Board) -> Presence {
        self.add_arrivals(board);
        self.newcomers += 1;
        if 2 * self.newcomers >= self.threads.len() {
            self.newcomers = 0;
            self.threads.retain(|watched| watched.presence.unwatch().is_err());
        }
        Presence::new()
    }

    /// Whether some thread has been in compiled code since this epoch, which must have ended.
    pub(super) fn has_thread_since(&mut self, epoch: u64, board: &Board) -> bool {
        self.add_arrivals(board);
        while let Some(mut earliest) = self.threads.peek_mut().filter(|top| top.since <= epoch) {
            match earliest.presence.unwatch() {
                Ok(()) => drop(PeekMut::pop(earliest)),
                Err(since) if since <= epoch => return true,
                Err(since) => earliest.since = since,
            }
        }
        false
    }

    /// Forgets for good each thread whose key is not wanted.
    pub(super) fn retain(&mut self, board: &Board, is_wanted: impl Fn(usize) -> bool) {
        self.add_arrivals(board);
        self.threads.retain(|watched| is_wanted(watched.presence.key()));
    }
}
