//! Sites that have met too many shapes to test for each. They look the shape up in a table.

use core::mem::offset_of;

use ripcord_core::ir::{Block, Condition, Opcode, Scale, Type, Value};

use super::Translator;
use crate::feedback::{Cache, Line};
use crate::heap::{Kind, Shape};
use crate::jit::CallTarget;
use crate::jit::schema::OBJECT;

impl Translator<'_, '_> {
    pub(super) fn get_cached(&mut self, cache: &Cache) -> Value {
        self.or_generic(|this, miss| {
            let instance = this.b.peek(0);
            this.cached_field(cache, instance, miss)
        })
    }

    pub(super) fn set_cached(&mut self, cache: &Cache) -> Value {
        self.or_generic(|this, miss| {
            let (instance, value) = (this.b.peek(1), this.b.peek(0));
            let line = this.line(cache, instance, offset_of!(Line, has_field), miss);
            let next = this.read(Type::I32, line, offset_of!(Line, next));
            let address = this.field_address(instance, line);
            this.store(this.declared.fields, address, 0, value);
            this.b.store(this.declared.shapes, instance, 0, next);
            value
        })
    }

    pub(super) fn invoke_cached(&mut self, cache: &Cache, holder: Value, all: &[Value]) -> Value {
        self.or_generic(|this, miss| {
            let line = this.line(cache, holder, offset_of!(Line, has_method), miss);
            let method = this.read(Type::Traced, line, offset_of!(Line, method));
            let function = this.read(Type::I32, line, offset_of!(Line, index));
            // The line's first call went through the interpreter, and a wrong arity would have ended the program.
            let target = this.element(&this.vm.tier.targets, function);
            this.call_indirect(target, method, all)
        })
    }

    /// Like `invoke_cached`, where the name means a field that holds a closure.
    pub(super) fn invoke_cached_field(
        &mut self,
        cache: &Cache,
        holder: Value,
        arguments: &[Value],
    ) -> Value {
        self.or_generic(|this, miss| {
            let callee = this.cached_field(cache, holder, miss);
            this.call_closure(callee, arguments, miss)
        })
    }

    pub(super) fn call_any(&mut self, callee: Value, arguments: &[Value]) -> Value {
        self.or_generic(|this, miss| this.call_closure(callee, arguments, miss))
    }

    /// Calls a closure of any function. A method is never a value of its own, so it has no receiver.
    fn call_closure(&mut self, callee: Value, arguments: &[Value], miss: Block) -> Value {
        let (shape, first) = (self.shape_or(callee, miss), Shape::new(Kind::Closure, 0));
        let function = self.b.binary_immediate(Opcode::Sub, shape, first.0.into());
        let functions = self.vm.tier.targets.len() as u64;
        let is_closure = self.b.compare_immediate(Condition::Below, function, functions);
        self.b.jump_unless(is_closure, miss, &[]);
        let target = self.element(&self.vm.tier.targets, function);
        let parameters = self.read(Type::I32, target, offset_of!(CallTarget, parameters));
        let fits = self.b.compare_immediate(Condition::Equal, parameters, arguments.len() as u64);
        self.b.jump_unless(fits, miss, &[]);
        self.call_indirect(target, callee, arguments)
    }

    fn call_indirect(&mut self, target: Value, closure: Value, all: &[Value]) -> Value {
        let Some(&callee) = self.declared.indirect.get(&all.len()) else { return self.generic() };
        let cell = self.read(Type::I64, target, offset_of!(CallTarget, entry_cell));
        let code = self.read(Type::I64, cell, 0);
        self.call_compiled(callee, &[code, closure], all)
    }

    fn or_generic(&mut self, build: impl FnOnce(&mut Self, Block) -> Value) -> Value {
        let miss = self.b.cold_block();
        self.either(miss, |this| build(this, miss), Self::generic)
    }

    pub(super) fn shape_or(&mut self, subject: Value, miss: Block) -> Value {
        let is_object = self.b.type_test(subject, OBJECT);
        self.b.jump_unless(is_object, miss, &[]);
        self.b.load(Type::I32, self.declared.shapes, subject, 0)
    }

    /// The address of the line whose shape at offset `key` is the subject's.
    fn line(&mut self, cache: &Cache, subject: Value, key: usize, miss: Block) -> Value {
        let shape = self.shape_or(subject, miss);
        let index = self.b.binary_immediate(Opcode::And, shape, cache.lines.len() as u64 - 1);
        let line = self.element(&cache.lines, index);
        let found = self.read(Type::I32, line, key);
        let is_hit = self.b.compare(Condition::Equal, found, shape);
        self.b.jump_unless(is_hit, miss, &[]);
        line
    }

    fn cached_field(&mut self, cache: &Cache, instance: Value, miss: Block) -> Value {
        let line = self.line(cache, instance, offset_of!(Line, has_field), miss);
        let address = self.field_address(instance, line);
        self.load(self.declared.fields, address, 0)
    }

    fn field_address(&mut self, instance: Value, line: Value) -> Value {
        let word = self.read(Type::I32, line, offset_of!(Line, index));
        let word = self.b.zero_extend(Type::I64, word);
        self.b.address(instance, word, Scale::Eight, 0)
    }

    /// The table must stay where it is for as long as the code.
    fn element<T>(&mut self, table: &[T], index: Value) -> Value {
        const { assert!(size_of::<T>().is_power_of_two()) };
        let index = self.b.zero_extend(Type::I64, index);
        let offset = self.b.binary_immediate(Opcode::Shl, index, size_of::<T>().ilog2().into());
        self.b.binary_immediate(Opcode::Add, offset, table.as_ptr() as u64)
    }

    fn read(&mut self, ty: Type, address: Value, offset: usize) -> Value {
        self.b.load(ty, self.declared.runtime, address, offset as i32)
    }
}
