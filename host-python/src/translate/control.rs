//! Jumps, polls and returns.

use ripcord_core::ir::PollWord;
use ripcord_core::ir::Type::I8;

use super::{Role, Translator, at};
use crate::cpython::op::*;
use crate::cpython::*;
use crate::feedback::kinds::{FALSE, NONE, TRUE};
use crate::profile::Kind;

impl Translator<'_, '_, '_> {
    pub(super) unsafe fn transfer(&mut self) -> Option<()> {
        let (opcode, target) = (self.instruction.opcode, self.instruction.target);
        match opcode {
            NOP | NOT_TAKEN => {}
            // Without calls there is no recursion, so the caller's polls are enough. But C may resume a generator for ever.
            RESUME
                if matches!(self.role, Role::Unit(_))
                    && (self.has_area || self.kind == Kind::Resumption)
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
            YIELD_VALUE => self.drain_or_yield(),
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
}
