//! Selects the atomic operations that write. An atomic load is a plain one, since every such write is a full fence.

use super::Selection;
use crate::ir::{Instruction, Opcode, Value};
use crate::regalloc::{Constraint, RegisterSet};
use crate::x64::abi::{RAX, RDX};
use crate::x64::assembler::Alu;
use crate::x64::recipe::{Atomic, Recipe};

impl Selection<'_> {
    #[inline(never)]
    pub(super) fn select_atomic(&mut self, result: Value, instruction: &Instruction) -> Recipe {
        let [_, value, new] = instruction.args;
        let is_used = self.builder.is_used(result);
        let operation = match instruction.opcode {
            Opcode::AtomicAdd => Some(Alu::Add),
            Opcode::AtomicSub => Some(Alu::Sub),
            Opcode::AtomicAnd => Some(Alu::And),
            Opcode::AtomicOr => Some(Alu::Or),
            Opcode::AtomicXor => Some(Alu::Xor),
            _ => None,
        };
        // The result is written before the access is made.
        self.access(instruction, Constraint::LateRegister);
        let (atomic, place) = match operation {
            Some(operation) if !is_used => {
                (Atomic::Update(operation, self.stored_source(value)), None)
            }
            Some(operation @ (Alu::And | Alu::Or | Alu::Xor)) => {
                self.builder.requirements.clobbers = RegisterSet::of(&[RAX, RDX]);
                self.operand(value, Constraint::LateRegister);
                (Atomic::Retry(operation), Some(Constraint::DefineFixed(RAX)))
            }
            None if instruction.opcode == Opcode::CompareAndSwap => {
                self.builder.requirements.clobbers.insert(RAX);
                self.operand(value, Constraint::Fixed(RAX));
                self.operand(new, Constraint::LateRegister);
                (Atomic::CompareAndSwap, is_used.then_some(Constraint::DefineFixed(RAX)))
            }
            _ => {
                self.reusable(value);
                let place = if is_used { Constraint::Define } else { Constraint::Temporary };
                (operation.map_or(Atomic::Exchange, Atomic::Add), Some(place))
            }
        };
        if let Some(place) = place {
            self.result(if is_used { result } else { Value::NONE }, place);
        }
        Recipe::Atomic(atomic, self.type_of(value))
    }
}
