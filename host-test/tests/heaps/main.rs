//! Runs programs natively on heaps that notice faults: the files in `cases`, and a quick share of what the fuzzer does.

use std::fs;
use std::path::PathBuf;

use clap::ValueEnum;
use ripcord_host_test::Failure;
use ripcord_host_test::heaps::{
    Harness, HeapKind, Recipe, Report, feature_names, features_reached,
};

fn cases() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/heaps/cases")
}

fn text(name: &str) -> String {
    fs::read_to_string(cases().join(name).with_extension("rir")).unwrap()
}

fn run(text: &str) -> Report {
    Harness::default().run(text).unwrap_or_else(|failure| panic!("{failure}\n{text}"))
}

/// What the calls of a file did, without the roots that follow each.
fn events(name: &str) -> Vec<String> {
    let mut events = run(&text(name)).events;
    events.retain(|event| !event.starts_with("roots"));
    events
}

#[test]
fn every_case_does_what_it_does_as_written() {
    let mut harness = Harness::default();
    let paths = fs::read_dir(cases()).unwrap().map(|entry| entry.unwrap().path());
    let failures = paths.filter_map(|path| {
        let failure = harness.run(&fs::read_to_string(&path).unwrap()).err()?;
        Some(format!("{}: {failure}\n", path.display()))
    });
    let failures: String = failures.collect();
    assert!(failures.is_empty(), "{failures}");
}

#[test]
fn cases_give_the_right_values() {
    assert_eq!(events("no_allocation_after_a_raw_pointer"), ["return 0"]);
    assert_eq!(events("kind_without_types"), ["return 1"]);
    assert_eq!(events("type_changes"), ["exit @1 #1(0x10: 508)"]);
    assert_eq!(events("cycle_keeps_its_contents"), ["log 1", "return"]);
    assert_eq!(events("volatile")[5..], ["exit @0 4", "return 12"]);
    assert_eq!(
        events("finalizers_run_at_their_drops"),
        [
            "log 1",
            "finalize 6",
            "log 2",
            "finalize 8",
            "finalize 7",
            "finalize 5",
            "log 3",
            "return"
        ]
    );
    assert_eq!(events("box_is_made_once")[0], "exit @1 #1(0x8: number(5.0)#2) number(5.0)#2");
}

#[test]
fn loops_over_a_field_and_over_an_array_allocate_only_their_results() {
    let text = text("loops_stay_unboxed");
    assert_eq!(run(&text).tally.allocations, 2);
    assert_eq!(run(&(text + ";> without unbox")).tally.allocations, 12);
}

#[test]
fn fresh_objects_and_immediates_need_no_barrier() {
    let barriers = |text: &str, call: &str| run(&format!("{text};> call {call}")).tally.barriers;
    let both = text("needless_barriers");
    assert_eq!(barriers(&both, "initialize"), 0);
    assert_eq!(barriers(&both, "no_longer_fresh"), 2);
    // The first store still loses a reference.
    assert_eq!(barriers(&both, "store_immediates 3"), 1);
    let insertion = both.replace("hybrid", "generational").replace(" deletion_barrier(fields)", "");
    assert_eq!(barriers(&insertion, "store_immediates 3"), 0);
}

#[test]
fn each_heap_notices_a_program_that_breaks_its_rules() {
    let faults = [
        ("barrier_survives", "call remember(a)", "", "is not remembered"),
        ("barrier_gets_the_stored_box", "call barrier(o, v)", "", "refers to an unmarked one"),
        (
            "no_allocation_before_initializing",
            "store [outer + 8], inner in fields",
            "call collect()",
            "is none",
        ),
        (
            "no_allocation_after_a_raw_pointer",
            "store [raw",
            "call collect()\nstore [raw",
            "is no address",
        ),
        ("finalizers_run_at_their_drops", "drop b at here", "", "dies where no drop is"),
    ];
    for (name, right, wrong, cause) in faults {
        let failure = Harness::default().run(&text(name).replace(right, wrong)).unwrap_err();
        assert!(
            matches!(&failure, Failure::Undefined(found) if found.contains(cause)),
            "{name}: {failure}"
        );
    }
}

#[test]
fn checked_code_reports_a_type_that_is_not_as_stable_as_declared() {
    let declarations = ";> check_promises\nheap stable_types 0x18\n";
    let failure =
        Harness::default().run(&(declarations.to_owned() + &text("type_changes"))).unwrap_err();
    assert!(failure.to_string().contains("`stable_types`"), "{failure}");
}

#[test]
fn generated_programs_pass_on_every_heap_and_reach_every_feature() {
    const CASES: u64 = 400;
    let mut harness = Harness::default();
    let mut reached = vec![false; feature_names().count()];
    for &heap in HeapKind::value_variants() {
        let makes_tail_call = |seed| Recipe::new(heap, seed).text().contains("tail_call");
        assert!((0..CASES).any(makes_tail_call), "{heap:?} has no tail call");
        for seed in 0..CASES {
            let outcome = harness.run(&Recipe::new(heap, seed).text());
            let report =
                outcome.unwrap_or_else(|failure| panic!("{heap:?}, seed {seed}: {failure}"));
            reached.iter_mut().zip(features_reached(&report)).for_each(|(any, this)| *any |= this);
        }
    }
    for ((_, name), is_reached) in feature_names().zip(reached) {
        assert!(is_reached, "no case reaches {name}");
    }
}
