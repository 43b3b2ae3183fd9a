//! What the selector tells the emitter about each step.
//!
//! A recipe names no values. Its step's operands come in the order in which its parts are listed here,
//! each part taking as many as it has, and then come the results. A step has at most one address, which is
//! kept beside the recipes, so that they stay small.

use super::assembler::{
    Alu, BitCount, Flag, FloatOperation, Precision, Rounding, Shift, Size, Unary,
};
use crate::ir::{Scale, SiteId, StackSlot, Type};

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(super) enum Base {
    None,
    Operand,
    Slot(StackSlot),
    Pinned(u8),
    /// The arguments that this function was passed on the stack.
    Incoming,
    /// Those of the call that it is about to make.
    Outgoing,
}

/// An address. It has an operand for the base, if that says so, and then one for the index, if any.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(super) struct AddressMode {
    pub(super) base: Base,
    pub(super) index: Option<Scale>,
    pub(super) displacement: i32,
    /// Where the access exits if it faults.
    pub(super) site: SiteId,
}

impl AddressMode {
    pub(super) fn new(base: Base, displacement: i32) -> Self {
        Self { base, index: None, displacement, site: SiteId::NONE }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(super) enum Source {
    Operand,
    Immediate(i32),
    /// At the step's address.
    Memory,
}

/// An operation that overwrites its left operand.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(super) enum Binary {
    Alu(Alu),
    Multiply,
    Float(FloatOperation),
}

impl Binary {
    #[inline]
    pub(super) fn is_commutative(self) -> bool {
        !matches!(
            self,
            Binary::Alu(Alu::Sub)
                | Binary::Float(FloatOperation::Subtract | FloatOperation::Divide)
        )
    }
}

/// An instruction that sets the flags, with a left and a right source.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(super) enum Test {
    Compare,
    /// Whether the two have no bit in common.
    Mask,
    Bit,
    FloatCompare,
    /// The operation itself, into a temporary that is the step's first result.
    Overflow(Binary),
}

/// What the flags say when a condition holds.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(super) enum Outcome {
    Flag(Flag),
    /// Equal and not unordered.
    FloatEqual,
    FloatNotEqual,
}

impl Outcome {
    pub(super) fn negated(self) -> Outcome {
        match self {
            Outcome::Flag(flag) => Outcome::Flag(flag.negated()),
            Outcome::FloatEqual => Outcome::FloatNotEqual,
            Outcome::FloatNotEqual => Outcome::FloatEqual,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(super) struct Check {
    pub(super) test: Test,
    pub(super) ty: Type,
    pub(super) left: Source,
    pub(super) right: Source,
    pub(super) outcome: Outcome,
}

/// A locked instruction on the step's address. A value follows the address's operands.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(super) enum Atomic {
    /// An operation whose result nothing uses. The value is the source.
    Update(Alu, Source),
    /// `xchg`, into the result.
    Exchange,
    /// `xadd` of the value or of its negation, into the result.
    Add(Alu),
    /// A loop around `cmpxchg`, which works in `rdx` and leaves the old value in `rax`.
    Retry(Alu),
    /// The expected value is in `rax`, where the old one ends up, and the new one follows it.
    CompareAndSwap,
}

/// Where a type is not given, it is that of the step's IR instruction.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(super) enum Recipe {
    /// No code: the results are in their registers already, or the operands need only be alive.
    Nothing,
    /// The source, which has this type's width, extended with zeros or moved between classes.
    Copy(Type, Source),
    SignExtend(Type, Source),
    Store(Type, Source),
    /// A store of an operation on what the address holds.
    Update(Alu, Type, Source),
    Prefetch,
    Atomic(Atomic, Type),
    Fence,
    Lea,
    StackPointer,
    /// The left operand is a plain one. With a flag, the step exits if the operation sets that.
    Binary(Binary, Size, Source, Option<Flag>),
    Unary(Unary),
    /// The count is the source: an immediate, or an operand in `rcx`.
    Shift(Shift, Source),
    /// BMI2's shift of one operand by another.
    ShiftAnyRegister(Shift),
    /// BMI1's and of an inverted operand with another.
    AndNot,
    /// BMI2's high half of the product of an operand in `rdx` and another.
    MultiplyHigh,
    ByteSwap,
    Count(BitCount),
    /// An operation on `rax` and an operand, into `rdx:rax`.
    Wide(Unary),
    /// AVX's operation on an operand in a register, which it leaves as it is.
    FloatBinary(FloatOperation, Source),
    /// Two factors and an addend.
    MultiplyAdd,
    /// An operation on one operand of this precision.
    FloatUnary(FloatOperation, Precision),
    Round(Rounding),
    FloatNegate,
    FloatAbsolute,
    /// The IR's minimum or maximum, of two operands.
    FloatMinMax(FloatOperation),
    IntegerToFloat(Size),
    FloatToInteger(Precision),
    Boolean(Check),
    /// Its outcome is a single flag. Operands follow for the true case and the false one.
    Select(Check),
    /// The number of traced words in the vector of arguments. An indirect target is the first operand.
    Call(u32),
    Suspend,
    Guard(Check),
    Assume,
    CheckStack,
    /// It has a temporary.
    Poll,
    Jump,
    Branch(Check),
    /// The index, and a temporary.
    Switch,
    Return,
    /// An indirect target is the first operand.
    TailCall,
    Exit,
    Crash,
}
