//! Translates a function to IR. Nothing here retains or releases: a slot holds a value, overwriting a place is an
//! exchange, and the compiler does the rest.

mod calls;
mod control;
mod data;

use ripcord_core::frontend::FrameBuilder;
use ripcord_core::ir::Type::Counted;
use ripcord_core::ir::{Block, Builder, Site, TypeSet, Value};

use super::Unit;
use super::language::{Session, TOO_DEEP};
use super::profile::Feedback;
use super::schema::Vocabulary;
use crate::program::{Function, Op};
use crate::value::{self, types};

struct Translator<'a, 's, 'b> {
    b: FrameBuilder<'b>,
    session: &'a mut Session<'s>,
    names: &'s Vocabulary,
    number: usize,
    function: &'s Function,
    /// The block that a failure of the current instruction jumps to, still to be filled.
    catch: Option<Block>,
    /// What a generator suspends into.
    buffer: Option<Value>,
}

pub(super) fn translate(
    session: &mut Session<'_>,
    b: Builder<'_>,
    unit: Unit,
    slots: &[value::Value],
) {
    let (function, names) = (&session.program.functions[unit.function], session.names);
    let mut translator = Translator {
        buffer: b.parameters(Block::ENTRY).last().copied().filter(|_| function.is_generator),
        b: FrameBuilder::new(b, &function.flow, unit.function as u32, Counted),
        session,
        names,
        number: unit.function,
        function,
        catch: None,
    };
    translator.enter(unit, slots);
    translator.run();
}

impl<'s> Translator<'_, 's, '_> {
    /// A loop's entry moves the slots out of the interpreter's frame. It expects numbers where they are now, so
    /// that those can go round the loop unboxed.
    fn enter(&mut self, unit: Unit, slots: &[value::Value]) {
        self.b.check_stack(Site::stateless(TOO_DEEP));
        self.b.enter(unit.loop_start.unwrap_or(0), |b, slot| match unit.loop_start {
            Some(_) => {
                let frame = b.parameters(Block::ENTRY)[0];
                b.take(self.names.classes.caller, frame, (slot * size_of::<u64>()) as i32)
            }
            None if slot < self.function.parameters => {
                let argument = b.parameters(Block::ENTRY)[slot];
                b.has_type(argument, types::SOME);
                argument
            }
            None => b.constant(Counted, 0),
        });
        for (number, slot) in slots.iter().enumerate() {
            if slot.is(types::INT | types::REAL) && self.may_guess() {
                let value = self.b.local(number);
                self.expect(value, slot.ty());
            }
        }
    }

    fn run(&mut self) {
        let has_run = self.session.world.profiles[self.number].feedback[0].is_reached;
        while let Some(position) = self.b.next_instruction() {
            if has_run && !self.feedback().is_reached && self.may_guess() {
                let site = self.site();
                self.b.exit(site);
                continue;
            }
            self.instruction(self.function.code[position]);
            if let Some(block) = self.catch.take() {
                self.b.goto(position + 1);
                self.b.switch_to(block);
                self.catch();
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

    fn feedback(&self) -> &'s Feedback {
        &self.session.world.profiles[self.number].feedback[self.b.position()]
    }

    fn may_guess(&self) -> bool {
        !self.feedback().has_misled() && self.session.may_guess
    }

    /// An exit that runs the current instruction again in the interpreter.
    fn site(&mut self) -> Site {
        Site::at(self.b.state_before())
    }

    /// The current instruction's operands, which stay on the stack.
    fn operands(&mut self) -> Vec<Value> {
        let count = self.function.code[self.b.position()].traffic().0;
        (0..count).rev().map(|depth| self.b.peek(depth)).collect()
    }

    /// Replaces the operands with the result.
    fn finish(&mut self, result: Value) {
        let (taken, given) = self.function.code[self.b.position()].traffic();
        self.b.discard(taken);
        if given > 0 {
            self.b.push(result);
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
