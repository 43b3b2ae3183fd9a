//! Exceptions, methods, finalizers and generators.

use ripcord_host_test::counted::Feature::*;
use ripcord_host_test::counted::{Ending, Settings};

use crate::{check, eager, repeat, run};

const RISKY: &str = "
function risky(n)
    get n; int 3; remainder; jump_if fine
    get n; tuple 1; raise
  fine:
    get n; return
function middle(n)
    get n; real 0.5; list 2; get_global risky; get n; call 1; tuple 2; return";

#[test]
fn a_handler_sees_the_operands_that_were_pending_when_an_inlined_call_raised() {
    let body = "
        get i; real 0.25; add; get i; tuple 1
        try caught; get_global middle; get i; call 1; end_try
      caught:
        tuple 3; set last; get i; int 17; less; jump_if next; get last; print
      next:";
    let expected =
        ["(17.25, (17), ([17, 0.5], 17))", "(18.25, (18), (18))", "(19.25, (19), ([19, 0.5], 19))"];
    check(
        &(RISKY.to_owned() + &repeat("", 20, body, "")),
        &expected,
        &[InlinedFailure, HandlerExit, HotHandler],
    );
}

#[test]
fn a_hot_handler_stays_in_compiled_code() {
    let body = "try caught; get_global middle; get i; call 1; end_try; caught: pop";
    let text = RISKY.to_owned() + &repeat("", 3000, body, "");
    let exits = |hot_handlers| {
        let features = run(&text, Settings { hot_handlers, ..eager(50) }).features;
        features[RaiseExit] + features[FailureExit]
    };
    assert_eq!(exits(true), 0);
    assert!(exits(false) > 900);
}

#[test]
fn two_pending_look_ups_come_back_each_in_its_own_shape() {
    let text = "
        class Direct n
        class Indirect add
        function Direct.add(self, x, step=10)
            get self; get_field n; get x; add; get step; add; return
        function twice(x)
            get x; int 2; multiply; return"
        .to_owned()
        + &repeat(
            "int 100; new Direct; set a; get_global twice; new Indirect; set b; int 0; set sum",
            12,
            "get a; method add; get b; method add; get i; int 1; add; call_method 1; call_method 1
             get sum; add; set sum
             get i; int 7; equal; jump_unless kept; get a; get b; set a; set b; kept:",
            "get sum; print",
        );
    check(&text, &["1916"], &[MethodExit, DefaultArgument]);
    let report = run(&text.replace("int 12;", "int 1000;"), eager(5));
    assert!(report.allocations < 5, "{} allocations", report.allocations);
}

#[test]
fn two_releases_in_a_row_each_free_their_own_object() {
    let text = "
        class Noisy n
        function Noisy.finalize(self)
            get_global sum; get self; get_field n; add; set_global sum"
        .to_owned()
        + &repeat(
            "int 0; set_global sum",
            10,
            "get i; list 1; get i; new Noisy; get i; list 1; int 100; new Noisy; pop; pop; pop; pop",
            "collect; get_global sum; print",
        );
    check(&text, &["1045"], &[Finalizer]);
}

#[test]
fn an_exception_that_unwinds_invalidated_code_releases_what_that_owned() {
    let text = "
        function usual()
        function spoil(n)
            get n; int 9; equal; jump_unless fine
            nil; set_global usual; get n; raise
          fine:
        function work(n)
            get n; list 1; set kept
            get_global usual; call 0; get n; real 1.5; add; get_global spoil; get n; call 1
            get_global usual; call 0; get kept; return"
        .to_owned()
        + &repeat(
            "try caught",
            20,
            "get_global work; get i; call 1; pop",
            "end_try; nil; caught: print",
        );
    check(&text, &["9"], &[InvalidUnwinding]);
}

#[test]
fn no_stale_code_runs_after_a_finalizer_has_broken_an_assumption() {
    let text = "
        class Switch
        function answer()
            int 1; return
        function other()
            int 100; return
        function Switch.finalize(self)
            get_global other; set_global answer"
        .to_owned()
        + &repeat(
            "int 0; set sum; new Switch; nil; list 2; set holder",
            20,
            "get holder; int 0; get holder; get i; int 15; equal; get_item; set_item; collect
             get_global answer; call 0; get sum; add; set sum",
            "get sum; print",
        );
    check(&text, &["515"], &[FinalizerInvalidation, InvalidatedExit]);
}

