//! Entries: the cells through which compiled code calls whatever code a function has at the time.
//!
//! A cell is data, so redirecting every caller is one store and needs no help from the host.

use core::ops::Range;
use core::sync::atomic::Ordering;

use super::space::WORD_BYTES;
use super::{CodeId, Runtime, RuntimeError, stubs};
use crate::ir::Entry;

pub(super) struct EntryData {
    /// Where the cell is in the reservation.
    pub(super) cell: usize,
    code: Option<CodeId>,
    fallback: Option<CodeId>,
}

impl Runtime {
    /// Makes an entry that holds no code. Calls through it then go to `fallback`, which typically calls
    /// the interpreter. Without one, they end in [`EnterError::EmptyEntry`](super::EnterError::EmptyEntry).
    pub fn create_entry(&mut self, fallback: Option<CodeId>) -> Result<Entry, RuntimeError> {
        fallback.map_or(Ok(()), |code| self.check_valid(code))?;
        let Range { start: cell, end } = self.data_area.take(WORD_BYTES)?;
        self.data_area
            .commit(&self.space, end)
            .inspect_err(|_| self.data_area.give_back(cell..end))?;
        let entry = self.entries.add(EntryData { cell, code: None, fallback });
        if let Some(code) = fallback {
            self.function(code)?.entries.push(entry);
        }
        self.write_cell(entry);
        Ok(entry)
    }

    /// Sends the calls through an entry to `code`, until that is invalidated or freed, or with `None` to its fallback.
    pub fn set_entry(
        &mut self,
        entry: Entry,
        code: impl Into<Option<CodeId>>,
    ) -> Result<(), RuntimeError> {
        let (code, previous) = (code.into(), self.entry(entry)?.code);
        code.map_or(Ok(()), |code| self.check_valid(code))?;
        if let Some(previous) = previous {
            let holders = &mut self.function(previous)?.entries;
            if let Some(position) = holders.iter().rposition(|&holder| holder == entry) {
                holders.swap_remove(position);
            }
        }
        if let Some(code) = code {
            self.function(code)?.entries.push(entry);
        }
        self.entries[entry].code = code;
        self.write_cell(entry);
        Ok(())
    }

    /// The code that an entry holds, its fallback aside.
    pub fn entry_code(&self, entry: Entry) -> Result<Option<CodeId>, RuntimeError> {
        Ok(self.entry(entry)?.code)
    }

    /// The address of an entry's cell, which never moves. Compiled code can load the word there and call
    /// it as [`Target::IndirectCompiled`](crate::ir::Target::IndirectCompiled), with no call in between that may
    /// invalidate.
    pub fn entry_cell(&self, entry: Entry) -> Result<u64, RuntimeError> {
        Ok(self.space.address(self.entry(entry)?.cell))
    }

    pub(super) fn entry(&self, entry: Entry) -> Result<&EntryData, RuntimeError> {
        self.entries.get(entry).ok_or(RuntimeError::UnknownEntry(entry))
    }

    /// Takes code out of every entry that leads to it.
    pub(super) fn reset_entries(&mut self, code: CodeId) {
        for entry in core::mem::take(&mut self.functions.entry(code).or_default().entries) {
            let data = &mut self.entries[entry];
            data.code.take_if(|held| *held == code);
            data.fallback.take_if(|held| *held == code);
            self.write_cell(entry);
        }
    }

    fn check_valid(&self, code: CodeId) -> Result<(), RuntimeError> {
        self.installed(code)?;
        if self.is_valid(code) { Ok(()) } else { Err(RuntimeError::Invalidated(code)) }
    }

    fn write_cell(&mut self, entry: Entry) {
        let EntryData { cell, code, fallback } = self.entries[entry];
        let address = match code.or(fallback) {
            Some(code) => self.space.address(code.start()),
            None => stubs::empty_entry as *const () as u64,
        };
        // SAFETY: `create_entry` committed the cell.
        unsafe { self.space.word(cell) }.store(address, Ordering::Release);
    }
}
