//! Scalar float instructions. Destinations come first.
//!
//! With AVX all of them get its encoding, since some processors stall on a mixture with SSE's. None writes more than 128
//! bits, so the upper halves stay clean and no `vzeroupper` is needed.

use super::encoding::{OPERAND_SIZE_PREFIX, Op, REPEAT_NOT_PREFIX, REPEAT_PREFIX, number};
use super::{Assembler, Place, Size};
use crate::ir::Type;
use crate::regalloc::Register;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(in crate::x64) enum Precision {
    Single,
    Double,
}

impl Precision {
    /// The one that covers a type's bits.
    #[inline]
    pub(in crate::x64) fn of(ty: Type) -> Precision {
        if ty.bits() > 32 { Precision::Double } else { Precision::Single }
    }

    fn scalar(self, code: u8) -> Op {
        let prefix = if self == Precision::Double { REPEAT_NOT_PREFIX } else { REPEAT_PREFIX };
        Op::new(0x0f00 | u32::from(code)).prefixed(prefix)
    }
}

/// The discriminants are the opcodes.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(in crate::x64) enum FloatOperation {
    /// From memory only: between registers it would merge.
    Load = 0x10,
    SquareRoot = 0x51,
    Add = 0x58,
    Multiply = 0x59,
    /// From this precision to the other.
    Resize = 0x5a,
    Subtract = 0x5c,
    /// The right operand, if they are equal or unordered.
    Minimum = 0x5d,
    Divide = 0x5e,
    Maximum = 0x5f,
}

/// Operations on all 16 bytes. In memory those must be aligned.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(in crate::x64) enum FloatLogic {
    Copy = 0x28,
    And = 0x54,
    Or = 0x56,
    Xor = 0x57,
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(in crate::x64) enum Rounding {
    ToEven = 0,
    Down = 1,
    Up = 2,
    ToZero = 3,
}

/// Which operand of a fused multiply-add gives way to the result. The discriminants are the opcodes.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(in crate::x64) enum Overwritten {
    Factor = 0xa9,
    Addend = 0xb9,
}

impl Assembler {
    /// `kept` is the register that AVX names besides: the left operand, or what the rest of the result comes from.
    fn vector(&mut self, op: Op, reg: Register, kept: Option<Register>, place: Place) {
        if self.has_avx {
            self.encode_vex(op, number(reg), kept, place);
        } else {
            debug_assert!(kept.is_none_or(|kept| kept == reg));
            self.encode(op, number(reg), place);
        }
    }

    pub(in crate::x64) fn float(
        &mut self,
        operation: FloatOperation,
        precision: Precision,
        left: Register,
        right: Place,
    ) {
        let kept = (operation != FloatOperation::Load).then_some(left);
        self.vector(precision.scalar(operation as u8), left, kept, right);
    }

    /// Without AVX, `to` must be `left`.
    pub(in crate::x64) fn float_into(
        &mut self,
        operation: FloatOperation,
        precision: Precision,
        to: Register,
        left: Register,
        right: Place,
    ) {
        self.vector(precision.scalar(operation as u8), to, Some(left), right);
    }

    /// FMA. The operand that `to` holds at first is the addend or a factor, and `last` is the one that is left.
    pub(in crate::x64) fn multiply_add(
        &mut self,
        overwritten: Overwritten,
        precision: Precision,
        to: Register,
        factor: Register,
        last: Place,
    ) {
        let size = if precision == Precision::Double { Size::Qword } else { Size::Dword };
        let op = Op::new(0x0f3800 | overwritten as u32).prefixed(OPERAND_SIZE_PREFIX).sized(size);
        self.encode_vex(op, number(to), Some(factor), last);
    }

    pub(in crate::x64) fn float_store(&mut self, precision: Precision, to: Place, from: Register) {
        self.vector(precision.scalar(0x11), from, None, to);
    }

    pub(in crate::x64) fn float_logic(
        &mut self,
        operation: FloatLogic,
        left: Register,
        right: Place,
    ) {
        let kept = (operation != FloatLogic::Copy).then_some(left);
        self.vector(Op::new(0x0f00 | operation as u32), left, kept, right);
    }

    /// Sets the flags as an unsigned comparison does, and all three of zero, parity and carry for NaN.
    pub(in crate::x64) fn float_compare(
        &mut self,
        precision: Precision,
        left: Register,
        right: Place,
    ) {
        let prefix = if precision == Precision::Double { OPERAND_SIZE_PREFIX } else { 0 };
        self.vector(Op::new(0x0f2e).prefixed(prefix), left, None, right);
    }

    /// SSE4.1.
    pub(in crate::x64) fn round(
        &mut self,
        rounding: Rounding,
        precision: Precision,
        to: Register,
        from: Place,
    ) {
        const NO_INEXACT: i32 = 8;
        let op = Op::new(0x0f3a0a + precision as u32).prefixed(OPERAND_SIZE_PREFIX);
        self.vector(op.followed_by(rounding as i32 | NO_INEXACT, 1), to, Some(to), from);
    }

    pub(in crate::x64) fn integer_to_float(
        &mut self,
        precision: Precision,
        to: Register,
        size: Size,
        from: Place,
    ) {
        self.vector(precision.scalar(0x2a).sized(size), to, Some(to), from);
    }

    pub(in crate::x64) fn float_to_integer(
        &mut self,
        size: Size,
        to: Register,
        precision: Precision,
        from: Place,
    ) {
        self.vector(precision.scalar(0x2c).sized(size), to, None, from);
    }

    pub(in crate::x64) fn bits_to_float(&mut self, size: Size, to: Register, from: Register) {
        self.vector(
            Op::new(0x0f6e).prefixed(OPERAND_SIZE_PREFIX).sized(size),
            to,
            None,
            from.into(),
        );
    }

    pub(in crate::x64) fn float_to_bits(&mut self, size: Size, to: Register, from: Register) {
        self.vector(
            Op::new(0x0f7e).prefixed(OPERAND_SIZE_PREFIX).sized(size),
            from,
            None,
            to.into(),
        );
    }
}
