//! Statements that compute one value from others.

use ripcord_core::ir::{Arithmetic, Condition, FloatCondition, Form, Opcode, Scale, Type, Value};

use super::writer::{Known, Writer};

/// Whether a conversion takes one type to another.
pub fn converts(opcode: Opcode, from: Type, to: Type) -> bool {
    let is_word = |ty| matches!(ty, Type::I32 | Type::I64);
    let integers = from.is_integer() && to.is_integer();
    match opcode {
        Opcode::ZeroExtend if from == Type::Bool => to.is_integer(),
        Opcode::SignExtend | Opcode::ZeroExtend => integers && from.bits() < to.bits(),
        Opcode::Truncate => integers && from.bits() > to.bits(),
        // What a traced reference's bits are is not specified, so only the language may look.
        Opcode::Bitcast if from == Type::Traced || to == Type::Traced => false,
        Opcode::Bitcast => from.bits() == to.bits() && from.is_integer() != to.is_integer(),
        Opcode::FloatResize => from.is_float() && to.is_float() && from != to,
        Opcode::SignedToFloat | Opcode::UnsignedToFloat => is_word(from) && to.is_float(),
        Opcode::FloatToInteger | Opcode::FloatToSigned | Opcode::FloatToUnsigned => {
            from.is_float() && is_word(to)
        }
        _ => false,
    }
}

