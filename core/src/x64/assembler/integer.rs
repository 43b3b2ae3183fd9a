//! Instructions on general registers, and control flow. Destinations come first.

use super::encoding::{OPERAND_SIZE_PREFIX, Op, REPEAT_NOT_PREFIX, REPEAT_PREFIX, number};
use super::{Assembler, Flag, Place, Size};
use crate::ir::Type;
use crate::regalloc::Register;

/// The discriminants of these enums are the digits that extend their opcodes.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(in crate::x64) enum Alu {
    Add = 0,
    Or = 1,
    And = 4,
    Sub = 5,
    Xor = 6,
    Compare = 7,
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(in crate::x64) enum Shift {
    RotateLeft = 0,
    RotateRight = 1,
    Left = 4,
    Right = 5,
    RightSigned = 7,
}

/// The last four work on `rdx:rax`.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(in crate::x64) enum Unary {
    Not = 2,
    Negate = 3,
    Multiply = 4,
    MultiplySigned = 5,
    Divide = 6,
    DivideSigned = 7,
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(in crate::x64) enum BitCount {
    Ones,
    TrailingZeros,
    LeadingZeros,
    /// `bsf`: for zero, it sets the zero flag and gives no result.
    LowestOne,
    /// `bsr`, likewise.
    HighestOne,
}

/// The instructions that trade a register with memory. The discriminants are their opcodes.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(in crate::x64) enum Swap {
    /// `xchg`.
    Always = 0x87,
    /// `xadd`: memory gets the sum.
    Adding = 0x0fc1,
    /// `cmpxchg`: memory gets the register if it equals `rax`, and `rax` gets what memory held.
    IfEqual = 0x0fb1,
}

/// The length of a full immediate for an operation on this type.
fn immediate_len(ty: Type) -> u8 {
    ty.bytes().min(4) as u8
}

impl Assembler {
    #[inline]
    pub(in crate::x64) fn mov(&mut self, size: Size, to: Register, from: Place) {
        self.encode(Op::new(0x8b).sized(size), number(to), from);
    }

    /// Loads a constant in the fewest bytes that leave the flags alone.
    #[inline]
    pub(in crate::x64) fn mov_immediate(&mut self, to: Register, bits: u64) {
        if let Ok(small) = u32::try_from(bits) {
            self.encode_short(0xb8, Size::Dword, to, &small.to_le_bytes());
        } else if let Ok(negative) = i32::try_from(bits as i64) {
            self.store_immediate(Type::I64, to.into(), negative);
        } else {
            self.encode_short(0xb8, Size::Qword, to, &bits.to_le_bytes());
        }
    }

    /// Reads a value of type `from_type` into the whole register.
    #[inline]
    pub(in crate::x64) fn zero_extend(&mut self, to: Register, from_type: Type, from: Place) {
        match from_type.bytes() {
            1 => self.encode(Op::new(0x0fb6).low_byte_of(from), number(to), from),
            2 => self.encode(Op::new(0x0fb7), number(to), from),
            _ => self.mov(Size::of(from_type), to, from),
        }
    }

    /// `from_type` must be narrower than `size`.
    pub(in crate::x64) fn sign_extend(
        &mut self,
        size: Size,
        to: Register,
        from_type: Type,
        from: Place,
    ) {
        let op = match from_type.bytes() {
            1 => Op::new(0x0fbe).low_byte_of(from),
            2 => Op::new(0x0fbf),
            _ => Op::new(0x63),
        };
        self.encode(op.sized(size), number(to), from);
    }

    /// `to` must be memory.
    #[inline]
    pub(in crate::x64) fn store(&mut self, ty: Type, to: Place, from: Register) {
        self.encode_to_memory(0x89, ty, to, from);
    }

    #[inline]
    fn encode_to_memory(&mut self, code: u32, ty: Type, to: Place, from: Register) {
        let op = Op::new(code).typed(ty);
        self.encode(
            if ty.bytes() == 1 { op.low_byte_of(from.into()) } else { op },
            number(from),
            to,
        );
    }

    /// Below 32 bits, `to` must be memory.
    #[inline]
    pub(in crate::x64) fn store_immediate(&mut self, ty: Type, to: Place, immediate: i32) {
        self.encode_with(Op::new(0xc7).typed(ty), 0, to, immediate, immediate_len(ty));
    }

    #[inline]
    pub(in crate::x64) fn lea(&mut self, size: Size, to: Register, address: Place) {
        self.encode(Op::new(0x8d).sized(size), number(to), address);
    }

    pub(in crate::x64) fn exchange(&mut self, a: Register, b: Register) {
        self.encode(Op::new(0x87).sized(Size::Qword), number(a), b.into());
    }

