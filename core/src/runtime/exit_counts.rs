//! Deoptimization counters: how often each site has exited, and on values of which types.
//!
//! Most code never exits, so its counters are allocated by its first exit.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::cmp::Reverse;
use core::sync::atomic::{AtomicPtr, AtomicU32, Ordering};
use core::{fmt, ptr};

use super::space::Installed;
use super::{CodeId, Runtime, RuntimeError};
use crate::ir::{Reason, SiteId, Symbol, Type, TypeSet};
use crate::metadata::Record;
use crate::sort::sort_by_key;

#[derive(Default)]
pub(super) struct Counter {
    taken: AtomicU32,
    forced: AtomicU32,
    faults: AtomicU32,
    guilty_types: AtomicU32,
}

impl Counter {
    /// Returns the new count. Threads may lose each other's counts: that spares exits a locked instruction.
    pub(super) fn count_taken(&self, guilty_types: TypeSet) -> u32 {
        let seen = self.guilty_types.load(Ordering::Relaxed);
        self.guilty_types.store(seen | guilty_types.0, Ordering::Relaxed);
        increment(&self.taken)
    }

    pub(super) fn count_fault(&self) {
        increment(&self.faults);
    }

    /// Returns the count of exits that were not forced.
    pub(super) fn count_forced(&self) -> u32 {
        increment(&self.forced);
        self.taken.load(Ordering::Relaxed)
    }
}

fn increment(counter: &AtomicU32) -> u32 {
    let count = counter.load(Ordering::Relaxed).saturating_add(1);
    counter.store(count, Ordering::Relaxed);
    count
}

/// A counter for each site id: null, or a box that is set once.
#[derive(Default)]
pub(super) struct Counters(AtomicPtr<Vec<Counter>>);

impl Counters {
    fn get(&self) -> Option<&[Counter]> {
        // SAFETY: once set, the pointer is a box that lives as long as `self`.
        unsafe { self.0.load(Ordering::Acquire).as_ref() }.map(Vec::as_slice)
    }

    pub(super) fn get_or_create(&self, sites: usize) -> &[Counter] {
        loop {
            if let Some(counters) = self.get() {
                return counters;
            }
            let new = Box::into_raw(Box::new((0..sites).map(|_| Counter::default()).collect()));
            let (success, failure) = (Ordering::Release, Ordering::Relaxed);
            if self.0.compare_exchange(ptr::null_mut(), new, success, failure).is_err() {
                drop(Counters(AtomicPtr::new(new)));
            }
        }
    }
}

impl Drop for Counters {
    fn drop(&mut self) {
        if self.get().is_some() {
            // SAFETY: the pointer is a box that only `self` has.
            drop(unsafe { Box::from_raw(*self.0.get_mut()) });
        }
    }
}

/// The exits that one site has taken.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[non_exhaustive]
#[doc(alias = "deopt_counter")]
pub struct SiteCount {
    /// The code that the site is in.
    pub code: CodeId,
    /// The site.
    pub site: SiteId,
    /// Why it exits.
    pub reason: Reason,
    /// What went wrong, for people.
    pub description: Symbol,
    /// The function and position of its innermost frame, if it has one.
    pub place: Option<(u32, u32)>,
    /// How often it exited of its own accord.
    pub taken: u32,
    /// How many of those exits began as a fault, which takes far longer than an explicit check.
    pub faults: u32,
    /// How often stress made it exit.
    pub forced: u32,
    /// The machine type of its guilty value.
    pub guilty: Option<Type>,
    /// All that [`Embedder::type_of`](super::Embedder::type_of) said of that value, forced exits aside.
    pub guilty_types: TypeSet,
}

impl fmt::Display for SiteCount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.code, self.site, self.reason.name())?;
        if let Some((function, position)) = self.place {
            write!(f, " in function {function} at {position}")?;
        }
        write!(f, ": {} taken, {} forced", self.taken, self.forced)?;
        if self.faults > 0 {
            write!(f, ", {} by faults", self.faults)?;
        }
        self.guilty.map_or(Ok(()), |ty| write!(f, ", guilty {ty}"))?;
        if self.guilty_types != TypeSet::EMPTY {
            write!(f, " of types {:#x}", self.guilty_types.0)?;
        }
        Ok(())
    }
}

impl Runtime {
    /// The sites of one function that have exited, by id.
    pub fn exit_counts(&self, code: CodeId) -> Result<Vec<SiteCount>, RuntimeError> {
        self.installed(code).map(site_counts)
    }

    /// Every site that has exited in code that is still in memory, the most frequent first.
    pub fn exit_report(&self) -> Vec<SiteCount> {
        let mut report = Vec::new();
        for installed in self.functions.keys().filter_map(|&code| self.space.get(code)) {
            report.append(&mut site_counts(installed));
        }
        sort_by_key(&mut report, |count| {
            (Reverse((count.taken, count.forced)), count.code, count.site)
        });
        report
    }
}

fn site_counts(installed: &Installed) -> Vec<SiteCount> {
    let Some(counters) = installed.counters.get() else { return Vec::new() };
    let count_of = |record: Record<'_>| {
        let site = record.site()?;
        let counter = &counters[site.index()];
        Some(SiteCount {
            code: installed.id,
            site,
            reason: record.reason(),
            description: record.description(),
            place: record
                .frames()
                .flatten()
                .next_back()
                .map(|frame| (frame.function, frame.position)),
            taken: counter.taken.load(Ordering::Relaxed),
            faults: counter.faults.load(Ordering::Relaxed),
            forced: counter.forced.load(Ordering::Relaxed),
            guilty: record.guilty().ok()?.map(|guilty| guilty.ty),
            guilty_types: TypeSet(counter.guilty_types.load(Ordering::Relaxed)),
        })
    };
    let mut counts = Vec::new();
    for record in installed.code.metadata.decoder().exits() {
        if let Some(count) = record.ok().and_then(count_of)
            && (count.taken, count.forced) != (0, 0)
        {
            counts.push(count);
        }
    }
    sort_by_key(&mut counts, |count| count.site);
    counts.dedup_by_key(|count| count.site);
    counts
}
