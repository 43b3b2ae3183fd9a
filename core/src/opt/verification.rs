//! The first pass over anything that the embedder has written: it builds the control-flow graph, and runs the verifier.

use super::empty_blocks::EmptyBlocks;
use super::{Admission, Outcome, Pass, PassContext, Passes};
use crate::ir::{Error, Function, Schema};
use crate::verify::{self, Verifier};

#[derive(Default)]
pub(crate) struct Verification {
    empty_blocks: EmptyBlocks,
    verifier: Verifier,
}

impl Pass for Verification {
    fn run(
        &mut self,
        function: &mut Function,
        schema: &Schema,
        context: &mut PassContext,
    ) -> Result<Outcome, Error> {
        let is_whole = context.admission == Admission::Function;
        if is_whole && context.passes.contains(Passes::CLEAN) {
            self.empty_blocks.run(function);
        }
        verify::check_outline(function)?;
        context.compute_cfg(function);
        self.verifier.check(function, schema, &context.cfg)?;
        verify::check_native_calls(function, schema, &context.cfg)?;
        if is_whole {
            verify::check_conventions(function, schema, &context.cfg)?;
            self.verifier.check_eager_exits(function, schema, &context.cfg)?;
        }
        context.drop_unreachable(function);
        Ok(Outcome::Changed)
    }
}
