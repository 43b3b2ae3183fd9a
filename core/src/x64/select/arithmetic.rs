//! Selects the instructions that compute one value. Lowering has left integer arithmetic of 32 and 64
//! bits only, but for bitwise logic.

use super::Selection;
use super::addresses::{Folding, Sum};
use super::conditions::Loads;
use crate::ir::{Arithmetic, Instruction, Opcode, Opcodes, Type, Value};
use crate::regalloc::{Constraint, RegisterSet};
use crate::x64::CpuFeatures;
use crate::x64::abi::{RAX, RCX, RDX};
use crate::x64::assembler::{
    Alu, BitCount, Flag, FloatOperation, Precision, Rounding, Shift, Size, Unary,
};
use crate::x64::recipe::{Binary, Recipe, Source};

pub(super) fn alu_of(opcode: Opcode) -> Option<Alu> {
    Some(match opcode {
        Opcode::Add => Alu::Add,
        Opcode::Sub => Alu::Sub,
        Opcode::And => Alu::And,
        Opcode::Or => Alu::Or,
        Opcode::Xor => Alu::Xor,
        _ => return None,
    })
}

/// The operation, and the flag that it sets when the result does not fit.
pub(super) fn checked_operation(arithmetic: Arithmetic) -> (Binary, Flag) {
    let operation = alu_of(arithmetic.wrapping()).map_or(Binary::Multiply, Binary::Alu);
    (operation, if arithmetic.is_signed() { Flag::OVERFLOW } else { Flag::BELOW })
}

