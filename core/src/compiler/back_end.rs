//! The last rows of the pipeline, which leave the IR as it is. Each makes the next one's input.

use alloc::vec::Vec;

use super::checks::Checks;
use super::driver::{Compilation, Step};
use super::{Code, Options};
use crate::analysis::Layout;
use crate::ir::{BrokenPromise, Error, SiteId};
use crate::metadata::Encoder;
use crate::opt::Outcome;
use crate::regalloc::{Allocator, Input};
use crate::x64::{EmitOptions, Emitter, SelectInput, Selector, abi};

#[derive(Default)]
pub(super) struct BackEnd {
    layout: Layout,
    selector: Selector,
    allocator: Allocator,
    emitter: Emitter,
    /// In the checking mode, what the sites of the tests stand for.
    pub(super) reports: Vec<(SiteId, BrokenPromise)>,
    pub(super) code: Option<Code>,
}

#[derive(Default)]
pub(super) struct Selection;

impl Step for Selection {
    fn run(&mut self, compilation: &mut Compilation<'_>) -> Result<Outcome, Error> {
        let Compilation { function, schema, context, options, memory, .. } = compilation;
        let BackEnd { layout, selector, allocator, .. } = &mut memory.back_end;
        let (cfg, uses, machine) =
            (&context.cfg, context.uses(), &abi::machine(schema.pinned_registers()));
        layout.compute(function, cfg, context.loops());
        let Options { features, stress: is_stressed, .. } = **options;
        let input = SelectInput { schema, cfg, layout, uses, machine, features, is_stressed };
        selector.run(function, input, &mut allocator.liveness);
        Ok(Outcome::Changed)
    }
}

#[derive(Default)]
pub(super) struct RegisterAllocation;

impl Step for RegisterAllocation {
    fn run(&mut self, compilation: &mut Compilation<'_>) -> Result<Outcome, Error> {
        let Compilation { function, schema, context, options, memory, .. } = compilation;
        let BackEnd { layout, selector, allocator, .. } = &mut memory.back_end;
        let (cfg, loops, machine) =
            (&context.cfg, context.loops(), &abi::machine(schema.pinned_registers()));
        let input = Input { function, cfg, loops, layout, program: &selector.program, machine };
        allocator.run(input)?;
        options.check_allocation.run(input, &allocator.allocation)?;
        Ok(Outcome::Changed)
    }
}

#[derive(Default)]
pub(super) struct Emission;

impl Step for Emission {
    fn run(&mut self, compilation: &mut Compilation<'_>) -> Result<Outcome, Error> {
        let Compilation { function, schema, context, options, memory, .. } = compilation;
        let BackEnd { layout, selector, allocator, emitter, .. } = &mut memory.back_end;
        let (cfg, loops, machine) =
            (&context.cfg, context.loops(), &abi::machine(schema.pinned_registers()));
        let input = Input { function, cfg, loops, layout, program: &selector.program, machine };
        let Options {
            features,
            stress,
            origins,
            integer_only,
            landing_pads,
            retpolines,
            return_thunks,
            guard_page_checks,
            ..
        } = **options;
        let options = EmitOptions {
            features,
            stress,
            origins,
            integer_only,
            landing_pads,
            retpolines,
            return_thunks,
            guard_page_checks,
        };
        emitter.run(input, schema, selector, &allocator.allocation, options)?;
        Ok(Outcome::Changed)
    }
}

#[derive(Default)]
pub(super) struct Description(Encoder);

impl Step for Description {
    fn run(&mut self, compilation: &mut Compilation<'_>) -> Result<Outcome, Error> {
        let Compilation { function, schema, options, memory, .. } = compilation;
        let BackEnd { emitter, reports, code, .. } = &mut memory.back_end;
        let metadata = self.0.encode(function, schema, &emitter.code);
        let checks =
            function.checks_promises.then(|| Checks::new(core::mem::take(reports), &emitter.code));
        *code = Some(Code::new(function, schema, &emitter.code, **options, metadata, checks));
        Ok(Outcome::Changed)
    }
}

#[cfg(test)]
impl super::Compiler {
    /// The allocator's input and output, as compiling `function` left them.
    pub(crate) fn last_allocation<'a>(
        &'a self,
        function: &'a crate::ir::Function,
        machine: &'a crate::regalloc::Machine,
    ) -> (Input<'a>, &'a crate::regalloc::Allocation) {
        let BackEnd { layout, selector, allocator, .. } = &self.memory.back_end;
        let (cfg, loops, program) = (&self.context.cfg, self.context.loops(), &selector.program);
        (Input { function, cfg, loops, layout, program, machine }, &allocator.allocation)
    }
}
