//! The rules about what may run between a definition and its use: no visible effect between a state and a
//! deoptimization that resumes there, and no collection between a derived pointer and its use.

use super::Verifier;
use crate::analysis::{Cfg, Clobbers, Provenance};
use crate::ir::{Error, Fault, Function, May, Opcode, Schema, Value};

impl Verifier {
    /// An eager exit repeats what ran since its state, so none of that may be visible.
    pub(crate) fn check_eager_exits(
        &mut self,
        function: &Function,
        schema: &Schema,
        cfg: &Cfg,
    ) -> Result<(), Error> {
        if self.are_states_fresh {
            return Ok(());
        }
        self.clobbers.compute(function, schema, cfg, |effects, _| effects.is_visible());
        for &value in cfg.order().iter().flat_map(|&block| function.body(block)) {
            let instruction = &function[value];
            if let Some(site) = instruction.site().map(|site| &function[site])
                && let Some(state) = site.state
                && site.reason.is_eager()
                && instruction.opcode != Opcode::Call
                && !self.clobbers.are_same(state.value(), value)
            {
                return Err(Fault::EffectAfterState(state.value()).at(value));
            }
        }
        Ok(())
    }
}

/// The collector updates references, but not addresses computed from them. Variables must be gone.
/// Only values from number `first` on are judged: folding may have stretched the lives of older ones,
/// though never for use as an address.
pub(crate) fn check_derived_pointers(
    function: &Function,
    schema: &Schema,
    cfg: &Cfg,
    provenance: &Provenance,
    clobbers: &mut Clobbers,
    first: usize,
) -> Result<(), Error> {
    clobbers.compute(function, schema, cfg, |effects, _| effects.may.contains(May::COLLECT));
    let check = |operands: &[Value], user: Value| {
        let is_stale = |&&operand: &&Value| {
            provenance[operand].is_interior
                && operand.index() >= first
                && !clobbers.are_same(operand, user)
        };
        operands
            .iter()
            .find(is_stale)
            .map_or(Ok(()), |&value| Err(Fault::DerivedPointer(value).at(user)))
    };
    for &block in cfg.order() {
        for &value in function.body(block) {
            check(function.operands(&function[value]), value)?;
            if function[value].opcode.is_terminator() {
                function
                    .successors(block)
                    .try_for_each(|(_, arguments)| check(arguments, value))?;
            }
        }
    }
    Ok(())
}
