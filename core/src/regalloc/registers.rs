//! Registers, sets of them, and what a target says about its own.

use core::ops::{BitAnd, BitOr, BitOrAssign, Sub};

use crate::ir::{Type, limits};

/// A machine register, by the target's own numbering.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) struct Register(pub(crate) u8);

impl Register {
    pub(crate) const COUNT: usize = u32::BITS as usize;

    #[inline]
    pub(crate) const fn index(self) -> usize {
        self.0 as usize % Self::COUNT
    }
}

/// Iterates from the lowest number up.
#[derive(Clone, Copy, PartialEq, Eq, Debug, Default)]
pub(crate) struct RegisterSet(u32);

impl RegisterSet {
    pub(crate) const EMPTY: RegisterSet = RegisterSet(0);

    pub(crate) const fn of(mut registers: &[Register]) -> Self {
        let mut bits = 0;
        while let [first, rest @ ..] = registers {
            bits |= 1 << first.0;
            registers = rest;
        }
        Self(bits)
    }

    /// From `first` to `last`, both included.
    pub(crate) const fn between(first: Register, last: Register) -> Self {
        Self(u32::MAX << first.0 & u32::MAX >> (u32::BITS - 1 - last.0 as u32))
    }

    #[inline]
    pub(crate) fn only_if(is_member: bool, register: Register) -> Self {
        Self(u32::from(is_member) << register.index())
    }

    #[inline]
    pub(crate) fn is_single(self) -> bool {
        // Counting the bits would take a dozen instructions on a baseline processor.
        self.0 ^ self.0.wrapping_sub(1) > self.0.wrapping_sub(1)
    }

    #[inline]
    pub(crate) fn contains(self, register: Register) -> bool {
        self.0 >> register.index() & 1 != 0
    }

    #[inline]
    pub(crate) fn insert(&mut self, register: Register) {
        self.0 |= 1 << register.index();
    }

    #[inline]
    pub(crate) fn remove(&mut self, register: Register) {
        self.0 &= !(1 << register.index());
    }

    #[inline]
    pub(crate) fn is_empty(self) -> bool {
        self.0 == 0
    }

    #[inline]
    pub(crate) fn len(self) -> u32 {
        self.0.count_ones()
    }

    #[inline]
    pub(crate) fn first(self) -> Option<Register> {
        (!self.is_empty()).then(|| Register(self.0.trailing_zeros() as u8))
    }

    /// The members that pass a test.
    #[inline]
    pub(crate) fn filter(self, test: impl Fn(Register) -> bool) -> Self {
        self.iter().fold(Self::EMPTY, |all, register| all | Self::only_if(test(register), register))
    }

    /// The same, for a test that is cheap enough to make of every register in a class at once, in a loop
    /// whose end is never mispredicted. With the window copy in `relax`, that saves 2% of a large function's compile.
    #[inline(always)]
    pub(crate) fn filter_at_once(self, test: impl Fn(usize) -> bool) -> Self {
        const HALF: usize = Register::COUNT / 2;
        let half =
            |first: usize| (0..HALF).fold(0, |all, bit| all | u32::from(test(first + bit)) << bit);
        Self(self.0 & (half(0) | if self.0 >> HALF == 0 { 0 } else { half(HALF) << HALF }))
    }

    #[inline]
    pub(crate) fn iter(mut self) -> impl Iterator<Item = Register> {
        core::iter::from_fn(move || {
            let first = self.first()?;
            self.0 &= self.0 - 1;
            Some(first)
        })
    }
}

impl BitOr for RegisterSet {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for RegisterSet {
    #[inline]
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

impl BitAnd for RegisterSet {
    type Output = Self;

    #[inline]
    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl Sub for RegisterSet {
    type Output = Self;

    #[inline]
    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

/// The registers of a target. Each class must have more than any one step can name.
#[derive(Clone, Copy)]
pub(crate) struct Machine {
    /// What can be allocated: the general registers, and the float ones.
    pub(crate) classes: [RegisterSet; 2],
    /// Those that survive a call. A function that uses one pays to save it.
    pub(crate) callee_saved: RegisterSet,
    pub(crate) pinned: [Register; limits::PINNED_REGISTERS],
}

impl Machine {
    #[inline]
    pub(crate) fn class_number(ty: Type) -> usize {
        ty.is_float().into()
    }

    #[inline]
    pub(crate) fn class(&self, ty: Type) -> RegisterSet {
        self.classes[Self::class_number(ty)]
    }
}
