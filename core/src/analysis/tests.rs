//! Compares dominators, loops and clobbers with their definitions, on random graphs. Many have cycles with several entries.

use alloc::vec;
use alloc::vec::Vec;

use super::{Cfg, Clobbers, Loops};
use crate::ir::{AliasClass, Block, Function, Opcode, Schema, Signature, Type};
use crate::table::mix;

/// Each block starts with a negation, and some go on with a store.
pub(crate) fn random_graph(seed: u64) -> Function {
    let mut draws = (1..).map(|number| mix(mix(seed, number), number) as usize);
    let mut below = |end: usize| draws.next().unwrap() % end;
    let (schema, mut function) = (Schema::new(), Function::new());
    let mut b = function.build(&schema, "graph", &Signature::new(&[Type::I32], &[]));
    let index = b.parameters(Block::ENTRY)[0];
    let blocks: Vec<_> =
        (0..2 + below(if seed.is_multiple_of(16) { 48 } else { 12 })).map(|_| b.block()).collect();
    for place in 0..=blocks.len() {
        b.neg(index);
        if below(6) == 0 {
            let context = b.context();
            b.store(AliasClass::ANY, context, 0, index);
        }
        let targets: Vec<_> = (0..1 + below(3))
            .map(|_| if below(3) == 0 { below(blocks.len()) } else { place + below(3) })
            .filter_map(|target| blocks.get(target).copied())
            .collect();
        match targets.split_first() {
            Some((&default, table)) => b.switch(index, table, default, &[]),
            None => b.ret(&[]),
        }
        blocks.get(place).inspect(|&&next| b.switch_to(next));
    }
    function
}

/// Whether there is a path that does not touch `avoided`.
fn reaches(function: &Function, from: Block, to: Block, avoided: Block) -> bool {
    let (mut seen, mut pending) = (vec![avoided], vec![from]);
    while let Some(block) = pending.pop() {
        if !seen.contains(&block) {
            seen.push(block);
            pending.extend(function.successors(block).map(|edge| edge.0));
        }
    }
    seen[1..].contains(&to)
}

#[test]
fn a_block_dominates_those_that_cannot_be_reached_without_it() {
    let (mut cfg, mut irreducible) = (Cfg::default(), 0);
    for function in (0..2000).map(random_graph) {
        cfg.compute(&function);
        for &block in cfg.order() {
            for &other in cfg.order() {
                let dominates = !reaches(&function, Block::ENTRY, other, block);
                assert_eq!(cfg.dominates(block, other), dominates, "{block} and {other}");
            }
        }
        let is_side_entry = |&(source, target)| !cfg.dominates(target, source);
        irreducible += usize::from(cfg.retreating_edges().iter().any(is_side_entry));
    }
    assert!(irreducible > 200, "{irreducible}");
}

#[test]
fn a_loop_has_the_blocks_that_reach_a_back_edge_without_passing_its_header() {
    let (mut cfg, mut loops) = (Cfg::default(), Loops::default());
    for function in (0..2000).map(random_graph) {
        cfg.compute(&function);
        loops.compute(&function, &cfg);
        for &block in cfg.order() {
            let is_around = |&header: &Block| {
                let sources = cfg.predecessors(header).iter().map(|predecessor| predecessor.block);
                sources
                    .filter(|&source| cfg.dominates(header, source))
                    .any(|latch| block == header || reaches(&function, block, latch, header))
            };
            let expected: Vec<_> = cfg.order().iter().copied().rev().filter(is_around).collect();
            let found = core::iter::successors(loops.header(block), |&block| loops.outer(block));
            assert_eq!(found.collect::<Vec<_>>(), expected, "{block}");
            assert_eq!(loops.depth(block) as usize, expected.len());
        }
    }
}

#[test]
fn a_block_has_its_dominators_clobber_unless_a_path_between_them_meets_another() {
    let (mut cfg, mut clobbers, schema) = (Cfg::default(), Clobbers::default(), Schema::new());
    for function in (0..1000).map(random_graph) {
        cfg.compute(&function);
        clobbers.compute_in(0, &function, &schema, &cfg, |effects, _| effects.is_visible());
        let first = |block| function.body(block)[0];
        let stores = |&block: &Block| function[function.body(block)[1]].opcode == Opcode::Store;
        for &block in &cfg.order()[1..] {
            let above = cfg.dominator(block);
            let lies_between = |barrier| {
                function.successors(barrier).any(|(next, _)| reaches(&function, next, block, above))
            };
            let is_parted = cfg.order().iter().copied().filter(stores).any(lies_between);
            assert_eq!(clobbers.are_same(first(above), first(block)), !is_parted, "{block}");
        }
    }
}
