//! Invalidation: lazily deoptimizes the code that relies on an assumption, once that is broken.
//!
//! Invalidating turns each patch point into a jump to its exit, as JavaScriptCore does when a watchpoint fires. The
//! compiler leaves a patch point between any call that may invalidate and the next use of an assumption, so the frames
//! on the stack need not be found.
//!
//! A patch point differs from its jump in the first byte alone. A processor that runs it meanwhile therefore sees one
//! whole instruction or the other, and the host then makes every processor see the new one.

use alloc::collections::VecDeque;
use alloc::vec::Vec;
use core::num::NonZero;

use super::multimap::Multimap;
use super::{CodeId, Runtime, RuntimeError};
use crate::ir::Assumption;
use crate::sort::sort_by_key;
use crate::x64::abi::PATCHED_OPCODE;

/// How many broken assumptions are remembered. An older ticket is refused for any code that has assumptions.
const REMEMBERED_BREAKS: usize = 1 << 14;

/// A moment in the life of a [`Runtime`]. Code that assumes what was broken since is not installed.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[doc(alias = "generation")]
pub struct Ticket {
    runtime: NonZero<u32>,
    /// How many breaks there had been.
    breaks: u64,
}

/// The assumptions that were broken last.
#[derive(Default)]
pub(super) struct History {
    /// The oldest is first.
    breaks: VecDeque<Assumption>,
    /// For each of those, how many breaks came before its latest.
    latest: Multimap,
    count: u64,
}

impl History {
    /// How many breaks are no longer remembered.
    fn forgotten(&self) -> u64 {
        self.count - self.breaks.len() as u64
    }

    fn add(&mut self, broken: Assumption) {
        if self.breaks.len() == REMEMBERED_BREAKS {
            let number = self.forgotten() as usize;
            if let Some(oldest) = self.breaks.pop_front() {
                self.latest.remove(oldest.0 as usize, number);
            }
        }
        if let Some(earlier) = self.latest_break(broken) {
            self.latest.remove(broken.0 as usize, earlier);
        }
        self.breaks.push_back(broken);
        self.latest.insert(broken.0 as usize, self.count as usize);
        self.count += 1;
    }

    fn latest_break(&self, assumption: Assumption) -> Option<usize> {
        self.latest.values(assumption.0 as usize).next()
    }

    fn may_have_broken(&self, assumption: Assumption, since: u64) -> bool {
        since < self.forgotten()
            || self.latest_break(assumption).is_some_and(|number| number as u64 >= since)
    }
}

impl Runtime {
    /// The present moment. Take it before reading the facts that a function will assume.
    pub fn ticket(&self) -> Ticket {
        Ticket { runtime: self.identity, breaks: self.history.count }
    }

    pub(super) fn check_ticket(
        &self,
        assumptions: &[Assumption],
        ticket: Ticket,
    ) -> Result<(), RuntimeError> {
        if ticket.runtime != self.identity {
            return Err(RuntimeError::UnknownTicket);
        }
        let broken =
            assumptions.iter().find(|&&key| self.history.may_have_broken(key, ticket.breaks));
        broken.map_or(Ok(()), |&assumption| Err(RuntimeError::Broken(assumption)))
    }

    /// Whether code is installed here, and has been neither invalidated nor freed.
    pub fn is_valid(&self, code: CodeId) -> bool {
        self.functions
            .get(&code)
            .is_some_and(|function| !function.is_patched && !function.is_given_up)
    }

    /// Breaks an assumption, and returns the code that was valid until then. Code with a later ticket may
    /// assume the same key again.
    ///
    /// If the host refuses, some of that code may run on: keep the assumption true, or try again.
    #[doc(alias("fire_watchpoint", "lazy_deopt"))]
    pub fn invalidate(&mut self, assumption: Assumption) -> Result<Vec<CodeId>, RuntimeError> {
        self.history.add(assumption);
        self.space.shared.latest_break.note(self.history.count);
        let mut codes = Vec::new();
        for start in self.dependents.values(assumption.0 as usize) {
            codes.extend(self.space.starting_at(start).map(|installed| installed.id));
        }
        sort_by_key(&mut codes, |&code| code);
        self.patch(&codes)?;
        codes.retain(|code| !self.functions[code].is_given_up);
        Ok(codes)
    }

    /// Invalidates one function, unless it is invalid already. Entries no longer lead to it, and each
    /// activation exits at its next patch point, if it meets one.
    pub fn invalidate_code(&mut self, code: CodeId) -> Result<(), RuntimeError> {
        if self.function(code)?.is_patched { Ok(()) } else { self.patch(&[code]) }
    }

    fn patch(&mut self, codes: &[CodeId]) -> Result<(), RuntimeError> {
        let mut writes = Vec::new();
        for installed in codes.iter().filter_map(|&code| self.space.get(code)) {
            for point in &installed.code.patch_points {
                writes.push((installed.id.start() + point.offset as usize, &[PATCHED_OPCODE][..]));
            }
        }
        if !writes.is_empty() {
            // SAFETY: each is one byte of installed code, which is right before and after.
            unsafe { self.space.host.write_code(&writes) }?;
        }
        for &code in codes {
            self.known(code).is_patched = true;
            self.empty_entries(code);
            self.remove_fallback(code);
            self.forget_assumptions(code);
        }
        self.statistics.invalidated += codes.len();
        Ok(())
    }

    pub(super) fn forget_assumptions(&mut self, code: CodeId) {
        for assumption in
            self.space.get(code).into_iter().flat_map(|installed| &installed.code.assumptions)
        {
            self.dependents.remove(assumption.0 as usize, code.start());
        }
    }
}
