//! Copy propagation for the `copy` instructions that keep two removed boxes of one number apart.
//!
//! ```text
//! a = copy x
//! b = copy x                             b = copy x
//! state [box(a), box(b)]            =>   state [box(x), box(b)]
//! ```
//!
//! A deoptimization makes one box for each distinct value, so boxes with an identity each needed a value of their own.
//! Once no pass can merge values any more, the first box of each number can be described by that number itself, which
//! saves a move and a register.

use super::Expansions;
use crate::ir::{Builder, Chunk, Fault, Function, Instruction, Opcode, Slot, Value};
use crate::table::Table;

#[derive(Default)]
pub(crate) struct Copies {
    /// Whether a value already stands for a box. Empty until the first copy is met.
    is_taken: Table<Value, bool>,
}

impl Copies {
    pub(crate) fn start(&mut self) -> &mut Self {
        self.is_taken.clear();
        self
    }

    fn find_taken(&mut self, function: &Function) {
        self.is_taken
            .extend(function.instructions.iter().map(|value| value.opcode == Opcode::Copy));
        let leaves = function.states.chunks.iter().flat_map(|chunk| match chunk {
            Chunk::Leaf(slots) => &slots[..],
            Chunk::Branch(_) => &[],
        });
        for slot in leaves.chain(&function.states.fields) {
            if let &Slot::Boxed(raw, _) = slot
                && let Some(is_taken) = self.is_taken.get_mut(raw.index())
            {
                *is_taken = true;
            }
        }
    }
}

impl Expansions for Copies {
    fn may_cover(&self, function: &Function) -> bool {
        function.may_have(&[Opcode::Copy])
    }

    fn covers(&self, _: &Function, instruction: &Instruction) -> bool {
        instruction.opcode == Opcode::Copy
    }

    fn expand(&mut self, b: &mut Builder<'_>, copy: &Instruction) -> Result<Value, Fault> {
        if self.is_taken.is_empty() {
            self.find_taken(b.function);
        }
        let is_taken = core::mem::replace(&mut self.is_taken[copy.args[0]], true);
        Ok(if is_taken { b.push(*copy) } else { copy.args[0] })
    }
}
