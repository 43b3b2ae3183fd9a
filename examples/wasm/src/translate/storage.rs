//! Locals, globals, the memory and tables.

use ripcord_core::ir::{Callee, Condition, HEAP_BASE, Opcode, Scale, Type, Value};
use wasmparser::MemArg;

use super::{Environment, Translator};
use crate::context::Slot;
use crate::error::Trap;
use crate::link::Global;
use crate::schema::Helpers;
use crate::table::Table;
use crate::value::machine_type;

/// A bulk operation takes a destination, a source or a value, and a count.
const BULK_OPERANDS: usize = 3;

impl<'a> Translator<'a> {
    #[inline]
    pub(super) fn visit_local_get(&mut self, index: u32) {
        let value = self.b.get(self.scratch.locals[index as usize]);
        self.push(value);
    }

    #[inline]
    pub(super) fn visit_local_set(&mut self, index: u32) {
        let value = self.pop();
        self.b.set(self.scratch.locals[index as usize], value);
    }

    #[inline]
    pub(super) fn visit_local_tee(&mut self, index: u32) {
        let variable = self.scratch.locals[index as usize];
        self.replace_top(|b, value| {
            b.set(variable, value);
            value
        });
    }

    pub(super) fn visit_global_get(&mut self, index: u32) {
        let Environment { context, indices, .. } = self.environment;
        let Global { slot, ty: global } = indices.globals[index as usize];
        let ty = machine_type(global.content_type);
        let value = if global.mutable {
            self.b.load(ty, self.classes.globals, self.context, slot.offset())
        } else if (index as usize) < indices.imported_globals {
            // It may be a stand-in, whose zero would fold away code that a real import needs.
            self.b.load(ty, self.classes.fixed, self.context, slot.offset())
        } else {
            self.b.constant(ty, context[slot])
        };
        self.push(value);
    }

    pub(super) fn visit_global_set(&mut self, index: u32) {
        let (slot, value) = (self.environment.indices.globals[index as usize].slot, self.pop());
        self.b.store(self.classes.globals, self.context, slot.offset(), value);
    }

    /// The address of an access, less the offset that its instruction can hold.
    #[inline]
    fn address(&mut self, index: Value, offset: u64) -> (Value, i32) {
        if let Ok(offset) = i32::try_from(offset) {
            return (index, offset);
        }
        let (base, index) = (self.b.pinned(HEAP_BASE), self.b.zero_extend(Type::I64, index));
        let index = self.b.binary_immediate(Opcode::Add, index, offset);
        (self.b.add(base, index), 0)
    }

    pub(super) fn load(&mut self, ty: Type, access: MemArg) {
        let (index, site) = (self.pop(), self.site(Trap::MemoryOutOfBounds));
        let (address, offset) = self.address(index, access.offset);
        let value = self.b.faulting_load(ty, self.classes.memory, address, offset, site);
        self.push(value);
    }

    pub(super) fn load_narrow(
        &mut self,
        narrow: Type,
        extension: Opcode,
        ty: Type,
        access: MemArg,
    ) {
        self.load(narrow, access);
        self.convert(extension, ty);
    }

    pub(super) fn store(&mut self, access: MemArg) {
        let ((index, value), site) = (self.pop_pair(), self.site(Trap::MemoryOutOfBounds));
        let (address, offset) = self.address(index, access.offset);
        self.b.faulting_store(self.classes.memory, address, offset, value, site);
    }

    pub(super) fn store_narrow(&mut self, narrow: Type, access: MemArg) {
        self.convert(Opcode::Truncate, narrow);
        self.store(access);
    }

