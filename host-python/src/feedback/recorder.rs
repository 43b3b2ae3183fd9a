//! An interpreter that observes each instruction before it runs it.
//!
//! It works on CPython's own frame, so it can take over from the stock interpreter or from an exit at any instruction, and
//! hand back at any. It runs a unit's last few runs before that is compiled, and the path that each exit leads to.

use super::{Flags, observe};
use crate::bytecode::Instruction;
use crate::cpython::op::*;
use crate::cpython::*;
use crate::frames::{self, local, pop, push};
use crate::generators;
use crate::jit::{self, Next, Plan};
use crate::operations::{self, Operands};
use crate::profile::{Kind, Profile};

/// Once a loop has been recorded, this many more instructions are run in the hope of recording what follows it.
const PATIENCE: u32 = 20_000;

/// Runs the innermost frame from a position, for as long as that is of use.
#[inline(always)]
pub(crate) unsafe fn record(
    thread: *mut ThreadState,
    profile: &Profile,
    mut position: usize,
) -> Next {
    let (frame, mut is_exposed) = ((*thread).frame, false);
    let mut patience =
        if profile.units.iter().any(|unit| unit.start == position && unit.kind != Kind::Loop) {
            PATIENCE
        } else {
            0
        };
    loop {
        let instruction = &profile.bytecode.instructions[position];
        if !instruction.is_second_half && !jit::may_run(thread, profile) {
            return Next::Interpret(position);
        }
        if instruction.is_left_to_interpreter() {
            observe(profile, position, frame);
            return Next::Interpret(position);
        }
        (*frame).instruction = code_unit(profile.code, instruction.offset);
        let flags = observe(profile, position, frame);
        let leaves = instruction.opcode == RETURN_VALUE || instruction.suspends();
        let successor = (!leaves).then(|| step(thread, instruction, position, flags));
        if !is_exposed && (successor == Some(None) || !(*frame).object.is_null()) {
            profile.exposures.set(profile.exposures.get().saturating_add(1));
            is_exposed = true;
        }
        patience = patience.saturating_sub(1);
        position = match successor {
            None => return leave(thread, instruction),
            Some(None) => {
                profile.feedback.borrow_mut()[position].raises += 1;
                let Some(handler) = frames::unwind(thread, instruction) else {
                    return Next::Left(NULL);
                };
                handler
            }
            // A loop that yields is part of the units at which its generator is resumed.
            Some(Some(header))
                if instruction.opcode == JUMP_BACKWARD
                    && (patience == 0 || !profile.unit_at(header).yields) =>
            {
                match jit::plan(thread, profile, profile.unit_at(header)) {
                    Plan::Enter(cell) => return Next::Enter(cell, header),
                    Plan::Interpret if patience == 0 => return Next::Interpret(header),
                    _ => header,
                }
            }
            Some(Some(successor)) => successor,
        };
    }
}

/// Runs an instruction after which the frame is no longer the innermost.
unsafe fn leave(thread: *mut ThreadState, instruction: &Instruction) -> Next {
    let frame = (*thread).frame;
    if instruction.opcode == RETURN_GENERATOR {
        let generator = generators::create(thread);
        return if generator.is_null() {
            jit::raise(thread, instruction)
        } else {
            Next::Left(generator)
        };
    }
    let result = pop(frame).into_object();
    match instruction.opcode {
        YIELD_VALUE => generators::suspend(thread, (*frame).instruction, instruction.argument),
        _ => frames::leave(thread, frame),
    }
    Next::Left(result)
}