    /// Makes the next instruction atomic.
    pub(in crate::x64) fn lock(&mut self) {
        self.bytes(&[0xf0]);
    }

    /// It is atomic. `xchg` is so without the prefix.
    pub(in crate::x64) fn swap(&mut self, swap: Swap, ty: Type, memory: Place, register: Register) {
        if swap != Swap::Always {
            self.lock();
        }
        self.encode_to_memory(swap as u32, ty, memory, register);
    }

    #[inline]
    pub(in crate::x64) fn alu(&mut self, operation: Alu, size: Size, left: Register, right: Place) {
        self.encode(Op::new((operation as u32) << 3 | 3).sized(size), number(left), right);
    }

    /// `left` must be memory.
    pub(in crate::x64) fn alu_to_memory(
        &mut self,
        operation: Alu,
        ty: Type,
        left: Place,
        right: Register,
    ) {
        self.encode_to_memory((operation as u32) << 3 | 1, ty, left, right);
    }

    /// Below 32 bits, `left` must be memory.
    #[inline]
    pub(in crate::x64) fn alu_immediate(
        &mut self,
        operation: Alu,
        ty: Type,
        left: Place,
        right: i32,
    ) {
        let is_short = ty.bytes() > 1 && i8::try_from(right).is_ok();
        let (code, len) = if is_short { (0x83, 1) } else { (0x81, immediate_len(ty)) };
        self.encode_with(Op::new(code).typed(ty), operation as u8, left, right, len);
    }

    #[inline]
    pub(in crate::x64) fn test(&mut self, size: Size, left: Register, right: Place) {
        self.encode(Op::new(0x85).sized(size), number(left), right);
    }

    /// Only the zero flag is meaningful afterwards, which lets a small mask test a single byte.
    pub(in crate::x64) fn test_immediate(&mut self, size: Size, left: Place, mask: i32) {
        if u8::try_from(mask).is_ok() && !left.may_fault() {
            self.encode_with(Op::new(0xf6).low_byte_of(left), 0, left, mask, 1);
        } else {
            self.encode_with(Op::new(0xf7).sized(size), 0, left, mask, 4);
        }
    }

    pub(in crate::x64) fn bit_test(&mut self, size: Size, word: Register, bit: Register) {
        self.encode(Op::new(0x0fa3).sized(size), number(bit), word.into());
    }

    pub(in crate::x64) fn bit_test_immediate(&mut self, size: Size, word: Register, bit: u8) {
        self.encode_with(Op::new(0x0fba).sized(size), 4, word.into(), bit.into(), 1);
    }

    pub(in crate::x64) fn multiply(&mut self, size: Size, left: Register, right: Place) {
        self.encode(Op::new(0x0faf).sized(size), number(left), right);
    }

    pub(in crate::x64) fn multiply_immediate(
        &mut self,
        size: Size,
        to: Register,
        left: Place,
        right: i32,
    ) {
        let (code, len) = if i8::try_from(right).is_ok() { (0x6b, 1) } else { (0x69, 4) };
        self.encode_with(Op::new(code).sized(size), number(to), left, right, len);
    }

    pub(in crate::x64) fn unary(&mut self, operation: Unary, size: Size, operand: Place) {
        self.encode(Op::new(0xf7).sized(size), operation as u8, operand);
    }

    /// Fills `rdx` with the sign of `rax`.
    pub(in crate::x64) fn spread_sign(&mut self, size: Size) {
        self.bytes(if size == Size::Qword { &[0x48, 0x99] } else { &[0x99] });
    }

    pub(in crate::x64) fn shift_immediate(
        &mut self,
        operation: Shift,
        size: Size,
        word: Register,
        count: u8,
    ) {
        if count == 1 {
            self.encode(Op::new(0xd1).sized(size), operation as u8, word.into());
        } else {
            self.encode_with(
                Op::new(0xc1).sized(size),
                operation as u8,
                word.into(),
                count.into(),
                1,
            );
        }
    }

    pub(in crate::x64) fn shift_by_cl(&mut self, operation: Shift, size: Size, word: Register) {
        self.encode(Op::new(0xd3).sized(size), operation as u8, word.into());
    }

    /// BMI2's shifts. There are no such rotations.
    pub(in crate::x64) fn shift_by(
        &mut self,
        operation: Shift,
        size: Size,
        to: Register,
        word: Place,
        count: Register,
    ) {
        let prefix = match operation {
            Shift::Right => REPEAT_NOT_PREFIX,
            Shift::RightSigned => REPEAT_PREFIX,
            _ => OPERAND_SIZE_PREFIX,
        };
        self.encode_vex(
            Op::new(0x0f38f7).prefixed(prefix).sized(size),
            number(to),
            Some(count),
            word,
        );
    }

