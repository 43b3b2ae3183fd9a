//! Translates bytecode to Ripcord's IR, one instruction at a time.
//!
//! Each slot of the interpreter's frame is a variable that holds a boxed value, and every guard exits
//! to the start of its instruction. That is the plainest translation: Ripcord builds the SSA, removes
//! the boxes and the repeated guards, and remembers how to box at an exit what it has left unboxed.

mod arithmetic;
mod calls;
mod entry;
mod objects;

use alloc::vec::Vec;

pub(super) use entry::{translate, translate_fallback};
use hashbrown::{HashMap, HashSet};
use ripcord_core::ir::{
    Assumption, Block, Builder, Condition, Frame, Opcode, Point, Reason, Site, State, Type, Value,
    Variable,
};

use super::Context;
use super::schema::{Declared, Surprise};
use super::unit::{Confidence, LEFT_LOOP, Unit, UnitId};
use crate::bytecode::{GlobalId, Op, Position};
use crate::heap::{CELL_VALUE, FIRST_CAPTURE, Kind, Shape};
use crate::value::Value as Word;

/// The slots of a frame state that come before the interpreter's own.
pub(super) const CLOSURE_SLOT: usize = 0;
pub(super) const DEPTH_SLOT: usize = 1;
pub(super) const HIDDEN_SLOTS: usize = 2;

struct Translator<'a, 'p> {
    b: Builder<'a>,
    vm: &'a Context<'p>,
    declared: &'a Declared,
    id: UnitId,
    unit: &'a Unit,
    confidence: Confidence,
    closure: Value,
    depth: Value,
    frame: Frame,
    slots: Vec<Variable>,
    /// One entry for each slot in use. It holds the value of a pending operand where only one can
    /// arrive, which keeps constants recognizable from one block to the next.
    stack: Vec<Option<Value>>,
    /// The targets of the jumps seen so far.
    blocks: HashMap<Position, Block>,
    position: Position,
    /// The frame before the current instruction.
    state: State,
}

impl Translator<'_, '_> {
    fn body(&mut self) {
        let (program, code) = (self.vm.program, self.unit.code.clone());
        let loop_start = |position: Position| match program.code[position as usize] {
            Op::Loop(id) => Some(program.loops[id].start),
            _ => None,
        };
        let loop_starts: HashSet<Position> = code.clone().filter_map(loop_start).collect();
        for position in code.clone() {
            if loop_starts.contains(&position) && self.b.current_block().is_some() {
                self.block_at(position);
            }
            let op = program.code[position as usize];
            let (popped, pushed) = program.stack_effect(op);
            let result = if self.arrive_at(position) { self.instruction(op) } else { None };
            self.stack.truncate(self.stack.len() - popped);
            if pushed == 1 {
                self.push(result.filter(|_| self.b.current_block().is_some()));
            }
        }
        if self.arrive_at(code.end) {
            self.leave_loop();
        }
    }

    /// Starts on the instruction at `position`. False if nothing reaches it.
    fn arrive_at(&mut self, position: Position) -> bool {
        self.position = position;
        self.b.set_position(self.vm.program.lines[position.min(self.unit.code.end - 1) as usize]);
        if let Some(&block) = self.blocks.get(&position) {
            if self.b.current_block().is_some() {
                self.b.jump(block, &[]);
            }
            self.b.switch_to(block);
            // An `and` or an `or` may arrive with a value of its own on top.
            self.stack.pop();
            self.stack.push(None);
        }
        let is_reached = self.b.current_block().is_some();
        if is_reached {
            let point = Point::new(self.id.0, position);
            self.state = self.b.snapshot(point, self.frame, HIDDEN_SLOTS + self.stack.len());
        }
        is_reached
    }

