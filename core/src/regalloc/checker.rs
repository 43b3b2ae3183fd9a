//! Proves an allocation right, in the manner of regalloc2's checker.
//!
//! It runs the program symbolically. Each register and slot holds the set of values that it is known to
//! equal on every path. Every operand, every value of a site and every root must then be found where
//! the allocation says. It shares nothing with the allocator, liveness included: a reference that a
//! safepoint does not list is forgotten there, so its next use fails.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::vec::Vec;

use super::output::Placement;
use super::{
    Allocation, Constraint, Edit, Input, Location, Operand, Register, RegisterSet, Step, StepKind,
};
use crate::analysis::StateWalk;
use crate::ir::{Block, Charge, EdgeId, Error, Fault, Opcode, Type, Value};
use crate::verify::{Counted, check_balance};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Cell {
    Register(u8),
    Slot(u32),
}

/// A set of pairs, as a sorted list. Most of the checker's time goes into copying and intersecting these.
#[derive(Clone)]
struct Relation<K, V>(Vec<(K, V)>);

impl<K, V> Default for Relation<K, V> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<K: Copy + Ord, V: Copy + Ord> Relation<K, V> {
    fn get(&self, key: K) -> Vec<V> {
        let rest = &self.0[self.0.partition_point(|pair| pair.0 < key)..];
        rest.iter().take_while(|pair| pair.0 == key).map(|pair| pair.1).collect()
    }

    fn insert(&mut self, pair: (K, V)) {
        if let Err(place) = self.0.binary_search(&pair) {
            self.0.insert(place, pair);
        }
    }

    fn remove(&mut self, pair: (K, V)) {
        if let Ok(place) = self.0.binary_search(&pair) {
            self.0.remove(place);
        }
    }

    fn intersect(&mut self, other: &Self) {
        let mut others = other.0.iter().peekable();
        self.0.retain(|pair| {
            while others.next_if(|&other| other < pair).is_some() {}
            others.peek() == Some(&pair)
        });
    }
}

/// The pairs of a cell and a value that it holds, searchable from both sides.
#[derive(Clone, Default)]
struct Facts {
    by_cell: Relation<Cell, Value>,
    by_value: Relation<Value, Cell>,
}

impl Facts {
    fn len(&self) -> usize {
        self.by_cell.0.len()
    }

    fn add(&mut self, cell: Cell, value: Value) {
        self.by_cell.insert((cell, value));
        self.by_value.insert((value, cell));
    }

    fn remove(&mut self, cell: Cell, value: Value) {
        self.by_cell.remove((cell, value));
        self.by_value.remove((value, cell));
    }

    fn retain(&mut self, keep: impl Fn(Cell, Value) -> bool) {
        self.by_cell.0.retain(|&(cell, value)| keep(cell, value));
        self.by_value.0.retain(|&(value, cell)| keep(cell, value));
    }

    fn intersect(&mut self, other: &Self) {
        self.by_cell.intersect(&other.by_cell);
        self.by_value.intersect(&other.by_value);
    }

    fn write(&mut self, cell: Cell, values: &[Value]) {
        self.by_cell.get(cell).into_iter().for_each(|old| self.remove(cell, old));
        values.iter().for_each(|&value| self.add(cell, value));
    }

    /// A definition runs again: copies of its earlier result no longer count.
    fn forget(&mut self, value: Value) {
        self.by_value.get(value).into_iter().for_each(|cell| self.remove(cell, value));
    }
}

struct Checker<'a> {
    input: Input<'a>,
    allocation: &'a Allocation,
    facts: Facts,
    states: StateWalk,
}

fn require(holds: bool, cause: &'static str, value: Value) -> Result<(), Fault> {
    if holds { Ok(()) } else { Err(Fault::Allocation(cause, value)) }
}

/// Whether to prove each register allocation right, and that reference counts balance. It is made from a `bool`, and a
/// program that never does that does not link the checkers.
#[derive(Clone, Copy, Debug)]
pub struct AllocationCheck(Option<(Check, BalanceCheck)>);

