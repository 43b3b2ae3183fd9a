//! The counted machine: what its programs print, and that every count ends at zero however they are run.

mod assembly;
mod behaviour;
mod counts;
mod generated;

use std::num::NonZero;

use ripcord_host_test::counted::{Feature, Features, Program, Report, Settings};

fn eager(threshold: u32) -> Settings {
    Settings {
        threshold: Some(threshold),
        tallies: true,
        check_allocation: true,
        ..Settings::default()
    }
}

fn run(text: &str, settings: Settings) -> Report {
    let report = Program::assemble(text).unwrap().run(settings).unwrap();
    assert_eq!(report.violations, [""; 0], "{settings:?}");
    report
}

/// Runs a program interpreted, and compiled in many ways. It must print `expected`, and reach the features.
fn check(text: &str, expected: &[&str], features: &[Feature]) {
    let reference = run(text, Settings::interpreted());
    assert_eq!(reference.output, expected, "it ends as {:?}", reference.ending);
    let mut variants = Vec::new();
    for (threshold, hot_handlers) in [(0, true), (2, true), (2, false), (5, true)] {
        let plain = Settings { hot_handlers, ..eager(threshold) };
        let plain_fast = Settings { check_allocation: false, ..plain };
        variants.extend([
            plain,
            Settings { check_promises: true, ..plain },
            Settings { thaw_period: NonZero::new(2), ..plain },
        ]);
        variants.extend(
            (1..40)
                .step_by(3)
                .map(|period| Settings { exit_period: NonZero::new(period), ..plain_fast }),
        );
    }
    let failing = (1..=reference.allocations.min(30)).map(NonZero::new);
    variants.extend(failing.map(|failing_allocation| Settings { failing_allocation, ..eager(1) }));
    let mut reached = Features::default();
    for settings in variants {
        let report = run(text, settings);
        report.agrees_with(&reference).unwrap_or_else(|error| panic!("{error} with {settings:?}"));
        features.iter().for_each(|&feature| reached[feature] += report.features[feature]);
    }
    for &feature in features {
        assert!(reached[feature] > 0, "no run reaches {feature:?}");
    }
}

/// A `main` that runs `body` with `i` from zero up to `trips`, between the other two parts.
fn repeat(before: &str, trips: u32, body: &str, after: &str) -> String {
    format!(
        "\nfunction main()\n{before}\nint 0; set i\nagain:\n{body}
         get i; int 1; add; dup; set i; int {trips}; less; jump_if again\n{after}"
    )
}
