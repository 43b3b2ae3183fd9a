//! The analyses and basic passes that the others lean on. The graph is up to date between methods.

use super::anchor::Anchors;
use super::barrier;
use super::promote::Promoter;
use super::simplify::{Simplifier, Surroundings};
use super::sweep::Sweeper;
use super::{Log, Passes, Uses};
use crate::analysis::{CollectionPoints, Graph, Loops, Provenance};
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
    pub(crate) graph: Graph,
    pub(crate) log: Log,
    pub(super) simplifier: Simplifier,
    /// These two are as `find_collection_points` left them.
    pub(super) provenance: Provenance,
    pub(super) collection_points: CollectionPoints,
    /// Up to date only if `has_loops` says so.
    loops: Loops,
    has_loops: bool,
    verifier: Verifier,
    promoter: Promoter,
    anchors: Anchors,
    sweeper: Sweeper,
}

impl Workbench {
    pub(crate) fn verify(
        &mut self,
        function: &mut Function,
        schema: &Schema,
        admission: Admission<'_>,
    ) -> Result<(), Error> {
        verify::check_outline(function)?;
        self.graph.compute(function);
        self.has_loops = false;
        self.verifier.check(function, schema, &self.graph)?;
        verify::check_native_calls(function, schema, &self.graph)?;
        if let Admission::Function(arguments) = admission {
            verify::check_conventions(function, schema, &self.graph)?;
            self.verifier.check_eager_exits(function, schema, &self.graph)?;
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
            self.promoter.run(function, &self.graph, &self.loops)?;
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
        let (graph, provenance) = (&self.graph, &mut self.provenance);
        if let Admission::Expansions(first_new) = admission {
            if !function.exposes_addresses() {
                return Ok(());
            }
            provenance.compute(function, schema, graph);
            return self
                .verifier
                .check_derived_pointers(function, schema, graph, provenance, first_new);
        }
        verify::check_tail_calls(function, schema, graph)?;
        barrier::name_holders(function, schema, graph)?;
        provenance.compute(function, schema, graph);
        if provenance.any().is_interior && !schema.heap().non_moving {
            self.verifier.check_derived_pointers(function, schema, graph, provenance, 0)?;
        }
        self.anchors.run(function, schema, graph, provenance)?;
        self.promote(function).map(drop)
    }

    /// Finds where an allocation may be put, in the function as it is now.
    pub(super) fn find_collection_points(&mut self, function: &Function, schema: &Schema) {
        self.provenance.compute(function, schema, &self.graph);
        self.collection_points.compute(function, schema, &self.graph, &self.provenance);
    }

    /// Call it after changing any edge.
    pub(crate) fn analyze(&mut self, function: &mut Function) {
        self.graph.compute(function);
        self.has_loops = false;
        self.drop_unreachable(function);
    }

    /// What cannot be reached may name values that are gone, so no dump must show it.
    fn drop_unreachable(&self, function: &mut Function) {
        if self.graph.order().len() < function.blocks.len() {
            function
                .blocks
                .ids()
                .filter(|&it| !self.graph.is_reachable(it))
                .for_each(|it| function.remove_block(it));
        }
    }

    pub(crate) fn find_loops(&mut self, function: &Function) {
        if !core::mem::replace(&mut self.has_loops, true) {
            self.loops.compute(function, &self.graph);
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
            Surroundings { schema, graph: &self.graph, loops: speculates.then_some(&self.loops) };
        let aftermath = self.simplifier.run(function, around, passes, &mut self.log);
        if aftermath.has_cut_edges {
            self.analyze(function);
        }
        // With fewer edges, more blocks dominate, and their facts reach further.
        aftermath.has_new_invariants || speculates && aftermath.has_cut_edges
    }

    pub(crate) fn sweep(&mut self, function: &mut Function, schema: &Schema) {
        self.sweeper.run(function, schema, &self.graph, &mut self.log);
    }

    /// As the last sweep counted them.
    pub(crate) fn uses(&self) -> &Table<Value, Uses> {
        self.sweeper.uses()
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
