//! Emits a suspension: the live values go to the embedder's buffer, and the function returns. Resuming calls the
//! next instruction as a function, which makes a new frame and fetches them again.
//!
//! The buffer's first word is that instruction's address, or zero once it has been called. The rest mirrors the frame's spill slots, so the
//! metadata of a safepoint describes a sleeping generator just as it does a frame.

use super::Emission;
use crate::ir::Type;
use crate::regalloc::{Location, Step};
use crate::x64::Resumption;
use crate::x64::abi::{R11, RAX, RBP, RDI, RSI, WORD};
use crate::x64::assembler::{Place, Size};

impl Emission<'_> {
    /// The buffer is in `rdi`, and the yielded values are where results go.
    pub(super) fn suspend(&mut self, step: &Step) {
        let frame_pointer = -self.frame.spill_offset(self.allocation.slot_count);
        let signature = &self.schema[self.function[step.source].callee()].signature;
        self.code.resumption = Some(Resumption {
            buffer_bytes: (self.allocation.slot_count + 1) * WORD as u32,
            frame_pointer: frame_pointer as u32,
            sent: signature.results.iter().copied().collect(),
        });
        let live = self.position.placements[0].roots.of(&self.allocation.roots);
        for &value in live {
            let offset = self.frame_offset(Location::Home(value));
            let ty = if self.function[value].ty.bytes() > 4 { Type::I64 } else { Type::I32 };
            self.asm.mov(Size::of(ty), R11, Place::at(RBP, offset));
            self.asm.store(Type::I64, Place::at(RDI, frame_pointer + offset), R11);
        }
        let resumed = self.asm.label();
        let address = self.asm.jump_table([resumed].into_iter());
        self.asm.mov(Size::Qword, R11, address);
        self.asm.store(Type::I64, Place::at(RDI, 0), R11);
        self.epilogue();

        self.asm.bind(resumed);
        self.record_call(step, 0);
        self.prologue();
        self.asm.store_immediate(Type::I64, Place::at(RDI, 0), 0);
        for &value in live {
            let offset = self.frame_offset(Location::Home(value));
            self.asm.mov(Size::Qword, R11, Place::at(RDI, frame_pointer + offset));
            self.asm.store(Type::I64, Place::at(RBP, offset), R11);
        }
        // Every other sent value has arrived in the register of the result that it is.
        self.asm.mov(Size::Qword, RAX, RSI.into());
    }
}
