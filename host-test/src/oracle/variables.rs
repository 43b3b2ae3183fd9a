//! Which variables are set on every path to each block.
//!
//! A snapshot reports any other variable as dead, whatever the path taken. The oracle forgets those on
//! entering a block, and can then treat variables as plain cells.

use std::collections::BTreeMap;

use ripcord_core::ir::{Block, Function, Opcode};

/// For each block that can be reached, a flag for each variable. Empty if there are no variables.
pub(super) fn always_set(function: &Function) -> BTreeMap<Block, Vec<bool>> {
    if function.variables().len() == 0 {
        return BTreeMap::new();
    }
    let mut on_entry = BTreeMap::from([(Block::ENTRY, vec![false; function.variables().len()])]);
    let mut changed = vec![Block::ENTRY];
    while let Some(block) = changed.pop() {
        let mut set = on_entry[&block].clone();
        for instruction in function.body(block).iter().map(|&value| &function[value]) {
            if matches!(instruction.opcode, Opcode::Set | Opcode::Unset) {
                set[instruction.variable().index()] = instruction.opcode == Opcode::Set;
            }
        }
        for (target, _) in function.successors(block) {
            let before = on_entry.get(&target);
            let after = match before {
                Some(before) => before.iter().zip(&set).map(|(&a, &b)| a && b).collect(),
                None => set.clone(),
            };
            if before != Some(&after) {
                on_entry.insert(target, after);
                changed.push(target);
            }
        }
    }
    on_entry
}
