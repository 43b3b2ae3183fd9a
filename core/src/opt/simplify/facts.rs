//! What is known about values: their language types, their ranges, and the conditions that hold.
//!
//! A fact is tagged with the block in which it was learnt, and holds wherever that dominates. The walk
//! learns in program order, so a fact from half-way down a block is never seen too early. Only a
//! value's latest few facts are searched, which keeps the time linear.

use super::expiry::Expiry;
use super::range::{Orders, Range};
use crate::analysis::Cfg;
use crate::ir::{
    Arithmetic, Block, Condition, Function, Instruction, Opcode, Schema, Type, TypeSet, Value,
};
use crate::table::Chains;

const MOST_FACTS: usize = 12;
/// How deep `and`, `or` and `not` are taken apart.
const MOST_LEVELS: u32 = 4;

#[derive(Clone, Copy)]
pub(super) enum Fact {
    Truth(bool),
    /// The types that it could have at that instruction.
    Types(TypeSet, Value),
    Range(Range),
    /// How the value stands to another.
    Relation(Orders, Value),
}

#[derive(Default)]
pub(super) struct Facts {
    chains: Chains<Value, (Block, Fact)>,
}

/// The facts as they stand in one block.
pub(super) struct View<'a> {
    pub(super) facts: &'a mut Facts,
    pub(super) function: &'a Function,
    pub(super) schema: &'a Schema,
    pub(super) cfg: &'a Cfg,
    pub(super) expiry: &'a Expiry,
    pub(super) block: Block,
    /// The instruction of that block just before which they stand.
    pub(super) now: Value,
}

impl Facts {
    pub(super) fn reset(&mut self, function: &Function) {
        self.chains.reset(function.value_count());
    }
}

