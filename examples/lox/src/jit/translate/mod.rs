//! Translates bytecode to Ripcord's IR, one instruction at a time.
//!
//! Each slot of the interpreter's frame holds a boxed value, every guard exits to
//! the start of its instruction, every call is a call and every object is allocated. That is the
//! plainest translation. Ripcord inlines, removes the boxes, objects and repeated guards, and
//! remembers how to bring back at an exit what it has removed.

mod arithmetic;
mod cached;
mod calls;
mod control;
mod entry;
mod flow;
mod frame;
mod objects;

pub(super) use entry::translate;
use hashbrown::HashMap;
use ripcord_core::frontend::FrameBuilder;
use ripcord_core::ir::{Condition, Type, Value};

use self::control::Operand;
use super::Context;
use super::schema::{Declared, Surprise, type_of};
use super::unit::{Confidence, Unit};
use crate::bytecode::{GlobalId, Op, Position};
use crate::heap::{CELL_VALUE, FIRST_CAPTURE, Kind, Shape};
use crate::value::Value as Word;
use crate::vm::Belief;

/// The slots of a frame state that come before the interpreter's own.
pub(super) const CLOSURE_SLOT: usize = 0;
pub(super) const DEPTH_SLOT: usize = 1;
pub(super) const HIDDEN_SLOTS: usize = 2;

/// What a unit is translated as.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Function,
    /// It is specialized on the interpreter's top frame, which is at its start.
    Loop,
    Inlined,
}

struct Translator<'a, 'p> {
    b: FrameBuilder<'a>,
    vm: &'a Context<'p>,
    declared: &'a Declared,
    unit: &'a Unit,
    role: Role,
    confidence: Confidence,
    closure: Value,
    depth: Value,
    /// What the constants other than numbers are.
    known: HashMap<Value, Word>,
}

impl Translator<'_, '_> {
    fn body(&mut self) {
        let (program, code) = (self.vm.program, &self.unit.code);
        while let Some(position) = self.b.next_instruction() {
            self.b.set_position(program.lines[position.min(code.end as usize - 1)]);
            match program.code[position] {
                _ if !code.contains(&(position as Position)) => self.leave_loop(),
                Op::Jump(target) => self.b.goto(target as usize),
                Op::Loop(id) => self.repeat(id),
                Op::Branch(when, target) => self.branch(when, target, Operand::Popped),
                Op::ShortCircuit(when, target) => self.branch(when, target, Operand::Kept),
                Op::Return => self.return_top(),
                Op::Pop => self.b.discard(1),
                op => {
                    let Some(result) = self.compute(op) else { continue };
                    let (popped, pushed) = program.stack_effect(op);
                    self.b.discard(popped);
                    (0..pushed).for_each(|_| self.b.push(result));
                }
            }
        }
    }

    /// Builds `op`, and returns its result unless it always exits. The caller pops its operands.
    fn compute(&mut self, op: Op) -> Option<Value> {
        Some(match op {
            Op::Literal(literal) => self.constant(self.vm.literals[literal]),
            Op::Nil => self.constant(Word::NIL),
            Op::Boolean(truth) => self.constant(truth.into()),
            Op::GetLocal(slot) => self.b.local(slot as usize),
            Op::SetLocal(slot) => {
                let value = self.b.peek(0);
                self.b.set_local(slot as usize, value);
                value
            }
            Op::GetCapture(index) => {
                self.load(self.declared.captures, self.closure, FIRST_CAPTURE + index as usize)
            }
            Op::MakeCell => self.pack(Shape::CELL, self.declared.cells),
            Op::LoadCell => {
                let cell = self.b.peek(0);
                self.load(self.declared.cells, cell, CELL_VALUE)
            }
            Op::StoreCell => {
                let (value, cell) = (self.b.peek(1), self.b.peek(0));
                self.store(self.declared.cells, cell, CELL_VALUE, value);
                value
            }
            Op::Closure(function) => {
                let shape = Shape::new(Kind::Closure, function.0);
                self.pack(shape, self.declared.captures)
            }
            Op::GetGlobal(global) => self.get_global(global),
            Op::SetGlobal(global) => self.set_global(global)?,
            Op::GetProperty(site) | Op::GetSuper(site) => self.get_property(site)?,
            Op::SetProperty(site) => self.set_property(site)?,
            Op::Call(arguments, site) => self.call(arguments, site)?,
            Op::Invoke(arguments, site) | Op::InvokeSuper(arguments, site) => {
                self.invoke(arguments, site)?
            }
            Op::DefineGlobal(_) | Op::Print | Op::CheckSuperclass | Op::Class(_) => self.generic(),
            _ => self.arithmetic(op),
        })
    }

    fn assume(&mut self, belief: Belief) {
        let state = self.b.state_before();
        self.b.assume(belief.into(), state);
    }

    fn get_global(&mut self, id: GlobalId) -> Value {
        let global = &self.vm.globals[id];
        if let Some(word) = global.constant().filter(|_| self.confidence > Confidence::None) {
            self.assume(Belief::Constant(id));
            return self.constant(word);
        }
        let address = self.global_address(id);
        let value = self.load(self.declared.globals, address, 0);
        if global.defined().is_none() {
            let site = self.site(Surprise::Undefined);
            let is_defined =
                self.b.compare_immediate(Condition::NotEqual, value, Word::UNDEFINED.0);
            self.b.guard(is_defined, site);
        }
        value
    }

    fn set_global(&mut self, id: GlobalId) -> Option<Value> {
        if !self.vm.globals[id].has_changed {
            return self.never_run();
        }
        let (address, value) = (self.global_address(id), self.b.peek(0));
        self.store(self.declared.globals, address, 0, value);
        Some(value)
    }

    fn global_address(&mut self, id: GlobalId) -> Value {
        self.b.i64(&raw const self.vm.globals[id].value as i64)
    }

    /// Whether what has never run can be left out.
    fn is_bold(&self) -> bool {
        self.confidence == Confidence::Full
    }

    /// Builds an instruction about which feedback says nothing.
    fn never_run(&mut self) -> Option<Value> {
        if !self.is_bold() {
            return Some(self.generic());
        }
        let site = self.site(Surprise::NeverRun);
        self.b.exit(site);
        None
    }

    /// Has the VM perform the current instruction, whatever its operands are.
    fn generic(&mut self) -> Value {
        let position = self.b.position() as i32;
        let (position, context) = (self.b.i32(position), self.b.context());
        let arguments = [&[context, position, self.depth], &self.operands()[..]].concat();
        let state = self.state_in_call();
        self.b.call_at(self.declared.perform, &arguments, state)
    }

    fn constant(&mut self, word: Word) -> Value {
        if let Some(number) = word.as_number() {
            let raw = self.b.f64(number);
            return self.b.box_value(self.declared.number, raw);
        }
        let value = match word {
            Word::NIL => self.b.constant(Type::Traced, word.0),
            Word::TRUE | Word::FALSE => {
                let raw = self.b.bool(word.is_truthy());
                self.b.box_value(self.declared.boolean, raw)
            }
            _ => self.b.object(Type::Traced, word.0),
        };
        if !matches!(word, Word::TRUE | Word::FALSE) {
            self.b.has_type(value, type_of(word));
        }
        self.known.insert(value, word);
        value
    }

    fn known(&self, value: Value) -> Option<Word> {
        self.known.get(&value).copied()
    }
}
