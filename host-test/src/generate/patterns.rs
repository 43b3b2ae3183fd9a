//! Statements that tempt the simplifier: identities, near misses of them, and repeats.

use ripcord_core::ir::{Condition, Form, Opcode, Type, Value};

use super::writer::Writer;

const BINARY: [Form; 4] = [Form::IntegerBinary, Form::LogicBinary, Form::Shift, Form::Division];

impl Writer<'_> {
    pub(super) fn foldable_pattern(&mut self) {
        let ty = self.type_where(|ty| ty.is_integer() || ty.is_float());
        let is_constant = self.random.percent(15);
        let start = if is_constant { self.constant(ty) } else { self.operand(ty) };
        let (other, mut opcode) = (self.operand(ty), self.pattern_opcode(ty));
        let mut value = start;
        // A short chain over few operands and opcodes meets most rules by chance.
        for _ in 0..self.random.between(1, 3) {
            if self.random.percent(50) {
                opcode = self.pattern_opcode(ty);
            }
            let operand = match self.random.below(10) {
                0 | 1 => start,
                2 | 3 => other,
                4 | 5 => self.constant(ty),
                _ => self.identity_element(ty),
            };
            value = match opcode.form() {
                Form::IntegerUnary | Form::LogicUnary | Form::FloatUnary => {
                    self.b.unary(opcode, value)
                }
                _ if self.random.percent(25) => self.b.binary(opcode, operand, value),
                _ => self.b.binary(opcode, value, operand),
            };
        }
        let result = self.finish_pattern(value, start);
        self.offer(result);
    }

    /// Several instructions that spell one operation, or nearly do.
    pub(super) fn idiom(&mut self) {
        let ty = self.integer_type();
        let (word, other) = self.pair(ty);
        let result = match self.random.below(5) {
            0 | 1 => self.shifts_both_ways(word, other),
            2 => {
                let inverted = self.b.not(other);
                self.b.and(word, inverted)
            }
            _ => self.division_and_fix(word, other),
        };
        self.offer(result);
    }

    /// Mostly `usual`.
    fn seldom<T: Copy>(&mut self, usual: T, rare: T) -> T {
        if self.random.percent(90) { usual } else { rare }
    }

    fn shifts_both_ways(&mut self, word: Value, other: Value) -> Value {
        let width = u64::from(self.b.type_of(word).bits());
        let constant = self.b.constant_like(word, self.random.below(70) as u64);
        let count = self.random.pick(&[constant, other]);
        let turn = self.random.pick(&[0, width, width, 2 * width, width - 1]);
        let turn = self.b.constant_like(word, turn);
        let mut counts = [count, self.b.sub(turn, count)];
        counts.rotate_left(self.random.below(2));
        let (opcode, source) = (self.seldom(Opcode::Shr, Opcode::Sar), self.seldom(word, other));
        let mut halves = [self.b.shl(word, counts[0]), self.b.binary(opcode, source, counts[1])];
        halves.rotate_left(self.random.below(2));
        let join = self.seldom(Opcode::Or, Opcode::Xor);
        self.b.binary(join, halves[0], halves[1])
    }

    /// A truncating division by a constant, and what makes it a floored one.
    fn division_and_fix(&mut self, dividend: Value, other: Value) -> Value {
        let ty = self.b.type_of(dividend);
        let (divisor, stranger) = (self.identity_element(ty), self.identity_element(ty));
        let remainder = self.b.binary(Opcode::SignedRem, dividend, divisor);
        let is_inexact = self.b.compare_immediate(Condition::NotEqual, remainder, 0);
        let signed = self.random.pick(&[remainder, remainder, dividend, dividend, other]);
        let signs = self.b.xor(signed, divisor);
        let condition = self.seldom(Condition::Less, Condition::LessOrEqual);
        let differ = self.b.compare_immediate(condition, signs, 0);
        let needs_fix = self.b.and(is_inexact, differ);
        let divisor = self.seldom(divisor, stranger);
        let quotient = self.b.binary(Opcode::SignedDiv, dividend, divisor);
        let (truncated, fix) = match self.random.below(3) {
            0 => (remainder, divisor),
            1 => (quotient, self.b.constant(ty, !0)),
            _ => {
                let fix = self.b.zero_extend(ty, needs_fix);
                return self.b.sub(quotient, fix);
            }
        };
        let fixed = self.b.add(truncated, fix);
        self.b.select(needs_fix, fixed, truncated)
    }

    fn pattern_opcode(&mut self, ty: Type) -> Opcode {
        use Opcode::*;
        match (ty.is_float(), self.random.percent(60)) {
            (true, true) => self.random.pick(&[FloatAdd, FloatSub, FloatMul, FloatDiv, FloatNeg]),
            (true, false) => self.random.pick(&[FloatMin, FloatMax, FloatAbs, Floor, RoundToEven]),
            (false, true) => self.random.pick(&[Add, Sub, Mul, And, Or, Xor, Shl, Shr, Neg, Not]),
            (false, false) => self.opcode_of(&BINARY),
        }
    }

    /// A constant that some operation leaves alone, absorbs or has a short form for.
    fn identity_element(&mut self, ty: Type) -> Value {
        let float = self.random.pick(&[0.0, -0.0, 1.0, -1.0, 2.0, 0.5]);
        let (sign, width) = (1 << (ty.bits() - 1), ty.bits().into());
        match ty {
            Type::F32 => self.b.f32(float),
            Type::F64 => self.b.f64(float.into()),
            _ => {
                let small = [0, 0, 1, 1, !0, !0, 2, 3, 4, 8, 0xff, 0xffff, 0xffff_ffff];
                let choices = [&small[..], &[sign, sign - 1, width / 2, width - 1, width]].concat();
                self.b.constant(ty, self.random.pick(&choices))
            }
        }
    }

    /// Leaves the value as it is, or tests it against its own start or a limit, perhaps converted.
    fn finish_pattern(&mut self, mut value: Value, start: Value) -> Value {
        match self.random.below(10) {
            0 => self.compare_any(value, start),
            1..4 => {
                for _ in 0..self.random.below(3) {
                    value = self.convert_any(value);
                }
                let limit = self.identity_element(self.b.type_of(value));
                let test = self.compare_any(value, limit);
                if self.random.percent(70) {
                    return test;
                }
                let ty = self.integer_type();
                let wide = self.b.zero_extend(ty, test);
                let limit = self.identity_element(ty);
                self.compare_any(wide, limit)
            }
            4 => self.convert_any(value),
            _ => value,
        }
    }

    /// An earlier instruction again, or nearly, for value numbering to merge or to keep apart.
    pub(super) fn repetition(&mut self) {
        let ty = self.any_type();
        let earlier = self.mention(ty);
        let instruction = self.b.function()[earlier];
        let mut operands = self.b.function().operands(&instruction).to_vec();
        let same_types = matches!(operands[..], [x, y] if self.b.type_of(x) == self.b.type_of(y));
        if same_types && instruction.opcode != Opcode::CopySign && self.random.percent(30) {
            operands.reverse();
        }
        let again = match (instruction.opcode.form(), &operands[..]) {
            (Form::Compare, &[x, y]) if self.random.percent(50) => {
                self.b.compare(instruction.condition(), x, y)
            }
            (Form::Compare | Form::FloatCompare, &[x, y]) => self.compare_any(x, y),
            (Form::Overflows, &[x, y]) => self.b.overflows(instruction.arithmetic(), x, y),
            (Form::Checked, &[x, y]) => {
                self.checked_on(instruction.arithmetic(), x, y);
                return;
            }
            (form, &[x, y]) if BINARY.contains(&form) || form == Form::FloatBinary => {
                self.b.binary(instruction.opcode, x, y)
            }
            (Form::Convert, &[x]) => self.b.convert(instruction.opcode, ty, x),
            // An address derived from a record may be stale by now.
            (Form::Load, &[address]) if instruction.alias_class() != self.declared.fields => {
                self.b.load(ty, instruction.alias_class(), address, instruction.offset())
            }
            _ => return,
        };
        self.offer(again);
    }
}
