//! Peephole rules: rewrites one instruction by looking at its operands' definitions.
//!
//! ```text
//! b = add a, 3                b = add a, 3
//! c = sub b, 1        =>      c = add a, 2
//! d = mul c, 8                d = shl c, 3
//! ```
//!
//! A rule gives an existing value, a constant, or one cheaper instruction in the same place. None adds
//! instructions, so the pass can work in place. Constants go to the right, and rules look only there.

use super::constants::{compare, evaluate};
use super::range::Orders;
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

/// Applies rules to an instruction that is yet to be added, until none applies or a value can stand for it.
pub(in crate::opt) fn fold(
    function: &mut Function,
    schema: &Schema,
    instruction: &mut Instruction,
) -> Option<Value> {
    loop {
        match (Folder { function, schema }).fold(instruction)? {
            Folded::Value(value) => return Some(value),
            Folded::Instruction(cheaper) => *instruction = cheaper,
        }
    }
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
pub(super) fn may_fold(function: &Function, instruction: &Instruction) -> bool {
    const TELLING: Opcodes = Opcodes::of(&[
        Opcode::Constant,
        Opcode::Neg,
        Opcode::And,
        Opcode::Compare,
        Opcode::ZeroExtend,
    ]);
    let [left, right, _] = instruction.args;
    instruction.opcode.arity() != 2
        || left == right
        || function[left].opcode == Opcode::Constant
        || TELLING.contains(function[right].opcode)
        || instruction.opcode == Opcode::Or
}

impl Folder<'_> {
    #[inline]
    pub(super) fn fold(&mut self, instruction: &Instruction) -> Option<Folded> {
        use Form::*;
        match instruction.opcode.form() {
            IntegerUnary | LogicUnary | FloatUnary | Convert => self.unary(instruction),
            IntegerBinary | Division | LogicBinary | Shift | BitTest | Checked | Overflows
            | Compare | FloatBinary | FloatCompare => self.binary(instruction),
            Select => self.select(instruction),
            TypeTest | Boxing => self.language(instruction),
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
        let instruction =
            Some(&self.function[value]).filter(|instruction| instruction.opcode == opcode)?;
        Some((instruction.args[0], self.function.as_constant(instruction.args[1])?))
    }

    fn unary(&mut self, instruction: &Instruction) -> Option<Folded> {
        use Opcode::*;
        let inner = self.function[instruction.args[0]];
        let source = inner.args[0];
        match (instruction.opcode, inner.opcode) {
            // These bits may be an object's address, and a constant is taken to have no count.
            (Bitcast, Constant)
                if instruction.ty == Type::Counted
                    && inner.bits() != 0
                    && !self.function.has_explicit_counts =>
            {
                None
            }
            (_, Constant) => {
                self.constant(instruction.ty, evaluate(instruction, inner.ty, inner.bits(), 0)?)
            }
            (Not, Not) | (Neg, Neg) | (FloatNeg, FloatNeg) | (ByteSwap, ByteSwap) => {
                Some(Folded::Value(source))
            }
            (Abs, Abs | Neg) => rewrite(Abs, instruction.ty, [source]),
            // A later use would keep the objects alive past their drops.
            (Not, Compare)
                if self.function[source].ty == Type::Counted
                    && !self.function.has_explicit_counts =>
            {
                None
            }
            (Not, Compare) => comparison(inner.condition().negated(), source, inner.args[1]),
            // Bits that went through a reference are not the same after a collection.
            (Bitcast, Bitcast)
                if self.function[source].ty == instruction.ty && inner.ty != Type::Traced =>
            {
                Some(Folded::Value(source))
            }
            (ZeroExtend | SignExtend, ZeroExtend)
            | (SignExtend, SignExtend)
            | (Truncate, Truncate) => rewrite(inner.opcode, instruction.ty, [source]),
            (Truncate, ZeroExtend | SignExtend) => match self.function[source].ty {
                ty if ty == instruction.ty => Some(Folded::Value(source)),
                ty if ty.bits() < instruction.ty.bits() => {
                    rewrite(inner.opcode, instruction.ty, [source])
                }
                _ => rewrite(Truncate, instruction.ty, [source]),
            },
            _ => None,
        }
    }

    #[inline]
    fn binary(&mut self, instruction: &Instruction) -> Option<Folded> {
        let [left, right, _] = instruction.args;
        let ty = self.function[left].ty;
        match (self.function.as_constant(left), self.function.as_constant(right)) {
            (Some(left), Some(right)) => {
                self.constant(instruction.ty, evaluate(instruction, ty, left, right)?)
            }
            (Some(_), None) if instruction.opcode.nature() == Nature::Commutative => {
                rewrite(instruction.opcode, ty, [right, left])
            }
            (Some(_), None) if instruction.opcode == Opcode::Compare => {
                comparison(instruction.condition().swapped(), right, left)
            }
            (Some(0), None) if instruction.opcode == Opcode::Sub => {
                rewrite(Opcode::Neg, ty, [right])
            }
            (None, Some(bits)) => match instruction.opcode.form() {
                Form::Compare => self.compare_with_constant(instruction.condition(), left, bits),
                Form::Division => self.divide_by_constant(instruction, bits),
                Form::Shift => self.shift_by_constant(instruction, bits % u64::from(ty.bits())),
                _ => self.operate_with_constant(instruction, bits),
            },
            _ => self.operate(instruction),
        }
    }

    fn operate(&mut self, instruction: &Instruction) -> Option<Folded> {
        let [left, right, _] = instruction.args;
        match instruction.opcode {
            Opcode::Sub | Opcode::Xor if left == right => self.constant(instruction.ty, 0),
            Opcode::And | Opcode::Or if left == right => Some(Folded::Value(left)),
            Opcode::And if instruction.ty == Type::Bool => {
                self.conjunction(left, right).or_else(|| self.conjunction(right, left))
            }
            Opcode::Or => self.rotation(left, right).or_else(|| self.rotation(right, left)),
            Opcode::Sub if self.function[right].opcode == Opcode::ZeroExtend => {
                self.floored(Opcode::FloorDiv, self.function[right].args[0], left)
            }
            Opcode::Compare if left == right => {
                self.constant(Type::Bool, compare(instruction.condition(), Type::I64, 0, 0).into())
            }
            Opcode::Add if self.function[right].opcode == Opcode::Neg => {
                rewrite(Opcode::Sub, instruction.ty, [left, self.function[right].args[0]])
            }
            opcode if opcode.form() == Form::Shift => {
                let (count, mask) = self.split(right, Opcode::And)?;
                let needed = u64::from(instruction.ty.bits()) - 1;
                rewrite(opcode, instruction.ty, [left, count]).filter(|_| mask & needed == needed)
            }
            _ => None,
        }
    }

    /// `x << n | x >> (width - n)`. Counts are taken modulo the width, so it is right for zero too.
    fn rotation(&self, left: Value, right: Value) -> Option<Folded> {
        let (up, down) = (&self.function[left], &self.function[right]);
        if (up.opcode, down.opcode, up.args[0]) != (Opcode::Shl, Opcode::Shr, down.args[0]) {
            return None;
        }
        let is_whole_turn = |bits: u64| bits.is_multiple_of(up.ty.bits().into());
        let negates = |negation: Value, count: Value| match self.function[negation] {
            Instruction { opcode: Opcode::Neg, args: [operand, ..], .. } => operand == count,
            Instruction { opcode: Opcode::Sub, args: [from, operand, _], .. } => {
                operand == count && self.function.as_constant(from).is_some_and(is_whole_turn)
            }
            _ => false,
        };
        let (word, up_by, down_by) = (up.args[0], up.args[1], down.args[1]);
        let constants = self.function.as_constant(up_by).zip(self.function.as_constant(down_by));
        if constants.is_some_and(|(a, b)| is_whole_turn(a.wrapping_add(b)))
            || negates(down_by, up_by)
        {
            rewrite(Opcode::Rotl, up.ty, [word, up_by])
        } else {
            rewrite(Opcode::Rotr, up.ty, [word, down_by]).filter(|_| negates(up_by, down_by))
        }
    }

    /// `first and second` as one comparison.
    fn conjunction(&self, first: Value, second: Value) -> Option<Folded> {
        let (one, other) = (&self.function[first], &self.function[second]);
        if (one.opcode, other.opcode, one.args[1])
            != (Opcode::Compare, Opcode::Compare, other.args[1])
        {
            return None;
        }
        if one.args[0] == other.args[0] {
            let implies = Orders::of(one.condition()).contains(Orders::of(other.condition()));
            return implies.then_some(Folded::Value(second));
        }
        // A remainder that is not zero has its dividend's sign.
        let remainder = &self.function[one.args[0]];
        let asks_for_sign = (one.condition(), other.condition())
            == (Condition::NotEqual, Condition::Less)
            && (remainder.opcode, remainder.args[0]) == (Opcode::SignedRem, other.args[0])
            && self.function.as_constant(one.args[1]) == Some(0);
        comparison(Condition::Less, one.args[0], one.args[1]).filter(|_| asks_for_sign)
    }

    /// The floored operation, if `truncated` is its truncating twin with a positive constant divisor, and `needs_fix`
    /// says that their remainder is negative.
    fn floored(&mut self, opcode: Opcode, needs_fix: Value, truncated: Value) -> Option<Folded> {
        let twin = if opcode == Opcode::FloorDiv { Opcode::SignedDiv } else { Opcode::SignedRem };
        let operands @ (dividend, divisor) = self.split(truncated, twin)?;
        let (remainder, bound) = self.split(needs_fix, Opcode::Compare)?;
        let is_floored = (self.function[needs_fix].condition(), bound) == (Condition::Less, 0)
            && self.split(remainder, Opcode::SignedRem)? == operands
            && self.function[dividend].ty.sign_extend(divisor) > 0;
        if is_floored { self.with_constant(opcode, dividend, divisor) } else { None }
    }

    fn operate_with_constant(&mut self, instruction: &Instruction, bits: u64) -> Option<Folded> {
        use Opcode::*;
        let (left, ones) = (instruction.args[0], instruction.ty.mask());
        let is_product =
            matches!(instruction.arithmetic(), Arithmetic::SignedMul | Arithmetic::UnsignedMul);
        match instruction.opcode {
            Add | Sub | Or | Xor if bits == 0 => Some(Folded::Value(left)),
            Mul if bits == 1 => Some(Folded::Value(left)),
            And if bits == ones => Some(Folded::Value(left)),
            Checked if bits == u64::from(is_product) => Some(Folded::Value(left)),
            Mul | And if bits == 0 => self.constant(instruction.ty, 0),
            Or if bits == ones => self.constant(instruction.ty, ones),
            Xor if bits == ones => rewrite(Not, instruction.ty, [left]),
            Mul if bits == ones => rewrite(Neg, instruction.ty, [left]),
            Mul if bits.is_power_of_two() => self.with_constant(Shl, left, bits.ilog2().into()),
            FloatMul if bits == instruction.ty.float_bits(2.0) => {
                rewrite(FloatAdd, instruction.ty, [left, left])
            }
            FloatDiv => self.with_constant(FloatMul, left, exact_reciprocal(instruction.ty, bits)?),
            Sub => self.with_constant(Add, left, bits.wrapping_neg()),
            And if self.possible_ones(left) & !bits == 0 => Some(Folded::Value(left)),
            Add | Mul | And | Or | Xor => {
                let (source, earlier) = self.split(left, instruction.opcode)?;
                self.with_constant(
                    instruction.opcode,
                    source,
                    evaluate(instruction, instruction.ty, earlier, bits)?,
                )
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

    fn shift_by_constant(&mut self, instruction: &Instruction, count: u64) -> Option<Folded> {
        if count == 0 {
            return Some(Folded::Value(instruction.args[0]));
        }
        let width = u64::from(instruction.ty.bits());
        let (source, earlier) = self.split(instruction.args[0], instruction.opcode)?;
        let total = earlier % width + count;
        if total < width { self.with_constant(instruction.opcode, source, total) } else { None }
    }

    fn divide_by_constant(&mut self, instruction: &Instruction, divisor: u64) -> Option<Folded> {
        let dividend = instruction.args[0];
        let can_exit = divisor == 0
            || matches!(instruction.opcode, Opcode::SignedDiv | Opcode::FloorDiv)
                && divisor == instruction.ty.mask();
        let is_positive_power = divisor.is_power_of_two() && divisor != instruction.ty.sign_bit();
        match instruction.opcode {
            Opcode::UnsignedDiv if divisor.is_power_of_two() => {
                self.with_constant(Opcode::Shr, dividend, divisor.ilog2().into())
            }
            Opcode::UnsignedRem if divisor.is_power_of_two() => {
                self.with_constant(Opcode::And, dividend, divisor - 1)
            }
            Opcode::FloorDiv if is_positive_power => {
                self.with_constant(Opcode::Sar, dividend, divisor.ilog2().into())
            }
            Opcode::FloorMod if is_positive_power => {
                self.with_constant(Opcode::And, dividend, divisor - 1)
            }
            Opcode::SignedDiv if divisor == 1 => Some(Folded::Value(dividend)),
            Opcode::SignedRem | Opcode::FloorMod
                if divisor == 1 || divisor == instruction.ty.mask() =>
            {
                self.constant(instruction.ty, 0)
            }
            _ if instruction.site().is_some() && !can_exit => {
                Some(Folded::Instruction(instruction.with_site(SiteId::NONE)))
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
            // Only the sign bit is asked for.
            Opcode::Xor
                if bits == 0
                    && matches!(condition, Condition::Less | Condition::GreaterOrEqual) =>
            {
                let (word, mask) = self.split(left, Opcode::Xor)?;
                let condition =
                    if mask & ty.sign_bit() == 0 { condition } else { condition.negated() };
                comparison(condition, word, self.function.constant(ty, 0))
            }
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

    fn select(&mut self, instruction: &Instruction) -> Option<Folded> {
        let [condition, if_true, if_false] = instruction.args;
        let test = &self.function[condition];
        match test.opcode {
            _ if if_true == if_false => Some(Folded::Value(if_true)),
            Opcode::Constant => {
                Some(Folded::Value(if test.bits() != 0 { if_true } else { if_false }))
            }
            Opcode::Not => {
                rewrite(Opcode::Select, instruction.ty, [test.args[0], if_false, if_true])
            }
            // A truncating division and its fix.
            Opcode::Compare => {
                let (_, fix) = self.split(if_true, Opcode::Add).filter(|sum| sum.0 == if_false)?;
                if fix == instruction.ty.mask() {
                    return self.floored(Opcode::FloorDiv, condition, if_false);
                }
                self.split(if_false, Opcode::SignedRem).filter(|remainder| remainder.1 == fix)?;
                self.floored(Opcode::FloorMod, condition, if_false)
            }
            _ => None,
        }
    }

    fn language(&mut self, instruction: &Instruction) -> Option<Folded> {
        let inner = &self.function[instruction.args[0]];
        match (instruction.opcode, inner.opcode) {
            (Opcode::Box, Opcode::Unbox) if self.schema.has_identity(instruction.box_rule()) => {
                None
            }
            (Opcode::Unbox, Opcode::Box) | (Opcode::Box, Opcode::Unbox) => {
                (instruction.box_rule() == inner.box_rule()).then_some(Folded::Value(inner.args[0]))
            }
            (Opcode::TypeTest, Opcode::Box) => {
                let (Boxing { types, if_false, raw, .. }, truth) =
                    (&self.schema[inner.box_rule()], inner.args[0]);
                match instruction.types() & *types {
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
