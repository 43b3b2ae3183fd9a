//! Compares native code with programs as they were written, on heaps that notice faults.

use anyhow::Result;
use clap::ValueEnum;
use ripcord_host_test::heaps::{Harness, HeapKind, Recipe, feature_names, features_reached};

use crate::Fuzzer;
use crate::ir::{exit_code, print_failure};
use crate::process::{
    PATIENCE_SECONDS, SHRINKING_PATIENCE_SECONDS, isolated, print_death, quietly, set_deadline,
};

pub(crate) struct HeapFuzzer {
    /// Without one, the seeds take the heaps in turn.
    heap: Option<HeapKind>,
    harness: Harness,
}

impl HeapFuzzer {
    pub(crate) fn new(heap: Option<HeapKind>) -> Self {
        Self { heap, harness: Harness::default() }
    }

    fn heap(&self, seed: u64) -> HeapKind {
        let all = HeapKind::value_variants();
        self.heap.unwrap_or(all[(seed % all.len() as u64) as usize])
    }
}

impl Fuzzer for HeapFuzzer {
    fn features(&self) -> Vec<(&'static str, &'static str)> {
        feature_names().collect()
    }

    fn run(&mut self, seed: u64) -> Result<Vec<bool>> {
        let report = self.harness.run(&Recipe::new(self.heap(seed), seed).text())?;
        Ok(features_reached(&report).collect())
    }

    fn explain(&mut self, seed: u64) -> Result<Option<(String, String)>> {
        let (heap, harness) = (self.heap(seed), &mut self.harness);
        let mut recipe = Recipe::new(heap, seed);
        let mut status_of = |text: &str, seconds| {
            quietly(seconds, || harness.run(text).map_or_else(|failure| exit_code(&failure), |_| 0))
        };
        let status = status_of(&recipe.text(), PATIENCE_SECONDS);
        if !status.success() {
            recipe.shrink(&mut |text| status_of(text, SHRINKING_PATIENCE_SECONDS) == status);
        }
        let text = recipe.text();
        println!("{text}");
        print_death(isolated(|| {
            set_deadline(PATIENCE_SECONDS);
            println!("{}", harness.lowered(&text).unwrap_or_default());
            println!("seed {seed}{}:", if status.success() { " passes" } else { ", shrunk" });
            let outcome =
                harness.run(&text).inspect(|report| println!("{}", report.events.join("\n")));
            outcome.map_or_else(|failure| print_failure(&failure), |_| 0)
        }));
        Ok((!status.success()).then(|| (format!("{heap:?}-{seed}.rir").to_lowercase(), text)))
    }
}
