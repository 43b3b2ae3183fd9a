//! Statements that tempt the simplifier: identities, near misses of them, and repeats.

use ripcord_core::ir::{Form, Opcode, Type, Value};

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
