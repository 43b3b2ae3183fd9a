//! The sets of functions that are measured.
//!
//! Each holds many different functions: a processor learns the branches of compiling a single one over
//! and over, which no embedder does.

use std::fmt;

use fastrand::Rng;

use crate::Description;
use crate::generate::{Shape, generate};

/// The instructions in a function, and the variables that they work on.
const SIZES: [(usize, usize); 3] = [(20, 3), (200, 8), (2000, 16)];
const INSTRUCTIONS_PER_WORKLOAD: usize = 8000;
const SEED: u64 = 1;

/// Whether functions have guards.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Speculation {
    /// None, as in a static language.
    Plain,
    /// Tags and bounds are checked, as in a dynamic one.
    Guarded,
}

/// Functions of one size and kind. It displays as its name.
pub struct Workload {
    shape: Shape,
    /// The functions: the same ones on every run.
    pub functions: Vec<Description>,
}

impl Workload {
    /// Every size, without guards and then with.
    pub fn all() -> impl Iterator<Item = Workload> {
        [Speculation::Plain, Speculation::Guarded].into_iter().flat_map(|speculation| {
            SIZES.map(|(instructions, variables)| {
                Workload::new(Shape { instructions, variables, speculation })
            })
        })
    }

    fn new(shape: Shape) -> Self {
        let mut random = Rng::with_seed(SEED);
        let count = INSTRUCTIONS_PER_WORKLOAD / shape.instructions;
        Self { shape, functions: (0..count).map(|_| generate(shape, &mut random)).collect() }
    }

    /// Whether the functions have guards.
    pub fn speculation(&self) -> Speculation {
        self.shape.speculation
    }

    /// The instructions in all the functions. Constants and uses of variables do not count.
    pub fn instructions(&self) -> usize {
        self.functions.iter().map(|function| function.instructions).sum()
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.shape.speculation {
            Speculation::Plain => "plain",
            Speculation::Guarded => "guarded",
        };
        f.pad(&format!("{kind}-{}", self.shape.instructions))
    }
}

#[cfg(test)]
mod tests {
    use ripcord_core::ir::Opcode;

    use super::*;
    use crate::description::Step;
    use crate::{Contender, Ripcord};

    #[test]
    fn workloads_have_their_stated_size_and_kind_on_every_run() {
        for (workload, again) in Workload::all().zip(Workload::all()) {
            assert!(workload.functions == again.functions, "{workload}");
            let excess = workload.instructions().abs_diff(INSTRUCTIONS_PER_WORKLOAD);
            assert!(excess <= INSTRUCTIONS_PER_WORKLOAD / 10, "{workload} is off by {excess}");
            let steps = || workload.functions.iter().flat_map(|function| &function.steps);
            assert!(steps().any(|step| matches!(step, Step::Repeat(_))), "{workload}");
            assert!(steps().any(|step| matches!(step, Step::Call(_))), "{workload}");
            let has_guards = steps().any(|step| matches!(step, Step::Guard { .. }));
            assert_eq!(has_guards, workload.shape.speculation == Speculation::Guarded);
        }
    }

    #[test]
    fn nine_tenths_of_the_instructions_survive_optimization() {
        let mut ripcord = Ripcord::new().unwrap();
        for workload in Workload::all() {
            let mut left = 0;
            for description in &workload.functions {
                ripcord.compile(description).unwrap();
                let function = &ripcord.function;
                let body = function.blocks().flat_map(|block| function.body(block));
                left += body.filter(|&&value| function[value].opcode != Opcode::State).count();
            }
            assert!(left * 10 >= workload.instructions() * 9, "{workload} shrinks to {left}");
        }
    }
}
