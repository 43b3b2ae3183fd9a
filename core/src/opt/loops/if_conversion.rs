//! If-conversion: in an innermost loop, a branch over a little arithmetic becomes selects.
//!
//! ```text
//!     branch is_odd, odd, join(count)             more = add count, 1
//! odd:                                    =>      total = select is_odd, more, count
//!     more = add count, 1                         jump join
//!     jump join(more)
//! join(total):
//! ```
//!
//! Such a branch usually depends on the data, and one wrong guess costs more than a dozen selects (Allen, Kennedy,
//! Porterfield and Warren, "Conversion of Control Dependence to Data Dependence"). An arm that is marked cold keeps its branch.

use super::{Change, Loop};
use crate::ir::{Block, Edge, Instruction, Opcode, Opcodes, Value};
use crate::opt::{Passes, Verdict};
use crate::table::Span;

/// The most instructions in an arm, and the most selects for one branch.
const LONGEST_ARM: usize = 3;
const MOST_SELECTS: usize = 2;

const CHEAP: Opcodes = {
    use Opcode::*;
    Opcodes::of(&[
        Add, Sub, Mul, Neg, And, Or, Xor, Not, Shl, Shr, Sar, Rotl, Rotr, SignExtend, ZeroExtend,
        Truncate, Compare,
    ])
};

impl Loop<'_> {
    /// Later branches go first, so a chain of `else if` folds up from its end.
    pub(super) fn convert_ifs(&mut self) {
        for index in (0..self.tables.blocks.len()).rev() {
            let block = self.tables.blocks[index];
            if let &[if_true, if_false] = self.function.edges_from(block)
                && self.function[self.function.terminator(block)].opcode == Opcode::Branch
            {
                self.convert(block, [if_true, if_false]);
            }
        }
    }

    /// The edge by which an arm goes on, if the block is one.
    fn past_arm(&self, block: Block) -> Option<Edge> {
        let function = &*self.function;
        let (&last, work) = function.body(block).split_last()?;
        let is_arm = function[last].opcode == Opcode::Jump
            && work.len() <= LONGEST_ARM
            && block < self.first_new_block
            && self.cfg.predecessors(block).len() == 1
            && function.parameters(block).is_empty()
            && !function.is_cold(block)
            && work.iter().all(|&value| CHEAP.contains(function[value].opcode));
        is_arm.then(|| function.edges_from(block)[0])
    }

    /// Whether a choice keeps the greatest or least value so far. That seldom changes, so its branch is easy to predict, and a
    /// select would make each iteration wait for the one before.
    fn is_running_extreme(&self, condition: Value, choices: [Value; 2]) -> bool {
        let Instruction { opcode, args: [left, right, _], .. } = self.function[condition];
        opcode == Opcode::Compare
            && (choices == [left, right] || choices == [right, left])
            && self
                .function
                .parameters(self.header)
                .iter()
                .any(|parameter| choices.contains(parameter))
    }

    fn convert(&mut self, block: Block, edges: [Edge; 2]) {
        let past_arms = edges.map(|edge| self.past_arm(edge.target));
        let [if_true, if_false] = [0, 1].map(|side| past_arms[side].unwrap_or(edges[side]));
        let (join, branch) = (if_true.target, self.function.terminator(block));
        if join != if_false.target {
            return;
        }
        let (condition, mut selects) = (self.function[branch].args[0], 0);
        let columns = if_true.arguments.range().zip(if_false.arguments.range());
        for (one, other) in columns.clone() {
            let choices = [self.function.lists[one], self.function.lists[other]];
            if choices[0] != choices[1] {
                selects += 1;
                if selects > MOST_SELECTS
                    || !self.function[choices[0]].ty.is_integer()
                    || self.is_running_extreme(condition, choices)
                {
                    return;
                }
            }
        }

        self.note(
            Passes::IF_CONVERSION,
            Verdict::Changed,
            branch,
            "both its arms run, and selects choose",
        );
        self.change = Change::Graph;
        for side in (0..2).filter(|&side| past_arms[side].is_some()) {
            let arm = edges[side].target;
            self.tables.emitted.extend_from_slice(self.function.body(arm));
            self.tables.emitted.pop();
            self.function.remove_block(arm);
            self.tables.blocks.retain(|&member| member != arm);
        }
        // If nothing else leads to the join, the selects take the place of its parameters, and later steps see through them.
        let parameters = self.function.blocks[join].parameters;
        let is_only_source = join != self.header && self.cfg.predecessors(join).len() == 2;
        let start = self.function.lists.len();
        self.position = self.function.position(branch);
        for ((one, other), parameter) in columns.zip(parameters.range()) {
            let [one, other, parameter] =
                [one, other, parameter].map(|index| self.function.lists[index]);
            let select =
                Instruction::new(Opcode::Select, self.function[one].ty, [condition, one, other]);
            if is_only_source {
                self.function.redefine(parameter, select);
                self.tables.emitted.push(parameter);
            } else {
                let argument = self.emit(select);
                self.function.lists.push(argument);
            }
        }
        if is_only_source {
            self.function.blocks[join].parameters = Span::default();
        }
        self.block = block;
        self.jump(Edge { target: join, arguments: Span::new(start, self.function.lists.len()) });
        self.block = Block::NONE;
    }
}
