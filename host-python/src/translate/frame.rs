//! Starting and ending a frame.
//!
//! The interpreter enters a unit with a frame that is linked and whole. A compiled caller only writes the function and the
//! arguments at the top of the data stack, and marks the address as [fresh](FRESH).

use ripcord_core::ir::Type::{Counted, I32, I64};
use ripcord_core::ir::{Block, Condition, Opcode, Site, Value, Variable};

use super::operands::Operand;
use super::publication::borrowed;
use super::{EXTRAS, Role, Translator, address_of, at, ends_noisily, local_offset};
use crate::cpython::*;
use crate::feedback::kinds;
use crate::jit::helpers::{FRESH, LARGEST_CALLEE_WORDS, RESUMED};
use crate::jit::reasons;
use crate::profile::Kind;

const WORD: u64 = size_of::<Ref>() as u64;

impl Translator<'_, '_, '_> {
    pub(super) unsafe fn enter(&mut self, variables: [Variable; EXTRAS]) {
        let Role::Unit(start) = self.role else { return self.enter_inlined(variables) };
        let (address, profile) = (self.b.parameters(Block::ENTRY)[0], self.profile);
        self.survey();
        let frame = self.b.binary_immediate(Opcode::And, address, !((FRESH | RESUMED) as u64));
        let is_resumption = self.kind == Kind::Resumption;
        if start == 0 {
            self.complete_if_fresh(address, frame);
        } else {
            if is_resumption {
                self.start_if_resumed(address, frame, start);
            }
            let base =
                self.b.binary_immediate(Opcode::Add, frame, local_offset(profile.locals) as u64);
            self.b.store(self.names.classes.frames, frame, at!(Frame, stack_pointer), base);
        }
        self.take_offer(frame);
        let area = if self.has_area { self.push_area() } else { self.b.i64(0) };
        self.extras = [frame, area];
        variables
            .into_iter()
            .zip(self.extras)
            .for_each(|(variable, value)| self.b.set(variable, value));
        let (resident, names) = (&self.resident, self.names);
        self.b.enter(start, |b, slot| match slot {
            _ if resident.get(slot) == Some(&true) => None,
            _ if start == 0 && slot >= profile.parameters => Some(b.constant(Counted, 0)),
            _ => {
                // A generator is resumed so often that the calls would count.
                let value = if is_resumption {
                    names.take_slot(b, frame, local_offset(slot), slot >= profile.locals)
                } else {
                    let place = b.binary_immediate(Opcode::Add, frame, local_offset(slot) as u64);
                    b.call(names.helpers.take, &[place])
                };
                if slot < profile.locals {
                    b.has_type(value, if start == 0 { kinds::OBJECT } else { !kinds::INDEX });
                }
                Some(value)
            }
        });
        self.check_entry(start);
    }

    /// Finds the locals that stay in the frame, and whether other frames will go on top of it.
    fn survey(&mut self) {
        let (profile, feedback) = (self.profile, self.profile.feedback.borrow());
        self.resident.fill(!self.session.is_exposed);
        if self.kind == Kind::Function {
            // It owns these, and must drop them in their turn.
            self.resident[profile.lent_parameters..profile.parameters].fill(false);
        }
        for position in 0..feedback.len() {
            if self.omission(position).is_none() && profile.flow.height(position).is_some() {
                let (instruction, site) =
                    (&profile.bytecode.instructions[position], &feedback[position]);
                self.resident[instruction.written_locals(profile.locals)].fill(false);
                self.has_area |= self.session.may_guess && site.calls_python;
            }
        }
    }

    unsafe fn complete_if_fresh(&mut self, address: Value, frame: Value) {
        let (classes, code, done) = (&self.names.classes, self.profile.code, self.b.block());
        let is_fresh = self.b.compare(Condition::NotEqual, address, frame);
        self.is_fresh = Some(is_fresh);
        self.b.jump_unless(is_fresh, done, &[]);
        let (thread, function) =
            (self.names.thread(&mut self.b), self.resident_object(frame, at!(Frame, function)));
        let previous = self.b.load(I64, classes.thread, thread, at!(ThreadState, frame));
        self.names.write_header(&mut self.b, (frame, 0), self.profile, function, previous);
        let (owned, first) = (
            self.b.i64(Ref::owning(code.cast()).0 as i64),
            address_of(&mut self.b, code_unit(code, 0)),
        );
        self.b.store(classes.frames, frame, at!(Frame, code), owned);
        self.b.store(classes.frames, frame, at!(Frame, instruction), first);
        self.count_code(Opcode::Add);
        let null = self.b.i64(Ref::NULL.0 as i64);
        for slot in
            (self.profile.parameters..self.profile.locals).filter(|&slot| self.resident[slot])
        {
            self.b.store(classes.frames, frame, local_offset(slot), null);
        }
        let top = self.b.binary_immediate(Opcode::Add, frame, self.profile.frame_bytes as u64);
        self.b.store(classes.thread, thread, at!(ThreadState, data_top), top);
        self.names.set_innermost(&mut self.b, frame, 1);
        self.b.continue_in(done);
    }

    unsafe fn count_code(&mut self, change: Opcode) {
        if Ref::owning(self.profile.code.cast()).is_owned() {
            let (class, code) =
                (self.names.classes.counts, address_of(&mut self.b, self.profile.code));
            let count = self.b.load(I32, class, code, at!(Header, count));
            let count = self.b.binary_immediate(change, count, 1);
            self.b.store(class, code, at!(Header, count), count);
        }
    }

    /// What the frame holds at this offset, for as long as the unit runs.
    pub(super) fn resident_object(&mut self, frame: Value, offset: i32) -> Value {
        let word = self.b.load(I64, self.names.classes.resident, frame, offset);
        let address = self.b.binary_immediate(Opcode::And, word, !(Ref::BORROWED as u64));
        self.b.borrow(self.names.classes.resident, address)
    }

    /// Reserves the room for inlined frames, which is known only once the unit has been compiled. It is at least a word, so
    /// that no callee's frame starts a chunk, which would go when that frame does.
    unsafe fn push_area(&mut self) -> Value {
        let (class, thread) = (self.names.classes.thread, self.names.thread(&mut self.b));
        let (done, full, place) = (
            self.b.block_with(&[I64]),
            self.b.cold_block(),
            address_of(&mut self.b, self.profile.area_bytes.as_ptr()),
        );
        let bytes = self.b.load(I64, self.names.classes.fixed, place, 0);
        let needed =
            self.b.binary_immediate(Opcode::Add, bytes, u64::from(1 + LARGEST_CALLEE_WORDS) * WORD);
        let [top, limit] = [at!(ThreadState, data_top), at!(ThreadState, data_limit)]
            .map(|offset| self.b.load(I64, class, thread, offset));
        self.top_at_entry = Some(top);
        let end = self.b.add(top, needed);
        let fits = self.b.compare(Condition::Below, end, limit);
        self.b.branch_with(fits, (done, &[top]), (full, &[]));
        self.b.switch_to(full);
        let fresh_chunk = self.b.call(self.names.helpers.push_area, &[thread, needed]);
        self.b.jump(done, &[fresh_chunk]);
        self.b.switch_to(done);
        let area = self.b.parameters(done)[0];
        let (last, has_failed) =
            (self.b.add(area, bytes), self.b.compare_immediate(Condition::Equal, area, 0));
        let after = self.b.binary_immediate(Opcode::Add, last, WORD);
        let top = self.b.select(has_failed, top, after);
        self.b.store(class, thread, at!(ThreadState, data_top), top);
        area
    }

    fn check_entry(&mut self, start: usize) {
        let ([frame, area], state) = (self.extras, self.b.state_before());

        let aside = self.b.site(Site::at(state).because(reasons::ASIDE));
        if self.has_area {
            self.b.check_stack(aside);
            let exists = self.b.compare_immediate(Condition::NotEqual, area, 0);
            self.b.guard(exists, aside);
        }
        if start > 0 && !self.session.is_exposed {
            let object = self.b.load(I64, self.names.classes.frames, frame, at!(Frame, object));
            self.guard_that(Condition::Equal, object, 0);
        }
    }

    unsafe fn enter_inlined(&mut self, variables: [Variable; EXTRAS]) {
        let (arguments, profile) = (self.b.parameters(Block::ENTRY)[2..].to_vec(), self.profile);
        arguments[1 + profile.lent_parameters..].iter().for_each(|&given| self.b.adopt(given));
        arguments.iter().for_each(|&argument| self.b.has_type(argument, kinds::OBJECT));
        self.extras = [arguments[0], self.definition(profile.code.cast()).value];
        variables
            .into_iter()
            .zip(self.extras)
            .for_each(|(variable, value)| self.b.set(variable, value));
        self.b.enter(0, |b, slot| {
            arguments.get(1 + slot).copied().unwrap_or_else(|| b.constant(Counted, 0))
        });
        self.has_area = true;
    }

    /// The function that is running.
    pub(super) fn function(&mut self) -> Value {
        match self.role {
            Role::Unit(_) => self.resident_object(self.extras[0], at!(Frame, function)),
            Role::Inlined(_) => self.extras[0],
        }
    }

    pub(super) unsafe fn leave(&mut self) {
        let (result, is_unit) = (self.peek(0), matches!(self.role, Role::Unit(_)));
        let is_plain = self.kind == Kind::Function && !self.session.is_exposed;
        if is_unit && (!is_plain || ends_noisily((&self.feedback, self.instruction))) {
            // A frame object that outlives the call shows where it ended.
            let place =
                address_of(&mut self.b, code_unit(self.profile.code, self.instruction.offset));
            self.b.store(self.names.classes.frames, self.extras[0], at!(Frame, instruction), place);
            self.give_back_locals();
            return self.call_leave(result.value);
        }
        // The interpreter can finish a return that has cleared some of its locals. Its function holds its free variables.
        let owned = self.profile.lent_parameters
            ..self.profile.locals - (*self.profile.code).free_variables as usize;
        for slot in owned.rev().filter(|&slot| !self.resident[slot]).collect::<Vec<_>>() {
            let site =
                Site::at(self.b.state_now()).because(reasons::RETRY).named(self.feedback.revision);
            let (value, null) = (self.b.local(slot), self.null());
            self.b.try_drop(value, site);
            self.b.set_local(slot, null.value);
        }
        if is_unit {
            return self.pop_frame(result.value);
        }
        self.b.ret(&[result.value]);
    }

    /// Puts the locals back in the frame, which owns them from then on.
    pub(super) fn give_back_locals(&mut self) {
        for slot in (0..self.profile.locals).filter(|&slot| !self.resident[slot]) {
            let value = self.b.local(slot);
            self.b.store(self.names.classes.frames, self.extras[0], local_offset(slot), value);
        }
    }

    /// Ends a loop's unit with a frame that can go on at the current instruction. An exit would take ten times as long.
    pub(super) unsafe fn hand_back(&mut self) {
        let ([frame, area], first, height) = (self.extras, self.profile.locals, self.b.height());
        self.give_back_locals();
        for slot in first..first + height {
            let value = self.b.local(slot);
            self.b.store(self.names.classes.frames, frame, local_offset(slot), value);
        }
        let (context, profile) = (self.b.context(), address_of(&mut self.b, self.profile));
        let (position, null) = (self.b.position(), self.null());
        let position = self.b.i64(position as i64);
        self.b.call(self.names.helpers.hand_back, &[context, area, profile, position]);
        self.b.ret(&[null.value]);
    }

    fn call_leave(&mut self, result: Value) {
        let ([frame, area], thread) = (self.extras, self.names.thread(&mut self.b));
        let result = self.b.call(self.names.helpers.leave, &[thread, frame, area, result]);
        self.b.ret(&[result]);
    }

    /// Of a frame that has only its resident locals left. A fresh one has borrowed all of those.
    unsafe fn pop_frame(&mut self, result: Value) {
        let (classes, [frame, area], code) = (&self.names.classes, self.extras, self.profile.code);
        let (general, is_fresh) =
            (self.b.block(), self.is_fresh.expect("a loop ends before a return"));
        self.b.jump_unless(is_fresh, general, &[]);
        let code_address = address_of(&mut self.b, code);
        let count = self.b.load(I32, classes.counts, code_address, at!(Header, count));
        let is_last = self.b.compare_immediate(Condition::Equal, count, 1);
        self.b.jump_if(is_last, general, &[]);
        if self.has_area {
            let end = self.b.binary_immediate(Opcode::Add, frame, self.profile.frame_bytes as u64);
            let is_in_another_chunk = self.b.compare(Condition::NotEqual, area, end);
            self.b.jump_if(is_in_another_chunk, general, &[]);
        }
        self.count_code(Opcode::Sub);
        let (thread, previous) = (
            self.names.thread(&mut self.b),
            self.b.load(I64, classes.frames, frame, at!(Frame, previous)),
        );
        self.names.set_innermost(&mut self.b, previous, -1);
        self.b.store(classes.thread, thread, at!(ThreadState, data_top), frame);
        self.b.ret(&[result]);

        self.b.switch_to(general);
        let null = self.b.i64(Ref::NULL.0 as i64);
        for slot in (0..self.profile.locals).filter(|&slot| !self.resident[slot]) {
            self.b.store(classes.frames, frame, local_offset(slot), null);
        }
        self.call_leave(result);
    }

    /// Starts a callee's frame, and gives its marked address.
    pub(super) fn push_frame(
        &mut self,
        function: Value,
        arguments: &[Operand],
        lent: usize,
    ) -> Value {
        let (classes, thread) = (&self.names.classes, self.names.thread(&mut self.b));
        let (frame, function) = (
            self.b.load(I64, classes.thread, thread, at!(ThreadState, data_top)),
            borrowed(&mut self.b, function),
        );
        self.b.store(classes.frames, frame, at!(Frame, function), function);
        for (slot, argument) in arguments.iter().enumerate() {
            let word =
                if slot < lent { borrowed(&mut self.b, argument.value) } else { argument.value };
            self.b.store(classes.frames, frame, local_offset(slot), word);
        }
        self.b.binary_immediate(Opcode::Or, frame, FRESH as u64)
    }
}
