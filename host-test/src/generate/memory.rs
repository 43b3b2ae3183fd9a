//! Statements that read and write memory, through every shape of address. Accesses crowd into a few
//! bytes, at any alignment, so that they overlap.

use std::ops::Range;

use ripcord_core::ir::{AliasClass, Form, Opcode, Scale, SiteId, Type, Value};

use super::declarations::{FLAGS, RECORD_ROOT, Region};
use super::edges::interesting;
use super::traffic::Place;
use super::writer::{Known, Writer};
use crate::world::{layout, types};

const WORD: usize = size_of::<u64>();

/// Initialized bytes that start at `base + offset`.
#[derive(Clone, Copy)]
pub(super) struct Pointer {
    pub(super) base: Value,
    pub(super) offset: i32,
    /// How many there are: at least a word.
    pub(super) room: usize,
    pub(super) region: Region,
    on_fault: OnFault,
}

impl Pointer {
    /// One that never faults.
    pub(super) fn new(base: Value, offset: i32, room: usize, region: Region) -> Self {
        Self { base, offset, room, region, on_fault: OnFault::Impossible }
    }
}

/// What the accesses through a pointer do if it leads to the null page or the guard page instead.
#[derive(Clone, Copy, PartialEq, Eq)]
enum OnFault {
    /// It never does.
    Impossible,
    OwnSite,
    /// With one site, a load and a store can become one instruction.
    Shared(SiteId),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    Read,
    Write,
}

fn is_plain(ty: Type) -> bool {
    ty != Type::Bool && ty != Type::Traced
}

