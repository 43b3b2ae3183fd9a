//! Generators and coroutines: resuming one from compiled code, and starting and ending the units of its own code.
//!
//! A compiled consumer calls a unit with the address of the generator's frame, marked as [resumed](RESUMED). The unit links the
//! frame itself, and takes from it the locals that it assigns. At a `yield` it puts them back.

use ripcord_core::ir::Type::{Counted, I8, I16, I32, I64};
use ripcord_core::ir::{AliasClass, Builder, Condition, Opcode, Site, Value};

use super::operands::Operand;

use super::{Translator, Vocabulary, address_of, at, local_offset};
use crate::cpython::op::*;
use crate::cpython::*;
use crate::feedback::kinds::{self, COROUTINE, GENERATOR};
use crate::generators::FRAME_OFFSET;
use crate::jit::helpers::RESUMED;
use crate::jit::reasons;

/// The offset of a generator's field from its frame.
macro_rules! beside_frame {
    ($field:ident) => {
        at!(Generator, $field) - FRAME_OFFSET as i32
    };
}

impl Vocabulary {
    /// Moves a reference out of a frame. Only an operand can be an index.
    pub(super) fn take_slot(
        &self,
        b: &mut Builder<'_>,
        frame: Value,
        offset: i32,
        is_operand: bool,
    ) -> Value {
        let (class, done, tagged) = (self.classes.frames, b.block_with(&[Counted]), b.block());
        let word = b.load(I64, class, frame, offset);
        let is_tagged = has_bits(b, word, Ref::BORROWED);
        b.jump_if(is_tagged, tagged, &[]);
        let owned = b.take(class, frame, offset);
        b.jump(done, &[owned]);
        b.switch_to(tagged);
        if is_operand {
            let raw = b.binary_immediate(Opcode::Sar, word, Ref::NUMBER_SHIFT.into());
            let (index, is_index) = (
                b.box_value(self.rules.index, raw),
                has_bits(b, word, Ref::NUMBER ^ Ref::BORROWED),
            );
            b.jump_if(is_index, done, &[index]);
        }
        let address = b.binary_immediate(Opcode::And, word, !(Ref::BORROWED as u64));
        let borrowed = b.borrow(class, address);
        b.has_type(borrowed, !kinds::INDEX);
        b.jump(done, &[borrowed]);
        b.switch_to(done);
        b.parameters(done)[0]
    }

    /// Gives a reference to a frame, with the tag that null and an immortal object have there.
    unsafe fn put_slot(&self, b: &mut Builder<'_>, frame: Value, offset: i32, value: Value) {
        let (class, word, none) =
            (self.classes.frames, b.bitcast(I64, value), address_of(b, ffi::Py_None()));
        let (is_null, is_index) =
            (b.compare_immediate(Condition::Equal, word, 0), has_bits(b, word, Ref::BORROWED));
        let is_no_object = b.or(is_null, is_index);
        let object = b.select(is_no_object, none, word);
        let flags = b.load(I16, self.classes.counts, object, at!(Header, flags));
        let flags = b.zero_extend(I64, flags);
        let tag = b.binary_immediate(Opcode::And, flags, Ref::BORROWED as u64);
        let tagged = b.or(word, tag);
        b.store(class, frame, offset, value);
        b.store(class, frame, offset, tagged);
    }
}

fn has_bits(b: &mut Builder<'_>, word: Value, bits: usize) -> Value {
    let found = b.binary_immediate(Opcode::And, word, bits as u64);
    b.compare_immediate(Condition::NotEqual, found, 0)
}

fn store_constant(b: &mut Builder<'_>, class: AliasClass, base: Value, offset: i32, word: usize) {
    let word = b.i64(word as i64);
    b.store(class, base, offset, word);
}

