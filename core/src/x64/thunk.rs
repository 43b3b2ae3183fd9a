//! The few instructions at an entry pointer: all that depends on its signature, and on where its context is.
//!
//! A thunk starts a frame, turns C's register arguments into those of compiled code, and jumps to a stub of the runtime's
//! with the pointer's record in `r10` and the context in `r11`. It changes no other callee-saved register than `rbp`, so the
//! one rule in `unwind` holds for it. `r15` is not the context yet, so it must never fault: it writes only the word beside
//! its return address, and leaves the copying of arguments on the stack to the stub.

use super::MachineCode;
use super::abi::{Assigner, R10, R11, RBP, RDI, RSP, WORD};
use super::assembler::{Assembler, Place, Size};
use crate::ir::Type;

/// The saved frame pointer and the return address, which lie below the arguments on the stack.
const LINK_BYTES: i32 = 2 * WORD;

/// Where a thunk finds the context.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ThunkContext {
    FirstArgument,
    Constant(u64),
    LoadedFrom(u64),
}

/// The words on the stack that C has passed, numbered from one.
#[derive(Clone, Copy, Default)]
pub(crate) struct StackWords {
    pub(crate) count: usize,
    /// The one that compiled code takes in a register, since the context has left one free. Zero if there is none.
    pub(crate) skipped: usize,
}

/// A thunk that has its arguments in place, and has yet to be told where to go.
pub(crate) struct Thunk {
    asm: Assembler,
    pub(crate) stack_words: StackWords,
}

impl Thunk {
    pub(crate) fn new(
        parameters: impl Iterator<Item = Type>,
        context: ThunkContext,
        has_retpolines: bool,
    ) -> Self {
        let mut asm = Assembler::default();
        asm.has_retpolines = has_retpolines;
        asm.reset(0);
        asm.landing_pad();
        asm.push(RBP);
        asm.mov(Size::Qword, RBP, RSP.into());
        let (mut given, mut taken, mut skipped) = (Assigner::arguments(), Assigner::arguments(), 0);
        match context {
            ThunkContext::FirstArgument => {
                _ = given.next(Type::I64);
                asm.mov(Size::Qword, R11, RDI.into());
            }
            ThunkContext::Constant(address) => asm.mov_immediate(R11, address),
            ThunkContext::LoadedFrom(address) => {
                asm.mov_immediate(R11, address);
                asm.mov(Size::Qword, R11, Place::at(R11, 0));
            }
        }
        for ty in parameters {
            let from = given.next(ty);
            let Some(to) = taken.next(ty).ok().filter(|_| !ty.is_float()) else { continue };
            let place = from.map(Place::from).unwrap_or_else(|offset| {
                skipped = (offset / WORD) as usize + 1;
                Place::at(RBP, LINK_BYTES + offset)
            });
            // System V leaves the upper bits of a narrow argument undefined.
            if ty.bits() < u64::BITS {
                asm.zero_extend(to, ty, place);
            } else if from != Ok(to) {
                asm.mov(Size::Qword, to, place);
            }
        }
        let count = (given.stack_bytes / WORD) as usize;
        Self { asm, stack_words: StackWords { count, skipped } }
    }

    /// Leaves `frame_bytes` below the frame pointer, and a word more if the stack is then aligned after the stub's copies.
    pub(crate) fn finish(self, record: u64, stub: u64, frame_bytes: usize) -> MachineCode {
        let (Self { mut asm, stack_words }, mut code) = (self, MachineCode::default());
        let copies = stack_words.count - usize::from(stack_words.skipped > 0);
        let padding = copies as i32 % 2 * WORD;
        asm.lea(Size::Qword, RSP, Place::at(RBP, -(frame_bytes as i32) - padding));
        asm.mov_immediate(R10, record);
        let stub = asm.constant(stub);
        asm.jump_to(stub);
        code.instruction_bytes = asm.finish(&mut code.bytes, &mut code.relocations);
        code
    }
}
