//! Constants, and the operations that compute a value from others.

use super::{Builder, IntoSite};
use crate::ir::{
    Arithmetic, Condition, Fault, FloatCondition, Form, Instruction, Opcode, Type, Value,
};

macro_rules! unary {
    ($($method:ident $opcode:ident,)*) => {$(
        #[doc = concat!("Builds an [`Opcode::", stringify!($opcode), "`].")]
        #[inline]
        pub fn $method(&mut self, operand: Value) -> Value {
            self.unary(Opcode::$opcode, operand)
        }
    )*};
}

macro_rules! binary {
    ($($method:ident $opcode:ident,)*) => {$(
        #[doc = concat!("Builds an [`Opcode::", stringify!($opcode), "`].")]
        #[inline]
        pub fn $method(&mut self, left: Value, right: Value) -> Value {
            self.binary(Opcode::$opcode, left, right)
        }
    )*};
}

macro_rules! conversions {
    ($($method:ident $opcode:ident,)*) => {$(
        #[doc = concat!("Builds an [`Opcode::", stringify!($opcode), "`].")]
        #[inline]
        pub fn $method(&mut self, to: Type, operand: Value) -> Value {
            self.convert(Opcode::$opcode, to, operand)
        }
    )*};
}

impl Builder<'_> {
    /// A constant of any type, from its low bits.
    #[inline]
    pub fn constant(&mut self, ty: Type, bits: u64) -> Value {
        self.function.constant(ty, bits)
    }

    /// A boolean constant.
    pub fn bool(&mut self, truth: bool) -> Value {
        self.constant(Type::Bool, truth.into())
    }

    /// An `i32` constant.
    #[inline]
    pub fn i32(&mut self, number: i32) -> Value {
        self.constant(Type::I32, number as u64)
    }

    /// An `i64` constant.
    #[inline]
    pub fn i64(&mut self, number: i64) -> Value {
        self.constant(Type::I64, number as u64)
    }

    /// An `f32` constant.
    pub fn f32(&mut self, number: f32) -> Value {
        self.constant(Type::F32, number.to_bits().into())
    }

    /// An `f64` constant.
    pub fn f64(&mut self, number: f64) -> Value {
        self.constant(Type::F64, number.to_bits())
    }

    /// A constant of the same type as `like`.
    #[inline]
    pub fn constant_like(&mut self, like: Value, bits: u64) -> Value {
        self.constant(self.type_of(like), bits)
    }

    #[inline]
    pub(super) fn push_if(&mut self, fits: bool, instruction: Instruction) -> Value {
        let value = self.push(instruction);
        if !fits {
            self.misuse_at(&Fault::WrongOpcode, value);
        }
        value
    }

    /// Any operation on one value whose result has that value's type.
    #[inline]
    pub fn unary(&mut self, opcode: Opcode, operand: Value) -> Value {
        let fits =
            matches!(opcode.form(), Form::IntegerUnary | Form::LogicUnary | Form::FloatUnary);
        self.push_if(fits, Instruction::new(opcode, self.type_of(operand), [operand]))
    }

    /// Any operation on two values whose result has the first one's type.
    #[cfg_attr(not(for_size), inline)]
    pub fn binary(&mut self, opcode: Opcode, left: Value, right: Value) -> Value {
        use Form::{Division, FloatBinary, IntegerBinary, LogicBinary, Shift};
        let fits =
            matches!(opcode.form(), IntegerBinary | Division | LogicBinary | Shift | FloatBinary);
        self.push_if(fits, Instruction::new(opcode, self.type_of(left), [left, right]))
    }

    /// Any [`binary`](Self::binary) operation whose right operand is a constant of the left one's type.
    #[cfg_attr(not(for_size), inline)]
    pub fn binary_immediate(&mut self, opcode: Opcode, left: Value, bits: u64) -> Value {
        let right = self.constant_like(left, bits);
        self.binary(opcode, left, right)
    }

    /// Any conversion.
    #[cfg_attr(not(for_size), inline)]
    pub fn convert(&mut self, opcode: Opcode, to: Type, operand: Value) -> Value {
        self.push_if(opcode.form() == Form::Convert, Instruction::new(opcode, to, [operand]))
    }

    unary! {
        neg Neg, abs Abs, not Not, byte_swap ByteSwap, fneg FloatNeg, fabs FloatAbs, sqrt Sqrt,
    }

    binary! {
        add Add, sub Sub, mul Mul, and And, or Or, xor Xor, shl Shl, shr Shr, sar Sar,
        smin SignedMin, smax SignedMax, umin UnsignedMin, umax UnsignedMax,
        floor_div FloorDiv, floor_mod FloorMod,
        fadd FloatAdd, fsub FloatSub, fmul FloatMul, fdiv FloatDiv,
    }

    conversions! {
        sign_extend SignExtend, zero_extend ZeroExtend, truncate Truncate, bitcast Bitcast,
    }

    /// `left * right + addend`, rounded once.
    pub fn fma(&mut self, left: Value, right: Value, addend: Value) -> Value {
        self.push(Instruction::new(Opcode::MulAdd, self.type_of(left), [left, right, addend]))
    }

    /// A division or remainder that exits at `site` when it has no result.
    pub fn checked_division(
        &mut self,
        opcode: Opcode,
        left: Value,
        right: Value,
        site: impl IntoSite,
    ) -> Value {
        let site = site.into_site(self);
        let division = Instruction::new(opcode, self.type_of(left), [left, right]);
        self.push_if(opcode.form() == Form::Division, division.with_site(site))
    }

    /// A sum, difference or product that exits at `site` when it does not fit.
    pub fn checked(
        &mut self,
        arithmetic: Arithmetic,
        left: Value,
        right: Value,
        site: impl IntoSite,
    ) -> Value {
        let site = site.into_site(self);
        let checked = Instruction::new(Opcode::Checked, self.type_of(left), [left, right]);
        self.push(checked.with_variant(arithmetic as u8).with_site(site))
    }

    #[inline]
    fn test(&mut self, opcode: Opcode, variant: u8, left: Value, right: Value) -> Value {
        self.push(Instruction::new(opcode, Type::Bool, [left, right]).with_variant(variant))
    }

    /// Whether a sum, difference or product would not fit.
    pub fn overflows(&mut self, arithmetic: Arithmetic, left: Value, right: Value) -> Value {
        self.test(Opcode::Overflows, arithmetic as u8, left, right)
    }

    /// Whether a bit of `word` is set.
    pub fn bit_test(&mut self, word: Value, bit: Value) -> Value {
        self.test(Opcode::BitTest, 0, word, bit)
    }

    /// Compares two integers, booleans or references.
    #[inline]
    pub fn compare(&mut self, condition: Condition, left: Value, right: Value) -> Value {
        self.test(Opcode::Compare, condition as u8, left, right)
    }

    /// Compares a value with a constant of its type.
    #[cfg_attr(not(for_size), inline)]
    pub fn compare_immediate(&mut self, condition: Condition, left: Value, bits: u64) -> Value {
        let right = self.constant_like(left, bits);
        self.compare(condition, left, right)
    }

    /// Compares two floats.
    pub fn float_compare(&mut self, condition: FloatCondition, left: Value, right: Value) -> Value {
        self.test(Opcode::FloatCompare, condition as u8, left, right)
    }

    /// One of two values, without a branch.
    #[cfg_attr(not(for_size), inline)]
    pub fn select(&mut self, condition: Value, if_true: Value, if_false: Value) -> Value {
        let ty = self.type_of(if_true);
        self.push(Instruction::new(Opcode::Select, ty, [condition, if_true, if_false]))
    }
}