impl Selection<'_> {
    #[inline]
    pub(super) fn select_computation(&mut self, value: Value, instruction: &Instruction) {
        use Opcode::*;
        let (operation, result) = match instruction.opcode {
            SignedMulHigh => (Unary::MultiplySigned, RDX),
            UnsignedMulHigh if self.has(CpuFeatures::BMI2) => {
                // A constant is on the right, and is loaded straight into `rdx`.
                self.builder.requirements.clobbers.insert(RDX);
                self.operand(instruction.args[1], Constraint::Fixed(RDX));
                self.operand(instruction.args[0], Constraint::Any);
                self.result(value, Constraint::Define);
                return self.finish(Recipe::MultiplyHigh);
            }
            UnsignedMulHigh => (Unary::Multiply, RDX),
            SignedDiv => (Unary::DivideSigned, RAX),
            SignedRem => (Unary::DivideSigned, RDX),
            UnsignedDiv => (Unary::Divide, RAX),
            UnsignedRem => (Unary::Divide, RDX),
            _ => {
                let recipe = self.recipe(instruction);
                self.result(value, Constraint::Define);
                return self.finish(recipe);
            }
        };
        self.builder.requirements.clobbers = RegisterSet::of(&[RAX, RDX]);
        self.may_exit(instruction.site);
        self.operand(instruction.args[0], Constraint::Fixed(RAX));
        self.operand(instruction.args[1], Constraint::LateAny);
        self.result(value, Constraint::DefineFixed(result));
        self.finish(Recipe::Wide(operation));
    }

    #[inline]
    fn recipe(&mut self, instruction: &Instruction) -> Recipe {
        use Opcode::*;
        let [first, second, third] = instruction.args;
        if instruction.ty == Type::Bool
            && let Some(check) = self.fused_check(instruction, Loads::Fuse)
        {
            self.temporary_for(check);
            return Recipe::Boolean(check);
        }
        match instruction.opcode {
            Load | VolatileLoad | AtomicLoad | PollLoad => {
                self.access(instruction, Constraint::Register);
                Recipe::Copy(instruction.ty, Source::Memory)
            }
            Address => self.lea(self.address_sum(instruction, instruction.offset())),
            StackPointer => Recipe::StackPointer,
            Add => self.add(instruction),
            Sub => self.binary(Binary::Alu(Alu::Sub), instruction),
            And => self.and(instruction),
            Or => self.binary(Binary::Alu(Alu::Or), instruction),
            Xor => self.binary(Binary::Alu(Alu::Xor), instruction),
            Mul => self.binary(Binary::Multiply, instruction),
            Checked => self.checked(instruction),
            Not if instruction.ty.bits() < 32 => {
                let ones = Source::Immediate(instruction.ty.mask() as i32);
                self.in_place(first, Recipe::Binary(Binary::Alu(Alu::Xor), Size::Dword, ones, None))
            }
            Not => self.in_place(first, Recipe::Unary(Unary::Not)),
            Neg => self.in_place(first, Recipe::Unary(Unary::Negate)),
            Shl => self.shift(Shift::Left, instruction),
            Shr => self.shift(Shift::Right, instruction),
            Sar => self.shift(Shift::RightSigned, instruction),
            Rotl => self.shift(Shift::RotateLeft, instruction),
            Rotr => self.shift(Shift::RotateRight, instruction),
            LeadingZeros => {
                self.count(first, CpuFeatures::LZCNT, BitCount::LeadingZeros, BitCount::HighestOne)
            }
            TrailingZeros => {
                self.count(first, CpuFeatures::BMI1, BitCount::TrailingZeros, BitCount::LowestOne)
            }
            ByteSwap => self.in_place(first, Recipe::ByteSwap),
            CountOnes => self.in_place(first, Recipe::Count(BitCount::Ones)),
            Select => {
                let check = self.simple_check(first);
                self.operand(second, Constraint::Any);
                self.operand(third, Constraint::Any);
                Recipe::Select(check)
            }
            SignExtend => Recipe::SignExtend(self.type_of(first), self.extended(first)),
            ZeroExtend | Bitcast | Copy => Recipe::Copy(self.type_of(first), self.extended(first)),
            Truncate => self.in_place(first, Recipe::Copy(instruction.ty, Source::Operand)),
            _ => self.float_recipe(instruction),
        }
    }

    fn float_recipe(&mut self, instruction: &Instruction) -> Recipe {
        use Opcode::*;
        let (first, from) = (instruction.args[0], self.type_of(instruction.args[0]));
        let recipe = match instruction.opcode {
            FloatAdd => return self.float_binary(FloatOperation::Add, instruction),
            FloatSub => return self.float_binary(FloatOperation::Subtract, instruction),
            FloatMul => return self.float_binary(FloatOperation::Multiply, instruction),
            FloatDiv => return self.float_binary(FloatOperation::Divide, instruction),
            MulAdd => {
                self.reusable_register(first);
                self.reusable_register(instruction.args[1]);
                return self.in_place(instruction.args[2], Recipe::MultiplyAdd);
            }
            FloatMin | FloatMax => {
                self.reusable(first);
                self.operand(instruction.args[1], Constraint::LateRegister);
                let is_min = instruction.opcode == FloatMin;
                return Recipe::FloatMinMax(if is_min {
                    FloatOperation::Minimum
                } else {
                    FloatOperation::Maximum
                });
            }
            Sqrt => Recipe::FloatUnary(FloatOperation::SquareRoot, Precision::of(from)),
            FloatResize => Recipe::FloatUnary(FloatOperation::Resize, Precision::of(from)),
            FloatNeg => Recipe::FloatNegate,
            FloatAbs => Recipe::FloatAbsolute,
            Floor => Recipe::Round(Rounding::Down),
            Ceil => Recipe::Round(Rounding::Up),
            RoundToZero => Recipe::Round(Rounding::ToZero),
            RoundToEven => Recipe::Round(Rounding::ToEven),
            SignedToFloat => Recipe::IntegerToFloat(Size::of(from)),
            FloatToInteger => Recipe::FloatToInteger(Precision::of(from)),
            opcode => unreachable!("`{}` is lowered before selection", opcode.name()),
        };
        self.in_place(first, recipe)
    }

    fn float_binary(&mut self, operation: FloatOperation, instruction: &Instruction) -> Recipe {
        if !self.has(CpuFeatures::AVX) {
            return self.binary(Binary::Float(operation), instruction);
        }
        let [mut left, mut right, _] = instruction.args;
        let is_in_memory =
            |value| self.is_fusable_load(value) || self.function.as_constant(value).is_some();
        if Binary::Float(operation).is_commutative() && is_in_memory(left) && !is_in_memory(right) {
            (left, right) = (right, left);
        }
        self.operand(left, Constraint::Register);
        let source = match self.is_fusable_load(right) {
            true => self.fuse(right, Constraint::Register),
            false => self.plain(right, Constraint::Any),
        };
        Recipe::FloatBinary(operation, source)
    }

    fn reusable_register(&mut self, value: Value) {
        self.builder.operand(value, Constraint::Register, true);
    }

    /// A recipe with one operand, whose register it would best overwrite.
    #[inline]
    fn in_place(&mut self, operand: Value, recipe: Recipe) -> Recipe {
        self.reusable(operand);
        recipe
    }

    #[inline]
    fn extended(&mut self, value: Value) -> Source {
        if self.is_fusable_load(value) {
            self.fuse(value, Constraint::Register)
        } else {
            self.reusable(value)
        }
    }

    fn count(
        &mut self,
        word: Value,
        feature: CpuFeatures,
        with: BitCount,
        without: BitCount,
    ) -> Recipe {
        self.in_place(word, Recipe::Count(if self.has(feature) { with } else { without }))
    }

    #[inline]
    fn add(&mut self, instruction: &Instruction) -> Recipe {
        let [left, right, _] = instruction.args;
        let inner = &self.function[left];
        let sum = match self.immediate(right) {
            Some(offset)
                if inner.opcode == Opcode::Add
                    && self.is_used_once(left)
                    && self.immediate(inner.args[1]).is_none() =>
            {
                Some(self.sum_of(inner.args[0], inner.args[1], offset, Folding::Unshared))
            }
            Some(offset) if inner.opcode == Opcode::Shl => {
                self.scaled(left, Folding::Unshared).map(|index| Sum::without_base(index, offset))
            }
            Some(_) => None,
            None => {
                let is_part = |value| {
                    self.is_unshared(value, const { Opcodes::of(&[Opcode::Add, Opcode::Shl]) })
                };
                (is_part(left) | is_part(right))
                    .then(|| self.sum_of(left, right, 0, Folding::Unshared))
            }
        };
        match sum.filter(|sum| sum.is_compound()) {
            Some(sum) => self.lea(sum),
            None => self.binary(Binary::Alu(Alu::Add), instruction),
        }
    }

    #[inline]
    fn and(&mut self, instruction: &Instruction) -> Recipe {
        let Some(mask) = self
            .function
            .as_constant(instruction.args[1])
            .and_then(|bits| u32::try_from(bits).ok())
        else {
            let [left, right, _] = instruction.args;
            for (inverted, word) in [(left, right), (right, left)] {
                if self.function[inverted].opcode == Opcode::Not
                    && self.is_used_once(inverted)
                    && self.has(CpuFeatures::BMI1)
                {
                    self.operand(self.function[inverted].args[0], Constraint::Register);
                    self.operand(word, Constraint::Any);
                    return Recipe::AndNot;
                }
            }
            return self.binary(Binary::Alu(Alu::And), instruction);
        };
        let recipe = match [Type::I8, Type::I16, Type::I32]
            .into_iter()
            .find(|ty| ty.mask() == mask.into())
        {
            Some(ty) => Recipe::Copy(ty, Source::Operand),
            None => Recipe::Binary(
                Binary::Alu(Alu::And),
                Size::Dword,
                Source::Immediate(mask as i32),
                None,
            ),
        };
        self.in_place(instruction.args[0], recipe)
    }

    #[inline]
    fn binary(&mut self, operation: Binary, instruction: &Instruction) -> Recipe {
        let right = self.binary_operands(operation, instruction);
        Recipe::Binary(operation, Size::of(instruction.ty), right, None)
    }

    fn checked(&mut self, instruction: &Instruction) -> Recipe {
        let (operation, flag) = checked_operation(instruction.arithmetic());
        self.may_exit(instruction.site);
        Recipe::Binary(
            operation,
            Size::of(instruction.ty),
            self.binary_operands(operation, instruction),
            Some(flag),
        )
    }

    /// The emitter may first copy the left operand to the result, so the right one is read late, unless
    /// it is a plain operand that can change places with the left.
    #[inline]
    fn binary_operands(&mut self, operation: Binary, instruction: &Instruction) -> Source {
        let [mut left, mut right, _] = instruction.args;
        let is_commutative = operation.is_commutative();
        let folded = |value| match self.immediate(value) {
            Some(immediate) => Some(Source::Immediate(immediate)),
            None => (instruction.ty.bits() >= 32 && self.is_fusable_load(value))
                .then_some(Source::Memory),
        };
        let mut source = folded(right);
        if is_commutative && source.is_none() {
            source = folded(left).inspect(|_| (left, right) = (right, left));
        }
        self.reusable(if left == right { left } else { self.unmoved(left) });
        match source {
            Some(Source::Memory) => self.fuse(right, Constraint::LateRegister),
            Some(immediate) => immediate,
            None if is_commutative || left == right => self.reusable(right),
            None => self.plain(right, Constraint::LateAny),
        }
    }

    /// A shift count or bit number for a word of this type.
    pub(super) fn count_source(
        &mut self,
        ty: Type,
        count: Value,
        constraint: Constraint,
    ) -> Source {
        match self.function.as_constant(count) {
            Some(count) => Source::Immediate((count % u64::from(ty.bits())) as i32),
            None => self.plain(count, constraint),
        }
    }

    fn shift(&mut self, operation: Shift, instruction: &Instruction) -> Recipe {
        let [word, count, _] = instruction.args;
        let is_rotation = matches!(operation, Shift::RotateLeft | Shift::RotateRight);
        let is_variable = self.function.as_constant(count).is_none();
        if is_variable && !is_rotation && self.has(CpuFeatures::BMI2) {
            self.operand(word, Constraint::Any);
            self.operand(count, Constraint::Register);
            return Recipe::ShiftAnyRegister(operation);
        }
        if is_variable {
            self.builder.requirements.clobbers.insert(RCX);
        }
        self.reusable(word);
        Recipe::Shift(operation, self.count_source(instruction.ty, count, Constraint::Fixed(RCX)))
    }
}
