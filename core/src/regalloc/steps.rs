//! Allocates one step: clears what it clobbers, fetches its inputs, and finds room for its results.

use core::hint::select_unpredictable;

use super::liveness::{end_position, write_position};
use super::output::Placement;
use super::parallel::Move;
use super::walk::{FAR, Walk};
use super::{Constraint, Edit, Location, Operand, Register, RegisterSet, Step, StepKind};
use crate::ir::{Opcode, Type, Value};
use crate::table::Span;

impl Walk<'_> {
    #[inline]
    pub(super) fn allocate_step(&mut self, index: u32) {
        let step = &self.input.program.steps[index as usize];
        let (uses, results) = self.input.program.split_operands(step);
        self.step = index;
        self.locked = step.clobbers;
        if !step.clobbers.is_empty() {
            self.clear_clobbers(step, uses);
        }
        let (inputs, late) = self.place_uses(step, uses);
        self.unread = self.unread - inputs;
        // A late input stays locked, so no result gets its register although it is free.
        self.release_ended(inputs, write_position(index));
        self.locked = late | step.clobbers;
        let mut outputs = RegisterSet::EMPTY;
        for (number, &operand) in (step.operands.start as usize + uses.len()..).zip(results) {
            let register = self.place_result(step, operand);
            self.output.locations[number] = Location::Register(register);
            outputs.insert(register);
        }
        if matches!(step.kind, StepKind::Exit | StepKind::Safepoint) {
            self.record_site(step, outputs);
        }
        // What a terminator leaves, each successor sorts out for itself.
        if index + 1 < self.block_end {
            self.release_ended(
                if step.site.some().is_some() { self.occupied } else { outputs },
                end_position(index),
            );
        }
    }

    #[inline]
    fn release_ended(&mut self, candidates: RegisterSet, position: u32) {
        let mut ended = RegisterSet::EMPTY;
        // Which values end here is hard to predict, so nothing branches on it.
        for register in (candidates & self.occupied).iter() {
            let has_ended = self.ends[register.index()] <= position;
            self.liveness.lives[self.occupants[register.index()]].register =
                select_unpredictable(has_ended, None, Some(register));
            ended |= RegisterSet::only_if(has_ended, register);
        }
        (self.occupied, self.saved, self.unread) =
            (self.occupied - ended, self.saved - ended, self.unread - ended);
    }

    /// Returns the registers of the inputs, and those of the late ones.
    #[inline]
    fn place_uses(&mut self, step: &Step, uses: &[Operand]) -> (RegisterSet, RegisterSet) {
        let (mut inputs, mut late, mut is_complete) =
            (RegisterSet::EMPTY, RegisterSet::EMPTY, true);
        let first = step.operands.start as usize;
        let outputs = self.output.locations[first..][..uses.len()]
            .iter_mut()
            .zip(&self.liveness.following_uses[first..][..uses.len()]);
        for (operand, (location, &following)) in uses.iter().zip(outputs) {
            let life = &mut self.liveness.lives[operand.value];
            (life.next_use, life.last_use) = (following, self.step);
            match life.register {
                _ if !operand.constraint.is_free() => {}
                Some(register) => {
                    *location = Location::Register(register);
                    inputs.insert(register);
                    late |= RegisterSet::only_if(operand.constraint.is_late(), register);
                }
                None => is_complete = false,
            }
        }
        self.locked |= inputs;
        if is_complete {
            return (inputs, late);
        }
        for (number, operand) in
            step.operands.range().zip(uses).filter(|it| it.1.constraint.is_free())
        {
            let location = self
                .register_of(operand.value)
                .map_or_else(|| self.fetch(*operand), Location::Register);
            self.output.locations[number] = location;
            if let Location::Register(register) = location {
                inputs.insert(register);
                if operand.constraint.is_late() {
                    late.insert(register);
                }
            }
        }
        (inputs, late)
    }

    /// Finds a place for an input that has no register of its own.
    fn fetch(&mut self, Operand { value, constraint }: Operand) -> Location {
        let (from, class) = (self.location_of(value), self.class_of(value));
        let takes_any = matches!(constraint, Constraint::Any | Constraint::LateAny);
        let register = match from {
            Location::Floating(_)
                if takes_any && self.input.function[value].opcode == Opcode::Constant =>
            {
                return from;
            }
            Location::Floating(_) => self.take_scratch(class),
            Location::Home(_) if takes_any && !self.is_worth_loading(value) => return from,
            Location::Home(_) => {
                let register = self.take(class, |walk, free| walk.choose_for_reload(value, free));
                self.occupy_from_home(register, value);
                register
            }
            Location::Register(_) | Location::Temporary => return from,
        };
        let to = Location::Register(register);
        self.output
            .edits
            .push((self.step, Edit::Move { to, from, ty: self.input.function[value].ty }));
        to
    }

    /// A value that is already at home need not cost the function a callee-saved register.
    fn choose_for_reload(&self, value: Value, free: RegisterSet) -> Option<Register> {
        let cheap = free - (self.input.machine.callee_saved - self.output.used);
        self.choose(value, if cheap.is_empty() { free } else { cheap })
    }

    fn is_worth_loading(&self, value: Value) -> bool {
        self.liveness.lives[value].next_use < self.block_end
            && !(self.class_of(value) - self.occupied - self.locked).is_empty()
    }

    #[inline]
    fn place_result(&mut self, step: &Step, Operand { value, constraint }: Operand) -> Register {
        let register = match constraint {
            Constraint::Temporary => return self.take_scratch(self.input.machine.class(Type::I64)),
            Constraint::DefineFixed(register) => register,
            _ => self.take(self.class_of(value), |walk, free| {
                let reusable = walk.reusable(step) & free;
                if reusable.is_single() {
                    reusable.first()
                } else {
                    walk.choose(value, if reusable.is_empty() { free } else { reusable })
                }
            }),
        };
        self.occupy(register, value, self.liveness.first_range(value).end);
        self.advertise(value, register);
        self.scratch.stores.note_definition(value, register);
        register
    }

    #[inline]
    fn reusable(&self, step: &Step) -> RegisterSet {
        let mut registers = RegisterSet::EMPTY;
        for location in
            &self.output.locations[step.operands.start as usize..][..step.reuse as usize]
        {
            if let &Location::Register(register) = location {
                registers.insert(register);
            }
        }
        registers
    }

    /// Puts the fixed inputs in place, and gets everything that must survive out of the way.
    fn clear_clobbers(&mut self, step: &Step, uses: &[Operand]) {
        self.scratch.moves.clear();
        let mut needed = RegisterSet::EMPTY;
        for (number, &Operand { value, constraint }) in step.operands.range().zip(uses) {
            if let Constraint::Fixed(register) = constraint {
                let (to, from) = (Location::Register(register), self.location_of(value));
                self.register_of(value).inspect(|&it| self.unread.remove(it));
                self.scratch.moves.push(Move { to, from, ty: self.input.function[value].ty });
                self.output.locations[number] = to;
                self.liveness.lives[value].next_use = self.liveness.following_uses[number];
            } else if let Some(register) = self.register_of(value) {
                needed.insert(register);
            }
        }
        self.release_ended(self.occupied - needed, write_position(self.step));
        if step.kind == StepKind::Safepoint {
            for register in self.occupied.iter() {
                let value = self.occupant(register);
                if self.liveness.lives[value].is_in_state
                    || self.input.function[value].ty == Type::Traced
                {
                    self.evict(register);
                }
            }
        }
        let threatened = |walk: &Self| (walk.occupied & step.clobbers).iter();
        while let Some(nearest) =
            threatened(self).min_by_key(|&it| self.distance(self.occupant(it)))
        {
            self.evacuate(step, nearest);
        }
        let (scratch, edits, index) = (&mut *self.scratch, &mut self.output.edits, self.step);
        scratch.sequencer.order(&scratch.moves, |_| None, |edit| edits.push((index, edit)));
    }

    fn evacuate(&mut self, step: &Step, from: Register) {
        let value = self.occupant(from);
        let mut free = self.class_of(value) - self.occupied - step.clobbers;
        if self.input.layout.is_cold(self.block) {
            free = free - (self.input.machine.callee_saved - self.output.used);
        }
        let can_wait = self.saved.contains(from) && self.distance(value) >= FAR;
        match self.choose(value, free).filter(|_| !can_wait) {
            Some(to) => {
                let ty = self.input.function[value].ty;
                self.scratch.moves.push(Move {
                    to: Location::Register(to),
                    from: Location::Register(from),
                    ty,
                });
                self.relocate(from, to);
            }
            None => self.evict(from),
        }
    }

    fn record_site(&mut self, step: &Step, outputs: RegisterSet) {
        let start = self.output.registers.len();
        if step.kind == StepKind::Exit && self.input.function[step.site].names_values() {
            for register in (self.occupied - self.saved - outputs).iter() {
                let value = self.occupant(register);
                if self.liveness.lives[value].is_in_state {
                    self.output.registers.push((register, value));
                    self.unread.remove(register);
                }
            }
        }
        let registers = Span::new(start, self.output.registers.len());
        self.output.placements.push(Placement {
            step: self.step,
            registers,
            roots: Span::default(),
        });
    }
}
