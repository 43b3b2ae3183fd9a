//! Copies code into the reservation and fills in its relocations.
//!
//! All that can be refused happens before anything is recorded, so a refusal leaves no trace but
//! committed pages, which the next install uses.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::ptr::NonNull;
use core::sync::atomic::Ordering;

use smallvec::SmallVec;

use super::space::{HEADER_BYTES, Installed, WORD_BYTES};
use super::{CodeId, FunctionData, Runtime, RuntimeError, Ticket, stubs};
use crate::Code;
use crate::ir::Type;
use crate::x64::RelocationKind;
use crate::x64::abi::CODE_ALIGNMENT;

/// `int3`, for the gaps between functions.
const PADDING: u8 = 0xcc;

impl Runtime {
    /// Makes code ready to run. The ticket must be from before the embedder read the facts that the
    /// code assumes.
    pub fn install(&mut self, code: Code, ticket: Ticket) -> Result<CodeId, RuntimeError> {
        let number = self.functions.len();
        self.install_batch([code], ticket)?;
        Ok(self.functions[number].id)
    }

    /// Installs all of the functions or none, for the host's price of one.
    pub fn install_all(
        &mut self,
        codes: impl IntoIterator<Item = Code>,
        ticket: Ticket,
    ) -> Result<Vec<CodeId>, RuntimeError> {
        let first = self.functions.len();
        self.install_batch(codes, ticket)?;
        Ok(self.functions[first..].iter().map(|function| function.id).collect())
    }

    fn install_batch(
        &mut self,
        codes: impl IntoIterator<Item = Code>,
        ticket: Ticket,
    ) -> Result<(), RuntimeError> {
        let mut batch = Batch::default();
        let (mut code_end, mut data_end) = (self.code_area.next, self.data_area.next);
        for code in codes {
            self.check_installable(&code, ticket)?;
            self.space.expect_faults_of(&code)?;
            let start = (code_end + HEADER_BYTES).next_multiple_of(CODE_ALIGNMENT);
            let number = (self.functions.len() + batch.0.len()) as u32;
            let id = CodeId { number, start: start.try_into().or(Err(RuntimeError::Full))? };
            let objects = data_end;
            code_end = start + code.bytes.len();
            data_end += code.objects.len() * WORD_BYTES;
            let record = Box::new(Installed { id, code, objects, counters: Default::default() });
            batch.0.push(Box::leak(record).into());
        }
        if batch.0.is_empty() {
            return Ok(());
        }
        self.code_area.commit(&self.space, code_end)?;
        self.data_area.commit(&self.space, data_end)?;
        self.bitmap_area.commit(&self.space, self.space.bitmap_end(code_end))?;
        let write = |bytes: &mut [u8]| self.write_batch(&batch, bytes);
        // SAFETY: the range has just been committed.
        unsafe { self.space.write_code(self.code_area.next..code_end, write) }?;
        (self.code_area.next, self.data_area.next) = (code_end, data_end);
        for record in batch.0.drain(..) {
            // SAFETY: the record is a leaked box, its header is written and the bitmap is committed.
            unsafe {
                self.register(record.as_ref());
                self.space.publish(record);
            }
        }
        Ok(())
    }

    fn check_installable(&self, code: &Code, ticket: Ticket) -> Result<(), RuntimeError> {
        let missing = code.features - self.features();
        if !missing.is_empty() {
            return Err(RuntimeError::MissingFeatures(missing));
        }
        for relocation in &code.relocations {
            if let RelocationKind::Entry(entry) = relocation.kind {
                self.entry(entry)?;
            }
        }
        let broken = code.assumptions.iter().find(|&&it| self.was_broken_since(it, ticket));
        broken.map_or(Ok(()), |&assumption| Err(RuntimeError::Broken(assumption)))
    }

    /// The bytes are those at the start of the code area's free part.
    fn write_batch(&self, batch: &Batch, bytes: &mut [u8]) {
        let mut end = 0;
        for record in &batch.0 {
            // SAFETY: the batch owns its records.
            let installed = unsafe { record.as_ref() };
            let start = installed.id.start() - self.code_area.next;
            let header = start - HEADER_BYTES;
            bytes[end..header].fill(PADDING);
            bytes[header..start].copy_from_slice(&record.expose_provenance().get().to_le_bytes());
            end = start + installed.code.bytes.len();
            bytes[start..end].copy_from_slice(&installed.code.bytes);
            self.relocate(installed, &mut bytes[start..end]);
        }
    }

    fn relocate(&self, installed: &Installed, bytes: &mut [u8]) {
        for relocation in &installed.code.relocations {
            let field = &mut bytes[relocation.offset as usize..];
            let target = match relocation.kind {
                RelocationKind::Entry(entry) => self.entries[entry].cell,
                RelocationKind::Object(row) => installed.objects + row as usize * WORD_BYTES,
                RelocationKind::ExitRoutine => {
                    let address = stubs::exit_routine as *const () as u64;
                    field[..WORD_BYTES].copy_from_slice(&address.to_le_bytes());
                    continue;
                }
            };
            let end = installed.id.start() + relocation.offset as usize + size_of::<i32>();
            let distance = target as i32 - end as i32;
            field[..size_of::<i32>()].copy_from_slice(&distance.to_le_bytes());
        }
    }

    fn register(&mut self, installed: &Installed) {
        let Installed { id, ref code, .. } = *installed;
        for (row, &(_, bits)) in code.objects.iter().enumerate() {
            self.space.object(installed, row).store(bits, Ordering::Relaxed);
        }
        if code.objects.iter().any(|&(ty, _)| ty == Type::Traced) {
            self.with_roots.push(id);
        }
        for &assumption in &code.assumptions {
            self.assumptions.entry(assumption).or_default().dependents.push(id);
        }
        self.functions.push(FunctionData { id, is_valid: true, entries: Vec::new() });
        self.statistics.functions += 1;
        self.statistics.code_bytes += code.bytes.len();
        self.statistics.metadata_bytes += code.metadata.bytes().len();
        self.statistics.exit_sites += code.metadata.decoder().exit_count();
    }
}

/// Owns records until they are published. Headers hold their addresses, which moving a `Box` would void.
#[derive(Default)]
struct Batch(SmallVec<[NonNull<Installed>; 1]>);

impl Drop for Batch {
    fn drop(&mut self) {
        for record in self.0.drain(..) {
            // SAFETY: it was leaked from a box, and nothing else has it.
            drop(unsafe { Box::from_raw(record.as_ptr()) });
        }
    }
}
