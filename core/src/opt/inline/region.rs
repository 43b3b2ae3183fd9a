//! Selects the part of a specialized callee that is worth inlining.
//!
//! Specializing has already left only the paths that its argument types can take. What never ran goes
//! next, and then the rarest parts until the rest fits. Each part that is left out becomes an exit.

use super::policy::cost_of;
use crate::ir::{Block, Function, Instruction, Opcode, Profile, Schema, Type, Value};
use crate::opt::{PassContext, Passes, Properties, Verdict};
use crate::table::Span;

/// A part is left out for its size only if the function is entered this many times as often.
const RARITY: u64 = 50;

/// The count at the function's entry, if it has one.
pub(super) fn entry_count(function: &Function) -> Option<u32> {
    let counts = function.body(Block::ENTRY).iter().map(|&value| &function[value]);
    counts.filter(|instruction| instruction.opcode == Opcode::Count).map(Instruction::count).next()
}

/// Returns the cost of what is left.
pub(super) fn select(
    function: &mut Function,
    schema: &Schema,
    context: &mut PassContext,
    profile: Profile,
    limit: u32,
) -> u32 {
    let entries = u64::from(entry_count(function).unwrap_or(0));
    let mut most = (profile == Profile::Complete).then_some(0);
    loop {
        if most.is_some_and(|most| cut(function, context, most)) {
            context.preserve_only(Properties::empty());
            context.update_cfg(function);
        }
        context.require_uses(function, schema);
        let scheduled = || {
            context
                .cfg
                .order()
                .iter()
                .flat_map(|&block| function.body(block))
                .map(|&value| &function[value])
        };
        let cost = scheduled()
            .fold(0u32, |sum, instruction| sum.saturating_add(cost_of(function, instruction)));
        let rarest =
            scheduled().filter(|instruction| can_exit(instruction)).map(Instruction::count).min();
        match rarest.filter(|&count| cost > limit && u64::from(count) * RARITY < entries) {
            // Doubling bounds the rounds.
            Some(count) => {
                most = Some(
                    count.max(most.unwrap_or(0).saturating_mul(2).min((entries / RARITY) as u32)),
                )
            }
            None => return cost,
        }
    }
}

fn can_exit(instruction: &Instruction) -> bool {
    instruction.opcode == Opcode::Count && instruction.site().is_some()
}

/// Turns each count of no more than `most` into an exit. Says whether there was any.
fn cut(function: &mut Function, context: &mut PassContext, most: u32) -> bool {
    let mut has_cut = false;
    for &block in context.cfg.order() {
        let is_rare =
            |&value: &Value| can_exit(&function[value]) && function[value].count() <= most;
        let Some(offset) = function.body(block).iter().position(is_rare) else { continue };
        let count = function.body(block)[offset];
        context.log.note(
            Passes::INLINE,
            Verdict::Changed,
            function,
            count,
            "what follows is rare, and is left out",
        );
        function.redefine(
            count,
            Instruction::new(Opcode::Exit, Type::Void, []).with_site(function[count].site),
        );
        let data = &mut function.blocks[block];
        (data.body.end, data.edges) = (data.body.start + offset as u32 + 1, Span::default());
        has_cut = true;
    }
    has_cut
}
