//! Legalizes division: guards or defines its edge cases, and multiplies instead when the divisor is a constant.
//!
//! ```text
//! q = udiv x, 10   =>   high = umulhi x, 0xcccccccd
//!                       q = shr high, 3
//! ```
//!
//! The multipliers are those of Granlund and Montgomery, "Division by Invariant Integers using Multiplication".

use super::legalize::{Expander, extension, may_fault};
use crate::ir::{Condition, Instruction, Opcode, SiteId, Type, Value};

fn is_signed(opcode: Opcode) -> bool {
    matches!(opcode, Opcode::SignedDiv | Opcode::SignedRem)
}

fn is_remainder(opcode: Opcode) -> bool {
    matches!(opcode, Opcode::SignedRem | Opcode::UnsignedRem)
}

impl Expander<'_, '_> {
    pub(super) fn divide(&mut self, instruction: &Instruction) -> Value {
        let [dividend, divisor, _] = instruction.args;
        let is_ordinary = |&bits: &u64| bits > 1 && bits != instruction.ty.mask();
        if let Some(bits) = self.b.function.as_constant(divisor).filter(is_ordinary) {
            let quotient = if is_signed(instruction.opcode) {
                self.signed_quotient(dividend, instruction.ty.sign_extend(bits))
            } else {
                self.unsigned_quotient(dividend, bits)
            };
            if !is_remainder(instruction.opcode) {
                return quotient;
            }
            return self.remainder(dividend, divisor, quotient);
        }
        match instruction.site() {
            Some(_) if may_fault(self.b.function, instruction) => self.divide_or_fault(instruction),
            Some(site) => self.divide_or_exit(instruction.opcode, dividend, divisor, site),
            None => self.divide_totally(instruction.opcode, dividend, divisor),
        }
    }

    pub(super) fn divide_floored(&mut self, instruction: &Instruction) -> Value {
        use Opcode::*;
        let (ty, [dividend, divisor, _]) = (instruction.ty, instruction.args);
        let (is_modulo, top) = (instruction.opcode == FloorMod, u64::from(ty.bits() - 1));
        let constant = self.b.function.as_constant(divisor);
        if let Some(bits) = constant.filter(|&bits| (1..ty.sign_bit()).contains(&bits)) {
            let quotient = self.floored_quotient(dividend, bits);
            return if is_modulo { self.remainder(dividend, divisor, quotient) } else { quotient };
        }
        let opcode = if is_modulo { SignedRem } else { SignedDiv };
        let truncated = self.divide(&Instruction { opcode, ..*instruction });
        let remainder =
            if is_modulo { truncated } else { self.remainder(dividend, divisor, truncated) };
        // Truncation has rounded up if it leaves a remainder whose sign is not the divisor's.
        let signs = self.binary(Xor, remainder, divisor);
        let mut fix = self.immediate(Sar, signs, top);
        if is_modulo {
            fix = self.binary(And, fix, divisor);
        } else if instruction.site().is_none() && constant.is_none_or(|bits| bits == 0) {
            let is_defined = self.compare_immediate(Condition::NotEqual, divisor, 0);
            fix = self.zero_unless(is_defined, fix);
        }
        let is_inexact = self.compare_immediate(Condition::NotEqual, remainder, 0);
        let fix = self.zero_unless(is_inexact, fix);
        self.binary(Add, truncated, fix)
    }

    /// For a negative `x`, that is `!(!x / divisor)`. Neither dividend has the top bit, so the multiplier fits a word.
    fn floored_quotient(&mut self, dividend: Value, divisor: u64) -> Value {
        let (width, shift) = (self.b.type_of(dividend).bits(), divisor.ilog2());
        if divisor.is_power_of_two() {
            return self.immediate(Opcode::Sar, dividend, shift.into());
        }
        let sign = self.immediate(Opcode::Sar, dividend, (width - 1).into());
        let natural = self.binary(Opcode::Xor, dividend, sign);
        let multiplier = (1u128 << (width + shift)) / u128::from(divisor) + 1;
        let high = self.immediate(Opcode::UnsignedMulHigh, natural, multiplier as u64);
        let quotient = self.immediate(Opcode::Shr, high, shift.into());
        self.binary(Opcode::Xor, quotient, sign)
    }

    fn remainder(&mut self, dividend: Value, divisor: Value, quotient: Value) -> Value {
        let multiple = self.binary(Opcode::Mul, quotient, divisor);
        self.binary(Opcode::Sub, dividend, multiple)
    }

    /// The processor faults exactly when the division must exit, but for the remainder of `MIN / -1`.
    fn divide_or_fault(&mut self, instruction: &Instruction) -> Value {
        let mut division = *instruction;
        if instruction.opcode == Opcode::SignedRem {
            let is_safe =
                self.compare_immediate(Condition::NotEqual, instruction.args[1], u64::MAX);
            division.args[1] = self.one_unless(is_safe, instruction.args[1]);
        }
        self.b.push(division)
    }