type Check = fn(Input<'_>, &Allocation) -> Result<(), Error>;
type BalanceCheck = fn(Counted<'_>) -> Result<(), Error>;

impl AllocationCheck {
    pub(crate) const OFF: Self = Self(None);

    pub(crate) fn run(self, input: Input<'_>, allocation: &Allocation) -> Result<(), Error> {
        self.0.map_or(Ok(()), |(check, _)| check(input, allocation))
    }

    pub(crate) fn run_on_counts(self, input: Counted<'_>) -> Result<(), Error> {
        self.0.map_or(Ok(()), |(_, check)| check(input))
    }
}

impl From<bool> for AllocationCheck {
    #[inline]
    fn from(is_on: bool) -> Self {
        Self(is_on.then_some((check, check_balance)))
    }
}

/// Facts only shrink from one visit of a block to the next, so a failure on any visit is final.
pub(super) fn check(input: Input<'_>, allocation: &Allocation) -> Result<(), Error> {
    let mut checker =
        Checker { input, allocation, facts: Facts::default(), states: StateWalk::default() };
    checker.states.reset(input.function);
    let mut entries = BTreeMap::from([(Block::ENTRY, Facts::default())]);
    let mut pending = BTreeSet::from([(0, Block::ENTRY)]);
    // Besides those that are kept, the facts of the block at hand exist a few times over.
    const COPIES: usize = 4;
    let mut kept = 0;
    // Whole sweeps in reverse postorder. Going back to a header at once would check an inner loop anew for each outer one.
    let mut latest = (0, Block::ENTRY);
    while let Some(&next) = pending.range(latest..).next().or(pending.first()) {
        pending.remove(&next);
        let (rank, block) = next;
        latest = (rank + 1, Block::ENTRY);
        checker.facts = entries[&block].clone();
        checker.run_block(block)?;
        let exit = core::mem::take(&mut checker.facts);
        for edge in input.function.blocks[block].edge_ids() {
            let target = input.function.edges[edge].target;
            checker.facts = exit.clone();
            checker.run_edge(edge, target).map_err(|fault| fault.in_block(block))?;
            let known_before = entries.get(&target).map(Facts::len);
            let count = checker.facts.len();
            kept += if known_before.is_none() { count } else { 0 };
            input.function.charge(Charge::Facts, kept + COPIES * count)?;
            let entry = entries.entry(target).or_insert_with(|| checker.facts.clone());
            entry.intersect(&checker.facts);
            if known_before != Some(entry.len()) {
                pending.insert((input.cfg.rank(target), target));
            }
        }
    }
    Ok(())
}

impl Checker<'_> {
    fn cell(&self, location: Location) -> Option<Cell> {
        match location {
            Location::Register(register) => Some(Cell::Register(register.0)),
            _ => self.allocation.slot(location).map(Cell::Slot),
        }
    }

    fn read(&self, location: Location) -> Vec<Value> {
        match location {
            Location::Floating(value) => [value].into(),
            _ => self.cell(location).map_or_else(Vec::new, |cell| self.facts.by_cell.get(cell)),
        }
    }

    fn write(&mut self, location: Location, values: &[Value]) -> Result<(), Fault> {
        let culprit = values.first().copied().unwrap_or(Value::NONE);
        if let Location::Register(register) = location {
            let [general, float] = self.input.machine.classes;
            let must_be_saved = self.input.machine.callee_saved - self.allocation.used;
            require(
                ((general | float) - must_be_saved).contains(register),
                "its register is reserved",
                culprit,
            )?;
        }
        let cell = self.cell(location).ok_or(Fault::Allocation("it has no slot", culprit))?;
        self.facts.write(cell, values);
        Ok(())
    }

    fn apply(&mut self, edit: Edit) -> Result<(), Fault> {
        match edit {
            Edit::Move { to, from, ty } => {
                let mut values = self.read(from);
                values.retain(|&value| self.input.function[value].ty == ty);
                self.write(to, &values)
            }
            Edit::Spill { value, from } => self.apply(Edit::Move {
                to: Location::Home(value),
                from: Location::Register(from),
                ty: self.input.function[value].ty,
            }),
            Edit::Swap(a, b) => {
                let [a, b] = [a, b].map(Location::Register);
                let (in_a, in_b) = (self.read(a), self.read(b));
                self.write(a, &in_b).and(self.write(b, &in_a))
            }
        }
    }

    fn run_block(&mut self, block: Block) -> Result<(), Error> {
        if block == Block::ENTRY {
            let function = self.input.function;
            for value in function
                .instructions
                .ids()
                .filter(|&value| function[value].opcode == Opcode::Pinned)
            {
                self.facts.add(
                    Cell::Register(self.input.machine.pinned[function[value].pinned_number()].0),
                    value,
                );
            }
        }
        let steps = self.input.program.blocks[block];
        let edits = &self.allocation.edits;
        let mut edits =
            edits[edits.partition_point(|edit| edit.0 < steps.start)..].iter().peekable();
        for (index, step) in (steps.start..).zip(self.input.program.steps(steps)) {
            while let Some(&(_, edit)) = edits.next_if(|placed| placed.0 == index) {
                self.apply(edit).map_err(|fault| fault.at(step.source))?;
            }
            self.run_step(index, step).map_err(|fault| fault.at(step.source))?;
        }
        Ok(())
    }

    fn run_step(&mut self, index: u32, step: &Step) -> Result<(), Fault> {
        let locations = step.operands.of(&self.allocation.locations);
        let operands =
            || self.input.program.operands_of(step).iter().copied().zip(locations.iter().copied());
        let operands: Vec<_> =
            operands().filter(|placed| placed.0.constraint != Constraint::Edge).collect();
        let mut written = RegisterSet::EMPTY;
        for &(operand, location) in &operands {
            self.check_constraint(step, operand, location)?;
            if operand.constraint.is_use() {
                require(
                    self.read(location).contains(&operand.value),
                    "it is not where it is read",
                    operand.value,
                )?;
            } else if let Location::Register(register) = location {
                require(
                    !written.contains(register),
                    "two results share a register",
                    operand.value,
                )?;
                written.insert(register);
            }
        }
        for register in (written | step.clobbers).iter() {
            self.facts.write(Cell::Register(register.0), &[]);
        }
        for &(operand, location) in operands.iter().filter(|placed| placed.0.constraint.is_late()) {
            require(
                self.read(location).contains(&operand.value),
                "it is overwritten early",
                operand.value,
            )?;
        }
        if step.kind.is_recorded() {
            let found =
                self.allocation.placements.binary_search_by_key(&index, |placement| placement.step);
            let found =
                found.map_err(|_| Fault::Allocation("its site is not recorded", step.source))?;
            self.check_site(step, self.allocation.placements[found])?;
        }
        for &(Operand { value, .. }, location) in
            operands.iter().filter(|placed| !placed.0.constraint.is_use())
        {
            self.facts.forget(value);
            self.write(location, value.some().as_slice())?;
        }
        Ok(())
    }

    fn check_constraint(
        &self,
        step: &Step,
        operand: Operand,
        location: Location,
    ) -> Result<(), Fault> {
        let ty = operand.value.some().map_or(Type::I64, |value| self.input.function[value].ty);
        let class = self.input.machine.class(ty);
        let is_usable = |register: Register| {
            (class - step.clobbers).contains(register)
                || !ty.is_float()
                    && self.input.machine.pinned.contains(&register)
                    && !class.contains(register)
        };
        let is_met = match (operand.constraint, location) {
            (Constraint::Fixed(wanted) | Constraint::DefineFixed(wanted), _) => {
                location == Location::Register(wanted)
            }
            (_, Location::Register(register)) => is_usable(register),
            (constraint, _) => matches!(constraint, Constraint::Any | Constraint::LateAny),
        };
        require(is_met, "its constraint is not met", operand.value)
    }

    fn check_site(&mut self, step: &Step, placement: Placement) -> Result<(), Fault> {
        let function = self.input.function;
        if step.kind.is_safepoint() {
            let suspends = step.kind == StepKind::Suspension;
            let mut slots = BTreeSet::new();
            for &root in placement.roots.of(&self.allocation.roots) {
                let home = Location::Home(root);
                require(
                    (suspends || function[root].ty == Type::Traced)
                        && self.read(home).contains(&root),
                    "the root is stale",
                    root,
                )?;
                require(slots.insert(self.cell(home)), "its slot is listed twice", root)?;
            }
            let can_move = |value: Value| {
                function[value].ty == Type::Traced && function[value].opcode != Opcode::Constant
            };
            let is_lost = |value: Value| {
                can_move(value) || suspends && function[value].opcode != Opcode::Pinned
            };
            self.facts.retain(|cell, value| !is_lost(value) || slots.contains(&Some(cell)));
        }
        let mut named = Vec::new();
        if let Some(site) = step.site.some() {
            self.states.forget();
            self.states.visit(function, site, |value| named.push(value));
        }
        let registers = placement.registers.of(&self.allocation.registers);
        for value in named.into_iter().filter(|&value| !self.input.is_floating(value)) {
            let listed = registers.iter().find(|held| held.1 == value);
            let holder = self.input.program.holder(function, value);
            require(
                holder == value || function.float_under(value) == Some(holder),
                "its bits are not the float's",
                value,
            )?;
            let location = listed.map_or(Location::Home(holder), |held| Location::Register(held.0));
            require(self.read(location).contains(&holder), "the site would not find it", value)?;
        }
        Ok(())
    }

    fn run_edge(&mut self, edge: EdgeId, target: Block) -> Result<(), Fault> {
        self.allocation.edits_on(edge).iter().try_for_each(|&edit| self.apply(edit))?;
        let holders: Vec<_> = self
            .input
            .arguments(edge)
            .iter()
            .map(|&argument| self.facts.by_value.get(argument))
            .collect();
        for (&parameter, cells) in self.input.parameters(target).iter().zip(holders) {
            self.facts.forget(parameter);
            cells.into_iter().for_each(|cell| self.facts.add(cell, parameter));
        }
        Ok(())
    }
}
