//! All that the interpreter knows of a JIT.

use super::{Call, Outcome, Vm};
use crate::bytecode::{FunctionId, GlobalId, LoopId};
use crate::heap::Collector;
use crate::value::Value;

/// A faster way to run hot code. The defaults leave everything to the interpreter.
pub(crate) trait Tier: Sized {
    /// Offers a call. `None` leaves it to the interpreter.
    fn run_call(
        _: &mut Vm<'_, Self>,
        _: FunctionId,
        _: Call,
        _depth: u32,
    ) -> Option<Outcome<Value>> {
        None
    }

    /// Counts an iteration, and says whether to offer the loop.
    fn loop_is_hot(&mut self, _: LoopId) -> bool {
        false
    }

    /// Offers the top frame, which is at the start of a loop. The interpreter goes on from wherever
    /// that frame is afterwards.
    fn run_loop(_: &mut Vm<'_, Self>, _: LoopId) -> Outcome<()> {
        Ok(())
    }

    /// A global that has had only one value is about to get another.
    fn before_global_changes(_: &mut Vm<'_, Self>, _: GlobalId) -> Outcome<()> {
        Ok(())
    }

    /// The program has ended.
    fn finish(_: &mut Vm<'_, Self>) {}

    fn visit_roots(&mut self, _: &mut Collector) {}
}

impl Tier for () {}
