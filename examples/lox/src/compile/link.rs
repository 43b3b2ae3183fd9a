//! Turns the parser's drafts into final instructions: keeps or drops those that handle cells,
//! resolves labels, shortens chains of jumps and measures each frame.

use alloc::vec;
use alloc::vec::Vec;

use super::scope::{Variable, VariableId};
use crate::bytecode::{Op, Position, Program};
use crate::table::Table;

/// Stands in for a position, in jumps and in loop ranges, until linking.
pub(super) type Label = u32;

#[derive(Clone, Copy)]
pub(super) enum Draft {
    Always(Op),
    IfCell(VariableId, Op),
    UnlessCell(VariableId, Op),
    Bind(Label),
}

/// A function's body, with the source line of each draft.
pub(super) type Drafts = Vec<(Draft, u32)>;

pub(super) fn link(
    mut program: Program,
    bodies: &[Drafts],
    variables: &Table<VariableId, Variable<'_>>,
    labels: u32,
) -> Program {
    let mut positions = vec![0; labels as usize];
    for (function, drafts) in program.functions.ids().zip(bodies) {
        let start = program.code.len() as Position;
        let mut height = usize::from(program.functions[function].arity) + 1;
        let mut frame_size = height;
        for &(draft, line) in drafts {
            let op = match draft {
                Draft::Always(op) => op,
                Draft::IfCell(variable, op) if variables[variable].needs_cell() => op,
                Draft::UnlessCell(variable, op) if !variables[variable].needs_cell() => op,
                Draft::IfCell(..) | Draft::UnlessCell(..) => continue,
                Draft::Bind(label) => {
                    positions[label as usize] = program.code.len() as Position;
                    continue;
                }
            };
            // Control flow is structured, so a jump always meets the height that falls through.
            let (popped, pushed) = program.stack_effect(op);
            height = height - popped + pushed;
            frame_size = frame_size.max(height);
            program.code.push(op);
            program.lines.push(line);
        }
        program.functions[function].code = start..program.code.len() as Position;
        program.functions[function].frame_size = frame_size;
    }
    let locals = program.functions.iter_mut().flat_map(|function| &mut function.locals);
    for range in program.loops.iter_mut().chain(locals.map(|(_, _, extent)| extent)) {
        *range = positions[range.start as usize]..positions[range.end as usize];
    }
    resolve_jumps(&mut program.code, &positions);
    program
}

/// Works backwards, so that the instruction at each target is already final.
fn resolve_jumps(code: &mut [Op], positions: &[Position]) {
    for index in (0..code.len()).rev() {
        code[index] = match code[index] {
            Op::Jump(label) => Op::Jump(positions[label as usize]),
            Op::Branch(when, label) => Op::Branch(when, positions[label as usize]),
            Op::ShortCircuit(when, label) => short_circuit(code, when, positions[label as usize]),
            other => other,
        };
    }
}

/// An `and` or `or` that lands on another test already knows the answer to that test.
fn short_circuit(code: &[Op], when: bool, target: Position) -> Op {
    match code[target as usize] {
        next @ (Op::Branch(same, _) | Op::ShortCircuit(same, _)) if same == when => next,
        Op::Branch(..) | Op::ShortCircuit(..) => Op::Branch(when, target + 1),
        _ => Op::ShortCircuit(when, target),
    }
}