/// Gives the next position, or `None` if the instruction fails.
#[inline(always)]
unsafe fn step(
    thread: *mut ThreadState,
    instruction: &Instruction,
    position: usize,
    flags: Flags,
) -> Option<usize> {
    let (frame, argument) = ((*thread).frame, instruction.argument as usize);
    let top = |depth| (*frame).stack_pointer.sub(depth);
    let jumps = |is_taken| Some(if is_taken { instruction.target } else { position + 1 });
    match instruction.opcode {
        NOP | NOT_TAKEN => {}
        RESUME | JUMP_BACKWARD
            if instruction.polls() && has_requests(thread) && _Py_HandlePending(thread) != 0 =>
        {
            return None;
        }
        RESUME => {}
        JUMP_FORWARD | JUMP_BACKWARD | JUMP_BACKWARD_NO_INTERRUPT => return jumps(true),
        POP_JUMP_IF_TRUE | POP_JUMP_IF_FALSE => {
            return jumps(pop(frame).object() == boolean(instruction.opcode == POP_JUMP_IF_TRUE));
        }
        POP_JUMP_IF_NONE | POP_JUMP_IF_NOT_NONE => {
            let value = pop(frame);
            let is_none = value.object() == ffi::Py_None();
            value.close();
            return jumps(is_none == (instruction.opcode == POP_JUMP_IF_NONE));
        }
        LOAD_CONST | LOAD_SMALL_INT | LOAD_COMMON_CONSTANT => {
            push(frame, Ref::borrowing(instruction.object))
        }
        PUSH_NULL => push(frame, Ref::NULL),
        LOAD_FAST_CHECK | DELETE_FAST if (*local(frame, argument)).is_null() => {
            _PyEval_FormatExcUnbound(thread, frames::code_of(frame), argument as i32);
            return None;
        }
        LOAD_FAST | LOAD_FAST_CHECK => push(frame, (*local(frame, argument)).duplicate()),
        LOAD_FAST_BORROW => push(frame, Ref::borrowing((*local(frame, argument)).object())),
        LOAD_FAST_AND_CLEAR => push(frame, local(frame, argument).replace(Ref::NULL)),
        STORE_FAST => local(frame, argument).replace(pop(frame)).close(),
        DELETE_FAST => local(frame, argument).replace(Ref::NULL).close(),
        STORE_FAST_LOAD_FAST => {
            let old = local(frame, argument >> 4).replace(pop(frame));
            push(frame, (*local(frame, argument & 15)).duplicate());
            old.close();
        }
        MAKE_CELL | COPY_FREE_VARS => {
            frames::prepare_cells(frame, instruction.opcode, instruction.argument).then_some(())?
        }
        COPY => push(frame, (*top(argument)).duplicate()),
        SWAP => top(1).swap(top(argument)),
        POP_TOP => pop(frame).close(),
        END_SEND => {
            let (result, _) = (pop(frame), pop(frame));
            top(1).replace(result).close();
        }
        POP_ITER => (0..2).for_each(|_| pop(frame).close()),
        _ => return jumps(!perform(thread, instruction, flags)?),
    }
    Some(position + 1)
}

/// Runs an instruction's operation. Gives false at the end of an iteration.
#[inline(always)]
unsafe fn perform(
    thread: *mut ThreadState,
    instruction: &Instruction,
    flags: Flags,
) -> Option<bool> {
    let (frame, effect) = ((*thread).frame, instruction.effect());
    let operation = operations::for_site(instruction, flags);
    let first = (*frame).stack_pointer.sub(effect.pops);
    (*frame).stack_pointer = first;
    let result = operation(thread, instruction, Operands(first));
    if matches!(instruction.opcode, FOR_ITER | SEND) {
        push(frame, (*first).normal());
        if !result.is_null() {
            push(frame, Ref::owning(result));
        }
        let goes_on =
            !result.is_null() && (instruction.opcode == FOR_ITER || (*thread).has_yielded != 0);
        return (*thread).exception.is_null().then_some(goes_on);
    } else if result.is_null() {
        return None;
    }
    (0..effect.pushes).for_each(|index| {
        push(frame, if index == 0 { Ref::owning(result) } else { (*first.add(index)).normal() })
    });
    Some(true)
}
