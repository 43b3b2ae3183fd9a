//! What each opcode does to the frame, from which Ripcord finds the blocks and the live slots.
//!
//! Locals live on the stack, so to Ripcord every slot is an operand.

use ripcord_core::frontend::{BytecodeError, Flow, Shape};

use crate::bytecode::{Function, Op, Program};

pub(super) fn analyse(program: &Program, function: &Function) -> Result<Flow, BytecodeError> {
    let code = function.code.start as usize..function.code.end as usize;
    let shape = Shape { code, operands: function.parameters().end, ..Shape::default() };
    Flow::new(shape, |position, op| {
        match program.code[position] {
            Op::Pop => op.discards(1),
            Op::GetLocal(slot) => op.reads(slot as usize).pushes(1),
            Op::SetLocal(slot) => op.peeks(1).writes(slot as usize),
            Op::Jump(target) => op.jumps_to(target as usize),
            Op::Loop(id) => op.jumps_to(program.loops[id].start as usize),
            Op::Branch(_, target) => op.pops(1).branches_to(target as usize),
            Op::ShortCircuit(_, target) => op.peeks(1).branches_to(target as usize).discards(1),
            Op::Return => op.pops(1).ends(),
            other => {
                let (popped, pushed) = program.stack_effect(other);
                op.pops(popped).pushes(pushed)
            }
        };
    })
}
