//! Follows the holds through a block's instructions.
//!
//! A value that has died is not released at once, but before the next call, allocation, exchange or edge. So a
//! guard can still say that it is null or an immediate, releases come in runs, and what borrows from it can
//! usually die first.

use core::mem;

use super::Owner;
use super::hold::{Claim, Hold, Owners, Support, bit};
use super::lives::{END, Moment, is_tracked, moment};
use crate::analysis::Graph;
use crate::ir::{
    AliasSet, Block, Builder, Counting, Effects, Fault, Instruction, May, Memory, Opcode, Reason,
    ResultOwnership, Site, Slot, Slots, State, StateData, Type, TypeSet, Value,
};
use crate::opt::remap::state_instruction;
use crate::table::Span;

/// So many releases in a row take less room as one call.
const LEAST_BATCH: usize = 5;
/// How many dead values may wait for their borrowers at an exchange.
const MOST_WAITING: usize = 4;

/// What a collection counts as writing, and what hangs on a traced object counts as reached through.
pub(super) const COLLECTED: AliasSet = Memory::Scratch.classes();

pub(super) struct Walk<'a> {
    pub(super) tables: &'a mut Owner,
    pub(super) b: Builder<'a>,
    pub(super) graph: &'a Graph,
    pub(super) counting: &'a Counting,
    pub(super) is_rewriting: bool,
    pub(super) has_settled: bool,
    now: Moment,
    /// How many owned values the sites have listed.
    listed: usize,
}

impl<'a> Walk<'a> {
    pub(super) fn dry(tables: &'a mut Owner, b: Builder<'a>, graph: &'a Graph) -> Self {
        let counting = b.schema().counting();
        Self {
            tables,
            b,
            graph,
            counting,
            is_rewriting: false,
            has_settled: true,
            now: 0,
            listed: 0,
        }
    }

    pub(super) fn rewriting(tables: &'a mut Owner, b: Builder<'a>, graph: &'a Graph) -> Self {
        Self { is_rewriting: true, ..Self::dry(tables, b, graph) }
    }

