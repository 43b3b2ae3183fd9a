//! Arithmetic and comparisons on ints of up to 64 bits and on floats. Whatever would raise or overflow exits.

use ripcord_core::ir::Type::{Counted, F64, I64};
use ripcord_core::ir::{Arithmetic, Condition, FloatCondition, Opcode, TypeSet, Value};

use super::operands::Operand;
use super::{Translator, address_of};
use crate::cpython::op::*;
use crate::cpython::{DIGIT_BITS, ffi};
use crate::feedback::kinds::{BOOL, FLOAT, INT};

unsafe extern "C" {
    safe fn pow(base: f64, exponent: f64) -> f64;
}

/// In the order of CPython's numbers for them.
const COMPARISONS: [(Condition, FloatCondition); 6] = [
    (Condition::Less, FloatCondition::Less),
    (Condition::LessOrEqual, FloatCondition::LessOrEqual),
    (Condition::Equal, FloatCondition::Equal),
    (Condition::NotEqual, FloatCondition::NotEqual),
    (Condition::Greater, FloatCondition::Greater),
    (Condition::GreaterOrEqual, FloatCondition::GreaterOrEqual),
];

type Pair = [Operand; 2];

pub(super) fn is_number(kinds: TypeSet) -> bool {
    [INT, FLOAT, INT | FLOAT, BOOL].contains(&kinds)
}

