//! Frees code and entries once nothing can be using them.
//!
//! Code that has been given up cannot be entered any more. It waits until no [`Hold`] is left on it, and then for a
//! grace period: until every thread that was in compiled code at that time has [left](super::epoch). A thread that
//! stays inside for long has its stack searched instead, and the runtime holds the code that it finds there. A hold
//! reports its own end, so nothing is ever polled.

use alloc::collections::VecDeque;
use alloc::sync::{Arc, Weak};
use alloc::vec::Vec;

use hashbrown::{HashMap, HashSet};
use smallvec::SmallVec;

use super::atomic_stack::{AtomicStack, Node};
use super::epoch::{Parked, Participant, Release, SharedState, Watchlist};
use super::{CodeId, Runtime, RuntimeError, Thread};
use crate::ir::Type;

/// Keeps code from being freed. A sleeping generator needs one, as the runtime does not know its buffer.
#[derive(Clone, Debug)]
#[doc(alias = "pin")]
pub struct Hold(#[expect(dead_code, reason = "only its drop matters")] Arc<Holder>);

#[derive(Debug)]
struct Holder {
    code: CodeId,
    releases: Arc<AtomicStack<Release>>,
}

impl Drop for Holder {
    fn drop(&mut self) {
        self.releases.push(Node::new(Release::Hold(self.code)));
    }
}

/// What stands between one function and being freed.
#[derive(Default)]
pub(super) struct Retention {
    /// New holds share this one for as long as it lasts.
    latest: Weak<Holder>,
    /// The holders whose release has not been read.
    holders: usize,
    is_waiting: bool,
    /// Whether it has been held since it began to wait. It may then have been resumed, and must wait afresh.
    was_held: bool,
}

/// What waits for the threads.
#[derive(Clone, Copy)]
enum Garbage {
    Code(CodeId),
    Entry(usize),
}

#[derive(Default)]
pub(super) struct Retired {
    pub(super) watchlist: Watchlist,
    /// The code on each searched stack, by its thread's key, which the participant keeps from being reused.
    stacks: HashMap<usize, (Participant, Vec<Hold>)>,
    /// Each with its epoch, oldest first.
    waiting: VecDeque<(u64, Garbage)>,
    /// How many functions have been given up and are still in memory.
    given_up: usize,
    /// The counted objects of freed code.
    objects: Vec<u64>,
}

impl Retired {
    pub(super) fn enqueue_entry(&mut self, number: usize, shared: &SharedState) {
        self.waiting.push_back((shared.end_epoch(), Garbage::Entry(number)));
    }
}

impl Runtime {
    /// Gives up code. Entries no longer hold it and it cannot be entered, but its frames run on, and are
    /// still invalidated and traced. Its memory is reused once no frame and no [`Hold`] is left.
    /// An entry's fallback goes on serving as that, and so stays in memory, until it is invalidated.
    ///
    /// Take its [`address`](Self::address) out of any table of your own first.
    #[doc(alias("uninstall", "retire"))]
    pub fn free(&mut self, code: CodeId) -> Result<(), RuntimeError> {
        if core::mem::replace(&mut self.function(code)?.is_given_up, true) {
            return Ok(());
        }
        self.empty_entries(code);
        self.space.close(code);
        self.retired.given_up += 1;
        self.enqueue_if_unheld(code);
        self.free_unused();
        Ok(())
    }

    /// Frees the code and entries that have been given up and that these threads turn out not to be using. A thread that
    /// stays within one [`enter`](super::enter) for long holds up all freeing until it is passed to this.
    ///
    /// While a thread runs code, call this only under an exit, or under a call that is declared to invalidate.
    pub fn reclaim<'a>(&mut self, threads: impl IntoIterator<Item = &'a Thread>) {
        if self.retired.given_up > 0 || !self.retired.waiting.is_empty() {
            let inside = threads.into_iter().filter(|thread| self.is_running_on(thread));
            self.search(&inside.collect::<SmallVec<[_; 4]>>());
            self.free_unused();
        }
    }

    /// Lets other threads free code while this one waits within an [`enter`](super::enter), as for input or for another
    /// fiber. The rule of [`reclaim`](Self::reclaim) holds. Drop the result before the thread returns to compiled code.
    pub fn park<'a>(&mut self, thread: &'a Thread) -> Parked<'a> {
        if !self.is_running_on(thread) {
            return Parked::NEEDLESSLY;
        }
        self.search(&[thread]);
        thread.participant.park(&thread.space.shared)
    }

    /// Stops waiting for all other threads, as the child of a `fork` should.
    ///
    /// # Safety
    ///
    /// None of the others may ever run code again.
    pub unsafe fn forget_threads_except(&mut self, survivors: &[&Thread]) {
        let keys: HashSet<_> = survivors.iter().map(|thread| thread.participant.key()).collect();
        self.forget_threads(|key| keys.contains(&key));
    }

    /// Stops waiting for threads whose stacks cannot be searched, as a waiting greenlet's cannot. All the code that is in
    /// memory now stays for as long as the result does.
    ///
    /// # Safety
    ///
    /// While the result lives, the threads may go on in that code but must reach no other. After that they must run none.
    pub unsafe fn detain(&mut self, threads: &[&Thread]) -> Vec<Hold> {
        let all: Vec<_> = self.functions.keys().copied().collect();
        let holds = self.hold_all(&all);
        let keys: HashSet<_> = threads.iter().map(|thread| thread.participant.key()).collect();
        self.forget_threads(|key| !keys.contains(&key));
        holds
    }

    fn forget_threads(&mut self, survives: impl Fn(usize) -> bool) {
        self.retired.watchlist.retain(&self.space.shared, &survives);
        self.retired.stacks.retain(|&key, _| survives(key));
    }

    /// Whether the thread is this runtime's, and within an `enter`.
    fn is_running_on(&self, thread: &Thread) -> bool {
        Arc::ptr_eq(&thread.space, &self.space) && thread.depth() > 0
    }

    /// Holds the code on the threads' stacks, in place of what was there at their last search.
    fn search(&mut self, threads: &[&Thread]) {
        // A release from an earlier `enter` must not be taken for this one's.
        self.read_releases();
        for thread in threads {
            let holds = self.hold_all(&thread.running_code());
            self.retired
                .stacks
                .insert(thread.participant.key(), (thread.participant.clone(), holds));
        }
        // What they have stopped running begins to wait first, so that it need not wait for them.
        self.read_releases();
        threads.iter().for_each(|thread| thread.participant.note_search(&self.space.shared));
    }

    /// Keeps code from being freed for as long as the result lives.
    pub fn hold(&mut self, code: CodeId) -> Result<Hold, RuntimeError> {
        self.read_releases();
        let function = self.functions.get_mut(&code).ok_or(RuntimeError::UnknownCode(code))?;
        let retention = &mut function.retention;
        retention.was_held = true;
        Ok(Hold(retention.latest.upgrade().unwrap_or_else(|| {
            let holder = Arc::new(Holder { code, releases: self.space.shared.releases.clone() });
            retention.latest = Arc::downgrade(&holder);
            retention.holders += 1;
            holder
        })))
    }

    fn hold_all(&mut self, codes: &[CodeId]) -> Vec<Hold> {
        let mut holds = Vec::with_capacity(codes.len());
        for &code in codes {
            holds.extend(self.hold(code));
        }
        holds
    }

    /// The counted objects of the code that has been freed since the last call. The embedder may release them.
    pub fn unused_objects(&mut self) -> Vec<u64> {
        core::mem::take(&mut self.retired.objects)
    }

    /// Handles the holds that have ended and the searched threads that have left. Forgetting a thread's stack ends more
    /// holds, hence the loop.
    fn read_releases(&mut self) {
        let mut may_have_more = true;
        while core::mem::take(&mut may_have_more) {
            for release in self.space.shared.releases.take_all() {
                match **release {
                    Release::Stack(key) => {
                        may_have_more |= self.retired.stacks.remove(&key).is_some()
                    }
                    Release::Hold(code) => {
                        self.known(code).retention.holders -= 1;
                        self.enqueue_if_unheld(code);
                    }
                }
            }
        }
    }

    /// Starts the wait of code that has been given up.
    fn enqueue_if_unheld(&mut self, code: CodeId) {
        let function = self.known(code);
        let retention = &mut function.retention;
        if function.is_given_up && retention.holders == 0 && !retention.is_waiting {
            (retention.is_waiting, retention.was_held) = (true, false);
            self.retired.waiting.push_back((self.space.shared.end_epoch(), Garbage::Code(code)));
        }
    }

    /// Frees all the garbage whose grace period is over.
    pub(super) fn free_unused(&mut self) {
        self.read_releases();
        while let Some(&(epoch, garbage)) = self.retired.waiting.front()
            && !self.retired.watchlist.has_thread_since(epoch, &self.space)
        {
            self.retired.waiting.pop_front();
            match garbage {
                Garbage::Code(code) => {
                    let retention = &mut self.known(code).retention;
                    retention.is_waiting = false;
                    if retention.was_held {
                        self.enqueue_if_unheld(code)
                    } else {
                        self.destroy(code)
                    }
                }
                Garbage::Entry(number) => {
                    self.destroy_entry(number);
                    // It may have been the last to hold its fallback.
                    self.read_releases();
                }
            }
        }
    }

    fn destroy(&mut self, code: CodeId) {
        self.forget_assumptions(code);
        self.functions.remove(&code);
        self.with_roots.remove(code.index(), code.start());
        self.retired.given_up -= 1;
        // SAFETY: the code is closed, and no thread can be in it.
        let installed = unsafe { self.space.withdraw(code) };
        let counted = installed.code.objects.iter().filter(|object| object.0 == Type::Counted);
        self.retired.objects.extend(counted.map(|object| object.1));
        self.statistics.count(&installed.code, usize::wrapping_sub);
        self.release_entries(&installed.code);
        self.give_back(&installed);
    }
}
