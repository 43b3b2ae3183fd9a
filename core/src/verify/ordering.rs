//! The rules about what may run between a definition and its use.

use super::Verifier;
use crate::analysis::{Graph, Provenance};
use crate::ir::{Effects, Error, Fault, Function, May, Opcode, Schema, Value};

impl Verifier {
    /// An eager exit repeats what ran since its state, so none of that may be visible.
    pub(crate) fn check_eager_exits(
        &mut self,
        function: &Function,
        schema: &Schema,
        graph: &Graph,
    ) -> Result<(), Error> {
        if self.are_states_fresh {
            return Ok(());
        }
        self.epochs.compute(function, schema, graph, Effects::is_visible);
        for &value in graph.order().iter().flat_map(|&block| function.body(block)) {
            let instruction = &function[value];
            if let Some(site) = instruction.site().map(|site| &function[site])
                && let Some(state) = site.state
                && site.reason.is_eager()
                && instruction.opcode != Opcode::Call
                && !self.epochs.are_same(state.value(), value)
            {
                return Err(Fault::EffectAfterState(state.value()).at(value));
            }
        }
        Ok(())
    }

    /// The collector updates references, but not addresses computed from them. Variables must be gone.
    /// Only values from number `first` on are judged: folding may have stretched the lives of older ones,
    /// though never for use as an address.
    pub(crate) fn check_derived_pointers(
        &mut self,
        function: &Function,
        schema: &Schema,
        graph: &Graph,
        provenance: &Provenance,
        first: usize,
    ) -> Result<(), Error> {
        self.epochs.compute(function, schema, graph, |effects| effects.may.contains(May::COLLECT));
        let check = |operands: &[Value], user: Value| {
            let is_stale = |&&it: &&Value| {
                provenance[it].is_interior && it.index() >= first && !self.epochs.are_same(it, user)
            };
            operands
                .iter()
                .find(is_stale)
                .map_or(Ok(()), |&it| Err(Fault::DerivedPointer(it).at(user)))
        };
        for &block in graph.order() {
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
}
