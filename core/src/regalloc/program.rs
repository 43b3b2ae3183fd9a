//! The allocator's input: a flat list of steps, each one or a few machine instructions, with the
//! constraints on their operands.

use alloc::vec::Vec;

use super::{Location, Machine, Register, RegisterSet};
use crate::analysis::{Graph, Layout, Loops};
use crate::ir::{Block, EdgeId, Function, Opcode, SiteId, Value};
use crate::table::{Span, Table};

/// Where an operand must be. A result may share the register of any input but a late one.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) enum Constraint {
    Register,
    /// In a register, at home, or a plain constant.
    Any,
    /// Still read after the results were written.
    LateRegister,
    LateAny,
    /// In this register, which is among the step's clobbers.
    Fixed(Register),
    /// An argument of one of a terminator's edges. The edge's own moves deal with it.
    Edge,
    Define,
    /// Arrives in this register, which is among the step's clobbers.
    DefineFixed(Register),
    /// A general register that the step may overwrite. It has no value.
    Temporary,
}

impl Constraint {
    #[inline]
    pub(crate) fn is_use(self) -> bool {
        !matches!(self, Constraint::Define | Constraint::DefineFixed(_) | Constraint::Temporary)
    }

    /// Whether it is an input whose place is the allocator's to choose.
    #[inline]
    pub(super) fn is_free(self) -> bool {
        matches!(
            self,
            Constraint::Register | Constraint::Any | Constraint::LateRegister | Constraint::LateAny
        )
    }

    #[inline]
    pub(crate) fn is_late(self) -> bool {
        matches!(self, Constraint::LateRegister | Constraint::LateAny)
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Operand {
    pub(crate) value: Value,
    pub(crate) constraint: Constraint,
}

/// Which operand's register the result should take over, to save the step a move.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) enum Reuse {
    None = 0,
    First = 1,
    Either = 2,
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) enum StepKind {
    Plain,
    /// It may leave through its site, perhaps after writing its result.
    Exit,
    Call,
    /// A call during which the runtime may read the frame and move its references.
    Safepoint,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Step {
    /// In `Program::operands`: the uses, and then the results.
    pub(crate) operands: Span,
    /// The IR instruction that it is for.
    pub(crate) source: Value,
    pub(crate) site: SiteId,
    /// Overwritten at any point of the step. Only fixed operands are in them.
    pub(crate) clobbers: RegisterSet,
    pub(crate) kind: StepKind,
    pub(crate) reuse: Reuse,
    /// How many of its operands are results.
    pub(crate) results: u8,
}

/// Steps lie in the layout's order. The entry block's parameters are results of its first steps.
#[derive(Default)]
pub(crate) struct Program {
    pub(crate) steps: Vec<Step>,
    pub(crate) operands: Vec<Operand>,
    /// Each block's steps. The last is its terminator.
    pub(crate) blocks: Table<Block, Span>,
}

impl Program {
    /// The uses, and the results.
    #[inline]
    pub(crate) fn split_operands(&self, step: &Step) -> (&[Operand], &[Operand]) {
        self.operands_of(step).split_at(step.operands.len() - usize::from(step.results))
    }

    #[inline]
    pub(crate) fn operands_of(&self, step: &Step) -> &[Operand] {
        &self.operands[step.operands.range()]
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Input<'a> {
    pub(crate) function: &'a Function,
    pub(crate) graph: &'a Graph,
    pub(crate) loops: &'a Loops,
    pub(crate) layout: &'a Layout,
    pub(crate) program: &'a Program,
    pub(crate) machine: &'a Machine,
}

impl<'a> Input<'a> {
    /// The parameters that edges define.
    #[inline]
    pub(super) fn parameters(&self, block: Block) -> &'a [Value] {
        if block == Block::ENTRY { &[] } else { self.function.parameters(block) }
    }

    /// Whether a block can start just as its one predecessor ends, so that its edge needs no moves.
    #[inline]
    pub(super) fn inherits_all(&self, block: Block) -> bool {
        self.graph.predecessors(block).len() == 1
            && self.function.blocks[block].parameters.is_empty()
    }

    #[inline]
    pub(super) fn arguments(&self, edge: EdgeId) -> &'a [Value] {
        self.function.list(self.function.edges[edge].arguments)
    }

    /// Where a value is when it has not been given a register.
    #[inline]
    pub(super) fn resting_place(&self, value: Value) -> Location {
        let instruction = &self.function[value];
        match instruction.opcode {
            Opcode::Pinned => Location::Register(self.machine.pinned[instruction.pinned_number()]),
            opcode if opcode.is_floating() => Location::Floating(value),
            _ => Location::Home(value),
        }
    }

    #[inline]
    pub(super) fn is_floating(&self, value: Value) -> bool {
        self.function[value].opcode.is_floating()
    }
}
