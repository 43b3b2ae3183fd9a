//! A register machine whose values are a tag and a payload, with its interpreter and its JIT. docs/frontend.md quotes it.

use ripcord_core::frontend::{BytecodeError, Flow, FrameBuilder, Shape};
use ripcord_core::ir::Type::{I32, I64};
use ripcord_core::ir::*;

#[derive(Clone, Copy, PartialEq, Debug)]
#[repr(C)]
pub(crate) struct Tagged {
    pub(crate) tag: u64,
    pub(crate) payload: i64,
}

pub(crate) const INTEGER: u64 = 1;
/// It counts as 1000 more than its payload, and compiled code does not expect it.
pub(crate) const LARGE: u64 = 2;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Op {
    Load {
        to: usize,
        value: Tagged,
    },
    Move {
        to: usize,
        from: usize,
    },
    Add {
        to: usize,
        from: usize,
    },
    /// A division by zero throws to `handler`.
    Divide {
        to: usize,
        by: usize,
        handler: usize,
    },
    Call {
        function: usize,
        register: usize,
    },
    JumpIfLess {
        left: usize,
        right: usize,
        target: usize,
    },
    Jump {
        target: usize,
    },
    Return {
        from: usize,
    },
}

use Op::*;

pub(crate) struct Routine {
    pub(crate) code: Vec<Op>,
    pub(crate) registers: usize,
    pub(crate) flow: Flow,
}

fn analyse(code: &[Op], registers: usize) -> Result<Flow, BytecodeError> {
    Flow::new(Shape::new(code.len(), registers), |position, op| {
        match code[position] {
            Load { to, .. } => op.writes(to),
            Move { to, from } => op.reads(from).writes(to),
            Add { to, from } => op.reads(to).reads(from).writes(to),
            Divide { to, by, handler } => {
                op.caught_at(handler, 0, 0).reads(to).reads(by).writes(to)
            }
            Call { register, .. } => op.reads(register).writes(register),
            JumpIfLess { left, right, target } => op.reads(left).reads(right).branches_to(target),
            Jump { target } => op.jumps_to(target),
            Return { from } => op.reads(from).ends(),
        };
    })
}

impl Routine {
    pub(crate) fn new(code: Vec<Op>, registers: usize) -> Self {
        Self { flow: analyse(&code, registers).unwrap(), code, registers }
    }
}

/// A register without a value must not be read.
pub(crate) type Registers = Vec<Option<Tagged>>;

pub(crate) struct Program {
    pub(crate) routines: Vec<Routine>,
    pub(crate) schema: Schema,
    /// Beside the routines. They are always inlined.
    callees: Vec<Callee>,
}

pub(crate) fn integer(payload: i64) -> Tagged {
    Tagged { tag: INTEGER, payload }
}

impl Program {
    pub(crate) fn new(routines: Vec<Routine>) -> Self {
        let mut schema = Schema::new();
        let declare = |number| {
            let (name, signature) =
                (format!("routine{number}"), Signature::new(&[I32, I64], &[I32, I64]));
            schema.declare(Declaration::new(&name, signature, Target::Native(1))).unwrap()
        };
        Self { callees: (0..routines.len()).map(declare).collect(), routines, schema }
    }

    /// Shows `observe` each instruction of the routine itself.
    pub(crate) fn interpret(
        &self,
        function: usize,
        mut position: usize,
        mut r: Registers,
        observe: &mut dyn FnMut(usize, &Registers),
    ) -> Tagged {
        let number = |value: Option<Tagged>| match value.expect("a dead register is not read") {
            Tagged { tag: INTEGER, payload } => payload,
            Tagged { payload, .. } => payload.wrapping_add(1000),
        };
        loop {
            observe(position, &r);
            position += 1;
            match self.routines[function].code[position - 1] {
                Load { to, value } => r[to] = Some(value),
                Move { to, from } => r[to] = r[from],
                Add { to, from } => {
                    r[to] = Some(integer(number(r[to]).wrapping_add(number(r[from]))))
                }
                Divide { by, handler, .. } if number(r[by]) == 0 => position = handler,
                Divide { to, by, .. } => {
                    r[to] = Some(integer(number(r[to]).wrapping_div(number(r[by]))))
                }
                Call { function, register } => {
                    let arguments = vec![r[register]; self.routines[function].registers];
                    r[register] = Some(self.interpret(function, 0, arguments, &mut |_, _| {}));
                }
                JumpIfLess { left, right, .. } if number(r[left]) >= number(r[right]) => {}
                JumpIfLess { target, .. } | Jump { target } => position = target,
                Return { from } => return r[from].expect("a dead register is not read"),
            }
        }
    }