impl Translator<'_, '_, '_> {
    /// Does for a compiled consumer what sending `None` does before the generator's code runs.
    pub(super) unsafe fn start_if_resumed(&mut self, address: Value, frame: Value, start: usize) {
        let (classes, done) = (&self.names.classes, self.b.block());
        let is_resumed = self.b.compare(Condition::NotEqual, address, frame);
        self.b.jump_unless(is_resumed, done, &[]);
        let sent =
            local_offset(self.profile.locals + self.profile.flow.height(start).unwrap_or(1) - 1);
        store_constant(&mut self.b, classes.frames, frame, sent, Ref::borrowing(ffi::Py_None()).0);
        self.set_state(frame, RUNNING);
        let thread = self.names.thread(&mut self.b);
        let [outer, previous] = [at!(ThreadState, handled), at!(ThreadState, frame)]
            .map(|offset| self.b.load(I64, classes.thread, thread, offset));
        let own = self.b.binary_immediate(Opcode::Add, frame, beside_frame!(handled) as u64);
        self.b.store(classes.thread, frame, beside_frame!(outer_handled), outer);
        self.b.store(classes.thread, thread, at!(ThreadState, handled), own);
        self.b.store(classes.frames, frame, at!(Frame, previous), previous);
        self.names.set_innermost(&mut self.b, frame, 1);
        self.b.continue_in(done);
    }

    fn set_state(&mut self, frame: Value, state: i8) {
        let state = self.b.constant(I8, state as u64);
        self.b.store(self.names.classes.thread, frame, beside_frame!(state), state);
    }

    /// Leaves the locals and the operands in the frame, and gives the value that was on top of them if it is to be yielded.
    /// Where that `is_rare`, a helper adds the tags, so that a number needs no box until it gets here.
    unsafe fn fill_frame(&mut self, yields: bool, is_rare: bool) -> Option<Value> {
        let (frame, locals) = (self.extras[0], self.profile.locals);
        let yielded = yields.then(|| self.pop().value);
        let end = locals + self.b.height();
        for slot in (0..end).filter(|&slot| self.resident.get(slot) != Some(&true)) {
            let value = self.b.local(slot);
            if is_rare {
                self.b.store(self.names.classes.frames, frame, local_offset(slot), value);
            } else {
                self.names.put_slot(&mut self.b, frame, local_offset(slot), value);
            }
        }
        if is_rare {
            let count = self.b.i64(end as i64);
            self.b.call(self.names.helpers.tag_slots, &[frame, count]);
        }
        let (class, offset) =
            (self.names.classes.frames, self.instruction.offset + u32::from(yields));
        let top = self.b.binary_immediate(Opcode::Add, frame, local_offset(end) as u64);
        self.b.store(class, frame, at!(Frame, stack_pointer), top);
        let place = code_unit(self.profile.code, offset).expose_provenance();
        store_constant(&mut self.b, class, frame, at!(Frame, instruction), place);
        yielded
    }

    pub(super) unsafe fn return_generator(&mut self) {
        self.fill_frame(false, false);
        let (thread, instruction) =
            (self.names.thread(&mut self.b), address_of(&mut self.b, self.instruction));
        let generator =
            self.b.call(self.names.helpers.make_generator, &[thread, instruction, self.extras[1]]);
        self.b.ret(&[generator]);
    }

    pub(super) unsafe fn yield_value(&mut self, is_rare: bool) {
        let (yielded, [frame, area]) = (self.fill_frame(true, is_rare), self.extras);
        let (classes, thread) = (&self.names.classes, self.names.thread(&mut self.b));
        if let Some(top) = self.top_at_entry {
            let (done, elsewhere) = (self.b.block(), self.b.cold_block());
            let is_in_another_chunk = self.b.compare(Condition::NotEqual, area, top);
            self.b.jump_if(is_in_another_chunk, elsewhere, &[]);
            self.b.store(classes.thread, thread, at!(ThreadState, data_top), area);
            self.b.jump(done, &[]);
            self.b.switch_to(elsewhere);
            self.b.call(self.names.helpers.pop_area, &[thread, area]);
            self.b.continue_in(done);
        }
        let outer = self.b.load(I64, classes.thread, frame, beside_frame!(outer_handled));
        let previous = self.b.load(I64, classes.frames, frame, at!(Frame, previous));
        self.b.store(classes.thread, thread, at!(ThreadState, handled), outer);
        store_constant(&mut self.b, classes.thread, frame, beside_frame!(outer_handled), 0);
        store_constant(&mut self.b, classes.frames, frame, at!(Frame, previous), 0);
        self.names.set_innermost(&mut self.b, previous, -1);
        let yes = self.b.i32(1);
        self.b.store(classes.thread, thread, at!(ThreadState, has_yielded), yes);
        self.set_state(frame, SUSPENDED + self.instruction.argument as i8);
        self.b.ret(yielded.as_slice());
    }

    /// A `FOR_ITER` or a `SEND` of `None`, as a call of the unit at which the generator goes on.
    pub(super) unsafe fn resume(&mut self) -> Option<()> {
        let is_send = self.instruction.opcode == SEND;
        let (generator, sent) = (self.peek(1 + usize::from(is_send)), self.peek(0));
        if !self.has_area || is_send && self.kinds(sent, 2) != kinds::NONE {
            return None;
        }
        self.pin(generator, 0, if is_send { GENERATOR | COROUTINE } else { GENERATOR })?;
        if is_send {
            self.expect(sent, kinds::NONE);
        }
        self.check_recursion();
        self.discard(is_send.into());
        let classes = &self.names.classes;
        let code = self.b.call(self.names.helpers.resumption, &[generator.value]);
        let word = self.b.bitcast(I64, generator.value);
        let frame = self.b.binary_immediate(Opcode::Add, word, (FRAME_OFFSET + RESUMED) as u64);
        let result = self.call_unit(code, frame);
        let state = self.b.load(I8, classes.thread, generator.value, at!(Generator, state));
        let has_yielded = self.b.compare_immediate(Condition::NotEqual, state, FINISHED as u64);
        self.branch_on_yield(result, has_yielded);
        Some(())
    }

    /// Of a `SEND` that its operation has carried out.
    pub(super) unsafe fn after_send(&mut self, result: Value, index: Value) {
        let index = self.typed(index, kinds::INDEX | kinds::NULL_KIND);
        self.push(index);
        let (class, thread) = (self.names.classes.thread, self.names.thread(&mut self.b));
        let flag = self.b.load(I32, class, thread, at!(ThreadState, has_yielded));
        let has_yielded = self.b.compare_immediate(Condition::NotEqual, flag, 0);
        self.branch_on_yield(result, has_yielded);
    }

    unsafe fn branch_on_yield(&mut self, result: Value, has_yielded: Value) {
        self.b.has_type(result, !kinds::INDEX);
        self.push(Operand::of(result, kinds::OBJECT));
        let site = Site::at(self.b.state_now()).because(reasons::RESUMED);
        let (site, exists) = (self.check_alarm(site), self.b.type_test(result, kinds::OBJECT));
        self.require(exists, site);
        if self.instruction.opcode == SEND {
            return self.b.goto_unless(has_yielded, self.instruction.target);
        }
        let (going, ended, facts) = (self.b.block(), self.b.block(), self.facts.clone());
        self.b.branch(has_yielded, going, ended);
        self.b.switch_to(ended);
        let is_none = self.b.type_test(result, kinds::NONE);
        self.b.guard(is_none, site);
        self.discard(1);
        self.b.goto(self.instruction.target);
        self.resume_in(going, facts);
    }
}
