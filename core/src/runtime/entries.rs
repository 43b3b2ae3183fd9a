//! Entries: the indirection cells through which compiled code calls whatever code a function has at the time.
//!
//! A cell is data, so redirecting every caller is one store and needs no help from the host.
//!
//! An entry's code, its fallback and the code in memory that calls it by name must agree on a signature. Once it has
//! none of these, the entry can be used again with another.
//!
//! A freed entry outlasts the code that names it, and then [waits for the threads](super::free) as code does, because one
//! may have read its cell's address from a table. Its number is then used again, in a new generation.

use alloc::vec::Vec;
use core::ops::Range;
use core::sync::atomic::Ordering;

use super::multimap::Multimap;
use super::space::WORD_BYTES;
use super::{CodeId, Hold, Runtime, RuntimeError, stubs};
use crate::Code;
use crate::ir::{Entry, Fingerprint};

#[derive(Default)]
pub(super) struct EntryData {
    /// Where the cell is in the reservation.
    pub(super) cell: usize,
    code: Option<CodeId>,
    /// Its place in that code's [`Inbound::entries`].
    position: usize,
    fallback: Option<CodeId>,
    /// Its place in that code's [`Inbound::fallbacks`].
    fallback_position: usize,
    generation: u32,
    is_given_up: bool,
    /// How many calls of it there are in memory, where frames of code that has been given up may still make them.
    calls: usize,
    /// It means something only while the entry has code, a fallback or calls.
    signature: Fingerprint,
}

impl EntryData {
    fn signature(&self) -> Option<Fingerprint> {
        (self.code.or(self.fallback).is_some() || self.calls > 0).then_some(self.signature)
    }
}

/// The entries that lead to one function, by number.
#[derive(Default)]
pub(super) struct Inbound {
    entries: Vec<usize>,
    /// Those that fall back on it. Each keeps it in memory.
    fallbacks: Vec<(usize, Hold)>,
}

impl Runtime {
    /// Makes an entry that holds no code. Calls through it then go to `fallback`, which typically calls
    /// the interpreter. Without one, they end in [`EnterError::EmptyEntry`](super::EnterError::EmptyEntry).
    pub fn create_entry(&mut self, fallback: Option<CodeId>) -> Result<Entry, RuntimeError> {
        let signature = fallback.map_or(Ok(Fingerprint::default()), |code| {
            // An exit handler may have given up a fallback that many entries share.
            if self.function(code)?.inbound.fallbacks.is_empty() {
                self.check_valid(code)?;
            }
            self.code(code).map(Code::fingerprint)
        })?;
        let (number, cell, generation) = self.room_for_entry()?;
        let mut data = EntryData { cell, generation, fallback, signature, ..EntryData::default() };
        if let Some(code) = fallback {
            let hold = self.hold(code)?;
            let siblings = &mut self.known(code).inbound.fallbacks;
            data.fallback_position = siblings.len();
            siblings.push((number, hold));
        }
        self.entries[number] = data;
        self.write_cell(number);
        Ok(Entry { number: number as u32, runtime: Some(self.identity), generation })
    }

    /// A number that is not in use, with its cell and its generation.
    fn room_for_entry(&mut self) -> Result<(usize, usize, u32), RuntimeError> {
        if let Some(number) = self.vacant_entries.pop() {
            let EntryData { cell, generation, .. } = self.entries[number];
            return Ok((number, cell, generation + 1));
        }
        let Range { start: cell, end } = self.data_area.take(WORD_BYTES)?;
        self.data_area
            .commit(&self.space, end)
            .inspect_err(|_| self.data_area.give_back(cell..end))?;
        let number = self.entries.len();
        if number == self.entries.capacity() {
            // The table never shrinks, so room to spare is kept for good, and doubling would leave too much.
            self.entries.reserve_exact(number / 4 + 1);
        }
        self.entries.push(EntryData::default());
        Ok((number, cell, 0))
    }

    /// Gives up an entry. The runtime refuses it from now on, and so refuses to install code that calls it. For code that
    /// is installed already, it leads where it would have led. Its cell is reused, and its fallback let go, once
    /// all that code has gone and each thread that was in compiled code then has left.
    ///
    /// This does not free the entry's code. Take its [cell](Self::entry_cell) out of any table of your own first.
    pub fn free_entry(&mut self, entry: Entry) -> Result<(), RuntimeError> {
        self.entry(entry)?;
        self.entries[entry.index()].is_given_up = true;
        self.enqueue_entry_if_unused(entry.index());
        self.free_unused();
        Ok(())
    }

    fn enqueue_entry_if_unused(&mut self, number: usize) {
        if let EntryData { is_given_up: true, calls: 0, .. } = self.entries[number] {
            self.retired.enqueue_entry(number, &self.space.shared);
        }
    }

    /// Nothing can call through the entry any more.
    pub(super) fn destroy_entry(&mut self, number: usize) {
        self.detach_code(number);
        if let Some(fallback) = self.entries[number].fallback.take() {
            let position = self.entries[number].fallback_position;
            let siblings = &mut self.known(fallback).inbound.fallbacks;
            siblings.swap_remove(position);
            if let Some(&(moved, _)) = siblings.get(position) {
                self.entries[moved].fallback_position = position;
            }
        }
        self.write_cell(number);
        // A number that has run out of generations is not used again, so that no stale entry is ever accepted.
        if self.entries[number].generation < u32::MAX {
            self.vacant_entries.push(number);
        }
    }

