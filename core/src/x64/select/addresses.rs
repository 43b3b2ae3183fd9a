//! Addressing modes: folds address arithmetic into accesses, and loads into their users.
//!
//! ```text
//! a = add p, 16
//! b = shl i, 3
//! c = add a, b            =>    add qword ptr [p+i*8+16], 1
//! old = load.i64 [c]
//! new = add old, 1
//! store [c], new
//! ```

use super::Selection;
use crate::ir::{HEAP_BASE, Instruction, Opcode, Opcodes, Scale, SiteId, Type, Value};
use crate::regalloc::Constraint;
use crate::x64::assembler::Alu;
use crate::x64::recipe::{AddressMode, Base, Recipe, Source};

/// How many instructions a load may move past to get to its user.
const REACH: usize = 8;

/// An address, before its values have become operands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Sum {
    base: Option<Value>,
    index: Option<(Value, Scale)>,
    displacement: i32,
}

impl Sum {
    /// `index * scale + displacement`.
    pub(super) fn without_base(index: (Value, Scale), displacement: i32) -> Self {
        Self { base: None, index: Some(index), displacement }
    }

    /// Whether it does the work of more than one addition.
    pub(super) fn is_compound(&self) -> bool {
        self.index.is_some_and(|(_, scale)| scale != Scale::One || self.displacement != 0)
    }
}

/// Which of the instructions under an address may be taken apart.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Folding {
    All,
    /// Those that would otherwise get a step for this use alone.
    Unshared,
}

