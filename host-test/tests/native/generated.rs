//! A quick share of what the fuzzer does.

use std::collections::HashSet;

use ripcord_core::Options;
use ripcord_core::ir::text::Printer;
use ripcord_host_test::{Case, Harness, Recipe, feature_names, features_reached};

#[test]
fn generated_programs_agree_with_the_oracle_and_reach_every_feature() {
    const CASES: u64 = 2000;
    let mut harness = Harness::new().unwrap();
    let mut counts = vec![0; feature_names().count()];
    for seed in 0..CASES {
        let case = Recipe::new(seed, &mut harness).unwrap().case();
        let outcome = harness.run(&case.program, &case.calls, case.options);
        let report = outcome.unwrap_or_else(|failure| panic!("seed {seed}: {failure}"));
        for (count, is_reached) in counts.iter_mut().zip(features_reached(&case, &report)) {
            *count += u64::from(is_reached);
        }
    }
    for ((_, name), count) in feature_names().zip(counts) {
        match name {
            "crash" => assert_eq!(count, 0),
            "first call runs to its end" => {
                assert!(count > CASES / 2, "only {count} run to their end")
            }
            _ => assert!(count > 0, "no case reaches {name}"),
        }
    }
}

/// The offset of the machine instruction on this line of a listing, if it has one.
fn instruction_offset(line: &str) -> Option<u32> {
    let (offset, text) = line.trim().split_once(' ')?;
    u32::from_str_radix(offset, 16).ok().filter(|_| !text.trim().starts_with("data"))
}

#[test]
fn every_machine_instruction_traces_back_to_the_ir() {
    let mut harness = Harness::new().unwrap();
    for seed in 0..100 {
        let case = Recipe::new(seed, &mut harness).unwrap().case();
        let options = Options { origins: true, ..case.options };
        let (program, codes) = harness.compile(&case.program, options).unwrap();
        for (function, code) in program.functions.iter().zip(codes) {
            let listing = code.disassemble(&Printer::new(function, &program.schema)).to_string();
            let last = listing.lines().rev().find_map(instruction_offset).unwrap();
            let mut origins: Vec<_> =
                (0..=last).map(|offset| code.origin(offset).unwrap()).collect();
            origins.dedup();
            let shared = origins.iter().filter(|origin| origin.value.is_none()).count();
            assert!(shared <= 2, "more than the prologue and the exits' tail in\n{listing}");
            let defined = |block| function.parameters(block).iter().chain(function.body(block));
            let values: HashSet<_> = function.blocks().flat_map(defined).collect();
            for (value, origin) in origins.iter().filter_map(|origin| Some((origin.value?, origin)))
            {
                assert!(values.contains(&value), "seed {seed}: {origin:?} in\n{listing}");
                assert_eq!(origin.position, function.position(value), "seed {seed}");
            }
        }
    }
}

#[test]
fn a_seed_names_one_program() {
    let mut harness = Harness::new().unwrap();
    let mut text = |seed| Recipe::new(seed, &mut harness).unwrap().case().program.to_string();
    assert_eq!(text(1), text(1));
    assert_ne!(text(1), text(2));
}

#[test]
fn shrinking_keeps_the_failure_and_a_valid_program() {
    let mut harness = Harness::new().unwrap();
    let size = |case: &Case| {
        case.program.functions.iter().map(|function| function.value_count()).sum::<usize>()
    };
    let fails = |case: &Case| case.program.to_string().contains("umulhi");
    let mut recipes = (0..).map(|seed| Recipe::new(seed, &mut harness).unwrap());
    let mut recipe =
        recipes.find(|recipe| fails(&recipe.case()) && size(&recipe.case()) > 500).unwrap();
    recipe.shrink(&mut |case| {
        harness.interpret(&case.program, &case.calls).unwrap();
        fails(case)
    });
    let shrunk = recipe.case();
    assert!(fails(&shrunk) && size(&shrunk) < 100, "{}", shrunk.program);
}
