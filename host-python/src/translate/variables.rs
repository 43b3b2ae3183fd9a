//! Locals, constants, cells and globals.

use ripcord_core::ir::Type::{Counted, I32, I64};
use ripcord_core::ir::{Condition, Opcode, Value};

use super::operands::{Holder, Operand};
use super::{Translator, address_of, at, local_offset};
use crate::cpython::op::*;
use crate::cpython::*;
use crate::feedback::{Entry, kinds};
use crate::watchers::globals;

impl Translator<'_, '_, '_> {
    /// It may be null.
    fn local(&mut self, slot: usize) -> Operand {
        let value = if self.resident[slot] {
            self.resident_object(self.extras[0], local_offset(slot))
        } else {
            self.b.local(slot)
        };
        Operand::of(value, !kinds::INDEX)
    }

    /// One that the compiler has seen to be bound.
    fn bound_local(&mut self, slot: usize) -> Operand {
        let value = self.local(slot).value;
        let operand = self.typed(value, kinds::OBJECT);
        if self.resident[slot] { operand.held_by(Holder::Local(slot)) } else { operand }
    }

    /// Gives the old value.
    pub(super) fn assign(&mut self, slot: usize, new: Value) -> Operand {
        let old = self.local(slot);
        self.b.set_local(slot, new);
        old
    }

    /// The instructions that have no operation.
    pub(super) unsafe fn move_reference(&mut self) -> Option<()> {
        let (opcode, slot) = (self.instruction.opcode, self.instruction.argument as usize);
        if matches!(opcode, LOAD_FAST_CHECK | DELETE_FAST) {
            let local = self.local(slot);
            self.expect(local, kinds::OBJECT);
        }
        let result = match opcode {
            LOAD_CONST | LOAD_SMALL_INT | LOAD_COMMON_CONSTANT => {
                self.constant(self.instruction.object)
            }
            PUSH_NULL => self.null(),
            LOAD_FAST | LOAD_FAST_CHECK => self.bound_local(slot),
            LOAD_FAST_BORROW => self.bound_local(slot).held_by(Holder::Local(slot)),
            LOAD_FAST_AND_CLEAR => {
                let null = self.null();
                self.assign(slot, null.value)
            }
            COPY => self.peek(slot - 1),
            SWAP => {
                let (top, other) = (self.peek(0), self.peek(slot - 1));
                self.replace(0, other);
                self.replace(slot - 1, top);
                return Some(());
            }
            POP_TOP | POP_ITER => return self.finish(&[]),
            STORE_FAST | DELETE_FAST => {
                let new = if opcode == STORE_FAST { self.peek(0) } else { self.null() };
                let old = self.assign(slot, new.value);
                return self.finish_dropping(&[], &[old]);
            }
            STORE_FAST_LOAD_FAST => {
                let new = self.peek(0);
                let (old, loaded) =
                    (self.assign(slot >> 4, new.value), self.bound_local(slot & 15));
                return self.finish_dropping(&[loaded], &[old]);
            }
            MAKE_CELL => {
                let content = self.local(slot).value;
                let cell = self.b.call(self.names.helpers.make_cell, &[content]);
                self.b.has_type(cell, kinds::OTHER);
                self.b.set_local(slot, cell);
                return Some(());
            }
            COPY_FREE_VARS => {
                self.copy_free_variables();
                return Some(());
            }
            _ => return None,
        };
        self.push(result);
        Some(())
    }

    fn copy_free_variables(&mut self) {
        let (classes, function) = (&self.names.classes, self.function());
        let closure = self.b.load(Counted, classes.definitions, function, at!(Function, closure));
        for (index, slot) in self.instruction.written_locals(self.profile.locals).enumerate() {
            let cell = self.b.load(
                Counted,
                classes.fixed,
                closure,
                at!(Tuple, items) + (index * size_of::<Object>()) as i32,
            );
            self.b.has_type(cell, kinds::OTHER);
            self.b.set_local(slot, cell);
        }
    }

    pub(super) fn load_cell(&mut self) -> Option<()> {
        let cell = self.local(self.instruction.argument as usize).value;
        let content = self.load_present(self.names.classes.cells, cell, at!(Cell, content));
        self.finish(&[content])
    }

    pub(super) fn store_cell(&mut self) -> Option<()> {
        let (cell, new) =
            (self.local(self.instruction.argument as usize).value, self.peek(0).value);
        let old = self.exchange(self.names.classes.cells, cell, at!(Cell, content), new);
        self.finish_dropping(&[], &[old])
    }

    /// The globals and the builtins, if the instruction's name is looked up in just those.
    fn scope(&mut self) -> Option<[Object; 2]> {
        let is_global = matches!(self.instruction.opcode, LOAD_GLOBAL | STORE_GLOBAL);
        let scope = self.profile.fixed_scope().filter(|scope| is_global || scope.is_module)?;
        Some([scope.globals, scope.builtins])
    }

    pub(super) unsafe fn load_global(&mut self) -> Option<()> {
        let ([own, builtins], name) = (self.scope()?, self.instruction.object);
        let value = if Entry::find(own, name).is_some() {
            self.load_from_watched(own)?
        } else {
            // A key that is no string could equal the name.
            let is_absent = (*(*own.cast::<Dict>()).keys).kind == STRING_KEYS;
            let (absence, state) =
                (globals::assume_constant(own, name).filter(|_| is_absent)?, self.b.state_before());
            self.b.assume(absence, state);
            self.load_from_watched(builtins)?
        };
        let null = self.null();
        self.finish(&[value, null][..self.instruction.effect().pushes])
    }

    /// The instruction's name, from a dict that is watched.
    pub(super) unsafe fn load_from_watched(&mut self, dict: Object) -> Option<Operand> {
        let (entry, value) = Entry::find(dict, self.instruction.object)
            .filter(|&(_, value)| class_of(value) != &raw mut PyLazyImport_Type)?;
        if let Some(constancy) = globals::assume_constant(dict, self.instruction.object) {
            let state = self.b.state_before();
            self.b.assume(constancy, state);
            return Some(self.definition(value));
        }
        let dict = address_of(&mut self.b, dict);
        Some(self.load_global_entry(dict, entry))
    }

    /// A lazy import is carried out when it is loaded.
    pub(super) fn load_global_entry(&mut self, dict: Value, entry: Entry) -> Operand {
        let keys = self.expect_entry(dict, self.instruction.object, entry);
        let value = self.load_present(
            self.names.classes.entries,
            keys,
            entry.offset + at!(NamedEntry, value),
        );
        self.expect_eager(value);
        value
    }

    fn expect_eager(&mut self, value: Operand) {
        if value.facts.types.intersects(kinds::OTHER) {
            let class = self.b.load(I64, self.names.classes.fixed, value.value, at!(Header, class));
            self.guard_that(
                Condition::NotEqual,
                class,
                (&raw mut PyLazyImport_Type).expose_provenance() as u64,
            );
        }
    }

    /// Guards that a dict has a name at a place, and gives its keys.
    pub(super) fn expect_entry(&mut self, dict: Value, name: Object, entry: Entry) -> Value {
        let class = self.names.classes.tables;
        let keys = self.b.load(I64, class, dict, at!(Dict, keys));
        let word = self.b.load(I32, class, keys, Entry::SHAPE);
        let shape = self.b.binary_immediate(Opcode::And, word, Entry::SHAPE_MASK.into());
        self.guard_that(Condition::Equal, shape, entry.shape.into());
        let key = self.b.load(I64, class, keys, entry.offset + at!(NamedEntry, key));
        self.guard_that(Condition::Equal, key, name.expose_provenance() as u64);
        keys
    }

    /// Overwrites a name's value in a dict that none of these watchers watch, and gives the old value.
    pub(super) fn store_entry(
        &mut self,
        dict: Value,
        name: Object,
        entry: Entry,
        new: Value,
        watchers: u64,
    ) -> Operand {
        let (keys, tag) = (
            self.expect_entry(dict, name, entry),
            self.b.load(I64, self.names.classes.definitions, dict, at!(Dict, watchers)),
        );
        let watching = self.b.binary_immediate(Opcode::And, tag, watchers);
        self.guard_that(Condition::Equal, watching, 0);
        self.exchange(self.names.classes.entries, keys, entry.offset + at!(NamedEntry, value), new)
    }

    pub(super) unsafe fn store_global(&mut self) -> Option<()> {
        let ([own, _], name) = (self.scope()?, self.instruction.object);
        let (entry, _) = Entry::find(own, name).filter(|_| globals::is_variable(own, name))?;
        let (dict, new) = (address_of(&mut self.b, own), self.peek(0));
        self.expect_eager(new);
        let old = self.store_entry(dict, name, entry, new.value, globals::other_watchers());
        self.finish_dropping(&[], &[old])
    }
}
