//! Arithmetic, comparisons and truth.
//!
//! Most operators are errors on anything but numbers, so they guard without asking for feedback, and
//! the interpreter reports the error. Only `+` and `==` have other meanings.

use ripcord_core::ir::{Condition, FloatCondition, Value};

use super::Translator;
use crate::bytecode::{Op, SiteId};
use crate::heap::LONGEST_COPIED;
use crate::jit::schema::{FALSY, NUMBER, OBJECT, Surprise};
use crate::jit::unit::Confidence;
use crate::vm::Belief;

impl Translator<'_, '_> {
    pub(super) fn arithmetic(&mut self, op: Op) -> Value {
        match op {
            Op::Not => {
                let is_falsy = self.is_falsy();
                self.b.box_value(self.declared.boolean, is_falsy)
            }
            Op::Negate => {
                let operand = self.number(0);
                let negated = self.b.fneg(operand);
                self.b.box_value(self.declared.number, negated)
            }
            Op::Add(site) if !self.expects_numbers(site) => self.numbers_or(op, Self::concatenate),
            Op::Equal(site) => self.equal(site),
            _ => self.guarded(op),
        }
    }

    fn expects_numbers(&self, site: SiteId) -> bool {
        let site = &self.vm.sites[site];
        let needed = if site.saw_numbers { Confidence::InWhatRan } else { Confidence::Full };
        !site.saw_others && self.confidence >= needed
    }

    fn equal(&mut self, site: SiteId) -> Value {
        let (left, right) = (self.b.peek(1), self.b.peek(0));
        let seen = &self.vm.sites[site];
        match (self.known(left), self.known(right)) {
            (Some(left), Some(right)) => self.constant(left.equals(right).into()),
            (Some(known), _) | (_, Some(known))
                if known.string_length() <= Some(LONGEST_COPIED) =>
            {
                self.identical()
            }
            _ if self.expects_numbers(site) => self.guarded(Op::Equal(site)),
            _ if seen.saw_others && !seen.saw_numbers && self.confidence > Confidence::None => {
                let (is_number, site) =
                    (self.b.type_test(left, NUMBER), self.site(Surprise::Number));
                let is_other = self.b.not(is_number);
                self.b.guard(is_other, site.blaming(left));
                self.equal_others()
            }
            _ => self.numbers_or(Op::Equal(site), Self::equal_others),
        }
    }

    /// `==` on anything but two numbers.
    fn equal_others(&mut self) -> Value {
        if self.vm.has_ropes {
            let (operands, boolean) = (self.operands(), self.declared.boolean);
            let boxed = self.b.call(self.declared.equal, &operands);
            let types = self.b.schema()[boolean].types;
            self.b.has_type(boxed, types);
            return boxed;
        }
        self.assume(Belief::NoRopes);
        self.identical()
    }

    fn identical(&mut self) -> Value {
        let (left, right) = (self.b.peek(1), self.b.peek(0));
        let same = self.b.compare(Condition::Equal, left, right);
        self.b.box_value(self.declared.boolean, same)
    }

    fn concatenate(&mut self) -> Value {
        let (arguments, state) =
            ([self.b.context(), self.b.peek(1), self.b.peek(0)], self.state_in_call());
        let string = self.b.call_at(self.declared.concatenate, &arguments, state);
        self.b.has_type(string, OBJECT);
        string
    }

    /// The operand as a raw number. Exits if it is anything else.
    fn number(&mut self, distance: usize) -> Value {
        let (operand, site) = (self.b.peek(distance), self.site(Surprise::NotNumber));
        self.b.guard_type(operand, NUMBER, site);
        self.b.unbox(self.declared.number, operand)
    }

    fn guarded(&mut self, op: Op) -> Value {
        let (left, right) = (self.number(1), self.number(0));
        self.on_numbers(op, left, right)
    }

    /// Tests at run time whether both operands are numbers.
    fn numbers_or(&mut self, op: Op, otherwise: fn(&mut Self) -> Value) -> Value {
        let others = self.b.block();
        let on_numbers = |this: &mut Self| {
            let [left, right] = [1, 0].map(|distance| {
                let operand = this.b.peek(distance);
                let is_number = this.b.type_test(operand, NUMBER);
                this.b.jump_unless(is_number, others, &[]);
                this.b.unbox(this.declared.number, operand)
            });
            this.on_numbers(op, left, right)
        };
        self.either(others, on_numbers, otherwise)
    }

    fn on_numbers(&mut self, op: Op, left: Value, right: Value) -> Value {
        let (b, number, boolean) = (&mut self.b, self.declared.number, self.declared.boolean);
        let (rule, raw) = match op {
            Op::Add(_) => (number, b.fadd(left, right)),
            Op::Subtract => (number, b.fsub(left, right)),
            Op::Multiply => (number, b.fmul(left, right)),
            Op::Divide => (number, b.fdiv(left, right)),
            Op::Less => (boolean, b.float_compare(FloatCondition::Less, left, right)),
            Op::LessOrEqual => (boolean, b.float_compare(FloatCondition::LessOrEqual, left, right)),
            Op::Greater => (boolean, b.float_compare(FloatCondition::Less, right, left)),
            Op::GreaterOrEqual => {
                (boolean, b.float_compare(FloatCondition::LessOrEqual, right, left))
            }
            _ => (boolean, b.float_compare(FloatCondition::Equal, left, right)),
        };
        b.box_value(rule, raw)
    }

    /// Whether the top operand is nil or false.
    pub(super) fn is_falsy(&mut self) -> Value {
        let operand = self.b.peek(0);
        self.b.type_test(operand, FALSY)
    }
}