    /// Builds `op`, and returns what it pushes. The caller pops its operands.
    fn instruction(&mut self, op: Op) -> Option<Value> {
        Some(match op {
            Op::Literal(literal) => self.constant(self.vm.literals[literal]),
            Op::Nil => self.constant(Word::NIL),
            Op::Boolean(truth) => self.constant(truth.into()),
            Op::GetLocal(slot) => self.b.get(self.slots[slot as usize]),
            Op::SetLocal(slot) => {
                let value = self.peek(0);
                self.b.set(self.slots[slot as usize], value);
                value
            }
            Op::GetCapture(index) => {
                self.load(self.declared.captures, self.closure, FIRST_CAPTURE + index as usize)
            }
            Op::MakeCell => self.pack(Shape::CELL, self.declared.cells, CELL_VALUE),
            Op::LoadCell => {
                let cell = self.peek(0);
                self.load(self.declared.cells, cell, CELL_VALUE)
            }
            Op::StoreCell => {
                let (value, cell) = (self.peek(1), self.peek(0));
                self.store(self.declared.cells, cell, CELL_VALUE, value);
                value
            }
            Op::Closure(function) => {
                let shape = Shape::new(Kind::Closure, function.0);
                self.pack(shape, self.declared.captures, FIRST_CAPTURE)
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
            Op::Pop => return None,
            Op::Jump(_) | Op::Branch(..) | Op::ShortCircuit(..) | Op::Loop(_) | Op::Return => {
                self.control(op);
                return None;
            }
            _ => self.arithmetic(op),
        })
    }

    fn control(&mut self, op: Op) {
        match op {
            Op::Jump(target) => self.jump_to(target),
            Op::Loop(id) => self.jump_to(self.vm.program.loops[id].start),
            Op::Branch(when, target) | Op::ShortCircuit(when, target) => {
                let (is_falsy, taken, next) =
                    (self.is_falsy(), self.block_at(target), self.b.block());
                match when {
                    false => self.b.branch(is_falsy, taken, next),
                    true => self.b.branch(is_falsy, next, taken),
                }
                self.b.switch_to(next);
            }
            _ if self.unit.is_loop() => self.leave_loop(),
            _ => {
                let result = self.peek(0);
                self.b.ret(&[result]);
            }
        }
    }

    fn block_at(&mut self, position: Position) -> Block {
        *self.blocks.entry(position).or_insert_with(|| self.b.block())
    }

    fn jump_to(&mut self, position: Position) {
        let block = self.block_at(position);
        self.b.jump(block, &[]);
    }

    /// Hands the frame back to the interpreter, which runs whatever follows the loop.
    fn leave_loop(&mut self) {
        self.b.exit(Site::at(self.state).because(LEFT_LOOP));
    }

    fn get_global(&mut self, id: GlobalId) -> Value {
        let global = &self.vm.globals[id];
        if let Some(word) = global.constant() {
            self.b.assume(Assumption(id.0), self.state);
            return self.constant(word);
        }
        let address = self.global_address(id);
        let value = self.load(self.declared.globals, address, 0);
        if global.defined().is_none() {
            let undefined = self.constant(Word::UNDEFINED);
            let is_defined = self.b.compare(Condition::NotEqual, value, undefined);
            self.b.guard(is_defined, self.site(Surprise::Undefined));
        }
        value
    }

    fn set_global(&mut self, id: GlobalId) -> Option<Value> {
        if !self.vm.globals[id].has_changed {
            return self.never_run();
        }
        let (address, value) = (self.global_address(id), self.peek(0));
        self.store(self.declared.globals, address, 0, value);
        Some(value)
    }

    fn global_address(&mut self, id: GlobalId) -> Value {
        self.b.i64(&raw const self.vm.globals[id].value as i64)
    }

    /// Builds an instruction about which feedback says nothing.
    fn never_run(&mut self) -> Option<Value> {
        if self.confidence < Confidence::Full {
            return Some(self.generic());
        }
        self.b.exit(self.site(Surprise::NeverRun));
        None
    }

    /// Has the VM perform the current instruction, whatever its operands are.
    fn generic(&mut self) -> Value {
        let (position, context) = (self.b.i32(self.position as i32), self.b.context());
        let arguments = [&[context, position, self.depth], &self.operands()[..]].concat();
        let state = self.line_only();
        self.b.call_at(self.declared.perform, &arguments, state)
    }

    /// The state for a call. Only an error trace reads it, so it keeps no slot alive.
    fn line_only(&mut self) -> State {
        self.b.state(Point::new(self.id.0, self.position), &[])
    }

    /// An exit that runs the current instruction again in the interpreter.
    fn site(&self, surprise: Surprise) -> Site {
        Site::at(self.state).because(Reason::Guard).described(self.declared.describe(surprise))
    }

    fn constant(&mut self, word: Word) -> Value {
        match (word.as_number(), word.as_object()) {
            (Some(number), _) => {
                let raw = self.b.f64(number);
                self.b.box_value(self.declared.number, raw)
            }
            (_, Some(_)) => self.b.object(Type::Traced, word.0),
            _ => self.b.constant(Type::Traced, word.0),
        }
    }

    /// What a value is, if it is a constant other than a number.
    fn known(&self, value: Value) -> Option<Word> {
        let instruction = &self.b.function()[value];
        matches!(instruction.opcode, Opcode::Constant | Opcode::Object)
            .then(|| Word(instruction.bits()))
    }

    fn push(&mut self, value: Option<Value>) {
        if let Some(value) = value {
            self.b.set(self.slots[self.stack.len()], value);
        }
        self.stack.push(value);
    }

    fn peek(&mut self, distance: usize) -> Value {
        let slot = self.stack.len() - 1 - distance;
        self.stack[slot].unwrap_or_else(|| self.b.get(self.slots[slot]))
    }

    /// The operands of the current instruction, deepest first.
    fn operands(&mut self) -> Vec<Value> {
        let program = self.vm.program;
        let (count, _) = program.stack_effect(program.code[self.position as usize]);
        (0..count).rev().map(|distance| self.peek(distance)).collect()
    }

    /// Goes on in a new block if `condition` holds.
    fn continue_if(&mut self, condition: Value, otherwise: Block) {
        let next = self.b.block();
        self.b.branch(condition, next, otherwise);
        self.b.switch_to(next);
    }

    /// Ends the current block, if it is still open, by handing `result` to `join`.
    fn jump_with(&mut self, join: &mut Option<Block>, result: Option<Value>) {
        if let Some(result) = result {
            let join = *join.get_or_insert_with(|| self.b.block_with(&[Type::Traced]));
            self.b.jump(join, &[result]);
        }
    }

    /// Goes on from `join`, if anything led there.
    fn resume_at(&mut self, join: Option<Block>) -> Option<Value> {
        self.b.switch_to(join?);
        Some(self.b.parameters(join?)[0])
    }
}