const ECHO: &str = "
generator echo(tag)
    get tag; list 1; set kept
  again:
    try caught; get kept; yield; end_try
    dup; jump_unless done
    get tag; tuple 2; set kept; jump again
  caught:
    dup; int 0; less; jump_unless absorb; reraise
  absorb:
    tuple 1; set kept; jump again
  done:
    get tag; return
generator outer(tag)
    get_global echo; get tag; call 1; nil; delegate; set first
    get_global echo; get first; call 1; set inner; get inner; nil; send over; pop
    get inner; real 2.5; yield_and_delegate; get first; tuple 2
  over:
    return";

/// A function that drives a fresh generator by these steps, and returns a list of all that comes back.
fn drive(generator: &str, steps: &[&str]) -> String {
    let step = |(n, text): (usize, &&str)| format!("get log; get g; {text} at{n}; at{n}: append\n");
    let steps: String = steps.iter().enumerate().map(step).collect();
    format!(
        "{ECHO}\nfunction drive(n)\nlist 0; set log; get_global {generator}; get n; call 1; set g
         {steps} get n; int 2; remainder; jump_if open; get g; close; open: get log; return"
    ) + &repeat("", 8, "get_global drive; get i; call 1; set log", "get log; print")
}

#[test]
fn a_generator_is_sent_values_thrown_into_closed_and_dropped() {
    let text = drive("echo", &["nil; send", "real 1.5; send", "int 4; throw", "int 5; send"]);
    let features = [CompiledResume, CompiledThrow, Thaw, DroppedSleeper, GeneratorExit];
    check(&text, &["[[7], (1.5, 7), (4), (5, 7)]"], &features);
}

#[test]
fn delegation_passes_everything_on_and_gives_the_final_result() {
    let steps =
        ["nil; send", "int 3; throw", "int 0; send", "int 6; send", "int 0; send", "nil; send"];
    check(&drive("outer", &steps), &["[[7], (3), 2.5, (6, 7), (7, 7), nil]"], &[CompiledThrow]);
}

#[test]
fn closing_a_generator_runs_its_handler_after_that_of_its_delegate() {
    let text = "
        generator inner(tag)
            try caught; nil; yield; end_try; return
          caught:
            get tag; print; reraise
        generator outer(tag)
            try caught; get_global inner; get tag; call 1; nil; delegate; end_try; return
          caught:
            get tag; tuple 1; print; reraise";
    let alone = ["0", "1", "2", "3"];
    let delegating = ["0", "(0)", "1", "(1)", "2", "(2)", "3", "(3)"];
    for (generator, expected) in [("inner", &alone[..]), ("outer", &delegating)] {
        let body = format!(
            "get_global {generator}; get i; call 1; set g
             get g; nil; send over; over: pop; get g; close"
        );
        check(&(text.to_owned() + &repeat("", 4, &body, "")), expected, &[CompiledThrow]);
    }
}

#[test]
fn a_generator_counts_exactly_through_a_million_yields() {
    let text = "
        generator ticks(&count)
          again:
            get count; int 1; add; set count; nil; yield; pop; jump again"
        .to_owned()
        + &repeat(
            "cells n; int 0; set n; get_global ticks; capture n; call 1; set g",
            1_000_000,
            "get g; nil; send over; over: pop",
            "get n; print",
        );
    let report = run(&text, eager(10));
    assert_eq!(report.output, ["1000000"]);
    assert!(report.features[GeneratorLoopEntry] > 0 && report.count_operations < 100);
}

#[test]
fn a_cycle_through_a_sleeping_generator_is_collected() {
    let text = "
        class Noisy g
        function Noisy.finalize(self)
            int 1; print
        generator hold(object)
            nil; yield"
        .to_owned()
        + &repeat(
            "",
            4,
            "nil; new Noisy; dup; set o; get_global hold; get o; call 1; set_field g",
            "collect; int 2; print",
        );
    check(&text, &["1", "1", "1", "2", "1"], &[Cycle, DroppedSleeper]);
}

#[test]
fn running_out_of_stack_releases_every_frame() {
    let text = "
        function dive(n)
            get n; list 1; set kept; get_global dive; get n; call 1; get kept; return
        function main()
            get_global dive; int 1; call 1";
    for settings in [Settings::interpreted(), eager(0), eager(20)] {
        assert_eq!(run(text, settings).ending, Ending::TooDeep);
    }
}
