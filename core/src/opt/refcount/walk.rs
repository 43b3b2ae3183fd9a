//! The transfer function: follows each value's state through a block, and emits the counts when it rewrites.
//!
//! A value that has died is not released at once, but before the next call, allocation, exchange or edge. So a
//! guard can still say that it is null or an immediate, releases come in runs, and what borrows from it can
//! usually die first.

use core::mem;

use super::RefcountInsertion;
use super::liveness::{END, ProgramPoint, is_tracked, program_point};
use super::ref_state::{BorrowSupport, RefKind, RefState};
use crate::analysis::Cfg;
use crate::ir::{
    AliasSet, Block, Builder, Charge, Counting, Effects, Fault, Instruction, May, Memory, Opcode,
    Reason, ResultOwnership, Site, Slots, State, StateData, Type, TypeSet, Value,
};
use crate::opt::remap::state_instruction;
use crate::table::Span;

/// So many releases in a row take less room as one call.
const LEAST_BATCH: usize = 5;
/// How many dead values may wait for their borrowers at an exchange.
const MOST_WAITING: usize = 4;

/// If more borrows than this hang on the class of an exchange, they are retained, so that none is visited often.
const MOST_REROUTED: usize = 64;
/// What a collection counts as writing, and what hangs on a traced object counts as reached through.
pub(super) const COLLECTED: AliasSet = Memory::Scratch.classes();

pub(super) struct RefcountWalk<'a> {
    pub(super) tables: &'a mut RefcountInsertion,
    pub(super) b: Builder<'a>,
    pub(super) cfg: &'a Cfg,
    pub(super) counting: &'a Counting,
    pub(super) is_rewriting: bool,
    pub(super) has_settled: bool,
    now: ProgramPoint,
    /// The part of `Liveness::ends` that is still to come in the block.
    deaths: Span,
}

impl<'a> RefcountWalk<'a> {
    pub(super) fn dry(tables: &'a mut RefcountInsertion, b: Builder<'a>, cfg: &'a Cfg) -> Self {
        let counting = b.schema().counting();
        Self {
            tables,
            b,
            cfg,
            counting,
            is_rewriting: false,
            has_settled: true,
            now: 0,
            deaths: Span::default(),
        }
    }

    pub(super) fn rewriting(
        tables: &'a mut RefcountInsertion,
        b: Builder<'a>,
        cfg: &'a Cfg,
    ) -> Self {
        Self { is_rewriting: true, ..Self::dry(tables, b, cfg) }
    }

    /// Says whether every retreating edge could provide what its target starts with.
    pub(super) fn run(mut self) -> Result<bool, Fault> {
        self.tables.refs.start();
        for &block in self.cfg.order() {
            self.enter(block);
            let data = self.b.function.blocks[block];
            let is_jump = self.b.function[self.b.function.terminator(block)].opcode == Opcode::Jump;
            if self.is_rewriting {
                self.b.reopen(block);
            }
            for (number, index) in data.body.range().enumerate() {
                let value = self.b.function.schedule[index];
                self.now = program_point(number);
                self.b.stand_at(value);
                if is_jump && number + 1 == data.body.len() {
                    data.edge_ids().for_each(|edge| self.follow(block, edge));
                }
                self.visit(value, index);
                self.b.function.charge(Charge::Borrows, self.tables.refs.entries())?;
            }
            if self.is_rewriting {
                self.b.close(data.edges);
            }
            if !is_jump {
                self.branch(block);
            }
        }
        Ok(self.has_settled)
    }

    fn enter(&mut self, block: Block) {
        let (function, RefcountInsertion { liveness, on_entry, on_arrival, refs, ends, .. }) =
            (&*self.b.function, &mut *self.tables);
        liveness.on_entry[block].iter().for_each(|&value| ends[value] = 0);
        liveness.ends[block].iter().for_each(|&(value, end)| ends[value] = end);
        for (target, _) in function.successors(block) {
            liveness.on_entry[target].iter().for_each(|&value| ends[value] = END);
        }
        self.deaths = liveness.ends.span(block);
        refs.clear();
        for &parameter in
            function.parameters(block).iter().filter(|&&parameter| is_tracked(function, parameter))
        {
            let state = match block {
                Block::ENTRY => RefState::borrowed(BorrowSupport::default()),
                _ => on_arrival[parameter],
            };
            refs.add(parameter, state, ends[parameter] > 0);
        }
        for index in liveness.on_entry.span(block).range() {
            let value = liveness.on_entry.all()[index];
            refs.add(value, on_entry[index], ends[value] > 0);
        }
    }

