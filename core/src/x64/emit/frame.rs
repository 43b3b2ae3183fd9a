//! The native frame. From the frame pointer down: saved registers, spill slots, stack slots, and the
//! arguments of calls.

use super::Emission;
use crate::ir::{Error, Fault, Function, StackSlot, Type, limits};
use crate::regalloc::{Allocation, RegisterSet};
use crate::table::Table;
use crate::x64::Selector;
use crate::x64::abi::{
    CALLEE_SAVED, NO_ROOM_FOR_FRAME, PINNED, R11, RBP, RSP, STACK_END, STACK_FLOOR, WORD,
};
use crate::x64::assembler::{Alu, Flag, Place, Size};

/// A larger frame is touched a page at a time, so that it cannot step over a guard page.
const PAGE: i32 = 4096;

pub(super) struct Frame<'a> {
    saved: RegisterSet,
    saved_bytes: i32,
    /// Each stack slot's offset from the frame pointer.
    pub(super) slots: &'a Table<StackSlot, i32>,
    /// From the frame pointer to the stack pointer.
    pub(super) bytes: i32,
}

impl<'a> Frame<'a> {
    pub(super) fn new(
        function: &Function,
        selector: &Selector,
        allocation: &Allocation,
        slots: &'a mut Table<StackSlot, i32>,
    ) -> Result<Self, Error> {
        let (word, most_aligned) = (WORD as u64, limits::STACK_ALIGNMENT as u64);
        let saved = allocation.used & CALLEE_SAVED;
        let mut bytes = (u64::from(saved.len()) + u64::from(allocation.slot_count)) * word;
        slots.clear();
        slots.extend(function.stack_slots.iter().map(|&size| {
            let alignment = if u64::from(size) >= most_aligned { most_aligned } else { word };
            bytes = (bytes + u64::from(size)).next_multiple_of(alignment);
            (bytes as i32).wrapping_neg()
        }));
        let bytes = (bytes + selector.calls.outgoing_bytes as u64).next_multiple_of(most_aligned);
        if bytes > limits::FRAME_BYTES as u64 {
            return Err(Fault::Limit {
                what: "bytes in the native frame",
                limit: limits::FRAME_BYTES,
            }
            .into());
        }
        Ok(Self { saved, saved_bytes: saved.len() as i32 * WORD, slots, bytes: bytes as i32 })
    }

    /// A spill slot's offset from the frame pointer.
    #[inline]
    pub(super) fn spill_offset(&self, slot: u32) -> i32 {
        -self.saved_bytes - (slot as i32 + 1) * WORD
    }
}

impl Emission<'_> {
    /// Marks a place that an indirect call or jump leads to.
    pub(super) fn landing_pad(&mut self) {
        if self.options.landing_pads {
            self.asm.landing_pad();
        }
    }

    pub(super) fn prologue(&mut self) {
        self.landing_pad();
        self.asm.push(RBP);
        self.asm.mov(Size::Qword, RBP, RSP.into());
        self.frame.saved.iter().for_each(|register| self.asm.push(register));
        let mut rest = self.frame.bytes - self.frame.saved_bytes;
        if rest >= PAGE {
            if !self.options.guard_page_checks {
                self.check_room_for_frame();
            }
            let again = self.asm.label();
            self.asm.mov_immediate(R11, (rest / PAGE) as u64);
            self.asm.bind(again);
            self.asm.alu_immediate(Alu::Sub, Type::I64, RSP.into(), PAGE);
            self.asm.store(Type::I64, Place::at(RSP, 0), R11);
            self.asm.alu_immediate(Alu::Sub, Type::I32, R11.into(), 1);
            self.asm.jump_if(Flag::EQUAL.negated(), again);
            rest %= PAGE;
        }
        if rest > 0 {
            self.asm.alu_immediate(Alu::Sub, Type::I64, RSP.into(), rest);
        }
    }

    /// A large frame could take the whole reserve before the function's own check runs, so it is checked before it is
    /// made. A pointer into some other stack is not judged.
    fn check_room_for_frame(&mut self) {
        let (go_on, routine) = (self.asm.label(), self.asm.exit_routine());
        self.asm.lea(Size::Qword, R11, Place::at(RBP, -self.frame.bytes));
        self.asm.alu(Alu::Compare, Size::Qword, R11, Place::at(PINNED[0], STACK_FLOOR));
        self.asm.jump_if(Flag::BELOW.negated(), go_on);
        self.jump_if_below(RSP, STACK_END, go_on);
        self.asm.push_immediate(NO_ROOM_FOR_FRAME);
        self.asm.call(routine);
        self.asm.bind(go_on);
    }

    pub(super) fn epilogue(&mut self) {
        self.remove_frame(self.options.return_thunks);
        self.ret();
    }

    fn ret(&mut self) {
        self.asm.ret();
        if self.options.return_thunks {
            self.asm.stop_speculation();
        }
    }

    /// Leaves the stack and the callee-saved registers as the function found them. If it `captures`, the next `ret` is
    /// predicted to go to a trap.
    pub(super) fn remove_frame(&mut self, captures: bool) {
        let rest = self.frame.bytes - self.frame.saved_bytes;
        if self.frame.saved.is_empty() && rest > 0 && !captures {
            return self.asm.leave();
        }
        if rest > 0 {
            self.asm.alu_immediate(Alu::Add, Type::I64, RSP.into(), rest);
        }
        self.restore_registers(captures);
    }

    /// An epilogue that does not rely on the stack pointer.
    pub(super) fn epilogue_after_exit(&mut self) {
        self.asm.lea(Size::Qword, RSP, Place::at(RBP, -self.frame.saved_bytes));
        self.restore_registers(self.options.return_thunks);
        self.ret();
    }

    fn restore_registers(&mut self, captures: bool) {
        let mut left = self.frame.saved;
        while let Some(register) = left.iter().last() {
            self.asm.pop(register);
            left.remove(register);
        }
        if captures {
            // Within the frame, so that the unwind rule holds and `leave` drops the pushed word.
            self.asm.capture_speculation();
            self.asm.leave();
        } else {
            self.asm.pop(RBP);
        }
    }
}
