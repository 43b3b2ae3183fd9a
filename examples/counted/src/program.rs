//! Assembled programs.

use ripcord_core::frontend::{BytecodeError, Flow, Shape};

#[derive(Clone, Copy, PartialEq, Debug)]
pub(super) enum Literal {
    Nil,
    Int(i32),
    Real(f64),
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(super) enum Binary {
    Add,
    Subtract,
    Multiply,
    Remainder,
    Less,
    Equal,
}

/// An instruction. A number is a local, a cell, a global, a class, a name, a count or a position.
#[derive(Clone, Copy, PartialEq, Debug)]
pub(super) enum Op {
    Push(Literal),
    Pop,
    Dup,
    Get(usize),
    Set(usize),
    Unset(usize),
    NewCell,
    Link(usize),
    Capture(usize),
    GetCell(usize),
    SetCell(usize),
    TakeCell(usize),
    GetGlobal(usize),
    SetGlobal(usize),
    Binary(Binary),
    Tuple(usize),
    List(usize),
    /// A class, and how many fields it has.
    New(usize, usize),
    Bind,
    GetItem,
    SetItem,
    Append,
    Length,
    GetField(usize),
    SetField(usize),
    Method(usize),
    Call(usize),
    CallMethod(usize),
    Return,
    Jump(usize),
    /// It jumps if the operand's truth is this.
    Branch(bool, usize),
    Try(usize),
    EndTry,
    Raise,
    Reraise,
    Yield,
    Send(usize),
    Throw(usize),
    Print,
    Collect,
}

impl Op {
    /// How many operands it takes off the stack, and how many it puts there.
    #[inline]
    pub(super) fn traffic(self) -> (usize, usize) {
        use Op::*;
        match self {
            Unset(_) | Jump(_) | Try(_) | EndTry | Collect => (0, 0),
            Push(_) | Get(_) | NewCell | Capture(_) | GetCell(_) | TakeCell(_) | GetGlobal(_) => {
                (0, 1)
            }
            Pop | Set(_) | Link(_) | SetCell(_) | SetGlobal(_) | Return | Branch(..) | Raise
            | Reraise | Print => (1, 0),
            Length | GetField(_) | Yield => (1, 1),
            Dup | Method(_) => (1, 2),
            Append | SetField(_) => (2, 0),
            Binary(_) | Bind | GetItem | Send(_) | Throw(_) => (2, 1),
            SetItem => (3, 0),
            Tuple(count) | List(count) | New(_, count) => (count, 1),
            Call(count) => (1 + count, 1),
            CallMethod(count) => (2 + count, 1),
        }
    }

    pub(super) fn target_mut(&mut self) -> Option<&mut usize> {
        use Op::*;
        match self {
            Jump(target) | Branch(_, target) | Try(target) | Send(target) | Throw(target) => {
                Some(target)
            }
            _ => None,
        }
    }

    pub(super) fn target(mut self) -> Option<usize> {
        self.target_mut().copied()
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Function {
    pub(super) name: String,
    pub(super) is_generator: bool,
    pub(super) parameters: usize,
    /// Of the last parameters.
    pub(super) defaults: Vec<Literal>,
    /// The parameters are the first.
    pub(super) locals: usize,
    pub(super) cells: usize,
    pub(super) code: Vec<Op>,
    pub(super) flow: Flow,
}

impl Function {
    /// Checks that all paths agree on the stack and the handlers. A slot owns its value until it is overwritten, whether or not
    /// anything reads it.
    pub(super) fn analyse(&self) -> Result<Flow, BytecodeError> {
        let shape = Shape::new(self.code.len(), self.locals);
        Flow::new(Shape { cells: self.cells, all_live: true, ..shape }, |position, op| {
            let (taken, given) = self.code[position].traffic();
            op.pops(taken).pushes(given);
            match self.code[position] {
                Op::Jump(target) => op.jumps_to(target),
                Op::Branch(_, target) | Op::Send(target) | Op::Throw(target) => {
                    op.branches_to(target)
                }
                Op::Try(handler) => op.enters_try(handler, 1),
                Op::EndTry => op.leaves_try(),
                Op::Return | Op::Raise | Op::Reraise => op.ends(),
                _ => op,
            };
        })
    }

    /// Where the operand stack starts among a frame's slots.
    pub(super) fn base(&self) -> usize {
        self.locals + self.cells
    }

    /// How many of the defaults a call with so many arguments does not need, if it can be made.
    pub(super) fn defaults_given(&self, arguments: usize) -> Option<usize> {
        self.defaults.len().checked_sub(self.parameters.checked_sub(arguments)?)
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Class {
    pub(super) name: String,
    pub(super) fields: Vec<usize>,
    /// Each name, and its function.
    pub(super) methods: Vec<(usize, usize)>,
    pub(super) finalizer: Option<usize>,
}

impl Class {
    pub(super) fn field(&self, name: usize) -> Option<usize> {
        self.fields.iter().position(|&field| field == name)
    }

    pub(super) fn method(&self, name: usize) -> Option<usize> {
        self.methods.iter().find(|method| method.0 == name).map(|method| method.1)
    }
}

/// A program for the counted machine.
#[derive(Clone, Debug, Default)]
pub struct Program {
    pub(super) functions: Vec<Function>,
    pub(super) classes: Vec<Class>,
    /// The function that each starts out as, if any.
    pub(super) globals: Vec<Option<usize>>,
    pub(super) main: usize,
}
