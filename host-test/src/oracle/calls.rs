//! Calls, of helpers and of the program's own functions.

use ripcord_core::ir::{Declaration, Function, Instruction, Target, Type, Value};

use super::{Oracle, Stop};
use crate::world::Results;

impl<'a> Oracle<'a> {
    /// Calls a function through its entry, which leads elsewhere once it has been invalidated.
    pub(super) fn enter(&mut self, index: usize, arguments: &[u64]) -> Result<Results, Stop> {
        let mut outcome = self.enter_once(index, arguments, !self.stack.activations.is_empty());
        while let Err(Stop::TailCall(next, arguments)) = outcome {
            outcome = self.enter_once(next, &arguments, true);
        }
        outcome
    }

    fn enter_once(
        &mut self,
        index: usize,
        arguments: &[u64],
        is_callee: bool,
    ) -> Result<Results, Stop> {
        let function = &self.program.functions[index];
        if self.stack.is_invalidated(function) {
            Ok(self.world.stand_in(function.name(), function.signature(), arguments))
        } else {
            self.activate(index, arguments, is_callee)
        }
    }

    /// Takes an indirect call's address from its operands, and gives the declaration of what is there.
    fn resolve(
        &self,
        call: &Instruction,
        operands: &mut Vec<u64>,
    ) -> Result<&'a Declaration, String> {
        let declaration = &self.program.schema[call.callee()];
        match declaration.target {
            Target::Entry(_) | Target::Native(_) => Ok(declaration),
            _ => self.program.callee_at(operands.remove(0), declaration),
        }
    }

    pub(super) fn tail_call(&self, call: &Instruction, mut operands: Vec<u64>) -> Stop {
        match self.resolve(call, &mut operands).map(|callee| callee.target) {
            Ok(Target::Entry(entry)) => Stop::TailCall(entry.index(), operands),
            Ok(_) => Stop::Undefined("a tail call goes to a helper".into()),
            Err(cause) => cause.into(),
        }
    }

    pub(super) fn call(&mut self, function: &'a Function, value: Value) -> Result<(), Stop> {
        let instruction = &function[value];
        let declaration = &self.program.schema[instruction.callee()];
        let mut arguments = self.all_bits(function.operands(instruction))?;
        let callee = self.resolve(instruction, &mut arguments)?;
        let array = self.gather_rest(declaration, &mut arguments)?;
        self.top().calling = instruction.site().and_then(|site| function[site].state);
        let results = match callee.target {
            Target::Entry(entry) => self.enter(entry.index(), &arguments)?,
            _ => self.world.call_helper(&mut self.stack, callee, &arguments)?,
        };
        self.world.memory.pop_slots(array);
        if let Some(results) = self.world.final_results.take() {
            return Err(Stop::End(results));
        }

        let top = self.top();
        top.calling = None;
        top.define(value, results[0]);
        top.second_result = results[1];
        Ok(())
    }

    /// Replaces a vector call's further arguments with an array and a count. Returns the address from
    /// which to free the stack afterwards.
    fn gather_rest(
        &mut self,
        callee: &Declaration,
        arguments: &mut Vec<u64>,
    ) -> Result<u64, String> {
        let rest = arguments.split_off(callee.signature.parameters.len());
        let memory = &mut self.world.memory;
        let array = memory.push_slot(size_of_val(&rest[..]));
        if let Some(ty) = callee.signature.rest {
            for (address, &bits) in (array..).step_by(size_of::<u64>()).zip(&rest) {
                memory.write(ty, address, bits)?;
                memory.slot_roots.extend((ty == Type::Traced).then_some(address));
            }
            arguments.extend([array, rest.len() as u64]);
        }
        Ok(array)
    }
}
