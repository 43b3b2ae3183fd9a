//! Epoch-based reclamation (Fraser, "Practical Lock-Freedom"): finds which threads may still run code that has been
//! given up.
//!
//! The global epoch rises each time that code is given up, and a thread records the epoch in which it went into
//! compiled code. A thread that is *quiescent* (outside compiled code), or that went in later, has no frame of that
//! code.
//!
//! There may be a thread for each of many thousand fibers, so the runtime never goes through them all. It watches only
//! those that have entered since it last found them quiescent, and looks first at the one that may have entered
//! earliest. Each look either ends the search or is paid for by an `enter`. No thread ever waits for another.
//!
//! A thread writes its epoch and then reads where the code is, and the runtime takes code away and then reads the
//! epoch. One must see the other's write, which takes a fence on both sides. Entering is common and freeing is not, so
//! the fence is asymmetric where the host allows: the runtime has the host fence all threads at once, and only when it
//! is about to believe that one is quiescent.

use alloc::collections::BinaryHeap;
use alloc::collections::binary_heap::PeekMut;
use alloc::sync::Arc;
use core::sync::atomic::Ordering::{self, Acquire, Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, AtomicUsize, compiler_fence, fence};
use core::{cmp, fmt};

use smallvec::SmallVec;

use super::atomic_stack::{AtomicStack, Node};
use super::promises::LatestBreak;
use super::space::Space;
use super::{CodeId, Host};

/// In place of an epoch: the thread is outside compiled code, or parked.
pub(super) const QUIESCENT: u64 = u64::MAX;

/// The runtime watches the thread, and the host fences for it.
pub(super) const WATCHED: u8 = 0;
/// The runtime watches the thread, which must fence for itself.
pub(super) const FENCING: u8 = 1;
/// The runtime has forgotten the thread, or is about to. Whoever changes this must put it back on the list.
const UNWATCHED: u8 = 2;

/// What a runtime and its threads tell each other without a lock.
#[derive(Default)]
pub(super) struct SharedState {
    pub(super) epoch: AtomicU64,
    host_fences: bool,
    pub(super) latest_break: LatestBreak,
    /// The threads that have entered while they were not watched.
    arrivals: AtomicStack<ThreadEpoch>,
    /// It is shared with each hold, which may outlive the runtime.
    pub(super) releases: Arc<AtomicStack<Release>>,
}

impl SharedState {
    pub(super) fn new(host: &dyn Host) -> Self {
        Self { host_fences: host.can_fence_threads(), ..Self::default() }
    }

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
    /// The thread with this [key](Participant::key) has left compiled code, after its stack was searched.
    Stack(usize),
}

/// One thread's epoch and flags. An entry pointer's stub writes these too, from assembly.
pub(super) struct ThreadEpoch {
    /// The epoch in which the thread entered. Of the code that was given up before then, it runs only what the runtime
    /// holds for it.
    pub(super) since: AtomicU64,
    /// [`WATCHED`], [`FENCING`] or [`UNWATCHED`].
    pub(super) watch: AtomicU8,
    /// Whether the runtime holds the code on its stack.
    pub(super) is_searched: AtomicBool,
    /// How many [`Parked`] there are. They can be dropped in any order.
    parks: AtomicUsize,
}

/// A thread's handle on its [`ThreadEpoch`], which the runtime's watchlist shares.
#[derive(Clone)]
pub(super) struct Participant(Arc<Node<ThreadEpoch>>);

impl Participant {
    pub(super) fn new() -> Self {
        let (is_searched, parks) = Default::default();
        let (since, watch) = (QUIESCENT.into(), UNWATCHED.into());
        Self(Node::new(ThreadEpoch { since, watch, is_searched, parks }))
    }

    pub(super) fn thread_epoch(&self) -> *const ThreadEpoch {
        &raw const **self.0
    }

