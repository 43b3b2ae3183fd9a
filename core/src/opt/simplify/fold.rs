//! Rewrites one instruction by looking at its operands' definitions.
//!
//! A rule gives an existing value, a constant, or one cheaper instruction in the same place. None adds
//! instructions, so the pass can work in place. Constants go to the right, and rules look only there.

use super::evaluate::{compare, evaluate};
use crate::ir::{
    Arithmetic, Boxing, Condition, Form, Function, Instruction, Nature, Opcode, Opcodes, Schema,
    SiteId, Type, TypeSet, Value,
};

pub(super) enum Folded {
    Value(Value),
    Instruction(Instruction),
}

pub(super) struct Folder<'a> {
    pub(super) function: &'a mut Function,
    pub(super) schema: &'a Schema,
}

fn rewrite<const N: usize>(opcode: Opcode, ty: Type, operands: [Value; N]) -> Option<Folded> {
    Some(Folded::Instruction(Instruction::new(opcode, ty, operands)))
}

fn comparison(condition: Condition, left: Value, right: Value) -> Option<Folded> {
    let compare = Instruction::new(Opcode::Compare, Type::Bool, [left, right]);
    Some(Folded::Instruction(compare.with_variant(condition as u8)))
}

/// One over a float that is a power of two, if both are normal. Multiplying by it rounds as dividing does.
fn exact_reciprocal(ty: Type, bits: u64) -> Option<u64> {
    let (one, half) = (ty.float_bits(1.0), ty.float_bits(0.5));
    let (magnitude, step) = (bits & !ty.sign_bit(), one - half);
    let is_normal_power = magnitude.is_multiple_of(step) && (step..2 * one).contains(&magnitude);
    is_normal_power.then(|| bits & ty.sign_bit() | (2 * one - magnitude))
}

/// False for most computations on two values that no rule changes.
#[inline(always)]
pub(super) fn may_fold(function: &Function, it: &Instruction) -> bool {
    const TELLING: Opcodes = Opcodes::of(&[Opcode::Constant, Opcode::Neg, Opcode::And]);
    let [left, right, _] = it.args;
    it.opcode.arity() != 2
        || left == right
        || function[left].opcode == Opcode::Constant
        || TELLING.contains(function[right].opcode)
}

