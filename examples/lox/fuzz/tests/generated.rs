//! A quick share of the generated programs, and the fuzzer's own recovery from bad runs.

use std::process::Command;
use std::time::Duration;

use lox_fuzz::{Fault, Mode, Worker, generate};

const FUZZER: &str = env!("CARGO_BIN_EXE_lox-fuzz");

#[test]
fn generated_programs_agree_in_every_mode_and_reach_the_optimizer() {
    let run = Command::new(FUZZER).args(["--cases", "100", "--explain", "0"]).output().unwrap();
    let output = String::from_utf8(run.stdout).unwrap();
    assert!(run.status.success() && output.ends_with("\n100 passed, 0 failed\n"), "{output}");
    let table = output.trim().lines().skip(1).take_while(|line| !line.is_empty());
    let programs = |row: &str| row.split_whitespace().nth(1).unwrap().parse::<u32>().unwrap();
    assert!(table.map(programs).min() >= Some(10), "{output}");
}

#[test]
fn a_seed_decides_its_program() {
    assert_eq!(generate(7), generate(7));
    assert_ne!(generate(7), generate(8));
}

#[test]
fn an_endless_program_is_a_hang() {
    let mut worker = Worker::new(FUZZER, Duration::from_millis(100));
    assert_eq!(worker.check("while (true) {}", &[]).unwrap().unwrap_err().fault, Fault::Hang);
}

#[test]
fn a_program_that_is_not_lox_does_not_pass() {
    let failure = Worker::new(FUZZER, Duration::MAX).check("print;", &[Mode::default()]);
    assert!(matches!(failure.unwrap().unwrap_err().fault, Fault::Syntax(_)));
}
