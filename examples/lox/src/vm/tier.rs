//! All that the interpreter knows of a JIT.

use super::{Call, Outcome, Vm};
use crate::bytecode::{FunctionId, GlobalId, LoopId};
use crate::heap::Collector;
use crate::value::Value;

/// Something that holds until the interpreter says otherwise, and then never again.
#[derive(Clone, Copy)]
pub(crate) enum Belief {
    /// This global has had only one value.
    Constant(GlobalId),
    /// Equal strings are the same object.
    NoRopes,
}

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

    /// A belief is about to become false.
    fn before_change(_: &mut Vm<'_, Self>, _: Belief) -> Outcome<()> {
        Ok(())
    }

    /// The program has ended.
    fn finish(_: &mut Vm<'_, Self>) {}

    fn visit_roots(&mut self, _: &mut Collector) {}
}

impl Tier for () {}
