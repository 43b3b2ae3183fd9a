//! Assumptions, and the invalidation of code that relies on them.
//!
//! Invalidating turns each patch point into a jump to its exit. The compiler leaves one between any call
//! that may invalidate and the next use of an assumption, so frames on the stack need not be found.

use alloc::vec::Vec;

use super::{CodeId, Runtime, RuntimeError};
use crate::ir::Assumption;
use crate::x64::Trapdoor;
use crate::x64::abi::PATCH_BYTES;

/// The opcode of `jmp rel32`.
const JUMP: u8 = 0xe9;

/// A moment in the life of a [`Runtime`]. Code that assumes what was broken since is not installed.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Ticket(u64);

#[derive(Default)]
pub(super) struct AssumptionData {
    /// The epoch that its latest breaking began.
    broken: u64,
    pub(super) dependents: Vec<CodeId>,
}

impl Runtime {
    /// The present moment. Take it before reading the facts that a function will assume.
    pub fn ticket(&self) -> Ticket {
        Ticket(self.epoch)
    }

    /// Whether code is installed here and has not been invalidated.
    pub fn is_valid(&self, code: CodeId) -> bool {
        self.functions.get(code.index()).is_some_and(|it| it.id == code && it.is_valid)
    }

    /// Breaks an assumption, and returns the code that this invalidated. Code with a later ticket may
    /// assume the same key again.
    ///
    /// If the host refuses, no code has changed: keep the assumption true, or try again.
    pub fn invalidate(&mut self, assumption: Assumption) -> Result<Vec<CodeId>, RuntimeError> {
        self.epoch += 1;
        let data = self.assumptions.entry(assumption).or_default();
        data.broken = self.epoch;
        let mut dependents = core::mem::take(&mut data.dependents);
        dependents.retain(|&code| self.is_valid(code));
        if let Err(refusal) = self.retire(&dependents) {
            self.assumptions.entry(assumption).or_default().dependents = dependents;
            return Err(refusal);
        }
        Ok(dependents)
    }

    /// Invalidates one function, unless it is invalid already. Entries no longer lead to it, and each
    /// activation exits at its next patch point, if it meets one.
    pub fn invalidate_code(&mut self, code: CodeId) -> Result<(), RuntimeError> {
        self.installed(code)?;
        if self.is_valid(code) { self.retire(&[code]) } else { Ok(()) }
    }

    pub(super) fn was_broken_since(&self, assumption: Assumption, ticket: Ticket) -> bool {
        self.assumptions.get(&assumption).is_some_and(|data| data.broken > ticket.0)
    }

    fn retire(&mut self, codes: &[CodeId]) -> Result<(), RuntimeError> {
        self.patch(codes)?;
        for &code in codes {
            self.functions[code.index()].is_valid = false;
            self.reset_entries(code);
        }
        self.statistics.invalidated += codes.len();
        Ok(())
    }

    /// One write covers all the patches, so that a refusal leaves none of them made.
    fn patch(&mut self, codes: &[CodeId]) -> Result<(), RuntimeError> {
        let installed = codes.iter().filter_map(|&code| self.space.get(code));
        let patches = installed.flat_map(|installed| {
            let points = installed.code.patch_points.iter();
            points.map(|point| (installed.id.start() + point.offset as usize, jump(point)))
        });
        let offsets = patches.clone().map(|(offset, _)| offset);
        let Some((first, last)) = offsets.clone().min().zip(offsets.max()) else { return Ok(()) };
        let write = |bytes: &mut [u8]| {
            for (offset, jump) in patches.clone() {
                bytes[offset - first..][..PATCH_BYTES].copy_from_slice(&jump);
            }
        };
        // SAFETY: the range starts and ends in installed code, and the area is committed without gaps.
        unsafe { self.space.write_code(first..last + PATCH_BYTES, write) }
    }
}

fn jump(point: &Trapdoor) -> [u8; PATCH_BYTES] {
    let distance = point.stub.wrapping_sub(point.offset + PATCH_BYTES as u32);
    let mut bytes = [JUMP; PATCH_BYTES];
    bytes[1..].copy_from_slice(&distance.to_le_bytes());
    bytes
}
