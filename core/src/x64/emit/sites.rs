//! Emits calls, exits and patch points, and records where values are at each.

use super::Emission;
use crate::ir::{Block, Check, Declaration, Function, May, Opcode, SiteId, Target, Type, Value};
use crate::list::List;
use crate::regalloc::{Location, Placement, Register, Step, StepKind};
use crate::table::{Span, Table};
use crate::x64::abi::{
    INTERRUPT_FLAG, LAST_STACK_POINTER, PATCH_BYTES, PINNED, RAX, RSP, STACK_FLOOR, STACK_LIMIT,
    STRESS_COUNTDOWN, WORD,
};
use crate::x64::assembler::{Alu, Flag, Label, Mark, Place, Size};
use crate::x64::{Home, ImplicitExit, MachineCode, RelocationKind, SiteRecord};

#[derive(Default)]
pub(super) struct Sites {
    /// Each exit's stub, and the instruction that it is for.
    stubs: List<(Label, Value)>,
    /// Exits that report no values have nothing to tell them apart, and share their site's stub.
    shared: Table<SiteId, Option<u32>>,
    return_addresses: List<Mark>,
    patch_points: List<(Mark, Label)>,
    /// One for each of the assembler's faults.
    fault_stubs: List<Label>,
    /// Each object's row in the table. Empty until one is used.
    rows: Table<Value, Option<u32>>,
}

impl Sites {
    pub(super) fn reset(&mut self, function: &Function, code: &mut MachineCode) {
        self.stubs.clear();
        self.shared.reset(function.sites.len(), None);
        self.return_addresses.clear();
        self.patch_points.clear();
        self.fault_stubs.clear();
        (code.overflow_exit, code.resumption) = (None, None);
        self.rows.clear();
        code.objects.clear();
        code.entry_calls.clear();
        code.exits.clear();
        code.calls.clear();
        code.untraced_calls.clear();
        code.roots.clear();
    }
}