    fn helpers(&self) -> &'a Helpers {
        &self.environment.declared.helpers
    }

    fn bulk(&mut self, helper: Callee, immediates: &[u32], trap: Trap) {
        let in_bounds = self.call_helper(helper, BULK_OPERANDS, immediates);
        self.trap_unless(in_bounds, trap);
    }

    fn extent(&mut self, ty: Type, slot: Slot) -> Value {
        self.b.load(ty, self.classes.extents, self.context, slot.offset())
    }

    pub(super) fn visit_memory_size(&mut self, _memory: u32) {
        let Environment { context, indices, .. } = self.environment;
        let memory = indices.memory.expect("validation has found the memory");
        let pages = self.extent(Type::I32, context[memory].size);
        self.push(pages);
    }

    pub(super) fn visit_memory_grow(&mut self, _memory: u32) {
        let before = self.call_helper(self.helpers().memory_grow, 1, &[]);
        self.push(before);
    }

    pub(super) fn visit_memory_copy(&mut self, _target: u32, _source: u32) {
        self.bulk(self.helpers().memory_copy, &[], Trap::MemoryOutOfBounds);
    }

    pub(super) fn visit_memory_fill(&mut self, _memory: u32) {
        self.bulk(self.helpers().memory_fill, &[], Trap::MemoryOutOfBounds);
    }

    pub(super) fn visit_memory_init(&mut self, segment: u32, _memory: u32) {
        let segment = self.environment.indices.first_data + segment;
        self.bulk(self.helpers().memory_init, &[segment], Trap::MemoryOutOfBounds);
    }

    pub(super) fn visit_data_drop(&mut self, segment: u32) {
        let segment = self.environment.indices.first_data + segment;
        self.call_helper(self.helpers().data_drop, 0, &[segment]);
    }

    fn table_id(&self, index: u32) -> u32 {
        self.environment.indices.tables[index as usize].0
    }

    fn table(&self, index: u32) -> &'a Table {
        &self.environment.context[self.environment.indices.tables[index as usize]]
    }

    fn table_size(&mut self, table: &Table) -> Value {
        match table.fixed_size() {
            Some(size) => self.b.constant(Type::I32, size),
            None => self.extent(Type::I32, table.size),
        }
    }

    /// Takes an index from the stack, and traps unless it is in the table.
    pub(super) fn pop_element_address(&mut self, table: u32, trap: Trap) -> Value {
        let (table, index) = (self.table(table), self.pop());
        let size = self.table_size(table);
        let in_bounds = self.b.compare(Condition::Below, index, size);
        self.trap_unless(in_bounds, trap);
        let base = match table.fixed_size() {
            Some(_) => {
                self.b.load(Type::I64, self.classes.fixed, self.context, table.base.offset())
            }
            None => self.extent(Type::I64, table.base),
        };
        let index = self.b.zero_extend(Type::I64, index);
        self.b.address(base, index, Scale::Eight, 0)
    }

    pub(super) fn visit_table_size(&mut self, table: u32) {
        let size = self.table_size(self.table(table));
        self.push(size);
    }

    pub(super) fn visit_table_get(&mut self, table: u32) {
        let address = self.pop_element_address(table, Trap::TableOutOfBounds);
        let reference = self.b.load(Type::I64, self.classes.elements, address, 0);
        self.push(reference);
    }

    pub(super) fn visit_table_set(&mut self, table: u32) {
        let reference = self.pop();
        let address = self.pop_element_address(table, Trap::TableOutOfBounds);
        self.b.store(self.classes.elements, address, 0, reference);
    }

    pub(super) fn visit_table_grow(&mut self, table: u32) {
        let before = self.call_helper(self.helpers().table_grow, 2, &[self.table_id(table)]);
        self.push(before);
    }

    pub(super) fn visit_table_copy(&mut self, target: u32, source: u32) {
        let tables = [self.table_id(target), self.table_id(source)];
        self.bulk(self.helpers().table_copy, &tables, Trap::TableOutOfBounds);
    }

    pub(super) fn visit_table_fill(&mut self, table: u32) {
        self.bulk(self.helpers().table_fill, &[self.table_id(table)], Trap::TableOutOfBounds);
    }

    pub(super) fn visit_table_init(&mut self, segment: u32, table: u32) {
        let immediates = [self.table_id(table), self.environment.indices.first_element + segment];
        self.bulk(self.helpers().table_init, &immediates, Trap::TableOutOfBounds);
    }

    pub(super) fn visit_elem_drop(&mut self, segment: u32) {
        let segment = self.environment.indices.first_element + segment;
        self.call_helper(self.helpers().element_drop, 0, &[segment]);
    }

    pub(super) fn visit_ref_func(&mut self, index: u32) {
        let Environment { context, indices, .. } = self.environment;
        self.constant(Type::I64, context.reference(indices.functions[index as usize]));
    }
}
