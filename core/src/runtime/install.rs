//! Copies code into the reservation and fills in its relocations.
//!
//! All that can be refused happens before anything is recorded, so a refusal leaves no trace but
//! committed pages, which the next install uses.

use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ptr::NonNull;
use core::sync::atomic::Ordering;

use smallvec::SmallVec;

use super::enter::SignatureMasks;
use super::entry_pointers::PointerRecord;
use super::multimap::Multimap;
use super::space::{HEADER_BYTES, Installed, WORD_BYTES};
use super::{CodeId, FunctionData, Runtime, RuntimeError, Ticket, stubs};
use crate::Code;
use crate::ir::Type;
use crate::x64::abi::{DIRECT_CALL, DIRECT_JUMP};
use crate::x64::{Relocation, RelocationKind};

/// `int3`, for the gaps between functions.
const PADDING: u8 = 0xcc;

/// Records that are not published yet. Headers hold their addresses, which moving a `Box` would void.
type Batch = SmallVec<[NonNull<Installed>; 1]>;

/// Makes a branch through one of the code's words direct, if its target is in reach of code that is at `start`.
fn shorten_branch(code: &mut [u8], start: u64, branch: &Relocation, word: usize) {
    let is_call = matches!(branch.kind, RelocationKind::Call(_));
    let opcode = if is_call { DIRECT_CALL } else { DIRECT_JUMP };
    let target = u64::from_le_bytes(*code[word..].first_chunk().expect("the word is in the code"));
    let end = branch.offset as usize + opcode.len() + size_of::<i32>();
    if let Ok(distance) = i32::try_from(target.wrapping_sub(start + end as u64) as i64) {
        let (head, field) = code[branch.offset as usize..end].split_at_mut(opcode.len());
        head.copy_from_slice(&opcode);
        field.copy_from_slice(&distance.to_le_bytes());
    }
}

impl Runtime {
    /// Makes code ready to run. The ticket must be from before the embedder read the facts that the
    /// code assumes.
    pub fn install(&mut self, code: Code, ticket: Ticket) -> Result<CodeId, RuntimeError> {
        let batch = self.place([code], ticket)?;
        Ok(self.publish(batch[0]))
    }

    /// Installs all of the functions or none, with as few writes as can be.
    pub fn install_all(
        &mut self,
        codes: impl IntoIterator<Item = Code>,
        ticket: Ticket,
    ) -> Result<Vec<CodeId>, RuntimeError> {
        let batch = self.place(codes, ticket)?;
        Ok(batch.into_iter().map(|record| self.publish(record)).collect())
    }

    /// Installs the thunk of an entry pointer, which keeps its record alive.
    pub(super) fn install_thunk(
        &mut self,
        thunk: Code,
        pointer: Arc<PointerRecord>,
    ) -> Result<CodeId, RuntimeError> {
        let record = self.place([thunk], self.ticket())?[0];
        // SAFETY: nothing else can reach a record until it is published.
        unsafe { (*record.as_ptr()).pointer = Some(pointer) };
        Ok(self.publish(record))
    }

    /// Finds room for the functions, and writes them there.
    fn place(
        &mut self,
        codes: impl IntoIterator<Item = Code>,
        ticket: Ticket,
    ) -> Result<Batch, RuntimeError> {
        self.free_unused();
        let (mut batch, mut claimed) = (Batch::new(), Multimap::default());
        let reserved = codes.into_iter().try_for_each(|code| {
            self.check_calls(&code, &mut claimed)?;
            self.check_installable(&code, ticket)?;
            self.reserve(code, self.installs + batch.len() as u64).map(|record| batch.push(record))
        });
        if let Err(error) = reserved.and_then(|()| self.write(&batch)) {
            for record in batch.into_iter().rev() {
                // SAFETY: it was leaked from a box, and nothing else has it.
                self.give_back(&*unsafe { Box::from_raw(record.as_ptr()) });
            }
            return Err(error);
        }
        Ok(batch)
    }

    fn check_installable(&self, code: &Code, ticket: Ticket) -> Result<(), RuntimeError> {
        let missing = code.features - self.features();
        if !missing.is_empty() {
            return Err(RuntimeError::MissingFeatures(missing));
        }
        if self.secret.is_some() && !code.is_hardened {
            return Err(RuntimeError::NotHardened);
        }
        if code.awaits_handles {
            return Err(RuntimeError::UnresolvedHandles);
        }
        self.check_ticket(&code.assumptions, ticket)?;
        self.space.expect_faults_of(code)
    }

