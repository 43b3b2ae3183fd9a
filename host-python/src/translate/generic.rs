//! Calls of an instruction's operation, and the exceptions that stay in compiled code.

use ripcord_core::ir::Type::Counted;
use ripcord_core::ir::{Block, Callee, Site, SiteId, TypeSet, Value};

use super::operands::{List, Operand};
use super::publication::borrowed;
use super::{RESULT, Role, Translator, address_of, at};
use crate::cpython::op::*;
use crate::cpython::{Ref, ThreadState};
use crate::feedback::kinds;
use crate::jit::reasons;
use crate::operations::{self, Operation};

pub(super) fn offset(height: usize) -> i32 {
    (height * size_of::<Ref>()) as i32
}

impl Translator<'_, '_, '_> {
    pub(super) fn native_stack(&mut self) -> Value {
        // SAFETY: the code object is alive while it is translated.
        let words = unsafe { (*self.profile.code).stack_size } + 2;
        *self.native_stack.get_or_insert_with(|| {
            let slot = self.b.stack_slot(offset(words as usize) as u32);
            self.b.slot_address(slot)
        })
    }

    /// Puts an operand where an operation finds it, which then owns it unless it is lent.
    fn pass(&mut self, height: usize, operand: Operand, is_lent: bool) {
        let (stack, word) = (
            self.native_stack(),
            if is_lent { borrowed(&mut self.b, operand.value) } else { operand.value },
        );
        self.b.store(self.names.classes.operands, stack, offset(height), word);
    }

    fn take(&mut self, height: usize) -> Value {
        let stack = self.native_stack();
        self.b.take(self.names.classes.operands, stack, offset(height))
    }

    /// The stack has lost the operands, which are at this height of the native one.
    fn invoke(&mut self, callee: Callee, operation: Operation) -> Value {
        let (stack, height) = (self.native_stack(), offset(self.b.height()));
        let arguments = [
            address_of(&mut self.b, operation as *const ()),
            self.names.thread(&mut self.b),
            address_of(&mut self.b, self.instruction),
            self.b.binary_immediate(ripcord_core::ir::Opcode::Add, stack, height as u64),
        ];
        if callee == self.names.helpers.quiet_operation {
            return self.b.call(callee, &arguments);
        }
        let state = self.b.state_now();
        self.b.call_at(callee, &arguments, state)
    }

    /// Leaves the instruction to its operation, whatever that takes.
    pub(super) unsafe fn perform(&mut self) {
        let (instruction, effect) = (self.instruction, self.instruction.effect());
        let operation = operations::for_site(instruction, self.feedback.flags);
        let (operands, height) = (self.operands(), self.b.height() - effect.pops);
        let types = match instruction.opcode {
            BUILD_LIST => return self.perform_quietly(operation, kinds::LIST, true),
            BUILD_TUPLE => return self.perform_quietly(operation, kinds::TUPLE, true),
            BUILD_SLICE => return self.perform_quietly(operation, kinds::SLICE, true),
            BUILD_STRING => return self.perform_quietly(operation, kinds::STR, false),
            BUILD_MAP if operands.is_empty() => {
                return self.perform_quietly(operation, kinds::DICT, true);
            }
            BUILD_SET if operands.is_empty() => {
                return self.perform_quietly(operation, kinds::SET, true);
            }
            SET_FUNCTION_ATTRIBUTE => {
                return self.perform_quietly(operation, kinds::FUNCTION, true);
            }
            TO_BOOL | CONTAINS_OP | CHECK_EXC_MATCH | MATCH_MAPPING | MATCH_SEQUENCE => kinds::BOOL,
            _ => kinds::OBJECT,
        };
        // Of the many that a comprehension's instruction can see, it reads the deepest alone.
        let reads_all = !matches!(
            instruction.opcode,
            LIST_APPEND | LIST_EXTEND | SET_ADD | SET_UPDATE | MAP_ADD | DICT_UPDATE
        );
        for depth in (1..=effect.peeks).filter(|&depth| reads_all || depth == effect.peeks) {
            let peeked = self.peek(effect.pops + depth - 1);
            self.pass(height - depth, peeked, true);
        }
        operands
            .iter()
            .enumerate()
            .for_each(|(index, &operand)| self.pass(height + index, operand, operand.is_lasting()));
        self.discard(effect.pops);
        let first = self.invoke(self.names.helpers.operation, operation);
        if instruction.opcode == FOR_ITER {
            return self.after_next(first, true);
        } else if instruction.opcode == SEND {
            let index = self.take(self.b.height());
            return self.after_send(first, index);
        }
        let first = self
            .typed(first, if effect.pushes == 0 { kinds::NONE } else { types } | kinds::NULL_KIND);
        let others: List = (1..effect.pushes)
            .map(|index| Operand::of(self.take(height + index), TypeSet::ANY))
            .collect();
        for other in others.iter().filter(|_| instruction.opcode != GET_ITER) {
            self.b.has_type(other.value, !kinds::INDEX);
        }
        [Operand::of(first.value, types)]
            .into_iter()
            .chain(others.clone())
            .take(effect.pushes)
            .for_each(|result| self.push(result));
        let site = Site::at(self.b.state_now()).because(reasons::AFTER);
        let site = self.check_alarm(site);
        if !instruction.falls_through() {
            return self.fail(site);
        }
        let has_succeeded = self.b.type_test(first.value, kinds::OBJECT);
        self.require(has_succeeded, site);
        if matches!(
            instruction.opcode,
            UNPACK_SEQUENCE | UNPACK_EX | PUSH_EXC_INFO | CHECK_EG_MATCH
        ) {
            others.iter().for_each(|other| self.b.has_type(other.value, kinds::OBJECT));
        }
    }

    /// Leaves to the operation a `FOR_ITER` that is expected to end its loop. It exits if there is an item after all.
    pub(super) unsafe fn end_loop(&mut self) {
        let ([iterator, index], height) = (self.top(), self.b.height());
        self.pass(height - 2, iterator, true);
        self.pass(height - 1, index, false);
        self.discard(1);
        let item = self.invoke(self.names.helpers.operation, self.own_operation());
        self.after_next(item, false);
    }

    unsafe fn after_next(&mut self, item: Value, goes_on: bool) {
        let index = self.take(self.b.height());
        let (index, item) =
            (self.typed(index, kinds::INDEX | kinds::NULL_KIND), self.typed(item, !kinds::INDEX));
        [index, Operand::of(item.value, kinds::OBJECT)]
            .into_iter()
            .for_each(|result| self.push(result));
        let after = Site::at(self.b.state_now()).because(reasons::AFTER);
        let (site, facts) = (self.check_alarm(after), self.facts.clone());
        let (ended, going, has_item) =
            (self.b.block(), self.b.block(), self.b.type_test(item.value, kinds::OBJECT));
        self.b.branch(has_item, going, ended);
        self.b.switch_to(ended);
        let thread = self.names.thread(&mut self.b);
        let exception = self.b.load(
            ripcord_core::ir::Type::I64,
            self.names.classes.thread,
            thread,
            at!(ThreadState, exception),
        );
        let is_exhausted =
            self.b.compare_immediate(ripcord_core::ir::Condition::Equal, exception, 0);
        self.require(is_exhausted, site);
        self.discard(1);
        self.b.goto(self.instruction.target);
        self.resume_in(going, facts);
        if !goes_on {
            self.b.exit(after.named(RESULT));
        }
    }

    pub(super) fn resume_in(&mut self, block: Block, facts: Vec<super::Facts>) {
        self.b.switch_to(block);
        self.b.set_height(facts.len());
        self.facts = facts;
    }

    /// For an operation that runs no Python code on these operands, and gives one of these types. Unless it `keeps` its
    /// operands, those that could have finalizers are lent to it, and dropped afterwards.
    pub(super) fn perform_quietly(&mut self, operation: Operation, types: TypeSet, keeps: bool) {
        let (operands, mut lent) = (self.operands(), List::new());
        self.discard(operands.len());
        let is_inert = operands.iter().all(|operand| kinds::LEAF.contains(operand.facts.types));
        for (index, &operand) in operands.iter().enumerate() {
            let is_lent =
                operand.is_lasting() || !keeps && !kinds::LEAF.contains(operand.facts.types);
            self.pass(self.b.height() + index, operand, is_lent);
            lent.extend(is_lent.then_some(operand));
        }
        let result = self.invoke(self.names.helpers.quiet_operation, operation);
        lent.iter().for_each(|operand| self.b.keep_alive(operand.value));
        let mut result = self.typed(result, types | kinds::NULL_KIND);
        (result.facts.types, result.facts.is_inert) =
            (types, is_inert && (kinds::SLICE | kinds::TUPLE).contains(types));
        self.push(result);
        lent.retain(|operand| !self.needs_no_drop(*operand));
        lent.iter().for_each(|&operand| self.push(operand));
        let (site, exists) = (
            Site::at(self.b.state_now()).because(reasons::AFTER),
            self.b.type_test(result.value, kinds::OBJECT),
        );
        self.b.guard(exists, site);
        self.discard(lent.len());
        lent.reverse();
        self.drop_all(&lent);
    }

    /// Whether an exception from the current instruction stays in compiled code. It gives the frame a frame object.
    fn catches(&self) -> bool {
        let has_somewhere_to_go = match self.role {
            Role::Unit(start) => start == 0 || self.instruction.handler.is_some(),
            Role::Inlined(_) => false,
        };
        self.session.is_exposed
            && has_somewhere_to_go
            && (self.feedback.raises > 0 || !self.instruction.falls_through())
    }

    /// Goes on if the condition holds. Otherwise the instruction has raised.
    pub(super) unsafe fn require(&mut self, has_succeeded: Value, site: SiteId) {
        if !self.catches() {
            self.b.guard(has_succeeded, site);
            return;
        }
        let (succeeded, failed, facts) = (self.b.block(), self.b.block(), self.facts.clone());
        self.b.branch(has_succeeded, succeeded, failed);
        self.b.switch_to(failed);
        self.fail(site);
        self.resume_in(succeeded, facts);
    }

    /// Ends the block as the instruction's exception would.
    unsafe fn fail(&mut self, site: SiteId) {
        if !self.catches() {
            return self.b.exit(site);
        }
        let (height, handler) = (self.b.height(), self.instruction.handler);
        let kept = handler.map_or(0, |handler| handler.height).min(height);
        // A `RERAISE` reads an offset from below.
        for index in if self.instruction.opcode == RERAISE { 0 } else { kept }..height {
            let operand = self.peek(height - 1 - index);
            self.pass(index, operand, index < kept);
        }
        self.discard(height - kept);
        let (thread, instruction) =
            (self.names.thread(&mut self.b), address_of(&mut self.b, self.instruction));
        let (stack, count) = (self.native_stack(), self.b.i64(height as i64));
        let Some(handler) = handler else {
            self.give_back_locals();
            self.b.call(
                self.names.helpers.unwind,
                &[thread, instruction, self.extras[1], stack, count],
            );
            let null = self.b.constant(Counted, 0);
            return self.b.ret(&[null]);
        };
        let state = self.b.state_now();
        let exception =
            self.b.call_at(self.names.helpers.catch, &[thread, instruction, stack, count], state);
        let offset = handler
            .gets_offset
            .then(|| self.take(kept))
            .map(|offset| self.typed(offset, kinds::INDEX));
        let pushed: List =
            offset.into_iter().chain([self.typed(exception, kinds::OBJECT)]).collect();
        pushed.iter().for_each(|&operand| self.push(operand));
        let site = Site::at(self.b.state_at(handler.position)).because(reasons::ASIDE);
        self.check_alarm(site);
        self.b.goto_handler(&pushed.iter().map(|operand| operand.value).collect::<Vec<_>>());
    }
}
