//! Compares native code with the oracle, on generated IR.

use std::io;

use anyhow::Result;
use ripcord_core::ir::text::Printer;
use ripcord_host_test::{Case, Failure, Harness, Recipe, feature_names, features_reached};

use crate::Fuzzer;
use crate::process::{
    PATIENCE_SECONDS, SHRINKING_PATIENCE_SECONDS, isolated, print_death, quietly, set_deadline,
};

/// Where the context lies: in reach of a signed 32-bit address, of an unsigned one, and of neither.
const CONTEXTS: [u64; 3] = [0x1000_0000, 0x9000_0000, 0x2000_0000_0000];

/// An exit code for each kind of failure, so that shrinking keeps to one.
pub(crate) fn exit_code(failure: &Failure) -> i32 {
    match failure {
        Failure::Refused(..) => 1,
        Failure::Undefined(_) => 2,
        Failure::Optimization(..) => 3,
        Failure::Native(_) => 4,
        Failure::Host(_) => 5,
    }
}

pub(crate) fn print_failure(failure: &Failure) -> i32 {
    println!("{failure}");
    exit_code(failure)
}

/// The program, with comments on how it is compiled and called.
fn text_of(Case { program, options, calls, .. }: &Case) -> String {
    let mut text = format!("{program}\n; {options:?}\n");
    if !program.bodies.is_empty() {
        text += &format!("; {:?}\n; {:?}\n", program.inlining.limits, program.bodies);
    }
    text.extend(calls.iter().map(|call| format!("; {call:x?}\n")));
    text
}

fn print_case(harness: &mut Harness, case: &Case) {
    print!("{}", text_of(case));
    isolated(|| {
        set_deadline(PATIENCE_SECONDS);
        let Ok((lowered, codes)) =
            harness.compile(&case.program, ripcord_core::Options { origins: true, ..case.options })
        else {
            return 0;
        };
        for (function, code) in lowered.functions.iter().zip(codes) {
            let printer = Printer::new(function, &lowered.schema);
            println!("\n{printer}\n{}", code.disassemble(&printer));
        }
        0
    });
}

pub(crate) struct IrFuzzer(Vec<Harness>);

impl IrFuzzer {
    pub(crate) fn new() -> io::Result<Self> {
        CONTEXTS.into_iter().map(Harness::near).collect::<io::Result<_>>().map(Self)
    }

    fn harness(&mut self, seed: u64) -> &mut Harness {
        &mut self.0[(seed % CONTEXTS.len() as u64) as usize]
    }
}

impl Fuzzer for IrFuzzer {
    fn features(&self) -> Vec<(&'static str, &'static str)> {
        feature_names().collect()
    }

    fn run(&mut self, seed: u64) -> Result<Vec<bool>> {
        let harness = self.harness(seed);
        let case = Recipe::new(seed, harness)?.case();
        let report = harness.run(&case.program, &case.calls, case.options)?;
        Ok(features_reached(&case, &report).collect())
    }

    fn explain(&mut self, seed: u64) -> Result<Option<(String, String)>> {
        let harness = self.harness(seed);
        let mut recipe = Recipe::new(seed, harness)?;
        let mut status_of = |case: &Case, seconds| {
            quietly(seconds, || {
                harness
                    .run(&case.program, &case.calls, case.options)
                    .map_or_else(|failure| exit_code(&failure), |_| 0)
            })
        };
        let status = status_of(&recipe.case(), PATIENCE_SECONDS);
        if !status.success() {
            recipe.shrink(&mut |case| status_of(case, SHRINKING_PATIENCE_SECONDS) == status);
        }
        let case = recipe.case();
        print_case(harness, &case);
        println!("seed {seed}{}:", if status.success() { " passes" } else { ", shrunk" });
        print_death(isolated(|| {
            set_deadline(PATIENCE_SECONDS);
            let outcome = harness.run(&case.program, &case.calls, case.options);
            outcome
                .inspect(|report| print!("{}", report.trace))
                .map_or_else(|failure| print_failure(&failure), |_| 0)
        }));
        Ok((!status.success()).then(|| (format!("ir-{seed}.rir"), text_of(&case))))
    }
}
