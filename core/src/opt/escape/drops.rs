//! Dropping a virtual object drops what it holds, as freeing it would have.
//!
//! ```text
//! p = allocate pair(a, b)        drop a
//! drop p                    =>   drop b
//! ```
//!
//! Whether that was the object's last reference need not be known. If something names the object later, that keeps its
//! contents in use, and their drops then release nothing.

use super::walk::Virtualizer;
use crate::ir::{Instruction, Opcode, ReleaseOrder, Type, Value};

/// An object that leads to more fields than this is materialized.
const MOST_FIELDS: usize = 64;

impl Virtualizer<'_> {
    /// Says whether the drop is gone from the schedule.
    pub(super) fn drop_contents(&mut self, drop: Value) -> bool {
        let original = self.b.function[drop];
        self.materialize(self.shown_by_site(&original) & self.virtuals);
        let Some(object) = self.virtual_object(original.args[0]) else { return false };
        let order = self.b.schema().heap().release_order;
        // An exit from the second of two would need the first again.
        let takes_many = order != ReleaseOrder::Unknown && original.opcode == Opcode::Drop;
        if !self.find_released(object, order) || self.tables.released.len() > 1 && !takes_many {
            return false;
        }
        for index in 0..if self.is_rewriting { self.tables.released.len() } else { 0 } {
            let (owner, field) = self.tables.released[index];
            let content = self.b.get(self.field_variable(owner, field));
            let part = Instruction { args: [content, Value::NONE, Value::NONE], ..original };
            let part = self.b.function.add(part, self.b.function.position(drop));
            self.describe_site(part);
            self.b.keep(part);
        }
        true
    }

    /// Whether storing the value in a virtual object makes a cycle, where drops could tell. A cycle outlives its last
    /// drop and keeps its contents, whereas a removed object gives them up once nothing names it.
    pub(super) fn closes_counted_cycle(&self, object: usize, stored: Value) -> bool {
        self.b.type_of(stored) == Type::Counted
            && self.b.function.may_have(&[Opcode::Drop, Opcode::TryDrop])
            && self.reachable_from(self.set_of(stored) & self.virtuals) >> object & 1 != 0
    }

    /// Lists the counted fields that hold objects which exist, depth first. Says whether there were few enough.
    fn find_released(&mut self, object: usize, order: ReleaseOrder) -> bool {
        self.tables.released.clear();
        self.tables.unvisited.clear();
        self.queue_fields(object, order);
        for _ in 0..=MOST_FIELDS {
            let Some((owner, field)) = self.tables.unvisited.pop() else { return true };
            match self.link(owner, field) {
                Some(inner) => self.queue_fields(inner, order),
                None => self.tables.released.push((owner, field)),
            }
        }
        false
    }

    fn queue_fields(&mut self, object: usize, order: ReleaseOrder) {
        let (fields, start) = (self.fields(object).iter().enumerate(), self.tables.unvisited.len());
        let counted = fields.filter(|(_, field)| field.ty == Type::Counted);
        self.tables.unvisited.extend(counted.map(|(number, _)| (object, number)));
        if order != ReleaseOrder::Backward {
            self.tables.unvisited[start..].reverse();
        }
    }
}
