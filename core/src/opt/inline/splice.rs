//! Copies an accepted body into its caller, and makes the call a jump to it.

use super::{Candidate, Inliner};
use crate::ir::{Block, Edge, Function, Instruction, Opcode, Schema, Type};
use crate::opt::clone::Graft;
use crate::opt::keep_alive::keep_throughout;
use crate::table::Span;

impl Inliner {
    /// Returns the copy of the latest body's entry block. Its other blocks follow in order.
    pub(super) fn splice(
        &mut self,
        function: &mut Function,
        schema: &Schema,
        candidate: Candidate,
    ) -> Block {
        let Candidate { call, block, .. } = candidate;
        let instruction = function[call];
        let at = function.blocks[block].body.start as usize
            + function.body(block).iter().take_while(|&&value| value != call).count();
        let continuation =
            (instruction.opcode == Opcode::Call).then(|| self.split(function, candidate, at));
        let entry = self.graft(function, &instruction, continuation);
        if let Some(continuation) = continuation {
            keep_throughout(function, schema, entry, continuation);
        }
        let arguments = Span {
            start: instruction.list().start
                + schema[instruction.callee()].target.address_operands() as u32,
            ..instruction.list()
        };
        function.schedule[at] =
            function.add(Instruction::new(Opcode::Jump, Type::Void, []), function.position(call));
        function.blocks[block].body.end = at as u32 + 1;
        function.blocks[block].edges =
            Span::append(&mut function.edges, [Edge { target: entry, arguments }]);
        entry
    }

    /// Moves what follows the call at this place in the schedule to a new block, which takes the results as parameters.
    fn split(
        &mut self,
        function: &mut Function,
        Candidate { call, block, rank, .. }: Candidate,
        at: usize,
    ) -> Block {
        let data = function.blocks[block];
        let continuation = function.add_block(&[]);
        let (start, mut rest) = (function.lists.len(), at + 1);
        for (number, &ty) in self.bodies.latest().function.signature.results.iter().enumerate() {
            let is_taken =
                number == 0 || function[function.schedule[rest]].opcode == Opcode::SecondResult;
            let result = if !is_taken {
                function.add_parameter(ty)
            } else if number == 0 {
                call
            } else {
                function.schedule[rest]
            };
            rest += usize::from(is_taken && number > 0);
            function.redefine(result, Instruction::new(Opcode::Parameter, ty, []));
            function.lists.push(result);
        }
        let tail = &mut function.blocks[continuation];
        (tail.parameters, tail.body, tail.edges) = (
            Span::new(start, function.lists.len()),
            Span::new(rest, data.body.end as usize),
            data.edges,
        );

        self.queue
            .iter_mut()
            .filter(|candidate| candidate.block == block && candidate.rank > rank)
            .for_each(|candidate| candidate.block = continuation);
        continuation
    }

    fn graft(
        &mut self,
        function: &mut Function,
        call: &Instruction,
        continuation: Option<Block>,
    ) -> Block {
        let (body, first_slot) = (self.bodies.latest(), function.stack_slots.len() as u32);
        let parent = call.site().and_then(|site| function[site].state);
        let graft = Graft { callee: &body.function, parent, continuation, first_slot };
        function.stack_slots.extend_from_slice(&body.function.stack_slots);
        function.assumptions.extend_from_slice(&body.function.assumptions);
        if function.checks_promises {
            function.set_author(Some(call.callee()));
        }
        self.cloner.reset(&body.function);
        self.cloner.copy(function, Some(graft), &body.order)
    }
}
