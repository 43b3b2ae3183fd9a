//! A function as a front end would see it: a flat list of steps over 64-bit integers and variables.
//!
//! Replaying it is one loop with no look-up but indexing, so it adds little to either compiler's time,
//! and the same to both.

/// How many parameters a function has. Every function returns one word.
pub(crate) const PARAMETERS: usize = 3;
/// How many functions of the runtime there are to call. The `n`th takes `n + 1` arguments.
pub(crate) const CALLEES: usize = 3;

/// A value: the parameters, and then the results of the steps that have one, in order.
#[derive(Clone, Copy, PartialEq, Debug)]
pub(crate) struct Operand(pub(crate) usize);

#[derive(Clone, Copy, PartialEq, Debug)]
pub(crate) struct Local(pub(crate) usize);

/// A block other than the entry.
#[derive(Clone, Copy, PartialEq, Debug)]
pub(crate) struct Label(pub(crate) usize);

#[derive(Clone, Copy, PartialEq, Debug)]
pub(crate) enum Operator {
    Add,
    Subtract,
    Multiply,
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
}

#[derive(Clone, Copy, PartialEq, Debug)]
pub(crate) enum Relation {
    Equal,
    Less,
    Below,
}

#[derive(Clone, PartialEq, Debug)]
pub(crate) enum Step {
    Constant(i64),
    Get(Local),
    Set(Local, Operand),
    Binary(Operator, Operand, Operand),
    Compare(Relation, Operand, Operand),
    Load {
        base: Operand,
        offset: i32,
    },
    Store {
        base: Operand,
        offset: i32,
        value: Operand,
    },
    /// Calls the function that takes this many arguments, which may read and write any memory.
    Call(Vec<Operand>),
    /// Unless the condition holds, leaves for the interpreter with the value of every local.
    Guard {
        condition: Operand,
        position: u32,
    },
    /// Starts a block, all of whose predecessors have been seen.
    Start(Label),
    /// Starts a block that a later [`Step::Repeat`] jumps back to.
    StartLoop(Label),
    Jump(Label),
    Repeat(Label),
    Branch {
        condition: Operand,
        if_true: Label,
        if_false: Label,
    },
    Return(Operand),
}

impl Step {
    /// Constants, uses of variables and the starts of blocks are not counted as instructions.
    pub(crate) fn is_instruction(&self) -> bool {
        use Step::{Constant, Get, Set, Start, StartLoop};
        !matches!(self, Constant(_) | Get(_) | Set(..) | Start(_) | StartLoop(_))
    }
}

/// A function, in a form that belongs to neither compiler.
#[derive(Clone, PartialEq, Debug, Default)]
pub struct Description {
    pub(crate) steps: Vec<Step>,
    pub(crate) locals: usize,
    pub(crate) labels: usize,
    pub(crate) instructions: usize,
}

/// A call's arguments, without allocating. Past their number, the first repeats.
pub(crate) fn gather<T: Copy>(operands: &[Operand], values: &[T]) -> [T; CALLEES] {
    std::array::from_fn(|number| values[operands.get(number).unwrap_or(&operands[0]).0])
}