impl Writer<'_> {
    pub(super) fn opcode_of(&mut self, forms: &[Form]) -> Opcode {
        let fitting = || Opcode::ALL.iter().filter(|opcode| forms.contains(&opcode.form()));
        *fitting().nth(self.random.below(fitting().count())).expect("it was counted")
    }

    pub(super) fn integer_arithmetic(&mut self) {
        let ty = self.type_where(|ty| ty.is_integer() || ty == Type::Bool);
        let (left, right) = self.pair(ty);
        let opcode = match self.random.below(10) {
            _ if ty == Type::Bool => self.opcode_of(&[Form::LogicUnary, Form::LogicBinary]),
            0 | 1 => self.opcode_of(&[Form::IntegerUnary, Form::LogicUnary]),
            2..5 => self.random.pick(&[Opcode::Add, Opcode::Sub]),
            5 if ty == Type::I64 => {
                let (scale, offset) = (self.random.pick(Scale::ALL), self.offset());
                let address = self.b.address(left, right, scale, offset);
                return self.offer(address);
            }
            _ => self.opcode_of(&[Form::IntegerBinary, Form::LogicBinary]),
        };
        let result = match opcode.form() {
            Form::IntegerUnary | Form::LogicUnary => self.b.unary(opcode, left),
            _ => self.b.binary(opcode, left, right),
        };
        self.offer(result);
    }

    /// An integer, and a count of any type.
    fn shift_operands(&mut self) -> (Value, Value) {
        let (ty, count_type) = (self.integer_type(), self.integer_type());
        let count = match self.random.below(4) {
            0 => self.constant(count_type),
            1 => {
                let (count, mask) = (self.operand(count_type), self.random.pick(&[7, 15, 31, 63]));
                self.b.binary_immediate(Opcode::And, count, mask)
            }
            _ => self.operand(count_type),
        };
        (self.operand(ty), count)
    }

    pub(super) fn shift(&mut self) {
        let (opcode, (value, count)) = (self.opcode_of(&[Form::Shift]), self.shift_operands());
        let result = self.b.binary(opcode, value, count);
        self.offer(result);
    }

    pub(super) fn division(&mut self) {
        let (opcode, ty) = (self.opcode_of(&[Form::Division]), self.integer_type());
        let (left, right) = self.pair(ty);
        let result = self.b.binary(opcode, left, right);
        self.offer(result);
    }

    pub(super) fn float_arithmetic(&mut self) {
        let form = self.random.pick(&[Form::FloatUnary, Form::FloatBinary, Form::FloatBinary]);
        let (opcode, ty) = (self.opcode_of(&[form]), self.type_where(Type::is_float));
        let (left, mut right) = self.pair(ty);
        if opcode == Opcode::CopySign {
            right = self.with_specified_bits(right);
        }
        let result = match form {
            Form::FloatUnary => self.b.unary(opcode, left),
            _ => self.b.binary(opcode, left, right),
        };
        let keeps_bits = matches!(opcode, Opcode::FloatNeg | Opcode::FloatAbs | Opcode::CopySign);
        self.offer_knowing(result, if keeps_bits { self.known(left) } else { Known::Nothing });
    }

    pub(super) fn multiply_add(&mut self) {
        let ty = self.type_where(Type::is_float);
        let (left, right) = self.pair(ty);
        let addend = match self.random.below(4) {
            0 => left,
            // Only the product's rounding error is left.
            1 => {
                let product = self.b.fmul(left, right);
                self.b.fneg(product)
            }
            _ => self.operand(ty),
        };
        let result = self.b.fma(left, right, addend);
        self.offer(result);
    }

    /// Any conversion of a value that is no traced reference.
    pub(super) fn convert_any(&mut self, mut value: Value) -> Value {
        let from = self.b.type_of(value);
        loop {
            let (opcode, to) = (self.opcode_of(&[Form::Convert]), self.random.pick(&Type::ALL));
            if converts(opcode, from, to) {
                if opcode == Opcode::Bitcast {
                    value = self.with_specified_bits(value);
                }
                return self.b.convert(opcode, to, value);
            }
        }
    }

    pub(super) fn conversion(&mut self) {
        let ty = self.type_where(|ty| ty != Type::Traced);
        let mut value = self.operand(ty);
        for _ in 0..self.random.pick(&[1, 1, 2, 3]) {
            value = self.convert_any(value);
        }
        let is_cast = self.b.function()[value].opcode == Opcode::Bitcast;
        self.offer_knowing(value, if is_cast { Known::Bits } else { Known::Nothing });
    }

    /// Any comparison of two values of one type. If they are traced, one must be no box on the heap.
    pub(super) fn compare_any(&mut self, left: Value, right: Value) -> Value {
        let ty = self.b.type_of(left);
        if ty.is_float() {
            return self.b.float_compare(self.random.pick(FloatCondition::ALL), left, right);
        }
        let equalities = &[Condition::Equal, Condition::NotEqual];
        let condition = self.random.pick(if ty.is_integer() { Condition::ALL } else { equalities });
        self.b.compare(condition, left, right)
    }

    fn any_comparison(&mut self) -> Value {
        let ty = self.any_type();
        let (left, right) = self.pair(ty);
        if ty == Type::Traced && self.random.percent(50) {
            let types = self.any_types();
            return self.b.type_test(left, types);
        }
        let has_identity =
            ty != Type::Traced || matches!(self.known(right), Known::Record | Known::Identity);
        let right = if has_identity { right } else { self.constant(ty) };
        self.compare_any(left, right)
    }

    /// A boolean, most often a new one that its user can fuse with.
    pub(super) fn condition(&mut self) -> Value {
        let ty = self.integer_type();
        match self.random.below(20) {
            0..3 => self.operand(Type::Bool),
            3 => {
                let (word, bit) = self.shift_operands();
                self.b.bit_test(word, bit)
            }
            4 => {
                let (left, right) = self.pair(ty);
                self.b.overflows(self.random.pick(Arithmetic::ALL), left, right)
            }
            5 | 6 => {
                let opcode =
                    self.random.pick(&[Opcode::And, Opcode::And, Opcode::Sub, Opcode::Add]);
                let ((left, right), zero) = (self.pair(ty), self.b.constant(ty, 0));
                let result = self.b.binary(opcode, left, right);
                self.compare_any(result, zero)
            }
            7 => {
                let condition = self.condition();
                self.b.not(condition)
            }
            8 => {
                let (left, right) = (self.condition(), self.condition());
                let opcode = self.opcode_of(&[Form::LogicBinary]);
                self.b.binary(opcode, left, right)
            }
            9 | 10 => self.compare_with_memory(),
            _ => self.any_comparison(),
        }
    }

    pub(super) fn comparison(&mut self) {
        let condition = self.condition();
        self.offer(condition);
    }

    pub(super) fn selection(&mut self) {
        let ty = self.any_type();
        let (left, right) = self.pair(ty);
        let is_like_minimum = ty != Type::Traced && self.random.percent(25);
        let condition =
            if is_like_minimum { self.compare_any(left, right) } else { self.condition() };
        let chosen = self.b.select(condition, left, right);
        let known = Some(self.known(left)).filter(|&known| known == self.known(right));
        self.offer_knowing(chosen, known.unwrap_or(Known::Nothing));
    }

    /// More values than there are registers, which stay live until they are used or observed.
    pub(super) fn register_pressure(&mut self) {
        let types = [self.any_type(), self.any_type()];
        for _ in 0..self.random.between(10, 24) {
            let ty = self.random.pick(&types);
            self.nested(0, |writer| match ty {
                Type::Traced => writer.load_from_cell(ty),
                _ => writer.load_of(ty),
            });
        }
    }
}
