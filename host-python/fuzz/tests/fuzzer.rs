//! The parts of the fuzzer that need no Python.

use python_fuzz::{Generator, generate, shrink};

#[test]
fn a_seed_decides_its_program() {
    assert_eq!(generate(7), generate(7));
    assert_ne!(generate(7), generate(8));
}

#[test]
fn every_production_is_taken_and_every_hole_filled() {
    let mut generator = Generator::default();
    for seed in 0..4000 {
        assert!(!generator.program(seed).contains('$'), "seed {seed}");
    }
    assert_eq!(generator.untaken(), [""; 0]);
}

#[test]
fn shrinking_keeps_only_what_the_failure_needs() {
    let failing =
        "a = 1\nfor i in b:\n    try:\n        c()\n        fail()\n    finally:\n        d()\n";
    let programs = ["e()\n", "f()\nprepare()\n", "g()\n", failing].map(String::from);
    let shrunk = shrink(&programs, |programs| {
        programs.concat().contains("prepare()") && programs.concat().contains("fail()")
    });
    assert_eq!(shrunk, ["prepare()\n", "fail()\n"]);
}
