//! Goes through one block's accesses, and resolves its `get`s and snapshots by the current definitions.

use super::accesses::Accesses;
use super::definitions::{Definition, Definitions};
use super::snapshots::Snapshots;
use crate::analysis::Cfg;
use crate::ir::{Block, Error, Fault, Function, Opcode};
use crate::opt::Replacements;

#[derive(Default)]
pub(super) struct Renamer {
    pub(super) accesses: Accesses,
    pub(super) definitions: Definitions,
    /// It must be told of every variable whose current definition changes.
    pub(super) snapshots: Snapshots,
    pub(super) replacements: Replacements,
}

impl Renamer {
    pub(super) fn reset(&mut self, function: &mut Function, cfg: &Cfg) {
        self.accesses.extract(function, cfg);
        self.definitions.reset(function);
        self.snapshots.reset(function);
        self.replacements.reset(function);
    }

    #[inline(never)]
    pub(super) fn rename(&mut self, function: &mut Function, block: Block) -> Result<(), Error> {
        let Self { accesses, definitions, snapshots, replacements } = self;
        for &value in accesses.of(block) {
            let instruction = &function[value];
            let variable = instruction.variable();
            match instruction.opcode {
                Opcode::Get => {
                    let definition = definitions.current[variable];
                    if let Some(phi) = definition.phi() {
                        definitions.phis[phi].reader = value;
                    }
                    let found = definitions.value(function, definition);
                    replacements
                        .replace(value, found.ok_or_else(|| Fault::Unset(variable).at(value))?);
                }
                Opcode::State => {
                    replacements.apply_to_state(function, None, value);
                    snapshots.resolve(function, definitions, value);
                }
                // An `unset` has no operand, and the absence of a value is the absence of a definition.
                _ => {
                    let assigned = replacements.resolve(instruction.args[0]);
                    definitions.current[variable] = Definition::of_value(assigned);
                    snapshots.touch(function, variable);
                }
            }
        }
        Ok(())
    }
}