    fn divide_or_exit(
        &mut self,
        opcode: Opcode,
        dividend: Value,
        mut divisor: Value,
        site: SiteId,
    ) -> Value {
        let is_not_zero = self.compare_immediate(Condition::NotEqual, divisor, 0);
        self.b.guard(is_not_zero, site);
        if is_signed(opcode) {
            let fits = self.quotient_fits(dividend, divisor);
            if is_remainder(opcode) {
                divisor = self.one_unless(fits, divisor);
            } else {
                self.b.guard(fits, site);
            }
        }
        self.divide_plainly(opcode, dividend, divisor)
    }

    /// A division without a site has a result for all operands: `x / 0` is 0, `x % 0` is `x`, and `MIN / -1` wraps.
    fn divide_totally(&mut self, opcode: Opcode, dividend: Value, divisor: Value) -> Value {
        let is_not_zero = self.compare_immediate(Condition::NotEqual, divisor, 0);
        let mut safe = self.one_unless(is_not_zero, divisor);
        if is_signed(opcode) {
            let fits = self.quotient_fits(dividend, divisor);
            safe = self.one_unless(fits, safe);
        }
        let result = self.divide_plainly(opcode, dividend, safe);
        let by_zero =
            if is_remainder(opcode) { dividend } else { self.b.constant_like(dividend, 0) };
        self.select(is_not_zero, result, by_zero)
    }

    /// False only for `MIN / -1`.
    fn quotient_fits(&mut self, dividend: Value, divisor: Value) -> Value {
        let from_least = self.immediate(Opcode::Xor, dividend, self.b.type_of(dividend).sign_bit());
        let from_minus_one = self.b.not(divisor);
        let either = self.b.or(from_least, from_minus_one);
        self.compare_immediate(Condition::NotEqual, either, 0)
    }

    fn one_unless(&mut self, condition: Value, value: Value) -> Value {
        let one = self.b.constant_like(value, 1);
        self.select(condition, value, one)
    }

    /// The processor's own division, of operands that are known not to make it fault.
    fn divide_plainly(&mut self, opcode: Opcode, dividend: Value, divisor: Value) -> Value {
        let ty = self.b.type_of(dividend);
        if matches!(ty, Type::I32 | Type::I64) {
            return self.b.binary(opcode, dividend, divisor);
        }
        let extension = extension(is_signed(opcode));
        let [dividend, divisor] =
            [dividend, divisor].map(|value| self.extend(extension, Type::I32, value));
        let wide = self.b.binary(opcode, dividend, divisor);
        self.b.truncate(ty, wide)
    }

    fn unsigned_quotient(&mut self, dividend: Value, divisor: u64) -> Value {
        if divisor.is_power_of_two() {
            return self.immediate(Opcode::Shr, dividend, divisor.ilog2().into());
        }
        let (width, shift, divisor) =
            (self.b.type_of(dividend).bits(), divisor.ilog2(), u128::from(divisor));
        let scale = 1 << (width + shift);
        let multiplier = scale / divisor + 1;
        let high = if multiplier * divisor - scale <= 1 << shift {
            self.immediate(Opcode::UnsignedMulHigh, dividend, multiplier as u64)
        } else {
            // The multiplier needs one more bit than a word has: add the dividend in for that one.
            let multiplier = (((2 << shift) - divisor) << width) / divisor + 1;
            let high = self.immediate(Opcode::UnsignedMulHigh, dividend, multiplier as u64);
            let rest = self.binary(Opcode::Sub, dividend, high);
            let half = self.immediate(Opcode::Shr, rest, 1);
            self.binary(Opcode::Add, half, high)
        };
        self.immediate(Opcode::Shr, high, shift.into())
    }

    fn signed_quotient(&mut self, dividend: Value, divisor: i64) -> Value {
        let (ty, magnitude) = (self.b.type_of(dividend), divisor.unsigned_abs());
        let (width, shift) = (ty.bits(), magnitude.ilog2());
        let sign = self.immediate(Opcode::Sar, dividend, (width - 1).into());
        let quotient = if magnitude.is_power_of_two() {
            // A shift rounds down. Adding `magnitude - 1` to a negative dividend first makes it round toward zero.
            let bias = self.immediate(Opcode::Shr, sign, (width - shift).into());
            let biased = self.binary(Opcode::Add, dividend, bias);
            self.immediate(Opcode::Sar, biased, shift.into())
        } else {
            let multiplier = (1u128 << (width + shift)) / u128::from(magnitude) + 1;
            let high = self.immediate(Opcode::SignedMulHigh, dividend, multiplier as u64);
            // The multiplier's top bit is set, so the signed product took it as negative. Adding the dividend makes up
            // for that.
            let high = self.binary(Opcode::Add, high, dividend);
            let floor = self.immediate(Opcode::Sar, high, shift.into());
            self.binary(Opcode::Sub, floor, sign)
        };
        if divisor < 0 {
            self.emit(Instruction::new(Opcode::Neg, ty, [quotient]))
        } else {
            quotient
        }
    }
}
