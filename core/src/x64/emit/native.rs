//! What a call of C or Rust needs beyond a call of compiled code, on either side of the `call` itself.
//!
//! The arguments are already in place, as a compiled callee would take them, and are converted where they are. The
//! allocator need not know: the call clobbers every register that is used here, and the callee owns its stack words.

use super::moves::is_vector;
use super::{Emission, register_of};
use crate::ir::{Declaration, Pair, Sign, Type};
use crate::regalloc::Step;
use crate::x64::abi::{Assigner, FLOAT_ARGUMENTS, FLOAT_SCRATCH, RAX, RDX, RSP, xmm};
use crate::x64::assembler::{Alu, FloatOperation, Place, Precision, Shift, Size};

impl Emission<'_> {
    /// Widens the arguments that C would, and says in `al` how many vector registers they take. Only a variadic
    /// callee reads that, but setting it always means that no declaration can forget to.
    pub(super) fn adapt_arguments(&mut self, callee: &Declaration) {
        let (mut assigner, mut signs) = (Assigner::arguments(), callee.prototype.signs.iter());
        let (fixed, mut floats) = (callee.prototype.variadic_after.unwrap_or(usize::MAX), 0);
        for (number, &ty) in callee.signature.parameters.iter().enumerate() {
            let place = assigner.next(ty).map_or_else(|offset| Place::at(RSP, offset), Place::from);
            floats += usize::from(ty.is_float());
            if Sign::is_needed_by(ty) && signs.next() == Some(&Sign::Signed) {
                self.widen_signed(ty, place);
            } else if ty == Type::F32 && number >= fixed {
                self.widen_float(place);
            }
        }
        match floats.min(FLOAT_ARGUMENTS.len()) {
            0 => self.asm.alu(Alu::Xor, Size::Dword, RAX, RAX.into()),
            registers => self.asm.mov_immediate(RAX, registers as u64),
        }
    }

    fn widen_signed(&mut self, ty: Type, place: Place) {
        if let Place::Register(register) = place {
            return self.asm.sign_extend(Size::Qword, register, ty, place);
        }
        self.asm.sign_extend(Size::Qword, RAX, ty, place);
        self.asm.store(Type::I64, place, RAX);
    }

    fn widen_float(&mut self, place: Place) {
        if let Place::Register(register) = place {
            return self.asm.float(FloatOperation::Resize, Precision::Single, register, place);
        }
        self.asm.float(FloatOperation::Resize, Precision::Single, FLOAT_SCRATCH, place);
        self.asm.float_store(Precision::Double, place, FLOAT_SCRATCH);
    }

    /// Leaves the results as a compiled callee would have.
    pub(super) fn adapt_results(&mut self, step: &Step, callee: &Declaration) {
        let results = &callee.signature.results;
        if callee.prototype.pair == Some(Pair::Packed) && Pair::is_needed_by(results) {
            self.unpack(results[0], results[1]);
        }
        // System V leaves the upper bits of a narrow result undefined.
        let locations = step.operands.of(&self.allocation.locations);
        for (operand, &location) in self.input.program.operands_of(step).iter().zip(locations) {
            let ty = self.function[operand.value].ty;
            if !operand.constraint.is_use() && !ty.is_float() && ty.bits() < u64::BITS {
                self.asm.zero_extend(register_of(location), ty, register_of(location).into());
            }
        }
    }

    /// Gives each field of a struct of one word its own register. The word is in `xmm0` if both are floats, and
    /// otherwise in `rax`.
    fn unpack(&mut self, first: Type, second: Type) {
        if first.is_float() && second.is_float() {
            self.asm.float_to_bits(Size::Qword, RAX, xmm(0));
        }
        let second_offset = first.bytes().next_multiple_of(second.bytes());
        self.asm.mov(Size::Qword, RDX, RAX.into());
        self.asm.shift_immediate(Shift::Right, Size::Qword, RDX, (second_offset * u8::BITS) as u8);
        let mut assigner = Assigner::results();
        for (ty, from) in [(first, RAX), (second, RDX)] {
            match assigner.next(ty) {
                Ok(to) if is_vector(to) => self.asm.bits_to_float(Size::Dword, to, from),
                Ok(to) if to != from => self.asm.mov(Size::Dword, to, from.into()),
                _ => {}
            }
        }
    }
}
