//! Atomic operations on integers that threads share.
//!
//! All are sequentially consistent, and no access of any class moves across one. The address must be a multiple of the
//! integer's size.

use super::Builder;
use crate::ir::{AliasClass, Form, Instruction, Opcode, SiteId, Type, Value};

impl Builder<'_> {
    /// Reads the aligned integer at `address + offset` in one step. Later loads of every class read memory again.
    pub fn atomic_load(
        &mut self,
        ty: Type,
        class: AliasClass,
        address: Value,
        offset: i32,
    ) -> Value {
        let load = Instruction::new(Opcode::AtomicLoad, ty, [address]);
        self.access(load, class, offset, SiteId::NONE)
    }

    /// Writes an aligned integer in one step, after all earlier accesses and before all later ones.
    pub fn atomic_store(&mut self, class: AliasClass, address: Value, offset: i32, value: Value) {
        let store = Instruction::new(Opcode::AtomicStore, Type::Void, [address, value]);
        self.access(store, class, offset, SiteId::NONE);
    }

    /// Combines an aligned integer with `value` in one step, and returns what it was before. The opcode is one of
    /// [`Form::AtomicUpdate`], such as [`Opcode::AtomicAdd`].
    #[doc(alias("fetch_add", "rmw"))]
    pub fn atomic_update(
        &mut self,
        opcode: Opcode,
        class: AliasClass,
        address: Value,
        offset: i32,
        value: Value,
    ) -> Value {
        let update = Instruction::new(opcode, self.type_of(value), [address, value]);
        let update = update.with_variant(class.0).with_immediate(offset as u32);
        self.push_if(opcode.form() == Form::AtomicUpdate, update)
    }

    /// Writes `new` if the aligned integer equals `expected`, in one step. It returns what was there before, which
    /// equals `expected` exactly if it wrote.
    #[doc(alias("cas", "cmpxchg", "compare_exchange"))]
    pub fn compare_and_swap(
        &mut self,
        class: AliasClass,
        address: Value,
        offset: i32,
        expected: Value,
        new: Value,
    ) -> Value {
        let operands = [address, expected, new];
        let swap = Instruction::new(Opcode::CompareAndSwap, self.type_of(expected), operands);
        self.access(swap, class, offset, SiteId::NONE)
    }

    /// Makes other threads see every earlier access happen before any later one.
    #[doc(alias = "memory_barrier")]
    pub fn fence(&mut self) {
        self.push(Instruction::new(Opcode::Fence, Type::Void, []));
    }
}