impl Writer<'_> {
    pub(super) fn offset(&mut self) -> i32 {
        interesting(&mut self.random, Type::I32) as i32
    }

    /// A base and an offset that add up to an offset in the context.
    fn in_context(&mut self, offset: i32) -> (Value, i32) {
        match self.random.below(8) {
            0 => (self.b.constant(Type::I64, self.recipe.context + offset as u64), 0),
            1 => (self.b.constant(Type::I64, self.recipe.context), offset),
            2 | 3 if self.b.schema().pinned_registers() > 1 => {
                (self.b.pinned(1), offset - layout::DATA.start)
            }
            _ => (self.b.context(), offset),
        }
    }

    pub(super) fn any_part(&mut self, access: Access) -> (Region, Range<i32>) {
        let writable = self.declared.parts.len() - usize::from(access == Access::Write);
        self.declared.parts[self.random.below(writable)].clone()
    }

    fn start_of_part(&mut self, access: Access) -> Pointer {
        let (region, range) = self.any_part(access);
        let (base, offset) = self.in_context(range.start);
        Pointer::new(base, offset, range.len(), region)
    }

    /// The same bytes from a base that is far away, as far as a displacement reaches.
    fn rebase(&mut self, pointer: Pointer) -> Pointer {
        let offset = self.offset().min(i32::MAX - pointer.room as i32);
        let distance = i64::from(pointer.offset) - i64::from(offset);
        let base = match self.random.percent(50) {
            true => self.b.binary_immediate(Opcode::Add, pointer.base, distance as u64),
            false => self.b.binary_immediate(Opcode::Sub, pointer.base, -distance as u64),
        };
        Pointer { base, offset, ..pointer }
    }

    /// An `i64` from zero to `mask`.
    fn index(&mut self, mask: u64) -> Value {
        let ty = self.integer_type();
        let any = self.operand(ty);
        let index = self.b.binary_immediate(Opcode::And, any, mask);
        match ty {
            Type::I64 => index,
            _ if self.random.percent(50) => self.b.zero_extend(Type::I64, index),
            _ => self.b.sign_extend(Type::I64, index),
        }
    }

    /// Some of the bytes, chosen at run time.
    fn with_index(&mut self, pointer: Pointer) -> Pointer {
        let (scale, mask) = (self.random.pick(Scale::ALL), self.random.pick(&[1, 3, 7]));
        let reach = (mask * scale.factor()) as usize;
        if pointer.room < reach + WORD {
            return pointer;
        }
        let (mut index, mut offset) = (self.index(mask), pointer.offset);
        if self.random.percent(25) {
            index = self.b.neg(index);
            offset += reach as i32;
        }
        let scaled = match self.random.below(4) {
            0 => self.b.binary_immediate(Opcode::Shl, index, scale as u64),
            1 => self.b.binary_immediate(Opcode::Mul, index, scale.factor()),
            _ => {
                let inner = if self.random.percent(50) { offset } else { 0 };
                let base = self.b.address(pointer.base, index, scale, inner);
                let room = pointer.room - reach;
                return Pointer { base, offset: offset - inner, room, ..pointer };
            }
        };
        let mut terms = [pointer.base, scaled];
        self.random.shuffle(&mut terms);
        let base = self.b.add(terms[0], terms[1]);
        Pointer { base, offset, room: pointer.room - reach, ..pointer }
    }

    pub(super) fn any_pointer(&mut self, access: Access) -> Pointer {
        let (fresh, number) = (self.start_of_part(access), self.random.below(8));
        let earlier = self.pointers.iter().rev().nth(number).copied();
        let earlier =
            earlier.filter(|pointer| access == Access::Read || pointer.region.poke.is_some());
        self.vary(earlier.unwrap_or(fresh))
    }

    /// A pointer for accesses that may have sites. If they do, it may be bad.
    fn risky_pointer(&mut self, access: Access) -> Pointer {
        let pointer = self.any_pointer(access);
        if !self.random.percent(self.style.faulting) || self.frames.is_empty() {
            return pointer;
        }
        let on_fault = match self.random.percent(50) {
            true => OnFault::OwnSite,
            false => OnFault::Shared(self.b.site(Self::bare_site())),
        };
        if self.random.percent(25) {
            return Pointer { on_fault, ..pointer };
        }
        let guard = self.recipe.context.wrapping_add_signed(layout::GUARD.start.into());
        let astride = guard - self.random.below(WORD) as u64;
        let bad = self.random.pick(&[0, astride, astride]).wrapping_sub(pointer.offset as u64);
        let (bad, any) = (self.b.constant(Type::I64, bad), self.operand(Type::Bool));
        let is_good = self.likely(any);
        let base = self.b.select(is_good, pointer.base, bad);
        self.vary(Pointer { base, on_fault, ..pointer })
    }

    fn site_for(&mut self, pointer: Pointer) -> Option<SiteId> {
        match pointer.on_fault {
            OnFault::Impossible => None,
            OnFault::OwnSite => {
                let site = self.any_site();
                Some(self.b.site(site))
            }
            OnFault::Shared(site) => Some(site),
        }
    }

    /// Some of the same bytes, by another shape of address.
    fn vary(&mut self, mut pointer: Pointer) -> Pointer {
        if self.random.percent(15) {
            pointer = self.rebase(pointer);
        }
        if self.random.percent(35) {
            pointer = self.with_index(pointer);
        }
        let skip = match self.random.below(4) {
            0 => self.random.below(pointer.room - WORD + 1),
            1 => self.random.below(WORD).min(pointer.room - WORD),
            _ => (WORD * self.random.below(2)).min(pointer.room - WORD),
        };
        Pointer { offset: pointer.offset + skip as i32, room: pointer.room - skip, ..pointer }
    }

    pub(super) fn class_of(&mut self, pointer: Pointer) -> AliasClass {
        if self.random.percent(10) { AliasClass::ANY } else { pointer.region.class }
    }

    fn read(&mut self, ty: Type, pointer: Pointer) -> Value {
        let class = self.class_of(pointer);
        match self.site_for(pointer) {
            Some(site) => self.b.faulting_load(ty, class, pointer.base, pointer.offset, site),
            None => self.b.load(ty, class, pointer.base, pointer.offset),
        }
    }

    fn write_to(&mut self, pointer: Pointer, value: Value) {
        let (class, value) = (self.class_of(pointer), self.with_specified_bits(value));
        match self.site_for(pointer) {
            Some(site) => self.b.faulting_store(class, pointer.base, pointer.offset, value, site),
            None => self.b.store(class, pointer.base, pointer.offset, value),
        }
        self.effects += 1;
    }

    pub(super) fn exchange(&mut self) {
        let (pointer, value) = (self.any_pointer(Access::Write), self.operand(Type::Counted));
        let class = self.class_of(pointer);
        let old = self.b.exchange(class, pointer.base, pointer.offset, value);
        self.offer(old);
        self.effects += 1;
    }

    /// An atomic operation, often between plain accesses to the same bytes.
    pub(super) fn atomic(&mut self) {
        let (ty, mut pointer) = (self.integer_type(), self.start_of_part(Access::Write));
        if self.random.percent(30) {
            pointer = self.rebase(pointer);
        }
        if self.random.percent(40) {
            let index = self.index(1);
            pointer.base = self.b.address(pointer.base, index, Scale::Eight, 0);
        }
        pointer.offset += (self.random.below(WORD) as u32 & !(ty.bytes() - 1)) as i32;
        let (class, Pointer { base, offset, .. }) = (self.class_of(pointer), pointer);
        let (mut expected, value) = self.pair(ty);
        match self.random.below(3) {
            0 => expected = self.read(ty, pointer),
            1 => self.write_to(pointer, expected),
            _ => {}
        }
        let old = match self.random.below(10) {
            0 => Some(self.b.atomic_load(ty, class, base, offset)),
            1 => {
                self.b.atomic_store(class, base, offset, value);
                None
            }
            2 => {
                self.b.fence();
                None
            }
            3 | 4 => Some(self.b.compare_and_swap(class, base, offset, expected, value)),
            _ => {
                let opcode = self.opcode_of(&[Form::AtomicUpdate]);
                Some(self.b.atomic_update(opcode, class, base, offset, value))
            }
        };
        self.effects += 1;
        let after = self.random.percent(40).then(|| self.read(ty, pointer));
        for value in old.filter(|_| self.random.percent(70)).into_iter().chain(after) {
            self.offer(value);
        }
    }

    pub(super) fn pointer(&mut self) {
        let pointer = self.any_pointer(Access::Read);
        self.pointers.push(pointer);
    }

    pub(super) fn prefetch(&mut self) {
        let Pointer { base, offset, .. } = self.any_pointer(Access::Read);
        let base = if self.random.percent(50) { base } else { self.operand(Type::I64) };
        self.b.prefetch(base, offset);
    }

    pub(super) fn load(&mut self) {
        let ty = self.type_where(is_plain);
        self.load_of(ty);
    }

    pub(super) fn load_of(&mut self, ty: Type) {
        if ty == Type::Bool {
            return self.load_from_cell(ty);
        }
        let pointer = self.risky_pointer(Access::Read);
        let value = self.read(ty, pointer);
        self.offer_knowing(value, Known::Bits);
    }

    pub(super) fn store(&mut self) {
        let (ty, pointer) = (self.type_where(is_plain), self.risky_pointer(Access::Write));
        let value = if self.random.percent(20) { self.constant(ty) } else { self.operand(ty) };
        self.write_to(pointer, value);
        if self.random.percent(25) {
            let ty = if self.random.percent(60) { ty } else { self.type_where(is_plain) };
            let value = self.read(ty, pointer);
            self.offer_knowing(value, Known::Bits);
        }
    }

    /// A load with one use, and sometimes a write to the same place before that use.
    fn lone_load(&mut self, ty: Type) -> Value {
        let pointer = self.risky_pointer(Access::Write);
        let loaded = self.read(ty, pointer);
        match self.random.below(10) {
            0 => {
                let other = self.operand(ty);
                self.write_to(pointer, other);
            }
            1 if self.style.calls && pointer.on_fault == OnFault::Impossible => self.poke(pointer),
            _ => {}
        }
        loaded
    }

    fn lone_load_and_operand(&mut self, ty: Type) -> [Value; 2] {
        let other = if self.random.percent(30) { self.constant(ty) } else { self.operand(ty) };
        let mut operands = [self.lone_load(ty), other];
        self.random.shuffle(&mut operands);
        operands
    }

    pub(super) fn compare_with_memory(&mut self) -> Value {
        let ty = self.type_where(is_plain);
        let [left, right] = self.lone_load_and_operand(ty);
        self.compare_any(left, right)
    }

    pub(super) fn fused_load(&mut self) {
        use Opcode::{FloatAdd, FloatDiv, FloatMul, FloatSub};
        let ty = self.type_where(|ty| ty.is_integer() || ty.is_float());
        let result = if self.random.percent(30) {
            let loaded = self.lone_load(ty);
            self.convert_any(loaded)
        } else {
            let opcode = match ty.is_float() {
                true => self.random.pick(&[FloatAdd, FloatSub, FloatMul, FloatDiv]),
                false => self.opcode_of(&[Form::IntegerBinary, Form::LogicBinary, Form::Shift]),
            };
            let [left, right] = self.lone_load_and_operand(ty);
            self.b.binary(opcode, left, right)
        };
        self.offer(result);
    }

    pub(super) fn update_in_place(&mut self) {
        use Opcode::{Add, And, Or, Sub, Xor};
        let (ty, pointer) = (self.integer_type(), self.risky_pointer(Access::Write));
        let mut operands = [self.read(ty, pointer), self.pair(ty).1];
        if self.random.percent(20) {
            self.offer(operands[0]);
        }
        if self.random.percent(20) {
            self.store();
        }
        self.random.shuffle(&mut operands);
        let new =
            self.b.binary(self.random.pick(&[Add, Sub, And, Or, Xor]), operands[0], operands[1]);
        self.write_to(pointer, new);
        if self.random.percent(20) {
            self.offer(new);
        }
    }

    /// A slot of which a few words are used, at its start or its end.
    pub(super) fn stack_slot(&mut self) {
        let room = WORD * self.random.between(1, 4);
        let unused = self.random.pick(&[0, 0, 0, 1, 4, 8, 120, 5000]);
        let slot = self.b.stack_slot((room + unused) as u32);
        let (base, offset) = (self.b.slot_address(slot), self.random.pick(&[0, unused as i32]));
        let pointer = Pointer::new(base, offset, room, self.declared.stack);
        for offset in (offset..).step_by(WORD).take(room / WORD) {
            let word = self.operand(Type::I64);
            self.write_to(Pointer { offset, ..pointer }, word);
        }
        self.pointers.push(pointer);
        let (address, alignment) = match self.random.below(8) {
            0 => (self.b.stack_pointer(), 16),
            1 => (base, if room + unused >= 16 { 16 } else { 8 }),
            _ => return,
        };
        let misalignment = self.b.binary_immediate(Opcode::And, address, alignment - 1);
        self.offer(misalignment);
    }

    /// One of the cells that hold only this type.
    pub(super) fn any_cell(&mut self, ty: Type) -> Place {
        let area = match ty {
            Type::Bool => FLAGS,
            Type::F32 => layout::SINGLES,
            Type::F64 => layout::DOUBLES,
            _ => layout::ROOTS.start..RECORD_ROOT,
        };
        let number = self.random.below(area.len() / ty.bytes() as usize);
        let (base, offset) = self.in_context(area.start + number as i32 * ty.bytes() as i32);
        Place { class: self.declared.cells, base, offset, ty }
    }

    pub(super) fn load_from_cell(&mut self, ty: Type) {
        let cell = self.any_cell(ty);
        self.load_from(cell);
    }

    pub(super) fn store_in_cell(&mut self, value: Value) {
        let cell = self.any_cell(self.b.type_of(value));
        self.store_at(cell, value);
    }

    pub(super) fn typed_cell(&mut self) {
        let ty = self.type_where(|ty| ty.is_float() || !is_plain(ty));
        if self.random.percent(50) {
            return self.load_from_cell(ty);
        }
        let value = if ty == Type::Bool { self.condition() } else { self.operand(ty) };
        self.store_in_cell(value);
    }

    pub(super) fn any_record(&mut self) -> Value {
        let (any, fallback) = (self.operand(Type::Traced), self.record_constant());
        if self.known(any) == Known::Record {
            return any;
        }
        let record = self.narrow(any, types::RECORD, fallback);
        self.offer_knowing(record, Known::Record);
        record
    }

    pub(super) fn record_field(&mut self) {
        let ty = self.random.pick(&[Type::Traced, Type::Traced, Type::I64, Type::I32, Type::I8]);
        let mut offset = if ty == Type::Traced { layout::RECORD_LINK } else { layout::RECORD_WORD };
        let mut base = self.aside(Self::any_record);
        if self.random.percent(15) {
            let number = self.b.load(Type::I64, self.declared.identity, base, layout::PAYLOAD);
            return self.offer(number);
        }
        if self.declared.theme.derives && self.random.percent(70) {
            let index = if ty.bytes() < 8 { self.index(1) } else { self.b.i64(0) };
            if self.style.calls && self.random.percent(40) {
                // The same address before a collection, which must not stand for the one after it.
                let stale = self.b.address(base, index, Scale::Four, offset);
                let before = self.b.load(ty, self.declared.fields, stale, 0);
                self.offer(before);
                self.b.call(self.declared.collect, &[]);
            }
            (base, offset) = (self.b.address(base, index, Scale::Four, offset), 0);
        }
        if self.random.percent(50) {
            let value = self.b.load(ty, self.declared.fields, base, offset);
            return self.offer(value);
        }
        let value = self.operand(ty);
        self.b.store(self.declared.fields, base, offset, value);
        self.effects += 1;
    }
}