    fn reserve(&mut self, code: Code, number: u64) -> Result<NonNull<Installed>, RuntimeError> {
        let extent = self.code_area.take(Installed::extent_bytes(&code))?;
        let table = self.data_area.take(code.objects.len() * WORD_BYTES);
        let objects = table.inspect_err(|_| self.code_area.give_back(extent.clone()))?.start;
        let id =
            CodeId { number, start: (extent.start + HEADER_BYTES) as u32, runtime: self.identity };
        let (masks, (counters, pointer)) =
            (SignatureMasks::new(&code.parameters, &code), Default::default());
        Ok(Box::leak(Box::new(Installed { id, code, objects, counters, masks, pointer })).into())
    }

    pub(super) fn give_back(&mut self, installed: &Installed) {
        self.code_area.give_back(installed.extent());
        self.data_area.give_back(
            installed.objects..installed.objects + installed.code.objects.len() * WORD_BYTES,
        );
    }

    fn write(&mut self, batch: &Batch) -> Result<(), RuntimeError> {
        if batch.is_empty() {
            return Ok(());
        }
        self.code_area.commit(&self.space, self.code_area.top)?;
        self.data_area.commit(&self.space, self.data_area.top)?;
        self.bitmap_area.commit(&self.space, self.space.bitmap_end(self.code_area.top))?;
        // SAFETY: the batch owns its records.
        let extent = |record: &NonNull<Installed>| unsafe { record.as_ref() }.extent();
        let mut image =
            Vec::with_capacity(batch.iter().map(|installed| extent(installed).len()).sum());
        batch.iter().for_each(|&record| self.append_image(record, &mut image));
        let mut rest = &image[..];
        let runs = batch.chunk_by(|one, next| extent(one).end == extent(next).start).map(|run| {
            let (start, bytes) =
                (extent(&run[0]).start, run.iter().map(|installed| extent(installed).len()).sum());
            (start, rest.split_off(..bytes).expect("the image has them all"))
        });
        // SAFETY: the extents have just been committed, and no thread can be in them.
        Ok(unsafe { self.space.host.write_code(&runs.collect::<SmallVec<[_; 1]>>()) }?)
    }

    /// The header, the relocated code, and padding.
    fn append_image(&self, record: NonNull<Installed>, image: &mut Vec<u8>) {
        // SAFETY: the batch owns its records.
        let (installed, header) = (unsafe { record.as_ref() }, image.len());
        image.extend(record.expose_provenance().get().to_le_bytes());
        image.extend_from_slice(&installed.code.bytes);
        image.resize(header + installed.extent().len(), PADDING);
        for relocation in &installed.code.relocations {
            let code = &mut image[header + HEADER_BYTES..];
            let field = &mut code[relocation.offset as usize..];
            let target = match relocation.kind {
                RelocationKind::Entry(number) => self.entries[number as usize].cell,
                RelocationKind::Object(row) => installed.objects + row as usize * WORD_BYTES,
                RelocationKind::JumpTable(len) => {
                    let start = self.space.address(installed.id.start());
                    for word in &mut field.as_chunks_mut().0[..len as usize] {
                        *word = (start + u64::from_le_bytes(*word)).to_le_bytes();
                    }
                    continue;
                }
                RelocationKind::Call(word) | RelocationKind::Jump(word) => {
                    let start = self.space.address(installed.id.start());
                    shorten_branch(code, start, relocation, word as usize);
                    continue;
                }
                RelocationKind::ExitRoutine => {
                    let address = stubs::exit_routine_for(&installed.code);
                    field[..WORD_BYTES].copy_from_slice(&address.to_le_bytes());
                    continue;
                }
            };
            let end = installed.id.start() + relocation.offset as usize + size_of::<i32>();
            let distance = target as i32 - end as i32;
            field[..size_of::<i32>()].copy_from_slice(&distance.to_le_bytes());
        }
    }

    fn publish(&mut self, record: NonNull<Installed>) -> CodeId {
        // SAFETY: the record lives until the space is told to withdraw it.
        let installed @ &Installed { id, ref code, .. } = unsafe { record.as_ref() };
        for (row, &(_, bits)) in code.objects.iter().enumerate() {
            self.space.object(installed, row).store(bits, Ordering::Relaxed);
        }
        if code.objects.iter().any(|&(ty, _)| ty == Type::Traced) {
            self.with_roots.insert(id.index(), id.start());
        }
        for &assumption in &code.assumptions {
            self.dependents.insert(assumption.0 as usize, id.start());
        }
        self.functions.insert(id, FunctionData::default());
        self.add_caller(code);
        self.installs += 1;
        self.statistics.count(code, usize::wrapping_add);
        // SAFETY: the record is a leaked box, its header is written and the bitmap is committed.
        unsafe { self.space.publish(record) };
        id
    }
}
