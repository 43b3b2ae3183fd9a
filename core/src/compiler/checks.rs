//! The switch of the checking mode, and what the runtime needs to know of code that checks promises.

use alloc::boxed::Box;
use alloc::vec::Vec;

use crate::analysis::Cfg;
use crate::ir::{BrokenPromise, Error, Function, Language, Schema, SiteId};
use crate::lower::{self, ContextOffsets};
use crate::x64::MachineCode;

/// Whether code tests the embedder's [promises](crate::ir::Promise) as it runs. It is made from a `bool`, and a program that
/// never does that does not link the pass that writes the tests.
#[derive(Clone, Copy, Debug)]
pub struct PromiseCheck(pub(super) Option<Instrument>);

type Instrument = fn(
    &mut Function,
    &Schema,
    &Cfg,
    &mut dyn Language,
    ContextOffsets,
) -> Result<Vec<(SiteId, BrokenPromise)>, Error>;

impl PromiseCheck {
    pub(super) const OFF: Self = Self(None);

    /// The `bool` that it was made from.
    pub fn is_on(self) -> bool {
        self.0.is_some()
    }
}

impl From<bool> for PromiseCheck {
    #[inline]
    fn from(is_on: bool) -> Self {
        Self(is_on.then_some(lower::test_promises))
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Checks {
    /// What the sites of the tests stand for, by rising site.
    reports: Vec<(SiteId, BrokenPromise)>,
    /// The site of each exit.
    exits: Vec<Option<SiteId>>,
    /// The return addresses of the calls that may not read source frames, as rising offsets.
    untraced_calls: Vec<u32>,
}

impl Checks {
    #[cold]
    pub(super) fn new(reports: Vec<(SiteId, BrokenPromise)>, machine: &MachineCode) -> Box<Self> {
        let untraced = machine.untraced_calls.iter().map(|&call| machine.calls[call].offset);
        let exits = machine.exits.iter().map(|exit| exit.site).collect();
        Box::new(Self { reports, exits, untraced_calls: untraced.collect() })
    }

    /// The promise that is broken if the exit with this number is taken.
    pub(crate) fn broken_at(&self, exit: usize) -> Option<&BrokenPromise> {
        let site = (*self.exits.get(exit)?)?;
        let found = self.reports.binary_search_by_key(&site, |report| report.0).ok()?;
        Some(&self.reports[found].1)
    }

    pub(crate) fn is_untraced(&self, return_offset: u32) -> bool {
        self.untraced_calls.binary_search(&return_offset).is_ok()
    }
}
