//! The allocator's input: a flat list of steps, each one or a few machine instructions, with the
//! constraints on their operands.

use core::ops::Range;

use super::{Location, Machine, Register, RegisterSet};
use crate::analysis::{Cfg, Layout, Loops};
use crate::ir::{Block, EdgeId, Function, Opcode, SiteId, Value};
use crate::list::List;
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
    /// For a use, the step of the value's next. That is its own step if an earlier operand has the value too.
    pub(super) following: u32,
    /// Whether the step's result had best take over its register.
    pub(super) is_reusable: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) enum StepKind {
    Plain,
    /// It may leave through its site, perhaps after writing its result.
    Exit,
    Call,
    /// A call during which the runtime may read the frame and move its references.
    Safepoint,
    /// A safepoint that neither a register survives, nor a slot that is not among its roots.
    Suspension,
}

impl StepKind {
    #[inline]
    pub(crate) fn is_safepoint(self) -> bool {
        matches!(self, StepKind::Safepoint | StepKind::Suspension)
    }

    /// Whether such a step has a placement.
    #[inline]
    pub(super) fn is_recorded(self) -> bool {
        !matches!(self, StepKind::Plain | StepKind::Call)
    }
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
    /// How many of its operands are results.
    pub(super) results: u8,
    /// How many hot calls there are from this step on.
    pub(super) calls: u32,
}

impl Step {
    /// Where its uses lie among the program's operands, and where its results do.
    #[inline]
    pub(super) fn split_operands(&self) -> (Span, Span) {
        let Span { start, end } = self.operands;
        let middle = end - u32::from(self.results);
        (Span { start, end: middle }, Span { start: middle, end })
    }
}

/// Steps are numbered in the layout's order. They are written last first, when their count is not known, so
/// the numbers end here instead of starting at zero.
pub(super) const STEP_LIMIT: u32 = 1 << 30;

/// The entry block's parameters are results of its first steps.
#[derive(Default)]
pub(crate) struct Program {
    /// In the order of writing.
    pub(crate) steps: List<Step>,
    pub(super) operands: List<Operand>,
    /// The numbers of each block's steps. The last is its terminator.
    pub(crate) blocks: Table<Block, Span>,
    /// Whether any step is a suspension.
    pub(super) suspends: bool,
    /// The values that the steps' sites name.
    pub(crate) in_states: List<Value>,
    /// For a float, the `bitcast` of it that sites find in the float's own register or slot, so that it need not be
    /// computed for them. A second one would look like the same value to an exit. It is empty if there is none.
    pub(super) views: Table<Value, Value>,
}

impl Program {
    /// The value in whose place a site finds this one.
    #[inline]
    pub(crate) fn holder(&self, function: &Function, value: Value) -> Value {
        let float = function[value].args[0];
        if self.views.get(float) == Some(&value) { float } else { value }
    }

    /// How many steps were written before this one.
    #[inline]
    pub(crate) fn row(number: u32) -> usize {
        (STEP_LIMIT - 1).wrapping_sub(number) as usize
    }

    /// The rows of a run of steps. They lie last first.
    #[inline]
    pub(crate) fn rows(numbers: Span) -> Range<usize> {
        (STEP_LIMIT - numbers.end) as usize..(STEP_LIMIT - numbers.start) as usize
    }

    #[inline]
    pub(super) fn step(&self, number: u32) -> &Step {
        &self.steps[Self::row(number)]
    }

    /// A run of steps, in order.
    #[inline]
    pub(crate) fn steps(&self, numbers: Span) -> impl Iterator<Item = &Step> {
        self.steps[Self::rows(numbers)].iter().rev()
    }

    #[inline]
    pub(super) fn calls_from(&self, number: u32) -> u32 {
        self.steps.get(Self::row(number)).map_or(0, |step| step.calls)
    }

    #[inline]
    pub(crate) fn operands_of(&self, step: &Step) -> &[Operand] {
        step.operands.of(&self.operands)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Input<'a> {
    pub(crate) function: &'a Function,
    pub(crate) cfg: &'a Cfg,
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
        self.cfg.predecessors(block).len() == 1 && self.function.blocks[block].parameters.is_empty()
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