impl View<'_> {
    /// Values made during the walk are constants, and need no facts.
    #[inline]
    pub(super) fn add(&mut self, value: Value, fact: Fact) {
        if self.facts.chains.has(value) {
            self.facts.chains.push(value, (self.block, fact));
        }
    }

    #[inline]
    pub(super) fn add_types(&mut self, value: Value, types: TypeSet) {
        self.add(value, Fact::Types(types, self.now));
    }

    /// What is left of knowing that a value had one of these types at an earlier instruction.
    #[inline]
    fn since(&self, types: TypeSet, then: Value) -> TypeSet {
        self.expiry.types_at(self.schema, types, then, self.now)
    }

    #[inline]
    fn about(&self, value: Value) -> impl Iterator<Item = (Block, Fact)> + '_ {
        self.facts
            .chains
            .iter(value)
            .take(MOST_FACTS)
            .filter(|learnt| self.cfg.dominates(learnt.0, self.block))
    }

    /// A boolean's value, and the block in which that was learnt.
    #[inline]
    pub(super) fn truth(&self, value: Value) -> Option<(bool, Block)> {
        self.about(value).find_map(|(block, fact)| {
            if let Fact::Truth(truth) = fact { Some((truth, block)) } else { None }
        })
    }

    pub(super) fn types(&self, value: Value) -> TypeSet {
        let instruction = &self.function[value];
        let made = match instruction.opcode {
            Opcode::Box => return self.schema[instruction.box_rule()].types.or_any(),
            Opcode::Allocate => {
                self.since(self.schema[instruction.object_kind()].types.or_any(), value)
            }
            Opcode::Constant if instruction.ty == Type::Counted && instruction.bits() == 0 => {
                return self.schema.counting().null.or_any();
            }
            _ => TypeSet::ANY,
        };
        self.about(value).fold(made, |all, (_, fact)| match fact {
            Fact::Types(types, then) => all & self.since(types, then),
            _ => all,
        })
    }

    #[inline]
    pub(super) fn range(&self, value: Value) -> Range {
        let instruction = &self.function[value];
        if instruction.opcode == Opcode::Constant {
            return Range::exactly(instruction.ty.sign_extend(instruction.bits()));
        }
        let facts = self.facts.chains.iter(value).take(MOST_FACTS);
        facts.fold(Range::of(instruction.ty), |all, (block, fact)| match fact {
            Fact::Range(range) if self.cfg.dominates(block, self.block) => all.meet(range),
            _ => all,
        })
    }

    /// The block of the latest fact about a value.
    pub(super) fn source(&self, value: Value) -> Option<Block> {
        self.about(value).next().map(|learnt| learnt.0)
    }

    pub(super) fn learn(&mut self, condition: Value, truth: bool) {
        self.learn_within(condition, truth, MOST_LEVELS);
    }

    fn learn_within(&mut self, condition: Value, truth: bool, levels: u32) {
        let instruction = &self.function[condition];
        let [left, right, _] = instruction.args;
        match instruction.opcode {
            Opcode::Constant => return,
            Opcode::Not if levels > 0 => self.learn_within(left, !truth, levels - 1),
            Opcode::And | Opcode::Or
                if levels > 0 && truth == (instruction.opcode == Opcode::And) =>
            {
                [left, right]
                    .into_iter()
                    .for_each(|part| self.learn_within(part, truth, levels - 1));
            }
            Opcode::TypeTest => {
                let tested = if truth { instruction.types() } else { !instruction.types() };
                self.add_types(left, self.types(left) & self.since(tested, condition));
            }
            Opcode::Compare => {
                let holds =
                    if truth { instruction.condition() } else { instruction.condition().negated() };
                self.learn_comparison(left, holds, right);
            }
            _ => {}
        }
        self.add(condition, Fact::Truth(truth));
    }

    fn learn_comparison(&mut self, left: Value, condition: Condition, right: Value) {
        if self.expiry.suspends()
            && [left, right].iter().any(|&value| self.function[value].opcode.is_of_activation())
        {
            return;
        }
        let ty = self.function[left].ty;
        let mut ranges =
            if ty.is_integer() { [self.range(left), self.range(right)] } else { [Range::ANY; 2] };
        for (value, condition, other) in
            [(left, condition, right), (right, condition.swapped(), left)]
        {
            if self.function.as_constant(value).is_none() {
                self.add(value, Fact::Relation(Orders::of(condition), other));
                if ty.is_integer() {
                    let range = ranges[0].restricted(condition, ranges[1]);
                    if range != ranges[0] && !range.is_empty() {
                        self.add(value, Fact::Range(range));
                        ranges[0] = range;
                    }
                } else if ty.is_reference()
                    && condition == Condition::Equal
                    && self.types(other) != TypeSet::ANY
                {
                    self.add_types(value, self.types(other));
                }
            }
            ranges.swap(0, 1);
        }
    }

    /// The result of a test, if the facts decide it, and which facts did.
    #[inline]
    pub(super) fn decide(&self, instruction: &Instruction) -> Option<(bool, &'static str)> {
        let [left, right, _] = instruction.args;
        match instruction.opcode {
            Opcode::TypeTest => {
                let types = self.types(left);
                let is_decided =
                    instruction.types().contains(types) || !instruction.types().intersects(types);
                is_decided.then(|| (instruction.types().contains(types), "its types are known"))
            }
            Opcode::Compare => Some((
                self.orders(left, right).decide(instruction.condition())?,
                "ranges, types or an earlier test decide it",
            )),
            Opcode::Overflows => self.always_fits(instruction).then_some((false, "its range fits")),
            _ => None,
        }
    }

    fn orders(&self, left: Value, right: Value) -> Orders {
        let ty = self.function[left].ty;
        let mut orders = Orders::all();
        if ty.is_integer() {
            let (left, right) = (self.range(left), self.range(right));
            if (left, right) != (Range::of(ty), Range::of(ty)) {
                orders = Orders::between(left, right);
            }
        } else if ty.is_reference() && !self.types(left).intersects(self.types(right)) {
            orders -= Orders::EQUAL;
        }
        for (_, fact) in self.about(left) {
            if let Fact::Relation(known, other) = fact
                && other == right
            {
                orders &= known;
            }
        }
        orders
    }

    /// The range of an addition, subtraction or multiplication if it does not wrap, and whether it cannot.
    pub(super) fn exact(&self, opcode: Opcode, left: Value, right: Value) -> (Range, bool) {
        let operation = match opcode {
            Opcode::Add => |a, b| a + b,
            Opcode::Sub => |a, b| a - b,
            _ => |a, b| a * b,
        };
        self.range(left).combine(self.range(right), self.function[left].ty, operation)
    }

    /// Whether a `checked` or an `overflows` cannot overflow.
    pub(super) fn always_fits(&self, instruction: &Instruction) -> bool {
        let (arithmetic, [left, right, _]) = (instruction.arithmetic(), instruction.args);
        if arithmetic == Arithmetic::UnsignedSub {
            return self.orders(left, right).decide(Condition::AboveOrEqual) == Some(true);
        }
        let are_natural = || self.range(left).low >= 0 && self.range(right).low >= 0;
        self.exact(arithmetic.wrapping(), left, right).1
            && (arithmetic.is_signed() || are_natural())
    }

    /// Notes what follows from a computation's having run.
    #[inline]
    pub(super) fn observe_computation(&mut self, value: Value, instruction: &Instruction) {
        let [first, second, third] = instruction.args;
        match instruction.opcode {
            Opcode::Unbox => {
                self.add_types(first, self.schema[instruction.box_rule()].types.or_any())
            }
            Opcode::Select if instruction.ty.is_reference() => {
                self.add_types(value, self.types(second) | self.types(third))
            }
            _ if instruction.ty.is_integer() => {
                if let Some(range) =
                    self.range_of(instruction).filter(|&range| range != Range::of(instruction.ty))
                {
                    self.add(value, Fact::Range(range));
                }
            }
            _ => {}
        }
    }

    #[inline]
    fn is_unknown(&self, value: Value) -> bool {
        self.facts.chains.newest(value).is_none() && self.function[value].opcode != Opcode::Constant
    }

    fn range_of(&self, instruction: &Instruction) -> Option<Range> {
        use Opcode::*;
        let [first, second, third] = instruction.args;
        let natural = |value| Some(self.range(value)).filter(|range| range.low >= 0);
        let count = || {
            self.function.as_constant(second).map(|count| count % u64::from(instruction.ty.bits()))
        };
        match instruction.opcode {
            Add | Sub | Mul if self.is_unknown(first) || self.is_unknown(second) => None,
            Add | Sub | Mul => Some(self.exact(instruction.opcode, first, second))
                .filter(|result| result.1)
                .map(|result| result.0),
            Checked if instruction.arithmetic().is_signed() => {
                Some(self.exact(instruction.arithmetic().wrapping(), first, second).0)
            }
            And | UnsignedMin => natural(first)
                .into_iter()
                .chain(natural(second))
                .map(|range| range.high)
                .min()
                .map(Range::up_to),
            Shr | Sar => {
                let (count, Range { low, high }) =
                    (count().filter(|&count| count > 0)?, self.range(first));
                let is_shifted_whole = instruction.opcode == Sar || low >= 0;
                Some(if is_shifted_whole {
                    Range { low: low >> count, high: high >> count }
                } else {
                    Range::up_to((instruction.ty.mask() >> count) as i64)
                })
            }
            UnsignedRem | FloorMod => natural(second)
                .filter(|range| range.low > 0)
                .map(|range| Range::up_to(range.high - 1)),
            SignedRem => natural(first)
                .and(natural(second))
                .filter(|range| range.low > 0)
                .map(|range| Range::up_to(range.high - 1)),
            FloorDiv => {
                let Range { low, high } = self.range(first);
                let divisor = natural(second).filter(|range| range.low > 0)?.low;
                Some(Range { low: low.min(0).div_euclid(divisor), high: high.max(0) / divisor })
            }
            Abs => {
                let Range { low, high } = self.range(first);
                (low > Range::of(instruction.ty).low).then(|| Range::up_to(high.max(-low)))
            }
            SignedMin | SignedMax => {
                let (left, right) = (self.range(first), self.range(second));
                let pick = if instruction.opcode == SignedMin { i64::min } else { i64::max };
                Some(Range { low: pick(left.low, right.low), high: pick(left.high, right.high) })
            }
            UnsignedMax => Some(self.range(first).join(self.range(second))),
            LeadingZeros | TrailingZeros | CountOnes => {
                Some(Range::up_to(instruction.ty.bits().into()))
            }
            ZeroExtend if self.function[first].ty == Type::Bool => Some(Range::up_to(1)),
            ZeroExtend => {
                natural(first).or(Some(Range::up_to(self.function[first].ty.mask() as i64)))
            }
            SignExtend => Some(self.range(first)),
            Truncate => {
                Some(self.range(first)).filter(|&range| Range::of(instruction.ty).contains(range))
            }
            Select => Some(self.range(second).join(self.range(third))),
            _ => None,
        }
    }
}
