//! Removes hints once the last pass that reads them has run.
//!
//! ```text
//! count 500
//! has_type x, 0x4      =>
//! y = unbox int(x)          y = unbox int(x)
//! ```

use super::{Outcome, Pass, PassContext, Properties};
use crate::analysis::Cfg;
use crate::ir::{Error, Function, Opcode, Opcodes, Schema};

/// Takes all instructions with these opcodes out of the schedule. Says whether there can have been any.
pub(super) fn remove_hints(function: &mut Function, cfg: &Cfg, hints: Opcodes) -> bool {
    let has_any = function.may_have_any(hints);
    for &block in cfg.order().iter().filter(|_| has_any) {
        function.retain(block, |_, instruction| !hints.contains(instruction.opcode));
    }
    has_any
}

/// Counts and refusals.
#[derive(Default)]
pub(crate) struct InliningHints;

impl Pass for InliningHints {
    fn applies(function: &Function, _: &Schema, _: &PassContext) -> bool {
        function.may_have(&[Opcode::Count, Opcode::RefuseInlining])
    }
    fn run(
        &mut self,
        function: &mut Function,
        _: &Schema,
        context: &mut PassContext,
    ) -> Result<Outcome, Error> {
        let hints = Opcodes::of(&[Opcode::Count, Opcode::RefuseInlining]);
        Ok(Outcome::changed_if(remove_hints(function, &context.cfg, hints)))
    }
}

#[derive(Default)]
pub(crate) struct TypeHints;

impl Pass for TypeHints {
    fn applies(function: &Function, _: &Schema, context: &PassContext) -> bool {
        function.may_have(&[Opcode::HasType]) || !context.has(Properties::SIMPLIFIED)
    }
    fn run(
        &mut self,
        function: &mut Function,
        _: &Schema,
        context: &mut PassContext,
    ) -> Result<Outcome, Error> {
        let hints = Opcodes::of(&[Opcode::HasType]);
        Ok(Outcome::changed_if(remove_hints(function, &context.cfg, hints)))
    }
}
