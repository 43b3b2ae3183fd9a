//! Statements that make objects and boxes, and read and write their fields.

use ripcord_core::ir::Type;

use super::plan::{AGE, LINK, NUMBER, VALUES};
use super::writer::{Name, Sort, Writer, emit, value};
use crate::heaps::Collector;
use crate::heaps::layout::{CARD, MARK, ROOTS, TYPE};

/// A slot that holds a reference.
#[derive(Clone, Copy)]
pub(super) struct Slot {
    pub(super) base: Name,
    pub(super) offset: u64,
    pub(super) class: &'static str,
}

impl Writer<'_> {
    pub(super) fn new_node(&mut self) -> Name {
        let [number, link, first, second] =
            [Sort::Integer, Sort::Node, Sort::Any, Sort::Any].map(|sort| self.pick(sort));
        let bits = if self.plan.bits == Type::F64 { "0.0" } else { "0" };
        let node = value!(self, "allocate node(0, {number}, {link}, {first}, {second}, {bits}, 0)");
        self.disturb();
        [link, first, second].into_iter().for_each(|field| self.give(field));
        // A fresh object needs no barrier, but to count on that is to have barriers of one's own.
        let may_hold_bits = self.plan.collector == Collector::Copying || !self.plan.allocates_late;
        if may_hold_bits && !self.plan.is_counted() && self.random.percent(25) {
            self.write_bits(node, link);
            return self.add(node, Sort::Linked);
        }
        self.add(node, Sort::Node)
    }

    pub(super) fn new_cell(&mut self) {
        let content = self.pick(Sort::Any);
        let cell = value!(self, "allocate cell({content})");
        self.disturb();
        self.give(content);
        self.add(cell, Sort::Any);
    }

    pub(super) fn new_record(&mut self) -> Name {
        let record = value!(self, "call make()");
        self.disturb();
        self.add(record, Sort::Record)
    }

    /// No collection may run until its references have been stored.
    pub(super) fn raw_record(&mut self) {
        if self.plan.allocates_late
            || self.plan.is_counted()
            || self.plan.collector.needs_deletion_barrier()
        {
            return self.cycle();
        }
        let link = if self.random.percent(50) { self.new_node() } else { self.pick(Sort::Node) };
        let [first, second] = [Sort::Any; 2].map(|sort| self.pick(sort));
        let (record, next) = (value!(self, "call new_raw()"), VALUES + self.plan.stride());
        self.disturb();
        emit!(self, "store [{record} + {LINK}], {link} in links");
        emit!(self, "store [{record} + {VALUES}], {first} in values");
        emit!(self, "store [{record} + {next}], {second} in values");
        self.add(record, Sort::Record);
    }

    /// Two new nodes that refer to each other, so that one is stored in an object that is older.
    pub(super) fn cycle(&mut self) {
        let older = self.new_node();
        let younger = self.new_node();
        for (holder, target) in [(younger, older), (older, younger)] {
            if [holder, target]
                .iter()
                .all(|&name| self.locals.iter().any(|local| local.name == name))
            {
                self.store_reference(
                    Slot { base: holder, offset: LINK, class: "links" },
                    Some(holder),
                    target,
                );
            }
        }
        if self.random.percent(40) {
            self.escape_after_box();
        }
    }

    /// It escapes straight after a box, where a collection may run on any heap.
    pub(super) fn escape_after_box(&mut self) {
        let node = self.pick(Sort::Node);
        let number = self.new_number();
        emit!(self, "call show({node})");
        emit!(self, "call show({number})");
    }

    pub(super) fn new_number(&mut self) -> Name {
        let mut raw = self.pick(Sort::Float);
        if self.random.percent(50) {
            raw = value!(self, "fadd {raw}, 0.5");
            self.add(raw, Sort::Float);
        }
        let number = value!(self, "box number({raw})");
        self.disturb();
        self.add(number, Sort::Number)
    }

    pub(super) fn store_number(&mut self) {
        let number = self.new_number();
        self.keep_in_record(number);
    }

    pub(super) fn keep_in_record(&mut self, number: Name) {
        let holder = self.pick(Sort::Record);
        self.store_reference(
            Slot { base: holder, offset: VALUES, class: "values" },
            Some(holder),
            number,
        );
    }

    pub(super) fn small(&mut self) {
        let integer = self.pick(Sort::Integer);
        let raw = value!(self, "trunc.i16 {integer}");
        let small = value!(self, "box small({raw})");
        self.add(small, Sort::Any);
    }

    pub(super) fn unbox(&mut self) {
        if let Some(number) = self.find(|local| local.sort == Sort::Number).map(|local| local.name)
        {
            let raw = value!(self, "unbox number({number})");
            self.add(raw, Sort::Float);
        }
    }

    pub(super) fn echo(&mut self) {
        let Some(original) = self.find(|local| local.sort.is_a(Sort::Any)) else { return };
        let name = original.name;
        let echo = value!(self, "call echo({name})");
        self.disturb();
        self.add(echo, original.sort);
        if self.plan.has_identity || original.sort.is_a(Sort::Node) {
            let is_same = value!(self, "cmp eq {name}, {echo}");
            self.log_truth(is_same);
        }
    }

    pub(super) fn change_type(&mut self) {
        let object = self.pick(Sort::Node);
        let test = |writer: &mut Self| {
            let is_original = value!(writer, "type_test {object}, 0x108");
            if writer.random.percent(30) {
                writer.guard_on(is_original)
            } else {
                writer.log_truth(is_original)
            }
        };
        self.optionally(test);
        if self.random.percent(60) {
            emit!(self, "call mutate({object})");
            self.disturb();
        } else {
            let ty = self.random.pick(&[0x8, 0x10, 0x100, 0x200]);
            emit!(self, "store [{object} + {TYPE}], {ty}:i32 in shapes");
        }
        self.optionally(test);
    }

    /// A field of the node at `base`, and what it holds.
    pub(super) fn field(&mut self, base: Name) -> (Slot, Sort) {
        let second = VALUES + self.plan.stride();
        let fields = [
            (NUMBER, "numbers", Sort::Integer),
            (LINK, "links", Sort::Node),
            (VALUES, "values", Sort::Any),
            (second, "values", Sort::Any),
        ];
        let (offset, class, sort) = self.random.pick(&fields);
        (Slot { base, offset, class }, sort)
    }

    /// A field or a root that may be written, with the object that has it.
    fn any_slot(&mut self) -> (Slot, Sort, Option<Name>) {
        if self.random.percent(15) {
            let (offset, sort) = self.random.pick(&[
                (ROOTS[1], Sort::Record),
                (ROOTS[2], Sort::Node),
                (ROOTS[3], Sort::Any),
            ]);
            return (Slot { base: Name::Word("pinned(1)"), offset, class: "roots" }, sort, None);
        }
        let node = self.pick(Sort::Node);
        let (slot, sort) = self.field(node);
        (slot, sort, Some(node))
    }

    pub(super) fn load_from(&mut self, Slot { base, offset, class }: Slot, sort: Sort) {
        let ty = self.type_of(sort);
        let loaded = value!(self, "load.{ty} [{base} + {offset}] in {class}");
        self.add(loaded, sort);
    }

    pub(super) fn load(&mut self) {
        let (slot, sort, _) = self.any_slot();
        self.load_from(slot, sort);
    }

    pub(super) fn store_to(&mut self, slot: Slot, sort: Sort, holder: Option<Name>) {
        let (stored, Slot { base, offset, class }) = (self.pick(sort), slot);
        match sort {
            Sort::Integer => emit!(self, "store [{base} + {offset}], {stored} in {class}"),
            _ => self.store_reference(slot, holder, stored),
        }
    }

    pub(super) fn store(&mut self) {
        let (slot, sort, holder) = self.any_slot();
        self.store_to(slot, sort, holder);
    }

    /// With its barriers, if the program has its own and the slot has a holder.
    pub(super) fn store_reference(&mut self, slot: Slot, holder: Option<Name>, new: Name) {
        let Slot { base, offset, class } = slot;
        if self.plan.is_counted() {
            let old = value!(self, "exchange [{base} + {offset}], {new} in {class}");
            self.give(new);
            self.add(old, Sort::Any);
            // An address that was read from the slot may have lost its object.
            return self.disturb();
        }
        let (collector, holder) =
            (self.plan.collector, holder.filter(|_| self.plan.has_own_barriers));
        let old = holder.map(|_| value!(self, "load.traced [{base} + {offset}] in {class}"));
        if let Some(old) = old.filter(|_| collector.needs_deletion_barrier()) {
            emit!(self, "call shade({old})");
        }
        let mut holder = holder.filter(|_| collector.needs_insertion_barrier());
        if let Some((holder, old)) =
            holder.take_if(|_| !self.plan.marks_cards && self.random.percent(25)).zip(old)
        {
            let differs = value!(self, "cmp ne {old}, {new}");
            self.rarely(differs, format_args!("call barrier({holder}, {new})"));
        }
        emit!(self, "store [{base} + {offset}], {new} in {class}");
        holder.into_iter().for_each(|holder| self.barrier(holder, new));
    }

    /// An insertion barrier, written by hand.
    pub(super) fn barrier(&mut self, holder: Name, new: Name) {
        if self.plan.marks_cards {
            return emit!(self, "store [{holder} + {CARD}], 1:i8 in cards");
        }
        let (ty, offset) =
            self.random.pick(&[(Type::I64, AGE), (Type::I64, AGE), (Type::I8, MARK)]);
        let mark = value!(self, "load.{ty} [{holder} + {offset}] in bump");
        let is_marked = value!(self, "cmp ne {mark}, 0");
        if self.plan.collector == Collector::Generational && self.random.percent(50) {
            self.rarely(is_marked, format_args!("call remember({holder})"));
        } else {
            self.rarely(is_marked, format_args!("call barrier({holder}, {new})"));
        }
    }
}
