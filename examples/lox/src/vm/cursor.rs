//! The running frame, as raw pointers that stay in machine registers.
//!
//! Nothing here checks a bound. That relies on the bytecode compiler: every function ends in a
//! return, jumps stay inside it, and the stack stays between the frame's base and its `frame_size`,
//! for which `push_frame` reserved room. While a cursor is open nothing else may touch the stack.
//!
//! It also counts the instructions that it runs, without adding to each: the count goes down by the
//! position at which a straight run starts, and up by the position at which it ends.

use super::{Frame, Tier, Vm};
use crate::bytecode::{Op, Position};
use crate::value::Value;

/// An instruction that closes the cursor takes about as long as this many that do not.
const SLOW_PATH: u64 = 8;

pub(super) struct Cursor<'p> {
    code: &'p [Op],
    next: *const Op,
    slots: *mut Value,
    top: *mut Value,
    pub(super) closure: Value,
    work: u64,
}

impl<'p> Cursor<'p> {
    #[inline(always)]
    pub(super) fn open<T: Tier>(vm: &mut Vm<'p, T>) -> Self {
        let frame = *vm.frame();
        let (code, stack) = (&vm.program.code[..], vm.stack.as_mut_ptr());
        Self {
            code,
            next: code.as_ptr().wrapping_add(frame.position as usize),
            slots: stack.wrapping_add(frame.base),
            top: stack.wrapping_add(vm.stack.len()),
            closure: frame.closure,
            work: SLOW_PATH.wrapping_sub(frame.position.into()),
        }
    }

    /// Writes the position and the height of the stack back.
    #[inline(always)]
    pub(super) fn close<'v, T: Tier>(self, vm: &'v mut Vm<'p, T>) -> &'v Frame {
        // SAFETY: the pointer is inside the stack, and every slot below `top` was written.
        unsafe {
            vm.stack.set_len(self.top.offset_from_unsigned(vm.stack.as_ptr()));
        }
        vm.stats.interpreted += self.work.wrapping_add(self.position().into());
        vm.frame().position = self.position();
        vm.frame()
    }

    #[inline(always)]
    pub(super) fn position(&self) -> Position {
        ((self.next.addr() - self.code.as_ptr().addr()) / size_of::<Op>()) as Position
    }

    #[inline(always)]
    pub(super) fn fetch(&mut self) -> &'p Op {
        // SAFETY: execution never leaves its function's code.
        let op = unsafe { &*self.next };
        self.next = self.next.wrapping_add(1);
        op
    }

    #[inline(always)]
    pub(super) fn jump(&mut self, target: Position) {
        self.work = self.work.wrapping_add(self.position().into()).wrapping_sub(target.into());
        self.next = self.code.as_ptr().wrapping_add(target as usize);
    }

    #[inline(always)]
    pub(super) fn local(&self, slot: u32) -> Value {
        // SAFETY: a local in scope is below the top.
        unsafe { *self.slots.add(slot as usize) }
    }

    #[inline(always)]
    pub(super) fn set_local(&mut self, slot: u32, value: Value) {
        // SAFETY: a local in scope is below the top.
        unsafe { *self.slots.add(slot as usize) = value }
    }

    #[inline(always)]
    pub(super) fn peek(&self, distance: usize) -> Value {
        // SAFETY: an instruction's operands were pushed before it.
        unsafe { *self.top.sub(distance + 1) }
    }

    #[inline(always)]
    pub(super) fn push(&mut self, value: Value) {
        // SAFETY: the frame never outgrows the room reserved for it.
        unsafe { *self.top = value }
        self.top = self.top.wrapping_add(1);
    }

    #[inline(always)]
    pub(super) fn pop(&mut self) -> Value {
        let value = self.peek(0);
        self.top = self.top.wrapping_sub(1);
        value
    }

    /// Replaces the top `count` values by one.
    #[inline(always)]
    pub(super) fn replace(&mut self, count: usize, value: Value) {
        self.top = self.top.wrapping_sub(count);
        self.push(value);
    }

    /// Replaces the top two values by their result, if they are numbers.
    #[inline(always)]
    pub(super) fn arithmetic<T: Into<Value>>(&mut self, apply: fn(f64, f64) -> T) -> Option<()> {
        let result = apply(self.peek(1).as_number()?, self.peek(0).as_number()?);
        self.replace(2, result.into());
        Some(())
    }
}
