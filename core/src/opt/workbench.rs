//! The analyses and basic passes that the others lean on. The graph is up to date between methods.

use super::barrier;
use super::dce::Dce;
use super::keep_alive::KeepAliveInsertion;
use super::simplify::{Simplifier, Surroundings};
use super::ssa::SsaConstruction;
use super::{Log, Passes, Uses};
use crate::analysis::{Cfg, CollectionPoints, Loops, Provenance};
use crate::ir::{Error, Function, Opcode, Schema, TypeSet, Value};
use crate::table::Table;
use crate::verify::{self, Verifier};

/// Which IR is being admitted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Admission<'a> {
    /// A whole function, whose parameters have these types if any are given.
    Function(&'a [TypeSet]),
    /// The language's expansions, whose values start at this number. Their effects are the declared
    /// ones of the operations that they replace, which have been checked.
    Expansions(usize),
}

#[derive(Default)]
pub(crate) struct Workbench {
    pub(crate) cfg: Cfg,
    pub(crate) log: Log,
    pub(super) simplifier: Simplifier,
    /// These two are as `find_collection_points` left them.
    pub(super) provenance: Provenance,
    pub(super) collection_points: CollectionPoints,
    /// Up to date only if `has_loops` says so.
    loops: Loops,
    has_loops: bool,
    verifier: Verifier,
    ssa: SsaConstruction,
    anchors: KeepAliveInsertion,
    dce: Dce,
}

impl Workbench {
    pub(crate) fn verify(
        &mut self,
        function: &mut Function,
        schema: &Schema,
        admission: Admission<'_>,
    ) -> Result<(), Error> {
        verify::check_outline(function)?;
        self.cfg.compute(function);
        self.has_loops = false;
        self.verifier.check(function, schema, &self.cfg)?;
        verify::check_native_calls(function, schema, &self.cfg)?;
        if let Admission::Function(arguments) = admission {
            verify::check_conventions(function, schema, &self.cfg)?;
            self.verifier.check_eager_exits(function, schema, &self.cfg)?;
            self.simplifier.invariants.reset(function, arguments);
            self.simplifier.argument_types.clear();
        }
        self.drop_unreachable(function);
        Ok(())
    }

    /// Brings a function into SSA form. Says whether it had variables.
    pub(crate) fn promote(&mut self, function: &mut Function) -> Result<bool, Error> {
        let has_variables = !function.variables.is_empty() || !function.states.frames.is_empty();
        if has_variables {
            self.find_loops(function);
            self.ssa.run(function, &self.cfg, &self.loops)?;
        }
        Ok(has_variables)
    }

    /// The part of admission that needs SSA form: what becomes of addresses that are derived from references.
    pub(crate) fn secure_pointers(
        &mut self,
        function: &mut Function,
        schema: &Schema,
        admission: Admission<'_>,
    ) -> Result<(), Error> {
        let (cfg, provenance) = (&self.cfg, &mut self.provenance);
        if let Admission::Expansions(first_new) = admission {
            if !function.exposes_addresses() {
                return Ok(());
            }
            provenance.compute(function, schema, cfg);
            return self
                .verifier
                .check_derived_pointers(function, schema, cfg, provenance, first_new);
        }
        verify::check_tail_calls(function, schema, cfg)?;
        barrier::name_holders(function, schema, cfg)?;
        provenance.compute(function, schema, cfg);
        if provenance.any().is_interior && !schema.heap().non_moving {
            self.verifier.check_derived_pointers(function, schema, cfg, provenance, 0)?;
        }
        self.anchors.run(function, schema, cfg, provenance)?;
        self.promote(function).map(drop)
    }

    /// Finds where an allocation may be put, in the function as it is now.
    pub(super) fn find_collection_points(&mut self, function: &Function, schema: &Schema) {
        self.provenance.compute(function, schema, &self.cfg);
        self.collection_points.compute(function, schema, &self.cfg, &self.provenance);
    }

    /// Call it after changing any edge.
    pub(crate) fn analyze(&mut self, function: &mut Function) {
        self.cfg.compute(function);
        self.has_loops = false;
        self.drop_unreachable(function);
    }

    /// What cannot be reached may name values that are gone, so no dump must show it.
    fn drop_unreachable(&self, function: &mut Function) {
        if self.cfg.order().len() < function.blocks.len() {
            function
                .blocks
                .ids()
                .filter(|&block| !self.cfg.is_reachable(block))
                .for_each(|block| function.remove_block(block));
        }
    }

    pub(crate) fn find_loops(&mut self, function: &Function) {
        if !core::mem::replace(&mut self.has_loops, true) {
            self.loops.compute(function, &self.cfg);
        }
    }

    /// As `find_loops` left them.
    pub(crate) fn loops(&self) -> &Loops {
        debug_assert!(self.has_loops);
        &self.loops
    }

    /// Says whether another walk would know more.
    pub(crate) fn simplify(
        &mut self,
        function: &mut Function,
        schema: &Schema,
        passes: Passes,
    ) -> bool {
        if !passes.contains(Passes::SIMPLIFY) {
            return false;
        }
        let speculates = speculates(function);
        if speculates {
            self.find_loops(function);
        }
        let around =
            Surroundings { schema, cfg: &self.cfg, loops: speculates.then_some(&self.loops) };
        let changes = self.simplifier.run(function, around, passes, &mut self.log);
        if changes.has_cut_edges {
            self.analyze(function);
        }
        // With fewer edges, more blocks dominate, and their facts reach further.
        changes.has_new_invariants || speculates && changes.has_cut_edges
    }

    pub(crate) fn sweep(&mut self, function: &mut Function, schema: &Schema) {
        self.dce.run(function, schema, &self.cfg, &mut self.log);
    }

    /// As the last sweep counted them.
    pub(crate) fn uses(&self) -> &Table<Value, Uses> {
        self.dce.uses()
    }
}

/// Whether the passes for speculative code have anything to work on. Code without states or the
/// language's operations has usually been through an optimizer already.
pub(crate) fn speculates(function: &Function) -> bool {
    function.may_have(&[
        Opcode::State,
        Opcode::TypeTest,
        Opcode::Box,
        Opcode::Unbox,
        Opcode::Allocate,
    ])
}
