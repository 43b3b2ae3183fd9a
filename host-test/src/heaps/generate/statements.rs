//! The table of statements, and those that deal with numbers, events and the device.

use super::plan::HeapKind;
use super::writer::{Name, Sort, Writer, emit, value};
use crate::heaps::layout::{FINALIZED, PORT, TICKS};

/// How deep scopes nest.
const MOST_DEPTH: usize = 2;

/// Where a statement can stand.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Needs {
    Nothing,
    Collection,
    /// It may collect, and is more likely where identity is what is tested.
    Boxes,
    Scope,
    ScopeAndCollection,
    Counts,
    Drops,
    ChangingTypes,
    Callee,
}

pub(super) struct Statement {
    weight: usize,
    needs: Needs,
    pub(super) write: fn(&mut Writer<'_>),
}

impl Statement {
    pub(super) fn weight(&self, writer: &Writer<'_>) -> usize {
        let (may_collect, may_nest, plan) =
            (!writer.is_quiet, writer.depth < MOST_DEPTH, writer.plan);
        let is_possible = match self.needs {
            Needs::Nothing => true,
            Needs::Collection | Needs::Boxes => may_collect,
            Needs::Scope => may_nest,
            Needs::ScopeAndCollection => may_nest && may_collect,
            Needs::Counts => plan.is_counted(),
            Needs::Drops => may_collect && plan.is_exact,
            Needs::ChangingTypes => may_collect && plan.changes_types,
            Needs::Callee => may_collect && writer.callee.is_some(),
        };
        let is_favoured = self.needs == Needs::Boxes && plan.heap == HeapKind::Identity;
        self.weight * usize::from(is_possible) * if is_favoured { 3 } else { 1 }
    }
}

const fn statement(weight: usize, needs: Needs, write: fn(&mut Writer<'_>)) -> Statement {
    Statement { weight, needs, write }
}

pub(super) const STATEMENTS: &[Statement] = &[
    statement(3, Needs::Nothing, |writer| writer.arithmetic()),
    statement(4, Needs::Nothing, |writer| writer.observe()),
    statement(3, Needs::Nothing, |writer| writer.log_condition()),
    statement(2, Needs::Nothing, |writer| writer.device()),
    statement(6, Needs::Nothing, |writer| writer.guard()),
    statement(1, Needs::Nothing, |writer| writer.throw()),
    statement(2, Needs::Nothing, |writer| writer.select()),
    statement(8, Needs::Nothing, |writer| writer.load()),
    statement(10, Needs::Nothing, |writer| writer.store()),
    statement(2, Needs::Nothing, |writer| writer.small()),
    statement(2, Needs::Nothing, |writer| writer.unbox()),
    statement(2, Needs::Nothing, |writer| writer.element()),
    statement(2, Needs::Nothing, |writer| _ = writer.new_address()),
    statement(2, Needs::Nothing, |writer| _ = writer.new_buffer()),
    statement(3, Needs::Nothing, |writer| writer.use_address()),
    statement(3, Needs::Nothing, |writer| writer.use_buffer()),
    statement(2, Needs::Nothing, |writer| writer.store_bits()),
    statement(6, Needs::Scope, |writer| writer.diamond()),
    statement(1, Needs::Scope, |writer| writer.narrow()),
    statement(4, Needs::ScopeAndCollection, |writer| writer.repeat()),
    statement(3, Needs::ScopeAndCollection, |writer| writer.stretch()),
    statement(9, Needs::Collection, |writer| _ = writer.new_node()),
    statement(2, Needs::Collection, |writer| writer.new_cell()),
    statement(2, Needs::Collection, |writer| writer.cycle()),
    statement(1, Needs::Collection, |writer| writer.escape_after_box()),
    statement(3, Needs::Collection, |writer| _ = writer.new_record()),
    statement(1, Needs::Collection, |writer| writer.raw_record()),
    statement(3, Needs::Collection, |writer| writer.collect()),
    statement(1, Needs::Collection, |writer| writer.echo()),
    statement(1, Needs::Collection, |writer| writer.walk()),
    statement(2, Needs::Collection, |writer| writer.follow_bits_twice()),
    statement(6, Needs::Boxes, |writer| _ = writer.new_number()),
    statement(1, Needs::Boxes, |writer| writer.store_number()),
    statement(4, Needs::Counts, |writer| writer.borrow_root()),
    statement(10, Needs::Drops, |writer| writer.drop_early()),
    statement(4, Needs::ChangingTypes, |writer| writer.change_type()),
    statement(4, Needs::Callee, |writer| writer.call()),
];

impl Writer<'_> {
    fn arithmetic(&mut self) {
        let (left, right) = (self.pick(Sort::Integer), self.pick(Sort::Integer));
        let opcode = self.random.pick(&["add", "sub", "xor", "mul"]);
        let result = value!(self, "{opcode} {left}, {right}");
        self.add(result, Sort::Integer);
    }

    pub(super) fn type_test(&mut self, reference: Name) -> Name {
        let types =
            self.random.pick(&[0x1, 0x2, 0x4, 0x6, 0x8, 0x108, 0x108, 0x210, 0x100, 0x318, 0x400]);
        value!(self, "type_test {reference}, {types:#x}")
    }

    pub(super) fn condition(&mut self) -> Name {
        match self.random.below(8) {
            0 | 1 => {
                let sort = if self.plan.has_identity && self.random.percent(70) {
                    Sort::Any
                } else {
                    Sort::Node
                };
                let (left, right) = (self.pick(Sort::Any), self.pick(sort));
                value!(self, "cmp eq {left}, {right}")
            }
            2 => {
                let reference = self.pick(Sort::Any);
                self.type_test(reference)
            }
            choice => {
                let word = if choice == 3 { self.pick(Sort::Integer) } else { Name::Word("flags") };
                let bit = self.random.below(8);
                value!(self, "bit_test {word}, {bit}")
            }
        }
    }

    pub(super) fn log_truth(&mut self, condition: Name) {
        let word = value!(self, "zext.i64 {condition}");
        emit!(self, "call log({word})");
    }

    fn log_condition(&mut self) {
        let condition = self.condition();
        self.log_truth(condition);
    }

    pub(super) fn observe(&mut self) {
        let (helper, sort) =
            self.random.pick(&[("log", Sort::Integer), ("show", Sort::Any), ("show", Sort::Any)]);
        let shown = self.pick(sort);
        emit!(self, "call {helper}({shown})");
    }

    /// The device works behind the compiler's back: `tick` declares no access, and two classes name its port.
    fn device(&mut self) {
        for _ in 0..self.random.between(2, 5) {
            let (class, word) = self.random.pick(&[("mirror", PORT), ("device", TICKS)]);
            match self.random.below(4) {
                0 => emit!(self, "call tick()"),
                1 => {
                    let sent = self.pick(Sort::Integer);
                    emit!(self, "volatile_store [pinned(1) + {PORT}], {sent} in device");
                }
                _ => {
                    let read = value!(self, "volatile_load.i64 [pinned(1) + {word}] in {class}");
                    self.add(read, Sort::Integer);
                    self.optionally(|writer| emit!(writer, "call log({read})"));
                }
            }
        }
        if self.plan.is_exact {
            let count = value!(self, "load.i64 [pinned(1) + {FINALIZED}] in numbers");
            emit!(self, "call log({count})");
        }
    }

    pub(super) fn collect(&mut self) {
        emit!(self, "call collect()");
        self.disturb();
    }

    /// The helper jumps for one number in four.
    fn throw(&mut self) {
        let number = self.pick(Sort::Integer);
        emit!(self, "call throw({number})");
    }

    fn walk(&mut self) {
        let state = self.state(&[]);
        emit!(self, "call walk() at {state}");
    }

    fn select(&mut self) {
        let sorts = [Sort::Any, Sort::Node, Sort::Record, Sort::Integer, Sort::Buffer];
        // An address that is selected has no one owner whose drop would end it.
        let sort = self.random.pick(&sorts[..sorts.len() - usize::from(self.plan.is_exact)]);
        let (one, other, condition) = (self.pick(sort), self.pick(sort), self.condition());
        let chosen = value!(self, "select {condition}, {one}, {other}");
        self.add(chosen, sort);
    }
}
