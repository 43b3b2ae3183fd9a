//! A quick share of what the fuzzer does.

use std::num::NonZero;

use ripcord_host_test::counted::{Case, Feature, Features};

#[test]
fn generated_programs_agree_with_the_interpreter_and_reach_every_feature() {
    let mut reached = Features::default();
    for seed in 0..500 {
        let features =
            Case::new(seed).check().unwrap_or_else(|failure| panic!("seed {seed}: {failure}"));
        Feature::ALL.iter().for_each(|&feature| reached[feature] += features[feature]);
    }
    for &feature in Feature::ALL {
        assert!(reached[feature] > 0, "no case reaches {feature:?}");
    }
}

#[test]
fn leaving_out_one_release_is_noticed_and_shrinks() {
    let sabotaged = (0..30).map(|seed| {
        let mut case = Case::new(seed);
        case.runs.iter_mut().for_each(|settings| settings.omitted_release = NonZero::new(3));
        case
    });
    let mut case =
        sabotaged.filter(|case| case.check().is_err()).min_by_key(|case| case.text.len()).unwrap();
    let before = case.text.lines().count();
    case.shrink(&mut |case| case.check().is_err());
    assert!(case.text.lines().count() < before / 2, "{case}");
    assert!(case.check().unwrap_err().to_string().contains("leaked"));
}
