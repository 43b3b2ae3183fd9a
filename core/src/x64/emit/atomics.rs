//! Emits locked instructions.
//!
//! One on 8 or 16 bits leaves the rest of its register alone, so a register that goes in extended with zeros comes out so.

use super::Emission;
use crate::ir::Type;
use crate::x64::abi::{RAX, RDX, RSP};
use crate::x64::assembler::{Alu, Flag, Place, Size, Swap, Unary};
use crate::x64::recipe::Atomic;

impl Emission<'_> {
    #[inline(never)]
    pub(super) fn atomic(&mut self, atomic: Atomic, ty: Type) {
        if let Atomic::Update(operation, source) = atomic {
            self.asm.lock();
            return self.update(operation, ty, source);
        }
        let (address, size) = (self.take_address(), Size::of(ty));
        match atomic {
            Atomic::CompareAndSwap => {
                let (_in_rax, new) = (self.take(), self.take_register());
                self.asm.swap(Swap::IfEqual, ty, address, new);
            }
            Atomic::Retry(operation) => {
                let (value, again) = (self.take_place(), self.asm.label());
                self.asm.zero_extend(RAX, ty, address);
                self.asm.bind(again);
                self.asm.mov(size, RDX, RAX.into());
                self.asm.alu(operation, size, RDX, value);
                self.asm.swap(Swap::IfEqual, ty, address, RDX);
                self.asm.jump_if(Flag::EQUAL.negated(), again);
            }
            _ => {
                let to = self.take_result();
                self.take_into(ty, to);
                if atomic == Atomic::Add(Alu::Sub) {
                    self.asm.unary(Unary::Negate, size, to.into());
                    if ty.bits() < u32::BITS {
                        self.asm.zero_extend(to, ty, to.into());
                    }
                }
                let swap = if atomic == Atomic::Exchange { Swap::Always } else { Swap::Adding };
                self.asm.swap(swap, ty, address, to);
            }
        }
    }

    /// A locked instruction that changes nothing orders ordinary memory as `mfence` does, and is faster.
    #[inline(never)]
    pub(super) fn fence(&mut self) {
        self.asm.lock();
        self.asm.alu_immediate(Alu::Or, Type::I32, Place::at(RSP, 0), 0);
    }
}