impl Selection<'_> {
    #[inline]
    fn part(&self, value: Value, folding: Folding) -> Option<&Instruction> {
        (folding == Folding::All || self.is_used_once(value)).then(|| &self.function[value])
    }

    /// Moves a constant addend, times `factor`, into the displacement.
    #[inline]
    fn without_constant(
        &self,
        value: Value,
        factor: u64,
        displacement: &mut i32,
        folding: Folding,
    ) -> Value {
        let moved = self
            .part(value, folding)
            .filter(|instruction| instruction.opcode == Opcode::Add)
            .and_then(|add| {
                let addend = self.immediate(add.args[1])?.checked_mul(factor as i32)?;
                *displacement = displacement.checked_add(addend)?;
                Some(add.args[0])
            });
        moved.unwrap_or(value)
    }

    #[inline]
    pub(super) fn scaled(&self, value: Value, folding: Folding) -> Option<(Value, Scale)> {
        let shift =
            self.part(value, folding).filter(|instruction| instruction.opcode == Opcode::Shl)?;
        let count = usize::try_from(self.function.as_constant(shift.args[1])?).ok()?;
        Some((shift.args[0], *Scale::ALL.get(count)?))
    }

    /// The value whose register already holds the same bits.
    #[inline]
    fn same_bits(&self, value: Value) -> Value {
        let instruction = &self.function[value];
        match instruction.opcode {
            // The extension can make that load itself. If it has other uses, that saves a copy.
            Opcode::ZeroExtend
                if self
                    .is_unshared(instruction.args[0], const { Opcodes::of(&[Opcode::Load]) }) =>
            {
                value
            }
            Opcode::ZeroExtend => instruction.args[0],
            _ => self.unmoved(value),
        }
    }

    /// The reference whose bits the value is, if no call since can have moved it; otherwise the value.
    /// Reading that in its place saves a copy and a register.
    #[inline]
    pub(super) fn unmoved(&self, value: Value) -> Value {
        const NEAR: usize = 24;
        let instruction = &self.function[value];
        if instruction.opcode != Opcode::Bitcast
            || !self.type_of(instruction.args[0]).is_reference()
        {
            return value;
        }
        let before = self.function.schedule
            [self.function.blocks[self.block].body.start as usize..self.index]
            .iter()
            .rev();
        let mut passed =
            before.take(NEAR).take_while(|&&other| self.function[other].opcode != Opcode::Call);
        if passed.any(|&other| other == value) { instruction.args[0] } else { value }
    }

    /// `left + right + displacement`, where both have the width of the whole sum.
    pub(super) fn sum_of(
        &self,
        left: Value,
        right: Value,
        mut displacement: i32,
        folding: Folding,
    ) -> Sum {
        let [left, right] =
            [left, right].map(|value| self.without_constant(value, 1, &mut displacement, folding));
        let (base, index) = match (self.scaled(right, folding), self.scaled(left, folding)) {
            (Some(index), _) => (left, index),
            (None, Some(index)) => (right, index),
            (None, None) if self.function[right].opcode == Opcode::SlotAddress => {
                (right, (left, Scale::One))
            }
            (None, None) => (left, (right, Scale::One)),
        };
        self.with_constant_base(Sum { base: Some(base), index: Some(index), displacement })
    }

    #[inline]
    fn with_constant_base(&self, sum: Sum) -> Sum {
        let constant =
            sum.base.and_then(|base| self.immediate(base)?.checked_add(sum.displacement));
        constant.map_or(sum, |displacement| Sum { base: None, displacement, ..sum })
    }

    /// `value + displacement`, taken apart as far as an address mode goes.
    #[inline]
    pub(super) fn sum(&self, value: Value, mut displacement: i32) -> Sum {
        let value = self.without_constant(value, 1, &mut displacement, Folding::All);
        let instruction = &self.function[value];
        match instruction.opcode {
            Opcode::Address if displacement.checked_add(instruction.offset()).is_some() => {
                self.address_sum(instruction, displacement + instruction.offset())
            }
            Opcode::Add if self.function.as_constant(instruction.args[1]).is_none() => {
                self.sum_of(instruction.args[0], instruction.args[1], displacement, Folding::All)
            }
            _ => self.with_constant_base(Sum { base: Some(value), index: None, displacement }),
        }
    }

    #[inline]
    pub(super) fn address_sum(&self, address: &Instruction, mut displacement: i32) -> Sum {
        let (base, scale) = (Some(address.args[0]), address.scale());
        let index =
            self.without_constant(address.args[1], scale.factor(), &mut displacement, Folding::All);
        let constant =
            self.immediate(index).and_then(|number| number.checked_mul(scale.factor() as i32));
        self.with_constant_base(
            match constant.and_then(|scaled| scaled.checked_add(displacement)) {
                Some(displacement) => Sum { base, index: None, displacement },
                None => Sum { base, index: Some((index, scale)), displacement },
            },
        )
    }

    pub(super) fn lea(&mut self, sum: Sum) -> Recipe {
        self.set_address(sum, SiteId::NONE, Constraint::Register);
        Recipe::Lea
    }

    /// Gives the step its address, and makes operands of the values in that.
    #[inline]
    fn set_address(&mut self, sum: Sum, site: SiteId, constraint: Constraint) {
        // Farther than this from a slot, the frame's own offset might not fit beside it.
        const NEAR: u32 = 1 << 30;
        let base = match sum.base.map(|base| (base, &self.function[base])) {
            None => Base::None,
            Some((_, instruction))
                if instruction.opcode == Opcode::SlotAddress
                    && sum.displacement.unsigned_abs() < NEAR =>
            {
                Base::Slot(instruction.stack_slot())
            }
            Some((_, instruction)) if instruction.opcode == Opcode::Pinned => {
                Base::Pinned(instruction.pinned_number() as u8)
            }
            Some((base, _)) => {
                self.operand(self.same_bits(base), constraint);
                Base::Operand
            }
        };
        if let Some((index, _)) = sum.index {
            self.operand(self.same_bits(index), constraint);
        }
        let index = sum.index.map(|index| index.1);
        self.modes.push(AddressMode { base, index, displacement: sum.displacement, site });
    }

    #[inline]
    pub(super) fn access(&mut self, access: &Instruction, constraint: Constraint) {
        self.may_exit(access.site);
        let (address, offset) = (access.args[0], access.offset());
        match self.type_of(address) {
            Type::I32 => self.set_compressed_address(access, constraint),
            _ => self.set_address(self.sum(address, offset), access.site, constraint),
        }
    }

    /// Arithmetic on a compressed address wraps at 32 bits, so none of it can move into the mode.
    #[inline]
    fn set_compressed_address(&mut self, access: &Instruction, constraint: Constraint) {
        let (address, offset) = (access.args[0], access.offset());
        let fixed = self
            .immediate(address)
            .filter(|&number| number >= 0)
            .and_then(|number| number.checked_add(offset));
        if fixed.is_none() {
            self.operand(address, constraint);
        }
        self.modes.push(AddressMode {
            base: Base::Pinned(HEAP_BASE as u8),
            index: fixed.is_none().then_some(Scale::One),
            displacement: fixed.unwrap_or(offset),
            site: access.site,
        });
    }

    /// Whether the value is a load that only the current step needs, and would do the same there.
    #[inline]
    pub(super) fn is_fusable_load(&self, value: Value) -> bool {
        self.is_unshared(value, const { Opcodes::of(&[Opcode::Load, Opcode::PollLoad]) })
            // A later address may have looked through this step, and taken the load itself.
            && !self.builder.is_used(value)
            && self.can_move_here(value)
    }

    fn can_move_here(&self, value: Value) -> bool {
        let load = &self.function[value];
        // A forced exit comes first in its step, and would resume past a fault that has not happened.
        let may_be_forced =
            self.input.is_stressed && self.function[self.builder.source].site().is_some();
        if load.site().is_some_and(|site| may_be_forced || self.function[site].names_values()) {
            return false;
        }
        let can_pass = |&&value: &&Value| {
            let other = &self.function[value];
            // Which of two exits comes first matters, unless they are the same. And a load without a
            // site may be safe only because this one did not fault.
            let is_rival = load.site().is_some()
                && other.site != load.site
                && (other.site().is_some() || other.opcode == Opcode::Load);
            !is_rival
                && (matches!(other.opcode, Opcode::Load | Opcode::PollLoad)
                    || !other.opcode.has_effects())
        };
        let start = self.function.blocks[self.block].body.start as usize;
        let before = self.function.schedule[start..self.index].iter().rev().take(REACH);
        before.take_while(can_pass).any(|&operand| operand == value)
    }

    /// Makes the current step do a fusable load. `constraint` is for the registers of its address.
    #[inline]
    pub(super) fn fuse(&mut self, load: Value, constraint: Constraint) -> Source {
        self.is_fused[load] = true;
        self.access(&self.function[load].clone(), constraint);
        Source::Memory
    }

    pub(super) fn select_store(&mut self, store: &Instruction) -> Recipe {
        let (mut value, ty) = (store.args[1], self.type_of(store.args[1]));
        self.access(store, Constraint::Register);
        if let Some((operation, load, right)) = self.update_of(store) {
            self.is_fused[load] = true;
            return Recipe::Update(operation, ty, self.stored_source(right));
        }
        if self.function[value].opcode == Opcode::Truncate {
            value = self.function[value].args[0];
        } else if let Some(float) = self.function.float_under(value) {
            value = float;
        }
        Recipe::Store(ty, self.stored_source(value))
    }

    pub(super) fn stored_source(&mut self, value: Value) -> Source {
        let is_small_float = |&bits: &u64| self.type_of(value) == Type::F32 || bits == 0;
        let float = self.function.as_constant(value).filter(is_small_float).map(|bits| bits as i32);
        self.immediate(value)
            .or(float)
            .map_or_else(|| self.plain(value, Constraint::Register), Source::Immediate)
    }

    /// The operation, the load and the other operand, if the store writes back what was loaded from its address.
    fn update_of(&self, store: &Instruction) -> Option<(Alu, Value, Value)> {
        let instruction = self.part(store.args[1], Folding::Unshared)?;
        let operation = super::arithmetic::alu_of(instruction.opcode)?;
        let is_reload = |value: Value| {
            let load = &self.function[value];
            (load.args[0], load.site) == (store.args[0], store.site)
                && load.offset() == store.offset()
                && self.is_fusable_load(value)
        };
        let [left, right, _] = instruction.args;
        if is_reload(left) {
            Some((operation, left, right))
        } else {
            (operation != Alu::Sub && is_reload(right)).then_some((operation, right, left))
        }
    }
}
