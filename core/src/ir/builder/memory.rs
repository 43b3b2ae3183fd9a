//! Addresses, loads and stores.

use super::Builder;
use crate::ir::{AliasClass, Instruction, Opcode, Scale, StackSlot, Type, Value};

impl Builder<'_> {
    /// The pointer to the running thread's context. It is always in a register.
    pub fn context(&mut self) -> Value {
        self.pinned(0)
    }

    /// The content of a register that the schema pins.
    pub fn pinned(&mut self, number: usize) -> Value {
        let number = u32::try_from(number).unwrap_or(u32::MAX);
        self.function.intern(Instruction::new(Opcode::Pinned, Type::I64, []).with_immediate(number))
    }

    /// The native stack pointer, which does not change within a function.
    pub fn stack_pointer(&mut self) -> Value {
        self.push(Instruction::new(Opcode::StackPointer, Type::I64, []))
    }

    /// A reference to an object. The installed code keeps it as a root, so it may move afterwards,
    /// but not between this call and the install.
    pub fn object(&mut self, ty: Type, bits: u64) -> Value {
        self.function.intern(Instruction::new(Opcode::Object, ty, []).with_bits(bits))
    }

    /// Reserves uninitialized bytes in the native frame. Slots of 16 bytes or more are aligned to
    /// 16, and smaller ones to 8.
    pub fn stack_slot(&mut self, bytes: u32) -> StackSlot {
        self.function.stack_slots.add(bytes)
    }

    /// The address of a stack slot.
    pub fn slot_address(&mut self, slot: StackSlot) -> Value {
        let address = Instruction::new(Opcode::SlotAddress, Type::I64, []);
        self.function.intern(address.with_immediate(slot.0))
    }

    /// `base + index * scale + offset`. With a traced base, use it before the next safepoint.
    #[inline]
    pub fn address(&mut self, base: Value, index: Value, scale: Scale, offset: i32) -> Value {
        let address = Instruction::new(Opcode::Address, Type::I64, [base, index]);
        self.push(address.with_variant(scale as u8).with_immediate(offset as u32))
    }

    /// Reads at `address + offset`. The address is an `i64` or a reference.
    #[inline]
    pub fn load(&mut self, ty: Type, class: AliasClass, address: Value, offset: i32) -> Value {
        let load = Instruction::new(Opcode::Load, ty, [address]);
        self.push(load.with_variant(class.0).with_immediate(offset as u32))
    }

    /// Writes at `address + offset`. The address is an `i64` or a reference.
    #[inline]
    pub fn store(&mut self, class: AliasClass, address: Value, offset: i32, value: Value) {
        let store = Instruction::new(Opcode::Store, Type::Void, [address, value]);
        self.push(store.with_variant(class.0).with_immediate(offset as u32));
    }
}
