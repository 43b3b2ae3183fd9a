//! What instructions take: operand sizes, addresses and condition codes.

use crate::ir::{Condition, Scale, Type};
use crate::regalloc::Register;
use crate::x64::RelocationKind;

/// The width of an operation on general registers. One of 32 bits clears the upper half.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(in crate::x64) enum Size {
    Dword,
    Qword,
}

impl Size {
    #[inline]
    pub(in crate::x64) fn of(ty: Type) -> Size {
        if ty.bits() > 32 { Size::Qword } else { Size::Dword }
    }

    #[inline]
    pub(in crate::x64) fn as_type(self) -> Type {
        if self == Size::Qword { Type::I64 } else { Type::I32 }
    }
}

/// `base + index * scale + displacement`. The index cannot be `rsp`.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(in crate::x64) struct Address {
    pub(in crate::x64) base: Option<Register>,
    pub(in crate::x64) index: Option<(Register, Scale)>,
    pub(in crate::x64) displacement: i32,
    /// Whether the instruction is to be listed as one that may fault.
    pub(in crate::x64) may_fault: bool,
}

/// The operand that may be a register or memory.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(in crate::x64) enum Place {
    Register(Register),
    Memory(Address),
    /// This far into the function's constants.
    Pool(u32),
    /// A cell that the installer finds. No immediate may follow.
    Cell(RelocationKind),
}

impl Place {
    #[inline]
    pub(super) fn may_fault(self) -> bool {
        matches!(self, Place::Memory(Address { may_fault: true, .. }))
    }

    #[inline]
    pub(in crate::x64) fn at(base: Register, displacement: i32) -> Place {
        Place::Memory(Address { base: Some(base), index: None, displacement, may_fault: false })
    }

    #[inline]
    pub(in crate::x64) fn indexed(base: Register, index: Register, scale: Scale) -> Place {
        Place::Memory(Address {
            base: Some(base),
            index: Some((index, scale)),
            displacement: 0,
            may_fault: false,
        })
    }
}

impl From<Register> for Place {
    #[inline]
    fn from(register: Register) -> Place {
        Place::Register(register)
    }
}

/// A condition code, as instructions encode it.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(in crate::x64) struct Flag(pub(super) u8);

impl Flag {
    pub(in crate::x64) const OVERFLOW: Flag = Flag(0x0);
    /// Also the carry flag.
    pub(in crate::x64) const BELOW: Flag = Flag(0x2);
    pub(in crate::x64) const EQUAL: Flag = Flag(0x4);
    pub(in crate::x64) const ABOVE: Flag = Flag(0x7);
    /// After a float comparison: unordered.
    pub(in crate::x64) const PARITY: Flag = Flag(0xa);
    const LESS: Flag = Flag(0xc);
    const GREATER: Flag = Flag(0xf);

    #[inline]
    pub(in crate::x64) const fn negated(self) -> Flag {
        Flag(self.0 ^ 1)
    }

    /// What holds after `cmp left, right` when the condition does.
    #[inline]
    pub(in crate::x64) fn of(condition: Condition) -> Flag {
        match condition {
            Condition::Equal => Flag::EQUAL,
            Condition::NotEqual => Flag::EQUAL.negated(),
            Condition::Less => Flag::LESS,
            Condition::GreaterOrEqual => Flag::LESS.negated(),
            Condition::Greater => Flag::GREATER,
            Condition::LessOrEqual => Flag::GREATER.negated(),
            Condition::Below => Flag::BELOW,
            Condition::AboveOrEqual => Flag::BELOW.negated(),
            Condition::Above => Flag::ABOVE,
            Condition::BelowOrEqual => Flag::ABOVE.negated(),
        }
    }
}
