//! Jumps, polls, returns, and the tests that feed them.

use ripcord_core::ir::Type::{I8, I64};
use ripcord_core::ir::{Condition, FloatCondition, PollWord, Value};

use super::guards::Versioned;
use super::operands::Operand;
use super::{Role, Translator, at};
use crate::cpython::op::*;
use crate::cpython::*;
use crate::feedback::kinds::{self, BOOL, FALSE, FLOAT, INT, NONE, TRUE};

impl Translator<'_, '_, '_> {
    pub(super) unsafe fn transfer(&mut self) -> Option<()> {
        let (opcode, target) = (self.instruction.opcode, self.instruction.target);
        match opcode {
            NOP | NOT_TAKEN => {}
            // Without calls there is no recursion, so the caller's polls are enough.
            RESUME
                if matches!(self.role, Role::Unit(_))
                    && self.has_area
                    && self.instruction.polls() =>
            {
                self.poll()
            }
            RESUME => {}
            JUMP_BACKWARD => {
                self.poll();
                self.b.goto(target);
            }
            JUMP_FORWARD | JUMP_BACKWARD_NO_INTERRUPT => self.b.goto(target),
            POP_JUMP_IF_TRUE | POP_JUMP_IF_FALSE => {
                let condition = self.pop().value;
                let is_true = self.b.type_test(condition, TRUE);
                if opcode == POP_JUMP_IF_TRUE {
                    self.b.goto_if(is_true, target)
                } else {
                    self.b.goto_unless(is_true, target)
                }
            }
            POP_JUMP_IF_NONE | POP_JUMP_IF_NOT_NONE => {
                let operand = self.pop();
                let is_none = self.b.type_test(operand.value, NONE);
                if opcode == POP_JUMP_IF_NONE {
                    self.b.goto_if(is_none, target);
                    self.drop_all(&[operand]);
                    return Some(());
                }
                let (none, some, facts, epoch) =
                    (self.b.block(), self.b.block(), self.facts.clone(), self.epoch);
                self.b.branch(is_none, none, some);
                self.b.switch_to(some);
                self.drop_all(&[operand]);
                self.b.goto(target);
                self.resume_in(none, facts);
                self.epoch = epoch;
            }
            RETURN_VALUE => self.leave(),
            RETURN_GENERATOR => self.return_generator(),
            YIELD_VALUE => self.yield_value(),
            END_SEND => {
                let [receiver, _, result] = self.top();
                self.finish_dropping(&[result], &[receiver]);
            }
            UNARY_NOT => {
                let operand = self.pop().value;
                let is_false = self.b.type_test(operand, FALSE);
                let result = self.boolean(is_false);
                self.push(result);
            }
            IS_OP => {
                let [left, right] = self.top();
                let is_same = self.is_same(left, right);
                self.answer(is_same, self.instruction.argument != 0);
            }
            _ => return None,
        }
        Some(())
    }

    fn poll(&mut self) {
        let (address, state) = (self.names.thread(&mut self.b), self.b.state_before());
        let (class, offset) = (self.names.classes.thread, at!(ThreadState, eval_breaker));
        self.b.poll_word(PollWord { ty: I8, class, address, offset, mask: REQUESTS as u64 }, state);
    }

    /// A test of the type leaves an unboxed number unboxed.
    fn is_same(&mut self, left: Operand, right: Operand) -> Value {
        let is_singleton = |operand: &Operand| [NONE, TRUE, FALSE].contains(&operand.facts.types);
        match [(left, right), (right, left)].into_iter().find(|(_, known)| is_singleton(known)) {
            Some((other, known)) => self.b.type_test(other.value, known.facts.types),
            None => self.b.compare(Condition::Equal, left.value, right.value),
        }
    }

    /// Finishes the instruction with a truth, or with its opposite.
    pub(super) fn answer(&mut self, truth: Value, is_inverted: bool) -> Option<()> {
        let truth = if is_inverted { self.b.not(truth) } else { truth };
        let result = self.boolean(truth);
        self.finish(&[result])
    }

    pub(super) unsafe fn truth_of_operand(&mut self) -> Option<()> {
        let operand = self.peek(0);
        let seen = self.kinds(operand, 0);
        let kinds = if seen == NONE { seen } else { seen & !NONE };
        let classes = Versioned::all(&self.feedback.classes).unwrap_or_default();
        let classes: Vec<_> =
            classes.into_iter().filter(|case| kinds::of_class(case.class) != NONE).collect();
        let is_always_true =
            !classes.is_empty() && classes.iter().all(|case| is_always_true(case.class));
        if !is_always_true
            && ![BOOL, INT, FLOAT, NONE].contains(&kinds)
            && self.length_field(kinds).is_none()
        {
            return None;
        }
        let done = (seen != kinds).then(|| self.b.block_with(&[ripcord_core::ir::Type::Bool]));
        if let Some(done) = done {
            let (is_none, no) = (self.b.type_test(operand.value, NONE), self.b.bool(false));
            self.b.jump_if(is_none, done, &[no]);
        }
        let mut truth = if is_always_true {
            self.expect_class(operand.value, &classes);
            self.b.bool(true)
        } else {
            self.truth(operand, kinds)
        };
        if let Some(done) = done {
            self.b.jump(done, &[truth]);
            self.b.switch_to(done);
            truth = self.b.parameters(done)[0];
        }
        self.answer(truth, false)
    }

    unsafe fn truth(&mut self, operand: Operand, kinds: ripcord_core::ir::TypeSet) -> Value {
        self.expect(operand, kinds);
        let number = match kinds {
            NONE => return self.b.bool(false),
            BOOL => return self.b.type_test(operand.value, TRUE),
            FLOAT => {
                let (raw, zero) = (self.raw_float(operand, FLOAT, false), self.b.f64(0.0));
                return self.b.float_compare(FloatCondition::NotEqual, raw, zero);
            }
            INT => self.raw_int(operand, INT),
            _ => {
                let (class, offset) = self.length_field(kinds).expect("it has been asked before");
                self.b.load(I64, class, operand.value, offset)
            }
        };
        self.b.compare_immediate(Condition::NotEqual, number, 0)
    }
}

unsafe fn is_always_true(class: Class) -> bool {
    (*class).tp_as_number.as_ref().is_none_or(|methods| methods.nb_bool.is_none())
        && (*class).tp_as_mapping.as_ref().is_none_or(|methods| methods.mp_length.is_none())
        && (*class).tp_as_sequence.as_ref().is_none_or(|methods| methods.sq_length.is_none())
}
