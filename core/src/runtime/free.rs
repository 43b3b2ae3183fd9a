//! Freeing code once nothing can be running it.
//!
//! Code that has been given up cannot be entered any more, and is stamped with the epoch. A thread says in which
//! epoch it went into compiled code, so one that is outside, or went in later, has no frame of it. One that stays
//! inside for long has its stack searched by `reclaim`. No thread ever waits for another.

use alloc::collections::VecDeque;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::{AtomicU64, Ordering, fence};

use super::{CodeId, Runtime, RuntimeError, Thread};
use crate::ir::Type;
use crate::sort::sort_by_key;

/// The epoch in which a thread went into compiled code.
pub(super) type Presence = Arc<AtomicU64>;

/// The presence of a thread that is outside compiled code.
pub(super) const ABSENT: u64 = u64::MAX;
/// That of one which waits, and runs no code until it has put back its epoch.
const PARKED: u64 = ABSENT - 1;

/// Says that a thread runs no compiled code for as long as this lives.
#[derive(Debug)]
#[must_use]
pub struct Parked<'a> {
    presence: &'a AtomicU64,
    since: u64,
}

impl Drop for Parked<'_> {
    fn drop(&mut self) {
        self.presence.store(self.since, Ordering::SeqCst);
    }
}

/// Keeps code from being freed. A sleeping generator needs one, as the runtime does not know its buffer.
#[derive(Clone, Debug)]
pub struct Hold(#[expect(dead_code, reason = "only its count matters")] Arc<()>);

struct Visitor {
    presence: Presence,
    /// The epoch in which its stack was last searched, and the code that was found there, sorted.
    searched: u64,
    running: Vec<CodeId>,
}

impl Visitor {
    fn is(&self, thread: &Thread) -> bool {
        Arc::ptr_eq(&self.presence, &thread.presence)
    }

    /// Of the code that was given up before this epoch, it can only be running what is in the list.
    fn horizon(&self) -> (u64, &[CodeId]) {
        match self.presence.load(Ordering::SeqCst) {
            PARKED => (PARKED, &self.running),
            since if since > self.searched => (since, &[]),
            _ => (self.searched, &self.running),
        }
    }
}

#[derive(Default)]
pub(super) struct Limbo {
    visitors: Vec<Visitor>,
    /// Each with its epoch, oldest first.
    waiting: VecDeque<(u64, CodeId)>,
    /// What was held or running when its turn came.
    detained: Vec<CodeId>,
    /// How many functions have been given up since those were last looked at.
    arrivals: usize,
    /// The counted objects of freed code.
    objects: Vec<u64>,
}

impl Limbo {
    pub(super) fn admit_thread(&mut self) -> Presence {
        self.visitors.retain(|visitor| Arc::strong_count(&visitor.presence) > 1);
        let presence = Arc::new(AtomicU64::new(ABSENT));
        self.visitors.push(Visitor {
            presence: Arc::clone(&presence),
            searched: 0,
            running: Vec::new(),
        });
        presence
    }
}

impl Runtime {
    /// Gives up code. Entries no longer lead to it and it cannot be entered, but its frames run on, and are
    /// still invalidated and traced. Its memory is reused once no frame and no [`Hold`] is left.
    ///
    /// Take its [`address`](Self::address) out of any table of your own first.
    pub fn free(&mut self, code: CodeId) -> Result<(), RuntimeError> {
        if core::mem::replace(&mut self.function(code)?.is_given_up, true) {
            return Ok(());
        }
        self.reset_entries(code);
        self.space.close(code);
        if self.is_held(code) {
            self.limbo.detained.push(code)
        } else {
            self.enqueue(code)
        }
        self.limbo.arrivals += 1;
        // Looking at them no more often than this keeps the cost of one call constant.
        if self.limbo.arrivals >= self.limbo.detained.len() {
            self.review_detained();
        }
        self.free_unused();
        Ok(())
    }

    /// Frees the code that has been given up and that these threads turn out not to be running. A thread that
    /// stays within one [`enter`](super::enter) for long holds up all freeing until it is passed to this.
    ///
    /// While a thread runs code, call this only under an exit, or under a call that is declared to invalidate.
    pub fn reclaim<'a>(&mut self, threads: impl IntoIterator<Item = &'a Thread>) {
        self.review_detained();
        if self.limbo.waiting.is_empty() {
            return;
        }
        threads.into_iter().for_each(|thread| self.search(thread));
        self.free_unused();
    }

    /// Lets other threads free code while this one waits within an [`enter`](super::enter), as for input or for another
    /// fiber. The rule of [`reclaim`](Self::reclaim) holds. Drop the result before the thread returns to compiled code.
    pub fn park<'a>(&mut self, thread: &'a Thread) -> Parked<'a> {
        self.search(thread);
        Parked { presence: &thread.presence, since: thread.presence.swap(PARKED, Ordering::SeqCst) }
    }

    /// Stops waiting for all other threads, as the child of a `fork` should.
    ///
    /// # Safety
    ///
    /// None of the others may ever run code again.
    pub unsafe fn forget_threads_except(&mut self, survivors: &[&Thread]) {
        self.limbo.visitors.retain(|visitor| survivors.iter().any(|thread| visitor.is(thread)));
    }

    fn search(&mut self, thread: &Thread) {
        let Some(visitor) = self.limbo.visitors.iter_mut().find(|it| it.is(thread)) else { return };
        visitor.searched = self.space.epoch.load(Ordering::Relaxed);
        visitor.running.clear();
        visitor.running.extend(thread.compiled_frames().map(|frame| frame.code()));
        visitor.running.extend(thread.exits().map(|exit| exit.code));
        sort_by_key(&mut visitor.running, |&code| code);
        visitor.running.dedup();
    }

    /// Keeps code from being freed for as long as the result lives.
    pub fn hold(&mut self, code: CodeId) -> Result<Hold, RuntimeError> {
        Ok(Hold(Arc::clone(self.function(code)?.holds.get_or_insert_default())))
    }

    /// The counted objects of the code that has been freed since the last call. The embedder may release them.
    pub fn unused_objects(&mut self) -> Vec<u64> {
        core::mem::take(&mut self.limbo.objects)
    }

    fn is_held(&self, code: CodeId) -> bool {
        self.functions[&code].holds.as_ref().is_some_and(|holds| Arc::strong_count(holds) > 1)
    }

    fn enqueue(&mut self, code: CodeId) {
        // Whoever dropped the last hold may have entered the code just before.
        fence(Ordering::Acquire);
        self.functions.entry(code).or_default().holds = None;
        self.limbo.waiting.push_back((self.space.epoch.fetch_add(1, Ordering::SeqCst), code));
    }

    /// What was held may have been resumed at any time, so it waits afresh.
    fn review_detained(&mut self) {
        self.limbo.arrivals = 0;
        for code in core::mem::take(&mut self.limbo.detained) {
            if self.is_held(code) { self.limbo.detained.push(code) } else { self.enqueue(code) }
        }
    }

    pub(super) fn free_unused(&mut self) {
        while let Some(&(epoch, code)) = self.limbo.waiting.front() {
            let mut is_in_use = self.functions[&code].holds.is_some();
            for (horizon, running) in self.limbo.visitors.iter().map(Visitor::horizon) {
                if horizon <= epoch {
                    return;
                }
                is_in_use |= running.binary_search(&code).is_ok();
            }
            self.limbo.waiting.pop_front();
            if is_in_use { self.limbo.detained.push(code) } else { self.destroy(code) }
        }
    }

    fn destroy(&mut self, code: CodeId) {
        self.forget_assumptions(code);
        self.functions.remove(&code);
        self.with_roots.remove(&code);
        // SAFETY: the code is closed, and no thread can be in it.
        let installed = unsafe { self.space.withdraw(code) };
        let counted = installed.code.objects.iter().filter(|object| object.0 == Type::Counted);
        self.limbo.objects.extend(counted.map(|object| object.1));
        self.statistics.count(&installed.code, usize::wrapping_sub);
        self.give_back(&installed);
    }
}
