//! Mutable variables, and frames made of them.

use super::Builder;
use crate::ir::function::VariableData;
use crate::ir::{Block, Fault, Frame, Instruction, Opcode, Type, Value, Variable};
use crate::table::Span;

/// With its variable's type in it, the verifier need not look that up.
#[inline]
fn access(instruction: Instruction, variable: Variable, ty: Type) -> Instruction {
    instruction.with_immediate(variable.0).with_variant(ty as u8)
}

impl Builder<'_> {
    /// Declares a variable. It has no value until it is set.
    #[inline]
    #[doc(alias("ssa", "local"))]
    pub fn variable(&mut self, ty: Type) -> Variable {
        let known = (Block::NONE, Value::NONE);
        self.function.variables.add(VariableData { ty, home: None, known })
    }

    /// A variable's value. It must have been set on every path to here.
    #[cfg_attr(not(for_size), inline)]
    pub fn get(&mut self, variable: Variable) -> Value {
        let ty = match self.function.variables.get(variable) {
            Some(&VariableData { known: (block, value), .. }) if block == self.head => {
                return value;
            }
            Some(data) => data.ty,
            None => Type::Void,
        };
        let value = self.push(access(Instruction::new(Opcode::Get, ty, []), variable, ty));
        self.remember(variable, (self.head, value));
        value
    }

    /// Gives a variable a value.
    #[cfg_attr(not(for_size), inline)]
    pub fn set(&mut self, variable: Variable, value: Value) {
        let ty = self.function.variables.get(variable).map_or(Type::Void, |data| data.ty);
        self.push(access(Instruction::new(Opcode::Set, Type::Void, [value]), variable, ty));
        self.remember(variable, (self.head, value));
    }

    /// Takes a variable's value away, so that snapshots report it as dead and keep nothing alive.
    pub fn unset(&mut self, variable: Variable) {
        self.push(Instruction::new(Opcode::Unset, Type::Void, []).with_immediate(variable.0));
        self.remember(variable, (Block::NONE, Value::NONE));
    }

    #[inline]
    fn remember(&mut self, variable: Variable, known: (Block, Value)) {
        if self.check_known(self.function.variables.has(variable), "variable") {
            self.function.variables[variable].known = known;
        }
    }

    /// Declares these variables to be the slots of an interpreter frame, for
    /// [`snapshot`](Self::snapshot). A variable can be one slot of one frame. If the
    /// interpreter's slots start with a value, set them all on entry: an exit reports the others as dead.
    pub fn frame(&mut self, variables: &[Variable]) -> Frame {
        let states = &mut self.function.states;
        let span = Span::append(&mut states.frame_variables, variables.iter().copied());
        let frame = states.frames.add(span);
        for (index, &variable) in (0..).zip(variables) {
            if self.check_known(self.function.variables.has(variable), "variable")
                && self.function.variables[variable].home.replace((frame, index)).is_some()
            {
                self.misuse(Fault::SlotTwice(variable).into());
            }
        }
        frame
    }
}
