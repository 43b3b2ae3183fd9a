//! The rules about what may run between a definition and its use.

use super::Verifier;
use crate::analysis::Graph;
use crate::ir::{Effects, Error, Fault, Function, Instruction, May, Opcode, Schema, Type, Value};

/// A mask below this leaves a tag, and nothing of an address.
const TAG_LIMIT: u64 = 1 << 12;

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
        first: usize,
    ) -> Result<(), Error> {
        if !function.has_derived_pointers() {
            return Ok(());
        }
        self.derived.reset(function.value_count(), false);
        while self.spread_derived(function, graph) {}
        self.epochs.compute(function, schema, graph, |effects| effects.may.contains(May::COLLECT));
        let check = |operands: &[Value], user: Value| {
            let is_stale = |&&it: &&Value| {
                self.derived[it] && it.index() >= first && !self.epochs.are_same(it, user)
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

    /// One pass in order. Says whether it marked a parameter that it had already passed.
    fn spread_derived(&mut self, function: &Function, graph: &Graph) -> bool {
        let mut again = false;
        for &block in graph.order() {
            for &value in function.body(block) {
                self.derived[value] |= self.is_derived(function, &function[value]);
            }
            for (target, arguments) in function.successors(block) {
                for (&argument, &parameter) in arguments.iter().zip(function.parameters(target)) {
                    if self.derived[argument] && !self.derived[parameter] {
                        self.derived[parameter] = true;
                        again |= !graph.is_forward(block, target);
                    }
                }
            }
        }
        again
    }

    fn is_derived(&self, function: &Function, instruction: &Instruction) -> bool {
        let operands = function.operands(instruction);
        let is_tag_mask = |&it| function.as_constant(it).is_some_and(|mask| mask < TAG_LIMIT);
        instruction.ty == Type::I64
            && match instruction.opcode {
                _ if function.exposes_address(instruction) => true,
                Opcode::And if operands.iter().any(is_tag_mask) => false,
                Opcode::Sub => self.derived[operands[0]] && !self.derived[operands[1]],
                Opcode::Add
                | Opcode::And
                | Opcode::Or
                | Opcode::Xor
                | Opcode::Select
                | Opcode::Address => operands.iter().any(|&operand| self.derived[operand]),
                _ => false,
            }
    }
}
