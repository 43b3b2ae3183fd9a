//! The interpreter. As in CPython, each slot of a frame owns its value, and a call's operands stay on the
//! caller's stack until it returns.

use std::mem;

use ripcord_core::ir::Handler;

use super::generators::Sleep;
use super::machine::{Machine, Stop};
use super::program::{Function, Op};
use super::report::Ending;
use super::value::{Complaint, Value, types};

pub(super) struct Frame {
    pub(super) function: usize,
    pub(super) position: usize,
    /// The locals, the cells and the operand stack.
    pub(super) slots: Vec<Value>,
    pub(super) handlers: Vec<Handler>,
}

impl Frame {
    fn pop(&mut self) -> Value {
        self.slots.pop().expect("the assembler has checked the stack")
    }

    #[inline]
    pub(super) fn top(&self, count: usize) -> &[Value] {
        &self.slots[self.slots.len() - count..]
    }
}

/// How a frame has stopped running, if not by failing.
pub(super) enum Flow {
    Returned(Value),
    Yielded(Value, Sleep),
}

/// What the interpreter does after an instruction.
enum Next {
    Instruction,
    Position(usize),
    Return(Value),
    Yield(Value),
}

impl Machine<'_> {
    pub(super) fn call(&mut self, callee: Value, arguments: &[Value]) -> Result<Value, Stop> {
        if self.expect(callee, types::FUNCTION | types::BOUND)?.is(types::FUNCTION) {
            return self.call_function(callee.shape(), arguments);
        }
        self.call_function(callee.field(0).shape(), &[&[callee.field(1)], arguments].concat())
    }

    /// It borrows the arguments.
    pub(super) fn call_function(&mut self, number: usize, given: &[Value]) -> Result<Value, Stop> {
        let function = &self.program.functions[number];
        let skipped = function
            .defaults_given(given.len())
            .ok_or_else(|| self.complain(Complaint::WrongArguments))?;
        let arguments = [given, &self.world.defaults[number][skipped..]].concat();
        if function.is_generator {
            return self.create_generator(number, arguments);
        }
        match self.start(number, arguments)? {
            Flow::Returned(result) => Ok(result),
            Flow::Yielded(..) => unreachable!("only a generator yields"),
        }
    }

    pub(super) fn start(&mut self, function: usize, mut slots: Vec<Value>) -> Result<Flow, Stop> {
        if let Some(outcome) = self.start_compiled(function, &slots) {
            return outcome;
        }
        slots.iter().for_each(|&argument| _ = self.retain(argument));
        slots.resize(self.program.functions[function].base(), Value::NULL);
        self.run(Frame { function, position: 0, slots, handlers: Vec::new() }, Ok(()))
    }

    /// Runs a frame from its position, or from the failure of the instruction there.
    pub(super) fn run(
        &mut self,
        mut frame: Frame,
        mut outcome: Result<(), Stop>,
    ) -> Result<Flow, Stop> {
        let function = &self.program.functions[frame.function];
        if (&raw const frame).addr() < self.thread.stack().limit() {
            outcome = Err(self.die(Ending::TooDeep));
        }
        loop {
            if mem::replace(&mut outcome, Ok(())).is_err() {
                self.catch(function, &mut frame)?;
            }
            match self.step(function, &mut frame) {
                Ok(Next::Instruction) => frame.position += 1,
                Ok(Next::Position(target)) => {
                    let is_backward = target <= mem::replace(&mut frame.position, target);
                    if is_backward && let Some(outcome) = self.enter_loop(&mut frame) {
                        return outcome;
                    }
                }
                Ok(Next::Return(result)) => {
                    self.truncate(&mut frame, 0);
                    return Ok(Flow::Returned(result));
                }
                Ok(Next::Yield(value)) => {
                    return Ok(Flow::Yielded(value, Sleep::Interpreted(frame)));
                }
                Err(stop) => outcome = Err(stop),
            }
        }
    }

    /// Goes to the innermost handler, or empties the frame and fails.
    fn catch(&mut self, function: &Function, frame: &mut Frame) -> Result<(), Stop> {
        self.world.profiles[frame.function].note_failure(frame.position);
        let Some(handler) = frame.handlers.pop().filter(|_| self.fatality.is_none()) else {
            self.truncate(frame, 0);
            return Err(Stop);
        };
        self.truncate(frame, function.base() + handler.stack_height as usize);
        frame.slots.push(self.take_exception());
        frame.position = handler.position as usize;
        Ok(())
    }

    #[inline]
    fn truncate(&mut self, frame: &mut Frame, len: usize) {
        while frame.slots.len() > len {
            self.release(frame.pop());
        }
    }

    /// Replaces an instruction's operands with its result, if it has one.
    #[inline]
    pub(super) fn complete(&mut self, frame: &mut Frame, op: Op, result: Value) {
        let (taken, given) = op.traffic();
        self.truncate(frame, frame.slots.len() - taken);
        frame.slots.extend((given > 0).then_some(result));
    }

    fn overwrite(&mut self, slot: &mut Value, value: Value) {
        self.release(mem::replace(slot, value));
    }

    #[inline]
    fn step(&mut self, function: &Function, frame: &mut Frame) -> Result<Next, Stop> {
        let op = function.code[frame.position];
        if self.settings.threshold.is_some() {
            self.world.profiles[frame.function].observe(op, frame);
        }
        match op {
            Op::Return => return Ok(Next::Return(frame.pop())),
            Op::Yield => return Ok(Next::Yield(frame.pop())),
            Op::Raise | Op::Reraise => return Err(self.raise(frame.pop())),
            Op::Jump(target) => return Ok(Next::Position(target)),
            Op::Branch(truth, target) => {
                let condition = frame.pop();
                self.release(condition);
                if truth == (condition != Value::int(0) && condition != self.world.nil) {
                    return Ok(Next::Position(target));
                }
            }
            Op::Send(target) | Op::Throw(target) => {
                let (generator, value) = (frame.top(2)[0], frame.top(2)[1]);
                let (result, has_returned) =
                    self.resume(generator, value, matches!(op, Op::Throw(_)))?;
                self.complete(frame, op, result);
                if has_returned {
                    return Ok(Next::Position(target));
                }
            }
            Op::Try(target) => {
                let stack_height = (frame.slots.len() - function.base()) as u32;
                frame.handlers.push(Handler { position: target as u32, stack_height });
            }
            Op::EndTry => _ = frame.handlers.pop(),
            _ => self.compute(function, frame, op)?,
        }
        Ok(Next::Instruction)
    }

    #[inline]
    fn compute(&mut self, function: &Function, frame: &mut Frame, op: Op) -> Result<(), Stop> {
        let cell = |number: usize| frame.slots[function.locals + number];
        let result = match op {
            Op::Push(literal) => self.literal(literal)?,
            Op::Dup => self.retain(frame.top(1)[0]),
            Op::Get(local) => self.read(frame.slots[local])?,
            Op::Capture(number) => self.retain(cell(number)),
            Op::GetCell(number) => self.read(cell(number).field(0))?,
            Op::TakeCell(number) => cell(number)
                .replace_field(0, Value::NULL)
                .some()
                .ok_or_else(|| self.complain(Complaint::Unset))?,
            Op::NewCell | Op::Tuple(_) | Op::List(_) | Op::New(..) | Op::Bind => {
                let left = frame.slots.len() - op.traffic().0;
                let made = self.construct(op, &frame.slots[left..]);
                frame.slots.truncate(left);
                made?
            }
            Op::Method(name) => {
                let (function, value) = self.look_up(frame.top(1)[0], name)?;
                self.complete(frame, op, function);
                value
            }
            Op::Pop | Op::Set(_) | Op::Unset(_) | Op::Link(_) | Op::SetCell(_) => {
                return self.assign(function, frame, op);
            }
            _ => {
                let result = self.perform(op, frame.top(op.traffic().0))?;
                self.complete(frame, op, result);
                return Ok(());
            }
        };
        frame.slots.push(result);
        Ok(())
    }

    #[inline]
    fn assign(&mut self, function: &Function, frame: &mut Frame, op: Op) -> Result<(), Stop> {
        if let Op::Link(_) = op {
            self.expect(frame.top(1)[0], types::CELL)?;
        }
        let value = if let Op::Unset(_) = op { Value::NULL } else { frame.pop() };
        match op {
            Op::Set(local) | Op::Unset(local) => self.overwrite(&mut frame.slots[local], value),
            Op::Link(cell) => self.overwrite(&mut frame.slots[function.locals + cell], value),
            Op::SetCell(cell) => {
                self.release(frame.slots[function.locals + cell].replace_field(0, value))
            }
            _ => self.release(value),
        }
        Ok(())
    }
}
