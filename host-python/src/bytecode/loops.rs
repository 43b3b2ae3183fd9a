//! The extent of a unit. The compiler moves handlers to the end of the code, so that is not a range.

use super::{Bytecode, Instruction};
use crate::cpython::op::*;
use crate::sinks::Sink;

impl Bytecode {
    fn successors(&self, position: usize) -> impl Iterator<Item = usize> {
        let instruction = &self.instructions[position];
        let next = instruction.falls_through().then_some(position + 1);
        let target = instruction.target_offset().map(|_| instruction.target);
        [next, target, instruction.handler.map(|handler| handler.position)].into_iter().flatten()
    }

    /// The compiler makes such loops for `any`, `all`, `list`, `set` and `tuple` of a generator expression.
    pub(super) fn sink_of(&self, header: usize) -> Option<Sink> {
        let mut body = self.instructions[header..].iter().filter(|each| each.opcode != NOT_TAKEN);
        let mut next = || body.next().map(|each| (each.opcode, each.argument, each.target));
        let sink = match (next().filter(|first| first.0 == FOR_ITER).and_then(|_| next()))? {
            (LIST_APPEND, 3, _) => Sink::List,
            (SET_ADD, 3, _) => Sink::Set,
            (TO_BOOL, ..) => match next()?.0 {
                POP_JUMP_IF_TRUE => Sink::Any,
                POP_JUMP_IF_FALSE => Sink::All,
                _ => return None,
            },
            _ => return None,
        };
        matches!(next()?, (JUMP_BACKWARD, _, target) if target == header).then_some(sink)
    }

    /// For each position, whether it can be reached from `start` without passing an instruction that `ends` the stretch.
    pub(crate) fn stretch_from(
        &self,
        start: usize,
        ends: impl Fn(&Instruction) -> bool,
    ) -> Box<[bool]> {
        let (mut reached, mut pending) = (vec![false; self.instructions.len()], vec![start]);
        while let Some(position) = pending.pop() {
            if !std::mem::replace(&mut reached[position], true)
                && !ends(&self.instructions[position])
            {
                pending.extend(self.successors(position));
            }
        }
        reached.into()
    }

    /// For each position, whether a back edge to the header can be reached from it without passing the header.
    pub(crate) fn loop_body(&self, header: usize) -> Box<[bool]> {
        let edges_from = |source| self.successors(source).map(move |target| (target, source));
        let mut edges: Vec<_> = (0..self.instructions.len()).flat_map(edges_from).collect();
        edges.sort_unstable();
        let sources_of = |position| {
            let later = &edges[edges.partition_point(|&(target, _)| target < position)..];
            later.iter().take_while(move |edge| edge.0 == position).map(|edge| edge.1)
        };
        let mut body: Box<[_]> = vec![false; self.instructions.len()].into();
        body[header] = true;
        let closes = |&source: &usize| self.instructions[source].opcode == JUMP_BACKWARD;
        let mut pending: Vec<_> = sources_of(header).filter(closes).collect();
        while let Some(position) = pending.pop() {
            if !std::mem::replace(&mut body[position], true) {
                pending.extend(sources_of(position));
            }
        }
        // A handler's jump back need not close a loop. The interpreter cannot take over between an instruction's halves.
        if self.instructions.get(header + 1).is_some_and(|next| next.is_second_half) {
            body[header + 1] = true;
        }
        body
    }
}
