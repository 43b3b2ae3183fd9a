//! A code object's instructions, without their specialization, their caches and their prefixes.
//!
//! A *position* is an instruction's number here, and an *offset* counts CPython's code units.

mod effects;
mod loops;

use std::slice;

pub(crate) use self::effects::SPARE_OPERANDS;
use crate::cpython::op::*;
use crate::cpython::{self, Bytes, Code, CodeUnit, Interpreter, NULL, Object, tuple_items};
use crate::sinks::Sink;

/// Where an instruction's exceptions go.
#[derive(Clone, Copy)]
pub(crate) struct Handler {
    pub(crate) position: usize,
    /// Its offset.
    pub(crate) start: u32,
    /// The operands that stay.
    pub(crate) height: usize,
    /// Whether the handler gets the offset of the instruction that raised, below the exception.
    pub(crate) gets_offset: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Instruction {
    pub(crate) opcode: u8,
    pub(crate) argument: u32,
    /// The name or the constant that the argument stands for. The code object keeps it alive.
    pub(crate) object: Object,
    /// The offset of its first prefix, at which the interpreter can start it.
    pub(crate) start: u32,
    /// The offset of its opcode, which a frame shows while it runs.
    pub(crate) offset: u32,
    /// The offset of the next.
    pub(crate) end: u32,
    /// It is the second half of one of CPython's, so the interpreter cannot start it.
    pub(crate) is_second_half: bool,
    /// The position that it may jump to.
    pub(crate) target: usize,
    pub(crate) handler: Option<Handler>,
    /// Of a `FOR_ITER` whose loop does nothing else with an item.
    pub(crate) sink: Option<Sink>,
}

impl Instruction {
    /// Reads the instruction at an offset. Its object, target, handler and sink are left out.
    pub(crate) unsafe fn at(code: *mut Code, start: u32) -> Instruction {
        let (mut offset, mut argument) = (start, 0u32);
        loop {
            let unit = CodeUnit::from(cpython::_Py_GetBaseCodeUnit(code, offset as i32));
            argument = argument << 8 | u32::from(unit.argument);
            if unit.opcode != EXTENDED_ARG || offset as usize + 1 == (*code).length {
                let end =
                    offset + 1 + u32::from(cpython::_PyOpcode_Caches[usize::from(unit.opcode)]);
                let (opcode, object, is_second_half) = (unit.opcode, NULL, false);
                let (target, handler) = (0, None);
                return Self {
                    opcode,
                    argument,
                    object,
                    start,
                    offset,
                    end,
                    is_second_half,
                    target,
                    handler,
                    sink: None,
                };
            }
            offset += 1;
        }
    }

    pub(crate) unsafe fn all(code: *mut Code) -> impl Iterator<Item = Instruction> {
        let at = move |start| ((start as usize) < (*code).length).then(|| Self::at(code, start));
        std::iter::successors(at(0), move |previous| at(previous.end))
    }

    /// The offset that it may jump to. A `FOR_ITER` skips the `END_FOR` there.
    pub(crate) fn target_offset(&self) -> Option<u32> {
        match self.opcode {
            JUMP_BACKWARD | JUMP_BACKWARD_NO_INTERRUPT => {
                Some(self.end.wrapping_sub(self.argument))
            }
            JUMP_FORWARD | POP_JUMP_IF_FALSE | POP_JUMP_IF_TRUE | POP_JUMP_IF_NONE
            | POP_JUMP_IF_NOT_NONE | SEND => Some(self.end.wrapping_add(self.argument)),
            FOR_ITER => Some(self.end.wrapping_add(self.argument).wrapping_add(1)),
            _ => None,
        }
    }

    fn halves(self) -> impl Iterator<Item = Instruction> {
        let opcode = match self.opcode {
            LOAD_FAST_LOAD_FAST => LOAD_FAST,
            LOAD_FAST_BORROW_LOAD_FAST_BORROW => LOAD_FAST_BORROW,
            STORE_FAST_STORE_FAST => STORE_FAST,
            _ => return [Some(self), None].into_iter().flatten(),
        };
        let first = Self { opcode, argument: self.argument >> 4, ..self };
        let second = Self { opcode, argument: self.argument & 15, is_second_half: true, ..self };
        [Some(first), Some(second)].into_iter().flatten()
    }

