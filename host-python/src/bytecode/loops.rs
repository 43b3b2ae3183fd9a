//! The extent of a loop. The compiler moves handlers to the end of the code, so that is not a range.

use super::Bytecode;
use crate::cpython::op::JUMP_BACKWARD;

impl Bytecode {
    /// For each position, whether a back edge to the header can be reached from it without passing the header.
    pub(crate) fn loop_body(&self, header: usize) -> Box<[bool]> {
        let mut edges = Vec::new();
        for (source, instruction) in self.instructions.iter().enumerate() {
            let next = instruction.falls_through().then_some(source + 1);
            let target = instruction.target_offset().map(|_| instruction.target);
            let handler = instruction.handler.map(|handler| handler.position);
            edges.extend(
                [next, target, handler].into_iter().flatten().map(|target| (target, source)),
            );
        }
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
        body
    }
}
