//! A quick share of what the fuzzer does.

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
    let size =
        |case: &Case| case.program.functions.iter().map(|it| it.value_count()).sum::<usize>();
    let fails = |case: &Case| case.program.to_string().contains("umulhi");
    let mut recipes = (0..).map(|seed| Recipe::new(seed, &mut harness).unwrap());
    let mut recipe = recipes.find(|it| fails(&it.case()) && size(&it.case()) > 500).unwrap();
    recipe.shrink(&mut |case| {
        harness.interpret(&case.program, &case.calls).unwrap();
        fails(case)
    });
    let shrunk = recipe.case();
    assert!(fails(&shrunk) && size(&shrunk) < 100, "{}", shrunk.program);
}
