//! The general form of each instruction that may allocate, fail or miss a cache.
//!
//! The interpreter comes here when its fast path does not apply, and so does compiled code, so the
//! two cannot disagree. Operands stay on the stack until the last allocation, where the collector
//! finds them.

use alloc::format;

use super::call::Call;
use super::{Belief, Outcome, Tier, Unwind, Vm};
use crate::bytecode::{DeclarationId, FunctionId, GlobalId, Op, SiteId};
use crate::heap::{
    CELL_VALUE, FIRST_CAPTURE, Kind, LONGEST_COPIED, LONGEST_STRING, Object, ROPE_LEFT, Shape,
    rope_of,
};
use crate::system::Stream;
use crate::value::Value;

impl<T: Tier> Vm<'_, T> {
    /// Performs `op` on the top of the stack. If it calls a Lox function, that is left to do.
    pub(crate) fn perform(&mut self, op: Op) -> Outcome<Option<Call>> {
        match op {
            Op::Call(arguments, site) => return self.call_value(arguments, site),
            Op::Invoke(arguments, site) => return self.invoke(arguments, site),
            Op::InvokeSuper(arguments, site) => return self.invoke_super(arguments, site),
            Op::GetProperty(site) => self.get_property(site)?,
            Op::SetProperty(site) => self.set_property(site)?,
            Op::GetSuper(site) => self.get_super(site)?,
            Op::GetGlobal(global) => {
                let value = self.defined_global(global)?;
                self.stack.push(value);
            }
            Op::SetGlobal(global) => {
                self.defined_global(global)?;
                self.store_global(global, self.peek(0))?;
            }
            Op::DefineGlobal(global) => {
                let value = self.pop();
                self.store_global(global, value)?;
            }
            Op::Print => {
                let value = self.pop();
                self.print(Stream::Output, value)?;
            }
            Op::Add(site) => self.add(site)?,
            Op::MakeCell => self.pack(Shape::CELL, CELL_VALUE, 1)?,
            Op::Closure(function) => self.make_closure(function)?,
            Op::Class(declaration) => self.make_class(declaration)?,
            Op::CheckSuperclass => {
                self.object_of_kind(self.peek(0), Kind::Class, "Superclass must be a class.")?;
            }
            // These come here only when their operands are not numbers.
            Op::Negate => return Err(self.fail("Operand must be a number.")),
            _ => return Err(self.fail("Operands must be numbers.")),
        }
        Ok(None)
    }

    pub(super) fn object_of_kind(
        &mut self,
        value: Value,
        kind: Kind,
        error: &str,
    ) -> Outcome<Object> {
        let object = value.as_object().filter(|object| object.shape().kind() == kind);
        object.ok_or_else(|| self.fail(error))
    }

    fn defined_global(&mut self, global: GlobalId) -> Outcome<Value> {
        match self.globals[global].value {
            Value::UNDEFINED => Err(self.undefined_variable(global)),
            value => Ok(value),
        }
    }

    fn undefined_variable(&mut self, global: GlobalId) -> Unwind {
        self.fail(&format!("Undefined variable '{}'.", self.program.globals[global]))
    }

    fn store_global(&mut self, id: GlobalId, value: Value) -> Outcome<()> {
        if self.globals[id].constant().is_some() {
            T::before_change(self, Belief::Constant(id))?;
            self.globals[id].has_changed = true;
        }
        self.globals[id].value = value;
        Ok(())
    }

    pub(super) fn print(&mut self, stream: Stream, value: Value) -> Outcome<()> {
        let mut line = self.text(value);
        line.push(b'\n');
        self.system.write(stream, &line).map_err(|_| self.fail("Can't write output."))
    }

    fn add(&mut self, site: SiteId) -> Outcome<()> {
        let (right, left) = (self.pop(), self.pop());
        let sum = if let (Some(left), Some(right)) = (left.as_number(), right.as_number()) {
            self.sites[site].saw_numbers = true;
            Value::from(left + right)
        } else {
            self.sites[site].saw_others = true;
            self.concatenate(left, right)?
        };
        self.stack.push(sum);
        Ok(())
    }

    /// `+` on anything but two numbers.
    pub(crate) fn concatenate(&mut self, left: Value, right: Value) -> Outcome<Value> {
        let Some((first, second)) = left.string_length().zip(right.string_length()) else {
            return Err(self.fail("Operands must be two numbers or two strings."));
        };
        let length = first + second;
        if length <= LONGEST_COPIED
            && let (Some(left), Some(right)) = (left.object().as_bytes(), right.object().as_bytes())
        {
            let mut joined = [0; LONGEST_COPIED];
            joined[..first].copy_from_slice(left);
            joined[first..length].copy_from_slice(right);
            return self.string(&joined[..length]);
        } else if first == 0 || second == 0 {
            return Ok(if first == 0 { right } else { left });
        } else if length > LONGEST_STRING {
            return Err(self.out_of_memory());
        } else if !self.has_ropes {
            T::before_change(self, Belief::NoRopes)?;
            self.has_ropes = true;
        }
        let parts = rope_of([left, right], [first, second]);
        self.stack.extend(parts);
        self.pack(Shape::ROPE, ROPE_LEFT, parts.len()).map(|()| self.pop())
    }

    /// Replaces the top `count` values by a new object that holds them, from word `first` on.
    pub(super) fn pack(&mut self, shape: Shape, first: usize, count: usize) -> Outcome<()> {
        let object = self.allocate(shape, first + count)?;
        for (index, value) in self.stack.drain(self.stack.len() - count..).enumerate() {
            object.set(first + index, value);
        }
        self.stack.push(object.into());
        Ok(())
    }

    pub(super) fn make_closure(&mut self, function: FunctionId) -> Outcome<()> {
        let captures = self.program.functions[function].captures as usize;
        self.pack(Shape::new(Kind::Closure, function.0), FIRST_CAPTURE, captures)
    }

    fn make_class(&mut self, declaration: DeclarationId) -> Outcome<()> {
        let source = &self.program.declarations[declaration];
        let base = self.stack.len() - source.methods.len() - 1;
        let words = self.classes.object_words((declaration, source), self.stack[base]);
        // If this collects what the class was to share, the same is made again, and needs the same room.
        let class = self.allocate(Shape::new(Kind::Class, 0), words)?;
        let (parent, closures) = (self.stack[base], &self.stack[base + 1..]);
        self.classes.define(class, (declaration, source), parent, closures);
        self.replace_from(base, class.into());
        Ok(())
    }
}