    fn detach_code(&mut self, number: usize) {
        if let Some(previous) = self.entries[number].code.take() {
            let position = self.entries[number].position;
            let siblings = &mut self.known(previous).inbound.entries;
            siblings.swap_remove(position);
            if let Some(&moved) = siblings.get(position) {
                self.entries[moved].position = position;
            }
        }
    }

    /// Sends the calls through an entry to `code`, until that is invalidated or freed, or with `None` to its fallback.
    /// The code must have the signature of the entry's fallback, of its present code and of its installed callers.
    pub fn set_entry(
        &mut self,
        entry: Entry,
        code: impl Into<Option<CodeId>>,
    ) -> Result<(), RuntimeError> {
        let (code, number, expected) = (code.into(), entry.index(), self.entry(entry)?.signature());
        if let Some(code) = code {
            self.check_valid(code)?;
            let signature = self.code(code)?.fingerprint();
            if expected.is_some_and(|expected| expected != signature) {
                return Err(RuntimeError::Signature(entry));
            }
            self.entries[number].signature = signature;
        }
        self.detach_code(number);
        if let Some(code) = code {
            let siblings = &mut self.known(code).inbound.entries;
            siblings.push(number);
            self.entries[number].position = siblings.len() - 1;
        }
        self.entries[number].code = code;
        self.write_cell(number);
        Ok(())
    }

    /// The code that an entry holds, its fallback aside.
    pub fn entry_code(&self, entry: Entry) -> Result<Option<CodeId>, RuntimeError> {
        Ok(self.entry(entry)?.code)
    }

    /// The address of an entry's cell, which never moves. Compiled code can load the word there and call
    /// it as [`Target::IndirectCompiled`](crate::ir::Target::IndirectCompiled), with no call in between that may
    /// invalidate. If such a call may [free](Self::free_entry) the entry, the code must not use the cell after it either.
    pub fn entry_cell(&self, entry: Entry) -> Result<u64, RuntimeError> {
        Ok(self.space.address(self.entry(entry)?.cell))
    }

    fn entry(&self, entry: Entry) -> Result<&EntryData, RuntimeError> {
        let is_current = |data: &&EntryData| {
            let is_own = |runtime| (runtime, entry.generation) == (self.identity, data.generation);
            !data.is_given_up && entry.runtime.is_none_or(is_own)
        };
        self.entries.get(entry.index()).filter(is_current).ok_or(RuntimeError::UnknownEntry(entry))
    }

    /// Checks the calls that code makes through entries. For entries that have no signature yet, `claimed` gathers
    /// those that the rest of its batch expects.
    pub(super) fn check_calls(
        &self,
        code: &Code,
        claimed: &mut Multimap,
    ) -> Result<(), RuntimeError> {
        code.entry_calls.iter().try_for_each(|&(entry, declared)| {
            let fits = self.entry(entry)?.signature().map_or_else(
                || {
                    claimed.insert(entry.index(), declared.0 as usize);
                    claimed.values(entry.index()).count() == 1
                },
                |known| known == declared,
            );
            if fits { Ok(()) } else { Err(RuntimeError::Signature(entry)) }
        })
    }

    /// Its calls must have been checked.
    pub(super) fn add_caller(&mut self, code: &Code) {
        for &(entry, signature) in &code.entry_calls {
            let data = &mut self.entries[entry.index()];
            (data.calls, data.signature) = (data.calls + 1, signature);
        }
    }

    /// The code has left memory.
    pub(super) fn release_entries(&mut self, code: &Code) {
        for (entry, _) in &code.entry_calls {
            self.entries[entry.index()].calls -= 1;
            self.enqueue_entry_if_unused(entry.index());
        }
    }

    /// Takes code out of every entry that holds it.
    pub(super) fn empty_entries(&mut self, code: CodeId) {
        for number in core::mem::take(&mut self.known(code).inbound.entries) {
            self.entries[number].code = None;
            self.write_cell(number);
        }
    }

    /// Leaves the entries that fall back on code without a fallback.
    pub(super) fn remove_fallback(&mut self, code: CodeId) {
        for (number, _hold) in core::mem::take(&mut self.known(code).inbound.fallbacks) {
            self.entries[number].fallback = None;
            self.write_cell(number);
        }
    }

    fn check_valid(&self, code: CodeId) -> Result<(), RuntimeError> {
        self.installed(code)?;
        if self.is_valid(code) { Ok(()) } else { Err(RuntimeError::Invalidated(code)) }
    }

    fn write_cell(&mut self, number: usize) {
        let EntryData { cell, code, fallback, .. } = self.entries[number];
        let address = match code.or(fallback) {
            Some(code) => self.space.address(code.start()),
            None => stubs::empty_entry as *const () as u64,
        };
        // SAFETY: `create_entry` committed the cell.
        unsafe { self.space.word(cell) }.store(address, Ordering::Release);
    }
}
