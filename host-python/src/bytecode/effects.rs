//! What each opcode does to the operand stack and to the locals.

use ripcord_core::frontend::{Flow, Shape};

use super::{Bytecode, Instruction};
use crate::cpython::op::*;
use crate::cpython::{AFTER_DELEGATING, RESUME_PLACES};
use crate::sinks::Sink;

/// The operands beyond an instruction's results that a state may hold, because they are still to be dropped.
pub(crate) const SPARE_OPERANDS: usize = 12;

#[derive(Clone, Copy)]
pub(crate) struct Effect {
    /// How far below those that it pops it may read.
    pub(crate) peeks: usize,
    pub(crate) pops: usize,
    pub(crate) pushes: usize,
}

impl Instruction {
    /// `None` for an opcode that the compiler does not make, or that no path reaches.
    #[inline]
    pub(crate) fn try_effect(&self) -> Option<Effect> {
        let n = self.argument as usize;
        let (peeks, pops, pushes) = match self.opcode {
            NOP
            | NOT_TAKEN
            | RESUME
            | JUMP_FORWARD
            | JUMP_BACKWARD
            | JUMP_BACKWARD_NO_INTERRUPT
            | COPY_FREE_VARS
            | MAKE_CELL
            | DELETE_FAST
            | DELETE_DEREF
            | DELETE_GLOBAL
            | DELETE_NAME
            | SETUP_ANNOTATIONS => (0, 0, 0),
            LOAD_CONST | LOAD_SMALL_INT | LOAD_COMMON_CONSTANT | LOAD_FAST | LOAD_FAST_BORROW
            | LOAD_FAST_CHECK | LOAD_FAST_AND_CLEAR | LOAD_DEREF | LOAD_NAME | LOAD_LOCALS
            | LOAD_BUILD_CLASS | PUSH_NULL => (0, 0, 1),
            POP_TOP | POP_EXCEPT | STORE_FAST | STORE_DEREF | STORE_GLOBAL | STORE_NAME
            | DELETE_ATTR | RETURN_VALUE | POP_JUMP_IF_FALSE | POP_JUMP_IF_TRUE
            | POP_JUMP_IF_NONE | POP_JUMP_IF_NOT_NONE => (0, 1, 0),
            TO_BOOL
            | UNARY_NOT
            | UNARY_NEGATIVE
            | UNARY_INVERT
            | CALL_INTRINSIC_1
            | CONVERT_VALUE
            | FORMAT_SIMPLE
            | MAKE_FUNCTION
            | STORE_FAST_LOAD_FAST
            | LOAD_FROM_DICT_OR_DEREF
            | LOAD_FROM_DICT_OR_GLOBALS => (0, 1, 1),
            BINARY_OP
            | COMPARE_OP
            | CONTAINS_OP
            | IS_OP
            | BUILD_TEMPLATE
            | CALL_INTRINSIC_2
            | FORMAT_WITH_SPEC
            | IMPORT_NAME
            | SET_FUNCTION_ATTRIBUTE => (0, 2, 1),
            GET_ITER | LOAD_SPECIAL | PUSH_EXC_INFO => (0, 1, 2),
            POP_ITER | STORE_ATTR | DELETE_SUBSCR => (0, 2, 0),
            BINARY_SLICE | MATCH_CLASS => (0, 3, 1),
            STORE_SUBSCR => (0, 3, 0),
            STORE_SLICE => (0, 4, 0),
            CHECK_EG_MATCH => (0, 2, 2),
            CHECK_EXC_MATCH => (1, 1, 1),
            GET_LEN | IMPORT_FROM | MATCH_MAPPING | MATCH_SEQUENCE => (1, 0, 1),
            MATCH_KEYS => (2, 0, 1),
            WITH_EXCEPT_START => (5, 0, 1),
            // It replaces the index, and pushes an item unless it jumps.
            FOR_ITER => (1 + usize::from(self.sink.is_some_and(Sink::has_container)), 1, 2),
            LOAD_GLOBAL => (0, 0, 1 + (n & 1)),
            LOAD_ATTR => (0, 1, 1 + (n & 1)),
            LOAD_SUPER_ATTR => (0, 3, 1 + (n & 1)),
            BUILD_LIST | BUILD_SET | BUILD_SLICE | BUILD_STRING | BUILD_TUPLE => (0, n, 1),
            BUILD_MAP => (0, 2 * n, 1),
            BUILD_INTERPOLATION => (0, 2 + (n & 1), 1),
            CALL => (0, n + 2, 1),
            CALL_KW => (0, n + 3, 1),
            CALL_FUNCTION_EX => (0, 4, 1),
            LIST_APPEND | LIST_EXTEND | SET_ADD | SET_UPDATE | DICT_UPDATE | RERAISE => (n, 1, 0),
            DICT_MERGE => (n + 3, 1, 0),
            MAP_ADD => (n, 2, 0),
            RAISE_VARARGS => (0, n, 0),
            UNPACK_SEQUENCE => (0, 1, n),
            UNPACK_EX => (0, 1, 1 + (n & 0xff) + (n >> 8)),
            // These two end with the value that is sent.
            RETURN_GENERATOR => (0, 0, 1),
            YIELD_VALUE | GET_AWAITABLE | GET_AITER => (0, 1, 1),
            // It replaces the index and the value, and jumps unless its receiver has yielded.
            SEND => (1, 2, 2),
            END_SEND => (0, 3, 1),
            CLEANUP_THROW => (0, 4, 3),
            GET_ANEXT => (1, 0, 1),
            END_ASYNC_FOR => (0, 2, 0),
            COPY => (n, 0, 1),
            SWAP => (n, 0, 0),
            _ => return None,
        };
        Some(Effect { peeks, pops, pushes })
    }