impl Folder<'_> {
    #[inline]
    pub(super) fn fold(&mut self, it: &Instruction) -> Option<Folded> {
        use Form::*;
        match it.opcode.form() {
            IntegerUnary | LogicUnary | FloatUnary | Convert => self.unary(it),
            IntegerBinary | Division | LogicBinary | Shift | BitTest | Checked | Overflows
            | Compare | FloatBinary | FloatCompare => self.binary(it),
            Select => self.select(it),
            TypeTest | Boxing => self.language(it),
            _ => None,
        }
    }

    fn constant(&mut self, ty: Type, bits: u64) -> Option<Folded> {
        Some(Folded::Value(self.function.constant(ty, bits)))
    }

    fn with_constant(&mut self, opcode: Opcode, left: Value, bits: u64) -> Option<Folded> {
        let ty = self.function[left].ty;
        rewrite(opcode, ty, [left, self.function.constant(ty, bits)])
    }

    /// The left operand and the constant of `value`, if that is `opcode` with a constant on the right.
    #[inline]
    fn split(&self, value: Value, opcode: Opcode) -> Option<(Value, u64)> {
        let instruction = Some(&self.function[value]).filter(|it| it.opcode == opcode)?;
        Some((instruction.args[0], self.function.as_constant(instruction.args[1])?))
    }

    fn unary(&mut self, it: &Instruction) -> Option<Folded> {
        use Opcode::*;
        let inner = self.function[it.args[0]];
        let source = inner.args[0];
        match (it.opcode, inner.opcode) {
            // These bits may be an object's address, and a constant is taken to have no count.
            (Bitcast, Constant)
                if it.ty == Type::Counted
                    && inner.bits() != 0
                    && !self.function.has_explicit_counts =>
            {
                None
            }
            (_, Constant) => self.constant(it.ty, evaluate(it, inner.ty, inner.bits(), 0)?),
            (Not, Not) | (Neg, Neg) | (FloatNeg, FloatNeg) => Some(Folded::Value(source)),
            (Not, Compare) => comparison(inner.condition().negated(), source, inner.args[1]),
            // Bits that went through a reference are not the same after a collection.
            (Bitcast, Bitcast) if self.function[source].ty == it.ty && inner.ty != Type::Traced => {
                Some(Folded::Value(source))
            }
            (ZeroExtend | SignExtend, ZeroExtend)
            | (SignExtend, SignExtend)
            | (Truncate, Truncate) => rewrite(inner.opcode, it.ty, [source]),
            (Truncate, ZeroExtend | SignExtend) => match self.function[source].ty {
                ty if ty == it.ty => Some(Folded::Value(source)),
                ty if ty.bits() < it.ty.bits() => rewrite(inner.opcode, it.ty, [source]),
                _ => rewrite(Truncate, it.ty, [source]),
            },
            _ => None,
        }
    }

    #[inline]
    fn binary(&mut self, it: &Instruction) -> Option<Folded> {
        let [left, right, _] = it.args;
        let ty = self.function[left].ty;
        match (self.function.as_constant(left), self.function.as_constant(right)) {
            (Some(left), Some(right)) => self.constant(it.ty, evaluate(it, ty, left, right)?),
            (Some(_), None) if it.opcode.nature() == Nature::Commutative => {
                rewrite(it.opcode, ty, [right, left])
            }
            (Some(_), None) if it.opcode == Opcode::Compare => {
                comparison(it.condition().swapped(), right, left)
            }
            (Some(0), None) if it.opcode == Opcode::Sub => rewrite(Opcode::Neg, ty, [right]),
            (None, Some(bits)) => match it.opcode.form() {
                Form::Compare => self.compare_with_constant(it.condition(), left, bits),
                Form::Division => self.divide_by_constant(it, bits),
                Form::Shift => self.shift_by_constant(it, bits % u64::from(ty.bits())),
                _ => self.operate_with_constant(it, bits),
            },
            _ => self.operate(it),
        }
    }

    fn operate(&mut self, it: &Instruction) -> Option<Folded> {
        let [left, right, _] = it.args;
        match it.opcode {
            Opcode::Sub | Opcode::Xor if left == right => self.constant(it.ty, 0),
            Opcode::And | Opcode::Or if left == right => Some(Folded::Value(left)),
            Opcode::Compare if left == right => {
                self.constant(Type::Bool, compare(it.condition(), Type::I64, 0, 0).into())
            }
            Opcode::Add if self.function[right].opcode == Opcode::Neg => {
                rewrite(Opcode::Sub, it.ty, [left, self.function[right].args[0]])
            }
            opcode if opcode.form() == Form::Shift => {
                let (count, mask) = self.split(right, Opcode::And)?;
                let needed = u64::from(it.ty.bits()) - 1;
                rewrite(opcode, it.ty, [left, count]).filter(|_| mask & needed == needed)
            }
            _ => None,
        }
    }

    fn operate_with_constant(&mut self, it: &Instruction, bits: u64) -> Option<Folded> {
        use Opcode::*;
        let (left, ones) = (it.args[0], it.ty.mask());
        let is_product = matches!(it.arithmetic(), Arithmetic::SignedMul | Arithmetic::UnsignedMul);
        match it.opcode {
            Add | Sub | Or | Xor if bits == 0 => Some(Folded::Value(left)),
            Mul if bits == 1 => Some(Folded::Value(left)),
            And if bits == ones => Some(Folded::Value(left)),
            Checked if bits == u64::from(is_product) => Some(Folded::Value(left)),
            Mul | And if bits == 0 => self.constant(it.ty, 0),
            Or if bits == ones => self.constant(it.ty, ones),
            Xor if bits == ones => rewrite(Not, it.ty, [left]),
            Mul if bits == ones => rewrite(Neg, it.ty, [left]),
            Mul if bits.is_power_of_two() => self.with_constant(Shl, left, bits.ilog2().into()),
            FloatDiv => self.with_constant(FloatMul, left, exact_reciprocal(it.ty, bits)?),
            Sub => self.with_constant(Add, left, bits.wrapping_neg()),
            And if self.possible_ones(left) & !bits == 0 => Some(Folded::Value(left)),
            Add | Mul | And | Or | Xor => {
                let (source, earlier) = self.split(left, it.opcode)?;
                self.with_constant(it.opcode, source, evaluate(it, it.ty, earlier, bits)?)
            }
            _ => None,
        }
    }

    /// The bits that a value may have set.
    fn possible_ones(&self, value: Value) -> u64 {
        let instruction = &self.function[value];
        match instruction.opcode {
            Opcode::ZeroExtend => self.function[instruction.args[0]].ty.mask(),
            _ => instruction.ty.mask(),
        }
    }

    fn shift_by_constant(&mut self, it: &Instruction, count: u64) -> Option<Folded> {
        if count == 0 {
            return Some(Folded::Value(it.args[0]));
        }
        let width = u64::from(it.ty.bits());
        let (source, earlier) = self.split(it.args[0], it.opcode)?;
        let total = earlier % width + count;
        if total < width { self.with_constant(it.opcode, source, total) } else { None }
    }

    fn divide_by_constant(&mut self, it: &Instruction, divisor: u64) -> Option<Folded> {
        let dividend = it.args[0];
        let can_exit = divisor == 0 || it.opcode == Opcode::SignedDiv && divisor == it.ty.mask();
        match it.opcode {
            Opcode::UnsignedDiv if divisor.is_power_of_two() => {
                self.with_constant(Opcode::Shr, dividend, divisor.ilog2().into())
            }
            Opcode::UnsignedRem if divisor.is_power_of_two() => {
                self.with_constant(Opcode::And, dividend, divisor - 1)
            }
            Opcode::SignedDiv if divisor == 1 => Some(Folded::Value(dividend)),
            Opcode::SignedRem if divisor == 1 || divisor == it.ty.mask() => self.constant(it.ty, 0),
            _ if it.site().is_some() && !can_exit => {
                Some(Folded::Instruction(it.with_site(SiteId::NONE)))
            }
            _ => None,
        }
    }

    fn compare_with_constant(
        &mut self,
        condition: Condition,
        left: Value,
        bits: u64,
    ) -> Option<Folded> {
        let inner = self.function[left];
        let ty = inner.ty;
        let holds = |value| compare(condition, ty, value, bits);
        // An ordering that agrees at both ends of the type's range agrees all along it.
        let is_equality = matches!(condition, Condition::Equal | Condition::NotEqual);
        let ends = [0, ty.mask(), ty.sign_bit(), ty.sign_bit() - 1];
        if !is_equality && ends.iter().all(|&end| holds(end) == holds(0)) {
            return self.constant(Type::Bool, holds(0).into());
        }
        let source = if inner.opcode == Opcode::ZeroExtend { inner.args[0] } else { left };
        if self.function[source].ty == Type::Bool {
            return match (holds(0), holds(1)) {
                (false, true) => Some(Folded::Value(source)),
                (true, false) => rewrite(Opcode::Not, Type::Bool, [source]),
                (always, _) => self.constant(Type::Bool, always.into()),
            };
        }
        match inner.opcode {
            Opcode::ZeroExtend if is_equality && bits > self.possible_ones(left) => {
                self.constant(Type::Bool, holds(0).into())
            }
            Opcode::ZeroExtend if is_equality => comparison(
                condition,
                source,
                self.function.constant(self.function[source].ty, bits),
            ),
            _ => None,
        }
    }

    fn select(&mut self, it: &Instruction) -> Option<Folded> {
        let [condition, if_true, if_false] = it.args;
        let test = &self.function[condition];
        match test.opcode {
            _ if if_true == if_false => Some(Folded::Value(if_true)),
            Opcode::Constant => {
                Some(Folded::Value(if test.bits() != 0 { if_true } else { if_false }))
            }
            Opcode::Not => rewrite(Opcode::Select, it.ty, [test.args[0], if_false, if_true]),
            _ => None,
        }
    }

    fn language(&mut self, it: &Instruction) -> Option<Folded> {
        let inner = &self.function[it.args[0]];
        match (it.opcode, inner.opcode) {
            (Opcode::Box, Opcode::Unbox) if self.schema.has_identity(it.box_rule()) => None,
            (Opcode::Unbox, Opcode::Box) | (Opcode::Box, Opcode::Unbox) => {
                (it.box_rule() == inner.box_rule()).then_some(Folded::Value(inner.args[0]))
            }
            (Opcode::TypeTest, Opcode::Box) => {
                let (Boxing { types, if_false, raw, .. }, truth) =
                    (&self.schema[inner.box_rule()], inner.args[0]);
                match it.types() & *types {
                    _ if *types == TypeSet::EMPTY => None,
                    TypeSet::EMPTY => self.constant(Type::Bool, 0),
                    accepted if accepted == *types => self.constant(Type::Bool, 1),
                    _ if *raw != Type::Bool => None,
                    accepted if accepted == *if_false => rewrite(Opcode::Not, Type::Bool, [truth]),
                    accepted => (accepted == *types & !*if_false).then_some(Folded::Value(truth)),
                }
            }
            _ => None,
        }
    }
}
