//! The stack bytecode that the interpreter runs and the JIT translates.
//!
//! All functions share one instruction vector, so a position names its function, its line and its
//! feedback. A frame is one run of slots: the receiver or callee, the arguments, the locals, and the
//! pending operands. Its height depends only on the position, so a frame can be rebuilt anywhere.

use alloc::string::String;
use alloc::vec::Vec;
use core::ops::Range;

use crate::error::TraceLine;
use crate::table::{Table, ids};

ids! {
    FunctionId;
    GlobalId;
    LoopId;
    /// A class declaration, which makes a new class each time it runs.
    DeclarationId;
    /// A number or string written in the source.
    LiteralId;
    /// The name of a field or a method.
    Symbol;
    /// An instruction that gathers feedback.
    SiteId;
}

/// An index into [`Program::code`].
pub(crate) type Position = u32;

/// One instruction. Each comment shows the operands that it pops, then what it pushes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Op {
    Literal(LiteralId),
    Nil,
    Boolean(bool),
    Pop,
    GetLocal(u32),
    /// `value -> value`
    SetLocal(u32),
    GetCapture(u32),
    /// `value -> cell`
    MakeCell,
    /// `cell -> value`
    LoadCell,
    /// `value cell -> value`
    StoreCell,
    GetGlobal(GlobalId),
    /// `value -> value`
    SetGlobal(GlobalId),
    /// `value ->`
    DefineGlobal(GlobalId),
    /// `instance -> value`
    GetProperty(SiteId),
    /// `instance value -> value`
    SetProperty(SiteId),
    /// `instance superclass -> bound method`
    GetSuper(SiteId),
    Equal(SiteId),
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Add(SiteId),
    Subtract,
    Multiply,
    Divide,
    Negate,
    Not,
    Print,
    Jump(Position),
    /// Pops a value, and jumps if its truth is the one given.
    Branch(bool, Position),
    /// Like `Branch`, but leaves the value on the stack when it jumps.
    ShortCircuit(bool, Position),
    /// Jumps back to the start of the loop.
    Loop(LoopId),
    /// `callee arguments -> result`
    Call(u8, SiteId),
    /// `instance arguments -> result`
    Invoke(u8, SiteId),
    /// `instance arguments superclass -> result`
    InvokeSuper(u8, SiteId),
    /// `captures -> closure`
    Closure(FunctionId),
    /// `superclass -> superclass`
    CheckSuperclass,
    /// `superclass-or-nil methods -> class`
    Class(DeclarationId),
    Return,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum FunctionKind {
    Script,
    Function,
    Method,
    Initializer,
}

pub(crate) struct Function {
    pub(crate) name: String,
    pub(crate) kind: FunctionKind,
    pub(crate) arity: u8,
    pub(crate) captures: u32,
    pub(crate) code: Range<Position>,
    /// The most slots that a frame ever holds.
    pub(crate) frame_size: usize,
    /// For traces: each variable's name and slot, and where it is in scope.
    pub(crate) locals: Vec<(String, usize, Range<Position>)>,
}

impl Function {
    pub(crate) fn has_receiver(&self) -> bool {
        matches!(self.kind, FunctionKind::Method | FunctionKind::Initializer)
    }

    /// The slots that a caller fills. A plain function never reads the first one, its callee.
    pub(crate) fn parameters(&self) -> Range<usize> {
        usize::from(!self.has_receiver())..usize::from(self.arity) + 1
    }
}

pub(crate) struct Declaration {
    pub(crate) name: String,
    pub(crate) methods: Vec<Symbol>,
    /// The fields that its methods assign through `this`: a first guess at the size of an instance.
    pub(crate) fields: Vec<Symbol>,
}

pub(crate) enum Literal {
    Number(f64),
    String(String),
}

/// The name of initializers, which every program knows.
pub(crate) const INIT: Symbol = Symbol(0);

/// A compiled source file.
#[derive(Default)]
pub(crate) struct Program {
    pub(crate) code: Vec<Op>,
    pub(crate) lines: Vec<u32>,
    /// In the order in which they end, so the script is last.
    pub(crate) functions: Table<FunctionId, Function>,
    pub(crate) declarations: Table<DeclarationId, Declaration>,
    pub(crate) loops: Table<LoopId, Range<Position>>,
    pub(crate) literals: Table<LiteralId, Literal>,
    pub(crate) globals: Table<GlobalId, String>,
    pub(crate) symbols: Table<Symbol, String>,
    /// The property that each site names, if it names one.
    pub(crate) sites: Table<SiteId, Option<Symbol>>,
}

impl Program {
    pub(crate) fn script(&self) -> FunctionId {
        FunctionId(self.functions.len() as u32 - 1)
    }

    pub(crate) fn instructions(&self, code: &Range<Position>) -> &[Op] {
        &self.code[code.start as usize..code.end as usize]
    }

    pub(crate) fn function_at(&self, position: Position) -> FunctionId {
        FunctionId(self.functions.partition_point(|function| function.code.end <= position) as u32)
    }

    pub(crate) fn trace_line(&self, position: Position) -> TraceLine {
        let function = &self.functions[self.function_at(position)];
        TraceLine {
            line: self.lines[position as usize],
            function: (function.kind != FunctionKind::Script).then(|| function.name.clone()),
        }
    }

    /// How many values `op` pops, and how many it then pushes if it does not jump.
    pub(crate) fn stack_effect(&self, op: Op) -> (usize, usize) {
        use Op::*;
        match op {
            Jump(_) | Loop(_) => (0, 0),
            Literal(_) | Nil | Boolean(_) | GetLocal(_) | GetCapture(_) | GetGlobal(_) => (0, 1),
            Pop | DefineGlobal(_) | Print | Branch(..) | ShortCircuit(..) | Return => (1, 0),
            SetLocal(_) | MakeCell | LoadCell | SetGlobal(_) | GetProperty(_) => (1, 1),
            Negate | Not | CheckSuperclass => (1, 1),
            StoreCell | SetProperty(_) | GetSuper(_) => (2, 1),
            Equal(_) | Less | LessOrEqual | Greater | GreaterOrEqual => (2, 1),
            Add(_) | Subtract | Multiply | Divide => (2, 1),
            Call(arguments, _) | Invoke(arguments, _) => (usize::from(arguments) + 1, 1),
            InvokeSuper(arguments, _) => (usize::from(arguments) + 2, 1),
            Closure(function) => (self.functions[function].captures as usize, 1),
            Class(declaration) => (self.declarations[declaration].methods.len() + 1, 1),
        }
    }
}