    #[inline]
    pub(crate) fn effect(&self) -> Effect {
        self.try_effect().expect("a function with a flow has only known opcodes")
    }

    /// Whether the frame goes on at the next instruction only when it is resumed.
    pub(crate) fn suspends(&self) -> bool {
        matches!(self.opcode, RETURN_GENERATOR | YIELD_VALUE)
    }

    /// Whether it runs so seldom, at most once for each `async for` or `throw`, that only the interpreter has code for it.
    pub(crate) fn is_left_to_interpreter(&self) -> bool {
        matches!(self.opcode, CLEANUP_THROW | END_ASYNC_FOR | GET_AITER)
    }

    /// Whether it answers requests, as for signals.
    pub(crate) fn polls(&self) -> bool {
        self.opcode == JUMP_BACKWARD
            || self.opcode == RESUME && self.argument & RESUME_PLACES < AFTER_DELEGATING
    }

    pub(crate) fn falls_through(&self) -> bool {
        let jumps =
            matches!(self.opcode, JUMP_FORWARD | JUMP_BACKWARD | JUMP_BACKWARD_NO_INTERRUPT);
        !jumps && !matches!(self.opcode, RETURN_VALUE | RAISE_VARARGS | RERAISE)
    }

    /// The locals that it gives another value, in a frame that has so many.
    pub(crate) fn written_locals(&self, locals: usize) -> std::ops::Range<usize> {
        let n = self.argument as usize;
        match self.opcode {
            STORE_FAST | DELETE_FAST | LOAD_FAST_AND_CLEAR | MAKE_CELL => n..n + 1,
            STORE_FAST_LOAD_FAST => n >> 4..(n >> 4) + 1,
            COPY_FREE_VARS => locals.saturating_sub(n)..locals,
            _ => 0..0,
        }
    }
}

impl Bytecode {
    /// The blocks and stack heights, or why there are none.
    pub(crate) fn flow(&self, locals: usize, stack_size: usize) -> Result<Flow, String> {
        let mut unknown = None;
        // A finalizer or a debugger can tell whether a local has been kept.
        let shape = Shape { all_live: true, ..Shape::new(self.instructions.len(), locals) };
        let flow = Flow::new(shape, |position, description| {
            let instruction = &self.instructions[position];
            let Some(Effect { peeks, pops, pushes }) = instruction.try_effect() else {
                unknown = Some(instruction.opcode);
                description.ends();
                return;
            };
            if position == 0 {
                description
                    .pushes(stack_size + SPARE_OPERANDS)
                    .discards(stack_size + SPARE_OPERANDS);
            }
            // A generator expression's handler also covers its end, which has fewer operands than the handler keeps.
            let cannot_raise =
                matches!(instruction.opcode, POP_ITER | LOAD_COMMON_CONSTANT | RETURN_VALUE);
            if let Some(handler) = instruction.handler.filter(|_| !cannot_raise) {
                description.caught_at(
                    handler.position,
                    handler.height,
                    1 + usize::from(handler.gets_offset),
                );
            }
            description
                .writes_all(instruction.written_locals(locals))
                .peeks(peeks + pops)
                .pops(pops);
            match instruction.opcode {
                FOR_ITER => description.pushes(1).branches_to(instruction.target).pushes(1),
                SEND => description.pushes(pushes).branches_to(instruction.target),
                _ if instruction.target_offset().is_some() => {
                    description.branches_to(instruction.target)
                }
                _ => description.pushes(pushes),
            };
            if !instruction.falls_through() {
                description.ends();
            }
        });
        match unknown {
            Some(opcode) => Err(format!("it has the unknown opcode {opcode}")),
            None => flow.map_err(|error| format!("its bytecode is malformed: {error}")),
        }
    }
}