    /// Marks as dead the values that have had their last use.
    fn kill_dead(&mut self) {
        let RefcountInsertion { liveness, refs, ends, .. } = &mut *self.tables;
        while let Some(&(value, _)) =
            self.deaths.of(liveness.ends.all()).last().filter(|&&(_, end)| end <= self.now)
        {
            self.deaths.end -= 1;
            if ends[value] <= self.now {
                refs.kill(value);
            }
        }
    }

    pub(super) fn state(&self, value: Value) -> RefState {
        let instruction = &self.b.function[value];
        match instruction.opcode {
            Opcode::Constant => RefState::of_constant(self.counting, instruction.bits()),
            Opcode::Object => RefState::borrowed(BorrowSupport::default()),
            _ => self.tables.refs.state(value),
        }
    }

    /// `index` is its place in the schedule as that was.
    fn visit(&mut self, value: Value, index: usize) {
        let (instruction, ownership) =
            (self.b.function[value], self.b.function.result_ownership(self.b.schema(), value));
        // A second result may borrow from the operands of its call.
        if instruction.opcode != Opcode::SecondResult {
            self.kill_dead();
        }
        if instruction.opcode.drops() && !self.may_be_last(instruction.args[0]) {
            return;
        }
        self.prepare(value, &instruction);
        if self.is_rewriting {
            self.list_owned(value, &instruction);
            self.keep(value, &instruction, index);
        }
        self.tables.stolen.clear();
        match instruction.opcode {
            Opcode::Adopt => self.tables.refs.set_kind(instruction.args[0], RefKind::Owned),
            Opcode::HasType => _ = self.narrow(instruction.args[0], instruction.types()),
            Opcode::Guard => _ = self.learn(instruction.args[0], true),
            _ if let Some(ownership) = ownership => self.define(value, &instruction, ownership),
            _ => {}
        }
    }

    /// Whether dropping a value can run a finalizer. It cannot if its support, or its next use, still holds it.
    fn may_be_last(&self, dropped: Value) -> bool {
        let refs = &self.tables.refs;
        is_tracked(self.b.function, dropped)
            && !refs.is_live(dropped)
            && self.b.schema().may_finalize(refs.state(dropped).types)
            && match refs.state(dropped).kind {
                RefKind::Uncounted => false,
                RefKind::Borrowed(support) => support.owners & refs.dead().0 != 0,
                RefKind::Owned => true,
            }
    }

    /// Counts what must be counted before an instruction runs. Every retain comes before any release.
    fn prepare(&mut self, value: Value, instruction: &Instruction) {
        let effects = self.b.function.shared_effects(self.b.schema(), instruction);
        let must_release = match instruction.opcode {
            Opcode::Exchange => self.tables.refs.dead().1 > MOST_WAITING,
            Opcode::Store | Opcode::VolatileStore => {
                // A counted store overwrites no reference, but a number may overwrite the bits of one.
                if self.b.type_of(instruction.args[1]) != Type::Counted {
                    let classes = AliasSet(effects.writes.0 & self.tables.lending_classes.0);
                    self.own_threatened(BorrowSupport { classes, owners: 0 });
                }
                return self.provide_stolen(value);
            }
            Opcode::Return | Opcode::TailCall => false,
            Opcode::Box if effects == Effects::PURE => return,
            Opcode::Call if instruction.suspends(self.b.schema()) => {
                self.tables.refs.all_borrows(&mut self.tables.borrows);
                self.own_borrows();
                true
            }
            Opcode::Call | Opcode::Allocate | Opcode::Box | Opcode::Drop | Opcode::TryDrop => {
                let collected =
                    if effects.may.contains(May::COLLECT) { COLLECTED } else { AliasSet::NONE };
                self.own_threatened(BorrowSupport {
                    classes: effects.writes | collected,
                    owners: 0,
                });
                effects.is_visible()
            }
            // Another thread may now drop whatever is only borrowed from memory.
            opcode if opcode.is_atomic() => {
                return self.own_threatened(BorrowSupport { classes: effects.writes, owners: 0 });
            }
            _ => return,
        };
        // The program could tell if dead values outlived this, so what still borrows from them must own instead.
        if must_release {
            self.own_threatened(BorrowSupport {
                classes: AliasSet::NONE,
                owners: self.tables.refs.dead().0,
            });
        }
        self.provide_stolen(value);
        self.tables.refs.take_unneeded(&mut self.tables.released);
        self.release_all();
    }

