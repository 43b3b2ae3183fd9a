//! Emits the recipes that compute one value.
//!
//! Recipes have three addresses and most instructions two. The result may be in the register of any
//! operand that is not late, so each sequence reads those before it first writes the result.

use super::Emission;
use super::moves::is_vector;
use crate::ir::{Scale, SiteId, Type};
use crate::regalloc::{Location, Register, Step};
use crate::x64::CpuFeatures;
use crate::x64::abi::{RDX, RSP};
use crate::x64::assembler::{
    Alu, BitCount, Flag, FloatLogic, FloatOperation, Overwritten, Place, Precision, Shift, Size,
    Unary,
};
use crate::x64::recipe::{Binary, Recipe, Source};

impl Emission<'_> {
    #[inline(always)]
    pub(super) fn compute(&mut self, step: &Step, recipe: &Recipe) {
        let (to, ty) = (self.take_result(), self.function[step.source].ty);
        let size = Size::of(ty);
        match *recipe {
            Recipe::SignExtend(from_type, source) => {
                let from = self.take_memory_or_operand(source);
                self.asm.sign_extend(size, to, from_type, from);
                if ty == Type::I16 {
                    self.asm.zero_extend(to, ty, to.into());
                }
            }
            Recipe::Lea => {
                let address = self.take_address();
                self.asm.lea(size, to, address);
            }
            Recipe::StackPointer => self.asm.mov(size, to, RSP.into()),
            Recipe::Binary(operation, size, right, Some(flag)) => {
                let stub = self.exit(self.site_of(step));
                let (left, right) = (self.take(), self.take_source(right));
                self.binary(operation, size, to, left, right);
                self.asm.jump_if(flag, stub);
            }
            Recipe::Unary(operation) => {
                self.take_into(ty, to);
                self.asm.unary(operation, size, to.into());
            }
            Recipe::Shift(operation, count) => self.shift(operation, ty, to, count),
            Recipe::ShiftAnyRegister(operation) => {
                let (word, count) = (self.take_place(), self.take_register());
                self.asm.shift_by(operation, size, to, word, count);
            }
            Recipe::AndNot => {
                let (inverted, word) = (self.take_register(), self.take_place());
                self.asm.and_not(size, to, inverted, word);
            }
            Recipe::MultiplyHigh => {
                let (_in_rdx, factor) = (self.take(), self.take_place());
                self.asm.multiply_high(size, to, factor);
            }
            Recipe::ByteSwap => {
                self.take_into(ty, to);
                self.asm.byte_swap(size, to);
            }
            Recipe::Count(operation) => self.count(operation, ty, to),
            Recipe::Wide(operation) => self.wide(operation, size, self.site_of(step)),
            Recipe::Boolean(check) => self.boolean(to, check),
            Recipe::Select(check) => self.select(ty, to, check),
            _ => self.compute_float(ty, to, *recipe),
        }
    }

    #[inline(never)]
    fn compute_float(&mut self, ty: Type, to: Register, recipe: Recipe) {
        let precision = Precision::of(ty);
        match recipe {
            Recipe::FloatBinary(operation, right) => {
                let (left, right) = (self.take_register(), self.take_memory_or_operand(right));
                self.asm.float_into(operation, precision, to, left, right);
            }
            Recipe::MultiplyAdd => self.multiply_add(ty, to),
            Recipe::FloatUnary(operation, from_precision) => {
                let from = self.take_breaking_dependence(to);
                self.asm.float(operation, from_precision, to, from);
            }
            Recipe::Round(rounding) => {
                let from = self.take_breaking_dependence(to);
                self.asm.round(rounding, precision, to, from);
            }
            Recipe::IntegerToFloat(size) => {
                let from = self.take_breaking_dependence(to);
                self.asm.integer_to_float(precision, to, size, from);
            }
            Recipe::FloatToInteger(from_precision) => {
                let from = self.take_place();
                self.asm.float_to_integer(Size::of(ty), to, from_precision, from);
            }
            Recipe::FloatNegate => self.mask_float(FloatLogic::Xor, ty, to, ty.sign_bit()),
            Recipe::FloatAbsolute => self.mask_float(FloatLogic::And, ty, to, ty.sign_bit() - 1),
            Recipe::FloatMinMax(operation) => self.min_or_max(operation, ty, to),
            _ => unreachable!("the recipe has no result"),
        }
    }

    fn multiply_add(&mut self, ty: Type, to: Register) {
        let (left, right, precision) =
            (self.take_register(), self.take_register(), Precision::of(ty));
        if to == left || to == right {
            let (other, addend) = (if to == left { right } else { left }, self.take_place());
            self.asm.multiply_add(Overwritten::Factor, precision, to, other, addend);
        } else {
            self.take_into(ty, to);
            self.asm.multiply_add(Overwritten::Addend, precision, to, left, right.into());
        }
    }

    #[inline]
    pub(super) fn take_into(&mut self, ty: Type, to: Register) {
        let from = self.take();
        self.load_clobbering_flags(ty, to, from);
    }

    #[inline]
    pub(super) fn take_memory_or_operand(&mut self, source: Source) -> Place {
        self.take_source(source)
            .unwrap_or_else(|immediate| self.asm.constant(i64::from(immediate) as u64))
    }

    /// For an instruction that keeps the upper part of its destination, and so would wait for it.
    fn take_breaking_dependence(&mut self, to: Register) -> Place {
        let from = self.take_place();
        if from != Place::Register(to) {
            self.asm.float_logic(FloatLogic::Xor, to, to.into());
        }
        from
    }

    #[inline]
    pub(super) fn copy(&mut self, step: &Step, from_type: Type, source: Source) {
        let (to, size) = (self.take_result(), Size::of(from_type));
        match self.take_memory_or_operand(source) {
            Place::Register(from) if is_vector(to) && is_vector(from) => {
                self.load(from_type, to, Location::Register(from));
            }
            Place::Register(from) if is_vector(to) => self.asm.bits_to_float(size, to, from),
            Place::Register(from) if is_vector(from) => self.asm.float_to_bits(size, to, from),
            Place::Register(from) if self.keeps_every_bit(step, from_type) => {
                self.load(from_type, to, Location::Register(from));
            }
            from if is_vector(to) => self.load_from(from_type, to, from),
            from => self.asm.zero_extend(to, from_type, from),
        }
    }

    /// Whether the step's operand has no bits beyond those of `kept`.
    fn keeps_every_bit(&self, step: &Step, kept: Type) -> bool {
        self.function[self.input.program.operands_of(step)[0].value].ty.bits() <= kept.bits()
    }

    /// An operation whose flags nothing reads.
    #[inline(always)]
    pub(super) fn operate(&mut self, operation: Binary, size: Size, right: Source) {
        let (to, left, right) = (self.take_result(), self.take(), self.take_source(right));
        if !self.operate_by_lea(operation, size, to, left, right) {
            self.binary(operation, size, to, left, right);
        }
    }

    /// Says whether an address has done the job, without a copy or in fewer cycles.
    #[inline]
    fn operate_by_lea(
        &mut self,
        operation: Binary,
        size: Size,
        to: Register,
        left: Location,
        right: Result<Place, i32>,
    ) -> bool {
        let address = match (operation, left, right) {
            (Binary::Multiply, Location::Register(left), Err(factor @ (3 | 5 | 9))) => {
                Place::indexed(left, left, Scale::ALL[factor.ilog2() as usize])
            }
            (_, Location::Register(left), _) if left == to => return false,
            (Binary::Alu(Alu::Add), Location::Register(left), Err(offset)) => {
                Place::at(left, offset)
            }
            (Binary::Alu(Alu::Add), Location::Register(left), Ok(Place::Register(right)))
                if right != to =>
            {
                Place::indexed(left, right, Scale::One)
            }
            _ => return false,
        };
        self.asm.lea(size, to, address);
        true
    }

    /// Leaves the flags as the operation sets them.
    #[inline(always)]
    pub(super) fn binary(
        &mut self,
        operation: Binary,
        size: Size,
        to: Register,
        left: Location,
        right: Result<Place, i32>,
    ) {
        let ty = size.as_type();
        let right = match (operation, right) {
            (Binary::Multiply, Err(factor)) => {
                let left = self.place(left);
                return self.asm.multiply_immediate(size, to, left, factor);
            }
            (_, Ok(Place::Register(right))) if right == to => Ok(self.place(left)),
            _ => {
                self.load_clobbering_flags(ty, to, left);
                right
            }
        };
        match (operation, right) {
            (Binary::Alu(operation), Err(right)) => {
                self.asm.alu_immediate(operation, ty, to.into(), right)
            }
            (Binary::Alu(operation), Ok(right)) => self.asm.alu(operation, size, to, right),
            (Binary::Multiply, Ok(right)) => self.asm.multiply(size, to, right),
            (Binary::Float(operation), Ok(right)) => {
                self.asm.float(operation, Precision::of(ty), to, right)
            }
            (_, Err(_)) => unreachable!("floats have no immediates"),
        }
        if let Binary::Alu(_) = operation {
            self.flagged = Some((self.asm.written(), to, size));
        }
    }

    fn shift(&mut self, operation: Shift, ty: Type, to: Register, count: Source) {
        let (word, size) = (self.take(), Size::of(ty));
        if let (Source::Immediate(count), Location::Register(word)) = (count, word)
            && word != to
        {
            // These need no copy.
            let has_rorx = self.options.features.contains(CpuFeatures::BMI2);
            match operation {
                Shift::Left if count == 1 => {
                    return self.asm.lea(size, to, Place::indexed(word, word, Scale::One));
                }
                Shift::RotateLeft | Shift::RotateRight if has_rorx => {
                    let count = if operation == Shift::RotateLeft { -count } else { count };
                    return self.asm.rotate_right_into(
                        size,
                        to,
                        word.into(),
                        count as u8 % ty.bits() as u8,
                    );
                }
                _ => {}
            }
        }
        self.load_clobbering_flags(ty, to, word);
        match count {
            Source::Immediate(count) => self.asm.shift_immediate(operation, size, to, count as u8),
            _ => self.asm.shift_by_cl(operation, size, to),
        }
    }

    fn count(&mut self, operation: BitCount, ty: Type, to: Register) {
        let (word, width) = (self.take_place(), ty.bits() as i32);
        self.asm.count(operation, Size::of(ty), to, word);
        // The index of the highest one, inverted within the width, is the number of zeros above it.
        let (for_zero, inversion) = match operation {
            BitCount::LowestOne => (width, None),
            BitCount::HighestOne => (2 * width - 1, Some(width - 1)),
            _ => return,
        };
        let for_zero = self.asm.constant(for_zero as u64);
        self.asm.move_if(Flag::EQUAL, Size::Dword, to, for_zero);
        if let Some(mask) = inversion {
            self.asm.alu_immediate(Alu::Xor, Type::I32, to.into(), mask);
        }
    }

    fn wide(&mut self, operation: Unary, size: Size, site: SiteId) {
        let may_fault = self.expect_fault(site);
        let (_in_rax, right) = (self.take(), self.take_place());
        match operation {
            Unary::Divide => self.asm.alu(Alu::Xor, Size::Dword, RDX, RDX.into()),
            Unary::DivideSigned => self.asm.spread_sign(size),
            _ => {}
        }
        if may_fault {
            self.asm.note_fault();
        }
        self.asm.unary(operation, size, right);
    }

    fn mask_float(&mut self, operation: FloatLogic, ty: Type, to: Register, mask: u64) {
        self.take_into(ty, to);
        let mask = self.asm.vector_constant(mask);
        self.asm.float_logic(operation, to, mask);
    }

    /// The processor's minimum and maximum are right but for NaN and for zeros of different sign.
    fn min_or_max(&mut self, operation: FloatOperation, ty: Type, to: Register) {
        self.take_into(ty, to);
        let (right, precision) = (self.take_place(), Precision::of(ty));
        let [differ, unordered, done] = [(); 3].map(|()| self.asm.label());
        self.asm.float_compare(precision, to, right);
        self.asm.jump_if(Flag::EQUAL.negated(), differ);
        self.asm.jump_if(Flag::PARITY, unordered);
        let merge_signs =
            if operation == FloatOperation::Minimum { FloatLogic::Or } else { FloatLogic::And };
        self.asm.float_logic(merge_signs, to, right);
        self.asm.jump(done);
        self.asm.bind(unordered);
        self.asm.float(FloatOperation::Add, precision, to, right);
        self.asm.jump(done);
        self.asm.bind(differ);
        self.asm.float(operation, precision, to, right);
        self.asm.bind(done);
    }
}