impl Emission<'_> {
    pub(super) fn object_row(&mut self, object: Value) -> u32 {
        self.sites.rows.resize(self.function.value_count(), None);
        *self.sites.rows[object].get_or_insert_with(|| {
            self.code.objects.push(object);
            self.code.objects.len() as u32 - 1
        })
    }

    /// The place that holds a callee's address.
    #[inline]
    fn target_of(&mut self, callee: &Declaration) -> Place {
        match callee.target {
            Target::Native(address) => self.asm.constant(address),
            Target::Entry(entry) => {
                self.code.entry_calls.push((entry, callee.signature.fingerprint()));
                Place::Cell(RelocationKind::Entry(entry.number))
            }
            _ => self.take_place(),
        }
    }

    pub(super) fn tail_call(&mut self, step: &Step) {
        let target = self.target_of(&self.schema[self.function[step.source].callee()]);
        if !matches!(target, Place::Register(RAX)) {
            self.asm.mov(Size::Qword, RAX, target);
        }
        self.remove_frame(self.options.retpolines);
        self.asm.tail_jump();
    }

    pub(super) fn call(&mut self, step: &Step, traced_words: u32) {
        let callee = &self.schema[self.function[step.source].callee()];
        let target = self.target_of(callee);
        if callee.target.is_native() {
            self.adapt_arguments(callee);
        }
        if step.kind == StepKind::Safepoint && callee.target.is_native() {
            self.asm.store(Type::I64, Place::at(PINNED[0], LAST_STACK_POINTER), RSP);
        }
        self.asm.call(target);
        if self.function.checks_promises
            && !callee.effects.may.intersects(May::INSPECT | May::TRACE)
        {
            self.code.untraced_calls.push(self.code.calls.len());
        }
        if step.kind == StepKind::Safepoint {
            self.record_call(step, traced_words);
        }
        if callee.target.is_native() {
            self.adapt_results(step, callee);
        }
    }

    fn take_placement(&mut self) -> Placement {
        *self.position.placements.split_off_first().expect("the allocator has recorded the step")
    }

    pub(super) fn record_call(&mut self, step: &Step, traced_words: u32) {
        let roots = self.take_placement().roots.of(&self.allocation.roots).iter();
        let start = self.code.roots.len();
        for &root in roots.filter(|&&root| self.function[root].ty == Type::Traced) {
            let offset = self.frame_offset(Location::Home(root));
            self.code.roots.push(offset);
        }
        if let Some(vector) = self.selector.calls.vector {
            self.code.roots.extend(
                (0..traced_words as i32).map(|word| self.frame.slots[vector] + word * WORD),
            );
        }
        let roots = Span::new(start, self.code.roots.len());
        self.code.calls.push(SiteRecord {
            site: step.site.some(),
            offset: 0,
            registers: Span::default(),
            roots,
        });
        self.sites.return_addresses.push(self.asm.mark());
    }

    /// The label that leaves through a site of the current step.
    #[inline]
    pub(super) fn stub(&mut self, site: SiteId) -> Label {
        let number = self.exit_number(site);
        self.sites.stubs[number as usize].0
    }

    #[inline(always)]
    fn exit_number(&mut self, site: SiteId) -> u32 {
        self.sites.shared[site].unwrap_or_else(|| self.add_exit(site))
    }

    fn add_exit(&mut self, site: SiteId) -> u32 {
        let number = self.sites.stubs.len() as u32;
        let mut registers = Span::default();
        if self.function[site].names_values() {
            registers = self.take_placement().registers;
        } else {
            self.sites.shared[site] = Some(number);
        }
        self.sites.stubs.push((self.asm.label(), self.source));
        self.code.exits.push(SiteRecord {
            site: Some(site),
            offset: 0,
            registers,
            roots: Span::default(),
        });
        number
    }

    /// The stub of an exit that is not always taken. In stress mode this also emits the forced one.
    #[inline]
    pub(super) fn exit(&mut self, site: SiteId) -> Label {
        let stub = self.stub(site);
        if self.options.stress && self.function[site].reason.is_speculative() {
            self.asm.alu_immediate(Alu::Sub, Type::I64, Place::at(PINNED[0], STRESS_COUNTDOWN), 1);
            self.asm.jump_if(Flag::EQUAL, stub);
        }
        stub
    }

    /// Says whether there is a site, to which the next instruction listed as faulting then exits.
    #[inline]
    pub(super) fn expect_fault(&mut self, site: SiteId) -> bool {
        let Some(stub) = site.some().map(|site| self.exit(site)) else { return false };
        self.sites.fault_stubs.push(stub);
        true
    }

    pub(super) fn poll(&mut self, site: SiteId) {
        let (stub, flag) = (self.exit(site), self.take_result());
        self.asm.mov(Size::Qword, flag, Place::at(PINNED[0], INTERRUPT_FLAG));
        self.asm.alu_immediate(Alu::Compare, Type::I8, Place::at(flag, 0), 0);
        self.asm.jump_if(Flag::EQUAL.negated(), stub);
    }

    /// Compares an address with one of the stack's bounds, given by its offset in the context.
    pub(super) fn jump_if_below(&mut self, address: Register, bound: i32, target: Label) {
        self.asm.alu(Alu::Compare, Size::Qword, address, Place::at(PINNED[0], bound));
        self.asm.jump_if(Flag::BELOW, target);
    }

    pub(super) fn check_stack(&mut self, id: SiteId) {
        let site = &self.function[id];
        let needs_no_stack = !site.names_values() && !self.selector.calls.any_native;
        if site.check == Check::Implicit && needs_no_stack && self.block == Block::ENTRY {
            let number = self.exit_number(id);
            self.code.overflow_exit.get_or_insert(number);
            if !self.options.guard_page_checks {
                // Below the floor, the exit routine drops the frames, just as a fault at the guard page does.
                self.jump_if_below(RSP, STACK_FLOOR, self.sites.stubs[number as usize].0);
            }
        } else {
            let stub = self.exit(id);
            self.jump_if_below(RSP, STACK_LIMIT, stub);
        }
    }

    pub(super) fn assume(&mut self, site: SiteId) {
        let stub = self.exit(site);
        self.sites.patch_points.push((self.asm.mark(), stub));
        self.asm.patch_point();
    }

    /// The shared tail goes amid the first stubs, where the most of them reach it with a short jump.
    pub(super) fn emit_stubs(&mut self) {
        const BEFORE_TAIL: usize = 32;
        /// A `push` and a `jmp`, both short.
        const NEAR_STUB_BYTES: usize = 4;
        let count = self.sites.stubs.len();
        // The last stub before the tail needs no jump.
        let tail = self.asm.written()
            + (count.min(BEFORE_TAIL) * NEAR_STUB_BYTES).saturating_sub(NEAR_STUB_BYTES / 2) as u32;
        for number in 0..count {
            let (stub, source) = self.sites.stubs[number];
            self.note_origin(Some(source));
            self.asm.bind(stub);
            self.asm.push_immediate(number as i32);
            if number + 1 == count.min(BEFORE_TAIL) {
                self.note_origin(None);
                debug_assert_eq!(self.asm.written(), tail);
                let routine = self.asm.exit_routine();
                self.asm.call(routine);
                self.epilogue_after_exit();
            } else {
                self.asm.jump_directly(tail);
            }
        }
    }

    pub(super) fn finish_sites(&mut self) {
        let (asm, code) = (&*self.asm, &mut *self.code);
        for (record, &mark) in code.calls.iter_mut().zip(&self.sites.return_addresses) {
            record.offset = asm.offset(mark);
        }
        let exit = |(mark, stub): (Mark, Label)| ImplicitExit {
            offset: asm.offset(mark),
            stub: asm.offset_of(stub),
        };
        code.patch_points.clear();
        code.patch_points.extend(self.sites.patch_points.iter().copied().map(exit));
        for &ImplicitExit { offset, stub } in &code.patch_points {
            let end = offset + PATCH_BYTES;
            code.bytes[offset as usize + 1..end as usize]
                .copy_from_slice(&stub.wrapping_sub(end).to_le_bytes());
        }
        code.faults.clear();
        code.faults.extend(
            asm.faults.iter().copied().zip(self.sites.fault_stubs.iter().copied()).map(exit),
        );
        code.registers.clone_from(&self.allocation.registers);
        self.list_homes();
    }

    fn list_homes(&mut self) {
        let program = self.input.program;
        let len = if program.in_states.is_empty() { 0 } else { self.function.value_count() };
        self.code.homes.reset(len, Home::Nowhere);
        for &value in &program.in_states {
            let instruction = &self.function[value];
            self.code.homes[value] = match instruction.opcode {
                Opcode::Constant => Home::Constant(instruction.bits()),
                Opcode::Object => Home::Object(self.object_row(value)),
                Opcode::Removed => Home::Removed,
                Opcode::Pinned => Home::Pinned(instruction.pinned_number() as u8),
                Opcode::SlotAddress => {
                    Home::FrameAddress(self.frame.slots[instruction.stack_slot()])
                }
                _ => {
                    let slot =
                        self.allocation.slot(Location::Home(program.holder(self.function, value)));
                    slot.map_or(Home::Nowhere, |slot| Home::Frame(self.frame.spill_offset(slot)))
                }
            };
        }
    }
}
