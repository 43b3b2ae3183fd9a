//! Translates a function to IR. Nothing here retains or releases: a slot is a variable, overwriting a place is an
//! exchange, and the compiler does the rest.

mod calls;
mod control;
mod data;

use ripcord_core::ir::Type::Counted;
use ripcord_core::ir::{Block, Builder, Frame, Point, Site, State, TypeSet, Value, Variable};

use super::Unit;
use super::language::{Session, TOO_DEEP};
use super::profile::Feedback;
use super::schema::Vocabulary;
use crate::program::{Function, Op, Place};
use crate::value::{self, types};

struct Translator<'a, 's, 'b> {
    b: Builder<'b>,
    session: &'a mut Session<'s>,
    names: &'s Vocabulary,
    number: usize,
    function: &'s Function,
    /// One for each slot.
    variables: Vec<Variable>,
    frame: Frame,
    /// Whether a jump leads to each position, and the block of those that one has been translated for.
    is_target: Vec<bool>,
    blocks: Vec<Option<Block>>,
    pending: Vec<usize>,
    /// The blocks that a failure at a position jumps to, still to be filled.
    catches: Vec<(Block, usize)>,
    /// What a generator suspends into.
    buffer: Option<Value>,
    position: usize,
    /// How many slots are in use.
    len: usize,
}

pub(super) fn translate(
    session: &mut Session<'_>,
    mut b: Builder<'_>,
    unit: Unit,
    slots: &[value::Value],
) {
    let (function, names) = (&session.program.functions[unit.function], session.names);
    let tallest = function.places.iter().flatten().map(|place| place.height).max().unwrap_or(0);
    let variables: Vec<_> = (0..=function.base() + tallest).map(|_| b.variable(Counted)).collect();
    let mut is_target = vec![false; function.code.len()];
    function.code.iter().filter_map(|op| op.target()).for_each(|target| is_target[target] = true);
    let mut translator = Translator {
        frame: b.frame(&variables),
        buffer: b.parameters(Block::ENTRY).last().copied().filter(|_| function.is_generator),
        b,
        session,
        names,
        number: unit.function,
        function,
        variables,
        is_target,
        blocks: vec![None; function.code.len()],
        pending: Vec::new(),
        catches: Vec::new(),
        position: unit.loop_start.unwrap_or(0),
        len: 0,
    };
    translator.enter(unit, slots);
    translator.run();
}

impl<'s> Translator<'_, 's, '_> {
    /// A loop's entry moves the slots out of the interpreter's frame. It expects numbers where they are now, so
    /// that those can go round the loop unboxed.
    fn enter(&mut self, unit: Unit, slots: &[value::Value]) {
        self.b.check_stack(Site::stateless(TOO_DEEP));
        let parameters = self.b.parameters(Block::ENTRY).to_vec();
        for slot in 0..self.function.base() + self.place().height {
            let value = match unit.loop_start {
                Some(_) => self.b.take(
                    self.names.classes.caller,
                    parameters[0],
                    (slot * size_of::<u64>()) as i32,
                ),
                None if slot < self.function.parameters => {
                    self.typed(parameters[slot], types::SOME)
                }
                None => self.null(),
            };
            self.push(value);
        }
        for (number, slot) in slots.iter().enumerate() {
            if slot.is(types::INT | types::REAL) && self.may_guess() {
                let value = self.b.get(self.variables[number]);
                self.expect(value, slot.ty());
            }
        }
        let start = self.block_at(self.position);
        self.b.jump(start, &[]);
    }

    fn run(&mut self) {
        loop {
            if let Some((block, position)) = self.catches.pop() {
                self.position = position;
                self.b.switch_to(block);
                self.catch();
            } else if let Some(position) = self.pending.pop() {
                self.b.switch_to(self.blocks[position].expect("a pending position has a block"));
                self.fill(position);
            } else {
                return;
            }
        }
    }

    fn fill(&mut self, start: usize) {
        for position in start.. {
            if position > start && self.is_target[position] {
                let next = self.block_at(position);
                return self.b.jump(next, &[]);
            }
            self.position = position;
            self.len = self.function.base() + self.place().height;
            self.b.set_position(position as u32);
            let has_run = self.session.world.profiles[self.number].feedback[0].is_reached;
            if has_run && !self.feedback().is_reached && self.may_guess() {
                let state = self.state();
                return self.b.exit(state);
            }
            self.instruction(self.function.code[position]);
            if self.b.current_block().is_none() {
                return;
            }
        }
    }

    fn instruction(&mut self, op: Op) {
        match op {
            Op::Try(_) | Op::EndTry => {}
            Op::Jump(_) | Op::Branch(..) | Op::Return | Op::Raise | Op::Reraise => {
                self.transfer(op)
            }
            Op::Yield => self.suspend(),
            Op::Send(done) | Op::Throw(done) => self.resume(op, done),
            Op::Method(name) => self.look_up(name),
            _ => {
                let is_done =
                    self.move_slots(op).or_else(|| self.may_guess().then(|| self.speculate(op))?);
                is_done.unwrap_or_else(|| self.leave_to_runtime(op));
            }
        }
    }

    fn block_at(&mut self, position: usize) -> Block {
        *self.blocks[position].get_or_insert_with(|| {
            self.pending.push(position);
            self.b.block()
        })
    }

    fn place(&self) -> &'s Place {
        self.function.places[self.position].as_ref().expect("the position can be reached")
    }

    fn feedback(&self) -> &'s Feedback {
        &self.session.world.profiles[self.number].feedback[self.position]
    }

    fn may_guess(&self) -> bool {
        !self.feedback().has_misled() && self.session.may_guess
    }

    /// The frame at the current instruction, with the operands that are still on the stack.
    fn state(&mut self) -> State {
        let point = Point {
            locals: self.function.locals as u32,
            cells: self.function.cells as u32,
            handlers: &self.place().handlers,
            ..Point::new(self.number as u32, self.position as u32)
        };
        self.b.snapshot(point, self.frame, self.len)
    }

    fn site(&mut self) -> Site {
        Site::at(self.state())
    }

    fn push(&mut self, value: Value) {
        self.b.set(self.variables[self.len], value);
        self.len += 1;
    }

    fn pop(&mut self) -> Value {
        self.len -= 1;
        self.b.get(self.variables[self.len])
    }

    /// The current instruction's operands, which stay on the stack.
    fn operands(&mut self) -> Vec<Value> {
        let count = self.function.code[self.position].traffic().0;
        self.variables[self.len - count..self.len].iter().map(|&it| self.b.get(it)).collect()
    }

    /// Replaces the operands with the result.
    fn finish(&mut self, result: Value) {
        let (taken, given) = self.function.code[self.position].traffic();
        self.len -= taken;
        if given > 0 {
            self.push(result);
        }
    }

    fn typed(&mut self, value: Value, types: TypeSet) -> Value {
        self.b.has_type(value, types);
        value
    }

    fn null(&mut self) -> Value {
        self.b.constant(Counted, 0)
    }

    /// An immediate or an immortal object is a plain constant. Installed code keeps any other alive.
    fn constant(&mut self, value: value::Value) -> Value {
        let constant = match value.as_int() {
            Some(number) => {
                let raw = self.b.i32(number);
                return self.b.box_value(self.names.int, raw);
            }
            None if value.is(types::IMMORTAL) => self.b.constant(Counted, value.0),
            None => self.b.object(Counted, value.0),
        };
        self.typed(constant, value.ty())
    }
}
