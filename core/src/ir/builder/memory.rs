//! Addresses, loads and stores.

use super::{Builder, IntoSite};
use crate::ir::{
    AliasClass, Check, Condition, Instruction, Opcode, Scale, Site, SiteId, StackSlot, Type, Value,
    limits,
};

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
    /// but not between this call and the install. If it might, use [`object_handle`](Self::object_handle).
    pub fn object(&mut self, ty: Type, bits: u64) -> Value {
        self.function.intern(Instruction::new(Opcode::Object, ty, []).with_bits(bits))
    }

    /// A reference to an object that may move while the function is built and compiled. `handle` is the embedder's name
    /// for one of its roots, and must lead to the same object until [`Code::resolve_handles`](crate::Code::resolve_handles).
    /// Two handles may lead to one object.
    pub fn object_handle(&mut self, ty: Type, handle: u64) -> Value {
        self.function.intern(Instruction::handle(ty, handle))
    }

    /// Reserves uninitialized bytes in the native frame. Slots of 16 bytes or more are aligned to
    /// 16, and smaller ones to 8.
    #[doc(alias = "alloca")]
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

    /// Says that an address is part of `object`, or of a buffer that it owns, and returns it. Barriers are told of
    /// that object, and it stays alive while the address is used.
    #[doc(alias = "derived_pointer")]
    pub fn interior(&mut self, object: Value, address: Value) -> Value {
        self.push(Instruction::new(Opcode::Interior, Type::I64, [object, address]))
    }

    /// Reads at `address + offset`. The address is an `i64`, a reference, or [compressed](crate::ir::HEAP_BASE).
    #[inline]
    pub fn load(&mut self, ty: Type, class: AliasClass, address: Value, offset: i32) -> Value {
        self.access(Instruction::new(Opcode::Load, ty, [address]), class, offset, SiteId::NONE)
    }

    /// Writes at `address + offset`. The address is an `i64`, a reference, or [compressed](crate::ir::HEAP_BASE).
    #[inline]
    pub fn store(&mut self, class: AliasClass, address: Value, offset: i32, value: Value) {
        self.access(
            Instruction::new(Opcode::Store, Type::Void, [address, value]),
            class,
            offset,
            SiteId::NONE,
        );
    }

    /// A load of a number that happens exactly as written, for a word that another thread or a device changes.
    /// Later loads in its class read memory again.
    pub fn volatile_load(
        &mut self,
        ty: Type,
        class: AliasClass,
        address: Value,
        offset: i32,
    ) -> Value {
        self.access(
            Instruction::new(Opcode::VolatileLoad, ty, [address]),
            class,
            offset,
            SiteId::NONE,
        )
    }

    /// A store of a number that happens exactly as written, after all earlier stores.
    pub fn volatile_store(&mut self, class: AliasClass, address: Value, offset: i32, value: Value) {
        let store = Instruction::new(Opcode::VolatileStore, Type::Void, [address, value]);
        self.access(store, class, offset, SiteId::NONE);
    }

    /// Asks the processor to bring `address + offset` into its caches. Any address will do: it never faults.
    pub fn prefetch(&mut self, address: Value, offset: i32) {
        let prefetch = Instruction::new(Opcode::Prefetch, Type::Void, [address]);
        self.push(prefetch.with_immediate(offset as u32));
    }

    /// Overwrites a counted reference, and returns it. It is released unless it is used. A plain
    /// [`store`](Self::store) is for a place that holds no reference yet.
    pub fn exchange(
        &mut self,
        class: AliasClass,
        address: Value,
        offset: i32,
        value: Value,
    ) -> Value {
        let exchange = Instruction::new(Opcode::Exchange, Type::Counted, [address, value]);
        self.access(exchange, class, offset, SiteId::NONE)
    }

    /// Moves a counted reference out of its place, and leaves null there.
    pub fn take(&mut self, class: AliasClass, address: Value, offset: i32) -> Value {
        let null = self.constant(Type::Counted, 0);
        self.exchange(class, address, offset, null)
    }

    /// The `i64` as a counted reference, to an object that something in `class` keeps alive until that class is next
    /// written. It depends on nothing else, and is retained only if it is live across such a write.
    pub fn borrow(&mut self, class: AliasClass, address: Value) -> Value {
        self.push(Instruction::new(Opcode::Borrow, Type::Counted, [address]).with_variant(class.0))
    }

    /// A load that exits at `site` if it faults, as it does on a guard page. The host must catch faults.
    #[inline]
    pub fn faulting_load(
        &mut self,
        ty: Type,
        class: AliasClass,
        address: Value,
        offset: i32,
        site: impl IntoSite,
    ) -> Value {
        let site = site.into_site(self);
        self.access(Instruction::new(Opcode::Load, ty, [address]), class, offset, site)
    }

    /// A store that exits at `site` if it faults, as it does on a guard page. The host must catch faults.
    #[inline]
    pub fn faulting_store(
        &mut self,
        class: AliasClass,
        address: Value,
        offset: i32,
        value: Value,
        site: impl IntoSite,
    ) {
        let site = site.into_site(self);
        self.access(
            Instruction::new(Opcode::Store, Type::Void, [address, value]),
            class,
            offset,
            site,
        );
    }

    /// A load that exits at `site` if the address is null, by the site's way of checking.
    #[doc(alias = "implicit_null_check")]
    pub fn load_unless_null(
        &mut self,
        ty: Type,
        class: AliasClass,
        address: Value,
        offset: i32,
        site: impl IntoSite,
    ) -> Value {
        let site = self.check_null(address, offset, site);
        self.access(Instruction::new(Opcode::Load, ty, [address]), class, offset, site)
    }

    /// A store that exits at `site` if the address is null, by the site's way of checking.
    pub fn store_unless_null(
        &mut self,
        class: AliasClass,
        address: Value,
        offset: i32,
        value: Value,
        site: impl IntoSite,
    ) {
        let site = self.check_null(address, offset, site);
        self.access(
            Instruction::new(Opcode::Store, Type::Void, [address, value]),
            class,
            offset,
            site,
        );
    }

    /// Returns the site if the access itself can be the check, and otherwise builds a guard.
    fn check_null(&mut self, address: Value, offset: i32, site: impl IntoSite) -> SiteId {
        let site = site.into_site(self);
        let would_fault =
            usize::try_from(offset).is_ok_and(|offset| offset < limits::NULL_PAGE_BYTES);
        if would_fault
            && matches!(self.function.sites.get(site), Some(Site { check: Check::Implicit, .. }))
        {
            return site;
        }
        let is_not_null = self.compare_immediate(Condition::NotEqual, address, 0);
        self.guard(is_not_null, site);
        SiteId::NONE
    }

    #[inline]
    pub(super) fn access(
        &mut self,
        access: Instruction,
        class: AliasClass,
        offset: i32,
        site: SiteId,
    ) -> Value {
        self.push(access.with_variant(class.0).with_immediate(offset as u32).with_site(site))
    }

    /// Exits at `site` if the stack has grown past the thread's limit. Put it first in every function
    /// that may recurse.
    ///
    /// If the site is implicit and has no state, and the function calls no native code, an overflow drops all
    /// compiled frames at once. With [`Options::guard_page_checks`](crate::Options::guard_page_checks), such a
    /// check costs no instruction.
    pub fn check_stack(&mut self, site: impl IntoSite) -> SiteId {
        let site = site.into_site(self);
        self.push(Instruction::new(Opcode::CheckStack, Type::Void, []).with_site(site));
        site
    }
}
