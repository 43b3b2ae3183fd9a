//! Jumps, exceptions and generators.

use std::mem::offset_of;

use ripcord_core::ir::Type::{Counted, I64};
use ripcord_core::ir::{Block, Callee, Condition, Reason, Site, Value};

use super::Translator;
use crate::jit::answer;
use crate::jit::language::{DYING, TOO_DEEP};
use crate::machine::Machine;
use crate::program::Op;
use crate::report::Feature;
use crate::value::{self, offset, types};

const EXCEPTION: i32 = offset_of!(Machine<'_>, exception) as i32;

impl Translator<'_, '_, '_> {
    pub(super) fn transfer(&mut self, op: Op) {
        match op {
            Op::Jump(target) => self.b.goto(target),
            Op::Branch(truth, target) => {
                let is_true = self.truth();
                if truth {
                    self.b.goto_if(is_true, target)
                } else {
                    self.b.goto_unless(is_true, target)
                }
            }
            Op::Return => {
                let result = self.b.pop();
                self.leave(result);
            }
            _ => self.raise(if op == Op::Raise { Reason::Raise } else { Reason::Reraise }),
        }
    }

    /// Pops a condition. Zero and nil are false.
    fn truth(&mut self) -> Value {
        if self.may_guess() && self.feedback().types[0] == types::INT {
            let condition = self.operands()[0];
            let number = self.int(condition);
            self.b.pop();
            return self.b.compare_immediate(Condition::NotEqual, number, 0);
        }
        let condition = self.b.pop();
        let [one, other] = [value::Value::int(0), self.session.world.nil]
            .map(|falsehood| self.b.compare_immediate(Condition::NotEqual, condition, falsehood.0));
        self.b.and(one, other)
    }

    /// Returns a result, or null for a failure.
    fn leave(&mut self, result: Value) {
        let results = [result, self.b.constant(I64, answer::RETURNED)];
        self.b.ret(&results[..1 + usize::from(self.function.is_generator)]);
    }

    /// Whether an exception from the current instruction stays in compiled code.
    fn catches_here(&self) -> bool {
        self.session.settings.hot_handlers && self.feedback().fails_often()
    }

    /// The block that deals with a failure of the current instruction, if that stays in compiled code.
    fn catch_block(&mut self) -> Option<Block> {
        self.catches_here().then(|| *self.catch.get_or_insert_with(|| self.b.block()))
    }

    fn raise(&mut self, reason: Reason) {
        let exception = self.b.pop();
        if !self.catches_here() {
            let site = Site::at(self.b.state_now()).because(reason).blaming(exception);
            return self.b.exit(site);
        } else if self.b.handler().is_some() {
            return self.handle(exception);
        }
        let context = self.b.context();
        self.b.exchange(self.names.classes.exception, context, EXCEPTION, exception);
        self.catch();
    }

    /// Goes on after a failure, whose exception the machine has.
    pub(super) fn catch(&mut self) {
        if self.b.handler().is_none() {
            let null = self.null();
            return self.leave(null);
        }
        let context = self.b.context();
        let exception = self.b.take(self.names.classes.exception, context, EXCEPTION);
        self.survive(exception);
        self.handle(exception);
    }

    fn handle(&mut self, exception: Value) {
        self.session.features[Feature::HotHandler] += 1;
        self.b.goto_handler(&[exception]);
    }

    /// Ends the program if a value is null, or false.
    pub(super) fn survive(&mut self, value: Value) {
        let is_there = self.b.compare_immediate(Condition::NotEqual, value, 0);
        self.b.guard(is_there, Site::stateless(DYING));
    }

    /// Calls a function that is declared to fail.
    pub(super) fn checked_call(&mut self, callee: Callee, arguments: &[Value]) -> Value {
        let state = self.b.state_now();
        let result = match self.catch_block() {
            Some(handler) => self.b.call_catching(callee, arguments, state, handler),
            None => self.b.call_at(callee, arguments, state),
        };
        self.typed(result, types::SOME)
    }

    /// Fails if a result is null.
    pub(super) fn check(&mut self, result: Value) {
        let has_succeeded = self.b.compare_immediate(Condition::NotEqual, result, 0);
        if let Some(handler) = self.catch_block() {
            self.b.jump_unless(has_succeeded, handler, &[]);
        } else {
            let site = Site::at(self.b.state_now()).because(Reason::CalleeFailed);
            self.b.guard(has_succeeded, site);
        }
        self.typed(result, types::SOME);
    }

    /// An exception that is thrown in is a failure of the suspension.
    pub(super) fn suspend(&mut self) {
        let buffer = self.buffer.expect("only a generator yields");
        let arguments = [buffer, self.b.pop(), self.b.constant(I64, answer::YIELDED)];
        let sent = self.checked_call(self.names.helpers.suspend, &arguments);
        self.b.check_stack(Site::stateless(TOO_DEEP));
        self.b.push(sent);
    }

    pub(super) fn resume(&mut self, op: Op, done: usize) {
        let (generator, value) = (self.operands()[0], self.operands()[1]);
        let (throws, answered) = (matches!(op, Op::Throw(_)), self.b.block_with(&[Counted, I64]));
        if !throws && self.may_guess() && self.feedback().types[0] == types::GENERATOR {
            self.resume_directly(generator, value, answered);
        }
        let (arguments, state) =
            ([self.b.context(), generator, value, self.b.bool(throws)], self.b.state_now());
        let result = self.b.call_at(self.names.helpers.resume, &arguments, state);
        let answer = self.b.second_result(result);
        self.b.jump(answered, &[result, answer]);

        self.b.switch_to(answered);
        let (result, answer) = (self.b.parameters(answered)[0], self.b.parameters(answered)[1]);
        self.check(result);
        self.finish(result);
        let has_returned = self.b.compare_immediate(Condition::NotEqual, answer, answer::YIELDED);
        self.b.goto_if(has_returned, done);
    }

    /// Calls into a generator that sleeps in compiled code. It ends in the block for any other.
    fn resume_directly(&mut self, generator: Value, sent: Value, answered: Block) {
        let (class, [otherwise, unusual]) =
            (self.names.classes.generators, [(); 2].map(|()| self.b.cold_block()));
        self.expect(generator, types::GENERATOR);
        let buffer = self.b.load(I64, class, generator, offset::BUFFER);
        let code = self.b.load(I64, class, buffer, 0);
        let is_asleep = self.b.compare_immediate(Condition::NotEqual, code, 0);
        self.b.jump_unless(is_asleep, otherwise, &[]);

        let state = self.b.state_now();
        let result =
            self.b.call_at(self.names.helpers.resume_compiled, &[code, buffer, sent], state);
        let answer = self.b.second_result(result);
        let has_yielded = self.b.compare_immediate(Condition::Equal, answer, answer::YIELDED);
        self.b.jump_unless(has_yielded, unusual, &[]);
        self.b.jump(answered, &[result, answer]);

        self.b.switch_to(unusual);
        let context = self.b.context();
        let answer = self.b.call(self.names.helpers.settle, &[context, generator]);
        self.b.jump(answered, &[result, answer]);
        self.b.switch_to(otherwise);
    }
}
