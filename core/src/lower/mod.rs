//! Lowering: rewrites instructions as simpler ones of the same IR.
//!
//! Each kind of lowering is an [`Expansions`], and one driver, [`Lowerer`], runs any of them: first the [language's
//! operations](language), through the embedder, then the accesses to [encoded references](references), and then the
//! arithmetic that the target lacks ([legalization](legalize)).

mod blinding;
mod copies;
mod division;
mod float;
mod fma;
mod frames;
mod integer;
mod language;

mod legalize;
mod promises;
mod published;
mod references;

pub(crate) use blinding::Blinding;
pub(crate) use copies::Copies;
pub(crate) use frames::publish_frames;
pub(crate) use legalize::Capabilities;
pub(crate) use promises::{ContextOffsets, test_promises};
pub(crate) use references::References;

use crate::analysis::Cfg;
use crate::ir::{Block, Builder, Error, Fault, Function, Instruction, Schema, Value};
use crate::list::List;
use crate::opt::Replacements;
use crate::sort::Keyed;

/// One family of expansions.
pub(crate) trait Expansions {
    /// A quick test that is false for most functions with nothing to expand.
    fn may_cover(&self, function: &Function) -> bool;

    /// Whether this family expands the instruction.
    fn covers(&self, function: &Function, instruction: &Instruction) -> bool;

    /// The index of the first of these that it covers. The driver is shared, and this loop is each family's own.
    fn find_covered(&self, function: &Function, values: &[Value]) -> Option<usize> {
        values.iter().position(|&value| self.covers(function, &function[value]))
    }

    /// Builds what the instruction means, and returns its result.
    fn expand(
        &mut self,
        builder: &mut Builder<'_>,
        instruction: &Instruction,
    ) -> Result<Value, Fault>;
}

#[derive(Default)]
pub(crate) struct Lowerer {
    replacements: Replacements,
    /// The blocks, in the order in which they were built.
    blocks: List<Keyed>,
    /// Each expanded instruction, and its result.
    results: List<(Value, Value)>,
}

impl Lowerer {
    /// Expands what the family covers, and says whether there was any. The graph is then out of date if
    /// the expansions made blocks.
    pub(crate) fn run(
        &mut self,
        function: &mut Function,
        schema: &Schema,
        cfg: &Cfg,
        family: &mut dyn Expansions,
    ) -> Result<bool, Error> {
        let has_any =
            |&block: &Block| family.find_covered(function, function.body(block)).is_some();
        if !family.may_cover(function) || !cfg.order().iter().any(has_any) {
            return Ok(false);
        }
        // Expanding in the order in which the blocks were built keeps that order in the schedule, which the layout
        // follows.
        self.blocks.clear();
        let built = |&block: &Block| Keyed::new(function.blocks[block].body.start, block);
        self.blocks.extend(cfg.order().iter().map(built));
        self.blocks.sort_unstable();
        self.results.clear();
        let first_new = function.schedule.len();
        for index in 0..self.blocks.len() {
            self.rebuild(Builder::resume(function, schema), self.blocks[index].row(), family)?;
        }
        if let Some(error) = function.misuse {
            return Err(error);
        }
        self.replace_results(function, first_new)?;
        Ok(true)
    }

    /// Copies a block to the end of the schedule. Its terminator and edges go to wherever that ends.
    fn rebuild(
        &mut self,
        mut builder: Builder<'_>,
        block: Block,
        family: &mut dyn Expansions,
    ) -> Result<(), Error> {
        let (mut rest, edges) = builder.reopen(block);
        while let Some(skipped) =
            family.find_covered(builder.function, rest.of(&builder.function.schedule))
        {
            let index = rest.start as usize + skipped;
            builder.function.schedule.extend_from_within(rest.start as usize..index);
            rest.start = index as u32 + 1;
            let value = builder.function.schedule[index];
            let instruction = builder.function[value];
            builder.stand_at(value);
            let result =
                family.expand(&mut builder, &instruction).map_err(|fault| fault.at(value))?;
            self.results.push((value, result));
            builder.function.check_room(0)?;
        }
        builder.function.schedule.extend_from_within(rest.range());
        builder.close(edges);
        Ok(())
    }

    fn replace_results(&mut self, function: &mut Function, first_new: usize) -> Result<(), Error> {
        self.replacements.reset(function);
        self.results.iter().for_each(|&(value, result)| self.replacements.replace(value, result));
        // An expansion may return its operand, which was itself expanded.
        for &(value, mut result) in &self.results {
            let mut steps = self.results.len();
            while self.replacements.resolve(result) != result && steps > 0 {
                result = self.replacements.resolve(result);
                steps -= 1;
            }
            if steps == 0 || result == value {
                return Err(Fault::Unavailable(result).at(value));
            }
            self.replacements.replace(value, result);
        }
        self.replacements.apply_everywhere(function, first_new);
        Ok(())
    }
}