    /// Retains each live borrow that depends on `threat`.
    fn own_threatened(&mut self, threat: BorrowSupport) {
        self.tables.refs.take_borrows(threat, &mut self.tables.borrows);
        self.own_borrows();
    }

    fn own_borrows(&mut self) {
        for index in 0..self.tables.borrows.len() {
            let value = self.tables.borrows[index];
            self.retain(value);
            self.tables.refs.set_kind(value, RefKind::Owned);
        }
        self.tables.borrows.clear();
    }

    /// Finds a reference for each operand that an instruction steals: our own, if nothing else needs that.
    fn provide_stolen(&mut self, user: Value) {
        let instruction = self.b.function[user];
        for index in 0..self.b.function.operands(&instruction).len() {
            let operand = self.b.function.operands(&instruction)[index];
            let kind = || self.state(operand).kind;
            if !self.b.function.steals(self.b.schema(), user, index) || kind() == RefKind::Uncounted
            {
                continue;
            }
            let refs = &self.tables.refs;
            if kind() == RefKind::Owned
                && !refs.is_live(operand)
                && refs.lenders() & refs.bit(operand) == 0
            {
                self.tables.refs.set_kind(operand, RefKind::Borrowed(BorrowSupport::default()));
            } else {
                self.retain(operand);
            }
            self.tables.stolen.push(operand);
        }
    }

    fn emit_count(&mut self, opcode: Opcode, value: Value) {
        if self.is_rewriting {
            let types = self.state(value).types;
            self.b.push(Instruction::new(opcode, Type::Void, [value]).with_immediate(types.0));
        }
    }

    pub(super) fn retain(&mut self, value: Value) {
        self.emit_count(Opcode::Retain, value);
    }

    /// Releases what is in `released`.
    pub(super) fn release_all(&mut self) {
        let mut values = mem::take(&mut self.tables.released);
        match self.counting.release_many {
            Some(callee) if values.len() >= LEAST_BATCH && self.is_rewriting => {
                values.insert(0, self.b.context());
                self.b.call(callee, &values);
            }
            _ => values.iter().for_each(|&value| self.emit_count(Opcode::Release, value)),
        }
        values.clear();
        self.tables.released = values;
    }

    /// Tells an instruction's site what is owned there, if the frame can be lost meanwhile: by an exit of its
    /// own or of its expansion, by a compiled callee's, by a jump, or by never being resumed.
    fn list_owned(&mut self, value: Value, instruction: &Instruction) {
        let may_be_lost = match instruction.opcode {
            Opcode::Call => self.b.schema()[instruction.callee()].may_drop_caller(),
            Opcode::Allocate => true,
            Opcode::Box => self.b.schema()[instruction.box_rule()].effects != Effects::PURE,
            _ => instruction.site().is_some(),
        };
        if !may_be_lost {
            return;
        }
        let (function, RefcountInsertion { refs, stolen, .. }) =
            (&mut *self.b.function, &mut *self.tables);
        // A callee has its arguments even if it fails.
        let untaken = if matches!(instruction.opcode, Opcode::Call | Opcode::Drop) {
            &[]
        } else {
            &stolen[..]
        };
        let (root, len) = refs.owned.tree(function, untaken);
        if len == 0 {
            return;
        }
        let site =
            instruction.site().map_or(Site::stateless(Reason::CalleeFailed), |id| function[id]);
        let list = StateData {
            function: StateData::OWNED_LIST,
            position: 0,
            locals: 0,
            cells: 0,
            len: len as u32,
            parent: site.state,
            handlers: Span::default(),
            slots: Slots::Tree(root),
            removed: site.state.map_or(Span::default(), |state| function.state(state).removed),
        };
        let list = state_instruction(function, list);
        let site = Site { state: Some(State(self.b.push(list))), ..site };
        let function = &mut *self.b.function;
        function.instructions[value].site = match instruction.site() {
            Some(original) => function.add_site_for(original, site),
            None => function.sites.add(site),
        };
    }

