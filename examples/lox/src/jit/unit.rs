//! What gets compiled, and how boldly it is compiled.
//!
//! A unit is a whole function, or one loop for an interpreted frame to jump into. A loop's unit holds
//! the loops inside it but nothing around it: when the outer loop is hot too, that gets its own.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::cell::OnceCell;
use core::ops::Range;

use ripcord_core::frontend::{BytecodeError, Flow};
use ripcord_core::ir::Reason;
use ripcord_core::tier::{self, Size};

use super::Jit;
use crate::bytecode::{FunctionId, LoopId, Position, Program};
use crate::table::ids;

ids! {
    /// The functions in order, then the loops from the last to the first. Frame states name their
    /// function by it, and the tier numbers its units alike.
    UnitId;
}

impl From<UnitId> for tier::Unit {
    #[inline]
    fn from(id: UnitId) -> Self {
        Self::numbered(id.0)
    }
}

impl From<tier::Unit> for UnitId {
    fn from(unit: tier::Unit) -> Self {
        Self(unit.number())
    }
}

/// A loop has ended or its function returns, so the interpreter takes its frame back.
pub(super) const LEFT_LOOP: Reason = Reason::Custom(0);
/// The call is too deep for compiled code. The interpreter runs it, or reports the overflow.
pub(super) const TOO_DEEP: Reason = Reason::Custom(1);

/// A function that has run this often is expected to keep to the paths that it has taken,
const SETTLED_RUNS: u64 = 50;
/// unless it has left them this often.
const MAX_PATHS_MISSED: u32 = 2;

/// What compiled code takes for granted. Where it takes nothing, it calls the generic helper.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Confidence {
    None,
    /// An instruction that has run will meet only what it has met so far.
    InWhatRan,
    /// And one that has not run never will.
    Full,
}

pub(super) struct Unit {
    pub(super) function: FunctionId,
    pub(super) code: Range<Position>,
    is_loop: bool,
    /// The slots that once broke a loop's guess that they hold numbers on entry.
    pub(super) mixed_slots: Vec<u32>,
    /// A function's, once it has been translated.
    pub(super) flow: OnceCell<Result<Box<Flow>, BytecodeError>>,
    /// How often an inlined copy has taken a path that was left out.
    pub(super) paths_missed: u32,
}

impl Unit {
    fn new(function: FunctionId, code: Range<Position>, is_loop: bool) -> Self {
        let (mixed_slots, flow) = Default::default();
        Self { function, code, is_loop, mixed_slots, flow, paths_missed: 0 }
    }

    pub(super) fn is_loop(&self) -> bool {
        self.is_loop
    }

    fn size(&self, program: &Program) -> Size {
        Size { instructions: self.code.len(), slots: program.functions[self.function].frame_size }
    }
}

impl Jit {
    pub(super) fn add_units(&mut self, program: &Program) {
        for (id, function) in program.functions.ids().zip(program.functions.iter()) {
            let unit = Unit::new(id, function.code.clone(), false);
            self.tiering.add_function(unit.size(program));
            self.units.push(unit);
        }
        // Loops are in the order in which they end, so backwards each comes before those inside it.
        let mut around: Vec<UnitId> = Vec::new();
        for id in program.loops.ids().rev() {
            let code = &program.loops[id];
            let unit = Unit::new(program.function_at(code.start), code.clone(), true);
            let is_apart = |outer: &mut UnitId| {
                let outer = &self.units[*outer];
                outer.function != unit.function || outer.code.start >= code.end
            };
            while around.pop_if(is_apart).is_some() {}
            let outer = around.last().copied().unwrap_or(UnitId(unit.function.0));
            self.tiering.add_loop(outer.into(), unit.size(program));
            around.push(self.units.push(unit));
        }
    }

    #[inline]
    pub(super) fn unit_of_loop(&self, id: LoopId) -> UnitId {
        UnitId(self.last_unit - id.0)
    }

    pub(super) fn has_settled(&self, id: UnitId) -> bool {
        self.tiering.runs(id.into()) >= SETTLED_RUNS
            && self.units[id].paths_missed < MAX_PATHS_MISSED
    }

    pub(super) fn confidence(&self, id: UnitId) -> Confidence {
        match (self.tiering.may_guess(id.into()), self.options.threshold) {
            (false, _) => Confidence::None,
            (_, 0) => Confidence::InWhatRan,
            _ => Confidence::Full,
        }
    }
}
