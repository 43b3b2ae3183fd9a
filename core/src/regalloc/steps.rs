//! Allocates one step: clears what it clobbers, fetches its inputs, and finds room for its results.

use core::hint::select_unpredictable;

use super::liveness::{end_position, write_position};
use super::output::Placement;
use super::parallel_moves::Move;
use super::scan::{FAR, Scan};
use super::{Constraint, Edit, Location, Operand, Register, RegisterSet, Step, StepKind};
use crate::ir::{Opcode, Type, Value};
use crate::table::Span;

/// The registers of a step's inputs that its results must not have, and those that they had best take over.
#[derive(Clone, Copy, Default)]
struct Inputs {
    late: RegisterSet,
    reusable: RegisterSet,
}

impl Inputs {
    #[inline(always)]
    fn add(&mut self, register: Register, operand: &Operand) {
        self.late |= RegisterSet::only_if(operand.constraint.is_late(), register);
        self.reusable |= RegisterSet::only_if(operand.is_reusable, register);
    }
}

impl Scan<'_> {
    /// Allocates the steps of the block that has been entered.
    #[inline(never)]
    pub(super) fn allocate_steps(&mut self) {
        for step in self.input.program.steps(Span { start: self.step, end: self.block_end }) {
            self.allocate_step(step);
            self.step += 1;
        }
    }

    #[inline(always)]
    fn allocate_step(&mut self, step: &Step) {
        let (uses, results) = step.split_operands();
        if !step.clobbers.is_empty() {
            self.clear_clobbers(step, uses);
        }
        let inputs = self.place_uses(step, uses);
        // A late input stays locked, so no result gets its register although it is free.
        self.locked = inputs.late | step.clobbers;
        let mut outputs = RegisterSet::EMPTY;
        let mut needs_finish = step.kind != StepKind::Plain;
        for number in results.range() {
            let Operand { value, constraint, .. } = self.operands[number];
            let register = match constraint {
                Constraint::Define => self.place_result(value, inputs),
                Constraint::DefineFixed(register) => register,
                _ => self.take_scratch(self.machine.class(Type::I64)),
            };
            if value != Value::NONE {
                needs_finish |= self.define(value, register) <= end_position(self.step);
            }
            self.locations[number] = Location::Register(register);
            outputs.insert(register);
        }
        if needs_finish {
            self.finish_step(step, outputs);
        }
    }

    #[inline(never)]
    fn finish_step(&mut self, step: &Step, outputs: RegisterSet) {
        if step.kind.is_recorded() {
            self.record_site(step, outputs);
        }
        // What a terminator leaves, each successor sorts out for itself.
        if self.step + 1 < self.block_end {
            let candidates = if step.site.some().is_some() { self.occupied } else { outputs };
            self.release_ended(candidates, end_position(self.step));
        }
    }

    #[inline]
    fn release_ended(&mut self, candidates: RegisterSet, position: u32) {
        self.ended(candidates & self.occupied, position)
            .iter()
            .for_each(|register| self.release(register));
    }

    /// Gives the inputs their places, and frees the registers of those that end here.
    #[inline(always)]
    fn place_uses(&mut self, step: &Step, uses: Span) -> Inputs {
        let (mut inputs, mut read, mut ended) =
            (Inputs::default(), RegisterSet::EMPTY, RegisterSet::EMPTY);
        let (operands, step_number) = (uses.of(self.operands), self.step);
        let locations = &mut uses.of_mut(self.locations)[..operands.len()];
        let mut is_complete = true;
        // Last first, as of two operands with one value, it is the first that knows of the next use.
        for (operand, location) in operands.iter().zip(locations).rev() {
            let interval = &mut self.intervals[operand.value];
            (interval.next_use, interval.last_use) = (operand.following, step_number);
            if !operand.constraint.is_free() {
                continue;
            }
            let Some(register) = interval.register else {
                (*location, is_complete) = (Location::Temporary, false);
                continue;
            };
            *location = Location::Register(register);
            read.insert(register);
            inputs.add(register, operand);
            // Which values end here is hard to predict, so nothing branches on it.
            let has_ended = (interval.range.end <= write_position(step_number))
                & (operand.following != step_number);
            interval.register = select_unpredictable(has_ended, None, Some(register));
            ended |= RegisterSet::only_if(has_ended, register);
        }
        self.unread = self.unread - read;
        if !is_complete | !step.clobbers.is_empty() {
            self.locked = step.clobbers | read;
            inputs = self.fetch_missing(uses, inputs, ended);
        }
        (self.occupied, self.saved) = (self.occupied - ended, self.saved - ended);
        inputs
    }

    /// Places the inputs that are marked as [`Location::Temporary`], and frees what ends here and is not yet
    /// known to have `ended`.
    #[inline(never)]
    fn fetch_missing(&mut self, uses: Span, mut inputs: Inputs, ended: RegisterSet) -> Inputs {
        let mut read = RegisterSet::EMPTY;
        for (number, operand) in uses.range().zip(uses.of(self.operands)) {
            if !operand.constraint.is_free() {
                continue;
            }
            if self.locations[number] == Location::Temporary {
                self.locations[number] = self
                    .register_of(operand.value)
                    .map_or_else(|| self.fetch(*operand), Location::Register);
            }
            if let Location::Register(register) = self.locations[number] {
                inputs.add(register, operand);
                read.insert(register);
            }
        }
        self.release_ended(read - ended, write_position(self.step));
        inputs
    }

    /// Finds a place for an input that has no register of its own.
    fn fetch(&mut self, Operand { value, constraint, .. }: Operand) -> Location {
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
                let register = self.take(class, |scan, free| scan.choose_for_reload(value, free));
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
        let cheap = free - (self.machine.callee_saved - self.used);
        self.choose(value, if cheap.is_empty() { free } else { cheap })
    }

    fn is_worth_loading(&self, value: Value) -> bool {
        self.intervals[value].next_use < self.block_end
            && !(self.class_of(value) - self.occupied - self.locked).is_empty()
    }

    #[inline(always)]
    fn place_result(&mut self, value: Value, inputs: Inputs) -> Register {
        let class = self.machine.classes[usize::from(self.intervals[value].is_float)];
        self.take(class, |scan, free| {
            let (reusable, interval) = (inputs.reusable & free, &scan.intervals[value]);
            // A copy here is no worse than one on the edge, and an instruction with three operands needs neither.
            if interval.is_tied_to_parameter
                && let Some(hint) =
                    scan.intervals[interval.tied_to].hint.filter(|&hint| free.contains(hint))
                && (!interval.crosses_call || scan.machine.callee_saved.contains(hint))
            {
                return Some(hint);
            }
            if reusable.is_single() {
                reusable.first()
            } else {
                scan.choose(value, if reusable.is_empty() { free } else { reusable })
            }
        })
    }

    /// Puts the fixed inputs in place, and gets everything that must survive out of the way.
    #[inline(never)]
    fn clear_clobbers(&mut self, step: &Step, uses: Span) {
        self.scratch.moves.clear();
        let mut needed = RegisterSet::EMPTY;
        for number in uses.range() {
            let Operand { value, constraint, following, .. } = self.operands[number];
            if let Constraint::Fixed(register) = constraint {
                let (to, from) = (Location::Register(register), self.location_of(value));
                self.register_of(value).inspect(|&register| self.unread.remove(register));
                if to != from {
                    self.scratch.moves.push(Move { to, from, ty: self.input.function[value].ty });
                }
                self.locations[number] = to;
                let next_use = &mut self.intervals[value].next_use;
                *next_use = following.max(*next_use);
            } else if let Some(register) = self.register_of(value) {
                needed.insert(register);
            }
        }
        self.release_ended(self.occupied - needed, write_position(self.step));
        if step.kind == StepKind::Safepoint {
            for register in self.occupied.iter() {
                let value = self.occupant(register);
                if self.intervals[value].is_in_state
                    || self.input.function[value].ty == Type::Traced
                {
                    self.evict(register);
                }
            }
        }
        while let Some(nearest) = self.most_in_need(step.clobbers) {
            self.evacuate(step, nearest);
        }
        let (scratch, edits, index) = (&mut *self.scratch, &mut self.output.edits, self.step);
        scratch.resolver.order(&scratch.moves, |_| None, |edit| edits.push((index, edit)));
    }

    /// The occupied one of these registers that has the best claim to another.
    #[inline]
    fn most_in_need(&self, clobbers: RegisterSet) -> Option<Register> {
        let (threatened, [general, float]) = (self.occupied & clobbers, self.machine.classes);
        if threatened.is_single() || ((general | float) - clobbers - self.occupied).is_empty() {
            return threatened.first();
        }
        threatened.iter().min_by_key(|&register| self.distance(self.occupant(register)))
    }

    fn evacuate(&mut self, step: &Step, from: Register) {
        let value = self.occupant(from);
        let mut free = self.class_of(value) - self.occupied - step.clobbers;
        if self.input.layout.is_cold(self.block) {
            free = free - (self.machine.callee_saved - self.used);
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
                if self.intervals[value].is_in_state {
                    self.output.registers.push((register, value));
                    if let Some(view) =
                        self.input.program.views.get(value).and_then(|view| view.some())
                    {
                        self.output.registers.push((register, view));
                    }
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