    /// Says whether every retreating edge could provide what its target starts with.
    pub(super) fn run(mut self) -> Result<bool, Fault> {
        for &block in self.graph.order() {
            self.enter(block);
            let data = self.b.function.blocks[block];
            let is_jump = self.b.function[self.b.function.terminator(block)].opcode == Opcode::Jump;
            if self.is_rewriting {
                self.b.reopen(block);
            }
            for (number, index) in data.body.range().enumerate() {
                let value = self.b.function.schedule[index];
                self.now = moment(number);
                self.b.set_position(self.b.function.position(value));
                if is_jump && number + 1 == data.body.len() {
                    data.edge_ids().for_each(|edge| self.follow(block, edge));
                }
                self.visit(value, index);
                self.b.function.check_room(self.tables.on_entry.len() + self.listed)?;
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
        let (function, Owner { lives, on_entry, on_arrival, held, holds, ends, .. }) =
            (&*self.b.function, &mut *self.tables);
        held.clear();
        for &parameter in function.parameters(block).iter().filter(|&&it| is_tracked(function, it))
        {
            holds[parameter] = match block {
                Block::ENTRY => Hold::borrowed(Support::default()),
                _ => on_arrival[parameter],
            };
            held.push(parameter);
        }
        for index in lives.on_entry.span(block).range() {
            let value = lives.on_entry.all()[index];
            (holds[value], ends[value]) = (on_entry[index], 0);
            held.push(value);
        }
        lives.ends[block].iter().for_each(|&(value, end)| ends[value] = end);
        for (target, _) in function.successors(block) {
            lives.on_entry[target].iter().for_each(|&value| ends[value] = END);
        }
    }

    pub(super) fn hold(&self, value: Value) -> Hold {
        let it = &self.b.function[value];
        match it.opcode {
            Opcode::Constant => Hold::of_constant(self.counting, it.bits()),
            Opcode::Object => Hold::borrowed(Support::default()),
            _ => self.tables.holds[value],
        }
    }

    fn is_live(&self, value: Value) -> bool {
        self.tables.ends[value] > self.now
    }

    /// `index` is its place in the schedule as that was.
    fn visit(&mut self, value: Value, index: usize) {
        let (it, ownership) =
            (self.b.function[value], self.b.function.result_ownership(self.b.schema(), value));
        self.prepare(value, &it);
        if self.is_rewriting {
            self.list_owned(value, &it);
            self.keep(value, &it, index);
        }
        self.tables.handed.clear();
        match it.opcode {
            Opcode::Adopt => self.tables.holds[it.args[0]].claim = Claim::Owned,
            Opcode::HasType => _ = self.narrow(it.args[0], it.types()),
            Opcode::Guard => _ = self.learn(it.args[0], true),
            _ if let Some(ownership) = ownership => self.define(value, &it, ownership),
            _ => {}
        }
    }

    /// Counts what must be counted before an instruction runs. Every retain comes before any release.
    fn prepare(&mut self, value: Value, it: &Instruction) {
        let effects = self.b.function.effects(self.b.schema(), it);
        let must_let_go = match it.opcode {
            Opcode::Exchange => self.dead_owners().count() > MOST_WAITING,
            Opcode::Store => return self.hand_over(value),
            Opcode::Return => false,
            Opcode::Box if effects == Effects::PURE => return,
            Opcode::Call | Opcode::Allocate | Opcode::Box => {
                let suspends = it.suspends(self.b.schema());
                let collected =
                    if effects.may.contains(May::COLLECT) { COLLECTED } else { AliasSet::NONE };
                self.promote(|support| {
                    suspends || support.classes.intersects(effects.writes | collected)
                });
                effects.is_visible()
            }
            _ => return,
        };
        if must_let_go {
            let dead = self.dead_owners().fold(0, |all, it| all | bit(it));
            self.promote(|support| support.owners & dead != 0);
        }
        self.hand_over(value);
        self.release_dead();
    }

    /// Those that nothing needs once the current instruction has taken what it steals.
    fn dead_owners(&self) -> impl Iterator<Item = Value> {
        let Owner { held, holds, ends, .. } = &*self.tables;
        held.iter().copied().filter(|&it| holds[it].claim == Claim::Owned && ends[it] <= self.now)
    }

    /// All that the live values borrow from.
    fn lenders(&self) -> Owners {
        let live = self.tables.held.iter().filter(|&&it| self.is_live(it));
        live.fold(0, |all, &value| match self.tables.holds[value].claim {
            Claim::Borrowed(support) => all | support.owners,
            _ => all,
        })
    }

    /// Comes to own each live value whose support is threatened.
    fn promote(&mut self, is_threatened: impl Fn(Support) -> bool) {
        for index in 0..self.tables.held.len() {
            let value = self.tables.held[index];
            if matches!(self.tables.holds[value].claim, Claim::Borrowed(it) if is_threatened(it))
                && self.is_live(value)
            {
                self.retain(value);
                self.tables.holds[value].claim = Claim::Owned;
            }
        }
    }

    /// Finds a reference for each operand that an instruction steals: our own, if nothing else needs that.
    fn hand_over(&mut self, user: Value) {
        let (it, mut lenders) = (self.b.function[user], None);
        for index in 0..self.b.function.operands(&it).len() {
            let operand = self.b.function.operands(&it)[index];
            let claim = || self.hold(operand).claim;
            if !self.b.function.steals(self.b.schema(), user, index) || claim() == Claim::Free {
                continue;
            }
            if claim() == Claim::Owned
                && !self.is_live(operand)
                && *lenders.get_or_insert_with(|| self.lenders()) & bit(operand) == 0
            {
                self.tables.holds[operand].claim = Claim::Borrowed(Support::default());
            } else {
                self.retain(operand);
            }
            self.tables.handed.push(operand);
        }
    }

    fn release_dead(&mut self) {
        let (lenders, now) = (self.lenders(), self.now);
        let Owner { held, holds, ends, released, .. } = &mut *self.tables;
        held.retain(|&value| {
            let is_owned = holds[value].claim == Claim::Owned;
            let stays = ends[value] > now || is_owned && lenders & bit(value) != 0;
            released.extend((is_owned && !stays).then_some(value));
            stays
        });
        self.release_all();
    }

    fn count(&mut self, opcode: Opcode, value: Value) {
        if self.is_rewriting {
            let types = self.hold(value).types;
            self.b.push(Instruction::new(opcode, Type::Void, [value]).with_immediate(types.0));
        }
    }

    pub(super) fn retain(&mut self, value: Value) {
        self.count(Opcode::Retain, value);
    }

    /// Releases what is in `released`.
    pub(super) fn release_all(&mut self) {
        let mut values = mem::take(&mut self.tables.released);
        match self.counting.release_many {
            Some(callee) if values.len() >= LEAST_BATCH && self.is_rewriting => {
                values.insert(0, self.b.context());
                self.b.call(callee, &values);
            }
            _ => values.iter().for_each(|&value| self.count(Opcode::Release, value)),
        }
        values.clear();
        self.tables.released = values;
    }

    fn forget_dead_borrows(&mut self) {
        let Owner { held, holds, ends, .. } = &mut *self.tables;
        held.retain(|&it| ends[it] > self.now || holds[it].claim == Claim::Owned);
    }

    /// Tells an instruction's site what is owned there, if the frame can be lost meanwhile: by an exit of its
    /// own or of its expansion, by a compiled callee's, or by never being resumed.
    fn list_owned(&mut self, value: Value, it: &Instruction) {
        let may_be_lost = match it.opcode {
            Opcode::Call => !self.b.schema()[it.callee()].target.is_native(),
            Opcode::Allocate => true,
            Opcode::Box => self.b.schema()[it.box_rule()].effects != Effects::PURE,
            _ => it.site().is_some(),
        };
        if !may_be_lost {
            return;
        }
        self.forget_dead_borrows();
        let Owner { held, holds, handed, slots, .. } = &mut *self.tables;
        let owned = held.iter().filter(|&&it| holds[it].claim == Claim::Owned);
        // A callee has its arguments even if it fails.
        let untaken = if it.opcode == Opcode::Call { &[] } else { &handed[..] };
        slots.clear();
        slots.extend(owned.chain(untaken).map(|&it| Slot::Value(it)));
        self.listed += slots.len();
        if slots.is_empty() {
            return;
        }
        let function = &mut *self.b.function;
        let site = it.site().map_or(Site::stateless(Reason::CalleeFailed), |id| function[id]);
        let list = StateData {
            function: StateData::OWNED_LIST,
            position: 0,
            locals: 0,
            cells: 0,
            len: slots.len() as u32,
            parent: site.state,
            handlers: Span::default(),
            slots: Slots::Tree(function.states.intern_slots(slots)),
            removed: site.state.map_or(Span::default(), |it| function.state(it).removed),
        };
        let list = state_instruction(function, list);
        let site = Site { state: Some(State(self.b.push(list))), ..site };
        let function = &mut *self.b.function;
        function.instructions[value].site = match it.site() {
            Some(original) => function.add_site_for(original, site),
            None => function.sites.add(site),
        };
    }

    fn keep(&mut self, value: Value, it: &Instruction, index: usize) {
        match it.opcode {
            Opcode::Adopt | Opcode::HasType => {}
            Opcode::Exchange => {
                let load = Instruction::new(Opcode::Load, it.ty, [it.args[0]]);
                let load = load.with_variant(it.variant).with_immediate(it.immediate);
                self.b.function.redefine(value, load);
                self.b.keep(value);
                self.b.store(it.alias_class(), it.args[0], it.offset(), it.args[1]);
            }
            _ => self.b.keep(value),
        }
        if it.opcode == Opcode::Call {
            let (callee, function) = (&self.b.schema()[it.callee()], &*self.b.function);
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

    fn define(&mut self, value: Value, it: &Instruction, ownership: ResultOwnership) {
        let schema = self.b.schema();
        let hold = match (it.opcode, ownership) {
            (Opcode::Box, _) if schema[it.box_rule()].effects == Effects::PURE => {
                Hold { claim: Claim::Free, types: schema[it.box_rule()].types }
            }
            (Opcode::Box, _) => Hold { claim: Claim::Owned, types: schema[it.box_rule()].types },
            (Opcode::Allocate, _) => {
                Hold { claim: Claim::Owned, types: schema[it.object_kind()].types }
            }
            (Opcode::Select, _) => self.loan(it.args[1]).join(self.loan(it.args[2])),
            (_, ResultOwnership::Borrowed(classes)) => {
                let Support { classes: path, owners } = self.source_of(it);
                let classes = AliasSet((path | classes).0 & !Memory::Immutable.classes().0);
                Hold::borrowed(Support { classes, owners })
            }
            (_, ResultOwnership::Owned) => Hold::GREATEST,
        };
        if it.opcode == Opcode::Exchange {
            self.reroute(it.alias_class().set(), value);
        }
        self.tables.holds[value] = hold.narrowed(self.counting, TypeSet::ANY);
        self.tables.held.push(value);
    }

    /// The hold of a second name for a value.
    fn loan(&self, value: Value) -> Hold {
        let hold = self.hold(value);
        let claim = Claim::Borrowed(hold.lends(value));
        if hold.claim == Claim::Free { hold } else { Hold { claim, ..hold } }
    }

    /// What supports the object that a borrowed result comes from. A raw address, or a callee, may lead into
    /// any object that is alive, by any pointer that the function has got from memory. That it is alive is what anchoring has seen to.
    fn source_of(&mut self, it: &Instruction) -> Support {
        if it.opcode == Opcode::Load {
            let (base, origin) = (it.args[0], &self.b.function[it.args[0]]);
            if origin.ty == Type::Counted {
                return self.hold(base).lends(base);
            } else if origin.opcode.is_floating() {
                return Support::default();
            }
        }
        // The operands of a call have just been passed when its second result is met.
        let since = if it.opcode == Opcode::SecondResult { self.now - moment(0) } else { self.now };
        let Owner { held, holds, ends, pointer_classes, .. } = &mut *self.tables;
        held.retain(|&it| ends[it] > since || holds[it].claim == Claim::Owned);
        let live = held.iter().filter(|&&it| ends[it] > since);
        live.fold(Support { classes: *pointer_classes, owners: 0 }, |all, &it| {
            all | holds[it].lends(it)
        })
    }

    /// What was reached through a class may now hang on the value that has been taken out of it.
    fn reroute(&mut self, classes: AliasSet, taken: Value) {
        for &value in &self.tables.held {
            if let Claim::Borrowed(support) = &mut self.tables.holds[value].claim
                && support.classes.intersects(classes)
            {
                support.owners |= bit(taken);
            }
        }
    }
}