impl Translator<'_, '_, '_> {
    /// Translates the instruction for two ints, or for a float and a number, or for both in turn, as its operands have been.
    unsafe fn on_numbers(
        &mut self,
        mut on_ints: impl FnMut(&mut Self, Pair, [TypeSet; 2]),
        mut on_floats: impl FnMut(&mut Self, Pair, [TypeSet; 2]),
    ) {
        let operands: Pair = self.top();
        let kinds = [0, 1].map(|index| self.kinds(operands[index], index));
        if kinds.contains(&FLOAT) {
            return on_floats(self, operands, kinds);
        } else if !kinds.contains(&(INT | FLOAT)) {
            return on_ints(self, operands, kinds);
        }
        let test = |this: &mut Self, &has_float: &bool| {
            let mixed = (0..2).filter(|&index| has_float && kinds[index] == INT | FLOAT);
            let tests: Vec<_> =
                mixed.map(|index| this.b.type_test(operands[index].value, FLOAT)).collect();
            tests
                .into_iter()
                .reduce(|one, other| this.b.or(one, other))
                .unwrap_or_else(|| this.b.bool(true))
        };
        self.dispatch(&[true, false], test, |this, &has_float| match has_float {
            true => on_floats(this, operands, kinds),
            false => on_ints(this, operands, kinds.map(|kinds| kinds & !FLOAT)),
        });
    }

    /// Finishes an instruction whose operands have all been guarded to be numbers or strings.
    pub(super) fn finish_with_leaves(&mut self, result: Operand) {
        self.finish_dropping(&[result], &[]);
    }

    pub(super) unsafe fn arithmetic(&mut self) -> Option<()> {
        let (operator, [left, right]) = (self.instruction.argument % NB_INPLACE_ADD, self.top());
        let kinds = [self.kinds(left, 0), self.kinds(right, 1)];
        let may_be_floats = kinds.iter().any(|kinds| kinds.intersects(FLOAT));
        let exponent =
            right.object().filter(|_| kinds[1] == INT).map(|constant| ffi::PyLong_AsLong(constant));
        let is_supported = match operator {
            NB_ADD | NB_SUBTRACT | NB_MULTIPLY | NB_TRUE_DIVIDE => true,
            NB_POWER => {
                kinds.contains(&FLOAT)
                    || exponent.is_some_and(|exponent| (2..=4).contains(&exponent))
            }
            NB_AND | NB_OR | NB_XOR => !may_be_floats && kinds != [BOOL; 2],
            NB_LSHIFT | NB_RSHIFT | NB_FLOOR_DIVIDE | NB_REMAINDER => !may_be_floats,
            _ => false,
        };
        if !is_supported || !kinds.into_iter().all(is_number) {
            return None;
        }
        let on_floats = |this: &mut Self, [left, right]: Pair, kinds: [TypeSet; 2]| {
            let (x, y) =
                (this.raw_float(left, kinds[0], false), this.raw_float(right, kinds[1], false));
            let raw = this.float_operator(operator, x, y);
            let result = this.float(raw);
            this.finish_with_leaves(result);
        };
        let on_ints = |this: &mut Self, [left, right]: Pair, kinds: [TypeSet; 2]| {
            let result = if operator == NB_TRUE_DIVIDE {
                let (x, y) =
                    (this.raw_float(left, kinds[0], true), this.raw_float(right, kinds[1], true));
                let quotient = this.float_operator(operator, x, y);
                this.float(quotient)
            } else {
                let (x, y) = (this.raw_int(left, kinds[0]), this.raw_int(right, kinds[1]));
                let raw = this.int_operator(operator, x, y, exponent);
                if operator == NB_REMAINDER && kinds[0] == INT {
                    this.remainder(left, [x, y], raw)
                } else {
                    this.int(raw)
                }
            };
            this.finish_with_leaves(result);
        };
        self.on_numbers(on_ints, on_floats);
        Some(())
    }

    fn float_operator(&mut self, operator: u32, x: Value, y: Value) -> Value {
        match operator {
            NB_ADD => self.b.fadd(x, y),
            NB_SUBTRACT => self.b.fsub(x, y),
            NB_MULTIPLY => self.b.fmul(x, y),
            NB_TRUE_DIVIDE => {
                let zero = self.b.f64(0.0);
                let is_defined = self.b.float_compare(FloatCondition::NotEqual, y, zero);
                self.guard(is_defined);
                self.b.fdiv(x, y)
            }
            _ => {
                let function = address_of(&mut self.b, pow as *const ());
                let power = self.b.call(self.names.helpers.binary_math, &[function, x, y]);
                self.expect_finite(power)
            }
        }
    }

    /// Where C gives an infinity or a NaN, Python may raise or give a complex number.
    pub(super) fn expect_finite(&mut self, result: Value) -> Value {
        let (magnitude, infinity) =
            (self.b.fabs(result), self.b.constant(F64, f64::INFINITY.to_bits()));
        let is_finite = self.b.float_compare(FloatCondition::Less, magnitude, infinity);
        self.guard(is_finite);
        result
    }

    pub(super) fn checked(&mut self, arithmetic: Arithmetic, x: Value, y: Value) -> Value {
        let site = self.site();
        self.b.checked(arithmetic, x, y, site)
    }

    /// `constant` is the right operand, if that is one.
    fn int_operator(&mut self, operator: u32, x: Value, y: Value, constant: Option<i64>) -> Value {
        let shift = constant
            .filter(|&constant| constant > 0 && constant.count_ones() == 1)
            .map(i64::trailing_zeros);
        match (operator, shift) {
            (NB_ADD, _) => self.checked(Arithmetic::SignedAdd, x, y),
            (NB_SUBTRACT, _) => self.checked(Arithmetic::SignedSub, x, y),
            (NB_MULTIPLY, _) => self.checked(Arithmetic::SignedMul, x, y),
            (NB_POWER, _) => (1..constant.unwrap_or(1))
                .fold(x, |power, _| self.checked(Arithmetic::SignedMul, power, x)),
            (NB_AND, _) => self.b.and(x, y),
            (NB_OR, _) => self.b.or(x, y),
            (NB_XOR, _) => self.b.xor(x, y),
            (NB_LSHIFT, _) => {
                self.guard_that(Condition::Below, y, 64);
                let shifted = self.b.shl(x, y);
                let restored = self.b.sar(shifted, y);
                let fits = self.b.compare(Condition::Equal, restored, x);
                self.guard(fits);
                shifted
            }
            (NB_RSHIFT, _) => {
                // A negative int of several digits is its own result when it is shifted by nothing.
                if constant.is_none_or(|constant| constant == 0) {
                    let is_long = self.b.compare_immediate(
                        Condition::LessOrEqual,
                        x,
                        (-1i64 << DIGIT_BITS) as u64,
                    );
                    let least = self.b.zero_extend(I64, is_long);
                    let is_enough = self.b.compare(Condition::GreaterOrEqual, y, least);
                    self.guard(is_enough);
                } else {
                    self.guard_that(Condition::GreaterOrEqual, y, 0);
                }
                let (is_within, most) =
                    (self.b.compare_immediate(Condition::Less, y, 64), self.b.i64(63));
                let count = self.b.select(is_within, y, most);
                self.b.sar(x, count)
            }
            (NB_FLOOR_DIVIDE, Some(shift)) => self.b.binary_immediate(Opcode::Sar, x, shift.into()),
            (_, Some(shift)) => self.b.binary_immediate(Opcode::And, x, (1 << shift) - 1),
            _ => self.floored(x, y)[usize::from(operator == NB_REMAINDER)],
        }
    }

    /// The quotient, rounded down, and the remainder, which has the divisor's sign.
    pub(super) fn floored(&mut self, x: Value, y: Value) -> [Value; 2] {
        let site = self.site();
        let quotient = self.b.checked_division(Opcode::SignedDiv, x, y, site);
        let product = self.b.mul(quotient, y);
        let remainder = self.b.sub(x, product);
        let (signs, is_exact, zero) = (
            self.b.xor(remainder, y),
            self.b.compare_immediate(Condition::Equal, remainder, 0),
            self.b.i64(0),
        );
        let differ = self.b.binary_immediate(Opcode::Sar, signs, 63);
        let excess = self.b.select(is_exact, zero, differ);
        let correction = self.b.and(excess, y);
        [self.b.add(quotient, excess), self.b.add(remainder, correction)]
    }

    /// CPython gives the dividend itself if the divisor has several digits, and the dividend has less in the place of the first.
    pub(super) fn remainder(
        &mut self,
        dividend: Operand,
        [x, y]: [Value; 2],
        raw: Value,
    ) -> Operand {
        const LARGEST_DIGIT: u64 = (1 << DIGIT_BITS) - 1;
        if !self.feedback.flags.is_unusual {
            let shifted = self.b.binary_immediate(Opcode::Add, y, LARGEST_DIGIT);
            self.guard_that(Condition::BelowOrEqual, shifted, 2 * LARGEST_DIGIT);
            return self.int(raw);
        }
        let (done, is_equal) =
            (self.b.block_with(&[Counted]), self.b.compare(Condition::Equal, raw, x));
        let new = self.int(raw);
        self.b.jump_unless(is_equal, done, &[new.value]);
        let magnitudes = [x, y].map(|number| {
            let negation = self.b.neg(number);
            self.b.smax(number, negation)
        });
        let [second, third] = [1, 2].map(|place| self.b.i64(place * i64::from(DIGIT_BITS)));
        let has_three =
            self.b.compare_immediate(Condition::Above, magnitudes[1], (1 << (2 * DIGIT_BITS)) - 1);
        let place = self.b.select(has_three, third, second);
        let [own, other] = magnitudes.map(|magnitude| self.b.shr(magnitude, place));
        let is_less = self.b.compare(Condition::Below, own, other);
        self.b.jump_unless(is_less, done, &[new.value]);
        self.b.jump(done, &[dividend.value]);
        self.b.switch_to(done);
        Operand::of(self.b.parameters(done)[0], INT)
    }

    pub(super) unsafe fn unary(&mut self) -> Option<()> {
        let (operand, negates) = (self.peek(0), self.instruction.opcode == UNARY_NEGATIVE);
        let result = match self.kinds(operand, 0) {
            INT => {
                let (x, zero) = (self.raw_int(operand, INT), self.b.i64(0));
                let raw = if negates {
                    self.checked(Arithmetic::SignedSub, zero, x)
                } else {
                    self.b.not(x)
                };
                self.int(raw)
            }
            FLOAT if negates => {
                let x = self.raw_float(operand, FLOAT, false);
                let raw = self.b.fneg(x);
                self.float(raw)
            }
            _ => return None,
        };
        self.finish_with_leaves(result);
        Some(())
    }

    /// `comparison` is CPython's number for it.
    pub(super) unsafe fn compare_numbers(&mut self, comparison: usize) -> Option<()> {
        let (condition, float_condition) = COMPARISONS[comparison];
        let on_ints = |this: &mut Self, [left, right]: Pair, kinds: [TypeSet; 2]| {
            let (x, y) = (this.raw_int(left, kinds[0]), this.raw_int(right, kinds[1]));
            let truth = this.b.compare(condition, x, y);
            let result = this.boolean(truth);
            this.finish_with_leaves(result);
        };
        let on_floats = |this: &mut Self, [left, right]: Pair, kinds: [TypeSet; 2]| {
            let (x, y) =
                (this.raw_float(left, kinds[0], true), this.raw_float(right, kinds[1], true));
            let truth = this.b.float_compare(float_condition, x, y);
            let result = this.boolean(truth);
            this.finish_with_leaves(result);
        };
        self.on_numbers(on_ints, on_floats);
        Some(())
    }
}
