//! Moves values between registers, the frame and constants.

use super::Emission;
use crate::ir::{Opcode, Type, Value};
use crate::regalloc::{Edit, Location, Register};
use crate::x64::RelocationKind;
use crate::x64::abi::{FLOAT_SCRATCH, R11, RBP, WORD, xmm};
use crate::x64::assembler::{Alu, FloatLogic, FloatOperation, Place, Precision, Size};
use crate::x64::recipe::Source;

#[inline]
pub(super) fn is_vector(register: Register) -> bool {
    register.0 >= xmm(0).0
}

impl Emission<'_> {
    /// An operand for an instruction. A slot's address is the one location that has none.
    #[cfg_attr(not(for_size), inline(always))]
    pub(super) fn place(&mut self, location: Location) -> Place {
        match location {
            Location::Register(register) => Place::Register(register),
            Location::Floating(value) => self.floating_place(value),
            Location::Home(_) | Location::Temporary => Place::at(RBP, self.frame_offset(location)),
        }
    }

    #[inline(never)]
    fn floating_place(&mut self, value: Value) -> Place {
        match self.function.as_constant(value) {
            Some(bits) => self.asm.constant(bits),
            None => Place::Cell(RelocationKind::Object(self.object_row(value))),
        }
    }

    #[inline(never)]
    pub(super) fn frame_offset(&self, location: Location) -> i32 {
        self.frame.spill_offset(self.allocation.slot(location).expect("a value at home has a slot"))
    }

    #[inline]
    pub(super) fn edit(&mut self, edit: &Edit) {
        match *edit {
            Edit::Move { to: Location::Register(to), from, ty } => {
                self.load_clobbering_flags(ty, to, from)
            }
            Edit::Move { to, from, ty } => self.move_to_frame(ty, self.frame_offset(to), from),
            Edit::Spill { value, from } => {
                let home = self.frame_offset(Location::Home(value));
                self.move_to_frame(self.function[value].ty, home, Location::Register(from));
            }
            Edit::Swap(a, b) if is_vector(a) => {
                for (to, from) in [(FLOAT_SCRATCH, a), (a, b), (b, FLOAT_SCRATCH)] {
                    self.asm.float_logic(FloatLogic::Copy, to, from.into());
                }
            }
            Edit::Swap(a, b) => self.asm.exchange(a, b),
        }
    }

    #[inline]
    pub(super) fn load_clobbering_flags(&mut self, ty: Type, to: Register, from: Location) {
        match from {
            Location::Floating(value)
                if !is_vector(to) && self.function.as_constant(value) == Some(0) =>
            {
                self.asm.alu(Alu::Xor, Size::Dword, to, to.into());
            }
            _ => self.load(ty, to, from),
        }
    }

    /// Puts a value in a register of its class, unless it is there. The flags stay as they are.
    #[inline]
    pub(super) fn load(&mut self, ty: Type, to: Register, from: Location) {
        match from {
            Location::Register(from) if from == to => {}
            Location::Floating(value) => self.materialize(to, value),
            _ => {
                let from = self.place(from);
                self.load_from(ty, to, from);
            }
        }
    }

    /// The frame holds a narrow value in four bytes, as its register had it.
    #[inline]
    pub(super) fn load_from(&mut self, ty: Type, to: Register, from: Place) {
        match from {
            _ if !is_vector(to) => self.asm.mov(Size::of(ty), to, from),
            Place::Register(_) => self.asm.float_logic(FloatLogic::Copy, to, from),
            _ => self.asm.float(FloatOperation::Load, Precision::of(ty), to, from),
        }
    }

    fn materialize(&mut self, to: Register, value: Value) {
        let instruction = &self.function[value];
        match instruction.opcode {
            Opcode::SlotAddress => self.asm.lea(
                Size::Qword,
                to,
                Place::at(RBP, self.frame.slots[instruction.stack_slot()]),
            ),
            Opcode::Constant if !is_vector(to) => self.asm.mov_immediate(to, instruction.bits()),
            Opcode::Constant if instruction.bits() == 0 => {
                self.asm.float_logic(FloatLogic::Xor, to, to.into())
            }
            _ => {
                let from = self.place(Location::Floating(value));
                self.load_from(instruction.ty, to, from);
            }
        }
    }

    fn move_to_frame(&mut self, ty: Type, offset: i32, from: Location) {
        let (to, word) = (Place::at(RBP, offset), Size::of(ty).as_type());
        let floating =
            if let Location::Floating(value) = from { Some(&self.function[value]) } else { None };
        match (from, floating) {
            (Location::Register(from), _) => self.store_register(word, to, from),
            (_, Some(instruction)) if instruction.opcode == Opcode::SlotAddress => {
                self.asm.store(word, to, RBP);
                self.asm.alu_immediate(
                    Alu::Add,
                    word,
                    to,
                    self.frame.slots[instruction.stack_slot()],
                );
            }
            (_, Some(instruction))
                if instruction.opcode == Opcode::Constant
                    && (word.bytes() < WORD as u32
                        || i32::try_from(instruction.bits() as i64).is_ok()) =>
            {
                self.asm.store_immediate(word, to, instruction.bits() as i32);
            }
            _ if self.options.integer_only => {
                self.asm.push(R11);
                self.load(word, R11, from);
                self.asm.store(word, to, R11);
                self.asm.pop(R11);
            }
            _ => {
                self.load(word, FLOAT_SCRATCH, from);
                self.store_register(word, to, FLOAT_SCRATCH);
            }
        }
    }

    #[inline]
    fn store_register(&mut self, ty: Type, to: Place, from: Register) {
        if is_vector(from) {
            self.asm.float_store(Precision::of(ty), to, from);
        } else {
            self.asm.store(ty, to, from);
        }
    }

    #[inline]
    pub(super) fn store(&mut self, ty: Type, source: Source) {
        let to = self.take_address();
        if let Source::Immediate(immediate) = source {
            self.asm.store_immediate(ty, to, immediate);
        } else {
            let from = self.take_register();
            self.store_register(ty, to, from);
        }
    }

    pub(super) fn update(&mut self, operation: Alu, ty: Type, source: Source) {
        let left = self.take_address();
        if let Source::Immediate(immediate) = source {
            self.asm.alu_immediate(operation, ty, left, immediate);
        } else {
            let right = self.take_register();
            self.asm.alu_to_memory(operation, ty, left, right);
        }
    }
}
