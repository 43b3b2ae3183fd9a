//! A function as it was written: its names stand for nothing yet, and its constants have no type.

use alloc::boxed::Box;
use alloc::string::String;
use alloc::vec::Vec;

use super::cursor::{Global, Word};
use crate::ir::text::Location;
use crate::ir::text::constant::Literal;
use crate::ir::{Assumption, Check, Handler, Instruction, Reason, Signature, Type};

pub(super) struct Function<'a> {
    pub(super) name: Global,
    pub(super) signature: Signature,
    pub(super) variables: Vec<(Word<'a>, Type)>,
    pub(super) frames: Vec<(Word<'a>, Vec<Word<'a>>)>,
    pub(super) slots: Vec<(Word<'a>, u32)>,
    pub(super) assumptions: Vec<Assumption>,
    /// Names for floating values.
    pub(super) aliases: Vec<(Word<'a>, Operand<'a>)>,
    /// The entry block comes first.
    pub(super) blocks: Vec<Block<'a>>,
}

#[derive(Default)]
pub(super) struct Block<'a> {
    /// The entry block needs none.
    pub(super) label: Option<Word<'a>>,
    pub(super) parameters: Vec<(Word<'a>, Type)>,
    pub(super) is_cold: bool,
    pub(super) statements: Vec<Statement<'a>>,
}

pub(super) struct Statement<'a> {
    pub(super) name: Option<Word<'a>>,
    pub(super) location: Location,
    /// With its stated type, and those of its attributes that need no look-up.
    pub(super) instruction: Instruction,
    pub(super) subject: Subject<'a>,
    pub(super) operands: Vec<Operand<'a>>,
    /// A switch has its default, and then one for each case.
    pub(super) edges: Vec<Edge<'a>>,
    pub(super) site: Option<Box<Site<'a>>>,
    pub(super) position: u32,
}

/// The attribute that a statement gives by name.
pub(super) enum Subject<'a> {
    None,
    Variable(Word<'a>),
    Class(Global),
    Callee(Global),
    Rule(Global),
    Kind(Global),
    Text(String),
    State(Box<State<'a>>),
}

pub(super) struct Operand<'a> {
    pub(super) term: Term<'a>,
    pub(super) ty: Option<Type>,
    pub(super) location: Location,
}

pub(super) enum Term<'a> {
    Value(Word<'a>),
    Constant(Literal<'a>),
    Object { bits: u64, is_handle: bool },
    Pinned(u32),
    Slot(Word<'a>),
    Removed(Global, u64),
}

pub(super) struct Edge<'a> {
    pub(super) target: Word<'a>,
    pub(super) arguments: Vec<Operand<'a>>,
}

pub(super) enum Site<'a> {
    Own(OwnSite<'a>),
    Shared(Word<'a>),
}

pub(super) struct OwnSite<'a> {
    pub(super) state: Option<Word<'a>>,
    pub(super) reason: Option<Reason>,
    pub(super) description: Option<String>,
    pub(super) name: Option<u32>,
    pub(super) guilty: Option<Operand<'a>>,
    pub(super) check: Check,
    pub(super) reports: Option<Word<'a>>,
    pub(super) label: Option<Word<'a>>,
}

pub(super) struct State<'a> {
    pub(super) function: u32,
    pub(super) position: u32,
    pub(super) slots: Slots<'a>,
    pub(super) locals: u32,
    pub(super) cells: u32,
    pub(super) handlers: Vec<Handler>,
    pub(super) parent: Option<Word<'a>>,
    pub(super) removed: Vec<(Operand<'a>, Vec<Slot<'a>>)>,
}

pub(super) enum Slots<'a> {
    Listed(Vec<Slot<'a>>),
    Snapshot(Word<'a>, u32),
}

pub(super) enum Slot<'a> {
    Dead,
    Value(Operand<'a>),
    Unsigned(Operand<'a>),
    Boxed(Global, Operand<'a>),
}