    /// Builds a unit that takes the address of the interpreter's registers, and goes on from `position`.
    pub(crate) fn unit(&self, function: usize, position: usize) -> Function {
        let (mut unit, flow) = (Function::new(), &self.routines[function].flow);
        let b = unit.build(&self.schema, "unit", &Signature::new(&[I64], &[I32, I64]));
        let mut b = FrameBuilder::new(b, flow, function as u32, [I32, I64]);
        let registers = b.parameters(Block::ENTRY)[0];
        b.enter(position, |b, register| {
            let offset = (register * size_of::<Tagged>()) as i32;
            [(I32, offset), (I64, offset + 8)]
                .map(|(ty, at)| b.load(ty, AliasClass::ANY, registers, at))
        });
        self.translate(&mut b, &self.routines[function].code);
        unit
    }

    fn translate(&self, b: &mut FrameBuilder<'_, [Type; 2]>, code: &[Op]) {
        while let Some(position) = b.next_instruction() {
            match code[position] {
                Move { to, from } => {
                    let value = b.local(from);
                    b.set_local(to, value);
                }
                Add { to, from } => {
                    let (left, right) = (expect_integer(b, to), expect_integer(b, from));
                    let sum = [b.constant(I32, INTEGER), b.add(left, right)];
                    b.set_local(to, sum);
                }
                JumpIfLess { left, right, target } => {
                    let (left, right) = (expect_integer(b, left), expect_integer(b, right));
                    let is_less = b.compare(Condition::Less, left, right);
                    b.goto_if(is_less, target);
                }
                Jump { target } => b.goto(target),
                Return { from } => {
                    let result = b.local(from);
                    b.ret(&result);
                }
                Load { to, value } => {
                    let value = [b.constant(I32, value.tag), b.i64(value.payload)];
                    b.set_local(to, value);
                }
                Divide { to, by, .. } => {
                    let (dividend, divisor) = (expect_integer(b, to), expect_integer(b, by));
                    let (throws, divides) = (b.cold_block(), b.block());
                    let is_zero = b.compare_immediate(Condition::Equal, divisor, 0);
                    b.branch(is_zero, throws, divides);
                    b.switch_to(throws);
                    b.goto_handler(&[]);
                    b.switch_to(divides);
                    let quotient =
                        [b.constant(I32, INTEGER), b.binary(Opcode::SignedDiv, dividend, divisor)];
                    b.set_local(to, quotient);
                }
                Call { function, register } => {
                    let (argument, state) = (b.local(register), b.state_now());
                    let tag = b.call_at(self.callees[function], &argument, state);
                    let result = [tag, b.second_result(tag)];
                    b.set_local(register, result);
                }
            }
        }
    }
}

fn expect_integer(b: &mut FrameBuilder<'_, [Type; 2]>, register: usize) -> Value {
    let ([tag, payload], state) = (b.local(register), b.state_before());
    let is_integer = b.compare_immediate(Condition::Equal, tag, INTEGER);
    b.guard(is_integer, state);
    payload
}

impl Language for &Program {
    fn describe(&mut self, _: Callee) -> Option<CalleeInfo> {
        Some(CalleeInfo::new(2))
    }

    /// Every register starts as the argument.
    fn build(&mut self, b: Builder<'_>, request: InlineRequest<'_>) {
        let function = self.callees.iter().position(|&callee| callee == request.callee).unwrap();
        let Routine { code, flow, .. } = &self.routines[function];
        let mut b = FrameBuilder::new(b, flow, function as u32, [I32, I64]);
        b.enter(0, |b, _| [0, 1].map(|word| b.parameters(Block::ENTRY)[word]));
        self.translate(&mut b, code);
    }
}
