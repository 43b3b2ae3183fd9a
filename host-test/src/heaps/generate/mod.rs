//! Writes programs for the heaps, as IR text.
//!
//! A seed decides the heap and its contract, and then a tree of statements. Each statement has a key that seeds its
//! own choices, so shrinking can leave one out without changing the others. A program is right as written wherever
//! the collector runs, and shows nothing that the contract lets the compiler change.

mod addresses;
mod control;
mod objects;
mod plan;
mod statements;
mod writer;

use std::collections::BTreeSet;

pub use self::plan::HeapKind;
use self::plan::Plan;
use self::writer::Writer;
use crate::generate::omit_statements;
use crate::random::Random;

/// What decides a case.
#[derive(Clone, Debug)]
pub struct Recipe {
    heap: HeapKind,
    seed: u64,
    omitted: BTreeSet<u64>,
}

impl Recipe {
    /// The case that a seed names on a heap.
    pub fn new(heap: HeapKind, seed: u64) -> Self {
        Self { heap, seed, omitted: BTreeSet::new() }
    }

    /// What [`Harness::run`](super::Harness::run) takes.
    pub fn text(&self) -> String {
        self.write(&self.omitted).0
    }

    /// Leaves out every statement without which the case still fails.
    pub fn shrink(&mut self, fails: &mut dyn FnMut(&str) -> bool) {
        self.omitted = omit_statements(self.write(&self.omitted).1, &self.omitted, |omitted| {
            let (text, statements) = self.write(omitted);
            fails(&text).then_some(statements)
        });
    }

    /// The text, and the keys of its statements.
    fn write(&self, omitted: &BTreeSet<u64>) -> (String, Vec<u64>) {
        let mut random = Random::new(crate::random::mix(self.heap as u64, self.seed));
        let plan = Plan::new(self.heap, &mut random);
        Writer::new(&plan, omitted, random).program()
    }
}