    /// BMI2's `rorx`.
    pub(in crate::x64) fn rotate_right_into(
        &mut self,
        size: Size,
        to: Register,
        word: Place,
        count: u8,
    ) {
        let op = Op::new(0x0f3af0).prefixed(REPEAT_NOT_PREFIX).sized(size);
        self.encode_vex(op.followed_by(count.into(), 1), number(to), None, word);
    }

    /// BMI2's `mulx`: the high half of the unsigned product with `rdx`.
    pub(in crate::x64) fn multiply_high(&mut self, size: Size, to: Register, factor: Place) {
        let op = Op::new(0x0f38f6).prefixed(REPEAT_NOT_PREFIX).sized(size);
        self.encode_vex(op, number(to), Some(to), factor);
    }

    /// BMI1's `andn`.
    pub(in crate::x64) fn and_not(
        &mut self,
        size: Size,
        to: Register,
        inverted: Register,
        word: Place,
    ) {
        self.encode_vex(Op::new(0x0f38f2).sized(size), number(to), Some(inverted), word);
    }

    pub(in crate::x64) fn byte_swap(&mut self, size: Size, word: Register) {
        self.encode_short(0x0fc8, size, word, &[]);
    }

    /// Into every level of the cache.
    pub(in crate::x64) fn prefetch(&mut self, address: Place) {
        self.encode(Op::new(0x0f18), 1, address);
    }

    pub(in crate::x64) fn count(
        &mut self,
        operation: BitCount,
        size: Size,
        to: Register,
        word: Place,
    ) {
        let (prefix, code) = match operation {
            BitCount::Ones => (REPEAT_PREFIX, 0x0fb8),
            BitCount::TrailingZeros => (REPEAT_PREFIX, 0x0fbc),
            BitCount::LeadingZeros => (REPEAT_PREFIX, 0x0fbd),
            BitCount::LowestOne => (0, 0x0fbc),
            BitCount::HighestOne => (0, 0x0fbd),
        };
        self.encode(Op::new(code).prefixed(prefix).sized(size), number(to), word);
    }

    /// Writes the low byte only.
    pub(in crate::x64) fn set_if(&mut self, flag: Flag, to: Register) {
        self.encode(Op::new(0x0f90 | u32::from(flag.0)).low_byte_of(to.into()), 0, to.into());
    }

    pub(in crate::x64) fn move_if(&mut self, flag: Flag, size: Size, to: Register, from: Place) {
        self.encode(Op::new(0x0f40 | u32::from(flag.0)).sized(size), number(to), from);
    }

    pub(in crate::x64) fn push(&mut self, register: Register) {
        self.encode_short(0x50, Size::Dword, register, &[]);
    }

    pub(in crate::x64) fn pop(&mut self, register: Register) {
        self.encode_short(0x58, Size::Dword, register, &[]);
    }

    pub(in crate::x64) fn push_immediate(&mut self, immediate: i32) {
        let (code, len) = if i8::try_from(immediate).is_ok() { (0x6a, 1) } else { (0x68, 4) };
        self.buffer.write(|out| _ = out.byte(code).part(immediate, len));
    }

    /// Jumps to where so many bytes had been [written](Self::written). No gap may lie between, so its length is known now.
    pub(in crate::x64) fn jump_directly(&mut self, target: u32) {
        let distance = |len: u32| target.wrapping_sub(self.written() + len) as i32;
        let (code, len) = if i8::try_from(distance(2)).is_ok() { (0xeb, 1) } else { (0xe9, 4) };
        let distance = distance(1 + u32::from(len));
        self.buffer.write(|out| _ = out.byte(code).part(distance, len));
    }

    pub(in crate::x64) fn leave(&mut self) {
        self.bytes(&[0xc9]);
    }

    pub(in crate::x64) fn ret(&mut self) {
        self.bytes(&[0xc3]);
    }

    /// `ud2`.
    pub(in crate::x64) fn crash(&mut self) {
        self.bytes(&[0x0f, 0x0b]);
    }

    /// `test eax, imm32`, whose immediate is still to be written.
    pub(in crate::x64) fn patch_point(&mut self) {
        self.bytes(&[0xa9, 0, 0, 0, 0]);
    }

    /// `endbr64`.
    pub(in crate::x64) fn landing_pad(&mut self) {
        self.bytes(&[0xf3, 0x0f, 0x1e, 0xfa]);
    }

    #[cfg(test)]
    pub(in crate::x64) fn no_op(&mut self, len: usize) {
        super::encoding::no_ops(len).for_each(|no_op| self.bytes(no_op));
    }
}
