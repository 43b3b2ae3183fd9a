//! Finds the induction variables of an innermost loop, and reduces the strength of their products.
//!
//! ```text
//!     jump head(0)                            jump head(0, 0)
//! head(k):                                head(k, row):
//!     row = mul k, width          =>          ...
//!     ...                                     next_row = add row, width
//!     next = add k, 1                         next = add k, 1
//!     jump head(next)                         jump head(next, next_row)
//! ```
//!
//! An induction variable is an integer to which every iteration adds the same stride, modulo its width. That holds through sums
//! and products whether or not they wrap (Allen, Cocke and Kennedy, "Reduction of Operator Strength"). It holds through an
//! extension only while the narrow value does not wrap, which only the [main loop](super::split) can rely on.

use super::Loop;
use super::survey::unchecked;
use crate::ir::{Instruction, Opcode, Value};
use crate::opt::{Passes, Verdict};

/// A mark holds how much work computes a value from the header's parameters. This much is worth a register and an addition.
const WORTH_REDUCING: u8 = 3;
/// The mark of a value that is an induction variable only while a narrower one does not wrap.
const EXTENDED: u8 = u8::MAX;
const MOST_REDUCED: usize = 8;
/// A value with a larger stride, such as a hash, is meant to wrap.
const LARGEST_STRIDE: u64 = 1 << 16;

impl Loop<'_> {
    pub(super) fn stride(&self, value: Value) -> Option<Value> {
        self.tables.values.get(value).filter(|_| self.is_inside(value))?.stride.some()
    }

    /// Whether it is an induction variable that is likely to go on for many iterations before it wraps.
    pub(super) fn is_steady(&self, value: Value) -> bool {
        let ty = self.function[value].ty;
        let is_small = |bits| ty.sign_extend(bits).unsigned_abs() <= LARGEST_STRIDE;
        ty.bits() >= 32
            && self
                .stride(value)
                .is_some_and(|stride| self.function.as_constant(stride).is_none_or(is_small))
    }

    /// Gives each induction variable its stride, which it may have to emit. Says whether there are any.
    pub(super) fn find_inductions(&mut self) -> bool {
        let Some((_, back_edge)) = self.summary.latch else { return false };
        let (parameters, mut is_any_found) = (self.function.blocks[self.header].parameters, false);
        for (parameter, next) in
            parameters.range().zip(self.function.edges[back_edge].arguments.range())
        {
            let (parameter, next) = (self.function.lists[parameter], self.function.lists[next]);
            let Instruction { opcode, ty, args: [left, right, _], .. } =
                unchecked(self.function[next]);
            let stride = match opcode {
                Opcode::Add if left == parameter && !self.is_inside(right) => right,
                Opcode::Add if right == parameter && !self.is_inside(left) => left,
                Opcode::Sub if left == parameter && !self.is_inside(right) => {
                    self.emit(Instruction::new(Opcode::Neg, ty, [right]))
                }
                _ => continue,
            };
            self.set_stride(parameter, stride, 0);
            is_any_found = true;
        }
        for index in 0..if is_any_found { self.tables.body.len() } else { 0 } {
            self.derive(self.tables.body[index]);
        }
        is_any_found
    }

    fn set_stride(&mut self, value: Value, stride: Value, mark: u8) {
        if self.function.as_constant(stride) != Some(0) {
            let member = &mut self.tables.values[value];
            (member.stride, member.mark) = (stride, mark);
        }
    }

    fn derive(&mut self, value: Value) {
        use Opcode::*;
        let instruction = unchecked(self.function[value]);
        let [left, right, _] = instruction.args;
        let (has_invariant, has_constant) = (
            !self.is_inside(left) || !self.is_inside(right),
            self.function.as_constant(right).is_some(),
        );
        let work = match instruction.opcode {
            Add | Sub => u8::from(!has_constant),
            Mul if has_invariant => WORTH_REDUCING,
            Shl if !self.is_inside(right) => 1,
            Neg => 1,
            Truncate => 0,
            // Bounding a stride that is not constant takes a division, which only removing a check pays for.
            SignExtend | ZeroExtend
                if self.is_steady(left)
                    && (self.summary.checks > 1
                        || self
                            .function
                            .as_constant(self.tables.values[left].stride)
                            .is_some()) =>
            {
                EXTENDED
            }
            _ => return,
        };
        let (mut mark, mut varies) = (0, false);
        for &operand in instruction.args.iter().take(instruction.opcode.arity()) {
            if self.is_inside(operand) {
                let Some(_) = self.stride(operand) else { return };
                (mark, varies) = (mark.max(self.tables.values[operand].mark), true);
            }
        }
        if varies && self.tables.values[value].is_unconditional {
            let stride = self.on_strides(instruction);
            let stride = self.emit(stride);
            self.set_stride(value, stride, mark.saturating_add(work));
        }
    }

    /// The instruction that gives an induction variable's stride, from its own.
    pub(super) fn on_strides(&mut self, mut instruction: Instruction) -> Instruction {
        let is_sum = matches!(unchecked(instruction).opcode, Opcode::Add | Opcode::Sub);
        for operand in &mut instruction.args[..instruction.opcode.arity()] {
            *operand = match self.stride(*operand) {
                Some(stride) => stride,
                None if is_sum => self.constant(instruction.ty, 0),
                None => *operand,
            };
        }
        if instruction.opcode == Opcode::ZeroExtend {
            instruction.opcode = Opcode::SignExtend;
        }
        instruction
    }

    /// Gives each induction variable a copy, from those of the header's parameters.
    pub(super) fn copy_inductions(&mut self) {
        for index in 0..self.tables.body.len() {
            let value = self.tables.body[index];
            if self.stride(value).is_some() {
                let instruction = self.copy_instruction(value);
                self.tables.values[value].copy = self.emit(unchecked(instruction));
            }
        }
    }

    /// Makes parameters of the induction variables that are costly to compute. Says whether there were any. Those that only
    /// lead to others are then dead.
    pub(super) fn reduce_strength(&mut self) -> bool {
        let Some((latch, back_edge)) = self.summary.latch else { return false };
        self.tables.chosen.clear();
        for &value in &self.tables.body {
            let instruction = &self.function[value];
            let is_free = matches!(instruction.opcode, Opcode::Truncate)
                || instruction.opcode == Opcode::Add
                    && self.function.as_constant(instruction.args[1]).is_some();
            if self.stride(value).is_some()
                && (WORTH_REDUCING..EXTENDED).contains(&self.tables.values[value].mark)
                && instruction.site().is_none()
                && !is_free
                && self.tables.chosen.len() < MOST_REDUCED
            {
                self.tables.chosen.push(value);
            }
        }
        if self.tables.chosen.is_empty() {
            return false;
        }
        self.open_preheader();
        self.copy_inductions();
        self.tables.steps.clear();
        for index in 0..self.tables.chosen.len() {
            let value = self.tables.chosen[index];
            self.note(
                Passes::STRENGTH,
                Verdict::Changed,
                value,
                "each iteration adds to it instead",
            );
            let sum = Instruction::new(
                Opcode::Add,
                self.function[value].ty,
                [value, self.tables.values[value].stride],
            );
            let next = self.function.add(sum, self.function.position(value));
            self.carry(value, self.copy_of(value), (back_edge, next));
            self.tables.steps.push(next);
        }
        self.remove_moved();
        self.close_preheader();
        self.tables.emitted.extend_from_slice(&self.tables.steps);
        self.append_to(latch, self.function.terminator(latch));
        self.discard();
        self.survey();
        true
    }
}
