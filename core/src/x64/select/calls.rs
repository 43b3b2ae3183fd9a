//! Selects calls, returns and the arrival of parameters, by the System V convention.

use super::Selection;
use crate::ir::{Block, Instruction, Opcode, Target, Type, Value};
use crate::regalloc::{Constraint, StepKind};
use crate::table::Span;
use crate::x64::abi::{Assigner, R11, RAX, RDI, WORD};
use crate::x64::recipe::{AddressMode, Base, Recipe, Source};

impl Selection<'_> {
    pub(super) fn select_parameters(&mut self) {
        let parameters = self.function.blocks[Block::ENTRY].parameters;
        let mut assigner = Assigner::arguments();
        for index in parameters.range() {
            let parameter = self.function.lists[index];
            if let Err(offset) = assigner.next(self.type_of(parameter))
                && self.builder.is_used(parameter)
            {
                self.builder.source = parameter;
                self.result(parameter, Constraint::Define);
                self.modes.push(AddressMode::new(Base::Incoming, offset));
                self.finish(Recipe::Copy(self.type_of(parameter), Source::Memory));
            }
        }
        self.builder.source = self.function.body(Block::ENTRY)[0];
        let mut assigner = Assigner::arguments();
        for index in parameters.range() {
            let parameter = self.function.lists[index];
            if let Ok(register) = assigner.next(self.type_of(parameter)) {
                self.builder.requirements.clobbers.insert(register);
                self.result(parameter, Constraint::DefineFixed(register));
            }
        }
        self.finish(Recipe::Nothing);
    }

    pub(super) fn select_return(&mut self, instruction: &Instruction) -> Recipe {
        self.pass_results(instruction.list());
        Recipe::Return
    }

    #[inline]
    fn pass_results(&mut self, list: Span) {
        let mut assigner = Assigner::results();
        for index in list.range() {
            let value = self.function.lists[index];
            if let Ok(register) = assigner.next(self.type_of(value)) {
                self.builder.requirements.clobbers.insert(register);
                self.operand(value, Constraint::Fixed(register));
            }
        }
    }

    pub(super) fn select_call(&mut self, value: Value, call: &Instruction) {
        let callee = &self.input.schema[call.callee()];
        let [general, float] = self.input.machine.classes;
        self.builder.requirements.site = call.site;
        if callee.target == Target::Suspend {
            (self.builder.requirements.kind, self.builder.requirements.clobbers) =
                (StepKind::Suspension, general | float);
            self.operand(self.function.lists[call.list().start as usize], Constraint::Fixed(RDI));
            self.pass_results(Span { start: call.list().start + 1, ..call.list() });
            self.define_results(value, call);
            return self.finish(Recipe::Suspend);
        }
        self.builder.requirements.clobbers = (general | float) - self.input.machine.callee_saved;
        // A compiled callee may abandon this frame, whose site then says what to release. In the checking mode,
        // a walk that the call has not declared must get far enough to be reported.
        let is_recorded = self.function.checks_promises
            || callee.effects.is_safepoint()
            || call.site().is_some() && !callee.target.is_native();
        self.builder.requirements.kind =
            if is_recorded { StepKind::Safepoint } else { StepKind::Call };
        self.calls.any_native |= callee.target.is_native();
        let vector_len = self.pass_arguments(call);
        self.define_results(value, call);
        let is_traced = callee.signature.rest == Some(Type::Traced);
        self.finish(Recipe::Call(if is_traced { vector_len } else { 0 }));
        self.store_arguments();
    }

    /// Stack arguments overwrite this function's own, all of which were loaded at its start.
    pub(super) fn select_tail_call(&mut self, call: &Instruction) {
        let [general, float] = self.input.machine.classes;
        self.builder.requirements.clobbers = (general | float) - self.input.machine.callee_saved;
        let outgoing_bytes = self.calls.outgoing_bytes;
        self.pass_arguments(call);
        self.calls.outgoing_bytes = outgoing_bytes;
        self.calls.stored.iter_mut().for_each(|(_, mode)| mode.base = Base::Incoming);
        self.finish(Recipe::TailCall);
        self.store_arguments();
    }

    #[inline]
    fn store_arguments(&mut self) {
        while let Some((argument, mode)) = self.calls.stored.pop() {
            self.store_word(argument, mode);
        }
    }

    #[inline]
    fn define_results(&mut self, value: Value, call: &Instruction) {
        let callee = &self.input.schema[call.callee()];
        let next = self.function.schedule[self.index + 1];
        let results =
            [Some(value), (self.function[next].opcode == Opcode::SecondResult).then_some(next)];
        let mut assigner = Assigner::results();
        for (&ty, result) in callee.signature.results.iter().zip(results) {
            if let (Ok(register), Some(result)) = (assigner.next(ty), result) {
                self.result(result, Constraint::DefineFixed(register));
            }
        }
    }

    /// Stores an argument as a whole word, extended with zeros.
    fn store_word(&mut self, argument: Value, mode: AddressMode) {
        let ty = self.type_of(argument);
        if let Some(bits) = self.function.as_constant(argument) {
            let word = self.function.constant(Type::I64, bits);
            let source = self.stored_source(word);
            return self.finish_store(Type::I64, mode, source);
        }
        self.operand(argument, Constraint::Register);
        self.finish_store(if ty.is_float() { ty } else { Type::I64 }, mode, Source::Operand);
        if ty == Type::F32 {
            self.finish_store(Type::I64, mode, Source::Immediate(0));
        }
    }

    fn finish_store(&mut self, ty: Type, mode: AddressMode, source: Source) {
        self.modes.push(mode);
        self.finish(Recipe::Store(ty, source));
    }

    /// Makes operands of the arguments that go in registers, and notes those that must be stored.
    /// Returns the length of the vector, if the call has one.
    fn pass_arguments(&mut self, call: &Instruction) -> u32 {
        let callee = &self.input.schema[call.callee()];
        let mut operands = call.list().range();
        if callee.target.address_operands() > 0 {
            // A native callee is told something in `al`. Otherwise `rax` makes for a shorter call.
            let register = if callee.target.is_native() { R11 } else { RAX };
            self.operand(self.function.lists[operands.start], Constraint::Fixed(register));
            operands.start += 1;
        }
        let mut assigner = Assigner::arguments();
        for index in operands.by_ref().take(callee.signature.parameters.len()) {
            self.pass(self.function.lists[index], &mut assigner);
        }
        let vector_len = operands.len() as u32;
        if callee.signature.rest.is_some() {
            let slot = *self.calls.vector.get_or_insert_with(|| self.function.stack_slots.add(0));
            let bytes = &mut self.function.stack_slots[slot];
            *bytes = vector_len.saturating_mul(WORD as u32).max(*bytes);
            let places = (0..)
                .map(|number: i32| AddressMode::new(Base::Slot(slot), number.saturating_mul(WORD)));
            self.calls.stored.extend(self.function.lists[operands].iter().copied().zip(places));
            let address =
                Instruction::new(Opcode::SlotAddress, Type::I64, []).with_immediate(slot.0);
            let address = self.function.intern(address);
            let len = self.function.constant(Type::I64, vector_len.into());
            self.pass(address, &mut assigner);
            self.pass(len, &mut assigner);
        }
        self.calls.outgoing_bytes = self.calls.outgoing_bytes.max(assigner.stack_bytes);
        vector_len
    }

    #[inline]
    fn pass(&mut self, argument: Value, assigner: &mut Assigner) {
        match assigner.next(self.type_of(argument)) {
            Ok(register) => self.operand(argument, Constraint::Fixed(register)),
            Err(offset) => {
                self.calls.stored.push((argument, AddressMode::new(Base::Outgoing, offset)))
            }
        }
    }
}