    /// A number that no other thread has, for as long as this participant lives.
    pub(super) fn key(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    /// Records that the thread is entering compiled code. Either whoever gives up code next sees this, or the thread
    /// sees that the code is closed.
    #[inline]
    pub(super) fn arrive(&self, shared: &SharedState) {
        self.0.since.store(shared.epoch.load(Acquire), Ordering::Release);
        compiler_fence(SeqCst);
        if self.0.watch.load(Relaxed) != WATCHED {
            self.arrive_fencing(shared);
        }
    }

    #[cold]
    fn arrive_fencing(&self, shared: &SharedState) {
        fence(SeqCst);
        if self.0.watch.load(Relaxed) == UNWATCHED && self.claim_watch(shared) {
            shared.arrivals.push(Arc::clone(&self.0));
        }
    }

    /// Marks the thread as watched. Returns whether it was not, so that the caller must put it on the watchlist.
    fn claim_watch(&self, shared: &SharedState) -> bool {
        self.0.watch.swap(if shared.host_fences { WATCHED } else { FENCING }, SeqCst) == UNWATCHED
    }

    #[inline]
    pub(super) fn leave(&self, shared: &SharedState) {
        if self.0.is_searched.load(Relaxed) {
            self.leave_searched(shared);
        } else {
            self.0.since.store(QUIESCENT, Ordering::Release);
        }
    }

    /// If a [`Parked`] was leaked, the thread is still parked and may be unwatched.
    #[cold]
    fn leave_searched(&self, shared: &SharedState) {
        self.0.is_searched.store(false, Relaxed);
        self.0.parks.store(0, Relaxed);
        self.0.since.store(QUIESCENT, SeqCst);
        shared.releases.push(Node::new(Release::Stack(self.key())));
    }

    /// The runtime now holds all the code on the thread's stack, so it is as if the thread had just entered.
    pub(super) fn note_search(&self, shared: &SharedState) {
        self.0.is_searched.store(true, Relaxed);
        if self.0.parks.load(SeqCst) == 0 {
            self.arrive(shared);
        }
    }

    /// The thread's stack must just have been searched.
    pub(super) fn park<'a>(&'a self, shared: &'a SharedState) -> Parked<'a> {
        self.0.parks.fetch_add(1, SeqCst);
        self.0.since.store(QUIESCENT, SeqCst);
        Parked(Some((self, shared)))
    }

    /// Its epoch. Without a fence, that may be from before it last arrived.
    fn since(&self) -> u64 {
        self.0.since.load(SeqCst)
    }
}

/// Says that a thread runs no compiled code for as long as this, or any other for that thread, lives.
#[must_use]
pub struct Parked<'a>(Option<(&'a Participant, &'a SharedState)>);

impl Parked<'_> {
    /// For a thread that holds up nothing anyway.
    pub(super) const NEEDLESSLY: Self = Self(None);
}

impl Drop for Parked<'_> {
    fn drop(&mut self) {
        if let Some((participant, shared)) = self.0
            && participant.0.parks.fetch_sub(1, SeqCst) == 1
        {
            participant.arrive(shared);
        }
    }
}

impl fmt::Debug for Parked<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Parked")
    }
}

/// A thread, and its epoch when it was last looked at, which can only have risen since. The order is reversed, so that
/// the heap gives the earliest first.
struct Watched {
    since: u64,
    participant: Participant,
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

type Participants = SmallVec<[Participant; 4]>;

/// The threads that may be in compiled code.
#[derive(Default)]
pub(super) struct Watchlist {
    threads: BinaryHeap<Watched>,
    /// How many threads have been made since the quiescent ones were last cleared out.
    new_threads: usize,
}

impl Watchlist {
    fn add_arrivals(&mut self, shared: &SharedState) {
        for node in shared.arrivals.take_all() {
            self.threads.push(Watched { since: 0, participant: Participant(node) });
        }
    }

    /// Makes a new thread's participant. Now and then it lets go of those that are quiescent, or else a runtime that never
    /// frees code would keep one for every thread that has ever entered.
    pub(super) fn admit(&mut self, space: &Space) -> Participant {
        self.add_arrivals(&space.shared);
        self.new_threads += 1;
        if 2 * self.new_threads >= self.threads.len() {
            self.new_threads = 0;
            let mut quiescent = Participants::new();
            self.threads.retain(|Watched { participant, .. }| {
                let is_quiescent = participant.since() == QUIESCENT;
                quiescent.extend(is_quiescent.then(|| participant.clone()));
                !is_quiescent
            });
            self.unwatch(quiescent, space);
        }
        Participant::new()
    }

    /// Whether some thread may have been in compiled code since this epoch, which must have ended.
    pub(super) fn has_thread_since(&mut self, epoch: u64, space: &Space) -> bool {
        self.add_arrivals(&space.shared);
        let (mut quiescent, mut found) = (Participants::new(), QUIESCENT);
        while let Some(mut earliest) = self.threads.peek_mut().filter(|top| top.since <= epoch) {
            match earliest.participant.since() {
                QUIESCENT => quiescent.push(PeekMut::pop(earliest).participant),
                since if since > epoch => earliest.since = since,
                since => {
                    found = since;
                    break;
                }
            }
        }
        self.unwatch(quiescent, space).min(found) <= epoch
    }

    /// Forgets threads that seemed quiescent and have been taken off the list. It puts back those that are not, and returns the
    /// earliest of their epochs. One that puts itself back is only now arriving, and so sees all that has been given up.
    fn unwatch(&mut self, quiescent: Participants, Space { host, shared, .. }: &Space) -> u64 {
        quiescent.iter().for_each(|participant| participant.0.watch.store(UNWATCHED, SeqCst));
        let is_fenced = quiescent.is_empty() || !shared.host_fences || host.fence_threads().is_ok();
        let mut earliest = QUIESCENT;
        for participant in quiescent {
            let since = if is_fenced { participant.since() } else { 0 };
            if since != QUIESCENT && participant.claim_watch(shared) {
                earliest = earliest.min(since);
                self.threads.push(Watched { since, participant });
            }
        }
        earliest
    }

    /// Forgets for good each thread whose key is not wanted.
    pub(super) fn retain(&mut self, shared: &SharedState, is_wanted: impl Fn(usize) -> bool) {
        self.add_arrivals(shared);
        self.threads.retain(|watched| is_wanted(watched.participant.key()));
    }
}