    unsafe fn find_object(&self, code: *mut Code, interpreter: *mut Interpreter) -> Option<Object> {
        let item = |tuple, index: u32| tuple_items(tuple).get(index as usize).copied();
        match self.opcode {
            LOAD_CONST => item((*code).constants, self.argument),
            LOAD_SMALL_INT => {
                (self.argument < 256).then(|| cpython::small_int(self.argument.into()))
            }
            LOAD_COMMON_CONSTANT => (self.argument < cpython::COMMON_CONSTANTS).then(|| {
                let first = (&raw const (*interpreter).common_constants).cast::<Object>();
                first.add(self.argument as usize).read()
            }),
            LOAD_SPECIAL => (self.argument < cpython::SPECIAL_METHODS)
                .then(|| (*cpython::_Py_SpecialMethods.as_ptr().add(self.argument as usize)).name),
            LOAD_ATTR | LOAD_GLOBAL => item((*code).names, self.argument >> 1),
            LOAD_SUPER_ATTR | IMPORT_NAME => item((*code).names, self.argument >> 2),
            STORE_ATTR
            | DELETE_ATTR
            | STORE_GLOBAL
            | DELETE_GLOBAL
            | LOAD_NAME
            | STORE_NAME
            | DELETE_NAME
            | IMPORT_FROM
            | LOAD_FROM_DICT_OR_GLOBALS => item((*code).names, self.argument),
            _ => Some(NULL),
        }
    }
}

pub(crate) struct Bytecode {
    pub(crate) instructions: Box<[Instruction]>,
}

impl Bytecode {
    /// Fails on what the compiler would not have made.
    pub(crate) unsafe fn decode(code: *mut Code, interpreter: *mut Interpreter) -> Option<Self> {
        let instructions = Instruction::all(code).flat_map(Instruction::halves).collect();
        let mut bytecode = Self { instructions };
        for position in 0..bytecode.instructions.len() {
            let instruction = bytecode.instructions[position];
            let target = instruction
                .target_offset()
                .map_or(Some(0), |offset| bytecode.position_of(offset))?;
            let object = instruction.find_object(code, interpreter)?;
            bytecode.instructions[position] = Instruction { target, object, ..instruction };
        }
        for position in 0..bytecode.instructions.len() {
            bytecode.instructions[position].sink = bytecode.sink_of(position);
        }
        bytecode.read_handlers((*code).exception_table.cast())?;
        Some(bytecode)
    }

    /// The instruction that starts at an offset.
    pub(crate) fn position_of(&self, start: u32) -> Option<usize> {
        let position = self.instructions.partition_point(|earlier| earlier.start < start);
        self.instructions.get(position).filter(|found| found.start == start).map(|_| position)
    }

    /// An entry is a start, a length, a target, and a height above one bit. Each has six bits to a byte, highest first.
    unsafe fn read_handlers(&mut self, table: *mut Bytes) -> Option<()> {
        const CONTINUES: u8 = 64;
        let bytes =
            slice::from_raw_parts((&raw const (*table).bytes).cast::<u8>(), (*table).length);
        let number =
            |digits: &[u8]| digits.iter().fold(0, |high, low| high << 6 | u32::from(low & 63));
        let numbers: Vec<_> =
            bytes.split_inclusive(|byte| byte & CONTINUES == 0).map(number).collect();
        for &[start, length, target, height] in numbers.as_chunks().0 {
            let position = self.position_of(target)?;
            let handler = Handler {
                position,
                start: target,
                height: height as usize >> 1,
                gets_offset: height & 1 != 0,
            };
            let first = self.instructions.partition_point(|earlier| earlier.offset < start);
            let later = self.instructions[first..].iter_mut();
            for covered in later.take_while(|instruction| instruction.offset - start < length) {
                covered.handler = Some(handler);
            }
        }
        Some(())
    }
}
