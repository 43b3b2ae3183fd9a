//! A forward dataflow analysis, like available expressions: finds what the language's frame records already hold on
//! every path to each block, so that publishing can skip those stores.
//!
//! A value that a loop defines anew needs no care. It has not been published on the path that first reaches its
//! definition, so it is not known until it is published again.

use super::frames::publication;
use crate::analysis::Cfg;
use crate::ir::{Block, Function, Instruction, Published, Schema};
use crate::table::Table;

/// If the facts have not settled by then, nothing is known at the top of a loop.
const MOST_PASSES: usize = 6;

/// What the records hold after an instruction, if it changes that.
pub(super) fn published_after(
    function: &Function,
    schema: &Schema,
    instruction: &Instruction,
) -> Option<Published> {
    // It may be resumed on another stack or thread.
    let lost = instruction.suspends(schema).then_some(Published::UNKNOWN);
    let published = publication(function, schema, instruction);
    published.map(|(innermost, has_slots)| Published::of(innermost, has_slots)).or(lost)
}

/// Every reachable block has an entry.
pub(super) fn published_on_entry(
    function: &Function,
    schema: &Schema,
    cfg: &Cfg,
) -> Table<Block, Option<Published>> {
    let mut on_entry = Table::default();
    on_entry.reset(function.blocks.len(), None);
    on_entry[Block::ENTRY] = Some(Published::UNKNOWN);
    for pass in 0.. {
        if pass == MOST_PASSES {
            for &(_, header) in cfg.retreating_edges() {
                on_entry[header] = Some(Published::UNKNOWN);
            }
        }
        let mut has_settled = true;
        for &block in cfg.order() {
            let mut backward = function.body(block).iter().rev();
            let last =
                backward.find_map(|&value| published_after(function, schema, &function[value]));
            let Some(brought) = last.or(on_entry[block]) else { continue };
            for (target, _) in function.successors(block) {
                let common =
                    on_entry[target].map_or(brought, |known| known.meet(function, &brought));
                let is_new = on_entry[target].replace(common) != Some(common);
                has_settled &= !is_new || cfg.is_forward(block, target);
            }
        }
        if has_settled {
            break;
        }
    }
    on_entry
}