    fn keep(&mut self, value: Value, instruction: &Instruction, index: usize) {
        match instruction.opcode {
            Opcode::Drop | Opcode::TryDrop => {
                self.b.function.instructions[value].immediate =
                    self.state(instruction.args[0]).types.0;
                self.b.keep(value);
            }
            Opcode::Exchange => {
                // It only takes the old value now, and `finish` makes it a load.
                self.b.function.instructions[value].args[1] = self.b.constant(Type::Counted, 0);
                self.b.keep(value);
                self.b.store(
                    instruction.alias_class(),
                    instruction.args[0],
                    instruction.offset(),
                    instruction.args[1],
                );
            }
            _ => self.b.keep(value),
        }
        if instruction.opcode == Opcode::Call {
            let (callee, function) = (&self.b.schema()[instruction.callee()], &*self.b.function);
            if callee.signature.results.get(1) == Some(&Type::Counted)
                && callee.result == ResultOwnership::Owned
                && function[function.schedule[index + 1]].opcode != Opcode::SecondResult
            {
                let unused =
                    self.b.push(Instruction::new(Opcode::SecondResult, Type::Counted, [value]));
                self.b.push(
                    Instruction::new(Opcode::Release, Type::Void, [unused])
                        .with_immediate(TypeSet::ANY.0),
                );
            }
        }
    }

    fn define(&mut self, value: Value, instruction: &Instruction, ownership: ResultOwnership) {
        let schema = self.b.schema();
        let state = match (instruction.opcode, ownership) {
            (Opcode::Box, _) if schema[instruction.box_rule()].effects == Effects::PURE => {
                RefState { kind: RefKind::Uncounted, types: schema[instruction.box_rule()].types }
            }
            (Opcode::Box, _) => {
                RefState { kind: RefKind::Owned, types: schema[instruction.box_rule()].types }
            }
            (Opcode::Allocate, _) => RefState {
                kind: RefKind::Owned,
                types: schema.types_after_change(schema[instruction.object_kind()].types),
            },
            (Opcode::Select, _) => {
                self.alias_state(instruction.args[1]).join(self.alias_state(instruction.args[2]))
            }
            (_, ResultOwnership::Borrowed(classes)) => {
                let BorrowSupport { classes: path, owners } = self.source_of(instruction);
                let classes = AliasSet((path | classes).0 & !Memory::Immutable.classes().0);
                RefState::borrowed(BorrowSupport { classes, owners })
            }
            (_, ResultOwnership::Owned) => RefState::GREATEST,
        };
        if instruction.opcode == Opcode::Exchange {
            self.reroute(instruction.alias_class().set(), value);
        }
        let is_live = self.tables.ends[value] > self.now;
        self.tables.refs.add(value, state.narrowed(self.counting, TypeSet::ANY), is_live);
    }

    /// The state of a second name for a value.
    fn alias_state(&self, value: Value) -> RefState {
        let state = self.state(value);
        let kind = RefKind::Borrowed(state.support_for_borrowers(self.tables.refs.bit(value)));
        if state.kind == RefKind::Uncounted { state } else { RefState { kind, ..state } }
    }

    /// What supports the object that a borrowed result comes from. A raw address, or a callee, may lead into
    /// any object that is alive, by any pointer that the function has got from memory. That it is alive is what `keep_alive` insertion has seen to.
    fn source_of(&self, instruction: &Instruction) -> BorrowSupport {
        if instruction.opcode == Opcode::Borrow {
            return BorrowSupport::default();
        } else if instruction.opcode == Opcode::Load {
            let (base, origin) = (instruction.args[0], &self.b.function[instruction.args[0]]);
            if origin.ty == Type::Counted {
                return self.state(base).support_for_borrowers(self.tables.refs.bit(base));
            } else if origin.opcode.is_floating() {
                return BorrowSupport::default();
            }
        }
        BorrowSupport { classes: self.tables.pointer_classes, owners: 0 }
            | self.tables.refs.support_of_all()
    }

    /// After an exchange, what was borrowed through its class may be kept alive only by the value that was taken out.
    /// So that value joins the support of each such borrow.
    fn reroute(&mut self, classes: AliasSet, taken: Value) {
        let RefcountInsertion { refs, borrows, .. } = &mut *self.tables;
        refs.take_borrows(BorrowSupport { classes, owners: 0 }, borrows);
        if borrows.len() > MOST_REROUTED {
            return self.own_borrows();
        }
        for value in borrows.drain(..) {
            let support = refs.state(value).support_for_borrowers(refs.bit(value))
                | BorrowSupport { classes: AliasSet::NONE, owners: refs.bit(taken) };
            refs.set_kind(value, RefKind::Borrowed(support));
        }
    }
}
